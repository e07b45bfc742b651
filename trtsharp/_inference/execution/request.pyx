"""The life cycle that host and device requests share."""


cdef class InferenceRequest(PendingRequest):
    """One inference. It owns a worker from `submit` to `finish`. `out_arrays` is `out=` by tensor index, or None."""

    cdef int enqueue(self, bint is_synchronous) except -1:
        """Enqueue the work. A synchronous request is finished immediately afterwards, so this may set `results`."""
        raise NotImplementedError

    cdef int collect_results(self) except -1:
        """Set `results`. Any thread may call this."""
        raise NotImplementedError

    cdef bint is_ready(self) except -1:
        """Return whether `collect_results` would not block."""
        return True

    cdef object convert_results(self):
        """Return `results` as the caller's array type. This runs on the caller's thread."""
        return self.results

    cdef int submit(self, WorkerPool pool, bint is_synchronous, void* caller_stream) except -1:
        self.pool = pool
        self.worker = pool.acquire_worker(caller_stream)
        try:
            self.enqueue(is_synchronous)
        except BaseException:
            self.release_worker(True)
            raise
        if is_synchronous or self.results is not None:
            return self.finish()
        return pool.defer_request(self)

    cdef int finish(self) except -1:
        """An exception is stored for `get_results`, because this may run on behalf of another caller."""
        cdef bint has_failed = True
        try:
            if self.results is None:
                self.collect_results()
            has_failed = False
        except Exception as error:
            self.error = error
        except BaseException as interrupt:
            self.error = interrupt
            raise
        finally:
            self.release_worker(has_failed)
        return 0

    cdef int release_worker(self, bint has_failed) except -1:
        cdef StreamWorker worker = self.worker
        try:
            if has_failed:
                worker.synchronize()
        finally:
            self.worker = self.entry = None
            self.pool.release_worker(worker)
        return 0

    cdef object get_results(self):
        if self.completion_lock is not None:
            with self.completion_lock:
                pass
        elif self.worker is not None:
            self.pool.pending_requests.remove(self)
            self.finish()
        if self.error is not None:
            try:
                raise self.error
            finally:
                self.error = None
        return self.convert_results()
