"""Where each node is in the user's file. A node carries its location through sorting, inlining and conversion."""

from __future__ import annotations

import onnx

from trtsharp._common.errors import ParseError
from trtsharp._formats.onnx.traversal import get_operator

LOCATION_KEY = "trtsharp.location"


def record_locations(graph: onnx.GraphProto | onnx.FunctionProto, prefix: str = "") -> None:
    """Give each node of `graph` and of its subgraphs a location such as "node 3 > body > node 0"."""
    for index, node in enumerate(graph.node):
        set_location(node, f"{prefix}node {index}")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                record_locations(attribute.g, f"{prefix}node {index} > {attribute.name} > ")


def set_location(node: onnx.NodeProto, location: str | None) -> None:
    """Replace the node's location, or remove it if `location` is None."""
    for index in reversed(range(len(node.metadata_props))):
        if node.metadata_props[index].key == LOCATION_KEY:
            del node.metadata_props[index]
    if location is not None:
        node.metadata_props.add(key=LOCATION_KEY, value=location)


def get_location(node: onnx.NodeProto) -> str:
    """Return the node's location. A node that a rewrite added has none."""
    return next((str(entry.value) for entry in node.metadata_props if entry.key == LOCATION_KEY), "added node")


def describe_node(node: onnx.NodeProto) -> str:
    """Return the node's location, name and operator."""
    return f"{get_location(node)} ({f'{node.name!r} ' if node.name else ''}{get_operator(node)})"


def create_node_error(node: onnx.NodeProto, problem: str) -> ParseError:
    """Return the error for an invalid node."""
    return ParseError(f"{describe_node(node)} {problem}; correct the model, or export it again")
