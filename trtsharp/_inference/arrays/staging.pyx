"""Copies between callers' memory and pinned memory: in chunks that overlap the upload, and on several threads.

A copy of a result can also scan it for non-finite values.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.atomic cimport atomic

from trtsharp._cuda.driver cimport cu
from trtsharp._inference.arrays.finite_scan cimport find_nonfinite

import os


cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(pthread_t* thread, void* attributes, void* (*run)(void*) noexcept nogil, void* argument)
    int pthread_detach(pthread_t thread)
    int sched_yield()

cdef extern from "<semaphore.h>" nogil:
    ctypedef struct sem_t:
        pass
    int sem_init(sem_t* semaphore, int is_process_shared, unsigned value)
    int sem_post(sem_t* semaphore)
    int sem_wait(sem_t* semaphore)

cdef enum:
    CHUNK_SIZE = 256 << 10
    # A smaller copy completes before the copy threads wake up.
    MIN_PARALLEL_SIZE = 2 << 20
    MAX_CHUNK_COUNT = 256
    CHUNKS_PER_THREAD = 2
    MAX_THREAD_COUNT = 11

# The process's copy threads, and the one copy that they run at a time. It is zero-initialized.
cdef struct ParallelCopy:
    int max_thread_count, thread_count
    sem_t semaphore
    atomic[int] is_active, pending_wakeups, has_nonfinite
    # It counts down, so a thread that wakes up late claims no chunk.
    atomic[int] unclaimed_count
    atomic[int] is_chunk_done[MAX_CHUNK_COUNT]
    char* target
    const char* source
    size_t size, chunk_size
    int chunk_count
    uint64_t exponent_mask

cdef ParallelCopy shared
shared.max_thread_count = min(MAX_THREAD_COUNT, len(os.sched_getaffinity(0)) * 3 // 4)
sem_init(&shared.semaphore, 0, 0)


cdef bint process_chunk(char* target, const char* source, size_t size, uint64_t exponent_mask) noexcept nogil:
    """`copy_and_scan` on one thread."""
    if exponent_mask:
        return find_nonfinite(target, source, size, exponent_mask)
    memcpy(target, source, size)
    return False


cdef bint copy_next_chunk() noexcept nogil:
    cdef int remaining = shared.unclaimed_count.load()
    while remaining > 0 and not shared.unclaimed_count.compare_exchange_weak(remaining, remaining - 1):
        pass
    if remaining <= 0:
        return False
    cdef int index = shared.chunk_count - remaining
    cdef size_t offset = index * shared.chunk_size
    cdef char* target = <char*>NULL if shared.target == NULL else shared.target + offset
    cdef size_t size = min(shared.chunk_size, shared.size - offset)
    if process_chunk(target, shared.source + offset, size, shared.exponent_mask):
        shared.has_nonfinite.store(1)
    shared.is_chunk_done[index].store(1)
    return True


cdef void wake_copy_threads(int count) noexcept nogil:
    for _ in range(count):
        if shared.pending_wakeups.fetch_sub(1) > 0:
            sem_post(&shared.semaphore)


cdef void* run_copy_thread(void* _unused) noexcept nogil:
    while True:
        sem_wait(&shared.semaphore)
        # Each thread wakes two more, which keeps those system calls off the caller's thread.
        wake_copy_threads(2)
        while copy_next_chunk():
            pass


cdef bint try_copy_in_parallel(
    char* target, const char* source, size_t size, Uploader* uploader, uint64_t exponent_mask, bint* has_nonfinite
) noexcept nogil:
    """Return false without copying if `size` is small or the copy threads are busy."""
    cdef pthread_t thread
    cdef int index, done_count = 0, previous_count
    if size < MIN_PARALLEL_SIZE or shared.max_thread_count == 0 or shared.is_active.exchange(1):
        return False
    while shared.thread_count < shared.max_thread_count and pthread_create(&thread, NULL, run_copy_thread, NULL) == 0:
        pthread_detach(thread)
        shared.thread_count += 1
    shared.target, shared.source, shared.size, shared.exponent_mask = target, source, size, exponent_mask
    shared.has_nonfinite.store(0)
    shared.chunk_size = CHUNK_SIZE * ((size - 1) // (CHUNK_SIZE * MAX_CHUNK_COUNT) + 1)
    shared.chunk_count = (size - 1) // shared.chunk_size + 1
    for index in range(shared.chunk_count):
        shared.is_chunk_done[index].store(0)
    shared.unclaimed_count.store(shared.chunk_count)
    shared.pending_wakeups.store(min(shared.thread_count, shared.chunk_count // CHUNKS_PER_THREAD))
    wake_copy_threads(3)
    while done_count < shared.chunk_count:
        if not copy_next_chunk() and not shared.is_chunk_done[done_count].load():
            sched_yield()
        previous_count = done_count
        while done_count < shared.chunk_count and shared.is_chunk_done[done_count].load():
            done_count += 1
        if uploader != NULL and done_count > previous_count:
            mark_staged(uploader, target - uploader.host_buffer, min(done_count * shared.chunk_size, size))
    if exponent_mask:
        has_nonfinite[0] = shared.has_nonfinite.load()
    shared.is_active.store(0)
    return True


cdef bint copy_and_scan(char* target, const char* source, size_t size, uint64_t exponent_mask) noexcept nogil:
    """Return whether a value is non-finite. An `exponent_mask` of 0 only copies, and a NULL `target` only scans."""
    cdef bint has_nonfinite = False
    if try_copy_in_parallel(target, source, size, NULL, exponent_mask, &has_nonfinite):
        return has_nonfinite
    return process_chunk(target, source, size, exponent_mask)


cdef void stage_and_upload(Uploader* uploader, size_t offset, const char* source, size_t size) noexcept nogil:
    cdef size_t copied_size = 0, length
    if try_copy_in_parallel(uploader.host_buffer + offset, source, size, uploader, 0, NULL):
        return
    while copied_size < size:
        length = min(max(<size_t>CHUNK_SIZE, size // 16), size - copied_size)
        memcpy(uploader.host_buffer + offset + copied_size, source + copied_size, length)
        copied_size += length
        mark_staged(uploader, offset, copied_size)


cdef void mark_staged(Uploader* uploader, size_t offset, size_t size) noexcept nogil:
    """Record that `size` bytes at `offset` are staged. Adjacent small tensors share one upload."""
    if uploader.staged_end == uploader.uploaded_end:
        uploader.uploaded_end = max(uploader.uploaded_end, offset)
    uploader.staged_end = offset + size
    if uploader.staged_end - uploader.uploaded_end >= CHUNK_SIZE:
        flush_upload(uploader)


cdef void flush_upload(Uploader* uploader) noexcept nogil:
    cdef size_t offset = uploader.uploaded_end, size = uploader.staged_end - offset
    if size and not uploader.status:
        source = uploader.host_buffer + offset
        uploader.status = cu.cuMemcpyAsync(uploader.device_buffer + offset, source, size, uploader.stream)
    uploader.uploaded_end = uploader.staged_end


cdef bint narrow_to_int32(char* target, const char* source, size_t size) noexcept nogil:
    """Fill `size` bytes of int32 from int64, and return whether every value is in range."""
    cdef int64_t value, lost_bits = 0
    cdef size_t index
    for index in range(size // 4):
        value = (<const int64_t*>source)[index]
        (<int32_t*>target)[index] = <int32_t>value
        lost_bits |= value ^ <int32_t>value
    return lost_bits == 0


cdef void pack_4bit(char* target, const char* source, size_t element_count) noexcept nogil:
    """ml_dtypes stores one 4-bit value in a byte. TensorRT stores two, the first in the low bits."""
    cdef size_t index
    for index in range(0, element_count, 2):
        target[index // 2] = source[index] & 15 | ((source[index + 1] & 15) << 4 if index + 1 < element_count else 0)


cdef void unpack_4bit(char* target, const char* source, size_t element_count) noexcept nogil:
    cdef size_t index
    for index in range(element_count):
        target[index] = source[index // 2] >> index % 2 * 4 & 15
