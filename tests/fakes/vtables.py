"""Write the C++ that lays out the fake's vtables from an ABI table.

A slot calls the member of the same name if its C++ class has one. Otherwise a plain setter or getter is served from
the object's properties, and anything else reports that it is not implemented.
"""

from pathlib import Path

from tools.abi.tables import DESTRUCTOR, AbiTable, Method

LAYERS = ("", "Activation", "Cast", "Constant", "Convolution", "ElementWise", "Identity", "MatrixMultiply")
CLASSES = {
    **{f"IAlgorithm{part}": f"Algorithm{part}" for part in ("", "Context", "IOInfo", "Variant")},
    "IBuilder": "Builder",
    "IBuilderConfig": "Config",
    "ICudaEngine": "Engine",
    "IEngineInspector": "Inspector",
    "IExecutionContext": "Context",
    "IHostMemory": "HostMemory",
    "INetworkDefinition": "Network",
    "IOptimizationProfile": "Profile",
    "IParser": "Parser",
    "IParserError": "ParserError",
    "IParserRefitter": "ParserRefitter",
    "IPluginRegistry": "Registry",
    "IRefitter": "Refitter",
    "IRuntime": "Runtime",
    "IRuntimeConfig": "PropertyBag",
    "ISerializationConfig": "PropertyBag",
    "ITensor": "Tensor",
    "ITimingCache": "TimingCache",
} | {f"I{kind}Layer": "Layer" for kind in (*LAYERS, "PluginV2", "PluginV3")}
CALLBACKS = (
    "IAlgorithmSelector",
    "IDebugListener",
    "IErrorRecorder",
    "IGpuAllocator",
    "IInt8Calibrator",
    "ILogger",
    "IOutputAllocator",
    "IProfiler",
    "IProgressMonitor",
    "IStreamReaderV2",
    "IStreamWriter",
)
ENUMS = (
    "BuilderFlag",
    "DataType",
    "ElementWiseOperation",
    "ErrorCode",
    "ILogger.Severity",
    "LayerType",
    "NetworkDefinitionCreationFlag",
    "TensorIOMode",
)
TYPES = {
    "void": "void",
    "bool": "bool",
    "i32": "int32_t",
    "i64": "int64_t",
    "u32": "uint32_t",
    "u64": "uint64_t",
    "f32": "float",
    "f64": "double",
    "str": "char const*",
    "str*": "char const**",
    "i32*": "int32_t*",
    "i64*": "int64_t*",
    "Dims": "Dims",
    "DimsHW": "Dims",
    "Dims*": "Dims const&",
    "Weights": "Weights",
    "TimingCacheValue": "TimingCacheValue",
}


def generate_constants(table: AbiTable, all_tables: list[AbiTable], backend_directory: Path) -> str:
    """Return constants.hpp. A name that only other lines have is -1, so that one source compiles for all."""
    major, minor = table.version
    lines = [
        "#pragma once",
        "namespace trt {",
        f"constexpr int kLine = {table.line}, kMajor = {major}, kMinor = {minor}, kPatch = 1;",
        f"constexpr int kProfileSharing = {table.enums['PreviewFeature'].get('kPROFILE_SHARING_0806', -1)};",
        f"constexpr int kNetworkFlagBits = {max(table.enums['NetworkDefinitionCreationFlag'].values()) + 1};",
        f'constexpr char const* kBackendDirectory = R"path({backend_directory})path";',
    ]
    for enum in ENUMS:
        names = sorted({name for other in all_tables for name in other.enums[enum]})
        values = ", ".join(f"{name} = {table.enums[enum].get(name, -1)}" for name in names)
        lines.append(f"namespace {enum.rpartition('.')[2]} {{ constexpr int {values}; }}")
    for callback in CALLBACKS:
        slots = {method.name: -1 for other in all_tables for method in other.classes.get(callback, ())}
        slots |= {method.name: method.slot for method in table.classes.get(callback, ())}
        values = ", ".join(f"{callback}_{name} = {slot}" for name, slot in slots.items() if name != DESTRUCTOR)
        lines.append(f"namespace slot {{ constexpr int {values}; }}")
    return "\n".join([*lines, "}\n"])


def generate_vtables(table: AbiTable) -> str:
    """Return vtables.inc: a function for each slot, and `get_vtable`."""
    functions, lookups = [], []
    for interface in sorted(CLASSES.keys() & table.classes.keys()):
        methods = table.classes[interface]
        for impl_offset in range(3):
            slots = {}
            for method in (method for method in methods if method.impl_offset == impl_offset):
                if method.name == DESTRUCTOR:
                    slots[method.slot] = "destroy"
                    continue
                name = f"{interface}_{impl_offset}_{method.slot}"
                functions.append(_generate_thunk(name, interface, method, methods))
                slots[method.slot] = f"{name}<{CLASSES[interface]}>"
            entries = ", ".join(
                f"(void*){slots.get(slot, 'abort_on_unknown_slot')}" for slot in range(max([1, *slots]) + 1)
            )
            # Before its slots, a vtable has an offset and type information, which C++ callers read.
            functions.append(
                f"static void* const {interface}_{impl_offset}[] = {{0, (void*)&typeid(AbiObject), {entries}}};"
            )
            lookups.append(
                f'    if (impl_offset == {impl_offset} && name == "{interface}") return {interface}_{impl_offset} + 2;'
            )
    head = "void* const* get_vtable(std::string const& name, int impl_offset) {"
    return "\n".join([*functions, head, *lookups, "    return nullptr;", "}\n"])


def _to_cpp_type(name: str) -> str:
    if name in TYPES:
        return TYPES[name]
    if name.endswith("**"):
        return "void**"
    return "void*" if name.endswith("*") else "int32_t"


def _generate_thunk(name: str, interface: str, method: Method, siblings: tuple[Method, ...]) -> str:
    result = _to_cpp_type(method.result)
    parameters = "".join(f", {_to_cpp_type(kind)} a{i}" for i, kind in enumerate(method.params))
    arguments = ", ".join(
        f"TypedUseGuard<{CLASSES[kind[:-1]]}>(static_cast<AbiObject*>(a{i}))" if kind[:-1] in CLASSES else f"a{i}"
        for i, kind in enumerate(method.params)
    )
    call = f"self->{method.name}({arguments})"
    member_call = f"return {call};" if result == "void" else f"return to_abi_value({call});"
    is_other_overload = "IStreamReader*" in method.params
    has_member = "false" if is_other_overload else f"requires {{ &T::{method.name}; }}"
    return f"""template <class T> static {result} {name}(void* self_pointer{parameters}) {{
    TypedUseGuard<T> self(get_abi_object(self_pointer, {method.impl_offset}), "{interface}::{method.name}");
    if constexpr ({has_member}) {{ {member_call} }}
    else {{ {_generate_default_body(method, siblings)} }}
}}"""


def _generate_default_body(method: Method, siblings: tuple[Method, ...]) -> str:
    result = _to_cpp_type(method.result)
    return_statement = "" if result == "void" else "return true;"
    if method.name in ("setFlag", "clearFlag"):
        return f"self->set_flag(a0, {int(method.name == 'setFlag')}); {return_statement}"
    if method.name == "getFlag":
        return "return self->get_flag(a0);"

    property_name = method.name.removeprefix("set").removeprefix("get")
    by_name = {sibling.name: sibling for sibling in siblings}
    setter, getter = by_name.get(f"set{property_name}"), by_name.get(f"get{property_name}")
    is_property = setter and getter and len(setter.params) == len(getter.params) + 1 <= 2 and "str" not in getter.params
    key = f'"{property_name}:" + to_string(int64_t(a0))' if is_property and getter.params else f'"{property_name}"'
    if is_property and method is setter:
        value = f"a{len(method.params) - 1}"
        store = (
            f"store_property({key}, StringArgument({value}))" if method.params[-1] == "str" else f"set({key}, {value})"
        )
        return f"self->{store}; {return_statement}"

    read = (
        f"return self->get_text({key});" if method.result == "str" else f"return self->template get<{result}>({key});"
    )
    if is_property and method is getter:
        return read
    if result == "void":
        return "self->report_not_implemented();"
    preset = "" if method.params else f"if (self->load_property({key})) {read} "
    return f"{preset}self->report_not_implemented(); return {{}};"
