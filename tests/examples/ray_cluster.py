"""Runs examples/ray_batches.py on a local Ray cluster with every GPU, and kills one actor during a batch.

The first argument is a directory for marker files, and the others are passed to the example.
"""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import ray

import trtsharp
from examples import ray_batches

MARKER_DIRECTORY = Path(sys.argv.pop(1))
GPU_COUNT = len(trtsharp.devices())


class CrashingPredictor(ray_batches.Predictor):
    def __init__(self, plan):
        super().__init__(plan)
        (MARKER_DIRECTORY / f"actor-{os.getpid()}").write_text(os.environ["CUDA_VISIBLE_DEVICES"])

    def __call__(self, batch):
        # One actor could otherwise do all the work before the other has started.
        while len(list(MARKER_DIRECTORY.glob("actor-*"))) < GPU_COUNT:
            time.sleep(0.1)
        result = super().__call__(batch)
        if 100 in batch["row"]:
            with contextlib.suppress(FileExistsError):
                (MARKER_DIRECTORY / "killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return result


ray_batches.Predictor = CrashingPredictor
ray.init(address="local", num_cpus=2, num_gpus=GPU_COUNT, include_dashboard=False, object_store_memory=200 << 20)
try:
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    ray_batches.main()
finally:
    ray.shutdown()
