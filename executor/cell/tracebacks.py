"""Reports the exception that ended a cell, with the cell's lines and none of the runner's."""

from __future__ import annotations

import os
import traceback

from . import execution, result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Python hides the frames of its import system, except when one of the runner's is among them.
HIDDEN_FILES = ("<outseal_cell", "<frozen importlib._bootstrap")


def _hide_runner(summary: Any, seen: set[int]) -> None:
    if summary is None or id(summary) in seen:
        return
    seen.add(id(summary))
    frames = [frame for frame in summary.stack if not frame.filename.startswith(HIDDEN_FILES)]
    # The event loop's frames come before those of a cell that uses `await`.
    while frames and os.path.basename(os.path.dirname(frames[0].filename)) == "asyncio":
        del frames[0]
    summary.stack[:] = frames
    members = getattr(summary, "exceptions", None) or []
    for other in summary.__cause__, summary.__context__, *members:
        _hide_runner(other, seen)


def _show_typed_line(error: SyntaxError) -> None:
    """Gives the error the line as the user typed it, since the compiler may have had another."""
    lines = execution.sources.get(error.filename or "", "").split("\n")
    if error.filename in execution.sources and 0 < (error.lineno or 0) <= len(lines):
        error.text = lines[(error.lineno or 0) - 1] + "\n"


def report(error: BaseException) -> None:
    if isinstance(error, SyntaxError):
        _show_typed_line(error)
    try:
        message = str(error)
    except Exception:
        message = "<the exception's str() failed>"
    name = type(error).__name__
    try:
        summary = traceback.TracebackException.from_exception(error)
        _hide_runner(summary, set())
        text = "".join(summary.format()).replace("outseal_cell.magics.UsageError", "UsageError")
    except Exception:
        text = f"{name}: {message}\n"
    result.write_stderr(text)
    result.send_text("exception", name, message)
    result.send_text("traceback", "", text)
