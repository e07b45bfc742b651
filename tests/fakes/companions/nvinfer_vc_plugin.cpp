// libnvinfer_vc_plugin, which has no plugins.
#include "../driver/bridge.hpp"

EXPORT void setLoggerFinder(void*) {}

EXPORT void** getCreators(int* count) {
    gpu::add_to_counter("vc_plugin_registrations");
    return *count = 0, nullptr;
}

EXPORT void** getPluginCreators(int* count) { return getCreators(count); }
