"""Compiles sample.cpp, a plugin library that needs no NVIDIA header."""

import ctypes
import subprocess
from pathlib import Path

import onnx

SOURCE = Path(__file__).with_name("sample.cpp")
# By API line, the vtable slot of the IPluginRegistry::registerCreator overload that accepts any creator.
REGISTER_SLOTS = {8: 0, 10: 12, 11: 8}


def compile_library(directory, library, name, *, self_registering=False):
    """Return a library with the creators `name`V2 (version 1) and, from line 10, `name`V3 (version 3)."""
    path = Path(directory) / f"lib{name}.so"
    line = int(library.line)
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", SOURCE, "-ldl", "-o", path]
    command += [f"-DLINE={line}", f'-DNAME="{name}"', f"-DAPI_VERSION={library._get_api_version()}"]
    if self_registering:
        command += [f"-DREGISTER_SLOT={REGISTER_SLOTS[line]}", library.path]
    subprocess.run(command, check=True)
    return path


def count_live_plugins(path):
    """Return the number of plugins that a loaded library has created and not destroyed."""
    return ctypes.CDLL(str(path)).count_live_plugins()


def read_state(plugin):
    """Return the fields of a version 2 plugin, as its C++ code reads them."""
    return plugin.serialize()[ctypes.sizeof(ctypes.c_size_t) :].decode()


def parser_supports_plugins(library):
    """Return whether a library's ONNX parser looks up unknown operators in the plugin registry."""
    return library.flavor != "rtx" or library.version >= (1, 7)


def create_model(library, name):
    """Return ONNX that uses the newest plugin of `name` that the line has. x is (2, 3) and y is (4,)."""
    if library.line == 8:
        outputs, node = "float[2,3] a", f"a = sample.{name}V2<scale=2.5>(x)"
    else:
        outputs, node = "float[4] a, float[2,3] b", f'a, b = sample.{name}V3<scale=2.5, plugin_version="3">(x, y)'
    header = '<ir_version: 8, opset_import: ["": 17, "sample": 1]>'
    text = f"{header} g (float[2,3] x, float[4] y) => ({outputs}, float[4] c) {{{node}\nc = Neg(y)}}"
    return onnx.parser.parse_model(text).SerializeToString()
