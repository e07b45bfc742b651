"""Access from other threads during a call."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import trtsharp as trt
from tests.support.processes import run_python
from tests.support.sample_networks import create_relu_network


@contextmanager
def paused_build():
    """Yield a builder, network and config whose build is paused at its first message, and the build's future."""
    armed, inside, resume = threading.Event(), threading.Event(), threading.Event()

    def handler(severity, message):
        if armed.is_set():
            inside.set()
            resume.wait()

    builder = trt.Builder(trt.Logger(trt.Logger.VERBOSE, handler=handler))
    network, config = create_relu_network(builder)
    armed.set()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(builder.build_serialized_network, network, config)
        try:
            assert inside.wait(60)
            yield builder, network, config, future
        finally:
            resume.set()


def test_objects_during_build_reject_changes_and_allow_close(library):
    with paused_build() as (builder, network, config, future):
        for change in (builder.reset, lambda: network.get_input(0), lambda: config.set_flag(trt.BuilderFlag.REFIT)):
            with pytest.raises(trt.TensorRtError, match="is in use by a call that is still running"):
                change()
        for item in (builder, network, config):
            item.close()
    assert trt.Plan(bytes(future.result())).version[:2] == library.version[:2]


def test_short_calls_on_other_thread_during_callback_do_not_deadlock(plan_file):
    """A short call keeps the GIL. If it waited for a lock whose holder needs the GIL, both would deadlock."""
    script = """
        import faulthandler, sys, threading
        from contextlib import suppress
        from pathlib import Path
        import trtsharp as trt
        from tests.lifetimes.object_graph import create_objects
        from tests.support.sample_networks import run_relu

        faulthandler.dump_traceback_later(60, exit=True)
        objects, extra_contexts, events, busy = {}, [], [], threading.Lock()

        def make_short_calls():
            other_builder.set_max_threads(-1)
            other_builder.is_plugin_creator_registered("Nobody", "1")
            if "engine" in objects:
                objects["engine"].get_tensor_shape("x")
                objects["engine"].create_engine_inspector().close()
                with suppress(trt.TensorRtError):
                    objects["engine"].get_tensor_shape("nowhere")
                with suppress(trt.TensorRtError):
                    objects["runtime"].max_threads

        def handler(*event):
            if objects and len(events) < 200 and busy.acquire(blocking=False):
                thread = threading.Thread(target=make_short_calls)
                thread.start()
                thread.join()
                del extra_contexts[-1:]  # As the garbage collector might.
                events.append(event)
                busy.release()

        other_builder = trt.Builder(trt.Logger(handler=lambda *_: None))
        objects = create_objects(sys.argv[1], handler)
        if "engine" in objects:
            with busy:
                extra_contexts += [objects["engine"].create_execution_context() for _ in range(3)]
            objects["engine"].create_execution_context().close()
            objects["runtime"].deserialize_cuda_engine(Path(sys.argv[1]).read_bytes()).close()
            run_relu(objects["context"])
        objects["builder"].build_serialized_network(objects["network"], objects["config"])
        objects = {}
        print(len(events) > 3)
    """
    assert run_python(script, plan_file) == ["True"]
