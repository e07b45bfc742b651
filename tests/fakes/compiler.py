"""Compile the fake libraries."""

import hashlib
import os
import subprocess
import sysconfig
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from tools.abi.tables import AbiTable, load_tables

from . import vtables

SOURCES = Path(__file__).resolve().parent
TABLES = {8: "8.6", 10: "10.16", 11: "11.1"}
LINES = tuple(TABLES)
RESOURCE_SONAME = "do_not_link_against_nvinfer_builder_resource"


def build(directory: str | os.PathLike[str], lines: Iterable[int] = LINES, *, sanitize: bool = False) -> Path:
    """Build what is missing or stale under `directory`, and return its absolute path. Safe across processes."""
    directory = Path(directory).resolve()
    directory.mkdir(parents=True, exist_ok=True)
    flags = ["-fsanitize=address", "-g1"] if sanitize else []
    tables = load_tables()
    all_tables = [tables[name] for name in TABLES.values()]
    with FileLock(directory / "lock"), ThreadPoolExecutor(os.cpu_count()) as pool:
        driver = _compile_library(directory / "driver" / "libcuda.so.1", sorted(SOURCES.glob("driver/*.cpp")), flags)
        list(pool.map(lambda line: _build_line(directory, tables[TABLES[line]], all_tables, driver, flags), lines))
    return directory


def create_environment(directory: str | os.PathLike[str], line: int, *, sanitize: bool = False) -> dict[str, str]:
    """Return the variables to add to a new process's environment so that it uses the fakes in `directory`."""
    directory = Path(directory).resolve()
    search_path = filter(None, [str(directory / "driver"), os.environ.get("LD_LIBRARY_PATH")])
    variables = {"LD_LIBRARY_PATH": os.pathsep.join(search_path), "TRTSHARP_LIBRARY": str(directory / str(line))}
    if sanitize:
        # The sanitizer must load first, and it finds C++'s exception functions only if they load with it.
        variables["LD_PRELOAD"] = " ".join(map(_find_compiler_file, ["libasan.so", "libstdc++.so"]))
        variables["ASAN_OPTIONS"] = "detect_leaks=0"
    return variables


def _find_compiler_file(name: str) -> str:
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()


def _build_line(root: Path, table: AbiTable, all_tables: list[AbiTable], driver: Path, flags: list[str]) -> None:
    line = table.line
    directory = root / str(line)
    generated = {
        "constants.hpp": vtables.generate_constants(table, all_tables, SOURCES / "backend"),
        "vtables.inc": vtables.generate_vtables(table),
    }
    headers = root / "generated" / str(line)
    headers.mkdir(parents=True, exist_ok=True)
    for name, text in generated.items():
        (headers / name).write_text(text, encoding="utf-8")
    flags = [*flags, f"-DFAKE_LINE={line}", f"-DFAKE_CREATE_PARSER=fakeCreateParser{line}"]
    flags.append(f"-DFAKE_CREATE_PARSER_REFITTER=fakeCreateParserRefitter{line}")
    includes = [f"-I{headers}", f"-I{sysconfig.get_path('include')}"]
    sources = sorted(SOURCES.glob("tensorrt/*.cpp"))
    core = _compile_library(
        directory / f"libnvinfer.so.{line}", sources, flags + includes, [driver], generated.values()
    )
    companions = SOURCES / "companions"
    for stem in ("nvinfer_plugin", "nvonnxparser"):
        _compile_library(directory / f"lib{stem}.so.{line}", [companions / f"{stem}.cpp"], flags, [core, driver])

    minor = table.version[1]
    version = f"{line}.{minor}.1"
    resource = directory / f"libnvinfer_builder_resource{'' if line == 8 else '_sm90'}.so.{version}"
    _compile_library(resource, [companions / "nvinfer_builder_resource.cpp"], flags, soname=RESOURCE_SONAME)
    # The lean runtime is a pip package of its own.
    (root / f"tensorrt_lean_cu13_libs-{version}.dist-info").mkdir(exist_ok=True)
    flags.append(f"-DFAKE_VERSION={line * (1000 if line == 8 else 10000) + minor * 100 + 1}")
    for stem in ("nvinfer_lean", "nvinfer_vc_plugin"):
        _compile_library(
            root / "tensorrt_lean_libs" / f"lib{stem}.so.{line}", [companions / f"{stem}.cpp"], flags, [driver]
        )


def _compile_library(
    target: Path,
    sources: list[Path],
    flags: list[str],
    links: Iterable[Path] = (),
    generated: Iterable[str] = (),
    soname: str | None = None,
) -> Path:
    """Compile `sources` as one unit, which is several times faster than one at a time."""
    command = ["g++", "-std=c++20", "-O0", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden", "-Wall", *flags]
    command += ["-x", "c++", "-", "-x", "none", f"-Wl,-soname,{soname or target.name}", "-Wl,-Bsymbolic", "-ldl"]
    for link in links:
        command += [str(link), "-Xlinker", "-rpath", "-Xlinker", str(link.parent)]
    inputs = sorted({SOURCES / "driver" / "bridge.hpp", *sources[0].parent.iterdir()})
    digest = hashlib.sha256(repr([command, *generated, *map(Path.read_bytes, inputs)]).encode()).hexdigest()
    digest_path = target.with_name(f".{target.name}.sha256")
    if target.exists() and digest_path.exists() and digest_path.read_text() == digest:
        return target
    target.parent.mkdir(exist_ok=True)
    # A running process may have the old file mapped, so it is replaced and not overwritten.
    temporary_path = target.with_name(f".{target.name}.partial")
    unit = "".join(f'#include "{source}"\n' for source in sources)
    subprocess.run([*command, "-o", str(temporary_path)], input=unit, text=True, check=True)
    temporary_path.replace(target)
    digest_path.write_text(digest)
    return target
