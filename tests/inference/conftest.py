from functools import cache

import pytest

import trtsharp
from tests.inference.graphs import MODELS


@pytest.fixture(scope="session")
def get_plan():
    """Builds each of the shared models once, as TensorRT 8 takes seconds for each."""

    @cache
    def build_plan(name):
        source, options = MODELS[name]
        return trtsharp.build(
            source, tf32=False, optimization_level=0 if trtsharp.load_library().line == 8 else None, **options
        )

    return build_plan


@pytest.fixture
def load(get_plan):
    """Loads a new instance of a shared model, and closes it after the test."""
    models = []

    def load_model(name, **options):
        models.append(trtsharp.load(get_plan(name), **options))
        return models[-1]

    yield load_model
    for model in models:
        model.close()
