"""NumPy arrays in pinned memory, which the GPU reads and writes with no copy on the host."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uintptr_t
from posix.mman cimport MADV_HUGEPAGE, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE
from posix.mman cimport madvise, mmap, munmap

from trtsharp._common.fork cimport is_forked
from trtsharp._cuda.driver cimport (
    ContextGuard, Memory, allocate_pinned_memory, cu, initialize_driver, pop_context, push_context,
)

import os

import numpy as np

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(PyTypeObject*, cnp.dtype, int, cnp.npy_intp*, cnp.npy_intp*, void*, int, void*)

cdef enum:
    CU_MEMHOSTREGISTER_PORTABLE = 1
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12
    CU_MEMORYTYPE_HOST = 1
    # Pinning costs more than one copy, so a caller that retains its results gets pageable arrays after this many.
    MAX_BLOCKS_PER_SIZE = 32

cdef size_t MAX_POOL_BYTES = min(1 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 16)

# Both by block size. `block_counts` includes the blocks in use.
cdef dict idle_blocks = {}
cdef dict block_counts = {}
cdef size_t total_bytes = 0
cdef int fork_generation = 0


@cython.final
@cython.no_gc
cdef class PinnedBlock:
    """An anonymous mapping that is registered with CUDA. Unlike cuMemAllocHost memory, a forked child inherits it."""

    cdef void* context
    cdef void* address
    cdef size_t size
    cdef int fork_generation

    def __dealloc__(self):
        global total_bytes
        cdef ContextGuard scope
        if self.address == NULL:
            return
        total_bytes -= self.size
        block_counts[self.size] -= 1
        with nogil:
            if not is_forked:
                push_context(self.context, &scope)
                cu.cuMemHostUnregister(self.address)
                pop_context(&scope)
            munmap(self.address, self.size)


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class BlockLease:
    """The `base` of an array in a block. The block returns to the pool when the array's last view is freed."""

    cdef PinnedBlock block

    def __dealloc__(self):
        if self.block is not None and self.block.fork_generation == fork_generation:
            idle_blocks[self.block.size].append(self.block)


def free_idle_blocks():
    """Free the blocks that no array uses."""
    for blocks in list(idle_blocks.values()):
        blocks.clear()


def get_pooled_bytes():
    """Return the size of all blocks, in use or not."""
    return total_bytes


def _invalidate_blocks():
    # Before Linux 5.9, a write after a fork can move a page while the GPU still uses the old one.
    global fork_generation
    fork_generation += 1
    free_idle_blocks()


os.register_at_fork(after_in_parent=_invalidate_blocks)


cdef PinnedBlock allocate_block(void* context, size_t size):
    global total_bytes
    cdef PinnedBlock block = PinnedBlock.__new__(PinnedBlock)
    cdef void* address
    cdef bint has_failed
    if total_bytes + size > MAX_POOL_BYTES:
        free_idle_blocks()
    if total_bytes + size > MAX_POOL_BYTES or block_counts.get(size, 0) >= MAX_BLOCKS_PER_SIZE:
        return None
    with nogil:
        address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
        has_failed = address == MAP_FAILED
        if not has_failed:
            madvise(address, size, MADV_HUGEPAGE)
            has_failed = cu.cuMemHostRegister(address, size, CU_MEMHOSTREGISTER_PORTABLE)
            if has_failed:
                munmap(address, size)
    if has_failed:
        return None
    block.context, block.address, block.size, block.fork_generation = context, address, size, fork_generation
    total_bytes += size
    block_counts[size] = block_counts.get(size, 0) + 1
    idle_blocks.setdefault(size, [])
    return block


cdef cnp.ndarray create_array(owner, void* address, int rank, cnp.npy_intp* extents, cnp.dtype dtype):
    """Return an array at `address`, which `owner` keeps valid. If `address` is NULL, NumPy allocates the memory."""
    Py_INCREF(dtype)
    flags = cnp.NPY_ARRAY_CARRAY if address != NULL else 0
    array = PyArray_NewFromDescr(<PyTypeObject*>cnp.ndarray, dtype, rank, extents, NULL, address, flags, NULL)
    if address != NULL:
        cnp.set_array_base(array, owner)
    return array


cdef object allocate_pooled_array(void* context, size_t size, int rank, cnp.npy_intp* extents, cnp.dtype dtype):
    """Return an array in a pooled block, or None if the pool is exhausted. `context` must be current."""
    cdef size_t granularity = 4096
    while granularity * 4 < size:
        granularity *= 2
    size += -size % granularity
    cdef list blocks = idle_blocks.get(size)
    cdef BlockLease lease = BlockLease.__new__(BlockLease)
    lease.block = blocks.pop() if blocks else allocate_block(context, size)
    return None if lease.block is None else create_array(lease, lease.block.address, rank, extents, dtype)


def allocate_pinned_array(uintptr_t context, shape, dtype):
    """Return an array in a dedicated pinned allocation."""
    cdef ContextGuard scope
    cdef Memory memory
    cdef cnp.ndarray template = np.broadcast_to(np.empty((), dtype), shape)
    initialize_driver()
    push_context(<void*>context, &scope)
    try:
        memory = allocate_pinned_memory(<void*>context, template.nbytes)
    finally:
        pop_context(&scope)
    return create_array(memory, memory.handle, cnp.PyArray_NDIM(template), cnp.PyArray_DIMS(template), template.dtype)


cdef bint is_pinned(cnp.ndarray array, size_t size) noexcept:
    """Return whether a contiguous array is entirely in pinned memory, regardless of which library pinned it."""
    cdef int attributes[3]
    cdef void* values[3]
    cdef unsigned memory_type = 0
    cdef uintptr_t range_start = 0, address = <uintptr_t>cnp.PyArray_DATA(array)
    cdef size_t range_size = 0
    base = array
    while cnp.PyArray_Check(base):
        base = cnp.get_array_base(base)
    if type(base) is BlockLease:
        return (<BlockLease>base).block.fork_generation == fork_generation
    attributes[0], attributes[1] = CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR
    attributes[2] = CU_POINTER_ATTRIBUTE_RANGE_SIZE
    values[0], values[1], values[2] = &memory_type, &range_start, &range_size
    if cu.cuPointerGetAttributes(3, attributes, values, <void*>address):
        return False
    return memory_type == CU_MEMORYTYPE_HOST and range_start <= address and address + size <= range_start + range_size
