"""The cost of preparing and verifying an FP16 model. Run it with `python -m benchmarks.preparation`."""

from __future__ import annotations

import argparse
import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx

import trtsharp
from benchmarks.cases import CASES, get_onnx_source
from benchmarks.peer.timing import Measurements
from trtsharp._build.compiler import Compiler


def measure_verification(name: str) -> Measurements:
    """Return the seconds of a build's last run of the parser and builder, and of all that comes before and after it."""
    source, durations, build_plan = get_onnx_source(name), [], Compiler.build_plan

    def time_build(*arguments: Any, **keywords: Any) -> trtsharp.Plan:
        started = time.perf_counter()
        plan = build_plan(*arguments, **keywords)
        durations.append(time.perf_counter() - started)
        return plan

    # Imports and the builder's kernels are loaded once in a process, with or without verification.
    with trtsharp.Builder():
        trtsharp.build(get_onnx_source("mlp"), precision="fp16", optimization_level=0, progress=False)
        with mock.patch.object(Compiler, "build_plan", time_build):
            started = time.perf_counter()
            trtsharp.build(source, dims=CASES[name].dims, precision="fp16", progress=False)
            added_seconds = time.perf_counter() - started - durations[-1]
    return {"build_seconds": durations[-1], "added_seconds": added_seconds, "builder_runs": len(durations)}


def _read_memory_bytes(field: str) -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def _measure_peak_ratio(path: Path) -> float:
    trtsharp.prepare_onnx(get_onnx_source("mlp"), precision="fp16")
    baseline = _read_memory_bytes("VmRSS")
    trtsharp.prepare_onnx(path, precision="fp16")
    return (_read_memory_bytes("VmHWM") - baseline) / path.stat().st_size


def measure_peak_memory(name: str) -> float:
    """Return the growth of a new process's peak memory in `prepare_onnx`, as a multiple of the file's size."""
    source = get_onnx_source(name)
    with tempfile.NamedTemporaryFile() as file, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        file.write(source if isinstance(source, bytes) else source.read_bytes())
        file.flush()
        return pool.submit(_measure_peak_ratio, Path(file.name)).result()


def measure_branch_seconds(node_count: int) -> float:
    """Return the seconds of `prepare_onnx` for a chain of `node_count` If nodes."""
    nodes = "".join(
        f"""x{index + 1} = If(c) <then_branch = t () => (float[4,4] p{index}) {{ p{index} = MatMul(x{index}, w) }},
        else_branch = e () => (float[4,4] q{index}) {{ q{index} = Relu(x{index}) }}>"""
        for index in range(node_count)
    )
    signature = f"(float[4,4] x0, bool c) => (float[4,4] x{node_count})"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {signature} {{ {nodes} }}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype=np.float32), "w"))
    started = time.perf_counter()
    trtsharp.prepare_onnx(model.SerializeToString(), precision="fp16")
    return time.perf_counter() - started


def main() -> None:
    """Print the results as JSON."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.preparation", description=__doc__)
    parser.add_argument("names", nargs="*", default=["lengths", "resnet50"], help=f"any of {', '.join(CASES)}")
    parser.add_argument("--builds-only", action="store_true", help="omit the measurements that need no TensorRT")
    options = parser.parse_args()
    measurements: Measurements = {
        "library": str(trtsharp.load_library()),
        "gpu": next((device.name for device in trtsharp.devices()), None),
        "verification": {name: measure_verification(name) for name in options.names},
    }
    if not options.builds_only:
        measurements["peak_memory_ratio"] = {name: measure_peak_memory(name) for name in options.names}
        measurements["if_chain_seconds"] = {count: measure_branch_seconds(count) for count in (200, 2000)}
    print(json.dumps(measurements, indent=1))


if __name__ == "__main__":
    main()
