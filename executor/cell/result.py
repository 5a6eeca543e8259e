"""Writes a cell's result to the pipe that the broker reads.

The result is a series of parts. A part is the bytes 00 01, a line with its kind and an optional
argument, and a payload in which each 00 byte is doubled.
"""

from __future__ import annotations

import _thread
import os

from . import secret_values

# The broker keeps 64 KiB of each text. This leaves room for the note about what was left out.
MAX_TEXT_BYTES = 65000

DESCRIPTOR = 3

_is_open = False
_lock = _thread.RLock()


def open_pipe() -> None:
    global _is_open
    os.set_inheritable(DESCRIPTOR, False)
    _is_open = True


def close_pipe() -> None:
    """Closes the pipe, and keeps its descriptor's number from being used for anything else."""
    global _is_open
    with _lock:
        if _is_open:
            _is_open = False
            null = os.open(os.devnull, os.O_WRONLY)
            if null != DESCRIPTOR:
                os.dup2(null, DESCRIPTOR, inheritable=False)
                os.close(null)


def _leave_pipe_to_parent() -> None:
    global _lock
    _lock = _thread.RLock()
    close_pipe()


os.register_at_fork(after_in_child=_leave_pipe_to_parent)


def encoded(text: str) -> bytes:
    return str.encode(text, "utf-8", "backslashreplace")


def send(kind: str, argument: str = "", payload: bytes = b"") -> None:
    header = f"{kind} {argument}" if argument else kind
    header = header.replace("\n", "\\n").replace("\0", "\\0")
    rest = memoryview(b"\0\1" + encoded(header) + b"\n" + payload.replace(b"\0", b"\0\0"))
    with _lock:
        try:
            while rest and _is_open:
                rest = rest[os.write(DESCRIPTOR, rest) :]
        except OSError:
            pass  # The cell has closed the pipe, and its variables should still be saved.


def send_text(kind: str, argument: str, text: str) -> None:
    """Sends a text, and leaves out its middle if it is too long."""
    data = encoded(secret_values.masked(text))
    if len(data) > MAX_TEXT_BYTES:
        half = MAX_TEXT_BYTES // 2
        start, end = (part.decode(errors="ignore") for part in (data[:half], data[-half:]))
        data = encoded(f"{start}\n[{len(data) - 2 * half} bytes are left out]\n{end}")
        send("truncated")
    send(kind, argument, data)


def warn(message: str) -> None:
    """Writes one of the runner's own messages to stderr."""
    write_stderr(f"outseal: {message}\n")


def write_stderr(text: str) -> None:
    try:
        with open(2, "wb", closefd=False) as stderr:
            stderr.write(encoded(text))
    except OSError:
        pass
