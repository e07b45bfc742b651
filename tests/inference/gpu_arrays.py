"""One interface to each GPU array library that the tests use."""

import numpy as np
import pytest

from trtsharp._cuda import device as cuda


class BareArray:
    """GPU memory with the CUDA array interface and nothing else. It needs only a driver, so it works on the fake."""

    def __init__(self, values, stream=0, device=0, offset=0):
        self.device, self.values = cuda.resolve_device(device), np.array(values, order="C")
        with self.device.current():
            self.base = int(cuda.call("cuMemAlloc", self.values.nbytes + offset + 1))
            cuda.call("cuMemcpyAsync", self.base + offset, self.values.ctypes.data, self.values.nbytes, stream)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": self.values.shape,
            "typestr": self.values.dtype.str,
            "data": (self.base + offset, False),
            "stream": int(stream) or 1,
        }

    def __del__(self):
        with self.device.current():
            cuda.call("cuMemFree", self.base)


class Bare:
    upload = BareArray

    def download(self, array):
        interface = array.__cuda_array_interface__
        values = np.empty(interface["shape"], interface["typestr"])
        with cuda.resolve_device(0).current():
            if values.size:
                cuda.call("cuMemcpyAsync", values.ctypes.data, interface["data"][0], values.nbytes, 0)
            cuda.call("cuStreamSynchronize", 0)
        return values


class Torch:
    def __init__(self):
        import torch

        self.module, self.array_type = torch, torch.Tensor

    def upload(self, values):
        return self.module.tensor(np.array(values), device="cuda")

    def download(self, array):
        return array.cpu().numpy()

    def use_side_stream(self):
        return self.module.cuda.stream(self.module.cuda.Stream())

    def enqueue_delay(self):
        self.module.cuda._sleep(200_000_000)

    def is_stream_idle(self):
        return self.module.cuda.current_stream().query()


class CuPy:
    def __init__(self):
        import cupy

        self.module, self.array_type = cupy, cupy.ndarray
        source = 'extern "C" __global__ void spin() { for (long long t = clock64(); clock64() - t < 200000000;); }'
        self._spin = cupy.RawKernel(source, "spin")

    def upload(self, values):
        return self.module.asarray(values)

    def download(self, array):
        return array.get()

    def use_side_stream(self):
        return self.module.cuda.Stream(non_blocking=True)

    def enqueue_delay(self):
        self._spin((1,), (1,), ())

    def is_stream_idle(self):
        return self.module.cuda.get_current_stream().done


class Jax:
    def __init__(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
            import jax

            self.array_type, self.upload, self.download = jax.Array, jax.numpy.asarray, np.asarray
            jax.devices("gpu")


def create_library_params(*classes):
    """Parameters for the `arrays` fixture."""
    return [pytest.param(cls, marks=[] if cls is Bare else pytest.mark.gpu, id=cls.__name__) for cls in classes]
