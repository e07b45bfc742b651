"""`prepare_onnx`, checked by ONNX's reference evaluator, which rounds every result to its type."""

import logging
import math
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import trtsharp
from tests.inference.graphs import create_onnx
from tests.support import t5
from tests.support.precision_cases import (
    CANCELLATION,
    OVERFLOW,
    RULE_CASES,
    SIGNATURE,
    SUBGRAPH_OVERFLOWS,
    W,
    X,
)
from trtsharp._formats.onnx.traversal import iterate_nodes, list_graphs

DYNAMIC = create_onnx("(float[n,16] x) => (float[n,16] y) { y = MatMul(x, w) }", w=W)


def evaluate(model, inputs):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, inputs)[0]


def assert_agreement(prepared, model, inputs):
    expected = evaluate(model, inputs)
    np.testing.assert_allclose(evaluate(prepared, inputs), expected, rtol=0, atol=0.01 * np.abs(expected).max())


def list_fp16_products(model):
    """Return the names of the MatMul nodes whose weights are FP16."""
    types = {tensor.name: tensor.data_type for graph in list_graphs(model) for tensor in graph.initializer}
    products = (node for node in iterate_nodes(model) if node.op_type == "MatMul")
    return [node.name for node in products if types.get(node.input[1]) == TensorProto.FLOAT16]


@pytest.fixture(params=["onnxruntime", "reference_evaluator"])
def cpu_evaluator(request, monkeypatch):
    if request.param != "onnxruntime":
        monkeypatch.setitem(sys.modules, "onnxruntime", None)


@pytest.mark.parametrize("name", RULE_CASES)
def test_prepare_onnx_without_samples_keeps_sensitive_nodes_in_fp32(name, monkeypatch):
    model, inputs = RULE_CASES[name]
    monkeypatch.setattr("trtsharp._build.precision.selection.find_generation_problem", lambda analysis: "a test")
    prepared = trtsharp.prepare_onnx(model, precision="fp16")
    assert list_fp16_products(prepared)
    assert_agreement(prepared, model, inputs)


def test_prepare_onnx_with_overflowing_activations_keeps_only_their_nodes_in_fp32(cpu_evaluator, caplog):
    prepared = trtsharp.prepare_onnx(OVERFLOW, precision="fp16")
    assert list_fp16_products(prepared) == ["first", "up", "lower", "last"]
    assert_agreement(prepared, OVERFLOW, {"x": X})
    assert not caplog.records


@pytest.mark.parametrize("name", SUBGRAPH_OVERFLOWS)
def test_prepare_onnx_with_overflow_in_a_subgraph_measures_it(name):
    model = SUBGRAPH_OVERFLOWS[name]
    prepared = trtsharp.prepare_onnx(model, precision="fp16", tolerance=math.inf)
    assert {"up", "lower"} <= set(list_fp16_products(prepared))
    assert_agreement(prepared, model, {"x": X, "c": np.array(True)})


def test_prepare_onnx_with_samples_finds_an_overflow_that_generated_inputs_miss():
    model = create_onnx(f"{SIGNATURE} {{ [first] a = MatMul(x, w) [second] y = MatMul(a, v) }}", w=W, v=W * 200)
    assert list_fp16_products(trtsharp.prepare_onnx(model, precision="fp16")) == ["first", "second"]
    prepared = trtsharp.prepare_onnx(model, precision="fp16", samples=[{"x": X}, {"x": X * 500}])
    assert list_fp16_products(prepared) == ["first"]
    assert_agreement(prepared, model, {"x": X * 500})


@pytest.mark.parametrize("samples", [None, [X]], ids=["generated", "explicit"])
def test_prepare_onnx_past_the_tolerance_moves_nodes_to_fp32_and_names_the_first(cpu_evaluator, samples, caplog):
    prepared = trtsharp.prepare_onnx(CANCELLATION, precision="fp16", samples=samples)
    assert_agreement(prepared, CANCELLATION, {"x": X})
    assert list_fp16_products(prepared) == ["first", "second", "last"]
    assert "the first node that diverges is 'restore' (Sub)" in caplog.text


def test_prepare_onnx_with_several_divergent_outputs_corrects_each():
    heads = "".join(f"s{index} = Add(b, offset) y{index} = Sub(s{index}, offset) " for index in range(12))
    outputs = ", ".join(f"float[4,16] y{index}" for index in range(12))
    text = f"(float[4,16] x) => ({outputs}) {{ a = MatMul(x, w) c = MatMul(a, w) b = MatMul(c, w) {heads} }}"
    prepared = trtsharp.prepare_onnx(create_onnx(text, w=W, offset=np.float32(2000)), precision="fp16", samples=[X])
    assert list_fp16_products(prepared) == ["a", "c"]


def test_prepare_onnx_with_every_node_out_of_range_returns_fp32_with_a_warning(caplog):
    assert not list_fp16_products(trtsharp.prepare_onnx(DYNAMIC, precision="fp16", samples=[X * 1e5]))
    assert "the whole model stays in FP32, because the values of node 'y' (MatMul) reach" in caplog.text


def test_prepare_onnx_with_unreachable_tolerance_on_samples_raises_precision_error():
    with pytest.raises(trtsharp.PrecisionError, match=r"output 'y'.*samples\[0\].*diverges is 'first' \(MatMul\)"):
        trtsharp.prepare_onnx(CANCELLATION, precision="fp16", samples=[X], tolerance=1e-7)


def test_prepare_onnx_with_unreachable_tolerance_on_generated_inputs_returns_fp32(caplog):
    assert not list_fp16_products(trtsharp.prepare_onnx(CANCELLATION, precision="fp16", tolerance=1e-7))
    assert "the whole model stays in FP32" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "(float[4,16] x) => (int64[4,999] y) { a = MatMul(x, many) v, y = TopK(a, k) }",
        f"{SIGNATURE} {{ a = MatMul(x, w) n = RandomNormalLike(a) y = Add(a, n) }}",
        f"{SIGNATURE} {{ a = MatMul(x, w) y = Sqrt(a) }}",
    ],
    ids=["close_decisions", "random", "nan"],
)
def test_prepare_onnx_with_outputs_that_generated_inputs_cannot_verify_stays_fp16(text, caplog):
    many = np.random.default_rng(0).standard_normal((16, 999)).astype(np.float32)
    assert list_fp16_products(trtsharp.prepare_onnx(create_onnx(text, w=W, many=many, k=[999]), precision="fp16"))
    assert not caplog.records


def test_prepare_onnx_with_model_that_cannot_run_warns_or_with_samples_raises(caplog):
    model = create_onnx(f"{SIGNATURE} {{ a = MatMul(x, w) y = CustomPlugin(a) }}", w=W)
    assert list_fp16_products(trtsharp.prepare_onnx(model, precision="fp16"))
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    with pytest.raises(trtsharp.BuildError, match=r"cannot be verified.*CustomPlugin"):
        trtsharp.prepare_onnx(model, precision="fp16", samples=[X])


def test_prepare_onnx_with_unbounded_loop_does_not_run_it_on_generated_inputs(caplog):
    text = f"""{SIGNATURE} {{ y = Loop("", go, x)
        <body = b (int64 i, bool c, float[4,16] s) => (bool more, float[4,16] t)
        {{ t = MatMul(s, w) top = ReduceMax<keepdims=0>(t) is_end = Equal(top, end) more = Not(is_end) }}> }}"""
    trtsharp.prepare_onnx(create_onnx(text, w=W, go=True, end=np.float32(-5)), precision="fp16")
    assert "ends on a computed condition" in caplog.text


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [(["s*"], ["first", "third", "last"]), ("a", ["second", "third", "last"]), (["*"], [])],
)
def test_prepare_onnx_with_keep_fp32_matches_node_name_or_output(patterns, expected):
    prepared = trtsharp.prepare_onnx(CANCELLATION, precision="fp16", keep_fp32=patterns, tolerance=math.inf)
    assert list_fp16_products(prepared) == expected


def test_prepare_onnx_with_fp32_mask_keeps_a_fully_masked_row_finite():
    model, inputs = RULE_CASES["mask_input"]
    assert_agreement(trtsharp.prepare_onnx(model, precision="fp16", keep_fp32=["s"]), model, inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_fp32": ["/encoder/*"]}, r"no node or tensor matches '/encoder/\*'"),
        ({"keep_fp32": [3]}, "glob patterns"),
        ({"tolerance": -1}, "at least 0"),
        ({"tolerance": math.nan}, "at least 0"),
        ({"samples": []}, "no batches"),
        ({"samples": "inputs.npz"}, "takes a list"),
        ({"samples": [{"x": ["text"]}]}, "holds strings"),
        ({"samples": [{"z": X}]}, r"samples\[0\] has the keys \['z'\]"),
        ({"samples": [X, X.T]}, r"samples\[1\]: input 'x' has the shape \(16, 4\)"),
        ({"samples": [X.astype(int)]}, "expected dtype float32"),
        ({"samples": [X], "precision": None}, "samples= is for precision='fp16' or 'bf16'"),
    ],
)
def test_prepare_onnx_with_invalid_option_raises_input_error(options, message):
    with pytest.raises(trtsharp.InputError, match=message):
        trtsharp.prepare_onnx(DYNAMIC, **{"precision": "fp16"} | options)


def test_prepare_onnx_without_precision_returns_the_model_with_its_external_weights(tmp_path):
    model = onnx.load_from_string(create_onnx(f"{SIGNATURE} {{ y = MatMul(x, w) }}", w=W))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    np.testing.assert_array_equal(evaluate(trtsharp.prepare_onnx(tmp_path / "m.onnx"), {"x": X}), X @ W)


def test_prepare_onnx_with_flan_t5_and_no_samples_agrees_with_fp32():
    model, inputs = t5.create_pretrained_encoder(), t5.tokenize_sentences()
    prepared = trtsharp.prepare_onnx(model, precision="fp16")
    actual, expected = (evaluate(graph, inputs).astype(np.float64) for graph in (prepared, model))
    cosines = (actual * expected).sum(-1) / np.linalg.norm(actual, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert cosines[inputs["attention_mask"] == 1].min() > 0.999
    assert cosines.mean() > 0.999
    assert prepared.ByteSize() < 0.6 * len(model)
