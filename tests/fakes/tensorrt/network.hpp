// Networks, with their tensors and layers.
#pragma once

#include "backend.hpp"

namespace trt {

struct Network;

struct Tensor : Object {
    Tensor(Network* network, std::string const& id, std::string const& name, int32_t type, Dims const& dims);

    std::string const id;  // Its name in the ONNX graph that is run, whatever the user renames it to.
    Dims dims;
    std::map<int32_t, std::string> dimension_names;
    bool input = false, shape_tensor = false, debug = false;

    int32_t type() { return get<int32_t>("Type"); }
    Dims getDimensions() { return dims; }
    void setDimensions(Dims const& new_dims) { dims = new_dims; }
    bool isNetworkInput() { return input; }
    bool isNetworkOutput();
    bool isShapeTensor() { return shape_tensor; }
    bool isExecutionTensor() { return !shape_tensor; }
    void setDimensionName(int32_t index, StringArgument name) { dimension_names[index] = name; }
    char const* getDimensionName(int32_t index) {
        return dimension_names[index].empty() ? nullptr : dimension_names[index].c_str();
    }
};

template <class Item>
Item* get_item(Object* container, std::vector<Item*> const& items, int64_t index) {
    if (index >= 0 && index < std::ssize(items)) return items[index];
    container->fail("index " + to_string(index) + " is out of range: there are " + to_string(items.size()));
    return nullptr;
}

struct Layer : Object {
    Layer(Network* network, char const* interface, int32_t type, std::vector<Tensor*> inputs);

    int32_t const type;
    std::vector<Tensor*> inputs, outputs;
    bool parsed = false;
    void* plugin = nullptr;  // Borrowed from the user.

    void* getPlugin() { return plugin; }
    int32_t getType() { return type; }
    int32_t getNbInputs() { return inputs.size(); }
    int32_t getNbOutputs() { return outputs.size(); }
    Tensor* getInput(int32_t index) { return index >= 0 && index < getNbInputs() ? inputs[index] : nullptr; }
    Tensor* getOutput(int32_t index) { return get_item(this, outputs, index); }
    int32_t getOutputType(int32_t index) { return getOutput(index) ? outputs[index]->type() : 0; }
    void setOutputType(int32_t index, int32_t data_type);
    void setInput(int32_t index, Tensor* tensor);
};

struct Network : Object {
    Network(Object* builder, uint32_t flags);
    ~Network();

    std::vector<Tensor*> tensors, inputs, outputs;
    std::vector<Layer*> layers;
    AbiObject* parser = nullptr;  // Holds the weights of the parsed layers.
    std::shared_ptr<BackendRef> parsed_model;
    bool debug_unfused = false;

    Tensor* check_ownership(Tensor* tensor);
    bool is_strongly_typed() { return kLine >= 11 || get_flag(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED); }
    Value describe_for_build();

    Tensor* addInput(StringArgument name, int32_t type, Dims const& dims);
    Layer* addIdentity(Tensor* input);
    Layer* addActivation(Tensor* input, int32_t kind);
    Layer* addCast(Tensor* input, int32_t data_type);
    Layer* addElementWise(Tensor* left, Tensor* right, int32_t operation);
    Layer* addConstant(Dims const& dims, Weights weights);
    Layer* addPluginV2(void** operands, int32_t count, void* plugin) {
        return add_plugin("IPluginV2Layer", LayerType::kPLUGIN_V2, operands, count, plugin);
    }
    Layer* addPluginV3(void** operands, int32_t count, void**, int32_t, void* plugin) {
        return add_plugin("IPluginV3Layer", LayerType::kPLUGIN_V3, operands, count, plugin);
    }
    void markOutput(Tensor* tensor);
    void unmarkOutput(Tensor* tensor) { std::erase(outputs, check_ownership(tensor)); }
    bool markDebug(Tensor* tensor) { return check_ownership(tensor)->debug = true; }
    bool unmarkDebug(Tensor* tensor) { return std::exchange(check_ownership(tensor)->debug, false); }
    bool isDebugTensor(Tensor* tensor) { return check_ownership(tensor)->debug; }
    bool markUnfusedTensorsAsDebugTensors() { return debug_unfused = true; }
    bool unmarkUnfusedTensorsAsDebugTensors() { return !(debug_unfused = false); }
    int32_t getNbInputs() { return inputs.size(); }
    int32_t getNbOutputs() { return outputs.size(); }
    int32_t getNbLayers() { return layers.size(); }
    Tensor* getInput(int32_t index) { return get_item(this, inputs, index); }
    Tensor* getOutput(int32_t index) { return get_item(this, outputs, index); }
    Layer* getLayer(int32_t index) { return get_item(this, layers, index); }
    Object* getBuilder() { return parent; }
    bool hasImplicitBatchDimension() { return kLine == 8 && !get_flag(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH); }

private:
    Layer* add_plugin(char const* interface, int32_t kind, void** operands, int32_t count, void* plugin);
    Layer* add_layer(char const* interface, int32_t kind, std::vector<Tensor*> operands, int32_t type, Dims dims);
};

}  // namespace trt
