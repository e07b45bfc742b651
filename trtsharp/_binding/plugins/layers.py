"""The layers that run plugins."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated

from trtsharp._binding.layers.enums import LayerType
from trtsharp._binding.layers.layer import Layer, register_layer_class
from trtsharp._binding.plugins.delegates.base import has_python_objects, unwrap_python_object
from trtsharp._binding.plugins.v2 import PluginV2
from trtsharp._binding.plugins.v3 import PluginV3
from trtsharp._ffi.annotations import ConvertWith
from trtsharp._ffi.declarations import native_getter

__all__ = ["PluginV2Layer", "PluginV3Layer"]


@register_layer_class("IPluginV2Layer", LayerType.PLUGIN_V2)
class PluginV2Layer(Layer):
    """Runs a version 2 plugin."""

    @native_getter("getPlugin")
    def plugin(self) -> Annotated[PluginV2, ConvertWith(PluginV2, None, unwrap_python_object)]:
        """The layer's plugin. It is valid while the network is open."""


@register_layer_class("IPluginV3Layer", LayerType.PLUGIN_V3)
class PluginV3Layer(Layer):
    """Runs a version 3 plugin."""

    @native_getter("getPlugin")
    def plugin(self) -> Annotated[PluginV3, ConvertWith(PluginV3, None, unwrap_python_object)]:
        """The layer's plugin. It is valid while the network is open."""


def has_python_plugin(network: Iterable[Layer]) -> bool:
    """Return whether a layer of `network` runs a plugin that is implemented in Python."""
    return has_python_objects() and any(
        isinstance(layer, PluginV2Layer | PluginV3Layer) and layer.plugin._is_python for layer in network
    )
