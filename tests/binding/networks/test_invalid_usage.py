"""Invalid arguments raise an error that names the cause, and never crash the process."""

import json
import re
import subprocess
import sys

import pytest

from tests.binding.networks.cases import CASES
from tests.binding.networks.invalid_usage import CHECKS, INVALID_STATEMENTS
from tests.support.processes import ROOT

MAX_CRASHES = 6


@pytest.fixture(scope="module")
def get_outcome():
    outcomes, crashes = [], {}
    while len(outcomes) < len(CHECKS) and len(crashes) < MAX_CRASHES:
        command = [sys.executable, "-m", "tests.binding.networks.invalid_usage", str(len(outcomes))]
        child = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
        lines = child.stdout.splitlines()
        outcomes += [json.loads(line.removeprefix("outcome")) for line in lines if line.startswith("outcome")]
        if child.returncode:
            crashes[len(outcomes)] = f"exit {child.returncode} after {lines[-1:]}\n{child.stderr[-1000:]}"
            outcomes.append(None)
    assert len(outcomes) == len(CHECKS), crashes

    def get_check_outcome(check_name):
        index = list(CHECKS).index(check_name)
        assert index not in crashes, crashes[index]
        return outcomes[index]

    return get_check_outcome


@pytest.mark.parametrize(
    ("statement", "error", "pattern"), INVALID_STATEMENTS, ids=[entry[0] for entry in INVALID_STATEMENTS]
)
def test_invalid_statement_raises_error_with_cause(get_outcome, statement, error, pattern):
    classes, message = get_outcome(statement)
    assert error.__name__ in classes, (classes[:1], message)
    assert re.search(pattern, message)


@pytest.mark.parametrize("case", CASES)
def test_layer_with_extreme_properties_and_inputs_does_not_crash(get_outcome, case):
    assert get_outcome(case) == "completed"
