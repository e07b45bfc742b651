"""Creates, attaches, uses, closes and drops every kind of object in any order, from callbacks and other threads too.

The fake aborts on a lifetime violation. With no GPU, a real library is tested up to building the plan.
TRTSHARP_LIFETIME_EXAMPLES sets a number of random examples to run instead of the seeded ones.
"""

import gc
import logging
import os
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, methodcaller

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import trtsharp as trt
from tests.fakes import control
from tests.support.sample_networks import DENSE, ROWS, create_quick_config, create_relu_network, run_relu
from trtsharp._cuda import device as cuda

CALLBACKS = ("allocator", "recorder", "monitor", "output", "listener", "profiler")
# A harmless use of each kind, which must raise exactly when it is closed.
ACCESSORS = {
    "builder": attrgetter("has_logger"),
    "network": attrgetter("num_layers"),
    "draft": attrgetter("num_layers"),
    "tensor": attrgetter("name"),
    "config": attrgetter("flags"),
    "profile": attrgetter("extra_memory_target"),
    "plan": attrgetter("nbytes"),
    "runtime": attrgetter("has_error_recorder"),
    "engine": attrgetter("num_layers"),
    "context": methodcaller("get_output_allocator", "y"),
    "inspector": attrgetter("has_execution_context"),
    **dict.fromkeys(CALLBACKS, methodcaller("__enter__")),
}
# The holder's kind, the attached object's kind, and the function that attaches it.
ATTACHMENTS = [
    ("config", "monitor", lambda config, monitor: config.set_progress_monitor(monitor)),
    ("config", "profile", lambda config, profile: config.add_optimization_profile(profile)),
    ("context", "listener", lambda context, listener: context.set_debug_listener(listener)),
    ("context", "output", lambda context, allocator: context.set_output_allocator("y", allocator)),
    ("context", "profiler", lambda context, profiler: setattr(context, "profiler", profiler)),
    ("context", "allocator", lambda context, allocator: setattr(context, "temporary_allocator", allocator)),
    ("inspector", "context", lambda inspector, context: inspector.set_execution_context(context)),
    *((kind, "allocator", lambda holder, owner: holder.set_gpu_allocator(owner)) for kind in ("builder", "runtime")),
    *(
        (kind, "recorder", lambda holder, recorder: holder.set_error_recorder(recorder))
        for kind in ("builder", "network", "runtime", "engine", "context", "inspector")
    ),
]
DETACHMENTS = [
    ("builder", methodcaller("reset")),
    ("config", methodcaller("set_progress_monitor", None)),
    ("context", methodcaller("clear_callback_state", "y")),
    ("inspector", methodcaller("clear_execution_context")),
    ("runtime", methodcaller("clear_gpu_allocator")),
    *((kind, methodcaller("clear_error_recorder")) for kind in ("builder", "network", "runtime", "engine", "context")),
]
# The calls that reach callbacks.
LONG_CALLS = ("build", "load", "make_engine_children", "run", "make_roots")
# Errors that are valid even when every object is open.
EXPECTED_ERRORS = ("already serves another", "from another engine", "another builder")

selectors = st.integers(0, 40)


class InjectedInterrupt(BaseException):
    """Like `KeyboardInterrupt`, it does not derive from `Exception`."""


@dataclass(eq=False)
class Entry:
    """An object and its expected state. `item` is None once it is dropped."""

    kind: str
    item: object
    owner: "Entry | None" = None
    open: bool = True

    @property
    def usable(self):
        return self.open and (self.owner is None or self.owner.open)


class HookProfiler(trt.Profiler):
    def __init__(self, hook):
        self.hook = hook

    def report_layer_time(self, layer_name, ms):
        self.hook()


class HookOutputAllocator(trt.GrowingOutputAllocator):
    def __init__(self, hook):
        super().__init__()
        self.hook = hook

    def notify_shape(self, tensor_name, shape):
        super().notify_shape(tensor_name, shape)
        self.hook()


def run_in_thread(action):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(action).result()


class LifetimeStateMachine(RuleBasedStateMachine):
    def __init__(self, plan, line, may_build, counts):
        super().__init__()
        self.plan, self.line, self.may_build, self.counts = plan, line, may_build, counts
        self.entries, self.weak_references, self.views, self.injections, self.failures = [], [], [], [], []
        self.calling = self.was_injected = False
        self.before = control.read_counters() if control.is_active() else None

    def add(self, kind, item, owner=None):
        self.entries.append(entry := Entry(kind, item, owner))
        self.weak_references.append((kind, weakref.ref(item)))
        return entry

    def pick(self, kind, number):
        """Return an entry of `kind`, or of any if None. Most numbers prefer an open one, and 0 selects the newest."""
        entries = [entry for entry in self.entries if entry.item is not None and kind in (None, entry.kind)]
        entries = [entry for entry in entries if entry.usable and number % 4 < 3] or entries
        return entries[~(number // 4) % len(entries)] if entries else None

    def call(self, operation, *entries):
        """Return an operation's result, or None if it raised an expected error."""
        if None in entries or any(entry.item is None for entry in entries):
            return None
        usable = all(entry.usable for entry in entries)
        self.calling, self.was_injected = True, False
        try:
            result = operation(*(entry.item for entry in entries))
        except trt.ClosedError:
            assert not all(entry.usable for entry in entries)
        except (trt.TensorRtError, InjectedInterrupt, ZeroDivisionError) as error:
            assert self.was_injected or any(text in str(error) for text in EXPECTED_ERRORS), repr(error)
        else:
            assert usable or (isinstance(result, trt.Result) and not result.ok)
            return result
        finally:
            self.calling = False
        return None

    def make(self, kind, operation, *entries):
        item = self.call(operation, *entries)
        return None if item is None else self.add(kind, item)

    def hook(self, *_):
        """The handler of every callback. It runs the next injected action inside the active call."""
        if self.calling and self.injections and (inject := self.injections.pop(0)):
            self.was_injected = True
            self.counts["injections"] += 1
            try:
                inject()
            except AssertionError as failure:
                self.failures.append(repr(failure))

    @initialize(unattached=st.sets(st.sampled_from(["profiler", "allocator", "recorder", "output", "context"])))
    def create_initial_objects(self, unattached):
        self.make_callbacks()
        self.make_roots()
        for make in (self.make_build_inputs, self.make_draft, self.load, self.make_engine_children):
            make(0)
        for attachment in ATTACHMENTS:
            if attachment[1] not in unattached:
                self.attach(attachment, 0, 0)

    @rule()
    def make_callbacks(self):
        self.add("monitor", trt.ProgressMonitor(self.line, self.hook))
        self.add("allocator", trt.GpuAllocatorCallbackOwner(self.line, self.hook))
        self.add("listener", trt.DebugListenerCallbackOwner(self.line, self.hook, copy_data=True))
        self.add("recorder", trt.ErrorRecorder(2))
        self.add("output", HookOutputAllocator(self.hook))
        self.add("profiler", HookProfiler(self.hook))

    @rule()
    def make_roots(self, number=0):
        logger = trt.Logger(trt.Logger.VERBOSE, handler=self.hook)
        self.make("builder", partial(trt.Builder, logger))
        if cuda.devices():
            self.make("runtime", partial(trt.Runtime, logger))

    @rule(number=selectors)
    def make_build_inputs(self, number):
        def create_profile(builder):
            profile = builder.create_optimization_profile()
            profile.set_shape("x", *[ROWS.shape] * 3)
            return profile

        builder = self.pick("builder", number)
        self.make("network", lambda builder: create_relu_network(builder)[0], builder)
        self.make("config", create_quick_config, builder)
        self.make("profile", create_profile, builder)

    @rule(number=selectors)
    def make_draft(self, number):
        """A network that is never built, with a parser that must live as long, and a tensor that it owns."""
        draft = self.make("draft", methodcaller("create_network"), self.pick("builder", number))
        self.call(lambda network: trt.OnnxParser(network).parse(DENSE), draft)
        if tensor := self.call(methodcaller("add_input", "extra", trt.float32, (1,)), draft):
            self.add("tensor", tensor, draft)

    @rule(network=selectors, tensor=selectors)
    def add_layer(self, network, tensor):
        network, tensor = self.pick("draft", network), self.pick("tensor", tensor)
        if network and tensor and network.usable and tensor.usable and tensor.owner is not network:
            with pytest.raises(trt.InputError, match="belongs to another NetworkDefinition"):
                network.item.add_identity(tensor.item)
        elif output := self.call(lambda network, tensor: network.add_identity(tensor).get_output(0), network, tensor):
            self.add("tensor", output, network)

    @rule(number=selectors)
    def set_timing_cache(self, number):
        def set_cache(config):
            with config.create_timing_cache() as cache:
                config.set_timing_cache(cache)

        self.call(set_cache, self.pick("config", number))

    @rule(number=selectors, other=selectors, directly=st.booleans())
    def build(self, number, other=0, directly=False):
        entries = self.pick("builder", number), self.pick("network", number), self.pick("config", other)
        if not self.may_build:
            self.call(trt.Builder.is_network_supported, *entries)
        elif directly and control.is_active():
            self.counts["builds"] += bool(self.make("engine", trt.Builder.build_engine_with_config, *entries))
        else:
            self.counts["builds"] += bool(self.make("plan", trt.Builder.build_serialized_network, *entries))

    @rule(number=selectors)
    def export_plan(self, number):
        if view := self.call(memoryview, self.pick("plan", number)):
            self.views.append((view, bytes(view[:64])))

    @rule(number=selectors)
    def load(self, number):
        self.make("engine", methodcaller("deserialize_cuda_engine", self.plan), self.pick("runtime", number))

    @rule(number=selectors)
    def make_engine_children(self, number):
        self.make("context", methodcaller("create_execution_context"), self.pick("engine", number))
        self.make("inspector", methodcaller("create_engine_inspector"), self.pick("engine", number))

    @rule(number=selectors)
    def inspect(self, number):
        self.call(methodcaller("layers"), self.pick("inspector", number))

    @rule(number=selectors)
    def run(self, number):
        def check(context):
            redirected = context.get_output_allocator("y")
            output = run_relu(context)
            assert redirected or np.array_equal(output, np.maximum(ROWS, 0))
            self.counts["runs"] += 1

        self.call(check, self.pick("context", number))

    @rule(attachment=st.sampled_from(ATTACHMENTS), holder=selectors, held=selectors)
    def attach(self, attachment, holder, held):
        self.call(attachment[2], self.pick(attachment[0], holder), self.pick(attachment[1], held))

    @rule(detachment=st.sampled_from(DETACHMENTS), number=selectors)
    def detach(self, detachment, number):
        self.call(detachment[1], self.pick(detachment[0], number))

    @rule(kind=st.sampled_from(CALLBACKS))
    def close_callbacks(self, kind):
        """Detach everything, and close each callback of a kind. An object that inherited one may still call it."""
        for holder, detach in DETACHMENTS:
            for entry in [entry for entry in self.entries if entry.kind == holder]:
                self.call(detach, entry)
        for entry in self.entries:
            if entry.kind == kind and entry.item is not None:
                self.close(entry)

    @rule(first=selectors, second=selectors)
    def create_reference_cycle(self, first, second):
        if (first := self.pick(None, first)) and (second := self.pick(None, second)):
            first.item._cycle, second.item._cycle = second.item, first.item

    def close(self, entry):
        if entry.kind != "tensor":
            entry.open = False
            entry.item.close()

    def drop(self, entry):
        entry.item = None

    def collect(self, entry):
        entry.item = None
        gc.collect()

    def use(self, entry):
        try:
            ACCESSORS[entry.kind](entry.item)
        except trt.ClosedError:
            assert not entry.usable, entry
        except trt.TensorRtError as error:
            assert self.calling and "is in use" in str(error), error
        else:
            assert entry.usable, entry

    actions = st.tuples(
        st.sampled_from([close, drop, collect, use]), st.sampled_from(list(ACCESSORS)), selectors, st.booleans()
    )

    @rule(action_spec=actions)
    def apply_action(self, action_spec):
        action, kind, number, threaded = action_spec
        if entry := self.pick(kind, number):
            run_in_thread(partial(action, self, entry)) if threaded else action(self, entry)

    @rule(
        call=st.sampled_from(LONG_CALLS),
        number=selectors,
        after=st.sampled_from([0, 0, 0, 1, 2, 5]),
        actions=st.lists(actions, max_size=5),
        error=st.sampled_from([None, None, ZeroDivisionError, InjectedInterrupt]),
    )
    def apply_actions_in_callback(self, call, number, after, actions, error):
        def inject():
            for action_spec in actions:
                self.apply_action(action_spec)
            if error:
                raise error

        self.injections = [None] * after + [inject]
        getattr(self, call)(number)
        self.injections = []

    @invariant()
    def check_only_closed_objects_raise(self):
        assert self.failures == []
        for entry in self.entries:
            if entry.item is not None:
                self.use(entry)
        assert all(view[:64] == start for view, start in self.views)

    def teardown(self):
        self.entries = self.views = self.injections = None
        gc.collect()
        assert [kind for kind, reference in self.weak_references if reference() is not None] == []
        if self.before:
            after = control.read_counters()
            assert (after.live_objects, after.device_bytes) == (self.before.live_objects, self.before.device_bytes)


def test_objects_closed_in_any_order_raise_when_closed_and_do_not_leak(plan, library, monkeypatch):
    # pytest keeps what is logged, and with a handler's traceback every object in its frames.
    for name in ("trtsharp", "trtsharp.tensorrt"):
        monkeypatch.setattr(logging.getLogger(name), "disabled", True)
    # A real build takes seconds on all but TensorRT-RTX.
    builds_quickly = library.flavor == "rtx" or control.is_active()
    requested_count = int(os.environ.get("TRTSHARP_LIFETIME_EXAMPLES", "0"))
    examples = requested_count or (50 if control.is_active() else 20 if builds_quickly else 4)
    phases = (
        list(Phase) if builds_quickly or requested_count else [Phase.generate]
    )  # Shrinking a failure would take many minutes.
    counts = Counter()
    gc.collect()
    gc.freeze()  # Each collection then looks only at objects that the state machine created.
    try:
        run_state_machine_as_test(
            lambda: LifetimeStateMachine(plan, library.line, builds_quickly, counts),
            settings=settings(
                max_examples=examples, stateful_step_count=40, derandomize=not requested_count, phases=phases
            ),
        )
    finally:
        gc.unfreeze()
    print(counts)
    assert not builds_quickly or (counts["injections"] and counts["builds"]), counts
    assert not control.is_active() or counts["runs"], counts
