"""INT8 calibration: sample inputs from which TensorRT computes the dynamic range of each tensor."""

from __future__ import annotations

import ctypes
import itertools
import os
from collections.abc import Buffer, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from trtsharp._binding.builder.calibration_batches import Batch, BatchInput, validate_batches
from trtsharp._binding.builder.profile import OptimizationProfile
from trtsharp._binding.layers.tensor import Tensor
from trtsharp._binding.types.c_arrays import read_strings
from trtsharp._binding.types.enums import CalibrationAlgoType
from trtsharp._common.errors import InputError, NotSupportedError
from trtsharp._common.files import open_file, to_absolute_path, write_atomically
from trtsharp._cuda import device as cuda
from trtsharp._ffi.annotations import get_enum_converter
from trtsharp._ffi.call import has_pending_exception
from trtsharp._ffi.callback import Callback
from trtsharp._ffi.declarations import interface
from trtsharp.adapters.adapter import Adapter

__all__ = ["Int8Calibrator", "Int8EntropyCalibrator", "Int8EntropyCalibrator2", "Int8MinMaxCalibrator"]


def _get_batch_input(tensor: Tensor, profile: OptimizationProfile | None) -> BatchInput:
    batch_input = BatchInput.from_tensor(tensor)
    if -1 not in batch_input.shape:
        return batch_input
    bounds = [] if profile is None else profile.get_shape(tensor.name)
    if not bounds:
        raise InputError(f"input {tensor.name!r} is dynamic: specify the batch shape with set_calibration_profile")
    return batch_input._replace(shape=bounds[1])


class _CalibrationBuffers:
    """The batch iterator of one build, and the memory from which TensorRT reads each batch."""

    def __init__(self, batches: Iterable[Batch], inputs: Mapping[str, BatchInput], cleanup: ExitStack) -> None:
        self._batches = validate_batches(batches, inputs)
        self._inputs = inputs
        self._cleanup = cleanup
        self._addresses: dict[str, int] = {}
        self._device = cuda.resolve_device()

    def validate_first_batch(self) -> None:
        """Validate the first batch before the build starts, so that an invalid one fails early."""
        first_batch = next(self._batches, None)
        if first_batch is None:
            raise InputError("the calibrator has no batches and no cache; a generator is exhausted by one build")
        self._batches = itertools.chain([first_batch], self._batches)

    def upload_next_batch(self, names: Sequence[str]) -> list[int] | None:
        batch = next(self._batches, None)
        if batch is None:
            return None
        with self._device.current():
            for name, array in batch.items():
                if name not in self._addresses:
                    self._addresses[name] = self._allocate(max(array.nbytes, 1), self._inputs[name].is_shape_tensor)
                cuda.call("cuMemcpyAsync", self._addresses[name], array.ctypes.data, array.nbytes, 0)
            cuda.call("cuStreamSynchronize", 0)
        return [self._addresses[name] for name in names]

    def _allocate(self, byte_count: int, on_host: bool) -> int:
        # Pinned host memory has one address for the CPU and the GPU, and either may read a shape tensor.
        address = int(cuda.call("cuMemAllocHost" if on_host else "cuMemAlloc", byte_count))
        self._cleanup.callback(self._free, "cuMemFreeHost" if on_host else "cuMemFree", address)
        return address

    def _free(self, function: str, address: int) -> None:
        with self._device.current():
            cuda.call(function, address)


@interface("IInt8Calibrator")
class Int8Calibrator(Callback):
    """Supplies sample inputs to an INT8 build.

    Each item of `batches` is a dict of arrays by input name, or one array for a single-input network. Batches are read
    lazily; one whose names, shapes or values do not match the network fails the build. If `cache_file` exists it
    replaces the batches; otherwise it is written. A subclass may override the public methods instead.
    """

    # A subclass need not call `__init__`.
    __batches: Iterable[Batch] = ()
    __cache_file: Path | None = None
    __buffers: _CalibrationBuffers | None = None
    __algorithm = int(CalibrationAlgoType.ENTROPY_CALIBRATION_2)

    def __init__(self, batches: Iterable[Batch] = (), cache_file: str | os.PathLike[str] | None = None) -> None:
        if isinstance(batches, Mapping | str | os.PathLike) or not isinstance(batches, Iterable):
            raise TypeError(f"batches: expected an iterable of batches, got {type(batches).__name__}; use [batch]")
        super().__init__()
        self.__batches = batches
        self.__cache_file = None if cache_file is None else to_absolute_path(cache_file)

    def get_batch_size(self) -> int:
        """Return 1. Overriding it has no effect, because the batch size is a dimension of the inputs."""
        return 1

    def get_algorithm(self) -> CalibrationAlgoType:
        """Return the calibration algorithm."""
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_batch(self, names: Sequence[str]) -> Sequence[int] | None:
        """Return the next batch's device address for each input in `names`, or None after the last batch."""
        if self.__buffers is None:
            raise InputError("get_batch can be called only during a build, which supplies the network's inputs")
        return self.__buffers.upload_next_batch(names)

    def read_calibration_cache(self) -> Buffer | None:
        """Return the cache of a previous calibration, or None to calibrate."""
        if self.__cache_file is None or not self.__cache_file.exists():
            return None
        with open_file(self.__cache_file) as file:
            cache_data = file.read()
        if cache_data and not cache_data.startswith(b"TRT-"):
            raise InputError(f"{str(self.__cache_file)!r} is not a calibration cache; delete it or change cache_file")
        return cache_data or None

    def write_calibration_cache(self, cache: bytes) -> None:
        """Save `cache`, the result of calibration."""
        if self.__cache_file is not None:
            write_atomically(self.__cache_file, [cache])

    @contextmanager
    def _attach_to_build(
        self, adapter: Adapter, tensors: Sequence[Tensor], profile: OptimizationProfile | None
    ) -> Iterator[None]:
        """Context manager for one build of a network whose inputs are `tensors`."""
        if self.__buffers is not None:
            raise InputError("this calibrator is in use by another build; create one calibrator per build")
        if self.get_algorithm() is CalibrationAlgoType.LEGACY_CALIBRATION:
            raise NotSupportedError("LEGACY_CALIBRATION is not supported; use an entropy or min-max calibrator")
        if self.__cache_file is not None and not self.__cache_file.parent.is_dir():
            raise InputError(f"cache_file: the directory {str(self.__cache_file.parent)!r} does not exist")
        needs_batches = type(self).get_batch is Int8Calibrator.get_batch and self.read_calibration_cache() is None
        inputs = {tensor.name: _get_batch_input(tensor, profile) for tensor in tensors}
        with ExitStack() as cleanup:
            self.__retained_caches: list[bytes] = []
            self.__algorithm = get_enum_converter(CalibrationAlgoType, adapter).to_native(self.get_algorithm())
            self.__buffers = _CalibrationBuffers(self.__batches, inputs, cleanup)
            try:
                if needs_batches:
                    self.__buffers.validate_first_batch()
                yield
            finally:
                self.__buffers = None
                self.__retained_caches.clear()

    def _get_next_batch(self, addresses: int, names: int, count: int) -> bool:
        input_names = read_strings(names, count)
        batch_addresses = self.get_batch(input_names)
        if batch_addresses is None or len(batch_addresses) == 0:
            return False
        if len(batch_addresses) != count or not all(map(int, batch_addresses)):
            raise InputError(f"get_batch: expected an address for each of {input_names}, got {batch_addresses}")
        (ctypes.c_void_p * count).from_address(addresses)[:] = [int(address) for address in batch_addresses]
        return True

    def _read_cache(self, length_address: int) -> int:
        cache = self.read_calibration_cache()
        if cache is None or not (cache_data := bytes(memoryview(cache))):
            return 0
        self.__retained_caches.append(cache_data)
        ctypes.c_size_t.from_address(length_address).value = len(cache_data)
        return int(np.frombuffer(cache_data, np.uint8).ctypes.data)

    def _write_cache(self, data: int, length: int) -> None:
        # TensorRT treats an exception in get_batch as the end of the data. Do not cache the incomplete result.
        if not has_pending_exception():
            self.write_calibration_cache(ctypes.string_at(data, length))

    def _get_algorithm(self) -> int:
        return int(self.__algorithm)


class Int8EntropyCalibrator2(Int8Calibrator):
    """An entropy calibrator, which minimizes information loss and clips outliers. Suited to convolutional networks."""


class Int8EntropyCalibrator(Int8Calibrator):
    """The original entropy calibrator."""

    def get_algorithm(self) -> CalibrationAlgoType:
        """Return `ENTROPY_CALIBRATION`."""
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class Int8MinMaxCalibrator(Int8Calibrator):
    """A calibrator whose ranges span all observed values. Suited to transformers."""

    def get_algorithm(self) -> CalibrationAlgoType:
        """Return `MINMAX_CALIBRATION`."""
        return CalibrationAlgoType.MINMAX_CALIBRATION
