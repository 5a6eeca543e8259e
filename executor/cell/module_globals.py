"""Tells whether an object is a global of an imported module, such as `os.environ`."""

from __future__ import annotations

import sys

from . import imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A cell or the interpreter sets these, so a new process has something else there.
REPLACEABLE = {
    "sys": {
        *("argv", "stdin", "stdout", "stderr"),
        *("last_value", "last_exc", "last_type", "last_traceback"),
    },
    "builtins": {"_"},
}


def note_assignment(namespace: dict[str, Any], names: list[str]) -> None:
    """Notes that a cell assigns the dotted name, in case that is an installed module's global."""
    module = namespace.get(names[0])
    for name in names[1:-1]:
        module = imports.globals_of(module).get(name)
    module_name = imports.globals_of(module).get("__name__")
    if isinstance(module_name, str) and not imports.own_file(module):
        REPLACEABLE.setdefault(module_name, set()).add(names[-1])


class ModuleGlobals:
    def __init__(self, namespace: dict[str, Any]) -> None:
        # These map the id of a module's dictionary, and of each value in it, to the module's name.
        self.dictionaries: dict[int, str] = {}
        self.holders: dict[int, str] = {}
        # sys.modules is in the order in which imports finished. The first module that holds an
        # object is therefore the one that made it, and the reverse order lets that module win.
        for name, module in reversed(sys.modules.copy().items()):
            names = imports.globals_of(module)
            if names and names is not namespace and not name.startswith("outseal_cell"):
                self.dictionaries[id(names)] = name
                self.holders.update(dict.fromkeys(map(id, list(names.values())), name))

    def find(self, value: object) -> tuple[str, str] | None:
        """Returns the name of the module that holds the value, and the name that it has there."""
        module = self.holders.get(id(value))
        if module:
            for name, held in list(imports.globals_of(sys.modules.get(module)).items()):
                if held is value and name not in REPLACEABLE.get(module, ()):
                    return module, name
        return None


def string_constants(module: str) -> dict[int, tuple[str, str, str, bytes]]:
    """Returns persistent ids for a module's constants, such as argparse.SUPPRESS, by their id."""
    return {
        id(value): ("constant", module, name, value.encode(errors="surrogatepass"))
        for name, value in imports.globals_of(sys.modules.get(module)).copy().items()
        if type(value) is str and 1 < len(value) < 100 and type(name) is str and name.isupper()
    }


def is_importable(definition: Any) -> bool:
    """Returns whether a function or a class can be found again by its module and its name."""
    module = getattr(definition, "__module__", None)
    if not isinstance(module, str) or module == "__main__":
        return False
    found = sys.modules.get(module)
    for name in definition.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is definition
