"""Detects plans, ONNX models and commonly confused formats from their first bytes."""

from __future__ import annotations

import re
import struct
from pathlib import Path
from typing import NamedTuple

from trtsharp._common.errors import Message, Parameter
from trtsharp._common.files import open_file

HEAD_SIZE = 64
"""The number of leading bytes that these functions need."""

_PLAN_HEADER = struct.Struct("<4s12xQBBBx")
PLAN_HEADER_SIZE = _PLAN_HEADER.size

# NVIDIA does not document the header, so it is trusted only where its fields are plausible.
_PLAUSIBLE_MAJORS = {b"ftrt": range(8, 32), b"vtrt": range(1, 8)}
_MAX_PLAUSIBLE_PLAN_BYTES = 1 << 40

_OTHER_FORMATS = {
    rb"version https://git-lfs": "a Git LFS pointer (`git lfs pull` fetches the real file)",
    rb"PK\x03\x04": "a zip archive, such as a PyTorch or Keras checkpoint (export the model to ONNX)",
    rb"\x80[\x02-\x05]": "a pickle, such as a PyTorch checkpoint (export the model to ONNX)",
    rb'.{4}\x00{4}\{"': "a safetensors file, which holds weights and no graph (export the model to ONNX)",
    rb"\x89HDF": "an HDF5 file, such as a Keras model (export the model to ONNX)",
    rb"\x93NUMPY": "a NumPy array",
    rb"GGUF": "a GGUF file (export the model to ONNX)",
    rb".{4}TFL3": "a TensorFlow Lite model (convert it to ONNX)",
    rb".{4}ORTM": "in ONNX Runtime's own format (use the ONNX model that it was made from)",
    rb"\x1f\x8b": "a gzip archive (unpack it)",
    rb"\x7fELF": Message("a program or a shared library (plugin libraries go in ", Parameter("plugins="), ")"),
    rb"\s*<(?i:!doctype|html)": "a web page (download the file itself)",
    rb"[\t\n\r -~]{8,}\Z": "text",
}


class PlanHeader(NamedTuple):
    """The fields of a plan's header."""

    is_rtx: bool
    length: int
    version: tuple[int, int, int]


def has_plan_magic(head: bytes) -> bool:
    """Whether these are the first bytes of a plan, which may be truncated."""
    return head[:4] in _PLAUSIBLE_MAJORS


def read_plan_header(head: bytes) -> PlanHeader | None:
    """Return the header at the start of `head`, or None if its layout is unknown."""
    if len(head) < PLAN_HEADER_SIZE:
        return None
    magic, length, major, minor, patch = _PLAN_HEADER.unpack_from(head)
    if major in _PLAUSIBLE_MAJORS.get(magic, ()) and PLAN_HEADER_SIZE <= length < _MAX_PLAUSIBLE_PLAN_BYTES:
        return PlanHeader(magic == b"vtrt", length, (major, minor, patch))
    return None


def read_metadata_length(head: bytes) -> int | None:
    """Return the length, under 16 MiB, of the JSON object that Ultralytics puts before a plan, or None."""
    return int.from_bytes(head[:4], "little") if head[3:5] == b"\x00{" else None


def looks_like_plan(head: bytes) -> bool:
    """Whether `head` starts a plan, with or without metadata."""
    return has_plan_magic(head) or read_metadata_length(head) is not None


def looks_like_onnx(head: bytes) -> bool:
    """Whether `head` starts with a ModelProto's first field, a small `ir_version`."""
    return len(head) >= 2 and head[0] == 0x08 and 0 < head[1] < 0x40 and not looks_like_plan(head)


def is_onnx_file(path: Path) -> bool:
    """Whether to read a file as ONNX and not as a plan."""
    with open_file(path) as file:
        head = file.read(HEAD_SIZE)
    # The suffix only chooses the wording of the error for a file that is neither.
    return looks_like_onnx(head) or (path.suffix.lower() == ".onnx" and not looks_like_plan(head))


def describe_other_format(head: bytes) -> str | None:
    """Return the completion of "the file is ..." for a known format that is neither a plan nor ONNX."""
    for pattern, description in _OTHER_FORMATS.items():
        if re.match(pattern, head, re.DOTALL):
            return description
    return None
