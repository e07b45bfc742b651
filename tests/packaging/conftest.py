"""Two installations outside the checkout, which cover both installation methods and both ends of each version range."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.packaging.commands import run_command
from tests.support.processes import ROOT
from tools import releases
from tools.interpreters import find_python

# Files that accumulate in a checkout, and that a distribution must exclude.
IGNORED_FILES = (
    "trtsharp/_ffi/call.cpython-39-x86_64-linux-gnu.so",
    "trtsharp/_generated/stale.h",
    "trtsharp/__pycache__/stale.cpython-39.pyc",
    "tools/model.plan",
    "include/libnvinfer.so.10",
    ".cache/wheels/tensorrt_libs/libnvinfer.so.10",
)


@dataclass
class Installation:
    directory: Path
    versions: dict[str, str]
    """The expected version prefix of Python and of each package."""
    rtx: releases.Release
    variables: dict[str, Path]
    """The environment variables that select `rtx`, if pip did not install it."""

    def run_python(self, *arguments, **variables):
        return run_command(
            self.directory / "bin" / "python", *arguments, cwd=self.directory, **self.variables | variables
        )


def install_package(directory, requirement, versions, rtx, variables):
    run_command(find_python(versions["python"]), "-m", "venv", directory, cwd=directory)
    pins = [f"{name}=={version}.*" for name, version in versions.items() if name != "python"]
    installation = Installation(directory, versions, rtx, variables)
    installation.run_python("-m", "pip", "install", "-q", "--no-compile", requirement, *pins)
    return installation


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree as a separate repository, so that uncommitted changes are tested too."""
    directory = tmp_path_factory.mktemp("repository")
    names = run_command("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")
    for name in filter(lambda name: (ROOT / name).is_file(), names):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, directory / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Snapshot"]):
        run_command(*git, *arguments, cwd=directory)
    for name in IGNORED_FILES:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("ignored")
    return directory


@pytest.fixture(scope="session")
def tracked_files(repository):
    return run_command("git", "ls-files", cwd=repository).splitlines()


@pytest.fixture(scope="session")
def sdist(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sdist")
    run_command(sys.executable, "-m", "build", "--sdist", "--outdir", directory, repository, cwd=directory)
    (archive,) = directory.iterdir()
    return archive


@pytest.fixture(scope="session")
def wheel(sdist, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_command(find_python("3.12"), "-m", "venv", "builder", cwd=directory)
    run_command(
        directory / "builder/bin/python", "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", sdist, cwd=directory
    )
    (archive,) = directory.glob("*.whl")
    return archive


@pytest.fixture(scope="session")
def oldest_from_wheel(wheel, tmp_path_factory):
    versions = {"python": "3.12", "numpy": "1.26", "cuda-bindings": "12"}
    rtx = releases.RTX_1_4
    return install_package(
        tmp_path_factory.mktemp("oldest"), wheel, versions, rtx, {"TRTSHARP_LIBRARY": rtx.fetch_wheel()}
    )


@pytest.fixture(scope="session")
def newest_from_git(repository, tmp_path_factory):
    versions = {"python": "3.15", "numpy": "2", "cuda-bindings": "13"}
    requirement = f"trtsharp[rtx] @ git+{repository.as_uri()}"
    return install_package(tmp_path_factory.mktemp("newest"), requirement, versions, releases.RTX_1_8, {})


@pytest.fixture(scope="session", params=["oldest_from_wheel", "newest_from_git"])
def installation(request):
    installed = request.getfixturevalue(request.param)
    yield installed
    shutil.rmtree(installed.directory)
