"""Tests the server itself: bad input, bounds, slow clients, TLS, its log and its shutdown."""

import contextlib
import json
import re
import resource
import select
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import DEADLINE, MIB, processes_with, unique_seconds, wait_for, without_hanging
from http_server import Client, Server

HOLD = "echo started; sleep 60"
TRUE = '{"argv": ["true"], '


@pytest.fixture(scope="module")
def shared(module_box):
    with contextlib.closing(Server(module_box, "--max-upload=1M")) as server:
        yield server


DEEP = {f"{n}/{'a/' * 120}f": "" for n in range(2000)}
BAD_REQUESTS = [
    ("", 400, "malformed at line 1"),
    ('{"argv": ["true"]', 400, "malformed at line 1"),
    (b'{"argv": ["\xff"]}', 400, "malformed"),
    (TRUE + '"argv": ["false"]}', 400, "duplicate"),
    ("[" * 100_000, 400, "nested"),
    ('{"argv": [' + "0," * 200_000 + "0]}", 400, "values"),
    ("[]", 400, "an object"),
    ("{}", 400, "argv"),
    ('{"argv": []}', 400, "argv is empty"),
    ('{"argv": "ls -l"}', 400, "argv: it must be a list"),
    ('{"argv": ["a\\u0000b"]}', 400, "NUL"),
    (TRUE + '"chanel": "c"}', 400, "no key 'chanel'"),
    (TRUE + '"engine": "docker"}', 400, "no key 'engine'"),
    (TRUE + '"channel": "../c"}', 400, "not a channel name"),
    (TRUE + '"wait": "false"}', 400, "true or false"),
    (TRUE + '"env": {"A": 1}}', 400, "env: A"),
    (TRUE + '"limits": {"ram": 1}}', 400, "no key 'ram'"),
    (TRUE + '"files": {"a": {"base64": "!"}}}', 400, "base64"),
    (TRUE + '"files": {"a": {"base64": "YQ==\\u0000"}}}', 400, "NUL"),
    (TRUE + '"limits": {"memory": "lots"}}', 422, "memory"),
    (TRUE + '"limits": {"timeout": -1}}', 422, "timeout"),
    (TRUE + '"files": {"../a": ""}}', 422, "../a"),
    (TRUE + '"inputs": {"../a": {"text": ""}}}', 422, "../a"),
    (TRUE + '"image": "absent:1"}', 404, "absent:1"),
    (json.dumps({"argv": ["x" * 1000] * 1100}), 422, "1 MiB"),
    (TRUE + f'"wait": false, "files": {json.dumps(DEEP)}}}', 422, "folders"),
    (" " * 9 * MIB, 413, "8 MiB"),
]


@pytest.mark.parametrize("body, status, says", BAD_REQUESTS, ids=range(len(BAD_REQUESTS)))
def test_a_bad_run_request_is_refused_with_its_cause(shared, body, status, says):
    with without_hanging():
        shared.post("/v1/runs", body, status=status, says=says)
    assert shared.every("/v1/runs") == []


@pytest.mark.parametrize(
    "method, target, status, says",
    [
        ("GET", "/", 404, "openapi.yaml"),
        ("GET", "/v1/channels/a/b/history", 404, "%2F"),
        ("DELETE", "/v1/runs", 405, "POST, GET, HEAD"),
        ("GET", "/v1/runs?limt=1", 400, "no key 'limt'"),
        ("GET", "/v1/runs?limit=1001", 400, "1 to 1000"),
        ("GET", "/v1/runs?limit=1&limit=2", 400, "twice"),
        ("GET", "/v1/runs/c?wait=1", 400, "true or false"),
        ("GET", "/v1/runs/c/files/a%00b", 400, "NUL"),
        ("GET", "/v1/runs/c/files/100%", 400, "%25"),
        ("GET", "/v1/runs/c/verification?require=luck", 400, "luck"),
        ("GET", "/v1/grants?since=soon", 422, "since"),
    ],
)
def test_a_bad_target_is_refused_with_its_cause(shared, method, target, status, says):
    shared.call(method, target, status=status, says=says)


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(shared):
    target = "/v1/channels/c/files/f"
    head = f"PUT {target} HTTP/1.1\r\nHost: x\r\nTOKEN\r\nContent-Length: {1 << 40}\r\n\r\n"
    with shared.raw(head) as peer:
        assert peer.recv(12) == b"HTTP/1.1 413"
    shared.call("PUT", target, iter([bytes(MIB), b"x"]), 413, "--max-upload")
    shared.call("PUT", target, b"x", 415, Content_Encoding="gzip")
    shared.call("PUT", target, b"x", 400, "Idempotency-Key", Idempotency_Key="k" * 256)
    with shared.raw(head.replace("TOKEN", "A: b").replace(str(1 << 40), "9")) as peer:
        assert peer.recv(12) == b"HTTP/1.1 401"  # before the body
    assert shared.every("/v1/runs") == []


def test_json_as_editors_save_it(server):
    assert (
        server.post("/v1/runs", '\ufeff{\r\n"argv": ["true"]\r\n}\r\n'.encode())["exit_code"] == 0
    )


def test_a_cut_upload_stores_nothing(server, solo):
    head = (
        "PUT /v1/channels/c/files/f HTTP/1.1\r\nHost: x\r\nTOKEN\r\nContent-Length: 200000\r\n\r\n"
    )
    server.raw(head + "x" * 100_000).close()
    wait_for(lambda: "cut off" in server.log.read_text())
    assert solo.json("log") == []


def test_a_full_queue_says_when_to_come_back(serve):
    server = serve("--workers=1", "--queue=1")
    first, second = server.start(HOLD), server.submit("true", channel="d")
    busy = server.call("POST", "/v1/runs", {"argv": ["true"]}, 429, "queue", Idempotency_Key="k")
    assert busy.headers["Retry-After"] == "1"
    assert [server.metric(f"outseal_runs_{name}") for name in ("running", "queued")] == [1, 1]
    server.call("PUT", "/v1/channels/e/files/f", b"others are served")
    server.post(f"/v1/runs/{first}/cancel")
    server.finish(second)
    assert server.post("/v1/runs", {"argv": ["true"]}, Idempotency_Key="k")["exit_code"] == 0
    assert server.metric('outseal_runs_total{status="exited"}') == 2
    assert server.metric('outseal_http_requests_total{method="POST",route="/v1/runs",code="429"}')


def test_slow_clients_are_dropped_and_slow_runs_are_not(serve):
    server = serve("--client-timeout=1s")
    server.sh("head -c 30M /dev/zero >big")
    put = "PUT /v1/channels/c/files/f HTTP/1.1\r\nHost: x\r\nTOKEN\r\nContent-Length: 9999\r\n\r\n"
    with contextlib.ExitStack() as stack:
        silent = stack.enter_context(server.raw())
        stack.enter_context(server.raw("GET /v1/runs/c/tar HTTP/1.1\r\nHost: x\r\nTOKEN\r\n\r\n"))
        for start in ("GET /healthz HTTP/1.1\r\nX: ", put):
            peer, began = stack.enter_context(server.raw(start)), time.monotonic()
            while not select.select([peer], [], [], 0.1)[0]:
                peer.send(b"x")
                assert time.monotonic() - began < DEADLINE
        assert silent.recv(1) == b""
        wait_for(lambda: re.search(r"/tar 200 .*cut off", server.log.read_text()))
    assert server.sh("sleep 2; echo done")["stdout"] == "done\n"
    assert server.events(server.submit("sleep 2.5"))[-1].data["exit_code"] == 0


@pytest.mark.unsanitized
def test_idle_connections_shut_nobody_out(server):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:
        for _ in range(1200):
            stack.enter_context(server.raw("GET /"))
        assert server.sh("true")["exit_code"] == 0
        assert server.metric("outseal_http_connections") <= 1024
    wait_for(lambda: server.metric("process_open_fds") < 100)


def test_stalled_downloads_are_bounded_and_runs_go_on(server):
    server.sh("head -c 30M /dev/zero >big")
    with contextlib.ExitStack() as stack:
        for _ in range(64):
            assert stack.enter_context(server.open("GET", "/v1/runs/c/files/big")).status == 200
        server.get("/v1/runs/c/files/big", status=429)
        assert server.sh("true")["exit_code"] == 0
    wait_for(lambda: server.call("HEAD", "/v1/runs/c/files/big", status=None).status == 200)


@pytest.mark.unsanitized
def test_large_answers_that_are_not_read_hold_no_memory(server):
    run = server.post("/v1/runs", {"argv": ["true", *["\1" * 100_000] * 10], "channel": "c"})
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(server.open("GET", "/v1/runs/c")) for _ in range(30)]
        assert server.metric("process_resident_memory_bytes") < 100 * MIB  # of 180 in all
        assert json.load(held[0]) == run


def test_runs_that_are_slow_to_store_hold_up_no_brief_request(server):
    with contextlib.closing(sqlite3.connect(server.box.store / "store.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        with ThreadPoolExecutor(10) as pool:
            runs = [pool.submit(server.submit, "true", files={"f": "1"}) for _ in range(10)]
            time.sleep(1)
            server.get("/v1/key")
            assert not any(run.done() for run in runs)
            db.rollback()
    assert all(server.finish(run.result())["exit_code"] == 0 for run in runs)


def test_each_request_is_one_line_with_no_token(server):
    run = server.sh("true")
    Client(server.url, "wrong-secret").get(f"/v1/runs?token={server.token}", status=401)
    with server.raw("GET /\x1b[2J HTTP/1.1\r\nHost: x\r\n\r\n") as peer:
        peer.recv(1000)
    server.close()
    text = server.log.read_text()
    lines = sorted(line.split()[2:] for line in text.splitlines() if line[0].isdigit())
    assert [line[:4] for line in lines] == [
        ["-", "GET", "/\\x1b[2J", "401"],
        ["-", "GET", "/v1/runs", "401"],
        ["token:all", "POST", "/v1/runs", "200"],
    ]
    assert lines[2][-1] == run["id"] and server.token not in text and "wrong-secret" not in text


def test_a_drain_finishes_what_was_taken_and_takes_no_more(server, solo):
    ahead = solo.start_sh(HOLD)
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(server.sh, "echo 1 >a")
        wait_for(lambda: server.every("/v1/queue"))
        queued = server.submit("cp a b")
        polled = pool.submit(server.finish, queued)
        server.process.terminate()
        wait_for(lambda: server.call("GET", "/healthz", status=None).status == 503)
        server.sh("true", status=503, says="shutting down")
        server.call("PUT", "/v1/channels/d/files/f", b"x", 503)
        ahead.terminate()
        assert polled.result()["exit_code"] == waited.result()["exit_code"] == 0
    assert server.process.wait(DEADLINE) == 0 and solo.names() == ["a", "b"]


@pytest.mark.parametrize("flags", [["--drain=0.3s"], []], ids=["deadline", "second signal"])
def test_a_drain_ends_by_cancelling(serve, solo, flags):
    server, mark = serve(*flags), unique_seconds()
    running = server.start(f"echo 1 >a; echo started; sleep {mark}")
    queued = server.submit("true")
    server.process.terminate()
    wait_for(lambda: "draining" in server.log.read_text())
    if not flags:
        server.process.send_signal(signal.SIGINT)
    assert server.process.wait(DEADLINE) == 0 and not processes_with(mark)
    assert [solo.json("show", run)["status"] for run in (running, queued)] == ["cancelled"] * 2


def test_tls(serve, solo, certificates):
    pem = solo.home / "saved.pem"
    pem.write_bytes(b"\xef\xbb\xbf" + (certificates / "server.pem").read_bytes())
    pem.write_bytes(pem.read_bytes().replace(b"\n", b"\r\n"))
    server = serve("--tls-cert", pem, "--tls-key", certificates / "server.key")
    server.ca = certificates / "ca.pem"
    assert server.url.startswith("https://") and server.sh("echo hi")["stdout"] == "hi\n"
    with pytest.raises(OSError):
        Client(server.url.replace("https", "http")).get("/healthz")
    flags = "--listen=127.0.0.1:0", "--tls-cert", pem, "--tls-key", certificates / "ca.key"
    solo.refused("serve", *flags, code=2, says="the certificate's own")


@pytest.mark.parametrize("listen", ["0.0.0.0:0", "[::]:0"])
def test_plain_http_beyond_the_loopback_must_be_asked_for(
    network, serve, solo, certificates, listen
):
    refused = solo.start("serve", f"--listen={listen}")
    assert b"allow it with --insecure-http" in refused.stderr.readline()
    assert refused.wait() == 2
    assert "in the clear" in serve("--insecure-http", listen=listen).log.read_text()
    tls = "--tls-cert", certificates / "server.pem", "--tls-key", certificates / "server.key"
    assert "in the clear" not in serve(*tls, listen=listen).log.read_text()


def test_a_server_that_makes_a_store_says_so_once(solo):
    server = solo.start("serve", "--listen=unix:api.sock")
    assert server.stderr.readline().decode() == f"outseal: made a new store at {solo.store}\n"
    assert b"listening on" in server.stderr.readline()
    server.terminate()
    assert b"new store" not in server.stderr.read() and server.wait() == 0


def test_a_private_server_ends_with_its_owner_and_seals_its_runs(serve, solo):
    owner = subprocess.Popen(["sleep", "60"])
    solo.started.append(owner)
    server = serve(f"--owner={owner.pid}", listen=f"unix:{solo.home}/api.sock")
    grants = {"mounts": ["/usr/share"]}
    server.sh("true", grants=grants, status=403)  # a token gains nothing
    run_id = Client(server.url).start(f"touch f; {HOLD}", grants=grants)
    owner.kill()
    assert server.process.wait(DEADLINE) == 0
    run = solo.json("show", run_id)
    assert (run["status"], run["caller"], solo.names()) == ("cancelled", "local", ["f"])
    assert not (solo.home / "api.sock").exists()
    owner.wait()
    solo.refused("serve", "--listen=unix:s", f"--owner={owner.pid}", code=2, says="cannot watch")


def test_a_socket_is_taken_over_only_from_a_dead_server(serve, solo):
    listen = f"unix:{solo.home}/api.sock"
    first = serve(listen=listen)
    solo.refused("serve", "--listen", listen, code=2, says="in use")
    first.get("/healthz")
    first.kill()
    serve(listen=listen).close()
    assert not (solo.home / "api.sock").exists()
    (solo.home / "api.sock").write_text("a file")
    solo.refused("serve", "--listen", listen, code=2, says="in use")
    assert (solo.home / "api.sock").read_text() == "a file"


@pytest.mark.parametrize(
    "flags, says",
    [
        ([], "--listen"),
        (["--listen=8080"], "HOST:PORT"),
        (["--listen=127.0.0.1:0", "--owner=1"], "--owner is for a unix socket"),
        (["--listen=127.0.0.1:99999"], "HOST:PORT"),
        (["--listen=unix:s", "--workers=0"], "--workers"),
        (["--listen=unix:s", "--tls-cert=c"], "both"),
        (["--listen=unix:s", "--image=absent:1"], "absent:1"),
        (["--listen=unix:s", "--secret=UNSET"], "UNSET"),
    ],
)
def test_a_server_that_could_not_work_does_not_start(solo, flags, says):
    solo.refused("serve", *flags, code=2, says=says)
