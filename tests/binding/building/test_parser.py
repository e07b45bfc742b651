"""The ONNX parser, on a real library."""

import gc

import numpy as np
import onnx
import pytest

import trtsharp as trt
from tests.support import dense

UNSUPPORTED_MODEL = onnx.parser.parse_model(
    """<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) {
        a = Relu(x)  b = Frobnicate(a)  y = Relu(b) }"""
)
UNSUPPORTED_MODEL.graph.node[1].name = "unsupported node"


@pytest.fixture
def network(builder):
    return builder.create_network()


@pytest.fixture
def parser(network):
    return trt.OnnxParser(network)


@pytest.mark.parametrize("from_file", [False, True])
def test_parse_error_names_node_and_operator(parser, tmp_path, from_file):
    onnx.save(UNSUPPORTED_MODEL, tmp_path / "m.onnx")
    with pytest.raises(trt.ParseError, match=r"node 1 \('unsupported node' Frobnicate\)"):
        parser.parse_from_file(tmp_path / "m.onnx") if from_file else parser.parse(
            UNSUPPORTED_MODEL.SerializeToString()
        )
    error = parser.get_error(0)
    parser.close()
    assert (error.node(), error.node_name(), error.node_operator()) == (1, "unsupported node", "Frobnicate")


def test_try_parse_failure_records_errors_until_cleared(parser):
    assert not parser.try_parse(UNSUPPORTED_MODEL.SerializeToString())
    assert any("Frobnicate" in str(parser.get_error(index)) for index in range(parser.num_errors))
    parser.clear_errors()
    assert parser.num_errors == 0


@pytest.mark.parametrize(
    ("data", "message"), [(b"", "is empty"), (b"\xff" * 64, "cannot import"), (bytes(8), "not a valid ONNX")]
)
def test_parse_invalid_data_raises_parse_error(parser, data, message):
    with pytest.raises(trt.ParseError, match=message):
        parser.parse(data)


@pytest.mark.parametrize("data", [b"\xff" * 64, b"x" * 99, b"\0" * 8])
def test_supports_model_invalid_data_returns_false(parser, data):
    assert parser.supports_model(data) == (False, [])


def test_parse_missing_file_raises_and_leaves_parser_usable(parser, network, tmp_path):
    with pytest.raises(trt.ParseError, match=r"absent\.onnx.*No such file"):
        parser.parse_from_file(tmp_path / "absent.onnx")
    parser.parse(dense.create_model())
    assert network.get_input(0).shape == (-1, dense.WIDTH)


def test_parse_second_model_raises_input_error(parser):
    parser.parse(dense.create_model())
    with pytest.raises(trt.InputError, match="has already read a model"):
        parser.parse(dense.create_model())


def test_parsed_weights_outlive_parser_and_model_bytes(builder):
    network, config = dense.prepare_build(builder)
    gc.collect()
    plan = bytes(builder.build_serialized_network(network, config))
    assert len(plan) > dense.WEIGHTS["w"].nbytes
    constants = [layer.weights for layer in network if isinstance(layer, trt.ConstantLayer)]
    assert any(np.array_equal(weights, dense.WEIGHTS["w"].ravel()) for weights in constants)


def test_supports_model_partitions_around_unsupported_node(parser):
    assert (parser.supports_operator("Relu"), parser.supports_operator("Frobnicate")) == (True, False)
    supported, subgraphs = parser.supports_model(UNSUPPORTED_MODEL.SerializeToString())
    assert not supported
    assert [0] in [nodes for nodes, _ in subgraphs] and not any(1 in nodes for nodes, _ in subgraphs), subgraphs


def test_supports_model_v2_supported_model_has_one_subgraph(parser):
    assert parser.supports_model_v2(dense.create_model())
    assert (parser.num_subgraphs, parser.get_subgraph_nodes(0), parser.is_subgraph_supported(0)) == (
        1,
        [0, 1, 2, 3],
        True,
    )


@pytest.mark.requires("not line_8")
def test_load_initializer_copies_array(parser, network):
    with pytest.raises(trt.InputError, match="load_model_proto first"):
        parser.parse_model_proto()
    parser.load_model_proto(dense.create_model())
    expected = dense.make_weights(1)["w"]
    argument = expected.copy()
    parser.load_initializer("w", argument)
    argument.fill(0)
    parser.parse_model_proto()
    constants = [layer.weights for layer in network if isinstance(layer, trt.ConstantLayer)]
    assert any(np.array_equal(weights, expected.ravel()) for weights in constants)


@pytest.mark.requires("line_8")
def test_load_model_proto_on_line_8_is_unsupported(parser):
    assert "it is in TensorRT 10" in parser.try_load_model_proto(dense.create_model()).diagnostic


def test_load_initializer_unreadable_address_raises(parser):
    with pytest.raises(trt.NotSupportedError if parser.line == 8 else trt.InputError, match=r"load_model|not all read"):
        parser.load_model_proto(dense.create_model())
        parser.load_initializer("w", 4096, 64 * 64 * 4)


@pytest.mark.parametrize(("name", "size"), [("w", 3), ("w", 64 * 65), ("absent", 64 * 64)])
def test_load_initializer_with_wrong_name_or_size_raises(parser, name, size):
    with pytest.raises(trt.NotSupportedError if parser.line == 8 else (trt.InputError, trt.ParseError)):
        parser.load_model_proto(dense.create_model())
        parser.load_initializer(name, np.zeros(size, np.float32))
        parser.parse_model_proto()
