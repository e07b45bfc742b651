"""The TensorRT releases that the tests use, grouped by purpose."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple


class Release(NamedTuple):
    """One of NVIDIA's wheels."""

    project: str
    wheel_version: str
    package: str
    """The directory in the wheel that contains the binding or the libraries."""
    python: str | None = None
    """The Python version to download the wheel for, if it does not exist for every version."""

    @property
    def requirement(self) -> str:
        """The pip requirement specifier."""
        return f"{self.project}=={self.wheel_version}"

    @property
    def rtx(self) -> bool:
        """Whether this is TensorRT-RTX."""
        return "-rtx-" in self.project

    @property
    def version(self) -> tuple[int, int, int]:
        """Major, minor and patch."""
        major, minor, patch = map(int, self.wheel_version.split(".")[:3])
        return major, minor, patch

    @property
    def name(self) -> str:
        """The minor version in the style of the tables' names: "10.16" or "rtx-1.6"."""
        return f"{'rtx-' if self.rtx else ''}{self.version[0]}.{self.version[1]}"

    def fetch_wheel(self) -> Path:
        """Return the directory that contains `package`, downloading the wheel the first time."""
        from tools.wheels import fetch_wheel

        return fetch_wheel(self.requirement, self.python)


_CU12_BINDINGS = (
    *("10.0.1", "10.1.0", "10.2.0.post1", "10.3.0", "10.4.0", "10.5.0", "10.6.0.post2", "10.7.0.post1", "10.8.0.43"),
    *("10.9.0.34", "10.10.0.31", "10.11.0.33", "10.12.0.36", "10.13.3.9.post1", "10.14.1.48.post1", "10.15.1.29"),
    *("10.16.1.11", "11.0.0.114", "11.1.0.106", "11.2.1.2", "11.3.0.99", "11.4.0.106", "11.5.0.63"),
)

REFERENCE_PYTHON = "3.11"
"""The newest Python with a wheel for each of `REFERENCE_BINDINGS`. The tests run it as a subprocess."""

REFERENCE_BINDINGS = (
    Release("tensorrt-bindings", "8.6.1", "tensorrt_bindings", REFERENCE_PYTHON),
    *(Release("tensorrt-cu12-bindings", version, "tensorrt_bindings", REFERENCE_PYTHON) for version in _CU12_BINDINGS),
    *(
        Release("tensorrt-rtx-cu13-bindings", version, "tensorrt_rtx_bindings", REFERENCE_PYTHON)
        for version in ("1.4.0.76", "1.5.0.114", "1.6.1.120", "1.7.1.116")
    ),
)
"""NVIDIA's Python bindings, whose native calls trtsharp's must match. TensorRT-RTX 1.8 has no binding wheel."""

REFERENCE_BINDINGS_BY_NAME = {release.name: release for release in REFERENCE_BINDINGS}

RTX_1_4 = Release("tensorrt-rtx-cu13-libs", "1.4.0.76", "tensorrt_rtx_libs")
RTX_1_6 = RTX_1_4._replace(wheel_version="1.6.1.120")
RTX_1_7 = RTX_1_4._replace(wheel_version="1.7.1.116")
RTX_1_8 = RTX_1_4._replace(wheel_version="1.8.2.18")

BUILDERS = (RTX_1_4, RTX_1_6, RTX_1_7, RTX_1_8)
"""Real libraries that build plans with no GPU."""

LEAN_10_16 = Release("tensorrt-lean-cu13-libs", "10.16.1.11", "tensorrt_lean_libs")
LEAN_11_4 = LEAN_10_16._replace(wheel_version="11.4.0.106")
LEAN_11_5 = LEAN_10_16._replace(wheel_version="11.5.0.63")

LEAN = (LEAN_10_16, LEAN_11_4, LEAN_11_5)
"""Real libraries that only run plans. With no driver they must fail cleanly."""

DISPATCH = tuple(
    Release("tensorrt-dispatch-cu13-libs", lean.wheel_version, "tensorrt_dispatch_libs")
    for lean in (LEAN_10_16, LEAN_11_4)
)
"""Real libraries that pass each call to the runtime inside a plan. 11.5 has no such wheel."""

TENSORRT_8 = Release("tensorrt", "8.6.0", "tensorrt", python="3.10")
"""The real, full TensorRT 8.6.0: 819 MB."""

GPU_TESTED = (TENSORRT_8, RTX_1_4, RTX_1_6)
"""The releases that have built and run engines on a GPU. After a change, run `python -m tools.docs`."""
