#include "parser.hpp"

namespace trt {

Parser::Parser(AbiObject* network, void* user_logger) : Object("IParser"), network_(network) {
    UseGuard const network_use(network, "createNvOnnxParser");
    is_single_threaded = true;
    logger = user_logger;
}

Parser::~Parser() {
    probe_borrowed(logger);
    clearErrors();
}

void Parser::clearErrors() {
    for (ParserError* error : std::exchange(errors_, {})) delete error;
}

bool Parser::parse(void* model, uint64_t size, StringArgument path) {
    return import_model(make_list(std::string(static_cast<char const*>(model), size)), path);
}

bool Parser::parseFromFile(StringArgument path, int32_t) { return import_model(make_list(), path); }

static Layer* add_parsed_layer(Network* network, std::string const& kind, std::vector<Tensor*> const& inputs) {
    if (kind == "Activation") return new Layer(network, "IActivationLayer", LayerType::kACTIVATION, inputs);
    if (kind == "Cast") return new Layer(network, "ICastLayer", LayerType::kCAST, inputs);
    if (kind == "Constant") return new Layer(network, "IConstantLayer", LayerType::kCONSTANT, inputs);
    if (kind == "Convolution") return new Layer(network, "IConvolutionLayer", LayerType::kCONVOLUTION, inputs);
    if (kind == "ElementWise") return new Layer(network, "IElementWiseLayer", LayerType::kELEMENTWISE, inputs);
    if (kind == "MatMul") return new Layer(network, "IMatrixMultiplyLayer", LayerType::kMATRIX_MULTIPLY, inputs);
    return new Layer(network, "IIdentityLayer", LayerType::kIDENTITY, inputs);
}

// The arguments are the result of `describe_model` in backend/parsing.py.
static void populate_network(Network* network, Value const& inputs, Value const& nodes, Value const& outputs) {
    std::map<std::string, Tensor*> by_name;
    auto add_tensor = [&](Value const& fields) {
        std::string const& name = fields[0].bytes;
        Dims const dims = fields[2].kind == Value::LIST ? Dims(fields[2].shape()) : Dims();
        Tensor* tensor = by_name[name] = new Tensor(network, name, name, fields[1].number, dims);
        for (int32_t axis = 0; axis < dims.rank; ++axis) tensor->dimension_names[axis] = fields[3][axis].bytes;
        tensor->shape_tensor = fields[4].number;
        return tensor;
    };
    for (Value const& fields : inputs.items) {
        network->inputs.push_back(add_tensor(fields));
        network->inputs.back()->input = true;
    }
    for (Value const& node : nodes.items) {
        std::vector<Tensor*> operands;
        for (Value const& name : node[3].items) operands.push_back(by_name[name.bytes]);
        Layer* layer = add_parsed_layer(network, node[1].bytes, operands);
        layer->parsed = true;
        layer->store_property("Name", node[0].bytes);
        layer->set<int32_t>(node[1].bytes == "Activation" ? "ActivationType" : "Operation", node[2].number);
        for (Value const& fields : node[4].items) layer->outputs.push_back(add_tensor(fields));
    }
    for (Value const& name : outputs.items) network->markOutput(by_name[name.bytes]);
}

bool Parser::import_model(Value source, std::string const& path) {
    TypedUseGuard<Network> network(network_);
    log(logger, Severity::kVERBOSE, "Parsing an ONNX model");
    BackendResult result = call_backend("parse_model", make_list(std::move(source), path, kLine));
    if (network->hasImplicitBatchDimension()) result.error = "The parser needs a network made with EXPLICIT_BATCH.";
    if (network->parser) result.error = "The fake parses one model into a network.";
    if (result && result.value[0].items.empty() && result.value[5].number) {
        std::string const name = "libnvinfer_vc_plugin.so." + to_string(kMajor);
        vc_plugin_path_ = locate_library(name);
        if (vc_plugin_path_.empty()) result.error = "Unable to open library: " + name;
    }
    Value const errors =
        result ? result.value[0] : make_list(make_list(1, result.error, -1, std::string(), std::string()));
    for (Value const& fields : errors.items) {
        errors_.push_back(new ParserError(this, fields));
        log(logger, Severity::kERROR, fields[1].bytes);
    }
    if (!errors.items.empty()) return false;
    network->parser = abi_object;
    network->parsed_model.reset(new BackendRef{result.value[1].number});
    populate_network(network, result.value[2], result.value[3], result.value[4]);
    return true;
}

}  // namespace trt
