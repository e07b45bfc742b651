"""Names for the nodes and tensors that a rewrite adds."""

from __future__ import annotations

import itertools

import onnx

from trtsharp._formats.onnx.traversal import iterate_nodes, list_graphs


class NameGenerator:
    """Generates names that no node or tensor of a model has."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._used = {name for node in iterate_nodes(model) for name in (node.name, *node.input, *node.output)}
        for graph in list_graphs(model):
            if isinstance(graph, onnx.GraphProto):
                self._used.update((value.name for value in graph.input), (value.name for value in graph.initializer))
        self._numbers = itertools.count()

    def generate(self, stem: str) -> str:
        """Return `stem` with a new number."""
        return next(name for number in self._numbers if (name := f"{stem}_{number}") not in self._used)
