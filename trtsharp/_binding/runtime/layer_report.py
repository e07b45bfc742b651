"""Parsing of an inspector's JSON report, for every API line."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from trtsharp._binding.types.dtypes import DataType
from trtsharp._binding.types.enums import TensorLocation
from trtsharp._common.constants import Shape
from trtsharp._common.errors import TensorRtError

_DATA_TYPES = {member.name: member for member in DataType} | {
    "FP32": DataType.FLOAT,
    "FLOAT32": DataType.FLOAT,
    "FP16": DataType.HALF,
    "FLOAT16": DataType.HALF,
    "BFLOAT16": DataType.BF16,
}


@dataclass(frozen=True)
class TensorRecord:
    """An input or output of a layer. `format` is TensorRT's description of the format. Unreported fields are None."""

    name: str
    shape: Shape | None
    dtype: DataType | None
    format: str | None
    location: TensorLocation | None


@dataclass(frozen=True)
class LayerRecord:
    """One layer of an engine. `origin` names the source nodes, and `details` is TensorRT's complete JSON object."""

    index: int
    name: str
    type: str | None = None
    inputs: tuple[TensorRecord, ...] = ()
    outputs: tuple[TensorRecord, ...] = ()
    tactic: str | None = None
    origin: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)


def parse_layers(report: str) -> list[LayerRecord]:
    """Return the layers in an engine's JSON report."""
    try:
        # TensorRT separates the nodes in a layer's metadata with a raw control character.
        layers = json.loads(report, strict=False)["Layers"]
    except (ValueError, KeyError) as error:
        raise TensorRtError(f"cannot parse TensorRT's layer report ({error}); see get_engine_information") from None
    return [_parse_layer(index, layer) for index, layer in enumerate(layers)]


def resolve_io_tensors(layers: list[LayerRecord], io_tensors: Mapping[str, TensorRecord]) -> list[LayerRecord]:
    """Return `layers` with unreported dtypes and dynamic dimensions taken from the `io_tensors` of the same name."""

    def resolve(tensor: TensorRecord) -> TensorRecord:
        if (io_tensor := io_tensors.get(tensor.name)) is None:
            return tensor
        reported, shape = tensor.shape or (), io_tensor.shape or ()
        # A layer may access a reshaped view of the tensor.
        matches = len(reported) == len(shape) > 0 and all(reported[i] in (-1, size) for i, size in enumerate(shape))
        dtype = io_tensor.dtype if tensor.dtype is None else tensor.dtype
        return replace(tensor, shape=tuple(shape) if matches else tensor.shape, dtype=dtype)

    return [
        replace(layer, inputs=tuple(map(resolve, layer.inputs)), outputs=tuple(map(resolve, layer.outputs)))
        for layer in layers
    ]


def _parse_layer(index: int, layer: str | dict[str, Any]) -> LayerRecord:
    if isinstance(layer, str):
        return LayerRecord(index, layer)
    return LayerRecord(
        index=index,
        name=layer.get("Name", ""),
        type=layer.get("LayerType"),
        inputs=tuple(map(_parse_tensor, layer.get("Inputs", ()))),
        outputs=tuple(map(_parse_tensor, layer.get("Outputs", ()))),
        tactic=layer.get("TacticName") or layer.get("TacticValue"),
        origin=layer.get("Metadata") or None,
        details=layer,
    )


def _parse_tensor(tensor: dict[str, Any]) -> TensorRecord:
    # Before line 11, one field has both the format and the data type.
    format_and_dtype = tensor.get("Format/Datatype")
    tokens = re.findall(r"\w+", (tensor.get("Datatype") or format_and_dtype or "").upper())
    return TensorRecord(
        name=tensor.get("Name", ""),
        shape=tuple(tensor["Dimensions"]) if "Dimensions" in tensor else None,
        dtype=next((_DATA_TYPES[token] for token in tokens if token in _DATA_TYPES), None),
        format=tensor.get("Format", format_and_dtype),
        location=TensorLocation.__members__.get(tensor.get("Location", "").upper()),
    )
