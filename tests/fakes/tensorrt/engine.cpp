#include "engine.hpp"

#include "context.hpp"

namespace trt {

bool Range::contains(Shape const& value) const {
    return std::ranges::equal(bounds[0], value, std::less_equal()) &&
           std::ranges::equal(value, bounds[2], std::less_equal());
}

static std::vector<Range> read_ranges(Value const& profiles) {
    std::vector<Range> ranges;
    for (Value const& profile : profiles.items) {
        Range& range = ranges.emplace_back();
        for (int selector : {0, 1, 2}) {
            range.bounds[selector] = profile[selector].shape();
            range.int32_bounds[selector].assign(range.bounds[selector].begin(), range.bounds[selector].end());
        }
    }
    return ranges;
}

// `fields` is the result of `load_plan` in backend/calls.py.
Engine* Engine::from_plan(Root* creator, std::string plan, bool host_code_allowed) {
    int const device = gpu::get_runtime_device();
    if (device < 0) return creator->fail("CUDA initialization failure"), nullptr;
    BackendResult const result = call_backend("load_plan", make_list(plan, get_version(), host_code_allowed));
    if (!result) return creator->fail(result.error), nullptr;
    Value const &fields = result.value, &settings = fields[4];

    auto engine = std::make_unique<Engine>(creator);
    engine->device = device;
    engine->engine_data.reset(new EngineData{{fields[0].number}});
    for (Value const& io_tensor : fields[1].items) {
        engine->engine_data->io_tensors.push_back(
            {io_tensor[0].bytes, int32_t(io_tensor[1].number), io_tensor[2].shape(), io_tensor[3].number != 0,
             io_tensor[4].number != 0, io_tensor[5].number != 0, read_ranges(io_tensor[6]), read_ranges(io_tensor[7]),
             io_tensor[8].number != 0});
        engine->engine_data->input_count += io_tensor[3].number;
    }
    for (Value const& name : fields[2].items) engine->layer_names.push_back(name.bytes);
    for (Value const& debug_tensor : fields[3].items) {
        engine->debug_tensors[debug_tensor[0].bytes] = debug_tensor[1].number;
    }
    engine->store_property("Name", settings[0].bytes);
    engine->shares_profiles = settings[1].number;
    engine->set("isRefittable", settings[2].number != 0);
    engine->set<int32_t>("ProfilingVerbosity", settings[3].number);
    engine->set<int32_t>("HardwareCompatibilityLevel", settings[4].number);
    engine->set<int32_t>("NbOptimizationProfiles", fields[5].number);
    engine->synchronizes = fields[6].number;
    engine->plan_version = fields[7].shape();
    for (char const* name : {"EngineCapability", "NbAuxStreams", "TacticSources",
                             "hasImplicitBatchDimension", "StreamableWeightsSize", "WeightStreamingAutomaticBudget",
                             "WeightStreamingScratchMemorySize"}) {
        engine->set(name, 0);
    }
    engine->weights = std::make_unique<DeviceMemory>(creator->allocator, plan.size());
    if (!engine->weights->address) {
        return creator->fail("out of memory for the engine's weights", ErrorCode::kFAILED_ALLOCATION), nullptr;
    }
    log(creator->logger, Severity::kINFO, "Loaded engine size: " + to_string(plan.size() >> 20) + " MiB");
    engine->plan = std::move(plan);
    engine->set_parent(creator);
    return engine.release();
}

Engine* Runtime::deserializeCudaEngine(void* plan, uint64_t size, void*) {
    if (!plan || !size) return fail("cannot deserialize an empty memory buffer"), nullptr;
    std::string bytes(static_cast<char const*>(plan), size);
    return Engine::from_plan(this, std::move(bytes), get<bool>("EngineHostCodeAllowed"));
}

// Like TensorRT, it reads the header, seeks to the start, and reads part of the plan directly into device memory.
Engine* Runtime::deserializeCudaEngineV2(void* reader) {
    auto read = [&](void* to, int64_t size) {
        return invoke_callback<int64_t>(reader, slot::IStreamReaderV2_read, to, size, nullptr) == size;
    };
    uint64_t header[3];  // The last is the plan's length.
    if (!read(header, sizeof header) || memcmp(header, "ftrt", 4) || header[2] >> 31) {
        return fail("Serialization assertion failed: Magic tag does not match"), nullptr;
    }
    if (!invoke_callback<bool>(reader, slot::IStreamReaderV2_seek, int64_t{0}, 0)) return fail("cannot seek"), nullptr;
    std::string plan(header[2] / 2, 0);
    int64_t const rest = header[2] - plan.size();
    DeviceMemory const weights(allocator, rest);
    if (!weights.address || !read(plan.data(), plan.size()) || !read(weights.address, rest)) {
        return fail("the stream ended before the plan did"), nullptr;
    }
    plan.append(gpu::translate_address(weights.address, rest, gpu::get_runtime_device(), "the plan's weights"), rest);
    return Engine::from_plan(this, std::move(plan), get<bool>("EngineHostCodeAllowed"));
}

static int find_tensor_index(EngineData const& engine_data, std::string const& name) {
    auto match = std::ranges::find(engine_data.io_tensors, name, &IoTensor::name);
    return match == engine_data.io_tensors.end() ? -1 : match - engine_data.io_tensors.begin();
}

int Engine::find_index(std::string const& name, Object* caller) {
    int const index = find_tensor_index(*engine_data, name);
    if (index < 0) caller->fail("Given invalid tensor name: " + name);
    return index;
}

IoTensor* Engine::find_io_tensor(std::string const& name) {
    int const index = find_index(name, this);
    return index < 0 ? nullptr : &engine_data->io_tensors[index];
}

bool Engine::check_current_device(Object* caller) {
    int const current = gpu::get_runtime_device();
    return current == device || caller->fail("Cuda Runtime (invalid resource handle): the engine is on device " +
                                                to_string(device) + ", not " + to_string(current),
                                            ErrorCode::kFAILED_EXECUTION);
}

// TensorRT rejects such a call for a plan of line 8, and forwards it to a plan of line 10 without a check.
bool Engine::has_method_since(int minor, Object* caller) {
    if (kLine == 8 || plan_version >= Shape{10, minor}) return true;
    if (plan_version[0] == 10) {
        abort_with_violation("a call went past the end of a vtable of the plan's embedded runtime");
    }
    return caller->fail(minor == 1 ? "this method is only supported from TensorRT 10.1 onwards."
                                  : "Not supported for engine created before TensorRT 10." + to_string(minor));
}

char const* Engine::getIOTensorName(int32_t index) {
    if (index < 0 || index >= getNbIOTensors()) return fail("no I/O tensor has index " + to_string(index)), nullptr;
    return engine_data->io_tensors[index].name.c_str();
}

int32_t Engine::getTensorIOMode(StringArgument name) {
    int const index = find_tensor_index(*engine_data, name);
    if (index < 0) return TensorIOMode::kNONE;
    return engine_data->io_tensors[index].input ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
}

Range* Engine::find_range(std::string const& name, int32_t profile, int32_t selector, bool is_value_range) {
    IoTensor* match = find_io_tensor(name);
    if (!match) return nullptr;
    auto& ranges = is_value_range ? match->values : match->shapes;
    if (profile < 0 || profile >= std::ssize(ranges) || selector < 0 || selector > 2) {
        return fail(name + " has no such range in profile " + to_string(profile)), nullptr;
    }
    return &ranges[profile];
}

Dims Engine::getProfileShape(StringArgument name, int32_t profile, int32_t selector) {
    Range* match = find_range(name, profile, selector, false);
    return match ? Dims(match->bounds[selector]) : Dims();
}

int32_t* Engine::getProfileTensorValues(StringArgument name, int32_t profile, int32_t selector) {
    Range* match = has_method_since(0, this) ? find_range(name, profile, selector, true) : nullptr;
    return match && find_io_tensor(name)->has_int32_values ? match->int32_bounds[selector].data() : nullptr;
}

int64_t* Engine::getProfileTensorValuesV2(StringArgument name, int32_t profile, int32_t selector) {
    Range* match = has_method_since(11, this) ? find_range(name, profile, selector, true) : nullptr;
    return match && !find_io_tensor(name)->has_int32_values ? match->bounds[selector].data() : nullptr;
}

Inspector* Engine::createEngineInspector() { return new Inspector(this); }

Context* Engine::createExecutionContext(int32_t strategy) {
    if (!check_current_device(this)) return nullptr;
    std::unique_ptr<DeviceMemory> activations;
    if (strategy != kUserManaged) {
        activations = std::make_unique<DeviceMemory>(allocator, kActivationBytes);
        if (!activations->address) return fail("out of memory for a context", ErrorCode::kFAILED_ALLOCATION), nullptr;
    }
    return new Context(this, std::move(activations));
}

Context* Engine::createExecutionContextWithoutDeviceMemory() { return createExecutionContext(kUserManaged); }

Context* Engine::createExecutionContextWithRuntimeConfig(PropertyBag* config) {
    return createExecutionContext(config ? config->get<int32_t>("ExecutionContextAllocationStrategy") : 0);
}

bool Inspector::setExecutionContext(Context* context) {
    if (context && context->parent != parent) return fail("the context was made from another engine");
    context_ = context ? context->abi_object : nullptr;
    return true;
}

char const* Inspector::getLayerInformation(int32_t layer, int32_t format) {
    if (layer < 0 || layer >= static_cast<Engine*>(parent)->getNbLayers()) {
        return fail("no layer has index " + to_string(layer)), nullptr;
    }
    return create_report(layer, format);
}

char const* Inspector::create_report(int32_t layer, int32_t format) {
    static thread_local std::string last_report;
    TypedUseGuard<Context> context(context_);
    Value shapes;
    if (context_ && context->allInputDimensionsSpecified()) shapes = context->get_input_shapes();
    int64_t const engine_data = static_cast<Engine*>(parent)->engine_data->backend_ref.id;
    BackendResult const result = call_backend("inspect_engine", make_list(engine_data, layer, format, shapes, kLine));
    if (!result) return fail(result.error), nullptr;
    last_report = result.value.bytes;
    return last_report.c_str();
}

}  // namespace trt
