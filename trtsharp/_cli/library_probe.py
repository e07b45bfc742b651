"""Probes a library in a subprocess: two with one soname cannot share a process, and a corrupt one can crash it."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import trtsharp
from trtsharp._cli.output.errors import format_error
from trtsharp._loader.selection import can_build

_TIMEOUT_SECONDS = 120
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import run_probe; run_probe(sys.argv[1])"
_LINE_PREFIX = "trtsharp probe: "
_MODEL = '<ir_version: 8, opset_import: ["": 17]> probe (float[2] x) => (float[2] y) { y = Add(x, x) }'


def probe_library(path: Path) -> dict[str, Any]:
    """Return whether a library builds and runs, and the error if it does not."""
    result: dict[str, Any] = {"builds": False, "runs": False, "problem": None}
    with tempfile.TemporaryDirectory(prefix="trtsharp-") as directory:
        command = ["env", f"TMPDIR={directory}", sys.executable, "-c", _PROGRAM, str(path), *sys.path]
        try:
            child = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            return result | {"problem": f"the probe timed out after {_TIMEOUT_SECONDS} s; check nvidia-smi"}
    for line in child.stdout.splitlines():
        if line.startswith(_LINE_PREFIX):
            result |= json.loads(line.removeprefix(_LINE_PREFIX))
    if child.returncode:
        last_stderr_line = child.stderr.strip().rpartition("\n")[2]
        cause = signal.strsignal(-child.returncode) if child.returncode < 0 else last_stderr_line
        result |= {"runs": False, "problem": f"the probe process crashed ({cause}); reinstall the library"}
    return result


def run_probe(path: str) -> None:
    """Probe a library in this process. Each result is printed immediately, so that it survives a crash."""

    def print_result(**fields: object) -> None:
        print(f"\n{_LINE_PREFIX}{json.dumps(fields)}", flush=True)

    try:
        library = trtsharp.load_library(path)
        print_result(name=str(library), line=int(library.line))
        if not can_build(library):
            trtsharp.Runtime(trtsharp.Logger(library=library)).close()
            print_result(runs=True)
            return
        import onnx

        plan = trtsharp.build(onnx.parser.parse_model(_MODEL).SerializeToString(), library=library, progress=False)
        print_result(builds=True)
        with trtsharp.load(plan, library=library) as model:
            y = model(np.array([1, 2], np.float32))["y"].tolist()
        print_result(runs=y == [2, 4], problem=None if y == [2, 4] else f"expected the output [2, 4], got {y}")
    except trtsharp.TensorRtError as error:
        print_result(problem=format_error(error).replace("\n", "; "))
