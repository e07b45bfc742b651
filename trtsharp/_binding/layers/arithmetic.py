"""Element-wise layers."""

from __future__ import annotations

from trtsharp._binding.layers.enums import ActivationType, ElementWiseOperation, LayerType, ScaleMode, UnaryOperation
from trtsharp._binding.layers.layer import Layer, create_type_property, register_layer_class
from trtsharp._binding.layers.tensor import Tensor
from trtsharp._binding.layers.weights import LayerWeights, WeightsArray, resolve_empty_weights, weights_property
from trtsharp._binding.types.dtypes import DataType
from trtsharp._common.result import make_try_variant
from trtsharp._ffi.declarations import native_method, native_property
from trtsharp._ffi.handle import Handle

__all__ = [
    "ActivationLayer",
    "CastLayer",
    "ElementWiseLayer",
    "IdentityLayer",
    "ParametricReLULayer",
    "ScaleLayer",
    "SelectLayer",
    "UnaryLayer",
]


@register_layer_class("IActivationLayer", LayerType.ACTIVATION)
class ActivationLayer(Layer):
    """Applies an activation function."""

    @native_property("ActivationType")
    def activation_type(self) -> ActivationType:
        """The function to apply."""

    @native_property("Alpha")
    def alpha(self) -> float:
        """The first parameter, if the function has one: a slope, a scale, a threshold or CLIP's lower bound."""

    @native_property("Beta")
    def beta(self) -> float:
        """The function's second parameter, if it has one."""

    type = create_type_property(activation_type)


@register_layer_class("IElementWiseLayer", LayerType.ELEMENTWISE)
class ElementWiseLayer(Layer):
    """Combines two tensors of the same rank. A dimension of 1 is broadcast."""

    @native_property("Operation")
    def op(self) -> ElementWiseOperation:
        """The binary operator."""


@register_layer_class("IUnaryLayer", LayerType.UNARY)
class UnaryLayer(Layer):
    """Applies a unary function element-wise."""

    @native_property("Operation")
    def op(self) -> UnaryOperation:
        """The function to apply."""


@register_layer_class("IParametricReLULayer", LayerType.PARAMETRIC_RELU)
class ParametricReLULayer(Layer):
    """Multiplies the negative elements of its first input by the slopes in its second."""


@register_layer_class("ISelectLayer", LayerType.SELECT)
class SelectLayer(Layer):
    """Selects each element from one of two tensors according to a boolean tensor."""


@register_layer_class("IScaleLayer", LayerType.SCALE)
class ScaleLayer(Layer):
    """Computes `(input * scale + shift) ** power`. A step whose weights are empty is skipped."""

    @native_property("Mode")
    def mode(self) -> ScaleMode:
        """Whether the weights are per tensor, per channel, or per element from the channel axis onward."""

    @weights_property("Shift")
    def shift(self) -> WeightsArray:
        """The additive terms."""

    @weights_property("Scale")
    def scale(self) -> WeightsArray:
        """The multiplicative factors."""

    @weights_property("Power")
    def power(self) -> WeightsArray:
        """The exponents."""

    @native_property("ChannelAxis")
    def channel_axis(self) -> int:
        """The index of the channel axis."""


@register_layer_class("ICastLayer", LayerType.CAST)
class CastLayer(Layer):
    """Converts elements to another data type."""

    @native_property("ToType")
    def to_type(self) -> DataType:
        """The output data type."""


@register_layer_class("IIdentityLayer", LayerType.IDENTITY)
class IdentityLayer(Layer):
    """Outputs its input unchanged."""


class ArithmeticLayersMixin(Handle):
    """`NetworkDefinition` methods that add element-wise layers."""

    @native_method("addActivation")
    def add_activation(self, input: Tensor, type: ActivationType) -> ActivationLayer:
        """Add an activation function. Set the layer's `alpha` and `beta` if the function has parameters."""

    try_add_activation = make_try_variant(add_activation)

    @native_method("addElementWise")
    def add_elementwise(self, input1: Tensor, input2: Tensor, op: ElementWiseOperation) -> ElementWiseLayer:
        """Add a binary operation on two tensors of the same rank."""

    @native_method("addUnary")
    def add_unary(self, input: Tensor, op: UnaryOperation) -> UnaryLayer:
        """Add a unary operation."""

    try_add_unary = make_try_variant(add_unary)

    @native_method("addParametricReLU")
    def add_parametric_relu(self, input: Tensor, slopes: Tensor) -> ParametricReLULayer:
        """Add a leaky ReLU whose slopes are a tensor, which is broadcast to the input."""

    @native_method("addSelect")
    def add_select(self, condition: Tensor, then_input: Tensor, else_input: Tensor) -> SelectLayer:
        """Add an element-wise selection between two tensors. All three inputs must have the same rank."""

    @native_method("addCast")
    def add_cast(self, input: Tensor, to_type: DataType) -> CastLayer:
        """Add a cast to `to_type`."""

    try_add_cast = make_try_variant(add_cast)

    @native_method("addIdentity")
    def add_identity(self, input: Tensor) -> IdentityLayer:
        """Add an identity layer."""

    def add_scale(
        self,
        input: Tensor,
        mode: ScaleMode,
        shift: LayerWeights = None,
        scale: LayerWeights = None,
        power: LayerWeights = None,
    ) -> ScaleLayer:
        """Add `(input * scale + shift) ** power`, for an input of at least four dimensions."""
        return self._add_scale(input, mode, *resolve_empty_weights(input, shift, scale, power))

    def add_scale_nd(
        self,
        input: Tensor,
        mode: ScaleMode,
        shift: LayerWeights = None,
        scale: LayerWeights = None,
        power: LayerWeights = None,
        channel_axis: int = 1,
    ) -> ScaleLayer:
        """Same as `add_scale`, with an explicit `channel_axis`. TensorRT 8 requires 2 or 3 dimensions after it."""
        shift, scale, power = resolve_empty_weights(input, shift, scale, power)
        return self._add_scale_nd(input, mode, shift, scale, power, channel_axis)

    @native_method("addScale")
    def _add_scale(
        self, input: Tensor, mode: ScaleMode, shift: LayerWeights, scale: LayerWeights, power: LayerWeights
    ) -> ScaleLayer:
        """All three weights must have the same data type, even if empty."""

    @native_method("addScaleNd")
    def _add_scale_nd(
        self,
        input: Tensor,
        mode: ScaleMode,
        shift: LayerWeights,
        scale: LayerWeights,
        power: LayerWeights,
        channel_axis: int,
    ) -> ScaleLayer:
        """All three weights must have the same data type, even if empty."""
