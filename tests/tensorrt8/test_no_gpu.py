"""The real TensorRT 8.6.0 crashes in its own factories when there is no driver."""

import pytest

from tests.support.processes import run_python


def test_library_reports_flavor_version_and_line(library):
    assert (library.flavor, library.version, library.line) == ("full", (8, 6, 0), 8)


@pytest.mark.parametrize("name", ["Builder", "Runtime"])
def test_constructor_without_gpu_raises_cuda_error(name):
    code = f"""
    import trtsharp
    try:
        trtsharp.{name}()
    except trtsharp.CudaError as error:
        print(error)
    """
    (message,) = run_python(code, CUDA_VISIBLE_DEVICES="")
    assert "NVIDIA driver" in message
