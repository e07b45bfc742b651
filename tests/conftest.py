"""Tests run against one library at a time: the one that TRTSHARP_LIBRARY names, or else the preferred one."""

import os
import signal
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, settings

import trtsharp
from tests.fakes import control
from tests.support.requirements import has_real_gpu, is_satisfied

# Otherwise ONNX Runtime sends telemetry from every process that imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# A shell starts a background job with Ctrl-C ignored, and the tests of Ctrl-C would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def is_applicable(item):
    if item.get_closest_marker("gpu") and not has_real_gpu():
        return False
    if item.get_closest_marker("fake") and not control.is_active():
        return False
    requirements = [name for marker in item.iter_markers("requires") for name in marker.args]
    return all(is_satisfied(requirement, trtsharp.load_library()) for requirement in requirements)


def pytest_collection_modifyitems(config, items):
    selected, deselected = [], []
    for item in items:
        (selected if is_applicable(item) else deselected).append(item)
    config.hook.pytest_deselected(items=deselected)
    items[:] = selected


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


def fail_if_skipped(report):
    """A skip would hide a broken set-up. Only a real GPU's driver can make a selected test impossible to run."""
    if report.skipped and not has_real_gpu():
        vars(report).pop("wasxfail", None)
        report.outcome = "failed"
        report.longrepr = f"only a test on a real GPU may skip; deselect it with requires(...): {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def library():
    return trtsharp.load_library()


@pytest.fixture(scope="session", autouse=True)
def _keep_builder_kernels_loaded():
    """TensorRT 8 loads its kernels again, for seconds, whenever there has been no builder."""
    is_slow = has_real_gpu() and trtsharp.libraries() and trtsharp.load_library().line == 8
    with trtsharp.Builder() if is_slow else nullcontext():
        yield


@pytest.fixture(scope="session")
def minilm():
    """The files of Xenova/all-MiniLM-L6-v2. TRTSHARP_MINILM names a directory with a local copy."""
    from tests.support.minilm import fetch_minilm

    return fetch_minilm()
