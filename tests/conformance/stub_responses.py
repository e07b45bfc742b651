"""The recording library's stub responses. The same call gets the same response from either binding."""

import ctypes

COUNT_TYPES = ("i32", "i64", "u64")
ARRAY_LENGTH = 3
RESPONSE_WEIGHTS = bytes(range(1, 65))
# The user supplies these, so a fresh object has none.
CALLBACKS = (
    *("IErrorRecorder", "IProfiler", "IProgressMonitor", "IDebugListener", "IGpuAllocator", "IOutputAllocator"),
    *("IInt8Calibrator", "IAlgorithmSelector"),
)
# Both bindings query the interface info of these objects before using them.
INTERFACES = {
    "IPluginCreator": (b"PLUGIN CREATOR_V1", 1),
    "IPluginCreatorV3One": (b"PLUGIN CREATOR_V3ONE", 1),
    "IPluginV3OneCore": (b"PLUGIN_V3ONE_CORE", 1),
    "IPluginV3OneBuild": (b"PLUGIN_V3ONE_BUILD", 1),
    "IPluginV3OneBuildV2": (b"PLUGIN_V3ONE_BUILD", 2),
    "IPluginV3OneRuntime": (b"PLUGIN_V3ONE_RUNTIME", 1),
}

_copies = {}


def intern_bytes(data):
    """Return the address of a copy of some bytes that is never freed."""
    if data not in _copies:
        _copies[data] = ctypes.create_string_buffer(data, len(data) + 1)
    return ctypes.addressof(_copies[data])


def get_sample_name(index):
    """Arguments and responses use the same names, so that the library lists every name that is passed to it."""
    return f"name {index}"


def get_response_shape(call):
    return 2, 1 + call.slot % 2, 1 + sum(argument for argument in call.arguments if isinstance(argument, int))


def get_response_count(slot):
    return 6 + slot % 4


class StubResponses:
    """`overrides` replaces default responses. A key is a method, a native type, or an interface to substitute."""

    def __init__(self, layouts, get_object):
        self.layouts, self.table, self._get_object = layouts, layouts.table, get_object
        self.overrides = {}
        self._defaults = {
            "bool": True,
            "u32": 0,
            "TensorIOMode": self.table.enums["TensorIOMode"]["kOUTPUT"],
            "isAlphaBetaInt64": False,
            "inferShapes": 2,
            "ComputeCapability": self.table.enums.get("ComputeCapability", {}).get("kSM86"),
            "getPluginName": self.create_item("str", None, 0),
            "getPluginVersion": self.create_item("str", None, 1),
            "IPluginCreatorInterface": "IPluginCreatorV3One",
            **{f"{interface}*": 0 for interface in CALLBACKS},
        }

    def _find_response(self, *keys):
        return next((source[key] for source in (self.overrides, self._defaults) for key in keys if key in source), None)

    def create_item(self, native_type, origin, index):
        """Create an array element or a scalar. Objects with the same `origin` and `index` are the same object."""
        if native_type == "str":
            return intern_bytes(get_sample_name(index).encode())
        if native_type in ("f32", "f64"):
            return index + 0.5
        if native_type in self.table.enums:
            return min(self.table.enums[native_type].values())
        if native_type == "TimingCacheKey":
            return {"data": range(index, index + 16)}
        if native_type == "PluginField":
            return {"name": self.create_item("str", None, index), "data": 0, "type": 1 + index, "length": 4 + index}
        if native_type[:-1] in self.table.classes:
            interface = self._find_response(native_type[:-1]) or native_type[:-1]
            return self._get_object(interface, (interface, origin, index))
        return index + 1

    def create_array(self, native_type, origin, length):
        items = (
            self.layouts.pack(native_type, self.create_item(native_type, origin, index)) for index in range(length)
        )
        return intern_bytes(b"".join(items))

    def _get_capability_type(self, role):
        """A plugin's capability has the newest interface for its role."""
        (name,) = (name for name, value in self.table.enums["PluginCapabilityType"].items() if value == role)
        matches = [key for key in INTERFACES if name[1:] in key.upper() and key in self.table.classes]
        return f"{matches[-1]}*"

    def create_result(self, native_type, call, origin):
        """Return the result of a call, as `Layouts.write_result` takes it."""
        if (response := self._find_response(call.method, native_type)) is not None:
            return response
        if native_type == "IPluginCapability*":
            native_type = self._get_capability_type(*call.arguments)
        target = native_type.removesuffix("*")
        if native_type in COUNT_TYPES:
            return get_response_count(call.slot)
        if target in self.table.structs:
            value = self._create_struct(target, call)
            return value if target == native_type else intern_bytes(self.layouts.pack(target, value))
        if target == "void":
            return intern_bytes(RESPONSE_WEIGHTS)
        if native_type == "str":
            return self.create_item(
                native_type, None, next((value for value in call.arguments if isinstance(value, int)), call.slot)
            )
        if target == native_type:
            return self.create_item(native_type, None, call.slot)
        return (
            self.create_item(native_type, origin, 0)
            if target in self.table.classes
            else self.create_array(target, origin, 16)
        )

    def _create_struct(self, name, call):
        if name == "Dims":
            return {"nbDims": len(get_response_shape(call)), "d": get_response_shape(call)}
        if name == "InterfaceInfo":
            kind, major = INTERFACES.get(call.receiver.partition("#")[0], (b"a kind", 3))
            return {"kind": intern_bytes(kind), "major": major, "minor": 4}
        if name == "PluginFieldCollection":
            return {"nbFields": ARRAY_LENGTH, "fields": self.create_array("PluginField", None, ARRAY_LENGTH)}
        return {
            "Weights": {"type": 0, "values": intern_bytes(RESPONSE_WEIGHTS), "count": 5},
            "Permutation": {"order": (1, 2, 0, 3, 4, 5, 7, 6)},
            "TimingCacheValue": {"tacticHash": 2**40 + 1, "timingMSec": 0.25},
        }[name]
