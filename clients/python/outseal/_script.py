"""Finds the script of a run, by the same rule as the broker's script.c.

The script is the request's code, an input that the command runs, or the stdin of an interpreter
that was given no file. The client chooses it from the signed run object, so that a server cannot
show another of the run's inputs in its place.
"""

import hashlib
import io
import itertools
import os
import posixpath
import re
from collections.abc import Iterator

from outseal._broker import parsing, route
from outseal._objects import Excerpt, Item
from outseal._transport import Json, Transport
from outseal.errors import NotFound
from outseal.results import lossy

SHELLS = ("sh", "bash", "dash", "zsh")
# Each interpreter has the one-letter flags that give the program itself or name a module, and then
# the flags that take another value.
INTERPRETERS = {
    **dict.fromkeys(["python", "pypy"], ("cm", "WX")),
    **dict.fromkeys(["sh", "dash", "zsh"], ("", "o")),
    **dict.fromkeys(["node", "bun"], ("ep", "r")),
    **dict.fromkeys(["Rscript", "R"], ("e", "")),
    "bash": ("", "oO"),
    "ruby": ("e", "Ir"),
    "perl": ("eE", "IMm"),
    "php": ("r", "d"),
    "lua": ("e", "l"),
    "julia": ("eE", "t"),
}
# These words only lead up to the program of a shell's command. `timeout` takes a number.
PREFIX = re.compile(
    r"[!{]|if|then|elif|else|while|until|do|time|exec|nohup|timeout|.*=.*|[0-9].*", re.DOTALL
)
QUOTED = r"""'([^']*)'?|"((?:\\.|[^"])*)"?|\\(.)"""
WORD = re.compile(rf"[<>]?(?:{QUOTED}|[^;&|()`\n \t<>])*", re.DOTALL)
BETWEEN_WORDS = re.compile(r"[ \t]|\\\n|#[^\n]*")
EMPTY = f"sha256:{hashlib.sha256().hexdigest()}"
MAX_BYTES = 1 << 20


def _program(argv: list[str]) -> tuple[str, bool]:
    """Returns the word that names the program's file, "-" for stdin, or "".

    After a shell's -c, it returns the shell's code instead, and the second result is true.
    """
    words = iter(argv)
    if argv and posixpath.basename(argv[0]) == "env":
        words = itertools.dropwhile(lambda word: "=" in word, argv[1:])
    command = next(words, "")
    name = re.split("[0-9.]", posixpath.basename(command))[0]
    if name not in INTERPRETERS:
        return command, False
    gives_code, takes_value = INTERPRETERS[name]
    is_code = False
    for word in words:
        if word == "-" or not word.startswith("-"):
            return "-" if word == "/dev/stdin" else word, is_code
        if word.startswith("--"):
            continue
        plain = "".join(itertools.takewhile(lambda letter: letter not in takes_value, word))
        if any(letter in gives_code for letter in plain):
            return "", False
        if name in SHELLS and "s" in word:
            return "-", False
        is_code |= name in SHELLS and "c" in word
        if word != plain and (name in SHELLS or len(word) == len(plain) + 1):
            next(words, "")  # This is the flag's value.
    return "-", False


def _unquote(part: re.Match[str]) -> str:
    return part[1] or part[3] or re.sub(r"\\(.)", r"\1", part[2] or "", flags=re.DOTALL)


def _commands(code: str) -> Iterator[list[str]]:
    """Yields the words of each simple command in a shell's code. Nothing is expanded."""
    words: list[str] = []
    at = 0
    while at < len(code):
        if between := BETWEEN_WORDS.match(code, at):
            at = between.end()
        elif code[at] == "<" and words:  # A file that is redirected to stdin counts as an argument.
            at += 1
        elif (found := WORD.match(code, at)) and found[0]:
            word = re.sub(QUOTED, _unquote, found[0], flags=re.DOTALL)
            if word and (words or not PREFIX.fullmatch(word)):
                words.append(word)
            at = found.end()
        else:
            yield words
            words, at = [], at + 1
    yield words


def _find_in_folder(transport: Transport, run: Json, digest: str, path: str) -> str:
    """Returns the digest of a file in a folder input."""
    with parsing("the content that it sent"):
        # This has the folders that lead to the script, if the script can be read.
        excerpt = Excerpt(transport.fetch(route(run["id"], "excerpt"), part="summary"))
        item: Item | None = Item("folder", digest=digest.removeprefix("sha256:"))
        for name in filter(None, os.fsencode(path).split(b"/")):
            node = item.digest if item and item.type == "folder" else None
            item = excerpt.folder(node).get(name) if node and node in excerpt else None
    if not item or item.type != "file":
        raise NotFound(
            f"{run['id']} runs {path!r} of an input, which is no file, or is empty, over 1 MiB, or "
            "no longer in the store",
            "not_found",
        )
    return f"sha256:{item.digest}"


def _find_input(transport: Transport, run: Json, program: str) -> str | None:
    """Returns the digest of the file in /inbox that `program` names, if there is one."""
    name, _, within = program.removeprefix("/inbox/").partition("/")
    wanted = (name, "folder" if within.strip("/") else "file")
    for item in run["inputs"] if program.startswith("/inbox/") else ():
        if (item["name"], item["type"]) == wanted:
            digest: str = item["digest"]
            return _find_in_folder(transport, run, digest, within) if within.strip("/") else digest
    return None


def read(transport: Transport, run: Json) -> str | None:
    if run["kind"] != "run":
        return None
    program, is_code = _program(run["argv"])
    programs = [program]
    if is_code and "/inbox/" in program:
        programs = [_program(words)[0] for words in _commands(program)]
    inputs = filter(None, (_find_input(transport, run, each) for each in programs))
    file = run["code"]["digest"] if run["code"] else next(inputs, None)
    digest = file or (run["stdin"] if program == "-" else None)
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
