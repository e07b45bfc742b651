// An execution context's profile, shapes and addresses.
#include "context.hpp"

namespace trt {

constexpr uintptr_t kTensorAlignment = 256;
constexpr size_t kMaxShapeCacheSize = 4096;

Context::Context(Engine* engine, std::unique_ptr<DeviceMemory> activations)
    : Object("IExecutionContext", engine),
      engine_(engine),
      io_tensors_(engine->engine_data->io_tensors),
      activations_(std::move(activations)),
      workspace_(activations_ ? activations_->address : nullptr) {
    is_single_threaded = true;
    set_parent(engine);
    set("EnqueueEmitsProfile", true);
    for (IoTensor const& io_tensor : io_tensors_) bindings_.push_back({io_tensor.shape});
    setAllTensorsDebugState(true);
    {
        std::lock_guard lock(engine->mutex);
        if (engine->shares_profiles || engine->used_profiles.insert(0).second) profile_ = 0;
    }
    if (profile_ < 0) log(logger, Severity::kWARNING, "Profile 0 is in use: set this context's profile explicitly.");
}

Context::~Context() {
    if (work_tracker_->queued) abort_with_violation("IExecutionContext was destroyed before its queued work had run");
    work_tracker_->destroyed = true;
    std::lock_guard lock(engine_->mutex);
    engine_->used_profiles.erase(profile_);
}

bool Context::setOptimizationProfile(int32_t profile) {
    if (profile < 0 || profile >= engine_->getNbOptimizationProfiles()) {
        return fail("the engine has no profile " + to_string(profile));
    }
    if (profile == profile_) return true;
    std::unique_lock lock(engine_->mutex);
    if (!engine_->shares_profiles && !engine_->used_profiles.insert(profile).second) {
        lock.unlock();
        return fail("Profile " + to_string(profile) + " has been chosen by another IExecutionContext.");
    }
    engine_->used_profiles.erase(std::exchange(profile_, profile));
    for (size_t i = 0; i < io_tensors_.size(); ++i) bindings_[i].shape = io_tensors_[i].shape;
    warmed_up_shapes_.reset();
    return true;
}

bool Context::check_has_profile() { return profile_ >= 0 || fail("the context has no optimization profile"); }

Context::Binding* Context::find_binding(std::string const& name) {
    int const index = engine_->find_index(name, this);
    return index < 0 ? nullptr : &bindings_[index];
}

bool Context::check_io_mode(std::string const& name, bool input) {
    int const index = engine_->find_index(name, this);
    return index >= 0 &&
           (io_tensors_[index].input == input || fail(name + " is not an " + (input ? "input" : "output")));
}

bool Context::setInputShape(StringArgument name, Dims const& dims) {
    if (!check_io_mode(name, true) || !check_has_profile()) return false;
    int const index = engine_->find_index(name, this);
    Range const& range = io_tensors_[index].shapes[profile_];
    if (!dims.is_valid() || !range.contains(dims.shape())) {
        return fail("Set dimension " + format_shape(dims.shape()) + " for tensor " + name +
                    " does not satisfy profile " + to_string(profile_) + ": " + format_shape(range.bounds[0]) + ".." +
                    format_shape(range.bounds[2]));
    }
    if (bindings_[index].shape != dims.shape()) {
        for (Binding& binding : bindings_) binding.actual_shape.reset();
    }
    bindings_[index].shape = dims.shape();
    return true;
}

bool Context::allInputDimensionsSpecified() {
    return std::none_of(bindings_.begin(), bindings_.begin() + engine_->engine_data->input_count,
                        [](Binding const& input) { return is_dynamic(input.shape); });
}

std::vector<char const*> Context::find_unspecified_inputs() {
    std::vector<char const*> names;
    for (size_t i = 0; i < engine_->engine_data->input_count; ++i) {
        if (is_dynamic(bindings_[i].shape) || (io_tensors_[i].shape_tensor && !bindings_[i].address)) {
            names.push_back(io_tensors_[i].name.c_str());
        }
    }
    return names;
}

Value Context::get_input_shapes() {
    Value shapes;
    for (size_t i = 0; i < engine_->engine_data->input_count; ++i) shapes.add(bindings_[i].shape);
    return shapes;
}

Shape Context::read_host_values(size_t index) {
    void* const address = bindings_[index].address;
    if (gpu::is_device_address(address)) {
        abort_with_violation("shape tensor " + io_tensors_[index].name + " must be in host memory");
    }
    int64_t const size = get_volume(bindings_[index].shape);
    auto read = [size](auto const* first) { return Shape(first, first + size); };
    bool const is_int64 = io_tensors_[index].type == DataType::kINT64;
    return is_int64 ? read(static_cast<int64_t*>(address)) : read(static_cast<int32_t*>(address));
}

// The shape of every I/O tensor, followed by each input's values, which are empty unless it is a shape tensor.
std::optional<std::vector<Shape>> Context::infer_all_shapes() {
    if (!check_has_profile()) return std::nullopt;
    if (auto const names = find_unspecified_inputs(); !names.empty()) {
        return fail(std::string("Not all shapes are specified: ") + names[0]), std::nullopt;
    }
    size_t const input_count = engine_->engine_data->input_count;
    std::vector<Shape> cache_key(2 * input_count);
    for (size_t i = 0; i < input_count; ++i) {
        cache_key[i] = bindings_[i].shape;
        if (!io_tensors_[i].shape_tensor) continue;
        Shape const& values = cache_key[input_count + i] = read_host_values(i);
        if (!io_tensors_[i].values[profile_].contains(values)) {
            return fail("Values " + format_shape(values) + " of " + io_tensors_[i].name + " are outside the profile"),
                   std::nullopt;
        }
    }
    {
        std::lock_guard lock(engine_->mutex);
        if (engine_->shape_cache.count(cache_key)) return engine_->shape_cache[cache_key];
    }
    Value values;
    for (size_t i = 0; i < input_count; ++i) values.add(cache_key[input_count + i]);
    BackendResult const result = call_backend(
        "infer_output_shapes", make_list(engine_->engine_data->backend_ref.id, get_input_shapes(), values));
    if (!result) return fail(result.error), std::nullopt;
    std::vector<Shape> shapes(cache_key.begin(), cache_key.begin() + input_count);
    for (Value const& shape : result.value.items) shapes.push_back(shape.shape());
    shapes.insert(shapes.end(), cache_key.begin() + input_count, cache_key.end());
    std::lock_guard lock(engine_->mutex);
    if (engine_->shape_cache.size() >= kMaxShapeCacheSize) engine_->shape_cache.clear();
    return engine_->shape_cache[cache_key] = shapes;
}

int32_t Context::inferShapes(int32_t capacity, char const** missing_names) {
    auto const names = find_unspecified_inputs();
    if (names.empty()) return infer_all_shapes() ? 0 : -1;
    std::copy_n(names.begin(), std::min<int64_t>(capacity, names.size()), missing_names);
    return names.size();
}

Dims Context::getTensorShape(StringArgument name) {
    int const index = engine_->find_index(name, this);
    if (index < 0) return {};
    if (io_tensors_[index].input || !find_unspecified_inputs().empty()) return bindings_[index].shape;
    if (bindings_[index].actual_shape) return *bindings_[index].actual_shape;
    auto const shapes = infer_all_shapes();
    return shapes ? Dims((*shapes)[index]) : Dims();
}

Dims Context::getTensorStrides(StringArgument name) {
    Dims dims = getTensorShape(name);
    if (is_dynamic(dims.shape())) return {};
    int64_t stride = 1;
    for (int32_t axis = dims.rank - 1; axis >= 0; --axis) stride *= std::exchange(dims.d[axis], stride);
    return dims;
}

int64_t Context::getMaxOutputSize(StringArgument name) {
    auto const shapes = check_io_mode(name, false) ? infer_all_shapes() : std::nullopt;
    if (!shapes) return -1;
    int64_t max_input_volume = 1;
    for (size_t i = 0; i < engine_->engine_data->input_count; ++i) {
        max_input_volume = std::max(max_input_volume, get_volume((*shapes)[i]));
    }
    int const index = engine_->find_index(name, this);
    Shape bound = (*shapes)[index];
    std::ranges::replace(bound, -1, max_input_volume);
    return get_volume(bound) * get_item_size(io_tensors_[index].type);
}

bool Context::setTensorAddress(StringArgument name, void* address) {
    int const index = engine_->find_index(name, this);
    if (index < 0) return false;
    uintptr_t const alignment =
        io_tensors_[index].shape_tensor ? get_item_size(io_tensors_[index].type) : kTensorAlignment;
    if (reinterpret_cast<uintptr_t>(address) % alignment) {
        return fail("the address of " + name + " is not aligned to " + to_string(alignment) + " bytes");
    }
    bindings_[index].address = address;
    return true;
}

bool Context::setOutputAllocator(StringArgument name, void* allocator) {
    if (!check_io_mode(name, false)) return false;
    find_binding(name)->allocator = allocator;
    return true;
}

void Context::setDeviceMemoryV2(void* address, int64_t size) {
    if (!engine_->has_method_since(1, this)) return;
    if (address && size < Engine::kActivationBytes) {
        fail("the context needs " + to_string(Engine::kActivationBytes) + " bytes, not " + to_string(size));
    } else {
        workspace_ = address;
    }
}

bool Context::setTensorDebugState(StringArgument name, bool enabled) {
    if (!engine_->isDebugTensor(name)) return fail(name + " was not marked as a debug tensor");
    enabled ? void(enabled_debug_tensors_.insert(name)) : void(enabled_debug_tensors_.erase(name));
    return true;
}

bool Context::setAllTensorsDebugState(bool enabled) {
    for (auto const& [name, marked] : engine_->debug_tensors) {
        if (marked) setTensorDebugState(name.c_str(), enabled);
    }
    return true;
}

}  // namespace trt
