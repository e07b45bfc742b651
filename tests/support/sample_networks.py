"""Small networks whose results can be computed with NumPy, for the tests of callbacks and lifetimes."""

from contextlib import ExitStack, contextmanager

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import trtsharp as trt
from trtsharp._cuda import device as cuda

# Small integers, so that the products are exact in TF32 too.
FIRST = (np.arange(32, dtype=np.float32).reshape(4, 8) % 5) - 2
SECOND = (np.arange(24, dtype=np.float32).reshape(8, 3) % 7) - 3
ROWS = np.array([[1, -2, 3, 0], [4, 1, -1, 2], [0, 5, 2, -3]], np.float32)


def _create_model(nodes, input_info, result, weights=()):
    graph = helper.make_graph(nodes, "sample", [input_info], [result], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


DENSE = _create_model(
    [
        helper.make_node("MatMul", ["x", "first"], ["product"], "widen"),
        helper.make_node("Relu", ["product"], ["hidden"], "rectify"),
        helper.make_node("MatMul", ["hidden", "second"], ["y"], "narrow"),
    ],
    helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 4]),
    helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", 3]),
    [numpy_helper.from_array(FIRST, "first"), numpy_helper.from_array(SECOND, "second")],
)
SPARSE = _create_model(
    [helper.make_node("NonZero", ["x"], ["y"], "find")],
    helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 4]),
    helper.make_tensor_value_info("y", TensorProto.INT64, [2, "found"]),
)


def compute_dense_values(rows):
    """Every tensor that DENSE computes, by name."""
    hidden = np.maximum(rows @ FIRST, 0)
    return {"product": rows @ FIRST, "hidden": hidden, "y": hidden @ SECOND}


def create_quick_config(builder):
    config = builder.create_builder_config()
    config.builder_optimization_level = 0
    return config


def create_relu_network(builder):
    """A network from x to y, both of shape (3, 4), and its config."""
    network = builder.create_network()
    output = network.add_activation(network.add_input("x", trt.float32, (3, 4)), trt.ActivationType.RELU).get_output(0)
    output.name = "y"
    network.mark_output(output)
    return network, create_quick_config(builder)


def parse_network(builder, model):
    """The network of DENSE or SPARSE, and a config for 1 to 8 rows."""
    network = builder.create_network()
    trt.OnnxParser(network, builder.logger).parse(model)
    config = create_quick_config(builder)
    profile = builder.create_optimization_profile()
    profile.set_shape("x", (1, 4), (3, 4), (8, 4))
    config.add_optimization_profile(profile)
    return network, config


@contextmanager
def enqueue_inference(context, rows):
    """Queue a run whose output has an address or an allocator, and yield its stream."""
    with cuda.resolve_device().current(), ExitStack() as cleanup:
        stream = cuda.call("cuStreamCreate", 0)
        cleanup.callback(cuda.call, "cuStreamDestroy", stream)
        address = int(cuda.call("cuMemAlloc", rows.nbytes))
        cleanup.callback(cuda.call, "cuMemFree", address)
        cleanup.callback(cuda.call, "cuStreamSynchronize", stream)
        cuda.call("cuMemcpyAsync", address, rows.ctypes.data, rows.nbytes, stream)
        context.set_input_shape("x", rows.shape)
        context.set_tensor_address("x", address)
        context.execute_async_v3(stream)
        yield stream


def run_relu(context):
    """Run the network of `create_relu_network` on ROWS, without using the engine, which may be closed."""
    output = np.zeros_like(ROWS)
    with cuda.resolve_device().current(), ExitStack() as cleanup:
        address = int(cuda.call("cuMemAlloc", output.nbytes))
        cleanup.callback(cuda.call, "cuMemFree", address)
        context.set_tensor_address("y", address)
        with enqueue_inference(context, ROWS) as stream:
            cuda.call("cuMemcpyAsync", output.ctypes.data, address, output.nbytes, stream)
    return output


def assert_unsupported(result, library, feature, supported_versions):
    """The result names the feature, the loaded version and the versions that have it."""
    assert (result.ok, result.value, result.status) == (False, None, trt.BridgeStatusCode.NOT_SUPPORTED), result
    assert all(part in result.diagnostic for part in (feature, str(library), supported_versions)), result.diagnostic
