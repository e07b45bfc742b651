"""Renders a benchmark report as one HTML page with no scripts and no external resources."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from trtsharp._cli.output.formatting import format_duration, format_line, format_shape

_MAX_LAYER_COUNT = 25
_STAGES = {
    "gpu": ("GPU", "Engine execution, on data that is already on the GPU"),
    "copy": ("Copy", "Transfers between pinned memory and the GPU"),
    "host": ("Host", "The remainder of the median latency: validation, staging, launch and synchronization"),
}
_STYLE = """
:root { color-scheme: light dark; --soft: #8884; --gpu: #2f7ed8; --copy: #e08a1e; --host: #8a8f98 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
body, td { overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin: 0 } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
p, small, figcaption { opacity: .75 } p { margin: .4rem 0 }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)); gap: .75rem; margin-top: 1.5rem }
.tiles div { border: 1px solid var(--soft); border-radius: .5rem; padding: .6rem .9rem }
.tiles b { display: block; font-size: 1.35rem }
figure { margin: 0 } figcaption { display: flex; justify-content: space-between; font-size: .85rem }
#histogram { display: flex; align-items: end; gap: 1px; height: 11rem; border-bottom: 1px solid var(--host) }
#histogram div { flex: 1; background: var(--gpu) } #histogram div:hover { opacity: .7 }
#split { display: flex; height: 1.5rem; margin-bottom: .5rem }
.key { display: inline-block; width: .7rem; height: .7rem; margin-right: .4rem }
.bar { height: .7rem; background: var(--gpu) }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .3rem .9rem .3rem 0; border-bottom: 1px solid var(--soft) }
#layers td:nth-child(-n+2), #parts td:nth-child(-n+2) { white-space: nowrap }
#layers td:nth-child(3) { width: 22% }
"""


def _escape_html(value: object) -> str:
    return html.escape(format_line(value))


def _render_table(identifier: str, headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells must already be escaped."""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "\n".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<table id="{identifier}"><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table>'


def _render_histogram(histogram: Mapping[str, Any]) -> str:
    edges, counts, slower = histogram["edges_ms"], histogram["counts"], histogram["slower"]
    bars = "".join(
        f'<div style="height: {max(count / max(counts), 0.006) if count else 0:.1%}" '
        f'title="{count:,} calls from {format_duration(low)} to {format_duration(high)}"></div>'
        for count, low, high in zip(counts, edges, edges[1:], strict=False)
    )
    ticks = "".join(f"<span>{format_duration(ms)}</span>" for ms in (edges[0], (edges[0] + edges[-1]) / 2, edges[-1]))
    return (
        f'<figure><div id="histogram" role="img" aria-label="Calls by their latency">{bars}</div>'
        f"<figcaption>{ticks}</figcaption></figure>"
        f"<p>Calls in the tallest bar: {max(counts):,}. Slower calls that are not drawn: {slower:,}.</p>"
    )


def _render_stages(split: Mapping[str, float]) -> str:
    total = sum(split.values()) or 1.0
    bar = "".join(f'<div style="width: {split[key] / total:.2%}; background: var(--{key})"></div>' for key in _STAGES)
    rows = (
        (f'<span class="key" style="background: var(--{key})"></span>{name}', format_duration(split[key]), description)
        for key, (name, description) in _STAGES.items()
    )
    return f'<div id="split">{bar}</div>{_render_table("parts", ("Stage", "Time", "Description"), rows)}'


def _render_layers(layers: list[dict[str, Any]]) -> str:
    max_ms = max((layer["ms"] for layer in layers), default=0) or 1.0
    rows = (
        (
            format_duration(layer["ms"]),
            f"{layer['share']:.1%}",
            f'<div class="bar" style="width: {layer["ms"] / max_ms:.1%}"></div>',
            _escape_html(layer["name"]),
        )
        for layer in layers[:_MAX_LAYER_COUNT]
    )
    return (
        f"<p>{min(len(layers), _MAX_LAYER_COUNT)} of {len(layers)}. Profiling adds time, so compare their shares.</p>"
        + _render_table("layers", ("Time", "Share", "", "Layer"), rows)
    )


def render_html_report(report: Mapping[str, Any]) -> str:
    """Return the page for the report of `trtsharp bench`."""
    name, latency, rates = _escape_html(Path(report["model"]).name), report["latency_ms"], report["per_second"]
    tiles = {
        "Median call": format_duration(latency["p50"]),
        "99th percentile": format_duration(latency["p99"]),
        "Calls per second": f"{rates['one_at_a_time']:,.1f}",
        "Pipelined, per second": f"{rates['pipelined']:,.1f}",
    }
    reason = report["no_graph_reason"]
    inputs = ((_escape_html(array["name"]), array["dtype"], format_shape(array["shape"])) for array in report["inputs"])
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{name}: trtsharp bench</title>
<style>{_STYLE}</style>
<h1>{name}</h1>
<p>{report["calls"]:,} calls from NumPy to NumPy on {_escape_html(report["gpu"])}, with
{"random" if report["random_inputs"] else "given"} inputs.
Built by {_escape_html(report["built_by"] or "an unknown release")}.
{f"No CUDA graph: {_escape_html(reason)}." if reason else ""}</p>
<div class="tiles">{"".join(f"<div><small>{label}</small><b>{value}</b></div>" for label, value in tiles.items())}</div>
<h2>Latency</h2>
{_render_histogram(report["histogram"])}
{_render_table("latency", latency, [map(format_duration, latency.values())])}
<h2>Time by stage</h2>
{_render_stages(report["split_ms"])}
<h2>Slowest layers</h2>
{_render_layers(report["layers"])}
<h2>Inputs</h2>
{_render_table("inputs", ("Name", "Type", "Shape"), inputs)}
</html>
"""
