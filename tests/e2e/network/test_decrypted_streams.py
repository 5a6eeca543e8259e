"""Tests how requests and responses are framed and streamed for a host that the proxy decrypts."""

import hashlib
import re
import threading

import pytest

from decrypted_hosts import READ, SECRET, TLS_CLIENT, VALUE, answers, request, statuses
from harness import DEADLINE, LONG, MIB, Box, helpers
from live_session import sessions_of
from network_namespace import IsolatedNetwork, Site

CURL = 'curl -sS -H "X-Key: $TOKEN"'
LARGE = (1024 if LONG else 96) * MIB
each_grant = pytest.mark.parametrize("flags", [READ, SECRET], ids=["read", "secret"])


@pytest.fixture(autouse=True)
def token(solo: Box) -> None:
    solo.env["TOKEN"] = VALUE


def test_malformed_and_smuggled_requests_are_refused_and_logged(
    solo: Box, network: IsolatedNetwork
) -> None:
    site = network.site({"*": b""})
    hidden = b"0\r\n\r\n" + request("DELETE /hidden")
    requests = [
        request("POST /", "Transfer-Encoding: chunked", body=hidden),
        request("POST /", "Content-Length: 0", body=hidden),
        request("POST /", "Content-Length: +5") + hidden,
        request("POST /", "Transfer-Encoding: gzip, chunked") + hidden,
        request("POST /", "Transfer-Encoding : chunked") + hidden,
        request("GET /", "X: a", " Transfer-Encoding: chunked") + hidden,
        request("GET /", "X: a\rHost: other.test"),
        request("GET /", "X: a\0b"),
        request("GET / /"),
        request("GET other.test/"),
        request("GET /", "X: " + "a" * 40000),
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    ]
    assert statuses(answers(solo, requests, *SECRET)) == [400] * len(requests)
    lines = solo.connections()
    assert [(it["allowed"], it["host"]) for it in lines] == [(False, "files.test")] * len(requests)
    assert all(line["reason"] for line in lines) and site.connections == 0


def test_each_request_on_a_connection_is_judged(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b""})
    (reply,) = answers(solo, [b"GET /a HTTP/1.1\r\n\r\n" * 2 + request("DELETE /a")], *READ)
    assert re.findall(r"HTTP/1.1 (\d+)", reply) == ["200", "200", "403"]
    assert [it.method for it in site.requests] == ["GET"] * 2


@each_grant
def test_one_connection_serves_many_requests(
    solo: Box, network: IsolatedNetwork, flags: list[str]
) -> None:
    site = network.site({"/2": lambda it: it.answer(204), "*": b"x"})
    run = solo.sh(f"{CURL} -w %{{num_connects}} https://files.test/[1-4]", *flags)
    assert (run["stdout"], site.connections) == ("x10x0x0", 1)


def test_a_client_that_waits_for_100_continue_gets_it(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b""})
    source = rf"""{TLS_CLIENT}
peer = connect()
bodies = {{"Content-Length: 2": "ab", "Transfer-Encoding: chunked": "2\r\ncd\r\n0\r\n\r\n"}}
for framing, body in bodies.items():
    peer.sendall(f"PUT / HTTP/1.1\r\nExpect: 100-continue\r\n{{framing}}\r\n\r\n".encode())
    print(status(peer))
    peer.sendall(body.encode())
    print(status(peer))
    assert peer.recv(5) == b"0\r\n\r\n"
"""
    assert statuses(solo.py(source, *SECRET)["stdout"].splitlines()) == [100, 200] * 2
    assert [it.body for it in site.requests] == [b"ab", b"cd"]


@each_grant
def test_a_stream_arrives_as_it_is_produced(
    solo: Box, network: IsolatedNetwork, flags: list[str]
) -> None:
    printed = threading.Semaphore(0)

    def stream(site: Site) -> None:
        site.send_response(200)
        site.send_header("Transfer-Encoding", "chunked")
        site.end_headers()
        for number in range(3):
            site.wfile.write(b"8\r\ndata: %d\n\r\n" % number)
            assert printed.acquire(timeout=DEADLINE)
        site.wfile.write(b"0\r\n\r\n")

    network.site({"*": stream})
    process = solo.start("run", *flags, "sh", "-c", f"{CURL} -N https://files.test")
    for number in range(3):
        assert process.stdout.readline() == b"data: %d\n" % number
        printed.release()
    assert process.wait(DEADLINE) == 0


@pytest.mark.unsanitized
def test_large_bodies_take_little_memory(solo: Box, network: IsolatedNetwork) -> None:
    block = hashlib.shake_128(b"block").digest(MIB)

    def repeat_blocks(site: Site) -> None:
        site.answer(200, Content_Length=LARGE)
        for _ in range(LARGE // MIB):
            site.wfile.write(block)

    site = network.site({"/down": repeat_blocks, "/up": b""})
    expected = hashlib.sha256()
    for _ in range(LARGE // MIB):
        expected.update(block)
    script = f"""{CURL} https://files.test/down | sha256sum
    truncate -s {LARGE} /tmp/zeros; {CURL} -T /tmp/zeros https://files.test/up"""
    with sessions_of(solo) as start:
        run = start(*SECRET, "--timeout=300").sh(script)
        (status,) = [(helper / "status").read_text() for helper in helpers()]
    assert run["stdout"].split()[0] == expected.hexdigest()
    assert site.requests[1].body == bytes(LARGE)
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 < 32 * MIB


def test_a_request_is_logged_before_its_response_ends(solo: Box, network: IsolatedNetwork) -> None:
    network.site({"*": b"x"})
    source = rf"""{TLS_CLIENT}
peer = connect()
peer.sendall(b"GET / HTTP/1.1\r\n\r\n")
status(peer), peer.recv(1), os._exit(0)
"""
    with sessions_of(solo) as start:
        start(*READ).py(source)
        (line,) = solo.connections()
    assert line["sha256"] == hashlib.sha256(b"x").hexdigest() and "still_open" not in line


@each_grant
def test_a_response_that_is_cut_short_looks_so(
    solo: Box, network: IsolatedNetwork, flags: list[str]
) -> None:
    def break_off(site: Site) -> None:
        framing = (
            {"Transfer_Encoding": "chunked"} if "chunk" in site.path else {"Content_Length": 9}
        )
        site.answer(200, b"3\r\nab\n\r\n", **framing)
        site.close_connection = True

    network.site({"*": break_off})
    source = rf"""{TLS_CLIENT}
import http.client, urllib.request
for path in "length", "chunks":
    try:
        urllib.request.urlopen(f"https://files.test/{{path}}", context=context).read()
    except http.client.IncompleteRead:
        print("short")
# With HTTP/1.0, only the way in which TLS ends can tell.
context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
try:
    ask(b"GET /chunks HTTP/1.0\r\n\r\n")
except ssl.SSLError:
    print("short")
"""
    assert solo.py(source, *flags)["stdout"] == "short\n" * 3
    assert [("sha256" in it, "reason" in it) for it in solo.connections()] == [(False, True)] * 3


@each_grant
def test_a_response_may_end_with_its_connection(
    solo: Box, network: IsolatedNetwork, flags: list[str]
) -> None:
    def without_length(site: Site) -> None:
        site.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nwhole")
        site.close_connection = True

    network.site({"*": without_length})
    assert solo.sh(f"{CURL} https://files.test", *flags)["stdout"] == "whole"
