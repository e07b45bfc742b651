"""Small models that a plain conversion to FP16 computes incorrectly, each with inputs that trigger the error."""

import numpy as np

from tests.inference.graphs import create_onnx

GENERATOR = np.random.default_rng(0)


def create_random(*shape, scale=1.0):
    return (GENERATOR.standard_normal(shape) * scale).astype(np.float32)


X, W = create_random(4, 16), create_random(16, 16, scale=0.25)
SIGNATURE = "(float[4,16] x) => (float[4,16] y)"
MASK = np.where(np.arange(16) < np.array([[16], [9], [1], [0]]), 0, np.finfo(np.float32).min).astype(np.float32)
BASIS = np.cos(2 * np.pi * np.outer(np.arange(1024), np.arange(1, 17)) / 1024).astype(np.float32)
TONE = (0.9 * BASIS[:, 3] + create_random(1024, scale=0.05))[None]

# Generated samples do not trigger the errors in these models, so the static rules must prevent them.
RULE_CASES = {
    "angle_table": (
        create_onnx(
            """(int64[4] position, float[4,16] x) => (float[4,16] y) { row = Gather(table, position)
            angle = Add(row, phase) sine = Sin(angle) a = MatMul(x, w) y = Mul(a, sine) }""",
            table=np.outer(np.arange(5000), np.linspace(0.1, 1, 16)).astype(np.float32),
            phase=create_random(16),
            w=W,
        ),
        {"position": np.array([4999, 4097, 3001, 7]), "x": X},
    ),
    "integer_features": (
        create_onnx(
            "(int32[4,16] x) => (float[4,16] y) { f = Cast<to=1>(x) a = Gemm(f, v) t = Tanh(a) y = MatMul(t, w) }",
            v=np.eye(16, dtype=np.float32) - np.eye(16, k=1, dtype=np.float32),
            w=W,
        ),
        {"x": GENERATOR.integers(90_000, 90_003, (4, 16)).astype(np.int32)},
    ),
    "large_float_feature": (
        create_onnx(
            f"{SIGNATURE} {{ a = MatMul(x, v) s = Sigmoid(a) y = MatMul(s, w) }}",
            v=W * np.float32([[1e-5]] + [[1]] * 15),
            w=W,
        ),
        {"x": X * np.float32([2e5] + [1] * 15)},
    ),
    "power_spectrum": (
        create_onnx(
            """(float[1,1024] x) => (float[1,16] y) { s = MatMul(x, basis) p = Pow(s, two)
            m = MatMul(p, filters) r = Sqrt(m) y = MatMul(r, filters) }""",
            basis=BASIS,
            two=np.float32(2),
            filters=np.abs(W),
        ),
        {"x": TONE},
    ),
    "log_spectrum": (
        create_onnx(
            """(float[1,1024] x) => (float[1,16] y) {
            s = MatMul(x, basis) p = Mul(s, s) floor = Add(p, epsilon) l = Log(floor) y = MatMul(l, w) }""",
            basis=BASIS,
            epsilon=np.float32(1e-10),
            w=W,
        ),
        {"x": TONE},
    ),
    "subnormal_weights": (
        create_onnx(
            f"{SIGNATURE} {{ a = MatMul(x, w) t = Transpose(v) y = MatMul(a, t) }}", w=W, v=W * np.float32(4e-8)
        ),
        {"x": X * 1000},
    ),
    "mask_input": (
        create_onnx(
            """(float[4,16] x, float[4,16] mask) => (float[4,16] y) {
            a = MatMul(x, w) s = Add(mask, a) p = Softmax(s) y = MatMul(p, w) }""",
            w=W,
        ),
        {"x": X, "mask": MASK},
    ),
    "mask_input_before_scaling": (
        create_onnx(
            """(float[4,16] x, float[4,16] mask) => (float[4,16] y) {
            a = MatMul(x, w) m = Add(a, mask) s = Div(m, two) p = Softmax(s) y = MatMul(p, w) }""",
            w=W,
            two=np.float32(2),
        ),
        {"x": X, "mask": MASK},
    ),
}

OVERFLOW_WEIGHTS = {"w": W, "large": W * 1000, "small": W / 1e3}
OVERFLOW_BODY = """[up] h = MatMul(a, large) [higher] o = MatMul(h, large) [relu] r = Relu(o)
    [down] d = MatMul(r, small) [lower] e = MatMul(d, small)"""
OVERFLOW = create_onnx(
    f"{SIGNATURE} {{ [first] a = MatMul(x, w) {OVERFLOW_BODY} [last] y = MatMul(e, w) }}", **OVERFLOW_WEIGHTS
)
"""Its weights fit FP16, and the results of "higher" and "relu" do not."""

CONTROL_FLOW = {
    "if": f"""y = If(c) <then_branch = t () => (float[4,16] e) {{ {OVERFLOW_BODY} }},
        else_branch = f () => (float[4,16] o) {{ o = MatMul(a, w) }}>""",
    "loop": f"""y = Loop(count, c, a) <body = b (int64 i, bool go, float[4,16] state) => (bool again, float[4,16] sum)
        {{ again = Identity(go) {OVERFLOW_BODY} sum = Add(state, e) }}>""",
}
SUBGRAPH_OVERFLOWS = {
    name: create_onnx(
        f"(float[4,16] x, bool c) => (float[4,16] y) {{ a = MatMul(x, w) {node} }}", count=2, **OVERFLOW_WEIGHTS
    )
    for name, node in CONTROL_FLOW.items()
}

CANCELLATION = create_onnx(
    f"""{SIGNATURE} {{ [first] a = MatMul(x, w) [second] b = MatMul(a, w) [third] c = MatMul(b, w)
    [shift] s = Add(c, offset) [restore] r = Sub(s, offset) [last] y = MatMul(r, w) }}""",
    w=W,
    offset=np.float32(2000),
)
"""Every value is in range, and "shift" rounds away most of the signal."""
