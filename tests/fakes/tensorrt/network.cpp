#include "network.hpp"

namespace trt {

Tensor::Tensor(Network* network, std::string const& id, std::string const& name, int32_t type, Dims const& dims)
    : Object("ITensor", network), id(id), dims(dims) {
    owner = network;
    is_single_threaded = true;
    network->tensors.push_back(this);
    store_property("Name", name);
    set("Type", type);
    set("AllowedFormats", 1u);
}

bool Tensor::isNetworkOutput() { return std::ranges::count(static_cast<Network*>(owner)->outputs, this); }

Layer::Layer(Network* network, char const* interface, int32_t type, std::vector<Tensor*> inputs)
    : Object(interface, network), type(type), inputs(inputs) {
    owner = network;
    is_single_threaded = true;
    store_property("Name", "(Unnamed Layer* " + to_string(network->layers.size()) + ")");
    network->layers.push_back(this);
}

void Layer::setOutputType(int32_t index, int32_t data_type) {
    if (getOutput(index)) outputs[index]->set("Type", data_type);
}

void Layer::setInput(int32_t index, Tensor* tensor) {
    static_cast<Network*>(owner)->check_ownership(tensor);
    if (parsed) {
        report_not_implemented();
    } else if (get_item(this, inputs, index)) {
        inputs[index] = tensor;
    }
}

Network::Network(Object* builder, uint32_t flags) : Object("INetworkDefinition", builder) {
    is_single_threaded = true;
    set_parent(builder);
    store_property("Name", "Unnamed Network 0");
    set("Flags", kLine >= 11 ? flags | 1u : flags);
}

Network::~Network() {
    for (Layer* layer : layers) delete layer;
    for (Tensor* tensor : tensors) delete tensor;
}

Tensor* Network::check_ownership(Tensor* tensor) {
    if (!tensor || tensor->owner != this) {
        abort_with_violation("a network was given a tensor of another network, or null");
    }
    return tensor;
}

static std::string create_tensor_id(Network* network) { return "fake/" + to_string(network->tensors.size()); }

Tensor* Network::addInput(StringArgument name, int32_t type, Dims const& dims) {
    bool const is_duplicate =
        std::ranges::any_of(inputs, [&](Tensor* input) { return input->get_text("Name") == name; });
    if (name.empty() || is_duplicate) return fail("an input needs a name of its own, not \"" + name + "\""), nullptr;
    if (!dims.is_valid() || std::ranges::any_of(dims.shape(), [](int64_t size) { return size < -1; })) {
        return fail("input " + name + " has invalid dimensions"), nullptr;
    }
    inputs.push_back(new Tensor(this, create_tensor_id(this), name, type, dims));
    inputs.back()->input = true;
    return inputs.back();
}

Layer* Network::add_layer(char const* interface, int32_t kind, std::vector<Tensor*> operands, int32_t type, Dims dims) {
    auto* layer = new Layer(this, interface, kind, operands);
    std::string const name = layer->get_text("Name") + std::string("_output");
    layer->outputs = {new Tensor(this, create_tensor_id(this), name, type, dims)};
    return layer;
}

Layer* Network::addIdentity(Tensor* input) {
    return add_layer("IIdentityLayer", LayerType::kIDENTITY, {input}, check_ownership(input)->type(),
                     check_ownership(input)->dims);
}

Layer* Network::addCast(Tensor* input, int32_t data_type) {
    Layer* layer = add_layer("ICastLayer", LayerType::kCAST, {input}, data_type, check_ownership(input)->dims);
    layer->set("ToType", data_type);
    return layer;
}

Layer* Network::addActivation(Tensor* input, int32_t kind) {
    Layer* layer = add_layer("IActivationLayer", LayerType::kACTIVATION, {input}, check_ownership(input)->type(),
                             check_ownership(input)->dims);
    layer->set("ActivationType", kind);
    return layer;
}

Layer* Network::addElementWise(Tensor* left, Tensor* right, int32_t operation) {
    Dims dims = check_ownership(left)->dims;
    if (check_ownership(right)->dims.rank != dims.rank) dims = Dims();
    for (int32_t axis = 0; axis < dims.rank; ++axis) {
        if (dims.d[axis] == 1) dims.d[axis] = right->dims.d[axis];
    }
    int32_t const type = operation >= ElementWiseOperation::kAND ? DataType::kBOOL : left->type();
    Layer* layer = add_layer("IElementWiseLayer", LayerType::kELEMENTWISE, {left, right}, type, dims);
    layer->set("Operation", operation);
    return layer;
}

Layer* Network::addConstant(Dims const& dims, Weights weights) {
    if (!dims.is_valid() || get_volume(dims.shape()) != weights.count) {
        return fail(to_string(weights.count) + " weights do not fill the shape " + format_shape(dims.shape())), nullptr;
    }
    Layer* layer = add_layer("IConstantLayer", LayerType::kCONSTANT, {}, weights.type, dims);
    layer->set("Weights", weights);
    layer->set("Dimensions", dims);
    return layer;
}

Layer* Network::add_plugin(char const* interface, int32_t kind, void** operands, int32_t count, void* plugin) {
    std::vector<Tensor*> input_tensors;
    for (int32_t index = 0; index < count; ++index) {
        input_tensors.push_back(check_ownership(TypedUseGuard<Tensor>(static_cast<AbiObject*>(operands[index]))));
    }
    if (input_tensors.empty()) return fail("a plugin needs an input"), nullptr;
    Layer* layer = add_layer(interface, kind, input_tensors, input_tensors[0]->type(), input_tensors[0]->dims);
    return layer->plugin = plugin, layer;
}

void Network::markOutput(Tensor* tensor) {
    if (!check_ownership(tensor)->isNetworkOutput()) outputs.push_back(tensor);
}

static Value describe_tensor(Tensor* tensor) {
    Value names;
    for (int32_t axis = 0; axis < tensor->dims.rank; ++axis) names.add(tensor->dimension_names[axis]);
    return make_list(tensor->id, std::string(tensor->get_text("Name")), tensor->type(), tensor->dims.shape(), names,
                tensor->shape_tensor);
}

// Weights are read here and not when they are added, as TensorRT only borrows them.
static Value describe_layer(Layer* layer) {
    Value operands;
    for (Tensor* input : layer->inputs) operands.add(input->id);
    auto const weights = layer->get<Weights>("Weights");
    std::string values;
    if (weights.count) {
        values.assign(static_cast<char const*>(weights.values), weights.count * get_item_size(weights.type));
    }
    int32_t const operation = layer->get<int32_t>("Operation") + layer->get<int32_t>("ActivationType");
    return make_list(std::string(layer->abi_object->interface), std::string(layer->get_text("Name")), operation,
                     operands, describe_tensor(layer->outputs[0]), values);
}

Value Network::describe_for_build() {
    Value described_inputs, described_outputs, debug_tensors, added_layers;
    for (Tensor* tensor : inputs) described_inputs.add(describe_tensor(tensor));
    for (Tensor* tensor : outputs) described_outputs.add(describe_tensor(tensor));
    for (Layer* layer : layers) {
        if (!layer->parsed) added_layers.add(describe_layer(layer));
        for (Tensor* tensor : layer->outputs) {
            bool const unfused = debug_unfused && layer->type != LayerType::kCONSTANT;
            if (tensor->debug || unfused) debug_tensors.add(make_list(describe_tensor(tensor), tensor->debug));
        }
    }
    return make_list(parsed_model ? parsed_model->id : 0, described_inputs, described_outputs, debug_tensors,
                     added_layers);
}

}  // namespace trt
