"""Arguments for a call, made from its annotations: one value for each binding."""

import os
from collections.abc import Buffer, Sequence
from enum import Enum
from functools import cache
from types import NoneType
from typing import Any, NamedTuple, get_args, get_origin

import numpy as np

import trtsharp
from trtsharp._ffi.annotations import ConvertWith, Mask, flatten_annotation, get_markers
from trtsharp._ffi.handle import NativeObject
from trtsharp._ffi.native_enum import NativeEnum

from .expected_differences import NVIDIA_ENUM_NAMES, NVIDIA_MEMBER_NAMES
from .stub_responses import get_sample_name

PERMUTATION = (2, 0, 1, 3, 4, 5, 7, 6)
WEIGHT_TYPES = ("float32", "float16", "int8", "int32", "bool")


class Pair(NamedTuple):
    reference: Any
    actual: Any


class UnavailableError(Exception):
    """One of the bindings cannot make a value that a call needs."""


def create_shared_pair(value):
    return Pair(value, value)


def get_allowed_types(annotation):
    """Return the types that an annotation allows, without markers."""
    return list(flatten_annotation(annotation)[0])


def is_subclass(annotation, base):
    return get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, base)


def find_mask_enum(annotation):
    return next((marker.enum for marker in get_markers(annotation) if isinstance(marker, Mask)), None)


def get_reference_members(nvidia, enum):
    """Return the members of NVIDIA's enum by name, as trtsharp spells it."""
    owner = nvidia.ILogger if enum is trtsharp.Severity else nvidia
    reference_enum = getattr(owner, NVIDIA_ENUM_NAMES.get(enum.__name__, enum.__name__), None)
    members = reference_enum.__members__ if reference_enum else {}
    return {NVIDIA_MEMBER_NAMES.get(name, name): member for name, member in members.items()}


def get_member_name(member):
    """Return trtsharp's name for a member of either binding's enum. NVIDIA keeps old names beside the new."""
    if isinstance(member, Enum):
        return member.name
    names = [NVIDIA_MEMBER_NAMES.get(name, name) for name, value in member.__members__.items() if value == member]
    own_names = getattr(getattr(trtsharp, type(member).__name__, None), "__members__", ())
    return next((name for name in names if name in own_names), member.name)


@cache
def get_enum_pairs(nvidia, enum):
    reference = get_reference_members(nvidia, enum)
    return [Pair(reference[member.name], member) for member in enum if member.name in reference]


def create_samples(objects, name, annotation, parameter_index):
    """Return the values to try for one parameter, the default first. Values differ between parameter indices."""
    if enum := find_mask_enum(annotation):
        return [Pair(1 << int(reference), 1 << actual) for reference, actual in get_enum_pairs(objects.nvidia, enum)]
    options = get_allowed_types(annotation)
    classes = [option for option in options if option is not NoneType]
    if trtsharp.Weights in classes or np.ndarray in map(get_origin, classes):
        arrays = [np.arange(1 + parameter_index, 6 + parameter_index).astype(dtype) for dtype in WEIGHT_TYPES]
        return list(map(create_shared_pair, arrays))
    if classes == [Any] and (via := next((m for m in get_markers(annotation) if isinstance(m, ConvertWith)), None)):
        return create_samples(objects, name, via.inner, parameter_index)
    if "field_collection" in name:
        return [objects.get_pair(trtsharp.PluginFieldCollection)]
    for cls in classes:
        if values := _create_samples_of_type(objects, name, cls, parameter_index):
            return values
    raise UnavailableError(f"no sample for {name}: {annotation}")


def _create_samples_of_type(objects, name, cls, parameter_index):
    if cls is bool:
        return [create_shared_pair(False), create_shared_pair(True)]
    if cls is int:
        return [create_shared_pair(1 + parameter_index)]
    if cls is float:
        return [create_shared_pair(0.25 + parameter_index / 16)]
    if cls is str or get_origin(cls) is os.PathLike:
        return [create_shared_pair(get_sample_name(parameter_index))]
    if cls in (Buffer, bytes):
        # An ONNX graph of one node, named by the index. The parser passes only valid ONNX to `supportsModel`.
        return [create_shared_pair(b":\x06\n\x04\x1a\x02n" + bytes([parameter_index]))]
    if is_subclass(cls, NativeEnum):
        pairs = get_enum_pairs(objects.nvidia, cls)
        return pairs[parameter_index % len(pairs) :] + pairs[: parameter_index % len(pairs)] if pairs else []
    if get_origin(cls) in (tuple, list, Sequence):
        return _create_sequence_samples(objects, name, get_args(cls), parameter_index)
    if objects.has_factory(cls) or is_subclass(cls, NativeObject):
        return [objects.get_pair(cls, parameter_index)]
    return []


def _create_sequence_samples(objects, name, items, parameter_index):
    if "transpose" in name:
        return [create_shared_pair(PERMUTATION)]
    length = len(items) if items[-1] is not Ellipsis and len(items) > 1 else 2 if "range" in name else 3
    pairs = [create_samples(objects, name, items[0], parameter_index + index)[0] for index in range(length)]
    return [Pair(*map(list, zip(*pairs, strict=True)))]
