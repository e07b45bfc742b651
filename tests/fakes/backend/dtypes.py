"""TensorRT's data types, by their number in nvinfer1::DataType."""

import ml_dtypes
import numpy as np
from onnx import TensorProto

FLOAT, HALF, INT8, INT32, BOOL, UINT8, FP8, BF16, INT64 = range(9)

NUMPY = {
    FLOAT: np.dtype(np.float32),
    HALF: np.dtype(np.float16),
    INT8: np.dtype(np.int8),
    INT32: np.dtype(np.int32),
    BOOL: np.dtype(np.bool_),
    UINT8: np.dtype(np.uint8),
    FP8: np.dtype(ml_dtypes.float8_e4m3fn),
    BF16: np.dtype(ml_dtypes.bfloat16),
    INT64: np.dtype(np.int64),
}
ONNX = {
    FLOAT: TensorProto.FLOAT,
    HALF: TensorProto.FLOAT16,
    INT8: TensorProto.INT8,
    INT32: TensorProto.INT32,
    BOOL: TensorProto.BOOL,
    UINT8: TensorProto.UINT8,
    FP8: TensorProto.FLOAT8E4M3FN,
    BF16: TensorProto.BFLOAT16,
    INT64: TensorProto.INT64,
}
_FROM_ONNX = {element_type: data_type for data_type, element_type in ONNX.items()} | {TensorProto.DOUBLE: FLOAT}


def from_onnx(element_type: int, line: int) -> int | None:
    """Return the TensorRT type of an ONNX element type on `line`, or None if it is unsupported."""
    data_type = _FROM_ONNX.get(element_type)
    return {INT64: INT32, BF16: None}.get(data_type, data_type) if line == 8 else data_type
