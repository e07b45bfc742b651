"""Runs commands in isolation from the checkout."""

import os
import subprocess


def run_command(*command, cwd, **variables):
    """Return a command's output. It sees neither the checkout nor the library of this test run."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "TRTSHARP_LIBRARY")}
    # Optimizing takes most of a build's time, and the rest of the suite runs an optimized build.
    environment = (
        inherited | {"CFLAGS": "-O0", "CXXFLAGS": "-O0"} | {name: str(value) for name, value in variables.items()}
    )
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{command} exited with {result.returncode}:\n{result.stdout}\n{result.stderr}"
    return result.stdout
