"""Prints a command's report on stdout, and its warnings on stderr."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from trtsharp._cli.options import OutputFlags
from trtsharp._cli.output.formatting import format_line, format_shape
from trtsharp._common.log import LOGGER, TENSORRT_LOGGER

Report = dict[str, Any]

_EXIT_CHECK_FAILED = 3


class Printer:
    """Prints values as plain text: markup is not interpreted, and control characters are escaped."""

    def __init__(self) -> None:
        # Redirected output is not wrapped, so that grep matches whole names.
        self._console = Console(highlight=False, width=None if sys.stdout.isatty() else 100_000)

    def print_line(self, text: str = "", style: str = "") -> None:
        """Print one line."""
        self._console.print(Text(format_line(text), style), soft_wrap=True)

    def print_fields(self, fields: Mapping[str, object]) -> None:
        """Print labels with their values, omitting those that are None."""
        width = max(map(len, fields))
        for label, value in fields.items():
            if value is not None:
                parts = (f"{format_line(label):{width}}  ", "bold"), format_line(value)
                self._console.print(Text.assemble(*parts), soft_wrap=True)

    def print_table(self, headings: Sequence[str], rows: Iterable[Sequence[object]], *, right_aligned: int = 0) -> None:
        """Print a blank line and a table, whose first `right_aligned` columns are aligned to the right."""
        table = Table(box=None, pad_edge=False)
        for index, heading in enumerate(headings):
            table.add_column(heading, justify="right" if index < right_aligned else "left", overflow="fold")
        for row in rows:
            table.add_row(*(Text("" if cell is None else format_line(cell)) for cell in row))
        with self._console.capture() as capture:
            self._console.print(table)
        print("", *(line.rstrip() for line in capture.get().splitlines()), sep="\n")

    def print_tensors(self, heading: str, tensors: Iterable[Mapping[str, Any]]) -> None:
        """Print a table of names, types and shapes."""
        rows = ((tensor["name"], tensor["dtype"], format_shape(tensor["shape"])) for tensor in tensors)
        self.print_table((heading, "Type", "Shape"), rows)


class _WarningBuffer(logging.Handler):
    """Buffers warnings, which would corrupt the progress display or duplicate the text of an error."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.from_tensorrt: dict[str, bool] = {}

    def emit(self, record: logging.LogRecord) -> None:
        self.from_tensorrt[record.getMessage()] = record.name == TENSORRT_LOGGER.name

    def print_warnings(self, *, include_tensorrt: bool) -> None:
        for message, from_tensorrt in self.from_tensorrt.items():
            if include_tensorrt or not from_tensorrt:
                print(f"warning: {format_line(message)}", file=sys.stderr)


def run_command(
    command: Callable[[], Report], print_report: Callable[[Report, Printer], None], output: OutputFlags
) -> int:
    """Run `command`, print its report, and return the exit status."""
    warnings = _WarningBuffer()
    LOGGER.addHandler(warnings)
    try:
        report = {"ok": True, **command(), "warnings": list(warnings.from_tensorrt)}
    except Exception:
        if output.verbose:
            warnings.print_warnings(include_tensorrt=True)
        raise
    finally:
        LOGGER.removeHandler(warnings)
    warnings.print_warnings(include_tensorrt=output.verbose or sys.stderr.isatty())
    if output.json:
        # JSON has no NaN and no infinity.
        print(json.dumps(json.loads(json.dumps(report), parse_constant=lambda name: None), indent=2))
    else:
        print_report(report, Printer())
    sys.stdout.flush()
    return 0 if report["ok"] else _EXIT_CHECK_FAILED
