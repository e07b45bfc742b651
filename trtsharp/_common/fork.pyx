"""Whether this process is a forked child that cannot use CUDA or TensorRT, nor destroy its parent's objects."""

from trtsharp._common.enums import BridgeStatusCode
from trtsharp._common.errors import CudaError

SPAWN_HINT = 'start workers with multiprocessing.get_context("spawn")'
cdef str fork_message


def mark_forked(str cause):
    """Make every later call raise `CudaError` with `cause`, and disable all native destructors."""
    global fork_message, is_forked
    is_forked, fork_message = True, f"{cause}; {SPAWN_HINT}"


def check_not_forked():
    """Raise `CudaError` if `mark_forked` has been called."""
    if is_forked:
        raise CudaError(fork_message, status=BridgeStatusCode.INVALID_STATE)
