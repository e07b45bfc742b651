import json
import os
from typing import NamedTuple

import numpy as np
import pytest

import trtsharp
from tests.cli import models
from trtsharp._cli.main import main


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


class CliRunner:
    """Runs command lines in this process."""

    def __init__(self, capture):
        self._capture = capture

    def __call__(self, *argv):
        self._capture.readouterr()
        return CommandResult(main([str(argument) for argument in argv]), *self._capture.readouterr())

    def get_stdout(self, *argv):
        """Assert that the command succeeds with an empty stderr, and return its stdout."""
        result = self(*argv)
        assert (result.status, result.stderr) == (0, ""), result
        return result.stdout

    def get_json(self, *argv):
        return json.loads(self.get_stdout(*argv, "--json"))

    def get_error(self, *argv):
        """Assert that the command fails with at most two lines on stderr and changes no file, and return those."""
        before = _get_modification_times()
        result = self(*argv)
        assert result.status in (1, 2), result
        assert (result.stdout, result.stderr[:7]) == ("", "error: "), result
        assert len(result.stderr.splitlines()) <= 2, result
        assert _get_modification_times() == before
        return result.stderr


def _get_modification_times():
    return {entry.name: entry.stat().st_mtime_ns for entry in os.scandir() if entry.is_file()}


@pytest.fixture
def cli(capsys):
    return CliRunner(capsys)


@pytest.fixture(scope="session")
def plans():
    """Built once: TensorRT 8 takes seconds per plan, and seconds more per builder unless another is open."""
    options = {"tf32": False, "optimization_level": 0}
    with trtsharp.Builder():
        yield {
            "dense": trtsharp.build(models.DENSE, dims={"batch": (1, 8, 1024)}, detailed_layers=True, **options),
            "pair": trtsharp.build(models.create_pair_model(), dims=[{"n": (1, 2, 4)}, {"n": (8, 16, 32)}], **options),
        }


@pytest.fixture
def working_directory(plans, tmp_path, tmp_path_factory, monkeypatch):
    """Change to a temporary directory that contains the models, plans and inputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRTSHARP_CACHE", str(tmp_path_factory.getbasetemp() / "engines"))
    for name, source in (("dense", models.DENSE), ("pair", models.create_pair_model())):
        (tmp_path / f"{name}.onnx").write_bytes(source)
        plans[name].save(f"{name}.plan")
    np.save("rows.npy", models.ROWS)
    np.savez("pair.npz", **{models.SECOND: models.B, models.FIRST: models.A})
    return tmp_path
