"""Read an ONNX model for the parser."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from . import dtypes, graphs, layers

# From nvonnxparser::ErrorCode.
MODEL_DESERIALIZE_FAILED, INVALID_GRAPH, UNSUPPORTED_NODE = 3, 5, 8
_UNSUPPORTED = {"Compress", "Det", "StringNormalizer", "TfIdfVectorizer", "Unique"}


class ParseError(Exception):
    """Carries the fields of an IParserError."""

    def __init__(self, code: int, message: str, index: int = -1, node: onnx.NodeProto | None = None) -> None:
        super().__init__(code, message, index, node.name if node else "", node.op_type if node else "")


def supports_operator(operator: str) -> bool:
    """Return whether the parser supports an operator."""
    return onnx.defs.has(operator) and operator not in _UNSUPPORTED


def read_model(data: bytes | None, path: Path | None) -> onnx.ModelProto:
    """Return the model in `data`, or else at `path`, with its external weights."""
    try:
        model = onnx.load_model_from_string(path.read_bytes() if data is None else data)
        onnx.load_external_data_for_model(model, str(path.parent if path else Path.cwd()))
    except (OSError, ValueError, DecodeError, onnx.checker.ValidationError) as error:
        raise ParseError(MODEL_DESERIALIZE_FAILED, f"Failed to parse the ONNX model: {error}") from None
    if not model.HasField("graph"):
        raise ParseError(MODEL_DESERIALIZE_FAILED, "Failed to parse the ONNX model: it has no graph")
    return model


def validate_model(model: onnx.ModelProto, line: int) -> None:
    """Raise ParseError for what TensorRT's parser rejects."""
    graph = model.graph
    element_types = {tensor.name: tensor.data_type for tensor in graph.initializer if line == 8}
    element_types = {
        name: element_type for name, element_type in element_types.items() if element_type == onnx.TensorProto.BFLOAT16
    }
    for info in graphs.get_runtime_inputs(graph):
        element_types[info.name] = info.type.tensor_type.elem_type
        if len(info.type.tensor_type.shape.dim) > 8:
            raise ParseError(UNSUPPORTED_NODE, f"Input {info.name} has more than 8 dimensions")
    for name, element_type in element_types.items():
        if dtypes.from_onnx(element_type, line) is None:
            type_name = onnx.TensorProto.DataType.Name(element_type)
            raise ParseError(UNSUPPORTED_NODE, f"Unsupported ONNX data type: {type_name} (tensor {name})")
    defined = {"", *(tensor.name for tensor in [*graph.input, *graph.initializer])}
    functions = {function.name for function in model.functions}
    for index, node in enumerate(graph.node):
        if not supports_operator(node.op_type) and node.op_type not in functions:
            raise ParseError(UNSUPPORTED_NODE, f"No importer or plugin was found for op: {node.op_type}", index, node)
        if line == 8 and node.op_type == "Cast" and any(a.i == onnx.TensorProto.BFLOAT16 for a in node.attribute):
            raise ParseError(UNSUPPORTED_NODE, "Unsupported ONNX data type: BFLOAT16", index, node)
        if unknown := set(node.input) - defined:
            raise ParseError(INVALID_GRAPH, f"Input {min(unknown)} was not registered", index, node)
        defined.update(node.output)
    if unknown := {info.name for info in graph.output} - defined:
        raise ParseError(INVALID_GRAPH, f"No node gives the output {min(unknown)}")


def describe_model(model: onnx.ModelProto, line: int) -> tuple[list, list, list[str]]:
    """Return the inputs, layers and output names, in the fields that parser.cpp reads."""
    graph = model.graph
    infos = graphs.infer_tensors(graphs.strip_weights(model))
    for info in graph.output:
        if infos.get(info.name, graphs.TensorInfo()).shape is None:
            infos[info.name] = graphs.read_info(info)
    shape_tensors = graphs.find_shape_tensors(graph)

    def describe_tensor(name: str) -> list:
        info = infos.get(name, graphs.TensorInfo())
        names = ["" if axis.startswith("unk__") else axis for axis in info.names] or [""] * len(info.shape or ())
        shape = -1 if info.shape is None else info.shape
        return [name, dtypes.from_onnx(info.element_type, line) or dtypes.FLOAT, shape, names, name in shape_tensors]

    nodes = [[weight.name, "Constant", 0, [], [describe_tensor(weight.name)]] for weight in graph.initializer]
    for index, node in enumerate(graph.node):
        outputs = [describe_tensor(name) for name in node.output if name]
        nodes.append(
            [layers.get_layer_name(node, index), *layers.get_layer_kind(node.op_type), list(node.input), outputs]
        )
    return (
        [describe_tensor(info.name) for info in graphs.get_runtime_inputs(graph)],
        nodes,
        [info.name for info in graph.output],
    )
