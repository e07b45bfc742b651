// The objects passed to an algorithm selector: one layer that copies a float tensor, and three kernels for it.
#pragma once

#include "object.hpp"

namespace trt {

struct AlgorithmVariant : Object {
    AlgorithmVariant(Object* creator, int64_t tactic) : Object("IAlgorithmVariant", creator), tactic(tactic) {}
    int64_t const tactic;
    int64_t getImplementation() { return 7; }
    int64_t getTactic() { return tactic; }
};

struct AlgorithmIOInfo : Object {
    explicit AlgorithmIOInfo(Object* creator) : Object("IAlgorithmIOInfo", creator) {}
    int32_t getDataType() { return DataType::kFLOAT; }
    Dims getStrides() { return Shape{4, 1}; }
    int64_t getVectorizedDim() { return -1; }
    int64_t getComponentsPerElement() { return 1; }
};

struct Algorithm : Object {
    Algorithm(Object* creator, int64_t tactic)
        : Object("IAlgorithm", creator), variant(creator, tactic), layout(creator) {}
    AlgorithmVariant variant;
    AlgorithmIOInfo layout;
    AlgorithmVariant* getAlgorithmVariant() { return &variant; }
    AlgorithmIOInfo* getAlgorithmIOInfoByIndex(int32_t index) { return index < 2 ? &layout : nullptr; }
    float getTimingMSec() { return 0.5; }
    uint64_t getWorkspaceSize() { return 0; }
};

struct AlgorithmContext : Object {
    explicit AlgorithmContext(Object* creator) : Object("IAlgorithmContext", creator) {}
    char const* getName() { return "copy"; }
    Dims getDimensions(int32_t, int32_t selector) { return Shape{selector + 1, 4}; }
    int32_t getNbInputs() { return 1; }
    int32_t getNbOutputs() { return 1; }
};

// Selects the first kernel that the selector allows. All of these objects are destroyed on return.
inline void run_algorithm_selector(Object* builder, void* selector) {
    if (!selector) return;
    AlgorithmContext context(builder);
    Algorithm kernels[] = {{builder, 10}, {builder, 20}, {builder, 30}};
    AbiObject* choices[] = {kernels[0].abi_object, kernels[1].abi_object, kernels[2].abi_object};
    int32_t allowed[3] = {};
    invoke_callback<int32_t>(selector, slot::IAlgorithmSelector_selectAlgorithms, context.abi_object, choices, 3,
                             allowed);
    invoke_callback(selector, slot::IAlgorithmSelector_reportAlgorithms, &context.abi_object, choices + allowed[0], 1);
}

}  // namespace trt
