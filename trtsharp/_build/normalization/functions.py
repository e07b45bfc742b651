"""A model's local functions: which one a node calls, how large the calls expand, and their inlining."""

from __future__ import annotations

import re
from collections.abc import Container

import onnx
import onnx.inliner
from onnx import helper

from trtsharp._common.errors import ParseError
from trtsharp._formats.onnx.limits import GraphSize, check_limits
from trtsharp._formats.onnx.locations import (
    create_node_error,
    describe_node,
    get_location,
    record_locations,
    set_location,
)
from trtsharp._formats.onnx.traversal import get_subgraphs, is_standard_domain, iterate_graph_nodes
from trtsharp._formats.onnx.weights import get_external_data

FunctionId = tuple[str, str, str]

# The inliner substitutes attribute references, so this attribute takes a call's location and name to its nodes.
_CALLER_ATTRIBUTE = "trtsharp.caller"
_INLINER_SUFFIX = re.compile(r"__\d+(_\d+)?$")


class FunctionTable:
    """The functions that a model calls. Construction raises `ParseError` for recursion or an exceeded limit."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._by_id = {_get_id(function): function for function in reversed(model.functions)}
        self._by_name = {function.name: function for function in reversed(model.functions)}
        self._sizes: dict[FunctionId, GraphSize | None] = {}
        self._measure_graph(model.graph, 0)

    @property
    def called_functions(self) -> list[onnx.FunctionProto]:
        """The functions that the main graph calls, directly or not."""
        return [self._by_id[function_id] for function_id in self._sizes]

    def inline_calls(self, plugin_names: Container[str]) -> onnx.ModelProto:
        """Return the model with its calls inlined, except those of a function that TensorRT has a plugin for."""
        model, levels = self._model, dict[int, list[onnx.FunctionProto]]()
        functions = [onnx.FunctionProto.FromString(function.SerializeToString()) for function in self.called_functions]
        del model.functions[:]
        for function, size in zip(functions, self._sizes.values(), strict=True):
            if size and function.name not in plugin_names:
                levels.setdefault(size.depth, []).append(function)
        # A caller is deeper than its callees. With one level at a time, every call has its final attributes.
        for depth in sorted(levels, reverse=True):
            model = _inline_level(model, levels[depth])
        model.functions.extend(function for function in functions if function.name in plugin_names)
        return model

    def _resolve_call(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        """The parser prefers its importers to functions, and finds a function by its name alone."""
        if node.op_type not in self._by_name or node.op_type.startswith("TRT_"):
            return None
        function = self._by_id.get((node.domain, node.op_type, node.overload))
        if onnx.defs.has(node.op_type) and (function is None or is_standard_domain(node.domain)):
            return None
        function = function or self._by_name[node.op_type]
        node.domain, node.overload = function.domain, function.overload
        return function

    def _measure_graph(self, graph: onnx.GraphProto | onnx.FunctionProto, level: int) -> GraphSize:
        node_count, depth, inlined_bytes = len(graph.node), 0, 0
        for node in graph.node:
            if not (subgraphs := get_subgraphs(node)) and node.op_type not in self._by_name:
                continue
            check_limits(GraphSize(0, level + 1), describe_node(node))
            sizes = [self._measure_graph(subgraph, level + 1) for subgraph in subgraphs]
            if function := self._resolve_call(node):
                sizes.append(self._measure_call(node, function, level + 1))
            for size in sizes:
                node_count, inlined_bytes = node_count + size.node_count, inlined_bytes + size.inlined_bytes
                depth = max(depth, size.depth + 1)
            check_limits(GraphSize(node_count, level + depth, inlined_bytes), describe_node(node))
        return GraphSize(node_count, depth, inlined_bytes)

    def _measure_call(self, node: onnx.NodeProto, function: onnx.FunctionProto, level: int) -> GraphSize:
        if len(node.input) > len(function.input) or len(node.output) > len(function.output):
            raise create_node_error(node, f"has more inputs or outputs than function {function.name!r} declares")
        if any(attribute.HasField("g") for attribute in (*node.attribute, *function.attribute_proto)):
            raise create_node_error(node, "passes a graph to a function, which is not supported")
        function_id = _get_id(function)
        if function_id not in self._sizes:
            self._sizes[function_id] = None
            overload = f" (overload {function.overload!r})" if function.overload else ""
            record_locations(function, f"function {'.'.join(filter(None, function_id[:2]))!r}{overload} > ")
            body = self._measure_graph(function, level)
            self._sizes[function_id] = body._replace(inlined_bytes=body.inlined_bytes + _count_bytes(function))
        if (size := self._sizes[function_id]) is None:
            raise create_node_error(node, f"is a recursive call of function {function.name!r}, which ONNX forbids")
        return size


def _get_id(function: onnx.FunctionProto) -> FunctionId:
    return function.domain, function.name, function.overload


def _count_bytes(function: onnx.FunctionProto) -> int:
    tensors = (attribute.t for node in iterate_graph_nodes(function) for attribute in node.attribute)
    return int(function.ByteSize()) + sum(data.length for data in map(get_external_data, tensors) if data)


def _inline_level(model: onnx.ModelProto, functions: list[onnx.FunctionProto]) -> onnx.ModelProto:
    """onnx-ir's `InlinePass` takes quadratic time in the calls of one function, so this uses ONNX's inliner."""
    by_id = {_get_id(function): function for function in functions}
    for node in iterate_graph_nodes(model.graph):
        if function := by_id.get((node.domain, node.op_type, node.overload)):
            explicit_names = {attribute.name for attribute in node.attribute}
            node.attribute.extend(default for default in function.attribute_proto if default.name not in explicit_names)
            node.attribute.append(helper.make_attribute(_CALLER_ATTRIBUTE, [get_location(node), node.name]))
    domains = {opset.domain for opset in model.opset_import}
    for function in functions:
        _prepare_body(function)
        model.opset_import.extend(opset for opset in function.opset_import if opset.domain not in domains)
        domains.update(opset.domain for opset in function.opset_import)
        # As in the parser, a function's nodes have the model's opsets.
        del function.opset_import[:]
    model.functions.extend(functions)
    try:
        model = onnx.inliner.inline_local_functions(model)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise ParseError(f"the model's functions cannot be inlined ({error}); export it without functions") from error
    for node in iterate_graph_nodes(model.graph):
        if node.attribute and node.attribute[-1].name == _CALLER_ATTRIBUTE:
            call_location, call_name = (text.decode() for text in node.attribute.pop().strings)
            set_location(node, f"{call_location} > {get_location(node)}")
            node.name = "/".join(filter(None, (call_name, _INLINER_SUFFIX.sub("", node.name))))
    return model


def _prepare_body(function: onnx.FunctionProto) -> None:
    # The inliner binds each output to a node's result, so an output that repeats an input or an output needs a node.
    bound_names = set(function.input)
    for index, name in enumerate(function.output):
        if name in bound_names:
            function.output[index] = f"{name}/output_{index}"
            function.node.append(helper.make_node("Identity", [name], [function.output[index]]))
        bound_names.add(name)
    for node in iterate_graph_nodes(function):
        node.attribute.add(name=_CALLER_ATTRIBUTE, ref_attr_name=_CALLER_ATTRIBUTE, type=onnx.AttributeProto.STRINGS)
