"""Turn a network and its profiles into a Program."""

import math

import onnx
from onnx import helper

from . import dtypes, graphs, layers
from .program import EngineTensor, Program, get_static_shape

_DEFAULT_OPSET = 19


def build_program(parsed: onnx.ModelProto | None, network: list, profiles: list, settings: list) -> Program:
    """Validate the descriptions from network.cpp and builder.cpp, and return the built network."""
    described_inputs, described_outputs, described_debug_tensors, added_layers = network
    inputs, outputs = (
        [_read_tensor(fields) for fields in described_inputs],
        [_read_tensor(fields) for fields in described_outputs],
    )
    debug_tensors = [_read_tensor(fields, bool(marked)) for fields, marked in described_debug_tensors]
    if not outputs:
        raise ValueError("Network must have at least one output")
    dynamic = [tensor.name for tensor in inputs if -1 in tensor.shape or tensor.shape_tensor]
    if dynamic and not profiles:
        raise ValueError(f"Network has dynamic or shape inputs, but no optimization profile: {', '.join(dynamic)}")
    for index, (shapes, values, int32_inputs) in enumerate(profiles or [([], [], [])]):
        for tensor in inputs:
            _add_ranges(tensor, index, shapes, values)
            tensor.has_int32_values = tensor.name.encode() in int32_inputs

    model = _assemble_model(parsed, inputs, [*outputs, *debug_tensors], added_layers)
    name, shares_profiles, *other_settings = settings
    shares_profiles = shares_profiles or not dynamic
    program = Program(
        model, inputs, outputs, debug_tensors, max(len(profiles), 1), name.decode(), shares_profiles, *other_settings
    )
    _resolve_shapes(program)
    return program


def _read_tensor(fields: list, marked: bool = False) -> EngineTensor:
    graph_id, name, data_type, shape, axis_names, shape_tensor = fields
    axis_names = [axis.decode() for axis in axis_names]
    return EngineTensor(graph_id.decode(), name.decode(), data_type, shape, axis_names, bool(shape_tensor), marked)


def _add_ranges(tensor: EngineTensor, profile: int, shapes: list, values: list) -> None:
    def find_bounds(ranges: list) -> list[list[int]]:
        return [bound for name, bound in ranges if name.decode() == tensor.name]

    bounds = find_bounds(shapes) or [tensor.shape] * 3
    for bound in bounds:
        if -1 in bound:
            raise ValueError(f"Dynamic input tensor {tensor.name} is missing dimensions in profile {profile}")
        if len(bound) != len(tensor.shape) or any(a not in (-1, b) for a, b in zip(tensor.shape, bound, strict=True)):
            raise ValueError(f"Input {tensor.name} has dimensions {tensor.shape}, but profile {profile} gives {bound}")
    tensor.shape_ranges.append(bounds)
    if tensor.shape_tensor:
        if not find_bounds(values):
            raise ValueError(f"Shape tensor {tensor.name} is missing values in profile {profile}")
        if len(find_bounds(values)[0]) != math.prod(tensor.shape):
            raise ValueError(f"Shape tensor {tensor.name} needs {math.prod(tensor.shape)} values in profile {profile}")
        tensor.value_ranges.append(find_bounds(values))


def _assemble_model(
    parsed: onnx.ModelProto | None, inputs: list[EngineTensor], requested: list[EngineTensor], added_layers: list
) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", _DEFAULT_OPSET)]
    model = helper.make_model(helper.make_graph([], "network", [], []), opset_imports=opsets)
    if parsed is not None:
        model.CopyFrom(parsed)
    graph = model.graph
    graph.node.extend(layers.create_node(*fields) for fields in added_layers)
    elements = {info.name: info.type.tensor_type.elem_type for info in graph.input}
    for declarations in ("input", "output", "value_info"):
        graph.ClearField(declarations)
    for tensor in inputs:
        shape = [(axis or None) if n < 0 else n for n, axis in zip(tensor.shape, tensor.axis_names, strict=True)]
        graph.input.append(
            helper.make_tensor_value_info(tensor.id, elements.get(tensor.id, dtypes.ONNX[tensor.type]), shape)
        )
    graph.output.extend(map(helper.make_empty_tensor_value_info, dict.fromkeys(tensor.id for tensor in requested)))
    # Older formats require weights to be listed among the inputs.
    model.ir_version = max(model.ir_version, 4)
    return model


def _resolve_shapes(program: Program) -> None:
    """Set the shapes that the engine reports. A dimension is static if all profile bounds agree on it."""
    for tensor in program.inputs:
        bounds = [bound for profile in tensor.shape_ranges for bound in profile]
        tensor.shape = [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*bounds, strict=True)]
    infos = program.infer_tensors([tensor.shape for tensor in program.inputs])
    downstream = graphs.find_data_dependent_tensors(program.model.graph)
    for tensor in program.outputs:
        shape = infos.get(tensor.id, graphs.TensorInfo()).shape
        tensor.data_dependent = tensor.id in downstream and (shape is None or -1 in shape)
    opt_shapes = [tensor.shape_ranges[0][1] for tensor in program.inputs]
    opt_values = [tensor.value_ranges[0][1] if tensor.shape_tensor else [] for tensor in program.inputs]
    is_static = not any(-1 in tensor.shape or tensor.shape_tensor for tensor in program.inputs)
    for tensor, shape in zip(program.outputs, program.compute_output_shapes(opt_shapes, opt_values), strict=True):
        tensor.shape = shape if is_static else get_static_shape(infos, tensor, len(shape))
