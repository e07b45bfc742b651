"""Generates the table of supported versions."""

from __future__ import annotations

from collections.abc import Iterable

from tools import releases
from tools.abi import tables as abi

START = "<!-- Written by `python -m tools.docs`. -->\n"
END = "<!-- End of the generated table. -->\n"

EVIDENCE = {
    "run on a GPU": releases.GPU_TESTED,
    "real builder": releases.BUILDERS,
    "real library with no driver": (releases.TENSORRT_8, *releases.LEAN),
    "conformance test": releases.REFERENCE_BINDINGS,
}


def _format_title(name: str) -> str:
    return name.replace("rtx-", "RTX ")


def _find_table_name(name: str, tables: Iterable[str]) -> str:
    rtx, version = abi.parse_table_name(name)
    family = (table for table in tables if abi.parse_table_name(table)[0] == rtx)
    return max((table for table in family if abi.parse_table_name(table)[1] <= version), key=abi.parse_table_name)


def _format_evidence(name: str) -> str:
    entries = (
        f"{kind} ({'.'.join(map(str, release.version))})"
        for kind, group in EVIDENCE.items()
        for release in group
        if release.name == name
    )
    return ", ".join(entries) or "headers only"


def render_support_table() -> str:
    """Return the Markdown table: a row for each minor version that has a table or is tested."""
    tables = abi.load_tables()
    names = {*tables, *(release.name for group in EVIDENCE.values() for release in group)}
    lines = ["| Version | API line | ABI table | Evidence |", "|---|---|---|---|"]
    for name in sorted(names, key=abi.parse_table_name):
        table = _find_table_name(name, tables)
        source = "its own" if table == name else f"that of {_format_title(table)}"
        lines.append(f"| {_format_title(name)} | {abi.get_api_line(name)} | {source} | {_format_evidence(name)} |")
    return "\n".join(lines) + "\n"


def update_page(page: str) -> str:
    """Return the page's text with a current table between its markers."""
    return f"{page[: page.index(START)]}{START}\n{render_support_table()}\n{page[page.index(END) :]}"
