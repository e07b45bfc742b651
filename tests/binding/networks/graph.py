"""A network under test, with its input values and the expected outputs computed by NumPy."""

from functools import cache

import numpy as np

import trtsharp as trt
from tests.support.inference import run_inference
from trtsharp._binding.types.dtypes import to_data_type

# Creating a builder is slow on TensorRT 8.
get_shared_builder = cache(trt.Builder)


class Graph:
    def __init__(self):
        self.builder = get_shared_builder()
        self.is_line_8 = self.builder.line is trt.ApiLine.TRT8
        self.network = self.builder.create_network(strongly_typed=not self.is_line_8)
        self.config = self.builder.create_builder_config()
        self.config.builder_optimization_level = 0
        self.config.try_clear_flag(trt.BuilderFlag.TF32)
        self.index_type = np.int32 if self.is_line_8 else np.int64
        self.inputs, self.expected, self.tolerances, self.aliases = {}, {}, {}, {}
        self.begin_section("graph")

    def begin_section(self, label):
        """Prefix subsequent tensor names with `label`, and reseed from it so that sections are independent."""
        self.label = label
        self.rng = np.random.default_rng(list(label.encode()))

    def generate_normal(self, *shape, dtype=np.float32):
        return self.rng.standard_normal(shape).astype(dtype)

    def add_input(self, array):
        name = f"{self.label}/in{len(self.inputs)}"
        self.inputs[name] = array
        if self.is_line_8 and array.dtype == np.float16:
            self.config.set_flag(trt.BuilderFlag.FP16)
        return self.network.add_input(name, to_data_type(array.dtype), array.shape)

    def add_constant(self, values, dtype=None):
        array = np.array(values, dtype)
        return self.network.add_constant(array.shape, array).get_output(0)

    def expect_output(self, source, array, note="", tolerance=1e-3, shape=None):
        """Mark `source`, a tensor or a layer's first output, as a network output that must equal `array`.

        `shape` is the build-time shape of a data-dependent output.
        """
        tensor = source if isinstance(source, trt.Tensor) else source.get_output(0)
        array = np.asarray(array)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        tensor.name = name = f"{self.label}/out{len(self.expected)} {note}".strip()
        self.network.mark_output(tensor)
        if self.is_line_8:
            tensor.dtype = to_data_type(array.dtype)
        assert (tensor.shape, tensor.dtype) == (shape or array.shape, to_data_type(array.dtype)), name
        self.expected[name], self.tolerances[name] = array, tolerance

    def build(self):
        if self.is_line_8 and any(-1 in self.network.get_output(i).shape for i in range(self.network.num_outputs)):
            # Line 8 cannot run a plan that has data-dependent outputs and no profile.
            profile = self.builder.create_optimization_profile()
            for name, array in self.inputs.items():
                profile.set_shape(name, *[array.shape] * 3)
            self.config.add_optimization_profile(profile)
        return self.builder.build_serialized_network(self.network, self.config)

    def find_mismatches(self, plan):
        """Run `plan`, and return a message for each output that differs from its expected value."""
        with trt.Runtime().deserialize_cuda_engine(plan) as engine:
            outputs = run_inference(engine.create_execution_context(), self.inputs, self.aliases)
        return {
            name: f"{name}: expected {array.dtype} {array.tolist()}, got {outputs[name].dtype} {outputs[name].tolist()}"
            for name, array in self.expected.items()
            if not _is_close(outputs[name], array, self.tolerances[name])
        }


def _is_close(actual, expected, tolerance):
    has_same_type_and_shape = (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if not has_same_type_and_shape or expected.dtype.kind in "bi":
        return has_same_type_and_shape and np.array_equal(actual, expected)
    return np.allclose(actual.astype(float), expected.astype(float), tolerance, tolerance)
