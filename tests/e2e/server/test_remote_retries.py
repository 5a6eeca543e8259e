"""Tests a `--remote put` whose connection breaks while the server has its request."""

import select
import socket
import subprocess
import threading
from urllib.parse import urlsplit

import pytest

from harness import wait_for

GATEWAY_TIMEOUT = b"HTTP/1.1 504 Gateway Timeout\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Relay:
    """Passes connections on. Once `cut` is set, it ends the first one that has sent a put."""

    def __init__(self, network, server, last_words):
        self.port, self.last_words = urlsplit(server.url).port, last_words
        self.puts = 0
        self.cut = threading.Event()
        self.url = f"http://127.0.0.1:{network.listen(self.serve, '127.0.0.1').port}"

    def serve(self, near):
        doomed = False
        with socket.create_connection(("127.0.0.1", self.port)) as far:
            while not (doomed and self.cut.is_set()):
                for source in select.select([near, far], [], [], 0.02)[0]:
                    if not (data := source.recv(65536)):
                        return
                    (far if source is near else near).sendall(data)
                    if source is near and b"the-upload" in data:
                        self.puts += 1
                        doomed = self.puts == 1
            near.sendall(self.last_words)


@pytest.fixture
def busy(network, serve, solo):
    """A server whose channel `c` has a run under way, and a file to put there."""
    server = serve()
    solo.host("printf the-%s upload >f")
    solo.env["OUTSEAL_TOKEN"] = server.token
    server.held = server.start("echo started; sleep 60")
    yield server
    server.post(f"/v1/runs/{server.held}/cancel", status=None)


@pytest.mark.parametrize("last_words", [b"", GATEWAY_TIMEOUT], ids=["hang-up", "504 from a proxy"])
def test_the_retry_waits_for_the_channel_and_reports_the_entry(network, busy, solo, last_words):
    relay = Relay(network, busy, last_words)
    put = solo.start("--remote", relay.url, "put", "--json", "c", "f")
    wait_for(lambda: relay.puts == 1)
    relay.cut.set()
    wait_for(lambda: relay.puts == 2 or put.poll() is not None)
    with pytest.raises(subprocess.TimeoutExpired):  # a refusal would come at once
        put.wait(0.5)
    busy.post(f"/v1/runs/{busy.held}/cancel")
    out, err = put.communicate(timeout=30)
    assert put.returncode == 0, err
    log = solo.json("log", "c")
    assert [entry["kind"] for entry in log] == ["put", "run"]
    assert log[0]["id"].encode() in out and solo.out("cat", "c:f") == b"the-upload"


def test_a_put_whose_fate_is_unknown_says_so(network, solo):
    statuses = [504, 401]
    site = network.local_site({"*": lambda request: request.answer(statuses.pop(0))})
    solo.call("run", "true")
    (solo.home / "key.pem").write_bytes(solo.out("key", "show"))
    words = "--remote", site.url, "--key=key.pem", "put", "c", "key.pem"
    solo.refused(*words, code=2, says="may have been carried out")
