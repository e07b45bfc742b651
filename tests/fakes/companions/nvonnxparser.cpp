// libnvonnxparser. The parser itself lives in libnvinfer, beside the networks that it fills.
#include "../driver/bridge.hpp"

EXPORT void* FAKE_CREATE_PARSER(void* network, void* logger);
EXPORT void* FAKE_CREATE_PARSER_REFITTER(void* refitter, void* logger);

EXPORT void* createNvOnnxParser_INTERNAL(void* network, void* logger, int) {
    return FAKE_CREATE_PARSER(network, logger);
}

EXPORT void* createNvOnnxParserRefitter_INTERNAL(void* refitter, void* logger, int) {
    return FAKE_CREATE_PARSER_REFITTER(refitter, logger);
}

EXPORT int getNvOnnxParserVersion() { return 100; }
