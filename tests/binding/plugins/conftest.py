import pytest

import trtsharp as trt
from tests.binding.plugins import sample


@pytest.fixture(scope="session")
def sample_path(library, tmp_path_factory):
    """The library with SampleV2 and SampleV3, which stay in the global registry for the rest of the session."""
    path = sample.compile_library(tmp_path_factory.mktemp("sample"), library, "Sample")
    trt.load_plugin_library(path)
    return path


@pytest.fixture(scope="session")
def local_path(library, tmp_path_factory):
    """The library with LocalV2 and LocalV3, which no test leaves in the global registry."""
    return sample.compile_library(tmp_path_factory.mktemp("local"), library, "Local")


@pytest.fixture
def builder():
    with trt.Builder() as builder:
        yield builder


@pytest.fixture
def creator_v2(sample_path):
    return trt.get_plugin_registry().get_creator("SampleV2", "1")
