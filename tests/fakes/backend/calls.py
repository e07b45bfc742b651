"""The functions that the C++ side calls. Arguments are ints, bytes and lists of them; results may also hold str."""

import atexit
import ctypes
import itertools
import os
import time
from pathlib import Path

import numpy as np
import onnx

from . import building, dtypes, graphs, inspection, parsing, plans, refitting

_objects = {}
_object_ids = itertools.count(1)
_driver = ctypes.CDLL("libcuda.so.1")
_active_call_count = ctypes.c_int.in_dll(_driver, "fakeActiveCallCount")
_EXIT_TIMEOUT_SECONDS = 10


def dispatch_call(function: str, arguments: list, released_ids: list[int]) -> tuple[object, str]:
    """Release `released_ids` and call `function` of this module. Return its result and an error message."""
    try:
        for object_id in released_ids:
            del _objects[object_id]
        return globals()[function](*arguments), ""
    except Exception as error:  # The C++ side logs it, as TensorRT logs its own failures.
        return 0, str(error) or repr(error)


@atexit.register
def _wait_for_active_calls() -> None:
    _driver.fakeBeginExit()
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    while _active_call_count.value > 0 and time.monotonic() < deadline:
        time.sleep(0.001)


os.register_at_fork(after_in_child=lambda: setattr(_active_call_count, "value", 0))


def _register_object(value: object) -> int:
    object_id = next(_object_ids)
    _objects[object_id] = value
    return object_id


def _read_model(data: list[bytes], path: bytes) -> onnx.ModelProto:
    return parsing.read_model(data[0] if data else None, Path(os.fsdecode(path)) if path or not data else None)


def supports_operator(name: bytes) -> bool:
    """Return whether the parser supports an operator."""
    return parsing.supports_operator(name.decode())


def parse_model(data: list[bytes], path: bytes, line: int) -> list:
    """Return the errors and, if there are none, the model's ID, description and need for plugins."""
    try:
        model = _read_model(data, path)
        parsing.validate_model(model, line)
    except parsing.ParseError as error:
        return [[error.args]]
    description = parsing.describe_model(model, line)
    return [[], _register_object(model), *description, graphs.uses_vc_plugins(model.graph)]


def build_plan(network: list, profiles: list, settings: list, version: list[int]) -> bytes:
    """Return a plan."""
    parsed, *parts = network
    return plans.write_plan(building.build_program(_objects.get(parsed), parts, profiles, settings), version)


def load_plan(plan: bytes, version: list[int], host_code_allowed: int) -> list:
    """Return a plan's contents, in the fields that engine.cpp reads."""
    program = plans.read_plan(plan, version)
    if program.host_code and not host_code_allowed:
        raise ValueError("The plan holds host code: call setEngineHostCodeAllowed(true) if you trust it")
    plan_version = plans.read_version(plan)
    if plan_version != version and graphs.uses_vc_plugins(program.model.graph) and not program.has_vc_plugins:
        raise ValueError("Cannot find plugin: ROIAlign_TRT")
    tensors = [
        [
            tensor.name,
            tensor.type,
            tensor.shape,
            is_input,
            tensor.shape_tensor and is_input,
            tensor.data_dependent,
            *ranges,
        ]
        for is_input, group in [(True, program.inputs), (False, program.outputs)]
        for tensor in group
        for ranges in [(tensor.shape_ranges, tensor.value_ranges, tensor.has_int32_values)]
    ]
    debug_tensors = [[tensor.name, tensor.marked] for tensor in program.debug_tensors]
    settings = [program.name, program.shares_profiles, program.refittable, program.verbosity, program.hardware_level]
    synchronizes = bool(graphs.find_data_dependent_tensors(program.model.graph))
    layer_names = inspection.get_layer_names(program)
    return [
        _register_object(program),
        tensors,
        layer_names,
        debug_tensors,
        settings,
        program.profiles,
        synchronizes,
        plan_version,
    ]


def get_refittable_weights(object_id: int) -> list:
    """Return the name, type, count and bytes of the weights that a refit can replace."""
    return refitting.describe_initializers(_objects[object_id].model)


def get_initializers(data: list[bytes], path: bytes) -> list:
    """Return the name, type, count and bytes of an ONNX model's initializers."""
    return refitting.describe_initializers(_read_model(data, path))


def refit_engine(object_id: int, replaced: list, version: list[int]) -> bytes:
    """Replace weights, each given as a name and bytes. Return the updated plan."""
    refitting.replace_initializers(_objects[object_id], {name.decode(): data for name, data in replaced})
    return plans.write_plan(_objects[object_id], version)


def infer_output_shapes(object_id: int, shapes: list[list[int]], values: list[list[int]]) -> list[list[int]]:
    """Return the outputs' shapes."""
    return _objects[object_id].compute_output_shapes(shapes, values)


def run_inference(object_id: int, inputs: list, with_debug_tensors: int) -> list:
    """Return the name, type, shape and bytes of each result. An input is a shape, and bytes or a list of values."""
    program = _objects[object_id]
    arrays = [
        np.reshape(data if tensor.shape_tensor else np.frombuffer(data, dtypes.NUMPY[tensor.type]), shape)
        for tensor, (shape, data) in zip(program.inputs, inputs, strict=True)
    ]
    requested = program.outputs + program.debug_tensors if with_debug_tensors else program.outputs
    results = program.run(arrays, requested)
    return [
        (tensor.name, tensor.type, array.shape, array.tobytes())
        for tensor, array in zip(requested, results, strict=True)
    ]


def inspect_engine(object_id: int, layer: int, report_format: int, shapes: list[list[int]], line: int) -> str:
    """Return the inspector's text."""
    return inspection.format_report(_objects[object_id], layer, report_format, shapes, line)
