"""One case for each layer type. A case adds its layers to a `Graph`, with the expected outputs computed by NumPy."""

import math

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import trtsharp as trt

CASES = {}
Op = trt.ElementWiseOperation
NO_TRANSPOSE = trt.MatrixOperation.NONE
erf = np.vectorize(math.erf)


def register_case(min_version=(8, 5), min_rtx_version=(1, 3), is_isolated=False):
    """Register a case with the first versions that support it. An isolated case is built in its own network."""

    def decorator(function):
        function.min_version, function.min_rtx_version, function.is_isolated = min_version, min_rtx_version, is_isolated
        CASES[function.__name__.removeprefix("add_")] = function
        return function

    return decorator


def is_case_available(function, library):
    return library.version >= (function.min_rtx_version if library.flavor == "rtx" else function.min_version)


def compute_softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standardize(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def extract_windows(x, size, stride):
    return sliding_window_view(x, size, (2, 3))[:, :, :: stride[0], :: stride[1]]


@register_case()
def add_activations(graph):
    x, a, b = graph.generate_normal(2, 5), 0.3, 0.8
    tensor = graph.add_input(x)
    for name, expected in {
        "RELU": np.maximum(x, 0),
        "SIGMOID": 1 / (1 + np.exp(-x)),
        "TANH": np.tanh(x),
        "LEAKY_RELU": np.where(x > 0, x, a * x),
        "ELU": np.where(x > 0, x, a * np.expm1(x)),
        "SELU": b * np.where(x > 0, x, a * np.expm1(x)),
        "SOFTSIGN": x / (1 + abs(x)),
        "SOFTPLUS": a * np.log1p(np.exp(b * x)),
        "CLIP": np.clip(x, a, b),
        "HARD_SIGMOID": np.clip(a * x + b, 0, 1),
        "SCALED_TANH": a * np.tanh(b * x),
        "THRESHOLDED_RELU": np.where(x > a, x, 0),
    }.items():
        layer = graph.network.add_activation(tensor, trt.ActivationType[name])
        layer.alpha, layer.beta = a, b
        graph.expect_output(layer, expected, name)


@register_case((10, 0))
def add_gelu(graph):
    x = graph.generate_normal(2, 5)
    tensor = graph.add_input(x)
    graph.expect_output(
        graph.network.add_activation(tensor, trt.ActivationType.GELU_ERF), x / 2 * (1 + erf(x / 2**0.5))
    )
    approximation = x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    graph.expect_output(graph.network.add_activation(tensor, trt.ActivationType.GELU_TANH), approximation)


@register_case()
def add_unary_functions(graph):
    x = np.array([0.1, 0.35, 0.6, 0.9], np.float32)
    signed = np.array([-2.5, -0.7, 0.5, 1.5], np.float32)
    for values, functions in [
        (x, {"EXP": np.exp, "LOG": np.log, "SQRT": np.sqrt, "RECIP": np.reciprocal, "SIN": np.sin, "COS": np.cos}),
        (x, {"TAN": np.tan, "SINH": np.sinh, "COSH": np.cosh, "ASIN": np.arcsin, "ACOS": np.arccos, "ERF": erf}),
        (x, {"ATAN": np.arctan, "ASINH": np.arcsinh, "ATANH": np.arctanh}),
        (x + 1, {"ACOSH": np.arccosh}),
        (signed, {"ABS": abs, "NEG": np.negative, "CEIL": np.ceil, "FLOOR": np.floor, "SIGN": np.sign}),
        (signed, {"ROUND": np.round}),
        (signed > 0, {"NOT": np.logical_not}),
    ]:
        tensor = graph.add_input(values)
        for name, function in functions.items():
            graph.expect_output(graph.network.add_unary(tensor, trt.UnaryOperation[name]), function(values), name)


@register_case()
def add_elementwise_operators(graph):
    x, y = abs(graph.generate_normal(2, 4)) + 0.5, np.array([[0.5, -1.5, 2, 3]], np.float32)
    x[0, 2] = 2
    for pair, functions in [
        ((x, y), {"SUM": np.add, "PROD": np.multiply, "MAX": np.maximum, "MIN": np.minimum, "SUB": np.subtract}),
        ((x, y), {"DIV": np.divide, "POW": np.power, "FLOOR_DIV": np.floor_divide}),
        ((x, y), {"EQUAL": np.equal, "GREATER": np.greater, "LESS": np.less}),
        ((x > 1, y > 1), {"AND": np.logical_and, "OR": np.logical_or, "XOR": np.logical_xor}),
    ]:
        tensors = [graph.add_input(operand) for operand in pair]
        for name, function in functions.items():
            graph.expect_output(graph.network.add_elementwise(*tensors, Op[name]), function(*pair), name)


@register_case()
def add_parametric_relu(graph):
    x, slopes = graph.generate_normal(1, 3, 2, 2), graph.generate_normal(1, 3, 1, 1)
    graph.expect_output(
        graph.network.add_parametric_relu(graph.add_input(x), graph.add_constant(slopes)),
        np.where(x > 0, x, x * slopes),
    )


@register_case()
def add_select(graph):
    x, y = graph.generate_normal(2, 3), graph.generate_normal(1, 3)
    graph.expect_output(
        graph.network.add_select(graph.add_input(x > 0), graph.add_input(x), graph.add_input(y)), np.where(x > 0, x, y)
    )


@register_case()
def add_scale(graph):
    x, shift, factor = graph.generate_normal(1, 3, 2, 4), graph.generate_normal(3), graph.generate_normal(3)
    tensor = graph.add_input(x)
    layer = graph.network.add_scale(tensor, trt.ScaleMode.CHANNEL, shift, factor)
    graph.expect_output(layer, x * factor[:, None, None] + shift[:, None, None])
    # TensorRT 8 requires two or three dimensions after the channels.
    x = graph.generate_normal(1, 2, 3, 2, 4)
    layer = graph.network.add_scale_nd(graph.add_input(x), trt.ScaleMode.CHANNEL, scale=factor, channel_axis=2)
    graph.expect_output(layer, x * factor[:, None, None])


@register_case((8, 6))
def add_cast_and_identity(graph):
    x = np.array([-2.75, 0.5, 3.25], np.float32)
    tensor = graph.add_input(x)
    graph.expect_output(graph.network.add_cast(tensor, trt.int32), x.astype(np.int32))
    graph.expect_output(graph.network.add_identity(tensor), x)


@register_case((10, 0))
def add_int64_and_bfloat16_constants(graph):
    large_values, small_values = np.array([[2**40 + 1, -(2**35)], [1, 2]], np.int64)
    graph.expect_output(
        graph.network.add_elementwise(graph.add_input(small_values), graph.add_constant(large_values), Op.SUM),
        large_values + small_values,
    )
    x = np.array([1.5, -3, 96], ml_dtypes.bfloat16)
    graph.expect_output(
        graph.network.add_elementwise(graph.add_input(x), graph.add_constant(x[::-1]), Op.PROD), x * x[::-1]
    )


@register_case()
def add_strided_big_endian_weights(graph):
    values = np.arange(24, dtype=">f4").reshape(4, 6).T[::2]
    layer = graph.network.add_constant((3, 4), values)
    expected = values + np.float32(1)
    values[:] = -1
    graph.expect_output(
        graph.network.add_elementwise(graph.add_input(np.ones((3, 4), np.float32)), layer.get_output(0), Op.SUM),
        expected,
    )


@register_case()
def add_fill(graph):
    layer = graph.network.add_fill((4,), trt.FillOperation.LINSPACE)
    layer.alpha, layer.beta = 2, 0.5
    x = graph.generate_normal(4)
    graph.expect_output(
        graph.network.add_elementwise(layer.get_output(0), graph.add_input(x), Op.SUM), x + np.arange(2, 4, 0.5)
    )


@register_case((10, 0))
def add_fill_of_large_integers(graph):
    layer = graph.network.add_fill((3,), trt.FillOperation.LINSPACE, trt.int64)
    layer.alpha = 2**60 + 1
    x = np.array([5, 6, 7], np.int64)
    graph.expect_output(
        graph.network.add_elementwise(layer.get_output(0), graph.add_input(x), Op.SUM), x + 2**60 + 1 + np.arange(3)
    )


@register_case()
def add_convolution(graph):
    x, kernel, bias = graph.generate_normal(1, 2, 6, 5), graph.generate_normal(3, 2, 3, 2), graph.generate_normal(3)
    layer = graph.network.add_convolution_nd(graph.add_input(x), 3, (3, 2), kernel, bias)
    layer.stride_nd, layer.pre_padding, layer.post_padding = (2, 1), (1, 0), (0, 2)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)])
    expected = np.einsum("nchwij,ocij->nohw", extract_windows(padded, (3, 2), (2, 1)), kernel) + bias[:, None, None]
    graph.expect_output(layer, expected, tolerance=2e-2)


@register_case()
def add_deconvolution(graph):
    x, kernel = graph.generate_normal(1, 2, 3, 3), graph.generate_normal(2, 4, 2, 2)
    layer = graph.network.add_deconvolution_nd(graph.add_input(x), 4, (2, 2), kernel)
    layer.stride_nd = 2, 2
    graph.expect_output(layer, np.einsum("nchw,coij->nohiwj", x, kernel).reshape(1, 4, 6, 6), tolerance=2e-2)


@register_case()
def add_pooling(graph):
    x = graph.generate_normal(1, 2, 4, 7)
    tensor = graph.add_input(x)
    for pooling_type, function in {trt.PoolingType.MAX: np.max, trt.PoolingType.AVERAGE: np.mean}.items():
        layer = graph.network.add_pooling_nd(tensor, pooling_type, (2, 3))
        layer.stride_nd = 1, 2
        graph.expect_output(layer, function(extract_windows(x, (2, 3), (1, 2)), (4, 5)), pooling_type.name)


@register_case()
def add_padding(graph):
    x = graph.generate_normal(1, 1, 2, 3)
    graph.expect_output(
        graph.network.add_padding_nd(graph.add_input(x), (1, 0), (0, 2)), np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)])
    )


@register_case()
def add_local_response_normalization(graph):
    x = graph.generate_normal(1, 5, 2, 2)
    squares = sliding_window_view(np.pad(x**2, [(0, 0), (1, 1), (0, 0), (0, 0)]), 3, 1).mean(-1)
    graph.expect_output(graph.network.add_lrn(graph.add_input(x), 3, 0.5, 0.75, 2), x / (2 + 0.5 * squares) ** 0.75)


@register_case()
def add_softmax_along_an_axis(graph):
    x = graph.generate_normal(2, 3, 4)
    layer = graph.network.add_softmax(graph.add_input(x))
    layer.axes = 1 << 1
    graph.expect_output(layer, compute_softmax(x, 1))


@register_case()
def add_ragged_softmax(graph):
    x, bounds = graph.generate_normal(1, 2, 4), np.array([[[2], [3]]], np.int32)
    expected = compute_softmax(np.where(np.arange(4) < bounds, x, -np.inf), -1)
    graph.expect_output(graph.network.add_ragged_softmax(graph.add_input(x), graph.add_input(bounds)), expected)


@register_case((8, 6))
def add_layer_normalization(graph):
    x, factor, bias = graph.generate_normal(2, 3, 8), graph.generate_normal(1, 1, 8), graph.generate_normal(1, 1, 8)
    layer = graph.network.add_normalization(
        graph.add_input(x), graph.add_constant(factor), graph.add_constant(bias), 1 << 2
    )
    layer.epsilon = 0.25
    graph.expect_output(layer, standardize(x, 2, 0.25) * factor + bias)


@register_case((10, 15))
def add_group_normalization(graph):
    x, factor, bias = (
        graph.generate_normal(1, 4, 2, 3),
        graph.generate_normal(1, 4, 1, 1),
        graph.generate_normal(1, 4, 1, 1),
    )
    layer = graph.network.add_normalization_v2(
        graph.add_input(x), graph.add_constant(factor), graph.add_constant(bias), 0b1100
    )
    layer.num_groups = 2
    graph.expect_output(layer, standardize(x.reshape(2, -1), 1, 1e-5).reshape(x.shape) * factor + bias)


@register_case()
def add_products(graph):
    x, y = graph.generate_normal(2, 3, 4), graph.generate_normal(1, 5, 4)
    left = graph.add_input(x)
    product = graph.network.add_matrix_multiply(left, NO_TRANSPOSE, graph.add_input(y), trt.MatrixOperation.TRANSPOSE)
    graph.expect_output(product, x @ y[0].T, "matrix", 2e-2)
    graph.expect_output(
        graph.network.add_einsum([left, graph.add_input(y[0])], "bij,kj->kbi"),
        np.einsum("bij,kj->kbi", x, y[0]),
        "",
        2e-2,
    )


@register_case()
def add_reductions(graph):
    x = graph.generate_normal(2, 3, 4)
    tensor = graph.add_input(x)
    for name, function in {"SUM": np.sum, "PROD": np.prod, "MAX": np.max, "MIN": np.min, "AVG": np.mean}.items():
        graph.expect_output(
            graph.network.add_reduce(tensor, trt.ReduceOperation[name], 0b101, False), function(x, (0, 2)), name
        )


@register_case((10, 8))
def add_cumulative_sum(graph):
    x = graph.generate_normal(2, 4)
    layer = graph.network.add_cumulative(
        graph.add_input(x), graph.add_constant(1, np.int32), trt.CumulativeOperation.SUM, True, False
    )
    graph.expect_output(layer, x.cumsum(1) - x)


@register_case()
def add_top_k(graph):
    x = graph.generate_normal(2, 6)
    layer = graph.network.add_topk(graph.add_input(x), trt.TopKOperation.MIN, 2, 1 << 1)
    graph.expect_output(layer, np.sort(x)[:, :2])
    graph.expect_output(layer.get_output(1), np.argsort(x)[:, :2].astype(np.int32))


@register_case(is_isolated=True)
def add_non_zero(graph):
    x = np.array([[0, 2, 0], [3, 0, 4]], np.float32)
    graph.expect_output(graph.network.add_non_zero(graph.add_input(x)), np.array(x.nonzero(), np.int32), shape=(2, -1))


@register_case(is_isolated=True)
def add_non_maximum_suppression(graph):
    boxes = np.array([[[0, 0, 1, 1], [0, 0, 1, 1.1], [5, 5, 6, 6]]], np.float32)
    scores = np.array([[[0.6], [0.9], [0.3]]], np.float32)
    layer = graph.network.add_nms(graph.add_input(boxes), graph.add_input(scores), graph.add_constant(3, np.int32))
    layer.set_input(3, graph.add_constant(0.5, np.float32))
    graph.expect_output(layer, np.array([[0, 0, 1], [0, 0, 2]], np.int32), shape=(-1, 3))
    graph.expect_output(layer.get_output(1), np.int32(2))


@register_case()
def add_slices(graph):
    x = graph.generate_normal(3, 6)
    tensor = graph.add_input(x)
    graph.expect_output(graph.network.add_slice(tensor, (2, 1), (2, 3), (-1, 2)), x[2:0:-1, 1::2])
    layer = graph.network.add_slice(tensor, (-1, 0), (5, 6), (1, 1))
    layer.mode = trt.SampleMode.CLAMP
    graph.expect_output(layer, np.pad(x, [(1, 1), (0, 0)], "edge"), "CLAMP")


@register_case()
def add_gathers(graph):
    x, indices = graph.generate_normal(3, 4), np.array([[2, 0], [1, 1], [0, 2]], np.int32)
    tensors = graph.add_input(x), graph.add_input(indices)
    graph.expect_output(graph.network.add_gather(*tensors, 1), x.take(indices, 1))
    layer = graph.network.add_gather_v2(*tensors, trt.GatherMode.ELEMENT)
    layer.axis = 1
    graph.expect_output(layer, np.take_along_axis(x, indices, 1), "ELEMENT")
    graph.expect_output(graph.network.add_gather_v2(*tensors, trt.GatherMode.ND), x[tuple(indices.T)], "ND")


@register_case()
def add_scatter(graph):
    x, indices, updates = graph.generate_normal(2, 4), np.array([[3], [1]], np.int32), graph.generate_normal(2, 1)
    layer = graph.network.add_scatter(
        graph.add_input(x), graph.add_input(indices), graph.add_input(updates), trt.ScatterMode.ELEMENT
    )
    layer.axis = 1
    graph.expect_output(layer, np.where(np.arange(4) == indices, updates, x))


@register_case()
def add_one_hot(graph):
    indices = np.array([2, 0], np.int32)
    layer = graph.network.add_one_hot(
        graph.add_input(indices), graph.add_constant([-1, 5], np.float32), graph.add_constant(3, np.int32), 1
    )
    graph.expect_output(layer, np.where(np.arange(3) == indices[:, None], 5.0, -1.0))


@register_case((8, 6))
def add_reverse_sequence(graph):
    x = graph.generate_normal(2, 4)
    layer = graph.network.add_reverse_sequence(graph.add_input(x), graph.add_input(np.array([3, 2], np.int32)))
    layer.batch_axis, layer.sequence_axis = 0, 1
    graph.expect_output(layer, [x[0, [2, 1, 0, 3]], x[1, [1, 0, 2, 3]]])


@register_case()
def add_shuffle_and_concatenation(graph):
    x, y = graph.generate_normal(2, 3, 4), graph.generate_normal(6, 1)
    layer = graph.network.add_shuffle(graph.add_input(x))
    layer.first_transpose, layer.reshape_dims, layer.second_transpose = (2, 0, 1), (0, -1), (1, 0)
    concatenation = graph.network.add_concatenation([layer.get_output(0), graph.add_input(y)])
    concatenation.axis = 1
    graph.expect_output(concatenation, np.hstack([x.transpose(2, 0, 1).reshape(4, 6).T, y]))


@register_case()
def add_shape_and_assertion(graph):
    x = graph.generate_normal(2, 3)
    tensor = graph.add_input(x)
    shape = graph.network.add_shape(tensor).get_output(0)
    is_equal = graph.network.add_elementwise(shape, graph.add_constant([2, 3], graph.index_type), Op.EQUAL)
    graph.network.add_assertion(is_equal.get_output(0), "the input is 2 by 3")
    layer = graph.network.add_shuffle(tensor)
    layer.set_input(1, graph.network.add_slice(shape, (1,), (2,), (-1,)).get_output(0))
    graph.expect_output(layer, x.reshape(3, 2))


@register_case((10, 7))
def add_squeeze_and_unsqueeze(graph):
    x = graph.generate_normal(1, 3, 1)
    tensor = graph.add_input(x)
    graph.expect_output(graph.network.add_squeeze(tensor, graph.add_constant([2], np.int32)), x[..., 0])
    graph.expect_output(graph.network.add_squeeze(tensor), x.squeeze())
    graph.expect_output(graph.network.add_unsqueeze(tensor, graph.add_constant([1], np.int32)), x[:, None])


@register_case()
def add_resize(graph):
    x = graph.generate_normal(1, 1, 2, 3)
    tensor = graph.add_input(x)
    nearest = graph.network.add_resize(tensor)
    nearest.scales = 1, 1, 2, 3
    graph.expect_output(nearest, x.repeat(2, 2).repeat(3, 3))
    linear = graph.network.add_resize(tensor)
    linear.shape, linear.resize_mode = (1, 1, 3, 3), trt.InterpolationMode.LINEAR
    linear.coordinate_transformation = trt.ResizeCoordinateTransformation.ALIGN_CORNERS
    graph.expect_output(linear, np.stack([x[:, :, 0], x.mean(2), x[:, :, 1]], 2), "LINEAR")


@register_case()
def add_grid_sample(graph):
    x, grid = graph.generate_normal(1, 1, 2, 2), np.array([[[[-1, -1], [1, -1], [0, 0]]]], np.float32)
    layer = graph.network.add_grid_sample(graph.add_input(x), graph.add_input(grid))
    layer.align_corners, layer.interpolation_mode = True, trt.InterpolationMode.LINEAR
    graph.expect_output(layer, [[[[x[0, 0, 0, 0], x[0, 0, 0, 1], x.mean()]]]])


@register_case()
def add_counted_loop(graph):
    x = graph.generate_normal(4, 3)
    loop, count = graph.network.add_loop(), graph.add_constant(4, np.int32)
    loop.add_trip_limit(count, trt.TripLimit.COUNT)
    total = loop.add_recurrence(graph.add_constant(np.zeros(3, np.float32)))
    step = graph.network.add_elementwise(
        total.get_output(0), loop.add_iterator(graph.add_input(x)).get_output(0), Op.SUM
    )
    total.set_input(1, step.get_output(0))
    graph.expect_output(loop.add_loop_output(total.get_output(0), trt.LoopOutput.LAST_VALUE), x.sum(0))
    history = loop.add_loop_output(step.get_output(0), trt.LoopOutput.CONCATENATE)
    history.set_input(1, count)
    graph.expect_output(history, x.cumsum(0))


@register_case()
def add_conditionals(graph):
    x = graph.generate_normal(3)
    tensor = graph.add_input(x)
    for condition in (True, False):
        conditional = graph.network.add_if_conditional()
        conditional.set_condition(graph.add_input(np.array(condition)))
        branch_input = conditional.add_input(tensor).get_output(0)
        branch_outputs = [
            graph.network.add_unary(branch_input, trt.UnaryOperation[name]).get_output(0) for name in ("NEG", "EXP")
        ]
        graph.expect_output(conditional.add_output(*branch_outputs), -x if condition else np.exp(x))


@register_case(is_isolated=True)
def add_int8_quantization(graph):
    if graph.is_line_8:
        graph.config.set_flag(trt.BuilderFlag.INT8)
    x, step = np.array([[[[-100, -0.3], [0.8, 5.1]]]], np.float32), graph.add_constant(0.5, np.float32)
    quantized = graph.network.add_quantize(graph.add_input(x), step).get_output(0)
    graph.expect_output(graph.network.add_dequantize(quantized, step), np.clip(np.round(x * 2), -128, 127) / 2)


@register_case((10, 0), is_isolated=True)
def add_float8_weights(graph):
    x, weights = graph.generate_normal(16, 16), graph.generate_normal(16, 16, dtype=ml_dtypes.float8_e4m3fn)
    dequantized = graph.network.add_dequantize(
        graph.add_constant(weights), graph.add_constant(0.5, np.float32), trt.float32
    )
    graph.expect_output(
        graph.network.add_elementwise(graph.add_input(x), dequantized.get_output(0), Op.SUM),
        x + weights.astype(np.float32) / 2,
    )


@register_case((10, 0), is_isolated=True)
def add_int4_weights(graph):
    x, weights = graph.generate_normal(2, 64, dtype=np.float16), graph.rng.integers(-8, 8, (64, 8))
    scales = graph.add_constant(np.full((2, 8), 0.125, np.float16))
    dequantized = graph.network.add_dequantize(graph.add_constant(weights, ml_dtypes.int4), scales, trt.float16)
    dequantized.axis = 0
    product = graph.network.add_matrix_multiply(
        graph.add_input(x), NO_TRANSPOSE, dequantized.get_output(0), NO_TRANSPOSE
    )
    graph.expect_output(product, (x @ weights / 8).astype(np.float16), tolerance=5e-2)


@register_case((10, 8), is_isolated=True)
def add_dynamic_quantization(graph):
    x = graph.rng.choice([-3, -1, 0.5, 2], (16, 32)).astype(np.float32)
    x[:, ::16] = 6
    unit_scale = graph.add_constant(1, np.float32)
    layer = graph.network.add_dynamic_quantize(graph.add_input(x), 1, 16, trt.fp4, trt.fp8)
    layer.set_input(1, unit_scale)
    scales = graph.network.add_dequantize(layer.get_output(1), unit_scale, trt.float32).get_output(0)
    dequantized = graph.network.add_dequantize(layer.get_output(0), scales, trt.float32)
    dequantized.axis = 1
    graph.expect_output(dequantized, x)


@register_case((10, 14), is_isolated=True)
def add_attention(graph):
    query, key, value = (graph.generate_normal(1, 2, 4, 16, dtype=np.float16) / 2 for _ in range(3))
    attention_block = graph.network.add_attention(
        *map(graph.add_input, (query, key, value)), trt.AttentionNormalizationOp.SOFTMAX, True
    )
    attention_block.decomposable = True
    scores = np.where(np.tri(4), query.astype(float) @ key.swapaxes(2, 3), -np.inf)
    graph.expect_output(attention_block, (compute_softmax(scores, -1) @ value).astype(np.float16), tolerance=1e-2)


@register_case((10, 15), is_isolated=True)
def add_rotary_embedding(graph):
    x, angles = graph.generate_normal(1, 2, 3, 8), graph.generate_normal(1, 3, 4)
    cos, sin, first, second = np.cos(angles), np.sin(angles), x[..., :4], x[..., 4:]
    layer = graph.network.add_rotary_embedding(graph.add_input(x), graph.add_input(cos), graph.add_input(sin), False, 0)
    graph.expect_output(layer, np.concatenate([first * cos - second * sin, first * sin + second * cos], -1))


@register_case((10, 15), is_isolated=True)
def add_kv_cache_update(graph):
    cache, update = graph.generate_normal(1, 2, 4, 8), graph.generate_normal(1, 2, 1, 8)
    tensors = map(graph.add_input, (cache, update, np.array([2], np.int32)))
    layer = graph.network.add_kv_cache_update(*tensors, trt.KVCacheMode.LINEAR)
    graph.expect_output(layer, np.where(np.arange(4)[:, None] == 2, update, cache))
    graph.aliases[layer.get_output(0).name] = layer.get_input(0).name


@register_case((10, 16), (1, 4), is_isolated=True)
def add_mixture_of_experts(graph):
    x, expert_indices, scores = (
        graph.generate_normal(1, 2, 32),
        np.array([[[0, 2], [3, 0]]], np.int32),
        abs(graph.generate_normal(1, 2, 2)),
    )
    gate, up, down = (graph.generate_normal(4, 32, 32) / 6 for _ in range(3))
    layer = graph.network.add_moe(graph.add_input(x), graph.add_input(expert_indices), graph.add_input(scores))
    layer.set_gated_weights(
        graph.add_constant(gate), graph.add_constant(up), graph.add_constant(down), trt.MoEActType.SILU
    )
    gated, projected = (np.einsum("bth,btkhi->btki", x, weights[expert_indices]) for weights in (gate, up))
    inner = projected * gated / (1 + np.exp(-gated))
    graph.expect_output(layer, np.einsum("btki,btkih,btk->bth", inner, down[expert_indices], scores), tolerance=2e-2)


@register_case((10, 16), (1, 4), is_isolated=True)
def add_collective(graph):
    x = graph.generate_normal(2, 4)
    layer = graph.network.add_dist_collective(
        graph.add_input(x), trt.CollectiveOperation.ALL_REDUCE, trt.ReduceOperation.SUM, -1, None
    )
    layer.num_ranks = 2
    graph.expect_output(layer, x)
