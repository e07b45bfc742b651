"""Builder methods that require no GPU."""

import io
import os
import weakref

import pytest

import trtsharp as trt
from tests.support.sample_networks import assert_unsupported, create_quick_config, create_relu_network
from trtsharp._cuda import device as cuda

Status = trt.BridgeStatusCode
STRONGLY_TYPED = trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED


@pytest.fixture
def builder():
    with trt.Builder(trt.Logger(handler=lambda severity, message: None)) as builder:
        yield builder


def test_builder_retains_logger_until_closed():
    logger = trt.Logger()
    builder, logger_reference = trt.Builder(logger), weakref.ref(logger)
    del logger
    assert builder.has_logger
    assert builder.logger is logger_reference()
    builder.close()
    assert logger_reference() is None


def test_builder_with_non_logger_raises_type_error():
    with pytest.raises(TypeError, match="expected a Logger, got str"):
        trt.Builder("verbose")


def test_builder_line_matches_library(builder, library):
    assert builder.line is trt.ApiLine(library.line)


def test_closed_builder_raises_and_its_children_stay_valid(builder):
    network, config = create_relu_network(builder)
    builder.close()
    builder.close()
    for operation in (builder.create_network, builder.try_reset, lambda: builder.platform_has_tf32):
        with pytest.raises(trt.ClosedError, match="Builder is closed"):
            operation()
    assert (network.num_layers, config.builder_optimization_level) == (1, 0)


def test_new_network_and_config_are_empty(builder):
    assert builder.create_network().num_layers == 0
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    assert config.num_optimization_profiles == 0
    profile.set_shape("x", (1,), (2,), (3,))
    assert config.add_optimization_profile(profile) == 0


@pytest.mark.parametrize("arguments", [{"strongly_typed": True}, {"flags": 0b10}, {"flags": 0b11}], ids=str)
def test_create_network_with_strong_typing_sets_flag_where_supported(builder, library, arguments):
    result = builder.try_create_network(**arguments)
    if library.line == 8:
        assert_unsupported(result, library, "strongly typed", "TensorRT 10.0 and later")
        with pytest.raises(trt.NotSupportedError):
            builder.create_network(**arguments)
    else:
        assert result.value.get_flag(STRONGLY_TYPED)


def test_create_network_with_weak_typing_succeeds_or_is_unsupported(builder, library):
    result = builder.try_create_network(strongly_typed=False)
    if library.line == 11 or library.flavor == "rtx":
        assert_unsupported(result, library, "weakly typed", "TensorRT 8.5 to 10.16")
    else:
        assert result.ok
        assert library.line == 8 or not result.value.get_flag(STRONGLY_TYPED)


@pytest.mark.parametrize("flags", [0, 1])
def test_network_has_explicit_batch_regardless_of_flag(builder, flags):
    assert builder.create_network(flags).add_input("x", trt.float32, (-1, 4)).shape == (-1, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"flags": STRONGLY_TYPED}, "bit mask"),
        ({"flags": True}, "bit mask"),
        ({"flags": 2, "strongly_typed": False}, "conflicts with strongly_typed=False"),
        ({"flags": 1 << 20}, "NetworkDefinitionCreationFlag"),
    ],
)
def test_create_network_with_invalid_flags_raises(builder, arguments, message):
    with pytest.raises(trt.InputError, match=message):
        builder.create_network(**arguments)


def test_build_returns_plan_of_loaded_version(builder, library):
    plan = trt.Plan(bytes(builder.build_serialized_network(*create_relu_network(builder))))
    assert plan.version[:2] == library.version[:2]


def test_failed_build_raises_with_reason(builder):
    with pytest.raises(trt.BuildError, match="output"):
        builder.build_serialized_network(builder.create_network(), create_quick_config(builder))


def test_build_to_stream_handles_partial_writes(builder, library):
    class PartialWriter(io.BytesIO):
        def write(self, data):
            return super().write(data[:5000])

    writer = PartialWriter()
    builder.build_serialized_network_to_stream(*create_relu_network(builder), writer)
    assert trt.Plan(writer.getvalue()).version[:2] == library.version[:2]


def test_build_to_stream_propagates_writer_error(builder):
    with open("/dev/full", "wb", buffering=0) as full, pytest.raises(OSError, match="No space left"):  # noqa: PTH123
        builder.build_serialized_network_to_stream(*create_relu_network(builder), full)


def test_is_network_supported_requires_matching_config(builder):
    network, config = create_relu_network(builder)
    assert builder.is_network_supported(network, config) is True
    network.get_input(0).shape = (-1, 4)
    assert builder.is_network_supported(network, config) is False


def test_set_max_threads_accepts_only_positive_values(builder):
    thread_count = min(2, len(os.sched_getaffinity(0)))
    assert builder.set_max_threads(1) is True
    assert builder.max_threads == 1
    assert builder.set_max_threads(thread_count) is True
    assert builder.set_max_threads(0) is False
    assert builder.max_threads == thread_count


@pytest.mark.requires("not line_8")
def test_max_batch_size_after_line_8_is_unsupported(builder, library):
    with pytest.raises(trt.InputError, match="at least 1"):
        builder.set_max_batch_size_compatibility(0)
    for result in (builder.try_get_max_batch_size_compatibility(), builder.try_set_max_batch_size_compatibility(7)):
        assert_unsupported(result, library, "max_batch_size_compatibility", "TensorRT 8.5 to 8.6")
    with pytest.raises(trt.NotSupportedError):
        builder.set_max_batch_size_compatibility(7)


@pytest.mark.requires("line_8")
def test_max_batch_size_on_line_8_is_stored(builder):
    with pytest.raises(trt.InputError, match="at least 1"):
        builder.set_max_batch_size_compatibility(0)
    builder.set_max_batch_size_compatibility(7)
    assert builder.max_batch_size_compatibility == 7


def test_builder_without_dla_reports_no_cores_and_positive_batch_limit(builder):
    assert builder.dla_core_count == 0
    assert builder.max_dla_batch_size > 0


def test_platform_features_match_compute_capability(builder):
    capability = cuda.resolve_device().compute_capability if cuda.devices() else (0, 0)
    actual = builder.platform_has_fast_fp16, builder.platform_has_fast_int8, builder.platform_has_tf32
    assert actual == (capability >= (5, 3), capability >= (6, 1), capability >= (8, 0))


def test_reset_restores_default_settings(builder):
    default_thread_count = builder.max_threads
    builder.set_max_threads(2 if default_thread_count == 1 else 1)
    builder.set_error_recorder(trt.ErrorRecorder())
    builder.set_gpu_allocator(trt.GpuAllocatorCallbackOwner(builder.line, print))
    builder.reset()
    assert (builder.max_threads, builder.has_error_recorder) == (default_thread_count, False)
    assert not builder.has_managed_gpu_allocator


def test_gpu_allocator_is_attached_until_cleared(builder):
    allocator = trt.GpuAllocatorCallbackOwner(builder.line, print)
    assert not builder.has_managed_gpu_allocator
    builder.set_gpu_allocator(allocator)
    assert (builder.has_managed_gpu_allocator, allocator.is_attached) == (True, True)
    builder.clear_gpu_allocator()
    builder.clear_gpu_allocator()
    assert (builder.has_managed_gpu_allocator, allocator.is_attached) == (False, False)


def test_callback_of_another_line_raises(builder):
    other_line = 10 if builder.line == 11 else 11
    with pytest.raises(trt.InputError, match=f"is for line {other_line}"):
        builder.set_gpu_allocator(trt.GpuAllocatorCallbackOwner(other_line, print))


def test_new_builder_has_no_error_recorder(builder):
    result = builder.try_get_error_recorder_snapshot()
    assert not builder.has_error_recorder
    assert (result.status, result.value) == (Status.NOT_FOUND, trt.ErrorRecorderSnapshot(builder.line))


def test_recorder_replaces_error_logging_until_cleared():
    logged = []
    builder = trt.Builder(trt.Logger(trt.Logger.ERROR, handler=lambda severity, message: logged.append(message)))
    builder.set_error_recorder(recorder := trt.ErrorRecorder(1))
    builder.set_max_threads(-1)
    builder.set_max_threads(-2)
    snapshot = builder.try_get_error_recorder_snapshot().value
    assert (snapshot.has_recorder, snapshot.error_count, snapshot.has_overflowed, logged) == (True, 1, True, [])
    (record,) = snapshot.records
    assert (record.index, record.code) == (0, trt.ErrorCodeTRT.INVALID_ARGUMENT)
    assert "maxthreads" in record.description.lower()

    builder.clear_error_recorder()
    builder.set_max_threads(-1)
    assert (builder.has_error_recorder, recorder.records) == (False, snapshot.records)
    assert "maxthreads" in logged[0].lower()


def test_recorded_failure_raises_with_reason(builder):
    builder.set_error_recorder(recorder := trt.ErrorRecorder())
    network = builder.create_network()
    assert network.error_recorder is recorder
    with pytest.raises(trt.BuildError, match="output"):
        builder.build_serialized_network(network, create_quick_config(builder))
    assert "output" in recorder.get_error_desc(0)


def test_recorder_has_versioned_metadata_from_line_10(builder, library):
    before = builder.try_get_error_recorder_versioned_metadata()
    builder.set_error_recorder(trt.ErrorRecorder())
    after = builder.try_get_error_recorder_versioned_metadata()
    if library.line == 8:
        assert before == after
        assert_unsupported(after, library, "versioned metadata", "TensorRT 10.0 and later")
    else:
        info = trt.InterfaceInfo("IErrorRecorder", 1, 0)
        assert before.status is Status.NOT_FOUND
        assert after.value == trt.VersionedInterfaceMetadata(builder.line, info, trt.ApiLanguage.CPP)
    assert builder.try_get_error_recorder_snapshot().value.interface_info_available == (library.line != 8)


def test_builder_has_plugin_registry(builder):
    assert builder.is_plugin_registry_available() is True
    assert builder.try_is_plugin_registry_available().value is True
    inventory = builder.get_plugin_registry_inventory()
    assert (inventory.line, inventory.source) == (builder.line, trt.PluginRegistrySource.BUILDER)
    assert builder.try_get_plugin_registry_inventory().value == inventory


def test_creator_lookup_matches_inventory(builder):
    trt.init_libnvinfer_plugins()
    for creator in builder.get_plugin_registry_inventory().creators:
        key = creator.name, creator.version, creator.namespace
        assert builder.is_plugin_creator_registered(*key), key
        assert builder.try_get_plugin_creator(*key).value == creator
    assert builder.is_plugin_creator_registered("Unregistered", "1", "") is False
    assert tuple(builder.try_is_plugin_creator_registered("Unregistered", "1", "")) == (True, False, "OK")
    assert builder.try_get_plugin_creator("Unregistered", "1", "").status is Status.NOT_FOUND


@pytest.mark.gpu
def test_inventory_has_standard_plugins_only_in_full_flavor(builder, library):
    assert trt.init_libnvinfer_plugins() == (library.flavor == "full")
    creator = builder.get_plugin_registry_inventory().find_creator("EfficientNMS_TRT", "1")
    if library.flavor == "full":
        assert {"score_threshold", "iou_threshold", "max_output_boxes"} <= {field.name for field in creator.fields}
    else:
        assert creator is None
