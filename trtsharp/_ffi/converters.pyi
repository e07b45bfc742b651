from collections.abc import Callable
from typing import Any, final

from typing_extensions import disjoint_base

from trtsharp._ffi.handle import NativeObject
from trtsharp._ffi.native_enum import NativeEnum
from trtsharp.adapters.adapter import Adapter

@disjoint_base
class Converter:
    @property
    def width(self) -> int: ...

@final
class StatusConverter(Converter):
    def __init__(self, success: object) -> None: ...

@final
class IntegerConverter(Converter):
    def __init__(self, minimum: int, maximum: int) -> None: ...

@final
class FloatConverter(Converter): ...

@final
class BoolConverter(Converter): ...

@final
class StringConverter(Converter):
    def __init__(self, optional: bool, raw: bool = False) -> None: ...

@final
class EnumConverter[Member: NativeEnum](Converter):
    def __init__(self, enum: type[Member], adapter: Adapter) -> None: ...
    @property
    def enum(self) -> type[Member]: ...
    @property
    def values(self) -> dict[Member, int]: ...
    @property
    def members(self) -> dict[int, Member]: ...
    def to_native(self, member: Member) -> int: ...
    def to_python(self, value: int) -> Member: ...

@final
class ShapeConverter(Converter):
    def __init__(self, optional: bool) -> None: ...

@final
class PermutationConverter(Converter): ...

@final
class BufferConverter(Converter):
    def __init__(self, count: IntegerConverter, item_size: int) -> None: ...

@final
class StructConverter(Converter):
    def __init__(self, struct: str, data_type: EnumConverter[Any] | None = None) -> None: ...

@final
class ObjectConverter(Converter):
    def __init__(self, cls: type[NativeObject], optional: bool, adapter: Adapter) -> None: ...

@final
class ObjectArrayConverter(Converter):
    def __init__(self, item: ObjectConverter, buffer: BufferConverter) -> None: ...

@final
class WrappingConverter(Converter):
    def __init__(
        self,
        inner: Converter,
        to_native: Callable[[Any], Any] | None,
        to_python: Callable[[Any], Any] | None,
        native_type: type | None = None,
    ) -> None: ...
