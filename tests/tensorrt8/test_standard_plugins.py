"""NVIDIA's standard plugins in the real TensorRT 8.6.0, without a GPU."""

import ctypes
import struct

import pytest

import trtsharp as trt
from tests.binding.plugins import sample
from tests.binding.plugins.stub_libraries import DEPENDENCIES, compile_c, compile_stub_libraries
from tests.binding.plugins.subprocess_steps import NMS_FIELDS
from tests.support.processes import run_python
from trtsharp._binding.plugins import standard_checks
from trtsharp._common.result import make_try_variant

Type = trt.PluginFieldType


@pytest.fixture(scope="module")
def stub_libraries(library, tmp_path_factory):
    return compile_stub_libraries(tmp_path_factory.mktemp("stubs"), library)


@pytest.fixture(scope="module")
def registry(library, stub_libraries):
    """The global registry. A stub `getLogger` replaces that of a runtime, which cannot be created without a GPU."""
    source = f"void* getLogger() {{ return (void*){library._get_logger_address()}; }}"
    ctypes.CDLL(compile_c(stub_libraries / "liblogger.so", source), ctypes.RTLD_GLOBAL)
    for name in DEPENDENCIES:
        ctypes.CDLL(str(stub_libraries / name))
    assert trt.init_libnvinfer_plugins()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(standard_checks, "has_global_logger", lambda library: True)
        yield trt.get_plugin_registry()


def test_inventory_has_standard_plugins_and_fields(registry):
    inventory = registry.get_inventory()
    assert (inventory.line, inventory.source, len(inventory.creators)) == (8, trt.PluginRegistrySource.GLOBAL, 73)
    clip = inventory.find_creator("Clip_TRT", "1")
    assert [(field.name, field.field_type, field.length) for field in clip.fields] == [
        ("clipMin", Type.FLOAT32, 1),
        ("clipMax", Type.FLOAT32, 1),
    ]
    assert (clip.interface_info, clip.api_language) == (None, trt.ApiLanguage.UNKNOWN)


def test_get_creator_finds_every_listed_creator(registry):
    for creator in registry.all_creators:
        assert registry.get_creator(creator.name, creator.plugin_version, creator.plugin_namespace) == creator


def test_shared_builder_registry_includes_standard_plugins(registry):
    assert trt.get_builder_plugin_registry().get_inventory().find_creator("EfficientNMS_TRT", "1")


def test_interface_info_on_line_8_is_unsupported(registry):
    with pytest.raises(trt.NotSupportedError, match=r"TensorRT 8\.6\.0.*10\.0"):
        registry.get_creator("Clip_TRT", "1").interface_info  # noqa: B018


def test_standard_plugin_serializes_its_field_values(registry):
    creator = registry.get_creator("Clip_TRT", "1")
    serialized = creator.create_plugin("clip", {"clipMin": -1, "clipMax": 6}).clone().serialize()
    assert struct.unpack_from("ff", serialized) == (-1, 6)
    assert creator.deserialize_plugin("clip", serialized).serialize() == serialized


def test_dynamic_plugin_has_concrete_class_and_output_types(registry):
    plugin = registry.get_creator("EfficientNMS_TRT", "1").create_plugin("nms", NMS_FIELDS)
    assert type(plugin) is trt.PluginV2DynamicExtBase
    types = [plugin.get_output_data_type(index, [trt.float16] * 2) for index in range(plugin.num_outputs)]
    assert types == [trt.int32, trt.float16, trt.float16, trt.int32]
    with pytest.raises(trt.InputError, match=r"index must be in range\(4\), got 4"):
        plugin.get_output_data_type(4, [trt.float16] * 2)
    with pytest.raises(trt.InputError, match="expected 2 or 3 input"):
        plugin.get_output_data_type(0, [])


def test_create_plugin_with_rejected_value_raises_with_plugin_message(registry):
    with pytest.raises(trt.InputError, match="outputHeight > 0"):
        registry.get_creator("ROIAlign_TRT", "1").create_plugin("p", {"output_height": -1})


ATTENTION = {"type_id": 1, "hidden_size": 64, "num_heads": 1, "has_mask": 0}
PRIORS = {"aspectRatios": 1, "flip": 0, "clip": 0, "variance": [1] * 4, "offset": 0.5}
PRIORS |= dict.fromkeys(["imgH", "imgW", "stepH", "stepW"], 8)


@pytest.mark.parametrize(
    ("name", "version", "fields", "reason"),
    [
        (
            "CustomQKVToContextPluginDynamic",
            "2",
            {"num_heads": 2},
            "missing required fields: type_id, hidden_size, has_mask",
        ),
        ("CustomQKVToContextPluginDynamic", "2", ATTENTION | {"num_heads": 0}, "num_heads to be positive"),
        ("CustomQKVToContextPluginDynamic", "2", ATTENTION | {"type_id": -1}, "type_id to be 0, 1 or 2"),
        ("CustomQKVToContextPluginDynamic", "2", ATTENTION | {"type_id": 0, "var_seqlen": 1}, "with var_seqlen"),
        ("DisentangledAttention_TRT", "1", {}, "missing required fields: span, factor"),
        ("DisentangledAttention_TRT", "1", {"span": 1, "factor": 1}, "factor to be > 0 and < 1"),
        ("DisentangledAttention_TRT", "1", {"span": -1, "factor": 0.5}, "span to be >= 0"),
        ("DLRM_BOTTOM_MLP_TRT", "1", {}, "missing required fields: inputChannels"),
        ("RnRes2Br1Br2c_TRT", "2", {}, "missing required fields: c_br1_w"),
        ("RnRes2Br2bBr2c_TRT", "1", {}, "missing required fields: c_br2b_w"),
        ("GridAnchor_TRT", "1", {}, "missing required fields: minSize"),
        ("PriorBox_TRT", "1", PRIORS | {"minSize": 0, "maxSize": 4}, "positive values in minSize"),
        ("PriorBox_TRT", "1", PRIORS | {"minSize": 4, "maxSize": 4}, "greater than each"),
        ("Region_TRT", "1", {}, r"C\+\+ structures"),
    ],
)
def test_create_plugin_with_crashing_fields_raises(registry, name, version, fields, reason):
    with pytest.raises(trt.InputError, match=reason):
        registry.get_creator(name, version).create_plugin("p", fields)


def test_create_plugin_with_boundary_values_succeeds(registry):
    plugin = registry.get_creator("DisentangledAttention_TRT", "1").create_plugin("p", {"span": 0, "factor": 0.5})
    assert struct.unpack("if", plugin.serialize()) == (0, 0.5)


def test_serialize_of_build_only_plugin_raises(registry):
    fields = {"prenms_topk": 1, "keep_topk": 1, "fg_threshold": 1, "iou_threshold": 1}
    with pytest.raises(trt.InputError, match="only as part of a plan"):
        registry.get_creator("MultilevelProposeROI_TRT", "1").create_plugin("p", fields).serialize()


def test_deserialize_of_unknown_state_requires_trusted(registry):
    with pytest.raises(trt.InputError, match="trusted=True"):
        registry.get_creator("Proposal", "1").deserialize_plugin("p", b"\xff" * 64)
    clip = registry.get_creator("Clip_TRT", "1")
    state = struct.pack("ff", -7, 7) + clip.create_plugin("p", {"clipMin": 0, "clipMax": 1}).serialize()[8:]
    assert clip.deserialize_plugin("p", state, trusted=True).serialize() == state


@pytest.mark.parametrize(
    ("boxes", "scores", "is_valid"),
    [
        ((1, 9, 4), (1, 9, 3), True),
        ((-1, -1, 3, 4), (-1, -1, 3, 1), True),
        ((1, 9, 3), (1, 9, 4), False),
        ((1, 9, 2, 4), (1, 9, 3), False),
        ((9, 4), (9, 3), False),
        ((), (), False),
    ],
)
def test_validate_nms_shapes_rejects_shapes_that_abort(boxes, scores, is_valid):
    assert make_try_variant(standard_checks.validate_nms_shapes)(boxes, scores).ok == is_valid


@pytest.mark.parametrize("self_registering", [False, True])
def test_custom_library_on_line_8_receives_32_bit_shapes(library, tmp_path, self_registering):
    path = sample.compile_library(tmp_path, library, f"Own{self_registering}", self_registering=self_registering)
    (creator,) = trt.load_plugin_library(path)
    assert sample.read_state(creator.create_plugin("p", {"shapes": [(2, 3), (4,)]})) == "shapes=2x3,4,;"
    with pytest.raises(trt.InputError, match="32-bit"):
        creator.create_plugin("p", {"shapes": [(2**31,)]})
    assert sample.count_live_plugins(path) == 0


def test_standard_plugins_without_gpu_register_but_creation_raises_cuda_error(stub_libraries):
    code = """
    import trtsharp as trt
    trt.init_libnvinfer_plugins(None, "".join(["my", "space"]))
    registry = trt.get_plugin_registry()
    print(registry.try_get_creator("Clip_TRT", "1").status.name)
    try:
        registry.get_creator("Clip_TRT", "1", "myspace").create_plugin("p")
    except trt.CudaError as error:
        print(error)
    """
    status, message = run_python(code, LD_LIBRARY_PATH=stub_libraries, CUDA_VISIBLE_DEVICES="")
    assert (status, "NVIDIA driver" in message) == ("NOT_FOUND", True)


def test_load_plugin_library_for_other_major_version_raises(tmp_path):
    path = compile_c(tmp_path / "libten.so", "int getInferLibVersion() { return 101601; }")
    with pytest.raises(trt.NotSupportedError, match=r"linked to another TensorRT.*compile it for TensorRT 8\.6\.0"):
        trt.load_plugin_library(path)
