"""The real TensorRT-RTX on the fake driver, whose GPUs have compute capability 9.0, which RTX does not support."""

import pytest

from tests import fakes
from tests.loader.test_loading import RELU, run_statements
from tests.support.processes import ROOT
from tools import releases

LOAD_STATEMENTS = (
    *RELU,
    "import io, pathlib",
    "plan = pathlib.Path(paths[0]).read_bytes()",
    "runtime = trtsharp.Runtime(trtsharp.Logger(handler=lambda severity, message: None))",
    "for source in plan, io.BytesIO(plan): print(repr(get_error(runtime.deserialize_cuda_engine, source)))",
    "import logging; logging.disable()",
    "for source in plan, model: print(repr(get_error(lambda: trtsharp.load(source, cache=False))))",
)


@pytest.fixture(scope="module")
def fake_environment():
    return fakes.create_environment(fakes.build(ROOT / "build" / "fakes", [10]), 10) | {"CUDA_VISIBLE_DEVICES": None}


@pytest.mark.parametrize("release", releases.BUILDERS, ids=lambda release: release.name)
def test_rtx_on_unsupported_gpu_raises_unless_the_variable_is_1(release, fake_environment, tmp_path):
    plan, library = tmp_path / "relu.plan", release.fetch_wheel()
    run_statements(*RELU, "trtsharp.build(model).save(paths[0])", paths=[plan], TRTSHARP_LIBRARY=library)
    rejected, allowed = (
        run_statements(*LOAD_STATEMENTS, paths=[plan], **fake_environment | variables)
        for variables in ({"TRTSHARP_LIBRARY": library, "TRTSHARP_ALLOW_UNSUPPORTED_GPU": value} for value in "01")
    )
    assert len(rejected) == len(allowed) == 4
    for error in rejected:
        assert f"CudaError: TensorRT-RTX {'.'.join(map(str, release.version))} does not support" in error
        assert "compute capability 9.0" in error and "TRTSHARP_ALLOW_UNSUPPORTED_GPU=1" in error
    # The real library then fails by itself, because the fake driver lacks what the CUDA runtime needs.
    assert not [error for error in allowed if "does not support" in error]


def test_build_and_load_with_rtx_found_first_use_the_library_that_supports_the_gpu(fake_environment):
    search_path = f"{fake_environment['LD_LIBRARY_PATH']}:{fake_environment['TRTSHARP_LIBRARY']}"
    output = run_statements(
        *RELU,
        "print(trtsharp.libraries()[0].flavor, trtsharp.build(model).built_by)",
        "print(trtsharp.load(model, cache=False)(numpy.float32([[-1, 0, 2]] * 2))['y'][1].tolist())",
        PYTHONPATH=f"{ROOT}:{releases.RTX_1_8.fetch_wheel()}",
        LD_LIBRARY_PATH=search_path,
        CUDA_VISIBLE_DEVICES=None,
    )
    assert output == ["rtx TensorRT 10.16.1", "[0.0, 0.0, 2.0]"]
