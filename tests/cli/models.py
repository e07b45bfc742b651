"""Small ONNX models whose results NumPy can compute exactly."""

import numpy as np
import onnx

from tests.inference.graphs import WEIGHTS, create_integer_floats, create_onnx

DENSE = create_onnx("(float[batch,64] x) => (float[batch,64] y) { p = MatMul(x, w) y = Relu(p) }", w=WEIGHTS)
ROWS = create_integer_floats(3, 64)
DENSE_RESULT = np.maximum(ROWS @ WEIGHTS, 0)

# Names that rich, a terminal, a page, a shell or numpy.savez could misinterpret.
FIRST, SECOND = "[bold]a:0[/]", "b, \x1b[2J'<img src=x onerror=alert(1)>"
MINUS, PLUS = "file", "</td><script>document.title='run'</script>\x9b\u202e"
LAYER = "[/red]<h1 id=injected>\x1b]0;title\x07"


def create_pair_model(first=FIRST, second=SECOND, plus=PLUS):
    """Return a model that computes the difference and the sum of two n x 4 inputs."""
    helper = onnx.helper
    a, b, *outputs = (helper.make_tensor_value_info(name, 1, ["n", 4]) for name in (first, second, MINUS, plus))
    nodes = [helper.make_node("Sub", [first, second], [MINUS], LAYER), helper.make_node("Add", [first, second], [plus])]
    graph = helper.make_graph(nodes, "pair", [a, b], outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


A, B = create_integer_floats(2, 4, seed=1), create_integer_floats(2, 4, seed=2)
