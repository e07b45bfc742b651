// Profiles, timing caches and builder configurations.
#include "builder.hpp"

namespace trt {

constexpr std::string_view kTimingCacheMagic = "\001fake timing cache:";  // A real one is not text either.

bool Profile::setDimensions(StringArgument name, int32_t selector, Dims const& dims) {
    if (!dims.is_valid() || std::ranges::any_of(dims.shape(), [](int64_t size) { return size < 0; })) {
        return fail("the profile's dimensions for " + name + " must not be negative: " + format_shape(dims.shape()));
    }
    shapes[{name, selector}] = dims.shape();
    return true;
}

Dims Profile::getDimensions(StringArgument name, int32_t selector) {
    return shapes.count({name, selector}) ? Dims(shapes[{name, selector}]) : Dims();
}

bool Profile::setShapeValues(StringArgument name, int32_t selector, int32_t* new_values, int32_t size) {
    if (!setShapeValuesV2(name, selector, Shape(new_values, new_values + size).data(), size)) return false;
    int32_inputs.insert(name);
    return true;
}

bool Profile::setShapeValuesV2(StringArgument name, int32_t selector, int64_t* new_values, int32_t size) {
    if (getNbShapeValues(name) >= 0 && getNbShapeValues(name) != size) {
        return fail("min, opt and max of " + name + " must have the same number of values");
    }
    values[{name, selector}].assign(new_values, new_values + size);
    int32_values_[{name, selector}].assign(new_values, new_values + size);
    int32_inputs.erase(name);
    return true;
}

int32_t* Profile::getShapeValues(StringArgument name, int32_t selector) {
    return values.count({name, selector}) && int32_inputs.count(name) ? int32_values_[{name, selector}].data()
                                                                      : nullptr;
}

int64_t* Profile::getShapeValuesV2(StringArgument name, int32_t selector) {
    return values.count({name, selector}) && !int32_inputs.count(name) ? values[{name, selector}].data() : nullptr;
}

int32_t Profile::getNbShapeValues(StringArgument name) {
    auto match = values.lower_bound({name, 0});
    return match != values.end() && match->first.first == name ? match->second.size() : -1;
}

bool Profile::isValid() {
    for (auto const* ranges : {&shapes, &values}) {
        for (auto const& [key, bound] : *ranges) {
            for (int32_t selector : {0, 1, 2}) {
                auto other = ranges->find({key.first, selector});
                if (other == ranges->end()) return false;
                if (selector > key.second && !std::ranges::equal(bound, other->second, std::less_equal())) return false;
            }
        }
    }
    return true;
}

HostMemory* TimingCache::serialize() { return new HostMemory(std::string(kTimingCacheMagic) + entries); }

Config::Config(Object* builder) : Object("IBuilderConfig", builder) {
    set_parent(builder);
    reset();
}

void Config::reset() {
    clear_properties();
    profiles.clear();
    plugin_libraries.clear();
    timing_cache = nullptr;
    set_flag(BuilderFlag::kTF32, true);
    set("AvgTimingIterations", 1);
    set("BuilderOptimizationLevel", 3);
    set("DLACore", -1);
    set("MaxAuxStreams", -1);
    set("MaxNbTactics", -1);
    set("MemoryPoolLimit:0", uint64_t{8} << 30);
}

int32_t Config::addOptimizationProfile(Profile* profile) {
    if (!profile || !profile->isValid()) {
        return fail("the profile is not valid: every input needs min <= opt <= max, all of one rank"), -1;
    }
    profiles.push_back(profile->abi_object);
    return profiles.size() - 1;
}

TimingCache* Config::createTimingCache(void* blob, uint64_t size) {
    std::string_view const saved(static_cast<char const*>(blob), size);
    if (size && !saved.starts_with(kTimingCacheMagic)) return fail("the timing cache's header is not valid"), nullptr;
    auto* cache = new TimingCache(this);
    if (size) cache->entries = saved.substr(kTimingCacheMagic.size());
    return cache;
}

}  // namespace trt
