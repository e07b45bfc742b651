"""Parsing of an inspector's JSON, in the format of each API line."""

import json

import pytest

import trtsharp as trt
from trtsharp._binding.runtime.layer_report import parse_layers


def create_report(tensor):
    source = {"Name": "x", "Location": "Device", "Dimensions": [-1, 3], **tensor}
    return json.dumps({"Layers": [{"Name": "conv", "LayerType": "CaskConvolution", "Inputs": [source], "Outputs": []}]})


@pytest.mark.parametrize(
    ("tensor", "dtype"),
    [
        ({"Format/Datatype": "Row major linear FP32"}, trt.float32),
        ({"Format/Datatype": "Channel major FP16 format where channel % 8 == 0"}, trt.float16),
        ({"Format/Datatype": "Thirty-two wide channel vectorized row major Int8 format"}, trt.int8),
        ({"Format/Datatype": "BFloat16"}, trt.bfloat16),
        ({"Format/Datatype": "N/A due to dynamic shapes"}, None),
        ({"Datatype": "Half", "Format": "Row major linear"}, trt.float16),
    ],
)
def test_parse_layers_reads_dtype_from_each_format(tensor, dtype):
    (layer,) = parse_layers(create_report(tensor))
    format_description = tensor.get("Format") or tensor["Format/Datatype"]
    source = trt.TensorRecord("x", (-1, 3), dtype, format_description, trt.TensorLocation.DEVICE)
    assert layer == trt.LayerRecord(0, "conv", "CaskConvolution", (source,))


def test_parse_layers_without_details_returns_only_names():
    assert parse_layers('{"Layers": ["a", "b"]}') == [trt.LayerRecord(0, "a"), trt.LayerRecord(1, "b")]


def test_parse_layers_accepts_control_character_in_metadata():
    (layer,) = parse_layers('{"Layers": [{"Name": "fused", "Metadata": "[a]\x1f[b]"}]}')
    assert layer.origin == "[a]\x1f[b]"


def test_parse_layers_with_invalid_json_raises():
    with pytest.raises(trt.TensorRtError, match="get_engine_information"):
        parse_layers("Layers:")
