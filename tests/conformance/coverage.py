"""Determines which method specs one release confirms, and the reason for each unconfirmed spec."""

from collections import defaultdict

from .comparison import CheckResult
from .expected_differences import NOT_COMPARED
from .members import get_spec_title

NO_COUNTERPART = "NVIDIA's binding has no member of its name, or of its native method's."
ANOTHER_METHOD = "NVIDIA's binding does the same through another native method, whose spec is confirmed."


def compute_spec_coverage(members, adapter, recorder, check_results, is_full_run):
    """Return None for each confirmed spec that the release has, and a reason for each other spec.

    An unexplained spec gets a finding in `check_results`. `is_full_run` is true if every check ran.
    """
    confirmed = set().union(*(result.confirmed for result in check_results.values()))
    reference_slots = set().union(*(result.reference_slots for result in check_results.values() if is_full_run))
    slots_by_counterpart = defaultdict(set)
    for member in members:
        if member.title in check_results:
            slots_by_counterpart[member.cls, member.reference] |= check_results[member.title].reference_slots

    def find_reason(member, slot_ids):
        check_result = check_results.get(member.title)
        counterpart_slots = slots_by_counterpart[member.cls, member.reference]
        if slot_ids & confirmed:
            return None
        if slot_ids & reference_slots:
            problem = "NVIDIA's binding calls this slot, and trtsharp never made the same call"
        elif check_result is None or member.reference is None:
            return NOT_COMPARED.get(member.title, NO_COUNTERPART)
        elif not member.same_name and counterpart_slots and counterpart_slots <= confirmed:
            return ANOTHER_METHOD
        else:
            problem = f"not confirmed, though NVIDIA has {member.reference.name}"
        check_result = check_results.setdefault(member.title, CheckResult())
        if not check_result.findings:
            check_result.add_finding(": ".join([problem, *check_result.log[-1:]]))
        return check_result.findings[0]

    specs = {}
    for member in members:
        forms = member.spec.resolve_overloads(adapter) if member.spec and member.spec.owner is member.cls else ()
        entries = [form.entry for form in forms if form]
        if slot_ids := {
            recorder.get_slot_id(member.cls._interface, entry.impl_offset, entry.slot) for entry in entries
        }:
            specs[get_spec_title(member.spec)] = find_reason(member, slot_ids)
    return specs
