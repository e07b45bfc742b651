"""Build the fake libraries: python -m tests.fakes OUTPUT [--line 8|10|11] [--sanitize]."""

import argparse

from . import LINES, build

parser = argparse.ArgumentParser(prog="python -m tests.fakes", description="Build the fake libraries.")
parser.add_argument("output_directory")
parser.add_argument("--line", type=int, choices=LINES, action="append", help="may be repeated; all by default")
parser.add_argument("--sanitize", action="store_true", help="build with AddressSanitizer")
options = parser.parse_args()
build(options.output_directory, options.line or LINES, sanitize=options.sanitize)
