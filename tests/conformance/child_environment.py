"""Builds the child process's environment: a virtual environment and a copy of trtsharp for REFERENCE_PYTHON."""

import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from filelock import FileLock

from tools.interpreters import find_python
from tools.releases import REFERENCE_PYTHON

from .lowering import lower_source

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache" / "conformance"
CHILD_ROOT = CACHE / "child"
CHILD_PYTHON = CHILD_ROOT / ".venv" / "bin" / "python"

_REQUIREMENTS = "tests/conformance/requirements.txt"
# setup.py compiles each .pyx file that it finds, and the binding needs none of trtsharp/_inference.
_COMPILED_DIRECTORIES = ("adapters", "trtsharp/_common", "trtsharp/_cuda", "trtsharp/_ffi", "trtsharp/_loader")
_BUILD_INPUTS = (
    *(_REQUIREMENTS, "setup.py", "tools/__init__.py", "tools/abi/*.py", "include/**/*.*"),
    *(f"{directory}/*.{suffix}" for directory in _COMPILED_DIRECTORIES for suffix in ("pyx", "pxd", "pxi")),
)
_MODULES = ("adapters/*.py", "trtsharp/**/*.py", "tools/**/*.py", "tests/conformance/*.py")


@cache
def build_child_environment():
    """Bring CHILD_ROOT up to date. Only a change to a build input recompiles it. Safe across processes."""
    python = find_python(REFERENCE_PYTHON)
    build_inputs, modules = _read_files(_BUILD_INPUTS), _read_files(_MODULES)
    build_digest, modules_digest = _compute_digest(python, CHILD_ROOT, build_inputs), _compute_digest(modules)
    build_stamp, modules_stamp = CHILD_ROOT / f"build-{build_digest}", CHILD_ROOT / f"modules-{modules_digest}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "child.lock"):
        if not build_stamp.exists():
            shutil.rmtree(CHILD_ROOT, ignore_errors=True)
            _write_files(build_inputs | modules)
            _compile_extensions(python)
            build_stamp.touch()
        elif not modules_stamp.exists():
            for stale in [*CHILD_ROOT.glob("modules-*"), *_find_files(CHILD_ROOT, _MODULES)]:
                stale.unlink()
            _write_files(modules)
        modules_stamp.touch()


def _find_files(root, patterns):
    """Return the files that match, except for those in the two directories that setup.py creates."""
    created = (root / "trtsharp" / "adapters", root / "trtsharp" / "_generated")
    paths = {path for pattern in patterns for path in root.glob(pattern) if path.is_file()}
    return sorted(path for path in paths if path.parent not in created)


def _read_files(patterns):
    return {path.relative_to(ROOT): path.read_bytes() for path in _find_files(ROOT, patterns)}


def _compute_digest(*values):
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def _write_files(contents_by_path):
    for path, contents in contents_by_path.items():
        target = CHILD_ROOT / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(lower_source(contents).encode() if path.suffix == ".py" else contents)


def _compile_extensions(python):
    uv = (sys.executable, "-m", "uv")
    _run_build_command(*uv, "venv", "--no-project", "--python", python, CHILD_PYTHON.parents[1])
    _run_build_command(*uv, "pip", "install", "--python", CHILD_PYTHON, "--requirements", _REQUIREMENTS)
    _run_build_command(CHILD_PYTHON, "setup.py", "build_ext", "--inplace")


def _run_build_command(*command):
    environment = os.environ | {"PYTHONPATH": "", "CFLAGS": "-O0", "CXXFLAGS": "-O0"}
    result = subprocess.run(command, cwd=CHILD_ROOT, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        command_line = " ".join(map(str, command))
        raise RuntimeError(f"`{command_line}` exited with status {result.returncode}:\n{result.stdout}{result.stderr}")
