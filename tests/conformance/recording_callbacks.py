"""Callback objects for both bindings that record their calls, under the method names of NVIDIA's binding."""

import trtsharp
from trtsharp._binding.runtime.stream_reader import StreamReaderV2

ADDRESS = 0x4000


def _describe_layer(context):
    return context.name, context.num_inputs, context.num_outputs, context.get_shape(1)


def _describe_kernel(choice):
    variant, tensor = choice.algorithm_variant, choice.get_algorithm_io_info(1)
    layout = tensor.dtype, tensor.strides, tensor.vectorized_dim, tensor.components_per_element
    return variant.implementation, variant.tactic, choice.timing_msec, choice.workspace_size, layout


class RecordingCallback:
    """Every method that either binding calls on a subclass. Results differ, so that a wrong slot is detected."""

    def _record_call(self, name, *arguments, return_value=None):
        self._recorded_calls.append((name, *arguments))
        return return_value

    def log(self, severity, message):
        self._record_call("log", severity, message)

    def report_layer_time(self, name, milliseconds):
        self._record_call("report_layer_time", name, milliseconds)

    def phase_start(self, phase, parent, steps):
        self._record_call("phase_start", phase, parent, steps)

    def step_complete(self, phase, step):
        return self._record_call("step_complete", phase, step, return_value=False)

    def phase_finish(self, phase):
        self._record_call("phase_finish", phase)

    def process_debug_tensor(self, address, location, dtype, shape, name, stream):
        self._record_call("process_debug_tensor", location, dtype, shape, name)

    def reallocate_output(self, name, memory, size, alignment):
        return self._record_call("reallocate_output", name, memory, size, alignment, return_value=ADDRESS * alignment)

    def reallocate_output_async(self, name, memory, size, alignment, stream):
        if not stream:
            return self.reallocate_output(name, memory, size, alignment)
        return self._record_call(
            "reallocate_output_async", name, memory, size, alignment, stream, return_value=ADDRESS * alignment
        )

    def notify_shape(self, name, shape):
        self._record_call("notify_shape", name, shape)

    def num_errors(self):
        return self._record_call("get_nb_errors", return_value=7)

    get_num_errors = num_errors

    def get_error_code(self, index):
        return self._record_call("get_error_code", index, return_value=self._module.ErrorCodeTRT.FAILED_EXECUTION)

    def get_error_desc(self, index):
        return self._record_call("get_error_desc", index, return_value="a description")

    def has_overflowed(self):
        return self._record_call("has_overflowed", return_value=True)

    def clear(self):
        self._record_call("clear")

    def report_error(self, code, description):
        return self._record_call("report_error", code, description, return_value=True)

    def get_batch_size(self):
        return 1

    def get_algorithm(self):
        return self._record_call("get_algorithm", return_value=self._module.CalibrationAlgoType.MINMAX_CALIBRATION)

    def get_batch(self, names):
        return self._record_call("get_batch", names, return_value=[ADDRESS + index for index in range(len(names))])

    def read_calibration_cache(self):
        return self._record_call("read_calibration_cache", return_value=b"a cache")

    def write_calibration_cache(self, cache):
        self._record_call("write_calibration_cache", bytes(cache))

    def select_algorithms(self, context, choices):
        return self._record_call(
            "select_algorithms", _describe_layer(context), list(map(_describe_kernel, choices)), return_value=[2, 0]
        )

    def report_algorithms(self, contexts, choices):
        self._record_call(
            "report_algorithms", list(map(_describe_layer, contexts)), list(map(_describe_kernel, choices))
        )

    def read(self, size, stream):
        return self._record_call("read", size, stream, return_value=bytes(range(size)))

    def seek(self, offset, where):
        return self._record_call("seek", offset, where, return_value=True)

    def write(self, data):
        return self._record_call("write", bytes(data), return_value=len(data))

    def allocate(self, size, alignment, flags):
        return self._record_call("allocate", size, alignment, flags, return_value=ADDRESS)

    def allocate_async(self, size, alignment, stream, flags):
        return self._record_call("allocate_async", size, alignment, flags, stream, return_value=ADDRESS)

    def reallocate(self, address, alignment, size):
        return 0

    def deallocate(self, address):
        return self._record_call("deallocate", address, return_value=True)

    free = deallocate

    def deallocate_async(self, address, stream):
        return self._record_call("deallocate_async", address, stream, return_value=True)


def create_recording_callback(module, base, *arguments, **members):
    """Return an instance of a callback class of either binding that has the methods of `RecordingCallback`."""

    def initialize(self):
        base.__init__(self, *arguments)
        self._module, self._recorded_calls = module, []

    methods = {name: value for name, value in vars(RecordingCallback).items() if not name.startswith("__")}
    return type(f"Recording{base.__name__}", (base,), {**methods, "__init__": initialize, **members})()


def _create_with_handler(cls, line, forward):
    callback = create_recording_callback(trtsharp, cls, line, lambda event: forward(callback, event))
    return callback


def _forward_progress(monitor, event):
    if event.kind is trtsharp.ProgressMonitorEventKind.PHASE_START:
        return monitor.phase_start(event.phase_name, event.parent_phase, event.step_count)
    if event.kind is trtsharp.ProgressMonitorEventKind.STEP_COMPLETE:
        return monitor.step_complete(event.phase_name, event.step)
    return monitor.phase_finish(event.phase_name)


def _forward_tensor(owner, tensor):
    owner.process_debug_tensor(0, tensor.location, tensor.data_type, tensor.shape, tensor.tensor_name, 0)


def _create_allocator(adapter):
    """trtsharp's owner allocates by itself, so this records where the native object calls Python."""

    def allocate(self, size, alignment, flags, stream=None):
        return self.allocate_async(size, alignment, stream, flags) if stream else self.allocate(size, alignment, flags)

    def deallocate(self, address, stream=None):
        return self.deallocate_async(address, stream) if stream else self.deallocate(address)

    return create_recording_callback(
        trtsharp, trtsharp.GpuAllocatorCallbackOwner, adapter.line, print, _allocate=allocate, _deallocate=deallocate
    )


def _create_calibrator(adapter):
    """trtsharp's calibrator responds only during a build."""
    callback = create_recording_callback(trtsharp, trtsharp.Int8Calibrator)
    callback._build = callback._attach_to_build(adapter, [], None)
    callback._build.__enter__()
    return callback


# For each native interface, a function from the adapter to trtsharp's callback object.
CALLBACK_FACTORIES = {
    "ILogger": lambda adapter: create_recording_callback(trtsharp, trtsharp.Logger, trtsharp.Logger.VERBOSE),
    "IProfiler": lambda adapter: create_recording_callback(trtsharp, trtsharp.Profiler),
    "IProgressMonitor": lambda adapter: _create_with_handler(trtsharp.ProgressMonitor, adapter.line, _forward_progress),
    "IDebugListener": lambda adapter: _create_with_handler(
        trtsharp.DebugListenerCallbackOwner, adapter.line, _forward_tensor
    ),
    "IGpuAllocator": _create_allocator,
    "IOutputAllocator": lambda adapter: create_recording_callback(trtsharp, trtsharp.OutputAllocator),
    "IErrorRecorder": lambda adapter: create_recording_callback(trtsharp, trtsharp.ErrorRecorder),
    "IInt8Calibrator": _create_calibrator,
    "IAlgorithmSelector": lambda adapter: create_recording_callback(trtsharp, trtsharp.AlgorithmSelector),
    "IStreamReaderV2": lambda adapter: create_recording_callback(trtsharp, StreamReaderV2),
    "IStreamWriter": lambda adapter: create_recording_callback(trtsharp, object),
}
