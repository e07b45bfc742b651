"""The checks that are derived from the binding's classes: members, enums and destructors."""

import gc
from functools import partial
from types import NoneType

from trtsharp._common.errors import NotSupportedError
from trtsharp._common.result import Result
from trtsharp._ffi import abi_tables
from trtsharp._ffi.annotations import AlwaysTrue
from trtsharp._ffi.native_enum import NativeEnum

from .argument_samples import (
    Pair,
    create_shared_pair,
    find_mask_enum,
    get_allowed_types,
    get_enum_pairs,
    get_member_name,
    get_reference_members,
    is_subclass,
)
from .comparison import Outcome, compare_outcomes, record_outcome
from .stub_responses import RESPONSE_WEIGHTS, intern_bytes

INT64_SAMPLE = 2**40 + 3


class MemberComparator:
    """Makes one member's calls through both bindings. An argument is chosen by its index among the samples."""

    def __init__(self, member, objects, check_result):
        self.member, self.objects, self.check_result = member, objects, check_result
        self.choices = objects.create_choices(member)
        self.responses = {}
        returns_value = member.result not in (NoneType, AlwaysTrue, Result[None])
        is_setter = "set" in (member.actual.operation, member.reference.operation)
        self.has_result = returns_value and not is_setter and member.same_name
        self.convert = Pair(None, None)
        if enum := find_mask_enum(member.result):
            pairs = get_enum_pairs(objects.nvidia, enum)
            self.convert = Pair(*(partial(_get_bit_names, [pair[side] for pair in pairs]) for side in (0, 1)))

    def call_both(self, indices, responses=None, by_name=False):
        member, objects, choices = self.member, self.objects, self.choices
        if member.spec is None:
            # Hand-written members cache state from earlier calls.
            objects = objects.create_sibling()
            choices = objects.create_choices(member)
        receiver = objects.get_receiver(member)
        objects.recorder.begin_call_pair()
        outcomes = []
        for side, access in enumerate((member.reference, member.actual)):
            values = [options[index][side] for options, index in zip(choices, indices, strict=False)]
            keywords = dict(zip(member.parameters, values, strict=False)) if by_name else {}
            action = partial(access, receiver[side], *([] if by_name else values), **keywords)
            outcomes.append(record_outcome(objects, action, self.responses | (responses or {}), self.convert[side]))
        return outcomes

    def compare_calls(self, reference, actual):
        """Compare, and return whether the bindings made the same call."""
        spec = self.member.spec
        if spec is None and (actual.is_rejected or not (actual.calls or actual.error or reference.mutating_calls)):
            # The specs that a hand-written member calls are checked separately.
            self.check_result.log.append(f"trtsharp {actual.describe()}")
            return False
        if spec and _omitted_default_argument(spec, self.objects.adapter, reference, actual):
            return False
        options = {"is_spec": spec is not None, "compare_result": self.has_result, "strict": self.member.same_name}
        return compare_outcomes(self.check_result, reference, actual, **options)


def _omitted_default_argument(spec, adapter, reference, actual):
    """Return whether trtsharp called the overload without the last argument, and NVIDIA the full overload."""
    if not (all(spec.resolve_overloads(adapter)) and len(actual.calls) == 1 and reference.calls):
        return False
    (actual_call,), reference_call = actual.calls, reference.calls[-1]
    slots = [form.entry.slot for form in spec.resolve_overloads(adapter)]
    return [reference_call.slot, actual_call.slot] == slots and reference_call.arguments[:-1] == actual_call.arguments


def check_member(member, objects, check_result):
    """Check a member with each number of arguments, each value of each argument, and each kind of response."""
    comparator = MemberComparator(member, objects, check_result)
    valid_indices, calls = _compare_argument_counts(comparator)
    if valid_indices is None:
        return
    for parameter_index, values in enumerate(comparator.choices[: len(valid_indices)]):
        values += _create_int64_samples(member, calls, objects, parameter_index, values[0])
        for index in range(1, len(values)):
            reference, actual = comparator.call_both(
                [*valid_indices[:parameter_index], index, *valid_indices[parameter_index + 1 :]]
            )
            if not reference.is_unsupported:
                comparator.compare_calls(reference, actual)
    for responses in _create_response_overrides(member, calls, objects) if comparator.has_result else ():
        comparator.compare_calls(*comparator.call_both(valid_indices, responses))
    if valid_indices and member.same_name and member.actual.operation != "set" and member.actual == member.reference:
        reference, _ = comparator.call_both(valid_indices, by_name=True)
        if reference.is_unsupported and "arg0" not in str(reference.error):
            names = list(member.parameters)[: len(valid_indices)]
            check_result.add_finding(
                f"NVIDIA does not accept the keywords {names}: {_extract_signatures(reference.error)}"
            )


def _compare_argument_counts(comparator):
    """Return the longest list of default samples on which the bindings agree, and trtsharp's calls for it."""
    member, max_count = comparator.member, len(comparator.choices)
    full_call_outcomes = comparator.call_both([0] * max_count)
    if member.spec is None and full_call_outcomes[1].is_rejected:
        comparator.responses = {"TensorIOMode": int(comparator.objects.nvidia.TensorIOMode.INPUT)}
    valid_indices = calls = None
    is_supported = False
    min_count = max_count if member.actual.operation == "set" else min(max_count, member.required_count)
    for count in range(max_count, min_count - 1, -1):
        reference, actual = comparator.call_both([0] * count)
        is_supported |= not reference.is_unsupported
        if not reference.is_unsupported and comparator.compare_calls(reference, actual) and valid_indices is None:
            valid_indices, calls = [0] * count, actual.calls
    if not is_supported and not isinstance(full_call_outcomes[1].error, NotSupportedError):
        comparator.compare_calls(*full_call_outcomes)
    return valid_indices, calls


def _extract_signatures(error):
    return " ".join(str(error).partition("Invoked with")[0].split()[10:])


def _get_bit_names(members, mask):
    return sorted(get_member_name(member) for member in members if mask >> int(member) & 1)


def _find_native_method(member, calls, objects):
    """Return the native method that a spec calls."""
    if member.spec is None:
        return None
    interface, impl_offset, slot = calls[0].slot_id
    methods = objects.recorder.table.classes[interface]
    return next(method for method in methods if (method.impl_offset, method.slot) == (impl_offset, slot))


def _create_int64_samples(member, calls, objects, parameter_index, default_sample):
    """Return a value that needs 64 bits, if the table says that the parameter has them."""
    method = _find_native_method(member, calls, objects)
    if not (method and len(method.params) == len(member.parameters) and type(default_sample.actual) is int):
        return []
    return [create_shared_pair(INT64_SAMPLE)] if method.params[parameter_index] in ("i64", "u64") else []


def _create_response_overrides(member, calls, objects):
    result_type = get_allowed_types(member.result)[0]
    method = _find_native_method(member, calls, objects)
    if enum := find_mask_enum(member.result):
        return [{"u32": 1 << int(reference)} for reference, _ in get_enum_pairs(objects.nvidia, enum)]
    if is_subclass(result_type, NativeEnum):
        return [
            {result_type._get_native_name(): int(reference)}
            for reference, _ in get_enum_pairs(objects.nvidia, result_type)
        ]
    if result_type is bool:
        return [{"bool": False}, *({call.method: True} for call in calls[:1] if method)]
    if method and method.result in ("i32", "i64", "u64"):
        return [{method.result: -1 if method.result == "i32" else INT64_SAMPLE}]
    if method and method.result == "Weights":
        types = (int(objects.nvidia.DataType.__members__[name]) for name in ("HALF", "INT8", "INT32"))
        return [{"Weights": {"type": type_, "values": intern_bytes(RESPONSE_WEIGHTS), "count": 3}} for type_ in types]
    return []


def check_enum(enum, objects, check_result):
    """NVIDIA's enums hold the native values, so each must be what trtsharp would pass."""
    native_values = abi_tables.get_enum_values(enum._get_native_name(), objects.adapter.table)
    for name, member in get_reference_members(objects.nvidia, enum).items():
        name = name if name in enum.__members__ else get_member_name(member)
        actual = native_values.get(enum[name]._get_native_member()) if name in enum.__members__ else "no such member"
        check_result.expect_equal(name, int(member), actual)


def check_destructor(cls, objects, check_result):
    """Create an object, then release it and its parents."""
    objects.get_pair(cls)
    gc.collect()
    outcomes = []
    for side in Pair._fields:
        with objects.recorder.record_calls() as calls:
            objects.clear(side)
            gc.collect()
        outcomes.append(Outcome(sorted(call for call in calls if call.receiver.startswith(f"{cls._interface}#"))))
    compare_outcomes(check_result, *outcomes)
