"""Run by tools/demo: finds or installs a TensorRT that supports the GPU, then runs the embedding example."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

import trtsharp
from trtsharp._cli.library_probe import probe_library
from trtsharp._cuda import device as cuda
from trtsharp._ffi.abi_tables import TABLES
from trtsharp._loader import discovery
from trtsharp._loader.gpu_support import supports_compute_capability

ROOT = Path(__file__).resolve().parents[1]


def find_working_library(device: cuda.Device | None) -> trtsharp.Library | None:
    """Return an installed library that builds a plan and, if there is a `device`, runs it correctly."""
    outer_prefixes = filter(None, [os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), sys.base_prefix])
    candidates = [library for prefix in (None, *outer_prefixes) for library in trtsharp.libraries(prefix)]
    for library in dict.fromkeys(candidates):
        report = probe_library(library.path)
        if report["builds"] and (report["runs"] or device is None):
            return library
    return None


def select_extra(device: cuda.Device | None, cuda_major: int) -> str:
    """Return the extra of pyproject.toml whose library supports `device`. Only TensorRT-RTX builds with no GPU."""
    suffix = "-cu12" if cuda_major == 12 else ""
    if device is None:
        return f"rtx{suffix}"
    for extra in ("rtx", "tensorrt"):
        newest_table = [table for table in TABLES if table.rtx == (extra == "rtx")][-1]
        if supports_compute_capability(newest_table, device.compute_capability):
            return f"{extra}{suffix}"
    major, minor = device.compute_capability
    sys.exit(
        f"error: the latest TensorRT does not support {device.name} (compute capability {major}.{minor}); "
        f"install an earlier one as docs/guide/installing.md describes, "
        f"and set {discovery.LIBRARY_VARIABLE} to its directory"
    )


def install_requirements(*arguments: str) -> None:
    """Run `uv pip install` for this environment, and exit if it fails."""
    command = [str(ROOT / "tools" / "uv"), "pip", "install", "--quiet", "--python", sys.executable, *arguments]
    if subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(f"error: `uv pip install {' '.join(arguments)}` failed")


def main() -> None:
    """Replace this process with the example. A library that the environment names is used as it is."""
    device = next(iter(cuda.devices()), None)
    cuda_major = cuda.get_package_cuda_major(cuda.driver_version() if device else None)
    if cuda_major == 12:
        install_requirements("cuda-bindings==12.*")
    if not discovery.get_override():
        if library := find_working_library(device):
            os.environ[discovery.LIBRARY_VARIABLE] = str(library.path)
        else:
            extra = select_extra(device, cuda_major)
            print(f"Installing trtsharp[{extra}]", file=sys.stderr)
            install_requirements("--requirements", "pyproject.toml", "--extra", extra)
    os.execv(sys.executable, [sys.executable, str(ROOT / "examples" / "embeddings.py"), *sys.argv[1:]])


if __name__ == "__main__":
    main()
