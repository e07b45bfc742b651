"""The README's first command, in a fresh copy of the checkout."""

import shutil

from tests.packaging.commands import run_command
from tools.interpreters import find_python


def test_demo_without_gpu_installs_once_builds_minilm_and_reports_missing_driver(repository, minilm, tmp_path):
    checkout, model = tmp_path / "a fresh clone", tmp_path / "model"
    run_command("git", "clone", "-q", repository, checkout, cwd=tmp_path)
    model.mkdir()
    (model / "model.onnx").symlink_to(minilm.model)
    (model / "tokenizer.json").symlink_to(minilm.tokenizer)
    python = find_python("3.15")
    command = (checkout / "tools" / "demo", "--model", "model")
    first = run_command(*command, cwd=tmp_path, PYTHON=python, CUDA_VISIBLE_DEVICES="")
    # With no network and no compiler, a second installation would fail.
    second = run_command(*command, cwd=tmp_path, CUDA_VISIBLE_DEVICES="", UV_OFFLINE=1, CC="false", CXX="false")
    changes = run_command("git", "status", "--short", cwd=checkout)
    shutil.rmtree(checkout)

    built, not_run = first.splitlines()
    assert built.startswith("TensorRT-RTX 1.8.2 built a plan")
    assert not_run.startswith("It was not run")
    assert "NVIDIA driver" in not_run
    assert second.splitlines() == [built, not_run]
    assert changes == ""
