"""A small dense layer, y = relu(x @ w + b) * scale. Its values are small integers, so every precision is exact."""

import numpy as np
import onnx

import trtsharp as trt
from tests.support.inference import run_inference

WIDTH = 64
_TEXT = f"""<ir_version: 8, opset_import: ["": 17]> dense (float[batch,{WIDTH}] x) => (float[batch,{WIDTH}] y) {{
    product = MatMul(x, w)  shifted = Add(product, b)  positive = Relu(shifted)  y = Mul(positive, scale)
}}"""


def create_integers(seed, *shape):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


def make_weights(seed):
    return {
        "w": create_integers(seed, WIDTH, WIDTH),
        "b": create_integers(seed, 1, WIDTH),
        "scale": np.float32([[seed + 2]]),
    }


BIASED = make_weights(0)
# TensorRT-RTX 1.6 drops this layer's bias on an H200. One test checks for that, and the others do not depend on it.
WEIGHTS = BIASED | {"b": np.zeros_like(BIASED["b"])}
X = create_integers(100, 4, WIDTH)


def compute_expected(x=X, weights=WEIGHTS):
    return np.maximum(x @ weights["w"] + weights["b"], 0) * weights["scale"]


def create_model(weights=WEIGHTS):
    """Return the ONNX model's bytes."""
    onnx_model = onnx.parser.parse_model(_TEXT)
    onnx_model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return onnx_model.SerializeToString()


def prepare_build(builder, *flags, batches=((1, 4, 8),), weights=WEIGHTS):
    """Return a network and a config for a quick build, with a profile for each range of batch sizes."""
    network = builder.create_network(strongly_typed=trt.BuilderFlag.WEIGHT_STREAMING in flags or None)
    trt.OnnxParser(network).parse(create_model(weights))
    config = builder.create_builder_config()
    config.builder_optimization_level = 0
    for flag in flags:
        config.set_flag(flag)
    for sizes in batches:
        profile = builder.create_optimization_profile()
        profile.set_shape("x", *((size, WIDTH) for size in sizes))
        config.add_optimization_profile(profile)
    return network, config


def run_engine(engine, x=X):
    """Return the output of one inference on a new context."""
    with engine.create_execution_context() as context:
        return run_inference(context, {"x": x})["y"]
