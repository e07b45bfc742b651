"""Formats names, shapes, sizes and durations for display."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping, Sequence

from trtsharp._common.errors import escape_control_characters


def format_line(value: object) -> str:
    """Return `value` as one line of text, with every non-printable character escaped."""
    return escape_control_characters(str(value), keep="")


def format_names(names: Iterable[str]) -> str:
    """Return `names` quoted and separated by commas."""
    return ", ".join(map(repr, names)) or "none"


def format_shape(shape: Sequence[object] | None) -> str:
    """Return a shape as `1 x 3 x height`, with ? for a dimension that has neither size nor name."""
    if shape is None:
        return "unknown"
    return " x ".join("?" if size in (None, -1) else str(size) for size in shape) or "scalar"


def format_size(size: float) -> str:
    """Format a byte count in the largest binary unit that does not exceed it."""
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >= 2**power:
            return f"{size / 2**power:.1f} {unit}"
    return f"{size} B"


def format_duration(milliseconds: float) -> str:
    """Format a duration with four decimals below 1 ms, three below 10 ms, and otherwise two."""
    return f"{milliseconds:,.{4 if milliseconds < 1 else 3 if milliseconds < 10 else 2}f} ms"


def format_range_flags(dims: Mapping[str, Sequence[int]], shapes: Mapping[str, Sequence[Sequence[int]]]) -> str:
    """Return the shell-quoted flags that specify these ranges."""
    argv = []
    for name, sizes in dims.items():
        argv += ["--dims", f"{_quote_name(name)}={','.join(map(str, sizes))}"]
    for index, flag in enumerate(("--minShapes", "--optShapes", "--maxShapes") if shapes else ()):
        items = (f"{_quote_name(name)}:{'x'.join(map(str, bounds[index]))}" for name, bounds in shapes.items())
        argv += [flag, ",".join(items)]
    return shlex.join(argv)


def _quote_name(name: str) -> str:
    return f'"{name}"' if set(name) & set(",;:=") or name != name.strip() else name
