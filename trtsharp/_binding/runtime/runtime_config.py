"""Settings for creating an execution context, and TensorRT-RTX's cache of compiled kernels."""

from __future__ import annotations

import threading
from collections.abc import Buffer
from typing import Annotated

from trtsharp._binding.types.enums import (
    CudaGraphStrategy,
    DynamicShapesKernelSpecializationStrategy,
    ExecutionContextAllocationStrategy,
)
from trtsharp._binding.types.host_memory import HostMemory
from trtsharp._common.result import make_try_variant
from trtsharp._ffi.annotations import RETAIN_BY_OWNER, RETAIN_UNTIL_REPLACED, AlwaysTrue
from trtsharp._ffi.declarations import interface, native_method, native_property
from trtsharp._ffi.handle import Handle

__all__ = ["RuntimeCache", "RuntimeConfig"]


@interface("IRuntimeCache")
class RuntimeCache(Handle):
    """The kernels that TensorRT-RTX has compiled for this GPU. Loading a saved cache shortens startup.

    Contexts that share a cache are created, enqueued and destroyed under one lock: concurrent calls can crash.
    """

    _standalone = True

    @property
    def _lock(self) -> threading.RLock:
        lock: threading.RLock = vars(self).setdefault("_lock", threading.RLock())
        return lock

    @native_method("serialize", releases_gil=True)
    def serialize(self) -> HostMemory:
        """Return the serialized cache."""

    @native_method("deserialize", releases_gil=True)
    def deserialize(self, blob: Buffer) -> AlwaysTrue:
        """Load a serialized cache. Raises, and changes nothing, if `blob` is from another version, GPU or driver."""

    try_deserialize = make_try_variant(deserialize)

    @native_method("reset")
    def reset(self) -> AlwaysTrue:
        """Remove every kernel."""


@interface("IRuntimeConfig")
class RuntimeConfig(Handle):
    """Settings for `Engine.create_execution_context`."""

    @native_method("setExecutionContextAllocationStrategy")
    def set_execution_context_allocation_strategy(
        self, strategy: ExecutionContextAllocationStrategy = ExecutionContextAllocationStrategy.STATIC
    ) -> None:
        """Set the strategy for allocating a context's workspace memory."""

    @native_method("getExecutionContextAllocationStrategy")
    def get_execution_context_allocation_strategy(self) -> ExecutionContextAllocationStrategy:
        """Return the strategy for allocating a context's workspace memory."""

    @native_method("createRuntimeCache")
    def create_runtime_cache(self) -> RuntimeCache:
        """Create an empty cache."""

    try_create_runtime_cache = make_try_variant(create_runtime_cache)

    @native_method("setRuntimeCache")
    def set_runtime_cache(self, cache: Annotated[RuntimeCache, RETAIN_UNTIL_REPLACED, RETAIN_BY_OWNER]) -> AlwaysTrue:
        """Set the cache that contexts created with this config read and update."""

    try_set_runtime_cache = make_try_variant(set_runtime_cache)

    def get_runtime_cache(self) -> RuntimeCache | None:
        """Return the cache, or None."""
        cache: RuntimeCache | None = self._get_retained().get("setRuntimeCache") if self._get_runtime_cache() else None
        return cache

    try_get_runtime_cache = make_try_variant(get_runtime_cache)

    @native_method("getRuntimeCache")
    def _get_runtime_cache(self) -> int:
        """Return the cache's address, or 0."""

    @native_property("DynamicShapesKernelSpecializationStrategy")
    def dynamic_shapes_kernel_specialization_strategy(self) -> DynamicShapesKernelSpecializationStrategy:
        """The strategy by which TensorRT-RTX compiles kernels for a new input shape."""

    @native_property("CudaGraphStrategy")
    def cuda_graph_strategy(self) -> CudaGraphStrategy:
        """Whether TensorRT-RTX captures CUDA graphs internally."""
