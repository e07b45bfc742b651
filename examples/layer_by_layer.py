"""Builds y = relu(x * scale + shift) with the binding, for any number of rows up to 64, and runs it as a Model."""

import numpy as np

import trtsharp as trt

SCALE = np.array([[1, 2, 3]], np.float32)
SHIFT = np.array([[0, -5, 1]], np.float32)


def build_plan() -> trt.Plan:
    """Return the plan. The same code works with TensorRT 8, 10 and 11."""
    with trt.Builder() as builder, builder.create_network() as network, builder.create_builder_config() as config:
        x = network.add_input("x", trt.float32, (-1, 3))
        scale, shift = (network.add_constant(values.shape, values).get_output(0) for values in (SCALE, SHIFT))
        scaled = network.add_elementwise(x, scale, trt.ElementWiseOperation.PROD).get_output(0)
        shifted = network.add_elementwise(scaled, shift, trt.ElementWiseOperation.SUM).get_output(0)
        y = network.add_activation(shifted, trt.ActivationType.RELU).get_output(0)
        y.name = "y"
        network.mark_output(y)

        profile = builder.create_optimization_profile()
        profile.set_shape("x", (1, 3), (8, 3), (64, 3))
        config.add_optimization_profile(profile)
        return trt.Plan(bytes(builder.build_serialized_network(network, config)))


if __name__ == "__main__":
    with trt.load(build_plan()) as model:
        print(model([[1.0, 2.0, 3.0], [-4.0, 5.0, 6.0]])["y"].tolist())
