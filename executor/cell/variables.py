"""Restores the variables from home and saves them there, with all else that outlasts a cell."""

from __future__ import annotations

import os
import sys

from . import (
    execution,
    files,
    imports,
    loading,
    lost,
    rebuild,
    result,
    saving,
    secret_values,
    summary,
)
from .lost import Lost
from .process_state import ProcessState
from .settings import SETTINGS, read_settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .saving import Unit
    from .summary import Summary

FOLDER = "~/.local/state/outseal/variables"
# Python keeps these in the namespace for itself.
NOT_VARIABLES = {
    *("__name__", "__doc__", "__package__", "__loader__", "__spec__", "__builtins__"),
    *("__annotations__", "__annotate__", "__conditional_annotations__", "__warningregistry__"),
}
# `_` is saved only if it adds less than this, so that looking at a large result stores nothing.
LAST_VALUE_BYTES = 256 << 10
MAX_REASON_LENGTH = 300
NO_VALUE = object()


def _source_digest(module: str) -> str | None:
    try:
        with open(imports.own_file(imports.load(module)) or "", "rb") as file:
            return files.digest(file.read())
    except Exception:
        return None


def _shortened(reason: str) -> str:
    return " ".join(secret_values.masked(reason).split())[:MAX_REASON_LENGTH]


class Silence:
    """Discards stdout and stderr, since a module should not print again at every restore."""

    def __enter__(self) -> None:
        self.copies = {number: os.dup(number) for number in (1, 2)}
        with open(os.devnull, "wb") as null:
            for number in self.copies:
                os.dup2(null.fileno(), number)

    def __exit__(self, *error: object) -> None:
        execution.flush_output()
        for number, copy in self.copies.items():
            os.dup2(copy, number)
            os.close(copy)


class NoWarnings:
    """Ignores warnings, which some objects give as they are pickled, and a cell may make errors."""

    IGNORE_ALL = ("ignore", None, Warning, None, 0)

    def __enter__(self) -> None:
        self.filters = getattr(sys.modules.get("warnings"), "filters", [])
        self.filters.insert(0, self.IGNORE_ALL)

    def __exit__(self, *error: object) -> None:
        if self.IGNORE_ALL in self.filters:
            self.filters.remove(self.IGNORE_ALL)


class Variables:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.folder = files.Folder(os.path.expanduser(FOLDER))
        self.process = ProcessState()
        self.cell_count = 0
        # This is the value of `_` for as long as the runner, and not a cell, assigns it.
        self.last_value = NO_VALUE
        # These are the names that the code of earlier cells mentions.
        self.mentioned: set[str] = set()
        self.submodules: set[str] = set()
        # These are the saved settings of the modules that nothing has imported yet.
        self.waiting_settings: dict[str, Unit] = {}
        # This describes the state before the cell, if that is known.
        self.before: Summary | None = None
        self.lost_at_restore = False

    def _owns_underscore(self) -> bool:
        return self.namespace.get("_", self.last_value) is self.last_value

    def set_last_value(self, value: object) -> None:
        if self._owns_underscore():
            self.namespace["_"] = self.last_value = value

    def _all(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.namespace.copy().items()
            if type(name) is str and name not in NOT_VARIABLES
        }

    def is_listed(self, name: str) -> bool:
        """Returns whether the result's lists may show a name, which a cell must have chosen."""
        return name != "_exit_code" and not (name == "_" and self._owns_underscore())

    def names(self) -> list[str]:
        return sorted(filter(self.is_listed, self._all()))

    def restore(self, stays: bool) -> list[str]:
        """Restores everything, and returns the lost variables that no result has listed yet."""
        index = self.folder.read_index()
        lost.reasons.update(index["lost"])
        if "units" not in index:
            self.lost_at_restore = bool(index["lost"])
            return list(index["unreported"])
        self.cell_count = max(index["cell_count"], self.folder.read_count())
        self.mentioned = set(index["mentioned"])
        self.submodules = set(index["submodules"])
        execution.future_flags = index["future_flags"]
        imports.known_files.update(index["module_files"])
        self.process.restore(index["process"], stays)
        for filename, name in index["sources"].items():
            try:
                execution.remember_source(filename, self.folder.read(name).decode())
            except Lost:
                continue
        with Silence():
            failed = self._load(index)
            self._import_submodules()
        self.lost_at_restore = bool(failed)
        if index["has_last_value"]:
            self.last_value = self.namespace.get("_", NO_VALUE)
        self.waiting_settings = index["settings"]
        for module in list(self.waiting_settings):
            imports.after_import(module, self._apply_setting)
        return [*index["unreported"], *failed]

    def _load(self, index: dict[str, Any]) -> list[str]:
        places = dict(index["variables"])
        while True:
            lost.watch_for(self.mentioned, self.namespace)
            loader = loading.Loader(self.folder, index["units"])
            failures = loader.load_variables(places, self.namespace)
            lost.reasons.update({name: _shortened(why) for name, why in failures.items()})
            if self.mentioned.isdisjoint(failures):
                break
            # A function keeps the builtins that it was made with, so it has to be made again in
            # order to explain these losses.
            places = {name: place for name, place in places.items() if name not in failures}
            for name in places:
                del self.namespace[name]
        for module, name, source, (unit, entry) in index["module_globals"]:
            try:
                if source and source == _source_digest(module):
                    rebuild.replace_module_global(module, name, loader.entries(unit)[entry])
            except Lost:
                continue
        return [name for name in index["variables"] if name in lost.reasons]

    def _import_submodules(self) -> None:
        """Repeats each `import a.b`, which assigns only `a`."""
        for name in sorted(self.submodules):
            try:
                if name.partition(".")[0] in sys.modules:
                    imports.load(name)
            except (Exception, SystemExit):
                self.submodules.remove(name)

    def _apply_setting(self, imported: Any) -> None:
        module = imported.__name__
        unit = self.waiting_settings.pop(module)
        try:
            (state,) = loading.load_unit(self.folder, unit, [])
            with imports.StandardPath():
                SETTINGS[module][1](imported, state)
        except Exception as error:
            result.warn(f"the state of {module} was not restored: {_shortened(str(error))}")

    def _save_settings(self, saver: saving.Saver, states: dict[str, Any]) -> dict[str, Unit]:
        units = dict(self.waiting_settings)
        for module, state in states.items():
            try:
                units[module] = saver.alone(state)
            except (Lost, RecursionError) as error:
                result.warn(f"the state of {module} was not saved: {_shortened(str(error))}")
        return {module: units[module] for module in SETTINGS if module in units}

    def _save_sources(self, filenames: set[str]) -> dict[str, str]:
        names = {}
        for filename in sorted(filenames.intersection(execution.sources)):
            try:
                source = secret_values.masked(execution.sources[filename])
                names[filename] = self.folder.put(result.encoded(source))
            except Lost:
                continue
        return names

    def _save_values(self, saver: saving.Saver, values: dict[str, Any]) -> dict[str, Any]:
        """Finishes saving the variables, and returns the parts of the index that describe them."""
        for value in values.values():
            saver.add(value, LAST_VALUE_BYTES)
        own_globals = dict(saver.shared.own_globals)
        for value in own_globals.values():
            saver.add(value)
        saver.write()

        places, failures, module_globals = {}, {}, []
        for name, value in values.items():
            try:
                places[name] = saver.place_of(value)
            except Lost as error:
                failures[name] = _shortened(str(error))
        for (module, name), value in own_globals.items():
            try:
                module_globals.append((module, name, _source_digest(module), saver.place_of(value)))
            except Lost:
                continue
        return {"variables": places, "lost": failures, "module_globals": module_globals}

    def _start_saver(
        self, folder: files.Folder, values: dict[str, Any], states: dict[str, Any]
    ) -> tuple[saving.Saver, Summary]:
        """Returns a saver that has the listed variables, and a summary of the state."""
        listed = {name: value for name, value in values.items() if self.is_listed(name)}
        saver = saving.Saver(folder, self.namespace, list(listed.values()))
        reasons = sorted(item for item in lost.reasons.items() if self.is_listed(item[0]))
        other = self.process.saved(), sorted(self.submodules), execution.future_flags, reasons
        return saver, summary.add_and_summarize(saver, listed, states, other)

    def summarize_before_cell(self) -> None:
        if self.before is None and not self.lost_at_restore:
            states = read_settings()
            try:
                with NoWarnings():
                    _, self.before = self._start_saver(files.DryFolder(""), self._all(), states)
            except Exception:
                return  # The cell then counts as a change.

    def _write(
        self, values: dict[str, Any], states: dict[str, Any], reports: bool
    ) -> dict[str, str]:
        def without_secrets(texts: Any) -> list[str]:
            return sorted(text for text in texts if not secret_values.are_in_text(text))

        self.folder.prepare()
        secret_names = dict.fromkeys(filter(secret_values.are_in_text, values), files.SECRET)
        values = {name: value for name, value in values.items() if name not in secret_names}
        saver, after = self._start_saver(self.folder, values, states)
        index = self._save_values(saver, values)
        failures: dict[str, str] = index["lost"]
        module_files = imports.own_files()
        index.update(
            units=saver.units,
            lost={**lost.reasons, **failures},
            unreported=[] if reports else list(failures),
            has_last_value=self._owns_underscore(),
            settings=self._save_settings(saver, states),
            sources=self._save_sources(saver.shared.filenames),
            mentioned=without_secrets(saver.shared.mentioned),
            submodules=without_secrets(self.submodules),
            module_files={key: it for key, it in module_files.items() if without_secrets([it])},
            process=self.process.saved(),
            cell_count=self.cell_count,
            future_flags=execution.future_flags,
        )
        units = [*index["units"], *index["settings"].values()]
        used = {name for unit in units for name in saving.files_of(unit)}
        names = list(filter(self.is_listed, index["variables"]))
        self.folder.commit(index, names, used.union(index["sources"].values()))
        if self.before is None or summary.has_changed(self.before, after):
            self.folder.mark_change(summary.as_text(after))
        self.before, self.lost_at_restore = after, False
        return {**failures, **secret_names}

    def save(self, reports: bool) -> dict[str, str]:
        """Saves everything, and returns why some variables were not saved.

        If `reports` is false, the cell that next restores the variables lists those as lost.
        """
        values = self._all()
        for name in values:
            lost.reasons.pop(name, None)
        states = read_settings()
        try:
            with NoWarnings():
                return self._write(values, states, reports)
        except Exception as error:
            # The old index would bring back values that this cell has changed.
            self.folder.discard_index()
            self.before = None
            reason = _shortened(f"the variables could not be saved ({error!r})")
            result.warn(reason)
            return dict.fromkeys(values, reason)
