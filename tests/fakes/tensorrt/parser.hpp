// The ONNX parser.
#pragma once

#include "network.hpp"

namespace trt {

struct ParserError : Object {
    ParserError(Object* parser, Value fields) : Object("IParserError", parser), fields(fields) { owner = parser; }
    Value const fields;

    int32_t code() { return fields[0].number; }
    char const* desc() { return fields[1].bytes.c_str(); }
    int32_t node() { return fields[2].number; }
    char const* nodeName() { return fields[3].bytes.c_str(); }
    char const* nodeOperator() { return fields[4].bytes.c_str(); }
    char const* file() { return "parser.cpp"; }
    char const* func() { return "parse"; }
    int32_t line() { return 0; }
    char const** localFunctionStack() { return nullptr; }
    int32_t localFunctionStackSize() { return 0; }
};

struct Parser : Object {
    Parser(AbiObject* network, void* user_logger);
    ~Parser();

    bool parse(void* model, uint64_t size, StringArgument path);
    bool parseFromFile(StringArgument path, int32_t verbosity);
    bool supportsOperator(StringArgument name) {
        return call_backend("supports_operator", make_list(name)).value.number;
    }
    int32_t getNbErrors() { return errors_.size(); }
    ParserError* getError(int32_t index) { return get_item(this, errors_, index); }
    void clearErrors();
    char const** getUsedVCPluginLibraries(int64_t* size) {
        vc_plugin_pointer_ = vc_plugin_path_.c_str();
        *size = !vc_plugin_path_.empty();
        return *size ? &vc_plugin_pointer_ : nullptr;
    }

private:
    bool import_model(Value source, std::string const& path);
    AbiObject* const network_;
    std::vector<ParserError*> errors_;
    std::string vc_plugin_path_;
    char const* vc_plugin_pointer_ = nullptr;
};

}  // namespace trt
