"""`build` on a real builder: the one that TRTSHARP_LIBRARY names, or the first installed."""

import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest

import trtsharp
from trtsharp._build import compiler
from trtsharp._build.progress import PhaseTracker
from trtsharp._cuda import device as cuda

DIMS = {"batch": (1, 2, 8)}


def create_model(body="y = MatMul(x, w)", inputs="float[batch,256] x", outputs="float[batch,256] y", dtype=np.float32):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => ({outputs}) {{{body}}}')
    weights = np.random.default_rng(0).normal(size=(256, 256)).astype(dtype)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


MODEL = create_model().SerializeToString()


@pytest.fixture(scope="module")
def plan():
    return trtsharp.build(MODEL, dims=DIMS)


def test_build_plan_header_has_library_version(plan, library):
    assert (plan.version, plan.built_by) == (library.version, str(library))


def test_plan_with_truncated_build_result_raises_plan_error(plan):
    with pytest.raises(trtsharp.PlanError, match="truncated"):
        trtsharp.Plan(bytes(plan)[:-1])


def test_build_without_range_suggests_dims_argument():
    with pytest.raises(trtsharp.InputError, match=r"dims=\{'batch': \(1, 8, 32\)\}"):
        trtsharp.build(MODEL)


def test_build_with_shape_tensor_requires_value_range():
    model = create_model("y = Expand(x, size)", "float[1,1] x, int64[2] size", "float[?,?] y").SerializeToString()
    with pytest.raises(trtsharp.InputError, match="values of input 'size'"):
        trtsharp.build(model)
    assert trtsharp.build(model, shapes={"size": [(1, 1), (2, 3), (4, 6)]}).version


def test_build_with_several_profiles_passes_all_to_builder():
    model = create_model("y = Add(x, z)", "float[a,4] x, float[b,4] z", "float[?,4] y").SerializeToString()
    assert trtsharp.build(model, dims=[{"a": 2, "b": 2}, {"a": 3, "b": 3}]).version
    with pytest.raises(trtsharp.BuildError):
        trtsharp.build(model, dims=[{"a": 2, "b": 2}, {"a": 3, "b": 4}])


def test_build_with_unsupported_operator_raises_parse_error():
    with pytest.raises(trtsharp.ParseError, match="Frobnicate"):
        trtsharp.build(create_model("y = Frobnicate(x)").SerializeToString(), dims=DIMS)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_build_with_16_bit_precision_halves_plan_size(library, precision):
    model = create_model("e = Gather(table, x)  y = MatMul(e, w)", "int32[1] x", "float[1,256] y")
    table = np.random.default_rng(1).normal(size=(8192, 256)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    if precision == "bf16" and library.line == trtsharp.ApiLine.TRT8:
        with pytest.raises(trtsharp.NotSupportedError, match="bf16"):
            trtsharp.build(model.SerializeToString(), precision=precision)
    else:
        size = len(trtsharp.build(model.SerializeToString(), precision=precision))
        # Line 8 selects types by timing, and may find FP32 as fast for a model this small.
        assert size < table.nbytes * (1.2 if library.line == trtsharp.ApiLine.TRT8 else 0.6)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_build_16_bit_with_fp32_only_operators_succeeds(library, precision):
    body = """a = MatMul(x, w)  b = Celu(a)  c = HardSwish(b)
        k = Constant<value = float[1,1,2,2] {1, 2, 3, 4}>()  y = ConvTranspose(c, k)"""
    model = create_model(body, "float[1,1,4,256] x", "float[1,1,5,257] y").SerializeToString()
    assert trtsharp.build(model, precision="fp16" if library.line == trtsharp.ApiLine.TRT8 else precision).version


def test_build_fp16_model_without_precision_succeeds():
    model = create_model(inputs="float16[1,256] x", outputs="float16[1,256] y", dtype=np.float16)
    assert trtsharp.build(model.SerializeToString()).version


@pytest.mark.parametrize("precision", [None, "fp16"])
@pytest.mark.parametrize("linked", [False, True], ids=["files", "links into a store"])
def test_build_with_external_weights_and_relative_path_succeeds(tmp_path, monkeypatch, precision, linked):
    directory = tmp_path / "my modèle"
    directory.mkdir()
    onnx.save(create_model(), directory / "M.BIN", format="protobuf", save_as_external_data=True, location="m.data")
    for number, file in enumerate(list(directory.iterdir()) if linked else []):
        file.symlink_to(file.rename(tmp_path / f"blob{number}"))
    monkeypatch.chdir(tmp_path)
    assert len(trtsharp.build("my modèle/M.BIN", dims=DIMS, precision=precision)) > 256 * 256 * 2


def test_build_int8_without_scales_suggests_qdq_model():
    with pytest.raises((trtsharp.NotSupportedError, trtsharp.InputError), match="Q/DQ"):
        trtsharp.build(MODEL, dims=DIMS, precision="int8")


@pytest.mark.parametrize("precision", [None, "int8", "fp16"])
def test_build_quantized_model_succeeds(library, precision):
    body = """s = Constant<value = float {0.05}>()  z = Constant<value = int8 {0}>()
        xq = QuantizeLinear(x, s, z)  xd = DequantizeLinear(xq, s, z)
        wq = QuantizeLinear(w, s, z)  wd = DequantizeLinear(wq, s, z)  y = MatMul(xd, wd)"""
    model = create_model(body).SerializeToString()
    if library.flavor == "rtx" and library.version < (1, 5) and not cuda.devices():
        with pytest.raises(trtsharp.BuildError, match="needs a GPU"):
            trtsharp.build(model, dims=DIMS, precision=precision)
    else:
        assert trtsharp.build(model, dims=DIMS, precision=precision).version


def test_build_with_options_sets_builder_config(monkeypatch):
    def record_options(config, *arguments):
        set_options(config, *arguments)
        recorded.append(config.get_memory_pool_limit(trtsharp.MemoryPoolType.WORKSPACE))
        recorded.extend([config.builder_optimization_level, config.get_flag(trtsharp.BuilderFlag.TF32)])
        recorded.append(config.profiling_verbosity)

    recorded, set_options = [], compiler._set_options
    monkeypatch.setattr(compiler, "_set_options", record_options)
    trtsharp.build(MODEL, dims=DIMS, workspace=1 << 28, optimization_level=1, tf32=False, detailed_layers=True)
    assert recorded == [1 << 28, 1, False, trtsharp.ProfilingVerbosity.DETAILED]


def test_build_with_timing_cache_writes_file_or_raises_on_rtx(library, tmp_path):
    if library.flavor == "rtx":
        with pytest.raises(trtsharp.NotSupportedError, match="timing_cache"):
            trtsharp.build(MODEL, dims=DIMS, timing_cache=tmp_path / "timings")
    else:
        trtsharp.build(MODEL, dims=DIMS, timing_cache=tmp_path / "timings")
        assert (tmp_path / "timings").stat().st_size > 0


@pytest.mark.requires("not progress_monitor")
def test_build_with_progress_function_on_line_8_is_not_cancelled():
    assert trtsharp.build(MODEL, dims=DIMS, progress=lambda event: False).version


@pytest.mark.requires("progress_monitor")
def test_build_with_progress_function_returning_false_is_cancelled():
    with pytest.raises(trtsharp.BuildError):
        trtsharp.build(MODEL, dims=DIMS, progress=lambda event: False)


@pytest.mark.requires("progress_monitor")
def test_build_after_sigint_stops_at_next_step_and_leaves_no_file(tmp_path, monkeypatch):
    def raise_sigint(phases, event):
        if event.kind is trtsharp.ProgressMonitorEventKind.STEP_COMPLETE:
            steps.append(event)
            signal.raise_signal(signal.SIGINT)

    steps = []
    monkeypatch.setattr(PhaseTracker, "record", raise_sigint)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        trtsharp.build(MODEL, dims=DIMS, progress=False)
    assert (len(steps), list(tmp_path.iterdir())) == (1, [])


def test_build_without_terminal_prints_nothing(tmp_path):
    (tmp_path / "m.onnx").write_bytes(MODEL)
    script = (
        "import sys, trtsharp, trtsharp._build.progress as progress; progress._QUIET_SECONDS = 0;"
        "trtsharp.build(sys.argv[1], dims={'batch': 1})"
    )
    result = subprocess.run([sys.executable, "-c", script, tmp_path / "m.onnx"], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
