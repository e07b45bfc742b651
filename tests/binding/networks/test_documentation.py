"""The examples in docs/guide/networks.md run as they are written."""

import re

from tests.support.processes import ROOT


def test_documentation_examples_build_a_plan():
    namespace = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/guide/networks.md").read_text(), re.DOTALL)),
        namespace,
    )
    assert namespace["plan"].nbytes
    assert [kernel.size for kernel in namespace["kernels"].values()] == [8 * 3 * 3 * 3]
