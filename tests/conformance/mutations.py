"""Mutations of single ABI facts in trtsharp, which the conformance test must detect. All apply to 10.16."""

import trtsharp
from tools.abi import tables
from trtsharp._ffi.abi_tables import find_table, get_destructors
from trtsharp._ffi.declarations import native_method
from trtsharp._generated import abi as generated
from trtsharp._loader import dispatch

from . import runner

TABLE_BIT = find_table(False, (10, 16)).bit


def _edit_table(title, edit):
    """Change the table that reads the recorded calls, as an edit of include/abi would."""
    sections = tables.load_sections()["10.16"]
    table = tables.build_table("10.16", {**sections, title: edit(list(sections[title]))})
    runner.load_tables = lambda patches: {"10.16": table}
    return table


def _swap_slots(title, interface, first, second):
    def swap(entries):
        first_index, second_index = (
            index for index, entry in enumerate(entries) if entry.partition("(")[0] in (first, second)
        )
        entries[first_index], entries[second_index] = entries[second_index], entries[first_index]
        return entries

    for method in _edit_table(title, swap).classes[interface]:
        if method.name in (first, second):
            key = f"{interface}.{method.name}"
            _, impl_offset, _, *signature = next(
                variant for variant in generated.METHODS[key] if variant[0] & TABLE_BIT
            )
            generated.METHODS[key] = ((TABLE_BIT, impl_offset, method.slot, *signature),)


def swap_two_slots():
    _swap_slots("impl INetworkDefinition at 1", "INetworkDefinition", "getNbInputs", "getNbOutputs")


def swap_slots_of_different_types():
    _swap_slots("impl ITensor at 1", "ITensor", "getName", "isShapeTensor")


def swap_two_callback_slots():
    _swap_slots("class IProgressMonitor", "IProgressMonitor", "phaseStart", "phaseFinish")


def swap_two_parser_slots():
    _swap_slots("class IParser", "IParser", "setFlag", "clearFlag")


def swap_slots_of_private_specs():
    _swap_slots("impl IRefitter at 1", "IRefitter", "getDynamicRangeMin", "getDynamicRangeMax")


def swap_slots_with_equal_responses():
    _swap_slots("impl IFillLayer at 2", "IFillLayer", "getAlphaInt64", "getBetaInt64")


def use_line_11_logger():
    dispatch._ADAPTERS[10] = dispatch._ADAPTERS[11]


def use_the_wrong_vtable():
    key = "IBuilder.getMaxThreads"
    generated.METHODS[key] = tuple((mask, 2, *rest) for mask, _, *rest in generated.METHODS[key])


def move_a_destructor():
    """Handles have read the table by now, so this changes the cached lists that they hold."""
    forms = get_destructors()["IBuilderConfig"]
    forms[:] = [form._replace(slot=0) for form in forms]


def change_an_enum_value():
    members = generated.ENUMS["MemoryPoolType"]
    generated.ENUMS["MemoryPoolType"] = tuple(
        (mask, name, value + (name == "TACTIC_DRAM")) for mask, name, value in members
    )


def use_32_bit_dims():
    """Line 8's adapter fills in a Dims whose dimensions have 32 bits."""
    dispatch._ADAPTERS[10] = dispatch._ADAPTERS[8]


def move_a_struct_field():
    _edit_table("struct Dims", lambda fields: [field.replace("at 8", "at 16") for field in fields])


def _add_spec(method):
    def get_max_threads(self) -> int:
        """A method spec that the conformance test has no entry for."""

    trtsharp.Builder.get_max_threads = native_method(method)(get_max_threads)
    trtsharp.Builder.get_max_threads.__set_name__(trtsharp.Builder, "get_max_threads")


def add_correct_spec():
    _add_spec("getMaxThreads")


def add_incorrect_spec():
    _add_spec("getNbDLACores")
