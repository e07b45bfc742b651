"""The cost of the check for non-finite results."""

from __future__ import annotations

from pathlib import Path

import trtsharp
from benchmarks.cases import create_random_feed
from benchmarks.peer.timing import (
    Measurements,
    create_call_sampler,
    create_throughput_sampler,
    measure_interleaved,
    warm_up,
)
from trtsharp._formats.precision_record import parse_precision_record


def measure_finite_check(seconds: float, path: Path) -> Measurements:
    """Time one call and `map` with the check, against a baseline with `check_finite=False`."""
    with trtsharp.load(path, check_finite=False) as unchecked, trtsharp.load(path) as checked:
        record = parse_precision_record(checked.engine.name, [output.name for output in checked.outputs])
        if record is None or not record.finite_outputs:
            raise AssertionError(f"{path} records no output to check; delete the file, so that it is built again")
        feeds = [create_random_feed(checked, seed) for seed in range(8)]
        warm_up([unchecked, checked], feeds, 0.1)
        models = {"baseline": unchecked, "checked": checked}
        return {
            "call": measure_interleaved(
                {name: create_call_sampler(model, feeds) for name, model in models.items()}, seconds
            ),
            "map": measure_interleaved(
                {name: create_throughput_sampler(model.map, feeds) for name, model in models.items()}, seconds
            ),
        }
