"""Reduced-precision builds that measure and verify with engines."""

import math

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import trtsharp
from tests.inference.graphs import create_onnx
from tests.support.precision_cases import CANCELLATION, OVERFLOW, RULE_CASES, SUBGRAPH_OVERFLOWS, W, X
from trtsharp._build.compiler import Compiler

DYNAMIC = create_onnx("(float[n,16] x) => (float[n,16] y) { y = MatMul(x, w) }", w=W)


@pytest.fixture
def builds(monkeypatch):
    """The arguments of each run of the builder."""
    calls, build_plan = [], Compiler.build_plan

    def record_build(compiler, prepared, *arguments, **keywords):
        calls.append(prepared)
        return build_plan(compiler, prepared, *arguments, **keywords)

    monkeypatch.setattr(Compiler, "build_plan", record_build)
    return calls


@pytest.fixture
def no_cpu_fallback(monkeypatch):
    monkeypatch.setattr("trtsharp._build.precision.backends.evaluate_on_cpu", None)


def assert_agreement(model, inputs, **options):
    expected = ReferenceEvaluator(model).run(None, inputs)[0]
    with trtsharp.load(model, precision="fp16", cache=False, **options) as loaded:
        np.testing.assert_allclose(loaded(inputs)["y"], expected, rtol=0, atol=0.01 * np.abs(expected).max())


@pytest.mark.parametrize("name", sorted(RULE_CASES.keys() - {"mask_input"}))
def test_load_fp16_with_sensitive_nodes_agrees_with_fp32(name):
    assert_agreement(*RULE_CASES[name], tf32=False)


def test_load_fp16_with_mask_input_agrees_and_keeps_a_fully_masked_row_finite():
    model, inputs = RULE_CASES["mask_input"]
    with trtsharp.load(model, precision="fp16", cache=False) as loaded:
        actual = loaded(inputs)["y"]
    np.testing.assert_allclose(actual[:3], ReferenceEvaluator(model).run(None, inputs)[0][:3], atol=0.005)
    assert np.isfinite(actual).all()


def test_load_fp16_with_overflowing_activations_agrees_after_one_more_build(builds, no_cpu_fallback, caplog):
    assert_agreement(OVERFLOW, {"x": X})
    assert len(builds) == 2
    assert "precision=" not in caplog.text


@pytest.mark.parametrize("name", SUBGRAPH_OVERFLOWS)
def test_load_fp16_with_overflow_in_a_subgraph_agrees_with_fp32(name):
    assert_agreement(SUBGRAPH_OVERFLOWS[name], {"x": X, "c": np.array(True)})


def test_load_fp16_with_cancellation_agrees_with_fp32(no_cpu_fallback):
    assert_agreement(CANCELLATION, {"x": X}, samples=[X])


@pytest.mark.gpu
def test_load_fp16_with_t5_past_the_fp16_range_agrees_with_fp32(no_cpu_fallback, builds):
    from tests.support import t5

    model, inputs = t5.create_synthetic_encoder(), t5.create_synthetic_inputs()
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(model).run(None, inputs)[0]
    dims = {"batch": (1, 2, 4), "sequence": (1, 16, 32)}
    with trtsharp.load(model, dims=dims, precision="fp16", cache=False) as loaded:
        actual = loaded(inputs)["last_hidden_state"]
    cosines = (actual * expected).sum(-1) / np.linalg.norm(actual, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert cosines.min() > 0.999
    assert len(builds) == 2


@pytest.mark.requires("not line_8")
def test_build_fp16_with_unreachable_tolerance_raises_precision_error(no_cpu_fallback):
    with pytest.raises(trtsharp.PrecisionError, match="the first node that diverges is 'first'"):
        trtsharp.build(CANCELLATION, precision="fp16", samples=[X], tolerance=1e-7)


def test_load_fp16_from_the_cache_builds_nothing_until_the_samples_change(builds, tmp_path):
    counts = []
    for samples in ([X, X[:1]], [X.copy(), X[:1]], [X * 2]):
        trtsharp.load(DYNAMIC, dims={"n": (1, 2, 4)}, precision="fp16", samples=samples, cache=tmp_path).close()
        counts.append(len(builds))
    assert counts == [2, 2, 4]


def test_build_fp16_with_sample_outside_the_profile_raises_before_building(builds):
    with pytest.raises(trtsharp.InputError, match=r"samples\[0\]: input 'x' has \(4, 16\), outside the range \(1..2, "):
        trtsharp.build(DYNAMIC, dims={"n": (1, 2, 2)}, precision="fp16", samples=[X])
    assert not builds


def test_build_fp16_with_shape_tensor_is_verified(no_cpu_fallback, caplog):
    text = "(float[4,16] x, int64[2] size) => (float[h,v] y) { a = MatMul(x, w) y = Reshape(a, size) }"
    trtsharp.build(create_onnx(text, w=W), shapes={"size": (8, 8)}, precision="fp16")
    assert "precision=" not in caplog.text


@pytest.mark.requires("progress_monitor")
def test_build_fp16_cancelled_during_measurement_raises_build_error(builds):
    with pytest.raises(trtsharp.BuildError):
        trtsharp.build(OVERFLOW, precision="fp16", progress=lambda event: False)
    assert len(builds) == 1


@pytest.mark.requires("not line_8")
def test_saved_fp16_plan_with_overflowing_input_raises_precision_error(tmp_path):
    trtsharp.build(DYNAMIC, dims={"n": 4}, precision="fp16").save(tmp_path / "m.plan")
    with trtsharp.load(tmp_path / "m.plan") as model, pytest.raises(trtsharp.PrecisionError, match="y"):
        model(X * 1e6)


def test_fp16_model_with_infinite_constant_returns_infinity():
    text = "(float[4,16] x, bool[4,16] keep) => (float[4,16] y) { a = MatMul(x, w) y = Where(keep, a, lowest) }"
    with trtsharp.load(create_onnx(text, w=W, lowest=np.float32(-math.inf)), precision="fp16", cache=False) as model:
        np.testing.assert_array_equal(np.isneginf(model(x=X, keep=X > 0)["y"]), X <= 0)


@pytest.mark.requires("line_8")
def test_build_fp16_on_a_weakly_typed_builder_constrains_measured_and_selected_layers(monkeypatch):
    constrained_outputs, set_output_type = set(), trtsharp.Layer.set_output_type

    def record_constraint(layer, index, dtype):
        constrained_outputs.add(layer.get_output(index).name)
        set_output_type(layer, index, dtype)

    monkeypatch.setattr(trtsharp.Layer, "set_output_type", record_constraint)
    trtsharp.build(OVERFLOW, precision="fp16", keep_fp32=["last"])
    assert {name for name in constrained_outputs if len(name) == 1} == {"o", "r", "d", "y"}
