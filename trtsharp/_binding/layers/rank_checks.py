"""Layers that crash TensorRT if a particular input is a scalar. TensorRT validates every other rank itself."""

from __future__ import annotations

from contextlib import suppress
from typing import ClassVar, cast

from trtsharp._binding.layers.layer import Layer
from trtsharp._binding.layers.tensor import Tensor
from trtsharp._common.errors import InputError, TensorRtError
from trtsharp._ffi.handle import Handle


class RankCheckingMixin(Handle):
    """Base class of the network mixins that add a `RankCheckedLayer`."""

    def _validate_rank(self, tensor: object, description: str | None) -> None:
        reject_scalar(tensor, description)


def reject_scalar(tensor: object, description: str | None) -> None:
    """Raise `InputError` if `tensor` is a scalar. `description` names the input; None disables the check."""
    shape = None
    if description and isinstance(tensor, Tensor):
        with suppress(TensorRtError):  # Shape inference can fail in an incomplete network.
            shape = tensor.shape
    if shape == ():
        raise InputError(f"{description} must have at least one dimension, but {tensor!r} is a scalar")


class RankCheckedLayer(Layer):
    """A layer with an input that must not be a scalar while `_describe_checked_input` returns a description."""

    _checked_input_index: ClassVar[int] = 1

    def set_input(self, index: int, tensor: Tensor) -> None:
        """Replace the input at `index`."""
        if index == self._checked_input_index:
            reject_scalar(tensor, self._describe_checked_input())
        super().set_input(index, tensor)

    def _describe_checked_input(self) -> str | None:
        raise NotImplementedError

    def _validate_checked_input(self, description: str | None) -> None:
        if description:
            cast(RankCheckingMixin, self._owner)._validate_rank(self.get_input(self._checked_input_index), description)
