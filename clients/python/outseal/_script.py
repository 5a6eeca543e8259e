"""Finds the script of a run, by the same rule as the broker's script.c.

The script is the request's code, an input that the command runs, or the stdin of an interpreter
that was given no file. The client chooses it from the signed run object, so that a server cannot
show another of the run's inputs in its place.
"""

import hashlib
import io
import posixpath
import re

from outseal._broker import route
from outseal._transport import Json, Transport
from outseal.errors import NotFound
from outseal.results import lossy

INTERPRETER = re.compile(
    r"(python|pypy|sh|bash|dash|zsh|node|bun|ruby|perl|Rscript|R|php|lua|julia)([0-9.].*)?"
)
EMPTY = f"sha256:{hashlib.sha256().hexdigest()}"
MAX_BYTES = 1 << 20


def _program(argv: list[str]) -> str:
    """Returns the word that names the program's file, or "-" for stdin."""
    if not INTERPRETER.fullmatch(posixpath.basename(argv[0])):
        return argv[0]
    for word in argv[1:]:
        if word in ("-", "-s", "/dev/stdin"):
            break
        if not word.startswith("-"):
            return word
    return "-"


def read(transport: Transport, run: Json) -> str | None:
    if run["kind"] != "run" or not run["argv"]:
        return None
    program = _program(run["argv"])
    files = {f"/inbox/{item['name']}": item for item in run["inputs"] if item["type"] == "file"}
    file = run["code"] or files.get(program)
    digest = file["digest"] if file else run["stdin"] if program == "-" else None
    if not digest:
        return None
    content = io.BytesIO()
    try:
        if digest != EMPTY:
            transport.copy(route(run["id"], "script"), content, digest, MAX_BYTES)
    except NotFound:
        # What was typed at a session's terminal is no script, because it may be a password.
        if file or not run["session"]:
            raise
        return None
    return lossy(content.getvalue())
