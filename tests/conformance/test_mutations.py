"""The conformance test fails when one ABI fact is mutated, and names the member."""

import pytest

from .launcher import check_release

MUTATIONS = [
    ("swap_two_slots", "NetworkDefinition.num_inputs", "the calls differ"),
    ("swap_slots_of_different_types", "Tensor.name", "the process ended"),
    ("swap_two_callback_slots", "callback IProgressMonitor", "phase_finish"),
    ("swap_two_parser_slots", "OnnxParser.set_flag", "the calls differ"),
    ("swap_slots_of_private_specs", "Refitter.get_dynamic_range", "the results differ"),
    ("use_line_11_logger", "callback ILogger", "log: NVIDIA has"),
    ("use_the_wrong_vtable", "Builder.max_threads", "<not in the table>"),
    ("move_a_destructor", "BuilderConfig.~", "the calls differ"),
    ("change_an_enum_value", "BuilderConfig.set_memory_pool_limit", "the calls differ"),
    ("change_an_enum_value", "enum MemoryPoolType", "TACTIC_DRAM: NVIDIA has 4, trtsharp has 5"),
    ("use_32_bit_dims", "ExecutionContext.set_input_shape", "the calls differ"),
    ("move_a_struct_field", "struct Dims", "Dims"),
]


@pytest.mark.parametrize(("mutation", "title", "finding"), MUTATIONS)
def test_mutation_is_reported_for_the_member(get_report, mutation, title, finding):
    assert get_report("10.16")["comparison_counts"][title]
    assert title not in get_report("10.16")["findings"]
    assert finding in check_release("10.16", f"^{title}$", mutation)["findings"][title][0]


def test_wrong_slot_with_correct_result_is_reported():
    findings = check_release("10.16", mutation="swap_slots_with_equal_responses")["findings"]
    assert "NVIDIA's binding calls this slot" in findings["FillLayer._alpha_int64"][0]


def test_new_spec_is_confirmed_automatically():
    report = check_release("10.16", "^Builder.get_max_threads$", "add_correct_spec")
    assert report["specs"]["Builder.get_max_threads"] is None
    assert not report["findings"]


def test_new_spec_with_wrong_native_method_is_reported():
    (finding,) = check_release("10.16", "^Builder.get_max_threads$", "add_incorrect_spec")["findings"][
        "Builder.get_max_threads"
    ]
    assert "IBuilder.getMaxThreads()" in finding
    assert "IBuilder.getNbDLACores()" in finding
