"""The ABI conformance test: checks the ABI tables and method specs against NVIDIA's binding, the reference.

    python -m pytest tests/conformance               # every release
    python -m tests.conformance                      # the same findings, and the unconfirmed method specs
    python -m tests.conformance 10.16 [PATTERN]      # one release; with a pattern, every call of the checks that match

recorder.cpp replaces TensorRT. Each of its vtable slots reports its index and its registers, without using the tables.
The same Python call is made through NVIDIA's binding (`reference`) and through trtsharp (`actual`). Both must call the
same vtable slot with the same arguments, and return the same result for the stub response. A table is used only to
decode the registers and to encode the response, identically for both bindings.

The checks are generated from the binding's classes and annotations, so a new method spec needs no new test. A public
member must match NVIDIA's member of the same name. Any other spec is compared with the member that is named like its
native method, and must match it or be confirmed through a hand-written member that calls it. expected_differences.py
lists the deliberate differences. x86-64 only.

Both bindings must share a process, and NVIDIA's older ones have no wheel for a Python that trtsharp supports. So each
release is checked in a child process of Python 3.11, with a copy of trtsharp that child_environment.py builds for it.
lowering.py and backports.py make that copy run there. If trtsharp starts to use a name that 3.11 lacks, add it to
backports.py. Line numbers in the child's tracebacks refer to the copy.
"""
