"""The README's first example."""

import re
from pathlib import Path

README = Path(__file__).resolve().parents[2] / "README.md"


def test_first_example_as_written_prints_the_embedding_shape(minilm, monkeypatch, tmp_path, capsys):
    # A GPU machine may have no network.
    files = {("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"): minilm.model}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *arguments: files[arguments])
    monkeypatch.setenv("TRTSHARP_CACHE", str(tmp_path))
    exec(re.search(r"```python\n(.*?)```", README.read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out == "(1, 4, 384)\n"
