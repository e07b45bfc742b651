"""The fields of errors, and the parameter references in their messages."""

import pickle

import pytest

from trtsharp._build.options import ProfileRequest
from trtsharp._build.profiles import NetworkInput, resolve_profile
from trtsharp._common.errors import InputError, Message, MissingRangeError, Parameter, ParseError, format_message
from trtsharp._formats.onnx.source import read_source


def copy_by_pickle(error):
    return pickle.loads(pickle.dumps(error))


def test_format_message_of_wrapped_error_replaces_only_marked_parameters():
    inner = InputError(Message("'dims=\x1b' is not in ", Parameter("dims=")))
    error = copy_by_pickle(InputError(Message(Parameter("shapes", "x"), ": ", inner)))
    assert str(error) == r"shapes['x']: 'dims=\x1b' is not in dims="
    assert format_message(error, lambda parameter: f"<{parameter.text}>") == r"<shapes>: 'dims=\x1b' is not in <dims=>"


def test_missing_range_error_suggests_only_the_missing_ranges():
    inputs = [NetworkInput("ids", (-1, -1), ("batch", "length")), NetworkInput("image", (-1, 3), (None, None))]
    with pytest.raises(MissingRangeError) as caught:
        resolve_profile(inputs, ProfileRequest({}, {"batch": 1}))
    error = copy_by_pickle(caught.value)
    assert (error.dims, error.shapes) == ({"length": (1, 8, 32)}, {"image": ((1, 3), (8, 3), (32, 3))})
    assert error.problem == "no range is given for dimension 'length' of input 'ids'; axis 0 of input 'image'"


@pytest.mark.parametrize(("data", "expected"), [(b"ftrt" + bytes(40), "plan"), (b"hello, world\n", None)])
def test_parse_error_for_other_format_has_detected_format(data, expected):
    with pytest.raises(ParseError) as caught:
        read_source(data)
    assert copy_by_pickle(caught.value).detected_format == expected
