"""Which library tools/demo installs or uses."""

import os
import subprocess
import sys
import tomllib

import pytest

from tests.cli.shell import create_environment
from tests.support.processes import ROOT
from tools import releases
from tools.run_demo import select_extra
from trtsharp._cuda.device import Device


def create_device(compute_capability):
    return Device(0, "a GPU", compute_capability, "", 0)


@pytest.mark.parametrize(
    ("device", "cuda_major", "expected"),
    [
        (None, 13, "rtx"),
        (create_device((7, 5)), 13, "rtx"),
        (create_device((8, 9)), 12, "rtx-cu12"),
        (create_device((12, 0)), 13, "rtx"),
        (create_device((9, 0)), 13, "tensorrt"),
        (create_device((9, 0)), 12, "tensorrt-cu12"),
        (create_device((10, 0)), 13, "tensorrt"),
    ],
)
def test_select_extra_for_gpu_and_driver_returns_a_declared_extra(device, cuda_major, expected):
    assert select_extra(device, cuda_major) == expected
    assert expected in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def test_select_extra_for_volta_exits_with_the_compute_capability():
    with pytest.raises(SystemExit, match=r"compute capability 7\.0"):
        select_extra(create_device((7, 0)), 12)


def test_demo_with_unsupported_rtx_and_a_working_library_uses_it_and_installs_nothing(minilm, tmp_path):
    (tmp_path / "model.onnx").symlink_to(minilm.model)
    (tmp_path / "tokenizer.json").symlink_to(minilm.tokenizer)
    variables = create_environment(
        TRTSHARP_LIBRARY="",
        PYTHONPATH=f"{ROOT}:{releases.RTX_1_8.fetch_wheel()}",
        LD_LIBRARY_PATH=f"{os.environ['LD_LIBRARY_PATH']}:{os.environ['TRTSHARP_LIBRARY']}",
        UV_OFFLINE=1,
    )
    command = [sys.executable, ROOT / "tools" / "run_demo.py", "--model", tmp_path]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("TensorRT 10.16.1 built a plan")
    assert "replayed a CUDA graph" in result.stdout
