"""Records one call through each binding, and describes how the two differ."""

import enum
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trtsharp._common.errors import InputError, NotSupportedError
from trtsharp._common.result import Result
from trtsharp._ffi.handle import NativeObject

from .argument_samples import get_member_name
from .members import find_reference_class


@dataclass
class Outcome:
    """The native calls that one binding made, and its result or exception."""

    calls: list
    result: Any = None
    error: Exception | None = None

    @property
    def is_unsupported(self):
        """Whether the binding has no overload for the call."""
        return isinstance(self.error, NotSupportedError | TypeError)

    @property
    def is_rejected(self):
        """Whether trtsharp's validation rejected the sample arguments or the stub responses."""
        return isinstance(self.error, InputError | IndexError)

    @property
    def mutating_calls(self):
        return Counter(call for call in self.calls if not call.const)

    def describe(self, excluded_calls=()):
        result_text = f"raised {self.error!r:.200}" if self.error else f"returned {self.result!r}"
        calls = [str(call) for call in self.calls if call not in excluded_calls]
        return f"called {'; '.join(calls) or ('the same' if self.calls else 'nothing')} and {result_text}"


@dataclass
class CheckResult:
    """The findings of one check, the slots that NVIDIA called, and those that trtsharp called identically."""

    findings: list = field(default_factory=list)
    reference_slots: set = field(default_factory=set)
    confirmed: set = field(default_factory=set)
    log: list = field(default_factory=list)
    comparison_count: int = 0

    def add_finding(self, text):
        if text not in self.findings:
            self.findings.append(text)

    def expect_equal(self, label, reference, actual):
        self.comparison_count += 1
        self.log.append(f"{label}: {reference!r}, {actual!r}")
        if reference != actual:
            self.add_finding(f"{label}: NVIDIA has {reference!r}, trtsharp has {actual!r}")


def normalize_value(nvidia, value):
    """Return a result of either binding in a form that can be compared."""
    if isinstance(value, enum.Enum) or hasattr(type(value), "__members__"):
        return f"<{get_member_name(value)}>"
    if isinstance(value, Result):
        return normalize_value(nvidia, value.value)
    if isinstance(value, NativeObject):
        return f"a {getattr(find_reference_class(nvidia, type(value)), '__name__', type(value).__name__)}"
    if isinstance(value, np.ndarray):
        # Bindings before 10.16 give arrays a stride of 0 under NumPy 2, so only the first value can be trusted.
        return value.dtype.name, value.size, value.ravel()[:1].tobytes()
    if isinstance(value, list | tuple | nvidia.Dims) or type(value).__name__ == "Permutation":
        return tuple(normalize_value(nvidia, item) for item in value)
    if type(value).__name__ in _NORMALIZERS:
        return _NORMALIZERS[type(value).__name__](value)
    return f"a {type(value).__name__}" if type(value).__module__.startswith("tensorrt") else value


def _normalize_field(field):
    return field.name, get_member_name(field.type), field.size


_NORMALIZERS = {
    "TimingCacheKey": str,
    "TimingCacheValue": lambda value: (value.tacticHash, value.timingMSec),
    "InterfaceInfo": lambda info: (info.kind, info.major, info.minor),
    "Weights": lambda weights: normalize_value(None, weights.numpy()),
    "memoryview": bytes,
    "PluginFieldCollection_": lambda fields: tuple(map(_normalize_field, fields)),
    "PluginField": _normalize_field,
}


def record_outcome(objects, action, responses=None, convert=None):
    with objects.recorder.record_calls(responses) as calls:
        try:
            result = action()
        except Exception as error:
            return Outcome(list(calls), error=error.with_traceback(None))
        outcome = Outcome(list(calls))
    outcome.result = convert(result) if convert else normalize_value(objects.nvidia, result)
    return outcome


def describe_difference(reference, actual, *, is_spec=False, compare_result=True):
    """Return how two outcomes differ, or None.

    Either binding may make extra const calls. trtsharp must make each of NVIDIA's mutating calls, and NVIDIA must make
    a spec's own call, which is trtsharp's first. A hand-written member may also make other mutating calls, through
    specs that are checked separately.
    """
    if actual.error or reference.error:
        return "one raised"
    slot_ids = {call.slot_id for call in reference.mutating_calls}
    mutating_calls = Counter(
        {call: count for call, count in actual.mutating_calls.items() if is_spec or call.slot_id in slot_ids}
    )
    if reference.mutating_calls != mutating_calls or (is_spec and actual.calls[0] not in reference.calls):
        return "the calls differ"
    return "the results differ" if compare_result and reference.result != actual.result else None


def compare_outcomes(check_result, reference, actual, *, strict=True, **options):
    """Return whether two outcomes agree. If not, that is a finding, unless `strict` is false."""
    check_result.comparison_count += 1
    check_result.log.append(f"NVIDIA {reference.describe()}\n  trtsharp {actual.describe()}")
    check_result.reference_slots.update(call.slot_id for call in reference.calls)
    common_calls = [call for call in actual.calls if call in reference.calls]
    difference = describe_difference(reference, actual, **options)
    if strict or not difference:
        check_result.confirmed.update(call.slot_id for call in common_calls)
    if strict and difference:
        check_result.add_finding(
            f"{difference}: NVIDIA {reference.describe(common_calls)}; trtsharp {actual.describe(common_calls)}"
        )
    return not difference
