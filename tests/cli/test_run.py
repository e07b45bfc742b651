"""trtsharp run, and its array files."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.cli import models
from tests.cli.models import DENSE_RESULT, ROWS, A, B
from tests.inference.graphs import MODELS, create_onnx

pytestmark = pytest.mark.usefixtures("working_directory")


def load_outputs(path="out.npz"):
    with np.load(path) as archive:
        return dict(archive)


def append_arrays(path, *arrays):
    with Path(path).open("ab") as file:
        for array in arrays:
            np.save(file, array)


def test_run_with_npz_matches_inputs_and_saves_outputs_by_name(cli):
    report = cli.get_json("run", "pair.plan", "pair.npz", "-o", "out.npz")
    np.testing.assert_equal(load_outputs(), {models.MINUS: A - B, models.PLUS: A + B})
    assert {"name": models.PLUS, "dtype": "float32", "shape": [2, 4]} in report["outputs"]


def test_run_with_separators_in_names_and_paths_reads_inputs(cli):
    np.save("lr=1.npy", A)
    np.save("12:30.npy", B)
    cli.get_stdout(
        "run", "--loadEngine=pair.plan", f"{models.SECOND}=12:30.npy", f"{models.FIRST}:lr=1.npy", "-o", "out"
    )
    np.testing.assert_equal(load_outputs("out")[models.MINUS], A - B)


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.save(file, ROWS.astype(np.float64)),
        lambda file: np.save(file, ROWS.astype(">f4")),
        lambda file: np.save(file, np.asfortranarray(ROWS)),
        lambda file: np.savez(file, ROWS),
        lambda file: np.savez_compressed(file, image=ROWS.astype(np.float16)),
    ],
    ids=["float64", "big-endian", "fortran", "unnamed", "compressed"],
)
def test_run_with_any_array_encoding_reads_single_input(cli, save):
    with Path("data").open("wb") as file:
        save(file)
    cli.get_stdout("run", "dense.plan", "data", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), DENSE_RESULT)


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: ROWS.tofile(path), "not an .npy or .npz"),
        (lambda path: np.savetxt(path, ROWS), "not an .npy or .npz"),
        (lambda path: path.write_bytes(Path("rows.npy").read_bytes()[:-4]), "cannot read"),
        (lambda path: path.write_bytes(Path("pair.npz").read_bytes()[:-40]), "cannot read"),
        (lambda path: np.save(path, {"x": ROWS}), "pickled"),
        (lambda path: append_arrays(path, ROWS, ROWS), "trailing data"),
        (lambda path: np.save(path, ROWS.astype(ml_dtypes.bfloat16)), "float32 first"),
        (lambda path: np.save(path, ROWS.astype(np.uint8)), "expected dtype float32, got uint8"),
        (lambda path: np.save(path, ROWS[0]), "expected 2 dimensions"),
        (lambda path: np.save(path, np.zeros((2000, 64))), "--maxShapes"),
    ],
)
def test_run_with_invalid_input_file_reports_cause(cli, save, cause):
    save(Path("data.npy"))
    assert cause in cli.get_error("run", "dense.plan", "data.npy", "-o", "out.npz")


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ("pair.plan rows.npy -o out.npz", "no input 'rows'"),
        ("pair.plan -o out.npz", "missing an array"),
        ("pair.plan pair.npz pair.npz -o out.npz", "twice"),
        ("pair.plan pair.npz -o out.npy", "stores one array"),
        ("pair.plan pair.npz -o pair.npz", "would overwrite"),
        ("dense.plan x=rows.npy -o rows.npy", "would overwrite"),
        ("dense.plan rows.npy -o dense.plan", "would overwrite"),
        ("dense.plan rows.npy -o dense.onnx", "not an array file"),
        ("dense.plan x=absent.npy -o out.npz", "/absent.npy'"),
        ("dense.plan z=rows.npy -o out.npz", "no input 'z'"),
        ("dense.plan x=pair.npz -o out.npz", "expected one array"),
        ("dense.plan rows.npy -o out.npz --fp16", "--fp16 cannot change it"),
        ("dense.plan rows.npy -o out.npz --optimization-level 0", "--optimization-level cannot change it"),
        ("dense.plan rows.npy -o out.npz --shapes x:3x64", "omit --shapes"),
        ("rows.npy dense.plan -o out.npz", "NumPy"),
    ],
)
def test_run_with_invalid_arguments_reports_cause(cli, argv, cause):
    assert cause in cli.get_error("run", *argv.split())


def test_run_onnx_without_ranges_builds_for_input_shapes_and_values(cli, working_directory):
    (working_directory / "expand.onnx").write_bytes(MODELS["expand"][0])
    np.save("x.npy", [[7.0]])
    np.save("size.npy", [2, 3])
    cli.get_stdout("run", "expand.onnx", "size.npy", "x.npy", "-o", "out.npz", "--optimization-level=0")
    np.testing.assert_array_equal(load_outputs()["y"], np.full((2, 3), 7))


@pytest.mark.fake
def test_run_with_bfloat16_output_saves_float32(cli, working_directory):
    (working_directory / "bfloat16.onnx").write_bytes(
        create_onnx("(float[3,64] x) => (bfloat16[3,64] y) { y = Cast<to=16>(x) }")
    )
    cli.get_stdout("run", "bfloat16.onnx", "rows.npy", "-o", "out.npz", "--optimization-level=0")
    np.testing.assert_array_equal(load_outputs()["y"], ROWS, strict=True)
