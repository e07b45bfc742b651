"""A fake CUDA driver and TensorRT, which run the GPU tests on a machine with no GPU.

    python -m tests.fakes OUTPUT [--line 8|10|11] [--sanitize]      # or build(OUTPUT, lines, sanitize=...)
    LD_LIBRARY_PATH=OUTPUT/driver TRTSHARP_LIBRARY=OUTPUT/10 pytest   # or create_environment(OUTPUT, 10, sanitize=...)

The build needs g++ and Python's headers, and rebuilds only stale targets. Lines 8, 10 and 11 report versions 8.6.1,
10.16.1 and 11.1.1. `tests.fakes.control` reads counters, and sets delays and the devices' capacity.

driver/ is libcuda.so.1, with two devices (none if CUDA_VISIBLE_DEVICES is empty).
- Each stream runs on its own thread after a delay, so a missing synchronization produces wrong data.
- Fresh memory is filled with 0xCD and freed memory with 0xDD. The host faults on a device address.
- Contexts, capture modes and fork return the same errors as CUDA.

tensorrt/ is libnvinfer, with vtables that vtables.py lays out from include/abi. It calls backend/ to parse ONNX
and to compute with ONNX Runtime.
- A graph freezes the addresses and shapes of its capture. The first enqueue with new shapes cannot be captured.
- Engines with NonZero or NonMaxSuppression synchronize in enqueueV3, so they cannot be captured at all.
- Line 8 narrows int64 to int32, has no bfloat16, and limits a profile to one context unless the plan shares profiles.
- The first builder's or runtime's logger is borrowed until all are destroyed. Another logger causes a warning.
- The builder resource, the lean runtime and libnvinfer_vc_plugin are opened by bare name, and as in NVIDIA's tar
  archives no search path leads to them. The last two are in OUTPUT/tensorrt_lean_libs, as pip installs them.
- A version-compatible plan whose header names an earlier release loads, and lacks the methods that were added since.
- A shape tensor's range is read only at the width, 32 or 64 bits, at which it was set.
- It has as many DLA cores as FAKE_DLA_CORES specifies, by default none, and runs nothing on them.
- An unimplemented method logs an error that names the method, and returns zero.

Both abort with "fake violation: ..." on a use after destruction, a second destruction, a parent destroyed before
its child, destruction during a call, two threads inside one builder, network or context, tensors of two networks
mixed, a build after the parser was destroyed, a context on two streams at once, and a context or buffer that is freed
before its queued work has run.

Limits: precision flags do not change results. All I/O is linear. No plugin is ever run. A refit is by name only, and
calibration only writes the inputs' scales. No weights are stripped or streamed. A model must be under 2 GB.
The API adds only identity, cast, constant, activation and element-wise layers. The null stream is always the legacy
one, whatever flags cuGetProcAddress was given. The inspector's records only resemble TensorRT's. The vtables come
from the project's own tables, so the fake does not validate those tables.
"""

from .compiler import LINES, build, create_environment

__all__ = ["LINES", "build", "create_environment"]
