"""The mixture-of-experts layer."""

from __future__ import annotations

from trtsharp._binding.layers.enums import LayerType, MoEActType
from trtsharp._binding.layers.layer import Layer, register_layer_class
from trtsharp._binding.layers.tensor import Tensor
from trtsharp._binding.types.dtypes import DataType
from trtsharp._common.constants import Shape
from trtsharp._common.result import make_try_variant
from trtsharp._ffi.annotations import ShapeLike
from trtsharp._ffi.declarations import native_method, native_property
from trtsharp._ffi.handle import Handle

__all__ = ["MoELayer"]


@register_layer_class("IMoELayer", LayerType.MOE)
class MoELayer(Layer):
    """Routes each token to its selected experts, and sums their outputs weighted by score.

    An expert computes `down(up(x) * activation(gate(x)))`.
    """

    @native_method("setInput")
    def set_input(self, index: int, tensor: Tensor) -> None:
        """Replace the hidden states (0), the selected experts (1) or their scores (2)."""

    @native_method("setGatedWeights")
    def set_gated_weights(
        self, fc_gate_weights: Tensor, fc_up_weights: Tensor, fc_down_weights: Tensor, activation_type: MoEActType
    ) -> None:
        """Set the weights: (experts, hidden, inner) for gate and up, and (experts, inner, hidden) for down."""

    @native_method("setGatedBiases")
    def set_gated_biases(self, fc_gate_biases: Tensor, fc_up_biases: Tensor, fc_down_biases: Tensor) -> None:
        """Set the biases: (experts, inner) for gate and up, and (experts, hidden) for down."""

    @native_method("setQuantizationStatic")
    def set_quantization_static(self, fc_down_activation_scale: Tensor, data_type: DataType) -> None:
        """Quantize the input of `down` by a fixed scale."""

    @native_method("setQuantizationDynamicDblQ")
    def set_quantization_dynamic_dbl_q(
        self,
        fc_down_activation_dbl_q_scale: Tensor,
        data_type: DataType,
        block_shape: ShapeLike,
        dyn_q_output_scale_type: DataType,
    ) -> None:
        """Quantize the input of `down` block by block at run time, and the blocks' scales by a fixed scale."""

    @native_method("setSwigluParams")
    def set_swiglu_params(self, limit: float, alpha: float, beta: float) -> None:
        """Set all three SwiGLU parameters."""

    @native_property("ActivationType")
    def activation_type(self) -> MoEActType:
        """The function applied to the gate."""

    @native_property("QuantizationToType")
    def quantization_to_type(self) -> DataType:
        """The type to which the input of `down` is quantized."""

    @native_property("QuantizationBlockShape")
    def quantization_block_shape(self) -> Shape | None:
        """The shape of the blocks that share a scale, or None if unset."""

    @native_property("DynQOutputScaleType")
    def dyn_q_output_scale_type(self) -> DataType:
        """The type of the scales that are computed at run time."""

    @native_property("SwigluParamLimit")
    def swiglu_param_limit(self) -> float:
        """The bound at which SwiGLU clamps its inputs."""

    @native_property("SwigluParamAlpha")
    def swiglu_param_alpha(self) -> float:
        """The factor inside SwiGLU's sigmoid."""

    @native_property("SwigluParamBeta")
    def swiglu_param_beta(self) -> float:
        """The offset that SwiGLU adds to the output of `up`."""


class MoELayersMixin(Handle):
    """`NetworkDefinition` methods that add mixture-of-experts layers."""

    @native_method("addMoE")
    def add_moe(
        self, hidden_states: Tensor, selected_experts_for_tokens: Tensor, scores_for_selected_experts: Tensor
    ) -> MoELayer:
        """Add a mixture of experts for (batch, tokens, hidden). Expert indices and scores are (batch, tokens, k)."""

    try_add_moe = make_try_variant(add_moe)
