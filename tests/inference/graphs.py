"""Small ONNX models whose results NumPy can compute exactly."""

import numpy as np
import onnx

WEIGHTS = np.random.default_rng(0).integers(-3, 4, (64, 64)).astype(np.float32)


def create_onnx(text, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model.SerializeToString()


def create_integer_floats(*shape, seed=0):
    """Random values whose sums and products are exact in float32."""
    return np.random.default_rng(seed).integers(-50, 50, shape).astype(np.float32)


# Each is an ONNX model and its build options.
MODELS = {
    "product": (
        create_onnx("(float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }", w=WEIGHTS),
        {"dims": {"n": (0, 8, 2048)}},
    ),
    "difference": (
        create_onnx(
            "(float[n,m] a, float[n,m] b) => (float[n,m] minus, float[n,m] plus) { minus = Sub(a, b) plus = Add(a, b) }"
        ),
        {"dims": {"n": (1, 8, 4096), "m": (1, 8, 4096)}},
    ),
    "types": (
        create_onnx(
            """(int64[n] ids, int32[n] counts, float16[n] halves, bool[n] flags, uint8[n] pixels, float scale)
            => (int64[n] ids2, int32[n] counts2, float16[n] halves2, bool[n] flags2, float[n] scaled, float scale2) {
                ids2 = Neg(ids) counts2 = Neg(counts) halves2 = Neg(halves) flags2 = Not(flags)
                floats = Cast<to=1>(pixels) scaled = Mul(floats, scale) scale2 = Add(scale, scale) }"""
        ),
        {"dims": {"n": (1, 3, 100_000)}},
    ),
    "nonzero": (
        create_onnx("(float[n] x) => (int64[1,k] where, float[n] twice) { where = NonZero(x) twice = Add(x, x) }"),
        {"dims": {"n": (1, 8, 100_000)}},
    ),
    "count": (
        create_onnx(
            """(float[16] x) => (float total) {
                where = NonZero(x) floats = Cast<to=1>(where) total = ReduceSum<keepdims=0>(floats) }"""
        ),
        {},
    ),
    "expand": (
        create_onnx("(float[1,1] x, int64[2] size) => (float[h,w] y) { y = Expand(x, size) }"),
        {"shapes": {"size": ((1, 1), (2, 2), (8, 8))}},
    ),
    "profiles": (
        create_onnx("(float[n,m] x) => (float[n,m] y) { y = Add(x, x) }"),
        {"dims": [{"n": (1, 2, 4), "m": (1, 8, 64)}, {"n": (16, 32, 64), "m": (1, 2, 4)}]},
    ),
}
