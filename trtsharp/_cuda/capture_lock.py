"""Excludes graph capture during TensorRT calls that synchronize the device, because each would make the other fail."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()
_blocker_count = 0


@contextmanager
def block_graph_capture() -> Iterator[None]:
    """Wait for a running graph capture to end, and prevent new ones until the block exits."""
    global _blocker_count
    with _lock:
        _blocker_count += 1
    try:
        yield
    finally:
        with _lock:
            _blocker_count -= 1


@contextmanager
def try_acquire_capture_lock() -> Iterator[bool]:
    """Yield whether this thread may capture a graph within the block. It never blocks."""
    acquired = _lock.acquire(blocking=False)
    try:
        yield acquired and not _blocker_count
    finally:
        if acquired:
            _lock.release()
