"""One object of each kind, all attached to each other, for the scripts that the tests run in new processes."""

from pathlib import Path

import trtsharp as trt
from tests.support.sample_networks import create_relu_network, run_relu
from trtsharp._cuda import device as cuda


def create_objects(plan_file, handler=lambda *_: None):
    """Return the objects by name, each after those that create it. With no GPU there is no runtime."""
    logger = trt.Logger(trt.Logger.VERBOSE, handler=handler)
    builder = trt.Builder(logger)
    recorder, monitor = trt.ErrorRecorder(), trt.ProgressMonitor(builder.line, handler)
    builder.set_error_recorder(recorder)
    network, config = create_relu_network(builder)
    config.set_progress_monitor(monitor)
    cache = config.create_timing_cache()
    config.set_timing_cache(cache)
    memory = cache.serialize()
    if cuda.devices():
        runtime, allocator = trt.Runtime(logger), trt.GpuAllocatorCallbackOwner(builder.line, handler)
        runtime.set_gpu_allocator(allocator)
        engine = runtime.deserialize_cuda_engine(Path(plan_file).read_bytes())
        context, inspector = engine.create_execution_context(), engine.create_engine_inspector()
        inspector.set_execution_context(context)
        context.set_output_allocator("y", output := trt.GrowingOutputAllocator())
        context.set_debug_listener(listener := trt.DebugListenerCallbackOwner(builder.line, handler))
        run_relu(context)
    return {name: item for name, item in locals().items() if hasattr(item, "close")}
