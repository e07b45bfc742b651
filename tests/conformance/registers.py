"""Arguments and results as the x86-64 System V calling convention places them."""

import ctypes
import struct

SLOT_COUNT, VTABLE_COUNT, OBJECT_SIZE = 128, 4, 64
SCALARS = {"bool": "?", "u8": "B", "i32": "i", "u32": "I", "i64": "q", "u64": "Q", "f32": "f", "f64": "d"}
MAX_REGISTER_BYTES = 16


class Frame(ctypes.Structure):
    """What recorder.cpp saves. `stub` is a vtable slot's number, or the address of an entry point's name."""

    _fields_ = (
        ("stub", ctypes.c_uint64),
        ("integers", ctypes.c_uint64 * 6),
        ("floats", ctypes.c_uint64 * 8),
        ("stack", ctypes.c_uint64),
        ("rax", ctypes.c_uint64),
        ("rdx", ctypes.c_uint64),
        ("xmm0", ctypes.c_uint64),
    )


class Layouts:
    """Packs and unpacks the native types of one table. A struct is a dict of its fields."""

    def __init__(self, table):
        self.table = table

    def get_format_code(self, native_type):
        return SCALARS.get(native_type) or ("i" if native_type in self.table.enums else "Q")

    def get_size(self, native_type):
        if native_type in self.table.structs:
            _, last, offset = self.table.structs[native_type][-1]
            return offset + self.get_size(last)
        item, _, count = native_type.rstrip("]").partition("[")
        return struct.calcsize(self.get_format_code(item)) * int(count or 1)

    def get_stride(self, native_type):
        return (
            -(-self.get_size(native_type) // 8) * 8 if native_type in self.table.structs else self.get_size(native_type)
        )

    def unpack(self, native_type, data):
        if native_type in self.table.structs:
            return {
                field: self.unpack(type_, data[offset:]) for field, type_, offset in self.table.structs[native_type]
            }
        item, _, count = native_type.rstrip("]").partition("[")
        values = struct.unpack_from(f"{count}{self.get_format_code(item)}", data)
        return values if count else values[0]

    def pack(self, native_type, value):
        if native_type in self.table.structs:
            data = b""
            for field, type_, offset in self.table.structs[native_type]:
                data = data[:offset].ljust(offset, b"\0") + self.pack(type_, value[field])
            return data
        item, _, count = native_type.rstrip("]").partition("[")
        values = (*value, *[0] * (int(count) - len(value))) if count else (value,)
        return struct.pack(f"{count}{self.get_format_code(item)}", *values)

    def read(self, native_type, address):
        return self.unpack(native_type, ctypes.string_at(address, self.get_size(native_type)))

    def write(self, native_type, address, value):
        data = self.pack(native_type, value)
        ctypes.memmove(address, data, len(data))

    def is_passed_in_memory(self, native_type):
        return self.get_size(native_type) > MAX_REGISTER_BYTES

    def read_arguments(self, frame, params, reserved_count):
        """Return a call's arguments. The first `reserved_count` integer registers hold `this` and a result address."""
        integers, floats, stack = list(frame.integers[reserved_count:]), list(frame.floats), frame.stack
        values = []
        for native_type in params:
            registers = floats if native_type in ("f32", "f64") else integers
            if registers and not self.is_passed_in_memory(native_type):
                values.append(self.unpack(native_type, struct.pack("Q", registers.pop(0))))
            else:
                values.append(self.read(native_type, stack))
                stack += -(-self.get_size(native_type) // 8) * 8
        return values

    def write_result(self, frame, native_type, value):
        """Make `value` the call's result."""
        if self.is_passed_in_memory(native_type):
            frame.rax = frame.integers[0]
            self.write(native_type, frame.rax, value)
            return
        first, second = struct.unpack("QQ", self.pack(native_type, value).ljust(16, b"\0"))
        frame.rax, frame.rdx = first, second
        frame.xmm0 = second if native_type in self.table.structs else first
