"""Measures how much one broker can take. The figures are printed for the manual, not asserted."""

import contextlib
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from fake_worker import FakeWorker, encode_outcome, file, node, pack, sum_of
from harness import MIB

LARGE = 1024


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def measured(pid):
    took = SimpleNamespace(wall=time.monotonic(), cpu=cpu_seconds(pid))
    yield took
    took.wall, took.cpu = time.monotonic() - took.wall, cpu_seconds(pid) - took.cpu


def tell_rate(what, count, took):
    print(
        f"\n{what}: {count / took.wall:.1f} a second, {took.cpu / count * 1000:.1f} ms of CPU each"
    )


def test_with_real_pods(broker):
    def step(script, channel=None):
        began = time.monotonic()
        run = broker.sh(script, channel=channel)
        assert run["exit_code"] == 0, run
        return time.monotonic() - began

    print(f"\nan empty step: {statistics.median(step('true') for _ in range(21)):.2f} s")
    with measured(broker.pid) as took, ThreadPoolExecutor(32) as pool:
        list(pool.map(step, ["echo >f"] * 200))
    tell_rate("runs", 200, took)
    with measured(broker.pid) as took:
        step(f"head -c {LARGE * MIB} /dev/urandom >large", "large")
    tell_rate("MiB made and sent back", LARGE, took)
    with measured(broker.pid) as took:
        step("test -s large", "large")
    tell_rate("MiB sent to a pod", LARGE, took)


@pytest.fixture
def alone(api, serve, certificates):
    both = certificates / "server.pem"
    broker = serve(*api.flags, f"--tls-cert={both}", f"--tls-key={both}")
    broker.ca = certificates / "ca.pem"
    return broker


def test_with_no_pods_to_wait_for(api, alone):
    def begin(channel=None):
        alone.submit("true", channel=channel)
        worker = FakeWorker(alone.url, api.next_variables(), alone.ca)
        worker.claim()
        return worker

    def step(number):
        worker, made = begin(), b"%d" % number
        worker.call("GET", "files")
        worker.update(1, made)
        worker.deliver(encode_outcome(node(file("f", made))), node(file("f", made)), made)
        assert alone.finish(worker.id)["exit_code"] == 0

    with measured(alone.process.pid) as took, ThreadPoolExecutor(16) as pool:
        list(pool.map(step, range(1000)))
    tell_rate("runs", 1000, took)

    large = os.urandom(LARGE * MIB)
    state = node(file("large", large))
    result, worker = pack(encode_outcome(state), state, large), begin("large")
    with measured(alone.process.pid) as took:
        worker.call("POST", f"result/{sum_of(encode_outcome(state)).hex()}", result)
        assert alone.finish(worker.id)["exit_code"] == 0
    tell_rate("MiB taken back", LARGE, took)
    worker = begin("large")
    with measured(alone.process.pid) as took:
        assert len(worker.call("GET", "files").data) > LARGE * MIB
    tell_rate("MiB sent", LARGE, took)
    worker.deliver(encode_outcome(state))
    print(f"peak memory: {alone.peak_memory() // MIB} MiB")
