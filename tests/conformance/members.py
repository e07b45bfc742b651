"""The members of trtsharp's classes, each paired with its counterpart in NVIDIA's binding."""

import inspect
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, cached_property
from types import NoneType
from typing import Any, get_type_hints

from trtsharp._binding.plugins.subclassing import Subclassable
from trtsharp._ffi.callback import Callback
from trtsharp._ffi.handle import CLASSES
from trtsharp._ffi.method import Method

from .expected_differences import NVIDIA_NAMES

SPECIAL_METHODS = ("__init__", "__bool__", "__getitem__", "__len__")


def get_spec_title(spec):
    return f"{spec.owner.__name__}.{spec.name}{'=' if spec.is_setter else ''}"


def find_reference_class(nvidia, cls):
    names = (cls._interface, cls.__name__, cls._interface[1:], cls.__name__.lstrip("_"), f"Onnx{cls._interface[1:]}")
    return next((getattr(nvidia, name) for name in names if hasattr(nvidia, name)), None)


@dataclass(frozen=True)
class Access:
    """One way to use an object: "call", "get" or "set" an attribute, or "construct" an instance of a class."""

    operation: str
    name: str

    def __call__(self, target, *arguments, **keywords):
        if self.operation == "get":
            return getattr(target, self.name)
        if self.operation == "set":
            return setattr(target, self.name, *arguments)
        return (target if self.operation == "construct" else getattr(target, self.name))(*arguments, **keywords)


@dataclass(frozen=True)
class Member:
    """A method, getter, setter or constructor. `function` is a declared native method, or hand-written."""

    cls: type
    actual: Access
    function: Any
    reference: Access | None = None
    same_name: bool = False
    """Whether both are public and have one name, and so must accept the same arguments and return the same result."""

    @property
    def title(self):
        return f"{self.cls.__name__}.{self.actual.name}{'=' if self.actual.operation == 'set' else ''}"

    @property
    def is_public(self):
        return not self.title.startswith("_") and (self.actual.name[0] != "_" or self.actual.name in SPECIAL_METHODS)

    @property
    def spec(self):
        return self.function.spec if isinstance(self.function, Method) else None

    @cached_property
    def _hints(self):
        if self.spec:
            return self.spec.annotations
        return get_type_hints(self.function, localns=CLASSES, include_extras=True)

    @cached_property
    def parameters(self):
        """The annotation of each parameter that can be given by position."""
        if self.spec:
            return {name: self._hints[name] for name in self.spec.parameters}
        _, *declared = inspect.signature(self.function).parameters.values()
        declared = declared[:1] if self.actual.operation == "set" else declared
        return {p.name: self._hints.get(p.name, Any) for p in declared if p.kind <= p.POSITIONAL_OR_KEYWORD}

    @property
    def required_count(self):
        """How many arguments both bindings need. NVIDIA's constructors all need their logger."""
        defaults = self.spec.defaults if self.spec else inspect.unwrap(self.function).__defaults__ or ()
        return len(self.parameters) - (0 if self.actual.operation == "construct" else len(defaults))

    @property
    def result(self):
        return self.cls if self.actual.operation == "construct" else self._hints.get("return", NoneType)


def _normalize_name(name):
    """Reduce a name to what C++ and Python spellings share: getNbDLACores and get_num_DLA_cores are the same."""
    return name if name in SPECIAL_METHODS else re.sub("Nb(?=[A-Z])", "num", name).replace("_", "").lower()


@cache
def _index_accesses(reference_class):
    """Return the ways to use one of NVIDIA's classes. A property also matches the names of its two methods."""
    accesses = defaultdict(list)
    for name in dir(reference_class):
        value, key = inspect.getattr_static(reference_class, name), _normalize_name(name)
        if isinstance(value, property):
            for alias in (key, f"get{key}", f"is{key}") if value.fget else ():
                accesses[alias].append(Access("get", name))
            if value.fset:
                accesses[f"set{key}"].append(Access("set", name))
        elif callable(getattr(reference_class, name, None)):
            accesses[key].append(Access("construct" if name == "__init__" else "call", name))
    return accesses


def _pair_member(member, reference_class):
    """Find NVIDIA's counterpart by trtsharp's name, or else by the native method's name."""

    def find_accesses(names):
        accesses = [
            access for name in names for access in _index_accesses(reference_class).get(_normalize_name(name), ())
        ]
        return sorted(accesses, key=lambda access: access.operation != member.actual.operation)

    name = member.actual.name
    by_name = find_accesses({"get": [name, f"get_{name}"], "set": [f"set_{name}"]}.get(member.actual.operation, [name]))
    if by_name and member.is_public:
        return replace(member, reference=by_name[0], same_name=True)
    natives = member.spec.native_names if member.spec else ()
    by_native = find_accesses(
        NVIDIA_NAMES.get(native_name) or re.sub(r"V\d$", "", native_name) for native_name in natives
    )
    return replace(member, reference=next(iter(by_native + by_name), None))


def _iterate_functions(cls):
    """Yield the functions of a class, except those that belong to a base with a native interface of its own."""
    seen = set()
    for base in cls.__mro__:
        inherited = base is not cls and "_interface" in vars(base)
        for name, value in vars(base).items():
            if name not in seen and not inherited:
                if isinstance(value, property):
                    yield from [(Access("get", name), value.fget), (Access("set", name), value.fset)]
                else:
                    yield Access("construct" if name == "__init__" else "call", name), value
            seen.add(name)


def collect_members(nvidia):
    """Return every method spec, and every hand-written public member that NVIDIA's binding has too."""
    members = []
    for cls in CLASSES.values():
        reference_class = find_reference_class(nvidia, cls)
        for actual, function in _iterate_functions(cls):
            member = Member(cls, actual, function)
            is_hand_written = inspect.isfunction(function) and member.is_public and not issubclass(cls, Callback)
            # Hooks that only a plugin subclass calls make no native call.
            is_hand_written = (
                is_hand_written and function is not Subclassable.__init__ and not hasattr(function, "is_hook")
            )
            if reference_class and (member.spec or is_hand_written):
                member = _pair_member(member, reference_class)
            if member.spec or member.reference:
                members.append(member)
    return members
