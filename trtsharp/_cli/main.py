"""The entry point of the `trtsharp` command. `app` declares the subcommands, and `commands` implements them."""

from __future__ import annotations

import contextlib
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import typer

import trtsharp
from trtsharp._cli.app import app
from trtsharp._cli.output.errors import format_error, print_error
from trtsharp._cli.trtexec_hints import get_trtexec_hint

# Click's UsageError. Some releases of Typer import it from Click, and others vendor it.
_UsageError: Any = typer.BadParameter.__base__


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line, and return its exit status."""
    argv = list(sys.argv[1:] if arguments is None else arguments)
    group: Any = typer.main.get_command(app)
    command = group.commands.get(argv[0]) if argv else None
    options = argv[: argv.index("--")] if "--" in argv else argv
    if not argv or argv[0] == "help" or {"--help", "-h"} & set(options):
        print(_format_help(group, argv))
        return 0
    if argv == ["--version"]:
        print(f"trtsharp {trtsharp.__version__}")
        return 0
    try:
        with _exit_on_termination_signals():
            if command is not None:
                _validate_options(command, options)
            return int(group.main(argv, "trtsharp", standalone_mode=False) or 0)
    except _UsageError as error:
        command_path = f"trtsharp {argv[0]}" if command else "trtsharp"
        hint = get_trtexec_hint(getattr(error, "option_name", ""), has_command=command is not None)
        message, status = hint or f"{error.format_message()}\nSee `{command_path} --help`.", 2
    except (trtsharp.TensorRtError, OSError, MemoryError) as error:
        message, status = format_error(error), 1
    print_error(message, as_json="--json" in options, verbose="--verbose" in options or "-v" in options)
    return status


def _format_help(group: Any, argv: Sequence[str]) -> str:
    """Typer's own `--help` first imports its validators, which more than doubles the start-up time."""
    context = typer.Context(group, info_name="trtsharp", max_content_width=120)
    for argument in argv[:2]:
        if argument in group.commands:
            return typer.Context(group.commands[argument], context, argument).get_help()
    return context.get_help()


def _validate_options(command: Any, argv: Sequence[str]) -> None:
    """Reject the syntax that Typer silently misparses.

    It parses `-o=x` as the path "=x", `-output=x` as "utput=x" and `-o --fp16` as "--fp16". Of a repeated option it
    keeps the last value.
    """
    options = {name: option for option in command.params for name in option.opts if name.startswith("-")}
    used_names: dict[str, str] = {}
    for argument, next_argument in zip(argv, [*argv[1:], ""], strict=True):
        name = argument.partition("=")[0]
        if f"-{name}" in options and name not in options:
            raise _UsageError(f"{name} needs two dashes: -{name}.")
        if argument[2:3] == "=" and name in options:
            raise _UsageError(f"{name} does not accept an equals sign; separate the value with a space.")
        name = name if name.startswith("--") else name[:2]
        if (option := options.get(name)) is None or option.is_flag:
            continue
        if argument == name and next_argument.partition("=")[0] in options:
            raise _UsageError(f"{name} needs a value before {next_argument}.")
        if option.name in used_names and not option.multiple:
            raise _UsageError(f"{used_names[option.name]} and {name} set the same option; pass it once.")
        used_names[option.name] = name


@contextlib.contextmanager
def _exit_on_termination_signals() -> Iterator[None]:
    """Raise SystemExit on SIGTERM and SIGHUP, so that cleanup runs. An ignored signal (nohup) stays ignored."""
    signals = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) is signal.SIG_DFL]
    for number in signals:
        signal.signal(number, lambda received, frame: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
