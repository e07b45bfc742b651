"""Callbacks that TensorRT owns and deletes: plugins, creators and resources that are written in Python."""

from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int32_t, uintptr_t

from trtsharp._ffi.call cimport Call, get_active_call
from trtsharp._ffi.callback cimport connect
from trtsharp._ffi.handle cimport Handle
from trtsharp.adapters.adapter cimport Adapter, NativeCallback


cdef extern from "plugins.h" namespace "trtsharp::plugins":
    NativeCallback* new_v2(int line, bint broadcasts, int32_t api_version) except +
    NativeCallback* new_v3(int32_t build_generation) except +
    NativeCallback* new_resource() except +
    NativeCallback* new_creator(
        int generation, int line, int32_t api_version, const char* name, const char* version, const char* name_space
    ) except +


cdef class Delegate:
    """The Python side of one native object, which keeps it alive. include/plugins.h names the methods it must have."""

    cdef readonly Adapter adapter
    cdef readonly uintptr_t address

    def __init__(self, Adapter adapter not None):
        self.adapter = adapter

    cdef void link(self, NativeCallback* native) noexcept:
        self.address = <uintptr_t>connect(native, self).address()
        Py_INCREF(self)

    def _create_native_v2(self, bint broadcasts, int api_version):
        self.link(new_v2(self.adapter.line, broadcasts, api_version))

    def _create_native_v3(self, int build_generation):
        self.link(new_v3(build_generation))

    def _create_native_resource(self):
        self.link(new_resource())

    def _create_native_creator(self, int generation, int api_version, bytes name, bytes version, bytes namespace):
        self.link(new_creator(generation, self.adapter.line, api_version, name, version, namespace))

    def _release_reference(self):
        if self.address:
            self.address = 0
            Py_DECREF(self)

    def _create_handle(self, cls, uintptr_t address=0):
        """Create a handle of this library. Without `address`, it only controls the lifetime of the objects it owns."""
        cdef Handle handle = cls.__new__(cls)
        cdef Call call = get_active_call(self.adapter)
        handle.own(<void*>address, self.adapter, None if call is None else call.logger, ())
        return handle

    def _get_caller(self):
        """Return the handle on which the active call was made, or None."""
        cdef Call call = get_active_call(self.adapter)
        return None if call is None else call.scope
