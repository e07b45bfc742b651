"""Streaming of a plan to TensorRT in chunks, which avoids a second copy in memory."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Buffer
from typing import BinaryIO

import numpy as np

from trtsharp._binding.types.enums import SeekPosition
from trtsharp._common.errors import InputError, PlanError
from trtsharp._cuda import device as cuda
from trtsharp._ffi.annotations import get_enum_converter
from trtsharp._ffi.callback import Callback
from trtsharp._ffi.declarations import interface
from trtsharp._formats import detection
from trtsharp.adapters.adapter import Adapter

__all__ = ["StreamReaderV2"]

_CHUNK_BYTES = 8 << 20


class StreamReaderV2:
    """Subclass this to supply a plan from a custom source. A binary file object needs no reader."""

    def read(self, num_bytes: int, stream: int) -> Buffer:
        """Return at most `num_bytes` bytes, or no bytes at the end of the plan. `stream` is TensorRT's CUDA stream."""
        raise NotImplementedError

    def seek(self, offset: int, where: SeekPosition) -> bool:
        """Move to `offset` bytes from `where`, and return whether that succeeded."""
        raise NotImplementedError


class _FileReader(StreamReaderV2):
    """Reads a plan that starts at the file's current position."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._start_offset = file.tell()
        self.header = detection.read_plan_header(file.read(detection.PLAN_HEADER_SIZE))
        # TensorRT does not always detect a truncated plan.
        if header := self.header:
            file.seek(self._start_offset + header.length - 1)
            if not file.read(1):
                raise PlanError(f"the file is truncated: the plan's header declares {header.length:,} bytes")
        file.seek(self._start_offset)

    def read(self, num_bytes: int, stream: int) -> Buffer:
        return self._file.read(num_bytes)

    def seek(self, offset: int, where: SeekPosition) -> bool:
        if where is SeekPosition.SET:
            self._file.seek(self._start_offset + offset)
        else:
            self._file.seek(offset, os.SEEK_CUR if where is SeekPosition.CUR else os.SEEK_END)
        return True


@interface("IStreamReaderV2")
class StreamSource(Callback):
    """Adapts a reader or a file to TensorRT's interface. The destination of a read may be in GPU memory."""

    def __init__(self, adapter: Adapter, source: StreamReaderV2 | BinaryIO) -> None:
        if not isinstance(source, StreamReaderV2):
            validate_binary_file(source)
            if not source.seekable():
                raise InputError("expected a seekable file, got one that cannot seek; pass its bytes instead")
        super().__init__(adapter)
        self._reader = source if isinstance(source, StreamReaderV2) else _FileReader(source)
        self._header_bytes = b""
        self._position: int | None = 0  # None after a seek from the end.

    def get_plan_header(self) -> detection.PlanHeader | None:
        """Return the plan's header. For a user's `StreamReaderV2`, it is available once TensorRT has read it."""
        if isinstance(self._reader, _FileReader):
            return self._reader.header
        return detection.read_plan_header(self._header_bytes)

    def _read(self, destination: int, size: int, stream: int) -> int:
        on_device = _is_on_device(destination)
        bytes_read = 0
        while bytes_read < size:
            requested_size = min(size - bytes_read, _CHUNK_BYTES)
            chunk = np.frombuffer(memoryview(self._reader.read(requested_size, stream)), np.uint8)
            if chunk.size > requested_size:
                raise InputError(f"read() must return at most num_bytes={requested_size} bytes, got {chunk.size}")
            if chunk.size == 0:
                break
            if self._position is not None:
                if 0 <= (start := len(self._header_bytes) - self._position) < chunk.size:
                    self._header_bytes += chunk[start : detection.PLAN_HEADER_SIZE - self._position].tobytes()
                self._position += chunk.size
            if on_device:
                cuda.call("cuMemcpyHtoDAsync", destination + bytes_read, chunk.ctypes.data, chunk.size, stream)
                cuda.call("cuStreamSynchronize", stream)
            else:
                ctypes.memmove(destination + bytes_read, chunk.ctypes.data, chunk.size)
            bytes_read += chunk.size
        return bytes_read

    def _seek(self, offset: int, origin: int) -> bool:
        where = get_enum_converter(SeekPosition, self._adapter).to_python(origin)
        if succeeded := bool(self._reader.seek(offset, where)):
            base = {SeekPosition.SET: 0, SeekPosition.CUR: self._position}.get(where)
            self._position = None if base is None else base + offset
        return succeeded


def validate_binary_file(source: BinaryIO) -> None:
    """Raise `TypeError` unless `source` is a file object in binary mode."""
    if not hasattr(source, "read"):
        hint = '; open the file with open(path, "rb")' if isinstance(source, str | os.PathLike) else ""
        raise TypeError(f"expected a plan's bytes, a binary file or a reader, got {type(source).__name__}{hint}")
    if not isinstance(source.read(0), bytes):
        raise TypeError('expected a binary file, got a text file; open it with "rb"')


def _is_on_device(address: int) -> bool:
    driver = cuda.get_driver()
    # cuPointerGetAttribute returns an error for pageable host memory.
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    status, memory_type = driver.cuPointerGetAttribute(attribute, address)
    return not status and int(memory_type) == int(driver.CUmemorytype.CU_MEMORYTYPE_DEVICE)
