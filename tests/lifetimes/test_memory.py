"""Memory use is constant over repeated builds, with the garbage collector off."""

import json

import pytest

from tests.fakes import control
from tests.support.processes import run_python
from tests.support.requirements import has_real_gpu

SCRIPT = """
    import ctypes, gc, json, sys
    import trtsharp as trt
    from tests.support.sample_networks import DENSE, ROWS, enqueue_inference, parse_network
    from tests.fakes import control
    from trtsharp._cuda import device as cuda
    from trtsharp._ffi.handle import NativeObject

    class Heap(ctypes.Structure):
        _fields_ = [("fields", ctypes.c_size_t * 10)]

    def measure():
        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Heap
        heap = mallinfo().fields
        gpu = 0
        if cuda.devices():
            with cuda.resolve_device().current():
                free, total = cuda.call("cuMemGetInfo")
                gpu = total - free
        return {
            "heap": heap[4] + heap[7],
            "gpu": gpu,
            "objects": sum(isinstance(item, NativeObject) for item in gc.get_objects()),
            "natives": control.read_counters().live_objects if control.is_active() else {},
        }

    def cycle(plan):
        logger = trt.Logger(trt.Logger.VERBOSE, handler=lambda *_: None)
        if plan is None or sys.argv[1] == "build":
            builder = trt.Builder(logger)
            network, config = parse_network(builder, DENSE)
            config.set_progress_monitor(trt.ProgressMonitor(builder.line, lambda event: None))
            plan = builder.build_serialized_network(network, config)
        if cuda.devices():
            runtime = trt.Runtime(logger)
            runtime.set_gpu_allocator(trt.GpuAllocatorCallbackOwner(runtime.line, lambda request: None))
            context = runtime.deserialize_cuda_engine(plan).create_execution_context()
            context.set_output_allocator("y", trt.GrowingOutputAllocator())
            with enqueue_inference(context, ROWS):
                pass
        return plan

    gc.disable()
    plan, warm_up, cycles = None, 5, int(sys.argv[2])
    for number in range(warm_up + cycles):
        if number == warm_up:
            print(json.dumps(measure()))
        plan = cycle(plan)
    print(json.dumps(measure()))
"""


@pytest.mark.exclusive
def test_repeated_build_load_and_run_do_not_leak(library):
    # On a real GPU a build takes seconds, and with TensorRT-RTX so does a load.
    real_gpu = has_real_gpu()
    repeats, cycles = ("load" if library.flavor != "rtx" else "build", 12) if real_gpu else ("build", 50)
    before, after = map(json.loads, run_python(SCRIPT, repeats, cycles, MALLOC_ARENA_MAX=1))
    assert (after["objects"], after["natives"]) == (before["objects"], before["natives"])
    assert after["gpu"] - before["gpu"] <= (2 << 20 if real_gpu else 0), (before, after)
    # The fake never frees an object's memory, so that it can detect a use after destruction.
    assert control.is_active() or after["heap"] - before["heap"] < cycles * 20_000, (before, after)
