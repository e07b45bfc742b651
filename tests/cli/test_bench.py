"""trtsharp bench, its HTML report, and trtsharp.benchmark."""

from html.parser import HTMLParser

import numpy as np
import pytest

import trtsharp
from tests.cli import models
from tests.fakes import control
from tests.inference.graphs import MODELS
from tests.support.sample_networks import DENSE, parse_network
from trtsharp._cli.commands.bench import summarize_timings

pytestmark = pytest.mark.usefixtures("working_directory")
SHORT_RUN = ("--duration=0", "--warmUp=0", "--iterations=20")


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_bench_with_layers_reports_latency_stages_and_layer_shares(cli):
    report = cli.get_json(
        "bench", "--loadEngine=dense.plan", "--shapes=x:1024x64", "--layers", "--useCudaGraph", *SHORT_RUN
    )
    latency, split, histogram = report["latency_ms"], report["split_ms"], report["histogram"]
    assert (report["calls"], report["inputs"][0]["shape"], report["no_graph_reason"]) == (20, [1024, 64], None), report
    assert sum(histogram["counts"]) + histogram["slower"] == 20
    assert 0 < latency["min"] <= latency["p50"] <= latency["p99"] <= latency["max"], report
    assert min(split["gpu"], split["copy"], *report["per_second"].values()) > 0, report
    assert sum(layer["share"] for layer in report["layers"]) == pytest.approx(1), report


def test_bench_with_mapped_tensors_reports_zero_copy_time(cli):
    report = cli.get_json("bench", "dense.plan", "rows.npy", "--no-graphs", *SHORT_RUN)
    assert (report["split_ms"]["copy"], report["random_inputs"], report["layers"]) == (0, False, None)
    assert report["no_graph_reason"] is not None


def test_bench_with_partial_shapes_uses_optimum_of_matching_profile(cli):
    report = cli.get_json("bench", "pair.plan", f"--shapes='{models.FIRST}':16x4", *SHORT_RUN)
    assert [tensor["shape"] for tensor in report["inputs"]] == [[16, 4], [16, 4]]


def test_summarize_timings_with_known_samples_returns_expected_statistics():
    layers = (trtsharp.LayerTime("fast", 2, 2.0), trtsharp.LayerTime("slow", 2, 6.0))
    summary = summarize_timings(trtsharp.Timings(np.arange(101.0, 0, -1), 7.0, gpu_ms=30.0, copy_ms=1.0, layers=layers))
    assert summary["latency_ms"] == {"min": 1, "p50": 51, "p90": 91, "p95": 96, "p99": 100, "max": 101, "mean": 51}
    assert summary["split_ms"] == {"host": 20, "copy": 1, "gpu": 30}
    assert summary["per_second"] == {"one_at_a_time": 1000 / 51, "pipelined": 7}
    assert summary["layers"] == [{"name": "slow", "ms": 3, "share": 0.75}, {"name": "fast", "ms": 1, "share": 0.25}]
    assert summary["histogram"]["slower"] == 1


def test_benchmark_with_iteration_count_times_model_calls(monkeypatch):
    calls, call = [], trtsharp.Model.__call__
    monkeypatch.setattr(trtsharp.Model, "__call__", lambda self, inputs: calls.append(call(self, inputs)))
    with trtsharp.load("dense.plan") as model:
        timings = trtsharp.benchmark(model, {"x": models.ROWS}, duration=0, warmup=0, iterations=7)
    assert (len(timings.calls_ms), len(calls)) == (7, 7 + 3)
    np.testing.assert_array_equal(calls[-1]["y"], models.DENSE_RESULT)


@pytest.mark.fake
def test_benchmark_with_delay_attributes_it_to_each_stage_and_leaks_nothing():
    inputs = {"x": np.ones((1024, 64), np.float32)}
    with trtsharp.load("dense.plan") as model, control.delay_gpu_work(0.005):
        list(model.map([inputs] * 32))
        model(inputs)
        before, replays = control.read_counters(), model.statistics.graph_replays
        timings = trtsharp.benchmark(model, inputs, duration=0, warmup=0, iterations=3, layers=True)
        after, replays = control.read_counters(), model.statistics.graph_replays - replays
    assert after.graph_launches - before.graph_launches > replays, "the GPU time was not measured with a graph"
    assert timings.gpu_ms >= 5 and timings.copy_ms >= 10 and timings.calls_ms.min() >= 15, timings
    assert (after.device_bytes, after.streams, after.graphs) == (before.device_bytes, before.streams, before.graphs)


def test_bench_with_unshared_profile_reports_gpu_and_layer_times(cli):
    # On TensorRT 8, that is any plan with dynamic shapes that the binding or trtexec builds by default.
    with trtsharp.Builder() as builder:
        trtsharp.Plan(bytes(builder.build_serialized_network(*parse_network(builder, DENSE)))).save("plain.plan")
    report = cli.get_json("bench", "plain.plan", "--layers", *SHORT_RUN)
    assert report["split_ms"]["gpu"] > 0 and report["layers"], report


@pytest.mark.parametrize("name", ["nonzero", "expand"])
def test_bench_with_value_dependent_shapes_reports_gpu_time(cli, library, name):
    # TensorRT-RTX has no NonZero, so it gets inputs of many types.
    source, options = MODELS["types" if name == "nonzero" and library.flavor == "rtx" else name]
    trtsharp.build(source, optimization_level=0, **options).save("model.plan")
    assert cli.get_json("bench", "model.plan", *SHORT_RUN)["split_ms"]["gpu"] > 0


def test_html_report_with_markup_in_names_escapes_it_and_has_no_external_resource(cli, working_directory):
    (working_directory / "pair.plan").rename(name := "<img src=x>.plan")
    text = cli.get_stdout("bench", name, "--report", "page.html", *SHORT_RUN)
    assert "page.html" in text and "Layer" not in text
    page = ParsedPage(working_directory / "page.html")
    assert page.tags.isdisjoint({"script", "img", "link"}) and page.attributes.isdisjoint({"src", "href", "onerror"})
    assert name in page.text and r"b, \x1b[2J'<img src=x onerror=alert(1)>" in page.text
    assert "Slowest layers" in page.text and "\x1b" not in page.text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--report dense.plan", "would overwrite"),
        ("--report dense.onnx", "not an HTML file"),
        ("--shapes x:5000x64", "outside the range"),
        ("--shapes x:-1x64", "outside the range"),
        ("--shapes z:1x64", "no input 'z'"),
        ("--dims batch=4", "--dims cannot change it"),
        ("--duration inf", "finite"),
        ("--duration 3s", "--duration"),
        ("--iterations 0", "--iterations"),
        ("--noDataTransfers", "without transfers"),
        ("--useCudaGraph --no-graphs", "contradicts"),
    ],
)
def test_bench_with_invalid_flag_reports_cause(cli, flags, cause):
    assert cause in cli.get_error("bench", "dense.plan", *flags.split())
