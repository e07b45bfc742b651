import os
import pty
import sys
import time

import pytest

from trtsharp import ProgressMonitorEvent
from trtsharp import ProgressMonitorEventKind as Kind
from trtsharp._build import progress


def create_event(kind, name, step=-1, count=0):
    return ProgressMonitorEvent(kind, name, step=step, step_count=count)


def test_get_summary_with_nested_phases_returns_combined_fraction():
    phases = progress.PhaseTracker()
    phases.record(create_event(Kind.PHASE_START, "outer", count=4))
    phases.record(create_event(Kind.STEP_COMPLETE, "outer", step=0))
    phases.record(create_event(Kind.PHASE_START, "inner", count=2))
    phases.record(create_event(Kind.STEP_COMPLETE, "inner", step=0))
    assert phases.get_summary() == ("inner", 1.5 / 4)
    phases.record(create_event(Kind.PHASE_FINISH, "inner"))
    assert phases.get_summary() == ("outer", 1 / 4)


@pytest.mark.parametrize("reports_progress", [True, False])
def test_show_progress_on_terminal_prints_elapsed_time_and_escaped_title(monkeypatch, reports_progress):
    phases = progress.PhaseTracker()
    if reports_progress:
        phases.record(create_event(Kind.PHASE_START, "Timing", count=2))
        phases.record(create_event(Kind.STEP_COMPLETE, "Timing", step=0))
    reader, writer = pty.openpty()
    output, deadline = b"", time.monotonic() + 20
    with os.fdopen(reader, "rb", 0) as reader_file, os.fdopen(writer, "w") as terminal:
        os.set_blocking(reader, False)
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setattr(sys, "stderr", terminal)
        monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
        with progress.show_progress("[/red]\x1b[2Jm.onnx", phases):
            while b"0:" not in output and time.monotonic() < deadline:
                time.sleep(0.02)
                output += reader_file.read(65536) or b""
    assert rb"[/red]\x1b[2Jm.onnx" in output
    assert b"0:" in output
    assert (b"50%" in output) == reports_progress
