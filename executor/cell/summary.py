"""Tells whether a cell changed anything that is saved, apart from the automatic `_`.

The saved bytes cannot tell. They differ from one process to the next, as the order of a set does,
and `_` changes how the other variables are divided into units. The state before a cell and the
state after it are therefore summarized in the same process.
"""

from __future__ import annotations

import marshal

from . import files
from .lost import Lost

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .saving import Saver

    # This maps "" to a digest of the variables, and a module's name to a digest of its settings.
    Summary = dict[str, str]

# The runner imports these for a traceback, a shell command or `await`, which is not a change.
IMPORTED_BY_RUNNER = ("warnings", "logging")
# This version of marshal's format does not depend on which equal objects are the same object.
PLAIN_MARSHAL = 2


def _digest(plain_data: Any) -> str:
    return files.digest(marshal.dumps(plain_data, PLAIN_MARSHAL))


def add_and_summarize(
    saver: Saver, values: dict[str, Any], states: dict[str, Any], other: object
) -> Summary:
    """Adds the values to a new saver. `other` is the rest of the state, as plain data."""
    for value in values.values():
        saver.add(value)
    contents = [(name, saver.summary_of(value)) for name, value in values.items()]
    summary = {"": _digest((contents, saver.sharing(), other))}
    for module, state in states.items():
        try:
            summary[module] = _digest(saver.alone(state)["pickle"])
        except (Lost, RecursionError):
            continue
    return summary


def has_changed(before: Summary, after: Summary) -> bool:
    return any(
        before.get(part) != digest
        for part, digest in after.items()
        if part in before or part not in IMPORTED_BY_RUNNER
    )


def as_text(summary: Summary) -> str:
    return _digest(sorted(summary.items()))
