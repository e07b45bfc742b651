// Refitting by name, from arrays or from an ONNX model.
#pragma once

#include "engine.hpp"
#include "parser.hpp"

namespace trt {

// The refittable weights are the model's initializers. As in TensorRT, new ones are read only by the refit itself.
struct Refitter : Root {
    Refitter(Engine* engine, void* user_logger);

    int32_t getAll(int32_t, char const**, void*) { return 0; }
    int32_t getMissing(int32_t, char const**, void*) { return 0; }
    int32_t getAllWeights(int32_t size, char const** names);
    int32_t getMissingWeights(int32_t, char const**) { return 0; }
    bool setNamedWeights(StringArgument name, Weights weights) {
        return setNamedWeightsWithLocation(name, weights, kHost);
    }
    bool setNamedWeightsWithLocation(StringArgument name, Weights weights, int32_t location);
    bool unsetNamedWeights(StringArgument name) { return new_weights_.erase(name); }
    Weights getNamedWeights(StringArgument name) {
        return new_weights_.count(name) ? new_weights_[name].first : Weights{};
    }
    int32_t getWeightsLocation(StringArgument name) {
        return new_weights_.count(name) ? new_weights_[name].second : kHost;
    }
    Weights getWeightsPrototype(StringArgument name) {
        return prototypes_.count(name) ? prototypes_[name] : Weights{0, 0, -1};
    }
    bool refitCudaEngine();
    bool refitCudaEngineAsync(void* stream) { return gpu::synchronize_stream(stream) == 0 && refitCudaEngine(); }

private:
    static constexpr int32_t kHost = 1;
    std::map<std::string, Weights> prototypes_;
    std::map<std::string, std::pair<Weights, int32_t>> new_weights_;
};

struct ParserRefitter : Object {
    ParserRefitter(AbiObject* refitter, void* user_logger);
    ~ParserRefitter() { clearErrors(); }

    bool refitFromBytes(void* model, uint64_t size, StringArgument path) {
        return refit(make_list(std::string(static_cast<char const*>(model), size)), path);
    }
    bool refitFromFile(StringArgument path) { return refit(make_list(), path); }
    int32_t getNbErrors() { return error_ != nullptr; }
    ParserError* getError(int32_t) { return error_; }
    void clearErrors() { delete std::exchange(error_, nullptr); }

private:
    bool refit(Value source, std::string const& path);
    bool record_error(std::string const& reason);
    AbiObject* const refitter_;
    Value initializers_;
    ParserError* error_ = nullptr;
};

}  // namespace trt
