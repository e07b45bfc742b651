"""In this directory, an error in a destructor, which Python only prints, fails the test."""

import pytest

import trtsharp as trt
from tests.support.sample_networks import create_relu_network


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning"))
    item.add_marker(pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning"))


@pytest.fixture(scope="session")
def plan():
    """The plan of `relu`."""
    with trt.Builder() as builder:
        return bytes(builder.build_serialized_network(*create_relu_network(builder)))


@pytest.fixture
def plan_file(plan, tmp_path):
    (tmp_path / "relu.plan").write_bytes(plan)
    return tmp_path / "relu.plan"
