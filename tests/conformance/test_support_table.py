"""The support table in the docs matches what the tests cover."""

from tools.docs import support_table


def get_table_line(version):
    (table_line,) = [
        line for line in support_table.render_support_table().splitlines() if line.startswith(f"| {version} |")
    ]
    return table_line


def test_version_without_wheel_lists_headers_only():
    assert get_table_line("8.5") == "| 8.5 | 8 | its own | headers only |"


def test_version_without_table_names_its_fallback_table():
    evidence = "real builder (1.7.1), conformance test (1.7.1)"
    assert get_table_line("RTX 1.7") == f"| RTX 1.7 | 11 | that of RTX 1.6 | {evidence} |"
