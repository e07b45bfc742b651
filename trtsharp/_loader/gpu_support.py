"""The GPUs that each TensorRT release supports, according to NVIDIA's headers and support matrices."""

from __future__ import annotations

from collections.abc import Iterable

from trtsharp._common.errors import TensorRtError
from trtsharp._cuda.device import Device
from trtsharp._ffi.abi_tables import AbiTable, get_enum_values
from trtsharp._loader.library import Library

# The first release that needs each minimum compute capability, newest first.
_MIN_COMPUTE_CAPABILITIES = (((10, 5), (7, 5)), ((10, 0), (7, 0)), ((8, 0), (5, 0)))
_FIRST_BLACKWELL_RELEASE = (10, 8)
_BLACKWELL = (10, 0)
# A default TensorRT-RTX plan also targets every compute capability after this one.
_RTX_FORWARD_COMPATIBLE_AFTER = (12, 0)


def supports_compute_capability(table: AbiTable, capability: tuple[int, int]) -> bool:
    """Return whether the release of an ABI `table` supports GPUs of compute `capability`."""
    if table.rtx:
        is_listed = f"SM{capability[0]}{capability[1]}" in get_enum_values("ComputeCapability", table)
        return is_listed or capability > _RTX_FORWARD_COMPATIBLE_AFTER
    minimum = next(minimum for release, minimum in _MIN_COMPUTE_CAPABILITIES if table.version >= release)
    return capability >= minimum and (capability < _BLACKWELL or table.version >= _FIRST_BLACKWELL_RELEASE)


def supports_device(library: Library, device: Device) -> bool:
    """Return whether `library` supports `device`. It is loaded only if its file name and package lack its version."""
    return supports_compute_capability(library._get_table(), device.compute_capability)


def find_supporting_library(candidates: Iterable[Library], device: Device | None) -> Library | None:
    """Return the first of `candidates` that supports `device`, else the first, else None."""
    first = None
    for library in candidates:
        first = first or library
        try:
            if device is None or supports_device(library, device):
                return library
        except TensorRtError:
            continue  # It does not load. If no other supports the device, loading it again reports the cause.
    return first
