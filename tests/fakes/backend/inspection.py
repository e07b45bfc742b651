"""The engine inspector's reports."""

import json

from . import dtypes, graphs, layers
from .program import Program

JSON = 1  # nvinfer1::LayerInformationFormat
DETAILED = 2  # nvinfer1::ProfilingVerbosity
_TYPE_NAMES = ["Float", "Half", "Int8", "Int32", "Bool", "UInt8", "FP8", "BFloat16", "Int64"]


def get_layer_names(program: Program) -> list[str]:
    """Return the names of the engine's layers, one for each node."""
    return [layers.get_layer_name(node, index) for index, node in enumerate(program.model.graph.node)]


def format_report(program: Program, layer: int, report_format: int, shapes: list[list[int]], line: int) -> str:
    """Return the text for one layer, or for the engine if `layer` is -1. `shapes` are a context's, or empty."""
    records = _describe_layers(program, shapes, line) if program.verbosity == DETAILED else get_layer_names(program)
    tensors = [*program.inputs, *program.outputs]
    if report_format != JSON:
        lines = [_format_record(record) for record in records]
        if layer >= 0:
            return lines[layer] + "\n"
        return "\n".join(["Layers:", *lines, "", "Bindings:", *(tensor.name for tensor in tensors), ""])
    if layer >= 0:
        return json.dumps(records[layer])
    if line < 11:
        return json.dumps({"Layers": records, "Bindings": [tensor.name for tensor in tensors]})
    modes = ["Input"] * len(program.inputs) + ["Output"] * len(program.outputs)
    tensors = [{"Name": tensor.name, "IOMode": mode} for tensor, mode in zip(tensors, modes, strict=True)]
    return json.dumps({"Layers": records, "I/O Tensors": tensors})


def _format_record(record: dict | str) -> str:
    return record if isinstance(record, str) else ", ".join(f"{key}: {value}" for key, value in record.items())


def _describe_layers(program: Program, shapes: list[list[int]], line: int) -> list[dict]:
    infos = program.infer_tensors(shapes or [tensor.shape for tensor in program.inputs])
    names = {tensor.id: tensor.name for tensor in [*program.inputs, *program.outputs]}
    weights = {"", *(tensor.name for tensor in program.model.graph.initializer)}

    def describe_tensor(name: str) -> dict:
        info = infos.get(name, graphs.TensorInfo())
        type_name = _TYPE_NAMES[dtypes.from_onnx(info.element_type, line) or dtypes.FLOAT]
        format_fields = (
            {"Format/Datatype": type_name} if line < 11 else {"Datatype": type_name, "Format": "Row major linear"}
        )
        return {"Name": names.get(name, name), "Location": "Device", "Dimensions": info.shape or [], **format_fields}

    return [
        {
            "Name": name,
            "LayerType": node.op_type,
            "Inputs": [describe_tensor(operand) for operand in node.input if operand not in weights],
            "Outputs": [describe_tensor(output) for output in node.output if output],
            "TacticName": "fake",
            "StreamId": 0,
            "Metadata": f"[ONNX Layer: {name}]",
        }
        for name, node in zip(get_layer_names(program), program.model.graph.node, strict=True)
    ]
