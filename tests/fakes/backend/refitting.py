"""The weights that a refit can replace: a model's initializers."""

import numpy as np
import onnx
from onnx import numpy_helper

from . import dtypes
from .program import Program

_FLOATING = {dtypes.ONNX[data_type]: data_type for data_type in (dtypes.FLOAT, dtypes.HALF)}


def describe_initializers(model: onnx.ModelProto) -> list:
    """Return the name, type, count and bytes of each floating-point initializer."""
    tensors = (tensor for tensor in model.graph.initializer if tensor.data_type in _FLOATING)
    arrays = ((tensor, numpy_helper.to_array(tensor)) for tensor in tensors)
    return [[tensor.name, _FLOATING[tensor.data_type], array.size, array.tobytes()] for tensor, array in arrays]


def replace_initializers(program: Program, replaced: dict[str, bytes]) -> None:
    """Overwrite the initializers that `replaced` names."""
    for tensor in program.model.graph.initializer:
        if tensor.name in replaced:
            values = np.frombuffer(replaced[tensor.name], dtypes.NUMPY[_FLOATING[tensor.data_type]])
            tensor.CopyFrom(numpy_helper.from_array(values.reshape(tensor.dims), tensor.name))
    vars(program).pop("_session", None)
