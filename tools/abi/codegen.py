"""Turn the ABI tables into what the package needs: a look-up module, and one typed call for each signature."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from tools.abi.tables import AbiTable, Method, load_tables

_NOTICE = "Written by tools/abi/codegen.py from include/abi/. Do not edit."
_SCALARS = {
    "void": "void",
    "bool": "bool",
    "str": "void*",
    "f32": "float",
    "f64": "double",
    **{f"{letter}{bits}": f"{word}{bits}_t" for letter, word in (("i", "int"), ("u", "uint")) for bits in (32, 64)},
}
_STRUCTS = ("Dims", "Weights", "Permutation", "InterfaceInfo", "TimingCacheValue")


def _mark_dims_arrays(owner: str, method: Method) -> Method:
    """The tables spell both a reference and an array as `Dims*`. In the version 2 plugin interfaces it is an array."""
    if not owner.startswith("IPluginV2"):
        return method
    return replace(method, params=tuple("DimsArray*" if name == "Dims*" else name for name in method.params))


def _to_cpp_type(type_name: str, table: AbiTable) -> str | None:
    """Return the type that include/abi.h passes for a native type, or None for a struct that it does not know."""
    name = type_name.removesuffix("*")
    if name in _STRUCTS:
        if name == "Dims":
            name = "Dims32" if table.line == 8 else "Dims64"
        return f"Ref<{name}>" if type_name.endswith("*") else name
    if type_name.endswith("*"):
        return "void*"
    return "int32_t" if type_name in table.enums else _SCALARS.get(type_name)


def _format_thunk_signature(method: Method, table: AbiTable) -> str | None:
    types = [_to_cpp_type(type_name, table) for type_name in (method.result, *method.params)]
    return None if None in types else ", ".join(map(str, types))


def render_files(tables: list[AbiTable]) -> dict[str, str]:
    """Return the text of each generated file. A fact is stored once, with a bit for each table that has it."""
    signatures: dict[str, int] = {}
    methods: dict[str, dict[tuple[object, ...], int]] = defaultdict(lambda: defaultdict(int))
    enums: dict[str, dict[tuple[object, ...], int]] = defaultdict(lambda: defaultdict(int))
    for index, table in enumerate(tables):
        for owner, members in table.classes.items():
            for declared in members:
                method = _mark_dims_arrays(owner, declared)
                if signature := _format_thunk_signature(method, table):
                    thunk = signatures.setdefault(signature, len(signatures))
                    variant = (method.impl_offset, method.slot, thunk, method.const, method.result, method.params)
                    methods[f"{owner}.{method.name}"][variant] |= 1 << index
        for enum, values in table.enums.items():
            for name, value in values.items():
                enums[enum][name.removeprefix("k"), value] |= 1 << index

    versions = tuple(
        (table.name, table.rtx, table.line, table.version, table.api_version, table.parser_version) for table in tables
    )
    module = [f'"""{_NOTICE}"""', "", "from typing import Any", "", f"TABLES: tuple[Any, ...] = {versions!r}"]
    for title, entries in (("METHODS", methods), ("ENUMS", enums)):
        module.append(f"{title}: dict[str, Any] = {{")
        for key, variants in entries.items():
            module.append(f"    {key!r}: {tuple((mask, *variant) for variant, mask in variants.items())!r},")
        module.append("}")
    header = [f"// {_NOTICE}", '#include "abi.h"', "namespace trtsharp {", "inline Thunk const THUNKS[] = {"]
    header += [f"    invoke<{signature}>," for signature in signatures]
    return {
        "__init__.py": f'"""{_NOTICE}"""\n',
        "abi.py": "\n".join(module) + "\n",
        "thunks.h": "\n".join([*header, "};", "}", ""]),
    }


def generate(directory: Path) -> None:
    """Write the generated files, leaving alone those that are current so that nothing recompiles needlessly."""
    directory.mkdir(exist_ok=True)
    # A patch has a table of its own only where it precedes the ABI of its minor.
    tables = sorted(load_tables(patches=True).values(), key=lambda table: (table.rtx, table.version, table.api_version))
    for name, text in render_files(tables).items():
        path = directory / name
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
