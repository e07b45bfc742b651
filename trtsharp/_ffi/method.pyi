from typing import Any, final

from trtsharp._ffi.abi_tables import VtableEntry
from trtsharp._ffi.converters import Converter
from trtsharp._ffi.declarations import MethodSpec

@final
class ResolvedMethod:
    def __init__(
        self,
        spec: MethodSpec,
        entry: VtableEntry,
        converters: tuple[Converter, ...],
        result: Converter,
        retention: tuple[tuple[int, ...], ...],
    ) -> None: ...
    @property
    def entry(self) -> VtableEntry: ...

@final
class Method:
    def __new__(cls, spec: MethodSpec) -> Method: ...
    @property
    def spec(self) -> MethodSpec: ...
    def __set_name__(self, owner: type, name: str) -> None: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
