"""`load` of ONNX through the engine cache. Builds are shared, as TensorRT 8 takes seconds for each."""

import dataclasses
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest

import trtsharp
from trtsharp._build.cache.cached_build import BuildJob
from trtsharp._build.cache.store import CacheEntry, EngineCache
from trtsharp._build.options import BuildOptions
from trtsharp._cuda import device as cuda

DIMS = {"batch": (1, 2, 4)}
X = np.ones((2, 16), np.float32)


def save_model(directory, operator="Add"):
    graph = f"g (float[batch,16] x) => (float[batch,16] y) {{ y = {operator}(x, w) }}"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(16, 2, np.float32), "w"))
    (directory / "m.data").unlink(missing_ok=True)
    onnx.save(model, directory / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)


def run_model(directory):
    with trtsharp.load(directory / "m.onnx", dims=DIMS, cache=directory / "cache") as model:
        return model(X)["y"][0, 0]


def create_job(directory):
    options = BuildOptions.from_arguments({"dims": DIMS})
    return BuildJob(directory / "m.onnx", options, trtsharp.load_library(), cuda.resolve_device(), (), False)


@pytest.fixture(scope="module")
def built_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("built_directory")
    save_model(directory)
    assert run_model(directory) == 3
    return directory


@pytest.fixture
def directory(built_directory, tmp_path):
    """A copy of the model, and of a cache that contains its engine."""
    return shutil.copytree(built_directory, tmp_path / "copy")


def test_load_copied_model_hits_cache(directory, monkeypatch):
    monkeypatch.setattr(BuildJob, "build", pytest.fail)
    assert run_model(directory) == 3


def test_load_on_cache_hit_does_not_import_onnx(directory):
    script = f"""
import sys, trtsharp
from trtsharp._build.plan_loading import LoadSpec
LoadSpec.load = lambda spec: print(dict(spec.dimension_names))
trtsharp.load({str(directory / "m.onnx")!r}, dims={DIMS})
print([name for name in ("onnx", "filelock", "rich") if name in sys.modules])
"""
    environment = {**os.environ, "TRTSHARP_CACHE": str(directory / "cache")}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert result.stdout == "{'x': ('batch', None)}\n[]\n", result.stderr


def test_load_with_changed_weights_of_same_size_and_mtime_rebuilds(directory):
    assert run_model(directory) == 3
    before = (directory / "m.data").stat()
    (directory / "m.data").write_bytes(np.full(16, 5, np.float32).tobytes())
    os.utime(directory / "m.data", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run_model(directory) == 6


def test_load_after_a_write_through_a_mapping_uses_the_new_weights(directory):
    """Only the first write to a mapped page updates the file's times."""
    weights = np.memmap(directory / "m.data", np.float32, "r+")
    weights[:] = 2
    time.sleep(0.05)  # Past the resolution of the file's times.
    assert run_model(directory) == 3
    weights[:] = 5
    assert run_model(directory) == 6


def test_load_with_missing_weights_and_cached_engine_raises_parse_error(directory):
    (directory / "m.data").unlink()
    with pytest.raises(trtsharp.ParseError, match=r"m\.data', which is missing"):
        run_model(directory)


def test_cache_key_depends_on_graph_options_plugins_library_and_gpu(directory):
    cache, baseline = EngineCache(directory / "cache"), create_job(directory)

    class LaterLibrary:
        flavor, version, path = baseline.library.flavor, (99, 0, 0), baseline.library.path

    changes = [
        {},
        {"options": BuildOptions.from_arguments({"dims": DIMS, "precision": "fp16"})},
        {"plugins": [directory / "m.data"]},
        {"library": LaterLibrary},
        {"device": dataclasses.replace(baseline.device, name="Another GPU")},
    ]
    keys = [dataclasses.replace(baseline, **change).compute_key(cache) for change in changes]
    save_model(directory, "Mul")
    assert len({*keys, create_job(directory).compute_key(cache)}) == len(changes) + 1


def test_load_with_model_modified_during_build_caches_nothing(directory, monkeypatch):
    plan = trtsharp.Plan.read(next(directory.rglob("*.plan")))
    shutil.rmtree(directory / "cache")
    monkeypatch.setattr(BuildJob, "build", lambda job: save_model(directory, "Mul") or CacheEntry(plan, {}))
    assert run_model(directory) == 3
    assert not list(directory.rglob("*.plan"))


def test_load_with_corrupt_cache_entry_rebuilds(directory):
    cache = EngineCache(directory / "cache")
    key = create_job(directory).compute_key(cache)
    cache.discard(key)
    cache.get_or_build(key, lambda: CacheEntry(trtsharp.Plan(b"\xfe\xed" * 500), {}))
    assert run_model(directory) == 3
    assert cache.get(key).plan.version == trtsharp.load_library().version
