"""Builds the Cython modules. Needs a C++17 compiler, and nothing of NVIDIA's."""

import os
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

sys.path.insert(0, str(Path(__file__).resolve().parent))
from tools.abi.codegen import generate

GENERATED = Path("trtsharp/_generated")
LINK = Path("trtsharp/adapters")
DIRECTIVES = {"language_level": 3, "auto_pickle": False, "always_allow_keywords": True}


def create_extension(source: Path) -> Extension:
    parts = source.with_suffix("").parts
    return Extension(
        ".".join(parts if parts[0] == "trtsharp" else ("trtsharp", *parts)),
        [str(source)],
        language="c++",
        include_dirs=["include", str(GENERATED), numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        depends=[str(header) for path in (Path("include"), GENERATED) for header in path.glob("*.h")],
        extra_compile_args=["-std=c++17", "-g0", "-fvisibility=hidden", "-fno-strict-aliasing"],
        extra_link_args=["-Wl,-soname,libtensorrt_rtx.so"] if source.stem == "rtx_alias" else [],
    )


generate(GENERATED)
# Cython, mypy and a build in place all look for trtsharp.adapters inside trtsharp/.
if not LINK.exists():
    LINK.symlink_to("../adapters")
sources = [*Path("adapters").glob("*.pyx"), *(p for p in Path("trtsharp").rglob("*.pyx") if LINK not in p.parents)]

setup(
    packages=find_packages(include=["trtsharp*"]),
    package_dir={"trtsharp.adapters": "adapters"},
    package_data={"": ["py.typed", "*.pyi"]},
    include_package_data=False,
    ext_modules=cythonize([*map(create_extension, sources)], build_dir="build/cython", compiler_directives=DIRECTIVES),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
