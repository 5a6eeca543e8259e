#!/usr/bin/env python3
"""Starts a server, keeps it under load, kills it, and checks that nothing was lost.

Each client has a channel, and appends one line to a file in each run. Half of the clients wait for
their runs, and the others take a 202 and then ask for the result. There are more clients than
places in the queue.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import re
import statistics
import subprocess
import tempfile
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MOST_GROWTH = 1.15  # from the second quarter of the runs to the last
MOST_SECONDS_A_RUN = 0.5


def check(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"load: {what}")


class Server:
    def __init__(self, program: Path, folder: Path, queue: int) -> None:
        self.command = [str(program), "--store", str(folder / "store")]
        self.token = self.ask("token", "create", "load")["token"]
        self.log = folder / "log"
        self.queue = queue

    def ask(self, *words: str) -> Any:
        return json.loads(subprocess.check_output([*self.command, *words, "--json"]))

    def start(self) -> None:
        with self.log.open("w") as log:
            flags = ["serve", "--listen=127.0.0.1:0", f"--queue={self.queue}"]
            self.process = subprocess.Popen([*self.command, *flags], stderr=log)
        while not (found := re.search(r"listening on http://(\S+)", self.log.read_text())):
            check(self.process.poll() is None, self.log.read_text())
            time.sleep(0.01)
        self.address = found[1]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def resident_mib(self) -> float:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


@dataclass
class Client:
    server: Server
    number: int
    acknowledged: list[str] = field(default_factory=list)
    results: dict[int, dict[str, Any]] = field(default_factory=dict)
    pending: int | None = None  # the run that has no result yet
    turned_away: int = 0

    def call(self, method: str, target: str, body: str | None = None) -> Any:
        headers = {
            "Authorization": f"Bearer {self.server.token}",
            "Idempotency-Key": str(self.pending),
        }
        while True:
            self.connection.request(method, target, body, headers)
            response = self.connection.getresponse()
            answer = json.load(response)
            if response.status != 429:
                check(response.status in (200, 202), f"{method} {target}: {answer}")
                return answer
            self.turned_away += 1
            time.sleep(int(response.headers["Retry-After"]))

    def run(self, number: int) -> None:
        self.pending = number
        waits = self.number % 2 == 0
        argv = ["sh", "-c", f"echo {number} | tee -a lines"]
        run_request = {"argv": argv, "channel": f"c{self.number}", "wait": waits}
        run = self.call("POST", "/v1/runs", json.dumps(run_request))
        self.acknowledged.append(run["id"])
        if not waits:
            run = self.call("GET", f"/v1/runs/{run['id']}?wait=true")
        self.results[number] = {key: run[key] for key in ("id", "entry", "status", "stdout")}
        self.pending = None

    def work(self, numbers: "itertools.count[int]", end: int, stop: threading.Event) -> None:
        self.connection = http.client.HTTPConnection(self.server.address, timeout=300)
        with contextlib.closing(self.connection):
            if self.pending is not None:
                self.run(self.pending)
            while not stop.is_set() and (number := next(numbers)) < end:
                self.run(number)


class Load:
    def __init__(self, server: Server, clients: int) -> None:
        self.server = server
        self.clients = [Client(server, number) for number in range(clients)]
        self.pool = ThreadPoolExecutor(clients)
        self.stop = threading.Event()

    def done(self) -> int:
        return sum(len(client.results) for client in self.clients)

    def begin(self, start: int, end: int) -> list[Future[None]]:
        numbers = itertools.count(start)
        return [self.pool.submit(client.work, numbers, end, self.stop) for client in self.clients]

    def watch(self, work: list[Future[None]], until: int) -> list[tuple[int, float, int]]:
        samples = []
        deadline = time.monotonic() + 60 + (until - self.done()) * MOST_SECONDS_A_RUN
        while self.done() < until:
            check(time.monotonic() < deadline, "the runs take too long")
            for ended in wait(work, 0.1, FIRST_EXCEPTION).done:
                ended.result()
            samples.append((self.done(), self.server.resident_mib(), self.server.descriptors()))
        return samples

    def hold(self, runs: int) -> None:
        began = time.monotonic()
        work = self.begin(0, runs)
        samples = self.watch(work, runs)
        wait(work)
        seconds, refusals = time.monotonic() - began, sum(c.turned_away for c in self.clients)
        print(f"{runs} runs in {seconds:.0f} s, {runs / seconds:.1f} a second; {refusals} 429s")
        for client in self.clients:
            for number, run in client.results.items():
                check((run["status"], run["stdout"]) == ("exited", f"{number}\n"), f"wrong: {run}")
        for column, name in (1, "MiB resident"), (2, "descriptors"):
            quarters = [
                statistics.median(s[column] for s in samples if s[0] * 4 // runs == quarter)
                for quarter in range(4)
            ]
            print(f"{name}, median of each quarter:", *(f"{value:.1f}" for value in quarters))
            check(quarters[3] <= quarters[1] * MOST_GROWTH, f"{name} grew")

    def crash(self, start: int, runs: int) -> None:
        work = self.begin(start, start + runs)
        self.watch(work, start + runs // 2)
        self.server.kill()
        for each in work:
            with contextlib.suppress(OSError, http.client.HTTPException):
                each.result()
        self.server.start()
        logged = {entry["id"]: entry for entry in self.server.ask("log")}
        acknowledged = [run for client in self.clients for run in client.acknowledged]
        check(logged.keys() >= set(acknowledged), "an acknowledged run was lost")
        cut = sum(entry["status"] == "interrupted" for entry in logged.values())
        print(f"kill -9: all {len(acknowledged)} acknowledged runs are there; {cut} interrupted")
        for each in self.begin(0, 0):  # each client repeats the request that it had in hand
            each.result()

    def audit(self) -> None:
        log = self.server.ask("log")
        told = [run for client in self.clients for run in client.results.values()]
        check(
            sorted(entry["entry"] for entry in log) == sorted(run["entry"] for run in told),
            "the log is not just what the clients were told",
        )
        for client in filter(lambda client: client.results, self.clients):
            ran = [n for n, run in client.results.items() if run["status"] == "exited"]
            lines = subprocess.check_output(
                [*self.server.command, "cat", f"c{client.number}:lines"]
            )
            check(list(map(int, lines.split())) == ran, "a run was lost, or ran twice")
        heads = [channel["name"] for channel in self.server.ask("channels")]
        heads += [entry["id"] for entry in log if not entry["advanced"]]
        check(all(self.server.ask("verify", head)["ok"] for head in heads), "the store is damaged")
        print(f"all {len(log)} entries verify, and none ran twice")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/outseal")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--runs", type=int, default=10_000, help="before any kill")
    options = parser.parse_args()
    check(options.program.exists(), f"there is no {options.program}; scripts/demo builds it")
    check(options.runs >= 8 * options.clients > 0, "give at least eight runs for each client")
    with tempfile.TemporaryDirectory(prefix="outseal-load-", dir="/var/tmp") as folder:
        server = Server(options.program, Path(folder), queue=options.clients * 3 // 4)
        server.start()
        load = Load(server, options.clients)
        try:
            load.hold(options.runs)
            load.crash(options.runs, options.clients * 8)
            load.audit()
            server.process.terminate()
            check(server.process.wait(60) == 0, "the server did not end cleanly")
        finally:
            load.stop.set()
            server.kill()


if __name__ == "__main__":
    main()
