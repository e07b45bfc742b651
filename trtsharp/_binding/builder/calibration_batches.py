"""Validation of calibration batches against a network's inputs. TensorRT reads batch memory without any checks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trtsharp._binding.layers.tensor import Tensor
from trtsharp._binding.types.dtypes import nptype
from trtsharp._common.constants import Shape
from trtsharp._common.errors import InputError

Batch = Mapping[str, ArrayLike] | ArrayLike


class BatchInput(NamedTuple):
    """The expected shape and dtype of one input. The first batch determines each dimension that is -1."""

    shape: Shape
    dtype: np.dtype[Any]
    is_shape_tensor: bool = False

    @classmethod
    def from_tensor(cls, tensor: Tensor) -> BatchInput:
        """Return the specification of the network input `tensor`."""
        return cls(tensor.shape, np.dtype(nptype(tensor.dtype)), tensor.is_shape_tensor)


def validate_batches(batches: Iterable[Batch], inputs: Mapping[str, BatchInput]) -> Iterator[dict[str, NDArray[Any]]]:
    """Yield each batch as a dict by input name, validated and converted to contiguous arrays of the inputs' dtypes."""
    for batch_index, batch in enumerate(batches):
        values_by_name = batch if isinstance(batch, Mapping) else {next(iter(inputs), ""): batch}
        if values_by_name.keys() != inputs.keys():
            actual = f"has {list(batch)}" if isinstance(batch, Mapping) else "is one array"
            names = ", ".join(map(repr, inputs))
            raise InputError(
                f"calibration batch {batch_index} {actual}; expected a dict with exactly the inputs {names}"
            )
        arrays = {
            name: _convert_array(values_by_name[name], expected, f"calibration batch {batch_index}: input {name!r}")
            for name, expected in inputs.items()
        }
        inputs = {name: expected._replace(shape=arrays[name].shape) for name, expected in inputs.items()}
        yield arrays


def _convert_array(value: ArrayLike, expected: BatchInput, label: str) -> NDArray[Any]:
    array = np.asarray(value)
    pairs = zip(array.shape, expected.shape, strict=False)
    if array.ndim != len(expected.shape) or any(expected_size not in (size, -1) for size, expected_size in pairs):
        raise InputError(f"{label} has shape {array.shape}, not {expected.shape}; all batches must have the same shape")
    if np.can_cast(array.dtype, expected.dtype, "same_kind"):
        with np.errstate(over="ignore"):
            converted = array.astype(expected.dtype, order="C", copy=False)
        if np.array_equal(converted, array) if expected.dtype.kind in "biu" else np.isfinite(converted).all():
            return converted
    raise InputError(f"{label}: the {array.dtype} values are not all finite and representable as {expected.dtype}")
