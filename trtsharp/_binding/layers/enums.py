"""The enums of layers. Values are stable: a new member is assigned the next unused value."""

from trtsharp._ffi.native_enum import NativeEnum

__all__ = [
    "ActivationType", "AttentionIOForm", "AttentionNormalizationOp", "BoundingBoxFormat", "CausalMaskKind",
    "CollectiveOperation", "CumulativeOperation", "ElementWiseOperation", "FillOperation", "GatherMode",
    "InterpolationMode", "KVCacheMode", "LayerType", "LoopOutput", "MatrixOperation", "MoEActType", "PaddingMode",
    "PoolingType", "ReduceOperation", "ResizeCoordinateTransformation", "ResizeRoundMode", "ResizeSelector",
    "SampleMode", "ScaleMode", "ScatterMode", "TopKOperation", "TripLimit", "UnaryOperation",
]  # fmt: skip


class ActivationType(NativeEnum):
    """The function of an activation layer."""

    RELU = 0
    SIGMOID = 1
    TANH = 2
    LEAKY_RELU = 3
    ELU = 4
    SELU = 5
    SOFTSIGN = 6
    SOFTPLUS = 7
    CLIP = 8
    HARD_SIGMOID = 9
    SCALED_TANH = 10
    THRESHOLDED_RELU = 11
    GELU_ERF = 12
    GELU_TANH = 13


class AttentionIOForm(NativeEnum):
    """The layout of attention's inputs and outputs."""

    PADDED_BHND = 0
    PACKED_NHD = 1


class AttentionNormalizationOp(NativeEnum):
    """The normalization applied to attention scores."""

    NONE = 0
    SOFTMAX = 1


class BoundingBoxFormat(NativeEnum):
    """The coordinate encoding of a box in non-maximum suppression."""

    CORNER_PAIRS = 0
    CENTER_SIZES = 1


class CausalMaskKind(NativeEnum):
    """The alignment of a causal mask."""

    NONE = 0
    UPPER_LEFT = 1
    LOWER_RIGHT = 2


class CollectiveOperation(NativeEnum):
    """A collective operation across GPUs."""

    ALL_REDUCE = 0
    ALL_GATHER = 1
    BROADCAST = 2
    REDUCE = 3
    REDUCE_SCATTER = 4
    ALL_TO_ALL = 5
    GATHER = 6
    SCATTER = 7


class CumulativeOperation(NativeEnum):
    """The operator of a cumulative layer."""

    SUM = 0


class ElementWiseOperation(NativeEnum):
    """The operator of an element-wise layer."""

    SUM = 0
    PROD = 1
    MAX = 2
    MIN = 3
    SUB = 4
    DIV = 5
    POW = 6
    FLOOR_DIV = 7
    AND = 8
    OR = 9
    XOR = 10
    EQUAL = 11
    GREATER = 12
    LESS = 13


class FillOperation(NativeEnum):
    """The operation that generates a fill layer's values."""

    LINSPACE = 0
    RANDOM_UNIFORM = 1
    RANDOM_NORMAL = 2


class GatherMode(NativeEnum):
    """The indexing mode of a gather layer."""

    DEFAULT = 0
    ELEMENT = 1
    ND = 2


class InterpolationMode(NativeEnum):
    """An interpolation method."""

    NEAREST = 0
    LINEAR = 1
    CUBIC = 2


class KVCacheMode(NativeEnum):
    """The layout of a key-value cache."""

    LINEAR = 0


class LayerType(NativeEnum):
    """The type of a layer."""

    CONVOLUTION = 0
    FULLY_CONNECTED = 1
    ACTIVATION = 2
    POOLING = 3
    LRN = 4
    SCALE = 5
    SOFTMAX = 6
    DECONVOLUTION = 7
    CONCATENATION = 8
    ELEMENTWISE = 9
    PLUGIN = 10
    UNARY = 11
    PADDING = 12
    SHUFFLE = 13
    REDUCE = 14
    TOPK = 15
    GATHER = 16
    MATRIX_MULTIPLY = 17
    RAGGED_SOFTMAX = 18
    CONSTANT = 19
    RNN_V2 = 20
    IDENTITY = 21
    PLUGIN_V2 = 22
    SLICE = 23
    SHAPE = 24
    PARAMETRIC_RELU = 25
    RESIZE = 26
    TRIP_LIMIT = 27
    RECURRENCE = 28
    ITERATOR = 29
    LOOP_OUTPUT = 30
    SELECT = 31
    FILL = 32
    QUANTIZE = 33
    DEQUANTIZE = 34
    CONDITION = 35
    CONDITIONAL_INPUT = 36
    CONDITIONAL_OUTPUT = 37
    SCATTER = 38
    EINSUM = 39
    ASSERTION = 40
    ONE_HOT = 41
    NON_ZERO = 42
    GRID_SAMPLE = 43
    NMS = 44
    REVERSE_SEQUENCE = 45
    NORMALIZATION = 46
    CAST = 47
    PLUGIN_V3 = 48
    SQUEEZE = 49
    UNSQUEEZE = 50
    CUMULATIVE = 51
    DYNAMIC_QUANTIZE = 52
    ATTENTION_INPUT = 53
    ATTENTION_OUTPUT = 54
    ROTARY_EMBEDDING = 55
    KV_CACHE_UPDATE = 56
    MOE = 57
    DIST_COLLECTIVE = 58


class LoopOutput(NativeEnum):
    """Whether a loop output is the last value or the concatenation of all iterations."""

    LAST_VALUE = 0
    CONCATENATE = 1
    REVERSE = 2


class MatrixOperation(NativeEnum):
    """The operation applied to an operand of a matrix multiplication."""

    NONE = 0
    TRANSPOSE = 1
    VECTOR = 2


class MoEActType(NativeEnum):
    """The activation inside a mixture of experts."""

    NONE = 0
    SILU = 1


class PaddingMode(NativeEnum):
    """The padding and rounding rule that determines the output size."""

    EXPLICIT_ROUND_DOWN = 0
    EXPLICIT_ROUND_UP = 1
    SAME_UPPER = 2
    SAME_LOWER = 3
    CAFFE_ROUND_DOWN = 4
    CAFFE_ROUND_UP = 5


class PoolingType(NativeEnum):
    """The operator of a pooling layer."""

    MAX = 0
    AVERAGE = 1
    MAX_AVERAGE_BLEND = 2


class ReduceOperation(NativeEnum):
    """The operator of a reduction."""

    SUM = 0
    PROD = 1
    MAX = 2
    MIN = 3
    AVG = 4
    NONE = 5


class ResizeCoordinateTransformation(NativeEnum):
    """The mapping from output coordinates to input coordinates in a resize."""

    ALIGN_CORNERS = 0
    ASYMMETRIC = 1
    HALF_PIXEL = 2


class ResizeRoundMode(NativeEnum):
    """The coordinate rounding mode of a nearest-neighbour resize."""

    HALF_UP = 0
    HALF_DOWN = 1
    FLOOR = 2
    CEIL = 3


class ResizeSelector(NativeEnum):
    """The input coordinate that is sampled when a resized dimension has size 1."""

    FORMULA = 0
    UPPER = 1


class SampleMode(NativeEnum):
    """The handling of out-of-bounds coordinates."""

    STRICT_BOUNDS = 0
    WRAP = 1
    CLAMP = 2
    FILL = 3
    REFLECT = 4


class ScaleMode(NativeEnum):
    """The granularity of a scale layer's coefficients."""

    UNIFORM = 0
    CHANNEL = 1
    ELEMENTWISE = 2


class ScatterMode(NativeEnum):
    """The indexing mode of a scatter layer."""

    ELEMENT = 0
    ND = 1


class TopKOperation(NativeEnum):
    """Whether a top-k layer selects the largest or the smallest values."""

    MAX = 0
    MIN = 1


class TripLimit(NativeEnum):
    """The termination criterion of a loop."""

    COUNT = 0
    WHILE = 1


class UnaryOperation(NativeEnum):
    """The function of a unary layer."""

    EXP = 0
    LOG = 1
    SQRT = 2
    RECIP = 3
    ABS = 4
    NEG = 5
    SIN = 6
    COS = 7
    TAN = 8
    SINH = 9
    COSH = 10
    ASIN = 11
    ACOS = 12
    ATAN = 13
    ASINH = 14
    ACOSH = 15
    ATANH = 16
    CEIL = 17
    FLOOR = 18
    ERF = 19
    NOT = 20
    SIGN = 21
    ROUND = 22
    ISINF = 23
    ISNAN = 24
