import numpy as np
import onnx
import pytest

from trtsharp._common.errors import InputError, ParseError
from trtsharp._formats.onnx.source import read_source


def create_model():
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[batch,4] x) => (float[batch,4] y) { y = MatMul(x, w) }'
    result = onnx.parser.parse_model(text)
    result.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype=np.float32), "w"))
    return result


@pytest.fixture
def path(tmp_path):
    onnx.save(create_model(), tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    return tmp_path / "m.onnx"


def test_read_source_reports_dimension_names_and_weight_files(path):
    source = read_source(path)
    assert (source.dimension_names, source.weight_files) == ({"x": ("batch", None)}, ["m.data"])


def test_read_source_with_any_prefix_reports_truncation():
    data = create_model().SerializeToString()
    for length in range(2, len(data)):
        with pytest.raises(ParseError, match="truncated"):
            read_source(data[:length])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"ftrt" + bytes(40), "a TensorRT plan"),
        (b"\x80\x02\x8a\x0a", "PyTorch checkpoint"),
        (b'\x50\0\0\0\0\0\0\0{"a"', "safetensors"),
        (b"hello, world\n", "it is text"),
        (b"\xff\xd8\xff\xe0", "not an ONNX model"),
    ],
)
def test_read_invalid_file_raises_with_path_and_cause(path, data, message):
    path.write_bytes(data)
    with pytest.raises(ParseError, match=f"m.onnx.*{message}"):
        read_source(path)


def test_read_source_over_protobuf_limit_raises_input_error(path):
    with path.open("r+b") as file:
        file.truncate(3 << 30)
    with pytest.raises(InputError, match="save_as_external_data"):
        read_source(path)


def test_read_source_with_truncated_or_missing_weights_names_the_file(path):
    with pytest.raises(ParseError, match="pass its path"):
        read_source(path.read_bytes())
    path.with_suffix(".data").write_bytes(bytes(10))
    with pytest.raises(ParseError, match=r"m\.data' is truncated"):
        read_source(path)
    path.with_suffix(".data").unlink()
    with pytest.raises(ParseError, match=r"m\.data', which is missing"):
        read_source(path)


@pytest.mark.parametrize("location", ["../m.data", "{directory}/m.data"])
def test_read_source_with_weights_outside_model_directory_raises_parse_error(path, location):
    edited = onnx.load(path, load_external_data=False)
    edited.graph.initializer[0].external_data[0].value = location.format(directory=path.parent)
    inner = path.parent / "inner" / "m.onnx"
    inner.parent.mkdir()
    inner.write_bytes(edited.SerializeToString())
    with pytest.raises(ParseError, match="only files in the model's directory"):
        read_source(inner)


def test_read_source_with_model_proto_suggests_serialization():
    with pytest.raises(InputError, match="SerializeToString"):
        read_source(create_model())
