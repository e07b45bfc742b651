"""Plugins on a GPU. Each plan is built in one process and loaded in another."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import trtsharp as trt
from tests.binding.plugins import sample
from tests.binding.plugins.stub_libraries import compile_stub_libraries
from tests.binding.plugins.subprocess_steps import NMS_FIELDS
from tests.support.processes import run_python

pytestmark = pytest.mark.gpu


def run_step(name, *arguments):
    code = f"""
    import sys
    from tests.binding.plugins import subprocess_steps
    subprocess_steps.configure_process()
    subprocess_steps.{name}(*sys.argv[1:])
    """
    return "\n".join(run_python(code, *arguments))


def run_plan(name, plan, inputs, directory, *plugins):
    np.savez(directory / "inputs.npz", **inputs)
    printed = run_step(name, plan, directory / "inputs.npz", directory / "outputs.npz", *plugins)
    return dict(np.load(directory / "outputs.npz")), printed


@pytest.fixture(scope="module")
def nms_plan(tmp_path_factory):
    plan = tmp_path_factory.mktemp("nms") / "nms.plan"
    run_step("build_nms", plan)
    return plan


def compute_iou(first, second):
    intersection = np.prod(np.maximum(np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]), 0))
    return intersection / (np.prod(first[2:] - first[:2]) + np.prod(second[2:] - second[:2]) - intersection)


def compute_reference_nms(boxes, scores):
    """Return the (box, class) pairs that non-maximum suppression keeps, by descending score."""
    kept = []
    candidates = np.argwhere(scores >= NMS_FIELDS["score_threshold"])
    for box, label in sorted(candidates, key=lambda index: -scores[tuple(index)]):
        same_class_boxes = (boxes[other] for other, other_label in kept if other_label == label)
        if all(compute_iou(boxes[box], other) < NMS_FIELDS["iou_threshold"] for other in same_class_boxes):
            kept.append((box, label))
    return np.array(kept).T


@pytest.mark.parametrize("runner", ["run_with_binding", "run_with_load"])
@pytest.mark.requires("standard_plugins")
def test_nms_plan_in_new_process_matches_numpy_reference(nms_plan, tmp_path, runner):
    random = np.random.default_rng(0)
    corners = np.repeat(np.arange(4) * 20.0, 4)[:, None] + random.uniform(0, 4, (16, 2))
    boxes = np.hstack([corners, corners + 10]).astype(np.float32)
    scores = random.permutation(np.linspace(0.01, 0.99, 32, dtype=np.float32)).reshape(16, 2)
    kept, labels = compute_reference_nms(boxes, scores)
    assert 4 < len(kept) < np.sum(scores >= NMS_FIELDS["score_threshold"])

    outputs, printed = run_plan(runner, nms_plan, {"boxes": boxes[None], "scores": scores[None]}, tmp_path)
    assert ("rejected before registering" in printed) == (runner == "run_with_binding"), printed
    assert outputs["count"].item() == len(kept), outputs
    np.testing.assert_array_equal(outputs["kept_classes"][0, : len(kept)], labels)
    np.testing.assert_allclose(outputs["kept_boxes"][0, : len(kept)], boxes[kept], rtol=1e-5)
    np.testing.assert_allclose(outputs["kept_scores"][0, : len(kept)], scores[kept, labels], rtol=1e-5)


@pytest.mark.requires("standard_plugins")
def test_builder_inventory_after_init_has_standard_plugins(builder):
    trt.init_libnvinfer_plugins()
    inventory = builder.get_plugin_registry_inventory()
    assert len(inventory.creators) > 30, [creator.name for creator in inventory.creators]
    nms = inventory.find_creator("EfficientNMS_TRT", "1")
    assert {field.name for field in nms.fields} >= NMS_FIELDS.keys()
    assert builder.get_plugin_creator("EfficientNMS_TRT", "1") == nms
    assert all(
        builder.is_plugin_creator_registered(item.name, item.version, item.namespace) for item in inventory.creators
    )


@pytest.mark.requires("standard_plugins")
def test_standard_creator_without_builder_reports_invalid_value():
    code = """
    import logging, trtsharp as trt
    logging.disable()
    trt.init_libnvinfer_plugins()
    try:
        trt.get_plugin_registry().get_creator("ROIAlign_TRT", "1").create_plugin("p", {"output_height": -1})
    except trt.InputError as error:
        print(error)
    """
    assert "outputHeight" in "".join(run_python(code))


@pytest.mark.requires("standard_plugins")
def test_standard_creators_with_invalid_fields_do_not_crash(library, tmp_path, monkeypatch):
    if library.line == 8:
        monkeypatch.setenv("LD_LIBRARY_PATH", str(compile_stub_libraries(tmp_path, library)), prepend=":")
    crashes, start = [], 0
    while len(crashes) < 16:
        try:
            run_step("fuzz_standard_creators", start)
            break
        except AssertionError as crash:
            start, details = str(crash).rpartition("trying ")[2].split(" ", 1)
            start = int(start) + 1
            crashes.append(f"{details[:90]} ... {details.partition('Fatal')[2][:330]}")
    assert not crashes, "\n".join(crashes)


@pytest.mark.requires("parser_plugins")
def test_plan_with_custom_plugin_runs_only_with_its_library(library, local_path, tmp_path):
    (tmp_path / "m.onnx").write_bytes(sample.create_model(library, "Local"))
    run_step("build_onnx", tmp_path / "m.onnx", tmp_path / "m.plan", local_path)
    x, y = np.arange(6, dtype=np.float32).reshape(2, 3), np.arange(4, dtype=np.float32) + 10
    outputs, printed = run_plan("run_with_load", tmp_path / "m.plan", {"x": x, "y": y}, tmp_path, local_path)
    assert "pass its library in plugins=" in printed
    expected = {"a": np.full_like(x, 2.5)} if library.line == 8 else {"a": y, "b": x}
    np.testing.assert_equal(outputs, expected | {"c": -y})


@pytest.mark.requires("roi_align")
def test_roi_align_parsed_as_plugin_matches_reference(library, tmp_path, monkeypatch):
    if library.version == (8, 6, 0):
        # Its parser opens a library that its wheel omits, only to get the path. The standard one also has the plugin.
        (tmp_path / "libnvinfer_vc_plugin.so.8").symlink_to(library.path.with_name("libnvinfer_plugin.so.8"))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 16]>
        g (float[1,2,8,8] x, float[2,4] regions) => (float[2,2,2,2] y) {
            images = Constant<value = int64[2] {0, 0}>()
            y = RoiAlign<output_height = 2, output_width = 2, sampling_ratio = 2>(x, regions, images)
        }""")
    onnx.save(model, tmp_path / "m.onnx")
    run_step("build_onnx", tmp_path / "m.onnx", tmp_path / "m.plan")
    x = np.random.default_rng(0).normal(size=(1, 2, 8, 8)).astype(np.float32)
    inputs = {"x": x, "regions": np.array([[1, 1, 5, 6], [2, 1.5, 7, 4]], np.float32)}
    outputs, _ = run_plan("run_with_load", tmp_path / "m.plan", inputs, tmp_path)
    np.testing.assert_allclose(outputs["y"], ReferenceEvaluator(model).run(None, inputs)[0], atol=1e-4)
