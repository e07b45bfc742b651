"""Dynamic, empty and data-dependent shapes, profiles, and when a call gets a graph."""

import numpy as np
import pytest

import trtsharp as trt
from tests.inference.graphs import MODELS, WEIGHTS, create_integer_floats, create_onnx
from tests.support.refits import skip_if_driver_too_old
from trtsharp import InputError


def build_with_binding(source, *profiles, prepare=lambda network, config: None):
    """Build a plan as other tools do: on line 8, its profiles are not shared."""
    with trt.Builder() as builder, builder.create_network() as network, builder.create_builder_config() as config:
        parser = trt.OnnxParser(network, builder.logger)
        parser.parse(source)
        for bounds in profiles:
            profile = builder.create_optimization_profile()
            for name, shapes in bounds.items():
                profile.set_shape(name, *shapes)
            config.add_optimization_profile(profile)
        prepare(network, config)
        return trt.Plan(builder.build_serialized_network(network, config))


def test_tensor_info_reports_name_dtype_shape_and_range(load):
    model = load("product")
    ((x,), (y,)) = model.inputs, model.outputs
    assert (x.name, x.dtype, x.shape, x.range) == ("x", np.float32, (-1, 64), ((0, 64), (8, 64), (2048, 64)))
    assert (y.name, y.dtype, y.shape, y.range) == ("y", np.float32, (-1, 64), None)


def test_call_with_varying_batch_size_is_correct_with_and_without_graph(load):
    model = load("product")
    for seed, rows in enumerate([8, 1, 3, 0, 2048] * 6):
        x = create_integer_floats(rows, 64, seed=seed)
        np.testing.assert_array_equal(model(x)["y"], x @ WEIGHTS, strict=True)
    assert model.statistics.graph_replays >= 15


@pytest.mark.parametrize(
    ("shape", "pattern"),
    [
        ((2049, 64), r'input "x": shape \(2049, 64\) is outside the built range \(0..2048, 64\); rebuild'),
        ((2, 63), r"expected shape \(0..2048, 64\), got \(2, 63\)"),
        ((64,), r"expected 2 dimensions \(0..2048, 64\), got shape \(64,\)"),
        ((1,) * 12, r"expected 2 dimensions .*, got shape \(1(, 1){11}\)"),
    ],
)
def test_call_with_invalid_shape_reports_range(load, shape, pattern):
    model = load("product")
    with pytest.raises(InputError, match=pattern):
        model(np.zeros(shape, np.float32))
    np.testing.assert_array_equal(model(np.eye(64))["y"], WEIGHTS)


def test_call_with_mismatched_named_dimension_reports_it():
    source, options = MODELS["difference"]
    pattern = 'disagree on the dimension "n": "a" has 2, "b" has 1'
    with trt.load(source, cache=False, **options) as model, pytest.raises(InputError, match=pattern):
        model(a=np.zeros((2, 3)), b=np.zeros((1, 3)))


def test_call_with_incompatible_shapes_and_no_dimension_names_reports_shapes(load):
    model = load("difference")
    with pytest.raises(InputError, match=r'incompatible input shapes: "a" \(2, 3\), "b" \(4, 3\)'):
        model(a=np.zeros((2, 3)), b=np.zeros((4, 3)))
    assert model(a=[[3.0]], b=[[1.0]])["minus"].tolist() == [[2]]


def test_call_with_several_profiles_selects_matching_one(load):
    model = load("profiles")
    for shape in [(2, 64), (64, 2), (1, 1), (16, 4)] * 4:
        x = create_integer_floats(*shape)
        np.testing.assert_array_equal(model(x)["y"], 2 * x)
    with pytest.raises(InputError, match=r"\(1..4, 1..64\) or \(16..64, 1..4\)"):
        model(np.zeros((8, 2)))


def test_plan_without_profile_sharing_supports_changing_shapes_and_map():
    bounds = [{"x": ((1, 1), (2, 8), (4, 64))}, {"x": ((16, 1), (32, 2), (64, 4))}]
    inputs = [create_integer_floats(*shape) for shape in [(2, 64)] * 4 + [(64, 2), (3, 3)] * 4 + [(2, 64)] * 4]
    with trt.load(build_with_binding(MODELS["profiles"][0], *bounds)) as model:
        for results in (map(model, inputs), model.map(inputs)):
            for x, result in zip(inputs, results, strict=True):
                np.testing.assert_array_equal(result["y"], 2 * x)
        assert model.statistics.graph_replays > 0


def test_alternating_shapes_on_one_context_are_not_recaptured(load, monkeypatch):
    monkeypatch.setattr("trtsharp._inference.execution.context_factory.has_free_device_memory", lambda size: False)
    model = load("product")
    for rows in [*range(1, 11)] * 10 + [3] * 30:
        x = create_integer_floats(rows, 64)
        np.testing.assert_array_equal(model(x)["y"], x @ WEIGHTS)
    assert (model.statistics.contexts, model.statistics.graph_captures) == (1, 2)
    assert model.statistics.graph_replays > 10


def test_shape_tensor_accepts_python_integers_and_is_validated(load):
    model = load("expand")
    for value, size in enumerate([(2, 3), [8, 1], np.array([2, 3]), (2, 3), (3, 2), (2, 3)]):
        np.testing.assert_array_equal(model(x=[[float(value)]], size=size)["y"], np.full(size, value))
    with pytest.raises(InputError, match=r'"size": the values \(9, 1\) are outside the built range \(1..8, 1..8\)'):
        model(x=[[1.0]], size=(9, 1))
    with pytest.raises(InputError, match=r'"size": expected a shape tensor of shape \(2,\), got \(3,\)'):
        model(x=[[1.0]], size=(1, 1, 1))


@pytest.mark.requires("data_dependent_outputs")
def test_data_dependent_output_has_exact_shape(load):
    model = load("nonzero")
    inputs = [[0, 1, 0, 2], [0, 0, 0, 0], [1, 1, 1, 1], [5], np.arange(100_000) % 3, [0, 0, 3, 0]]
    inputs = [np.array(x, np.float32) for x in inputs]
    for results in (list(map(model, inputs)), list(model.map(inputs))):
        for x, result in zip(inputs, results, strict=True):
            assert result["where"].shape == (1, np.count_nonzero(x))
            np.testing.assert_array_equal(result["where"], np.nonzero(x))
            np.testing.assert_array_equal(result["twice"], 2 * x)
    assert "data-dependent shape" in model.statistics.no_graph_reason


@pytest.mark.requires("data_dependent_outputs")
def test_synchronizing_engine_replays_or_reports_reason(load, caplog):
    model = load("count")
    caplog.clear()
    for seed in range(8):
        x = create_integer_floats(16, seed=seed).clip(0)
        assert model(x)["total"] == np.flatnonzero(x).sum()
    statistics = model.statistics
    assert (statistics.graph_replays > 0) != ("captured" in (statistics.no_graph_reason or ""))
    assert not [record for record in caplog.records if record.levelname in ("WARNING", "ERROR")]


def test_recaptured_graph_returns_correct_results(load):
    model = load("product")
    model._executor.contexts.recapture_delays = (1e-9, 1e-9)
    for seed, rows in enumerate([2, 3] * 6):
        x = create_integer_floats(rows, 64, seed=seed)
        np.testing.assert_array_equal(model(x)["y"], x @ WEIGHTS)
    assert (model.statistics.graph_captures, model.statistics.contexts) == (6, 2)


def test_load_with_graphs_false_never_replays(load):
    model = load("product", graphs=False)
    for _ in range(4):
        np.testing.assert_array_equal(model(np.eye(64))["y"], WEIGHTS)
    assert (model.statistics.graph_replays, model.statistics.calls) == (0, 4)


def test_refit_after_capture_applies_to_later_calls():
    source = create_onnx("(float[2,64] x) => (float[2,64] y) { y = MatMul(x, w) }", w=WEIGHTS)
    x = create_integer_floats(2, 64)
    with skip_if_driver_too_old():
        model = trt.load(source, refittable=True, tf32=False, cache=False)
    with model:
        for _ in range(4):
            np.testing.assert_array_equal(model(x)["y"], x @ WEIGHTS)
        with trt.Refitter(model.engine) as refitter:
            refitter.set_named_weights("w", WEIGHTS + 1)
            refitter.refit_cuda_engine()
        for _ in range(4):
            np.testing.assert_array_equal(model(x)["y"], x @ (WEIGHTS + 1))


@pytest.mark.gpu
def test_load_with_vectorized_format_raises_not_supported():
    def vectorize(network, config):
        if not network.get_flag(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED):
            config.set_flag(trt.BuilderFlag.FP16)
        network.get_input(0).allowed_formats = 1 << int(trt.TensorFormat.CHW2)

    source = create_onnx("(float16[1,8,4,4] x) => (float16[1,8,4,4] y) { y = Relu(x) }")
    with pytest.raises(trt.NotSupportedError, match='"x" has the layout CHW2'):
        trt.load(build_with_binding(source, prepare=vectorize))
