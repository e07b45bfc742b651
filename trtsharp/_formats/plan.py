"""`Plan`: a serialized engine, with its header and its metadata."""

from __future__ import annotations

import copy
import json
import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from trtsharp._common.errors import InputError, Message, Parameter, PlanError
from trtsharp._common.files import Buffer, FileSignature, PathLike, open_file, to_absolute_path, write_atomically
from trtsharp._formats import detection


class _OpenFile:
    """A file's content, read on demand.

    The open descriptor outlives a rename or a removal. Reading, unlike mapping, cannot raise SIGBUS when the file
    is truncated, and costs the same one copy.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = open_file(path)
        weakref.finalize(self, self._file.close)
        self._signature = FileSignature.from_file(self._file.fileno())

    def __len__(self) -> int:
        return self._signature.size

    def __getitem__(self, span: slice) -> memoryview:
        start, stop, _ = span.indices(len(self))
        # NumPy requests huge pages, which fill several times as fast as a bytearray's.
        content = np.empty(max(stop - start, 0), np.uint8).data
        filled = 0
        while filled < len(content) and (count := os.preadv(self._file.fileno(), [content[filled:]], start + filled)):
            filled += count
        current = FileSignature.from_file(self._file.fileno())
        is_modified = (current.size, current.modified_ns) != (self._signature.size, self._signature.modified_ns)
        if filled < len(content) or is_modified:
            raise PlanError(f"{str(self._path)!r} was overwritten after it was opened; load it again")
        return content.toreadonly()


class Plan:
    """A serialized TensorRT engine. It never changes, and needs neither a GPU nor TensorRT.

    `Plan(data)` takes the content of a plan file. `bytes(plan)` and `len(plan)` are those of what TensorRT
    deserializes, without the metadata.
    """

    def __init__(self, data: Buffer) -> None:
        if not isinstance(data, bytes):
            try:
                data = memoryview(data).tobytes()
            except TypeError:
                raise InputError(f"Plan() takes bytes, not {type(data).__name__}; Plan.read takes a path") from None
        self._initialize(memoryview(data), "the data")

    @classmethod
    def read(cls, path: PathLike) -> Plan:
        """Read a plan file into memory. An empty file, a truncated one or one of another format raises `PlanError`."""
        plan = cls.open(path)
        plan._content = plan._content[:]
        return plan

    @classmethod
    def open(cls, path: PathLike) -> Plan:
        """Like `read`, but leave the engine on disk until it is needed.

        The file may be replaced or removed meanwhile. If it is overwritten in place, using the plan raises `PlanError`.
        """
        path = to_absolute_path(path)
        plan = cls.__new__(cls)
        plan._initialize(_OpenFile(path), repr(str(path)))
        return plan

    def _initialize(self, content: memoryview | _OpenFile, label: str) -> None:
        self._content = content
        self._metadata, self._start = _read_metadata(content, label)
        self._header = _check_header(bytes(content[self._start : self._start + detection.HEAD_SIZE]), len(self), label)

    @property
    def version(self) -> tuple[int, int, int] | None:
        """The major, minor and patch numbers of the TensorRT that built it, or None if the header is unknown."""
        return self._header.version if self._header else None

    @property
    def is_rtx(self) -> bool:
        """Whether TensorRT-RTX built it, according to the header."""
        return self._header is not None and self._header.is_rtx

    @property
    def built_by(self) -> str | None:
        """The library that built it, as in "TensorRT-RTX 1.6.1", or None if the header is unknown."""
        if self.version is None:
            return None
        return f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {'.'.join(map(str, self.version))}"

    @property
    def metadata(self) -> dict[str, Any]:
        """The JSON object that Ultralytics puts before a plan, else `{}`."""
        return copy.deepcopy(self._metadata)

    def view(self) -> memoryview:
        """The same as `bytes(plan)`, read-only and without the copy."""
        return self._content[self._start :]

    def save(self, path: PathLike) -> None:
        """Write the plan with its metadata. The file is replaced atomically."""
        write_atomically(to_absolute_path(path), [self._content[:]])

    def __bytes__(self) -> bytes:
        return self.view().tobytes()

    def __len__(self) -> int:
        return len(self._content) - self._start

    def __reduce__(self) -> tuple[type[Plan], tuple[bytes]]:
        return Plan, (self._content[:].tobytes(),)

    def __repr__(self) -> str:
        return f"<Plan of {len(self):,} bytes, built by {self.built_by or 'an unknown TensorRT'}>"


def _read_metadata(content: memoryview | _OpenFile, label: str) -> tuple[dict[str, Any], int]:
    """Return the metadata, and the offset of the engine after it."""
    length = detection.read_metadata_length(bytes(content[: detection.HEAD_SIZE]))
    if length is None:
        return {}, 0
    end = 4 + length
    if end >= len(content):
        raise PlanError(f"{label} is truncated: it ends before the plan that should follow its metadata; copy it again")
    try:
        return json.loads(bytes(content[4:end])), end
    except (ValueError, RecursionError) as error:
        raise PlanError(f"{label} starts with metadata that is not valid JSON ({error}); export it again") from error


def _check_header(head: bytes, size: int, label: str) -> detection.PlanHeader | None:
    """Return the plan's header, if its layout is known. Raise `PlanError` if the data cannot be a complete plan."""
    if size == 0:
        raise PlanError(f"{label} is empty; build or copy it again")
    header = detection.read_plan_header(head)
    if header is not None and size < header.length:
        raise PlanError(f"{label} is truncated: it has {size:,} of the plan's {header.length:,} bytes; copy it again")
    if not detection.has_plan_magic(head):
        if detection.looks_like_onnx(head):
            functions = Parameter("trtsharp.build or trtsharp.load")
            raise PlanError(Message(f"{label} is an ONNX model, not a plan; pass it to ", functions))
        if description := detection.describe_other_format(head):
            raise PlanError(Message(f"{label} is not a TensorRT plan: it is ", description))
    if size < detection.PLAN_HEADER_SIZE:
        raise PlanError(f"{label} is truncated: {size} bytes are too few for a plan's header; copy it again")
    return header
