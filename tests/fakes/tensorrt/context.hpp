// Execution contexts.
#pragma once

#include "engine.hpp"

namespace trt {

constexpr int32_t kUserManaged = 2;  // ExecutionContextAllocationStrategy, which line 8 lacks.

struct Launch;

struct Context : Object {
    Context(Engine* engine, std::unique_ptr<DeviceMemory> activations);
    ~Context();

    Value get_input_shapes();

    Engine* getEngine() { return engine_; }
    int32_t getOptimizationProfile() { return profile_; }
    bool setOptimizationProfile(int32_t profile);
    bool setOptimizationProfileAsync(int32_t profile, void*) { return setOptimizationProfile(profile); }

    bool setInputShape(StringArgument name, Dims const& dims);
    Dims getTensorShape(StringArgument name);
    Dims getTensorStrides(StringArgument name);
    int64_t getMaxOutputSize(StringArgument name);
    int32_t inferShapes(int32_t capacity, char const** missing_names);
    bool allInputDimensionsSpecified();
    bool allInputShapesSpecified() { return find_unspecified_inputs().empty(); }

    bool setTensorAddress(StringArgument name, void* address);
    bool setInputTensorAddress(StringArgument name, void* address) {
        return check_io_mode(name, true) && setTensorAddress(name, address);
    }
    bool setOutputTensorAddress(StringArgument name, void* address) {
        return check_io_mode(name, false) && setTensorAddress(name, address);
    }
    void* getTensorAddress(StringArgument name) { return find_binding(name) ? find_binding(name)->address : nullptr; }
    void* getOutputTensorAddress(StringArgument name) {
        return check_io_mode(name, false) ? getTensorAddress(name) : nullptr;
    }
    bool setOutputAllocator(StringArgument name, void* allocator);
    void* getOutputAllocator(StringArgument name) {
        return check_io_mode(name, false) ? find_binding(name)->allocator : nullptr;
    }

    void setDeviceMemory(void* address) { workspace_ = address; }
    void setDeviceMemoryV2(void* address, int64_t size);
    uint64_t updateDeviceMemorySizeForShapes() {
        return engine_->has_method_since(0, this) ? Engine::kActivationBytes : 0;
    }
    void setAuxStreams(void**, int32_t) {}

    bool setTensorDebugState(StringArgument name, bool enabled);
    bool getDebugState(StringArgument name) { return enabled_debug_tensors_.count(name); }
    bool setAllTensorsDebugState(bool enabled);
    bool reportToProfiler();

    bool enqueueV3(void* stream);
    bool executeV2(void** addresses);

private:
    struct Binding {
        Shape shape;
        void* address = nullptr;
        void* allocator = nullptr;
        std::optional<Shape> actual_shape;  // Of a data-dependent output, after a run.
    };

    Binding* find_binding(std::string const& name);
    bool check_io_mode(std::string const& name, bool input);
    bool check_has_profile();
    std::vector<char const*> find_unspecified_inputs();
    Shape read_host_values(size_t index);
    std::optional<std::vector<Shape>> infer_all_shapes();
    std::optional<Launch> prepare_launch();
    void* resolve_output_address(size_t index, Shape const& shape, void* stream);
    bool run_async(Launch launch, void* stream);
    bool run_synchronously(Launch const& launch, void* stream);
    bool upload(void* address, std::string const& bytes, std::string const& name, void* stream);
    void notify_debug_listener(Value const& tensor, void* stream);
    bool check_cuda_status(int status);

    Engine* const engine_;
    std::vector<IoTensor> const& io_tensors_;
    std::vector<Binding> bindings_;
    std::unique_ptr<DeviceMemory> activations_;
    void* workspace_;
    int32_t profile_ = -1;
    std::set<std::string> enabled_debug_tensors_;
    std::optional<std::vector<Shape>> warmed_up_shapes_;
    std::shared_ptr<gpu::WorkTracker> work_tracker_ = std::make_shared<gpu::WorkTracker>();
};

}  // namespace trt
