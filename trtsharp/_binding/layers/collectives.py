"""Collective communication between the GPUs that execute one engine."""

from __future__ import annotations

from collections.abc import Sequence

from trtsharp._binding.layers.enums import CollectiveOperation, LayerType, ReduceOperation
from trtsharp._binding.layers.layer import register_layer_class
from trtsharp._binding.layers.rank_checks import RankCheckedLayer, RankCheckingMixin
from trtsharp._binding.layers.tensor import Tensor
from trtsharp._common.result import make_try_variant
from trtsharp._ffi.declarations import native_method

__all__ = ["DistCollectiveLayer"]

# Only gathering a scalar crashes, but the layer has no getter for its operation.
_INPUT_DESCRIPTION = "the input of a collective"


@register_layer_class("IDistCollectiveLayer", LayerType.DIST_COLLECTIVE)
class DistCollectiveLayer(RankCheckedLayer):
    """Exchanges a tensor between ranks. Set `num_ranks` to the number of participating ranks."""

    _checked_input_index = 0

    def _describe_checked_input(self) -> str:
        return _INPUT_DESCRIPTION


class CollectiveLayersMixin(RankCheckingMixin):
    """`NetworkDefinition` methods that add multi-GPU layers."""

    def add_dist_collective(
        self,
        input: Tensor,
        dist_collective_op: CollectiveOperation,
        reduce_op: ReduceOperation,
        root: int,
        groups: Sequence[int] | None,
    ) -> DistCollectiveLayer:
        """Add a collective over the ranks in `groups`, or over all ranks if it is None.

        Pass `ReduceOperation.NONE` as `reduce_op` if the operation does not reduce, and -1 as `root` if it has no root.
        """
        self._validate_rank(input, _INPUT_DESCRIPTION)
        return self._add_dist_collective(input, dist_collective_op, reduce_op, root, () if groups is None else groups)

    try_add_dist_collective = make_try_variant(add_dist_collective)

    @native_method("addDistCollective")
    def _add_dist_collective(
        self,
        input: Tensor,
        dist_collective_op: CollectiveOperation,
        reduce_op: ReduceOperation,
        root: int,
        groups: Sequence[int],
    ) -> DistCollectiveLayer:
        """Add a collective. Empty `groups` selects all ranks."""
