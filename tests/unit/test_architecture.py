"""The package's layers, import graph and version comparisons, in Python and Cython sources."""

import graphlib
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCES = {
    path.relative_to(ROOT): path.read_text()
    for path in sorted((ROOT / "trtsharp").rglob("*.p*"))
    if path.suffix in (".py", ".pyx", ".pxd") and not {"adapters", "_generated"} & set(path.relative_to(ROOT).parts)
}
IMPORT = re.compile(r"^ *(?:from (trtsharp[\w.]*) c?import (\([^)]*\)|.*)|c?import (trtsharp[\w.]*))", re.MULTILINE)
TYPE_CHECKING_BLOCK = re.compile(r"^( *)if TYPE_CHECKING:\n(?:\1 .*\n|\n)*", re.MULTILINE)
COMMENT_OR_DOCSTRING = re.compile(r'(?s:""".*?""")|(?<!\S)# .*')
OPERATOR = r"(?:[=!<>]=|[<>]|(?:not )?in\b|is\b(?! (?:not )?None))"
VERSION_COMPARISON = re.compile(
    rf"""\.(?:line|flavor) {OPERATOR}|\["(?:line|flavor)"\] {OPERATOR}|[=!<>]= [\w.]+\.(?:line|flavor)\b"""
    rf"|\b_?line (?:[=!]=|[<>]=?) \d|\bApiLine\.TRT\d|\.rtx\b"
    rf"|\.version(?:\[.*?\])? {OPERATOR}|version\)? (?:[=!]=|[<>]=?) \(\d"
)
# These select the ABI table, cache a callback's native object per layout, and compare two objects' lines.
VERSION_COMPARISON_EXEMPTIONS = {
    "trtsharp/_loader/": "",
    "trtsharp/_ffi/abi_tables.py": "",
    "trtsharp/_ffi/callback.pyx": "layout = adapter.line, adapter.rtx",
    "trtsharp/_ffi/converters.pyx": "callback._adapter.line != call.adapter.line",
}


def get_module_name(path):
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


MODULES = set(map(get_module_name, SOURCES))


def find_runtime_imports(source):
    """Yield the modules of trtsharp that `source` imports or cimports, including inside functions."""
    for package, names, module in IMPORT.findall(TYPE_CHECKING_BLOCK.sub("", COMMENT_OR_DOCSTRING.sub("", source))):
        for name in re.findall(r"(?<!as )\b\w+|\*", names) or [""]:
            yield module or (f"{package}.{name}" if f"{package}.{name}" in MODULES else package)


def test_imports_and_cimports_follow_the_layers_contract():
    (contract,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    depths = {name: depth for depth, layer in enumerate(contract["layers"]) for name in layer.split(" | ")}
    violations = []
    for path, source in SOURCES.items():
        importer = path.parts[1]
        for module in find_runtime_imports(source):
            imported = f"{module}.".split(".")[1]
            if importer != imported and {importer, imported} <= depths.keys() and depths[imported] <= depths[importer]:
                violations.append(f"{path} imports {module}")
    assert violations == []


def test_import_graph_has_no_runtime_cycle():
    graph = {module: set() for module in MODULES}
    for path, source in SOURCES.items():
        graph[get_module_name(path)] |= set(find_runtime_imports(source)) - {get_module_name(path)}
    assert "trtsharp._ffi.call" in graph["trtsharp._ffi.handle"]
    graphlib.TopologicalSorter(graph).prepare()  # Raises CycleError, which lists the cycle.


def test_version_comparisons_occur_only_in_adapters_and_loader():
    violations = [
        f"{path}: {line.strip()}"
        for path, source in SOURCES.items()
        for line in COMMENT_OR_DOCSTRING.sub("", source).splitlines()
        if VERSION_COMPARISON.search(line)
        and not any(str(path).startswith(key) and text in line for key, text in VERSION_COMPARISON_EXEMPTIONS.items())
    ]
    assert violations == [], "add a field to adapters/capabilities.py, and read that"


@pytest.mark.parametrize(
    "code",
    ["self.line == 8", "line is ApiLine.TRT8", 'library.flavor in ("rtx",)', "adapter.rtx", "x.version[:2] < (8, 6)"],
)
def test_version_comparison_pattern_matches_each_form(code):
    assert VERSION_COMPARISON.search(code)
