"""Admission and eviction of CUDA graphs, with no driver and no TensorRT."""

from dataclasses import dataclass

import pytest
from trtsharp._inference.execution.graph_policy import CacheEntry, GraphPolicy, ShapeUsage


@dataclass
class FakeContextFactory:
    no_graph_reason: str | None = None
    is_exclusive: bool = False
    has_capacity: bool = True
    break_even_call_count: float = 4
    recapture_delays: tuple[float, ...] = ()

    def can_create_context(self):
        return self.has_capacity and not self.is_exclusive


class FakeWorker:
    """Calls the policy in the order that `StreamWorker` does. Every capture succeeds, and a shape is an integer."""

    def __init__(self, **options):
        self.contexts = FakeContextFactory(**options)
        self.policy = GraphPolicy(self.contexts)
        self.usages, self.uncaptured, self.call_count = {}, {}, 0

    def run(self, shape, profile=0):
        """Return "replay", "capture" or "enqueue"."""
        self.call_count += 1
        usage = self.usages.setdefault(shape, ShapeUsage())
        usage.key, usage.profile = b"%d" % shape, profile
        if entry := self.policy.captured_entries.get(usage.key):
            entry.last_used = self.call_count
            return "replay"
        entry, previous_shape = self.uncaptured.pop(profile, (None, None))
        entry = entry or self.policy.try_evict(profile) or CacheEntry()
        self.policy.record_hit(entry, usage, shape != previous_shape)
        entry.last_used = self.call_count
        if self.policy.try_admit(entry, self.call_count):
            self.policy.record_capture(entry, 100.0)
            return "capture"
        self.uncaptured[profile] = entry, shape
        return "enqueue"

    def count_calls_until_capture(self, shape, profile=0):
        return next(count for count in range(1, 1000) if self.run(shape, profile) == "capture")

    @property
    def captured_shapes(self):
        return set(map(int, self.policy.captured_entries))


def test_admission_on_second_hit_captures():
    worker = FakeWorker()
    assert [worker.run(shape) for shape in (1, 2, 1, 1)] == ["enqueue", "enqueue", "capture", "replay"]


def test_admission_with_graphs_disabled_never_captures():
    worker = FakeWorker(no_graph_reason="disabled")
    assert {worker.run(1) for _ in range(50)} == {"enqueue"}


def test_admission_after_four_graphs_requires_break_even_hits():
    worker = FakeWorker(break_even_call_count=9.5)
    assert [worker.count_calls_until_capture(shape) for shape in range(6)] == [2, 2, 2, 2, 10, 10]


@pytest.mark.parametrize("options", [{"is_exclusive": True}, {"has_capacity": False}])
def test_admission_on_single_context_after_eviction_requires_16_consecutive_hits(options):
    worker = FakeWorker(**options)
    assert worker.count_calls_until_capture(1) == 2
    assert {worker.run(shape) for shape in ([2] * 15 + [3]) * 3} == {"enqueue"}
    assert worker.count_calls_until_capture(2) == 16


def test_admission_at_graph_limit_requires_idle_eviction_candidate():
    worker = FakeWorker()
    for shape in range(159):
        worker.count_calls_until_capture(shape)
    # Every captured shape is used between two hits, so the hit count keeps being reset.
    for _ in range(20):
        assert [worker.run(shape) for shape in range(160)] == ["replay"] * 159 + ["enqueue"]
    assert worker.count_calls_until_capture(159) == 14
    assert len(worker.captured_shapes) == 160
    worker.run(160)
    assert worker.captured_shapes == set(range(1, 160))


def test_eviction_with_capacity_evicts_nothing():
    worker = FakeWorker()
    worker.count_calls_until_capture(1)
    assert worker.policy.try_evict(0) is None


def test_eviction_without_capacity_selects_least_recently_used_of_same_profile():
    worker = FakeWorker()
    for shape, profile in [(1, 1), (2, 0), (3, 0)]:
        worker.count_calls_until_capture(shape, profile)
    worker.run(2)
    worker.contexts.has_capacity = False
    assert worker.policy.try_evict(2) is None
    worker.run(4)
    assert worker.captured_shapes == {1, 2}
    assert worker.usages[3].hit_count == 0


def test_recapture_is_always_admitted_and_follows_delays():
    worker = FakeWorker(recapture_delays=(0.5, 2.0))
    worker.count_calls_until_capture(1)
    entry, worker.contexts.has_capacity = worker.policy.captured_entries[b"1"], False
    assert entry.expiry_time == 100.5
    assert worker.policy.try_admit(entry, worker.call_count)
    worker.policy.record_capture(entry, 200.0)
    assert entry.expiry_time == 202.0
    assert worker.policy.try_evict(0) is entry
    assert entry.expiry_time == 0
