"""Calls native objects as TensorRT does, through the vtable slots of the ABI tables."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_float, c_int32, c_int64, c_uint64, c_void_p

import trtsharp as trt
from tests.binding.plugins import python_plugins
from trtsharp._binding.plugins.delegates.creators import to_native_creator
from trtsharp._ffi import abi_tables
from trtsharp._ffi.handle import Handle

V2 = "IPluginV2DynamicExt."
_TYPES = {"void": None, "bool": c_bool, "i32": c_int32, "i64": c_int64, "u64": c_uint64, "str": c_char_p}


def define_struct(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


def create_array(item, *values):
    return (item * len(values))(*values)


Shape = define_struct(rank=c_int32, values=c_void_p * 8)
Field = define_struct(name=c_char_p, data=c_void_p, type=c_int32, length=c_int32)
Fields = define_struct(count=c_int32, fields=POINTER(Field))


def to_ctype(name):
    return c_void_p if name.endswith("*") else _TYPES.get(name, c_int32)


class CallScope(Handle):
    pass


class VtableCaller:
    def __init__(self, library):
        self.adapter = library._adapter
        dims = define_struct(rank=c_int32, values=(c_int32 if library.line == 8 else c_int64) * 8)
        self.Tensor = define_struct(dims=dims, type=c_int32, format=c_int32, scale=c_float)
        self.Dynamic = define_struct(desc=self.Tensor, bounds=dims * (2 if library.line == 8 else 3))

    def get_entry(self, name):
        """Return the vtable entry of `name`. Of two overloads, the higher slot is the derived interface's."""
        entries = [entry for entry in abi_tables.get_entries(*name.split(".")) if entry.mask & self.adapter.table.bit]
        return max(entries, key=lambda entry: entry.slot)

    def get_function(self, address, slot, result, *parameters):
        return CFUNCTYPE(result, c_void_p, *parameters)(POINTER(c_void_p).from_address(address)[slot])

    def __call__(self, address, name, *arguments):
        entry = self.get_entry(name)
        function = self.get_function(address, entry.slot, to_ctype(entry.result), *map(to_ctype, entry.params))
        return self.run_in_native_call(lambda: function(address, *arguments))

    def run_in_native_call(self, action):
        """Run `action` in a native call, which re-raises a callback's exception. `result` stores its value."""
        self.result = None

        @CFUNCTYPE(c_void_p)
        def run():
            self.result = action()
            return 1

        CallScope.__new__(CallScope)._create(self.adapter, None, ctypes.cast(run, c_void_p).value, ())
        return self.result

    def get_output_dimensions(self, plugin, inputs, builder):
        """The tables omit methods that return DimsExprs. This one always precedes supportsFormatCombination."""
        slot = self.get_entry("IPluginV2DynamicExt.supportsFormatCombination").slot - 1
        function = self.get_function(plugin, slot, Shape, c_int32, c_void_p, c_int32, c_void_p)
        return self.run_in_native_call(lambda: function(plugin, 0, inputs, len(inputs), builder))

    def create_tensors(self, *shapes, dtype=0):
        return create_array(self.Tensor, *(((len(shape), shape), dtype, 0, 0.5) for shape in shapes))

    def create_dynamic_tensors(self, *shapes):
        """Return descriptors whose min, max and opt are the shape with a first dimension of 1, 8 and 2."""
        descriptors = (self.Dynamic * len(shapes))()
        for descriptor, tensor, shape in zip(descriptors, self.create_tensors(*shapes), shapes, strict=True):
            descriptor.desc = tensor
            for bound, rows in zip(descriptor.bounds, (1, 8, 2), strict=False):
                bound.rank, bound.values = len(shape), (rows, *shape[1:])
        return descriptors

    def create_fields(self, times):
        self._value = c_int32(times)
        self._fields = Fields(1, create_array(Field, (b"times", ctypes.addressof(self._value), 5, 1)))
        return ctypes.addressof(self._fields)


class FakeExprBuilder:
    """An IExprBuilder whose expressions are numbers, names and (operation, first, second) tuples."""

    def __init__(self, call):
        self.call, self.expressions, self._retained = call, {}, []
        self.address = self.create_object(
            {
                "IExprBuilder.constant": self.create_expression,
                "IExprBuilder.operation": lambda op, *operands: self.create_expression(
                    (op, *map(self.expressions.get, operands))
                ),
            }
        )

    def create_expression(self, expression):
        methods = {"isConstant": lambda: isinstance(expression, int), "getConstantValue": lambda: expression}
        address = self.create_object({f"IDimensionExpr.{name}": method for name, method in methods.items()})
        self.expressions[address] = expression
        return address

    def create_shapes(self, *shapes):
        return create_array(Shape, *((len(shape), tuple(map(self.create_expression, shape))) for shape in shapes))

    def read_shape(self, shape):
        return [self.expressions[address] for address in shape.values[: shape.rank]]

    def create_object(self, methods):
        vtable = (c_void_p * 8)()
        for name, method in methods.items():
            entry = self.call.get_entry(name)
            prototype = CFUNCTYPE(to_ctype(entry.result), c_void_p, *map(to_ctype, entry.params))
            self._retained.append(prototype(lambda this, *arguments, method=method: method(*arguments)))
            vtable[entry.slot] = ctypes.cast(self._retained[-1], c_void_p)
        implementation = c_void_p(ctypes.addressof(vtable))
        public = create_array(c_void_p, None, ctypes.addressof(implementation))
        self._retained += [vtable, implementation, public]
        return ctypes.addressof(public)


def get_creator_address(creator):
    return to_native_creator(creator, trt.get_plugin_registry())._address


def create_v2_plugin(call, cls):
    creator = python_plugins.CreatorV2(cls)
    return call(
        get_creator_address(creator), "IPluginCreator.createPlugin", b"layer", call.create_fields(3)
    ), creator.log
