"""Finds the `outseal` program, and runs it as a private broker."""

import functools
import logging
import os
import secrets
import shutil
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Sequence
from importlib import metadata
from typing import IO

from outseal.errors import OutsealError

log = logging.getLogger("outseal")

MAX_SOCKET_PATH = 107
STOP_SECONDS = 30


@functools.cache
def _from_wheel() -> str | None:
    try:
        files = metadata.files("outseal") or []
    except metadata.PackageNotFoundError:
        return None
    paths = (str(file.locate()) for file in files if file.parts[-2:] == ("bin", "outseal"))
    return next((os.path.normpath(path) for path in paths if os.path.isfile(path)), None)


def find_program() -> str:
    named = os.environ.get("OUTSEAL_PROGRAM")
    found = shutil.which(named) if named else _from_wheel() or shutil.which("outseal")
    if found:
        return found
    raise OutsealError(
        f"OUTSEAL_PROGRAM is {named!r}, which is no program; correct it, or unset it"
        if named
        else "this needs the outseal program, which runs on Linux; install it, or name it in "
        "OUTSEAL_PROGRAM",
        "unavailable",
    )


def error_message(stderr: bytes) -> str:
    """Returns the reason for the program's failure, from what it printed."""
    lines = stderr.decode(errors="replace").strip().splitlines() or ["it ended without a word"]
    if "error while loading shared libraries" in lines[-1]:
        return f"{lines[-1]}; install the system's packages that docs/how-to/install.md lists"
    return lines[-1].removeprefix("outseal: ")


def _socket_path() -> str:
    """Chooses a socket's path. It has no folder of its own, which could be left behind."""
    name = f"outseal-{secrets.token_hex(12)}.sock"
    path = os.path.join(tempfile.gettempdir(), name)
    return path if len(os.fsencode(path)) <= MAX_SOCKET_PATH else f"/tmp/{name}"


def _relay(stderr: IO[bytes]) -> None:
    with stderr:
        for line in stderr:
            log.debug("%s", line.decode(errors="replace").rstrip())


def _stop(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() != owner:  # This process is a fork of the owner.
        return
    process.terminate()
    try:
        process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        log.warning("the broker is still sealing, and will end when it has")


class PrivateBroker:
    """Manages a broker process, which starts on first use and again after it has ended."""

    def __init__(self, flags: Sequence[str]) -> None:
        self._flags = flags
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = 0
        self._path = ""

    def path(self) -> str:
        with self._lock:
            if not self._process or self._owner != os.getpid() or self._process.poll() is not None:
                self._start()
            return self._path

    def stop(self) -> None:
        """Cancels its runs, and waits until they are sealed."""
        with self._lock:
            if self._process:
                self._process = None
                self._finalizer()

    def _start(self) -> None:
        self._process, self._owner, self._path = None, os.getpid(), _socket_path()
        private = [f"--listen=unix:{self._path}", f"--owner={self._owner}", "--queue=10000"]
        process = subprocess.Popen(
            [find_program(), "serve", *private, *self._flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C must cancel the run, and not end the broker.
        )
        self._finalizer = weakref.finalize(self, _stop, process, self._owner)
        assert process.stderr
        output = b""
        for line in process.stderr:
            if line.startswith(b"outseal: listening on "):
                threading.Thread(target=_relay, args=[process.stderr], daemon=True).start()
                self._process = process
                return
            output += line
        process.stderr.close()
        self._finalizer()
        raise OutsealError(f"the broker did not start: {error_message(output)}", "unavailable")
