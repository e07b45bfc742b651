"""Static analysis of an ONNX graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

DATA_DEPENDENT = {"NonZero", "NonMaxSuppression"}
SHAPE_OPERANDS = {
    "ConstantOfShape": [0],
    "Expand": [1],
    "Pad": [1],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [3],
    "Slice": [1, 2, 3, 4],
    "Tile": [1],
    "TopK": [1],
}
_MAX_SHAPE_CONSTANT_SIZE = 64


@dataclass(frozen=True)
class TensorInfo:
    """A tensor's ONNX element type, its shape (-1 for an unknown size, None for an unknown rank) and axis names."""

    element_type: int = onnx.TensorProto.FLOAT
    shape: list[int] | None = None
    names: Sequence[str] = ()


def read_info(info: onnx.ValueInfoProto) -> TensorInfo:
    """Return the declared type and shape of a tensor."""
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        return TensorInfo(tensor.elem_type)
    axes = tensor.shape.dim
    shape = [max(axis.dim_value, -1) if axis.HasField("dim_value") else -1 for axis in axes]
    return TensorInfo(tensor.elem_type, shape, [axis.dim_param for axis in axes])


def get_runtime_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Return the inputs that are not weights."""
    weights = {tensor.name for tensor in graph.initializer}
    return [info for info in graph.input if info.name not in weights]


def strip_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy for shape inference, whose large weights are inputs and whose outputs have no shapes."""
    graph = model.graph
    small_initializers, inputs = [], get_runtime_inputs(graph)
    for tensor in graph.initializer:
        if np.prod(tensor.dims) <= _MAX_SHAPE_CONSTANT_SIZE:
            small_initializers.append(tensor)
        else:
            inputs.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    stripped_model = helper.make_graph(graph.node, "light", inputs, [], small_initializers)
    return helper.make_model(stripped_model, opset_imports=model.opset_import, functions=model.functions)


def infer_tensors(
    stripped_model: onnx.ModelProto,
    shapes: Mapping[str, Sequence[int]] | None = None,
    values: Mapping[str, np.ndarray] | None = None,
) -> dict[str, TensorInfo]:
    """Return the inferred type and shape of every tensor, given shapes or values for some of the inputs."""
    model = onnx.ModelProto()
    model.CopyFrom(stripped_model)
    graph = model.graph
    for info in graph.input:
        for axis, size in zip(info.type.tensor_type.shape.dim, (shapes or {}).get(info.name, ()), strict=False):
            if size >= 0:
                axis.dim_value = size
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in (values or {}).items())
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    infos = {tensor.name: TensorInfo(tensor.data_type, list(tensor.dims)) for tensor in graph.initializer}
    return infos | {info.name: read_info(info) for info in [*graph.input, *graph.value_info]}


def find_shape_tensors(graph: onnx.GraphProto) -> set[str]:
    """Return the integer inputs whose values determine a shape."""
    shape_sources = set()
    for node in reversed(graph.node):
        shape_sources.update(node.input[i] for i in SHAPE_OPERANDS.get(node.op_type, ()) if i < len(node.input))
        if node.op_type not in {"Shape", "Size", *DATA_DEPENDENT} and shape_sources.intersection(node.output):
            shape_sources.update(filter(None, node.input))
    integers = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
    inputs = {info.name: read_info(info) for info in get_runtime_inputs(graph) if info.name in shape_sources}
    return {name for name, info in inputs.items() if info.element_type in integers and -1 not in (info.shape or [])}


def uses_vc_plugins(graph: onnx.GraphProto) -> bool:
    """Return whether TensorRT implements one of the nodes with a plugin of libnvinfer_vc_plugin."""
    return any(node.op_type == "RoiAlign" for node in graph.node)


def find_data_dependent_tensors(graph: onnx.GraphProto) -> set[str]:
    """Return the tensors downstream of an operator whose output shape depends on data."""
    downstream = set()
    for node in graph.node:
        if node.op_type in DATA_DEPENDENT or downstream.intersection(node.input):
            downstream.update(filter(None, node.output))
    return downstream
