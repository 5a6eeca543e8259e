"""Tests bytes that are still on their way to a granted host when the command exits."""

import queue
import threading
import time

from harness import MIB
from proxy_client import RAW

GRANT = "--allow-host=files.test:9000"


def test_a_server_gets_all_that_the_command_wrote_before_it_exited(solo, network):
    totals = queue.Queue()

    def read_slowly(peer):
        total = 0
        while data := peer.recv(65536):
            total += len(data)
            time.sleep(0.001)  # so that every buffer on the way is full when the command exits
        totals.put(total)

    network.listen(read_slowly, port=9000)
    solo.py(f'{RAW}\ntunnel("files.test:9000").sendall(b"x" * {24 * MIB})', GRANT)
    assert totals.get(timeout=30) == 24 * MIB
    (line,) = solo.connections()
    assert line["sent"] == 24 * MIB and "reason" not in line


def test_a_server_that_stops_reading_is_given_up_on_and_the_log_says_so(solo, network):
    finished = threading.Event()
    network.listen(lambda _: finished.wait(60), port=9000)
    source = """
peer = tunnel("files.test:9000")
peer.settimeout(0.5)
try:
    peer.sendall(b"x" * (64 << 20))
except TimeoutError:
    pass
"""
    try:
        assert solo.py(RAW + source, GRANT, "--timeout=30")["status"] == "exited"
    finally:
        finished.set()
    assert "before the server took all" in solo.connections()[0]["reason"]
