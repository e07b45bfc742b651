"""Answers to the name libtensorrt_rtx.so, which setup.py makes this module's soname.

To add a plugin layer, the ONNX parser of TensorRT-RTX opens its library by that name and asks it for one function. It
ends the process if there is no such file, and pip's packages have none.
"""

from libc.stdint cimport uintptr_t


cdef extern from *:
    """
    static void (*real_function)();
    extern "C" {
        static void (*resolve_function())() { return real_function; }
        __attribute__((visibility("default"), ifunc("resolve_function"))) void getPrivateApi_INTERNAL();
    }
    """
    void (*real_function)() noexcept

ctypedef void (*Function)() noexcept


def forward_to(uintptr_t address):
    """Give the parser the function at this address when it asks."""
    global real_function
    real_function = <Function>address
