"""Builds a sentence-embedding model with TensorRT, and ranks sentences by their similarity to the first one."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import trtsharp

MAX_BATCH_SIZE, MAX_SEQUENCE_LENGTH = 32, 256
REPEAT_COUNT = 10
SENTENCES = [
    "How can I speed up a neural network?",
    "The bakery opens at seven.",
    "TensorRT makes deep learning inference faster on a GPU.",
    "A cat is asleep on the sofa.",
]


def download_model(name: str) -> Path:
    """Return the directory of a model from Hugging Face, which is cached after the first download."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=["onnx/model.onnx", "tokenizer.json"]))
    except OSError as error:
        sys.exit(f"error: {name} could not be downloaded; pass a local copy's directory with --model\n{error}")


def find_model_file(directory: Path, name: str) -> Path:
    """Return the path of a file in `directory`, or in its onnx/ subdirectory as on Hugging Face."""
    for path in (directory / name, directory / "onnx" / name):
        if path.is_file():
            return path
    sys.exit(f"error: there is no {name} in {str(directory)!r} or in its onnx subdirectory")


def tokenize_sentences(file: Path, sentences: list[str]) -> list[list[int]]:
    """Return each sentence's token IDs, truncated to the plan's maximum sequence length."""
    truncation = {"max_length": MAX_SEQUENCE_LENGTH, "strategy": "LongestFirst", "direction": "Right", "stride": 0}
    try:
        settings = json.loads(file.read_bytes()) | {"padding": None, "truncation": truncation}
        tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
    except Exception as error:  # tokenizers raises no narrower class.
        sys.exit(f"error: {str(file)!r} is not a tokenizer ({error}); download it again")
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later; earlier releases need no such step.
        tokenizer = tokenizer.compile()
    return [encoding.ids for encoding in tokenizer.encode_batch(sentences)]


def embed_batch(model: trtsharp.Model, batch: list[list[int]]) -> np.ndarray:
    """Return a unit vector for each sentence: the direction of the mean of its tokens."""
    lengths = np.array([len(tokens) for tokens in batch])
    mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
    ids = np.zeros_like(mask)
    ids[mask == 1] = np.concatenate(batch)
    hidden = model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))["last_hidden_state"]
    sums = (hidden * mask[..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    """Build the plan, which needs no GPU, and run it if there is one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", type=Path, help="a directory with a BERT-style model.onnx and its tokenizer.json")
    parser.add_argument("--precision", choices=["fp16", "bf16"], help="by default, the model's own types")
    options = parser.parse_args()
    sentences = options.sentences

    directory = options.model or download_model("Xenova/all-MiniLM-L6-v2")
    tokens = tokenize_sentences(find_model_file(directory, "tokenizer.json"), sentences)

    dims = {"batch_size": (1, 8, MAX_BATCH_SIZE), "sequence_length": (1, 64, MAX_SEQUENCE_LENGTH)}
    plan = trtsharp.build(find_model_file(directory, "model.onnx"), dims=dims, precision=options.precision)
    print(f"{plan.built_by} built a plan of {len(plan) / 1e6:.0f} MB.")
    try:
        model = trtsharp.load(plan)
    except (trtsharp.CudaError, trtsharp.PlanError) as error:
        print(f"It was not run, as that requires an NVIDIA GPU that {plan.built_by} can use: {error}")
        no_gpu = error.status is trtsharp.BridgeStatusCode.DEPENDENCY_MISSING
        sys.exit(0 if no_gpu else 1)

    batches = [tokens[start : start + MAX_BATCH_SIZE] for start in range(0, len(tokens), MAX_BATCH_SIZE)]
    durations = []
    with model:
        # A shape that recurs is captured as a CUDA graph, so the later passes show the time in a running service.
        for _ in range(REPEAT_COUNT):
            started = time.perf_counter()
            vectors = np.concatenate([embed_batch(model, batch) for batch in batches])
            durations.append(time.perf_counter() - started)
        counts = model.statistics
    print(
        f"A pass over the sentences takes {statistics.median(durations) * 1e3:.2f} ms; "
        f"{counts.graph_replays} of {counts.calls} calls replayed a CUDA graph."
    )
    for similarity, sentence in sorted(zip(vectors @ vectors[0], sentences, strict=True), reverse=True):
        print(f"{similarity:7.4f}  {sentence!r}")


if __name__ == "__main__":
    try:
        main()
    except trtsharp.TensorRtError as error:
        sys.exit(f"error: {error}")
