// libnvinfer_plugin, which has no plugins.
#include "../driver/bridge.hpp"

EXPORT bool initLibNvInferPlugins(void*, char const*) {
    gpu::add_to_counter("plugin_initializations");
    return true;
}
