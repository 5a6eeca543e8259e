"""Implements the process that runs a session's cells. session.py describes its protocol.

A timeout or a cancel kills every process that has the command's tag, so the kernel takes the tag of
each command whose cell it runs. The tag is a hard limit, which a process can only lower, and later
commands have lower tags.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import resource
import sys

from . import execution, result, session
from .interpreter import Interpreter
from .session import TAG_RESOURCE

# These are the kernel's sockets, which a process that a cell forks must not keep open.
_sockets: list[_socket.socket] = []


def _close_sockets() -> None:
    while _sockets:
        _sockets.pop().close()


def _release_streams() -> None:
    """Lets go of the command's pipes. What a thread prints between cells is discarded."""
    execution.flush_output()
    result.close_pipe()
    null = os.open(os.devnull, os.O_RDWR)
    for number in 0, 1, 2:
        os.dup2(null, number)
    if null > 2:
        os.close(null)


def _take_streams(descriptors: list[int]) -> None:
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
    result.open_pipe()
    # The old reader may hold input that was meant for an earlier cell.
    stdin = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)  # noqa: SIM115
    vars(sys).update(stdin=stdin, __stdin__=stdin)


def _processes() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def _kill_new_processes(older: set[int]) -> None:
    """Kills the processes that have this one's tag, except for the `older` ones."""
    tag = resource.getrlimit(TAG_RESOURCE)[1]
    spared = older | {os.getpid()}
    while found := _processes() - spared:
        spared |= found
        for pid in found:
            try:
                if resource.prlimit(pid, TAG_RESOURCE)[1] == tag:
                    os.kill(pid, _signal.SIGKILL)
            except OSError:
                continue


def _start_guard(connection: _socket.socket) -> int:
    """Starts a process that kills the kernel and the cell's processes if the client dies.

    This does the work of the tag for a command that was overtaken by a later one.
    """
    older = _processes() - {os.getpid()}
    watched = os.dup(connection.fileno())
    guard = os.fork()
    if guard == 0:
        try:
            _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
            os.read(watched, 1)
        finally:
            _kill_new_processes(older)
            os._exit(0)
    os.close(watched)
    return guard


def _take_tag(tag: int) -> bool:
    own = resource.getrlimit(TAG_RESOURCE)[1]
    if own != resource.RLIM_INFINITY and not 0 <= tag <= own:
        return False
    resource.setrlimit(TAG_RESOURCE, (tag, tag))
    return True


def _has_left(connection: _socket.socket) -> bool:
    try:
        return not connection.recv(1, _socket.MSG_DONTWAIT)
    except BlockingIOError:
        return False


def _serve_one(interpreter: Interpreter, connection: _socket.socket) -> None:
    session.send_number(connection, os.getpid())
    _, control, _, _ = connection.recvmsg(1, _socket.CMSG_SPACE(16))
    descriptors = list(memoryview(control[0][2]).cast("i")) if control else []
    try:
        request = session.receive(connection, session.receive_number(connection))
        code, stays, folder, environment, tag = marshal.loads(request)
        has_tag = _take_tag(tag)
        if _has_left(connection):  # It was killed before the kernel had its tag.
            return
        guard = 0 if has_tag else _start_guard(connection)
        _take_streams(descriptors)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)

    interpreter.variables.process.take_environment(environment)
    if stays or not interpreter.has_restored:
        os.chdir(folder)
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    status = interpreter.run_cell(code, stays)
    _signal.signal(_signal.SIGINT, lambda number, frame: None)
    _release_streams()
    if guard:
        os.kill(guard, _signal.SIGKILL)
        os.waitpid(guard, 0)
    connection.sendall(bytes([status]), _socket.MSG_NOSIGNAL)


def serve(listener: _socket.socket) -> None:
    _release_streams()
    interpreter = Interpreter(in_session=True)
    os.register_at_fork(after_in_child=_close_sockets)
    while True:
        _sockets[:] = [listener]
        descriptor, _ = listener._accept()  # type: ignore[attr-defined]
        connection = _socket.socket(fileno=descriptor)
        connection.settimeout(None)  # A cell may have set a default timeout for all sockets.
        _sockets.append(connection)
        try:
            _serve_one(interpreter, connection)
        except ConnectionError:
            _release_streams()
        finally:
            connection.close()
