"""Rewrites the syntax that Python 3.12 added, so that the child process can run it on Python 3.11."""

import ast

_TYPING = "__import__('typing')"


def lower_source(source):
    """Return `source` without PEP 695 syntax and f-strings. Its `type` aliases need backports.py at run time."""
    lowering = _Lowering()
    module = lowering.visit(ast.parse(source))
    header_length = int(ast.get_docstring(module) is not None)
    header_length += sum(isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in module.body)
    module.body[header_length:header_length] = ast.parse("\n".join(lowering.declarations)).body
    return ast.unparse(module) + "\n"


def _parse_expression(source):
    return ast.parse(source, mode="eval").body


class _Lowering(ast.NodeTransformer):
    def __init__(self):
        self.declarations = []

    def _hoist_type_parameters(self, node):
        """Declare the type parameters of `node` at module level, without their bounds, and return them as indices."""
        parameters, node.type_params = node.type_params, []
        self.declarations += [
            f"{parameter.name} = {_TYPING}.{type(parameter).__name__}({parameter.name!r})" for parameter in parameters
        ]
        return [
            f"*{parameter.name}" if isinstance(parameter, ast.TypeVarTuple) else parameter.name
            for parameter in parameters
        ]

    def visit_FunctionDef(self, node):
        self._hoist_type_parameters(node)
        return self.generic_visit(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node):
        if parameters := self._hoist_type_parameters(node):
            node.bases.append(_parse_expression(f"{_TYPING}.Generic[{', '.join(parameters)}]"))
        return self.generic_visit(node)

    def visit_TypeAlias(self, node):
        self._hoist_type_parameters(node)
        name, value = node.name.id, ast.unparse(self.visit(node.value))
        return ast.parse(f"{name} = {_TYPING}.TypeAliasType({name!r}, lambda: {value})").body

    def visit_JoinedStr(self, node):
        """Use `str.format`, because both the source and `ast.unparse` may nest quotes as PEP 701 allows."""
        template, arguments = "", []
        for part in node.values:
            if isinstance(part, ast.Constant):
                template += part.value.replace("{", "{{").replace("}", "}}")
            else:
                template += "{:{}}" if part.conversion == -1 else "{!" + chr(part.conversion) + ":{}}"
                arguments += [self.visit(part.value), self.visit(part.format_spec or ast.Constant(""))]
        return ast.Call(ast.Attribute(ast.Constant(template), "format"), arguments, [])
