"""Sends HTTP requests to a private broker or a server, and runs the `outseal` program.

Each request has a connection of its own, so a transport is safe to use from any thread. Redirects
are not followed.
"""

import contextlib
import hashlib
import http.client
import ipaddress
import json
import os
import re
import secrets
import socket
import ssl
import string
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any
from urllib.parse import SplitResult, quote, urlencode, urlsplit

from outseal._program import PrivateBroker, error_message, find_program, log
from outseal.errors import InsecureUrl, OutsealError, conflict_in, error_of
from outseal.results import by_path

Json = dict[str, Any]
Body = bytes | IO[bytes] | None
QueryValue = str | bytes | int | list[str]  # A list repeats its parameter.
Query = Mapping[str, QueryValue]

CONNECT_SECONDS = 15
SILENCE_SECONDS = 300
BUSY_SECONDS = 60  # A request to a full queue is retried for this long.
RECONNECT_SECONDS = 10  # A broker that has answered before is retried for this long.
CUT_OFF_BY_PROXY = (502, 504)  # The request may have been carried out anyway.
BLOCK = 1 << 16
MAX_PROBLEM_BYTES = 32 << 20  # A merge's refusal lists up to 1,000 paths.
TUNNEL_PROTOCOL = "outseal-tunnel"
CONNECTION_ERRORS = (OSError, http.client.HTTPException)


def segment(text: str) -> str:
    return quote(os.fsencode(text), safe="")


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost", blocksize=BLOCK)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self._path)


class _LocalhostConnection(http.client.HTTPConnection):
    """Connects to localhost without the resolver, which could return another host's address."""

    def connect(self) -> None:
        try:
            self.sock = socket.create_connection(("127.0.0.1", self.port), self.timeout)
        except OSError:
            self.sock = socket.create_connection(("::1", self.port), self.timeout)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def with_query(target: str, query: Query) -> str:
    return f"{target}?{urlencode(query, doseq=True, quote_via=quote)}".rstrip("?")


def _error_from_response(response: http.client.HTTPResponse) -> OutsealError:
    try:
        with response:
            problem = json.loads(response.read(MAX_PROBLEM_BYTES))
        if "conflicts" in problem:
            return conflict_in(problem["detail"], by_path(problem["conflicts"], "reason"))
        return error_of(problem["code"], problem["detail"])
    except (ValueError, KeyError, TypeError, *CONNECTION_ERRORS):
        code = "too_large" if response.status in (413, 414, 431) else "unavailable"
        return OutsealError(f"the answer was HTTP {response.status}, and not Outseal's", code)


def _failure_to_apply(done: "subprocess.CompletedProcess[bytes]") -> OutsealError:
    """Explains the exit code 1 of `apply --json`, which stands for a conflict or for damage."""
    if not done.stdout:
        return error_of("damaged", error_message(done.stderr))
    result = json.loads(done.stdout)
    outcome = "the change is partly applied" if result["partial"] else "nothing was applied"
    reasons = by_path(result["conflicts"], "reason")
    return conflict_in(f"{outcome}, because of conflicts with the folder", reasons)


def _read_head(peer: socket.socket) -> bytes:
    """Reads an answer's head a byte at a time, since whatever follows it may be a tunnel's."""
    head = bytearray()
    while not head.endswith(b"\r\n\r\n"):
        if len(head) == BLOCK or not (byte := peer.recv(1)):
            raise http.client.HTTPException("the head of its answer does not end")
        head += byte
    return bytes(head)


class Transport:
    """Holds the code that a private broker and a server have in common."""

    name = "the broker"
    _token: str | None = None
    _has_answered = False

    def open(self) -> None:
        self.get("/v1/key")

    def close(self) -> None:
        pass

    def _connection(self) -> tuple[http.client.HTTPConnection, str]:
        """Returns a new connection, and the prefix of every route's path."""
        raise NotImplementedError

    def _store_flags(self) -> list[str]:
        """Returns the flags that point the program at the same store."""
        raise NotImplementedError

    def _send(
        self, method: str, target: str, body: Body, headers: Mapping[str, str]
    ) -> http.client.HTTPResponse:
        connection, prefix = self._connection()
        try:
            connection.connect()
            connection.sock.settimeout(SILENCE_SECONDS)
            # A server that refuses the body may still have sent an answer.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, prefix + target, body, headers)
            return connection.getresponse()
        finally:
            if connection.sock:
                connection.sock.close()  # The response keeps the socket open.

    def request(
        self, method: str, target: str, body: Body = None, headers: Mapping[str, str] | None = None
    ) -> http.client.HTTPResponse:
        """Sends a request, with retries. An idempotency key keeps it from taking effect twice."""
        headers = {"Idempotency-Key": secrets.token_hex(16), **(headers or {})}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        start = 0
        if body is not None and not isinstance(body, bytes):
            start = body.tell()
            headers["Content-Length"] = str(body.seek(0, os.SEEK_END) - start)
        pause, waited = 0.02, 0.0
        while True:
            if body is not None and not isinstance(body, bytes):
                body.seek(start)
            try:
                response = self._send(method, target, body, headers)
            except TimeoutError as cause:
                raise OutsealError(f"{self.name} does not answer", "silent") from cause
            except CONNECTION_ERRORS as cause:
                if not self._has_answered or waited > RECONNECT_SECONDS:
                    raise self.connection_error(cause) from cause
            else:
                self._has_answered = True
                if response.status < 300:
                    return response
                problem = _error_from_response(response)
                if response.status in CUT_OFF_BY_PROXY:
                    if waited > RECONNECT_SECONDS:
                        raise self.connection_error(problem) from None
                elif problem.code != "busy" or waited > BUSY_SECONDS:
                    raise problem
            time.sleep(pause)
            pause, waited = min(2 * pause, 1), waited + pause

    def open_tunnel(self, target: str) -> socket.socket:
        """Asks the broker to upgrade a request for `target`, and returns the connection."""
        connection, prefix = self._connection()
        headers = {"Connection": "Upgrade", "Upgrade": TUNNEL_PROTOCOL}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        with contextlib.closing(connection):
            try:
                connection.connect()
                connection.sock.settimeout(SILENCE_SECONDS)
                connection.request("GET", prefix + target, headers=headers)
                status = _read_head(connection.sock).partition(b"\r\n")[0]
            except CONNECTION_ERRORS as cause:
                raise self.connection_error(cause) from cause
            if status.split()[1:2] == [b"101"]:
                tunnel: socket.socket = connection.sock
                connection.sock = None
                return tunnel
        self.get(target)  # An ordinary request gets the broker's reason, if it has one.
        raise OutsealError(
            f"{self.name} answered {status.decode(errors='replace')[:100]!r} and opened no tunnel; "
            "a proxy in front of it must pass on the header Upgrade",
            "unavailable",
        )

    def connection_error(self, cause: Exception) -> OutsealError:
        return OutsealError(f"the connection to {self.name} failed: {cause}", "unavailable")

    def call(
        self,
        method: str,
        target: str,
        body: Body | Json = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        with self.request(method, target, data, headers) as response:
            try:
                answer: Json = json.load(response)
            except CONNECTION_ERRORS as cause:
                raise self.connection_error(cause) from cause
            except ValueError as cause:
                raise OutsealError(f"{self.name} is not Outseal", "unavailable") from cause
        return answer

    def get(self, target: str, **query: QueryValue) -> Json:
        return self.call("GET", with_query(target, query))

    def fetch(self, target: str, **query: QueryValue) -> bytes:
        with self.request("GET", with_query(target, query)) as response:
            try:
                return response.read()
            except CONNECTION_ERRORS as cause:
                raise self.connection_error(cause) from cause

    def pages(self, target: str, **query: QueryValue) -> Iterator[Json]:
        cursors = set()
        while True:
            page = self.get(target, **{"limit": 1000, **query})
            yield from page["items"]
            if page["next"] is None:
                return
            if page["next"] in cursors:
                raise error_of("damaged", f"{self.name} gives a listing that does not end")
            cursors.add(page["next"])
            query["cursor"] = page["next"]
            # The channel may move between two pages.
            if "id" in page and target.startswith("/v1/runs/"):
                target = f"/v1/runs/{page['id']}/{target.rpartition('/')[2]}"

    def copy(
        self, target: str, to: IO[bytes], signed: str | None = None, size: int | None = None
    ) -> None:
        """Downloads into `to`, and raises afterwards if the bytes were truncated or changed.

        `signed` and `size` come from a receipt. Without them, the broker's ETag is the digest.
        """
        digest, copied = hashlib.sha256(), 0
        with self.request("GET", target) as response:
            while size is None or copied <= size:
                try:
                    block = response.read(BLOCK)
                except CONNECTION_ERRORS as cause:
                    raise self.connection_error(cause) from cause
                if not block:
                    break
                digest.update(block)
                to.write(block)
                copied += len(block)
        if f"sha256:{digest.hexdigest()}" not in (signed or response.headers.get("ETag", "")):
            raise error_of("damaged", "a download was cut or changed; try again, and then verify")

    def command(self, name: str, *words: str, about: Sequence[str] = ("/v1/key",)) -> bytes:
        """Runs the program on the same store, and returns its stdout.

        The exit code distinguishes only damage from other errors. So after another error, the
        routes in `about` are requested, which raises an exception of the right kind.
        """
        done = subprocess.run(
            [find_program(), name, *self._store_flags(), *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={
                **os.environ,
                "OUTSEAL_TOKEN": self._token or "",
                "OUTSEAL_URL": "",
                "OUTSEAL_KEY": "",
            },
        )
        if done.returncode == 0:
            for line in done.stderr.splitlines():
                log.warning("%s", error_message(line))
            return done.stdout
        if done.returncode == 1 and name == "apply":
            raise _failure_to_apply(done)
        if done.returncode == 1:
            raise error_of("damaged", error_message(done.stderr))
        for target in about:
            self.get(target)
        raise error_of("invalid", error_message(done.stderr))


class PrivateTransport(Transport):
    """Talks to a private broker.

    A store that the user `named` is created only by a write, since the name may be mistyped.
    """

    def __init__(self, store: str, named: bool, engine: str | None, runtime: str | None) -> None:
        self._folder, self._named = store, named
        self._store = f"--store={store}"
        chosen = {"engine": engine, "runtime": runtime}
        flags = [f"--{flag}={value}" for flag, value in chosen.items() if value]
        self._broker = PrivateBroker([self._store, *flags])

    def _lacks_store(self) -> bool:
        try:
            os.stat(os.path.join(self._folder, "store.db"))
        except OSError as error:
            return isinstance(error, FileNotFoundError)  # The broker reports other errors.
        return False

    @contextlib.contextmanager
    def _reporting_a_new_store(self) -> Iterator[None]:
        lacked = self._lacks_store()
        try:
            yield
        finally:
            if lacked and not self._lacks_store():
                log.warning("made a new store, with a new signing key, in %s", self._folder)

    def open(self) -> None:
        find_program()
        if not (self._named and self._lacks_store()):
            super().open()

    def close(self) -> None:
        self._broker.stop()

    def request(
        self, method: str, target: str, body: Body = None, headers: Mapping[str, str] | None = None
    ) -> http.client.HTTPResponse:
        if method == "GET" and self._named and self._lacks_store():
            find_program()
            advice = "correct the path, or run or write something to make one"
            raise error_of("not_found", f"there is no store in {self._folder}; {advice}")
        return super().request(method, target, body, headers)

    def command(self, name: str, *words: str, about: Sequence[str] = ("/v1/key",)) -> bytes:
        with self._reporting_a_new_store():
            return super().command(name, *words, about=about)

    def _connection(self) -> tuple[http.client.HTTPConnection, str]:
        with self._reporting_a_new_store():
            return _UnixConnection(self._broker.path()), ""

    def _store_flags(self) -> list[str]:
        return [self._store]


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _canonical(url: SplitResult) -> str:
    """Returns the URL as the program writes it, so that both find the same pinned key."""
    host = (url.hostname or "").removesuffix(".")
    if ":" in host:
        address = ipaddress.IPv6Address(host)
        host = str(address.ipv4_mapped or f"[{address}]")
    port = "" if url.port in (None, 443 if url.scheme == "https" else 80) else f":{url.port}"
    return f"{url.scheme}://{host}{port}{quote(url.path.removesuffix('/'), string.punctuation)}"


class ServerTransport(Transport):
    def __init__(self, url: str, token: str | None, key: str | None, insecure_http: bool) -> None:
        self._url = urlsplit(url.strip())
        if self._url.scheme != "unix" and (
            self._url.scheme not in ("http", "https")
            or not self._url.hostname
            or re.search(r"[@?#\s]", url.strip())
        ):
            raise ValueError(
                "a server's URL is http://HOST:PORT, https://HOST or unix:PATH, with no user and "
                "no query; give a token as token=, and a store's folder as store="
            )
        self._insecure_http = insecure_http
        if self._url.scheme == "http" and not (
            insecure_http or _is_loopback(self._url.hostname or "")
        ):
            raise InsecureUrl(
                f"{url.strip()} would carry the token, secrets and files across the network in "
                "the clear; use https://, or give insecure_http=True (--insecure-http) if "
                "that network is trusted",
                "invalid",
            )
        self._token = (token or "").strip("\ufeff \t\r\n") or None
        if self._token and not re.fullmatch(r"[!-~]+", self._token):
            raise ValueError("that is no token; give just what 'outseal token create' printed")
        self.key = key
        self._tls = None
        # As in the program, CURL_CA_BUNDLE comes before SSL_CERT_FILE.
        if self._url.scheme == "https":
            self._tls = ssl.create_default_context(cafile=os.environ.get("CURL_CA_BUNDLE") or None)
        self.name = url.strip()
        self._socket = re.sub("^//(?=/)", "", self.name[len("unix:") :])
        is_socket = self._url.scheme == "unix"
        self.identity = os.path.realpath(self._socket) if is_socket else _canonical(self._url)

    def _connection(self) -> tuple[http.client.HTTPConnection, str]:
        if self._url.scheme == "unix":
            return _UnixConnection(self._socket), ""
        host, prefix = self._url.netloc, self._url.path.rstrip("/")
        if self._tls:
            return http.client.HTTPSConnection(
                host, timeout=CONNECT_SECONDS, context=self._tls, blocksize=BLOCK
            ), prefix
        is_localhost = self._url.hostname == "localhost"
        plain = _LocalhostConnection if is_localhost else http.client.HTTPConnection
        return plain(host, timeout=CONNECT_SECONDS, blocksize=BLOCK), prefix

    def _store_flags(self) -> list[str]:
        key = [f"--key={self.key}"] if self.key else []
        return [
            f"--remote={self.name}",
            *key,
            *(["--insecure-http"] if self._insecure_http else []),
        ]
