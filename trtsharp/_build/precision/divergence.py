"""Compares a model's intermediate tensors with the reference, to find where they start to differ."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trtsharp._build.cpu_evaluation import Arrays
from trtsharp._build.precision.analysis import Analysis, Node, Trait, Value
from trtsharp._build.precision.policy import LAYOUT_OPS
from trtsharp._common.comparison import Comparison, ErrorLimits, compare_arrays


class TensorComparison(NamedTuple):
    """One output of `node`, compared with the reference."""

    node: Node
    name: str
    comparison: Comparison


def list_traced_values(nodes: Iterable[Node]) -> list[Value]:
    """Return the outputs of `nodes` in which an error can arise or become visible, and that an engine can return."""
    return [
        value
        for node in nodes
        if node.parent is None and node.operator not in LAYOUT_OPS and not node.operator.endswith("DequantizeLinear")
        for value in node.float_outputs
        if not value.is_masked and Trait.VARIABLE in value.traits
    ]


def compare_finite_values(actual: NDArray[Any], expected: NDArray[Any], limits: ErrorLimits) -> Comparison:
    """Compare the elements that are finite in `expected`."""
    if actual.shape == expected.shape and not (is_finite := np.isfinite(expected)).all():
        actual, expected = (np.where(is_finite, array, 0) for array in (actual, expected))
    return compare_arrays(actual, expected, limits)


def compare_tensors(
    values: Iterable[Value], actual: Arrays, expected: Arrays, limits: ErrorLimits
) -> list[TensorComparison]:
    """Compare each of `values`, in their order."""
    return [
        TensorComparison(
            value.producer, value.name, compare_finite_values(actual[value.name], expected[value.name], limits)
        )
        for value in values
        if value.producer
    ]


def find_ancestors(analysis: Analysis, nodes: Iterable[Node], max_depth: float = math.inf) -> set[str]:
    """Return the names of `nodes` and of those that they depend on, through at most `max_depth` nodes that compute."""
    depths = {node.name: 0 for node in nodes}
    # The nodes of a subgraph follow their parent, and take its depth.
    children = defaultdict(list)
    for node in analysis.nodes.values():
        if node.parent:
            children[node.parent.name].append(node)

    def visit(node: Node) -> None:
        for child in reversed(children[node.name]):
            depths[child.name] = depths[node.name]
            visit(child)
        depth = depths[node.name] + (node.operator not in LAYOUT_OPS)
        for value in node.inputs:
            if value and value.producer and depth <= max_depth:
                depths[value.producer.name] = min(depths.get(value.producer.name, depth), depth)

    for node in reversed(analysis.nodes.values()):
        if node.parent is None and node.name in depths:
            visit(node)
    return set(depths)
