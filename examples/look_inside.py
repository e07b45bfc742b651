"""Monitors a build's progress, lists the engine's layers, and prints an intermediate tensor during inference."""

import numpy as np
import onnx

import trtsharp as trt

# With smaller matrices TensorRT-RTX fuses all three nodes into one kernel, and `hidden` never exists.
WEIGHTS = {"first": np.arange(32).reshape(4, 8) % 5 - 2, "second": np.arange(32).reshape(8, 4) % 7 - 3}
MODEL = """<ir_version: 8, opset_import: ["": 17]>
    tiny (float[2,4] x) => (float[2,4] y) {
        product = MatMul(x, first)
        hidden = Relu(product)
        y = MatMul(hidden, second)
    }"""


def on_progress(event: trt.ProgressMonitorEvent) -> None:
    """Print each outermost phase. Returning False from a step would cancel the build."""
    if event.kind is trt.ProgressMonitorEventKind.PHASE_START and not event.parent_phase:
        print(f"phase {event.phase_name!r}, of {event.step_count} steps")


def on_tensor(tensor: trt.DebugTensorMetadataSnapshot) -> None:
    """Print a copy of a tensor's values."""
    print(f"tensor {tensor.tensor_name!r}: {np.ravel(tensor.data if tensor.data is not None else []).tolist()}")


def build_plan(is_rtx: bool) -> trt.Plan:
    """Build with a monitor, and with `hidden` marked for the listener."""
    model = onnx.parser.parse_model(MODEL)
    for name, values in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    with trt.Builder() as builder, builder.create_network() as network, builder.create_builder_config() as config:
        trt.OnnxParser(network).parse(model.SerializeToString())
        tensors = (network.get_layer(index).get_output(0) for index in range(network.num_layers))
        network.try_mark_debug(next(tensor for tensor in tensors if tensor.name == "hidden"))
        if is_rtx:  # TensorRT-RTX reports only the tensors that remain after fusion.
            network.mark_unfused_tensors_as_debug_tensors()
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        # TensorRT 8 has no progress monitor, so there the Result is false and has a diagnostic.
        if not (attached := config.set_progress_monitor(trt.ProgressMonitor(builder.line, on_progress))):
            print(f"no progress: {attached.diagnostic}")
        return trt.Plan(bytes(builder.build_serialized_network(network, config)))


def main() -> None:
    """Build, inspect and run."""
    is_rtx = trt.load_library().flavor == "rtx"
    with trt.load(build_plan(is_rtx)) as model, trt.devices()[model.device].current():
        with model.engine.create_engine_inspector() as inspector:
            for layer in inspector.layers():
                print(f"layer {layer.index}: {layer.type} {layer.name!r}")

        # A listener belongs to one context, so this run goes through the binding. The GPU can access pinned memory.
        x, y = model.pinned("x"), model.pinned("y")
        x[:] = [[1, -2, 3, 0], [4, 1, -1, 2]]
        with model.engine.create_execution_context() as context:
            listener = trt.DebugListenerCallbackOwner(context.line, on_tensor, copy_data=True)
            if not (attached := context.set_debug_listener(listener)):
                print(f"no tensors: {attached.diagnostic}")
            elif is_rtx:
                context.unfused_tensors_debug_state = True
            context.execute_v2([x.ctypes.data, y.ctypes.data])
        print(f"result: {y.tolist()}")


if __name__ == "__main__":
    main()
