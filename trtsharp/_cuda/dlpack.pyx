"""Reads other libraries' arrays, through DLPack's C table, its Python protocol or the CUDA array interface."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int32_t, int64_t, uint32_t, uintptr_t

from trtsharp._cuda.driver cimport CU_STREAM_LEGACY, cu, initialize_driver

import numpy as np


cdef struct ExchangeTable:
    uint32_t major
    uint32_t minor
    ExchangeTable* older
    void* allocate
    void* to_managed
    void* from_managed
    int (*describe)(void* array, Tensor* tensor) except -1
    int (*current_stream)(int32_t device_type, int32_t device, void** stream) except -1

cdef enum:
    READ_ONLY = 1
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9

cdef dict ELEMENT_TYPES = {
    **{f"{kind}{bits}": (code, bits) for code, kind in enumerate(("int", "uint", "float")) for bits in (8, 16, 32, 64)},
    "int4": (0, 4),
    "bfloat16": (4, 16),
    "complex64": (5, 64),
    "complex128": (5, 128),
    "bool": (6, 8),
    "float8_e4m3fn": (10, 8),
    "float8_e5m2": (12, 8),
    "float8_e8m0fnu": (14, 8),
    "float4_e2m1fn": (17, 4),
}
cdef dict ELEMENT_TYPE_NAMES = {pair: name for name, pair in ELEMENT_TYPES.items()}
cdef dict exchange_tables = {}


cdef ElementType get_element_type(str name) except *:
    if name not in ELEMENT_TYPES:
        raise TypeError(f"TensorRT has no type for {name}")
    code, bits = ELEMENT_TYPES[name]
    return ElementType(code, bits, 1)


cdef int fill_tensor(Tensor* tensor, char* data, int device, int rank, int64_t* extents, str dtype) except -1:
    """Fill in a contiguous tensor on a GPU."""
    tensor.data, tensor.offset, tensor.device_type, tensor.device = data, 0, CUDA, device
    tensor.rank, tensor.extents, tensor.element = rank, extents, get_element_type(dtype)
    tensor.strides = NULL
    return 0


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class TensorView:
    """The address and layout of an array. It keeps the array alive, and converts to its address.

    `stream` is one that may still be writing the array, or None.
    """

    @property
    def shape(self):
        return tuple([self.extents[axis] for axis in range(self.rank)])

    @property
    def dtype(self):
        """NumPy's name for the type of the elements."""
        name = ELEMENT_TYPE_NAMES.get((self.element.code, self.element.bits)) if self.element.lanes == 1 else None
        return name or f"DLPack type {self.element.code} of {self.element.bits * self.element.lanes} bits"

    def __index__(self):
        return self.address

    cdef int read(self, Tensor* tensor) except -1:
        cdef Py_ssize_t axis
        cdef int64_t count = 1
        if not 0 <= tensor.rank <= MAX_RANK:
            raise ValueError(f"TensorRT allows {MAX_RANK} dimensions, not {tensor.rank}")
        self.address, self.element, self.rank = <uintptr_t>tensor.data + tensor.offset, tensor.element, tensor.rank
        self.on_gpu, self.device = tensor.device_type in (CUDA, CUDA_MANAGED), tensor.device
        self.contiguous = True
        for axis in reversed(range(self.rank)):
            self.extents[axis] = tensor.extents[axis]
            if tensor.strides != NULL and tensor.extents[axis] != 1 and tensor.strides[axis] != count:
                self.contiguous = False
            count *= tensor.extents[axis]
        self.nbytes = (count * self.element.bits * self.element.lanes + 7) // 8
        if count == 0:
            self.contiguous = True
        elif tensor.data == NULL:
            raise ValueError("the array has no memory")
        return 0

    cdef int read_interface(self, dict interface) except -1:
        cdef int64_t extents[MAX_RANK]
        cdef int64_t strides[MAX_RANK]
        cdef int attribute = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, device = -1
        cdef void* attribute_value = &device
        dtype, shape, byte_strides = np.dtype(interface["typestr"]), interface["shape"], interface.get("strides")
        if interface.get("mask") is not None or not dtype.isnative:
            raise ValueError("the array is masked, or its bytes are swapped")
        for axis, size in enumerate(shape[:MAX_RANK]):
            extents[axis] = size
            stride, remainder = divmod(byte_strides[axis] if byte_strides else 0, dtype.itemsize)
            strides[axis] = -1 if remainder else stride
        address, self.read_only = interface["data"]
        self.stream = interface.get("stream")
        cdef char* data = <char*><uintptr_t>(address or 0)
        initialize_driver()
        if data != NULL and (cu.cuPointerGetAttributes(1, &attribute, &attribute_value, data) or device < 0):
            raise ValueError(f"the array's address, {address:#x}, is not in GPU memory")
        cdef Tensor tensor
        fill_tensor(&tensor, data, device, len(shape), extents, dtype.name)
        if byte_strides:
            tensor.strides = strides
        return self.read(&tensor)


cdef ExchangeTable* get_exchange_table(array) except? NULL:
    """Return the DLPack exchange table of the type of `array`, if any. It is 50 times faster than `__dlpack__`."""
    cdef ExchangeTable* table = NULL
    cached = exchange_tables.get(type(array))
    if cached is not None:
        return <ExchangeTable*><uintptr_t>cached
    capsule = getattr(type(array), "__dlpack_c_exchange_api__", None)
    if PyCapsule_IsValid(capsule, b"dlpack_exchange_api"):
        table = <ExchangeTable*>PyCapsule_GetPointer(capsule, b"dlpack_exchange_api")
    while table != NULL and table.major != 1:
        table = table.older
    if table != NULL and table.describe == NULL:
        table = NULL
    exchange_tables[type(array)] = <uintptr_t>table
    return table


cdef object get_current_stream(array, int device):
    """Return the current stream of the library of `array`, or None if it has no exchange table."""
    cdef void* stream = NULL
    cdef ExchangeTable* table = get_exchange_table(array)
    if table == NULL:
        return None
    table.current_stream(CUDA, device, &stream)
    return <uintptr_t>stream


cpdef TensorView create_tensor_view(array, stream=None):
    """Describe `array`. Its library either makes `stream` wait for it, or sets the view's `stream`."""
    cdef TensorView view = TensorView.__new__(TensorView)
    cdef Tensor tensor
    cdef VersionedTensor* versioned
    cdef ExchangeTable* table = get_exchange_table(array)
    view.array = array
    if table != NULL:
        table.describe(<void*>array, &tensor)
        view.read(&tensor)
        if view.on_gpu:
            view.stream = get_current_stream(array, view.device)
    elif hasattr(array, "__dlpack__"):
        # The protocol forbids 0, as it could mean either default stream.
        stream = CU_STREAM_LEGACY if stream == 0 else stream
        try:
            view.capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            view.capsule = array.__dlpack__(stream=stream)
        # A capsule that keeps its name frees the tensor when it is dropped.
        if PyCapsule_IsValid(view.capsule, b"dltensor_versioned"):
            versioned = <VersionedTensor*>PyCapsule_GetPointer(view.capsule, b"dltensor_versioned")
            if versioned.major != 1:
                raise ValueError(f"the array uses DLPack {versioned.major}, and trtsharp knows version 1")
            view.read(&versioned.tensor)
            view.read_only = versioned.flags & READ_ONLY
        else:
            view.read(&(<ManagedTensor*>PyCapsule_GetPointer(view.capsule, b"dltensor")).tensor)
    elif hasattr(array, "__cuda_array_interface__"):
        view.read_interface(dict(array.__cuda_array_interface__))
    else:
        raise TypeError(f"expected an address, or an array with DLPack or the CUDA array interface; got {type(array)}")
    return view
