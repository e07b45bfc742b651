"""Access to C arrays by address."""

from __future__ import annotations

import ctypes
import mmap
import os
from itertools import chain

from trtsharp._common.errors import InputError


def check_readable(address: int, size: int, description: str) -> None:
    """Raise `InputError` unless the range is readable. `write` probes each page: it returns EFAULT and cannot crash."""
    if not size:
        return
    read_fd, write_fd = os.pipe()
    try:
        for probe_address in chain(range(address, address + size, mmap.PAGESIZE), [address + size - 1]):
            os.write(write_fd, (ctypes.c_char * 1).from_address(probe_address))
            os.read(read_fd, 1)
    except OSError as error:
        raise InputError(
            f"the {size} bytes of {description} at {address:#x} are not all readable host memory"
        ) from error
    finally:
        os.close(read_fd)
        os.close(write_fd)


def read_integers(address: int, count: int, wide: bool) -> list[int]:
    """Copy an array of 64-bit or 32-bit integers."""
    if count <= 0:
        return []
    return list(((ctypes.c_int64 if wide else ctypes.c_int32) * count).from_address(address))


def read_strings(address: int, count: int) -> list[str]:
    """Copy an array of C strings."""
    if count <= 0:
        return []
    return [(string or b"").decode("utf-8", "replace") for string in (ctypes.c_char_p * count).from_address(address)]
