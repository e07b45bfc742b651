"""Lowered source prints the same output in the child's Python as the original prints in this one."""

import os
import subprocess
import sys

import pytest

from .child_environment import CHILD_PYTHON, CHILD_ROOT, build_child_environment
from .lowering import lower_source

SOURCES = {
    "generic_function": """
'''A docstring.'''
from __future__ import annotations
import typing
def get_first[T: int, **P](items: list[T], function: typing.Callable[P, T]) -> T:
    return T.__name__, type(P).__name__
print(__doc__, get_first([], print), get_first.__annotations__["return"])
""",
    "generic_class": """
class Base[T]: ...
class Derived[Key, T, *Rest](Base[T]):
    def get[U](self, default: U) -> T | U: ...
print([parameter.__name__ for parameter in Derived.__parameters__], Derived[int, str].__args__, "U" in vars(Derived))
""",
    "alias_with_forward_reference": """
from typing import TypeAliasType, get_args, get_origin
type Items[T] = list[T | Later]
class Later: ...
print(isinstance(Items, TypeAliasType), get_args(None | Items | int))
print(get_origin(Items[int]), Items.__value__[Later].__name__)
""",
    "f_string_with_nested_quotes": r"""
row, width = {"name": "é"}, 9
print(f"{{{row["name"]!r:>{width}}}} {"\n".join(f"{index:02}" for index in range(2))} {width=} {row!a}")
""",
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_lower_source_in_child_python_prints_the_original_output(source):
    build_child_environment()
    expected = subprocess.check_output([sys.executable, "-c", source])
    script = f"from tests.conformance.backports import *; install_backports(); exec({lower_source(source)!r})"
    environment = os.environ | {"PYTHONPATH": str(CHILD_ROOT)}
    assert subprocess.check_output([CHILD_PYTHON, "-c", script], cwd=CHILD_ROOT, env=environment) == expected
