"""Decides which input shapes get a CUDA graph, and which graph is evicted. It calls neither CUDA nor TensorRT."""

cimport cython

cdef enum:
    MAX_GRAPH_COUNT = 160
    # From this number of graphs on, a shape also needs enough hits to amortize creating a context.
    UNCONDITIONAL_GRAPH_COUNT = 4
    CAPTURE_MIN_HITS = 2
    EVICTION_MIN_HITS = 16


@cython.no_gc
cdef class ShapeUsage:
    """The counters of one set of input shapes. All workers of a model share them."""


@cython.no_gc
cdef class CacheEntry:
    """The counters of one execution context. `last_used` is the model's call count at its latest call."""


@cython.final
@cython.no_gc
cdef class GraphPolicy:
    """Admission and eviction for the graphs of one worker. `contexts` is the model's context factory."""

    def __cinit__(self, contexts):
        self.contexts, self.captured_entries = contexts, {}

    cpdef int record_hit(self, CacheEntry entry, ShapeUsage usage, bint shapes_changed) except -1:
        """Count a call whose shapes have no captured entry, and therefore run on `entry`."""
        entry.usage = usage
        entry.consecutive_hits = 1 if shapes_changed else entry.consecutive_hits + 1
        usage.hit_count += 1
        return 0

    cpdef bint try_admit(self, CacheEntry entry, long call_count) except -1:
        """Return whether to capture a graph for `entry` now. A rejection may reset the hit count of its shapes."""
        cdef ShapeUsage usage = entry.usage
        cdef Py_ssize_t graph_count = len(self.captured_entries)
        if self.contexts.no_graph_reason is not None:
            return False
        if entry.capture_count:
            return True
        if usage.hit_count < CAPTURE_MIN_HITS:
            return False
        if self.contexts.is_exclusive or not graph_count:
            # If all shapes share one context, its graph is valid only until the shapes change.
            return not self.has_evicted or entry.consecutive_hits >= EVICTION_MIN_HITS
        if graph_count + 1 < MAX_GRAPH_COUNT:
            if graph_count >= UNCONDITIONAL_GRAPH_COUNT and usage.hit_count < self.contexts.break_even_call_count:
                return False
            if self.contexts.can_create_context():
                return True
        # After this capture the next new shape evicts a graph, so count only the hits since that graph was last used.
        cdef CacheEntry candidate = self.find_least_recently_used(usage.profile)
        if candidate is not None and candidate.last_used > usage.window_start:
            usage.hit_count, usage.window_start = CAPTURE_MIN_HITS, call_count
        return usage.hit_count >= EVICTION_MIN_HITS

    cpdef int record_capture(self, CacheEntry entry, double current_time) except -1:
        """Reserve `entry` for its current shapes, and schedule its next capture if there is one."""
        self.captured_entries[entry.usage.key] = entry
        if entry.capture_count < len(self.contexts.recapture_delays):
            entry.expiry_time = current_time + self.contexts.recapture_delays[entry.capture_count]
        entry.capture_count += 1
        return 0

    cpdef CacheEntry try_evict(self, int profile):
        """Evict and return an entry of `profile` if a limit forbids another context. None means: create a context."""
        if len(self.captured_entries) < MAX_GRAPH_COUNT and self.contexts.can_create_context():
            return None
        cdef CacheEntry entry = self.find_least_recently_used(profile)
        if entry is not None:
            del self.captured_entries[entry.usage.key]
            self.has_evicted = True
            entry.usage.hit_count, entry.capture_count, entry.expiry_time = 0, 0, 0
        return entry

    cdef CacheEntry find_least_recently_used(self, int profile):
        cdef CacheEntry entry, oldest = None
        for entry in self.captured_entries.values():
            if entry.usage.profile == profile and (oldest is None or entry.last_used < oldest.last_used):
                oldest = entry
        return oldest
