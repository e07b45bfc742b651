#include "builder.hpp"

#include <unistd.h>

namespace trt {

constexpr int32_t kBuildSteps = 4;
constexpr uint64_t kWorkspaceBytes = 1 << 16;

Builder::Builder(void* user_logger) : Root("IBuilder", user_logger) {
    is_single_threaded = true;
    for (char const* feature : {"platformHasFastFp16", "platformHasFastInt8", "platformHasTf32"}) set(feature, true);
    set("MaxDLABatchSize", 4096);
    reset();
}

Builder::~Builder() {
    for (Profile* profile : profiles_) delete profile;
}

void Builder::reset() {
    set("MaxBatchSize", 1);
    set("MaxThreads", 1);
}

Network* Builder::createNetworkV2(uint32_t flags) {
    if (flags >> kNetworkFlagBits) return fail("unknown network creation flags: " + to_string(flags)), nullptr;
    return new Network(this, flags);
}

static Value describe_ranges(std::map<Profile::Key, Shape> const& ranges) {
    Value descriptions;
    for (auto const& [key, bound] : ranges) descriptions.add(make_list(key.first, bound));
    return descriptions;
}

std::optional<std::string> Builder::make_plan(Network* network, Config* config) {
    if (!network || !config) abort_with_violation("a build needs a network and a config");
    if (network->parent != this) return fail("the network was made by another builder"), std::nullopt;
    if (network->parser && !network->parser->object) {
        abort_with_violation("a network was built after its parser was destroyed");
    }
    UseGuard const parser_use(network->parser);
    if (network->is_strongly_typed() &&
        (config->get_flag(BuilderFlag::kFP16) || config->get_flag(BuilderFlag::kBF16))) {
        return fail("precision flags cannot be used with a strongly typed network"), std::nullopt;
    }
    Value profiles;
    for (AbiObject* abi_object : config->profiles) {
        TypedUseGuard<Profile> profile(abi_object);
        Value int32_inputs;
        for (std::string const& name : profile->int32_inputs) int32_inputs.add(name);
        profiles.add(make_list(describe_ranges(profile->shapes), describe_ranges(profile->values), int32_inputs));
    }
    bool const shares_profiles = kLine > 8 || config->get<bool>("PreviewFeature:" + to_string(kProfileSharing));
    bool const host_code =
        config->get_flag(BuilderFlag::kVERSION_COMPATIBLE) && !config->get_flag(BuilderFlag::kEXCLUDE_LEAN_RUNTIME);
    std::string const lean_runtime = "libnvinfer_lean.so." + (kLine == 8 ? format_version() : to_string(kMajor));
    if (host_code && access(locate_library(lean_runtime).c_str(), R_OK)) {
        return fail("Unable to load library: " + lean_runtime), std::nullopt;
    }
    bool has_vc_plugins = false;
    for (std::string const& path : config->plugin_libraries) {
        if (access(path.c_str(), R_OK)) return fail("cannot read the plugin library " + path), std::nullopt;
        has_vc_plugins |= path.find("libnvinfer_vc_plugin") != path.npos;
    }
    Value const settings = make_list(std::string(network->get_text("Name")), shares_profiles,
                                     config->get_flag(BuilderFlag::kREFIT), config->get<int32_t>("ProfilingVerbosity"),
                                     host_code, config->get<int32_t>("HardwareCompatibilityLevel"), has_vc_plugins);
    BackendResult result =
        call_backend("build_plan", make_list(network->describe_for_build(), profiles, settings, get_version()));
    if (!result) return fail(result.error, ErrorCode::kINVALID_CONFIG), std::nullopt;
    return std::move(result.value.bytes);
}

// Runs `body` as a build phase, passing it a function that reports steps. Returns false on failure or cancellation.
template <class Body>
static bool run_phase(void* monitor, char const* name, char const* parent, int32_t steps, Body body) {
    if (monitor) invoke_callback(monitor, slot::IProgressMonitor_phaseStart, name, parent, steps);
    bool const finished = body([&](int32_t step) {
        return !monitor || invoke_callback<bool>(monitor, slot::IProgressMonitor_stepComplete, name, step);
    });
    if (monitor) invoke_callback(monitor, slot::IProgressMonitor_phaseFinish, name);
    return finished;
}

std::optional<std::string> Builder::build(Network* network, Config* config) {
    gpu::add_to_counter("builds");
    log(logger, Severity::kINFO, "Building an engine");
    std::optional<std::string> plan = make_plan(network, config);
    if (!plan) return plan;
    TypedUseGuard<TimingCache> cache(config->timing_cache);
    if (gpu::get_runtime_device() < 0) return fail("CUDA initialization failure"), std::nullopt;
    if (!calibrate(network, config)) return std::nullopt;
    run_algorithm_selector(this, config->get<void*>("AlgorithmSelector"));
    DeviceMemory const workspace(allocator, kWorkspaceBytes);
    if (!workspace.address) return fail("out of memory for tactics", ErrorCode::kFAILED_ALLOCATION), std::nullopt;

    void* const monitor = config->get<void*>("ProgressMonitor");
    auto time_tactics = [&](auto step_complete) {
        for (int32_t step = 0; step < kBuildSteps; ++step) {
            // The GIL is left as the caller has it: holding it here deadlocks with the real library too.
            std::thread([&] { log(logger, Severity::kVERBOSE, "Timed a tactic on a worker thread"); }).join();
            std::this_thread::sleep_for(gpu::get_build_step_delay());
            if (!step_complete(step)) return false;
        }
        return true;
    };
    auto run_build = [&](auto step_complete) {
        return run_phase(monitor, "Timing tactics", "Building engine", kBuildSteps, time_tactics) && step_complete(0);
    };
    if (!run_phase(monitor, "Building engine", nullptr, 1, run_build)) {
        return fail("the build was cancelled by the progress monitor", ErrorCode::kUNSPECIFIED_ERROR), std::nullopt;
    }
    if (config->timing_cache) cache->entries += '+';
    log(logger, Severity::kINFO, "Engine generation completed");
    return plan;
}

HostMemory* Builder::buildSerializedNetwork(Network* network, Config* config) {
    auto plan = build(network, config);
    return plan ? new HostMemory(std::move(*plan)) : nullptr;
}

HostMemory* Builder::buildSerializedNetworkWithKernelText(Network* network, Config* config, void** kernel_text) {
    HostMemory* plan = buildSerializedNetwork(network, config);
    if (plan) *kernel_text = (new HostMemory("// The fake has no kernels.\n"))->abi_object;
    return plan;
}

bool Builder::buildSerializedNetworkToStream(Network* network, Config* config, void* writer) {
    auto const plan = build(network, config);
    if (!plan) return false;
    int64_t const size = plan->size();
    return invoke_callback<int64_t>(writer, slot::IStreamWriter_write, plan->data(), size) == size ||
           fail("the stream writer did not take the whole plan");
}

Engine* Builder::buildEngineWithConfig(Network* network, Config* config) {
    auto plan = build(network, config);
    return plan ? Engine::from_plan(this, std::move(*plan), true) : nullptr;
}

}  // namespace trt
