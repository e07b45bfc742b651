"""The libraries that TensorRT opens by bare name, in installations that are not on the loader's search path."""

import os
import shutil

import pytest

from tests.inference.test_version_compatibility import ROI_ALIGN
from tests.support.processes import run_python

pytestmark = pytest.mark.fake

BUILD = """
import logging, sys, trtsharp
logging.disable(logging.ERROR)
try:
    print(trtsharp.build(sys.argv[1], version_compatible=True).built_by)
except trtsharp.TensorRtError as error:
    print(type(error).__name__, *str(error).splitlines())
"""
PRINT_IS_MAPPED = 'print("builder_resource" in open("/proc/self/maps").read())'


@pytest.fixture
def archive(library, tmp_path):
    """The fake in the layout of NVIDIA's tar archive, in a directory whose name is invalid in a search path."""
    directory = tmp_path / "a:b c" / "lib"
    directory.mkdir(parents=True)
    version = ".".join(map(str, library.version))
    for path in [
        *library.path.parent.glob("lib*"),
        *library.path.parent.parent.glob(f"*/lib*.so.{library.version[0]}"),
    ]:
        if "builder_resource" in path.name:
            shutil.copy(path, directory)
        elif not (directory / path.name).exists():
            target = shutil.copy(path, directory / f"{path.stem}.{version}")
            (directory / path.name).symlink_to(target.name)
    (tmp_path / "m.onnx").write_bytes(ROI_ALIGN)
    return directory


def test_build_with_tar_archive_finds_its_companions(archive, library, tmp_path):
    assert run_python(BUILD, tmp_path / "m.onnx", TRTSHARP_LIBRARY=archive.parent) == [str(library)]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("libnvinfer_builder_resource*", "Unable to load library: libnvinfer_builder_resource"),
        ("libnvinfer_lean*", "LibraryNotFoundError version_compatible=True needs the lean runtime"),
        ("libnvinfer_vc_plugin*", "Unable to open library: libnvinfer_vc_plugin"),
    ],
)
def test_build_without_companion_names_it(archive, tmp_path, pattern, expected):
    for path in archive.glob(pattern):
        path.unlink()
    (message,) = run_python(BUILD, tmp_path / "m.onnx", TRTSHARP_LIBRARY=archive)
    assert expected in message


def test_builder_resource_with_only_a_runtime_is_not_mapped():
    code = f"import trtsharp; trtsharp.Runtime(); {PRINT_IS_MAPPED}; trtsharp.Builder(); {PRINT_IS_MAPPED}"
    assert run_python(code) == ["False", "True"]


def test_builder_resource_on_search_path_is_not_preloaded(library):
    search_path = f"{os.environ['LD_LIBRARY_PATH']}:{library.path.parent}"
    code = f"import trtsharp; trtsharp.Builder().close(); {PRINT_IS_MAPPED}"
    assert run_python(code, LD_LIBRARY_PATH=search_path) == ["False"]
