cimport numpy as cnp


cdef cnp.ndarray create_array(owner, void* address, int rank, cnp.npy_intp* extents, cnp.dtype dtype)
cdef object allocate_pooled_array(void* context, size_t size, int rank, cnp.npy_intp* extents, cnp.dtype dtype)
cdef bint is_pinned(cnp.ndarray array, size_t size) noexcept
