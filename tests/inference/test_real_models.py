"""Pretrained models on real inputs, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

import trtsharp
from examples.embeddings import embed_batch, tokenize_sentences
from tests.inference import pretrained

pytestmark = pytest.mark.gpu

SENTENCES = [
    "Rain.",
    "The train to the coast leaves at noon.",
    "A small dog is asleep under the kitchen table.",
    "Compilers turn source code into instructions that a processor can run.",
    "She carried the ladder across the orchard, leaned it on the oldest tree, and began to pick pears. " * 4,
]


def create_reference(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return lambda **feed: session.run(None, feed)


def load_image(name, size):
    """One of scikit-image's public-domain pictures, as a batch of one with values of 0 to 1. It is not contiguous."""
    from skimage import data, transform

    return transform.resize(getattr(data, name)(), (size, size)).astype(np.float32).transpose(2, 0, 1)[None]


@pytest.mark.parametrize(("precision", "min_cosine"), [(None, 0.9999), ("fp16", 0.999)])
def test_minilm_embeddings_from_graph_match_onnx_runtime(minilm, precision, min_cosine):
    tokens, run_reference = tokenize_sentences(minilm.tokenizer, SENTENCES), create_reference(minilm.model)
    dims = {"batch_size": (1, 4, 16), "sequence_length": (1, 32, 128)}
    with trtsharp.load(minilm.model, precision=precision, dims=dims, cache=False) as model:
        for batch in (tokens[:1], tokens[1:3], tokens[:4] * 4, tokens):
            expected = embed_batch(lambda **feed: {"last_hidden_state": run_reference(**feed)[0]}, batch)
            replays = model.statistics.graph_replays
            cosine = min((embed_batch(model, batch) * expected).sum(axis=1).min() for _ in range(5))
            assert cosine >= min_cosine
            assert model.statistics.graph_replays > replays, model.statistics
            print(f"{precision}, {len(batch)} x {max(map(len, batch))}: cosine {cosine:.6f}, {model.statistics}")


def test_classifier_matches_onnx_runtime_and_expected_classes():
    source = pretrained.create_classifier()
    run_reference = create_reference(source)
    with trtsharp.load(source, cache=False, tf32=False) as model:
        for name, classes in [("chelsea", range(281, 286)), ("coffee", [967])] * 2:
            image = load_image(name, 224)
            logits = model(image)["logits"]
            np.testing.assert_allclose(logits, run_reference(images=image)[0], atol=0.02)
            assert logits.argmax() in classes


@pytest.mark.requires("data_dependent_outputs")
def test_nms_detector_matches_onnx_runtime_with_and_without_face():
    source = pretrained.create_face_detector()
    run_reference = create_reference(source)
    portrait = load_image("astronaut", pretrained.FACE_IMAGE_SIZE) * 2 - 1
    with trtsharp.load(source, cache=False, tf32=False) as model:
        for image, has_face in [(portrait, True), (np.zeros_like(portrait), False), (portrait[..., ::-1], True)]:
            results, (boxes, scores) = model(image), run_reference(image=image.copy())
            assert bool(len(boxes)) == has_face
            np.testing.assert_allclose(results["boxes"], boxes, atol=0.01, strict=True)
            np.testing.assert_allclose(results["scores"], scores, atol=0.001, strict=True)
        left, top, right, bottom = model(portrait)["boxes"][0] / pretrained.FACE_IMAGE_SIZE
        assert left < 0.44 < right and top < 0.23 < bottom
