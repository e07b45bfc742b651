"""Loading libraries, each test in a separate process."""

import subprocess

import pytest

from tests import fakes
from tests.support.processes import ROOT, run_python
from tools import releases

RTX_14, RTX_16 = releases.RTX_1_4, releases.RTX_1_6
PRELUDE = """
import ctypes, sys, trtsharp

def get_error(function, *arguments):
    try:
        function(*arguments)
    except trtsharp.TensorRtError as error:
        return f"{type(error).__name__}: {error}"

def create_logger(which):
    return trtsharp.Logger(library=which)
"""
RELU = (
    "import numpy, onnx.parser",
    """text = '<ir_version: 8, opset_import: ["": 17]> g (float[2, 3] x) => (float[2, 3] y) { y = Relu(x) }'""",
    "model = onnx.parser.parse_model(text).SerializeToString()",
)


def run_statements(*statements, **options):
    """Run `statements` with `paths` defined. The process has no GPU unless `options` select the fake driver."""
    options = {"TRTSHARP_LIBRARY": None, "CUDA_VISIBLE_DEVICES": ""} | options
    paths = options.pop("paths", ())
    return run_python("\n".join([PRELUDE, "paths = sys.argv[1:]", *statements]), *paths, **options)


def compile_stub(path, version_number=101601, links=()):
    """Compile a library that only reports a version. Like those of NVIDIA's archives, it has no search path."""
    path.parent.mkdir(exist_ok=True)
    source = f'extern "C" int getInferLibVersion() {{ return {version_number}; }}' if version_number else ""
    source += 'extern "C" bool initLibNvInferPlugins() { return true; }'
    options = ["-shared", "-fPIC", f"-Wl,-soname,{path.name},--no-as-needed", "-o", path, *links]
    subprocess.run(["g++", *options, "-xc++", "-"], input=source, text=True, check=True)
    return path


def test_import_and_listing_load_neither_tensorrt_nor_cuda():
    driver = fakes.create_environment(fakes.build(ROOT / "build" / "fakes", [10]), 10)
    output = run_statements(
        "from trtsharp import Builder, Logger, Plan, Runtime, build, load",
        "Logger()",
        "print(len(trtsharp.libraries()))",
        "maps = open('/proc/self/maps').read()",
        "print([name for name in ('libcuda.so', 'libnvinfer') if name in maps])",
        **driver,
    )
    assert output == ["1", "[]"]


def test_binding_without_tensorrt_imports_every_public_name(tmp_path):
    output = run_statements("from trtsharp._binding import *", "print(get_error(Builder))", TRTSHARP_LIBRARY=tmp_path)
    assert output[0].startswith("LibraryNotFoundError: no TensorRT library was found")


def test_load_library_does_not_import_binding():
    output = run_statements(
        "trtsharp.load_library(paths[0])._get_logger_address()",
        "print('trtsharp._binding' in sys.modules)",
        paths=[RTX_16.fetch_wheel()],
    )
    assert output == ["False"]


@pytest.mark.parametrize(
    ("name", "version_number", "expected"),
    [
        ("libnvinfer.so.8", 8502, "(8, 5, 2) 8"),
        ("libnvinfer.so.8", 8612, "(8, 6, 12) 8"),
        ("libnvinfer.so.10", 100001, "(10, 0, 1) 10"),
        ("libnvinfer.so.11", 119900, "(11, 99, 0) 11"),
        ("libtensorrt_rtx.so.1", 10400, "(1, 4, 0) 10"),
        ("libtensorrt_rtx.so.1", 10500, "(1, 5, 0) 11"),
    ],
)
def test_version_with_only_major_in_file_name_is_read_from_library(tmp_path, name, version_number, expected):
    compile_stub(tmp_path / name, version_number)
    statements = ("(library,) = trtsharp.libraries()", "print(library.version, library.line.value)")
    assert run_statements(*statements, TRTSHARP_LIBRARY=tmp_path) == [expected]


@pytest.mark.parametrize(
    ("version_number", "expected"),
    [(8401, "NotSupportedError: TensorRT 8.4.1 at"), (90300, "9.3.0"), (None, "is not one")],
)
def test_load_library_with_misleading_file_name_raises(tmp_path, version_number, expected):
    path = compile_stub(tmp_path / "libnvinfer.so.8", version_number)
    assert expected in run_statements("print(get_error(trtsharp.load_library, paths[0]))", paths=[path])[0]


def test_load_library_prefers_already_loaded_library(tmp_path):
    loaded, installed = (
        compile_stub(tmp_path / directory / "libnvinfer.so.10") for directory in ("some directory", "installed")
    )
    statements = ("ctypes.CDLL(paths[0])", "print(trtsharp.load_library().path)")
    assert run_statements(*statements, paths=[loaded], LD_LIBRARY_PATH=installed.parent) == [str(loaded)]


def test_load_library_with_duplicate_soname_raises_and_keeps_first_usable():
    first, second = RTX_16.fetch_wheel(), RTX_14.fetch_wheel()
    error, layers = run_statements(
        "builder = trtsharp.Builder(create_logger(paths[0]))",
        "print(get_error(trtsharp.load_library, paths[1]))",
        "print(builder.create_network().num_layers)",
        paths=[first, second],
    )
    assert error.startswith(f"NotSupportedError: cannot load TensorRT-RTX 1.4.0 from {second}")
    assert f"already has libtensorrt_rtx.so.1 from {first}" in error
    assert layers == "0"


def test_load_library_with_duplicate_soname_of_deleted_file_raises(tmp_path):
    old, new = (compile_stub(tmp_path / directory / "libnvinfer.so.10") for directory in ("old", "new"))
    (error,) = run_statements(
        "import os; ctypes.CDLL(paths[0]); os.remove(paths[0])",
        "print(get_error(trtsharp.load_library, paths[1]))",
        paths=[old, new],
    )
    assert "already has libnvinfer.so.10" in error


def test_load_library_with_global_library_accepts_only_that_library(tmp_path):
    path_10, path_8 = compile_stub(tmp_path / "libnvinfer.so.10"), compile_stub(tmp_path / "libnvinfer.so.8", 8601)
    usable, error = run_statements(
        "ctypes.CDLL(paths[0], ctypes.RTLD_GLOBAL)",
        "print(trtsharp.load_library(paths[0]))",
        "print(get_error(trtsharp.load_library, paths[1]))",
        paths=[path_10, path_8],
    )
    assert usable == "TensorRT 10.16.1"
    assert "RTLD_GLOBAL" in error
    assert str(path_10) in error


def test_plugin_library_without_search_path_binds_to_adjacent_library(tmp_path):
    compile_stub(tmp_path / "libnvinfer_plugin.so.10", None, [compile_stub(tmp_path / "libnvinfer.so.10")])
    assert run_statements("print(trtsharp.libraries()[0].register_standard_plugins())", TRTSHARP_LIBRARY=tmp_path) == [
        "True"
    ]


def test_plugin_library_without_cudnn_8_raises_with_install_hint(tmp_path):
    cudnn = compile_stub(tmp_path / "gone" / "libcudnn.so.8.missing", None)
    compile_stub(tmp_path / "libnvinfer_plugin.so.8", None, [compile_stub(tmp_path / "libnvinfer.so.8", 8601), cudnn])
    (error,) = run_statements(
        "print(get_error(trtsharp.load_library().register_standard_plugins))", TRTSHARP_LIBRARY=tmp_path
    )
    assert error.startswith("LibraryNotFoundError: cannot load libnvinfer_plugin.so.8 of TensorRT 8.6.1: libcudnn.so.8")
    assert '"nvidia-cudnn-cu12<9"' in error


def test_three_lines_in_one_process_build_and_deserialize():
    directory = fakes.build(ROOT / "build" / "fakes")
    output = run_statements(
        *RELU,
        "for path in paths: trtsharp.load_library(path)",
        "plans = {line: trtsharp.build(model, library=line) for line in (10, 8, 11)}",
        "runtimes = {line: trtsharp.Runtime(create_logger(line)) for line in plans}",
        "engines = [runtimes[line].deserialize_cuda_engine(bytes(plan)) for line, plan in plans.items()]",
        "for plan, engine in zip(plans.values(), engines): print(plan.version, list(engine.get_tensor_shape('y')))",
        paths=[directory / str(line) for line in fakes.LINES],
        LD_LIBRARY_PATH=directory / "driver",
        CUDA_VISIBLE_DEVICES=None,
    )
    assert output == ["(10, 16, 1) [2, 3]", "(8, 6, 1) [2, 3]", "(11, 1, 1) [2, 3]"]


def test_load_with_three_lines_installed_uses_line_of_plan():
    directory = fakes.build(ROOT / "build" / "fakes")
    output = run_statements(
        *RELU,
        "plans = [trtsharp.build(model, library=line) for line in (11, 8, 10)]",
        "models = [trtsharp.load(bytes(plan)) for plan in plans]",
        "for m in models: print(m.engine.line.value, m(numpy.float32([[-1, 0, 2]] * 2))['y'][1].tolist())",
        LD_LIBRARY_PATH=":".join(str(directory / str(name)) for name in ("driver", *fakes.LINES)),
        CUDA_VISIBLE_DEVICES=None,
    )
    assert output == [f"{line} [0.0, 0.0, 2.0]" for line in (11, 8, 10)]


@pytest.mark.parametrize("release", releases.BUILDERS, ids=lambda release: release.name)
def test_load_with_several_real_releases_installed_maps_only_release_of_plan(release, tmp_path):
    plan = tmp_path / "relu.plan"
    run_statements(*RELU, "trtsharp.build(model).save(paths[0])", paths=[plan], TRTSHARP_LIBRARY=release.fetch_wheel())
    error, *mapped = run_statements(
        "print(get_error(trtsharp.load, paths[0]))",
        "lines = open('/proc/self/maps').read().splitlines()",
        "for path in {line.split(maxsplit=5)[5] for line in lines if 'libtensorrt_rtx.so' in line}: print(path)",
        paths=[plan],
        PYTHONPATH=":".join(map(str, [ROOT, *(builder.fetch_wheel() for builder in releases.BUILDERS)])),
    )
    assert error.startswith("CudaError: ")
    assert mapped == [str(release.fetch_wheel() / release.package / "libtensorrt_rtx.so.1")]


def test_real_libraries_with_different_sonames_load_in_one_process():
    selected = (releases.TENSORRT_8, releases.LEAN_10_16, releases.LEAN_11_4, RTX_16)
    output = run_statements(
        "for path in paths: print(trtsharp.load_library(path))",
        "print(trtsharp.Builder(create_logger(paths[-1])).create_network().num_layers)",
        paths=[release.fetch_wheel() for release in selected],
    )
    assert output == ["TensorRT 8.6.0", "TensorRT 10.16.1 (lean)", "TensorRT 11.4.0 (lean)", "TensorRT-RTX 1.6.1", "0"]


def test_library_pickle_round_trip_returns_same_object():
    statements = ("import pickle", "one = trtsharp.load_library()", "print(pickle.loads(pickle.dumps(one)) is one)")
    assert run_statements(*statements, TRTSHARP_LIBRARY=RTX_16.fetch_wheel()) == ["True"]


@pytest.mark.parametrize("release", [*releases.LEAN, *releases.DISPATCH], ids=lambda release: release.requirement)
def test_runtime_only_library_without_gpu_raises_for_builder_and_runtime(release):
    statements = (f"print(get_error(trtsharp.{name}))" for name in ("Builder", "Runtime"))
    builder, runtime = run_statements(*statements, TRTSHARP_LIBRARY=release.fetch_wheel())
    flavor = release.project.split("-")[1]
    assert builder.startswith(f"NotSupportedError: TensorRT {'.'.join(map(str, release.version))} ({flavor})")
    assert "cannot build" in builder
    assert "pip install tensorrt" in builder
    assert runtime.startswith("CudaError: ")
    assert "NVIDIA driver" in runtime
