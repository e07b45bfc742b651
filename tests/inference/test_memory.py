"""Memory use is bounded, and a model stays usable after an out-of-memory error."""

import contextlib
import ctypes
import gc
import itertools
from pathlib import Path

import numpy as np
import pytest

import trtsharp
from tests.fakes import control
from tests.inference.graphs import WEIGHTS, create_integer_floats, create_onnx
from trtsharp._cuda import device as cuda
from trtsharp._inference.arrays import pinned_pool
from trtsharp._inference.execution import context_factory

MEGABYTE = 1 << 20


def get_gpu_bytes():
    with cuda.resolve_device().current():
        free, total = cuda.call("cuMemGetInfo")
    return total - free


def get_host_bytes():
    # The memory that malloc retains varies by tens of megabytes.
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


@contextlib.contextmanager
def limit_free_memory(size):
    if control.is_active():
        with control.limit_free_memory(size):
            yield
        return
    with cuda.resolve_device().current(), contextlib.ExitStack() as stack:
        step = 1 << 33
        while step >= 2 * MEGABYTE:
            if cuda.call("cuMemGetInfo")[0] - size >= step:
                stack.callback(cuda.call, "cuMemFree", cuda.call("cuMemAlloc", step))
            else:
                step //= 2
        yield


@pytest.mark.exclusive
def test_call_out_of_gpu_memory_raises_and_model_stays_usable(load):
    model, large = load("difference"), np.ones((4096, 4096), np.float32)
    model(a=[[1.0]], b=[[1.0]])
    with limit_free_memory(64 * MEGABYTE):
        with pytest.raises(trtsharp.CudaError, match="GPU memory: out of memory") as caught:
            model(a=large, b=large)
        assert caught.value.status is trtsharp.BridgeStatusCode.OUT_OF_MEMORY
        assert [result["minus"].item() for result in model.map([{"a": [[5.0]], "b": [[1.0]]}] * 20)] == [4] * 20
        assert model.statistics.streams == 1
    assert (model(a=large, b=large)["plus"] == 2).all()


@pytest.mark.parametrize(
    ("calls", "shapes"),
    [pytest.param(6_000, 200, marks=pytest.mark.fake), pytest.param(100_000, 1000, marks=pytest.mark.gpu)],
)
@pytest.mark.exclusive
def test_memory_after_many_calls_and_shapes_is_bounded(load, calls, shapes, monkeypatch):
    # Every shape amortizes a context, so that the graph limit is reached early.
    monkeypatch.setattr(context_factory, "GRAPH_SAVING_SECONDS", 1.0)
    model, source = load("difference"), create_integer_floats(shapes)
    lengths = iter(np.random.default_rng(0).integers(1, shapes + 1, calls))

    def run_half():
        with control.delay_gpu_work(0) if control.is_active() else contextlib.nullcontext():
            for length in itertools.islice(lengths, calls // 2):
                x = source[None, :length]
                assert (model(a=x, b=x)["plus"] == 2 * x).all()
        return model.statistics.contexts, get_gpu_bytes(), get_host_bytes()

    (contexts, gpu, host), (later_contexts, later_gpu, later_host) = run_half(), run_half()
    assert later_contexts == contexts < shapes
    assert later_gpu - gpu <= 16 * MEGABYTE
    assert later_host - host <= 48 * MEGABYTE
    assert model.statistics.graph_replays > calls // 20


@pytest.mark.exclusive
def test_load_out_of_gpu_memory_raises_and_later_load_succeeds():
    weights = np.ones((4096, 4096), np.float32)
    plan = trtsharp.build(create_onnx("(float[1,4096] x) => (float[1,4096] y) { y = MatMul(x, w) }", w=weights))
    with (
        limit_free_memory(8 * MEGABYTE),
        pytest.raises(trtsharp.CudaError, match="memory"),
        contextlib.ExitStack() as loaded,
    ):
        # TensorRT may still hold memory from the build, which the first loads then get.
        for _ in range(100):
            loaded.enter_context(trtsharp.load(plan))(weights[:1])
    with trtsharp.load(plan) as model:
        assert (model(weights[:1])["y"] == 4096).all()


def test_pinned_pool_with_retained_results_is_bounded(load):
    model, x, before = load("product"), create_integer_floats(2048, 64), pinned_pool.get_pooled_bytes()
    results = [model(x)["y"] for _ in range(200)]
    assert 0 < pinned_pool.get_pooled_bytes() - before <= 32 * results[0].nbytes
    assert all((result == x @ WEIGHTS).all() for result in results[::7])
    del results
    model.close()
    assert pinned_pool.get_pooled_bytes() <= before


@pytest.mark.exclusive
def test_memory_after_load_cycles_without_gc_is_bounded(get_plan):
    def run_cycles(count):
        for close in itertools.islice(itertools.cycle([True, False]), count):
            model = trtsharp.load(get_plan("product"))
            list(model.map([create_integer_floats(2048, 64)] * 3))
            if close:
                model.close()
        del model
        return get_gpu_bytes(), get_host_bytes()

    gc.disable()
    try:
        (gpu, host), (later_gpu, later_host) = run_cycles(10), run_cycles(40)
    finally:
        gc.enable()
    # Each cycle has 3 MB of buffers.
    assert later_gpu - gpu <= 16 * MEGABYTE
    assert later_host - host <= 32 * MEGABYTE


@pytest.mark.fake
def test_close_frees_all_driver_and_tensorrt_resources(load):
    def count_resources():
        counters = control.read_counters()
        names = ("device_bytes", "pinned_bytes", "streams", "events", "graph_executables", "live_objects")
        return {name: getattr(counters, name) for name in names}

    pinned_pool.free_idle_blocks()
    before, model = count_resources(), load("product")
    list(model.map([create_integer_floats(2048, 64)] * 30))
    assert count_resources() != before
    model.close()
    assert count_resources() == before
