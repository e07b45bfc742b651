"""A process exits with its own status and writes nothing to stderr, which `run_python` checks."""

import pytest

from tests.support.processes import run_python
from trtsharp._cuda import device as cuda

START = """
import atexit, ctypes, os, signal, sys, threading
import trtsharp as trt
from tests.lifetimes.object_graph import create_objects
from tests.support.sample_networks import create_relu_network
"""


def run_script(script, plan_file):
    return run_python(START + script, plan_file)


def test_exit_with_objects_in_any_state_is_clean(plan_file):
    script = """
globals().update(create_objects(sys.argv[1]))
view = memoryview(memory)

cycle = create_objects(sys.argv[1], lambda *_, keep=(kept := []): None)
kept.append(cycle)
del cycle, kept

parents_closed = create_objects(sys.argv[1])
for name in {"builder", "runtime", "engine", "allocator"} & parents_closed.keys():
    parents_closed[name].close()

for item in create_objects(sys.argv[1]).values():
    atexit.register(item.close)
sys.outliving_modules = create_objects(sys.argv[1])
ctypes.pythonapi.Py_IncRef(ctypes.py_object(create_objects(sys.argv[1])))
print("done")
"""
    assert run_script(script, plan_file) == ["done"]


def test_finalizer_at_exit_can_call_tensorrt(plan_file):
    script = """
class Late:
    def __del__(self, write=os.write):
        write(1, b"%d" % self.builder.set_max_threads(-1))

late = Late()
late.builder = trt.Builder(trt.Logger(handler=lambda *_: None))
late.builder.set_max_threads(-1)
"""
    assert run_script(script, plan_file) == ["0"]


@pytest.mark.parametrize("then", ["pass", "threading.Event().wait()"], ids=["building", "stopped in a callback"])
def test_exit_with_daemon_thread_in_build_is_clean(plan_file, then):
    script = f"""
others = create_objects(sys.argv[1])
armed, inside = False, threading.Event()

def handler(*_):
    if armed:
        inside.set()
        {then}

def build_forever():
    global armed
    builder = trt.Builder(trt.Logger(trt.Logger.VERBOSE, handler=handler))
    network, config = create_relu_network(builder)
    armed = True
    while True:
        builder.build_serialized_network(network, config)

threading.Thread(target=build_forever, daemon=True).start()
inside.wait()
print("done")
"""
    assert run_script(script, plan_file) == ["done"]


FORK = """
def call_in_child():
    if not os.fork():
        signal.alarm(30)
        try:
            print(objects["network"].num_layers)
        except trt.CudaError as error:
            print("spawn" in str(error))
        sys.exit(7)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)

import warnings
warnings.simplefilter("ignore", DeprecationWarning)  # Python itself warns of a fork with threads.
objects = create_objects(sys.argv[1])
"""


def test_forked_child_raises_only_if_cuda_was_initialized_and_exits_cleanly(plan_file):
    script = FORK + "call_in_child()\nprint(objects['network'].num_layers)"
    assert run_script(script, plan_file) == ["True" if cuda.devices() else "1", "7", "1"]


def test_fork_during_call_on_other_thread_raises_in_child_with_spawn_hint(plan_file):
    script = """
inside, resume = threading.Event(), threading.Event()
logger = trt.Logger(trt.Logger.ERROR, handler=lambda *_: (inside.set(), resume.wait()))
thread = threading.Thread(target=trt.Builder(logger).set_max_threads, args=(-1,))
thread.start()
inside.wait()
call_in_child()
resume.set()
"""
    assert run_script(FORK + script, plan_file) == ["True", "7"]
