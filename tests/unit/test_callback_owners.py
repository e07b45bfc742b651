"""Callback owners without TensorRT. trtsharp implements their native objects, so they are callable regardless."""

import weakref

import numpy as np
import pytest

import trtsharp as trt

Status = trt.BridgeStatusCode
START, STEP, FINISH = trt.ProgressMonitorEventKind
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
parametrize_versioned_lines = pytest.mark.parametrize("line", [trt.ApiLine.TRT10, trt.ApiLine.TRT11])


def create_request(name="conv", shape=(1, 3), reason=""):
    return trt.DebugListenerCallbackRequest(name, trt.float16, trt.TensorLocation.DEVICE, shape, reason)


@pytest.mark.parametrize("owner", [trt.ProgressMonitor, trt.DebugListenerCallbackOwner, trt.GpuAllocatorCallbackOwner])
def test_owner_with_unknown_line_or_non_callable_handler_raises(owner):
    assert owner(8, print).line is trt.ApiLine.TRT8
    with pytest.raises(trt.InputError, match="use 8, 10 or 11"):
        owner(9, print)
    with pytest.raises(TypeError, match="handler must be callable"):
        owner(10, "print")


@pytest.mark.parametrize("owner", [trt.ProgressMonitor, trt.DebugListenerCallbackOwner])
def test_unclosed_owner_is_freed_with_last_reference(owner):
    def handler(event):
        pass

    instance, handler_reference = owner(10, handler), weakref.ref(handler)
    del handler
    assert handler_reference() is not None
    del instance
    assert handler_reference() is None


@parametrize_versioned_lines
def test_monitor_reports_versioned_interface(line):
    monitor = trt.ProgressMonitor(line, print)
    assert (monitor.line, monitor.is_attached) == (line, False)
    assert (
        monitor.interface_info == monitor.try_get_interface_info().value == trt.InterfaceInfo("IProgressMonitor", 1, 0)
    )
    assert monitor.api_language is monitor.try_get_api_language().value is trt.ApiLanguage.CPP


def test_monitor_on_line_8_names_supporting_versions():
    monitor = trt.ProgressMonitor(8, print)
    for result in (
        monitor.try_get_interface_info(),
        monitor.try_get_api_language(),
        monitor.try_emit_diagnostic(START, "phase"),
    ):
        assert result.status is Status.NOT_SUPPORTED
        assert "ProgressMonitor is not supported by TensorRT 8; it is in TensorRT 10.0 and later" in result.diagnostic
    with pytest.raises(trt.NotSupportedError):
        monitor.emit_diagnostic(START, "phase")


@parametrize_versioned_lines
def test_emitted_event_has_only_fields_of_its_kind(line):
    events = []
    monitor = trt.ProgressMonitor(line, events.append)
    for kind in (START, STEP, FINISH):
        assert monitor.emit_diagnostic(kind, "阶段", "outer", 2, 5) == trt.ProgressMonitorDiagnosticResult(True, True)
    assert events == [
        trt.ProgressMonitorEvent(START, "阶段", "outer", -1, 5),
        trt.ProgressMonitorEvent(STEP, "阶段", None, 2, 0),
        trt.ProgressMonitorEvent(FINISH, "阶段", None, -1, 0),
    ]


@pytest.mark.parametrize(
    ("handler_result", "should_continue"), [(False, False), (np.False_, False), (None, True), (True, True)]
)
def test_only_false_from_step_cancels_build(handler_result, should_continue):
    monitor = trt.ProgressMonitor(10, lambda event: handler_result)
    assert monitor.emit_diagnostic(STEP, "phase") == trt.ProgressMonitorDiagnosticResult(should_continue, True)
    assert monitor.emit_diagnostic(START, "phase").should_continue


def test_monitor_exception_counters_are_readable_after_close():
    with trt.ProgressMonitor(11, lambda event: 1 / event.step) as monitor:
        assert monitor.last_callback_exception is None
        assert monitor.emit_diagnostic(STEP, "phase", step=0) == trt.ProgressMonitorDiagnosticResult(True, False)
        assert monitor.emit_diagnostic(STEP, "phase", step=1).callback_accepted
    assert (monitor.callback_invocation_count, monitor.callback_failure_count) == (2, 1)
    assert isinstance(monitor.last_callback_exception, ZeroDivisionError)
    with pytest.raises(trt.ClosedError):
        monitor.try_emit_diagnostic(START, "phase")


def test_monitor_can_be_closed_by_its_handler():
    monitor = trt.ProgressMonitor(10, lambda event: monitor.close())
    assert monitor.emit_diagnostic(STEP, "phase").should_continue
    with pytest.raises(trt.ClosedError):
        monitor.try_get_api_language()


def test_emit_diagnostic_with_unknown_kind_raises():
    with pytest.raises(trt.InputError, match="must be a ProgressMonitorEventKind, got 0"):
        trt.ProgressMonitor(10, print).emit_diagnostic(0, "phase")


def test_listener_without_arguments_has_no_native_listener():
    owner = trt.DebugListenerCallbackOwner()
    assert (owner.runtime_line, owner.has_native_listener, owner.is_attached) == (None, False, False)
    assert owner.try_get_runtime_snapshot().status is Status.INVALID_STATE
    with pytest.raises(TypeError, match="both a line and a handler"):
        trt.DebugListenerCallbackOwner(10)


@pytest.mark.parametrize("line", trt.ApiLine)
def test_listener_has_native_listener_from_line_10(line):
    owner = trt.DebugListenerCallbackOwner(line, print)
    assert (owner.runtime_line, owner.has_native_listener) == (line, line != 8)
    assert owner.try_get_runtime_snapshot().status is (Status.NOT_SUPPORTED if line == 8 else Status.OK)


def test_design_diagnostic_is_recorded_without_calling_handler():
    owner = trt.DebugListenerCallbackOwner(10, pytest.fail)
    assert owner.run_design_diagnostic(11, create_request(reason="a trial")) == trt.DebugListenerCallbackOwnerSnapshot(
        line=trt.ApiLine.TRT11,
        diagnostic="OK (a trial)",
        invocation_count=1,
        tensor_name="conv",
        data_type=trt.float16,
        location=trt.TensorLocation.DEVICE,
        shape=(1, 3),
        operation="design diagnostic",
        dispose_requested=False,
    )


@pytest.mark.parametrize(
    ("invalid_request", "message"), [(create_request(" "), "no name"), (create_request(shape=(1,) * 9), "9 dimensions")]
)
def test_design_diagnostic_with_invalid_tensor_records_failure(invalid_request, message):
    snapshot = trt.DebugListenerCallbackOwner().run_design_diagnostic(10, invalid_request)
    assert (snapshot.last_status, snapshot.invocation_count, snapshot.failure_count) == (Status.INVALID_ARGUMENT, 1, 1)
    assert message in snapshot.diagnostic


def test_closed_listener_returns_snapshot():
    with trt.DebugListenerCallbackOwner() as owner:
        owner.run_design_diagnostic(10, create_request())
        assert not owner.is_disposed
    snapshot = owner.get_snapshot("afterwards")
    assert (owner.is_disposed, snapshot.dispose_requested) == (True, True)
    assert (snapshot.operation, snapshot.invocation_count, snapshot.tensor_name) == ("afterwards", 1, "conv")
    with pytest.raises(trt.ClosedError):
        owner.run_design_diagnostic(10, create_request())


def test_recorder_stores_first_errors_until_cleared():
    recorder = trt.ErrorRecorder(2)
    for text in "abc":
        recorder.report_error(trt.ErrorCodeTRT.INVALID_STATE, text)
    assert ([record.description for record in recorder.records], recorder.has_overflowed()) == (["a", "b"], True)
    with pytest.raises(trt.InputError, match="index 2 is out of range: the recorder has 2"):
        recorder.get_error_desc(2)
    recorder.clear()
    assert (recorder.num_errors(), recorder.has_overflowed()) == (0, False)
    with pytest.raises(trt.InputError, match="at least 1"):
        trt.ErrorRecorder(0)


def test_profiler_str_escapes_control_characters():
    profiler = trt.Profiler()
    for milliseconds in (1.0, 2.0):
        profiler.report_layer_time("\x1b[2Jconv", milliseconds)
    assert str(profiler) == r"   1.5000 ms  \x1b[2Jconv"
