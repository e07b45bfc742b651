"""A Python plugin on a GPU. It runs in a subprocess, because a wrong struct layout would crash the process."""

import logging
import sys

import numpy as np
import pytest

import trtsharp as trt
from tests.binding.plugins import python_plugins
from tests.support.inference import run_inference
from tests.support.processes import run_python

pytestmark = pytest.mark.gpu


def build_and_run():
    logging.basicConfig(stream=sys.stdout)
    log = []
    with trt.Builder() as builder, builder.create_network() as network, builder.create_builder_config() as config:
        source = network.add_input("x", trt.float32, (-1, 4))
        result = network.add_plugin_v2([source], python_plugins.RepeatV2(3, log)).get_output(0)
        result.name = "y"
        network.mark_output(result)
        profile = builder.create_optimization_profile()
        profile.set_shape("x", (1, 4), (2, 4), (8, 4))
        config.add_optimization_profile(profile)
        config.set_tactic_sources(0)
        config.builder_optimization_level = 0
        with builder.build_engine_with_config(network, config) as engine, engine.create_execution_context() as context:
            for rows in 2, 5:
                x = np.arange(rows * 4, dtype=np.float32).reshape(rows, 4)
                np.testing.assert_array_equal(
                    run_inference(context, {"x": x})["y"], np.tile(x, (3, 1)), err_msg=str(log)
                )
            plan = trt.Plan(bytes(engine.serialize()))
    print("ran directly", flush=True)

    creator = python_plugins.CreatorV2(python_plugins.RepeatV2)
    trt.get_plugin_registry().register_creator(creator)
    with trt.load(plan) as model:
        for step in range(12):
            np.testing.assert_array_equal(model(x + step)["y"], np.tile(x + step, (3, 1)), err_msg=str(creator.log))
        # A replayed graph would return the same values, but would not call enqueue.
        assert creator.log.count(("enqueue", (5, 4), (15, 4))) == 12, creator.log
    assert ("deserialize", b"3") in creator.log, creator.log
    assert creator.log[-1][0] == "destroy", creator.log
    print("ran from the plan")


@pytest.mark.requires("not rtx")
def test_python_v2_plugin_on_gpu_runs_directly_and_from_plan_without_graph():
    printed = run_python(
        "from tests.binding.plugins.test_python_plugin_gpu_execution import build_and_run; build_and_run()"
    )
    assert {"ran directly", "ran from the plan"} <= set(printed), printed
