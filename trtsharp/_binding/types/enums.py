"""Build and runtime enums. Values are stable: a new member is assigned the next unused value."""

from trtsharp._ffi.native_enum import NativeEnum

__all__ = [
    "AllocatorFlag", "ApiLanguage", "BuilderFlag", "CalibrationAlgoType", "ComputeCapability", "CudaGraphStrategy",
    "DeviceType", "DynamicShapesKernelSpecializationStrategy", "EngineCapability", "EngineInvalidityDiagnostics",
    "EngineStat", "EngineValidity", "ErrorCode", "ErrorCodeTRT", "ExecutionContextAllocationStrategy",
    "HardwareCompatibilityLevel", "LayerInformationFormat", "MemoryPoolType", "NetworkDefinitionCreationFlag",
    "OnnxParserFlag", "OptProfileSelector", "PluginCapabilityType", "PluginCreatorVersion", "PluginFieldType",
    "PreviewFeature", "ProfilingVerbosity", "QuantizationFlag", "RuntimePlatform", "SeekPosition", "SerializationFlag",
    "Severity", "TacticSource", "TempfileControlFlag", "TensorFormat", "TensorIOMode", "TensorLocation",
    "TensorRTPhase", "TilingOptimizationLevel", "WeightsRole",
]  # fmt: skip


class AllocatorFlag(NativeEnum):
    """A bit in the flags of a GPU allocation request."""

    RESIZABLE = 0


class ApiLanguage(NativeEnum):
    """The language that an interface is implemented in."""

    UNKNOWN = -1
    CPP = 0
    PYTHON = 1


class BuilderFlag(NativeEnum):
    """A flag of a builder config."""

    FP16 = 0
    INT8 = 1
    DEBUG = 2
    GPU_FALLBACK = 3
    STRICT_TYPES = 4
    REFIT = 5
    DISABLE_TIMING_CACHE = 6
    TF32 = 7
    SPARSE_WEIGHTS = 8
    SAFETY_SCOPE = 9
    OBEY_PRECISION_CONSTRAINTS = 10
    PREFER_PRECISION_CONSTRAINTS = 11
    DIRECT_IO = 12
    REJECT_EMPTY_ALGORITHMS = 13
    ENABLE_TACTIC_HEURISTIC = 14
    VERSION_COMPATIBLE = 15
    EXCLUDE_LEAN_RUNTIME = 16
    FP8 = 17
    ERROR_ON_TIMING_CACHE_MISS = 18
    BF16 = 19
    DISABLE_COMPILATION_CACHE = 20
    STRIP_PLAN = 21
    REFIT_IDENTICAL = 22
    WEIGHT_STREAMING = 23
    INT4 = 24
    REFIT_INDIVIDUAL = 25
    STRICT_NANS = 26
    MONITOR_MEMORY = 27
    FP4 = 28
    EDITABLE_TIMING_CACHE = 29
    DISTRIBUTIVE_INDEPENDENCE = 30
    REQUIRE_USER_ALLOCATION = 31


class CalibrationAlgoType(NativeEnum):
    """The algorithm that INT8 calibration uses to select a tensor's range."""

    LEGACY_CALIBRATION = 0
    ENTROPY_CALIBRATION = 1
    ENTROPY_CALIBRATION_2 = 2
    MINMAX_CALIBRATION = 3


class ComputeCapability(NativeEnum):
    """A GPU architecture that TensorRT-RTX builds for."""

    NONE = 0
    CURRENT = 1
    SM75 = 2
    SM80 = 3
    SM86 = 4
    SM89 = 5
    SM120 = 6
    SM121 = 7


class CudaGraphStrategy(NativeEnum):
    """Whether TensorRT-RTX captures CUDA graphs automatically."""

    DISABLED = 0
    WHOLE_GRAPH_CAPTURE = 1


class DeviceType(NativeEnum):
    """The device on which a layer executes."""

    GPU = 0
    DLA = 1


class DynamicShapesKernelSpecializationStrategy(NativeEnum):
    """When TensorRT-RTX compiles kernels for a new shape."""

    LAZY = 0
    EAGER = 1
    NONE = 2


class EngineCapability(NativeEnum):
    """The runtime to which an engine is restricted."""

    STANDARD = 0
    SAFETY = 1
    DLA_STANDALONE = 2


class EngineInvalidityDiagnostics(NativeEnum):
    """A reason why a plan cannot run on this system."""

    VERSION_MISMATCH = 1
    UNSUPPORTED_CC = 2
    OLD_CUDA_DRIVER = 4
    OLD_CUDA_RUNTIME = 8
    INSUFFICIENT_GPU_MEMORY = 16
    MALFORMED_ENGINE = 32
    CUDA_ERROR = 64


class EngineStat(NativeEnum):
    """A statistic that an engine reports."""

    TOTAL_WEIGHTS_SIZE = 0
    STRIPPED_WEIGHTS_SIZE = 1


class EngineValidity(NativeEnum):
    """Whether a plan can run on this system."""

    VALID = 0
    SUBOPTIMAL = 1
    INVALID = 2


class ErrorCode(NativeEnum):
    """The code of an ONNX parser error."""

    SUCCESS = 0
    INTERNAL_ERROR = 1
    MEM_ALLOC_FAILED = 2
    MODEL_DESERIALIZE_FAILED = 3
    INVALID_VALUE = 4
    INVALID_GRAPH = 5
    INVALID_NODE = 6
    UNSUPPORTED_GRAPH = 7
    UNSUPPORTED_NODE = 8
    UNSUPPORTED_NODE_ATTR = 9
    UNSUPPORTED_NODE_INPUT = 10
    UNSUPPORTED_NODE_DATATYPE = 11
    UNSUPPORTED_NODE_DYNAMIC = 12
    UNSUPPORTED_NODE_SHAPE = 13
    REFIT_FAILED = 14


class ErrorCodeTRT(NativeEnum):
    """The code of an error reported to an error recorder."""

    SUCCESS = 0
    UNSPECIFIED_ERROR = 1
    INTERNAL_ERROR = 2
    INVALID_ARGUMENT = 3
    INVALID_CONFIG = 4
    FAILED_ALLOCATION = 5
    FAILED_INITIALIZATION = 6
    FAILED_EXECUTION = 7
    FAILED_COMPUTATION = 8
    INVALID_STATE = 9
    UNSUPPORTED_STATE = 10


class ExecutionContextAllocationStrategy(NativeEnum):
    """The allocation strategy for an execution context's device memory."""

    STATIC = 0
    ON_PROFILE_CHANGE = 1
    USER_MANAGED = 2


class HardwareCompatibilityLevel(NativeEnum):
    """The GPUs that a plan supports besides the build GPU."""

    NONE = 0
    AMPERE_PLUS = 1
    SAME_COMPUTE_CAPABILITY = 2


class LayerInformationFormat(NativeEnum):
    """The output format of an engine inspector."""

    ONELINE = 0
    JSON = 1


class MemoryPoolType(NativeEnum):
    """A memory pool whose size a config can limit."""

    WORKSPACE = 0
    DLA_MANAGED_SRAM = 1
    DLA_LOCAL_DRAM = 2
    DLA_GLOBAL_DRAM = 3
    TACTIC_DRAM = 4
    TACTIC_SHARED_MEMORY = 5


class NetworkDefinitionCreationFlag(NativeEnum):
    """The bit numbers of `Builder.create_network`'s flags."""

    EXPLICIT_BATCH = 0
    STRONGLY_TYPED = 1
    PREFER_JIT_PYTHON_PLUGINS = 2
    PREFER_AOT_PYTHON_PLUGINS = 3


class OnnxParserFlag(NativeEnum):
    """A flag of the ONNX parser."""

    NATIVE_INSTANCENORM = 0
    ENABLE_UINT8_AND_ASYMMETRIC_QUANTIZATION_DLA = 1
    REPORT_CAPABILITY_DLA = 2
    ENABLE_PLUGIN_OVERRIDE = 3
    ADJUST_FOR_DLA = 4


class OptProfileSelector(NativeEnum):
    """One of the three shapes of a profile's range."""

    MIN = 0
    OPT = 1
    MAX = 2


class PluginCapabilityType(NativeEnum):
    """A capability interface of a version 3 plugin."""

    CORE = 0
    BUILD = 1
    RUNTIME = 2


class PluginCreatorVersion(NativeEnum):
    """The interface version of a plugin creator."""

    V1 = 0
    V1_PYTHON = 1


class PluginFieldType(NativeEnum):
    """The type of a plugin field's values."""

    FLOAT16 = 0
    FLOAT32 = 1
    FLOAT64 = 2
    INT8 = 3
    INT16 = 4
    INT32 = 5
    CHAR = 6
    DIMS = 7
    UNKNOWN = 8
    BF16 = 9
    INT64 = 10
    FP8 = 11
    INT4 = 12
    FP4 = 13


class PreviewFeature(NativeEnum):
    """A feature that a config must opt in to."""

    FASTER_DYNAMIC_SHAPES_0805 = 0
    DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805 = 1
    PROFILE_SHARING_0806 = 2
    ALIASED_PLUGIN_IO_10_03 = 3
    RUNTIME_ACTIVATION_RESIZE_10_10 = 4
    MULTIDEVICE_RUNTIME_10_16 = 5


class ProfilingVerbosity(NativeEnum):
    """The level of detail that an engine records about its layers."""

    LAYER_NAMES_ONLY = 0
    NONE = 1
    DETAILED = 2


class QuantizationFlag(NativeEnum):
    """A flag for INT8 calibration."""

    CALIBRATE_BEFORE_FUSION = 0


class RuntimePlatform(NativeEnum):
    """The target operating system and CPU architecture of a plan."""

    SAME_AS_BUILD = 0
    WINDOWS_AMD64 = 1


class SeekPosition(NativeEnum):
    """The origin of a stream reader's seek offset."""

    SET = 0
    CUR = 1
    END = 2


class SerializationFlag(NativeEnum):
    """A flag for engine serialization."""

    EXCLUDE_WEIGHTS = 0
    EXCLUDE_LEAN_RUNTIME = 1
    INCLUDE_REFIT = 2


class Severity(NativeEnum):
    """The severity of a log message."""

    INTERNAL_ERROR = 0
    ERROR = 1
    WARNING = 2
    INFO = 3
    VERBOSE = 4


class TacticSource(NativeEnum):
    """A family of kernels that a build may use."""

    CUBLAS = 0
    CUBLAS_LT = 1
    CUDNN = 2
    EDGE_MASK_CONVOLUTIONS = 3
    JIT_CONVOLUTIONS = 4


class TempfileControlFlag(NativeEnum):
    """The kinds of temporary file that a runtime may create to load host code."""

    ALLOW_IN_MEMORY_FILES = 0
    ALLOW_TEMPORARY_FILES = 1


class TensorFormat(NativeEnum):
    """A tensor's layout in memory."""

    LINEAR = 0
    CHW2 = 1
    HWC8 = 2
    CHW4 = 3
    CHW16 = 4
    CHW32 = 5
    DHWC8 = 6
    CDHW32 = 7
    HWC = 8
    DLA_LINEAR = 9
    DLA_HWC4 = 10
    HWC16 = 11
    DHWC = 12


class TensorIOMode(NativeEnum):
    """Whether a name is an engine's input, its output, or neither."""

    NONE = 0
    INPUT = 1
    OUTPUT = 2


class TensorLocation(NativeEnum):
    """The memory location of a tensor."""

    DEVICE = 0
    HOST = 1


class TensorRTPhase(NativeEnum):
    """Whether a plugin is created for the build phase or the runtime phase."""

    BUILD = 0
    RUNTIME = 1


class TilingOptimizationLevel(NativeEnum):
    """The search effort for tilings during a build."""

    NONE = 0
    FAST = 1
    MODERATE = 2
    FULL = 3


class WeightsRole(NativeEnum):
    """The role of weights within a layer."""

    KERNEL = 0
    BIAS = 1
    SHIFT = 2
    SCALE = 3
    CONSTANT = 4
    ANY = 5
