// Interaction with the Python interpreter: the GIL and finalization.
#include "state.hpp"

// Weak, so that a process without Python can load the driver.
extern "C" {
__attribute__((weak, visibility("default"))) int Py_IsInitialized();
__attribute__((weak, visibility("default"))) int PyGILState_Check();
__attribute__((weak, visibility("default"))) void* PyEval_SaveThread();
__attribute__((weak, visibility("default"))) void PyEval_RestoreThread(void*);
}

namespace gpu {

std::atomic<int> fakeActiveCallCount{0};

GilReleaseGuard::GilReleaseGuard() {
    if (Py_IsInitialized && Py_IsInitialized() && PyGILState_Check()) saved_ = PyEval_SaveThread();
}

GilReleaseGuard::~GilReleaseGuard() noexcept(false) {
    if (saved_) PyEval_RestoreThread(saved_);
}

// Called by an atexit hook. A thread that is inside ONNX Runtime when Python finalizes aborts the process.
EXPORT void fakeBeginExit() {
    run_entry_point([] {
        state.exiting_thread = std::this_thread::get_id();
        wait_for_positions(get_tail_positions(nullptr));
    });
}

}  // namespace gpu
