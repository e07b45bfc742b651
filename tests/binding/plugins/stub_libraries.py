"""Stub cuBLAS and cuDNN libraries, which satisfy the link dependencies of TensorRT 8's standard plugins."""

import re
import subprocess

DEPENDENCIES = ("libcublas.so.12", "libcublasLt.so.12", "libcudnn.so.8")


def compile_c(path, source, *options):
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", path, *options], input=source, text=True, check=True)
    return str(path)


def compile_stub_libraries(directory, library):
    """Compile the stubs into `directory`. Each function returns success, so plugins can create their handles."""
    command = ["nm", "-D", "--undefined-only", library.path.with_name("libnvinfer_plugin.so.8")]
    symbols = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for name in DEPENDENCIES:
        source = "".join(
            f"int {symbol}() {{ return 0; }}" for symbol in re.findall(rf"(\w+)@{re.escape(name)}", symbols)
        )
        compile_c(directory / name, source, f"-Wl,-soname,{name},--default-symver")
    return directory
