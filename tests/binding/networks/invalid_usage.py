"""Invalid uses of a network. They run in a subprocess, so that a crash fails one test and not the session.

python -m tests.binding.networks.invalid_usage FIRST_CHECK_INDEX
"""

import enum
import json
import logging
import sys
from contextlib import suppress
from functools import partial

import numpy as np
import onnx

import trtsharp as trt
from tests.binding.networks.cases import CASES
from tests.binding.networks.graph import Graph

# Each entry is a statement, its expected exception and a message pattern. Statements run in `create_namespace()`.
INVALID_STATEMENTS = [
    ("network.get_layer(1)", trt.InputError, "get_layer"),
    ("network.get_layer(-1)", trt.InputError, "get_layer"),
    ("network[1]", IndexError, "layer index 1 is out of range: num_layers is 1"),
    ("network.get_input(2)", trt.TensorRtError, "get_input"),
    ("network.get_output(-1)", trt.TensorRtError, "get_output"),
    ("layer.get_output(1)", trt.TensorRtError, "get_output"),
    ("layer.get_output(2**31)", trt.InputError, "outside"),
    ("layer.get_output_type(5)", trt.TensorRtError, "get_output_type"),
    ("layer.set_input(3, x)", trt.TensorRtError, "set_input"),
    ("x.get_dimension_name(4)", trt.TensorRtError, "get_dimension_name"),
    ("x.set_dimension_name(-1, 'a')", trt.TensorRtError, "set_dimension_name"),
    ("network.add_identity(None)", TypeError, "input: expected a Tensor, got NoneType"),
    ("network.add_identity(layer)", TypeError, "expected a Tensor, got IdentityLayer"),
    ("network.add_activation(x, trt.UnaryOperation.EXP)", TypeError, "expected a ActivationType"),
    ("network.add_concatenation([x, None])", TypeError, "expected a Tensor"),
    ("network.add_concatenation([])", trt.TensorRtError, "add_concatenation"),
    ("network.add_input('z', trt.float32, (1,) * 9)", trt.InputError, "8 dimensions, not 9"),
    ("network.add_input('z', trt.float32, {2, 3})", TypeError, "sequence of ints"),
    ("network.add_input('z', trt.float32, (1.5,))", TypeError, "shape"),
    ("network.add_input('a\\0b', trt.float32, (1,))", trt.InputError, "null character"),
    ("network.add_shuffle(x).first_transpose = 0, 0", trt.InputError, "not a permutation"),
    ("layer.stride = 1, 1", AttributeError, "no setting 'stride'"),
    ("layer.__class__ = trt.ConvolutionLayer", TypeError, "IdentityLayer is not a ConvolutionLayer"),
    ("trt.ConvolutionLayer.kernel.fget(layer)", TypeError, "its own class"),
    ("trt.ConstantLayer()", TypeError, "cannot be made directly"),
    ("network.add_identity(foreign)", trt.InputError, "another NetworkDefinition"),
    ("network.add_concatenation([x, foreign])", trt.InputError, "another NetworkDefinition"),
    ("network.mark_output(foreign)", trt.InputError, "another NetworkDefinition"),
    ("network.remove_tensor(foreign)", trt.InputError, "another NetworkDefinition"),
    ("layer.set_input(0, foreign)", trt.InputError, "another NetworkDefinition"),
    ("network.add_loop().add_recurrence(foreign)", trt.InputError, "another NetworkDefinition"),
    ("network.add_if_conditional().add_input(foreign)", trt.InputError, "another NetworkDefinition"),
    ("network.close(); x.shape", trt.ClosedError, "NetworkDefinition that this Tensor belongs to"),
    ("network.close(); layer.name", trt.ClosedError, "closed"),
    ("loop = network.add_loop(); network.close(); loop.name", trt.ClosedError, "closed"),
    ("other.network.close(); network.add_identity(foreign)", trt.ClosedError, "closed"),
    ("alias = network.get_input(1); network.remove_tensor(unused); alias.name", trt.ClosedError, "closed"),
    ("network.remove_tensor(unused); network.remove_tensor(unused)", trt.ClosedError, "closed"),
    ("network.remove_tensor(unused); network.add_identity(unused)", trt.ClosedError, "closed"),
    ("network.remove_tensor(x)", trt.TensorRtError, "remove_tensor"),
    ("build_from(network.add_constant((10**6,), weights))", trt.TensorRtError, "count"),
    ("c = network.add_constant((3,), weights); c.shape = (10**6,); build_from(c)", trt.TensorRtError, "count"),
    ("build_from(network.add_convolution_nd(x, 10**5, (3, 3), weights))", trt.TensorRtError, "count"),
    ("build_from(network.add_convolution_nd(x, 2, (1, 1), np.ones(4, 'f'), weights))", trt.TensorRtError, "count"),
    ("build_from(network.add_deconvolution_nd(x, 10**5, (3, 3), weights))", trt.TensorRtError, "count"),
    ("build_from(network.add_scale(x, trt.ScaleMode.ELEMENTWISE, weights))", trt.TensorRtError, "count"),
    ("network.add_constant((1,), [1.0])", TypeError, "NumPy array"),
    ("network.add_constant((1,), np.array([0.1]))", trt.InputError, "no float64"),
    ("network.add_constant((1,), np.array([1j]))", trt.InputError, "no type for complex128"),
    ("network.add_constant((4,), trt.Weights(trt.float32, 4096, 4))", trt.InputError, "not all readable"),
    ("network.set_weights_name(weights, 'w')", trt.TensorRtError, "set_weights_name"),
]
SCALAR_INPUT_STATEMENTS = [
    "network.add_gather_v2(x, add_scalar(), trt.GatherMode.ND)",
    "network.add_gather(x, add_scalar(), 0).mode = trt.GatherMode.ND",
    "network.add_gather_v2(x, unused, trt.GatherMode.ND).set_input(1, add_scalar())",
    "network.add_scatter(x, add_scalar(), x, trt.ScatterMode.ND)",
    "s = network.add_scatter(x, unused, x, trt.ScatterMode.ND); unused.shape = (); build_from(s)",
    "network.add_dist_collective(add_scalar(), trt.CollectiveOperation.GATHER, None, 0, None)",
    "y = add_gather_nd(unused); unused.shape = (); y.shape",
    "y = add_gather_nd(unused); unused.shape = (); network.add_softmax(y)",
    "y = add_gather_nd(unused); unused.shape = (); y.get_dimension_name(0)",
    "s = network.add_scale(add_gather_nd(unused), trt.ScaleMode.UNIFORM); unused.shape = (); s.channel_axis = 0",
    "network.mark_output(add_gather_nd(unused)); unused.shape = (); "
    "graph.builder.is_network_supported(network, graph.config)",
    "i = network.add_identity(unused); y = add_gather_nd(i.get_output(0)); i.set_input(0, add_scalar()); y.shape",
    "first = network.add_gather_v2(x, unused, trt.GatherMode.ND); i = graph.add_input(np.zeros(1, np.int32)); "
    "first.set_input(1, add_gather_nd(i, graph.add_input(np.zeros((2, 1), np.int32)))); "
    "i.shape = (); first.get_output(0).shape",
    "parsed = import_gather_nd(); parsed.get_input(1).shape = (); parsed.get_output(0).shape",
]
INVALID_STATEMENTS += [(statement, trt.InputError, "is a scalar") for statement in SCALAR_INPUT_STATEMENTS]

INDICES = [-1, 0, 1, 2, 3, 4, 5, 8, 2**31 - 1]
SHAPES = [(), (0,), (-5, -5), (1,) * 8, (2**31 - 1,) * 2, (3, 3, 3, 3)]
WEIGHTS = [None, np.ones(1, np.float32), np.ones(5, np.float16)]


def create_namespace():
    graph, other = Graph(), Graph()
    network = graph.network
    x, unused = graph.add_input(graph.generate_normal(1, 2, 4, 4)), graph.add_input(np.zeros(1, np.int32))

    def build_from(last_layer):
        network.mark_output(last_layer.get_output(0))
        graph.build()

    def add_gather_nd(indices, data=x):
        return network.add_gather_v2(data, indices, trt.GatherMode.ND).get_output(0)

    def import_gather_nd():
        text = '<ir_version: 8, opset_import: ["": 17]> g (float[2,3] x, int64[1] i) => (float[3] y) {y=GatherND(x,i)}'
        parsed = Graph().network
        trt.OnnxParser(parsed).parse(onnx.parser.parse_model(text).SerializeToString())
        return parsed

    layer, foreign, weights = network.add_identity(x), other.add_constant(1, np.float32), np.ones(3, np.float32)
    add_scalar = partial(graph.add_constant, 0, np.int32)
    return globals() | locals()


def capture_error(statement):
    try:
        exec(statement, create_namespace())
    except Exception as error:
        return [[cls.__name__ for cls in type(error).__mro__], str(error)]
    return [[], "no error"]


def get_extreme_values(value):
    if isinstance(value, enum.Enum):
        return list(type(value))
    values_by_type = {bool: [False, True], int: INDICES, float: [np.nan, -1, 0], str: ["", "%s%n"], np.ndarray: WEIGHTS}
    return values_by_type.get(type(value), SHAPES)


def get_properties(cls):
    return {name: member for name in dir(cls) if name[0] != "_" and isinstance(member := getattr(cls, name), property)}


def call_ignoring_errors(function, *arguments):
    with suppress(trt.TensorRtError, TypeError):
        return function(*arguments)


def fuzz_layers(case):
    """Assign extreme values to each property and input of the layers of `case`, and trigger shape inference."""

    def create_layer(index):
        graph = Graph()
        call_ignoring_errors(case, graph)
        return graph, graph.network[index]

    def read_properties(layer):
        for target in (layer, *map(layer.get_output, range(layer.num_outputs))):
            for name in get_properties(type(target)):
                call_ignoring_errors(getattr, target, name)

    reference_graph = Graph()
    call_ignoring_errors(case, reference_graph)
    for cls, index in {type(layer): index for index, layer in enumerate(reference_graph.network)}.items():
        if cls in fuzzed_classes:
            continue
        fuzzed_classes.add(cls)
        for name in get_properties(cls).keys() - vars(trt.Layer).keys():
            _, layer = create_layer(index)
            for value in (
                get_extreme_values(call_ignoring_errors(getattr, layer, name)) if getattr(cls, name).fset else ()
            ):
                print(f"{cls.__name__}.{name} = {value!r}", flush=True)
                call_ignoring_errors(setattr, layer, name, value)
                read_properties(layer)
        for input_index in INDICES:
            graph, layer = create_layer(index)
            for tensor in (graph.add_constant(1, np.float32), graph.add_input(np.ones(3, np.int32))):
                print(f"{cls.__name__}.set_input({input_index}, {tensor.dtype} {tensor.shape})", flush=True)
                call_ignoring_errors(layer.get_input, input_index)
                call_ignoring_errors(layer.set_input, input_index, tensor)
                read_properties(layer)
    return "completed"


fuzzed_classes = set()
CHECKS = {statement: partial(capture_error, statement) for statement, _, _ in INVALID_STATEMENTS}
CHECKS |= {name: partial(fuzz_layers, case) for name, case in CASES.items()}

if __name__ == "__main__":
    logging.disable()
    for check in list(CHECKS.values())[int(sys.argv[1]) :]:
        print("outcome", json.dumps(check()), flush=True)
