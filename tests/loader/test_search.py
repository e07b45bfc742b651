"""Where libraries are found. The files are empty, as a search must load nothing."""

import platform
import subprocess
import sys

import pytest

import trtsharp
from trtsharp._loader import discovery

TRIPLET = f"{platform.machine()}-linux-gnu"


@pytest.fixture(autouse=True)
def isolated_search(tmp_path, monkeypatch):
    """Move every search location under tmp_path."""
    for variable in ("TRTSHARP_LIBRARY", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(variable, raising=False)
    import trtsharp._loader.library  # noqa: F401 (before sys.path is changed)

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *(p for p in sys.path if "site-packages" not in p)])
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "conda"))
    monkeypatch.setattr(discovery, "SYSTEM_ROOTS", [f"{tmp_path}{root}" for root in discovery.SYSTEM_ROOTS])
    monkeypatch.setattr(discovery, "LOADER_CACHE", tmp_path / "ld.so.cache")


@pytest.fixture
def touch(tmp_path):
    def touch(name):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return path

    return touch


def list_libraries():
    return [str(library) for library in trtsharp.libraries()]


def get_load_error(which=None):
    with pytest.raises(trtsharp.LibraryNotFoundError) as raised:
        trtsharp.load_library(which)
    return str(raised.value)


@pytest.mark.parametrize(
    ("file", "project", "expected"),
    [
        ("tensorrt_libs/libnvinfer.so.10", "tensorrt_cu12_libs-10.13.3.9.post1", ("full", (10, 13, 3), 10)),
        ("tensorrt_libs/libnvinfer.so.8", "tensorrt_libs-8.6.1", ("full", (8, 6, 1), 8)),
        ("tensorrt/libnvinfer.so.8", "tensorrt-8.5.3.1", ("full", (8, 5, 3), 8)),
        ("tensorrt_rtx_libs/libtensorrt_rtx.so.1", "tensorrt_rtx_cu13_libs-1.4.0.76", ("rtx", (1, 4, 0), 10)),
        ("tensorrt_rtx_libs/libtensorrt_rtx.so.1", "tensorrt_rtx_cu13_libs-1.7.1.116", ("rtx", (1, 7, 1), 11)),
        ("tensorrt_lean/libnvinfer_lean.so.8", "tensorrt_lean-8.6.0", ("lean", (8, 6, 0), 8)),
        ("tensorrt_lean_libs/libnvinfer_lean.so.11", "tensorrt_lean_cu13_libs-11.4.0.106", ("lean", (11, 4, 0), 11)),
    ],
)
def test_search_pip_package_reads_version_without_import(touch, file, project, expected):
    path = touch(f"site/{file}")
    path.with_name("__init__.py").write_text("raise SystemExit('imported')")
    touch(f"site/{project}.dist-info/METADATA")
    (library,) = trtsharp.libraries()
    assert (library.flavor, library.version, library.line) == expected
    assert library.path == path


@pytest.mark.parametrize(
    "directory", [f"usr/lib/{TRIPLET}", "usr/lib64", f"usr/local/tensorrt/targets/{TRIPLET}/lib", "conda/lib"]
)
def test_search_system_library_with_symlinks_lists_it_once(touch, directory):
    path = touch(f"{directory}/libnvinfer.so.10.3.0")
    for link in ("libnvinfer.so", "libnvinfer.so.10"):
        path.with_name(link).symlink_to(path.name)
    for other in ("libnvinfer_plugin.so.10", "libnvinfer_builder_resource.so.10.3.0", "libnvinfer_static.a"):
        touch(f"{directory}/{other}")
    assert list_libraries() == ["TensorRT 10.3.0"]


def test_search_directory_only_in_ldconfig_cache_finds_library(tmp_path):
    path = tmp_path / "elsewhere" / "libnvinfer.so.10.8.0"
    path.parent.mkdir()
    subprocess.run(["g++", "-shared", "-xc++", "/dev/null", "-Wl,-soname,libnvinfer.so.10", "-o", path], check=True)
    path.with_name("libnvinfer.so.10").symlink_to(path.name)
    assert list_libraries() == []
    subprocess.run(["/sbin/ldconfig", "-i", "-X", "-f", "/dev/null", "-C", "ld.so.cache", path.parent], check=True)
    assert path in [library.path for library in trtsharp.libraries()]


def test_search_orders_builders_first_then_by_location(touch, monkeypatch):
    touch("site/tensorrt_lean_libs/libnvinfer_lean.so.11.4.0")
    touch("site/tensorrt_rtx_libs/libtensorrt_rtx.so.1.6.1")
    touch("site/tensorrt_libs/libnvinfer.so.10.0.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", f":/missing:{touch('archive/libnvinfer.so.8.6.1').parent}:")
    for version in ("10.9.0", "10.16.1"):
        touch(f"usr/lib64/libnvinfer.so.{version}")
    assert list_libraries() == [
        "TensorRT 10.0.1",
        "TensorRT-RTX 1.6.1",
        "TensorRT 8.6.1",
        "TensorRT 10.16.1",
        "TensorRT 10.9.0",
        "TensorRT 11.4.0 (lean)",
    ]


def test_search_with_broken_symlinks_and_unreadable_directories_continues(touch, monkeypatch):
    path = touch("usr/lib64/libnvinfer.so.10.3.0")
    path.with_name("libnvinfer.so.8").symlink_to("gone")
    path.with_name("libnvinfer.so.11").symlink_to("libnvinfer.so.11")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/{'x' * 300}:{path}")
    assert list_libraries() == ["TensorRT 10.3.0"]


def test_search_symlink_to_hashed_file_uses_symlink_name(touch):
    link = touch("usr/lib64/README").with_name("libnvinfer.so.10.3.0")
    link.symlink_to(touch("store/9f86d081"))
    assert [library.path for library in trtsharp.libraries()] == [link]


@pytest.mark.parametrize(
    "path_text",
    [
        "{home}/My Tensör[RT]/lib/libnvinfer.so.10.3.0",
        "{home}/My Tensör[RT]/lib/libnvinfer.so",
        "{home}/My Tensör[RT]/lib",
        "{home}/My Tensör[RT]/lib/",
        "{home}/My Tensör[RT]",
        "~/My Tensör[RT]",
        "./My Tensör[RT]/../My Tensör[RT]/lib",
        " {home}/My Tensör[RT]\r\n",
    ],
)
def test_override_variable_in_any_path_form_replaces_search(touch, tmp_path, monkeypatch, path_text):
    path = touch("My Tensör[RT]/lib/libnvinfer.so.10.3.0")
    path.with_name("libnvinfer.so").symlink_to(path.name)
    touch("site/tensorrt_libs/libnvinfer.so.11.0.0")
    monkeypatch.setenv("TRTSHARP_LIBRARY", path_text.format(home=tmp_path))
    assert [library.path for library in trtsharp.libraries()] == [path]


@pytest.mark.parametrize("path_text", ["venv", "venv/lib/python3.12/site-packages"])
def test_override_variable_with_virtual_environment_finds_library(touch, monkeypatch, path_text):
    touch("venv/lib/python3.12/site-packages/tensorrt_libs/libnvinfer.so.10.3.0")
    monkeypatch.setenv("TRTSHARP_LIBRARY", path_text)
    assert list_libraries() == ["TensorRT 10.3.0"]


def test_override_variable_blank_is_ignored(touch, monkeypatch):
    touch("usr/lib64/libnvinfer.so.10.3.0")
    monkeypatch.setenv("TRTSHARP_LIBRARY", " ")
    assert list_libraries() == ["TensorRT 10.3.0"]


@pytest.mark.parametrize(
    ("path_text", "cause"),
    [
        ("trt/lbi", "'trt/lbi': No such file or directory"),
        ('"trt/lib"', """'"trt/lib"': No such file or directory"""),
        ("$HOME/trt", "'$HOME/trt': No such file or directory"),
        ("~nobody-at-all/trt", "'~nobody-at-all/trt': No such file or directory"),
        ("trt/bin", "'trt/bin': contains none of libnvinfer.so.N"),
        ("trt/bin/trtexec", "'trt/bin/trtexec': this file's name is none of libnvinfer.so.N"),
    ],
)
def test_load_library_with_invalid_path_reports_path_and_cause(touch, monkeypatch, path_text, cause):
    for name in ("trt/lib/libnvinfer.so.10.3.0", "trt/bin/trtexec", "usr/lib64/libnvinfer.so.10.3.0"):
        touch(name)
    assert cause in get_load_error(path_text)
    monkeypatch.setenv("TRTSHARP_LIBRARY", path_text)
    assert f"TRTSHARP_LIBRARY={cause}" in get_load_error()


def test_load_library_with_none_installed_lists_locations_and_install_hint(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/some/where")
    message = get_load_error()
    locations = ("has loaded", sys.executable, "/some/where", f"{tmp_path}/conda", f"{tmp_path}/usr/local", "ldconfig")
    assert [text for text in (*locations, "pip install tensorrt", "TRTSHARP_LIBRARY") if text not in message] == []


@pytest.mark.parametrize("line", [8, "8", trtsharp.ApiLine.TRT8])
def test_load_library_with_missing_line_lists_installed_libraries(touch, line):
    touch("usr/lib64/libnvinfer.so.10.3.0")
    message = get_load_error(line)
    assert "of line 8" in message
    assert "/usr: TensorRT 10.3.0" in message


@pytest.mark.parametrize(
    ("file", "name"),
    [
        *((f"libnvinfer.so.{version}", f"TensorRT {version}") for version in ("7.2.3", "8.2.1", "9.3.0", "12.0.0")),
        ("libtensorrt_rtx.so.2", "TensorRT-RTX 2"),
    ],
)
def test_load_library_with_unknown_version_raises_and_search_skips_it(touch, file, name):
    touch(f"site/tensorrt_libs/{file}")
    with pytest.raises(trtsharp.NotSupportedError, match=f"{name} at .* is not supported; .*8.5 and later"):
        trtsharp.load_library()
    touch("usr/lib64/libnvinfer.so.10.3.0")
    assert list_libraries() == ["TensorRT 10.3.0"]


def test_load_library_with_unknown_line_raises_input_error():
    with pytest.raises(trtsharp.InputError, match="use 8, 10 or 11"):
        trtsharp.load_library(9)


def test_load_library_with_truncated_file_reports_dlopen_error(touch):
    assert "file too short" in get_load_error(touch("libnvinfer.so.10"))
