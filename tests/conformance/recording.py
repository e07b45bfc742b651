"""The recording library's hook: it records each native call and returns a stub response."""

import ctypes
import traceback
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from .registers import OBJECT_SIZE, SLOT_COUNT, VTABLE_COUNT, Frame, Layouts
from .stub_responses import ARRAY_LENGTH, COUNT_TYPES, StubResponses, get_response_count

FACTORY_FUNCTIONS = {
    "createInferBuilder_INTERNAL": "IBuilder",
    "createInferRuntime_INTERNAL": "IRuntime",
    "createInferRefitter_INTERNAL": "IRefitter",
    "createNvOnnxParser_INTERNAL": "IParser",
    "createNvOnnxParserRefitter_INTERNAL": "IParserRefitter",
}
# Sample device addresses and streams lie below this, and are never read.
MIN_REAL_ADDRESS = 2**20


class Call(NamedTuple):
    """One native call. `name` is what the table has at that slot."""

    name: str
    impl_offset: int
    slot: int
    receiver: str
    arguments: tuple
    const: bool

    def __str__(self):
        return (
            f"{self.name}({', '.join(map(str, self.arguments))}) at {self.impl_offset}:{self.slot} of {self.receiver}"
        )

    @property
    def method(self):
        return self.name.partition(".")[2]

    @property
    def slot_id(self):
        return self.name.partition(".")[0], self.impl_offset, self.slot


def is_query(name):
    return name.startswith(("get", "is", "query", "infer"))


class Recorder:
    """Handles the calls on every object of the recording library.

    `visitors` maps an interface to a function that gets the next such callback object, during the call that passes it.
    """

    def __init__(self, path, table, version, bases):
        self.table, self.version, self.bases = table, version, bases
        self.layouts = Layouts(table)
        self.calls = []
        self.responses = StubResponses(self.layouts, self._get_object)
        self.visitors = {}
        self._objects = {}
        self._addresses_by_origin = {}
        self._call_id = 0
        self._library = ctypes.CDLL(str(path))
        self._library.recorderCreateObject.restype = ctypes.c_void_p
        self._hook = ctypes.CFUNCTYPE(None, ctypes.POINTER(Frame))(self._handle_call)
        ctypes.c_void_p.in_dll(self._library, "recorderHook").value = ctypes.cast(self._hook, ctypes.c_void_p).value

    def begin_call_pair(self):
        """Start a call that each binding will make. An object that it creates is new, and is shared by both."""
        self._call_id += 1

    @contextmanager
    def record_calls(self, responses=None):
        self.calls, self.responses.overrides = [], responses or {}
        try:
            yield self.calls
        finally:
            self.calls, self.responses.overrides = [], {}

    def get_slot_id(self, interface, impl_offset, slot):
        """Return the `Call.slot_id` of a slot, which may be inherited from a base interface."""
        return self._find_method(interface, impl_offset, slot)[0], impl_offset, slot

    def _get_object(self, interface, origin):
        if origin not in self._addresses_by_origin:
            address = self._addresses_by_origin[origin] = self._library.recorderCreateObject()
            self._objects[address] = interface, f"{interface}#{len(self._addresses_by_origin)}"
        return self._addresses_by_origin[origin]

    def _handle_call(self, pointer):
        frame = pointer.contents
        frame.rax = frame.rdx = frame.xmm0 = 0
        try:
            if frame.stub < SLOT_COUNT * VTABLE_COUNT:
                self._handle_method(frame, *divmod(frame.stub, SLOT_COUNT))
            else:
                self._handle_function(frame, ctypes.string_at(frame.stub).decode())
        except Exception:
            self.calls.append(Call(f"unreadable call: {traceback.format_exc(-2)}", 0, 0, "", (), False))

    def _handle_function(self, frame, name):
        if name == "getInferLibVersion":
            frame.rax = self.version
            return
        values = self.layouts.read_arguments(frame, self.table.functions[name][1], 0)
        if name in FACTORY_FUNCTIONS:
            *sources, logger, version = values
            self._visit_callback("ILogger", logger)
            # The last two digits are the patch release, which a table does not follow.
            values = [*map(self._get_label, sources), version if "Onnx" in name else version // 100]
            frame.rax = self._get_object(FACTORY_FUNCTIONS[name], (name, self._call_id))
        elif name.endswith("PluginRegistry"):
            frame.rax = self._get_object("IPluginRegistry", name)
        else:
            values = [
                self._describe_value(*argument) for argument in zip(self.table.functions[name][1], values, strict=True)
            ][1:]
            frame.rax = 1
        self.calls.append(Call(name, 0, 0, "the library", tuple(values), is_query(name)))

    def _handle_method(self, frame, impl_offset, slot):
        # A result that is returned in memory takes the first register, and moves the object to the second.
        reserved_count = 1 if (frame.integers[0] & -OBJECT_SIZE) in self._objects else 2
        interface, receiver = self._objects[frame.integers[reserved_count - 1] & -OBJECT_SIZE]
        owner, method = self._find_method(interface, impl_offset, slot)
        if method is None or self.layouts.is_passed_in_memory(method.result) != (reserved_count == 2):
            self.calls.append(Call(f"{interface}.<not in the table>", impl_offset, slot, receiver, (), False))
            return
        values = self.layouts.read_arguments(frame, method.params, reserved_count)
        arguments = tuple(self._decode_argument(method, values, index) for index in range(len(values)))
        const = method.const or is_query(method.name)
        call = Call(f"{owner}.{method.name}", impl_offset, slot, receiver, arguments, const)
        self.calls.append(call)
        if method.result != "void":
            origin = call if is_query(method.name) else self._call_id
            self.layouts.write_result(frame, method.result, self.responses.create_result(method.result, call, origin))

    @cache  # noqa: B019 - there is one recorder in a process
    def _find_method(self, interface, impl_offset, slot):
        for owner in reversed(self.bases.get(interface, (interface,))):
            for method in self.table.classes.get(owner, ()):
                if (method.impl_offset, method.slot) == (impl_offset, slot):
                    return owner, method
        return interface, None

    def _visit_callback(self, interface, address):
        if address and interface in self.visitors:
            self.visitors.pop(interface)(address)

    def _get_label(self, address):
        return self._objects[address][1] if address in self._objects else "a callback" if address else None

    def _decode_argument(self, method, values, index):
        """Describe an argument by its contents, and write to it if it is an output parameter."""
        native_type, value = method.params[index], values[index]
        target = native_type.removesuffix("*")
        if target == native_type or not value or target in self.table.classes:
            self._visit_callback(target, value)
            return self._describe_value(native_type, value)
        # A number after a buffer is that buffer's size.
        counts = [
            values[i]
            for i, (before, p) in enumerate(pairwise(("", *method.params)))
            if p in COUNT_TYPES and before != "void*"
        ]
        item_count = values[index + 1] if method.params[index + 1 : index + 2] in [(c,) for c in COUNT_TYPES] else None
        if value < MIN_REAL_ADDRESS:
            return value
        if target == "void":
            return "a buffer" if item_count is None else ctypes.string_at(value, item_count)
        stride = self.layouts.get_stride(target)
        if is_query(method.name) and method.result.endswith("*"):
            self.layouts.write(target, value, ARRAY_LENGTH)
        elif (is_query(method.name) and (counts or target in COUNT_TYPES)) or target == "IHostMemory*":
            for item in range(min(counts[0], get_response_count(method.slot)) if counts else 1):
                self.layouts.write(
                    target, value + item * stride, self.responses.create_item(target, self._call_id, item)
                )
        elif target in self.table.structs:
            return self._describe_value(target, self.layouts.read(target, value))
        elif item_count is not None:
            items = (self.layouts.read(target, value + item * stride) for item in range(item_count))
            return tuple(self._describe_value(target, item) for item in items)
        elif target == "void*":
            return self.layouts.read(target, value)
        return "an output parameter"

    def _describe_value(self, native_type, value):
        if native_type == "str":
            return ctypes.string_at(value) if value else None
        if native_type == "Dims":
            return value["d"][: value["nbDims"]]
        if native_type == "Weights":
            # Empty weights have no type that matters. Five values take at least three bytes.
            return (value["type"], value["count"], ctypes.string_at(value["values"], 3)) if value["count"] else "empty"
        if native_type == "PluginFieldCollection":
            addresses = (value["fields"] + i * self.layouts.get_stride("PluginField") for i in range(value["nbFields"]))
            fields = (self.layouts.read("PluginField", address) for address in addresses)
            return tuple(
                (
                    ctypes.string_at(field["name"]),
                    field["type"],
                    field["length"],
                    ctypes.string_at(field["data"], field["length"]),
                )
                for field in fields
            )
        if native_type in self.table.structs:
            return tuple(value.values())
        return self._get_label(value) if native_type.removesuffix("*") in self.table.classes else value
