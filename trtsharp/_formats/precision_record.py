"""The record of a reduced-precision build, which a plan stores as its engine's name.

An example is `trtsharp-precision/1 fp16 outputs=3 finite=5`: the format's version, the precision, the number of
outputs, and a hexadecimal mask whose bit i is set if the i-th of the sorted output names was finite in FP32.
Saved plans contain this format, so a change to it needs a new version number.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

_PATTERN = re.compile(r"trtsharp-precision/1 (fp16|bf16) outputs=([0-9]{1,9}) finite=([0-9a-f]+)")
# TensorRT limits a network's name to 4,095 bytes, and a hexadecimal digit holds four outputs.
_MAX_RECORDED_OUTPUTS = 16_000


class PrecisionRecord(NamedTuple):
    """An engine's precision, and the names of the outputs that were finite in the FP32 reference."""

    precision: str
    finite_outputs: frozenset[str]


def format_precision_record(precision: str, is_finite_by_output: Mapping[str, bool]) -> str:
    """Return the network name for an "fp16" or "bf16" build. `is_finite_by_output` has every output of the network."""
    names = sorted(is_finite_by_output)[:_MAX_RECORDED_OUTPUTS]
    mask = sum(1 << index for index, name in enumerate(names) if is_finite_by_output[name])
    return f"trtsharp-precision/1 {precision} outputs={len(is_finite_by_output)} finite={mask:x}"


def parse_precision_record(engine_name: str, output_names: Collection[str]) -> PrecisionRecord | None:
    """Return the record in `engine_name`, or None if it is not a record for this number of outputs."""
    match = _PATTERN.fullmatch(engine_name)
    if match is None or int(match[2]) != len(output_names):
        return None
    mask = int(match[3], 16)
    finite_outputs = frozenset(name for index, name in enumerate(sorted(output_names)) if mask >> index & 1)
    return PrecisionRecord(match[1], finite_outputs)
