"""From an `OnnxSource` to the bytes that a parser reads, or to a complete `ModelProto`."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

import onnx

from trtsharp._common.temporary_directories import create_temporary_directory
from trtsharp._formats.onnx.locations import set_location
from trtsharp._formats.onnx.source import OnnxSource
from trtsharp._formats.onnx.traversal import iterate_nodes, iterate_tensors
from trtsharp._formats.onnx.weights import (
    MEMORY_LOCATION,
    ExternalData,
    get_external_data,
    set_external_data,
    set_raw_data,
)

_WEIGHTS_FILE = "weights.bin"
_WEIGHT_ALIGNMENT = 64


def create_model_proto(source: OnnxSource) -> onnx.ModelProto:
    """Return a copy of the model with every weight in the protobuf."""
    model = source.copy_model()
    for node in iterate_nodes(model):
        set_location(node, None)
    for tensor in iterate_tensors(model):
        if get_external_data(tensor):
            set_raw_data(tensor, source.weights.read_data(tensor))
    return model


@contextlib.contextmanager
def serialize_model(source: OnnxSource) -> Iterator[tuple[bytes, Path | None]]:
    """Provide the model's bytes, and the path that its external weights are relative to until the block ends."""
    model = source.copy_model()
    locations = filter(None, map(get_external_data, iterate_tensors(model)))
    memory_bytes = sum(data.length for data in locations if data.location == MEMORY_LOCATION)
    if model.ByteSize() + memory_bytes <= onnx.checker.MAXIMUM_PROTOBUF:
        yield _serialize_with_weights(model, source), source.path
        return
    # A parser looks for all external weights in one directory.
    with create_temporary_directory() as directory:
        with (directory / _WEIGHTS_FILE).open("wb") as file:
            for tensor in filter(get_external_data, iterate_tensors(model)):
                offset = file.tell() + file.write(bytes(-file.tell() % _WEIGHT_ALIGNMENT))
                length = file.write(source.weights.read_data(tensor))
                set_external_data(tensor, ExternalData(_WEIGHTS_FILE, offset, length))
        yield model.SerializeToString(), directory / "model.onnx"


def _is_in_memory(tensor: onnx.TensorProto) -> bool:
    external_data = get_external_data(tensor)
    return external_data is not None and external_data.location == MEMORY_LOCATION


def _serialize_with_weights(model: onnx.ModelProto, source: OnnxSource) -> bytes:
    """Protobuf merges concatenated messages. Appending each initializer copies it once, where the encoder would copy
    all of them three times."""
    initializers = [onnx.TensorProto.FromString(tensor.SerializeToString()) for tensor in model.graph.initializer]
    del model.graph.initializer[:]
    for tensor in filter(_is_in_memory, iterate_tensors(model)):
        set_raw_data(tensor, source.weights.read_data(tensor))
    stream = io.BytesIO()
    stream.write(model.SerializeToString())
    for tensor in initializers:
        data = memoryview(b"")
        header = b""
        if _is_in_memory(tensor):
            data = memoryview(source.weights.read_data(tensor))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
            header = _encode_field_header(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, data.nbytes)
        header = tensor.SerializeToString() + header
        for field_number in (onnx.GraphProto.INITIALIZER_FIELD_NUMBER, onnx.ModelProto.GRAPH_FIELD_NUMBER):
            header = _encode_field_header(field_number, len(header) + data.nbytes) + header
        stream.writelines((header, data))
    return stream.getvalue()


def _encode_field_header(field_number: int, length: int) -> bytes:
    """Return the tag and the varint length of a length-delimited field whose number is under 16."""
    header = bytearray([field_number << 3 | 2])
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length])
