"""The entry point of the child process, which loads both trtsharp and one release of NVIDIA's binding."""

import json
import os
import sys
from pathlib import Path

from tools.releases import REFERENCE_BINDINGS_BY_NAME

from .backports import install_backports


def write_report(release_name, pattern, mutation, report_path):
    # These import trtsharp, which needs the backports.
    from . import mutations
    from .runner import ConformanceRunner
    from .stub_responses import get_sample_name

    if mutation:
        getattr(mutations, mutation)()
    # The sample for a path must name a file.
    os.chdir(Path(report_path).parent)
    Path(get_sample_name(0)).write_bytes(b"some bytes")
    runner = ConformanceRunner(REFERENCE_BINDINGS_BY_NAME[release_name], os.environ["TRTSHARP_LIBRARY"])
    Path(report_path).write_text(json.dumps(runner.create_report(pattern)))


if __name__ == "__main__":
    install_backports()
    write_report(*sys.argv[1:])
