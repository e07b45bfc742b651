"""Builds the recording library, and starts one process for each release of NVIDIA's binding."""

import hashlib
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock

from tests import fakes
from tools.releases import REFERENCE_BINDINGS_BY_NAME as RELEASES

from .child_environment import CACHE, CHILD_PYTHON, CHILD_ROOT, build_child_environment

LIBRARIES = ("nvinfer", "nvonnxparser", "nvinfer_plugin", "nvparsers")
RTX_LIBRARIES = ("tensorrt_rtx", "tensorrt_onnxparser_rtx")


@cache
def _build_recorder():
    source = Path(__file__).with_name("recorder.cpp")
    target = CACHE / f"recorder-{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}.so"
    fakes.build(CACHE, lines=())
    with FileLock(CACHE / "lock"):
        if not target.exists():
            subprocess.run(["g++", "-std=c++17", "-O2", "-Wall", "-shared", "-fPIC", source, "-o", target], check=True)
    return target


def check_release(name, pattern="", mutation=""):
    """Return the report for one release. `mutation` names a function of mutations.py that is applied first."""
    release = RELEASES[name]
    build_child_environment()
    recorder = _build_recorder()
    with tempfile.TemporaryDirectory() as directory:
        files = [
            Path(directory, f"lib{stem}.so.{release.version[0]}") for stem in (LIBRARIES, RTX_LIBRARIES)[release.rtx]
        ]
        for file in files:
            file.symlink_to(recorder)
        environment = os.environ | {
            "LD_LIBRARY_PATH": os.pathsep.join(
                [directory, str(CACHE / "driver"), os.environ.get("LD_LIBRARY_PATH", "")]
            ),
            "PYTHONPATH": os.pathsep.join([str(release.fetch_wheel()), str(CHILD_ROOT)]),
            "TRTSHARP_LIBRARY": str(files[0]),
            "OPENBLAS_NUM_THREADS": "1",
        }
        # Without cached bytecode, each of the processes would compile the same modules.
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        report = Path(directory, "report.json")
        command = [CHILD_PYTHON, "-m", "tests.conformance.child", name, pattern, mutation, report]
        result = subprocess.run(command, cwd=CHILD_ROOT, env=environment, capture_output=True, text=True, check=False)
        if result.returncode:
            raise RuntimeError(
                f"the conformance process for {name} exited with status {result.returncode}:\n{result.stderr}"
            )
        return json.loads(report.read_text()) | {"release": name, "stderr": result.stderr}


@contextmanager
def check_all_releases():
    """Yield a function that returns a release's report. All releases run in the background, one process per core."""
    build_child_environment()
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    futures = {name: pool.submit(check_release, name) for name in RELEASES}
    try:
        yield lambda name: futures[name].result()
    finally:
        pool.shutdown(cancel_futures=True)
