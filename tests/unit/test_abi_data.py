"""The ABI tables match NVIDIA's libraries and bindings, and their file format is lossless."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.abi import tables

TABLES = tables.load_tables(patches=True)


def find_method(table, owner, name):
    (method,) = [entry for entry in TABLES[table].classes[owner] if entry.name == name]
    return method


def get_method_names(table, owner):
    return {entry.name for entry in TABLES[table].classes[owner]}


def test_every_supported_minor_has_a_table_in_version_order():
    expected = ["8.5", "8.6", *(f"10.{minor}" for minor in range(17)), "11.0", "11.1"]
    expected += [f"rtx-1.{minor}" for minor in range(3, 7)]
    assert [name for name in tables.load_tables() if name in expected] == expected


def test_patch_tables_are_returned_only_on_request():
    assert "8.6.0" not in tables.load_tables()
    assert (TABLES["8.6.0"].version, TABLES["8.6.0"].api_version) == ((8, 6), 8600)


@pytest.mark.parametrize(
    ("name", "rtx", "line", "version", "api_version"),
    [
        ("8.6", False, 8, (8, 6), 8601),
        ("10.16", False, 10, (10, 16), 101600),
        ("11.0", False, 11, (11, 0), 110000),
        ("rtx-1.4", True, 10, (1, 4), 10400),
        ("rtx-1.5", True, 11, (1, 5), 10500),
    ],
)
def test_table_has_version_fields_of_its_release(name, rtx, line, version, api_version):
    table = TABLES[name]
    assert (table.rtx, table.line, table.version, table.api_version) == (rtx, line, version, api_version)


@pytest.mark.parametrize(
    ("table", "owner", "name", "impl_offset", "slot"),
    [
        # Called at these slots by NVIDIA's Python binding.
        ("10.16", "IBuilder", "getMaxThreads", 1, 18),
        ("11.1", "IBuilder", "getMaxThreads", 1, 15),
        ("rtx-1.4", "IExecutionContext", "getUnfusedTensorsDebugState", 1, 52),
        ("rtx-1.4", "IExecutionContext", "setCommunicator", 1, 54),
        # Read from the vtables in the 8.6.0 libraries.
        ("8.6.0", "IParser", "~", 0, 10),
        ("8.6.0", "IParser", "getUsedVCPluginLibraries", 0, 11),
        ("8.6.0", "IPluginRegistry", "isParentSearchEnabled", 0, 3),
        # Given by g++ for the headers.
        ("10.16", "ILogger", "log", 0, 0),
        ("11.0", "ILogger", "log", 0, 4),
        ("10.8", "INetworkDefinition", "addCumulative", 1, 63),
        ("10.9", "INetworkDefinition", "addCumulative", 1, 78),
        ("8.5", "IBuilder", "~", 0, 1),
    ],
)
def test_method_slot_matches_observed_slot(table, owner, name, impl_offset, slot):
    method = find_method(table, owner, name)
    assert (method.impl_offset, method.slot) == (impl_offset, slot)


def test_parser_in_8_6_0_has_no_flag_methods():
    assert "setFlag" in get_method_names("8.6", "IParser")
    assert not [name for name in get_method_names("8.6.0", "IParser") if "Flag" in name]


def test_layer_base_classes_have_distinct_impl_offsets():
    levels = ["ILayer", "ILoopBoundaryLayer", "IIteratorLayer"]
    assert [{entry.impl_offset for entry in TABLES["10.16"].classes[level]} for level in levels] == [{1}, {2}, {3}]


def test_network_owned_class_has_no_destructor():
    assert "~" in get_method_names("10.16", "INetworkDefinition")
    assert "~" not in get_method_names("10.16", "ITensor")


def test_dims_after_line_8_are_64_bit():
    assert TABLES["8.6"].structs["Dims"] == (("nbDims", "i32", 0), ("d", "i32[8]", 4))
    assert TABLES["10.0"].structs["Dims"] == (("nbDims", "i32", 0), ("d", "i64[8]", 8))


def test_strong_typing_changes_bit_in_line_11():
    bits = [TABLES[name].enums["NetworkDefinitionCreationFlag"]["kSTRONGLY_TYPED"] for name in ("10.16", "11.0")]
    assert bits == [1, 0]


def test_rtx_builder_has_no_build_engine_with_config():
    assert "buildEngineWithConfig" in get_method_names("10.16", "IBuilder")
    assert "buildEngineWithConfig" not in get_method_names("rtx-1.6", "IBuilder")


def test_section_entries_are_unique():
    for name, sections in tables.load_sections().items():
        for title, entries in sections.items():
            assert len(set(entries)) == len(entries), f"{name} [{title}]"


ENTRIES = st.lists(st.sampled_from([f"m{number}(i32) -> void" for number in range(8)]), unique=True)
SECTIONS = st.dictionaries(st.sampled_from(["class A", "impl A at 1", "class B"]), ENTRIES)


@given(base=SECTIONS, sections=SECTIONS)
def test_delta_round_trips_without_modifying_base(base, sections):
    original_base = {title: list(entries) for title, entries in base.items()}
    assert tables.apply_delta(f"base 1.0\n{tables.format_delta(sections, base)}", {"1.0": base}) == sections
    assert base == original_base


def test_delta_for_insertion_has_only_anchor_and_new_entry():
    delta = tables.format_delta({"class A": ["a", "new", "b", "c"]}, {"class A": ["a", "b", "c"]})
    assert delta == "[class A]\nafter a\n+ new\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("base 7.0", 1),
        ("base 8.5\n[enum E]\n- kMISSING = 1", 3),
        ("base 8.5\n[enum E]\nafter kMISSING = 1", 3),
        ("base 8.5\ndrop [enum Missing]", 2),
        ("base 8.5\n+ kOUTSIDE = 1", 2),
    ],
)
def test_load_malformed_file_raises_with_path_and_line_number(tmp_path, text, line):
    (tmp_path / "8.5.txt").write_text("[enum E]\n+ kA = 0\n")
    (tmp_path / "8.6.txt").write_text(text)
    with pytest.raises(tables.TableError, match=rf"8\.6\.txt: line {line}:"):
        tables.load_tables(tmp_path)
