"""Constants and type aliases that several packages use."""

type Shape = tuple[int, ...]

MAX_RANK = 8  # Dims::MAX_DIMS
TENSOR_ALIGNMENT = 256  # In bytes. TensorRT requires it of device addresses, and cuMemAlloc guarantees it.
