"""The parsers for shapes, ranges and sizes."""

import pytest

from trtsharp import InputError
from trtsharp._cli import parsing


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a:1x3,b:2", {"a": (1, 3), "b": (2,)}),
        ("'in:0':1x3,\"x,y\":4", {"in:0": (1, 3), "x,y": (4,)}),
        ("in:0:1x3,other:1:2x2", {"in:0": (1, 3), "other:1": (2, 2)}),
        ("0:1x3,123:2x3", {"0": (1, 3), "123": (2, 3)}),
        ("a=1,3,8, b=2X4,", {"a": (1, 3, 8), "b": (2, 4)}),
        ("a:[1, 3] b: (2,)", {"a": (1, 3), "b": (2,)}),
        ("a:1 x 3; /b/c.1:2*4", {"a": (1, 3), "/b/c.1": (2, 4)}),
        ("a:1x3 x:2x4", {"a": (1, 3), "x": (2, 4)}),
        ("a:scalar", {"a": ()}),
    ],
)
def test_parse_shapes_with_valid_syntax_returns_shapes(text, expected):
    assert parsing.parse_shapes("--shapes", [text]) == expected


@pytest.mark.parametrize("text", ["", "1x3x8", "a:", "a:1x", "a:1.5x3", "a:Nx3", "a:1x3,b", "a:(1,3", "a:1x3,a:2x3"])
def test_parse_shapes_with_invalid_syntax_raises_input_error(text):
    with pytest.raises(InputError, match="--shapes"):
        parsing.parse_shapes("--shapes", [text])


@pytest.mark.parametrize(
    "texts", [["n=1,8,32", "past + new=4"], ["n=1:8:32,past + new:4"], ["n=(1, 8, 32) 'past + new'=4"]]
)
def test_parse_dims_with_valid_syntax_returns_ranges(texts):
    assert parsing.parse_dims(texts) == {"n": (1, 8, 32), "past + new": 4}


@pytest.mark.parametrize("text", ["2048", "2G", "2gb", "2 GiB", "workspace:2048MiB", "2097152K", "2147483648B", "2.0G"])
def test_parse_workspace_size_with_any_unit_returns_bytes(text):
    assert parsing.parse_workspace_size(text) == 2**31


@pytest.mark.parametrize("text", ["", "-1", "1,5G", "2X", "lots", "1<<30", "workspace:"])
def test_parse_workspace_size_with_invalid_syntax_raises_input_error(text):
    with pytest.raises(InputError, match="workspace size"):
        parsing.parse_workspace_size(text)
