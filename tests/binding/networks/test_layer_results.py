"""Every layer type is built by a real library and, on a GPU, matches NumPy.

Cases share one network where possible, because each build takes seconds on TensorRT 8.
"""

import re
from functools import cache

import pytest

import trtsharp as trt
from tests.binding.networks.cases import CASES, is_case_available
from tests.binding.networks.graph import Graph
from trtsharp._cuda import device as cuda
from trtsharp._ffi.annotations import get_enum_converter

QUANTIZATION_CASES = ("int8_quantization", "float8_weights", "int4_weights", "dynamic_quantization")
# Their layers need Blackwell, Thor or two GPUs.
UNRUNNABLE_CASES = ("dynamic_quantization", "mixture_of_experts", "collective")


def get_expected_build_error(name, library):
    """Return the error pattern if `library` has the case's layers but cannot build them on this machine, or None."""
    if name == "mixture_of_experts":
        return "only supported on Thor|Cannot decompose"
    if library.flavor != "rtx":
        return None
    if name in ("non_zero", "non_maximum_suppression"):
        return "has no runners"
    if library.version < (1, 5) and name == "collective":
        return "not supported in this configuration"
    if library.version < (1, 5) and name in QUANTIZATION_CASES and not cuda.devices():
        return "Cuda Runtime"
    return None


def create_graph(names):
    graph = Graph()
    for name in names:
        graph.begin_section(name)
        CASES[name](graph)
    return graph


@cache
def build_cases(names):
    """Map each case to its graph and plan, or to the error from building it in isolation."""
    try:
        graph = create_graph(names)
        return dict.fromkeys(names, (graph, graph.build()))
    except (trt.TensorRtError, AssertionError) as error:
        midpoint = len(names) // 2
        return build_cases(names[:midpoint]) | build_cases(names[midpoint:]) if midpoint else {names[0]: error}


def get_case_build(name, library):
    shared_cases = tuple(
        case_name for case_name, case in CASES.items() if not case.is_isolated and is_case_available(case, library)
    )
    outcome = build_cases(shared_cases if name in shared_cases else (name,))[name]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


find_mismatches = cache(Graph.find_mismatches)


@pytest.fixture(scope="module", autouse=True)
def _clear_plan_cache():
    yield
    build_cases.cache_clear()
    find_mismatches.cache_clear()


def pytest_generate_tests(metafunc):
    if "runnable_case" in metafunc.fixturenames:
        library = trt.load_library()
        names = (
            name for name, case in CASES.items() if is_case_available(case, library) and name not in UNRUNNABLE_CASES
        )
        metafunc.parametrize("runnable_case", [name for name in names if not get_expected_build_error(name, library)])


@pytest.mark.parametrize("name", CASES)
def test_case_builds_with_numpy_shapes_and_dtypes_or_raises_expected_error(name, library):
    if not is_case_available(CASES[name], library):
        with pytest.raises(trt.NotSupportedError, match=re.escape(str(library))):
            create_graph([name])
    elif pattern := get_expected_build_error(name, library):
        with pytest.raises(trt.TensorRtError, match=pattern):
            get_case_build(name, library)
    elif name in UNRUNNABLE_CASES and cuda.devices():
        assert create_graph([name]).network.num_outputs == 1
    else:
        graph, plan = get_case_build(name, library)
        assert all(output.encode() in bytes(plan) for output in graph.expected)


@pytest.mark.gpu
def test_case_outputs_match_numpy(runnable_case, library):
    messages = [
        message
        for name, message in find_mismatches(*get_case_build(runnable_case, library)).items()
        if name.startswith(f"{runnable_case}/")
    ]
    assert not messages, "\n".join(messages)


def test_cases_cover_every_layer_type_with_its_concrete_class(library):
    names = [name for name, case in CASES.items() if is_case_available(case, library)]
    excluded_types = {"FULLY_CONNECTED", "RNN_V2", "PLUGIN", "PLUGIN_V2", "PLUGIN_V3"}
    if library.flavor == "rtx" and library.version < (1, 5):
        names = [name for name in names if name not in ("mixture_of_experts", "collective")]
        excluded_types |= {"MOE", "DIST_COLLECTIVE"}
    network = create_graph(names).network
    supported_types = {member.name for member in get_enum_converter(trt.LayerType, network._adapter).values}
    assert {layer.type.name for layer in network} == supported_types - excluded_types
    for layer in network:
        stem = type(layer).__name__.removeprefix("If").removesuffix("Layer")
        assert stem.upper() == layer.type.name.replace("_", "")
