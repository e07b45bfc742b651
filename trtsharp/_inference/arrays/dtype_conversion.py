"""The rules for implicit dtype conversion, and the conversion of host values to input arrays."""

from __future__ import annotations

import importlib
from collections.abc import Buffer, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trtsharp._common.errors import InputError
from trtsharp._inference.signature import TensorInfo

_NUMBER_TYPES = {bool, int, float}


@cache
def get_dtype_kind(name: str) -> str | None:
    """Return the kind of a NumPy, ml_dtypes or torch dtype by its name, or None if no model accepts it."""
    prefixes = {"bool": "boolean", "int": "integer", "uint": "integer", "float": "floating", "bfloat": "floating"}
    return next((kind for prefix, kind in prefixes.items() if name.startswith(prefix)), None)


def check_dtype_kind(info: TensorInfo, source_dtype: str) -> None:
    """Raise `InputError` unless `source_dtype` is of the same kind as the input's dtype."""
    if get_dtype_kind(source_dtype) != get_dtype_kind(get_dtype_name(info.dtype)):
        raise InputError(
            f'input "{info.name}": expected dtype {info.dtype}, got {source_dtype}; cast the array explicitly, '
            "because there is no implicit conversion between booleans, integers and floating point"
        )


@cache
def get_dtype_name(dtype: np.dtype[Any]) -> str:
    """Return `dtype.name`, which NumPy takes microseconds to compute."""
    return dtype.name


@cache
def get_dtype_range(name: str) -> tuple[float, float]:
    """Return the minimum and maximum finite value of a dtype."""
    # Its iinfo and finfo also accept NumPy's dtypes.
    ml_dtypes = importlib.import_module("ml_dtypes")
    if get_dtype_kind(name) == "integer":
        integer_info = ml_dtypes.iinfo(getattr(ml_dtypes, name, name))
        return int(integer_info.min), int(integer_info.max)
    float_info = ml_dtypes.finfo(getattr(ml_dtypes, name, name))
    return float(float_info.min), float(float_info.max)


@cache
def is_range_preserved(source_dtype: str, target_dtype: str) -> bool:
    """Return whether the range of `target_dtype` contains that of `source_dtype`, which is of the same kind."""
    if source_dtype == target_dtype:
        return True
    (source_min, source_max), (minimum, maximum) = get_dtype_range(source_dtype), get_dtype_range(target_dtype)
    return minimum <= source_min and source_max <= maximum


def make_overflow_error(info: TensorInfo, value: object) -> InputError:
    """Return the error for a value outside the range of an input's dtype."""
    minimum, maximum = get_dtype_range(get_dtype_name(info.dtype))
    return InputError(f'input "{info.name}": the value {value} does not fit in {info.dtype} ({minimum} to {maximum})')


def contains_strings(value: object, max_depth: int = 8) -> bool:
    """Return whether a nested sequence contains strings, which NumPy would pad to the maximum length."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "SU"
    if isinstance(value, str | bytes):
        return True
    if max_depth < 0 or isinstance(value, Buffer) or not isinstance(value, Sequence):
        return False
    return not set(map(type, value)) <= _NUMBER_TYPES and any(contains_strings(item, max_depth - 1) for item in value)


def convert_input_array(info: TensorInfo, value: object) -> NDArray[Any]:
    """Return `value` as an aligned, contiguous array of the input's dtype, or raise `InputError`."""
    if type(value) is not np.ndarray and np.ma.is_masked(value):
        raise InputError(f'input "{info.name}" has masked values, which a model cannot skip; fill them first')
    if not isinstance(value, np.ndarray) and contains_strings(value):
        check_dtype_kind(info, "str")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f'input "{info.name}": cannot convert {type(value).__name__} to an array: {error}') from error
    if info.is_shape_tensor and array.ndim == 0 and info.shape == (1,):
        array = array.reshape(1)
    if array.size == 0 and isinstance(value, list | tuple):
        return np.empty(array.shape, info.dtype)
    if array.dtype == object:
        raise InputError(f'input "{info.name}": cannot convert {type(value).__name__} to an array of {info.dtype}')
    source_dtype, target_dtype = get_dtype_name(array.dtype), get_dtype_name(info.dtype)
    check_dtype_kind(info, source_dtype)
    if array.size == 0 or is_range_preserved(source_dtype, target_dtype):
        converted = np.asarray(array, info.dtype, order="C")
        return converted if converted.flags.aligned else converted.copy()
    minimum, maximum = get_dtype_range(target_dtype)
    if get_dtype_kind(source_dtype) == "integer":
        for extreme in (int(array.min()), int(array.max())):
            if not minimum <= extreme <= maximum:
                raise make_overflow_error(info, extreme)
        return array.astype(info.dtype, order="C")
    with np.errstate(all="ignore"):
        converted = array.astype(info.dtype, order="C")
        # The 4-bit type has no infinity, and would clip.
        finite = np.isfinite(converted) if target_dtype != "float4_e2m1fn" else np.abs(array) <= maximum
        if not finite.all() and (overflowed := np.isfinite(array) & ~finite).any():
            raise make_overflow_error(info, array[overflowed].flat[0])
    return converted
