"""Calls trtsharp's plugin method specs on a plugin that is written in Python with NVIDIA's binding.

That binding cannot call most methods of a native plugin. It does implement them, so each trtsharp call must
reach the Python method of the same name.
"""

import numpy as np

import trtsharp

from .argument_samples import UnavailableError
from .comparison import normalize_value
from .recording_callbacks import create_recording_callback

# For each native getter, the attribute that it reads and a value.
CORE_ATTRIBUTES = {
    "getPluginName": ("plugin_name", "a name"),
    "getPluginVersion": ("plugin_version", "a version"),
    "getPluginNamespace": ("plugin_namespace", "a namespace"),
}
BUILD_ATTRIBUTES = {
    "getNbOutputs": ("num_outputs", 2),
    "getFormatCombinationLimit": ("format_combination_limit", 17),
    "getMetadataString": ("metadata_string", "some metadata"),
    "getTimingCacheID": ("timing_cache_id", "an id"),
}
# Both bindings would delete a clone, and NVIDIA's frees the fields that it has returned.
_retained = []


def _create_reference_plugin(nvidia):
    def create_recording_method(name, return_value):
        return lambda self, *arguments: self._record_call(name, *arguments, return_value=return_value)

    values = np.array([7, 8], np.int32)
    field_list = nvidia.PluginFieldCollection([nvidia.PluginField("size", values, nvidia.PluginFieldType.INT32)])
    fields = nvidia.PluginFieldCollection_(field_list)
    build = getattr(nvidia, "IPluginV3OneBuildV2", nvidia.IPluginV3OneBuild)
    bases = nvidia.IPluginV3, nvidia.IPluginV3OneCore, build, nvidia.IPluginV3OneRuntime

    def initialize(self):
        for base in bases:
            base.__init__(self)
        for name, value in (CORE_ATTRIBUTES | BUILD_ATTRIBUTES).values():
            setattr(self, name, value)

    def clone(self):
        return self._record_call("clone", return_value=_create_reference_plugin(nvidia))

    return create_recording_callback(
        nvidia,
        type("Plugin", bases, {"__init__": initialize}),
        get_capability_interface=lambda self, role: self,
        get_output_data_types=create_recording_method("get_output_data_types", [nvidia.int8, nvidia.float16]),
        get_valid_tactics=create_recording_method("get_valid_tactics", [11, 12, 13]),
        get_aliased_input=create_recording_method("get_aliased_input", 4),
        set_tactic=create_recording_method("set_tactic", None),
        get_fields_to_serialize=create_recording_method("get_fields_to_serialize", fields),
        clone=clone,
        values=values,
    )


def _wrap_plugin(objects, reference):
    """Return trtsharp's wrapper of NVIDIA's plugin. Get the address by adding it to a network."""
    network, addresses = objects.get_pair(trtsharp.NetworkDefinition), []
    objects.recorder.visitors = {"IPluginV3": addresses.append}
    network.reference.add_plugin_v3([objects.get_pair(trtsharp.Tensor).reference], [], reference)
    actual = trtsharp.PluginV3.__new__(trtsharp.PluginV3)
    actual._set_owner(network.actual, *addresses)
    return actual


def check_python_plugin(objects, check_result):
    if not hasattr(objects.nvidia.INetworkDefinition, "add_plugin_v3"):
        raise UnavailableError("this binding cannot add a version 3 plugin")
    reference = _create_reference_plugin(objects.nvidia)
    plugin = _wrap_plugin(objects, reference)
    role = trtsharp.PluginCapabilityType
    core, build, runtime = map(plugin.get_capability_interface, (role.CORE, role.BUILD, role.RUNTIME))

    def confirm_slots(target, *native_names):
        methods = objects.recorder.table.classes[target._interface]
        check_result.confirmed.update(
            objects.recorder.get_slot_id(target._interface, method.impl_offset, method.slot)
            for method in methods
            if method.name in native_names
        )

    for target, attributes in ((core, CORE_ATTRIBUTES), (build, BUILD_ATTRIBUTES)):
        for name, value in attributes.values():
            check_result.expect_equal(name, value, getattr(target, name))
        confirm_slots(target, *attributes)
    check_result.expect_equal(
        "the interface", ("PLUGIN_V3ONE_CORE", 1, 0), normalize_value(objects.nvidia, core.interface_info)
    )
    check_result.expect_equal("the language", "<PYTHON>", normalize_value(objects.nvidia, core.api_language))
    confirm_slots(core, "getInterfaceInfo", "getAPILanguage")
    confirm_slots(plugin, "getCapabilityInterface")
    # Each line: the object, the method, its arguments, the result, and the native methods behind it.
    calls = [
        (build, "get_output_data_types", [[trtsharp.DataType.INT32]], ("<INT8>", "<HALF>"), "getOutputDataTypes"),
        (build, "get_valid_tactics", [], (11, 12, 13), "getNbTactics", "getValidTactics"),
        (build, "get_aliased_input", [1], 4, "getAliasedInput"),
        (runtime, "set_tactic", [12], None, "setTactic"),
        (runtime, "get_fields_to_serialize", [], (("size", "INT32", 2),), "getFieldsToSerialize"),
        (plugin, "clone", [], "a IPluginV3", "clone"),
    ]
    for target, name, arguments, result, *native_names in calls:
        if name == "get_aliased_input" and not hasattr(objects.nvidia, "IPluginV3OneBuildV2"):
            continue
        reference._recorded_calls.clear()
        return_value = getattr(target, name)(*arguments)
        _retained.append((return_value, reference))
        check_result.expect_equal(name, result, normalize_value(objects.nvidia, return_value))
        check_result.expect_equal(
            name,
            normalize_value(objects.nvidia, reference._recorded_calls[:1]),
            normalize_value(objects.nvidia, [(name, *arguments)]),
        )
        confirm_slots(target, *native_names)
