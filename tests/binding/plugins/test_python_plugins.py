"""Python plugins, creators and resources with a real registry, parser and builder."""

import copy
import gc
import weakref
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

import trtsharp as trt
from tests.binding.plugins import python_plugins, sample
from tests.binding.plugins.python_plugins import with_failing_method
from tests.support.processes import run_python
from trtsharp._binding.plugins.layers import has_python_plugin
from trtsharp._build.cache.cached_build import BuildJob
from trtsharp._build.cache.store import EngineCache
from trtsharp._build.options import BuildOptions

Op = trt.DimensionOperation


@contextmanager
def register_temporarily(creator):
    registry = trt.get_plugin_registry()
    registry.register_creator(creator)
    try:
        yield creator
    finally:
        registry.deregister_creator(creator)


def build_with_plugin(cls):
    """Build the sample model with the plugin class `cls`."""
    with register_temporarily(python_plugins.CreatorV3(cls)):
        return trt.build(python_plugins.create_model(), dims={"n": (1, 2, 8)}, progress=False)


def with_shape_function(function):
    return type("Shaped", (python_plugins.RepeatV3,), {"infer_shape": staticmethod(function)})


def test_register_creator_without_name_raises():
    with pytest.raises(trt.InputError, match=r"Nameless\.name is not set"):
        trt.get_plugin_registry().register_creator(type("Nameless", (trt.PluginCreator,), {})())


def test_register_creator_under_other_namespace_raises():
    creator = python_plugins.CreatorV3(python_plugins.RepeatV3)
    creator.plugin_namespace = "mine"
    with pytest.raises(trt.InputError, match="is not found under 'other'"):
        trt.get_plugin_registry().register_creator(creator, "other")


def test_subclass_copies_attributes_and_base_class_is_not_instantiable():
    plugin = python_plugins.RepeatV2(3, [])
    assert vars(copy.copy(plugin)) == vars(plugin.clone()) == vars(plugin)
    assert plugin.serialization_size == 1
    with pytest.raises(TypeError, match="subclass it"):
        trt.PluginV3()


@pytest.mark.requires("parser_plugins_v3")
def test_build_serializes_plugin_and_frees_every_clone():
    copies = weakref.WeakSet()

    class Tracked(python_plugins.RepeatV3):
        def clone(self):
            copies.add(clone := copy.copy(self))
            return clone

        def get_fields_to_serialize(self):
            assert self in copies
            return {"marker": "a text to find in the plan"}

    assert b"a text to find in the plan" in bytes(build_with_plugin(Tracked))
    gc.collect()
    assert not copies


@pytest.mark.requires("parser_plugins_v3")
def test_expressions_evaluate_each_operation_and_close_after_callback():
    results, retained = {}, []

    def infer_shape(source, builder):
        for op in Op:
            results[op.name] = builder.operation(op, builder.constant(7), source[1]).get_constant_value()
        retained[:] = builder, source[0], source[0].is_constant(), source[0].is_size_tensor()
        return [source[0], 4]

    build_with_plugin(with_shape_function(infer_shape))
    assert results == {
        "SUM": 11, "PROD": 28, "MAX": 7, "MIN": 4, "SUB": 3, "EQUAL": 0, "LESS": 0, "FLOOR_DIV": 1, "CEIL_DIV": 2,
    }  # fmt: skip
    assert retained[2:] == [False, False]
    for call in (
        (lambda: retained[0].constant(1)),
        retained[1].is_constant,
        lambda: build_with_plugin(with_shape_function(lambda *_: [retained[1]])),
    ):
        with pytest.raises(trt.ClosedError):
            call()


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (lambda source, builder: None, "got NoneType"),
        (lambda source, builder: trt.DimsExprs(2), "got None"),
        (lambda source, builder: [1] * 9, "8 dimensions"),
        (lambda source, builder: [source[0].get_constant_value()], "only known at run time"),
        (lambda source, builder: [builder.operation(Op.CEIL_DIV, source[1], builder.constant(0))], "constant 0"),
        (lambda source, builder: [builder.declare_size_tensor(1, source[1], source[1])], "output_index .* got 1"),
    ],
)
@pytest.mark.requires("parser_plugins_v3")
def test_build_with_invalid_output_shape_raises(shape, message):
    with pytest.raises((TypeError, trt.InputError), match=message):
        build_with_plugin(with_shape_function(shape))


@pytest.mark.parametrize(
    "method",
    [
        *("__init__", "clone", "get_capability_interface", "get_output_data_types", "get_output_shapes"),
        *("supports_format_combination", "configure_plugin", "get_workspace_size", "get_valid_tactics"),
        *("get_fields_to_serialize",),
    ],
)
@pytest.mark.requires("parser_plugins_v3")
def test_build_with_failing_plugin_method_reraises(method):
    with pytest.raises(KeyError, match=method):
        build_with_plugin(with_failing_method(python_plugins.RepeatV3, method))


@pytest.mark.requires("parser_plugins_v3")
def test_declare_size_tensor_makes_dimension_data_dependent():
    results = []

    class DataDependent(python_plugins.RepeatV3):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.num_outputs = 2

        def get_output_data_types(self, input_types):
            return [trt.float32, trt.int32]

        def get_output_shapes(self, inputs, shape_inputs, expr_builder):
            rows = expr_builder.declare_size_tensor(1, expr_builder.constant(1), inputs[0][0])
            results.append((rows.is_size_tensor(), rows.is_constant()))
            return [[rows, 4], []]

    with (
        register_temporarily(python_plugins.CreatorV3(DataDependent)),
        trt.Builder() as builder,
        builder.create_network() as network,
    ):
        trt.OnnxParser(network).parse(python_plugins.create_model(2, "y, rows"))
        assert (network.get_output(0).shape, set(results)) == ((-1, 4), {(True, False)})


@pytest.mark.requires("parser_plugins_v3")
def test_engine_with_python_plugin_is_not_cached(library, tmp_path):
    options, cache = BuildOptions.from_arguments({"dims": {"n": (1, 2, 8)}}), EngineCache(tmp_path)
    gpu = SimpleNamespace(name="a GPU", compute_capability=(9, 0), total_memory=1)
    job = BuildJob(python_plugins.create_model(), options, library, gpu, (), False)
    key, job.device = job.compute_key(cache), None
    with register_temporarily(python_plugins.CreatorV3(python_plugins.RepeatV3)):
        job.build()
    job.device = gpu
    assert job.compute_key(cache) == key and not job.is_unchanged(cache, key)


@pytest.mark.requires("parser_plugins_v3")
def test_has_python_plugin_with_two_open_networks_reports_each_separately(builder, library, sample_path):
    with register_temporarily(python_plugins.CreatorV3(python_plugins.RepeatV3)):
        networks = builder.create_network(), builder.create_network()
        for network, model in zip(
            networks, (python_plugins.create_model(), sample.create_model(library, "Sample")), strict=True
        ):
            trt.OnnxParser(network).parse(model)
        assert list(map(has_python_plugin, networks)) == [True, False]


@pytest.mark.requires("not line_8")
def test_resource_is_cloned_once_and_released_with_last_reference():
    log = []

    class Table(trt.PluginResource):
        def release(self):
            log.append(self)

    registry, original = trt.get_plugin_registry(), Table()
    shared = registry.acquire_plugin_resource("table", original)
    assert type(shared) is Table and shared is not original
    assert registry.acquire_plugin_resource("table", Table()) is shared
    registry.release_plugin_resource("table")
    assert log == []
    registry.release_plugin_resource("table")
    assert log == [shared]
    with pytest.raises(trt.TensorRtError):
        registry.release_plugin_resource("table")
    with pytest.raises(KeyError, match="clone"):
        registry.acquire_plugin_resource("table", with_failing_method(Table, "clone")())
    assert type(registry.acquire_plugin_resource("table", original)) is Table
    registry.release_plugin_resource("table")
    assert len(log) == 2


def test_exit_with_live_creator_resource_and_plugin_succeeds():
    code = """
    import logging, trtsharp as trt
    from tests.binding.plugins import python_plugins
    logging.disable()
    registry = trt.get_plugin_registry()
    if registry.line == 8:
        registry.register_creator(python_plugins.CreatorV2(python_plugins.RepeatV2))
    else:
        registry.register_creator(python_plugins.CreatorV3(python_plugins.RepeatV3))
        registry.acquire_plugin_resource("leaked", type("Leaked", (trt.PluginResource,), {})())
    network = trt.Builder().create_network()
    parser = trt.OnnxParser(network)
    parser.try_parse(python_plugins.create_model())
    print("end")
    """
    assert run_python(code) == ["end"]


@pytest.mark.requires("parser_plugins_v3")
def test_documented_example_plugin_builds():
    page = (Path(__file__).parents[3] / "docs/guide/python-plugins.md").read_text()
    code = page.split("```python")[1].split("```")[0]
    code += "from tests.binding.plugins import python_plugins\nimport logging; logging.disable()\n"
    assert run_python(code + "print(b'Repeat' in bytes(trt.build(python_plugins.create_model(2))))") == ["True"]


@pytest.mark.requires("not parser_plugins_v3")
def test_build_without_version_3_plugin_support_raises():
    with pytest.raises((trt.ParseError, trt.NotSupportedError)):
        build_with_plugin(python_plugins.RepeatV3)


@pytest.mark.requires("line_8")
def test_acquire_plugin_resource_on_line_8_is_unsupported():
    with pytest.raises(trt.NotSupportedError, match=r"TensorRT 10\.0 and later"):
        trt.get_plugin_registry().acquire_plugin_resource("table", type("Table", (trt.PluginResource,), {})())
