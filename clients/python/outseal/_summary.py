"""Summarises a run in a short text for a model or a notebook. Output and names are untrusted."""

from __future__ import annotations

import itertools
import json
import re
from typing import TYPE_CHECKING

from outseal import _plain_html
from outseal.results import Change

if TYPE_CHECKING:
    from outseal.cell import Cell, CellOutput
    from outseal.client import Run

MAX_NAMES = 20
MAX_NAME_CHARS = 120
MAX_LOOKED_AT = 20_000
MAX_REASON_CHARS = 120
MAX_TEXT_OUTPUTS = 8
TRACEBACK_END_CHARS = 1000
TEXT_TYPES = ("text/plain", "text/markdown", "text/latex", "text/csv", "application/json")

COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# This is the repr of an object that says nothing about its content, such as a pandas Styler.
OPAQUE_REPR = re.compile(r"^<[\w.<>]{1,200}( object| at 0x\w+| object at 0x\w+)>$", re.MULTILINE)
# Installed packages and caches would crowd out what the code made.
CLUTTER = re.compile(r"(^|/)(\.[^/]*|__pycache__|node_modules)/")
NO_NETWORK = re.compile("in name resolution|Network is unreachable|not resolve host|EAI_AGAIN")
# These are the messages of the C library and Node, dpkg, apt, dnf, and useradd.
READ_ONLY = re.compile(
    "read-only file system|superuser privilege|are you root|read only lock file|cannot lock /etc/",
    re.IGNORECASE,
)
ENDINGS = {
    "exited": "exit code {1}",
    "timeout": "ran out of time",
    "memory_limit": "ran out of memory",
    "outbox_limit": "wrote too much",
    "signaled": "was ended by a signal, exit code {1}",
    "cancelled": "was cancelled",
    "secret_withheld": "wrote a secret to a file, exit code {1}",
}


def clip(text: str, max_size: int) -> str:
    """Shortens a text by removing its middle."""
    if len(text) <= max_size:
        return text
    half = max(max_size // 2 - 20, 1)
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters cut ...]\n{text[-half:]}"


def _stderr_with_traceback(run: Run) -> str:
    """Adds a cell's traceback only if stderr lacks it, as when the code has redirected stderr."""
    if not run.cell or not (error := run.cell.exception):
        return run.stderr
    traceback = error.traceback or f"{error.name}: {error.message}"
    if traceback.strip()[-TRACEBACK_END_CHARS:] in run.stderr:
        return run.stderr
    return "\n".join(filter(None, [run.stderr.removesuffix("\n"), traceback]))


def output(run: Run, max_size: int, *, with_value: bool = True) -> str:
    """Returns stdout, stderr and a cell's value. What one leaves of `max_size`, the others use."""
    stdout, stderr = COLOUR.sub("", run.stdout), COLOUR.sub("", _stderr_with_traceback(run))
    value = COLOUR.sub("", run.cell.text or "") if run.cell and with_value else ""
    value = clip(value, max(max_size // 3, max_size - len(stdout) - len(stderr)))
    max_size -= len(value)
    stdout = clip(stdout, max(max_size // 2, max_size - len(stderr)))
    stderr = clip(stderr, max(max_size // 2, max_size - len(stdout)))
    return _as_lines(stdout, stderr, value)


def _as_lines(*parts: str) -> str:
    text = "".join(part if part.endswith("\n") else f"{part}\n" for part in parts if part)
    return CONTROL.sub("?", re.sub("\r\n?", "\n", text))


def _outputs_as_text(run: Run, shown: str) -> str:
    """Returns the text of a cell's outputs that have no plain form among what is `shown`."""
    if not run.cell or not OPAQUE_REPR.search(shown):
        return ""
    kinds, texts = ("text/html", *TEXT_TYPES), []
    wanted = [
        it for it in run.cell.outputs if it.mime in kinds and it.size <= _plain_html.MAX_BYTES
    ]
    for item in wanted[:MAX_TEXT_OUTPUTS]:
        text = item.read().decode(errors="replace")
        text = _plain_html.rebuild(text)[1] if item.mime == "text/html" else text
        if not _plain_html.has_all_words(shown, text):
            texts.append(text)
    return _as_lines(*texts)


def output_for_reader(run: Run, max_size: int) -> str:
    """Works like `output` for a reader who cannot be shown HTML, such as a model."""
    shown = output(run, max_size)
    if not (rich := _outputs_as_text(run, shown)):
        return shown
    rich = clip(rich, max(max_size // 3, max_size - len(shown)))
    return output(run, max_size - len(rich)) + rich


def name(path: str) -> str:
    short = path if len(path) <= MAX_NAME_CHARS else "..." + path[-MAX_NAME_CHARS:]
    if re.fullmatch(r"[\w./+=@-]+", short):
        return short
    if short.isprintable():
        return json.dumps(short, ensure_ascii=False)
    return json.dumps(short[-MAX_NAME_CHARS // 6 :])  # An escape takes six characters.


def notable_changes(run: Run) -> tuple[list[Change], int]:
    """Returns the changes that are worth showing, and how many changes were examined."""
    changes = run.changes
    if run.data["truncated"]["changes"]:
        changes = list(itertools.islice(run._changes(), MAX_LOOKED_AT))
    return [change for change in changes if not CLUTTER.search(change.path)], len(changes)


def _files(run: Run, max_size: int) -> str:
    notable, count = notable_changes(run)
    words = [f"{change.change} {name(change.path)}" for change in notable[:max_size]]
    if count > len(words):
        bound = "at least " if count == MAX_LOOKED_AT else ""
        words.append(f"{bound}{count - len(words):,} unlisted")
    return ", ".join(words) or "no files changed"


def ending(run: Run) -> str:
    return ENDINGS.get(run.status, "{0}").format(run.status, run.exit_code)


def withheld(run: Run, max_size: int = MAX_NAMES) -> str:
    names = _first_of(list(map(name, run.withheld)), max_size)
    return f"not kept, because a secret was written there: {names}"


def _lacked_writable_root(run: Run) -> bool:
    granted = any(grant["kind"] == "writable_root" for grant in run.data["grants"])
    if run.ok or granted or not run.data["image"] or run.data["engine"] != "bubblewrap":
        return False
    lines = f"{run.stdout[-8000:]}\n{run.stderr[-8000:]}".splitlines()
    return any(READ_ONLY.search(line) and "/inbox" not in line for line in lines)


def _first_of(words: list[str], most: int) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" * (len(words) > most))


def describe_output(output: CellOutput) -> str:
    return f"{name(output.mime)} of {output.size:,} bytes"


def _about_cell(run: Run, cell: Cell[CellOutput], most: int) -> list[str]:
    parts = []
    if cell.outputs:
        parts.append(f"displayed {_first_of(list(map(describe_output, cell.outputs)), most // 2)}")
    earlier = set(cell.restored)
    new = [name(variable) for variable in cell.kept if variable not in earlier]
    was_killed = run.status not in ("exited", "secret_withheld")
    if not run.data["advanced"] or was_killed:
        parts.append("its variables were not saved")
    elif new:
        parts.append(f"new variables {_first_of(new, most)}")
    lost = [
        f"{name(variable)} ({CONTROL.sub('?', ' '.join(reason.split()))[:MAX_REASON_CHARS]})"
        for variable, reason in cell.lost.items()
    ]
    if lost:
        parts.append(f"could not keep {_first_of(lost, most // 2)}")
    if cell.truncated:
        parts.append("some of the cell's result was left out")
    return parts


def footer(run: Run, saved: str | None = None, names: int = MAX_NAMES) -> str:
    parts = [ending(run)]
    if saved:
        parts.append(f"saved as {name(saved)}")
    parts.append(_files(run, names) if run.data["advanced"] else "its files were not kept")
    if run.cell:
        parts += _about_cell(run, run.cell, names)
    if run.data["error"]:
        parts.append(CONTROL.sub("?", run.data["error"]))
    if run.data.get("home_omitted"):
        parts.append("it started with an empty home, because a bundle left the home out")
    if run.withheld:
        parts.append(withheld(run, names))
    if others := run.data.get("skipped_count", 0) - len(run.withheld):
        parts.append(f"{others:,} could not be kept as they were")
    if _lacked_writable_root(run):
        parts.append("the image is read-only, because the operator has not given --writable-root")
    unresolved = [f"--allow-host {name(host)}" for host in run.data.get("unresolved", [])]
    if missing := (run.data.get("network") or {}).get("missing") or unresolved:
        parts.append(f"the operator has not granted {', '.join(missing)}")
    elif not run.ok and NO_NETWORK.search(run.stderr[-8000:]):
        parts.append("code reaches only the hosts that the operator has granted")
    return f"[outseal {run.id}: {'; '.join(parts)}]"
