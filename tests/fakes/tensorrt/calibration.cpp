// INT8 calibration. It reads every batch and writes the inputs' min-max scales, which change no result.
#include <bit>
#include <cmath>
#include <span>

#include "builder.hpp"

namespace trt {

constexpr int32_t kOpt = 1;

static Shape get_batch_shape(Tensor* input, Config* config) {
    if (!is_dynamic(input->dims.shape())) return input->dims.shape();
    AbiObject* const profile = config->get<AbiObject*>("CalibrationProfile");
    return TypedUseGuard<Profile>(profile ? profile : config->profiles.at(0))
        ->shapes.at({input->get_text("Name"), kOpt});
}

bool Builder::calibrate(Network* network, Config* config) {
    void* const calibrator = config->get<void*>("Int8Calibrator");
    if (!calibrator || !config->get_flag(BuilderFlag::kINT8)) return true;
    size_t length = 0;
    if (auto* cache = invoke_callback<char const*>(calibrator, slot::IInt8Calibrator_readCalibrationCache, &length)) {
        return std::string(cache, length).starts_with("TRT-") || fail("the calibration cache has no header");
    }
    std::vector<char const*> names;
    for (Tensor* input : network->inputs) names.push_back(input->get_text("Name"));
    std::vector<void*> addresses(names.size());
    std::vector<float> max_magnitudes(names.size());
    int batch_count = 0;
    for (; invoke_callback<bool>(calibrator, slot::IInt8Calibrator_getBatch, addresses.data(), names.data(),
                                 int(names.size()));
         ++batch_count) {
        for (size_t index = 0; index < names.size(); ++index) {
            if (network->inputs[index]->type() != DataType::kFLOAT) continue;
            int64_t const count = get_volume(get_batch_shape(network->inputs[index], config));
            char* bytes =
                gpu::translate_address(addresses[index], count * sizeof(float), gpu::get_runtime_device(), "a batch");
            for (float value : std::span(reinterpret_cast<float*>(bytes), count)) {
                max_magnitudes[index] = std::max(max_magnitudes[index], std::abs(value));
            }
        }
    }
    if (!batch_count) return fail("Calibration failure occurred with no scaling factors detected");
    std::string table =
        "TRT-0-" + to_string(invoke_callback<int32_t>(calibrator, slot::IInt8Calibrator_getAlgorithm)) + "\n";
    for (size_t index = 0; index < names.size(); ++index) {
        char scale[16];
        snprintf(scale, sizeof scale, ": %08x\n", std::bit_cast<uint32_t>(max_magnitudes[index] / 127));
        table += names[index] + std::string(scale);
    }
    invoke_callback(calibrator, slot::IInt8Calibrator_writeCalibrationCache, table.data(), table.size());
    return true;
}

}  // namespace trt
