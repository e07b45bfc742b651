// Runtimes, engines and engine inspectors.
#pragma once

#include "backend.hpp"

namespace trt {

struct Context;
struct Inspector;

struct Range {
    Shape bounds[3];  // min, opt, max
    std::vector<int32_t> int32_bounds[3];
    bool contains(Shape const& value) const;
};

struct IoTensor {
    std::string name;
    int32_t type;
    Shape shape;
    bool input, shape_tensor, data_dependent;
    std::vector<Range> shapes, values;  // One for each profile.
    bool has_int32_values;                 // Set by setShapeValues, not by setShapeValuesV2.
};

// The part of an engine that queued work and graphs need.
struct EngineData {
    BackendRef backend_ref;
    std::vector<IoTensor> io_tensors;  // Inputs, then outputs.
    size_t input_count = 0;
};

// Only properties: a serialization config or a runtime config.
struct PropertyBag : Object {
    using Object::Object;
};

struct Engine : Object {
    static Engine* from_plan(Root* creator, std::string plan, bool host_code_allowed);
    explicit Engine(Root* creator) : Object("ICudaEngine", creator), allocator(creator->allocator) {}
    ~Engine() { probe_borrowed(logger); }

    static constexpr int64_t kActivationBytes = 4096;
    void* const allocator;
    int device;
    std::string plan;
    std::shared_ptr<EngineData> engine_data;
    std::unique_ptr<DeviceMemory> weights;
    std::vector<std::string> layer_names;
    std::map<std::string, bool> debug_tensors;  // True if marked by name, false if merely unfused.
    bool shares_profiles, synchronizes;
    Shape plan_version;

    std::mutex mutex;  // For the next two, which contexts on any thread use.
    std::set<int32_t> used_profiles;
    std::map<std::vector<Shape>, std::vector<Shape>> shape_cache;

    // Returns the index of an I/O tensor. For an unknown name, reports an error on `caller` and returns -1.
    int find_index(std::string const& name, Object* caller);
    bool check_current_device(Object* caller);
    // Whether the runtime in a version-compatible plan has a method that TensorRT 10.`minor` added.
    bool has_method_since(int minor, Object* caller);

    int32_t getNbIOTensors() { return engine_data->io_tensors.size(); }
    char const* getIOTensorName(int32_t index);
    int32_t getNbLayers() { return layer_names.size(); }
    int32_t getNbOptimizationProfiles() { return get<int32_t>("NbOptimizationProfiles"); }
    Dims getTensorShape(StringArgument name) {
        return find_io_tensor(name) ? Dims(find_io_tensor(name)->shape) : Dims();
    }
    int32_t getTensorDataType(StringArgument name) {
        return find_io_tensor(name) ? find_io_tensor(name)->type : DataType::kFLOAT;
    }
    bool isShapeInferenceIO(StringArgument name) { return find_io_tensor(name) && find_io_tensor(name)->shape_tensor; }
    int32_t getTensorLocation(StringArgument name) { return isShapeInferenceIO(name); }
    int32_t getTensorIOMode(StringArgument name);
    int32_t getTensorBytesPerComponent(StringArgument name) {
        return find_io_tensor(name) ? get_item_size(find_io_tensor(name)->type) : 0;
    }
    int32_t getTensorComponentsPerElement(StringArgument name) { return find_io_tensor(name) ? 1 : 0; }
    int32_t getTensorFormat(StringArgument name) { return find_io_tensor(name), 0; }
    char const* getTensorFormatDesc(StringArgument name) {
        return find_io_tensor(name) ? "Row major linear format (kLINEAR)" : nullptr;
    }
    int32_t getTensorVectorizedDim(StringArgument name) { return find_io_tensor(name), -1; }
    int32_t getTensorBytesPerComponentV2(StringArgument name, int32_t) { return getTensorBytesPerComponent(name); }
    int32_t getTensorComponentsPerElementV2(StringArgument name, int32_t) {
        return getTensorComponentsPerElement(name);
    }
    int32_t getTensorFormatV2(StringArgument name, int32_t) { return getTensorFormat(name); }
    char const* getTensorFormatDescV2(StringArgument name, int32_t) { return getTensorFormatDesc(name); }
    int32_t getTensorVectorizedDimV2(StringArgument name, int32_t) { return getTensorVectorizedDim(name); }
    char const* getAliasedInputTensor(StringArgument) { return nullptr; }
    bool isDebugTensor(StringArgument name) { return debug_tensors.count(name) && debug_tensors.at(name); }

    Dims getProfileShape(StringArgument name, int32_t profile, int32_t selector);
    int32_t* getProfileTensorValues(StringArgument name, int32_t profile, int32_t selector);
    int64_t* getProfileTensorValuesV2(StringArgument name, int32_t profile, int32_t selector);
    // Line 8 has the values of a shape tensor only by binding index, which comes first whatever the header says.
    int32_t getNbBindings() { return getNbIOTensors() * getNbOptimizationProfiles(); }
    int32_t getBindingIndex(StringArgument name) { return find_index(name, this); }
    int32_t* getProfileShapeValues(int32_t binding, int32_t profile, int32_t selector) {
        return getProfileTensorValues(getIOTensorName(binding % getNbIOTensors()), profile, selector);
    }

    int64_t getDeviceMemorySize() { return kActivationBytes; }
    int64_t getDeviceMemorySizeV2() { return has_method_since(1, this) ? kActivationBytes : 0; }
    int64_t getDeviceMemorySizeForProfile(int32_t) { return kActivationBytes; }
    int64_t getDeviceMemorySizeForProfileV2(int32_t) { return getDeviceMemorySizeV2(); }
    int64_t getEngineStat(int32_t statistic) { return statistic == 0 ? plan.size() : 0; }

    HostMemory* serialize() { return new HostMemory(plan); }
    HostMemory* serializeWithConfig(PropertyBag*) { return serialize(); }
    PropertyBag* createSerializationConfig() { return new PropertyBag("ISerializationConfig", this); }
    PropertyBag* createRuntimeConfig() {
        return has_method_since(11, this) ? new PropertyBag("IRuntimeConfig", this) : nullptr;
    }
    Inspector* createEngineInspector();
    Context* createExecutionContext(int32_t strategy = 0);
    Context* createExecutionContextWithoutDeviceMemory();
    Context* createExecutionContextWithRuntimeConfig(PropertyBag* config);

private:
    IoTensor* find_io_tensor(std::string const& name);
    Range* find_range(std::string const& name, int32_t profile, int32_t selector, bool is_value_range);
};

struct Runtime : Root {
    explicit Runtime(void* user_logger) : Root("IRuntime", user_logger) {}
    Engine* deserializeCudaEngine(void* plan, uint64_t size, void* plugin_factory = nullptr);
    Engine* deserializeCudaEngineV2(void* reader);
};

struct Inspector : Object {
    explicit Inspector(Engine* engine) : Object("IEngineInspector", engine) { set_parent(engine); }

    bool setExecutionContext(Context* context);
    AbiObject* getExecutionContext() { return context_; }
    char const* getLayerInformation(int32_t layer, int32_t format);
    char const* getEngineInformation(int32_t format) { return create_report(-1, format); }

private:
    char const* create_report(int32_t layer, int32_t format);
    AbiObject* context_ = nullptr;
};

// The version that the library reports and stamps on plans.
inline Shape get_version() { return {kMajor, kMinor, kPatch, 0}; }

}  // namespace trt
