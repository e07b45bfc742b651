"""A built network: its tensors, and how to run it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from . import dtypes, graphs

_MAX_IR_VERSION = 10
_MAX_ROUNDED_MODEL_BYTES = 1 << 16


@dataclass
class EngineTensor:
    """An input, output or debug tensor. `id` is its name in the ONNX graph; ranges have an entry for each profile."""

    id: str
    name: str
    type: int
    shape: list[int]
    axis_names: list[str]
    shape_tensor: bool
    marked: bool = False
    data_dependent: bool = False
    shape_ranges: list[list[list[int]]] = field(default_factory=list)
    value_ranges: list[list[list[int]]] = field(default_factory=list)
    has_int32_values: bool = False


@dataclass
class Program:
    """The contents of a plan."""

    model: onnx.ModelProto
    inputs: list[EngineTensor]
    outputs: list[EngineTensor]
    debug_tensors: list[EngineTensor]
    profiles: int
    name: str
    shares_profiles: bool
    refittable: bool
    verbosity: int
    host_code: bool
    hardware_level: int
    has_vc_plugins: bool

    @cached_property
    def stripped_model(self) -> onnx.ModelProto:
        """The model without its weights."""
        return graphs.strip_weights(self.model)

    @cached_property
    def _graph_types(self) -> dict[str, np.dtype]:
        elements = {info.name: info.type.tensor_type.elem_type for info in self.model.graph.input}
        return {name: helper.tensor_dtype_to_np_dtype(element_type) for name, element_type in elements.items()}

    @cached_property
    def _session(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.model.ir_version = min(self.model.ir_version, _MAX_IR_VERSION)
        tensors = [*self.inputs, *self.outputs, *self.debug_tensors]
        # ONNX Runtime computes FP16 in FP32. The evaluator rounds, but is too slow for a large model.
        has_fp16_weights = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in self.model.graph.initializer)
        needs_rounding = has_fp16_weights and self.model.ByteSize() < _MAX_ROUNDED_MODEL_BYTES
        if not needs_rounding and not any(tensor.type in (dtypes.BF16, dtypes.FP8) for tensor in tensors):
            try:
                return onnxruntime.InferenceSession(self.model.SerializeToString(), options, ["CPUExecutionProvider"])
            except Exception:  # ONNX Runtime's errors share no narrower base. The evaluator reports a bad model too.
                pass
        from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

        return ReferenceEvaluator(self.model)

    def run(self, inputs: Sequence[np.ndarray], requested: Sequence[EngineTensor]) -> list[np.ndarray]:
        """Return the values of the `requested` tensors, in their TensorRT types."""
        feeds = {
            tensor.id: array.astype(self._graph_types[tensor.id], copy=False)
            for tensor, array in zip(self.inputs, inputs, strict=True)
        }
        ids = list(dict.fromkeys(tensor.id for tensor in requested))
        with np.errstate(all="ignore"):
            results = dict(zip(ids, self._session.run(ids, feeds), strict=True))
            return [
                np.asarray(results[tensor.id]).astype(dtypes.NUMPY[tensor.type], copy=False) for tensor in requested
            ]

    def compute_output_shapes(self, shapes: Sequence[list[int]], values: Sequence[list[int]]) -> list[list[int]]:
        """Return the outputs' shapes, with -1 for data-dependent dimensions, by running on dummy inputs."""
        self._check_named_axes(shapes)

        def create_inputs(fill_value: int) -> list[np.ndarray]:
            return [
                np.reshape(shape_values, shape)
                if tensor.shape_tensor
                else np.full(shape, fill_value, self._graph_types[tensor.id])
                for tensor, shape, shape_values in zip(self.inputs, shapes, values, strict=True)
            ]

        try:
            results = self.run(create_inputs(1), self.outputs)
        except Exception:  # One is a safe divisor, and zero a safe index.
            results = self.run(create_inputs(0), self.outputs)
        result_shapes = [list(array.shape) for array in results]
        if any(tensor.data_dependent for tensor in self.outputs):
            shape_values = {
                tensor.id: np.reshape(value, tensor.shape).astype(self._graph_types[tensor.id])
                for tensor, value in zip(self.inputs, values, strict=True)
                if tensor.shape_tensor
            }
            infos = self.infer_tensors(shapes, shape_values)
            for index, tensor in enumerate(self.outputs):
                if tensor.data_dependent:
                    result_shapes[index] = get_static_shape(infos, tensor, len(result_shapes[index]))
        return result_shapes

    def infer_tensors(
        self, shapes: Sequence[list[int]], values: dict[str, np.ndarray] | None = None
    ) -> dict[str, graphs.TensorInfo]:
        """Return the inferred type and shape of every tensor, given the inputs' shapes."""
        return graphs.infer_tensors(
            self.stripped_model, dict(zip((tensor.id for tensor in self.inputs), shapes, strict=True)), values
        )

    def _check_named_axes(self, shapes: Sequence[list[int]]) -> None:
        sizes: dict[str, int] = {}
        for tensor, shape in zip(self.inputs, shapes, strict=True):
            for axis, size in zip(tensor.axis_names, shape, strict=True):
                if axis and sizes.setdefault(axis, size) != size:
                    raise ValueError(f"Dimensions with name {axis} must be equal: {sizes[axis]} != {size}")


def get_static_shape(infos: dict[str, graphs.TensorInfo], tensor: EngineTensor, rank: int) -> list[int]:
    """Return an output's inferred shape, or else its declared one, or else one of unknown dimensions."""
    candidates = [infos.get(tensor.id, graphs.TensorInfo()).shape, tensor.shape, [-1] * rank]
    return next(shape for shape in candidates if shape is not None and len(shape) == rank)
