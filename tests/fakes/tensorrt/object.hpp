// The base of all TensorRT objects: ABI layout, lifetime checks, logging and plain properties.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "../driver/bridge.hpp"
#include "constants.hpp"  // Generated from the ABI table.

namespace trt {

using gpu::abort_with_violation;
using Shape = std::vector<int64_t>;
using std::to_string;

struct Dims {
    int32_t rank = -1;
    std::conditional_t<kLine == 8, int32_t, int64_t> d[8] = {};

    Dims() = default;
    Dims(Shape const& shape) : rank(shape.size()) {
        std::copy_n(shape.begin(), std::min<size_t>(shape.size(), 8), d);
    }
    bool is_valid() const { return rank >= 0 && rank <= 8; }
    Shape shape() const { return is_valid() ? Shape(d, d + rank) : Shape(); }
};

struct Weights {
    int32_t type;
    void const* values;
    int64_t count;
};

struct TimingCacheValue {
    uint64_t tactic;
    float milliseconds;
};

// A string argument, which may be null.
struct StringArgument : std::string {
    StringArgument(char const* text) : std::string(text ? text : "") {}
};

std::string format_shape(Shape const& shape);
int64_t get_volume(Shape const& shape);
int32_t get_item_size(int32_t data_type);
inline bool is_dynamic(Shape const& shape) { return std::count(shape.begin(), shape.end(), -1); }

// Reads a borrowed object, so that AddressSanitizer reports one that was freed.
inline void probe_borrowed(void const* borrowed) {
    if (borrowed) static_cast<void>(*static_cast<char const volatile*>(borrowed));
}

// Calls a virtual method of the user's callback object.
template <class Result = void, class... Arguments>
Result invoke_callback(void* object, int slot, Arguments... arguments) {
    void** vtable = *static_cast<void***>(object);
    return reinterpret_cast<Result (*)(void*, Arguments...)>(vtable[slot])(object, arguments...);
}

void log(void* logger, int32_t severity, std::string const& message);

// Opens a library by bare name, as TensorRT does, and returns its path. The result is empty if it is not found.
std::string locate_library(std::string const& name);
inline std::string format_version() { return to_string(kMajor) + "." + to_string(kMinor) + "." + to_string(kPatch); }

struct Object;

// The object that the user's pointer points to. It is never freed, so that use after destruction is detected.
struct AbiObject {
    void* const* vtable;
    void* implementations[2];  // Each points to its entry in the next array.
    void* const* implementation_vtables[2];
    Object* object;
    char const* interface;
};

void* const* get_vtable(std::string const& interface, int impl_offset);

struct Object {
    AbiObject* abi_object;
    Object* parent = nullptr;  // Must outlive this object.
    Object* owner = nullptr;   // Destroys this object with itself.
    bool is_single_threaded = false;
    void* logger = nullptr;

    explicit Object(char const* interface, Object* creator = nullptr);
    virtual ~Object() noexcept(false);
    void set_parent(Object* object);

    // Reports to the error recorder, or else to the logger. Returns false.
    bool fail(std::string const& message, int32_t code = ErrorCode::kINVALID_ARGUMENT);
    bool report_not_implemented();

    void setErrorRecorder(void* recorder);
    void* getErrorRecorder() { return recorder_; }

    // Properties hold the bytes of any plain value, and read as zero until they are set.
    template <class Value>
    void set(std::string const& name, Value const& value) {
        store_property(name, std::string(reinterpret_cast<char const*>(&value), sizeof value));
    }
    template <class Value>
    Value get(std::string const& name) {
        alignas(Value) char bytes[sizeof(Value)] = {};
        if (std::string const* stored = load_property(name)) stored->copy(bytes, sizeof bytes);
        return *reinterpret_cast<Value*>(bytes);
    }
    void store_property(std::string const& name, std::string const& bytes);
    std::string const* load_property(std::string const& name);
    char const* get_text(std::string const& name) { return load_property(name) ? load_property(name)->c_str() : ""; }
    void clear_properties();
    bool get_flag(int32_t bit) { return bit >= 0 && get<uint32_t>("Flags") >> bit & 1; }
    void set_flag(int32_t bit, bool enabled) {
        set<uint32_t>("Flags", (get<uint32_t>("Flags") & ~(1u << bit)) | uint32_t{enabled} << bit);
    }

private:
    friend class UseGuard;
    friend void destroy(AbiObject*);
    void* recorder_ = nullptr;
    std::map<std::string, std::string> properties_;
    int child_count_ = 0;
    int use_count_ = 0;
    int exclusive_use_count_ = 0;
    std::thread::id using_thread_;
};

void destroy(AbiObject* abi_object);

// Marks an object as in use by the running call. Aborts if it is destroyed, or in use on another thread.
class UseGuard {
public:
    explicit UseGuard(AbiObject* abi_object, char const* method = nullptr);
    UseGuard(UseGuard const&) = delete;
    ~UseGuard();

protected:
    Object* object_ = nullptr;
    char const* outer_method_;
};

template <class T>
struct TypedUseGuard : UseGuard {
    using UseGuard::UseGuard;
    T* operator->() const { return *this; }
    operator T*() const {
        T* typed = dynamic_cast<T*>(object_);
        if (object_ && !typed) {
            abort_with_violation(std::string("an ") + object_->abi_object->interface + " was given as another class");
        }
        return typed;
    }
};

template <class Result>
auto to_abi_value(Result result) {
    if constexpr (std::is_convertible_v<Result, Object*>) {
        return result ? result->abi_object : nullptr;
    } else {
        return result;
    }
}

// A builder, runtime or refitter. The first one's logger is the global logger until all of them are destroyed.
struct Root : Object {
    Root(char const* interface, void* user_logger);
    ~Root();
    void* getLogger() { return logger; }
    void* getPluginRegistry();
    bool setMaxThreads(int32_t thread_count);
    void setGpuAllocator(void* new_allocator) { allocator = new_allocator; }
    void* allocator = nullptr;
};

struct HostMemory : Object {
    explicit HostMemory(std::string bytes) : Object("IHostMemory"), bytes(std::move(bytes)) {}
    void* data() { return bytes.data(); }
    uint64_t size() { return bytes.size(); }
    int32_t type() { return DataType::kINT8; }
    std::string bytes;
};

// Device memory from the user's allocator, or else from the driver. `address` is null if allocation failed.
struct DeviceMemory {
    DeviceMemory(void* allocator, uint64_t size, gpu::StreamHandle stream = nullptr);
    DeviceMemory(DeviceMemory const&) = delete;
    ~DeviceMemory() noexcept(false);
    void* const allocator;
    gpu::StreamHandle const stream;
    void* address;
};

}  // namespace trt
