"""Finds or installs another version of CPython with uv: `python -m tools.interpreters 3.12` prints its path."""

import argparse
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

_HEADER_CHECK = "import os, sysconfig; os.stat(os.path.join(sysconfig.get_path('include'), 'Python.h'))"


class InterpreterNotFoundError(RuntimeError):
    """A version of Python is not installed, and uv could not install it."""


@cache
def find_python(version: str) -> Path:
    """Return a CPython of `version`, such as "3.12", that has the headers for compiling extension modules.

    uv's own installations come first, then pyenv's, then PATH. If there is none, uv installs one.
    """
    if python := _find_installed_python(version):
        return python
    installation = _run_uv_python("install", "--no-bin", f"cpython@{version}")
    if python := _find_installed_python(version):
        return python
    raise InterpreterNotFoundError(
        f"Python {version} with its C headers was not found, and `uv python install {version}` failed; run "
        f"`pyenv install {version}`, or install python{version} and its headers on PATH\n{installation.stderr.strip()}"
    )


def _find_installed_python(version: str) -> Path | None:
    result = _run_uv_python("find", "--system", "--no-project", f"cpython@{version}")
    if result.returncode:
        return None
    python = Path(result.stdout.strip())
    has_headers = subprocess.run([python, "-I", "-c", _HEADER_CHECK], capture_output=True, check=False).returncode == 0
    return python if has_headers else None


def _run_uv_python(*arguments: str) -> subprocess.CompletedProcess[str]:
    # pyenv's shims expose only the selected versions. Its directories precede PATH, because a distribution's Python
    # often has no headers.
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    search_path = os.pathsep.join([*map(str, sorted(pyenv_root.glob("versions/*/bin"))), *os.get_exec_path()])
    command = [sys.executable, "-m", "uv", "python", *arguments]
    return subprocess.run(command, env=os.environ | {"PATH": search_path}, capture_output=True, text=True, check=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.interpreters", description="Find or install one Python.")
    parser.add_argument("version", help="such as 3.12")
    print(find_python(parser.parse_args().version))
