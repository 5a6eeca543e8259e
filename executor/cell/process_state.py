"""Saves and restores the working folder, and what cells changed in sys.path and the environment.

Only changes are saved, because the next cell may have another image and other variables.
"""

from __future__ import annotations

import os
import sys

from . import files, result, secret_values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _fingerprint(value: str | None) -> str | None:
    return None if value is None else files.digest(os.fsencode(value))[:4]


class ProcessState:
    def __init__(self) -> None:
        self.given_path = list(sys.path)
        self.given_environment = dict(os.environ)

    def environment_changes(self) -> dict[str, tuple[str | None, str | None]]:
        """Maps each changed name to a fingerprint of the value it was given, and its value now."""
        given, now = self.given_environment, dict(os.environ)
        names = sorted(name for name in {*given, *now} if given.get(name) != now.get(name))
        return {name: (_fingerprint(given.get(name)), now.get(name)) for name in names}

    def _change_environment(self, changes: dict[str, tuple[str | None, str | None]]) -> None:
        for name, (before, value) in changes.items():
            # A value that the user has since given with -e or --secret wins.
            if _fingerprint(self.given_environment.get(name)) not in (None, before):
                continue
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    def take_environment(self, given: dict[str, str]) -> None:
        """Switches to the environment of a session's next command, and keeps the changes."""
        changes = self.environment_changes()
        os.environ.clear()
        os.environ.update(given)
        self.given_environment = given
        secret_values.learn()
        self._change_environment(changes)

    def saved(self) -> dict[str, Any]:
        try:
            folder = os.getcwd()
        except OSError:
            folder = ""
        added, given = [], self.given_path[::-1]
        for position, entry in reversed(list(enumerate(sys.path))):
            if entry in given:
                given.remove(entry)
            elif isinstance(entry, str) and not secret_values.are_in_text(entry):
                added.append((position, str(entry)))
        environment = {
            name: change
            for name, change in self.environment_changes().items()
            if name not in secret_values.names
            and not secret_values.are_in_text(f"{name}={change[1]}")
        }
        return {
            "folder": "" if secret_values.are_in_text(folder) else folder,
            "path": added[::-1],
            "environment": environment,
            "recursion_limit": sys.getrecursionlimit(),
        }

    def restore(self, saved: dict[str, Any], stays: bool) -> None:
        for position, entry in saved["path"]:
            sys.path.insert(position, entry)
        self._change_environment(saved["environment"])
        sys.setrecursionlimit(max(saved["recursion_limit"], sys.getrecursionlimit()))
        try:
            if saved["folder"] and not stays:
                os.chdir(saved["folder"])
        except OSError:
            result.warn(f"the folder {saved['folder']} is gone, so the cell is in {os.getcwd()}")
