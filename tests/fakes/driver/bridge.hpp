// The fake driver's interface to the fake TensorRT. It replaces the CUDA runtime and kernel launches.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#define EXPORT extern "C" __attribute__((visibility("default")))

#pragma GCC visibility push(default)
namespace gpu {

using StreamHandle = void*;

// Tracks the queued work of one execution context.
struct WorkTracker {
    std::atomic<int> queued{0};
    std::atomic<int> running{0};
    std::atomic<bool> destroyed{false};
};

[[noreturn]] void abort_with_violation(std::string const& description);
void add_to_counter(std::string const& counter, int64_t change = 1);

// The calling thread's device. Like the CUDA runtime, it makes device 0 current when none is. -1 without a device.
int get_runtime_device();

// These return a CUresult. `allocate_memory` returns null when the device is out of memory.
int launch_kernel(StreamHandle stream, std::shared_ptr<WorkTracker> tracker, std::function<void()> kernel);
int synchronize_stream(StreamHandle stream);
int record_event(void* event, StreamHandle stream);
void* allocate_memory(size_t size);
int free_memory(void* address);

// Returns whether `stream` is capturing, and if so invalidates the capture.
bool invalidate_capture(StreamHandle stream);

// Translates `address` for a kernel on `device`. Aborts unless the range lies in one live allocation.
char* translate_address(void const* address, size_t size, int device, std::string const& description);
bool is_device_address(void const* address);

// False when the interpreter may finalize before a call into Python from this thread is done.
bool may_call_python();
// The number of running or imminent calls into Python. The exit hook waits for them.
EXPORT std::atomic<int> fakeActiveCallCount;
bool is_stream_thread();

std::chrono::microseconds get_build_step_delay();

// Releases the GIL for its lifetime, if this thread holds it. Stream threads need the GIL to compute.
class GilReleaseGuard {
public:
    GilReleaseGuard();
    ~GilReleaseGuard() noexcept(false);  // Python terminates a daemon thread by unwinding when it acquires the GIL.
    bool was_held() const { return saved_ != nullptr; }

private:
    void* saved_ = nullptr;
};

}  // namespace gpu
#pragma GCC visibility pop
