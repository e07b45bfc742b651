// The builder, its config, optimization profiles and timing caches.
#pragma once

#include "algorithms.hpp"
#include "engine.hpp"
#include "network.hpp"

namespace trt {

struct Profile : Object {
    explicit Profile(Object* builder) : Object("IOptimizationProfile", builder) { owner = builder; }

    using Key = std::pair<std::string, int32_t>;  // An input, and one of min, opt and max.
    std::map<Key, Shape> shapes, values;
    std::set<std::string> int32_inputs;  // Inputs set by setShapeValues, not by setShapeValuesV2.

    bool setDimensions(StringArgument name, int32_t selector, Dims const& dims);
    Dims getDimensions(StringArgument name, int32_t selector);
    bool setShapeValues(StringArgument name, int32_t selector, int32_t* new_values, int32_t size);
    bool setShapeValuesV2(StringArgument name, int32_t selector, int64_t* new_values, int32_t size);
    int32_t* getShapeValues(StringArgument name, int32_t selector);
    int64_t* getShapeValuesV2(StringArgument name, int32_t selector);
    int32_t getNbShapeValues(StringArgument name);
    bool isValid();

private:
    std::map<Key, std::vector<int32_t>> int32_values_;
};

struct TimingCache : Object {
    explicit TimingCache(Object* config) : Object("ITimingCache", config) {}

    std::string entries;  // One byte for each build that used the cache.

    HostMemory* serialize();
    bool combine(TimingCache* other, bool) { return entries += other->entries, true; }
    bool reset() { return entries.clear(), true; }
};

struct Config : Object {
    explicit Config(Object* builder);

    std::vector<AbiObject*> profiles;
    std::vector<std::string> plugin_libraries;
    AbiObject* timing_cache = nullptr;

    void reset();
    int32_t addOptimizationProfile(Profile* profile);
    int32_t getNbOptimizationProfiles() { return profiles.size(); }
    TimingCache* createTimingCache(void* blob, uint64_t size);
    bool setTimingCache(TimingCache* cache, bool) { return timing_cache = cache->abi_object, true; }
    AbiObject* getTimingCache() { return timing_cache; }
    bool canRunOnDLA(Layer*) { return false; }
    void setPluginsToSerialize(char const** paths, int32_t count) { plugin_libraries.assign(paths, paths + count); }
    int32_t getNbPluginsToSerialize() { return plugin_libraries.size(); }
    char const* getPluginToSerialize(int32_t index) { return plugin_libraries.at(index).c_str(); }
};

struct Builder : Root {
    explicit Builder(void* user_logger);
    ~Builder();

    void reset();
    Config* createBuilderConfig() { return new Config(this); }
    Network* createNetworkV2(uint32_t flags);
    Profile* createOptimizationProfile() { return profiles_.emplace_back(new Profile(this)); }
    bool isNetworkSupported(Network* network, Config* config) { return make_plan(network, config).has_value(); }
    HostMemory* buildSerializedNetwork(Network* network, Config* config);
    HostMemory* buildSerializedNetworkWithKernelText(Network* network, Config* config, void** kernel_text);
    bool buildSerializedNetworkToStream(Network* network, Config* config, void* writer);
    Engine* buildEngineWithConfig(Network* network, Config* config);

private:
    std::optional<std::string> make_plan(Network* network, Config* config);
    std::optional<std::string> build(Network* network, Config* config);
    bool calibrate(Network* network, Config* config);
    std::vector<Profile*> profiles_;
};

}  // namespace trt
