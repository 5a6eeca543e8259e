"""Tests sessions through a server, over HTTP and with `--remote`.

A server ends its sessions when it stops, so none outlives its test.
"""

import base64
import contextlib
import hashlib
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import port_checks
from harness import (
    DEADLINE,
    MIB,
    background_sleep,
    processes_with,
    sha256,
    unique_seconds,
    wait_for,
)
from http_server import read_events
from images import Image, busybox, load, tar_of
from live_session import UsersTerminal, sessions_of
from port_checks import DIGEST_PORT, PORTS, hold, is_closed

ALLOWED = {"sessions": True, "publish": True}
STOP = "/v1/channels/c/session/stop"


@pytest.fixture(autouse=True)
def _allow_sessions(solo):
    solo.set_policy({"grants": ALLOWED, "tokens": {"*": {"grants": ALLOWED}}})


def begin(client, channel="c", status=200, says="", key=None, **fields):
    """Starts a session, and returns its id."""
    headers = {"Idempotency_Key": key} if key else {}
    body = {"channel": channel, **fields}
    return client.post("/v1/sessions", body, status=status, says=says, **headers).get("id")


def begin_serving(client):
    """Starts a session in which the server of port_checks.py listens."""
    session = begin(client, publish=list(map(str, PORTS)), env={"SOURCE": port_checks.SERVER})
    client.sh('mkfifo /tmp/up; python3 -c "$SOURCE" >/tmp/up & read x </tmp/up', session=session)
    return session


def send(client, run, offset, data, status=200, says="", **fields):
    body = {"offset": offset, "base64": base64.b64encode(data).decode(), **fields}
    return client.post(f"/v1/runs/{run}/input", body, status=status, says=says)


def forward(box, port):
    """Starts `session forward`, and returns its process and its address."""
    process = box.start("session", "forward", "c", str(port), "--json")
    text = b""
    while not text.rstrip().endswith(b"}"):
        assert (line := process.stdout.readline()), process.stderr.read()
        text += line
    return process, json.loads(text)["address"]


def endings(box):
    """Returns how each session in the store ended, newest first."""
    return [entry["session_ended"] for entry in box.json("log") if entry["session_event"] == "end"]


def test_a_session_over_http(server, solo):
    seconds = unique_seconds()
    session = server.post("/v1/sessions", {"channel": "c", "env": {"A": "1"}, "idle": "5m"})
    assert server.get("/v1/sessions")["items"] == [session] == solo.json("session", "ls")
    assert server.get("/v1/channels/c/session") == session
    own = {"session": session["id"]}
    first = server.sh(f"echo $A >/tmp/a; mkdir d; {background_sleep(seconds)}", **own)
    assert (first["session"], first["session_event"]) == (session["id"], "command")
    assert first["advanced"] and first["pause"] and processes_with(seconds)

    server.call("PUT", "/v1/channels/c/files/d/put", b"2\n")
    second = server.sh(
        "cat /tmp/a put /inbox/i -", cwd="d", inputs={"i": {"text": "3\n"}}, stdin="4", **own
    )
    assert second["stdout"] == "1\n2\n3\n4" and second["changes"] == []
    server.sh("true", status=409, says="exec")
    server.post("/v1/channels/c/reset", {"to": first["id"]}, status=409, says="session stop")
    begin(server, status=409, says="session")
    for field in {"files": {"f": ""}}, {"atomic": True}, {"limits": {"memory": "1G"}}:
        server.sh("true", status=422, says="session", **field, **own)
    server.sh("true", channel="other", background=True, status=422, says="session")

    server.post(f"{STOP}?id={first['id']}", status=404)
    end = server.post(f"{STOP}?id={session['id']}")
    assert (end["session"], end["session_event"]) == (session["id"], "end")
    assert not processes_with(seconds) and server.get("/v1/sessions")["items"] == []
    server.post(STOP, status=404, says="session start")
    server.sh("true", status=404, says="has ended", **own)
    assert server.sh("cat d/put")["session"] is None
    assert server.get("/v1/runs/c/verification")["ok"]
    assert not server.get("/v1/runs/c/verification?require=fresh")["ok"]


def test_a_session_with_remote(server, solo, far):
    box = far(server)
    (box.home / "given").write_text("input\n")
    box.refused("exec", "c", "true", code=125, says="session start")
    flags = "-i", "i=given", "-e", "A=1", "--publish=8000", "--lifetime=10m", "--memory=500M"
    session = box.json("session", "start", "c", *flags)
    assert box.json("session", "ls") == [session]
    assert session["ports"] == [{"port": 8000, "address": None}]
    box.call("put", "c", "given")
    script = "cat /inbox/i given; echo $A $B >&2; pwd >f; exit 3"
    done = box.call("exec", "c", "-e", "B=2", "--", "sh", "-c", script, code=3)
    assert done.stdout == b"input\ninput\n" and done.stderr.startswith(b"1 2\n")
    box.refused("run", "-c", "c", "true", code=125, says="exec")
    box.refused("reset", "c", "c~1", code=2, says="session stop")
    box.refused("session", "forward", "c", "8001", code=2, says="--publish 8001")
    box.refused("session", "start", "d", "--publish=9000:8000", code=2, says="session forward")

    seconds = unique_seconds()
    running = box.start("exec", "c", "--", "sh", "-c", f"{background_sleep(seconds)}; wait")
    assert running.stdout.readline()
    running.send_signal(signal.SIGINT)
    assert running.wait(DEADLINE) == 130 and not processes_with(seconds)
    assert box.json("session", "stop", "c") == solo.json("show", "c")
    assert box.json("verify", "c")["ok"] and box.json("session", "ls") == []


def test_stdin_is_streamed_and_a_repeated_piece_adds_nothing(server):
    session = begin(server)
    run = server.submit("cat", session=session, stream_stdin=True)
    with server.open("GET", f"/v1/runs/{run}/events") as response:
        assert send(server, run, 0, b"one\n") == {"offset": 4, "open": True}
        assert next(read_events(response)).data == {"text": "one\n"}
    assert send(server, run, 0, b"one\n")["offset"] == 4
    assert send(server, run, 2.0, b"e\ntwo\n")["offset"] == 8
    send(server, run, 9, b"gap", status=409, says="8 bytes")
    send(server, run, 8, bytes(256 * 1024 + 1), status=400, says="at most")
    send(server, run, 8, b"", terminal="80x24", status=409, says="no terminal")
    send(server.client("other"), run, 8, b"theirs", status=403, says="started")
    assert send(server, run, 8, b"end", end=True) == {"offset": 11, "open": False}
    done = server.finish(run)
    assert done["stdout"] == "one\ntwo\nend" and done["stdin"] == sha256(b"one\ntwo\nend")
    assert not send(server, run, 11, b"late")["open"]
    plain = server.start("echo; sleep 99", session=session)
    send(server, plain, 0, b"x", status=409, says="stream_stdin")
    server.post(STOP)
    assert server.finish(plain)["status"] == "cancelled"


def test_a_write_that_waits_lets_a_resize_pass_and_ends_with_the_command(server):
    script = "stty raw -echo; trap 'stty size' WINCH; echo; while :; do sleep 0.05; done"
    run = server.start(script, session=begin(server), stream_stdin=True, terminal="80x24")

    def fill():
        answer = {"offset": 0, "open": True}
        while answer.get("open", True) and offsets[-1] < 64 * MIB:
            answer = send(server, run, offsets[-1], bytes(256 * 1024), status=None)
            offsets.append(answer.get("offset", offsets[-1]))
        return answer

    offsets = [0]
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as cleanup:
        cleanup.callback(server.post, f"/v1/runs/{run}/cancel")
        filling = pool.submit(fill)
        wait_for(lambda: send(server, run, 0, b"", status=None).get("code") == "busy")
        assert server.post(f"/v1/runs/{run}/input", {"terminal": "91x17"})["open"]
        with server.open("GET", f"/v1/runs/{run}/events") as response:
            assert any("17 91" in event.data.get("text", "") for event in read_events(response))
    assert not filling.result()["open"]
    server.post(STOP)


def test_remote_streams_stdin(server, far):
    box = far(server)
    begin(server)
    script = 'read line; echo "got $line"; sha256sum'
    process = box.start("exec", "c", "--stdin", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    process.stdin.write(b"first\n")
    process.stdin.flush()
    assert process.stdout.readline() == b"got first\n"
    data = os.urandom(20 * MIB)
    out, _ = process.communicate(data, timeout=120)
    assert process.returncode == 0 and out.split()[0].decode() == hashlib.sha256(data).hexdigest()
    assert box.json("show", "c")["stdin"] == sha256(b"first\n" + data)
    # A command that stops reading ends the client, although its stdin has no end.
    with open("/dev/zero", "rb") as endless:
        assert box.call("exec", "c", "--stdin", "head", "-c3", stdin=endless).stdout == bytes(3)


def test_remote_gives_a_terminal_that_follows_the_callers_size(server, far):
    box = far(server)
    begin(server)
    script = (
        "trap 'stty size' WINCH; stty size; until read line; do :; done; echo got $line; exit 7"
    )
    with contextlib.closing(UsersTerminal(box, "sh", "-c", script)) as user:
        user.expect(b"30 100")
        user.resize(41, 123)
        user.expect(b"41 123")
        user.type(b"keyz\x7fs\r")
        user.expect(b"got keys")
        assert user.process.wait(DEADLINE) == 7


def test_commands_run_at_once_and_take_no_worker(serve):
    server = serve("--workers=1")
    session = begin(server)
    script = "touch {}; echo; until [ -e go ]; do sleep 0.05; done"
    runs = [server.start(script.format(n), session=session, background=True) for n in range(5)]
    assert server.sh("echo free", channel="other")["stdout"] == "free\n"
    assert server.post(f"/v1/runs/{runs[0]}/cancel")["status"] == "cancelled"
    assert len(server.get("/v1/queue")["items"]) == 4
    server.call("PUT", "/v1/channels/c/files/go", b"")
    for done in map(server.finish, runs[1:]):
        assert done["exit_code"] == 0 and done["limits"]["timeout_ms"]["value"] == 3600_000
    assert server.get("/v1/runs/c/verification")["entries"] == 7


def test_a_repeated_request_starts_one_session_and_runs_one_command(server):
    with ThreadPoolExecutor() as pool:
        [session] = set(pool.map(lambda _: begin(server, key="start"), range(4)))
    begin(server, key="start", idle="1m", status=409, says="Idempotency-Key")
    runs = [server.sh("echo x >>f", session=session, key="command") for _ in range(2)]
    assert runs[0] == runs[1] and server.read("/v1/runs/c/files/f") == b"x\n"
    server.post(STOP)
    begin(server, key="start", status=404, says="has ended")
    assert len(server.get("/v1/runs")["items"]) == 3


@pytest.mark.parametrize("way", ["plain", "tls", "unix"])
def test_forward_carries_every_kind_of_connection(serve, solo, far, certificates, way):
    pem = certificates / "server.pem"
    flags = ["--tls-cert", pem, "--tls-key", pem] if way == "tls" else []
    server = serve(*flags, listen=f"unix:{solo.home}/api.sock" if way == "unix" else "127.0.0.1:0")
    box = far(server)
    server.ca = box.env["SSL_CERT_FILE"] = str(certificates / "ca.pem")
    begin_serving(server)
    forwards = {port: forward(box, port) for port in PORTS}
    port_checks.check_ports({port: address for port, (_, address) in forwards.items()})
    with hold(forwards[DIGEST_PORT][1]) as peer:
        server.post(STOP)
        assert is_closed(peer)
    for process, _ in forwards.values():
        assert process.wait(DEADLINE) == 0 and b"dropped" not in process.stderr.read()


def test_a_tls_client_that_does_not_read_cannot_keep_the_server(serve, far, certificates):
    pem = certificates / "server.pem"
    server = serve("--tls-cert", pem, "--tls-key", pem)
    box = far(server)
    server.ca = box.env["SSL_CERT_FILE"] = str(certificates / "ca.pem")
    begin_serving(server)
    with port_checks.connect(forward(box, port_checks.HTTP_PORT)[1]) as peer:
        peer.sendall(b"GET /closed/%d HTTP/1.1\r\n\r\n" % (64 * MIB))
        assert peer.recv(1)
        server.post(STOP)
        server.process.terminate()
        assert server.process.wait(DEADLINE) == 0


def upgrade(client, target, early=""):
    """Asks for a tunnel, and returns the connection and the status."""
    head = "Host: x\r\nTOKEN\r\nConnection: Upgrade\r\nUpgrade: outseal-tunnel\r\n\r\n"
    peer = client.raw(f"GET {target} HTTP/1.1\r\n{head}{early}")
    answer = b""
    while not answer.endswith(b"\r\n\r\n"):
        assert (byte := peer.recv(1))
        answer += byte
    return peer, int(answer.split()[1])


def test_a_server_binds_no_port_and_a_tunnel_needs_a_token_that_can_write(serve, solo):
    server = serve("--client-timeout=1s")
    session = begin_serving(server)
    listening = subprocess.check_output(["ss", "-Hltnp"], text=True)
    assert listening.count(f"pid={server.process.pid},") == 1
    target = f"/v1/channels/c/session/ports/{DIGEST_PORT}"
    stranger = server.client("stranger")
    stranger.token = "wrong"
    for client, asked, expected in [
        (stranger, target, 401),
        (server.client("reader", "--read-only"), target, 403),
        (server.client("outsider", "--prefix=other"), target, 404),
        (server, "/v1/channels/c/session/ports/22", 404),
        (server, f"/v1/channels/c/session/ports/1:{DIGEST_PORT}", 400),
        (server, f"{target}?id=run_{'0' * 24}", 404),
    ]:
        peer, status = upgrade(client, asked)
        peer.close()
        assert status == expected, asked
    early, _ = upgrade(server, target, early="\0\1x")
    with early:
        assert is_closed(early)

    peer, status = upgrade(server, f"{target}?id={session}")
    with peer, peer.makefile("rb") as frames, server.raw() as idle:
        assert status == 101 and frames.read(8) == b"\0\6ready\n"
        assert is_closed(idle)  # The timeout that closes this connection spares the tunnel.
        peer.sendall(b"\0\2hi\0\0")
        answer = b""
        while size := int.from_bytes(frames.read(2), "big"):
            answer += frames.read(size)
        assert answer == hashlib.sha256(b"hi").digest() * 10000 and frames.read() == b""


def test_a_token_sees_and_reaches_no_session_outside_its_prefix(server):
    mine = server.client("mine", "--prefix=mine")
    own = begin(mine, "mine")

    def answers(session):
        calls = [
            ("GET", "/v1/channels/c/session", None),
            ("GET", "/v1/channels/c/session/ports/8000", None),
            ("POST", STOP, None),
            ("POST", "/v1/sessions", {"channel": "c"}),
            ("POST", "/v1/runs", {"argv": ["true"], "channel": "c", "session": session}),
            ("POST", "/v1/runs", {"argv": ["true"], "channel": "mine", "session": session}),
        ]
        return [mine.call(*call, 404).data.replace(session.encode(), b"ID") for call in calls]

    without_one = answers("run_" + "0" * 24)
    hidden = begin(server, publish=["8000"])
    assert answers(hidden) == without_one
    run = server.start("echo; cat", session=hidden, stream_stdin=True)
    send(mine, run, 0, b"x", status=404)
    assert [session["id"] for session in mine.get("/v1/sessions")["items"]] == [own]
    reader = server.client("reader", "--read-only")
    assert len(reader.get("/v1/sessions")["items"]) == 2
    reader.post(STOP, status=403)
    server.post(STOP)


def test_the_policy_lists_sessions_and_ports_and_bounds_them(server, solo):
    bounded = {"sessions": {"count": 2, "lifetime": "10m"}, "publish": [8000]}
    for policy in {}, {"grants": ALLOWED}, {"tokens": {"all": {"grants": ALLOWED}}}:
        solo.set_policy(policy)
        begin(server, status=403, says="grants.sessions")
    solo.set_policy({"grants": ALLOWED, "tokens": {"*": {"grants": bounded}}})
    begin(server, publish=["8001"], status=403, says="grants.publish")
    begin(server, lifetime="11m", status=403, says="600 s or less")
    assert solo.json("log") == []
    first = begin(server, publish=["8000"])
    request = solo.statement(first)["predicate"]["buildDefinition"]["externalParameters"]
    assert request["session"]["lifetimeMs"] == 600_000
    begin(server, "second")
    begin(server, "third", status=403, says="grants.sessions.count")
    begin(server.client("another"), "theirs")
    server.post(STOP)
    begin(server, "third")


def test_a_token_needs_every_grant_of_a_session_to_use_it(serve, solo, far):
    load(solo, Image(tar_of(*busybox()), pack=bytes))
    shown, gateway = solo.home / "shown", "http://127.0.0.1:9/api/"
    shown.mkdir()
    solo.env |= {"API_KEY": "the-gateway's-credential", "PASSWORD": "a-secret-of-the-session"}
    asked = {
        "hosts": ["example.test"],
        "mounts": [str(shown)],
        "secrets": ["PASSWORD"],
        "writable_root": True,
    }
    every = {**ALLOWED, **asked, "gateways": [gateway]}
    credential = {"header": "Authorization", "env": "API_KEY"}
    top = {**every, "gateways": [{"url": gateway, "credential": credential}, "*"]}
    lacking = {kind: {k: v for k, v in every.items() if k != kind} for kind in every}
    lacking["credential"] = {**every, "gateways": ["*"]}
    tokens = {name: {"grants": grants} for name, grants in {"*": every, **lacking}.items()}
    solo.set_policy({"grants": top, "tokens": tokens})
    server = serve()
    grants = {**asked, "gateways": {"api": gateway}}
    session = begin(server, image="tool:1", grants=grants, publish=["8000"])

    peer = server.client("peer")
    assert peer.sh("true", session=session)["grants"] == server.get(f"/v1/runs/{session}")["grants"]
    peer.get("/v1/channels/c/session/ports/8000")
    for name in lacking:
        client = server.client(name)
        client.sh("true", session=session, status=403, says="a grant of the session")
        client.sh("true", session=session, wait=False, status=403, says="a grant of the session")
        tunnel, status = upgrade(client, "/v1/channels/c/session/ports/8000")
        tunnel.close()
        assert status == 403, name
    box = far(client)
    box.refused("exec", "c", "true", code=125, says="a grant of the session")
    box.refused("session", "forward", "c", "8000", code=2, says="a grant of the session")
    assert client.post(STOP)["session_event"] == "end"


def test_the_operators_own_grants_need_no_listing_for_a_token(serve, solo):
    (solo.home / "shown").mkdir()
    (solo.home / "shown/f").write_text("from the operator")
    top = {**ALLOWED, "mounts": [f"{solo.home}/shown"], "hosts": ["example.test"]}
    solo.set_policy({"grants": top, "tokens": {"*": {"grants": ALLOWED}}})
    server = serve(f"--mount={solo.home}/shown", "--allow-host=example.test")
    session = begin(server, publish=["8000"])
    other = server.client("other")
    assert other.sh(f"cat {solo.home}/shown/f", session=session)["stdout"] == "from the operator"
    other.get("/v1/channels/c/session/ports/8000")


def test_revoking_a_token_ends_its_sessions_and_its_tunnels(server, solo, far):
    seconds = unique_seconds()
    begin_serving(server)
    doomed = server.client("doomed")
    session = begin(doomed, "theirs")
    run = doomed.start(
        f"touch f; {background_sleep(seconds)}; wait", channel="theirs", session=session
    )
    process, address = forward(far(doomed), DIGEST_PORT)
    with hold(address) as theirs, hold(forward(far(server), DIGEST_PORT)[1]) as ours:
        solo.call("token", "revoke", "doomed")
        assert is_closed(theirs)
        wait_for(lambda: endings(solo) == ["cancel"])
        ours.shutdown(1)
        assert ours.recv(1)
    assert process.wait(DEADLINE) == 2 and b"revoked" in process.stderr.read()
    assert server.finish(run)["status"] == "cancelled" and not processes_with(seconds)
    assert solo.names("theirs") == ["f"]
    assert [session["channel"] for session in server.get("/v1/sessions")["items"]] == ["c"]


def test_sigterm_lets_commands_finish_and_then_seals_and_ends_the_sessions(server, solo, far):
    seconds = unique_seconds()
    session = begin_serving(server)
    other = begin(server, "other")
    late = f"(until [ -e go ]; do sleep 0.05; done; touch late; exec sleep {seconds}) &"
    server.sh(late, channel="other", session=other)
    server.call("PUT", "/v1/channels/other/files/go", b"")
    wait_for(lambda: processes_with(seconds))
    run = server.start("echo; cat >typed", session=session, stream_stdin=True)
    with hold(forward(far(server), DIGEST_PORT)[1]) as peer:
        server.process.terminate()
        wait_for(lambda: "draining" in server.log.read_text())
        begin(server, "new", status=503, says="shutting down")
        send(server, run, 0, b"in time", end=True)
        assert server.process.wait(DEADLINE) == 0 and is_closed(peer)
    assert solo.json("show", run)["exit_code"] == 0 and solo.out("cat", "c:typed") == b"in time"
    assert endings(solo) == ["cancel"] * 2 and not processes_with(seconds)
    assert solo.names("other") == ["go", "late"] and solo.json("session", "ls") == []


def test_a_killed_server_leaves_no_process_and_loses_no_command(serve, solo):
    seconds = unique_seconds()
    server = serve()
    session = begin(server)
    server.sh(f"touch kept; {background_sleep(seconds, 'setsid')}", session=session)
    run = server.start("touch lost; echo; sleep 99", session=session)
    server.kill()
    wait_for(lambda: not processes_with(seconds))
    server = serve()
    assert server.get("/v1/sessions")["items"] == []
    assert server.get(f"/v1/runs/{run}")["status"] == "interrupted"
    assert server.sh("ls", session=begin(server))["stdout"] == "kept\n"
    assert solo.json("verify", "c")["ok"]


def test_the_command_line_and_a_server_share_their_sessions(serve, solo, far):
    server = serve()
    with sessions_of(solo) as start:
        local = start(f"--publish={DIGEST_PORT}", "-e", f"SOURCE={port_checks.SERVER}")
        assert server.get("/v1/sessions")["items"] == [local.description]
        server.sh(
            'mkfifo /tmp/up; python3 -c "$SOURCE" >/tmp/up & read x </tmp/up', session=local.id
        )
        port_checks.check_half_close(forward(far(server), DIGEST_PORT)[1], 100)
        server.close()
        assert local.sh("ls /tmp")["stdout"] == "up\n"
        server = serve()
        assert server.post(STOP)["session"] == local.id
    session = begin_serving(server)
    assert solo.text("exec", "c", "ls", "/tmp") == "up\n"
    port_checks.check_half_close(forward(solo, DIGEST_PORT)[1], 100)
    assert solo.json("session", "stop", "c")["session"] == session


def test_a_clusters_server_refuses_a_session(serve, api, solo):
    begin(serve(*api.flags), status=503, says="a cluster has no sessions")
    assert not api.jobs and solo.json("log") == []
