"""Defines the workload `http`, with a server on the loopback and lightweight clients."""

import contextlib
import json
import re
import secrets
import socket
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat

from bench import bwrap
from bench.context import Context, Store
from bench.hardware import cores
from bench.report import Row
from bench.timing import Contender, Failure, check, output, take_turns

CLIENTS = 8
MOST_RUNS_A_BURST = 100_000


@dataclass(frozen=True)
class Server:
    port: int
    token: str
    token_name: str

    def request(self, channel: str, *argv: str, **more: object) -> bytes:
        body = json.dumps({"argv": argv, "channel": channel, **more})
        return (
            f"POST /v1/runs HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\n"
            f"Authorization: Bearer {self.token}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}"
        ).encode()

    def drive(self, clients: Sequence[Iterable[bytes]], seconds: float) -> tuple[int, float]:
        """Sends requests until they or the time run out. Returns the count and the duration."""
        stop = threading.Event()
        with ThreadPoolExecutor(len(clients)) as pool:
            began = time.perf_counter()
            try:
                work = [pool.submit(self._send, each, began + seconds, stop) for each in clients]
                answers = [answer for each in work for answer in each.result()]
            finally:
                stop.set()
            taken = time.perf_counter() - began
        for run in map(json.loads, answers):
            check((run["status"], run["exit_code"]) == ("exited", 0), f"a run failed: {run}")
        return len(answers), taken

    def _send(self, requests: Iterable[bytes], end: float, stop: threading.Event) -> list[bytes]:
        answers = []
        with socket.create_connection(("127.0.0.1", self.port), 60) as line:
            reader = line.makefile("rb")
            for request in requests:
                line.sendall(request)
                status, length = reader.readline(), 0
                while header := reader.readline().strip().lower():
                    if header.startswith(b"content-length:"):
                        length = int(header.partition(b":")[2])
                answers.append(reader.read(length))
                if not status.startswith(b"HTTP/1.1 200"):
                    raise Failure(f"the server answered {status!r}: {answers[-1]!r}")
                if stop.is_set() or time.perf_counter() > end:
                    break
        return answers


@contextlib.contextmanager
def serving(context: Context, store: Store) -> Iterator[Server]:
    name, log = f"bench-{secrets.token_hex(4)}", context.new_path("log")
    token = store.ask("token", "create", name)["token"]
    with log.open("w") as stream:
        argv = store.command("serve", "--listen=127.0.0.1:0")
        process = subprocess.Popen(argv, stderr=stream, start_new_session=True)
    try:
        deadline = time.monotonic() + 60
        while not (found := re.search(r"listening on http://[\d.]+:(\d+)\s", log.read_text())):
            starting = process.poll() is None and time.monotonic() < deadline
            check(starting, f"the server did not start: {log.read_text()}")
            time.sleep(0.01)
        yield Server(int(found[1]), token, name)
    finally:
        process.terminate()
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        output(*store.command("token", "revoke", name))


def http(context: Context) -> Iterator[Row]:
    store, seconds = context.new_store(), context.scale.burst_seconds
    channels = [f"c{number}" for number in range(CLIENTS)]
    with serving(context, store) as server:
        requests = [server.request(channel, "true") for channel in channels]
        answered, _ = server.drive([[request] for request in requests], 60)

        def burst() -> float:
            nonlocal answered
            clients = [repeat(request, MOST_RUNS_A_BURST) for request in requests]
            runs, taken = server.drive(clients, seconds)
            answered += runs
            return runs / taken

        def bare(loops: int, slow: bool) -> Contender:
            name = f"bare bwrap in {loops} loops"
            return Contender(
                name, lambda: bwrap.rate(loops, seconds, context.new_path("stop")), slow
            )

        contenders = [Contender("outseal", burst), bare(cores(), slow=False)]
        if cores() < CLIENTS:  # a start spends some time waiting, so more loops may get more done
            contenders.append(bare(CLIENTS, slow=True))
        figures = take_turns(contenders, context.scale.bursts, context.slow_peers)
    check(store.entries() == answered, "the log is not just the runs that were answered")
    for channel in channels:
        store.verify(channel)
    yield Row(f"sustained runs over HTTP, {CLIENTS} clients", "runs/s", figures, 0.5, "at least")
