"""Loading plugin libraries, directly and through `build`."""

import shutil
from pathlib import Path

import pytest

import trtsharp as trt
from tests.binding.plugins import sample
from tests.support.processes import run_python
from trtsharp._ffi import converters


def get_creator_names(library, name):
    return [f"{name}V2"] if library.line == 8 else [f"{name}V2", f"{name}V3"]


def test_load_plugin_library_again_returns_listed_creators(library, sample_path):
    assert sorted(creator.name for creator in trt.load_plugin_library(sample_path)) == get_creator_names(
        library, "Sample"
    )


def test_load_self_registering_library_returns_creators_each_time(library, tmp_path):
    path = sample.compile_library(tmp_path, library, "Own", self_registering=True)
    for _ in range(2):
        assert sorted(creator.name for creator in trt.load_plugin_library(path)) == get_creator_names(library, "Own")
    assert "use load_plugin_library" in trt.get_plugin_registry().try_load_library(path).diagnostic


def test_load_plugin_library_with_duplicate_names_raises(sample_path, tmp_path):
    with pytest.raises(trt.InputError):
        trt.load_plugin_library(shutil.copy(sample_path, tmp_path))
    assert trt.get_plugin_registry().get_creator("SampleV2", "1").create_plugin("p").plugin_type == "SampleV2"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (lambda original: b"", "not a Linux shared library"),
        (lambda original: b"MZ" + original, "not a Linux shared library"),
        (lambda original: original[: len(original) // 2], "truncated"),
        (lambda original: original.replace(b"libstdc++.so.6", b"libabsent.so.6"), "libabsent.so.6.*LD_LIBRARY_PATH"),
        (lambda original: Path(converters.__file__).read_bytes(), "added no plugin creator"),
    ],
    ids=["empty", "not ELF", "truncated", "dependency", "no plugins"],
)
def test_load_plugin_library_with_invalid_file_raises_with_reason(local_path, tmp_path, content, reason):
    path = tmp_path / "libbad.so"
    path.write_bytes(content(local_path.read_bytes()))
    with pytest.raises(trt.InputError, match=reason):
        trt.load_plugin_library(path)


def test_build_with_missing_plugin_library_names_it(library, tmp_path):
    with pytest.raises(trt.InputError, match=r"libmissing\.so"):
        trt.build(sample.create_model(library, "Local"), plugins=tmp_path / "libmissing.so")


def test_init_libnvinfer_plugins_returns_true_only_for_full_installation(library):
    assert trt.init_libnvinfer_plugins() is (library.flavor == "full")


def test_build_with_plugins_loads_them_before_parsing(library, local_path):
    code = """
    import sys
    import trtsharp as trt
    from tests.binding.plugins import sample, subprocess_steps

    subprocess_steps.configure_process()
    builder = trt.Builder()  # TensorRT 8 loads its kernels again whenever there has been no builder.
    model = sample.create_model(trt.load_library(), "Local")
    for plugins in [], [sys.argv[1]]:
        try:
            outcome = type(trt.build(model, plugins=plugins, optimization_level=0))
        except trt.ParseError as error:
            outcome = type(error)
        print("=", outcome.__name__, trt.Builder().is_plugin_creator_registered("LocalV2", "1"))
    """
    with_plugins = "= Plan True" if sample.parser_supports_plugins(library) else "= ParseError True"
    lines = run_python(code, local_path)
    assert [line for line in lines if line.startswith("= ")] == ["= ParseError False", with_plugins], lines


@pytest.mark.requires("parser_plugins")
def test_parsed_layer_plugin_closes_with_network_and_clone_survives(builder, library):
    network = builder.create_network()
    parsed = trt.OnnxParser(network).try_parse(sample.create_model(library, "Sample"))
    assert parsed.ok, parsed.diagnostic
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    (plugin,) = (layer.plugin for layer in layers if isinstance(layer, trt.PluginV2Layer | trt.PluginV3Layer))
    clone = plugin.clone()
    network.close()
    with pytest.raises(trt.ClosedError):
        plugin.clone()
    if library.line == 8:
        assert sample.read_state(clone) == "scale=2.500000,;"
    else:
        (field,) = clone.get_capability_interface(trt.PluginCapabilityType.RUNTIME).get_fields_to_serialize()
        assert (field.name, field.data.tolist()) == ("scale", [2.5])


@pytest.mark.requires("not parser_plugins")
def test_parser_without_plugin_support_rejects_a_plugin_node(builder, library):
    network = builder.create_network()
    parsed = trt.OnnxParser(network).try_parse(sample.create_model(library, "Sample"))
    assert "not supported in TensorRT-RTX" in parsed.diagnostic
