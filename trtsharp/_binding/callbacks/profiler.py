"""Per-layer timing."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from trtsharp._binding.callbacks.base import CallbackBase
from trtsharp._common.errors import escape_control_characters
from trtsharp._ffi.declarations import interface

__all__ = ["LayerTime", "Profiler"]


@dataclass(frozen=True)
class LayerTime:
    """The number of reports for a layer, and its total time in milliseconds."""

    name: str
    count: int
    total_ms: float

    @property
    def mean_ms(self) -> float:
        """The mean time per inference in milliseconds."""
        return self.total_ms / self.count


@interface("IProfiler")
class Profiler(CallbackBase):
    """Accumulates each layer's time, on every API line. Override `report_layer_time` to receive each report instead."""

    def __init__(self) -> None:
        super().__init__()

    @cached_property
    def _times(self) -> dict[str, LayerTime]:
        return {}

    @property
    def layer_times(self) -> list[LayerTime]:
        """The accumulated times, in execution order."""
        return list(self._times.values())

    def clear(self) -> None:
        """Discard the accumulated times, for example after a warm-up."""
        self._times.clear()

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        """Receive one layer's time in one inference. An exception propagates from the call that reports it."""
        previous = self._times.get(layer_name, LayerTime(layer_name, 0, 0.0))
        self._times[layer_name] = LayerTime(layer_name, previous.count + 1, previous.total_ms + ms)

    def __str__(self) -> str:
        return "\n".join(
            f"{layer.mean_ms:9.4f} ms  {escape_control_characters(layer.name)}" for layer in self.layer_times
        )

    def _on_layer_time(self, layer_name: str | None, ms: float) -> None:
        self.report_layer_time(layer_name or "", ms)
