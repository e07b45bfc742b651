"""Reading the reports that runner.py writes."""

import trtsharp._binding  # noqa: F401 - registers the method specs
from trtsharp._ffi.declarations import get_method_specs

from .expected_differences import find_expected_difference
from .members import get_spec_title

SPECS = {get_spec_title(spec): spec for spec in get_method_specs()}
NO_WHEEL = "No version that has it has a binding wheel."


def get_findings(report):
    """Return each finding's title and text, with the expected difference that accounts for it or None."""
    pairs = ((title, text) for title, texts in report["findings"].items() for text in texts)
    return [(title, text, find_expected_difference(report["release"], title, text)) for title, text in pairs]


def get_unexpected_findings(report):
    return [f"{title}: {text}" for title, text, difference in get_findings(report) if not difference]


def get_confirmed_specs(report):
    return {title for title, reason in report["specs"].items() if reason is None}


def find_unconfirmed_specs(reports):
    """Return the specs that no report confirms, each with the reason from the last report that has it."""
    reasons = dict.fromkeys(SPECS, NO_WHEEL)
    for report in reports:
        reasons |= report["specs"]
        reasons |= {
            title: difference.reason
            for title, _, difference in get_findings(report)
            if difference and report["specs"].get(title)
        }
    confirmed_titles = set().union(*map(get_confirmed_specs, reports))
    return {title: reason for title, reason in reasons.items() if title not in confirmed_titles}
