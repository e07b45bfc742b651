"""Inputs and outputs that only a network defined layer by layer has."""

from functools import partial

import numpy as np
import pytest

import trtsharp as trt

pytestmark = pytest.mark.gpu


def load_network(define):
    with trt.Builder() as builder, builder.create_builder_config() as config:
        network = builder.create_network(strongly_typed=builder.line != 8)
        define(builder, network, config)
        return trt.load(trt.Plan(builder.build_serialized_network(network, config)))


def define_quantized_io(dtype, builder, network, config):
    small = network.add_input("small", dtype, (2, 16))
    one = network.add_constant((), np.ones((), np.float32)).get_output(0)
    wide = network.add_dequantize(small, one, trt.float32).get_output(0)
    narrow = network.add_quantize(network.add_input("floats", trt.float32, (2, 16)), one, dtype).get_output(0)
    wide.name, narrow.name = "wide", "narrow"
    network.mark_output(wide)
    network.mark_output(narrow)


@pytest.mark.requires("not quantized_io")
def test_int4_input_without_quantized_io_raises(library):
    with pytest.raises(trt.TensorRtError, match="INT4" if library.line == 8 else "cannot be quantized"):
        load_network(partial(define_quantized_io, trt.int4))


@pytest.mark.requires("quantized_io")
@pytest.mark.parametrize("dtype", [trt.int8, trt.fp8, trt.int4])
def test_call_with_quantized_dtypes_round_trips(dtype):
    values = np.random.default_rng(0).integers(-8, 8, (2, 16)).astype(np.float32)
    with load_network(partial(define_quantized_io, dtype)) as model:
        for _ in range(3):
            results = model(small=values.astype(trt.nptype(dtype)), floats=values[::-1])
            assert results["narrow"].dtype == trt.nptype(dtype)
            np.testing.assert_array_equal(results["narrow"].astype(np.float32), values[::-1])
            np.testing.assert_array_equal(results["wide"], values)


def test_shape_output_matches_input_shape():
    def define(builder, network, config):
        x = network.add_input("x", trt.float32, (-1, 2))
        y, shape = network.add_unary(x, trt.UnaryOperation.NEG).get_output(0), network.add_shape(x).get_output(0)
        y.name, shape.name = "y", "shape"
        network.mark_output(y)
        network.mark_output_for_shapes(shape)
        profile = builder.create_optimization_profile()
        profile.set_shape("x", (1, 2), (2, 2), (8, 2))
        config.add_optimization_profile(profile)

    with load_network(define) as model:
        for rows in (3, 3, 3, 8, 1, 3):
            results = model(np.ones((rows, 2)))
            assert (results["shape"].tolist(), results["y"].sum()) == ([rows, 2], -2 * rows)
