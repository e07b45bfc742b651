"""ONNX models from text, with the domains that tests of invalid and unusual models use."""

import numpy as np
import onnx

OPSETS = '["": {}, "local": 1, "acme": 1, "com.microsoft": 1]'
FUNCTION = f'<domain: "local", opset_import: {OPSETS.format(17)}>'
VECTORS = "(float[4] x) => (float[4] y)"


def create_model(text, opset=17, **initializers):
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: {OPSETS.format(opset)}> g {text}")
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def create_if(output, then_nodes, then_output, else_output="e"):
    """Return the text of an If node on `c`, whose else branch negates `x`."""
    return (
        f"{output} = If(c) <then_branch = t () => (float[4] {then_output}) {{ {then_nodes} }}, "
        f"else_branch = f () => (float[4] {else_output}) {{ {else_output} = Neg(x) }}>"
    )
