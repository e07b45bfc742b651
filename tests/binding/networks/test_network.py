"""A network as a container, and the properties of its tensors and layers."""

import enum
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import trtsharp as trt
from tests.binding.networks.cases import CASES
from tests.binding.networks.graph import Graph
from tests.binding.networks.invalid_usage import call_ignoring_errors, get_properties


@pytest.fixture
def graph():
    return Graph()


def test_network_is_sequence_of_concrete_layer_classes(graph):
    assert graph.network and len(graph.network) == 0
    first = graph.network.add_softmax(graph.add_input(graph.generate_normal(2)))
    second = graph.network.add_shuffle(first.get_output(0))
    assert [type(layer) for layer in graph.network] == [trt.SoftMaxLayer, trt.ShuffleLayer]
    assert (graph.network[0], graph.network[-1]) == (first, second)
    assert {first.get_output(0): "found"}[second.get_input(0)] == "found"


def test_layer_class_assignment_keeps_concrete_class(graph):
    layer = graph.network.add_softmax(graph.add_input(graph.generate_normal(2)))
    layer.__class__ = trt.SoftMaxLayer
    layer.__class__ = trt.Layer
    assert type(layer) is trt.SoftMaxLayer


def test_network_is_kept_alive_by_tensor_until_tensor_is_deleted():
    network = Graph().network
    tensor, network_ref = network.add_input("x", trt.float32, [-1, 3]), weakref.ref(network)
    del network
    assert tensor.shape == (-1, 3)
    del tensor
    assert network_ref() is None


def test_network_inputs_and_outputs_reflect_naming_and_marking(graph):
    x = graph.network.add_input("größe", trt.int32, (-1, 2))
    x.set_dimension_name(0, "batch")
    y = graph.network.add_identity(x).get_output(0)
    graph.network.mark_output(y)
    assert (graph.network.get_input(0).name, x.get_dimension_name(0), x.get_dimension_name(1)) == (
        "größe",
        "batch",
        None,
    )
    assert (graph.network.get_output(0), y.is_network_output, y.is_network_input) == (y, True, False)
    graph.network.unmark_output(y)
    assert graph.network.num_outputs == 0


def test_tensor_dtype_assigned_current_value_succeeds(graph):
    x = graph.builder.create_network().add_input("x", trt.float16, (2,))
    x.dtype = trt.float16
    assert x.dtype is trt.float16


def test_remove_tensor_closes_only_the_removed_input(graph):
    x, unused = graph.add_input(graph.generate_normal(2)), graph.network.add_input("unused", trt.float32, (2,))
    unused.set_dimension_name(0, "n")
    graph.network.remove_tensor(unused)
    new_tensors = [graph.network.add_identity(x).get_output(0) for _ in range(20)]
    assert "removed" in repr(unused)
    assert (graph.network.num_inputs, {tensor.shape for tensor in new_tensors}) == (1, {(2,)})
    graph.network.mark_output(new_tensors[0])
    assert b"unused" not in bytes(graph.build())


def test_remove_tensor_in_use_raises_and_keeps_dimension_name(graph):
    x = graph.add_input(graph.generate_normal(2))
    x.set_dimension_name(0, "n")
    graph.network.add_identity(x)
    with pytest.raises(trt.TensorRtError):
        graph.network.remove_tensor(x)
    assert x.get_dimension_name(0) == "n"


def test_layer_type_assignment_changes_operation(graph):
    layer = graph.network.add_activation(graph.add_input(graph.generate_normal(2)), trt.ActivationType.RELU)
    layer.type = trt.ActivationType.TANH
    assert (layer.type, layer.activation_type) == (trt.LayerType.ACTIVATION, trt.ActivationType.TANH)


def test_layer_property_supplied_by_input_is_none(graph):
    layer = graph.network.add_slice(graph.add_input(graph.generate_normal(4)), (1,), (2,), (1,))
    layer.set_input(2, graph.add_constant([3], np.int32))
    assert (layer.start, layer.shape, layer.get_input(1), layer.get_output(0).shape) == ((1,), None, None, (3,))


def test_fill_parameters_with_mixed_int_and_float_keep_their_values(graph):
    layer = graph.network.add_fill((2,), trt.FillOperation.LINSPACE, trt.int32 if graph.is_line_8 else trt.int64)
    observed = []
    for name, value in [("beta", 3), ("alpha", 0.5), ("alpha", np.int64(7)), ("beta", 1.5)]:
        setattr(layer, name, value)
        observed.append((layer.alpha, layer.beta))
    assert observed == [(0, 3), (0.5, 3), (7, 3), (7, 1.5)]


def test_boundary_layers_return_their_loop_and_conditional(graph):
    loop, conditional = graph.network.add_loop(), graph.network.add_if_conditional()
    assert loop.add_iterator(graph.add_input(graph.generate_normal(2, 2))).loop == loop
    assert conditional.set_condition(graph.add_constant(True)).conditional == conditional


def get_alternative_values(value):
    if isinstance(value, enum.Enum):
        return [member for member in type(value) if member is not value]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1, value + 2, value * 2, value - 1, 0.5, 2]
    if isinstance(value, tuple):
        return [
            candidate for candidate in (tuple(size + 1 for size in value), value[::-1], (1, 2)) if candidate != value
        ]
    return [f"{value}x", "ij,jk->ik"] if isinstance(value, str) else [(1, 2)]


def test_layer_properties_return_assigned_values():
    checked, mismatches = set(), []
    for case in CASES.values():
        graph = Graph()
        call_ignoring_errors(case, graph)
        for layer in graph.network:
            for name, member in get_properties(type(layer)).items():
                if member.fset is None or name in vars(trt.Layer) or (type(layer), name) in checked:
                    continue
                for value in get_alternative_values(call_ignoring_errors(getattr, layer, name)):
                    try:
                        setattr(layer, name, value)
                    except (trt.TensorRtError, TypeError):
                        continue
                    checked.add((type(layer), name))
                    actual = getattr(layer, name)
                    if actual != (pytest.approx(value) if isinstance(value, float) else value):
                        mismatches.append((layer.type.name, name, value, actual))
                    break
    assert not mismatches
    assert len(checked) > 70


def test_parsed_model_layers_have_concrete_classes(minilm):
    network = Graph().network
    trt.OnnxParser(network).parse_from_file(minilm.model)
    classes = [type(layer) for layer in network]
    assert trt.Layer not in classes
    # The model has six blocks, each with one softmax.
    assert classes.count(trt.SoftMaxLayer) == 6


def measure_chain_cost(length):
    """Count the Python calls and the bytes that it takes to create and iterate over `length` layers."""
    graph, call_count = Graph(), 0

    def count_call(*_):
        nonlocal call_count
        call_count += 1

    tensor = graph.add_input(graph.generate_normal(4))
    tracemalloc.start()
    sys.setprofile(count_call)
    try:
        for _ in range(length // 2):
            addend = graph.add_constant(np.ones(4, np.float32))
            tensor = graph.network.add_elementwise(tensor, addend, trt.ElementWiseOperation.SUM).get_output(0)
        assert sum(layer.num_outputs for layer in graph.network) == length
        return np.array([call_count, tracemalloc.get_traced_memory()[1]])
    finally:
        sys.setprofile(None)
        tracemalloc.stop()


def test_network_call_count_and_memory_scale_linearly_with_layers():
    measure_chain_cost(2)
    assert (measure_chain_cost(10_000) < 13 * measure_chain_cost(1_000)).all()


def test_callback_exception_propagates_only_from_triggering_call():
    def raise_on_get_input(_, message):
        if "getInput" in message:
            raise SystemExit

    network = trt.Builder(trt.Logger(handler=raise_on_get_input)).create_network()
    with pytest.raises(SystemExit):
        network.get_input(0)
    assert network.num_inputs == 0


def test_gather_with_temporarily_scalar_indices_recovers_after_repair(graph):
    total = graph.network.add_reduce(graph.add_input(np.zeros(3, np.int32)), trt.ReduceOperation.SUM, 1, True)
    row = graph.network.add_gather_v2(
        graph.add_input(graph.generate_normal(2, 5)), total.get_output(0), trt.GatherMode.ND
    ).get_output(0)
    total.keep_dims = False
    with pytest.raises(trt.InputError, match=r"indices of GatherMode\.ND.*is a scalar"):
        graph.network.add_softmax(row)
    total.keep_dims = True
    assert row.shape == (5,)
