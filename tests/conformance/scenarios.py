"""Checks that cannot be generated from annotations. One with the title of a generated check replaces it."""

import ctypes
from functools import partial

import numpy as np

import trtsharp
from trtsharp._binding.layers.layer import LAYER_CLASSES
from trtsharp._binding.types.enums import OptProfileSelector
from trtsharp._ffi.declarations import supports

from .argument_samples import get_enum_pairs, get_member_name
from .checks import INT64_SAMPLE
from .comparison import compare_outcomes, normalize_value, record_outcome
from .members import find_reference_class
from .stub_responses import RESPONSE_WEIGHTS, get_response_shape, get_sample_name, intern_bytes

SCENARIOS = {}
DATA = b"some bytes"
_OUTPUT_BUFFER = ctypes.create_string_buffer(64)


def register_scenario(title):
    def register(check):
        SCENARIOS[title] = check
        return check

    return register


def compare_both(objects, check_result, cls, reference, actual=None, responses=None, compare_result=True):
    """Apply a function to NVIDIA's object of a class and one to trtsharp's, and compare the outcomes."""
    pair = objects.get_pair(cls)
    objects.recorder.begin_call_pair()
    actions = partial(reference, pair.reference), partial(actual or reference, pair.actual)
    outcomes = [record_outcome(objects, action, responses) for action in actions]
    compare_outcomes(check_result, *outcomes, compare_result=compare_result)
    return outcomes


@register_scenario("struct Dims")
def _check_dims(objects, check_result):
    """Both bindings' structs are read through the table, so the table's layout is checked against NVIDIA's too."""
    tensor = objects.get_pair(trtsharp.Tensor).reference
    shape = (2, 3, 5, 7, 11, 13, 17, -1)
    (call,) = record_outcome(objects, lambda: setattr(tensor, "shape", shape)).calls
    check_result.expect_equal("the Dims given", (shape,), call.arguments)
    outcome = record_outcome(objects, lambda: tensor.shape)
    check_result.expect_equal("the Dims returned", outcome.result, get_response_shape(outcome.calls[0]))


@register_scenario("struct Weights")
def _check_weights(objects, check_result):
    layer = objects.get_pair(trtsharp.ConstantLayer).reference
    array = np.arange(1, 8, dtype=np.int8)
    (call,) = record_outcome(objects, lambda: setattr(layer, "weights", array)).calls
    check_result.expect_equal("the Weights given", ((int(objects.nvidia.int8), 7, b"\1\2\3"),), call.arguments)
    check_result.expect_equal(
        "the Weights returned", normalize_value(objects.nvidia, layer.weights), ("float32", 5, RESPONSE_WEIGHTS[:4])
    )


@register_scenario("Builder.create_network")
def _check_create_network(objects, check_result):
    """NVIDIA's bits depend on the line. trtsharp's are the same on all lines, and add what the line requires."""
    flags = {pair.actual.name: pair for pair in get_enum_pairs(objects.nvidia, trtsharp.NetworkDefinitionCreationFlag)}
    required_flag = {8: "EXPLICIT_BATCH", 11: "STRONGLY_TYPED"}.get(objects.recorder.table.line)
    required_bits = 1 << int(flags[required_flag].reference) if required_flag else 0
    for name, (reference, actual) in flags.items():
        # From line 10 every network has explicit batch, and the flag is ignored.
        bits = required_bits | (0 if name == "EXPLICIT_BATCH" else 1 << int(reference))
        compare_both(
            objects,
            check_result,
            trtsharp.Builder,
            _create_method_caller("create_network", bits),
            _create_method_caller("create_network", 1 << actual),
        )


def _create_method_caller(name, *arguments):
    return lambda target: getattr(target, name)(*arguments)


@register_scenario("NetworkDefinition.__getitem__")
def _check_layer_by_index(objects, check_result):
    compare_both(
        objects, check_result, trtsharp.NetworkDefinition, _create_method_caller("__getitem__", 1), compare_result=False
    )


@register_scenario("NetworkDefinition.get_layer")
def _check_get_layer(objects, check_result):
    """NVIDIA returns a plain layer. trtsharp returns its concrete class, which must be the one that its type names."""
    for reference, actual in get_enum_pairs(objects.nvidia, trtsharp.LayerType):
        responses = {"LayerType": int(reference)}
        _, outcome = compare_both(
            objects,
            check_result,
            trtsharp.NetworkDefinition,
            _create_method_caller("get_layer", 1),
            None,
            responses,
            False,
        )
        expected = find_reference_class(objects.nvidia, LAYER_CLASSES.get(actual, trtsharp.Layer))
        if expected:
            check_result.expect_equal(
                f"the class of a {get_member_name(reference)} layer", f"a {expected.__name__}", outcome.result
            )


@register_scenario("Engine.get_tensor_profile_values")
def _check_profile_values(objects, check_result):
    """NVIDIA's binding takes the profile first, though it names the arguments as trtsharp does."""
    responses = {"TensorIOMode": int(objects.nvidia.TensorIOMode.INPUT), "Dims": {"nbDims": 1, "d": (3,)}}
    actual = _create_method_caller("get_tensor_profile_values", get_sample_name(0), 0)
    if objects.recorder.table.line == 8:
        # That binding swaps the profile and the binding index, against its header, and takes the rank for the count.
        responses |= {"ICudaEngine.getBindingIndex": 0, "Dims": {"nbDims": 1, "d": (1,)}}
        reference = _create_method_caller("get_profile_shape_input", 0, get_sample_name(0))
    else:
        reference = _create_method_caller("get_tensor_profile_values", 0, get_sample_name(0))
    compare_both(objects, check_result, trtsharp.Engine, reference, actual, responses)


@register_scenario("ExecutionContext.execute_v2")
def _check_execute(objects, check_result):
    """trtsharp requires one aligned address for each tensor."""
    responses = {"getNbIOTensors": 2, "getOptimizationProfile": 0}
    compare_both(
        objects,
        check_result,
        trtsharp.ExecutionContext,
        _create_method_caller("execute_v2", [0x1000, 0x2000]),
        responses=responses,
    )


@register_scenario("ExecutionContext.set_device_memory")
def _check_device_memory(objects, check_result):
    """trtsharp requires an aligned address, and as many bytes as the engine needs."""
    if hasattr(objects.nvidia.IExecutionContext, "set_device_memory"):
        compare_both(
            objects,
            check_result,
            trtsharp.ExecutionContext,
            _create_method_caller("set_device_memory", 0x1000, INT64_SAMPLE),
            compare_result=False,
        )


@register_scenario("ExecutionContext.set_communicator")
def _check_communicator(objects, check_result):
    """NVIDIA's binding takes the address in a capsule."""
    if hasattr(objects.nvidia.IExecutionContext, "set_communicator"):
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        capsule = prototype(("PyCapsule_New", ctypes.pythonapi))(0x1000, None, None)
        calls = (_create_method_caller("set_communicator", argument) for argument in (capsule, 0x1000))
        compare_both(objects, check_result, trtsharp.ExecutionContext, *calls)


@register_scenario("HostMemory as a buffer")
def _check_host_memory(objects, check_result):
    compare_both(objects, check_result, trtsharp.HostMemory, bytes, responses={"DataType": int(objects.nvidia.int8)})


@register_scenario("OnnxParser.get_error")
def _check_parser_error(objects, check_result):
    """trtsharp's error is a copy, made when a parse fails. Each of its fields must be what NVIDIA's object reads."""
    names = [
        name for name in vars(trtsharp.ParserError) if name[0] != "_" and hasattr(objects.nvidia.ParserError, name)
    ]

    def read(parser):
        getattr(parser, "try_parse", parser.parse)(DATA)
        error = parser.get_error(1)
        return [getattr(error, name)() for name in names]

    for reference, _ in get_enum_pairs(objects.nvidia, trtsharp.ErrorCode):
        responses = {"parse": False, "getNbErrors": 2, "nvonnxparser.ErrorCode": int(reference)}
        parsers = objects.create_sibling().get_pair(trtsharp.OnnxParser)
        outcomes = [record_outcome(objects, partial(read, parser), responses) for parser in parsers]
        check_result.expect_equal("the fields", *(outcome.error or outcome.result for outcome in outcomes))


@register_scenario("OptimizationProfile.get_shape")
def _check_profile_shapes(objects, check_result):
    """trtsharp queries only an input that was given a range."""

    def set_and_get(profile):
        profile.set_shape(get_sample_name(0), (1, 2), (3, 4), (5, 6))
        return profile.get_shape(get_sample_name(0))

    compare_both(objects, check_result, trtsharp.OptimizationProfile, set_and_get)


@register_scenario("NetworkDefinition.flags")
def _check_network_flags(objects, check_result):
    """trtsharp always has the bit for explicit batch, which NVIDIA's lines 10 and 11 leave out."""
    flag = trtsharp.NetworkDefinitionCreationFlag
    for reference, actual in get_enum_pairs(objects.nvidia, flag) if objects.recorder.table.line > 8 else ():
        responses = {"getFlags": 1 << int(reference)}
        _, outcome = compare_both(
            objects, check_result, trtsharp.NetworkDefinition, lambda n: n.flags, None, responses, False
        )
        check_result.expect_equal(actual.name, 1 << actual | 1 << flag.EXPLICIT_BATCH, outcome.result)


@register_scenario("FillLayer with integers")
def _check_fill_with_integers(objects, check_result):
    """Given an integer, NVIDIA's binding sets it as a float and then as an integer."""

    def set_reference(name, layer):
        setattr(layer, name, INT64_SAMPLE)
        return getattr(layer, name)

    def set_actual(name, layer):
        for attribute in (f"_{name}", f"_{name}_int64"):
            setattr(layer, attribute, INT64_SAMPLE)
        return getattr(layer, name)

    for name in ("alpha", "beta") if objects.recorder.table.line > 8 else ():
        actions = partial(set_reference, name), partial(set_actual, name)
        compare_both(
            objects,
            check_result,
            trtsharp.FillLayer,
            *actions,
            responses={"isAlphaBetaInt64": True, "i64": INT64_SAMPLE},
        )


@register_scenario("Engine._get_binding_values")
def _check_binding_values(objects, check_result):
    """Line 8's binding takes the binding index for the profile, so both are the same here."""
    if hasattr(objects.nvidia.ICudaEngine, "get_profile_shape_input"):
        actual = _create_method_caller("_get_binding_values", 1, 1, OptProfileSelector.MAX)
        compare_both(
            objects,
            check_result,
            trtsharp.Engine,
            _create_method_caller("get_profile_shape_input", 1, 1),
            actual,
            compare_result=False,
        )


@register_scenario("Builder._build_serialized_network_with_kernel_text")
def _check_kernel_text(objects, check_result):
    network, config = objects.get_pair(trtsharp.NetworkDefinition), objects.get_pair(trtsharp.BuilderConfig)
    if "kernel_text" in objects.nvidia.Builder.build_serialized_network.__doc__:
        reference = _create_method_caller("build_serialized_network", network.reference, config.reference, [])
        actual = _create_method_caller(
            "_build_serialized_network_with_kernel_text",
            network.actual,
            config.actual,
            ctypes.addressof(_OUTPUT_BUFFER),
        )
        compare_both(objects, check_result, trtsharp.Builder, reference, actual)


@register_scenario("PluginV2.~")
@register_scenario("PluginV2Ext.~")
def _check_destroy_plugin(objects, check_result):
    """The headers say that such a plugin is released with destroy(), which NVIDIA's binding leaves to the user."""
    compare_both(
        objects, check_result, trtsharp.PluginV2, _create_method_caller("destroy"), _create_method_caller("close")
    )


@register_scenario("the lifecycle of a version 2 plugin")
def _check_plugin_lifecycle(objects, check_result):
    for cls, generation in (trtsharp.PluginV2, 0), (trtsharp.PluginV2Ext, 1):
        pair, responses = objects.get_pair(cls), {"getTensorRTVersion": generation << 24, "initialize": 0}

        def configure(module, plugin, generation=generation):
            shapes, dtype, layout = ([(2, 3)], [(4, 5, 6)]), module.float16, module.TensorFormat.CHW4
            if generation:
                return plugin.configure_plugin(*shapes, [dtype], [dtype], [False], [False], layout, 9)
            return plugin.configure_with_format(*shapes, dtype, layout, 9)

        steps = [
            configure,
            lambda module, plugin: plugin.get_workspace_size(9),
            lambda module, plugin: plugin.initialize() or None,
            lambda module, plugin: plugin.terminate(),
        ]
        for step in steps:
            objects.recorder.begin_call_pair()
            actions = partial(step, objects.nvidia, pair.reference), partial(step, trtsharp, pair.actual)
            compare_outcomes(check_result, *(record_outcome(objects, action, responses) for action in actions))


@register_scenario("PluginV2.serialize")
def _check_serialize_plugin(objects, check_result):
    compare_both(objects, check_result, trtsharp.PluginV2, lambda plugin: len(plugin.serialize()))


@register_scenario("PluginRegistry.plugin_creator_list")
def _check_version_2_creators(objects, check_result):
    responses = {"IPluginCreatorInterface": "IPluginCreator"}
    if hasattr(objects.nvidia.IPluginRegistry, "plugin_creator_list"):
        compare_both(
            objects,
            check_result,
            trtsharp.PluginRegistry,
            lambda registry: registry.plugin_creator_list,
            None,
            responses,
        )


@register_scenario("PluginRegistry._deregister_library")
def _check_deregister_library(objects, check_result):
    if hasattr(objects.nvidia.IPluginRegistry, "deregister_library"):
        compare_both(
            objects,
            check_result,
            trtsharp.PluginRegistry,
            lambda registry: registry.deregister_library(registry.load_library(get_sample_name(0))),
            lambda registry: registry._deregister_library(registry._load_library(get_sample_name(0))),
        )


@register_scenario("get_builder_plugin_registry")
def _check_builder_registry(objects, check_result):
    for capability in get_enum_pairs(objects.nvidia, trtsharp.EngineCapability):
        modules = zip((objects.nvidia, trtsharp), capability, strict=True)
        outcomes = [
            record_outcome(objects, partial(module.get_builder_plugin_registry, value)) for module, value in modules
        ]
        check_result.expect_equal("the call", *(outcome.calls[0] for outcome in outcomes))


def _check_different_arguments(cls, name, reference, actual, objects, check_result):
    if supports(objects.get_pair(cls).actual, getattr(cls, name)) and hasattr(
        find_reference_class(objects.nvidia, cls), reference[0]
    ):
        compare_both(
            objects,
            check_result,
            cls,
            _create_method_caller(*reference),
            _create_method_caller(name, *actual),
            compare_result=False,
        )


_INITIALIZER = ("load_initializer", get_sample_name(0), intern_bytes(DATA), len(DATA)), (get_sample_name(0), DATA)
# Private specs whose arguments differ from NVIDIA's: that member's name and arguments, then trtsharp's arguments.
_DIFFERENT_ARGUMENTS = {
    "OnnxParser._parse_from_file": (("parse_from_file", get_sample_name(0)), (get_sample_name(0), 0)),
    "OnnxParser._supports_model": (
        ("supports_model", DATA, get_sample_name(0)),
        (DATA, ctypes.addressof(_OUTPUT_BUFFER), get_sample_name(0)),
    ),
    "OnnxParser._get_subgraph_nodes": (("get_subgraph_nodes", 1), (1, ctypes.addressof(_OUTPUT_BUFFER))),
    "OnnxParser._load_initializer": _INITIALIZER,
    "OnnxParserRefitter._load_initializer": _INITIALIZER,
}
for _title, _arguments in _DIFFERENT_ARGUMENTS.items():
    _owner, _name = _title.split(".")
    SCENARIOS[_title] = partial(_check_different_arguments, getattr(trtsharp, _owner), _name, *_arguments)
