"""Downloads single wheels and keeps them unpacked, so that tests can use many versions of one package.

    python -m tools.wheels tensorrt-rtx-cu13-libs==1.4.0.76      # prints the directory

They are kept in .cache/wheels/, or in the directory that TRTSHARP_WHEEL_CACHE names.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock

CACHE_VARIABLE = "TRTSHARP_WHEEL_CACHE"


class DownloadError(RuntimeError):
    """pip could not download a wheel."""


def get_cache_directory() -> Path:
    """Return the directory that contains the unpacked wheels."""
    default = Path(__file__).resolve().parents[1] / ".cache" / "wheels"
    return Path(os.environ.get(CACHE_VARIABLE) or default).expanduser().resolve()


def fetch_wheel(requirement: str, python: str | None = None) -> Path:
    """Return a directory with the contents of one wheel, without dependencies. Concurrent processes are safe.

    `python`, such as "3.10", selects the wheel for that version instead of the running interpreter's.
    """
    version = python or f"{sys.version_info.major}.{sys.version_info.minor}"
    target = get_cache_directory() / f"{re.sub(r'[^A-Za-z0-9.]+', '-', requirement)}-py{version}"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as temporary_directory:
                contents = Path(temporary_directory, "contents")
                with zipfile.ZipFile(_download_wheel(requirement, python, Path(temporary_directory))) as wheel:
                    wheel.extractall(contents)
                contents.rename(target)
    return target


def _download_wheel(requirement: str, python: str | None, directory: Path) -> Path:
    # Some of NVIDIA's packages are source stubs that fetch their own wheel, which only `pip wheel` follows.
    action = ["download", "--only-binary=:all:", f"--python-version={python}", "-d"] if python else ["wheel", "-w"]
    command = [sys.executable, "-m", "pip", *action, str(directory), "--no-deps", "--no-cache-dir", "-q", requirement]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise DownloadError(f"pip could not download {requirement}:\n{result.stderr.strip()}")
    (wheel,) = directory.glob("*.whl")
    return wheel


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.wheels", description="Download and unpack one wheel.")
    parser.add_argument("requirement")
    parser.add_argument("--python", help="the Python version of the wheel, such as 3.10")
    options = parser.parse_args()
    print(fetch_wheel(options.requirement, options.python))
