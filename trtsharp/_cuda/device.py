"""The CUDA driver and its devices. Nothing here touches CUDA until it is called."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from trtsharp._common.enums import BridgeStatusCode
from trtsharp._common.errors import CudaError, InputError
from trtsharp._common.fork import SPAWN_HINT, check_not_forked, mark_forked

_OUT_OF_MEMORY = 2
_FORKED = "this process was forked after CUDA was started, and CUDA cannot work in it"


@cache
def _initialize() -> Any:
    """Initialize the driver and return its module, or an error message if that fails."""
    from cuda.bindings import driver as module

    try:
        (status,) = module.cuInit(0)
    except RuntimeError:
        return "no NVIDIA driver was found (libcuda.so.1 did not load)"
    if status:
        hints = {
            "CUDA_ERROR_NO_DEVICE": "; check nvidia-smi and CUDA_VISIBLE_DEVICES",
            "CUDA_ERROR_NOT_INITIALIZED": f"; perhaps {_FORKED}; {SPAWN_HINT}",
        }
        return f"the NVIDIA driver did not start: {status.name}{hints.get(status.name, '')}"
    os.register_at_fork(after_in_child=lambda: mark_forked(_FORKED))
    return module


def get_driver() -> Any:
    """Return `cuda.bindings.driver`, initialized. Raises `CudaError` with the cause if there is no usable GPU."""
    check_not_forked()
    module = _initialize()
    if isinstance(module, str):
        raise CudaError(module, status=BridgeStatusCode.DEPENDENCY_MISSING)
    return module


def make_cuda_error(function: str, code: int) -> CudaError:
    """Return the error for a driver function's result code."""
    name = get_driver().CUresult(code).name
    if code == _OUT_OF_MEMORY:
        return CudaError(f"{function}: out of memory ({name})", status=BridgeStatusCode.OUT_OF_MEMORY)
    return CudaError(f"{function} failed: {name}")


def call(function: str, *arguments: object) -> Any:
    """Call a driver function by name, and return its result, its several results, or None."""
    status, *results = getattr(get_driver(), function)(*arguments)
    if status:
        raise make_cuda_error(function, int(status))
    return results[0] if len(results) == 1 else tuple(results) or None


@dataclass(frozen=True)
class Device:
    """One GPU, numbered as CUDA numbers it."""

    index: int
    name: str
    compute_capability: tuple[int, int]
    uuid: str
    total_memory: int

    @cached_property
    def context(self) -> int:
        """The device's primary context, which torch and CuPy use too. It is never released."""
        return int(call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", self.index)))

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this the calling thread's device, and then restore the one before."""
        call("cuCtxPushCurrent", self.context)
        try:
            yield
        finally:
            call("cuCtxPopCurrent")


@cache
def get_device(index: int) -> Device:
    """Return the GPU with `index`, which must be valid."""
    handle = call("cuDeviceGet", index)
    attributes = get_driver().CUdevice_attribute
    major, minor = (
        call("cuDeviceGetAttribute", getattr(attributes, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}"), handle)
        for part in ("MAJOR", "MINOR")
    )
    name = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode()
    return Device(
        index, name, (major, minor), call("cuDeviceGetUuid", handle).bytes.hex(), call("cuDeviceTotalMem", handle)
    )


def devices() -> list[Device]:
    """Return the GPUs; there are none if there is no driver."""
    if isinstance(_initialize(), str):
        return []
    return [get_device(index) for index in range(call("cuDeviceGetCount"))]


def driver_version() -> tuple[int, int]:
    """Return the latest CUDA release that the driver serves. Raises `CudaError` with the cause if there is no GPU."""
    major, rest = divmod(call("cuDriverGetVersion"), 1000)
    return major, rest // 10


def get_package_cuda_major(driver_cuda: tuple[int, int] | None) -> int:
    """Return the CUDA major version, 12 or 13, of the NVIDIA packages for a `driver_version()`. With None it is 13."""
    return 12 if driver_cuda and driver_cuda[0] < 13 else 13


def resolve_device(index: int | str | None = None) -> Device:
    """Return a GPU by its number or as "cuda:N". With neither, the calling thread's current one, or else the first."""
    count = call("cuDeviceGetCount")
    text = "cuda" if index is None else str(index).strip().lower()
    if text == "cuda":
        text = str(int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0)
    number = text.removeprefix("cuda:")
    if not number.isdecimal() or int(number) >= count:
        raise InputError(f"there is no GPU {index!r}; this machine has {count}, numbered from 0")
    return get_device(int(number))


def get_stream_handle(stream: Any) -> int:
    """Return the handle of a stream of torch, CuPy, cuda.core, cuda.bindings or PyCUDA."""
    if protocol := getattr(stream, "__cuda_stream__", None):
        return int((protocol() if callable(protocol) else protocol)[1])
    for attribute in ("cuda_stream", "ptr", "handle"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    return int(stream) if hasattr(stream, "getPtr") else operator.index(stream)
