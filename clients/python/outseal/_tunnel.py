"""Listens on this machine's loopback, and carries each connection to a port of a session.

Each connection gets a tunnel, which is an HTTP connection to the broker that has been upgraded. In
each direction, a tunnel carries frames: a size in two big-endian bytes, and then that many bytes. A
size of 0 ends that direction.

A TLS socket cannot be read by one thread while another writes to it. So one thread serves both
directions of a connection, and each direction is a generator that yields what it is waiting for.
"""

import contextlib
import itertools
import selectors
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable, Generator
from typing import TypeVar

from outseal._program import log
from outseal._transport import Transport
from outseal.errors import OutsealError

T = TypeVar("T")
# This is a socket and an event of it, or None if the direction only lets the other take a turn.
Wait = tuple[socket.socket, int] | None

PIECE_BYTES = 32 << 10
ACCEPT_RETRY_SECONDS = 0.1


def _when_ready(peer: socket.socket, event: int, call: Callable[[], T]) -> Generator[Wait, None, T]:
    while True:
        try:
            return call()
        except BlockingIOError:
            yield peer, event
        except ssl.SSLWantReadError:
            yield peer, selectors.EVENT_READ
        except ssl.SSLWantWriteError:
            yield peer, selectors.EVENT_WRITE


def _receive(peer: socket.socket, most: int) -> Generator[Wait, None, bytes]:
    return _when_ready(peer, selectors.EVENT_READ, lambda: peer.recv(most))


def _receive_exactly(peer: socket.socket, size: int) -> Generator[Wait, None, bytes]:
    data = b""
    while len(data) < size:
        if not (piece := (yield from _receive(peer, size - len(data)))):
            raise ConnectionAbortedError("the tunnel was closed")
        data += piece
    return data


def _send(peer: socket.socket, data: bytes) -> Generator[Wait, None, None]:
    def send_some() -> int:
        return peer.send(data)

    while data:
        data = data[(yield from _when_ready(peer, selectors.EVENT_WRITE, send_some)) :]


class _Relay:
    """Copies between one local connection and its tunnel."""

    def __init__(self, local: socket.socket, tunnel: socket.socket) -> None:
        self._local, self._tunnel = local, tunnel
        self._has_sent_all = False
        self.has_received_all = False

    def _outward(self) -> Generator[Wait, None, None]:
        while not self._has_sent_all:
            data = yield from _receive(self._local, PIECE_BYTES)
            try:
                yield from _send(self._tunnel, len(data).to_bytes(2, "big") + data)
            except OSError:
                data = b""  # A program that takes no more may still have sent an answer.
            self._has_sent_all = not data
            yield None

    def _inward(self) -> Generator[Wait, None, None]:
        while size := int.from_bytes((yield from _receive_exactly(self._tunnel, 2)), "big"):
            yield from _send(self._local, (yield from _receive_exactly(self._tunnel, size)))
            yield None
        self.has_received_all = True
        self._local.shutdown(socket.SHUT_WR)
        yield from _receive_exactly(self._tunnel, 1)  # This raises when the broker closes it.

    def run(self, stop: socket.socket) -> None:
        """Returns when both directions have ended or `stop` is readable, or raises `OSError`."""
        self._local.setblocking(False)
        self._tunnel.setblocking(False)
        directions = [self._outward(), self._inward()]
        while True:
            # Both are tried after every event, because TLS may hold bytes that no event shows.
            waits = [wait for each in directions for wait in itertools.islice(each, 1)]
            if self._has_sent_all and self.has_received_all:
                return
            if stop in _await([(stop, selectors.EVENT_READ), *waits]):
                return


def _await(waits: list[Wait]) -> list[object]:
    """Returns the sockets that are ready. It waits for one, unless a member of `waits` is None."""
    events: dict[socket.socket, int] = {}
    for peer, event in filter(None, waits):
        events[peer] = events.get(peer, 0) | event
    # Unlike the default, a poll needs no descriptor of its own. Windows has only select.
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        for peer, event in events.items():
            selector.register(peer, event)
        return [key.fileobj for key, _ in selector.select(0 if None in waits else None)]


class PortForwarder:
    """Holds one port of the loopback. It binds the port at once, and accepts after `start`."""

    def __init__(self, local_port: int) -> None:
        try:
            self._listener = socket.create_server(("127.0.0.1", local_port), backlog=1024)
        except OSError as cause:
            raise OutsealError(
                f"cannot listen on 127.0.0.1:{local_port}: {cause.strerror}; choose another port "
                "of this host, or give none to get a free one",
                "system",
            ) from cause
        self._listener.setblocking(False)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._stop_sender, self._stop = socket.socketpair()
        self._acceptor: threading.Thread | None = None
        self._lock = threading.Lock()
        self._users = 1  # This counts the owner, and the connections that watch `_stop`.

    def start(self, transport: Transport, target: str) -> None:
        self._acceptor = threading.Thread(
            target=self._accept, args=[transport, target], daemon=True
        )
        self._acceptor.start()

    def close(self) -> None:
        """Frees the port, and breaks off its connections. It must be called only once."""
        self._stop_sender.shutdown(socket.SHUT_WR)
        if self._acceptor:
            self._acceptor.join()
        self._listener.close()
        self._stop_sender.close()
        self._count_users(-1)

    def _count_users(self, change: int) -> None:
        with self._lock:
            self._users += change
            if self._users == 0:
                self._stop.close()

    def _accept(self, transport: Transport, target: str) -> None:
        waits: list[Wait] = [(peer, selectors.EVENT_READ) for peer in (self._listener, self._stop)]
        while self._stop not in _await(waits):
            try:
                local, _ = self._listener.accept()
            except OSError:
                time.sleep(ACCEPT_RETRY_SECONDS)
                continue
            self._count_users(1)
            threading.Thread(
                target=self._serve, args=[local, transport, target], daemon=True
            ).start()

    def _serve(self, local: socket.socket, transport: Transport, target: str) -> None:
        relay = None
        try:
            with contextlib.suppress(OSError), transport.open_tunnel(target) as tunnel:
                local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                relay = _Relay(local, tunnel)
                relay.run(self._stop)
        except OutsealError as error:
            log.warning("a connection to %s was dropped: %s", self.address, error)
        finally:
            # A reset keeps the local program from taking part of an answer for all of it.
            if not (relay and relay.has_received_all):
                with contextlib.suppress(OSError):
                    local.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            local.close()
            self._count_users(-1)
