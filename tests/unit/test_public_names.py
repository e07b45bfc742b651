"""Every name that the API reference has published still resolves."""

from collections import defaultdict
from pathlib import Path

import pytest

import trtsharp


def read_public_names():
    """Return the members of each top-level name in public_names.txt."""
    members_by_name = defaultdict(list)
    for line in Path(__file__).with_name("public_names.txt").read_text().splitlines():
        if not line.startswith("#"):
            name, *members = line.split()
            members_by_name[name] += members
    return members_by_name


PUBLIC_NAMES = read_public_names()


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_public_name_resolves_with_all_its_members(name):
    value = getattr(trtsharp, name)
    # A dataclass field with no default is not a class attribute.
    fields = getattr(value, "__dataclass_fields__", ())
    assert [member for member in PUBLIC_NAMES[name] if not hasattr(value, member) and member not in fields] == []
