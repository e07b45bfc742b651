"""TensorRT's binary interface as data: the tables in include/abi/, read and written.

A table file lists only the entries that differ from its base, in order and with no slot numbers;
docs/development/adding-a-version.md describes the format.
setup.py imports this module, so it uses the standard library alone.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ABI_DIRECTORY = Path(__file__).resolve().parents[2] / "include" / "abi"

DESTRUCTOR = "~"
# A destructor that callers may not use still fills its two slots.
PROTECTED_DESTRUCTOR = "~ protected"

Sections = dict[str, list[str]]
"""A table as it is stored: the ordered entries under each title, such as "enum DataType"."""

_SIGNATURE = re.compile(r"(\w+)\((.*)\)( const)? -> (\S+)")
_VTABLE_TITLE = re.compile(r"(?:class|impl) (\w+)(?: at (\d+))?")
_FIRST_RTX_OF_LINE_11 = (1, 5)


class TableError(ValueError):
    """A table file cannot be read."""


@dataclass(frozen=True)
class Method:
    """One virtual method. The name "~" is the deleting destructor.

    `impl_offset` is the pointer-sized word of the public object that points to the object whose vtable has the slot,
    or 0 for the public object itself. `slot` indexes that vtable under the Itanium C++ ABI.
    """

    name: str
    impl_offset: int
    slot: int
    result: str
    params: tuple[str, ...]
    const: bool


@dataclass(frozen=True)
class AbiTable:
    """Everything needed to call one minor version of TensorRT or TensorRT-RTX."""

    name: str
    rtx: bool
    line: int
    version: tuple[int, int]
    api_version: int
    parser_version: int
    classes: dict[str, tuple[Method, ...]]
    enums: dict[str, dict[str, int]]
    structs: dict[str, tuple[tuple[str, str, int], ...]]
    functions: dict[str, tuple[str, tuple[str, ...]]]


def load_tables(directory: Path = ABI_DIRECTORY, *, patches: bool = False) -> dict[str, AbiTable]:
    """Return the table of each minor version by name, in version order with TensorRT-RTX last.

    With `patches`, also return the tables such as "8.6.0", each for one patch release that its minor's table does
    not match. Such a table follows its minor's and has the same `version`.
    """
    stored = load_sections(directory)
    return {name: build_table(name, sections) for name, sections in stored.items() if patches or not is_patch(name)}


def parse_table_name(name: str) -> tuple[bool, tuple[int, ...]]:
    """Return whether a table name is TensorRT-RTX's, and its version numbers. Tables sort by this."""
    match = re.fullmatch(r"(rtx-)?(\d+(?:\.\d+){1,2})", name)
    if not match:
        raise TableError(f"{name!r} is not a table name: expected a name such as 10.16, 8.6.0 or rtx-1.4")
    return bool(match[1]), tuple(map(int, match[2].split(".")))


def is_patch(name: str) -> bool:
    """Return whether the named table is for a single patch release."""
    return name.count(".") > 1


def get_api_line(name: str) -> int:
    """Return the API line (8, 10, 11) of the named table."""
    rtx, version = parse_table_name(name)
    if not rtx:
        return version[0]
    return 11 if version >= _FIRST_RTX_OF_LINE_11 else 10


def load_sections(directory: Path = ABI_DIRECTORY) -> dict[str, Sections]:
    """Return each table in its stored form, with its base applied, in version order."""
    loaded: dict[str, Sections] = {}
    for path in sorted(directory.glob("*.txt"), key=lambda path: parse_table_name(path.stem)):
        try:
            loaded[path.stem] = apply_delta(path.read_text(encoding="utf-8"), loaded)
        except TableError as error:
            raise TableError(f"{path}: {error}") from None
    return loaded


def apply_delta(text: str, bases: dict[str, Sections]) -> Sections:
    """Return the sections that a table file describes, given the tables it may name as its base."""
    sections: Sections = {}
    entries: list[str] | None = None
    position = 0
    for line_number, raw_line in enumerate(text.splitlines(), start=1):
        line = raw_line.partition("#")[0].strip()
        command, _, operand = line.partition(" ")
        if not line:
            continue
        if command == "base" and operand in bases and not sections:
            sections = dict(bases[operand])
        elif command == "drop" and operand.strip("[]") in sections:
            del sections[operand.strip("[]")]
            entries = None
        elif line.startswith("[") and line.endswith("]"):
            entries = sections[line[1:-1]] = list(sections.get(line[1:-1], ()))
            position = 0
        elif entries is not None and command == "+":
            entries.insert(position, operand)
            position += 1
        elif entries is not None and command in ("-", "after") and operand in entries[position:]:
            position = entries.index(operand, position)
            if command == "-":
                del entries[position]
            else:
                position += 1
        elif entries is not None and line == "end":
            position = len(entries)
        else:
            raise TableError(f"line {line_number}: {line!r} is malformed, or names an entry that the base lacks there")
    return sections


def format_delta(sections: Sections, base: Sections) -> str:
    """Return the text that turns `base` into `sections`; it is empty if they are equal."""
    blocks = [f"drop [{title}]\n" for title in base if title not in sections]
    for title, entries in sections.items():
        if entries != base.get(title):
            lines = [f"[{title}]", *_format_edits(base.get(title, []), entries)]
            blocks.append("\n".join(lines) + "\n")
    return "\n".join(blocks)


def _format_edits(old: list[str], new: list[str]) -> list[str]:
    """Return the lines of one section. Entries are unique within a section, so their text locates them."""
    changes = [
        opcode
        for opcode in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        if opcode[0] != "equal"
    ]
    lines = []
    for _, old_start, old_end, new_start, new_end in changes:
        lines += [f"- {entry}" for entry in old[old_start:old_end]]
        if 0 < old_start == old_end:
            lines.append("end" if old_end == len(old) else f"after {old[old_start - 1]}")
        lines += [f"+ {entry}" for entry in new[new_start:new_end]]
    return lines


def format_signature(name: str, params: Iterable[str], result: str, const: bool = False) -> str:
    """Return the entry for a method or function."""
    return f"{name}({', '.join(params)}){' const' if const else ''} -> {result}"


def _read_signature(entry: str) -> tuple[str, str, tuple[str, ...], bool]:
    match = _SIGNATURE.fullmatch(entry)
    if not match:
        raise TableError(f"{entry!r} is not a signature such as 'name(i32, str) const -> bool'")
    return match[1], match[4], tuple(match[2].split(", ")) if match[2] else (), bool(match[3])


@cache
def _assign_slots(entries: tuple[str, ...], impl_offset: int) -> tuple[Method, ...]:
    methods = []
    slot = 0
    for entry in entries:
        if entry in (DESTRUCTOR, PROTECTED_DESTRUCTOR):
            # The complete-object destructor comes first, then the deleting one.
            if entry == DESTRUCTOR:
                methods.append(Method(DESTRUCTOR, impl_offset, slot + 1, "void", (), False))
            slot += 2
            continue
        name, result, params, const = _read_signature(entry)
        methods.append(Method(name, impl_offset, slot, result, params, const))
        slot += 1
    return tuple(methods)


def build_table(name: str, sections: Sections) -> AbiTable:
    """Turn stored sections into a table, numbering the slots."""
    classes: dict[str, tuple[Method, ...]] = {}
    enums: dict[str, dict[str, int]] = {}
    structs: dict[str, tuple[tuple[str, str, int], ...]] = {}
    for title in sorted(sections):
        entries = sections[title]
        kind, _, subject = title.partition(" ")
        if vtable := _VTABLE_TITLE.fullmatch(title):
            classes[vtable[1]] = classes.get(vtable[1], ()) + _assign_slots(tuple(entries), int(vtable[2] or 0))
        elif kind == "enum":
            enums[subject] = _read_values(entries)
        elif kind == "struct":
            structs[subject] = tuple((field, type_, int(offset)) for field, type_, _, offset in map(str.split, entries))
        elif title not in ("versions", "functions"):
            raise TableError(f"table {name} has a section of unknown kind: [{title}]")
    signatures = map(_read_signature, sections["functions"])
    functions = {function: (result, params) for function, result, params, _ in signatures}
    versions = _read_values(sections["versions"])
    rtx, (major, minor, *_) = parse_table_name(name)
    return AbiTable(
        name=name,
        rtx=rtx,
        line=get_api_line(name),
        version=(major, minor),
        api_version=versions["api"],
        parser_version=versions["parser"],
        classes=classes,
        enums=enums,
        structs=structs,
        functions=functions,
    )


def _read_values(entries: list[str]) -> dict[str, int]:
    return {key: int(value) for key, _, value in map(str.split, entries)}
