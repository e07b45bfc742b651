"""The snapshot of an execution context's callbacks."""

from __future__ import annotations

from dataclasses import dataclass

from trtsharp._binding.callbacks.base import InterfaceInfo
from trtsharp._common.enums import ApiLine, BridgeStatusCode

__all__ = ["ExecutionContextCallbackStateSnapshot"]


@dataclass(frozen=True, kw_only=True)
class ExecutionContextCallbackStateSnapshot:
    """The state of a context's callbacks: one output's allocator, the temporary-storage allocator and the listener.

    For each, `has_*` is whether it is set, `*_clear_supported` whether the API line can remove it, and `*_cleared`
    whether `clear_callback_state` removed it. `last_operation` is "snapshot", "clear", or the step that failed.
    """

    line: ApiLine
    last_operation: str
    last_status: BridgeStatusCode = BridgeStatusCode.OK
    diagnostic: str = "OK"

    has_output_allocator: bool = False
    output_allocator_interface_info: InterfaceInfo | None = None
    output_allocator_clear_supported: bool = False
    output_allocator_cleared: bool = False

    has_temporary_storage_allocator: bool = False
    temporary_storage_allocator_interface_info: InterfaceInfo | None = None
    temporary_storage_allocator_clear_supported: bool = False
    temporary_storage_allocator_cleared: bool = False

    has_debug_listener: bool = False
    debug_listener_interface_info: InterfaceInfo | None = None
    debug_listener_clear_supported: bool = False
    debug_listener_cleared: bool = False

    @property
    def is_complete(self) -> bool:
        """Whether every step succeeded. Callbacks that the API line does not support are skipped."""
        return self.last_status is BridgeStatusCode.OK

    @property
    def output_allocator_interface_info_available(self) -> bool:
        """Whether there is an output allocator, on a line that has interface info."""
        return self.output_allocator_interface_info is not None

    @property
    def temporary_storage_allocator_interface_info_available(self) -> bool:
        """Whether there is a temporary-storage allocator, on a line that has interface info."""
        return self.temporary_storage_allocator_interface_info is not None

    @property
    def debug_listener_interface_info_available(self) -> bool:
        """Whether there is a debug listener."""
        return self.debug_listener_interface_info is not None

    def __str__(self) -> str:
        outcome = "OK" if self.is_complete else f"{self.last_status.name} ({self.diagnostic})"
        return (
            f"{self.line.name} {self.last_operation}: {outcome}; output_allocator={self.has_output_allocator}, "
            f"temporary_storage_allocator={self.has_temporary_storage_allocator}, "
            f"debug_listener={self.has_debug_listener}"
        )
