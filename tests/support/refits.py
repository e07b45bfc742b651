"""The driver requirement of refittable builds."""

from contextlib import contextmanager

import pytest

import trtsharp as trt
from trtsharp._cuda import device as cuda


@contextmanager
def skip_if_driver_too_old():
    """Wrap a refittable build. If the driver is too old for it, check the diagnostic and skip the rest."""
    try:
        yield
    except trt.BuildError as error:
        if "CUDA error 222" not in str(error):
            raise
        library, (major, minor) = trt.load_library(), cuda.driver_version()
        assert f"driver, which is for CUDA {major}.{minor}, is too old" in str(error)
        assert library.flavor == "rtx" and library.version >= (1, 5), error
        pytest.skip(f"{library} needs a newer driver to build a refittable plan")
