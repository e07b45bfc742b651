"""Temporary directories that a later process removes if their owner was killed."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "trtsharp-weights-"


@contextlib.contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Provide a private directory that is locked while it is in use, and removed afterwards."""
    while True:
        with tempfile.TemporaryDirectory(prefix=_PREFIX) as name, contextlib.ExitStack() as stack:
            # Another process may remove the directory between its creation and the lock.
            try:
                stack.enter_context(_lock_directory(Path(name)))
            except (BlockingIOError, FileNotFoundError):
                continue
            if Path(name).is_dir():
                yield Path(name)
                return


def remove_stale_directories() -> None:
    """Remove this user's temporary directories that no process holds a lock on."""
    with contextlib.suppress(OSError):
        for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            with contextlib.suppress(OSError), _lock_directory(path):
                if path.stat().st_uid == os.geteuid():
                    shutil.rmtree(path)


@contextlib.contextmanager
def _lock_directory(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
