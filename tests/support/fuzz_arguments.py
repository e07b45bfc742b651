"""Calls every public member of an object with arguments of the wrong type or value. Run it in a subprocess."""

import faulthandler
import inspect
import io
import itertools
import logging

import numpy as np

import trtsharp as trt

_INVALID_VALUES = (
    None,
    -1,
    0,
    1,
    9,
    2**31,
    2**64,
    0.5,
    "",
    "x",
    "w",
    "a\0b",
    "\udc80",
    b"",
    b"x" * 99,
    (),
    [1],
    [[1]],
    [None],
)
_EXPECTED_ERRORS = (trt.TensorRtError, TypeError, ValueError, IndexError)
# A raw address or a stream's handle cannot be checked, so only 0 is passed.
_UNCHECKED_PARAMETERS = ("stream", "stream_handle", "profile_stream", "data")

faulthandler.enable()
logging.disable()


def _generate_calls(target, samples):
    for name in dir(type(target)):
        member = getattr(type(target), name)
        if name.startswith(("_", "try_")) or name == "close":
            continue
        if isinstance(member, property) and member.fset:
            function, parameters = member.fset, [name]
        elif callable(member):
            function, parameters = member, list(inspect.signature(member).parameters)[1:]
        else:
            continue
        choices = [[0] if parameter in _UNCHECKED_PARAMETERS else samples for parameter in parameters]
        # All combinations of the first two parameters. Later parameters repeat the second value.
        for leading in itertools.product(*choices[:2]):
            yield name, function, (*leading, *(0 if len(values) == 1 else leading[1] for values in choices[2:]))


def fuzz_arguments(factory, *extra_samples):
    """Print each call that raises an unexpected exception type, then the call count. `factory` creates the target."""
    closed = factory()
    getattr(closed, "close", lambda: None)()
    samples = [
        *_INVALID_VALUES,
        np.zeros((2, 2), np.float32),
        io.BytesIO(),
        trt.WeightsRole.KERNEL,
        closed,
        *extra_samples,
    ]
    failures, call_count, target, previous_name = {}, 0, None, None
    for name, function, arguments in _generate_calls(factory(), samples):
        if name != previous_name or getattr(target, "_is_used", False):
            target, previous_name = factory(), name
        call_count += 1
        try:
            function(target, *arguments)
        except _EXPECTED_ERRORS:
            pass
        except Exception as error:
            failures.setdefault((name, type(error)), f"{type(target).__name__}.{name}{arguments!a}: {error!a}")
    print(*failures.values(), call_count, sep="\n")
