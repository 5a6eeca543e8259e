"""Loads the units that saving.py wrote. A unit is used only if all of it could be loaded."""

from __future__ import annotations

import _pickle
import sys

from . import files, imports, rebuild
from .lost import Lost
from .pickler import THIS_PYTHON

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .saving import Unit


class NotYet(Lost):
    """Says that a class's own code failed during the loading, perhaps for want of a global."""


class Unpickler(_pickle.Unpickler):
    def __init__(self, file: Any, needed: list[list[Any]]) -> None:
        super().__init__(file)
        self.needed = needed
        self.module_globals: dict[tuple[str, str], object] = {}

    def persistent_load(self, reference: Any) -> Any:
        kind, *details = reference
        if kind == "unit":
            return self.needed[details[0]][details[1]]
        if kind == "namespace":
            return vars(sys.modules["__main__"])
        if kind == "module":
            return imports.load(details[0])
        if kind == "globals":
            return vars(imports.load(details[0]))
        if kind == "constant":
            return rebuild.constant(*details)
        key = details[0], details[1]
        if key not in self.module_globals:
            self.module_globals[key] = rebuild.module_global(*details)
        return self.module_globals[key]


def load_unit(folder: files.Folder, unit: Unit, needed: list[list[Any]]) -> list[Any]:
    """Returns a unit's entries, given those of the units that it needs, or raises Lost."""
    if unit["python"] not in (None, THIS_PYTHON):
        raise Lost(f"it needs code from Python {unit['python'][0]}, and this is {THIS_PYTHON[0]}")
    rebuild.folder = folder
    try:
        with folder.open_pickle(unit["pickle"]) as file:
            return list(Unpickler(file, needed).load())
    except (Lost, KeyboardInterrupt):
        raise
    except ModuleNotFoundError as error:
        raise Lost(f"it needs the module {error.name or error}, which is missing") from None
    except BaseException as error:
        failure = NotYet if isinstance(error, (NameError, AttributeError)) else Lost
        raise failure(f"it could not be restored ({type(error).__name__}: {error})") from None


class Loader:
    """Loads each unit when it is first needed."""

    def __init__(self, folder: files.Folder, units: list[Unit]) -> None:
        self.folder, self.units = folder, units
        self.outcomes: dict[int, list[Any] | Lost] = {}

    def entries(self, number: int) -> list[Any]:
        pending = [number]
        while pending:
            if pending[-1] in self.outcomes:
                pending.pop()
                continue
            unit = self.units[pending[-1]]
            missing = [other for other in unit["needs"] if other not in self.outcomes]
            if missing:
                pending += missing
                continue
            try:
                needed = list(map(self._outcome, unit["needs"]))
                self.outcomes[pending[-1]] = load_unit(self.folder, unit, needed)
            except Lost as error:
                self.outcomes[pending[-1]] = error
        return self._outcome(number)

    def _outcome(self, number: int) -> list[Any]:
        outcome = self.outcomes[number]
        if isinstance(outcome, Lost):
            raise outcome.with_traceback(None)
        return outcome

    def load_variables(
        self, places: dict[str, tuple[int, int]], namespace: dict[str, Any]
    ) -> dict[str, str]:
        """Assigns the variables that can be loaded, and returns why the others cannot."""
        failures: dict[str, str] = {}
        pending = list(places)
        while pending:
            for name in pending:
                try:
                    namespace[name] = self.entries(places[name][0])[places[name][1]]
                    failures.pop(name, None)
                except Lost as error:
                    failures[name] = str(error)
            # A method such as __hash__ may use a variable that has only now been assigned.
            pending = list(failures) if len(failures) < len(pending) else []
            outcomes = self.outcomes.items()
            self.outcomes = {key: it for key, it in outcomes if not isinstance(it, NotYet)}
        for name in places:
            if name in namespace:
                namespace[name] = namespace.pop(name)
        return failures
