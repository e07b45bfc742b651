"""The names of Python 3.12's standard library that trtsharp imports, for the child process on Python 3.11."""

import collections.abc
import typing
from functools import cached_property
from types import GenericAlias

import typing_extensions


class TypeAliasType:
    """The result of a `type` statement. Unlike the class in typing_extensions, it evaluates its value lazily."""

    def __init__(self, name, evaluate):
        self.__name__, self._evaluate = name, evaluate

    @cached_property
    def __value__(self):
        return self._evaluate()

    def __getitem__(self, arguments):
        return GenericAlias(self, arguments)

    def __or__(self, other):
        return typing.Union[self, other]  # noqa: UP007

    def __ror__(self, other):
        return typing.Union[other, self]  # noqa: UP007

    def __repr__(self):
        return self.__name__


def install_backports():
    collections.abc.Buffer = typing_extensions.Buffer
    typing.override = typing_extensions.override
    typing.TypeAliasType = TypeAliasType
