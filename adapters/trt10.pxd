from trtsharp.adapters.adapter cimport Adapter


cdef class Trt10Adapter(Adapter):
    pass
