"""The real builder resource, whose soname is not its file name, beside a library that has no search path to it."""

import shutil

from tests.support.processes import run_python

RESOURCE = "libnvinfer_builder_resource.so.8.6.0"


def test_builder_resource_off_the_search_path_opens_by_bare_name(library, tmp_path):
    copy = tmp_path / library.path.name
    shutil.copy(library.path, copy)
    with copy.open("r+b") as file:
        file.seek(file.read().index(b"$ORIGIN:$ORIGIN/../nvidia"))
        file.write(b"/absent")
    (tmp_path / RESOURCE).symlink_to(library.path.with_name(RESOURCE))
    code = f"""
    import contextlib, ctypes, trtsharp
    trtsharp.load_library()
    for _ in range(2):
        try:
            ctypes.CDLL({RESOURCE!r})
            print("found")
        except OSError:
            print("missing")
        with contextlib.suppress(trtsharp.CudaError):
            trtsharp.Builder()
    """
    try:
        assert run_python(code, TRTSHARP_LIBRARY=copy, CUDA_VISIBLE_DEVICES="") == ["missing", "found"]
    finally:
        copy.unlink()
