"""Tests `--allow-host`: the proxy, its address rules and its checks of TLS."""

import os
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from harness import helpers, need_tools, wait_for
from network_namespace import OUTSIDE, OUTSIDE_V6, echo
from proxy_client import RAW


def recorder(received):
    def serve(peer):
        while data := peer.recv(65536):
            received.append(data)
            peer.sendall(b"seen")

    return serve


def test_a_grant_opens_one_port_of_one_host(box, network):
    a, b = (network.local_site({"/": name}) for name in (b"A", b"B"))
    script = f"curl -s {a.url}; curl -sp {a.url}; echo; curl -s {b.url}; curl -sp {b.url} || true"
    run = box.sh(script, "--allow-host", a.host)
    needs = f"--allow-host {b.host}"
    assert run["stdout"] == f"AA\noutseal: {b.host} is not granted; it needs {needs}\n"
    assert (a.connections, b.connections) == (2, 0)
    assert run["grants"] == [{"kind": "host", "host": "127.0.0.1", "port": a.port}]
    assert [run["network"][key] for key in ("allowed", "denied", "missing")] == [2, 2, [needs]]
    summary = box.call("run", "--allow-host", a.host, "curl", "-s", b.url).stderr.decode()
    assert f"1 denied (needs {needs})" in summary

    assert box.sh(f"curl -s {a.url}", code=7)["network"] is None
    assert a.connections == 2


def test_the_codes_own_servers_are_not_proxied(solo, network):
    script = "python3 -m http.server 8000 & curl -s --retry 5 --retry-connrefused localhost:8000"
    run = solo.sh(script, "--allow-host", "files.test")
    assert "Directory listing" in run["stdout"] and run["network"]["denied"] == 0


def test_names_are_matched_whole_and_in_any_case(solo, network):
    network.site({"/": b"ok"})
    network.site({"/": b"ok"}, OUTSIDE_V6)
    good = ["files.test", "FILES.test.", "a.cdn.test", "six.test"]
    bad = [
        "cdn.test",
        "acdn.test",
        "files.test.other.test",
        "other.test",
        "files.test:444",
        OUTSIDE,
    ]
    script = "".join(f"curl -s https://{host}/ || printf no\n" for host in good + bad)
    grants = [f"--allow-host={host}" for host in ("Files.Test", "*.cdn.test", "six.test:443")]
    assert solo.sh(script, *grants, *network.trust)["stdout"] == "ok" * len(good) + "no" * len(bad)
    assert set(network.dns.asked) == {"files.test", "a.cdn.test", "six.test"}
    reached = [line["address"] for line in solo.connections() if line["allowed"]]
    assert sorted(reached) == [OUTSIDE_V6, OUTSIDE, OUTSIDE, OUTSIDE]


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "127.8.8.8", "::1", "::ffff:127.0.0.1", "0.0.0.0"]
)
def test_a_name_that_leads_inwards_is_refused(solo, network, address):
    servers = [network.listen(echo, at, 8443) for at in ("127.0.0.1", "127.8.8.8", "::1")]
    network.dns.names["inner.test"] = [address]
    script = "curl -sp inner.test:8443 || curl -s inner.test:8443"
    run = solo.sh(script, "--allow-host", "inner.test:8443")
    assert "is a loopback address; it needs --allow-host" in run["stdout"]
    assert [line["allowed"] for line in solo.connections()] == [False, False]
    assert [server.connections for server in servers] == [0, 0, 0]


def test_the_address_that_was_checked_is_the_one_connected_to(solo, network):
    outside, inside = network.site({"/": b"out "}), network.site({"/": b"in "}, "127.0.0.1")
    answers = iter([[OUTSIDE], ["127.0.0.1"], ["127.0.0.1", OUTSIDE]])
    network.dns.names["files.test"] = lambda: next(answers)
    script = "curl -s https://files.test/ || printf 'no '\n" * 3
    assert solo.sh(script, "--allow-host", "files.test", *network.trust)["stdout"] == "out no out "
    assert (outside.connections, inside.connections) == (2, 0)


def test_an_inward_name_needs_its_address_granted_or_pinned(solo, network):
    network.site({"/": b"ok"}, "127.0.0.1")
    fetch = ["curl -s https://inner.test/", "--allow-host", "inner.test", *network.trust]
    assert solo.sh(*fetch, code=56)["network"]["missing"] == ["--allow-host 127.0.0.1"]
    solo.sh(*fetch, "--allow-host", "127.0.0.1:444", code=56)
    assert solo.sh(*fetch, "--allow-host", "127.0.0.1")["stdout"] == "ok"
    del network.dns.names["inner.test"]
    pins = {"addresses": {"Inner.test": "127.0.0.1"}}
    solo.set_policy({"grants": {"hosts": ["*"]}} | pins)
    for host in "inner.test", "*.test":
        solo.refused("run", "--allow-host", host, "true", code=125, says="does not allow")
    solo.set_policy({"grants": {"hosts": ["inner.test"]}} | pins)
    assert solo.sh(*fetch)["stdout"] == "ok"


def test_only_the_plain_spellings_of_an_address_reach_it(solo, network):
    server = network.listen(echo, "127.0.0.1")
    odd = ["localhost", "127.1", "0x7f.0.0.1", "2130706433", "0177.0.0.1", "0", "[::1]", "[::]"]
    odd += ["127.0.0.1.", "127.0.0.1%00", "x@127.0.0.1", "[127.0.0.1]", "127.0.0.2", ""]
    source = f"""{RAW}
for host in {odd} + ["127.0.0.1", "[::ffff:7f00:1]"]:
    print(status(send(f"CONNECT {{host}}:{server.port} HTTP/1.1\\r\\n\\r\\n")).split()[1])
"""
    run = solo.py(source, "--allow-host", f"127.0.0.1:{server.port}")
    assert run["stdout"].split() == ["403"] * len(odd) + ["200"] * 2
    assert server.connections == 2


@pytest.mark.parametrize(
    "first, reason",
    [
        ('hello("other.test")', "names other.test, not files.test"),
        ('hello("files.test.other.test")', "names files.test.other.test"),
        ("hello(None)", "does not name files.test"),
        ('hello("files.test:443")', "does not name files.test"),
        ('cut(hello("other.test"))', "names other.test"),
        ('b"\\x15\\x03\\x01\\x00\\x02\\x01\\x00" + hello("other.test")', "malformed"),
        ('b"\\x16\\x03\\x01\\x40\\x00\\x01\\xff\\xff\\xff" * 9000', "malformed"),
        ('b"GET / HTTP/1.1\\r\\nHost: other.test\\r\\n\\r\\n"', "only TLS"),
        ('hello("FILES.test")', None),
        ('cut(hello("files.test"))', None),
    ],
)
def test_the_tls_name_must_be_the_granted_one(solo, network, first, reason):
    received = []
    network.listen(recorder(received), port=443)
    source = f"""{RAW}
def cut(whole):
    return b"".join(whole[:3] + b"\\0\\1" + bytes([byte]) for byte in whole[5:])
peer, first = tunnel("files.test:443"), {first}
for at in range(0, len(first), 700):
    peer.sendall(first[at : at + 700])
    time.sleep(0.002)
print(peer.recv(4))
"""
    run = solo.py(source, "--allow-host", "files.test", "--allow-host", "other.test")
    (line,) = solo.connections()
    if reason:
        assert (received, line["allowed"], line["sent"]) == ([], False, 0)
        assert reason in line["reason"] and run["stdout"] == "b'\\x15\\x03\\x03\\x00'\n"
    else:
        assert (run["stdout"], line["allowed"]) == ("b'seen'\n", True)


def test_a_tunnel_carries_other_protocols_exactly(box, network):
    def greet_then_count(peer):
        peer.sendall(b"hi")
        peer.sendall(b"%d" % sum(iter(lambda: len(peer.recv(65536)), 0)))

    counter, mirror = network.listen(greet_then_count), network.listen(echo)
    source = f"""{RAW}
import os, threading
peer = tunnel("files.test:{counter.port}")
print(peer.recv(2))
peer.sendall(b"x" * 3000000)
peer.shutdown(socket.SHUT_WR)
print(peer.makefile().read())
peer, data = tunnel("files.test:{mirror.port}"), b"x" + os.urandom(8 << 20)
threading.Thread(target=peer.sendall, args=[data]).start()
print(peer.makefile("rb").read(len(data)) == data)
"""
    run = box.py(source, *(f"--allow-host=files.test:{it.port}" for it in (counter, mirror)))
    assert run["stdout"] == "b'hi'\n3000000\nTrue\n"
    counted = {line["port"]: (line["sent"], line["received"]) for line in box.connections()}
    assert counted == {counter.port: (3000000, 9), mirror.port: ((8 << 20) + 1,) * 2}


def test_a_server_that_has_finished_speaking_still_hears(solo, network):
    heard = []

    def speak_then_count(peer):
        peer.sendall(b"hi")
        peer.shutdown(socket.SHUT_WR)
        heard.append(sum(iter(lambda: len(peer.recv(65536)), 0)))

    server = network.listen(speak_then_count)
    source = f"""{RAW}
with tunnel("files.test:{server.port}") as peer:
    print(peer.recv(9), peer.recv(9))
    peer.sendall(b"x" * 1000000)
"""
    assert solo.py(source, f"--allow-host=files.test:{server.port}")["stdout"] == "b'hi' b''\n"
    wait_for(lambda: heard)
    assert heard == [1000000]


def test_a_tunnel_that_breaks_says_so_in_the_log(solo, network):
    def reset(peer):
        peer.recv(1)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    server = network.listen(reset)
    source = rf"""{RAW}
for first in b"x", b"\x16\x03":
    peer = tunnel("files.test:{server.port}")
    peer.sendall(first)
    peer.shutdown(socket.SHUT_WR)
    peer.makefile("rb").read()
"""
    solo.py(source, f"--allow-host=files.test:{server.port}")
    reasons = [line["reason"] for line in solo.connections()]
    assert reasons == ["the server reset the connection", "its TLS hello is malformed"]


def test_a_request_that_changes_something_is_never_sent_twice(solo, network):
    def hang_up(site):
        site.close_connection = True

    site = network.site({"/a": b"", "/pay": hang_up}, tls=False)
    solo.sh("curl -s files.test/a --next -s -X POST files.test/pay", "--allow-host=files.test:80")
    assert [request.path for request in site.requests] == ["/a", "/pay"]


def test_each_plain_request_is_judged_and_written_anew(solo, network):
    site = network.site({"*": b"ok"}, tls=False)
    source = rf"""{RAW}
peer = send("POST http://files.test/a?b HTTP/1.1\r\nHost: other.test\r\nX-Mine: 1\r\nX-Empty:\r\n"
    "Proxy-Authorization: x\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1;x\r\nc\r\n0\r\n\r\n"
    "PUT http://files.test/ HTTP/1.1\r\nContent-Length: 2\r\n\r\nde\r\n"
    "GET http://other.test/ HTTP/1.1\r\nHost: files.test\r\n\r\n")
print(peer.makefile().read())
"""
    out = solo.py(source, "--allow-host", "files.test:80")["stdout"]
    assert [part[:3] for part in out.split("HTTP/1.1 ")[1:]] == ["200", "200", "403"]
    post, put = site.requests
    assert (post.path, post.body, put.method, put.body) == ("/a?b", b"abc", "PUT", b"de")
    assert {"Host": "files.test", "X-Mine": "1", "X-Empty": ""}.items() <= dict(
        post.headers
    ).items()
    assert "Proxy-Authorization" not in post.headers


def test_what_is_not_a_request_is_turned_away(solo, network):
    site = network.site({"*": b"ok"}, tls=False)
    start = b"GET http://files.test/ HTTP/1.1\r\n"
    heads = [
        b"\x16\x03\x01",
        b"\x05\x01\x00",
        b"GET / HTTP/1.1\r\nHost: files.test\r\n\r\n",
        b"GET file:///etc/passwd HTTP/1.1\r\n\r\n",
        b"GET http://files.test\\@other.test/ HTTP/1.1\r\n\r\n",
        start + b"A: b\rC: d\r\n\r\n",
        start + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
    ]
    source = f"{RAW}\nfor head in {heads} + [{start} + b'A: ' + b'x' * 99999]:\n"
    run = solo.py(source + "    print(status(send(head))[9:21])", "--allow-host", "files.test:80")
    assert run["stdout"] == "400 outseal:\n" * 8
    assert (site.connections, run["network"]["denied"]) == (0, 8)


def test_a_server_that_is_down_is_told_from_a_denial(solo, network):
    script = "curl -s files.test:81; curl -s nowhere.test:81"
    run = solo.sh(script, "--allow-host", "files.test:81", "--allow-host", "nowhere.test:81")
    down, unknown = run["stdout"].splitlines()
    assert "connect" in down and "resolve" in unknown
    assert [run["network"][key] for key in ("allowed", "failed", "denied")] == [2, 2, 0]
    summary = solo.call("run", "--allow-host=nowhere.test", "curl", "https://nowhere.test", code=56)
    assert b"1 failed (nowhere.test:443: Could not resolve" in summary.stderr


@pytest.fixture
def upstream(solo, network):
    """Starts tinyproxy, which wants a password and alone can look up other.test."""
    need_tools("tinyproxy")
    log, hosts, settings = (solo.home / name for name in ("proxy.log", "hosts", "proxy.conf"))
    hosts.write_text(f"{OUTSIDE} other.test files.test\n127.0.0.1 inner.test\n")
    settings.write_text(f'Port 8888\nListen 127.0.0.1\nBasicAuth me sesame\nLogFile "{log}"\n')
    del network.dns.names["other.test"]
    script = f"mount --bind {hosts} /etc/hosts; exec tinyproxy -d -c {settings}"
    with subprocess.Popen([*solo.setup, "sh", "-ec", script]) as process:
        wait_for(lambda: log.exists() and "Accepting connections" in log.read_text())
        yield lambda: [
            line.split("): ")[1].split(" HTTP/")[0]
            for line in log.read_text().splitlines()
            if "Request (" in line
        ]
        process.kill()


def test_an_upstream_proxy_is_honoured(solo, network, upstream):
    network.site({"/": b"tls "})
    network.site({"/": b"plain "}, tls=False)
    inner = network.site({"/": b"inner"}, "127.0.0.1")
    solo.env["HTTPS_PROXY"] = solo.env["http_proxy"] = "http://me:sesame@127.0.0.1:8888"
    solo.env["no_proxy"] = "example.test, .files.test"
    hosts = ["other.test", "other.test:80", "files.test", "inner.test"]
    run = solo.sh(
        "cat /inbox/f; curl -s https://other.test/ http://other.test/ https://files.test/\n"
        "curl -s $OUTSEAL_GATEWAY_G; curl -s https://inner.test/ 127.0.0.1:8888 -m5 || true",
        *(f"--allow-host={host}" for host in hosts),
        *["--gateway=g=https://other.test/", "-i", "f=https://other.test/", *network.trust],
    )
    assert run["stdout"] == "tls tls plain tls tls "
    tunnel = "CONNECT other.test:443"
    assert upstream() == [tunnel, tunnel, "GET http://other.test/", tunnel]
    assert {line["host"] for line in solo.connections() if line.get("proxied")} == {
        "other.test",
        "inner.test",
    }
    assert inner.connections == 0 and not solo.stores("sesame")


@pytest.mark.parametrize("proxy", ["http://me:wrong-word@127.0.0.1:8888", "x://me:wrong-word@[/"])
def test_an_upstream_proxys_refusal_is_explained_without_its_password(
    solo, network, upstream, proxy
):
    site = network.site({"/": b"x"})
    solo.env["https_proxy"] = proxy
    source = f'{RAW}\nprint(status(send("CONNECT files.test:443 HTTP/1.1\\r\\n\\r\\n")))'
    run = solo.py(source, "--allow-host", "files.test")
    assert " 502 " in run["stdout"] and "upstream proxy" in run["stdout"]
    assert site.connections == 0 and not solo.stores("wrong-word")


def test_behind_a_proxy_a_silent_resolver_costs_one_short_wait(solo, network, upstream):
    network.site({"/": b"x"}, tls=False)
    queries = []
    network.dns.RequestHandlerClass = lambda request, *_: queries.append(request[0])
    solo.env["http_proxy"] = "http://me:sesame@127.0.0.1:8888"
    assert solo.sh("curl -s other.test/?[1-9]", "--allow-host=other.test:80")["stdout"] == "x" * 9
    # One try is a query for each of the two address families.
    assert 0 < sum(b"\x05other\x04test\0" in query for query in queries) <= 2


def test_behind_a_proxy_one_name_with_no_answer_excuses_no_other(solo, network, upstream):
    inner = network.site({"/": b"x"}, "127.0.0.1", tls=False)
    answer = network.dns.RequestHandlerClass
    network.dns.RequestHandlerClass = lambda *it: b"other" in it[0][0] or answer(*it)
    solo.env["http_proxy"] = "http://me:sesame@127.0.0.1:8888"
    run = solo.sh("curl -s other.test inner.test", "--allow-host=*.test:80")
    assert "inner.test at 127.0.0.1 is a loopback" in run["stdout"] and inner.connections == 0


def test_the_helper_has_neither_the_store_nor_root_nor_the_environment(box, network):
    box.env["CANARY"] = "do-not-leak"
    process = box.start_sh("echo; sleep 60", "--allow-host", "files.test")
    (helper,) = helpers()
    opened = [os.readlink(fd) for fd in (helper / "fd").iterdir()]
    status = (helper / "status").read_text()
    environment = (helper / "environ").read_text()
    broker_maps = Path(f"/proc/{process.pid}/maps").read_text()
    process.terminate()
    assert process.wait() == 130
    (journal,) = [path for path in opened if str(box.store) in path]
    assert journal.startswith(f"{box.store}/network/run_")
    assert "Uid:\t0" not in status and "NoNewPrivs:\t1" in status
    assert "do-not-leak" not in environment and "libcurl" not in broker_maps
    assert helpers() == []
