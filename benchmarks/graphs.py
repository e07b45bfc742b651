"""ONNX graphs of standard architectures. The weights are random, as latency does not depend on their values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class GraphBuilder:
    """Builds an ONNX graph. Each `add_` method returns the name of its output tensor."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._weights: list[Any] = []
        self._generator = np.random.default_rng(0)

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def add_constant(self, values: Any) -> str:
        self._weights.append(numpy_helper.from_array(np.asarray(values), f"w{len(self._weights)}"))
        return str(self._weights[-1].name)

    def add_weights(self, *shape: int, scale: float) -> str:
        return self.add_constant(self._generator.standard_normal(shape, np.float32) * np.float32(scale))

    def add_dense(self, x: str, inputs: int, outputs: int) -> str:
        product = self.add_node("MatMul", x, self.add_weights(inputs, outputs, scale=inputs**-0.5))
        return self.add_node("Add", product, self.add_weights(outputs, scale=0.1))

    def add_conv(self, x: str, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> str:
        kernel = (outputs, inputs // groups, size, size)
        weights = self.add_weights(*kernel, scale=math.prod(kernel[1:]) ** -0.5), self.add_weights(outputs, scale=0.1)
        return self.add_node("Conv", x, *weights, strides=[stride] * 2, pads=[size // 2] * 4, group=groups)

    def add_classifier(self, x: str, channels: int) -> str:
        return self.add_dense(self.add_node("Flatten", self.add_node("GlobalAveragePool", x)), channels, 1000)

    def serialize(self, inputs: dict[str, Sequence[int]], output: str, shape: Sequence[int]) -> bytes:
        self._nodes.append(helper.make_node("Identity", [output], ["y"]))
        input_infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims) for name, dims in inputs.items()]
        output_info = helper.make_tensor_value_info("y", TensorProto.FLOAT, shape)
        graph = helper.make_graph(self._nodes, "benchmark", input_infos, [output_info], self._weights)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        return bytes(model.SerializeToString())


def create_mlp(*widths: int) -> bytes:
    graph, x = GraphBuilder(), "x"
    for index, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        x = graph.add_dense(graph.add_node("Relu", x) if index else x, inputs, outputs)
    return graph.serialize({"x": (1, widths[0])}, x, (1, widths[-1]))


def create_resnet(depth: int, batch: int) -> bytes:
    """ResNet-18 or ResNet-50, with batch normalization folded in."""
    graph, channels = GraphBuilder(), 64
    x = graph.add_node("Relu", graph.add_conv("x", 3, 64, 7, 2))
    x = graph.add_node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate({18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}[depth]):
        for block in range(blocks):
            width, stride = 64 << stage, 2 if stage and not block else 1
            convolutions = [(width, 3, stride), (width, 3, 1)]
            if depth == 50:
                convolutions = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            y, y_channels = x, channels
            for index, (outputs, size, conv_stride) in enumerate(convolutions):
                y, y_channels = (
                    graph.add_conv(graph.add_node("Relu", y) if index else y, y_channels, outputs, size, conv_stride),
                    outputs,
                )
            shortcut = x if y_channels == channels else graph.add_conv(x, channels, y_channels, 1, stride)
            x, channels = graph.add_node("Relu", graph.add_node("Add", y, shortcut)), y_channels
    return graph.serialize({"x": (batch, 3, 224, 224)}, graph.add_classifier(x, channels), (batch, 1000))


def create_mobilenet() -> bytes:
    """MobileNet V1 at batch 4."""
    graph, channels = GraphBuilder(), 32
    x = graph.add_node("Relu", graph.add_conv("x", 3, 32, 3, 2))
    for outputs, stride in [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2)]:
        x = graph.add_node("Relu", graph.add_conv(x, channels, channels, 3, stride, channels))
        x, channels = graph.add_node("Relu", graph.add_conv(x, channels, outputs, 1)), outputs
    return graph.serialize({"x": (4, 3, 224, 224)}, graph.add_classifier(x, channels), (4, 1000))


def create_upscaler() -> bytes:
    """ESPCN, which upscales a 360 x 640 frame by a factor of 3."""
    graph = GraphBuilder()
    x = graph.add_node("Tanh", graph.add_conv("x", 1, 64, 5))
    x = graph.add_conv(graph.add_node("Tanh", graph.add_conv(x, 64, 32, 3)), 32, 9, 3)
    return graph.serialize({"x": (1, 1, 360, 640)}, graph.add_node("DepthToSpace", x, blocksize=3), (1, 1, 1080, 1920))


def create_ranking_model(count: int) -> bytes:
    """A ranking model with many small inputs."""
    graph, inputs = GraphBuilder(), {f"x{index}": (8, 16) for index in range(count)}
    x = graph.add_node("Relu", graph.add_dense(graph.add_node("Concat", *inputs, axis=1), 16 * count, 256))
    return graph.serialize({**inputs}, graph.add_dense(x, 256, 1), (8, 1))


def create_pooling_model(megabytes: int) -> bytes:
    """Minimal computation on a large batch, so that the transfers dominate."""
    graph = GraphBuilder()
    x = graph.add_node("ReduceMean", "x", axes=[2], keepdims=0)
    return graph.serialize({"x": (megabytes, 256, 1024)}, x, (megabytes, 256))


def create_large_matrix_model(megabytes: int) -> bytes:
    """One large matrix, for a large plan."""
    graph = GraphBuilder()
    return graph.serialize({"x": (1, 4096)}, graph.add_dense("x", 4096, 64 * megabytes), (1, 64 * megabytes))
