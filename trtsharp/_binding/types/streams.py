"""CUDA streams and events as arguments."""

from __future__ import annotations

from typing import Annotated, Any

from trtsharp._cuda import device as cuda
from trtsharp._ffi.annotations import ConvertWith

# A stream's handle, or a stream of torch, CuPy, cuda.core, cuda.bindings or PyCUDA.
type Stream = Annotated[Any, ConvertWith(int, cuda.get_stream_handle, native_type=int)]


class _EventHandle:
    """An event's handle, which keeps the event alive."""

    def __init__(self, event: Any) -> None:
        attribute_names = ("cuda_event", "ptr", "handle")
        self._event = event
        self._handle = int(next((getattr(event, name) for name in attribute_names if hasattr(event, name)), event))

    def __index__(self) -> int:
        return self._handle


# An event's handle, or an event of those libraries.
type Event = Annotated[Any, ConvertWith(int, _EventHandle, native_type=int)]
