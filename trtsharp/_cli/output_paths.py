"""Validation of a command's output paths, before it builds or runs anything."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from trtsharp import InputError
from trtsharp._common.files import open_file, to_absolute_path
from trtsharp._formats import detection


def _read_header(path: Path) -> bytes:
    with open_file(path) as file:
        return file.read(detection.HEAD_SIZE)


def _is_array_file(path: Path) -> bool:
    """A PyTorch checkpoint is a zip archive too."""
    if not zipfile.is_zipfile(path):
        return _read_header(path).startswith(b"\x93NUMPY")
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


_FILE_TYPE_CHECKS: dict[str, Callable[[Path], object]] = {
    "a plan": lambda path: detection.looks_like_plan(_read_header(path)),
    "an array file": _is_array_file,
    "an HTML file": lambda path: re.match(rb"(?i)<!doctype html", _read_header(path)),
    # The format is undocumented, so this only excludes known formats. TensorRT validates the content.
    "a timing cache": lambda path: (
        not (detection.is_onnx_file(path) or detection.describe_other_format(_read_header(path)))
    ),
}


def validate_output_path(text: str, file_type: str, used_paths: Iterable[Path]) -> Path:
    """Return a writable path that is not in `used_paths`. An existing file must be empty or of `file_type`."""
    path = to_absolute_path(text)
    if text == "-" or text.endswith("/") or (path.exists() and not path.is_file()):
        raise InputError(f"cannot write {file_type} to {text!r}; expected a regular file, not a directory or a device")
    for used_path in used_paths:
        if path.resolve() == used_path.resolve() or (path.exists() and used_path.exists() and path.samefile(used_path)):
            raise InputError(f"writing {text!r} would overwrite {str(used_path)!r}, which this command uses")
    directory = path.resolve().parent
    if not directory.is_dir():
        raise InputError(f"cannot write {text!r}: there is no directory {str(directory)!r}")
    if not os.access(directory, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"cannot write {text!r}: permission denied")
    if path.exists() and path.stat().st_size and not _FILE_TYPE_CHECKS[file_type](path):
        raise InputError(f"{text!r} exists and is not {file_type}; choose another name, or remove it first")
    return path
