"""The stored format of an engine's precision record."""

import pytest

from trtsharp._formats.precision_record import format_precision_record, parse_precision_record

VERSION_1_RECORD = "trtsharp-precision/1 bf16 outputs=3 finite=6"


def test_format_sets_one_bit_per_finite_output_in_sorted_order():
    assert format_precision_record("bf16", {"scores": True, "bias": False, "boxes": True}) == VERSION_1_RECORD


def test_parse_version_1_record_returns_precision_and_finite_outputs():
    assert parse_precision_record(VERSION_1_RECORD, ["boxes", "scores", "bias"]) == ("bf16", {"boxes", "scores"})


@pytest.mark.parametrize(
    "engine_name",
    [
        "",
        "Unnamed Network 0",
        "trtsharp-precision/2 fp16 outputs=1 finite=1",
        "trtsharp-precision/1 int8 outputs=1 finite=1",
        "trtsharp-precision/1 fp16 outputs=2 finite=1",
        "trtsharp-precision/1 fp16 outputs=1 finite=1 copy",
    ],
)
def test_parse_other_engine_name_returns_none(engine_name):
    assert parse_precision_record(engine_name, ["y"]) is None


@pytest.mark.parametrize(("output_count", "recorded_count"), [(900, 900), (20_000, 16_000)])
def test_record_of_many_long_names_fits_tensorrt_name_limit(output_count, recorded_count):
    names = [f"/decoder/present_key_values.{index:05}.attention.value" for index in range(output_count)]
    record = format_precision_record("fp16", dict.fromkeys(names, True))
    assert len(record.encode()) < 4096
    assert parse_precision_record(record, names).finite_outputs == set(names[:recorded_count])
