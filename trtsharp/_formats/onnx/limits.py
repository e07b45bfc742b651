"""The largest graph that is accepted. The limits apply with every function call expanded."""

from __future__ import annotations

from typing import NamedTuple

from trtsharp._common.errors import ParseError

MAX_NODE_COUNT = 250_000
MAX_NESTING_DEPTH = 24
"""Levels of subgraphs and function calls. TensorRT's parser has the same limit."""
MAX_INLINED_BYTES = 2**30

NESTING_MESSAGE = (
    f"has subgraphs or function calls that are nested beyond the limit of {MAX_NESTING_DEPTH} levels; "
    "export the model with less nested control flow"
)


class GraphSize(NamedTuple):
    """The size of a graph or a function. `inlined_bytes` is what inlining its calls copies."""

    node_count: int
    depth: int = 0
    inlined_bytes: int = 0


def check_limits(size: GraphSize, subject: str) -> None:
    """Raise `ParseError` if `size` exceeds a limit."""
    if size.depth > MAX_NESTING_DEPTH:
        raise ParseError(f"{subject} {NESTING_MESSAGE}")
    if size.node_count > MAX_NODE_COUNT:
        raise ParseError(
            f"{subject} exceeds the limit of {MAX_NODE_COUNT:,} nodes, with subgraphs and function calls counted; "
            "split the model, or export its loops as Loop nodes"
        )
    if size.inlined_bytes > MAX_INLINED_BYTES:
        raise ParseError(
            f"{subject} exceeds the limit of {MAX_INLINED_BYTES:,} bytes of inlined functions; "
            "pass large constants to functions as inputs"
        )
