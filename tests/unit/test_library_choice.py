"""Selection of the installed library that builds a model or loads a plan."""

import struct
from typing import NamedTuple

import pytest

from trtsharp._common.errors import NotSupportedError, PlanError
from trtsharp._cuda.device import Device
from trtsharp._ffi.abi_tables import find_table
from trtsharp._formats.plan import Plan
from trtsharp._loader import selection


class FakeLibrary(NamedTuple):
    flavor: str
    version: tuple
    line: int
    path: str = "/opt/tensorrt"

    def _get_table(self):
        return find_table(self.flavor == "rtx", self.version)


LEAN = FakeLibrary("lean", (11, 4, 0), 11)
FULL = FakeLibrary("full", (10, 16, 1), 10)
RTX = FakeLibrary("rtx", (1, 6, 1), 11)
OLD = FakeLibrary("full", (8, 6, 0), 8)


def create_plan(magic, *version):
    return Plan(struct.pack("<4s12xQ4B", magic, 28, *version, 0))


@pytest.fixture(autouse=True)
def installed_libraries(monkeypatch):
    monkeypatch.setattr(selection, "libraries", lambda: [LEAN, FULL, RTX, OLD])
    monkeypatch.setattr(selection, "load_library", lambda which: which or LEAN)


def test_building_library_is_first_with_builder():
    assert [selection.load_building_library(choice, None) for choice in (None, 11, OLD)] == [FULL, RTX, OLD]
    with pytest.raises(NotSupportedError, match="lean runtime"):
        selection.load_building_library(LEAN, None)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ((b"ftrt", 8, 6, 0), OLD),
        ((b"ftrt", 8, 6, 1), OLD),
        ((b"ftrt", 10, 16, 1), FULL),
        ((b"vtrt", 1, 4, 0), RTX),
        ((b"\xfe\xfe??", 9, 9, 9), LEAN),
    ],
)
def test_library_for_plan_is_same_release_or_newer(header, expected):
    assert selection.load_library_for_plan(create_plan(*header), None, None) == expected


def test_library_for_plan_with_only_older_libraries_reports_both_versions():
    with pytest.raises(PlanError, match=r"built by TensorRT-RTX 1\.7\.1, and the loaded library is .*11, 4, 0"):
        selection.load_library_for_plan(create_plan(b"vtrt", 1, 7, 1), None, None)
    with pytest.raises(PlanError, match=r"built by TensorRT 10\.16\.1, and the loaded library is .*8, 6, 0"):
        selection.load_library_for_plan(create_plan(b"ftrt", 10, 16, 1), OLD, None)


@pytest.mark.parametrize(
    ("candidates", "compute_capability", "expected"),
    [
        ([RTX, FULL], (9, 0), FULL),
        ([RTX, FULL], (8, 7), FULL),
        ([RTX, FULL], (8, 9), RTX),
        ([RTX, OLD, FULL], (10, 0), FULL),
        ([OLD, RTX], (12, 0), RTX),
        ([OLD, RTX], (13, 0), RTX),
        ([FULL, RTX, OLD], (7, 0), OLD),
        ([LEAN, RTX, OLD], (10, 0), RTX),
    ],
)
def test_building_library_with_a_device_prefers_one_that_supports_it(
    monkeypatch, candidates, compute_capability, expected
):
    monkeypatch.setattr(selection, "libraries", lambda: candidates)
    assert selection.load_building_library(None, Device(0, "a GPU", compute_capability, "", 0)) == expected
