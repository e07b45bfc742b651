"""Start-up costs: importing, loading and building."""

from __future__ import annotations

import os
import pty
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import trtsharp
from benchmarks.cases import CASES, get_onnx_source
from benchmarks.peer.timing import Measurements

_IMPORT_SCRIPT = """
import time, numpy
started = time.perf_counter()
import trtsharp
bare = time.perf_counter()
trtsharp.load, trtsharp.Model
print(bare - started, time.perf_counter() - started)
"""

# The first argument is a small plan, which starts CUDA and TensorRT. The peak is then reset.
_PEAK_MEMORY_SCRIPT = """
import sys, time, re, trtsharp
def read_bytes(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
trtsharp.load(sys.argv[1])
open("/proc/self/clear_refs", "wb", buffering=0).write(b"5")
before, started = read_bytes("VmRSS"), time.perf_counter()
if sys.argv[3] == "load":
    model = trtsharp.load(sys.argv[2])
else:
    content = open(sys.argv[2], "rb").read()
    before += len(content)
    engine = trtsharp.Runtime().deserialize_cuda_engine(content)
print(read_bytes("VmHWM") - before, time.perf_counter() - started)
"""

_BUILD_SCRIPT = """
import sys, time, trtsharp
for progress in [True, False] * int(sys.argv[2]):
    started = time.perf_counter()
    trtsharp.build(sys.argv[1], dims={"batch_size": 1, "sequence_length": 32}, progress=progress)
    print(time.perf_counter() - started)
"""


def _run_script(code: str, *arguments: object, stderr: int | None = None) -> list[float]:
    command = [sys.executable, "-c", code, *map(str, arguments)]
    environment = os.environ | {"TERM": "xterm"}
    result = subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=stderr, env=environment, text=True)
    return [float(token) for token in result.stdout.split()]


def measure_import() -> Measurements:
    """Return the milliseconds, on top of NumPy, for the import alone and with all that a load needs."""
    runs = [_run_script(_IMPORT_SCRIPT) for _ in range(5)]
    return {name: statistics.median(run[index] for run in runs) * 1e3 for index, name in enumerate(("bare", "whole"))}


def measure_load_memory(small_plan: Path, large_plan: Path) -> Measurements:
    """Return a load's seconds, and its peak host memory above TensorRT's own as a multiple of the plan's size."""
    (load_peak, seconds), (tensorrt_peak, _) = (
        _run_script(_PEAK_MEMORY_SCRIPT, small_plan, large_plan, mode) for mode in ("load", "bare")
    )
    return {
        "seconds": seconds,
        "peak": (load_peak - tensorrt_peak) / large_plan.stat().st_size,
        "bytes": large_plan.stat().st_size,
    }


def measure_cached_load() -> Measurements:
    """Return the milliseconds to load MiniLM's ONNX file from the cache, and to load the same plan's file."""

    def time_load(load: Callable[[], trtsharp.Model]) -> float:
        started = time.perf_counter()
        with load():
            return time.perf_counter() - started

    source, case = get_onnx_source("minilm"), CASES["minilm"]
    with tempfile.TemporaryDirectory() as directory:

        def load_onnx() -> trtsharp.Model:
            return trtsharp.load(source, cache=directory, dims=case.dims, precision=case.precision, progress=False)

        with load_onnx() as model:
            assert model.plan is not None
            model.plan.save(plan := Path(directory, "minilm.plan"))
        runs = [(time_load(load_onnx), time_load(lambda: trtsharp.load(plan))) for _ in range(9)]
    return {name: statistics.median(run[index] for run in runs) * 1e3 for index, name in enumerate(("onnx", "plan"))}


def measure_progress_overhead(pair_count: int) -> Measurements:
    """Return the seconds to build MiniLM on a terminal, with the bar and without."""
    terminal, child_terminal = pty.openpty()

    def drain_terminal() -> None:
        with suppress(OSError):
            while os.read(terminal, 65536):
                pass

    threading.Thread(target=drain_terminal, daemon=True).start()
    try:
        seconds = _run_script(_BUILD_SCRIPT, get_onnx_source("minilm"), pair_count + 1, stderr=child_terminal)[2:]
    finally:
        os.close(child_terminal)
    return {"with": statistics.median(seconds[::2]), "without": statistics.median(seconds[1::2])}
