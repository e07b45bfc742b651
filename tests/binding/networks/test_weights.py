"""Weights reach TensorRT unchanged, and stay valid for as long as it reads them."""

import gc
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import trtsharp as trt
from tests.binding.networks.graph import Graph

DTYPE_AND_NBYTES = {
    np.float32: (trt.float32, 20),
    np.float16: (trt.float16, 10),
    np.int8: (trt.int8, 5),
    np.int32: (trt.int32, 20),
    np.int64: (trt.int64, 40),
    np.bool_: (trt.bool, 5),
    ml_dtypes.bfloat16: (trt.bfloat16, 10),
    ml_dtypes.float8_e4m3fn: (trt.fp8, 5),
    ml_dtypes.int4: (trt.int4, 3),
    ml_dtypes.float4_e2m1fn: (trt.fp4, 3),
}


@pytest.mark.parametrize("dtype", DTYPE_AND_NBYTES)
def test_weights_from_array_preserve_dtype_and_values(dtype):
    values = np.array([1, -2, 0, 3, -4]).astype(dtype)
    weights = trt.Weights(values)
    assert (weights.dtype, weights.nbytes, len(weights)) == (*DTYPE_AND_NBYTES[dtype], 5)
    assert weights.numpy().dtype == dtype
    assert weights.numpy().tolist() == values.tolist()


def test_weights_four_bit_values_are_packed_low_nibble_first():
    packed = np.array([0x21, 0xF7], np.uint8)
    assert trt.Weights(trt.int4, packed.ctypes.data, 4).numpy().tolist() == [1, 2, 7, -1]


@pytest.mark.parametrize(
    "dtype",
    [
        ml_dtypes.bfloat16,
        pytest.param(ml_dtypes.float8_e4m3fn, marks=pytest.mark.requires("not line_8")),
        ml_dtypes.int4,
    ],
)
def test_constant_with_narrow_dtype_is_accepted_if_supported(dtype, library):
    values = np.array([1, -2, 0, 3]).astype(dtype)
    result = Graph().network.try_add_constant((4,), values)
    if library.line is not trt.ApiLine.TRT8:
        assert (result.value.weights.dtype, result.value.weights.tolist()) == (dtype, values.tolist())
    else:
        assert result.status is trt.BridgeStatusCode.NOT_SUPPORTED


def test_constant_int64_on_line_8_is_narrowed_only_if_in_range(library):
    network = Graph().network
    assert network.add_constant((2,), np.array([7, -9], np.int64)).weights.tolist() == [7, -9]
    result = network.try_add_constant((), np.int64(2**40))
    if library.line is trt.ApiLine.TRT8:
        assert f"{2**40} is outside the int32 range" in result.diagnostic
    else:
        assert result.value.weights.tolist() == [2**40]


@given(st.data())
def test_constant_with_any_layout_has_values_in_c_order(data):
    shape = data.draw(arrays.array_shapes(min_dims=1, max_dims=3))
    base_array = np.arange(np.prod(shape), dtype=data.draw(st.sampled_from(["<f4", ">f4", ">i4", "f8"]))).reshape(shape)
    view = base_array.transpose(data.draw(st.permutations(range(len(shape)))))[
        :: data.draw(st.sampled_from([1, 2, -1]))
    ]
    assert Graph().network.add_constant(view.shape, view).weights.tolist() == list(view.flat)


def test_plan_has_original_values_after_array_is_modified_and_freed():
    graph = Graph()
    values = graph.generate_normal(100_000)
    original, x = values.tobytes(), graph.add_input(values.copy())
    constant = graph.network.add_constant(values.shape, values).get_output(0)
    graph.network.mark_output(graph.network.add_elementwise(x, constant, trt.ElementWiseOperation.SUM).get_output(0))
    values[:] = 0
    del values
    gc.collect()
    assert original in bytes(graph.build())


def test_assigned_weights_outlive_array_and_layer_wrapper():
    graph = Graph()
    graph.network.add_convolution_nd(
        graph.add_input(graph.generate_normal(1, 1, 2, 2)), 10**5, (1, 1), np.zeros(10**5, np.float32)
    )
    graph.network[0].bias = np.arange(10**5, dtype=np.float32)
    reallocations = [np.ones(10**5, np.float32) for _ in range(4)]
    assert np.array_equal(graph.network[0].bias, np.arange(len(reallocations[0])))


def test_returned_weights_outlive_network():
    graph = Graph()
    weights = graph.network.add_constant((10**5,), np.arange(10**5, dtype=np.int32)).weights
    graph.network.close()
    assert np.array_equal(weights, np.arange(10**5))
    assert not weights.flags.writeable


def test_weights_copy_is_shared_by_layers_and_freed_with_network():
    graph, values = Graph(), np.ones(10**6, np.float32)
    graph.add_constant(1, np.float32)
    tracemalloc.start()
    try:
        for _ in range(5):
            graph.network.add_constant(values.shape, values)
        bytes_while_open = tracemalloc.get_traced_memory()[0]
        graph.network.close()
        bytes_after_close = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert (bytes_while_open // values.nbytes, bytes_after_close // values.nbytes) == (1, 0)


def test_weights_from_modified_array_keep_values_at_call_time():
    network, values = Graph().network, np.zeros(2, np.float32)
    first = network.add_constant((2,), values)
    values += 1
    assert (first.weights.tolist(), network.add_constant((2,), values).weights.tolist()) == ([0, 0], [1, 1])


@pytest.mark.parametrize("form", ["array", "reshaped", "weights", "property"])
def test_set_weights_name_accepts_source_array_or_layer_property(form, library):
    network, values = Graph().network, np.arange(4, dtype=np.float32)
    layer = network.add_constant((4,), values)
    forms = {"array": values, "reshaped": values.reshape(2, 2), "weights": trt.Weights(values)}
    assert network.set_weights_name(forms.get(form, layer.weights), "w")
    if library.line is not trt.ApiLine.TRT8:
        network.mark_weights_refittable("w")
        assert network.are_weights_marked_refittable("w")
