"""Each member of the five specified TensorRtSharp classes exists in trtsharp and in the porting table."""

import re
from pathlib import Path

import pytest

import trtsharp as trt

PORTING_GUIDE = Path(__file__).parents[2] / "docs/migration/from-csharp.md"
LINES = Path(__file__).with_name("specified_members.txt").read_text().splitlines()
MEMBERS = [line.split() for line in LINES if line and not line.startswith("#")]


@pytest.mark.parametrize(("csharp_member", "python_name"), MEMBERS, ids=[member for member, _ in MEMBERS])
def test_specified_member_exists_and_is_documented(csharp_member, python_name):
    class_name, csharp_name = csharp_member.removeprefix("TensorRt").split(".")
    cls = getattr(trt, class_name)
    if python_name not in getattr(cls, "__dataclass_fields__", ()):
        assert getattr(cls, python_name) is not getattr(object, python_name, None)
        assert python_name.startswith("_") or getattr(cls, python_name).__doc__
    if not python_name.startswith("_") and python_name != "close":
        assert python_name == re.sub("(?<=.)(?=[A-Z])", "_", csharp_name).lower()
    section = PORTING_GUIDE.read_text().partition(f"| **TensorRt{class_name}** |")[2].partition("| **")[0]
    assert f"| `{csharp_name}` |" in section
