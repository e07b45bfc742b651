"""The temporary directory of a model whose weights do not fit in one protobuf."""

import contextlib
import subprocess
import sys

import numpy as np
import onnx

import trtsharp
from tests.onnx_text import create_model
from tests.support.processes import ROOT

SPILL_AND_WAIT = """
import sys, tempfile, onnx
from trtsharp._formats.onnx.serialization import serialize_model
from trtsharp._formats.onnx.source import read_source
source = read_source(sys.argv[1])
onnx.checker.MAXIMUM_PROTOBUF, tempfile.tempdir = 1000, sys.argv[2]
with serialize_model(source) as (_, path):
    print(path.parent.name, flush=True)
    sys.stdin.read()
"""


def test_build_removes_temporary_directory_of_killed_process_and_keeps_one_in_use(tmp_path, monkeypatch):
    model = create_model("(float[1,64] x) => (float[1,64] y) { y = MatMul(x, w) }", w=np.eye(64, dtype=np.float32))
    onnx.save(model, tmp_path / "m.onnx")
    (directory := tmp_path / "temporary").mkdir()
    command = [sys.executable, "-c", SPILL_AND_WAIT, tmp_path / "m.onnx", directory]
    with contextlib.ExitStack() as stack:
        killed, running = (
            stack.enter_context(subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            for _ in range(2)
        )
        killed_name, running_name = (process.stdout.readline().decode().strip() for process in (killed, running))
        killed.kill()
        killed.wait()
        assert (directory / killed_name / "weights.bin").is_file()
        monkeypatch.setattr("tempfile.tempdir", str(directory))
        trtsharp.build(tmp_path / "m.onnx")
        assert [path.name for path in directory.iterdir()] == [running_name]
    assert list(directory.iterdir()) == []
