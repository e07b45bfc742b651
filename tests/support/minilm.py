"""The real model that the tests use."""

import os
from pathlib import Path
from typing import NamedTuple


class MiniLM(NamedTuple):
    model: Path
    tokenizer: Path


def fetch_minilm() -> MiniLM:
    if directory := os.environ.get("TRTSHARP_MINILM"):
        return MiniLM(Path(directory, "model.onnx"), Path(directory, "tokenizer.json"))
    from huggingface_hub import hf_hub_download

    names = ("onnx/model.onnx", "tokenizer.json")
    return MiniLM(*(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name)) for name in names))
