"""trtsharp makes the native calls that NVIDIA's binding makes, in every release."""

import pytest

from trtsharp._ffi import abi_tables
from trtsharp._loader.dispatch import create_adapter

from .expected_differences import DIFFERENCES
from .launcher import RELEASES
from .reports import SPECS, find_unconfirmed_specs, get_confirmed_specs, get_findings, get_unexpected_findings

TABLE_NAMES = {name: abi_tables.find_table(release.rtx, release.version).name for name, release in RELEASES.items()}
# NVIDIA's repository has no NvOnnxParser.h for these.
INFERRED_PARSERS = [f"10.{minor}" for minor in range(2, 14)]


@pytest.mark.parametrize("name", RELEASES)
def test_release_native_calls_and_results_match_reference_binding(get_report, name):
    findings = get_unexpected_findings(get_report(name))
    assert not findings, "\n".join([f"python -m tests.conformance {name} PATTERN shows every call", *findings])
    assert not get_report(name)["stderr"]


@pytest.mark.parametrize("name", RELEASES)
def test_release_confirms_at_least_95_percent_of_specs(get_report, name):
    assert len(get_confirmed_specs(get_report(name))) >= 0.95 * len(get_report(name)["specs"]) > 0


@pytest.mark.parametrize("name", RELEASES)
def test_child_process_with_lowered_annotations_has_the_same_specs(get_report, name):
    adapter = create_adapter(abi_tables.find_table(RELEASES[name].rtx, RELEASES[name].version))
    assert set(get_report(name)["specs"]) == {
        title for title, spec in SPECS.items() if any(spec.resolve_overloads(adapter))
    }


def test_unconfirmed_spec_resolves_in_every_table_with_its_method(get_report):
    adapters = list(map(create_adapter, abi_tables.TABLES))
    mismatches = {}
    for title, reason in find_unconfirmed_specs(list(map(get_report, RELEASES))).items():
        spec = SPECS[title]
        overloads = [
            other for other in SPECS.values() if (other.owner, other.native_names) == (spec.owner, spec.native_names)
        ]
        resolved_tables = [
            adapter.table.name
            for adapter in adapters
            if any(form for overload in overloads for form in overload.resolve_overloads(adapter))
        ]
        masks = [abi_tables.find_tables_with_method(spec.owner._interface, method) for method in spec.native_names]
        declaring_tables = [table.name for table in abi_tables.TABLES if any(mask & table.bit for mask in masks)]
        if resolved_tables != declaring_tables or not any(any(spec.resolve_overloads(adapter)) for adapter in adapters):
            mismatches[title] = f"resolves in {resolved_tables} of {declaring_tables}. {reason}"
    assert not mismatches


@pytest.mark.parametrize("name", INFERRED_PARSERS)
def test_inferred_parser_table_has_only_confirmed_specs(get_report, name):
    parser_specs = {title for title in get_report(name)["specs"] if SPECS[title].owner._interface.startswith("IParser")}
    assert parser_specs
    assert not parser_specs - get_confirmed_specs(get_report(name))


@pytest.mark.parametrize("name", [name for name in RELEASES if TABLE_NAMES[name] != name])
def test_release_newer_than_its_table_confirms_the_same_specs(get_report, name):
    explained = {title for title, _, difference in get_findings(get_report(name)) if difference}
    assert not get_confirmed_specs(get_report(TABLE_NAMES[name])) - get_confirmed_specs(get_report(name)) - explained


def test_expected_difference_occurs_in_some_release(get_report):
    used = {difference for name in RELEASES for _, _, difference in get_findings(get_report(name))}
    assert not [difference for difference in DIFFERENCES if difference not in used]
