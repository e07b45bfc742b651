"""The plugin registries of a real library, and the builder's queries."""

import dataclasses

import pytest

import trtsharp as trt
from tests.support.processes import run_python

Status = trt.BridgeStatusCode
Type = trt.PluginFieldType


def get_names(creators):
    return {creator.name for creator in creators}


def test_builder_plugin_registry_is_available(builder):
    assert builder.is_plugin_registry_available() is True
    assert tuple(builder.try_is_plugin_registry_available()) == (True, True, "OK")


def test_inventory_after_builder_closes_keeps_creator_declarations(builder, library, sample_path):
    ok, inventory, diagnostic = builder.try_get_plugin_registry_inventory()
    assert ok, diagnostic
    assert inventory == builder.get_plugin_registry_inventory()
    builder.close()
    assert (inventory.line, inventory.source) == (library.line, trt.PluginRegistrySource.BUILDER)
    assert (inventory.has_error_recorder, inventory.parent_search_enabled) == (False, True)
    info = inventory.find_creator("SampleV2", "1")
    assert [dataclasses.astuple(field) for field in info.fields] == [
        ("scale", Type.FLOAT32, 1, False),
        ("sizes", Type.INT32, 2, False),
        ("label", Type.CHAR, 1, True),
        ("shapes", Type.DIMS, 1, False),
        ("anything", Type.UNKNOWN, 0, False),
    ]
    versioned = (trt.InterfaceInfo("PLUGIN CREATOR_V1", 1, 0), trt.ApiLanguage.CPP)
    assert (info.interface_info, info.api_language) == ((None, -1) if library.line == 8 else versioned)
    assert inventory.find_creator("SampleV2", "2") is None


def test_lookup_of_registered_creator_succeeds(builder, sample_path):
    assert builder.is_plugin_creator_registered("SampleV2", "1", "")
    assert tuple(builder.try_is_plugin_creator_registered("SampleV2", "1", "")) == (True, True, "OK")
    info = builder.try_get_plugin_creator("SampleV2", "1", "").value
    assert (info.name, info.version, info.namespace) == ("SampleV2", "1", "")


@pytest.mark.parametrize(
    "key",
    [
        ("Absent", "1", ""),
        ("SampleV2", "2", ""),
        ("SampleV2", "1", "other"),
        ("", "", ""),
        ("SampleV2", "1", "n" * 5000),
    ],
    ids=["name", "version", "namespace", "empty", "long"],
)
def test_lookup_of_absent_creator_returns_not_found_without_logging(builder, sample_path, caplog, key):
    assert tuple(builder.try_is_plugin_creator_registered(*key)) == (True, False, "OK")
    result = builder.try_get_plugin_creator(*key)
    assert (result.ok, result.value, result.status) == (False, None, Status.NOT_FOUND)
    assert repr(key[0]) in result.diagnostic
    assert caplog.messages == []


def test_get_creator_with_misspelled_name_suggests_match(sample_path):
    with pytest.raises(trt.InputError, match=r"did you mean .*\('SampleV2', '1', ''\)"):
        trt.get_plugin_registry().get_creator("SampelV2", "1")


@pytest.mark.parametrize("key", [(None, "1"), ("SampleV2", 1), ("SampleV2", "1", None)])
def test_lookup_with_non_string_key_raises_type_error(builder, key):
    with pytest.raises(TypeError, match="each be a str"):
        builder.is_plugin_creator_registered(*key)


def test_builder_registry_without_parent_search_hides_global_creators(builder, sample_path):
    builder.get_plugin_registry().parent_search_enabled = False
    inventory = builder.get_plugin_registry_inventory()
    assert (inventory.parent_search_enabled, inventory.creators) == (False, ())
    assert not builder.is_plugin_creator_registered("SampleV2", "1")


def test_shared_builder_registry_includes_global_creators(sample_path):
    inventory = trt.get_builder_plugin_registry().get_inventory()
    assert inventory.source is trt.PluginRegistrySource.BUILDER_CAPABILITY
    assert "SampleV2" in get_names(inventory.creators)


def test_library_in_local_registry_is_visible_only_there_until_deregistered(builder, local_path):
    registry = builder.get_plugin_registry()
    handle = registry.load_library(local_path)
    assert "LocalV2" in get_names(registry.all_creators)
    assert get_names(registry.plugin_creator_list) == {"LocalV2"}
    assert not trt.Builder().is_plugin_creator_registered("LocalV2", "1")
    plugin = registry.get_plugin_creator("LocalV2", "1").create_plugin("p")

    registry.deregister_library(handle)
    assert not builder.is_plugin_creator_registered("LocalV2", "1")
    assert plugin.clone().plugin_type == "LocalV2"
    assert "already deregistered" in registry.try_deregister_library(handle).diagnostic


def test_deregister_library_with_foreign_handle_raises(builder, local_path):
    handle = builder.get_plugin_registry().load_library(local_path)
    with pytest.raises(trt.InputError, match="another registry"):
        trt.get_plugin_registry().deregister_library(handle)
    with pytest.raises(TypeError, match="handle"):
        builder.get_plugin_registry().deregister_library(1234)


def test_creator_from_another_registry_registers_once_and_deregisters(builder, creator_v2):
    registry = builder.get_plugin_registry()
    registry.parent_search_enabled = False
    registry.register_creator(creator_v2)
    assert registry.get_creator("SampleV2", "1").create_plugin("p").plugin_type == "SampleV2"
    with pytest.raises(trt.InputError):
        registry.register_creator(creator_v2)
    registry.deregister_creator(creator_v2)
    assert not builder.is_plugin_creator_registered("SampleV2", "1")


@pytest.mark.parametrize("namespace", ["n" * 1024, "a\0b"], ids=["long", "null"])
def test_registration_with_invalid_namespace_raises(builder, creator_v2, namespace):
    with pytest.raises(trt.InputError, match="at most 1023 bytes"):
        builder.get_plugin_registry().register_creator(creator_v2, namespace)
    with pytest.raises(trt.InputError, match="at most 1023 bytes"):
        trt.init_libnvinfer_plugins(None, namespace)


@pytest.mark.parametrize("member", ["register_creator", "deregister_creator"])
@pytest.mark.parametrize("creator", [None, 1234, "SampleV2"])
def test_registration_of_non_creator_raises(builder, member, creator):
    with pytest.raises(trt.NotSupportedError if builder.line == 8 else TypeError):
        getattr(builder.get_plugin_registry(), member)(creator)


def test_registry_error_recorder_is_retained_until_detached(builder):
    recorder = trt.ErrorRecorder()
    builder.get_plugin_registry().error_recorder = recorder
    assert builder.get_plugin_registry().error_recorder is recorder
    assert builder.get_plugin_registry_inventory().has_error_recorder
    builder.get_plugin_registry().error_recorder = None
    assert not builder.get_plugin_registry_inventory().has_error_recorder


def test_registry_and_creators_of_closed_builder_raise_closed_error(builder, sample_path):
    registry = builder.get_plugin_registry()
    creator = registry.get_creator("SampleV2", "1")
    builder.close()
    calls = (registry.get_inventory, lambda: creator.create_plugin("p"), builder.try_get_plugin_registry_inventory)
    for call in calls:
        with pytest.raises(trt.ClosedError):
            call()


def test_exit_with_global_plugins_and_registries_succeeds(local_path):
    code = """
    import sys
    import trtsharp as trt
    registry = trt.get_plugin_registry()
    registry.error_recorder = trt.ErrorRecorder()
    builder = trt.Builder()
    builder.get_plugin_registry().load_library(sys.argv[1])
    plugins = [creator.create_plugin("p") for creator in builder.get_plugin_registry().all_creators]
    plugins.append(plugins)
    print(len(plugins) > 1)
    """
    assert run_python(code, local_path) == ["True"]


@pytest.mark.gpu
def test_runtime_registry_includes_global_creators(sample_path):
    with trt.Runtime() as runtime:
        inventory = runtime.try_get_plugin_registry().value.get_inventory()
    assert inventory.source is trt.PluginRegistrySource.RUNTIME
    assert "SampleV2" in get_names(inventory.creators)
