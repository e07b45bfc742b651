cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t


# DLPack 1.x, as its header lays it out.
cdef struct ElementType:
    uint8_t code
    uint8_t bits
    uint16_t lanes

cdef struct Tensor:
    char* data
    int32_t device_type
    int32_t device
    int32_t rank
    ElementType element
    int64_t* extents
    int64_t* strides
    uint64_t offset

cdef struct ManagedTensor:
    Tensor tensor
    void* manager
    void (*deleter)(ManagedTensor*) noexcept nogil

cdef struct VersionedTensor:
    uint32_t major
    uint32_t minor
    void* manager
    void (*deleter)(VersionedTensor*) noexcept nogil
    uint64_t flags
    Tensor tensor

cdef enum:
    CUDA = 2
    CUDA_MANAGED = 13
    MAX_RANK = 8


@cython.final
@cython.no_gc
cdef class TensorView:
    cdef readonly object array
    cdef object capsule
    cdef readonly uintptr_t address
    cdef readonly size_t nbytes
    cdef readonly int device
    cdef readonly bint on_gpu, contiguous, read_only
    cdef readonly object stream
    cdef ElementType element
    cdef int rank
    cdef int64_t extents[MAX_RANK]

    cdef int read(self, Tensor* tensor) except -1
    cdef int read_interface(self, dict interface) except -1


cpdef TensorView create_tensor_view(array, stream=*)
cdef object get_current_stream(array, int device)
cdef ElementType get_element_type(str name) except *
cdef int fill_tensor(Tensor* tensor, char* data, int device, int rank, int64_t* extents, str dtype) except -1
