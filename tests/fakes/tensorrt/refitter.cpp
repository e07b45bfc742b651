#include "refitter.hpp"

namespace trt {

constexpr int32_t kRefitFailed = 14;  // From nvonnxparser::ErrorCode.

Refitter::Refitter(Engine* engine, void* user_logger) : Root("IRefitter", user_logger) {
    set_parent(engine);
    BackendResult const result = call_backend("get_refittable_weights", make_list(engine->engine_data->backend_ref.id));
    for (Value const& fields : result.value.items) {
        prototypes_[fields[0].bytes] = {int32_t(fields[1].number), nullptr, fields[2].number};
    }
}

int32_t Refitter::getAllWeights(int32_t size, char const** names) {
    for (auto const& [name, prototype] : prototypes_) {
        if (size-- > 0) *names++ = name.c_str();
    }
    return prototypes_.size();
}

bool Refitter::setNamedWeightsWithLocation(StringArgument name, Weights weights, int32_t location) {
    if (!prototypes_.count(name)) return fail("there are no refittable weights named " + name);
    // Line 8 looks at the count only during the refit.
    if (weights.type != prototypes_[name].type || (kLine > 8 && weights.count != prototypes_[name].count)) {
        return fail("the type or count of " + name + " differs from the engine's");
    }
    new_weights_[name] = {weights, location};
    return true;
}

bool Refitter::refitCudaEngine() {
    auto* engine = static_cast<Engine*>(parent);
    if (!engine->check_current_device(this)) return false;
    Value replaced;
    for (auto const& [name, entry] : new_weights_) {
        auto const& [weights, location] = entry;
        if (weights.count != prototypes_[name].count) {
            return fail("Assertion newWeights.count() == original.count() failed.");
        }
        size_t const size = weights.count * get_item_size(weights.type);
        void const* values =
            location == kHost ? weights.values : gpu::translate_address(weights.values, size, engine->device, name);
        replaced.add(make_list(name, std::string(static_cast<char const*>(values), size)));
    }
    BackendResult result =
        call_backend("refit_engine", make_list(engine->engine_data->backend_ref.id, replaced, get_version()));
    if (!result) return fail(result.error);
    engine->plan = std::move(result.value.bytes);
    return true;
}

ParserRefitter::ParserRefitter(AbiObject* refitter, void* user_logger)
    : Object("IParserRefitter"), refitter_(refitter) {
    logger = user_logger;
}

bool ParserRefitter::refit(Value source, std::string const& path) {
    TypedUseGuard<Refitter> refitter(refitter_);
    BackendResult result = call_backend("get_initializers", make_list(std::move(source), path));
    if (!result) return record_error(result.error);
    initializers_ = std::move(result.value);
    for (Value const& fields : initializers_.items) {
        Weights const weights{int32_t(fields[1].number), fields[3].bytes.data(), fields[2].number};
        if (!refitter->setNamedWeights(fields[0].bytes.c_str(), weights)) {
            return record_error("cannot set " + fields[0].bytes);
        }
    }
    return true;
}

bool ParserRefitter::record_error(std::string const& reason) {
    clearErrors();
    error_ = new ParserError(this, make_list(kRefitFailed, reason, -1, std::string(), std::string()));
    return false;
}

}  // namespace trt
