"""Random chains of layers, compared with NumPy. Values are small integers, so results are exact in every dtype."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import trtsharp as trt
from tests.binding.networks.graph import Graph
from trtsharp._binding.types.dtypes import to_data_type

CHAIN_COUNT = 12
# bfloat16 represents every integer up to this value.
MAX_EXACT_INTEGER = 256
BINARY_OPERATIONS = {"SUM": np.add, "SUB": np.subtract, "PROD": np.multiply, "MAX": np.maximum, "MIN": np.minimum}
REDUCE_OPERATIONS = {"SUM": np.sum, "MAX": np.max, "MIN": np.min}
dimension_sizes = st.integers(1, 4)


def create_dtype_strategy(graph):
    return st.sampled_from(
        [np.float32, np.float16, np.int32] + ([] if graph.is_line_8 else [ml_dtypes.bfloat16, np.int64])
    )


def create_axis_strategy(x):
    return st.integers(0, x.ndim - 1)


def add_operand(draw, graph, shape, dtype):
    values = graph.rng.integers(-2, 3, shape).astype(dtype)
    return (graph.add_constant if draw(st.booleans()) else graph.add_input)(values), values


def add_elementwise(draw, graph, tensor, x):
    name = draw(st.sampled_from(list(BINARY_OPERATIONS)))
    other, y = add_operand(draw, graph, [draw(st.sampled_from([size, 1])) for size in x.shape], x.dtype)
    return graph.network.add_elementwise(tensor, other, trt.ElementWiseOperation[name]), BINARY_OPERATIONS[name](x, y)


def add_unary(draw, graph, tensor, x):
    name, function = draw(st.sampled_from([("ABS", np.abs), ("NEG", np.negative)]))
    return graph.network.add_unary(tensor, trt.UnaryOperation[name]), function(x)


def add_select(draw, graph, tensor, x):
    other, y = add_operand(draw, graph, x.shape, x.dtype)
    less = graph.network.add_elementwise(tensor, other, trt.ElementWiseOperation.LESS).get_output(0)
    return graph.network.add_select(less, other, tensor), np.where(x < y, y, x)


def add_cast(draw, graph, tensor, x):
    dtype = draw(create_dtype_strategy(graph))
    if graph.is_line_8 and dtype is np.float16:
        graph.config.set_flag(trt.BuilderFlag.FP16)
    return graph.network.add_cast(tensor, to_data_type(dtype)), x.astype(dtype)


def add_shuffle(draw, graph, tensor, x):
    layer = graph.network.add_shuffle(tensor)
    layer.first_transpose = order = draw(st.permutations(range(x.ndim)))
    layer.reshape_dims = shape = draw(st.permutations(x.shape))
    return layer, x.transpose(order).reshape(shape)


def add_slice(draw, graph, tensor, x):
    slices = tuple(slice(draw(st.integers(0, n - 1)), None, draw(st.sampled_from([1, 2, -1]))) for n in x.shape)
    return graph.network.add_slice(tensor, [c.start for c in slices], x[slices].shape, [c.step for c in slices]), x[
        slices
    ]


def add_concatenation(draw, graph, tensor, x):
    axis = draw(create_axis_strategy(x))
    other, y = add_operand(draw, graph, (*x.shape[:axis], draw(dimension_sizes), *x.shape[axis + 1 :]), x.dtype)
    layer = graph.network.add_concatenation([tensor, other])
    layer.axis = axis
    return layer, np.concatenate([x, y], axis)


def add_gather(draw, graph, tensor, x):
    axis = draw(create_axis_strategy(x))
    indices = graph.rng.integers(0, x.shape[axis], draw(dimension_sizes), np.int32)
    return graph.network.add_gather(tensor, graph.add_input(indices), axis), x.take(indices, axis)


def add_reduce(draw, graph, tensor, x):
    name, axis, keep_dims = (
        draw(st.sampled_from(list(REDUCE_OPERATIONS))),
        draw(create_axis_strategy(x)),
        x.ndim == 1 or draw(st.booleans()),
    )
    result = REDUCE_OPERATIONS[name](x.astype(float), axis, keepdims=keep_dims).astype(x.dtype)
    return graph.network.add_reduce(tensor, trt.ReduceOperation[name], 1 << axis, keep_dims), result


def add_matrix_multiply(draw, graph, tensor, x):
    other, y = add_operand(draw, graph, (*[1] * (x.ndim - 2), x.shape[-1], draw(dimension_sizes)), x.dtype)
    layer = graph.network.add_matrix_multiply(tensor, trt.MatrixOperation.NONE, other, trt.MatrixOperation.NONE)
    return layer, (x.astype(float) @ y.astype(float)).astype(x.dtype)


def get_applicable_operators(x):
    """Return the operators that accept `x` and whose partial sums remain exact."""
    operators = [
        add_elementwise,
        add_unary,
        add_select,
        add_cast,
        add_shuffle,
        add_slice,
        add_concatenation,
        add_gather,
    ]
    if 2 * max(x.shape) * abs(x.astype(float)).max() > MAX_EXACT_INTEGER:
        return operators[1:]
    return [*operators, add_reduce, *([add_matrix_multiply] if x.ndim > 1 and x.dtype.kind != "i" else [])]


def create_random_graph(draw):
    graph = Graph()
    for chain in range(CHAIN_COUNT):
        graph.begin_section(f"chain{chain}")
        x = graph.rng.integers(-3, 4, draw(st.lists(dimension_sizes, min_size=1, max_size=4))).astype(
            draw(create_dtype_strategy(graph))
        )
        tensor, steps = graph.add_input(x), [f"{x.dtype}{list(x.shape)}"]
        for _ in range(draw(st.integers(1, 4))):
            operator = draw(st.sampled_from(get_applicable_operators(x)))
            layer, x = operator(draw, graph, tensor, x)
            tensor = layer.get_output(0)
            steps.append(operator.__name__)
        graph.expect_output(tensor, x, " ".join(steps), tolerance=0)
    return graph


def check_random_graphs(check, example_count):
    @settings(max_examples=example_count, phases=[Phase.generate])
    @given(st.data())
    def run_example(data):
        check(create_random_graph(data.draw))

    run_example()


def test_random_networks_build_with_numpy_shapes_and_dtypes(library):
    def check(graph):
        assert graph.network.num_outputs == CHAIN_COUNT
        # The other libraries build only on a GPU, where the next test does that.
        assert library.flavor != "rtx" or graph.build().nbytes

    check_random_graphs(check, 10)


@pytest.mark.gpu
def test_random_network_outputs_match_numpy(library):
    def check(graph):
        mismatches = graph.find_mismatches(graph.build())
        assert not mismatches, "\n".join(mismatches.values())

    check_random_graphs(check, 3 if library.line is trt.ApiLine.TRT8 else 8)
