cimport cython


@cython.no_gc
cdef class ShapeUsage:
    cdef public bytes key
    cdef public int profile
    # The calls that found no graph since the model's call count was `window_start`.
    cdef readonly long hit_count, window_start


@cython.no_gc
cdef class CacheEntry:
    cdef ShapeUsage usage
    cdef public long last_used
    cdef long consecutive_hits
    cdef int capture_count
    # When the graph is to be discarded and captured again, or 0 for never.
    cdef readonly double expiry_time


@cython.final
@cython.no_gc
cdef class GraphPolicy:
    cdef object contexts
    cdef readonly dict captured_entries
    cdef bint has_evicted

    cpdef int record_hit(self, CacheEntry entry, ShapeUsage usage, bint shapes_changed) except -1
    cpdef bint try_admit(self, CacheEntry entry, long call_count) except -1
    cpdef int record_capture(self, CacheEntry entry, double current_time) except -1
    cpdef CacheEntry try_evict(self, int profile)
    cdef CacheEntry find_least_recently_used(self, int profile)
