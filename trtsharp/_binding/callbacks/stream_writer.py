"""Streaming of a plan to a writer during serialization."""

from __future__ import annotations

import ctypes
from abc import abstractmethod
from typing import Protocol

from trtsharp._ffi.call import has_pending_exception
from trtsharp._ffi.callback import Callback
from trtsharp._ffi.declarations import interface

__all__ = ["StreamWriter"]

_CHUNK_BYTES = 1 << 24


class StreamWriter(Protocol):
    """Any object with a `write` method, such as a file opened with "wb"."""

    @abstractmethod
    def write(self, data: bytes, /) -> int | None:
        """Write `data`. Return the number of bytes written, or None if all were written."""


def write_all(writer: StreamWriter, data: memoryview) -> None:
    """Write all of `data` to `writer`, as copies of at most `_CHUNK_BYTES` each."""
    position = 0
    while position < len(data):
        chunk = bytes(data[position : position + _CHUNK_BYTES])
        written_count = writer.write(chunk)
        if written_count is not None and not 0 < written_count <= len(chunk):
            raise OSError(f"write() must return None or a count from 1 to {len(chunk)}, got {written_count}")
        position += len(chunk) if written_count is None else written_count


@interface("IStreamWriter")
class NativeWriter(Callback):
    """Adapts a `StreamWriter` to TensorRT's interface."""

    def __init__(self, writer: StreamWriter) -> None:
        super().__init__()
        self._writer = writer

    def _write(self, address: int, size: int) -> bool:
        if has_pending_exception():
            return False
        write_all(self._writer, memoryview((ctypes.c_char * size).from_address(address)))
        return True
