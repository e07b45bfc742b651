"""Loading plugin libraries into the global registry."""

from __future__ import annotations

from pathlib import Path

from trtsharp._binding.callbacks.logger import Logger, as_logger
from trtsharp._binding.plugins.creators import PluginCreatorInterface
from trtsharp._binding.plugins.ownership import intern_namespace
from trtsharp._binding.plugins.registry import REGISTRY_LOCK, LibraryLike, exports_creator_list, get_plugin_registry
from trtsharp._binding.plugins.shared_objects import find_defining_library, open_plugin_library
from trtsharp._common.errors import InputError
from trtsharp._common.files import PathLike, to_absolute_path

__all__ = ["init_libnvinfer_plugins", "load_plugin_library"]

# Creator addresses by TensorRT library and plugin library, which may register creators that another file defines.
_creator_addresses: dict[tuple[Path, Path], set[int]] = {}


def init_libnvinfer_plugins(logger: Logger | None = None, namespace: str = "") -> bool:
    """Register NVIDIA's standard plugins under `namespace` with the library of `logger`.

    Returns False if the installation has no standard plugins, as with TensorRT-RTX and the lean runtime.
    """
    library = as_logger(logger).library
    with REGISTRY_LOCK:
        return library.register_standard_plugins(intern_namespace(namespace))


def load_plugin_library(path: PathLike, library: LibraryLike = None) -> list[PluginCreatorInterface]:
    """Add the creators of the shared library at `path` to the global registry, and return them.

    The library must register them when loaded, or export `getCreators` or `getPluginCreators`. It is never unloaded,
    and loading it again has no effect. Its code runs in this process, so load only trusted libraries.
    """
    file = to_absolute_path(path)
    registry = get_plugin_registry(library)
    with REGISTRY_LOCK:
        previous = {creator for creator in registry.all_creators if not creator._is_python}
        module = open_plugin_library(file, registry._library)
        addresses = _creator_addresses.setdefault((registry._library.path, file.resolve()), set())

        def find_creators() -> list[PluginCreatorInterface]:
            return [
                creator
                for creator in registry.all_creators
                if not creator._is_python
                and (creator not in previous or creator._address in addresses or _is_defined_in(creator, file))
            ]

        if not find_creators() and exports_creator_list(module):
            registry.load_library(file)
        creators = find_creators()
        addresses.update(creator._address for creator in creators)
    if not creators:
        raise InputError(
            f"{file} added no plugin creator to {registry._library}: when loaded, it must register creators with "
            "unused names, or export getCreators or getPluginCreators"
        )
    return creators


def _is_defined_in(creator: PluginCreatorInterface, file: Path) -> bool:
    defining_library = find_defining_library(creator._address)
    return defining_library is not None and defining_library.resolve() == file.resolve()
