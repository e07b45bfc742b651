// Running an execution context.
#include "context.hpp"

namespace trt {

// The state of one run, copied when it is enqueued. A graph replays it unchanged.
struct Launch {
    std::shared_ptr<EngineData> engine_data;
    int device;
    void* workspace;
    std::vector<Shape> shapes;  // The result of Context::infer_all_shapes.
    std::vector<void*> addresses;

    size_t get_byte_size(size_t index) const {
        return get_volume(shapes[index]) * get_item_size(engine_data->io_tensors[index].type);
    }

    char* get_memory(size_t index) const {
        return gpu::translate_address(addresses[index], get_byte_size(index), device,
                                      "tensor " + engine_data->io_tensors[index].name);
    }

    // Returns (name, type, shape, bytes) for each output, and for each debug tensor if `with_debug_tensors`.
    BackendResult compute(bool with_debug_tensors) const {
        gpu::translate_address(workspace, Engine::kActivationBytes, device, "the context's device memory");
        Value inputs;
        for (size_t i = 0; i < engine_data->input_count; ++i) {
            bool const on_host = engine_data->io_tensors[i].shape_tensor;
            Value data =
                on_host ? Value(shapes[addresses.size() + i]) : Value(std::string(get_memory(i), get_byte_size(i)));
            inputs.add(make_list(shapes[i], std::move(data)));
        }
        return call_backend("run_inference",
                            make_list(engine_data->backend_ref.id, std::move(inputs), with_debug_tensors));
    }

    // The kernel.
    void operator()() const {
        if (!gpu::may_call_python()) return;
        BackendResult const result = compute(false);
        if (!result) {
            // A GPU reports no error for, say, an out-of-range index: the outputs are undefined.
            fprintf(stderr, "fake: the outputs were left unwritten: %s\n", result.error.c_str());
            return;
        }
        for (size_t i = engine_data->input_count; i < addresses.size(); ++i) {
            std::string const& bytes = result.value[i - engine_data->input_count][3].bytes;
            if (bytes.size() != get_byte_size(i)) {
                abort_with_violation("the backend inferred a wrong size for " + engine_data->io_tensors[i].name);
            }
            bytes.copy(get_memory(i), bytes.size());
        }
    }
};

bool Context::check_cuda_status(int status) {
    if (status == 0) return true;
    std::string const reason = status == 400 ? "invalid resource handle" : "error " + to_string(status);
    return fail("Cuda Runtime (" + reason + ")", ErrorCode::kFAILED_EXECUTION);
}

std::optional<Launch> Context::prepare_launch() {
    auto shapes = engine_->check_current_device(this) ? infer_all_shapes() : std::nullopt;
    if (!shapes) return std::nullopt;
    if (!workspace_) return fail("the context has no device memory: call setDeviceMemory"), std::nullopt;
    Launch launch{engine_->engine_data, engine_->device, workspace_, std::move(*shapes)};
    for (size_t i = 0; i < io_tensors_.size(); ++i) {
        if (!bindings_[i].address && !bindings_[i].allocator) {
            return fail("Neither an address nor an allocator is set for tensor " + io_tensors_[i].name), std::nullopt;
        }
        launch.addresses.push_back(bindings_[i].address);
    }
    return launch;
}

// Returns an output's address. An output allocator overrides the bound address.
void* Context::resolve_output_address(size_t index, Shape const& shape, void* stream) {
    Binding& output = bindings_[index];
    if (!output.allocator) return output.address;
    char const* name = io_tensors_[index].name.c_str();
    uint64_t const size = std::max<int64_t>(get_volume(shape) * get_item_size(io_tensors_[index].type), 1);
    int const method =
        kLine == 8 ? slot::IOutputAllocator_reallocateOutput : slot::IOutputAllocator_reallocateOutputAsync;
    void* address = invoke_callback<void*>(output.allocator, method, name, output.address, size, uint64_t{256}, stream);
    if (!address || reinterpret_cast<uintptr_t>(address) % 256) {
        return fail(std::string("the output allocator gave no aligned memory for ") + name,
                    ErrorCode::kFAILED_ALLOCATION),
               nullptr;
    }
    Dims const dims(shape);
    invoke_callback(output.allocator, slot::IOutputAllocator_notifyShape, name, &dims);
    return address;
}

bool Context::run_async(Launch launch, void* stream) {
    for (size_t i = engine_->engine_data->input_count; i < io_tensors_.size(); ++i) {
        launch.addresses[i] = resolve_output_address(i, launch.shapes[i], stream);
        if (!launch.addresses[i]) return false;
    }
    return check_cuda_status(gpu::launch_kernel(stream, work_tracker_, std::move(launch)));
}

bool Context::upload(void* address, std::string const& bytes, std::string const& name, void* stream) {
    return check_cuda_status(gpu::launch_kernel(stream, work_tracker_, [=, device = engine_->device] {
        bytes.copy(gpu::translate_address(address, bytes.size(), device, "tensor " + name), bytes.size());
    }));
}

void Context::notify_debug_listener(Value const& tensor, void* stream) {
    std::string const &name = tensor[0].bytes, &bytes = tensor[3].bytes;
    bool const unfused = !engine_->debug_tensors.at(name) && get<bool>("UnfusedTensorsDebugState");
    void* const listener = get<void*>("DebugListener");
    if (!listener || !(enabled_debug_tensors_.count(name) || unfused)) return;
    DeviceMemory const memory(nullptr, bytes.size() + 1);
    if (!memory.address || !upload(memory.address, bytes, name, stream)) return;
    Dims const dims(tensor[2].shape());
    int32_t const on_device = 0, type = tensor[1].number;
    invoke_callback<bool>(listener, slot::IDebugListener_processDebugTensor, memory.address, on_device, type, &dims,
                    name.c_str(), stream);
}

// For runs whose results the host needs. The copies to the output buffers are still asynchronous.
bool Context::run_synchronously(Launch const& launch, void* stream) {
    if (!check_cuda_status(gpu::synchronize_stream(stream))) return false;
    if (void* allocator = get<void*>("TemporaryStorageAllocator"); allocator && engine_->synchronizes) {
        if (!DeviceMemory(allocator, 1024, stream).address) {
            return fail("out of memory for temporary storage", ErrorCode::kFAILED_ALLOCATION);
        }
    }
    BackendResult const result = launch.compute(get<void*>("DebugListener"));
    if (!result) return fail(result.error, ErrorCode::kFAILED_EXECUTION);
    size_t index = engine_->engine_data->input_count;
    for (Value const& tensor : result.value.items) {
        if (index == io_tensors_.size()) {
            notify_debug_listener(tensor, stream);
            continue;
        }
        if (io_tensors_[index].data_dependent) bindings_[index].actual_shape = tensor[2].shape();
        void* address = resolve_output_address(index++, tensor[2].shape(), stream);
        if (!address || !upload(address, tensor[3].bytes, tensor[0].bytes, stream)) return false;
    }
    return true;
}

bool Context::enqueueV3(void* stream) {
    gpu::add_to_counter("enqueues");
    for (char const* borrowed : {"Profiler", "DebugListener", "TemporaryStorageAllocator"}) {
        probe_borrowed(get<void*>(borrowed));
    }
    probe_borrowed(logger);
    auto launch = prepare_launch();
    if (!launch) return false;
    if (warmed_up_shapes_ != launch->shapes && gpu::invalidate_capture(stream)) {
        return fail("the first enqueue with new shapes cannot be captured", ErrorCode::kFAILED_EXECUTION);
    }
    warmed_up_shapes_ = launch->shapes;
    if (get<bool>("UnfusedTensorsDebugState") && !engine_->debug_tensors.empty() && !get<void*>("DebugListener")) {
        return fail("there are unfused tensors to report, and no listener");
    }
    bool const has_listener = get<void*>("DebugListener") && !engine_->debug_tensors.empty();
    if (!(engine_->synchronizes || has_listener ? run_synchronously(*launch, stream) : run_async(*launch, stream))) {
        return false;
    }
    if (void* consumed = get<void*>("InputConsumedEvent");
        consumed && !check_cuda_status(gpu::record_event(consumed, stream))) {
        return false;
    }
    if (!get<void*>("Profiler") || !get<bool>("EnqueueEmitsProfile")) return true;
    return check_cuda_status(gpu::synchronize_stream(stream)) && reportToProfiler();
}

bool Context::executeV2(void** addresses) {
    size_t const first = kLine == 8 && profile_ > 0 ? profile_ * io_tensors_.size() : 0;
    for (size_t i = 0; i < io_tensors_.size(); ++i) {
        if (!setTensorAddress(io_tensors_[i].name.c_str(), addresses[first + i])) return false;
    }
    return enqueueV3(nullptr) && check_cuda_status(gpu::synchronize_stream(nullptr));
}

bool Context::reportToProfiler() {
    if (!get<void*>("Profiler")) return fail("the context has no profiler");
    for (std::string const& layer : engine_->layer_names) {
        void* const profiler = get<void*>("Profiler");  // The callback may replace it.
        if (profiler) invoke_callback(profiler, slot::IProfiler_reportLayerTime, layer.c_str(), 0.01f);
    }
    return true;
}

}  // namespace trt
