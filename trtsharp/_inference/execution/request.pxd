from trtsharp._inference.execution.worker cimport ContextEntry, StreamWorker
from trtsharp._inference.execution.worker_pool cimport PendingRequest, WorkerPool


cdef class InferenceRequest(PendingRequest):
    cdef WorkerPool pool
    cdef StreamWorker worker
    cdef ContextEntry entry
    cdef list inputs
    cdef dict out_arrays
    cdef object backend, results, error

    cdef int enqueue(self, bint is_synchronous) except -1
    cdef int collect_results(self) except -1
    cdef bint is_ready(self) except -1
    cdef object convert_results(self)
    cdef int submit(self, WorkerPool pool, bint is_synchronous, void* caller_stream) except -1
    cdef int release_worker(self, bint has_failed) except -1
    cdef object get_results(self)
