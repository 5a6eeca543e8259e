"""Tests how runs are requested, followed, cancelled and repeated over HTTP."""

import base64
import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import images
from harness import (
    MIB,
    cgroups_of,
    helpers,
    processes_with,
    unique_seconds,
    wait_for,
    without_hanging,
)
from http_server import Server, read_events
from network_namespace import stall

HOLD = "echo started; sleep 60"


def test_a_run_is_the_object_that_the_command_line_shows(box):
    with contextlib.closing(Server(box)) as server:
        first = server.sh("echo out; echo err >&2; echo 1 >a; exit 3")
        assert (first["stdout"], first["stderr"], first["exit_code"]) == ("out\n", "err\n", 3)
        assert first["caller"] == "token:all"
        assert first == box.json("show", "c") == server.get("/v1/runs/c")
        between = box.sh("echo 2 >>a")
        last = server.sh("cat a")
        assert (last["stdout"], last["parent"]) == ("1\n2\n", between["id"])
    signed = box.statement()["predicate"]["buildDefinition"]["externalParameters"]
    assert signed["caller"] == "token:all" and box.json("verify", "c")["entries"] == 3


def test_files_inputs_stdin_and_variables_reach_the_code(server, solo):
    server.sh("mkdir d; echo kept >d/old; echo replaced >run.sh")
    run = server.sh(
        './run.sh; cat d/old d/new /inbox/sent /inbox/earlier; xxd=$(od -An -tx1); echo $xxd "$V"',
        files={
            "run.sh": {"text": "#!/bin/sh\necho ran\n", "executable": True},
            "/outbox/d/new": "né\n",
        },
        inputs={"sent": {"base64": base64.b64encode(b"sent\n").decode()}, "earlier": "@c:run.sh"},
        stdin="\0a",
        env={"V": "a=b"},
    )
    assert run["stdout"] == "ran\nkept\nné\nsent\nreplaced\n00 61 a=b\n"
    put = solo.json("show", run["parent"])
    assert (put["kind"], put["advanced"], put["caller"]) == ("put", False, "token:all")
    assert run["changes"] == [] and run["previous"] == put["parent"]
    assert solo.json("verify", "c")["outside_sources"] == [put["id"]]
    assert solo.json("replay", "c")["same"]


def test_files_go_with_an_atomic_run_that_fails(server, solo):
    head = server.sh("true")
    assert not server.sh("false", files={"a": "1"}, atomic=True)["advanced"]
    server.sh("true", files={"b": "1"}, expect="c~5", status=404)
    assert server.get("/v1/runs/c")["id"] == head["id"] and solo.names() == []


def test_from_and_expect(server):
    first = server.sh("echo 1 >a")
    server.sh("echo 2 >a", expect=first["id"])
    server.sh("true", expect=first["id"], status=409)
    assert server.sh("cat a", channel=None, **{"from": "c~1"})["stdout"] == "1\n"
    server.sh("true", status=409, **{"from": "c~1"})


def test_limits_are_read_as_people_type_them(server):
    run = server.sh("sleep 20", limits={"timeout": 0.3, "memory": "64m", "cpus": "0.5", "pids": 9})
    limits = {name: limit["value"] for name, limit in run["limits"].items()}
    assert run["status"] == "timeout"
    wanted = {"timeout_ms": 300, "memory": 64 * MIB, "millicpus": 500, "pids": 9}
    assert wanted.items() <= limits.items()


def test_the_operators_flags_bind_every_run(serve, solo):
    (solo.home / "data").mkdir()
    (solo.home / "data/f").write_text("mounted\n")
    server = serve("--timeout=5s", "--no-scratch", "-e", "A=1", "--mount", solo.home / "data")
    run = server.sh(f"echo $A; cat {solo.home}/data/f; touch /tmp/x || echo no", scratch=True)
    assert (run["stdout"], run["limits"]["timeout_ms"]["value"]) == ("1\nmounted\nno\n", 5000)
    assert [grant["kind"] for grant in run["grants"]] == ["mount"]
    server.sh("true", limits={"timeout": 6}, status=403, says="timeout")


def test_a_caller_picks_an_image_unless_the_operator_has(serve, solo):
    (solo.home / "tool.tar").write_bytes(images.Image(images.busybox()).saved("tool:1"))
    solo.call("image", "import", "tool:1", "tool.tar")
    assert serve().sh("true", image="tool:1")["image"]["pinned"]
    fixed = serve("--image=tool:1")
    assert fixed.sh("true")["image"]["pinned"]
    fixed.sh("true", image="host", status=403, says="only the image")


def test_a_token_gets_only_the_grants_that_policy_lists_for_it(network, serve, solo):
    site = network.site({"/": b"page"}, tls=False)
    solo.env["KEY"] = "a-long-secret"
    server = serve()
    asked = [
        {"grants": {"hosts": ["files.test:80"]}},
        {"grants": {"gateways": {"G": "http://files.test/"}}},
        {"grants": {"mounts": ["/usr/share"]}},
        {"grants": {"secrets": ["KEY"]}},
        {"inputs": {"i": "http://files.test/"}},
    ]
    for fields in asked:
        for wait in (True, False):
            server.sh("true", status=403, says="policy", wait=wait, **fields)
    assert site.connections == 0 and solo.json("log") == []

    grants = {"hosts": ["files.test:80"], "secrets": ["KEY"], "urls": ["http://files.test/"]}
    solo.set_policy({"grants": grants, "tokens": {"all": {"grants": grants}}})
    run = server.sh(
        "curl -s files.test; cat /inbox/i; echo $KEY",
        grants={"hosts": ["files.test:80"], "secrets": ["KEY"]},
        inputs={"i": "http://files.test/"},
    )
    assert run["stdout"] == "pagepage***\n"
    server.sh("echo a-long-secret", grants={"secrets": ["KEY"]}, status=422, says="secret")
    assert server.every("/v1/grants") == solo.json("grants")
    assert len(server.get("/v1/grants?of=c&since=1h")["items"][0]["connections"]) == 2
    server.client("other").sh("true", status=403, **asked[0])


@pytest.mark.parametrize("path", ["/etc/passwd", "~/x", "file:///etc/passwd", "store"])
def test_a_caller_names_no_path_of_the_host(server, path):
    server.sh("true", inputs={"i": path}, status=400, says="no path of the host")


def test_output_is_followed_live_and_can_be_resumed(server):
    run_id = server.submit(r"printf 'a\303'; sleep .2; printf '\251'; printf '\377.' >&2; sleep 60")
    with server.open("GET", f"/v1/runs/{run_id}/events") as response:
        events = read_events(response)
        early = [next(events)]
        while early[-1].id != "3-2":
            early.append(next(events))
        assert server.get(f"/v1/runs/{run_id}")["status"] == "running"
        assert "".join(event.data["text"] for event in early if event.kind == "stdout") == "aé"
        errors = [event.data for event in early if event.kind == "stderr"]
        assert errors == [{"text": "\ufffd.", "base64": "/y4="}]
        cancelled = server.post(f"/v1/runs/{run_id}/cancel")
        assert [(event.kind, event.data) for event in events] == [("end", cancelled)]
    rest = server.events(run_id, Last_Event_ID="1-2")
    assert [event.data for event in rest] == [{"text": "é"}, cancelled]


def test_a_log_that_was_cut_keeps_the_ids_that_it_had_live(server):
    run = server.sh("seq 100000", limits={"log_size": "64K"})
    whole = "".join(f"{n}\n" for n in range(1, 100001))
    kept = server.read("/v1/runs/c/stdout").decode()
    for seen, wanted in {
        0: kept,
        100: kept[100:],
        40000: kept[32768:],
        len(whole) - 7: "100000\n",
        len(whole): "",
    }.items():
        *events, end = server.events(run["id"], Last_Event_ID=f"{seen}-0")
        assert "".join(event.data["text"] for event in events) == wanted
        assert end.id == f"{len(whole)}-0"


def test_a_follower_who_does_not_read_holds_up_nothing(server):
    run_id = server.submit("sleep .3; head -c 20M /dev/zero | tr '\\0' x")
    with server.open("GET", f"/v1/runs/{run_id}/events") as response:
        assert server.finish(run_id)["exit_code"] == 0
        texts = [event.data["text"] for event in read_events(response) if event.kind == "stdout"]
    assert "".join(texts) == "x" * 20 * MIB


def test_a_cancelled_run_is_sealed_and_leaves_nothing(server, solo):
    mark = unique_seconds()
    run_id = server.start(f"trap '' TERM; echo 1 >a; echo started; sleep {mark}")
    run = server.post(f"/v1/runs/{run_id}/cancel")
    assert (run["status"], run["exit_code"], solo.names()) == ("cancelled", 130, ["a"])
    assert not processes_with(mark) and not cgroups_of(run_id) and not solo.workspaces()
    assert server.post(f"/v1/runs/{run_id}/cancel") == run


def test_a_run_is_cancelled_wherever_it_waits(serve, solo):
    server = serve("--workers=2")
    local = solo.start_sh(HOLD, channel="held")
    behind_the_command_line = server.submit("touch a", channel="held")
    running = server.start(HOLD)
    queued = server.submit("touch a", channel="other")
    *own, other = [run["status"] for run in server.every("/v1/queue")]
    assert (own, other) == (["running", "running", "queued"], "running")
    for run_id in (queued, behind_the_command_line):
        run = server.post(f"/v1/runs/{run_id}/cancel")
        assert (run["status"], run["advanced"], run["changes"]) == ("cancelled", False, [])
    server.post(f"/v1/runs/{running}/cancel")
    local.terminate()
    assert local.wait() == 130 and solo.json("verify", queued)["ok"]


def test_a_download_is_cancelled(network, serve, solo):
    site = network.listen(stall, port=80)
    urls = {"urls": ["http://files.test/"]}
    solo.set_policy({"grants": urls, "tokens": {"all": {"grants": urls}}})
    server = serve()
    run_id = server.submit("true", inputs={"i": "http://files.test/"})
    wait_for(lambda: site.live)
    with without_hanging():
        assert server.post(f"/v1/runs/{run_id}/cancel")["status"] == "cancelled"
    assert not helpers()


def test_runs_of_a_channel_keep_their_order_and_hold_up_no_other(serve):
    server = serve("--workers=2")
    first = server.start(HOLD)
    queued = [server.submit(f"echo {n} >>order") for n in range(8)]
    assert server.sh("echo free", channel="other")["stdout"] == "free\n"
    server.post(f"/v1/runs/{first}/cancel")
    server.finish(queued[-1])
    assert server.read("/v1/runs/c/files/order").split() == [b"%d" % n for n in range(8)]


def test_an_accepted_run_that_cannot_start_still_gets_an_entry(server):
    head = server.sh("true")["id"]
    first = server.start(HOLD)
    late = server.submit("true", expect=head)
    server.post(f"/v1/runs/{first}/cancel")
    run = server.finish(late)
    assert (run["status"], run["advanced"]) == ("failed", False) and head in run["error"]


def test_a_run_outlives_its_connection(server, solo):
    ahead = solo.start_sh(HOLD)
    body = json.dumps({"argv": ["sh", "-c", "sleep .5; echo 1 >a"], "channel": "c"})
    head = f"POST /v1/runs HTTP/1.1\r\nHost: x\r\nTOKEN\r\nContent-Length: {len(body)}\r\n\r\n"
    with server.raw(head + body):
        wait_for(lambda: server.every("/v1/queue"))
    ahead.terminate()
    assert server.sh("cat a")["stdout"] == "1\n"


def test_a_key_makes_one_run_however_often_it_is_sent(serve, solo):
    servers = [serve(), serve()]
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: servers[0].sh("sleep .3; echo >>n", key="k"), range(8)))
    servers[0].kill()
    runs += [server.sh("sleep .3; echo >>n", key="k") for server in (servers[1], serve())]
    assert all(run == runs[0] for run in runs) and len(solo.json("log")) == 1
    servers[1].sh("true", key="k", status=409, says="another request")


def test_a_key_that_is_under_way_is_not_taken_by_another_request_or_server(serve):
    first, second = serve(), serve()
    run_id = first.start(HOLD, key="k")
    assert first.submit(HOLD, key="k") == run_id
    first.sh("true", key="k", status=409, says="another request")
    second.sh(HOLD, key="k", wait=False, status=409, says="under way")
    first.post(f"/v1/runs/{run_id}/cancel")
    assert second.submit(HOLD, key="k") == run_id


def test_a_refusal_does_not_use_up_a_key(server):
    server.sh("true", key="k", status=404, **{"from": "later"})
    server.sh("true", channel="later")
    assert server.sh("true", key="k", **{"from": "later"})["advanced"]


def test_uploads_forks_and_resets_take_keys_too(server, solo):
    for method, target, body in [
        ("PUT", "c/files/a", b"1"),
        ("POST", "d/fork", {"from": "c"}),
        ("POST", "d/reset", {"to": "c"}),
    ]:
        sent = method, f"/v1/channels/{target}", body
        first, again = (server.call(*sent, Idempotency_Key=target).json for _ in range(2))
        assert first == again
    assert len(solo.json("log")) == 3
    server.call("PUT", "/v1/channels/c/files/a", b"2", 409, Idempotency_Key="c/files/a")


def test_every_accepted_run_is_recorded_after_a_kill(serve, solo):
    server, mark = serve(), unique_seconds()
    running = server.start(f"echo started; sleep {mark}", key="running")
    queued = server.submit("touch a", key="queued", files={"f": "1"})
    server.kill()
    wait_for(lambda: not processes_with(mark))
    server = serve()
    assert [server.finish(run)["status"] for run in (running, queued)] == ["interrupted"] * 2
    assert server.submit("touch a", key="queued", files={"f": "1"}) == queued
    assert len(solo.json("log")) == 2 and not cgroups_of(running) and not solo.workspaces()
    assert all(solo.json("verify", run)["ok"] for run in (running, queued))


def test_a_server_records_the_runs_of_one_that_died(serve):
    first, second = serve(), serve()
    run_id, live = first.start(HOLD), second.start(HOLD, channel="d")
    first.kill()
    seen = set()

    def is_recorded():
        answer = second.call("GET", f"/v1/runs/{run_id}", status=None)
        seen.add(json.loads(answer.data)["status"] if answer.status == 200 else answer.status)
        return "interrupted" in seen

    wait_for(is_recorded)
    assert seen <= {"running", 404, "interrupted"}
    assert second.post(f"/v1/runs/{live}/cancel")["status"] == "cancelled"


def test_a_new_key_counts_without_a_restart(server, solo):
    before = server.sh("true")
    solo.call("key", "rotate")
    after = server.sh("true")
    assert before["signer"] != after["signer"] == server.get("/v1/key")["id"]
    assert server.get("/v1/runs/c/verification")["signers"] == solo.json("verify", "c")["signers"]
