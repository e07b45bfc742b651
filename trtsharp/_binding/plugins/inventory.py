"""Immutable snapshots of registries and creators."""

from __future__ import annotations

from dataclasses import dataclass

from trtsharp._binding.callbacks import InterfaceInfo
from trtsharp._binding.plugins.creators import PluginCreator, PluginCreatorV3One
from trtsharp._binding.types.enums import ApiLanguage, PluginFieldType
from trtsharp._common.enums import ApiLine, NamedEnum
from trtsharp.adapters.adapter import Adapter

__all__ = ["PluginCreatorInfo", "PluginFieldInfo", "PluginRegistryInventory", "PluginRegistrySource"]


class PluginRegistrySource(NamedEnum):
    """The registry that an inventory describes."""

    BUILDER = 0
    GLOBAL = 1
    BUILDER_CAPABILITY = 2
    RUNTIME = 3


@dataclass(frozen=True)
class PluginFieldInfo:
    """A field that a creator declares. `has_data` is whether the declaration includes values."""

    name: str
    field_type: PluginFieldType
    length: int
    has_data: bool


@dataclass(frozen=True)
class PluginCreatorInfo:
    """A snapshot of a creator. In TensorRT 8, `interface_info` is None and `api_language` is `UNKNOWN`."""

    name: str
    version: str
    namespace: str
    interface_info: InterfaceInfo | None
    api_language: ApiLanguage
    fields: tuple[PluginFieldInfo, ...]


@dataclass(frozen=True)
class PluginRegistryInventory:
    """A snapshot of a registry's creators, including those of its parents if parent search is enabled."""

    line: ApiLine
    source: PluginRegistrySource
    has_error_recorder: bool
    parent_search_enabled: bool
    creators: tuple[PluginCreatorInfo, ...]

    def find_creator(
        self, plugin_name: str, plugin_version: str, plugin_namespace: str = ""
    ) -> PluginCreatorInfo | None:
        """Return the creator with exactly this name, version and namespace, or None."""
        key = (plugin_name, plugin_version, plugin_namespace)
        return next((info for info in self.creators if (info.name, info.version, info.namespace) == key), None)


def describe_creator(creator: PluginCreator | PluginCreatorV3One, adapter: Adapter) -> PluginCreatorInfo:
    """Return a snapshot of `creator`."""
    is_versioned = adapter.capabilities.versioned_interfaces
    entries = creator._read_field_entries()
    return PluginCreatorInfo(
        creator.name,
        creator.plugin_version,
        creator.plugin_namespace,
        creator.interface_info if is_versioned else None,
        creator.api_language if is_versioned else ApiLanguage.UNKNOWN,
        tuple(PluginFieldInfo(entry.name, entry.type, entry.length, bool(entry.address)) for entry in entries),
    )
