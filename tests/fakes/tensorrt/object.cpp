#include "object.hpp"

#include <dlfcn.h>
#include <link.h>

namespace trt {

static std::mutex lifetime_mutex;
static std::mutex property_mutex;
static thread_local char const* running_method = "a call";

std::string format_shape(Shape const& shape) {
    std::string text;
    for (int64_t size : shape) text += (text.empty() ? "" : ",") + to_string(size);
    return "[" + text + "]";
}

int64_t get_volume(Shape const& shape) {
    int64_t product = 1;
    for (int64_t size : shape) product *= size;
    return product;
}

int32_t get_item_size(int32_t type) {
    if (type == DataType::kINT64) return 8;
    if (type == DataType::kFLOAT || type == DataType::kINT32) return 4;
    return type == DataType::kHALF || type == DataType::kBF16 ? 2 : 1;
}

void log(void* logger, int32_t severity, std::string const& message) {
    if (logger) invoke_callback(logger, slot::ILogger_log, severity, message.c_str());
}

std::string locate_library(std::string const& name) {
    void* const handle = dlopen(name.c_str(), RTLD_LAZY);
    if (!handle) return "";
    link_map* map = nullptr;
    dlinfo(handle, RTLD_DI_LINKMAP, &map);
    std::string const path = map->l_name;
    dlclose(handle);
    return path;
}

Object::Object(char const* interface, Object* creator) : abi_object(new AbiObject{get_vtable(interface, 0)}) {
    bool const is_layer = std::string(interface).ends_with("Layer");
    abi_object->implementation_vtables[0] = get_vtable(is_layer ? "ILayer" : interface, 1);
    abi_object->implementation_vtables[1] = get_vtable(interface, 2);
    for (int i : {0, 1}) abi_object->implementations[i] = &abi_object->implementation_vtables[i];
    abi_object->object = this;
    abi_object->interface = interface;
    if (creator) logger = creator->logger;
    gpu::add_to_counter(std::string("created.") + interface);
}

Object::~Object() noexcept(false) {
    setErrorRecorder(nullptr);
    gpu::add_to_counter(std::string("destroyed.") + abi_object->interface);
    std::lock_guard lock(lifetime_mutex);
    abi_object->object = nullptr;
    if (parent) --parent->child_count_;
}

void Object::set_parent(Object* object) {
    setErrorRecorder(object->recorder_);
    std::lock_guard lock(lifetime_mutex);
    parent = object;
    ++parent->child_count_;
}

void destroy(AbiObject* abi_object) {
    Object* object;
    {
        std::lock_guard lock(lifetime_mutex);
        std::string const name = abi_object->interface;
        object = abi_object->object;
        if (!object) abort_with_violation(name + " was destroyed twice");
        if (object->owner) {
            abort_with_violation(name + " belongs to an " + object->owner->abi_object->interface +
                                 " but was destroyed");
        }
        if (object->use_count_) abort_with_violation(name + " was destroyed while a call on it was running");
        if (object->child_count_) abort_with_violation(name + " was destroyed before an object made from it");
        abi_object->object = nullptr;
    }
    delete object;
}

UseGuard::UseGuard(AbiObject* abi_object, char const* method) : outer_method_(running_method) {
    if (method) running_method = method;
    if (!abi_object) return;
    std::lock_guard lock(lifetime_mutex);
    object_ = abi_object->object;
    if (!object_) abort_with_violation(std::string(running_method) + " used a destroyed " + abi_object->interface);
    for (Object* current = object_; current; current = current->owner) {
        ++current->use_count_;
        // A builder owns its profiles, but they are filled in without it.
        bool const exclusive = current->is_single_threaded && object_->is_single_threaded;
        if (!exclusive) continue;
        if (current->exclusive_use_count_++ && current->using_thread_ != std::this_thread::get_id()) {
            abort_with_violation(std::string(running_method) + ": two threads are inside one " +
                                 current->abi_object->interface);
        }
        current->using_thread_ = std::this_thread::get_id();
    }
}

UseGuard::~UseGuard() {
    running_method = outer_method_;
    std::lock_guard lock(lifetime_mutex);
    for (Object* current = object_; current; current = current->owner) {
        --current->use_count_;
        current->exclusive_use_count_ -= current->is_single_threaded && object_->is_single_threaded;
    }
}

bool Object::fail(std::string const& message, int32_t code) {
    if (owner) return owner->fail(message, code);
    std::string const line = std::string(running_method) + ": Error Code " + to_string(code) + ": " + message;
    if (recorder_) {
        invoke_callback<bool>(recorder_, slot::IErrorRecorder_reportError, code, line.c_str());
    } else {
        log(logger, Severity::kERROR, line);
    }
    return false;
}

bool Object::report_not_implemented() {
    return fail("the fake does not implement this method", ErrorCode::kUNSUPPORTED_STATE);
}

void Object::setErrorRecorder(void* recorder) {
    if (recorder) invoke_callback<int32_t>(recorder, slot::IErrorRecorder_incRefCount);
    std::swap(recorder, recorder_);
    if (recorder) invoke_callback<int32_t>(recorder, slot::IErrorRecorder_decRefCount);
}

void Object::store_property(std::string const& name, std::string const& bytes) {
    std::lock_guard lock(property_mutex);
    properties_[name] = bytes;
}

std::string const* Object::load_property(std::string const& name) {
    std::lock_guard lock(property_mutex);
    auto match = properties_.find(name);
    return match == properties_.end() ? nullptr : &match->second;
}

void Object::clear_properties() {
    std::lock_guard lock(property_mutex);
    properties_.clear();
}

static void* shared_logger = nullptr;
static int root_count = 0;

Root::Root(char const* interface, void* user_logger) : Object(interface) {
    logger = user_logger;
    bool is_different_logger;
    {
        std::lock_guard lock(lifetime_mutex);
        if (root_count++ == 0) shared_logger = logger;
        is_different_logger = logger != shared_logger;
    }
    set("MaxThreads", 1);
    char const* const dla_core_count = getenv("FAKE_DLA_CORES");
    set("NbDLACores", dla_core_count ? atoi(dla_core_count) : 0);
    if (is_different_logger) {
        log(logger, Severity::kWARNING,
            "This logger differs from one already registered for an existing builder, runtime, or refitter.");
    }
    log(logger, Severity::kVERBOSE, std::string("Created an ") + interface);
}

Root::~Root() {
    probe_borrowed(logger);
    probe_borrowed(allocator);
    std::lock_guard lock(lifetime_mutex);
    probe_borrowed(shared_logger);
    if (--root_count == 0) shared_logger = nullptr;
}

bool Root::setMaxThreads(int32_t thread_count) {
    if (thread_count < 1) return fail("maxThreads must be at least 1, not " + to_string(thread_count));
    set("MaxThreads", thread_count);
    return true;
}

EXPORT void* getLogger() {
    std::lock_guard lock(lifetime_mutex);
    return shared_logger;
}

DeviceMemory::DeviceMemory(void* allocator, uint64_t size, gpu::StreamHandle stream)
    : allocator(allocator), stream(stream) {
    int const method = kLine == 8 ? slot::IGpuAllocator_allocate : slot::IGpuAllocator_allocateAsync;
    address = allocator ? invoke_callback<void*>(allocator, method, size, uint64_t{256}, 0u, stream)
                        : gpu::allocate_memory(size);
    if (address) gpu::translate_address(address, size, gpu::get_runtime_device(), "memory from the GPU allocator");
}

DeviceMemory::~DeviceMemory() noexcept(false) {
    if (!address || gpu::get_runtime_device() < 0) return;
    int const method = kLine == 8 ? slot::IGpuAllocator_deallocate : slot::IGpuAllocator_deallocateAsync;
    if (allocator) {
        invoke_callback<bool>(allocator, method, address, stream);
    } else {
        gpu::free_memory(address);
    }
}

}  // namespace trt
