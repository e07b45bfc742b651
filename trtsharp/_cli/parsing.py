"""Parsers for the shapes, ranges and sizes in option values."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable

from trtsharp import InputError
from trtsharp._common.constants import Shape

_NUMBER = "-?[0-9]{1,19}"
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+) *(?:([KMG])(?:i?B)?|(B))?", re.IGNORECASE)
_LAYER_TYPES = re.compile(r"""(?P<quote>['"]?)(?P<name>.+)(?P=quote):(?P<types>\w+(?:\+\w+)*)""")


def _compile_item_pattern(separators: str) -> re.Pattern[str]:
    """Match a name and its numbers. A name may contain colons, as in TensorFlow, and commas if it is quoted."""
    numbers = rf"{_NUMBER}(?:\s*[{separators}]\s*{_NUMBER})*"
    return re.compile(
        rf"""\s*(?:'(?P<single>[^']+)'|"(?P<double>[^"]+)"|(?P<bare>[^,;]+?))\s*[:=]\s*"""
        rf"(?P<numbers>{numbers}|\(\s*{numbers}[\s,]*\)|\[\s*{numbers}[\s,]*\]|scalar)(?:\s*[,;]\s*|\s+|\Z)"
    )


_SHAPE_ITEM, _DIMENSION_ITEM = _compile_item_pattern("xX\N{MULTIPLICATION SIGN}*,"), _compile_item_pattern(",:")


def parse_shapes(flag: str, texts: Iterable[str] | None) -> dict[str, Shape]:
    """Parse trtexec's `a:1x3x8,'b:0':1x8`."""
    return _parse_items(flag, texts, _SHAPE_ITEM, "NAME:1x3x224x224, with commas between inputs")


def parse_dims(texts: Iterable[str] | None) -> dict[str, int | Shape]:
    """Parse `batch=1,8,32` and `batch=8`."""
    items = _parse_items("--dims", texts, _DIMENSION_ITEM, "NAME=MIN,OPT,MAX or NAME=SIZE")
    return {name: sizes[0] if len(sizes) == 1 else sizes for name, sizes in items.items()}


def _parse_items(flag: str, texts: Iterable[str] | None, pattern: re.Pattern[str], syntax: str) -> dict[str, Shape]:
    items: dict[str, Shape] = {}
    for text in texts or ():
        position = 0
        while position < len(text) or not position:
            if not (item := pattern.match(text, position)):
                raise InputError(f"{flag}: cannot parse {text[position:]!r}; expected {syntax}")
            name = item["single"] or item["double"] or item["bare"]
            if name in items:
                raise InputError(f"{flag} specifies {name!r} twice")
            items[name] = tuple(map(int, re.findall(_NUMBER, item["numbers"])))
            position = item.end()
    return items


def parse_workspace_size(text: str) -> int:
    """Parse `2G`, or trtexec's `workspace:2048`, as bytes. A bare number is in MiB, as it is for trtexec."""
    pools = [entry.strip().rpartition(":") for entry in text.split(",")]
    for pool, _, _ in pools:
        if pool.lower() not in ("", "workspace"):
            raise InputError(f"--memPoolSize: only the workspace pool is supported, got {pool!r}")
    if len(pools) > 1 or not (size := _SIZE.fullmatch(pools[0][2].strip())):
        raise InputError(f"cannot parse the workspace size {text!r}; expected one size, such as 512M or 1.5G")
    return int(float(size[1]) * 1024 ** "BKMG".index((size[2] or size[3] or "M").upper()))


def parse_layer_types(flag: str, texts: Iterable[str] | None) -> list[tuple[str, str]]:
    """Parse trtexec's `name:fp32,other*:fp32+fp16` as pairs of a name and one type."""
    pairs = []
    for entry in (entry.strip() for text in texts or () for entry in text.split(",")):
        if not (match := _LAYER_TYPES.fullmatch(entry)):
            raise InputError(f"{flag}: cannot parse {entry!r}; expected NAME:fp32, with commas between layers")
        pairs += [(match["name"], type_name) for type_name in match["types"].lower().split("+")]
    return pairs


def convert_to_glob(name: str) -> str:
    """Return the fnmatch pattern for a layer name of trtexec's, in which only `*` is a wildcard."""
    return "*".join(map(glob.escape, name.split("*")))


def parse_choice(flag: str, text: str | None, choices: dict[str, bool]) -> bool:
    """Return `choices[text]`, ignoring case, or False if `text` is None."""
    if text is not None and text.lower() not in choices:
        raise InputError(f"{flag}: expected {' or '.join(choices)}, got {text!r}")
    return text is not None and choices[text.lower()]
