cimport cython


@cython.final
cdef class DeferredReleaseQueue:
    cdef void* context
    cdef list pending
    cdef list free_events

    cdef int retain_until_complete(self, void* stream, retained) except -1
    cdef bint release_completed(self) except -1
    cdef int enqueue_wait(self, void* stream) except -1
    cdef int wait_for_pending(self, Py_ssize_t max_pending) except -1


cdef int retain_for_graph(void* graph, retained) except -1
cpdef release_finished_graphs()
