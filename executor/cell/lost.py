"""Remembers why variables were lost, and says so in the NameError that their use raises."""

from __future__ import annotations

import builtins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# This maps the name of each lost variable to the reason, until the name is assigned again.
reasons: dict[str, str] = {}


class Lost(Exception):
    """Stops the saving or the restoring of a value. Its message is the reason."""


def _message(name: str) -> str:
    return f"name '{name}' is not defined, because its value was lost: {reasons[name]}"


class ExplainingBuiltins(dict[str, "Any"]):
    """Stands in for the builtins, where Python looks for a name that is not a global.

    Python finds every global more slowly with this, so only code that may use a lost name gets it.
    """

    def __getitem__(self, name: str) -> Any:
        if name in reasons:
            raise NameError(_message(name))
        return vars(builtins)[name]


def watch_for(names: set[str], namespace: dict[str, Any]) -> None:
    """Prepares the namespace for code that reads `names`."""
    # Without the stand-in, a lost variable such as `input` would come back as the builtin.
    if any(name in names or name in vars(builtins) for name in reasons):
        namespace["__builtins__"] = ExplainingBuiltins(vars(builtins))
    else:
        namespace["__builtins__"] = builtins


def explain(error: BaseException) -> None:
    """Adds the reason to a NameError that Python raised by itself."""
    if type(error) is NameError:
        for name in reasons:
            if error.args == (f"name '{name}' is not defined",):
                error.args = (_message(name),)
