"""Shape classes, as in NVIDIA's package. Shape parameters accept any sequence of ints; results are tuples."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from trtsharp._common.constants import MAX_RANK
from trtsharp._common.errors import InputError

__all__ = ["Dims", "Dims2", "Dims3", "Dims4", "DimsHW", "Permutation", "volume"]


class Dims(tuple[int, ...]):
    """A shape: a tuple of at most `MAX_DIMS` ints."""

    __slots__ = ()
    MAX_DIMS: ClassVar[int] = MAX_RANK

    def __new__(cls, shape: Iterable[int] = ()) -> Self:
        sizes = tuple(map(operator.index, shape))
        if len(sizes) > cls.MAX_DIMS:
            raise InputError(f"shape: expected at most {cls.MAX_DIMS} dimensions, got {len(sizes)}")
        return super().__new__(cls, sizes)


class _FixedRankDims(Dims):
    __slots__ = ()
    _axes: ClassVar[tuple[str, ...]]

    def __new__(cls, *sizes: Any, **keywords: Any) -> Self:
        rank = len(cls._axes)
        arguments = (*sizes, *(keywords.pop(key) for key in ("shape", *cls._axes[len(sizes) :]) if key in keywords))
        if keywords:
            raise TypeError(f"{cls.__name__} got an unexpected or repeated argument {next(iter(keywords))!r}")
        shape = (
            tuple(arguments[0])
            if len(arguments) == 1 and isinstance(arguments[0], Iterable)
            else arguments or (0,) * rank
        )
        if len(shape) != rank:
            raise InputError(f"{cls.__name__}: expected {rank} dimensions, got {len(shape)}")
        return super().__new__(cls, shape)


class Dims2(_FixedRankDims):
    """A shape of two dimensions, passed as separate arguments or as one sequence."""

    __slots__ = ()
    _axes = ("dim0", "dim1")


class Dims3(_FixedRankDims):
    """A shape of three dimensions, passed as separate arguments or as one sequence."""

    __slots__ = ()
    _axes = ("dim0", "dim1", "dim2")


class Dims4(_FixedRankDims):
    """A shape of four dimensions, passed as separate arguments or as one sequence."""

    __slots__ = ()
    _axes = ("dim0", "dim1", "dim2", "dim3")


class DimsHW(Dims2):
    """A height and a width."""

    __slots__ = ()
    _axes = ("h", "w")

    @property
    def h(self) -> int:
        """The height."""
        return self[0]

    @property
    def w(self) -> int:
        """The width."""
        return self[1]


class Permutation(Dims):
    """An order of axes: item `i` is the input axis that becomes output axis `i`."""

    __slots__ = ()


def volume(iterable: Iterable[int]) -> int:
    """Return the product of a shape's dimensions, which is 1 for a scalar."""
    return math.prod(map(operator.index, iterable))
