"""Draws the chart of docs/reference/performance.md."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

SERIES = {
    "polygraphy": ("Polygraphy", "#bbbbbb"),
    "graph": ("hand-written graph", "#888888"),
    "trtsharp": ("trtsharp, one call", "#2a7fbf"),
    "map": ("trtsharp, map", "#1b4f72"),
}
_LEFT_MARGIN, _BAR_WIDTH, _ROW_HEIGHT = 150, 520, 18


def draw_chart(heading: str, speedups: Mapping[str, Mapping[str, float]]) -> str:
    """Return an SVG bar chart of `speedups`, which are by model and then by key of `SERIES`. 1 is a dashed line."""
    scale = _BAR_WIDTH / max(speedup for bars in speedups.values() for speedup in bars.values())
    elements, y = [f'<text x="10" y="22" font-weight="bold">{escape(heading)}</text>'], 36
    for title, bars in speedups.items():
        elements.append(f'<text x="10" y="{y + 14}" font-weight="bold">{escape(title)}</text>')
        y += _ROW_HEIGHT + 2
        for key, speedup in bars.items():
            label, color = SERIES[key]
            bar = f'x="{_LEFT_MARGIN}" y="{y}" width="{speedup * scale:.1f}" height="{_ROW_HEIGHT - 3}"'
            elements += [
                f'<text x="{_LEFT_MARGIN - 8}" y="{y + 12}" text-anchor="end">{label}</text>',
                f'<rect {bar} fill="{color}"/>',
                f'<text x="{_LEFT_MARGIN + max(speedup, 1) * scale + 6:.1f}" y="{y + 12}">{speedup:.2f}x</text>',
            ]
            y += _ROW_HEIGHT
        line = f"M{_LEFT_MARGIN + scale:.1f} {y}v{-_ROW_HEIGHT * len(bars) - 2}"
        elements.append(f'<path d="{line}" stroke="black" stroke-dasharray="3"/>')
        y += 6
    size = f'width="{_LEFT_MARGIN + _BAR_WIDTH + 70}" height="{y + 6}"'
    header = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([header, f'<rect {size} fill="white"/>', *elements, "</svg>\n"])
