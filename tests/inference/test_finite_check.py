"""The check for non-finite results of a reduced-precision model. A division by zero simulates an overflow."""

import asyncio
import pickle
from functools import cache

import ml_dtypes
import numpy as np
import pytest
import torch

import trtsharp
from tests.inference.gpu_arrays import Bare, BareArray
from tests.inference.graphs import create_onnx
from trtsharp import PrecisionError
from trtsharp._build.plan_loading import deserialize_plan

# Element counts for each transfer mode of a float32 result: mapped memory, a pinned block, and several threads.
MAPPED, PINNED, THREADED = 1003, 100_003, 1_100_003
DIVISION = "(float[n] x, float[n] divisor) => ({0}[n] y) {{ quotient = Div(x, divisor) y = Cast<to={1}>(quotient) }}"
GRAPHS = {
    "float32": DIVISION.format("float", 1),
    "float16": DIVISION.format("float16", 10),
    "bfloat16": DIVISION.format("bfloat16", 16),
    "two_outputs": """(float[n] x, float[n] divisor) => (float[n] y, float[n] logarithm) {
        y = Div(x, divisor) logarithm = Log(x) }""",
    "data_dependent": """(float[n] x, float[n] divisor) => (float[1,k] y) {
        indices = NonZero(x) quotient = Div(x, divisor) y = Gather(quotient, indices) }""",
}
FP16_RECORD = "trtsharp-precision/1 fp16 outputs=1 finite=1"
all_sizes = pytest.mark.parametrize("count", [MAPPED, PINNED, THREADED])
all_dtypes = pytest.mark.parametrize(
    "dtype", ["float32", "float16", pytest.param("bfloat16", marks=pytest.mark.requires("bfloat16"))]
)


@cache
def build_plan(graph="float32", network_name=FP16_RECORD):
    build_network = trtsharp.Builder.build_serialized_network

    def build_named_network(builder, network, config):
        network.name = network_name
        return build_network(builder, network, config)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trtsharp.Builder, "build_serialized_network", build_named_network)
        level = 0 if trtsharp.load_library().line == 8 else None
        return trtsharp.build(create_onnx(GRAPHS[graph]), dims={"n": (0, MAPPED, THREADED)}, optimization_level=level)


def create_inputs(count=MAPPED, zero_index=None, numerator=1):
    """Return inputs whose quotients are 1, except for `numerator / 0` at `zero_index`."""
    inputs = {"x": np.ones(count, np.float32), "divisor": np.ones(count, np.float32)}
    if zero_index is not None:
        inputs["x"][zero_index], inputs["divisor"][zero_index] = numerator, 0
    return inputs


@pytest.fixture
def model():
    with trtsharp.load(build_plan()) as loaded:
        yield loaded


@all_dtypes
@all_sizes
def test_call_with_one_nonfinite_result_raises_and_model_stays_usable(dtype, count):
    with trtsharp.load(build_plan(dtype)) as model:
        for index, numerator in [(0, 1), (1, -1), (count // 2, 0), (count - 2, 0), (count - 1, 1)]:
            with pytest.raises(PrecisionError, match='output "y"'):
                model(create_inputs(count, index, numerator))
            assert (model(create_inputs(count))["y"] == 1).all()
        assert model.statistics.graph_replays > 0


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_call_detects_nonfinite_result_at_every_index(dtype):
    with trtsharp.load(build_plan(dtype)) as model:
        for index in range(271):
            with pytest.raises(PrecisionError):
                model(create_inputs(271, index))


@all_dtypes
def test_call_with_largest_finite_results_returns_them(dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    x = np.resize(np.float32([largest, -largest, 0]), MAPPED)
    with trtsharp.load(build_plan(dtype)) as model:
        np.testing.assert_allclose(model(create_inputs() | {"x": x})["y"].astype(np.float32), x, rtol=1e-6)


def test_call_with_empty_result_returns_it(model):
    assert model(create_inputs(0))["y"].shape == (0,)


@pytest.mark.parametrize(("precision", "suggests_bf16"), [("fp16", True), ("bf16", False)])
def test_error_message_names_precision_and_suggested_options(precision, suggests_bf16):
    plan = build_plan(network_name=FP16_RECORD.replace("fp16", precision))
    with trtsharp.load(plan) as model, pytest.raises(PrecisionError) as raised:
        model(create_inputs(zero_index=0))
    message = str(raised.value)
    assert all(text in message for text in (precision.upper(), "samples=", "keep_fp32=", "check_finite=False"))
    assert ('precision="bf16"' in message) == suggests_bf16


@all_sizes
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_call_with_nonfinite_input_returns_nonfinite_result(model, count, value):
    inputs = create_inputs(count)
    inputs["x"][-1] = value
    np.testing.assert_equal(model(inputs)["y"][-2:], [1, value])


def test_output_that_was_nonfinite_in_reference_is_not_checked():
    with trtsharp.load(build_plan("two_outputs", "trtsharp-precision/1 fp16 outputs=2 finite=2")) as model:
        assert np.isnan(model(create_inputs() | {"x": np.full(MAPPED, -1.0)})["logarithm"]).all()
        with pytest.raises(PrecisionError, match='output "y" has'):
            model(create_inputs(zero_index=3, numerator=-1))


@all_sizes
@pytest.mark.parametrize("layout", ["contiguous", "pinned", "strided", "float64"])
def test_call_with_out_array_raises(model, count, layout):
    out = {
        "contiguous": np.empty(count, np.float32),
        "pinned": model.pinned("y", (count,)),
        "strided": np.empty(2 * count, np.float32)[::2],
        "float64": np.empty(count),
    }[layout]
    with pytest.raises(PrecisionError):
        model(create_inputs(count, count - 1), out=out)
    assert out[-2:].tolist() == [1, np.inf]
    model(create_inputs(count), out=out)
    assert (out == 1).all()


def test_acall_raises(model):
    with pytest.raises(PrecisionError):
        asyncio.run(model.acall(create_inputs(zero_index=5)))


def test_call_with_host_torch_tensors_raises(model):
    with pytest.raises(PrecisionError):
        model({name: torch.from_numpy(array) for name, array in create_inputs(zero_index=5).items()})


def test_call_with_gpu_arrays_is_not_checked(model):
    results = model({name: BareArray(array) for name, array in create_inputs(zero_index=0).items()})
    assert Bare().download(results["y"])[:2].tolist() == [np.inf, 1]


@pytest.mark.requires("data_dependent_outputs")
def test_call_with_nonfinite_data_dependent_result_raises():
    with trtsharp.load(build_plan("data_dependent")) as model:
        with pytest.raises(PrecisionError):
            model(create_inputs(zero_index=MAPPED - 1))
        assert model(create_inputs(zero_index=0, numerator=0))["y"].shape == (1, MAPPED - 1)


@pytest.mark.parametrize("is_pinned", [False, True])
def test_map_over_refilled_arrays_checks_each_item_against_its_own_inputs(model, is_pinned):
    inputs = {
        name: model.pinned(name, (PINNED,)) if is_pinned else array for name, array in create_inputs(PINNED).items()
    }

    def refill_inputs():
        for x, divisor in [(np.nan, 1), (2, 1), (3, 0), (np.nan, 1)]:
            inputs["x"][:], inputs["divisor"][:] = x, divisor
            yield inputs

    results = model.map(refill_inputs())
    np.testing.assert_equal([next(results)["y"][0] for _ in range(2)], [np.nan, 2])
    with pytest.raises(PrecisionError):
        next(results)
    assert (model(create_inputs())["y"] == 1).all()


@pytest.mark.parametrize(
    ("network_name", "check_finite"), [(FP16_RECORD, False), ("detector", True)], ids=["disabled", "no_record"]
)
def test_unchecked_model_and_its_pickled_copy_return_nonfinite_result(network_name, check_finite):
    model = trtsharp.load(build_plan(network_name=network_name), check_finite=check_finite)
    with model, pickle.loads(pickle.dumps(model)) as copy:
        assert [instance(create_inputs(zero_index=0))["y"][0] for instance in (model, copy)] == [np.inf, np.inf]


def test_pickled_model_raises(model):
    with pickle.loads(pickle.dumps(model)) as copy, pytest.raises(PrecisionError):
        copy(create_inputs(zero_index=0))


def test_model_from_engine_of_saved_plan_raises(library, tmp_path):
    build_plan().save(tmp_path / "model.plan")
    engine = deserialize_plan(
        trtsharp.Plan.open(tmp_path / "model.plan"), library, trtsharp._cuda.device.resolve_device(0)
    )
    with trtsharp.Model(engine) as model, pytest.raises(PrecisionError):
        model(create_inputs(zero_index=0))
