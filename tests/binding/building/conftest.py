import pytest

import trtsharp as trt


@pytest.fixture(scope="module")
def builder():
    with trt.Builder() as builder:
        yield builder


@pytest.fixture
def config(builder):
    return builder.create_builder_config()
