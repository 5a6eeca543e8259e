"""Summarises a run in a short text for a model or a notebook. Output and names are untrusted."""

from __future__ import annotations

import itertools
import json
import re
from typing import TYPE_CHECKING

from outseal.results import Change

if TYPE_CHECKING:
    from outseal.client import Run

MAX_NAMES = 20
MAX_NAME_CHARS = 120
MAX_LOOKED_AT = 20_000

COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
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


def output(run: Run, max_size: int) -> str:
    """Returns stdout and stderr. If one is short, the other may use the rest of `max_size`."""
    stdout, stderr = COLOUR.sub("", run.stdout), COLOUR.sub("", run.stderr)
    stdout = clip(stdout, max(max_size // 2, max_size - len(stderr)))
    stderr = clip(stderr, max(max_size // 2, max_size - len(stdout)))
    text = "".join(
        part if part.endswith("\n") else f"{part}\n" for part in (stdout, stderr) if part
    )
    return CONTROL.sub("?", re.sub("\r\n?", "\n", text))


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
    paths = run.withheld
    more = f" and {len(paths) - max_size:,} more" if len(paths) > max_size else ""
    names = ", ".join(map(name, paths[:max_size]))
    return f"not kept, because a secret was written there: {names}{more}"


def _lacked_writable_root(run: Run) -> bool:
    granted = any(grant["kind"] == "writable_root" for grant in run.data["grants"])
    if run.ok or granted or not run.data["image"] or run.data["engine"] != "bubblewrap":
        return False
    lines = f"{run.stdout[-8000:]}\n{run.stderr[-8000:]}".splitlines()
    return any(READ_ONLY.search(line) and "/inbox" not in line for line in lines)


def footer(run: Run, saved: str | None = None, names: int = MAX_NAMES) -> str:
    parts = [ending(run)]
    if saved:
        parts.append(f"saved as {name(saved)}")
    parts.append(_files(run, names) if run.data["advanced"] else "its files were not kept")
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
