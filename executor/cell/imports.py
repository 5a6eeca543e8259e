"""Controls imports: what happens after one, where the runner's come from, and a user's modules."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

Module = type(sys)
PACKAGE_FOLDERS = ("site-packages", "dist-packages")

# This is sys.path as Python set it up, without the working folder.
STANDARD_PATH = [path for path in sys.path if os.path.isabs(path)]

_hooks: dict[str, list[Callable[[Any], object]]] = {}
# This maps each of the user's own modules to the file that an earlier cell imported it from.
known_files: dict[str, str] = {}


def add_working_folder() -> None:
    """Puts the working folder after the standard library and before packages, as IPython does."""
    sys.path[:] = STANDARD_PATH
    places = (i for i, path in enumerate(sys.path) if os.path.basename(path) in PACKAGE_FOLDERS)
    sys.path.insert(next(places, len(sys.path)), "")


class StandardPath:
    """Hides the folders that a cell put on sys.path, while the runner imports what it needs."""

    def __enter__(self) -> None:
        self.path = sys.path
        sys.path = STANDARD_PATH + list(self.path)

    def __exit__(self, *error: object) -> None:
        sys.path = self.path


def load(name: str) -> Any:
    __import__(name)
    return sys.modules[name]


def after_import(name: str, hook: Callable[[Any], object]) -> None:
    """Calls `hook` with a module as soon as that is imported, which may be now or never."""
    if name in sys.modules:
        hook(sys.modules[name])
    else:
        _hooks.setdefault(name, []).append(hook)


def globals_of(module: object) -> dict[str, Any]:
    """Returns a module's globals, without making a lazy module load itself."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), Module) else {}


def own_file(module: object) -> str | None:
    """Returns the file of a module that is the user's own, and None for an installed module."""
    file = globals_of(module).get("__file__")
    if not isinstance(file, str) or any(f"/{name}/" in file for name in PACKAGE_FOLDERS):
        return None
    return None if file.startswith(os.path.dirname(os.__file__) + "/") else file


def own_files() -> dict[str, str]:
    files = {name: own_file(module) for name, module in sys.modules.copy().items()}
    return {name: file for name, file in files.items() if file and "." not in name}


class HookedLoader:
    """Stands in for a module's loader until the module is loaded, and then calls the hooks."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        for hook in _hooks.pop(name, []):
            try:
                hook(module)
            except Exception:
                continue  # The module is not the expected one, but has the same name.


class Finder:
    """Finds the modules that have hooks, and the user's modules after a change of folder."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name in known_files and os.path.isfile(known_files[name]):
            machinery = sys.modules["_frozen_importlib_external"]
            return machinery.spec_from_file_location(name, known_files[name])
        if name not in _hooks:
            return None
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = HookedLoader(spec.loader)  # type: ignore[assignment]
                    return spec
        return None


def notice_new_files() -> None:
    """Lets the next import find what was just written or installed."""
    for finder in list(sys.path_importer_cache.values()):
        if hasattr(finder, "invalidate_caches"):
            finder.invalidate_caches()  # type: ignore[union-attr]
    for path in [path for path, finder in sys.path_importer_cache.items() if finder is None]:
        del sys.path_importer_cache[path]
