"""Turns a command, a piece of code or a cell, and its options, into a request for a run.

The request that starts a session is made here too.
"""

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
GRANTS = {
    "allow_hosts": "hosts",
    **{name: name for name in ("read_hosts", "gateways", "mounts", "secrets", "writable_root")},
}
PROGRAMS = {
    **dict.fromkeys(["python", "python3", "py"], "python3"),
    **dict.fromkeys(["bash", "shell"], "bash"),
    "sh": "sh",
    **dict.fromkeys(["javascript", "js", "node", "nodejs"], "node"),
}
MAX_ARGUMENT_BYTES = 100 << 10  # Linux takes no argument of over 128 KiB.
COMMAND_FILE = ".command"
MAX_PORT = 65535


class InvalidArgument(OutsealError):
    """Reports a path or a language that no broker would accept."""

    def __init__(self, message: str, code: str = "invalid") -> None:
        super().__init__(message, code)


def outbox_path(path: str | os.PathLike[str]) -> str:
    return path_in("outbox", path)


def path_in(tree: str, path: str | os.PathLike[str]) -> str:
    """Returns a path relative to a tree, whose top is "". It may be given as the code saw it."""
    top = {"outbox": "outbox", "home": "home/sandbox", "root": ""}.get(tree)
    if top is None:
        raise InvalidArgument(f"a state has no tree {tree!r}; choose outbox, home or root")
    given = os.fspath(path)
    plain = re.sub(f"^/+{top}(/|$)" if top else "^/+", "", posixpath.normpath(given))
    if plain.startswith("/") or plain.split("/")[0] == ".." or "\0" in plain:
        raise InvalidArgument(f"{given!r} is outside /{top}; name a path within it")
    try:
        os.fsencode(plain)
    except UnicodeEncodeError:
        raise InvalidArgument(
            f"{given!r} has a character that no name can hold; leave that out"
        ) from None
    return "" if plain == "." else plain


def _file_key(path: str) -> str:
    plain = outbox_path(path)
    if not plain or as_bytes(plain).decode() != plain:
        raise InvalidArgument(
            f"{path!r} cannot name a file here; write a path in UTF-8, like src/a.py"
        )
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
    """Returns a request's body. Its length is sent first, so a file that cannot seek is read."""
    if isinstance(content, str | bytes) or not hasattr(content, "read"):
        return as_bytes(content)
    if not isinstance(content.read(0), bytes):
        raise TypeError('that file gives text; open it with "rb"')
    seekable = getattr(content, "seekable", lambda: hasattr(content, "seek"))
    return content if seekable() else content.read()


def ref_of(entry: str | Entry) -> str:
    return entry.id if isinstance(entry, Entry) else entry


def _inline_content(content: str | bytes) -> Json:
    return {"base64": base64.b64encode(as_bytes(content)).decode()}


def _inline_file(content: str | bytes) -> Json:
    """Describes a file that stays executable if the file that it replaces was executable."""
    return {**_inline_content(content), "executable": "keep"}


def _is_store(folder: Path) -> bool:
    """Recognises a store. A backup has no key, so its database's application id is checked."""
    if not os.path.isfile(folder / "store.db"):
        return False
    if os.path.lexists(folder / "signing.key"):
        return True
    with contextlib.suppress(OSError), open(folder / "store.db", "rb") as database:
        return database.read(72)[68:] == b"OSEL"
    return False


def _input(broker: Broker, name: str, source: object) -> str | Json:
    if isinstance(source, bytes):
        return _inline_content(source)
    if isinstance(source, str) and re.match("@|https?://", source, re.I):
        return source
    if not isinstance(source, os.PathLike) or os.path.isdir(source):
        raise TypeError(
            f"the input {name!r} must be bytes, a file's Path, a URL or '@REF:PATH'; upload() a "
            "folder to a channel, and give '@CHANNEL:FOLDER'"
        )
    if any(map(_is_store, Path(source).resolve().parents)):
        raise OutsealError(f"{source} is part of a store, which no run may see", "refused")
    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
            tar.add(source, "input")
        archive.seek(0)
        return f"@{broker.edit('POST', '/v1/uploads', archive)['id']}:input"


def _search_path(*paths: str | None) -> str:
    return ":".join(filter(None, paths))


def _for_shell(command: str, suffix: str) -> Json:
    """Returns the part of a request that gives a command string to bash, or else to sh."""
    if len(as_bytes(command)) <= MAX_ARGUMENT_BYTES:
        return {"argv": ["sh", "-c", command], "prefer_bash": True}
    code = {**_inline_content(command), "name": COMMAND_FILE + suffix}
    return {"argv": ["sh", f"/inbox/{code['name']}"], "prefer_bash": True, "code": code}


def _for_container(broker: Broker, options: Mapping[str, Any]) -> Json:
    """Returns the part of a request that a run and a session have in common."""
    request = {
        **{key: options[key] for key in ("image", "scratch", "home") if key in options},
        "env": dict(options.get("env", {})),
        "limits": {limit: options[limit] for limit in LIMITS if limit in options},
        "grants": {key: options[name] for name, key in GRANTS.items() if name in options},
        "inputs": {
            key: _input(broker, key, item) for key, item in options.get("inputs", {}).items()
        },
    }
    if options.get("venv"):
        if options.get("image", "host") != "host":
            raise ValueError("venv=True needs this host's own libraries; leave out image=")
        request["grants"]["mounts"] = [
            *dict.fromkeys([*options.get("mounts", []), *_venv.mounts()])
        ]
        request["env"].setdefault("PATH", _venv.search_path())
    return request


def for_command(broker: Broker, command: str | Sequence[str], options: Mapping[str, Any]) -> Json:
    """Requests a run. The option `code_suffix` is added to the name of the code in /inbox."""
    request = {
        **{key: options[key] for key in ("cwd", "atomic") if key in options},
        **(
            _for_shell(command, options.get("code_suffix", ""))
            if isinstance(command, str)
            else {"argv": [*map(os.fspath, command)]}
        ),
        "files": {
            _file_key(at): _inline_file(data) for at, data in options.get("files", {}).items()
        },
        **_for_container(broker, options),
    }
    if options.get("labels"):
        request["labels"] = options["labels"]
    if "expect" in options:
        request["expect"] = ref_of(options["expect"])
    if "stdin" in options:
        request["stdin"] = _inline_content(options["stdin"])
    if options.get("venv") and request["argv"][:1] == ["python3"]:
        request["argv"][0] = _venv.interpreter()
    return request


def for_session(broker: Broker, channel: str, options: Mapping[str, Any]) -> Json:
    if options.get("atomic"):
        raise ValueError("a session cannot undo a command that fails; give it atomic=False")
    times = {name: str(options[name]) for name in ("idle", "lifetime") if name in options}
    return {"channel": channel, **times, **_for_container(broker, options)}


def published_ports(ports: Sequence[int | str]) -> dict[int, int]:
    """Maps each port of a session to the port of this host that is to reach it, or to 0 for any."""
    local_ports: dict[int, int] = {}
    for item in ports:
        parts = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", str(item))
        local, port = map(int, parts.groups("0")) if parts else (0, 0)
        if not 0 < port <= MAX_PORT or local > MAX_PORT:
            raise ValueError(
                f'{item!r} is not a port; write 8000, or "9000:8000" to reach the container\'s '
                "port 8000 at 127.0.0.1:9000"
            )
        if port in local_ports:
            raise ValueError(f"port {port} is given twice; keep one")
        local_ports[port] = local
    return local_ports


def terminal_size(size: bool | tuple[int, int]) -> str:
    match size:
        case True:
            return "80x24"
        case (int(columns), int(rows)):
            return f"{columns}x{rows}"
    raise TypeError("terminal= is True, or a size such as (80, 24)")


def program_for(language: str) -> str | None:
    return PROGRAMS.get(re.sub(r"^python3\.\d+$", "python", language.strip().lower()))


def for_code(
    broker: Broker, code: str, language: str, filename: str | None, options: Mapping[str, Any]
) -> Json:
    program = program_for(language)
    if not program:
        which = f"{language[:40]!r} code" if language.strip() else "code with no language"
        raise InvalidArgument(f"{which} cannot be run; use python, bash, sh or javascript")
    shell = program in ("bash", "sh")
    code = code.removeprefix("\ufeff")
    if shell and "\n" not in code.replace("\r\n", ""):
        code = code.replace("\r\n", "\n")

    request = for_command(broker, [program], options)
    suffix = options.get("code_suffix", "")
    has_stdin = "stdin" in request or options.get("stream_stdin")
    if filename is not None:
        request["files"][_file_key(filename)] = _inline_file(code)
        folder = "/outbox" if "cwd" in options else "."
        request["argv"].append(f"{folder}/{outbox_path(filename)}")
        # A later step may replace the file, and a bundle should still have what ran.
        request["code"] = {**_inline_content(code), "name": f".code{suffix}"}
    elif program == "node" and not has_stdin and f"code{suffix}" not in request["inputs"]:
        # The code is also stdin, so that Node finds its modules in the outbox.
        request["code"] = _inline_content(code)
        if suffix:
            request["stdin"] = _inline_content(code)
            request["code"]["name"] = f"code{suffix}"
        request["argv"].append("-")
    else:
        name = f"main{suffix}.{'sh' if shell else 'js' if program == 'node' else 'py'}"
        if name in request["inputs"]:
            raise ValueError(f"the code itself is the input {name!r}; give yours another name")
        request["code"] = {**_inline_content(code), "name": name}
        request["argv"].append(f"/inbox/{name}")

    if program == "python3":  # A script otherwise looks for modules beside itself.
        folder = posixpath.normpath(posixpath.join("/outbox", options.get("cwd", "")))
        request["env"]["PYTHONPATH"] = _search_path(folder, request["env"].get("PYTHONPATH"))
    if shell:
        request["prefer_bash"] = True
    return request


def for_cell(broker: Broker, code: str, options: Mapping[str, Any]) -> Json:
    source = as_bytes(code).decode().removeprefix("\ufeff")
    if "\0" in source:
        raise InvalidArgument("the code has a NUL character; in a string, write it as \\0")
    request = for_command(broker, [], options)
    del request["argv"]
    if options.get("venv"):
        request["env"]["PATH"] = _venv.search_path_for_cell(request["env"]["PATH"])
    return {**request, "cell": source}


def for_function(broker: Broker, program: str, stdin: str, options: Mapping[str, Any]) -> Json:
    """Requests a run of Python in isolated mode, so that no outbox file can replace a module."""
    request = for_command(
        broker, ["python3", "-IBu", "/inbox/main.py"], {**options, "stdin": stdin}
    )
    return {**request, "code": {**_inline_content(program), "name": "main.py"}}
