// The functions that libnvinfer exports, and the vtables of all classes.
#include "builder.hpp"
#include "context.hpp"
#include "parser.hpp"
#include "refitter.hpp"
#include "registry.hpp"

namespace trt {

// Returns the public object for the `this` of a call through one of its three vtables.
static AbiObject* get_abi_object(void* self, int impl_offset) {
    size_t const offset =
        impl_offset ? offsetof(AbiObject, implementation_vtables) + (impl_offset - 1) * sizeof(void*) : 0;
    return reinterpret_cast<AbiObject*>(static_cast<char*>(self) - offset);
}

static void abort_on_unknown_slot() {
    abort_with_violation("a call went through a vtable slot that has no public method");
}

#include "vtables.inc"  // Generated from the ABI table.

static bool check_creation_arguments(void* logger, int32_t caller_version) {
    if (!logger) abort_with_violation("a builder, runtime or refitter needs a logger");
    if (caller_version / (kLine == 8 ? 1000 : 10000) != kMajor) {
        log(logger, Severity::kERROR, "The caller was made for TensorRT version " + to_string(caller_version));
        return false;
    }
    if (gpu::get_runtime_device() >= 0) return true;
    log(logger, Severity::kERROR, "CUDA initialization failure");
    return false;
}

EXPORT int32_t getInferLibVersion() {
    return kMajor * (kLine == 8 ? 1000 : 10000) + kMinor * 100 + kPatch;
}

#if FAKE_LINE > 8
EXPORT int32_t getInferLibMajorVersion() { return kMajor; }
EXPORT int32_t getInferLibMinorVersion() { return kMinor; }
EXPORT int32_t getInferLibPatchVersion() { return kPatch; }
EXPORT int32_t getInferLibBuildVersion() { return 0; }
#endif

EXPORT void* createInferBuilder_INTERNAL(void* logger, int32_t version) {
    if (!check_creation_arguments(logger, version)) return nullptr;
    std::string const architecture = kLine == 8 ? "" : "_sm90";
    std::string const resource = "libnvinfer_builder_resource" + architecture + ".so." + format_version();
    if (!locate_library(resource).empty()) return to_abi_value(new Builder(logger));
    return log(logger, Severity::kERROR, "Unable to load library: " + resource), nullptr;
}

EXPORT void* createInferRuntime_INTERNAL(void* logger, int32_t version) {
    return check_creation_arguments(logger, version) ? to_abi_value(new Runtime(logger)) : nullptr;
}

EXPORT void* createInferRefitter_INTERNAL(AbiObject* engine_object, void* logger, int32_t version) {
    TypedUseGuard<Engine> engine(engine_object, "createInferRefitter");
    if (!engine->get<bool>("isRefittable")) return engine->fail("the engine was not built with kREFIT"), nullptr;
    return check_creation_arguments(logger, version) ? to_abi_value(new Refitter(engine, logger)) : nullptr;
}

// libnvonnxparser forwards to this. Its name has the line in it so that lines can share a process.
EXPORT void* FAKE_CREATE_PARSER(AbiObject* network, void* logger) { return to_abi_value(new Parser(network, logger)); }

EXPORT void* FAKE_CREATE_PARSER_REFITTER(AbiObject* refitter, void* logger) {
    return to_abi_value(new ParserRefitter(refitter, logger));
}

EXPORT void* getPluginRegistry() {
    static AbiObject* const registry = to_abi_value(new Registry);
    return registry;
}

EXPORT void* getBuilderPluginRegistry(int32_t) { return getPluginRegistry(); }

void* Root::getPluginRegistry() { return trt::getPluginRegistry(); }

}  // namespace trt
