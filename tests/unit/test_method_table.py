"""The method declarations against the ABI data, and the public names against their documentation."""

import enum
import inspect

import pytest

import trtsharp._binding
from trtsharp._ffi import abi_tables, declarations
from trtsharp._ffi.annotations import get_enum_converter
from trtsharp._ffi.handle import NativeObject
from trtsharp._ffi.native_enum import NativeEnum
from trtsharp.adapters.adapter import Adapter

PUBLIC = {name: getattr(trtsharp._binding, name) for name in dir(trtsharp) if hasattr(trtsharp._binding, name)}
ADAPTERS = [Adapter(table) for table in abi_tables.TABLES]


def find_mismatches(specs, adapter):
    """Return each declared native method that the table has, but that matches none of its declarations."""
    declared, matched = set(), set()
    for spec in specs:
        present = [
            name
            for name in spec.native_names
            if abi_tables.find_tables_with_method(spec.owner._interface, name) & adapter.table.bit
        ]
        key = spec.owner._interface, spec.native_names
        declared |= {key} if present else set()
        matched |= {key} if any(spec.resolve_overloads(adapter)) else set()
    return sorted(declared - matched)


@pytest.mark.parametrize("adapter", ADAPTERS, ids=lambda adapter: adapter.table.name)
def test_declarations_match_signature_in_every_table_with_the_method(adapter):
    assert find_mismatches(declarations.get_method_specs(), adapter) == []


def test_declarations_name_existing_methods_and_resolve_in_some_table():
    specs = declarations.get_method_specs()
    assert len(specs) > 800
    assert [
        spec.qualified_name for spec in specs if not any(any(spec.resolve_overloads(adapter)) for adapter in ADAPTERS)
    ] == []
    assert [
        (spec.qualified_name, name)
        for spec in specs
        for name in spec.native_names
        if not abi_tables.get_entries(spec.owner._interface, name)
    ] == []


def test_declaration_with_wrong_type_or_arity_resolves_in_no_table():
    class Wrong(NativeObject):
        _interface = "ITensor"

        @declarations.native_method("setName")
        def wrong_type(self, name: float) -> None: ...

        @declarations.native_method("setName")
        def too_many(self, name: str, more: int) -> None: ...

        @declarations.native_method("setName")
        def too_few(self) -> None: ...

        @declarations.native_method("getName")
        def wrong_result(self) -> bool: ...

    for method in (Wrong.wrong_type, Wrong.too_many, Wrong.too_few, Wrong.wrong_result):
        assert all(find_mismatches([method.spec], adapter) for adapter in ADAPTERS)


def test_enum_members_exist_in_some_table():
    enums = [cls for cls in PUBLIC.values() if isinstance(cls, type) and issubclass(cls, NativeEnum)]
    known = {
        (cls, member) for cls in enums for adapter in ADAPTERS for member in get_enum_converter(cls, adapter).values
    }
    # UNKNOWN is trtsharp's own, for an object that has no such query.
    assert [str(member) for cls in enums for member in cls if (cls, member) not in known] == ["ApiLanguage.UNKNOWN"]


def iterate_members(cls):
    own_bases = (base for base in cls.__mro__ if base.__module__.startswith("trtsharp"))
    for name, member in {
        name: member for base in reversed(list(own_bases)) for name, member in vars(base).items()
    }.items():
        if name[0] != "_" and not isinstance(member, enum.Enum) and (callable(member) or isinstance(member, property)):
            yield name, getattr(cls, name)


def test_public_names_have_docstrings():
    undocumented = []
    for name, value in PUBLIC.items():
        if inspect.isclass(value):
            undocumented += [f"{name}.{inner}" for inner, member in iterate_members(value) if not member.__doc__]
        if (inspect.isclass(value) or inspect.isroutine(value)) and not value.__doc__:
            undocumented.append(name)
    assert len(PUBLIC) > 150
    assert undocumented == []
