"""The ranges of shape-tensor inputs of any rank, at 32 and 64 bits."""

from collections.abc import Sequence

import numpy as np
import pytest

import trtsharp
from tests.cli.shell import run_trtsharp
from tests.inference.graphs import MODELS, create_integer_floats, create_onnx
from trtsharp import OptimizationProfile, OptProfileSelector
from trtsharp._ffi.declarations import native_method

INT64_MAX = 2**63 - 1
X = create_integer_floats(1, 1, 1, 1)
ROW = create_integer_floats(6)
EXPAND_BY_MATRIX = create_onnx(
    "(float[1,1,1,1] x, int64[2,2] size) => (float[a,b,c,d] y) { flat = Reshape(size, four) y = Expand(x, flat) }",
    four=np.array([4]),
)
SLICE_BY_SCALAR = create_onnx(
    "(float[6] x, int64 end) => (float[n] y) { ends = Unsqueeze(end, zero) y = Slice(x, zero, ends) }",
    zero=np.array([0]),
)


def test_model_with_rank_2_shape_tensor_runs():
    bounds = [np.full((2, 2), 1), [[1, 2], [3, 4]], (2, 3, 4, 5)]
    with trtsharp.load(EXPAND_BY_MATRIX, shapes={"size": bounds}, optimization_level=0, cache=False) as model:
        assert model.inputs[1].range == ((1, 1, 1, 1), (1, 2, 3, 4), (2, 3, 4, 5))
        np.testing.assert_array_equal(model(x=X, size=[[2, 1], [4, 5]])["y"], np.tile(X, (2, 1, 4, 5)))


@pytest.mark.requires("int64_shape_values")
def test_model_with_int64_range_runs():
    with trtsharp.load(SLICE_BY_SCALAR, shapes={"end": (1, 4, INT64_MAX)}, cache=False) as model:
        assert model.inputs[1].range == ((1,), (4,), (INT64_MAX,))
        for end in (2, 2**32 + 2, INT64_MAX):
            np.testing.assert_array_equal(model(x=ROW, end=end)["y"], ROW[:end])


@pytest.mark.requires("not int64_shape_values")
def test_build_with_int64_range_before_10_11_raises_input_error():
    with pytest.raises(trtsharp.InputError, match=r"between -2147483648 and 2147483647.*10\.11"):
        trtsharp.build(SLICE_BY_SCALAR, shapes={"end": (1, 4, 2**31)})


def test_profile_with_scalar_and_matrix_bounds_stores_them_flat():
    with trtsharp.Builder() as builder:
        profile = builder.create_optimization_profile()
        profile.set_shape_input("end", 1, np.array(2), 3)
        profile.set_shape_input("size", [[1, 2], [3, 4]], np.array([[2, 4], [3, 5]]).T, [3, 4, 5, 6])
        assert profile.get_shape_input("end") == [[1], [2], [3]]
        assert profile.get_shape_input("size") == [[1, 2, 3, 4], [2, 3, 4, 5], [3, 4, 5, 6]]


@pytest.mark.requires("line_10", "not rtx")
def test_model_with_range_set_at_32_bits_runs(monkeypatch):
    """trtexec 10.11 sets its ranges with setShapeValues."""

    @native_method("setShapeValues")
    def set_int32_values(self, input: str, selector: OptProfileSelector, values: Sequence[int]) -> None:
        """Set one bound."""

    set_int32_values.__set_name__(OptimizationProfile, "_set_shape_input")
    monkeypatch.setattr(OptimizationProfile, "_set_shape_input", set_int32_values)
    source, options = MODELS["expand"]
    with trtsharp.load(source, cache=False, **options) as model:
        assert model.inputs[1].range == ((1, 1), (2, 2), (8, 8))
        np.testing.assert_array_equal(model(x=X[0, 0], size=[3, 8])["y"], np.tile(X[0, 0], (3, 8)))


@pytest.mark.fake
def test_command_with_rank_2_shape_tensor_counts_every_value(tmp_path):
    (tmp_path / "m.onnx").write_bytes(EXPAND_BY_MATRIX)
    assert "--optShapes size:8x8x8x8" in run_trtsharp("inspect", tmp_path / "m.onnx").stdout
    np.savez(tmp_path / "in.npz", x=X, size=[[2, 1], [4, 5]])
    arguments = ("run", tmp_path / "m.onnx", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    result = run_trtsharp(*arguments, TRTSHARP_CACHE=tmp_path)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], np.tile(X, (2, 1, 4, 5)))


@pytest.mark.fake
@pytest.mark.requires("int64_shape_values")
def test_command_with_int64_range_builds(tmp_path):
    (tmp_path / "m.onnx").write_bytes(SLICE_BY_SCALAR)
    flags = ("--minShapes", "end:1", "--optShapes", "end:4", "--maxShapes", f"end:{INT64_MAX}")
    result = run_trtsharp("build", tmp_path / "m.onnx", "-o", tmp_path / "m.plan", *flags)
    assert result.returncode == 0, result.stderr
    with trtsharp.load(tmp_path / "m.plan") as model:
        assert model.inputs[1].range.max == (INT64_MAX,)
