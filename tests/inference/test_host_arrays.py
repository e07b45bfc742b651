"""Any host input returns the result of a contiguous copy, or raises a descriptive error."""

import collections
import gc
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import trtsharp
from tests.inference.graphs import WEIGHTS, create_integer_floats, create_onnx
from trtsharp import InputError

X = create_integer_floats(5, 64)
TYPED_INPUTS = {
    "ids": np.array([1, -2, 2**31 - 1]),
    "counts": np.array([3, 4, 5], np.int32),
    "halves": np.array([0.5, -2, 65504], np.float16),
    "flags": np.array([True, False, True]),
    "pixels": np.array([0, 7, 255], np.uint8),
    "scale": np.array(0.5, np.float32),
}


def make_unaligned(array):
    raw = np.zeros(array.nbytes + 1, np.uint8)[1:]
    raw[:] = array.ravel().view(np.uint8)
    return raw.view(array.dtype).reshape(array.shape)


def make_read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda x: x.astype(">f4"),
    "unaligned": make_unaligned,
    "read-only": make_read_only,
    "float64": lambda x: x.astype(np.float64),
    "float16": lambda x: x.astype(np.float16),
    "bfloat16": lambda x: x.astype(ml_dtypes.bfloat16),
    "list": lambda x: x.tolist(),
    "unmasked": np.ma.array,
    "memoryview": memoryview,
    "dlpack": OnlyDLPack,
}


@pytest.mark.parametrize("form", FORMS)
def test_call_with_any_array_form_matches_contiguous_input(load, form):
    model = load("product")
    for _ in range(3):
        np.testing.assert_array_equal(model(FORMS[form](X))["y"], X @ WEIGHTS)
    assert model.statistics.graph_replays > 0


def test_call_with_any_view_and_size_is_correct(load):
    model = load("difference")
    source = create_integer_floats(2100, 2100)

    @settings(max_examples=25)
    @given(st.sampled_from([1, 3, 31, 130, 700]), st.sampled_from([1, 33, 300, 700]), st.sampled_from([1, 3, -2]))
    def check_view(rows, columns, step):
        a, b = source[::step, ::step][:rows, :columns], source[:columns, :rows].T.copy()
        for _ in range(3):
            results = model(a=a, b=b)
            np.testing.assert_array_equal(results["minus"], a - b)
            np.testing.assert_array_equal(results["plus"], a + b)

    check_view()


def test_call_with_inputs_copied_in_parallel_is_correct(load):
    model = load("difference")
    for seed in range(3):
        a, b = create_integer_floats(1501, 1499, seed=seed), create_integer_floats(1501, 1499, seed=seed + 9)
        np.testing.assert_array_equal(model(a=a, b=b)["minus"], a - b)


def test_call_with_named_inputs_in_any_order_binds_by_name(load):
    model, a, b = load("difference"), create_integer_floats(2, 3), create_integer_floats(2, 3, seed=1)
    for results in (model(b=b, a=a), model({"b": b, "a": a}), model(collections.UserDict(b=b, a=a))):
        np.testing.assert_array_equal(results["minus"], a - b)


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda model: model(X, X), 'inputs must be passed by name.*"a", "b"'),
        (lambda model: model(X), "inputs must be passed by name"),
        (lambda model: model(X, b=X), "inputs must be passed by name"),
        (lambda model: model(a=X), 'missing input "b"'),
        (lambda model: model(), 'missing input "a", "b"'),
        (lambda model: model(a=X, b=X, c=X), 'no input "c"; its inputs are "a", "b"'),
        (lambda model: model({"a": X, "\x1b[2J": X}), r'no input "\\x1b\[2J"'),
        (lambda model: model(a=X, b=None), 'input "b": cannot convert NoneType to an array'),
        (lambda model: model(a=X, b="text"), 'input "b": expected dtype float32, got str'),
        (lambda model: model(a=X, b=[[1.0], [2.0, 3.0]]), 'input "b": cannot convert list to an array'),
        (lambda model: model(a=X, b=np.ma.masked_less(X, 0)), 'input "b" has masked values'),
        (lambda model: model(a=X, b=torch.eye(3).to_sparse()), '"b": cannot convert Tensor'),
    ],
)
def test_invalid_call_raises_input_error_and_model_stays_usable(load, call, pattern):
    model = load("difference")
    with pytest.raises(InputError, match=pattern):
        call(model)
    np.testing.assert_array_equal(model(a=X, b=X)["plus"], 2 * X)


def test_call_with_every_dtype_round_trips(load):
    model = load("types")
    for _ in range(3):
        results = model(TYPED_INPUTS)
        assert {name: array.dtype for name, array in results.items()} == {t.name: t.dtype for t in model.outputs}
        assert {name: array.tolist() for name, array in results.items()} == {
            "ids2": [-1, 2, 1 - 2**31],
            "counts2": [-3, -4, -5],
            "halves2": [-0.5, 2, -65504],
            "flags2": [False, True, False],
            "scaled": [0, 3.5, 127.5],
            "scale2": 1.0,
        }


@pytest.mark.requires("bfloat16")
def test_call_with_bfloat16_round_trips():
    source = create_onnx("(bfloat16[4] x) => (bfloat16[4] y) { y = Add(x, x) }")
    with trtsharp.load(source, cache=False) as model:
        assert model(np.array([1, -2, 0.5, 3e30]))["y"].dtype == ml_dtypes.bfloat16
        assert model(np.array([1, -2, 0.5, 256], ml_dtypes.bfloat16))["y"].tolist() == [2, -4, 1, 512]
        assert model(torch.tensor([1, -2, 0.5, 256], dtype=torch.bfloat16))["y"].tolist() == [2, -4, 1, 512]
        if torch.cuda.is_available():
            assert model(torch.tensor([1, -2, 0.5, 256]).cuda().bfloat16())["y"].tolist() == [2, -4, 1, 512]


@pytest.mark.requires("not bfloat16")
def test_load_bfloat16_model_on_line_8_raises():
    source = create_onnx("(bfloat16[4] x) => (bfloat16[4] y) { y = Add(x, x) }")
    with pytest.raises(trtsharp.TensorRtError, match=r"(?i)bfloat16"):
        trtsharp.load(source, cache=False)


@pytest.mark.parametrize(
    ("name", "value", "output", "expected"),
    [
        ("ids", np.array([1, 2, 3], np.int32), "ids2", [-1, -2, -3]),
        ("ids", [1, 2, 3], "ids2", [-1, -2, -3]),
        ("counts", np.array([1, 2, -(2**31) + 1]), "counts2", [-1, -2, 2**31 - 1]),
        ("counts", np.array([1, 2, 3], np.uint64), "counts2", [-1, -2, -3]),
        ("halves", np.array([1, np.inf, 0.25], np.float32), "halves2", [-1, -np.inf, -0.25]),
        ("pixels", [2, 4, 254], "scaled", [1, 2, 127]),
        ("scale", 2.0, "scale2", 4),
        ("scale", np.float64(3), "scale2", 6),
    ],
)
def test_call_with_values_in_range_converts_within_dtype_kind(load, name, value, output, expected):
    assert load("types")(TYPED_INPUTS | {name: value})[output].tolist() == expected


@pytest.mark.parametrize(
    ("name", "value", "pattern"),
    [
        ("counts", np.array([1, 2**31, 3]), "2147483648 does not fit in int32"),
        ("counts", np.array([1, -(2**31) - 1, 3])[::-1], "-2147483649 does not fit in int32"),
        ("counts", np.array([1, 2, 2**32 - 1], np.uint32), "4294967295 does not fit"),
        ("counts", [1, 2, 2**70], "cannot convert list to an array of int32"),
        ("pixels", [1, -1, 3], "-1 does not fit in uint8"),
        ("halves", np.array([1, 70000, 3], np.float32), "70000.0 does not fit in float16"),
        ("scale", 1e39, "does not fit in float32"),
        ("counts", np.array([1.0, 2, 3], np.float32), "expected dtype int32, got float32"),
        ("halves", np.array([1, 2, 3], np.uint8), "expected dtype float16, got uint8"),
        ("flags", [1, 0, 1], "expected dtype bool, got int64"),
        ("counts", [True, False, True], "expected dtype int32, got bool"),
        ("scale", 1j, "expected dtype float32, got complex128"),
    ],
)
def test_call_with_unconvertible_values_raises_with_and_without_graph(load, name, value, pattern):
    model = load("types")
    for _ in range(3):
        with pytest.raises(InputError, match=f'"{name}".*{pattern}'):
            model(TYPED_INPUTS | {name: value})
        assert model(TYPED_INPUTS)["counts2"].tolist() == [-3, -4, -5]


def test_call_with_large_int64_array_narrows_and_checks_range(load):
    model, count = load("types"), 100_000
    inputs = {name: np.resize(value, count) if value.ndim else value for name, value in TYPED_INPUTS.items()}
    inputs["counts"] = np.arange(count)
    np.testing.assert_array_equal(model(inputs)["counts2"], -np.arange(count))
    inputs["counts"][-1] = 2**40
    with pytest.raises(InputError, match="1099511627776 does not fit"):
        model(inputs)


@pytest.mark.parametrize(
    "form", [lambda x: x, lambda x: x.T.contiguous().T, lambda x: x.requires_grad_(), torch.Tensor.bfloat16]
)
def test_call_with_cpu_tensor_returns_cpu_tensor(load, form):
    result = load("product")(form(torch.from_numpy(X)))["y"]
    assert torch.equal(result, torch.from_numpy(X @ WEIGHTS))


@pytest.mark.parametrize("rows", [2, 1024])
def test_results_after_later_calls_and_close_stay_valid(load, rows):
    model = load("product")
    inputs = [create_integer_floats(rows, 64, seed=seed) for seed in range(50)]
    results = [model(x)["y"][::2] for x in inputs]
    model.close()
    gc.collect()
    for x, y in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(y, (x @ WEIGHTS)[::2])
        y[:] = 0


@pytest.mark.parametrize("rows", [2, 1024])
@pytest.mark.parametrize(
    "make_out",
    [
        lambda model, shape: np.empty(shape, np.float32),
        lambda model, shape: np.empty(shape, np.float64, order="F"),
        lambda model, shape: torch.empty(shape),
        lambda model, shape: model.pinned("y", shape),
    ],
)
def test_call_with_out_fills_and_returns_it(load, rows, make_out):
    model = load("product")
    out = make_out(model, (rows, 64))
    for seed in range(3):
        x = create_integer_floats(rows, 64, seed=seed)
        assert model(x, out=out)["y"] is out
        np.testing.assert_array_equal(np.asarray(out), x @ WEIGHTS)


def test_call_with_partial_out_aliasing_input_is_correct(load):
    a, b = create_integer_floats(4, 4), create_integer_floats(4, 4, seed=1)
    target = a.copy()
    results = load("difference")(a=target, b=b, out={"minus": target})
    np.testing.assert_array_equal(target, a - b)
    np.testing.assert_array_equal(results["plus"], a + b)


@pytest.mark.parametrize(
    ("out", "pattern"),
    [
        (np.empty((6, 64), np.float32), r"expected shape \(5, 64\), got \(6, 64\)"),
        (np.empty((5, 64), np.float16), "expected dtype float32 or a wider one, got float16"),
        (make_read_only(X), "expected a writable array, got a read-only array"),
        (X.tolist(), "expected a writable array, got list"),
        ({"z": X}, 'no output "z"'),
    ],
)
def test_call_with_invalid_out_raises_input_error(load, out, pattern):
    with pytest.raises(InputError, match=pattern):
        load("product")(X, out=out)


def test_call_with_inputs_named_out_and_self_binds_them():
    source = create_onnx("(float[2] out, float[2] self) => (float[2] y) { y = Sub(out, self) }")
    with trtsharp.load(source, cache=False) as model:
        assert model(out=[5.0, 7.0], self=[1.0, 2.0])["y"].tolist() == [4, 5]
        target = np.zeros(2, np.float32)
        model({"out": [5.0, 7.0], "self": [1.0, 1.0]}, out=target)
        assert target.tolist() == [4, 6]


def test_pinned_input_overwritten_between_calls_and_map_items_is_correct(load):
    model = load("product")
    pinned, inputs = model.pinned(shape=(1024, 64)), [create_integer_floats(1024, 64, seed=seed) for seed in range(12)]

    def refill_input():
        for x in inputs:
            pinned[:] = x
            yield pinned

    for results in (map(model, refill_input()), model.map(refill_input())):
        for x, result in zip(inputs, results, strict=True):
            np.testing.assert_array_equal(result["y"], x @ WEIGHTS)


@pytest.mark.parametrize(
    "wrap", [list, tuple, collections.deque, lambda items: [items], lambda items: [[np.array(item) for item in items]]]
)
def test_call_with_a_sequence_of_strings_raises_before_padding_them(load, wrap):
    model, value = load("product"), wrap(["x" * 5000] + [""] * 5000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match='input "x": expected dtype float32, got str'):
            model(value)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # Padded to one length, they would take 100 MB.
    assert peak_bytes < 1_000_000
