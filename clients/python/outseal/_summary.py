"""A run in bounded words, for a model or a notebook. The code chose its output and its names."""

from __future__ import annotations

import itertools
import json
import re
from typing import TYPE_CHECKING

from outseal.results import Change

if TYPE_CHECKING:
    from outseal.client import Run

MOST_NAMES = 20
MOST_NAME_CHARS = 120
MOST_LOOKED_AT = 20_000

COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Installed packages and caches would crowd out what the code made.
CLUTTER = re.compile(r"(^|/)(\.[^/]*|__pycache__|node_modules)/")
NO_NETWORK = re.compile("in name resolution|Network is unreachable|not resolve host|EAI_AGAIN")
ENDINGS = {
    "exited": "exit code {1}",
    "timeout": "ran out of time",
    "memory_limit": "ran out of memory",
    "outbox_limit": "wrote too much",
    "signaled": "was ended by a signal, exit code {1}",
    "cancelled": "was cancelled",
    "secret_withheld": "wrote a secret to a file, exit code {1}",
}


def clip(text: str, most: int) -> str:
    """Keeps the head and the tail."""
    if len(text) <= most:
        return text
    half = max(most // 2 - 20, 1)
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters cut ...]\n{text[-half:]}"


def output(run: Run, most: int) -> str:
    """A short stream leaves its share to the other."""
    stdout, stderr = COLOUR.sub("", run.stdout), COLOUR.sub("", run.stderr)
    stdout = clip(stdout, max(most // 2, most - len(stderr)))
    stderr = clip(stderr, max(most // 2, most - len(stdout)))
    text = "".join(
        part if part.endswith("\n") else f"{part}\n" for part in (stdout, stderr) if part
    )
    return CONTROL.sub("?", re.sub("\r\n?", "\n", text))


def name(path: str) -> str:
    short = path if len(path) <= MOST_NAME_CHARS else "..." + path[-MOST_NAME_CHARS:]
    if re.fullmatch(r"[\w./+=@-]+", short):
        return short
    if short.isprintable():
        return json.dumps(short, ensure_ascii=False)
    return json.dumps(short[-MOST_NAME_CHARS // 6 :])  # an escape takes six characters


def notable_changes(run: Run) -> tuple[list[Change], int]:
    """And how many changes were looked at."""
    changes = run.changes
    if run.data["truncated"]["changes"]:
        changes = list(itertools.islice(run._changes(), MOST_LOOKED_AT))
    return [change for change in changes if not CLUTTER.search(change.path)], len(changes)


def _files(run: Run, most: int) -> str:
    notable, count = notable_changes(run)
    words = [f"{change.change} {name(change.path)}" for change in notable[:most]]
    if count > len(words):
        bound = "at least " if count == MOST_LOOKED_AT else ""
        words.append(f"{bound}{count - len(words):,} unlisted")
    return ", ".join(words) or "no files changed"


def ending(run: Run) -> str:
    return ENDINGS.get(run.status, "{0}").format(run.status, run.exit_code)


def withheld(run: Run, most: int = MOST_NAMES) -> str:
    paths = run.withheld
    more = f" and {len(paths) - most:,} more" if len(paths) > most else ""
    return (
        f"not kept, because a secret was written there: {', '.join(map(name, paths[:most]))}{more}"
    )


def footer(run: Run, saved: str | None = None, names: int = MOST_NAMES) -> str:
    parts = [ending(run)]
    if saved:
        parts.append(f"saved as {name(saved)}")
    parts.append(_files(run, names) if run.data["advanced"] else "its files were not kept")
    if run.data["error"]:
        parts.append(CONTROL.sub("?", run.data["error"]))
    if run.withheld:
        parts.append(withheld(run, names))
    if others := run.data.get("skipped_count", 0) - len(run.withheld):
        parts.append(f"{others:,} could not be kept as they were")
    if missing := (run.data.get("network") or {}).get("missing"):
        parts.append(f"the operator has not granted {', '.join(missing)}")
    elif not run.ok and NO_NETWORK.search(run.stderr[-8000:]):
        parts.append("code reaches only the hosts that the operator has granted")
    return f"[outseal {run.id}: {'; '.join(parts)}]"
