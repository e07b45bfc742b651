"""The only interface through which the inference layer accesses the private state of engines and contexts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from trtsharp._binding.callbacks.logger import Logger
from trtsharp._binding.runtime.context import ExecutionContext
from trtsharp._binding.runtime.engine import Engine
from trtsharp._binding.runtime.engine import EngineState as EngineState
from trtsharp.adapters.capabilities import Capabilities

# `enqueue_unchecked(context, stream_handle)` calls enqueueV3 and validates nothing. The caller holds the runtime cache
# lock, and keeps the context and all bound memory alive until the work completes.
enqueue_unchecked = ExecutionContext._execute_async_v3


def get_capabilities(engine: Engine) -> Capabilities:
    """Return the capabilities of the library that loaded `engine`."""
    return engine._adapter.capabilities


def get_engine_state(engine: Engine) -> EngineState:
    """Return the engine's mutable state. It is always the same object, and does not keep the engine alive."""
    return engine._state


def get_runtime_cache_lock(context: ExecutionContext) -> AbstractContextManager[object]:
    """Return the reentrant lock to hold while `context` may compile kernels. It is always the same object."""
    return context._runtime_cache_lock


def has_run_python_plugin(context: ExecutionContext) -> bool:
    """Return whether `context` has called a Python plugin's `enqueue`, which a CUDA graph replay would skip."""
    return context._ran_python_plugin


def needs_profile_sharing_flag(engine: Engine) -> bool:
    """Return whether contexts can share an optimization profile only if the plan was built with profile sharing."""
    return not engine._capabilities.always_shares_profiles


@contextmanager
def redirect_logging(source: Engine | ExecutionContext, logger: Logger) -> Iterator[None]:
    """Send the messages of calls on `source` to `logger` for the duration of the block."""
    original_logger, source._logger = source._logger, logger
    try:
        yield
    finally:
        source._logger = original_logger
