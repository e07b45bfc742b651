"""Print the conformance findings, and each unconfirmed method spec with the reason."""

import argparse
import sys

from .launcher import RELEASES, check_all_releases, check_release
from .reports import NO_WHEEL, find_unconfirmed_specs, get_confirmed_specs, get_unexpected_findings

parser = argparse.ArgumentParser(prog="python -m tests.conformance", description=__doc__)
parser.add_argument("release", nargs="?", choices=RELEASES, help="one release; the default is all of them")
parser.add_argument("pattern", nargs="?", default="", help="run only the checks that match, and print their calls")
options = parser.parse_args()
if options.release:
    reports = [check_release(options.release, options.pattern)]
else:
    with check_all_releases() as get_report:
        reports = list(map(get_report, RELEASES))

for report in reports:
    for title, lines in report["log"].items():
        print(title, *lines, sep="\n  ")
    confirmed_count = len(get_confirmed_specs(report))
    comparison_count = sum(report["comparison_counts"].values())
    counts = f"{confirmed_count} of {len(report['specs'])} specs confirmed by {comparison_count} comparisons"
    print(
        f"{report['release']}: {counts}", *get_unexpected_findings(report), *report["stderr"].splitlines(), sep="\n  "
    )
if not options.pattern:
    print("Unconfirmed:")
    for title, reason in find_unconfirmed_specs(reports).items():
        if not (options.release and reason == NO_WHEEL):
            print(f"  {title}: {reason}")
sys.exit(any(map(get_unexpected_findings, reports)))
