// libnvinfer_lean. The builder opens it to embed it in a plan, and it runs nothing.
#include "../driver/bridge.hpp"

EXPORT int getInferLibVersion() { return FAKE_VERSION; }
