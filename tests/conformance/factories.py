"""Factories for the objects that no annotated member returns. Each returns NVIDIA's object, then trtsharp's."""

import numpy as np

import trtsharp._binding
from trtsharp._binding.layers.layer import LAYER_CLASSES
from trtsharp._ffi.callback import Callback
from trtsharp._ffi.handle import CLASSES

from .argument_samples import UnavailableError, get_enum_pairs
from .callbacks import create_callback_pair
from .members import find_reference_class
from .stub_responses import get_sample_name


def _create_logger(objects, cls, index):
    return objects.nvidia.Logger(), trtsharp.Logger()


def _create_network(objects, cls, index):
    builder = objects.get_pair(trtsharp.Builder)
    flags = 0 if objects.recorder.table.line == 10 else 1
    objects.recorder.begin_call_pair()
    return builder.reference.create_network(flags), builder.actual.create_network()


def _create_callback(objects, cls, index):
    return create_callback_pair(objects, cls._interface)


def _create_writer(objects, cls, index):
    return create_callback_pair(objects, "IStreamWriter")


def _create_native_writer(objects, cls, index):
    reference, actual = create_callback_pair(objects, "IStreamWriter")
    return reference, cls(actual)


def _create_native_reader(objects, cls, index):
    reference, actual = create_callback_pair(objects, "IStreamReaderV2")
    return reference, cls(objects.adapter, actual)


def _create_in_both(objects, create):
    return create(objects.nvidia), create(trtsharp)


def _create_timing_key(objects, cls, index):
    return _create_in_both(objects, lambda module: module.TimingCacheKey.parse(f"0x{bytes(range(7, 23)).hex()}"))


def _create_timing_value(objects, cls, index):
    return _create_in_both(objects, lambda module: module.TimingCacheValue(2**41 + 5, 0.75))


def _create_fields(objects, cls, index):
    """These are the first two fields that a creator declares. NVIDIA's fields point into the arrays."""
    arrays = np.arange(1, 5, dtype=np.float32), np.arange(1, 6, dtype=np.float64)

    def create_fields(module):
        kinds = module.PluginFieldType.FLOAT32, module.PluginFieldType.FLOAT64
        return [module.PluginField(get_sample_name(i), arrays[i], kinds[i]) for i in range(len(arrays))]

    reference, actual = _create_in_both(objects, create_fields)
    return objects.nvidia.PluginFieldCollection(reference), trtsharp.PluginFieldCollection(actual)


def _require_interface(objects, cls):
    if cls._interface not in objects.recorder.table.classes or not find_reference_class(objects.nvidia, cls):
        raise UnavailableError(f"this release has no {cls._interface}")


def _create_creator(objects, cls, index):
    _require_interface(objects, cls)
    registry = objects.get_pair(trtsharp.PluginRegistry)
    reference = getattr(registry.reference, "get_creator", None) or registry.reference.get_plugin_creator
    with objects.recorder.record_calls({"IPluginCreatorInterface": cls._interface}):
        return reference(get_sample_name(0), get_sample_name(1)), registry.actual.get_creator(
            get_sample_name(0), get_sample_name(1)
        )


def _create_extended_plugin(objects, cls, index):
    """NVIDIA's binding learns a plugin's class from C++ type information, which the recording library lacks."""
    creators, collections = objects.get_pair(trtsharp.PluginCreator), objects.get_pair(trtsharp.PluginFieldCollection)
    objects.recorder.begin_call_pair()
    with objects.recorder.record_calls({"IPluginV2": cls._interface, "getTensorRTVersion": 1 << 24}):
        reference, actual = (
            creator.create_plugin("name", fields) for creator, fields in zip(creators, collections, strict=True)
        )
    reference.__class__ = find_reference_class(objects.nvidia, cls)
    return reference, actual


def _create_capability(objects, cls, index):
    _require_interface(objects, cls)
    plugin = objects.get_pair(trtsharp.PluginV3)
    roles = get_enum_pairs(objects.nvidia, trtsharp.PluginCapabilityType)
    role = next(role for role in roles if role.actual.name in cls.__name__.upper())
    if (reference := plugin.reference.get_capability_interface(role.reference)) is None:
        raise UnavailableError("this binding cannot ask a native plugin for its capabilities")
    return reference, plugin.actual.get_capability_interface(role.actual)


def _create_parser_error(objects, cls, index):
    parser = objects.get_pair(trtsharp.OnnxParser)
    return parser.reference.get_error(0), parser.actual._get_error(0)


def is_layer(cls):
    return issubclass(cls, trtsharp.Layer)


def get_existing_layer(objects, cls):
    """Get a layer that no method adds. NVIDIA's binding leaves it to the user to give such a layer its class."""
    for layer_type in get_enum_pairs(objects.nvidia, trtsharp.LayerType):
        if issubclass(layer_class := LAYER_CLASSES.get(layer_type.actual, trtsharp.Layer), cls):
            _require_interface(objects, layer_class)
            networks = objects.get_pair(trtsharp.NetworkDefinition)
            with objects.recorder.record_calls(
                {"ILayer": layer_class._interface, "LayerType": int(layer_type.reference)}
            ):
                reference, actual = (network.get_layer(0) for network in networks)
            reference.__class__ = find_reference_class(objects.nvidia, layer_class)
            return reference, actual
    raise UnavailableError(f"this release has no {cls._interface}")


FACTORIES = {
    "Logger": _create_logger,
    "NetworkDefinition": _create_network,
    "StreamWriter": _create_writer,
    "NativeWriter": _create_native_writer,
    "StreamSource": _create_native_reader,
    "TimingCacheKey": _create_timing_key,
    "TimingCacheValue": _create_timing_value,
    "PluginFieldCollection": _create_fields,
    "GpuAllocatorBase": _create_callback,
    "NativeError": _create_parser_error,
    "PluginV2Ext": _create_extended_plugin,
    **dict.fromkeys(("PluginCreator", "PluginCreatorV3One"), _create_creator),
    **{cls.__name__: _create_capability for cls in CLASSES.values() if cls._interface.startswith("IPluginV3One")},
    **{
        name: _create_callback for name, cls in CLASSES.items() if issubclass(cls, Callback) and hasattr(trtsharp, name)
    },
}
