"""Progress monitors during builds."""

import pytest

import trtsharp as trt
from tests.support.sample_networks import assert_unsupported, create_relu_network

START, STEP, FINISH = trt.ProgressMonitorEventKind


@pytest.fixture(scope="module")
def builder():
    with trt.Builder(trt.Logger(handler=lambda severity, message: None)) as builder:
        yield builder


def attach_monitor(config, monitor):
    result = config.set_progress_monitor(monitor)
    assert result.ok and monitor.is_attached, result


@pytest.mark.requires("progress_monitor")
def test_phases_nest_and_steps_are_in_range(builder):
    events = []
    network, config = create_relu_network(builder)
    attach_monitor(config, monitor := trt.ProgressMonitor(builder.line, events.append))
    builder.build_serialized_network(network, config)
    active_phases = {}
    for event in events:
        if event.kind is START:
            assert event.parent_phase is None or event.parent_phase in active_phases, event
            active_phases[event.phase_name] = event.step_count
        elif event.kind is STEP:
            assert 0 <= event.step < active_phases[event.phase_name], event
        else:
            del active_phases[event.phase_name]
    assert ({event.kind for event in events}, active_phases) == ({START, STEP, FINISH}, {})
    assert (monitor.callback_invocation_count, monitor.callback_failure_count) == (len(events), 0)


@pytest.mark.requires("progress_monitor")
def test_false_from_step_cancels_only_that_build(builder):
    network, config = create_relu_network(builder)
    attach_monitor(config, trt.ProgressMonitor(builder.line, lambda event: False))
    with pytest.raises(trt.BuildError, match="cancel"):
        builder.build_serialized_network(network, config)
    config.set_progress_monitor(None)
    assert builder.build_serialized_network(network, config).nbytes


@pytest.mark.requires("progress_monitor")
def test_handler_exception_is_counted_and_build_continues(builder):
    network, config = create_relu_network(builder)
    attach_monitor(config, monitor := trt.ProgressMonitor(builder.line, lambda event: 1 / 0))
    assert builder.build_serialized_network(network, config).nbytes
    assert monitor.callback_failure_count == monitor.callback_invocation_count > 0
    assert isinstance(monitor.last_callback_exception, ZeroDivisionError)


@pytest.mark.parametrize("kind", [START, STEP])
@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, SystemExit])
@pytest.mark.requires("progress_monitor")
def test_handler_interrupt_cancels_build_and_propagates(builder, interrupt, kind):
    steps = []

    def handler(event):
        if event.kind is STEP:
            steps.append(event)
        if event.kind is kind:
            raise interrupt

    network, config = create_relu_network(builder)
    attach_monitor(config, monitor := trt.ProgressMonitor(builder.line, handler))
    with pytest.raises(interrupt):
        builder.build_serialized_network(network, config)
    assert (len(steps), monitor.callback_failure_count) == (kind is STEP, 0)


@pytest.mark.requires("progress_monitor")
def test_closed_monitor_stays_active_until_last_detachment(builder):
    (network, first), (_, second) = create_relu_network(builder), create_relu_network(builder)
    monitor = trt.ProgressMonitor(builder.line, lambda event: None)
    attach_monitor(first, monitor)
    attach_monitor(second, monitor)
    monitor.close()
    first.set_progress_monitor(None)
    assert monitor.is_attached
    builder.build_serialized_network(network, second)
    second.close()
    assert not monitor.is_attached
    assert monitor.callback_invocation_count > 0
    with pytest.raises(trt.ClosedError):
        first.set_progress_monitor(monitor)


@pytest.mark.requires("progress_monitor")
def test_handler_cannot_modify_network_during_build(builder):
    network, config = create_relu_network(builder)
    monitor = trt.ProgressMonitor(builder.line, lambda event: network.add_identity(network.get_input(0)))
    attach_monitor(config, monitor)
    builder.build_serialized_network(network, config)
    assert network.num_layers == 1
    assert "in use" in str(monitor.last_callback_exception)


@pytest.mark.requires("not progress_monitor")
def test_set_progress_monitor_on_line_8_is_unsupported(builder, library):
    monitor = trt.ProgressMonitor(builder.line, print)
    result = builder.create_builder_config().set_progress_monitor(monitor)
    assert_unsupported(result, library, "set_progress_monitor", "TensorRT 10.0 and later")
    assert not monitor.is_attached
