"""Selects the adapter for an ABI table. No other module imports a line's adapter."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from trtsharp._common.enums import ApiLine
from trtsharp._common.errors import InputError
from trtsharp._ffi.abi_tables import TABLES, AbiTable
from trtsharp.adapters import trt8, trt10, trt11
from trtsharp.adapters.adapter import Adapter
from trtsharp.adapters.capabilities import Capabilities

if TYPE_CHECKING:
    from trtsharp._loader.library import Library

_ADAPTERS = {8: trt8.Trt8Adapter, 10: trt10.Trt10Adapter, 11: trt11.Trt11Adapter}


def create_adapter(table: AbiTable, library: Library | None = None) -> Adapter:
    """Return a new adapter that calls a library through a table."""
    return _ADAPTERS[table.line](table, library)


def find_capable_tables(predicate: Callable[[Capabilities], bool]) -> int:
    """Return the mask of the ABI tables whose capabilities satisfy `predicate`."""
    return sum(table.bit for table in TABLES if predicate(create_adapter(table).capabilities))


def as_line(line: object) -> ApiLine:
    """Return the API line that a number names."""
    if line not in tuple(_ADAPTERS):
        raise InputError(f"{line!r} is not an API line that trtsharp knows: use 8, 10 or 11")
    return ApiLine(line)


@cache
def get_line_adapter(line: ApiLine | int) -> Adapter:
    """Return an adapter with no library, for callback objects: they can be created with no TensorRT installed."""
    return create_adapter([table for table in TABLES if table.line == as_line(line) and not table.rtx][-1])
