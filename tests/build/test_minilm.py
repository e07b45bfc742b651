"""A real transformer, Xenova/all-MiniLM-L6-v2."""

import numpy as np
import onnxruntime
from onnx.reference import ReferenceEvaluator

import trtsharp

DIMS = {"batch_size": (1, 8, 32), "sequence_length": (1, 64, 256)}


def test_build_minilm_fp32_plan_contains_all_weights(minilm):
    assert len(trtsharp.build(minilm.model, dims=DIMS)) > 0.9 * minilm.model.stat().st_size


def test_build_minilm_fp16_halves_size_and_fuses_attention(minilm, library):
    plan = trtsharp.build(minilm.model, dims=DIMS, precision="fp16", detailed_layers=True)
    # Line 8 picks each layer's type by timing, and the kernel's name has been seen only on RTX.
    assert len(plan) < (0.9 if library.line == trtsharp.ApiLine.TRT8 else 0.6) * minilm.model.stat().st_size
    assert library.flavor != "rtx" or b"_gemm_mha" in bytes(plan)


def test_prepare_minilm_fp16_on_padded_batch_agrees_with_fp32(minilm):
    ids = np.array([[101, 1996, 4937, 2938, 2006, 1996, 13523, 102], [101, 7592, 102, 0, 0, 0, 0, 0]])
    inputs = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}
    (expected,) = onnxruntime.InferenceSession(minilm.model).run(None, inputs)
    converted = trtsharp.prepare_onnx(minilm.model, precision="fp16")
    # Unlike ONNX Runtime on a CPU, the reference evaluator rounds every result to its type.
    (actual,) = ReferenceEvaluator(converted).run(None, inputs)
    cosines = (actual * expected).sum(-1) / np.linalg.norm(actual, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert actual.dtype == np.float32
    assert cosines.min() > 0.999
    # One for the mask, two for each of the 13 normalizations and one for the output, besides the model's own.
    assert sum(node.op_type == "Cast" for node in converted.graph.node) <= 1 + 2 * 13 + 1 + 1
