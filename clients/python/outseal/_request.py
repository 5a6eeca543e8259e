"""Turns a command or a piece of code, and its options, into a request for a run."""

import base64
import contextlib
import os
import posixpath
import re
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from outseal import _venv
from outseal._broker import Broker
from outseal._transport import Json
from outseal.errors import OutsealError
from outseal.results import Entry

LIMITS = ("timeout", "memory", "cpus", "pids", "outbox_size", "log_size")
GRANTS = {"allow_hosts": "hosts", "gateways": "gateways", "mounts": "mounts", "secrets": "secrets"}
PROGRAMS = {
    **dict.fromkeys(["python", "python3", "py"], "python3"),
    **dict.fromkeys(["bash", "shell"], "bash"),
    "sh": "sh",
    **dict.fromkeys(["javascript", "js", "node", "nodejs"], "node"),
}
PYTHON_SHIM = b'#!/bin/sh\nexec python3 "$@"\n'


class Unfit(OutsealError):
    """A path or a language that no broker would take."""

    def __init__(self, message: str, code: str = "invalid") -> None:
        super().__init__(message, code)


def outbox_path(path: str | os.PathLike[str]) -> str:
    """From the top of the outbox, which is "". The code's own name for it will do too."""
    given = os.fspath(path)
    plain = re.sub("^/+outbox(/|$)", "", posixpath.normpath(given))
    if plain.startswith("/") or plain.split("/")[0] == ".." or "\0" in plain:
        raise Unfit(f"{given!r} is outside /outbox; name a path within it")
    try:
        os.fsencode(plain)
    except UnicodeEncodeError:
        raise Unfit(f"{given!r} has a character that no name can hold; leave that out") from None
    return "" if plain == "." else plain


def _file_key(path: str) -> str:
    plain = outbox_path(path)
    if not plain or as_bytes(plain).decode() != plain:
        raise Unfit(f"{path!r} cannot name a file here; write a path in UTF-8, like src/a.py")
    return plain


def as_bytes(content: object) -> bytes:
    if isinstance(content, str):
        return content.encode(errors="replace")
    if isinstance(content, bytes | bytearray | memoryview):
        return bytes(content)
    raise TypeError(
        f"content is text or bytes, and not {type(content).__name__}; upload() takes a path"
    )


def as_body(content: str | bytes | IO[bytes]) -> bytes | IO[bytes]:
    """Its length is sent first, so a file must have one, in bytes."""
    if isinstance(content, str | bytes) or not hasattr(content, "read"):
        return as_bytes(content)
    if not isinstance(content.read(0), bytes):
        raise TypeError('that file gives text; open it with "rb"')
    seekable = getattr(content, "seekable", lambda: hasattr(content, "seek"))
    return content if seekable() else content.read()


def ref_of(entry: str | Entry) -> str:
    return entry.id if isinstance(entry, Entry) else entry


def _sent(content: str | bytes) -> Json:
    return {"base64": base64.b64encode(as_bytes(content)).decode()}


def _sent_file(content: str | bytes) -> Json:
    """The broker looks at the file that this replaces once it is the run's turn."""
    return {**_sent(content), "executable": "keep"}


def _is_store(folder: Path) -> bool:
    """A backup has no key, so it is known by the application id in its database's header."""
    if not os.path.isfile(folder / "store.db"):
        return False
    if os.path.lexists(folder / "signing.key"):
        return True
    with contextlib.suppress(OSError), open(folder / "store.db", "rb") as database:
        return database.read(72)[68:] == b"OSEL"
    return False


def _input(broker: Broker, name: str, source: object) -> str | Json:
    if isinstance(source, bytes):
        return _sent(source)
    if isinstance(source, str) and re.match("@|https?://", source, re.I):
        return source
    if not isinstance(source, os.PathLike) or os.path.isdir(source):
        raise TypeError(
            f"the input {name!r} must be bytes, a file's Path, a URL or '@REF:PATH'; upload() a "
            "folder to a channel, and give '@CHANNEL:FOLDER'"
        )
    if any(map(_is_store, Path(source).resolve().parents)):
        raise OutsealError(f"{source} is part of a store, which no run may see", "refused")
    with tempfile.TemporaryFile() as parcel:
        with tarfile.open(fileobj=parcel, mode="w", dereference=True) as tar:
            tar.add(source, "input")
        parcel.seek(0)
        return f"@{broker.edit('POST', '/v1/uploads', parcel)['id']}:input"


def _search(*paths: str | None) -> str:
    return ":".join(filter(None, paths))


def for_command(broker: Broker, command: str | Sequence[str], options: Mapping[str, Any]) -> Json:
    order = {
        **{key: options[key] for key in ("image", "scratch", "atomic") if key in options},
        "argv": ["sh", "-c", command] if isinstance(command, str) else [*map(os.fspath, command)],
        "env": dict(options.get("env", {})),
        "limits": {limit: options[limit] for limit in LIMITS if limit in options},
        "grants": {key: options[name] for name, key in GRANTS.items() if name in options},
        "files": {_file_key(at): _sent_file(data) for at, data in options.get("files", {}).items()},
        "inputs": {
            key: _input(broker, key, item) for key, item in options.get("inputs", {}).items()
        },
    }
    if "expect" in options:
        order["expect"] = ref_of(options["expect"])
    if "stdin" in options:
        order["stdin"] = _sent(options["stdin"])
    if options.get("venv"):
        if options.get("image", "host") != "host":
            raise ValueError("venv=True needs this host's own libraries; leave out image=")
        order["grants"]["mounts"] = [*dict.fromkeys([*options.get("mounts", []), *_venv.mounts()])]
        if order["argv"][:1] == ["python3"]:
            order["argv"][0] = _venv.interpreter()
        usual = _venv.variables()
        path = _search(order["env"].get("PYTHONPATH"), usual["PYTHONPATH"])
        order["env"] = {**usual, **order["env"], "PYTHONPATH": path}
    return order


def program_for(language: str) -> str | None:
    return PROGRAMS.get(re.sub(r"^python3\.\d+$", "python", language.strip().lower()))


def for_code(
    broker: Broker, code: str, language: str, filename: str | None, options: Mapping[str, Any]
) -> Json:
    program = program_for(language)
    if not program:
        which = f"{language[:40]!r} code" if language.strip() else "code with no language"
        raise Unfit(f"{which} cannot be run; use python, bash, sh or javascript")
    shell = program in ("bash", "sh")
    code = code.removeprefix("\ufeff")
    if shell and "\n" not in code.replace("\r\n", ""):
        code = code.replace("\r\n", "\n")

    order = for_command(broker, [program], options)
    if filename is not None:
        order["files"][_file_key(filename)] = _sent_file(code)
        order["argv"].append(f"./{outbox_path(filename)}")
        # A later step may replace the file, and a bundle should still have what ran.
        order["code"] = {**_sent(code), "name": ".code"}
    elif program == "node" and "stdin" not in order and "code" not in order["inputs"]:
        order["code"] = _sent(code)  # it is stdin too, so Node finds its modules in the outbox
        order["argv"].append("-")
    else:
        name = "main.sh" if shell else "main.js" if program == "node" else "main.py"
        if name in order["inputs"]:
            raise ValueError(f"the code itself is the input {name!r}; give yours another name")
        order["code"] = {**_sent(code), "name": name}
        order["argv"].append(f"/inbox/{name}")

    if program == "python3":  # a script looks for modules beside itself
        order["env"]["PYTHONPATH"] = _search("/outbox", order["env"].get("PYTHONPATH"))
    if shell and re.search(r"\bpython\b", code):  # Debian has no such command, and models use it
        order["inputs"].setdefault("python", {**_sent(PYTHON_SHIM), "executable": True})
        order["argv"] = ["sh", "-c", 'PATH="$PATH:/inbox" exec "$@"', "sh", *order["argv"]]
    return order


def for_function(broker: Broker, program: str, stdin: str, options: Mapping[str, Any]) -> Json:
    """Python that is isolated from the outbox, so that no file there can stand in for a module."""
    order = for_command(broker, ["python3", "-IBu", "/inbox/main.py"], {**options, "stdin": stdin})
    return {**order, "code": {**_sent(program), "name": "main.py"}}
