"""Creating, cloning and destroying version 2 and version 3 plugins."""

import gc

import ml_dtypes
import numpy as np
import pytest

import trtsharp as trt
from tests.binding.plugins import sample

Capability = trt.PluginCapabilityType
Type = trt.PluginFieldType


@pytest.fixture
def creator_v3(sample_path):
    return trt.get_plugin_registry().get_creator("SampleV3", "3")


@pytest.fixture
def count_plugins(sample_path):
    """A function that returns the number of plugins that the test has created and not destroyed."""
    gc.collect()
    before = sample.count_live_plugins(sample_path)
    return lambda: sample.count_live_plugins(sample_path) - before


@pytest.mark.parametrize(("name", "cls"), [("plain", trt.PluginV2), ("p", trt.PluginV2Ext)])
def test_v2_plugin_reports_class_identity_and_formats(creator_v2, name, cls):
    plugin = creator_v2.create_plugin(name)
    assert type(plugin) is cls
    assert (plugin.plugin_type, plugin.plugin_version, plugin.plugin_namespace) == ("SampleV2", "1", "")
    assert plugin.num_outputs == 1
    assert plugin.supports_format(trt.float32, trt.TensorFormat.LINEAR)
    assert not plugin.supports_format(trt.float16, trt.TensorFormat.LINEAR)


def test_v2_plugin_serialization_round_trips(creator_v2):
    serialized = creator_v2.create_plugin("p", {"sizes": [1, 2]}).serialize()
    assert sample.read_state(creator_v2.deserialize_plugin("p", serialized)) == "sizes=1,2,;"


def test_create_plugin_returning_null_raises_with_omitted_fields(creator_v2):
    with pytest.raises(trt.InputError, match=r"(?s)SampleV2.*omitted fields: sizes, label"):
        creator_v2.create_plugin("reject", {"scale": 1})


def test_clone_after_original_closes_retains_fields_and_namespace(creator_v2):
    plugin = creator_v2.create_plugin("lazy", {"label": "x" * 2000})
    plugin.plugin_namespace = "".join(["name", "space"])
    clone = plugin.clone()
    plugin.close()
    del plugin
    gc.collect()
    allocations = [bytearray(b"?" * size) for size in (16, 48, 2257) for _ in range(100)]
    assert (sample.read_state(clone), clone.plugin_namespace) == (f"label={'x' * 2000};", "namespace"), len(allocations)


@pytest.mark.parametrize("creator", ["creator_v2", pytest.param("creator_v3", marks=pytest.mark.requires("plugin_v3"))])
def test_plugin_closed_or_unreferenced_is_destroyed_once(request, creator, count_plugins):
    with request.getfixturevalue(creator).create_plugin("p") as plugin:
        clone = plugin.clone()
        assert count_plugins() == 2
    plugin.close()
    assert count_plugins() == 1
    with pytest.raises(trt.ClosedError):
        plugin.clone()
    del clone
    assert count_plugins() == 0


@pytest.mark.requires("plugin_v3")
def test_v3_plugin_capabilities_forward_to_native_methods(creator_v3):
    plugin = creator_v3.create_plugin("p")
    core, build, runtime = (
        plugin.get_capability_interface(kind) for kind in (Capability.CORE, Capability.BUILD, Capability.RUNTIME)
    )
    assert (core.plugin_name, core.plugin_version, core.plugin_namespace) == ("SampleV3", "3", "")
    assert (build.num_outputs, build.format_combination_limit, build.get_aliased_input(0)) == (2, 17, -1)
    assert (build.metadata_string, build.timing_cache_id) == ("sample metadata", None)
    assert build.get_valid_tactics() == [7, 9]
    assert build.get_output_data_types([trt.float16, trt.int32]) == [trt.int32, trt.float16]
    with pytest.raises(trt.TensorRtError, match="error code 5"):
        build.get_output_data_types([])
    runtime.set_tactic(7)
    with pytest.raises(trt.TensorRtError, match="error code 1"):
        runtime.set_tactic(8)
    plugin.close()
    with pytest.raises(trt.ClosedError):
        core.plugin_name  # noqa: B018


@pytest.mark.requires("plugin_v3")
def test_v3_plugin_fields_of_every_type_round_trip(creator_v3):
    numbers = [Type.FLOAT16, Type.FLOAT32, Type.FLOAT64, Type.INT8, Type.INT16, Type.INT32, Type.INT64, Type.BF16]
    expected = {kind: [1, -2, 3] for kind in (*numbers, Type.FP8, Type.INT4, Type.FP4)} | {Type.DIMS: [(2**40, 3), ()]}
    fields = [trt.PluginField(kind.name, values, kind) for kind, values in expected.items()]
    plugin = creator_v3.create_plugin("p", fields, trt.TensorRTPhase.RUNTIME)
    assert plugin.get_capability_interface(Capability.BUILD) is None
    returned = plugin.get_capability_interface(Capability.RUNTIME).get_fields_to_serialize()
    assert {field.type: field.data.tolist() for field in returned} == expected


@pytest.mark.requires("plugin_v3")
def test_int4_field_is_packed_low_nibble_first(creator_v3, creator_v2):
    values = np.array([1, 2, -1, 0], ml_dtypes.int4)
    assert sample.read_state(creator_v2.create_plugin("p", {"anything": values})).startswith(f"anything={0x21},{0x0F},")


@pytest.mark.requires("plugin_v3")
def test_get_plugin_creator_for_v3_creator_raises(creator_v3):
    with pytest.raises(trt.InputError, match="use get_creator"):
        trt.get_plugin_registry().get_plugin_creator("SampleV3", "3")


def test_try_add_plugin_returns_layer_or_unsupported_diagnostic(builder, library, creator_v2):
    network = builder.create_network()
    x = network.add_input("x", trt.float32, (2, 3))
    v2 = network.try_add_plugin_v2([x], creator_v2.create_plugin("p"))
    if library.flavor == "rtx":
        assert (v2.status, str(library) in v2.diagnostic) == (trt.BridgeStatusCode.NOT_SUPPORTED, True)
    else:
        assert v2.ok, v2.diagnostic
        assert (v2.value.plugin.plugin_type, v2.value.get_output(0).shape) == ("SampleV2", (2, 3))
    if library.flavor == "rtx" or library.line == 8:
        assert "it is in TensorRT 10.0 and later" in network.try_add_plugin_v3([x], [], None).diagnostic
