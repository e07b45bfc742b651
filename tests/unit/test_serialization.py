"""The bytes that a parser gets."""

import numpy as np
import onnx
import pytest

from tests.onnx_text import VECTORS, create_if, create_model
from trtsharp._formats.onnx.serialization import create_model_proto, serialize_model
from trtsharp._formats.onnx.source import read_source


@pytest.fixture
def model():
    """It has small and large weights in the main graph, in an attribute and in a branch."""
    large = np.arange(1001, dtype=np.float32)
    text = f"{VECTORS} {{ k = Constant<value = float {{0}}>() {create_if('y', 'a = Abs(x)', 'a')} }}"
    model = create_model(text, c=True, small=np.int8([1, 2, 3]), large=large, odd=np.ones(2001, np.int8))
    model.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(large + 1))
    model.graph.node[1].attribute[0].g.initializer.append(onnx.numpy_helper.from_array(large + 2, "inner"))
    return model


def test_serialize_model_round_trips_every_weight(model):
    source = read_source(model.SerializeToString())
    assert source.model.ByteSize() < 1000
    with serialize_model(source) as (data, path):
        assert (onnx.load_from_string(data), path) == (model, None)
    assert create_model_proto(source) == model


def test_serialize_model_past_the_protobuf_limit_spills_weights_until_the_block_ends(model, monkeypatch):
    source = read_source(model.SerializeToString())
    monkeypatch.setattr(onnx.checker, "MAXIMUM_PROTOBUF", 2000)
    with serialize_model(source) as (data, path):
        loaded = onnx.load_from_string(data)
        onnx.load_external_data_for_model(loaded, str(path.parent))
    assert len(data) < 2000 and not path.parent.exists()
    assert onnx.printer.to_text(loaded) == onnx.printer.to_text(model)
