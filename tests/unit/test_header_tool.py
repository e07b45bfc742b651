"""The header tool, on small headers in TensorRT's style. Expected slots follow the Itanium C++ ABI."""

import pytest

from tools.abi import header_parser, tables
from tools.abi.tables import Method

INFER = """
#include <cstdint>
#include <cuda_runtime_api.h>
#define NV_TENSORRT_MAJOR {major}
#define NV_TENSORRT_MINOR {minor}
#define NV_TENSORRT_VERSION (NV_TENSORRT_MAJOR * 10000 + NV_TENSORRT_MINOR * 100)
namespace nvinfer1 {{
class ILayer;
enum class ErrorCode : int32_t {{ kFINE, kBAD = 1 << 3 }};
struct Dims64 {{ int32_t rank; int64_t sizes[8]; }};
using Dims = Dims64;
using Flags = uint32_t;
namespace apiv {{
struct VRoot {{ virtual ~VRoot() = default; }};
struct VBuilder : VRoot {{
    virtual void first(Flags) = 0;
    {inserted}
#if SOME_PRIVATE_FEATURE
    virtual void hidden() = 0;
#endif
    virtual ILayer* mixed(char const*, char const* const*, Dims const&, cudaStream_t, size_t, float) const = 0;
}};
struct VLayer : VRoot {{ virtual bool pick(int32_t) = 0; virtual bool pick(double) = 0; }};
struct VPool : VRoot {{ virtual Dims window() = 0; }};
}}
class INoCopy {{ protected: virtual ~INoCopy() = default; }};
class IBuilder : public INoCopy {{
public:
    virtual ~IBuilder() = default;
    virtual void first(Flags flags) {{ mImpl->first(flags); }}
protected:
    apiv::VBuilder* mImpl;
}};
class ILayer : public INoCopy {{ protected: virtual ~ILayer() = default; apiv::VLayer* mLayer; }};
class IPool : public ILayer {{ protected: virtual ~IPool() = default; apiv::VPool* mImpl; }};
struct IBase {{ virtual int32_t kind() const = 0; virtual ~IBase() = default; }};
namespace v_1_0 {{
struct ISink : IBase {{
    enum class Level {{ kLOW, kHIGH }};
    virtual void write(Level) = 0;
    int32_t kind() const override;
}};
}}
namespace v_2_0 {{ struct ISink : v_1_0::ISink {{ virtual void flush() = 0; }}; }}
inline void wrapper() {{}}
}}
extern "C" void* makeBuilder(void*, int32_t);
"""
PARSER = """
static constexpr int NV_ONNX_PARSER_VERSION = 2 * 100;
namespace nvonnxparser {
enum class ErrorCode { kOTHER = 5 };
class IParserError { public: virtual ErrorCode code() = 0; protected: virtual ~IParserError(); virtual void last(); };
}
"""


@pytest.fixture
def write_headers(tmp_path):
    def write(major=10, minor=3, inserted="", extra=""):
        directory = tmp_path / "my headers"
        directory.mkdir(exist_ok=True)
        (directory / "NvInfer.h").write_text(INFER.format(major=major, minor=minor, inserted=inserted) + extra)
        (directory / "NvOnnxParser.h").write_text(PARSER)
        return directory

    return write


@pytest.fixture
def table(write_headers):
    return tables.build_table(*header_parser.derive_table(write_headers()))


@pytest.fixture
def tables_directory(tmp_path, write_headers):
    """A tables directory that holds 10.3."""
    directory = tmp_path / "tables"
    directory.mkdir()
    assert run_tool(write_headers(), directory, "--write") == 0
    return directory


def run_tool(directory, tables_directory, *options):
    return header_parser.main([str(directory), "--tables", str(tables_directory), *options])


def list_slots(table, owner):
    return [(entry.name, entry.impl_offset, entry.slot) for entry in table.classes[owner]]


def test_table_versions_match_the_macros(table):
    assert (table.name, table.api_version, table.parser_version) == ("10.3", 100300, 200)


def test_rtx_headers_produce_rtx_table(write_headers):
    name, _ = header_parser.derive_table(write_headers(major=1, minor=5, extra="#define TRT_MAJOR_RTX 1\n"))
    assert name == "rtx-1.5"


def test_class_with_implementation_lists_destructor_and_implementation_methods(table):
    assert list_slots(table, "IBuilder") == [("~", 0, 1), ("first", 1, 2), ("mixed", 1, 3)]


def test_layer_class_lists_only_its_own_methods_and_each_overload(table):
    assert list_slots(table, "ILayer") == [("pick", 1, 2), ("pick", 1, 3)]
    assert list_slots(table, "IPool") == [("window", 2, 2)]


def test_inherited_methods_take_slots_and_overrides_take_none(table):
    assert list_slots(table, "ISink") == [("kind", 0, 0), ("~", 0, 2), ("write", 0, 3)]
    assert list_slots(table, "ISinkV2") == [*list_slots(table, "ISink"), ("flush", 0, 4)]


def test_protected_destructor_occupies_two_slots_and_is_not_listed(table):
    assert list_slots(table, "IParserError") == [("code", 0, 0), ("last", 0, 3)]


def test_parameter_types_have_typedefs_resolved(table):
    assert table.classes["IBuilder"][1:] == (
        Method("first", 1, 2, "void", ("u32",), False),
        Method("mixed", 1, 3, "ILayer*", ("str", "str*", "Dims*", "void*", "u64", "f32"), True),
    )


def test_enums_are_prefixed_only_when_nested_or_clashing(table):
    assert table.enums == {
        "ErrorCode": {"kFINE": 0, "kBAD": 8},
        "ISink.Level": {"kLOW": 0, "kHIGH": 1},
        "nvonnxparser.ErrorCode": {"kOTHER": 5},
    }


def test_struct_offsets_include_padding(table):
    assert table.structs == {"Dims": (("rank", "i32", 0), ("sizes", "i64[8]", 8))}


def test_only_c_functions_are_entry_points(table):
    assert table.functions == {"makeBuilder": ("void*", ("void*", "i32"))}


def test_tool_with_unchanged_headers_exits_0(write_headers, tables_directory, capsys):
    assert run_tool(write_headers(), tables_directory) == 0
    assert "agree with table 10.3" in capsys.readouterr().out


def test_tool_with_changed_headers_prints_delta_and_writes_nothing(write_headers, tables_directory, capsys):
    assert run_tool(write_headers(minor=4, inserted="virtual void added() = 0;"), tables_directory) == 1
    output = capsys.readouterr().out
    assert "Against table 10.3" in output
    assert "+ added() -> void" in output
    assert "Methods of IBuilder that change slot: 1" in output
    assert list(tables.load_tables(tables_directory)) == ["10.3"]


def test_write_new_version_stores_delta(write_headers, tables_directory):
    assert run_tool(write_headers(minor=4, inserted="virtual void added() = 0;"), tables_directory, "--write") == 0
    assert "mixed" not in (tables_directory / "10.4.txt").read_text()
    assert list_slots(tables.load_tables(tables_directory)["10.4"], "IBuilder")[2:] == [
        ("added", 1, 3),
        ("mixed", 1, 4),
    ]


def test_write_existing_table_fails_and_preserves_file(write_headers, tables_directory, capsys):
    before = (tables_directory / "10.3.txt").read_text()
    assert run_tool(write_headers(inserted="virtual void added() = 0;"), tables_directory, "--write") == 2
    assert "10.3.txt exists" in capsys.readouterr().err
    assert (tables_directory / "10.3.txt").read_text() == before


@pytest.mark.parametrize(
    ("name", "base"),
    [("8.6", "8.6"), ("10.0", "8.6"), ("10.17", "10.16"), ("rtx-1.3", "10.16"), ("rtx-1.7", "rtx-1.6"), ("8.4", None)],
)
def test_find_base_table_prefers_last_earlier_minor_of_same_line(name, base):
    assert header_parser.find_base_table(name, ["8.6", "8.6.0", "10.16", "11.1", "rtx-1.6"]) == base


def test_tool_with_missing_header_names_it(write_headers, tables_directory, capsys):
    directory = write_headers()
    (directory / "NvOnnxParser.h").unlink()
    assert run_tool(directory, tables_directory) == 2
    assert "has no NvOnnxParser.h" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("struct IBroken { virtual void f(Unknown) = 0; };", "unknown type name 'Unknown'"),
        ("struct IBoth : nvinfer1::IBase, nvinfer1::INoCopy {};", "IBoth has several base classes"),
        ("struct IHook { virtual void set(void (*)()) = 0; };", "no name for the type"),
        ("namespace other { struct IBase { virtual void f() = 0; }; }", r"both named \[class IBase\]"),
    ],
)
def test_derive_table_with_unsupported_declaration_raises_header_error(write_headers, extra, message):
    with pytest.raises(header_parser.HeaderError, match=message):
        header_parser.derive_table(write_headers(extra=extra))
