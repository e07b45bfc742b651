import json
import os
import pickle
import struct
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtsharp._common.errors import InputError, PlanError
from trtsharp._formats.plan import Plan

# The first 28 bytes of a 283,284-byte plan that TensorRT-RTX 1.6.1 built.
RTX_PLAN = bytes.fromhex("76747274 00000000 02000000 00000000 94520400 00000000 01060178").ljust(283_284, b"\7")


def create_plan(size=200):
    return struct.pack("<4s12xQ4B", b"ftrt", size, 8, 6, 0, 12).ljust(size, b"\1")


def prepend_metadata(text, plan=RTX_PLAN):
    return len(text).to_bytes(4, "little") + text + plan


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.engine").write_bytes(RTX_PLAN)
    return tmp_path / "model.engine"


def test_plan_with_known_header_reports_library():
    assert (Plan(RTX_PLAN).version, Plan(RTX_PLAN).built_by) == ((1, 6, 1), "TensorRT-RTX 1.6.1")
    assert (Plan(create_plan()).version, Plan(create_plan()).built_by) == ((8, 6, 0), "TensorRT 8.6.0")


@pytest.mark.parametrize("data", [b"ptrt" + bytes(60), b"ftrt" + b"\xff" * 60])
def test_plan_with_unknown_header_has_no_version(data):
    assert (Plan(data).version, bytes(Plan(data)), Plan(data).metadata) == (None, data, {})


@pytest.mark.parametrize("padding", [0, 0x0108 - 40, 70_000])
def test_plan_with_ultralytics_metadata_round_trips(path, padding):
    metadata = {"names": {"0": "café"}, "pad": "x" * padding}
    content = prepend_metadata(json.dumps(metadata).encode())
    path.write_bytes(content)
    plan = Plan.read(str(path))
    assert (plan.metadata, bytes(plan), len(plan)) == (metadata, RTX_PLAN, len(RTX_PLAN))
    plan.save(path)
    assert path.read_bytes() == content
    assert pickle.loads(pickle.dumps(plan)).metadata == metadata


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (RTX_PLAN[:1000], "truncated: it has 1,000 of the plan's 283,284 bytes"),
        (RTX_PLAN[:10], "truncated"),
        (prepend_metadata(b'{"a": 1}', b""), "truncated"),
        (prepend_metadata(b'{"a": 1}')[:-1], "truncated"),
        (prepend_metadata(b'{"a": '), "not valid JSON"),
        (prepend_metadata(b'{"a":' * 100_000), "not valid JSON"),
        (b"\x08\x08\x12\x07pytorch" + bytes(40), "an ONNX model, not a plan"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "web page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_invalid_file_raises_with_path_and_cause(path, data, message):
    path.write_bytes(data)
    with pytest.raises(PlanError, match=message) as caught:
        Plan.read(path)
    assert "model.engine" in str(caught.value)


def test_read_non_regular_file_raises_input_error(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in (("absent", "No such file"), (".", "a directory"), ("pipe", "a pipe")):
        with pytest.raises(InputError, match=message):
            Plan.read(tmp_path / name)


@pytest.mark.parametrize("content", [b"", create_plan(len(RTX_PLAN))], ids=["truncated", "overwritten"])
def test_read_plan_after_file_changes_keeps_content(path, content):
    plan = Plan.read(path)
    path.write_bytes(content)
    assert bytes(plan) == RTX_PLAN


def test_open_plan_survives_replacement_and_raises_after_overwrite(path):
    plan = Plan.open(path)
    plan.save(path)
    Plan(create_plan()).save(path)
    assert bytes(plan) == RTX_PLAN
    plan = Plan.open(path)
    path.write_bytes(b"")
    with pytest.raises(PlanError, match="overwritten"):
        bytes(plan)


def test_plan_from_mutable_buffer_copies_it():
    data = bytearray(RTX_PLAN)
    plan = Plan(data)
    data[100] = 0
    assert bytes(plan) == RTX_PLAN


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_save_failure_leaves_only_original_file(path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        Plan(create_plan()).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == RTX_PLAN


def test_save_through_symlink_keeps_link_and_permissions(path):
    path.chmod(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    Plan(create_plan()).save(link)
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, create_plan(), 0o640)


@pytest.mark.parametrize("opener", [Plan.read, Plan.open])
def test_view_of_large_file_allocates_one_copy(path, opener):
    size = 20_000_000
    path.write_bytes(prepend_metadata(b"{}", create_plan(size)))
    tracemalloc.start()
    try:
        assert len(opener(path).view()) == size
        assert tracemalloc.get_traced_memory()[1] < 1.05 * size
    finally:
        tracemalloc.stop()


HEADERS = st.builds(
    struct.Struct("<4s12xQ4s").pack,
    st.sampled_from([b"ftrt", b"vtrt"]),
    st.integers(0, 100) | st.integers(0, 2**64 - 1),
    st.sampled_from([b"\1\6\1\0", b"\x0a\x10\1\0"]) | st.binary(min_size=4, max_size=4),
)
PREFIXES = st.builds(
    lambda length, text: length.to_bytes(4, "little") + text,
    st.integers(0, 20) | st.integers(0, 2**24) | st.integers(0, 2**32 - 1),
    st.sampled_from([b"{}", b'{"a": 1}', b"{\xff"]),
)


@given(st.just(b"") | PREFIXES, HEADERS | st.binary(max_size=30), st.binary(max_size=80))
def test_plan_from_arbitrary_bytes_succeeds_or_raises_without_large_allocation(prefix, header, body):
    data = prefix + header + body
    tracemalloc.start()
    try:
        assert data.endswith(bytes(Plan(data)))
    except PlanError as error:
        assert str(error).startswith("the data")
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1_000_000
