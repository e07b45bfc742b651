cdef bint is_forked
