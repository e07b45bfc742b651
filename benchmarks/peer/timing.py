"""Interleaved timing: implementations alternate in short rounds, so that changes in load affect them equally."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

Sampler = Callable[[float], list[float]]
"""Runs for about the given number of seconds, and returns each sample's duration in seconds."""

Measurements = dict[str, Any]
ROUND_COUNT = 8


def create_call_sampler(function: Callable[[Any], object], arguments: Sequence[Any]) -> Sampler:
    """Return a sampler that times single calls of `function`, cycling through `arguments`."""
    argument_cycle = itertools.cycle(arguments)

    def collect_samples(seconds: float) -> list[float]:
        clock, samples = time.perf_counter, list[float]()
        end = clock() + seconds
        for argument in argument_cycle:
            started = clock()
            function(argument)
            samples.append((finished := clock()) - started)
            if finished > end:
                break
        return samples

    return collect_samples


def time_calls(function: Callable[[Any], object], arguments: Sequence[Any]) -> list[float]:
    """Return the seconds of one call on each of `arguments`."""
    sampler = create_call_sampler(function, arguments)
    return [sample for _ in arguments for sample in sampler(0)]


def warm_up(functions: Sequence[Callable[[Any], object]], arguments: Sequence[Any], seconds: float) -> None:
    """Call all of `functions` in rotation for `seconds`."""
    create_call_sampler(lambda argument: [function(argument) for function in functions], arguments)(seconds)


def create_throughput_sampler(run: Callable[[Iterator[Any]], Iterable[object]], arguments: Sequence[Any]) -> Sampler:
    """Return a sampler whose one sample is the time per item of a whole stream, including pipeline fill and drain."""
    seconds_per_item = [1e-3]

    def collect_samples(seconds: float) -> list[float]:
        count, started = max(int(seconds / seconds_per_item[0]), 16), time.perf_counter()
        for _ in run(itertools.islice(itertools.cycle(arguments), count)):
            pass
        seconds_per_item[0] = (time.perf_counter() - started) / count
        return seconds_per_item[:]

    return collect_samples


def measure_interleaved(samplers: Mapping[str, Sampler], seconds: float) -> Measurements:
    """Run each sampler for `seconds` in all, after two warm-up rounds, and return its `summarize_samples`."""
    samples: dict[str, list[float]] = {name: [] for name in samplers}
    for round_number in range(-2, ROUND_COUNT):
        for name, sampler in samplers.items():
            durations = sampler(seconds / ROUND_COUNT)
            if round_number >= 0:
                samples[name] += durations
    return {name: summarize_samples(durations) for name, durations in samples.items()}


def summarize_samples(samples: Sequence[float]) -> Measurements:
    """Return the count of `samples`, and their median, 99th percentile and mean in microseconds."""
    statistics = {"median": np.median(samples), "p99": np.percentile(samples, 99), "mean": np.mean(samples)}
    return {name: round(float(value) * 1e6, 4) for name, value in statistics.items()} | {"count": len(samples)}
