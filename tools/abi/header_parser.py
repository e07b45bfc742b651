"""Derive an ABI table from a directory of TensorRT headers: `python -m tools.abi.header_parser DIRECTORY [--write]`."""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from clang.cindex import (  # type: ignore[import-untyped]
    AccessSpecifier,
    Cursor,
    CursorKind,
    Diagnostic,
    Index,
    Type,
    TypeKind,
)

from tools.abi import tables

REQUIRED_HEADERS = ("NvInfer.h", "NvOnnxParser.h")
STRUCTS = (
    "Dims",
    "Weights",
    "Permutation",
    "PluginField",
    "PluginFieldCollection",
    "InterfaceInfo",
    "TimingCacheKey",
    "TimingCacheValue",
)
POINTER_SIZE = 8

# The declarations that TensorRT needs from the C++ library and from CUDA, so that neither has to be installed.
_PRELUDE = """
namespace std {
using size_t = __SIZE_TYPE__;
using int8_t = __INT8_TYPE__; using int16_t = __INT16_TYPE__;
using int32_t = __INT32_TYPE__; using int64_t = __INT64_TYPE__;
using uint8_t = __UINT8_TYPE__; using uint16_t = __UINT16_TYPE__;
using uint32_t = __UINT32_TYPE__; using uint64_t = __UINT64_TYPE__;
template <class T> class vector; template <class A, class B> struct pair; class string;
struct exception { char const* what() const; };
}
using std::size_t, std::int8_t, std::int16_t, std::int32_t, std::int64_t;
using std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t;
#define UINT64_MAX __UINT64_MAX__
using cudaStream_t = void*; using cudaEvent_t = void*;
"""
_SYSTEM_HEADERS = ("cstddef", "cstdint", "stddef.h", "string", "vector", "cuda_runtime_api.h")
# libclang's Python binding cannot evaluate a macro, but it reports an enumerator's value.
_SOURCE = """
#include <NvInfer.h>
#include <NvOnnxParser.h>
#if __has_include(<NvInferPlugin.h>)
#include <NvInferPlugin.h>
#endif
enum class HeaderMacros : long {
    major = NV_TENSORRT_MAJOR, minor = NV_TENSORRT_MINOR, api = NV_TENSORRT_VERSION, parser = NV_ONNX_PARSER_VERSION,
#ifdef TRT_MAJOR_RTX
    rtx
#endif
};
"""
# RTX 1.3 and 1.4 guard a virtual method with this macro and never define it. The libraries have the method, so
# without the macro the next one, setCommunicator, would get its slot.
_LIBRARY_MACROS = ("-DENABLE_FEATURE_DISABLE_RUNTIME_ALLOCATION=1",)
_VIRTUAL_DIRECTORY = "/trtsharp-headers"
_SKIPPED_SCOPES = ("std", "apiv", "impl", "plugin", "safe")
_RECORDS = (CursorKind.CLASS_DECL, CursorKind.STRUCT_DECL)
_SIGNED = (TypeKind.CHAR_S, TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG)
_UNSIGNED = (TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG)
_NUMBER_PREFIXES = {
    **dict.fromkeys(_SIGNED, "i"),
    **dict.fromkeys(_UNSIGNED, "u"),
    **dict.fromkeys((TypeKind.FLOAT, TypeKind.DOUBLE), "f"),
}


class HeaderError(Exception):
    """The headers cannot be turned into a table."""


def derive_table(directory: Path) -> tuple[str, tables.Sections]:
    """Return the table name and sections for the headers in `directory`."""
    declarations = list(_iterate_declarations(_parse_headers(directory)))
    macros = _read_enumerators(declarations.pop())
    name = f"{'rtx-' if 'rtx' in macros else ''}{macros['major']}.{macros['minor']}"
    sections: tables.Sections = {"versions": [f"{key} = {macros[key]}" for key in ("api", "parser")]}
    functions = [cursor for cursor in declarations if cursor.kind == CursorKind.FUNCTION_DECL]
    sections["functions"] = sorted(
        {_read_signature(member) for member in functions if member.mangled_name == member.spelling}
    )
    for cursor in declarations:
        for title, entries in _iterate_sections(cursor):
            if sections.setdefault(title, entries) != entries:
                raise HeaderError(f"two declarations are both named [{title}]: distinguish them in _get_public_name")
    return name, sections


def _parse_headers(directory: Path) -> Cursor:
    for header in REQUIRED_HEADERS:
        if not (directory / header).is_file():
            raise HeaderError(
                f"{directory} has no {header}: expected a directory that contains {' and '.join(REQUIRED_HEADERS)}"
            )
    main_file = f"{_VIRTUAL_DIRECTORY}/main.cpp"
    files = [(main_file, _PRELUDE + _SOURCE), *((f"{_VIRTUAL_DIRECTORY}/{header}", "\n") for header in _SYSTEM_HEADERS)]
    options = ["-std=c++17", "--target=x86_64-linux-gnu", "-nostdinc", f"-I{directory}", f"-I{_VIRTUAL_DIRECTORY}"]
    unit = Index.create().parse(main_file, [*options, *_LIBRARY_MACROS], unsaved_files=files)
    # clang recovers from an unknown type by reading it as int, which would put a wrong signature in the table.
    errors = [str(diagnostic) for diagnostic in unit.diagnostics if diagnostic.severity >= Diagnostic.Error]
    if errors:
        raise HeaderError("\n".join([f"the headers in {directory} do not compile:", *errors[:5]]))
    return unit.cursor


def _iterate_declarations(scope: Cursor) -> Iterator[Cursor]:
    """Yield the functions, enums and classes of the public interface, nested ones included."""
    for cursor in scope.get_children():
        if cursor.kind == CursorKind.FUNCTION_DECL:
            yield cursor
        elif cursor.kind in (CursorKind.LINKAGE_SPEC, CursorKind.NAMESPACE) and cursor.spelling not in _SKIPPED_SCOPES:
            yield from _iterate_declarations(cursor)
        elif cursor.kind in (*_RECORDS, CursorKind.ENUM_DECL) and cursor.is_definition():
            yield cursor
            yield from _iterate_declarations(cursor)


def _iterate_sections(cursor: Cursor) -> Iterator[tuple[str, list[str]]]:
    if cursor.kind == CursorKind.FUNCTION_DECL:
        return
    name = _get_public_name(cursor)
    if cursor.kind == CursorKind.ENUM_DECL:
        yield f"enum {name}", [f"{key} = {value}" for key, value in _read_enumerators(cursor).items()]
    elif name in STRUCTS:
        fields = cursor.type.get_fields()
        yield (
            f"struct {name}",
            [
                f"{member.spelling} {_format_type(member.type)} at {member.get_field_offsetof() // 8}"
                for member in fields
            ],
        )
    elif vtable := _read_vtable(cursor):
        implementations = dict(_find_implementations(cursor))
        # A virtual method of a class with an implementation only forwards to it, from code in the header.
        yield f"class {name}", _extract_destructor(name, vtable) if implementations else vtable
        for impl_offset, implementation in implementations.items():
            # The public object owns its implementation, so callers may not delete it.
            entries = [
                tables.PROTECTED_DESTRUCTOR if entry == tables.DESTRUCTOR else entry
                for entry in _read_vtable(implementation)
            ]
            yield f"impl {name} at {impl_offset}", entries


def _find_implementations(record: Cursor) -> Iterator[tuple[int, Cursor]]:
    """Yield each apiv class that `record` itself points to, after the word of the object that holds the pointer."""
    for field in record.type.get_fields():
        target = field.type.get_canonical().get_pointee().get_declaration()
        if target.kind in _RECORDS and target.semantic_parent.spelling == "apiv":
            yield field.get_field_offsetof() // 8 // POINTER_SIZE, target


def _extract_destructor(name: str, vtable: list[str]) -> list[str]:
    if vtable[0] not in (tables.DESTRUCTOR, tables.PROTECTED_DESTRUCTOR):
        raise HeaderError(f"{name} has an implementation but its vtable does not start with the destructor")
    return vtable[:1]


def _read_enumerators(enum: Cursor) -> dict[str, int]:
    return {
        child.spelling: child.enum_value for child in enum.get_children() if child.kind == CursorKind.ENUM_CONSTANT_DECL
    }


def _read_vtable(record: Cursor) -> list[str]:
    """Return a class's virtual methods in slot order."""
    return list(_read_virtual_methods(record).values())


def _read_virtual_methods(record: Cursor) -> dict[str, str]:
    """Map each virtual method's signature to its entry; an override keeps the slot of the method that it overrides."""
    members = list(record.get_children())
    bases = [
        member.type.get_canonical().get_declaration()
        for member in members
        if member.kind == CursorKind.CXX_BASE_SPECIFIER
    ]
    if len(bases) > 1:
        raise HeaderError(f"{record.spelling} has several base classes, which a table cannot describe")
    virtuals = _read_virtual_methods(bases[0]) if bases else {}
    if tables.DESTRUCTOR in virtuals:
        # An implicit destructor is public, whatever the base's is.
        virtuals[tables.DESTRUCTOR] = tables.DESTRUCTOR
    for member in members:
        if member.kind == CursorKind.DESTRUCTOR and member.is_virtual_method():
            public = member.access_specifier == AccessSpecifier.PUBLIC
            virtuals[tables.DESTRUCTOR] = tables.DESTRUCTOR if public else tables.PROTECTED_DESTRUCTOR
        elif member.kind == CursorKind.CXX_METHOD and member.is_virtual_method():
            params = [param.get_canonical().spelling for param in member.type.get_canonical().argument_types()]
            virtuals[tables.format_signature(member.spelling, params, "", member.is_const_method())] = _read_signature(
                member
            )
    return virtuals


def _read_signature(function: Cursor) -> str:
    params = map(_format_type, function.type.get_canonical().argument_types())
    return tables.format_signature(
        function.spelling, params, _format_type(function.result_type), function.is_const_method()
    )


def _format_type(declared: Type) -> str:
    """Return a type's name as the tables write it."""
    type_ = declared.get_canonical()
    if type_.kind in (TypeKind.POINTER, TypeKind.LVALUEREFERENCE):
        target = type_.get_pointee()
        return "str" if target.kind == TypeKind.CHAR_S and target.is_const_qualified() else f"{_format_type(target)}*"
    if type_.kind == TypeKind.CONSTANTARRAY:
        return f"{_format_type(type_.element_type)}[{type_.element_count}]"
    if type_.kind in _NUMBER_PREFIXES:
        return f"{_NUMBER_PREFIXES[type_.kind]}{type_.get_size() * 8}"
    if type_.kind in (TypeKind.RECORD, TypeKind.ENUM):
        return _get_public_name(type_.get_declaration())
    if type_.kind in (TypeKind.VOID, TypeKind.BOOL):
        return str(type_.kind.name.lower())
    raise HeaderError(f"the tables have no name for the type {declared.spelling}: add one to _format_type")


def _get_public_name(declaration: Cursor) -> str:
    """Return the public name of an enum or class."""
    name: str = declaration.spelling
    parent = declaration.semantic_parent
    if parent.kind in _RECORDS:
        return f"{_get_public_name(parent)}.{name}"
    if parent.spelling == "safe" or (parent.spelling, name) == ("nvonnxparser", "ErrorCode"):
        return f"{parent.spelling}.{name}"
    if revision := re.fullmatch(r"v_([2-9])_0", parent.spelling):
        return f"{name}V{revision[1]}"
    return "Dims" if name in ("Dims32", "Dims64") else name


def find_base_table(name: str, names: list[str]) -> str | None:
    """Return `name` if there is such a table, or else the last one before it, of the same line if there is one."""
    earlier = [
        other
        for other in names
        if not tables.is_patch(other) and tables.parse_table_name(other) <= tables.parse_table_name(name)
    ]
    same_line = [other for other in earlier if tables.get_api_line(other) == tables.get_api_line(name)]
    return max(same_line or earlier, key=tables.parse_table_name, default=None)


def _count_moved_slots(old: tables.AbiTable, new: tables.AbiTable) -> Counter[str]:
    """Count, for each class, the methods that both tables have in different slots."""
    moved: Counter[str] = Counter()
    for owner, methods in new.classes.items():
        old_slots = {
            (member.name, member.params, member.const): (member.impl_offset, member.slot)
            for member in old.classes.get(owner, ())
        }
        for method in methods:
            old_slot = old_slots.get((method.name, method.params, method.const))
            if old_slot not in (None, (method.impl_offset, method.slot)):
                moved[owner] += 1
    return moved


def _check_or_write(directory: Path, tables_directory: Path, write: bool) -> int:
    name, sections = derive_table(directory)
    stored_sections = tables.load_sections(tables_directory)
    base = find_base_table(name, list(stored_sections))
    delta = tables.format_delta(sections, stored_sections[base] if base else {})
    if base == name and not delta:
        print(f"The headers agree with table {name}.")
        return 0
    print(f"The headers are version {name}. Against {f'table {base}' if base else 'an empty table'}:\n\n{delta}")
    if base:
        moved = _count_moved_slots(tables.build_table(base, stored_sections[base]), tables.build_table(name, sections))
        for owner, count in moved.items():
            print(f"Methods of {owner} that change slot: {count}")
    if not write:
        return 1
    path = tables_directory / f"{name}.txt"
    if base == name:
        raise HeaderError(f"{path} exists and later tables may build on it: edit it by hand")
    path.write_text(f"base {base}\n\n{delta}" if base else delta, encoding="utf-8")
    print(f"Wrote {path}.")
    return 0


def main(argv: list[str] | None = None) -> int:
    """Run the command. The status is 0 if the table agrees or was written, 1 if it differs and 2 on an error."""
    parser = argparse.ArgumentParser(description="Compare headers with the ABI tables.")
    parser.add_argument("directory", type=Path, help="the directory that holds NvInfer.h and NvOnnxParser.h")
    parser.add_argument("--write", action="store_true", help="write the table for a new version")
    parser.add_argument(
        "--tables", type=Path, default=tables.ABI_DIRECTORY, help="the tables' directory (default: include/abi)"
    )
    arguments = parser.parse_args(argv)
    try:
        return _check_or_write(arguments.directory, arguments.tables, arguments.write)
    except (HeaderError, tables.TableError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
