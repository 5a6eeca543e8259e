"""Tests that one caller of a server cannot hurt another, by load, hang-ups or revoked tokens."""

import contextlib
import http.client
import json
import os
import resource
import select
import socket
import sqlite3
from pathlib import Path

import pytest

from harness import MIB, in_private_mounts, need_root, processes_with, unique_seconds, wait_for
from http_server import Client, Server, read_events, tar_of

HOLD = "echo started; sleep 120"
RUN = {"argv": ["true"], "channel": "c"}
EDITS = {
    "put": ("PUT", "/v1/channels/c/files/f", b"1"),
    "tar": ("POST", "/v1/channels/c/files", tar_of({"f": b"1"})),
    "reset": ("POST", "/v1/channels/c/reset", {"to": "base"}),
    "fork": ("POST", "/v1/channels/c/fork", {"from": "base"}),
}


@pytest.fixture
def server(serve):
    return serve("--drain=0")


@pytest.fixture
def send(server):
    """Sends a request, and returns its connection with the answer unread."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as cleanup:

        def send(client: Client, method, target, body=None, **headers):
            connection = cleanup.enter_context(contextlib.closing(client.connect()))
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            headers["Authorization"] = f"Bearer {client.token}"
            body = json.dumps(body, separators=",:") if isinstance(body, dict) else body
            with contextlib.suppress(ConnectionError):
                connection.request(method, target, body, headers)
            return connection

        yield send


def threads(server: Server) -> int:
    return len(os.listdir(f"/proc/{server.process.pid}/task"))


def answered(connections: list[http.client.HTTPConnection]) -> int:
    poller = select.poll()
    for connection in connections:
        poller.register(connection.sock, select.POLLIN)
    return len(poller.poll(0))


def wait_until_asleep(server: Server) -> None:
    """Returns once the server has done what it can for the requests that it has been sent."""
    quiet = [0]

    def has_been_quiet() -> bool:
        states = []
        for task in Path(f"/proc/{server.process.pid}/task").iterdir():
            with contextlib.suppress(OSError):
                states.append((task / "stat").read_text().rpartition(") ")[2][0])
        quiet[0] = quiet[0] + 1 if set(states) == {"S"} else 0
        return quiet[0] == 3

    wait_for(has_been_quiet, 120)


def hold_channel(server: Server) -> str:
    """Keeps the channel c busy without giving it a head, so that a fork onto it can succeed."""
    server.sh("touch base", channel="base")
    return server.start(f"{HOLD}; false", atomic=True)


@pytest.mark.parametrize("waiter", ["run", "retry", "show", "events", *EDITS, "put's retry"])
def test_a_hang_up_frees_its_thread(server, send, waiter):
    held = hold_channel(server)
    method, target, body = {
        "run": ("POST", "/v1/runs", RUN),
        "retry": ("POST", "/v1/runs", RUN),
        "show": ("GET", f"/v1/runs/{held}?wait=true", None),
        "events": ("GET", f"/v1/runs/{held}/events", None),
        "put's retry": EDITS["put"],
        **EDITS,
    }[waiter]
    key = {"Idempotency_Key": "k"} if "retry" in waiter else {}
    before = threads(server)
    waiting = [send(server, method, target, body, **key) for _ in range(30)]
    wait_until_asleep(server)
    assert threads(server) >= before + 25
    for connection in waiting:
        connection.close()
    wait_for(lambda: threads(server) <= before)
    server.post(f"/v1/runs/{held}/cancel")
    assert {entry["kind"] for entry in server.every("/v1/runs")} == {"run"}


def test_a_hang_up_frees_the_thread_of_a_cancel_that_cannot_be_recorded_yet(server, send):
    server.start(HOLD)
    queued = server.submit("true")
    with contextlib.closing(sqlite3.connect(server.box.store / "store.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        before = threads(server)
        waiting = [send(server, "POST", f"/v1/runs/{queued}/cancel") for _ in range(30)]
        wait_for(lambda: threads(server) >= before + 25)
        for connection in waiting:
            connection.close()
        wait_for(lambda: threads(server) <= before)
    assert server.finish(queued)["status"] == "cancelled"


def test_a_client_that_only_stops_sending_still_gets_its_download(server):
    server.sh("head -c 20M /dev/zero >big")
    with server.raw("GET /v1/runs/c/files/big HTTP/1.1\r\nHost: x\r\nTOKEN\r\n\r\n") as peer:
        peer.shutdown(socket.SHUT_WR)
        response = http.client.HTTPResponse(peer)
        response.begin()
        server.sh("sleep 1.2", channel="d")  # longer than the grace for a half-closed connection
        assert response.read() == bytes(20 * MIB)


@pytest.mark.unsanitized
def test_a_token_that_keeps_its_connections_open_locks_nobody_out(server, send):
    greedy, held = server.client("greedy"), server.start(HOLD)
    for _ in range(11):
        last = [send(greedy, "GET", f"/v1/runs/{held}?wait=true") for _ in range(100)]
        wait_until_asleep(server)
    assert {connection.getresponse().status for connection in last} == {429}
    Client(server.url).get("/healthz")
    assert server.sh("echo served", channel="d")["stdout"] == "served\n"


@pytest.mark.unsanitized
def test_stalled_bodies_with_no_token_lock_nobody_out(server, send):
    with contextlib.ExitStack() as stack:
        for _ in range(11):
            for _ in range(100):
                head = "GET /healthz HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\nx"
                stack.enter_context(server.raw(head))
            wait_until_asleep(server)
        assert server.sh("echo served")["stdout"] == "served\n"


def test_puts_that_wait_or_stall_hold_no_slot(server, send):
    greedy = server.client("greedy")
    held = server.start(HOLD)
    puts = [send(greedy, "PUT", f"/v1/channels/c/files/{n}", b"x") for n in range(70)]
    for n in range(70):
        send(greedy, "PUT", f"/v1/channels/stalled/files/{n}", b"x", Content_Length="2")
    wait_until_asleep(server)
    for client in server, greedy:
        client.call("PUT", "/v1/channels/d/files/f", b"served")
        assert client.read("/v1/runs/d/files/f") == b"served"
    server.post(f"/v1/runs/{held}/cancel")
    assert {put.getresponse().status for put in puts} == {200}
    assert len(server.box.names()) == 70


def test_a_put_goes_ahead_of_the_runs_that_are_queued_on_its_channel(server, send):
    held = server.start(HOLD)
    queued = server.submit("cat f")
    put = send(server, *EDITS["put"])
    wait_until_asleep(server)
    server.post(f"/v1/runs/{held}/cancel")
    assert (put.getresponse().status, server.finish(queued)["stdout"]) == (200, "1")


def test_one_tokens_stalled_downloads_leave_room_for_others(server, send):
    server.sh("head -c 30M /dev/zero >big; echo served >small")
    greedy = server.client("greedy")
    statuses = [send(greedy, "GET", "/v1/runs/c/files/big").getresponse() for _ in range(70)]
    assert [response.status for response in statuses] == [200] * 64 + [429] * 6
    assert server.read("/v1/runs/c/files/small") == b"served\n"


def test_one_tokens_stalled_uploads_cannot_fill_the_disk(serve, solo):
    need_root()
    solo.host("mkdir disk")
    solo.env["OUTSEAL_STORE"] = f"{solo.home}/disk/store"
    program = " ".join(map(str, [*solo.become, solo.program]))
    solo.setup = in_private_mounts(
        "mount -t tmpfs -o size=100M,mode=777 tmpfs disk\n"
        f"for name in all greedy; do {program} token create $name >$name; done"
    )
    solo.token = None
    server = serve()
    server.token = (solo.home / "all").read_text().strip()
    greedy = Client(server.url, (solo.home / "greedy").read_text().strip())
    head = "PUT /v1/channels/c/files/f HTTP/1.1\r\nHost: x\r\nTOKEN\r\nContent-Length: {}\r\n\r\n"
    with contextlib.ExitStack() as stack:
        for size in [10 * MIB] * 10 + [MIB] * 10:
            last = stack.enter_context(greedy.raw(head.format(size + 1)))
            last.sendall(bytes(size))
            wait_until_asleep(server)
        server.call("PUT", "/v1/channels/d/files/f", os.urandom(10 * MIB))
        assert server.sh("head -c 5M /dev/urandom >f", channel="e")["exit_code"] == 0
        greedy.call("PUT", "/v1/channels/c/files/f", bytes(20 * MIB), 429, "half of the disk")


@pytest.mark.unsanitized
def test_the_queue_and_its_parsing_count_the_memory_that_is_held(server, send):
    server.start(HOLD)
    run_request = RUN | {"files": {f"{n:05}": "" for n in range(99_000)}}
    body = json.dumps(run_request, separators=",:")
    greedy = server.client("greedy")
    sent = [send(greedy, "POST", "/v1/runs", body) for _ in range(14)]
    wait_for(lambda: len(server.every("/v1/queue")) - 1 + answered(sent) == len(sent), 120)
    assert server.peak_memory() < 320 * MIB
    assert 0 < answered(sent) < len(sent)
    server.submit("true", files={"f": "x" * 4 * MIB})


@pytest.fixture(scope="module")
def big_folder(module_box):
    """Makes the channel big, whose last 32 states have different top folders of 8 MiB each."""
    with contextlib.closing(Server(module_box)) as server:
        server.sh("true", channel="base")
        server.post("/v1/channels/big/files", tar_of({f"{n:0240}": b"" for n in range(22_000)}))
        for n in range(32):
            server.call("PUT", "/v1/channels/big/files/f", b"%d" % n)


@pytest.mark.unsanitized
@pytest.mark.usefixtures("big_folder")
@pytest.mark.parametrize(
    "target, most",
    [
        ("big/tar?state=true", 80),
        ("big~{}/tar?state=true", 230),
        ("big~{}/files", 150),
        ("big~{}/changes?since=base", 150),
        ("big~{}/excerpt?part=tree", 150),
        ("big~32/bundle", 110),
    ],
)
def test_reads_of_big_folders_share_them_or_wait(module_box, target, most):
    head = f"GET /v1/runs/{target} HTTP/1.1\r\nHost: x\r\nTOKEN\r\n\r\n"
    with contextlib.closing(Server(module_box)) as server, contextlib.ExitStack() as stack:
        peers = [stack.enter_context(server.raw(head.format(n))) for n in range(32)]
        wait_until_asleep(server)
        assert server.peak_memory() < most * MIB
        # As clients leave, those that wait get their turns.
        while peers:
            ready = select.select(peers, [], [], 60)[0]
            assert ready
            for peer in ready:
                assert peer.recv(12) == b"HTTP/1.1 200"
                peers.remove(peer)
                peer.close()


@pytest.mark.unsanitized
@pytest.mark.usefixtures("big_folder")
@pytest.mark.parametrize("route", ["report", "verification"])
def test_checks_of_a_big_folder_wait_their_turn_and_end_with_their_clients(module_box, route):
    head = f"GET /v1/runs/big~32/{route} HTTP/1.1\r\nHost: x\r\nTOKEN\r\n\r\n"
    with contextlib.closing(Server(module_box)) as server:
        before = threads(server)
        with contextlib.ExitStack() as stack:
            peers = [stack.enter_context(server.raw(head)) for _ in range(32)]
            assert select.select(peers, [], [], 120)[0][0].recv(12) == b"HTTP/1.1 200"
            assert server.peak_memory() < 150 * MIB
        wait_for(lambda: threads(server) <= before)


def test_tokens_take_turns_at_the_workers(serve, solo):
    server = serve("--workers=1")
    first, second = server.client("first"), server.client("second")
    held = server.start(HOLD, channel=None)
    runs = [first.submit("true", channel=None) for _ in range(5)]
    runs += [second.submit("true", channel=None) for _ in range(2)]
    server.post(f"/v1/runs/{held}/cancel")
    for run in runs:
        server.finish(run)
    order = [entry["caller"].removeprefix("token:") for entry in reversed(solo.json("log"))]
    assert order == ["all", "first", "second", "first", "second", "first", "first", "first"]


def test_a_lone_token_has_every_worker_and_a_newcomer_gets_the_next(serve):
    server = serve("--workers=2", "--queue=3", "--drain=0")
    running = [server.start(HOLD, channel=None) for _ in range(2)]
    for _ in range(3):
        server.submit(HOLD, channel=None)
    server.sh("true", channel=None, status=429, says="queue")
    newcomer = server.client("newcomer").submit("echo served", channel=None)
    server.post(f"/v1/runs/{running[0]}/cancel")
    assert server.finish(newcomer)["stdout"] == "served\n"


def test_a_run_that_is_queued_when_its_token_is_revoked_never_starts(serve, solo):
    server = serve("--workers=1")
    held = server.start(HOLD)
    queued = server.client("gone").submit("echo ran", channel="d")
    solo.call("token", "revoke", "gone")
    successor = server.client("gone").submit("echo ran", channel="e")
    server.post(f"/v1/runs/{held}/cancel")
    run = server.finish(queued)
    assert (run["status"], run["stdout"], run["advanced"]) == ("cancelled", "", False)
    assert server.finish(successor)["stdout"] == "ran\n"


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_the_end_of_a_token_ends_all_that_it_has_under_way(server, send, solo, end):
    server.sh("head -c 30M /dev/zero >big", channel="big")
    held, mark = server.start(HOLD), unique_seconds()
    gone = server.client("gone", *(["--expires=4s"] if end == "expired" else []))
    live = gone.start(f"touch kept; echo started; sleep {mark}", channel="d")
    queued = gone.submit("echo ran")
    waiting = [send(gone, *EDITS["put"]), send(gone, "GET", f"/v1/runs/{held}?wait=true")]
    events = send(gone, "GET", f"/v1/runs/{held}/events").getresponse()
    download = send(gone, "GET", "/v1/runs/big/files/big").getresponse()
    upload = send(gone, "PUT", "/v1/channels/e/files/f", b"x", Content_Length="2")
    if end == "revoked":
        solo.call("token", "revoke", "gone")

    wait_for(lambda: not processes_with(mark))
    assert [server.finish(run)["status"] for run in (live, queued)] == ["cancelled"] * 2
    assert (solo.names("d"), server.finish(queued)["stdout"]) == (["kept"], "")
    for connection in waiting:
        response = connection.getresponse()
        assert response.status == 401 and end in json.load(response)["detail"]
    for ends in events.read, download.read, upload.getresponse:
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            ends()
    assert server.post(f"/v1/runs/{held}/cancel")["changes"] == [] and solo.names() == []


@pytest.mark.parametrize("first", ["hangs up", "stays", "is on another server"])
@pytest.mark.parametrize("edit", EDITS)
def test_the_retry_of_a_waiting_edit_waits_and_reports_the_entry(serve, server, send, edit, first):
    if edit == "reset":
        server.sh("true")
    held = hold_channel(server)
    other = serve() if first == "is on another server" else server
    original = send(other, *EDITS[edit], Idempotency_Key="k")
    wait_until_asleep(other)
    if first == "hangs up":
        original.close()
    retry = send(server, *EDITS[edit], Idempotency_Key="k")
    wait_until_asleep(server)
    assert not answered([retry])
    server.post(f"/v1/runs/{held}/cancel")
    response = retry.getresponse()
    made = [entry["id"] for entry in server.every("/v1/runs") if entry["kind"] != "run"]
    assert (response.status, [json.load(response).get("id")]) == (200, made)


def test_the_retry_of_an_upload_waits_for_the_first(server, send):
    upload = "POST", "/v1/uploads", tar_of({"f": b"1"})
    with contextlib.closing(sqlite3.connect(server.box.store / "store.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        both = [send(server, *upload, Idempotency_Key="k") for _ in range(2)]
        wait_until_asleep(server)
    ids = [json.load(connection.getresponse()).get("id") for connection in both]
    assert ids == [entry["id"] for entry in server.every("/v1/runs")] * 2


def test_a_large_run_object_reaches_a_follower_whole(server):
    run_id = server.post("/v1/runs", {"argv": ["true", "x" * 100_000], "wait": False}, status=202)
    with server.open("GET", f"/v1/runs/{run_id['id']}/events") as response:
        assert list(read_events(response))[-1].data == server.finish(run_id["id"])
