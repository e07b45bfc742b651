"""Revalidation of input ranks after a network is modified, because some layers crash TensorRT on a scalar input."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from trtsharp._binding.layers.layer import Layer
from trtsharp._binding.layers.rank_checks import RankCheckedLayer, RankCheckingMixin, reject_scalar

if TYPE_CHECKING:
    from trtsharp._binding.builder.network import NetworkDefinition

# Native methods that can trigger shape inference. Other setters are exempt, so that the network can be repaired.
_SHAPE_INFERRING_METHODS = re.compile(r"getDimensions|[gs]etDimensionName|setChannelAxis|add(?!Input$|Constant$)\w+")


class RankRevalidationMixin(RankCheckingMixin):
    """Revalidates each `RankCheckedLayer` before the next shape inference, since any setter can change a rank."""

    _is_modified = False
    _needs_sorting = False
    _scanned_layer_count = 0
    # Indices of the scanned layers that are rank-checked, in topological order unless `_needs_sorting` is set.
    _checked_indices: tuple[int, ...] = ()

    def _validate_rank(self, tensor: object, description: str | None) -> None:
        super()._validate_rank(tensor, description)
        if description and not self._observes_calls:
            self._observes_calls = self._needs_sorting = True

    def _track_imported_layers(self) -> None:
        """Enable revalidation if a parser has added a rank-checked layer."""
        self._observes_calls = self._needs_sorting = self._observes_calls or bool(self._find_checked_layers())

    def _before_call(self, method_name: str) -> None:
        if self._is_modified and _SHAPE_INFERRING_METHODS.fullmatch(method_name):
            self._validate_ranks()
        self._is_modified |= method_name.startswith("set")
        self._needs_sorting |= method_name == "setInput"

    def _validate_ranks(self) -> None:
        """Raise `InputError` if any rank-checked input is a scalar."""
        if not self._observes_calls:
            return
        self._is_modified = False  # Prevents recursion: validation itself reads shapes.
        try:
            layers = self._find_checked_layers()
            if self._needs_sorting and len(layers) > 1:
                all_layers = list(cast("NetworkDefinition", self))
                self._checked_indices = _sort_topologically(all_layers, self._checked_indices)
                self._needs_sorting = False
                layers = self._find_checked_layers()
            for layer in layers:
                reject_scalar(layer.get_input(layer._checked_input_index), layer._describe_checked_input())
        except BaseException:
            self._is_modified = True
            raise

    def _find_checked_layers(self) -> list[RankCheckedLayer]:
        network = cast("NetworkDefinition", self)
        new_indices = range(self._scanned_layer_count, network.num_layers)
        self._checked_indices += tuple(i for i in new_indices if isinstance(network.get_layer(i), RankCheckedLayer))
        self._scanned_layer_count = new_indices.stop
        layers = map(network.get_layer, self._checked_indices)
        return [layer for layer in layers if isinstance(layer, RankCheckedLayer) and layer._describe_checked_input()]


def _sort_topologically(layers: Sequence[Layer], indices: tuple[int, ...]) -> tuple[int, ...]:
    """Sort `indices` of `layers` so that producers precede consumers. The back edges of loops are ignored."""
    producers = {layer.get_output(i): index for index, layer in enumerate(layers) for i in range(layer.num_outputs)}
    visited: set[int] = set()
    postorder: dict[int, int] = {}
    stack = list(indices)
    while stack:
        index = stack[-1]
        if index in visited:
            postorder.setdefault(stack.pop(), len(postorder))
            continue
        visited.add(index)
        inputs = map(layers[index].get_input, range(layers[index].num_inputs))
        stack += [producers[tensor] for tensor in inputs if tensor in producers and producers[tensor] not in visited]
    return tuple(sorted(indices, key=postorder.__getitem__))
