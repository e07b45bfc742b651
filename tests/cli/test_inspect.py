"""trtsharp inspect."""

import json

import pytest

from tests.cli import models
from tests.cli.shell import run_trtsharp
from tests.inference.graphs import create_onnx

pytestmark = pytest.mark.usefixtures("working_directory")


def test_inspect_onnx_reports_tensors_and_required_ranges(cli):
    report = cli.get_json("inspect", "dense.onnx")
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 64]}]
    assert (report["opset"], report["operators"]) == (17, {"MatMul": 1, "Relu": 1})
    assert (report["unsupported_operators"], report["parser_errors"]) == ([], [])
    text = cli.get_stdout("inspect", "dense.onnx", "--layers")
    assert all(part in text for part in ("batch x 64", "--dims batch=1,8,32", "MatMul", "imports every node")), text


def test_inspect_onnx_with_unsupported_operators_lists_all(cli, working_directory):
    graph = "(float[2,2] x) => (float[2,2] y) { a = acme.Frob(x) b = Relu(a) y = acme.Twiddle(b) }"
    (working_directory / "custom.onnx").write_bytes(create_onnx(graph))
    report = cli.get_json("inspect", "custom.onnx")
    assert report["unsupported_operators"] == ["Frob", "Twiddle"], report
    assert "no plugin for: Frob, Twiddle" in cli.get_stdout("inspect", "custom.onnx")
    assert "Frob" in cli.get_error("build", "custom.onnx", "-o", "custom.plan")


def test_inspect_plan_reports_profiles_memory_and_layers(cli, library):
    report = cli.get_json("inspect", "pair.plan", "--layers")
    engine = report["engine"]
    assert report["version"] == list(library.version)
    assert [profile[models.FIRST] for profile in engine["profiles"]] == [
        {"min": [1, 4], "opt": [2, 4], "max": [4, 4]},
        {"min": [8, 4], "opt": [16, 4], "max": [32, 4]},
    ]
    assert {tensor["name"] for tensor in engine["outputs"]} == {models.MINUS, models.PLUS}
    assert engine["layer_count"] > 0 and engine["layers"] and engine["scratch_bytes"] >= 0, engine
    assert "1024 x 64" in cli.get_stdout("inspect", "dense.plan", "--layers")


def test_inspect_without_gpu_or_library_reports_file_information(working_directory, plans):
    metadata = b'{"task": "detect"}'
    (working_directory / "yolo.engine").write_bytes(
        len(metadata).to_bytes(4, "little") + metadata + bytes(plans["dense"])
    )
    variables = {"CUDA_VISIBLE_DEVICES": "", "TRTSHARP_LIBRARY": working_directory}
    plan, model = (run_trtsharp("inspect", name, "--json", **variables) for name in ("yolo.engine", "dense.onnx"))
    assert (plan.returncode, plan.stderr, model.returncode, model.stderr) == (0, "", 0, "")
    report = json.loads(plan.stdout)
    assert (report["metadata"], report["built_by"]) == ({"task": "detect"}, plans["dense"].built_by)
    assert report["engine"] is None and "no TensorRT library" in report["not_loaded"]
    report = json.loads(model.stdout)
    assert report["ranges_needed"]["dims"] == ["batch"] and "no TensorRT library" in report["not_checked"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"), (models.DENSE[:100], "truncated")],
)
def test_inspect_invalid_file_reports_cause(cli, working_directory, content, cause):
    (working_directory / "model").write_bytes(content)
    assert cause in cli.get_error("inspect", "model")
