"""Hands a cell to the session's kernel, and starts that process if there is none.

The kernel is the interpreter that outlives each command. It serves one connection at a time:

1. The kernel sends its process id, which tells the client that its turn has come.
2. The client sends its stdin, stdout, stderr and result pipe, and then the request.
3. The kernel runs the cell, and answers with one byte, which is the exit code.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import resource
import time

from . import result

# An abstract address belongs to the container's network namespace, and vanishes with the kernel.
ADDRESS = b"\0outseal-cell-kernel"
NUMBER_BYTES = 8
# The init marks the processes of each command with this limit. See executor/init/children.h.
TAG_RESOURCE = resource.RLIMIT_RSS


def send_number(connection: _socket.socket, number: int) -> None:
    connection.sendall(number.to_bytes(NUMBER_BYTES, "big"), _socket.MSG_NOSIGNAL)


def receive(connection: _socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        part = connection.recv(min(size - len(data), 1 << 20))
        if not part:
            raise ConnectionResetError
        data += part
    return bytes(data)


def receive_number(connection: _socket.socket) -> int:
    return int.from_bytes(receive(connection, NUMBER_BYTES), "big")


def _start_kernel() -> None:
    """Starts a kernel, unless another process has just taken the address."""
    listener = _socket.socket(_socket.AF_UNIX)
    try:
        listener.bind(ADDRESS)
    except OSError:
        time.sleep(0.01)
    else:
        listener.listen(128)
        if os.fork() == 0:
            try:
                os.setsid()
                from .kernel import serve

                serve(listener)
            finally:
                os._exit(1)
    listener.close()


def _wait_for_turn() -> tuple[_socket.socket, int]:
    """Returns a connection on which the kernel is ready, and the kernel's process id."""
    starts = 0
    while starts < 500:
        connection = _socket.socket(_socket.AF_UNIX)
        try:
            connection.connect(ADDRESS)
            return connection, receive_number(connection)
        except ConnectionError:
            connection.close()
        _start_kernel()
        starts += 1
    raise SystemExit("outseal: the session's Python could not be started; start a new session")


def run_in_kernel(code: bytes, stays: bool) -> int:
    connection, kernel = _wait_for_turn()
    _signal.signal(_signal.SIGINT, lambda number, frame: os.kill(kernel, number))
    tag = resource.getrlimit(TAG_RESOURCE)[1]
    request = marshal.dumps((code, stays, os.getcwd(), dict(os.environ), tag))
    descriptors = memoryview(bytearray(16)).cast("i")
    for position, descriptor in enumerate([0, 1, 2, result.DESCRIPTOR]):
        descriptors[position] = descriptor
    try:
        connection.sendmsg([b"\0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, bytes(descriptors))])
        send_number(connection, len(request))
        connection.sendall(request)
        return receive(connection, 1)[0]
    except ConnectionError:
        result.warn(
            "Python ended during the cell, perhaps for lack of memory. "
            "The next cell starts from the saved variables."
        )
        return 1
