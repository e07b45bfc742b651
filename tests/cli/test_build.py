"""trtsharp build, and trtexec's option names."""

import shlex

import numpy as np
import onnx
import pytest

import trtsharp
from tests.cli import models
from tests.inference.graphs import MODELS

pytestmark = pytest.mark.usefixtures("working_directory")
BUILD = ("build", "dense.onnx", "-o", "new.plan", "--dims", "batch=3")


@pytest.fixture
def build_arguments(monkeypatch, plans):
    """Stub trtsharp.build, and return the dictionary that records its keyword arguments."""
    arguments = {}
    monkeypatch.setattr(trtsharp, "build", lambda source, **keywords: arguments.update(keywords) or plans["dense"])
    return arguments


def test_build_with_trtexec_flags_writes_plan_with_ranges_and_correct_output(cli, working_directory, library):
    report = cli.get_json(
        *("build", "--onnx=dense.onnx", "--saveEngine=new.plan", "--fp16", "--builderOptimizationLevel=0"),
        *("--minShapes='x':2x64", "--optShapes=x:3x64", "--maxShapes=x:5x64", "--memPoolSize=workspace:256"),
    )
    assert (report["precision"], report["bytes"]) == ("fp16", (working_directory / "new.plan").stat().st_size), report
    assert report["built_by"] == str(library)
    with trtsharp.load("new.plan") as model:
        assert model.inputs[0].range == ((2, 64), (3, 64), (5, 64))
        np.testing.assert_allclose(model(models.ROWS)["y"], models.DENSE_RESULT, atol=2)


@pytest.mark.parametrize(
    ("flags", "name", "value"),
    [
        ("--bf16", "precision", "bf16"),
        ("--int8", "precision", "int8"),
        ("--precision FP16 --fp16", "precision", "fp16"),
        ("--noTF32", "tf32", False),
        ("--memPoolSize=workspace:1.5G", "workspace", 1_610_612_736),
        ("--workspace=16", "workspace", 16_777_216),
        ("--builderOptimizationLevel=0", "optimization_level", 0),
        ("--staticPlugins=a.so --plugins b.so", "plugins", ["a.so", "b.so"]),
        ("--refit", "refittable", True),
        ("--vc", "version_compatible", True),
        ("--hardwareCompatibilityLevel=ampere+", "hardware_compatible", True),
        ("--profilingVerbosity=detailed", "detailed_layers", True),
        ("--device=1 --skipInference", "device", "1"),
        ("--library 11", "library", 11),
    ],
)
def test_build_with_flag_passes_matching_argument(cli, build_arguments, flags, name, value):
    assert "new.plan" in cli.get_stdout(*BUILD, *flags.split())
    assert build_arguments[name] == value


def test_build_with_timing_cache_and_calibration_files_passes_them(cli, build_arguments, working_directory):
    cli.get_stdout(*BUILD, "--timingCacheFile=times", "--int8", "--calibration", "rows.npy", "--calibration=x=rows.npy")
    assert build_arguments["timing_cache"] == working_directory / "times"
    np.testing.assert_equal(build_arguments["calibration"], [{"x": models.ROWS}] * 2)


@pytest.mark.fake
def test_build_twice_with_timing_cache_accepts_and_rewrites_it(cli, working_directory):
    for _ in range(2):
        cli.get_stdout(*BUILD, "--timingCacheFile=times")
        assert (working_directory / "times").stat().st_size


@pytest.mark.parametrize(("flag", "expected"), [("--shapes", (4, 64)), ("--optShapes", ((4, 64),) * 3)])
def test_build_with_single_shape_uses_it_as_range(cli, build_arguments, flag, expected):
    cli.get_stdout("build", "dense.onnx", "-o", "new.plan", f"{flag}=x:4x64")
    assert build_arguments["shapes"] == {"x": expected}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--fp16 --bf16", "one precision"),
        ("--fp16=false", "--fp16"),
        ("--precision fp32", "omit it"),
        ("--best", "trtexec's --best"),
        ("--useDLACore=0", "trtexec's --useDLACore"),
        ("--inputIOFormats=fp16:chw", "keep the model's types"),
        ("--iterations=10", "trtsharp bench"),
        ("--nonsense", "--nonsense"),
        ("--memPoolSize=workspace:16,dlaSRAM:1", "'dlaSRAM'"),
        ("--profilingVerbosity=none", "got 'none'"),
        ("--builderOptimizationLevel=9", "--optimization-level 9: expected 0 to 5"),
        ("--saveEngine=other.plan", "pass it once"),
        ("--workspace 1G --memPoolSize=workspace:2G", "pass it once"),
        ("--onnx=pair.onnx", "expected one model"),
        ("--optShapes=x:-1x64", "the range of 'x', axis 0"),
        ("--shapes=x:4x64", "already has a range"),
        ("--minShapes=x:1x64 --maxShapes=x:4x64", "not in --optShapes"),
        ("--shapes=z:4x64", "--shapes: the model has no input named 'z'"),
        ("--dims rows=3", "--dims: the model has no dynamic dimension named 'rows'"),
        ("--staticPlugins=absent.so", "absent.so"),
        ("--device 7", "no GPU '7'"),
    ],
)
def test_build_with_invalid_flag_reports_cause(cli, flags, cause):
    assert cause in cli.get_error(*BUILD, *flags.split())


def test_trtexec_flags_without_command_suggest_build(cli):
    assert "`trtsharp build`" in cli.get_error("--onnx=dense.onnx", "--saveEngine=new.plan")


@pytest.mark.fake
@pytest.mark.parametrize(
    "source", [models.create_pair_model("a:0", "b, 'c' $d"), MODELS["expand"][0]], ids=["dims", "values"]
)
def test_build_with_suggested_range_flags_succeeds(cli, working_directory, source):
    (working_directory / "model.onnx").write_bytes(source)
    suggestion = cli.get_error("build", "model.onnx", "-o", "new.plan").partition("your own sizes: ")[2]
    assert suggestion.strip() == cli.get_json("inspect", "model.onnx")["ranges_needed"]["flags"]
    cli.get_stdout("build", "model.onnx", "-o", "new.plan", "--optimization-level=0", *shlex.split(suggestion))
    with trtsharp.load("new.plan") as model:
        assert model.inputs[-1].range.max[0] == 32


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o dense.onnx", "would overwrite"),
        ("-o link", "would overwrite"),
        ("-o hardlink", "would overwrite"),
        ("-o pair.onnx", "is not a plan"),
        ("-o new.plan --timingCacheFile ./new.plan", "would overwrite"),
        ("-o new.plan --timingCacheFile dense.onnx", "would overwrite"),
        ("-o new.plan --timingCacheFile pair.npz", "not a timing cache"),
        ("-o absent/new.plan", "no directory"),
        ("-o absent/", "directory"),
        ("-o .", "directory"),
        ("-o -", "expected a regular file"),
        ("", "--output"),
        ("-o --fp16", "-o needs a value"),
        ("-o=new.plan", "with a space"),
        ("-output=new.plan", "two dashes: --output"),
        ("-o rows.npy --int8 --calibration x=rows.npy", "would overwrite"),
    ],
)
def test_build_with_invalid_output_path_fails_before_building(cli, build_arguments, working_directory, flags, cause):
    (working_directory / "link").symlink_to("dense.onnx")
    (working_directory / "hardlink").hardlink_to("dense.onnx")
    assert cause in cli.get_error("build", "dense.onnx", "--dims", "batch=3", *flags.split())
    assert not build_arguments


def test_build_with_unknown_user_tilde_treats_path_literally(cli, build_arguments, working_directory):
    (working_directory / "dense.onnx").rename("~old.onnx")
    cli.get_stdout("build", "~old.onnx", "--dims", "batch=3", "-o", "~old.plan", "--optimization-level=0")
    assert (working_directory / "~old.plan").is_file()


def test_build_with_output_on_external_weights_fails(cli):
    onnx.save(onnx.load_from_string(models.DENSE), "split.onnx", save_as_external_data=True, location="weights")
    assert "would overwrite" in cli.get_error("build", "split.onnx", "--dims", "batch=3", "-o", "weights")


def test_build_with_existing_plan_replaces_it_only_on_success(cli, working_directory, plans, request):
    assert "no range" in cli.get_error("build", "dense.onnx", "-o", "pair.plan")
    request.getfixturevalue("build_arguments")
    cli.get_stdout("build", "dense.onnx", "-o", "pair.plan", "--dims", "batch=3", "--optimization-level=0")
    assert (working_directory / "pair.plan").read_bytes() == bytes(plans["dense"])
