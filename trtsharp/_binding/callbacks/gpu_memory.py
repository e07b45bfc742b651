"""GPU memory for callbacks, which TensorRT may run on a thread that has no CUDA context."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trtsharp._binding.types.dtypes import DataType, compute_byte_count, nptype, unpack_values
from trtsharp._common.constants import TENSOR_ALIGNMENT, Shape
from trtsharp._cuda import device as cuda


@contextmanager
def use_cuda_context(context: int = 0) -> Iterator[int]:
    """Make `context` current. If it is 0, use the thread's current CUDA context, or else that of the first GPU."""
    context = context or int(cuda.call("cuCtxGetCurrent")) or cuda.resolve_device().context
    cuda.call("cuCtxPushCurrent", context)
    try:
        yield context
    finally:
        cuda.call("cuCtxPopCurrent")


class DeviceAllocation(NamedTuple):
    """GPU memory. `base` is the address from cuMemAlloc, and `address` has the requested alignment."""

    address: int
    size: int
    base: int
    context: int

    @classmethod
    def allocate(cls, size: int, alignment: int) -> DeviceAllocation:
        """Allocate on the current GPU."""
        alignment = max(alignment, TENSOR_ALIGNMENT)
        with use_cuda_context() as context:
            base = int(cuda.call("cuMemAlloc", size + alignment - TENSOR_ALIGNMENT))
        return cls(base + -base % alignment, size, base, context)

    def free(self, stream: int | None = None) -> None:
        """Free the memory, after the work that is queued on `stream` completes."""
        with use_cuda_context(self.context):
            if stream is not None:
                cuda.call("cuStreamSynchronize", stream)
            cuda.call("cuMemFree", self.base)


def read_tensor(address: int, data_type: DataType, shape: Shape, stream: int, *, on_host: bool) -> NDArray[Any]:
    """Return a host copy of a tensor, after the work that is queued on `stream` completes."""
    host_bytes = np.empty(compute_byte_count(data_type, math.prod(shape)), np.uint8)
    if host_bytes.size:
        with use_cuda_context():
            if not on_host:
                cuda.call("cuMemcpyAsync", host_bytes.ctypes.data, address, host_bytes.size, stream)
            cuda.call("cuStreamSynchronize", stream)
        if on_host:
            ctypes.memmove(host_bytes.ctypes.data, address, host_bytes.size)
    return np.ndarray(shape, nptype(data_type), unpack_values(host_bytes, data_type))
