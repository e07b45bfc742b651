"""The correspondence between ONNX operators and TensorRT's layers."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from . import dtypes

# In the order of nvinfer1::ActivationType and nvinfer1::ElementWiseOperation.
ACTIVATIONS = ["Relu", "Sigmoid", "Tanh", "LeakyRelu", "Elu", "Selu", "Softsign", "Softplus"]
ELEMENT_WISE = ["Add", "Mul", "Max", "Min", "Sub", "Div", "Pow", None, "And", "Or", "Xor", "Equal", "Greater", "Less"]
_KINDS = {"Cast": "Cast", "Constant": "Constant", "Conv": "Convolution", "Gemm": "MatMul", "MatMul": "MatMul"}


def get_layer_kind(operator: str) -> tuple[str, int]:
    """Return the kind of layer that represents `operator` in a network, and its activation type or operation."""
    if operator in ACTIVATIONS:
        return "Activation", ACTIVATIONS.index(operator)
    if operator in ELEMENT_WISE:
        return "ElementWise", ELEMENT_WISE.index(operator)
    return _KINDS.get(operator, "Identity"), 0


def get_layer_name(node: onnx.NodeProto, index: int) -> str:
    """Return the name of a node's layer."""
    return node.name or f"node_of_{node.output[0] or index}"


def create_node(interface: bytes, name: bytes, operation: int, operands: list[bytes], output: list, weights: bytes):
    """Return the ONNX node for a layer that was added through the API, from the fields that network.cpp passes."""
    output_id, _, data_type, shape, *_ = output
    attributes = {}
    if interface == b"IConstantLayer":
        operator = "Constant"
        attributes["value"] = numpy_helper.from_array(np.frombuffer(weights, dtypes.NUMPY[data_type]).reshape(shape))
    elif interface in (b"ICastLayer", b"IIdentityLayer"):
        operator = "Cast"
        attributes["to"] = dtypes.ONNX[data_type]
    else:
        operator = dict(enumerate(ACTIVATIONS if interface == b"IActivationLayer" else ELEMENT_WISE)).get(operation)
    if operator is None:
        raise ValueError(f"the fake does not implement operation {operation} of {interface.decode()}")
    return helper.make_node(operator, operands, [output_id], name, **attributes)
