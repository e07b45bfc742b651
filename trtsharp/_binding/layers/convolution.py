"""Sliding-window layers over the last two or three dimensions."""

from __future__ import annotations

from trtsharp._binding.layers.enums import LayerType, PaddingMode, PoolingType
from trtsharp._binding.layers.layer import Layer, create_type_property, register_layer_class
from trtsharp._binding.layers.tensor import Tensor
from trtsharp._binding.layers.weights import LayerWeights, WeightsArray, resolve_empty_weights, weights_property
from trtsharp._common.constants import Shape
from trtsharp._ffi.annotations import ShapeLike
from trtsharp._ffi.declarations import native_method, native_property
from trtsharp._ffi.handle import Handle

__all__ = ["ConvolutionLayer", "DeconvolutionLayer", "PoolingLayer"]


class _SlidingWindowLayer(Layer):
    """Base class of sliding-window layers. Each shape property has one value per spatial dimension."""

    @native_property("StrideNd")
    def stride_nd(self) -> Shape:
        """The stride of the window."""

    @native_property("PaddingNd")
    def padding_nd(self) -> Shape:
        """The symmetric padding. The getter returns `pre_padding`."""

    @native_property("PrePadding")
    def pre_padding(self) -> Shape:
        """The padding before the first element."""

    @native_property("PostPadding")
    def post_padding(self) -> Shape:
        """The padding after the last element."""

    @native_property("PaddingMode")
    def padding_mode(self) -> PaddingMode:
        """The rounding mode of the output size, or a SAME mode that derives the padding from the stride."""


class _ConvolutionLayerBase(_SlidingWindowLayer):
    """Base class of convolution and transposed convolution."""

    @native_property("KernelSizeNd")
    def kernel_size_nd(self) -> Shape:
        """The spatial size of the kernel."""

    @native_property("DilationNd")
    def dilation_nd(self) -> Shape:
        """The spacing between kernel elements."""

    @native_property("NbOutputMaps")
    def num_output_maps(self) -> int:
        """The number of output channels."""

    @native_property("NbGroups")
    def num_groups(self) -> int:
        """The number of channel groups."""

    @weights_property("KernelWeights")
    def kernel(self) -> WeightsArray:
        """The kernel weights."""

    @weights_property("BiasWeights")
    def bias(self) -> WeightsArray:
        """The bias for each output channel, or empty weights."""


@register_layer_class("IConvolutionLayer", LayerType.CONVOLUTION)
class ConvolutionLayer(_ConvolutionLayerBase):
    """A convolution. Its kernel is laid out as (output channels, input channels / groups, *window).

    Input 1 can supply the kernel and input 2 the bias, if the corresponding weights are empty.
    """


@register_layer_class("IDeconvolutionLayer", LayerType.DECONVOLUTION)
class DeconvolutionLayer(_ConvolutionLayerBase):
    """A transposed convolution. Its kernel is laid out as (input channels, output channels / groups, *window).

    Input 1 can supply the kernel and input 2 the bias, if the corresponding weights are empty.
    """


@register_layer_class("IPoolingLayer", LayerType.POOLING)
class PoolingLayer(_SlidingWindowLayer):
    """Computes the maximum or the mean of each window."""

    @native_property("PoolingType")
    def pooling_type(self) -> PoolingType:
        """The pooling operator."""

    @native_property("WindowSizeNd")
    def window_size_nd(self) -> Shape:
        """The size of the window."""

    @native_property("BlendFactor")
    def blend_factor(self) -> float:
        """The weight of the mean in MAX_AVERAGE_BLEND, from 0 to 1."""

    @native_property("AverageCountExcludesPadding")
    def average_count_excludes_padding(self) -> bool:
        """Whether padding elements are excluded from the mean's divisor."""

    type = create_type_property(pooling_type)


class ConvolutionLayersMixin(Handle):
    """`NetworkDefinition` methods that add convolution and pooling layers."""

    def add_convolution_nd(
        self,
        input: Tensor,
        num_output_maps: int,
        kernel_shape: ShapeLike,
        kernel: LayerWeights,
        bias: LayerWeights = None,
    ) -> ConvolutionLayer:
        """Add a convolution in two or three dimensions."""
        kernel, bias = resolve_empty_weights(input, kernel, bias)
        return self._add_convolution_nd(input, num_output_maps, kernel_shape, kernel, bias)

    def add_deconvolution_nd(
        self,
        input: Tensor,
        num_output_maps: int,
        kernel_shape: ShapeLike,
        kernel: LayerWeights,
        bias: LayerWeights = None,
    ) -> DeconvolutionLayer:
        """Add a transposed convolution in two or three dimensions."""
        kernel, bias = resolve_empty_weights(input, kernel, bias)
        return self._add_deconvolution_nd(input, num_output_maps, kernel_shape, kernel, bias)

    @native_method("addPoolingNd")
    def add_pooling_nd(self, input: Tensor, type: PoolingType, window_size: ShapeLike) -> PoolingLayer:
        """Add pooling in two or three dimensions."""

    @native_method("addConvolutionNd")
    def _add_convolution_nd(
        self, input: Tensor, num_output_maps: int, kernel_shape: ShapeLike, kernel: LayerWeights, bias: LayerWeights
    ) -> ConvolutionLayer:
        """Both weights must have the same data type, even if empty."""

    @native_method("addDeconvolutionNd")
    def _add_deconvolution_nd(
        self, input: Tensor, num_output_maps: int, kernel_shape: ShapeLike, kernel: LayerWeights, bias: LayerWeights
    ) -> DeconvolutionLayer:
        """Both weights must have the same data type, even if empty."""
