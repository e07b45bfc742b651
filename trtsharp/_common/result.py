"""The outcome of an operation that may be unsupported."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import wraps
from typing import Any

from trtsharp._common.enums import BridgeStatusCode
from trtsharp._common.errors import ClosedError, TensorRtError

__all__ = ["Result"]


@dataclass(frozen=True)
class Result[T]:
    """A value, or the reason why there is none. It is true when `ok`, and unpacks as `ok, value, diagnostic`."""

    value: T | None = None
    diagnostic: str = "OK"
    status: BridgeStatusCode = BridgeStatusCode.OK

    @property
    def ok(self) -> bool:
        """Whether the operation succeeded."""
        return self.status is BridgeStatusCode.OK

    def __bool__(self) -> bool:
        return self.ok

    def __iter__(self) -> Iterator[Any]:
        return iter((self.ok, self.value, self.diagnostic))


def make_try_variant[**P, T](operation: Callable[P, T]) -> Callable[P, Result[T]]:
    """Return the `try_` form of an operation. Only use after `close()`, which is a programming error, still raises."""

    @wraps(operation, updated=())
    def try_operation(*args: P.args, **kwargs: P.kwargs) -> Result[T]:
        try:
            return Result(operation(*args, **kwargs))
        except ClosedError:
            raise
        except TensorRtError as error:
            return Result(None, str(error), error.status)

    try_operation.__doc__ = f"As `{operation.__name__.lstrip('_')}`, but returns a failed `Result` instead of raising."
    return try_operation
