"""Keeps objects alive for as long as queued GPU work, or a captured graph, may use them."""

cimport cython
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uintptr_t
from libcpp.atomic cimport atomic
from posix.unistd cimport usleep

from trtsharp._common.fork cimport is_forked
from trtsharp._cuda.driver cimport (
    CUDA_ERROR_NOT_READY, ContextGuard, Event, check, create_event, cu, get_capturing_graph, initialize_driver,
    pop_context, push_context,
)

cdef enum:
    # A caller that is this many runs ahead of the GPU blocks, which bounds the retained memory.
    MAX_PENDING = 32
    POLL_MICROSECONDS = 50
    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1
    CU_GRAPH_USER_OBJECT_MOVE = 1


@cython.final
cdef class DeferredReleaseQueue:
    """A queue of recorded events, each with the objects to retain until it completes."""

    def __cinit__(self):
        self.pending, self.free_events = [], []

    def retain(self, uintptr_t stream, retained, lease):
        """Keep `retained` until the work now on a stream of the current context has run.

        If the stream is being captured, keep `retained` and `lease` until that graph is destroyed.
        """
        cdef ContextGuard guard
        initialize_driver()
        cdef void* graph = get_capturing_graph(<void*>stream)
        if graph != NULL:
            retain_for_graph(graph, (lease, retained))
            return
        release_finished_graphs()
        if self.context == NULL:
            cu.cuCtxGetCurrent(&self.context)
        push_context(self.context, &guard)
        try:
            self.release_completed()
            self.retain_until_complete(<void*>stream, retained)
        finally:
            pop_context(&guard)

    def wait(self):
        """Wait for all recorded work, and release every retained object."""
        cdef ContextGuard guard
        if self.pending and not is_forked:
            push_context(self.context, &guard)
            try:
                self.wait_for_pending(0)
            finally:
                pop_context(&guard)

    cdef int retain_until_complete(self, void* stream, retained) except -1:
        cdef Event event = self.free_events.pop() if self.free_events else create_event(self.context)
        check(cu.cuEventRecord(event.handle, stream), "recording an event")
        self.pending.append((event, retained))
        if len(self.pending) > MAX_PENDING:
            self.wait_for_pending(MAX_PENDING)
        return 0

    cdef bint release_completed(self) except -1:
        """Release the objects of completed or failed work, and return whether the queue is empty."""
        while self.pending and cu.cuEventQuery((<Event>self.pending[0][0]).handle) != CUDA_ERROR_NOT_READY:
            self.free_events.append(self.pending.pop(0)[0])
        return not self.pending

    cdef int enqueue_wait(self, void* stream) except -1:
        """Make `stream` wait for the most recently recorded event."""
        if self.pending:
            check(cu.cuStreamWaitEvent(stream, (<Event>self.pending[-1][0]).handle, 0), "ordering two streams")
        return 0

    cdef int wait_for_pending(self, Py_ssize_t max_pending) except -1:
        # Poll, because blocking-sync events cost more to record and this wait is rare.
        while not self.release_completed() and len(self.pending) > max_pending:
            with nogil:
                usleep(POLL_MICROSECONDS)
        return 0


@cython.final
@cython.no_gc
cdef class GraphReference:
    cdef atomic[int] finished
    cdef object retained


cdef list graph_references = []
# Graphs outlive this module's variables at exit.
Py_INCREF(graph_references)


cdef void mark_finished(atomic[int]* finished) noexcept nogil:
    # The driver calls this on a thread of its own, where no CUDA call is allowed.
    finished.store(1)


cdef int retain_for_graph(void* graph, retained) except -1:
    cdef GraphReference reference = GraphReference()
    cdef void* user_object
    reference.retained = retained
    cdef unsigned flags = CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
    status = cu.cuUserObjectCreate(&user_object, &reference.finished, <void*>mark_finished, 1, flags)
    check(status, "cuUserObjectCreate")
    graph_references.append(reference)
    status = cu.cuGraphRetainUserObject(graph, user_object, 1, CU_GRAPH_USER_OBJECT_MOVE)
    return check(status, "cuGraphRetainUserObject")


cpdef release_finished_graphs():
    """Release the objects retained for graphs that have been destroyed."""
    if graph_references:
        graph_references[:] = [item for item in graph_references if not (<GraphReference>item).finished.load()]
