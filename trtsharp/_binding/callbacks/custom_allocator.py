"""Base classes for GPU allocators that are implemented in Python."""

from __future__ import annotations

import operator

from trtsharp._binding.callbacks.gpu_allocator import GpuAllocatorBase
from trtsharp._binding.callbacks.gpu_memory import use_cuda_context
from trtsharp._common.errors import InputError
from trtsharp._cuda import device as cuda

__all__ = ["GpuAllocator", "GpuAsyncAllocator"]


class GpuAllocator(GpuAllocatorBase):
    """Subclass this to supply TensorRT's GPU memory, through `set_gpu_allocator`. It supports every API line.

    TensorRT may call it from several threads. An exception propagates from the call that requested the memory.
    """

    def allocate(self, size: int, alignment: int, flags: int) -> int | None:
        """Return the address of `size` bytes of GPU memory, or None or 0 if memory is insufficient. Required."""
        raise NotImplementedError(f"{type(self).__name__} must define allocate")

    def deallocate(self, memory: int) -> bool | None:
        """Free `memory`. Return False on failure. Required."""
        raise NotImplementedError(f"{type(self).__name__} must define deallocate")

    def allocate_async(self, size: int, alignment: int, flags: int, stream: int) -> int | None:
        """Allocate memory for work on `stream`. It is called from line 10, and by default calls `allocate`."""
        return self.allocate(size, alignment, flags)

    def deallocate_async(self, memory: int, stream: int) -> bool | None:
        """Free memory that work on `stream` may still use. By default it synchronizes and calls `deallocate`."""
        with use_cuda_context():
            cuda.call("cuStreamSynchronize", stream)
        return self.deallocate(memory)

    def _allocate(self, size: int, alignment: int, flags: int, stream: int | None = None) -> int:
        if stream is None:
            result = self.allocate(size, alignment, flags)
        else:
            result = self.allocate_async(size, alignment, flags, stream)
        address = operator.index(result or 0)
        if address < 0 or address % (alignment or 1):
            self._deallocate(address, stream)
            raise InputError(f"{type(self).__name__} returned the address {address:#x} for alignment={alignment}")
        return address

    def _deallocate(self, address: int, stream: int | None = None) -> bool:
        if not address:
            return True
        return (self.deallocate(address) if stream is None else self.deallocate_async(address, stream)) is not False


class GpuAsyncAllocator(GpuAllocator):
    """An allocator that defines only `allocate_async` and `deallocate_async`. Synchronous requests use stream 0."""

    def allocate(self, size: int, alignment: int, flags: int) -> int | None:
        """Allocate on the default stream, and synchronize it so that any stream can use the memory."""
        address = self.allocate_async(size, alignment, flags, 0)
        with use_cuda_context():
            cuda.call("cuStreamSynchronize", 0)
        return address

    def deallocate(self, memory: int) -> bool | None:
        """Synchronize every stream, and deallocate on the default stream."""
        with use_cuda_context():
            cuda.call("cuCtxSynchronize")
        return self.deallocate_async(memory, 0)

    def allocate_async(self, size: int, alignment: int, flags: int, stream: int) -> int | None:
        """Return the address of GPU memory for work on `stream`, or None or 0 if memory is insufficient. Required."""
        raise NotImplementedError(f"{type(self).__name__} must define allocate_async")

    def deallocate_async(self, memory: int, stream: int) -> bool | None:
        """Free memory that work on `stream` may still use. Return False on failure. Required."""
        raise NotImplementedError(f"{type(self).__name__} must define deallocate_async")
