"""Runs the command in a subprocess."""

import os
import subprocess
import sys

from tests.support.processes import ROOT


def create_environment(**variables):
    return os.environ | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in variables.items()}


def run_trtsharp(*argv, **variables):
    command = [sys.executable, "-m", "trtsharp", *argv]
    return subprocess.run(command, env=create_environment(**variables), capture_output=True, text=True, timeout=200)
