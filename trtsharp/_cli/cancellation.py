"""Runs a build on a worker thread, so that the main thread can handle Ctrl-C."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from pathlib import Path

from trtsharp import ProgressMonitorEvent
from trtsharp._build.progress import PhaseTracker, show_progress
from trtsharp._common.temporary_directories import create_temporary_directory, remove_stale_directories

ProgressCallback = Callable[[ProgressMonitorEvent], bool]

_POLL_SECONDS = 0.2
_CANCEL_TIMEOUT_SECONDS = 2.0


def run_with_progress[T](title: str, function: Callable[[ProgressCallback], T]) -> T:
    """Return `function(progress_callback)`. An interrupt cancels the build, or exits if it does not stop in time."""
    phases, future, cancelled = PhaseTracker(), Future[T](), threading.Event()

    def record_event(event: ProgressMonitorEvent) -> bool:
        phases.record(event)
        return not cancelled.is_set()

    def run_function() -> None:
        try:
            future.set_result(function(record_event))
        except BaseException as error:
            future.set_exception(error)

    with _redirect_temporary_files() as directory:
        try:
            threading.Thread(target=run_function, name="trtsharp-build").start()
            with show_progress(title, phases):
                # The kernel may deliver a signal to another thread, which does not interrupt an untimed wait.
                while wait([future], _POLL_SECONDS).not_done:
                    pass
        except BaseException as interrupt:
            cancelled.set()
            with contextlib.suppress(KeyboardInterrupt, SystemExit):
                wait([future], _CANCEL_TIMEOUT_SECONDS)
            if not future.done():
                # TensorRT 8 cannot cancel a build, and a library cannot be unloaded during one.
                shutil.rmtree(directory, ignore_errors=True)
                status = interrupt.code if isinstance(interrupt, SystemExit) else None
                os._exit(status if isinstance(status, int) else 128 + signal.SIGINT)
            raise
    return future.result()


@contextlib.contextmanager
def _redirect_temporary_files() -> Iterator[Path]:
    """Put all temporary files in one directory, which can be removed even if the build never returns."""
    remove_stale_directories()
    previous_directory = tempfile.tempdir
    with create_temporary_directory() as directory:
        tempfile.tempdir = str(directory)
        try:
            yield directory
        finally:
            tempfile.tempdir = previous_directory
