"""Makes a library available to a `dlopen` by bare name, from a directory that the dynamic loader does not search.

The loader first compares a bare name with the names of the loaded libraries: their paths, their sonames, and every
name under which it has searched for them. TensorRT opens some libraries by a name that is not their soname, so loading
those by path is not enough.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import tempfile
from pathlib import Path

_RTLD_DI_SERINFO, _RTLD_DI_SERINFOSIZE = 4, 5
_SEARCH_INFO = struct.Struct("@NI0P")  # Dl_serinfo: its size in bytes, and the count of the entries that follow.
_SEARCH_ENTRY = struct.Struct("@PI0P")  # Dl_serpath: a directory's name, and flags.

_ELF_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_PROGRAM_HEADER = struct.Struct("<IIQQQQQQ")
_DYNAMIC_ENTRY = struct.Struct("<qQ")
_SYMBOL_SIZE = 24
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_NULL, _DT_NEEDED, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_RPATH = 0, 1, 5, 6, 10, 11, 15
_READ_WRITE = 6


def searches_directory(module: ctypes.CDLL, directory: Path) -> bool:
    """Return whether `directory` is on the search path of the `dlopen` calls that `module` makes."""
    dlinfo, handle = ctypes.CDLL(None).dlinfo, ctypes.c_void_p(module._handle)
    header = ctypes.create_string_buffer(_SEARCH_INFO.size + _SEARCH_ENTRY.size)
    if dlinfo(handle, _RTLD_DI_SERINFOSIZE, header):
        return False
    size, count = _SEARCH_INFO.unpack_from(header)
    info = ctypes.create_string_buffer(header.raw, max(size, len(header)))
    if dlinfo(handle, _RTLD_DI_SERINFO, info):
        return False
    entries = _SEARCH_ENTRY.iter_unpack(info.raw[_SEARCH_INFO.size :][: count * _SEARCH_ENTRY.size])
    searched = {os.path.realpath(os.fsdecode(ctypes.string_at(address))) for address, _ in entries}
    return os.path.realpath(directory) in searched


def preload_as(path: Path, name: str) -> None:
    """Load `path` permanently, as the result of every later `dlopen(name)`. Raises `OSError` if it cannot be loaded."""
    # Loaded by path first, the library reports that path to `dlinfo`, and not the temporary link.
    ctypes.CDLL(str(path), os.RTLD_LOCAL | os.RTLD_NODELETE)
    with path.open("rb") as file:
        elf_header = file.read(_ELF_HEADER.size)
    with tempfile.TemporaryDirectory(prefix="trtsharp-", ignore_cleanup_errors=True) as directory:
        Path(directory, name).symlink_to(path)
        dependent = Path(directory, "dependent.so")
        dependent.write_bytes(_create_dependent(name, elf_header))
        ctypes.CDLL(str(dependent), os.RTLD_LOCAL)


def _create_dependent(name: str, elf_header: bytes) -> bytes:
    """Return a shared object, for the machine of `elf_header`, that needs `name` from its own directory.

    It has no executable segment, so it loads from a file system that is mounted `noexec`.
    """
    identification, file_type, machine, version, _, _, _, flags, *_ = _ELF_HEADER.unpack(elf_header)
    strings = b"\0$ORIGIN\0" + os.fsencode(name) + b"\0"
    segment_count = 3
    symbols_offset = _ELF_HEADER.size + segment_count * _PROGRAM_HEADER.size
    strings_offset = symbols_offset + _SYMBOL_SIZE
    strings += bytes(-len(strings) % 8)
    dynamic_offset = strings_offset + len(strings)
    entries = {
        _DT_RPATH: 1,  # Unlike DT_RUNPATH, it takes precedence over LD_LIBRARY_PATH.
        _DT_NEEDED: len(b"\0$ORIGIN\0"),
        _DT_STRTAB: strings_offset,
        _DT_STRSZ: len(strings),
        _DT_SYMTAB: symbols_offset,
        _DT_SYMENT: _SYMBOL_SIZE,
        _DT_NULL: 0,
    }
    dynamic = b"".join(_DYNAMIC_ENTRY.pack(*entry) for entry in entries.items())

    def pack_segment(kind: int, offset: int, size: int, alignment: int) -> bytes:
        return _PROGRAM_HEADER.pack(kind, _READ_WRITE, offset, offset, offset, size, size, alignment)

    sizes = (_ELF_HEADER.size, _PROGRAM_HEADER.size, segment_count, 0, 0, 0)
    return b"".join(
        [
            _ELF_HEADER.pack(identification, file_type, machine, version, 0, _ELF_HEADER.size, 0, flags, *sizes),
            pack_segment(_PT_LOAD, 0, dynamic_offset + len(dynamic), mmap.PAGESIZE),
            pack_segment(_PT_DYNAMIC, dynamic_offset, len(dynamic), 8),
            pack_segment(_PT_GNU_STACK, 0, 0, 16),  # Without it, the loader makes every stack executable.
            bytes(_SYMBOL_SIZE),
            strings,
            dynamic,
        ]
    )
