"""Test steps that run in a subprocess, because registration is irreversible and a failing plugin may abort."""

import faulthandler
import logging
import sys
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np

import trtsharp as trt
from tests.support.inference import run_inference

NMS_FIELDS = {
    "score_threshold": 0.3,
    "iou_threshold": 0.5,
    "max_output_boxes": 24,
    "background_class": -1,
    "score_activation": 0,
    "box_coding": 0,
}


def configure_process():
    """Log to stdout, and let TensorRT 8 build with stub cuBLAS and cuDNN libraries.

    With those tactic sources enabled, TensorRT creates a handle of each for plugins, even if they use none.
    """
    logging.basicConfig(stream=sys.stdout)
    if trt.load_library().line != 8:
        return
    create = trt.Builder.create_builder_config

    def create_without_tactic_sources(builder):
        config = create(builder)
        config.set_tactic_sources(0)
        return config

    trt.Builder.create_builder_config = create_without_tactic_sources


def build_nms(plan):
    trt.init_libnvinfer_plugins()
    with trt.Builder() as builder, builder.create_network() as network, builder.create_builder_config() as config:
        boxes = network.add_input("boxes", trt.float32, (1, 16, 4))
        scores = network.add_input("scores", trt.float32, (1, 16, 2))
        with trt.get_plugin_registry().get_creator("EfficientNMS_TRT", "1").create_plugin("nms", NMS_FIELDS) as plugin:
            for invalid_inputs in [boxes], [scores, boxes]:
                assert network.try_add_plugin_v2(invalid_inputs, plugin).status is trt.BridgeStatusCode.INVALID_ARGUMENT
            layer = network.add_plugin_v2([boxes, scores], plugin)
        for index, name in enumerate(["count", "kept_boxes", "kept_scores", "kept_classes"]):
            layer.get_output(index).name = name
            network.mark_output(layer.get_output(index))
        config.builder_optimization_level = 0
        Path(plan).write_bytes(builder.build_serialized_network(network, config))


def build_onnx(model, plan, *plugins):
    trt.build(model, plugins=plugins, optimization_level=0).save(plan)


def run_with_binding(plan, inputs, outputs):
    with trt.Runtime() as runtime:
        try:
            runtime.deserialize_cuda_engine(Path(plan).read_bytes())
        except trt.PlanError:
            print("rejected before registering")
        trt.init_libnvinfer_plugins()
        engine = runtime.deserialize_cuda_engine(Path(plan).read_bytes())
        np.savez(outputs, **run_inference(engine.create_execution_context(), dict(np.load(inputs))))


def run_with_load(plan, inputs, outputs, *plugins):
    if plugins:
        try:
            trt.load(plan)
        except trt.PlanError as error:
            print(error)
    with trt.load(plan, plugins=plugins) as model:
        np.savez(outputs, **model(dict(np.load(inputs))))


def fuzz_standard_creators(start):
    """Pass invalid fields to each creator. Each case is printed first, so that a crash can be attributed to it."""
    faulthandler.enable()
    logging.disable()
    trt.init_libnvinfer_plugins()
    with trt.Runtime():
        creators = sorted(trt.get_plugin_registry().plugin_creator_list, key=repr)
        for index, (creator, value) in list(enumerate(product(creators, [None, 1, 0, -1])))[int(start) :]:
            print("trying", index, creator, "with", value, flush=True)
            numeric = [field for field in creator.field_names if field.type.name.startswith(("INT", "FLOAT"))]
            fields = {field.name: [value] * max(field.size, 1) for field in numeric if value is not None}
            with suppress(trt.TensorRtError), creator.create_plugin("p", fields) as plugin:
                plugin.clone().serialize()
