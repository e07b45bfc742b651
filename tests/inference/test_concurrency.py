"""Threads, pipelines, coroutines, closing, processes and devices."""

import asyncio
import itertools
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trtsharp
from tests.fakes import control
from tests.inference.graphs import WEIGHTS, create_integer_floats
from tests.support.processes import run_python
from trtsharp import ClosedError, InputError
from trtsharp._cuda import device as cuda

INPUTS = [create_integer_floats(1 + seed % 3, 64, seed=seed) for seed in range(40)]


def assert_products(results, inputs=INPUTS):
    for x, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result["y"], x @ WEIGHTS)


def test_call_from_many_threads_returns_correct_results_from_bounded_pool(load):
    model = load("product")

    def run_calls(thread):
        inputs = [x + thread for x in INPUTS]
        assert_products(model.map(inputs) if thread % 4 == 0 else map(model, inputs), inputs)

    with ThreadPoolExecutor(12) as threads:
        list(threads.map(run_calls, range(12)))
    assert 1 < model.statistics.streams <= 8


def test_map_on_several_streams_preserves_order(load):
    model = load("product")
    assert_products(list(model.map(INPUTS * 3)), INPUTS * 3)
    assert model.statistics.streams > 1
    assert model.statistics.graph_replays > 0


def test_map_with_invalid_item_yields_earlier_results_then_raises(load):
    model = load("product")
    results = model.map([*INPUTS[:11], np.zeros((2, 5)), *INPUTS])
    assert_products(itertools.islice(results, 11), INPUTS[:11])
    with pytest.raises(InputError, match=r"expected shape .*, got \(2, 5\)"):
        next(results)
    assert_products(model.map(INPUTS))


def test_map_with_raising_iterator_yields_earlier_results_then_raises(load):
    def generate_inputs():
        yield from INPUTS[:3]
        raise OSError("disk read failed")

    results = load("product").map(generate_inputs())
    assert_products(itertools.islice(results, 3), INPUTS[:3])
    with pytest.raises(OSError, match="disk"):
        next(results)


def test_map_with_infinite_iterator_bounds_prefetch_and_can_be_abandoned(load):
    model, item_counter = load("product"), itertools.count()
    for _ in range(20):
        first = next(item_counter)
        for _result in model.map(INPUTS[0] for _ in item_counter):
            break
        assert next(item_counter) - first <= 9
    assert_products(model.map(INPUTS))


def test_paused_pipelines_do_not_block_calls_or_each_other(load):
    model = load("product")
    for x, *results in zip(INPUTS, model.map(INPUTS), model.map(INPUTS), model.map(INPUTS), strict=True):
        assert_products([*results, model(x)], [x] * 4)


def test_map_with_slow_iterator_yields_results_early(load):
    model, consumed = load("product"), []

    def generate_inputs():
        for x in INPUTS[:8]:
            time.sleep(0.2)
            consumed.append(x)
            yield x

    next(model.map(generate_inputs()))
    assert len(consumed) < 8


@pytest.mark.fake
def test_acall_while_waiting_does_not_block_event_loop(load):
    model = load("product")

    async def main():
        call, iteration_count = asyncio.ensure_future(model.acall(INPUTS[0])), 0
        while not call.done():
            iteration_count += 1
            await asyncio.sleep(0.001)
        return iteration_count

    with control.delay_gpu_work(0.2):
        assert asyncio.run(main()) > 3


@pytest.mark.fake
def test_acall_cancelled_by_timeout_never_writes_to_out_afterwards(load):
    model, out = load("product"), np.zeros_like(INPUTS[0])
    model(INPUTS[0])

    async def main():
        with control.delay_gpu_work(0.2), pytest.raises(TimeoutError):
            await asyncio.wait_for(model.acall(INPUTS[0], out=out), 0.05)
        out.fill(7)

    asyncio.run(main())  # It waits for the executor's threads.
    assert (out == 7).all()


def test_call_interrupted_by_sigint_leaves_model_usable(get_plan, tmp_path):
    get_plan("product").save(tmp_path / "plan")
    code = """
        import signal, sys, numpy as np, trtsharp
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        sys.unraisablehook = lambda unraisable: None
        x = np.ones((4, 64), np.float32)
        expected = trtsharp.load(sys.argv[1])(x)["y"]
        for step in range(1, 40):
            with trtsharp.load(sys.argv[1]) as model:
                try:
                    signal.setitimer(signal.ITIMER_REAL, step * 1e-4)
                    while signal.getitimer(signal.ITIMER_REAL)[0]:
                        model(x), list(model.map([x] * 3))
                except KeyboardInterrupt:
                    pass
                assert all((result["y"] == expected).all() for result in [model(x), *model.map([x] * 3)])
        print("done")
    """
    assert run_python(code, tmp_path / "plan") == ["done"]


def test_acall_from_concurrent_coroutines_returns_correct_results(load):
    model = load("product")

    async def main():
        return await asyncio.gather(*(model.acall(x) for x in INPUTS))

    assert_products(asyncio.run(main()))


@pytest.mark.fake
def test_call_while_waiting_releases_gil(load):
    model, before = load("product"), control.read_counters().waits_holding_the_gil
    with control.delay_gpu_work(0.01):
        assert_products(map(model, INPUTS[:9]), INPUTS[:9])
        assert_products(model.map(INPUTS))
        model.close()
    assert control.read_counters().waits_holding_the_gil == before


def test_call_during_close_succeeds_or_raises_closed_error(load):
    for _ in range(3):
        model, barrier = load("product"), threading.Barrier(11)

        def run_calls(thread, model=model, barrier=barrier):
            barrier.wait()
            with pytest.raises(ClosedError):
                while True:
                    assert_products(model.map(INPUTS) if thread % 3 == 0 else map(model, INPUTS))

        with ThreadPoolExecutor(10) as threads:
            futures = [threads.submit(run_calls, thread) for thread in range(10)]
            barrier.wait()
            time.sleep(0.2)
            model.close()
            for future in futures:
                future.result(timeout=60)


def test_pickled_model_in_another_process_loads_on_first_use(load, tmp_path):
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(load("product")))
    code = """
        import pickle, sys, numpy as np
        model = pickle.load(open(sys.argv[1], "rb"))
        print(model)
        print(model(np.eye(64))["y"].sum())
    """
    assert run_python(code, tmp_path / "model.pickle") == ["<Model, not loaded yet>", str(WEIGHTS.sum())]


def test_call_in_forked_child_raises_and_earlier_results_stay_valid(get_plan, tmp_path):
    get_plan("product").save(tmp_path / "plan")
    code = """
        import os, sys, warnings, numpy as np, trtsharp
        warnings.simplefilter("ignore", DeprecationWarning)
        model, x = trtsharp.load(sys.argv[1]), np.ones((2048, 64), np.float32)
        results = [model(x)["y"] for _ in range(3)]
        expected, paused = results[0].sum(), model.map([x] * 20)
        next(paused)
        if os.fork() == 0:
            for call in (lambda: model(x), lambda: next(paused)):
                try:
                    call()
                except trtsharp.CudaError as error:
                    print("spawn" in str(error), flush=True)
            print(results[2].sum() == expected, flush=True)
            results[2][:] = 0
            model.close()
            del results, model, paused
            os._exit(0)
        print(os.wait()[1], results[2].sum() == expected)
        del results
        print(all(result["y"].sum() == expected for result in [*paused, model(x)]))
    """
    assert run_python(code, tmp_path / "plan") == ["True", "True", "True", "0 True", "True"]


def test_interpreter_exit_with_model_in_use_succeeds(get_plan, tmp_path):
    get_plan("product").save(tmp_path / "plan")
    code = """
        import sys, threading, time, numpy as np, trtsharp
        model, x = trtsharp.load(sys.argv[1]), np.ones((2048, 64), np.float32)
        retained, paused = model(x), model.map([x] * 20)
        next(paused)
        def run_calls():
            while True:
                model(x)
        for _ in range(int(sys.argv[2])):
            threading.Thread(target=run_calls, daemon=True).start()
        time.sleep(0.3)
        print("exiting")
    """
    for threads in (0, 3):
        assert run_python(code, tmp_path / "plan", threads) == ["exiting"]


@pytest.mark.fake
def test_call_on_another_device_restores_current_device(load):
    second, first = load("product", device="cuda:1"), load("product", device=0)
    with cuda.resolve_device(0).current():
        for model in (second, first):
            assert_products(map(model, INPUTS))
            assert_products(model.map(INPUTS))
            assert cuda.resolve_device().index == 0
    assert (second.device, first.device) == (1, 0)


def test_load_with_invalid_device_raises_input_error(get_plan):
    with pytest.raises(InputError, match="there is no GPU 99"):
        trtsharp.load(get_plan("product"), device=99)
