"""Runs one inference through the binding, without Model."""

from contextlib import ExitStack

import numpy as np

import trtsharp as trt
from trtsharp._cuda import device as cuda


def run_inference(context, inputs, aliases=()):
    """Run a context on NumPy inputs by name, and return its outputs.

    `aliases` maps each output that is written in place to its input.
    """
    engine = context.engine
    names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
    with cuda.resolve_device().current(), ExitStack() as cleanup:
        stream = cuda.call("cuStreamCreate", 0)
        cleanup.callback(cuda.call, "cuStreamDestroy", stream)
        arrays, addresses, allocators = {}, {}, {}
        for name in sorted(names, key=lambda name: name not in inputs):
            dtype = trt.nptype(engine.get_tensor_dtype(name))
            if name in inputs:
                arrays[name] = np.array(inputs[name], dtype, order="C")
                context.set_input_shape(name, arrays[name].shape)
            elif -1 in context.get_tensor_shape(name):
                allocators[name] = trt.GrowingOutputAllocator()
                context.set_output_allocator(name, allocators[name])
                continue
            else:
                arrays[name] = np.zeros(context.get_tensor_shape(name), dtype)
            if engine.get_tensor_location(name) is trt.TensorLocation.HOST:
                context.set_tensor_address(name, arrays[name].ctypes.data)
                continue
            if name in aliases:
                addresses[name] = addresses[aliases[name]]
                context.set_tensor_address(name, addresses[name])
                continue
            addresses[name] = int(cuda.call("cuMemAlloc", arrays[name].nbytes or 1))
            cleanup.callback(cuda.call, "cuMemFree", addresses[name])
            cuda.call("cuMemcpyAsync", addresses[name], arrays[name].ctypes.data, arrays[name].nbytes, stream)
            context.set_tensor_address(name, addresses[name])
        context.execute_async_v3(stream)
        for name in addresses.keys() - inputs.keys():
            cuda.call("cuMemcpyAsync", arrays[name].ctypes.data, addresses[name], arrays[name].nbytes, stream)
        cuda.call("cuStreamSynchronize", stream)
        arrays |= {name: allocator.read(name, stream) for name, allocator in allocators.items()}
    return {name: array for name, array in arrays.items() if name not in inputs}
