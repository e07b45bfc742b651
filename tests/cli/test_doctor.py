"""trtsharp doctor."""

import json
import subprocess

import pytest

import trtsharp
from tests.cli.shell import run_trtsharp
from trtsharp._cli.commands import doctor


def test_doctor_with_working_library_reports_build_and_run(cli, library):
    report = cli.get_json("doctor")
    first = report["libraries"][0]
    assert (first["path"], first["line"]) == (str(library.path), library.line), report
    assert (first["builds"], first["runs"], first["problem"], report["fixes"]) == (True, True, None, []), report
    assert report["gpus"][0]["name"] == trtsharp.devices()[0].name
    assert report["driver_cuda"][0] in (12, 13)


@pytest.mark.fake
def test_doctor_with_api_line_probes_matching_library(cli, library):
    report = cli.get_json("doctor", "--library", int(library.line))
    assert ([entry["path"] for entry in report["libraries"]], report["fixes"]) == ([str(library.path)], [])


def test_doctor_without_gpu_or_library_prints_search_path_and_fixes(tmp_path):
    result = run_trtsharp("doctor", CUDA_VISIBLE_DEVICES="", TRTSHARP_LIBRARY=tmp_path)
    assert (result.returncode, result.stderr) == (3, "")
    assert str(tmp_path) in result.stdout
    gpu, library = (line for line in result.stdout.splitlines() if line.startswith("Fix: "))
    assert "CUDA_VISIBLE_DEVICES" in gpu and "pip install tensorrt-cu13-libs" in library


@pytest.mark.fake
def test_doctor_with_crashing_library_reports_crash(cli, tmp_path, monkeypatch):
    source = 'extern "C" int getInferLibVersion() { __builtin_trap(); }'
    command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "libnvinfer.so.10"]
    subprocess.run(command, input=source, text=True, check=True)
    result = cli("doctor", "--library", tmp_path, "--json")
    (library,) = json.loads(result.stdout)["libraries"]
    assert (result.status, library["runs"]) == (3, False)
    assert "process crashed" in library["problem"]


@pytest.mark.parametrize(
    ("driver", "libraries", "commands"),
    [
        ((12, 4), [], ['"cuda-bindings==12.*"', "pip install tensorrt-cu12-libs"]),
        ((13, 0), [("lean", True)], ["has a builder: pip install tensorrt-cu13-libs"]),
        ((13, 0), [("full", False), ("rtx", True)], ["TRTSHARP_LIBRARY to /rtx"]),
        (None, [("rtx", False)], ["--gpus all"]),
    ],
)
def test_suggest_fixes_for_driver_and_libraries_returns_matching_commands(driver, libraries, commands):
    entries = [{"flavor": flavor, "runs": runs, "path": f"/{flavor}"} for flavor, runs in libraries]
    report = {"driver_cuda": driver, "driver_problem": "no driver", "cuda_bindings": "13.0.1", "libraries": entries}
    fixes = doctor.suggest_fixes(report, has_builder=any(flavor != "lean" for flavor, _ in libraries))
    for command, fix in zip(commands, fixes, strict=True):
        assert command in fix
