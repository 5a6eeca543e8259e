"""Tests `ps`, `show`, `logs` and `cancel` on the runs of other processes."""

import json

import pytest

from harness import DEADLINE, wait_for

SCRIPT = "echo err >&2; echo out; echo kept >f; echo ready; sleep 99"


def start(owner, request, script, *flags):
    """Starts a script on the channel c, in a process of the given kind."""
    box = request.getfixturevalue("solo")
    if owner.startswith("server"):
        box = request.getfixturevalue("caller_of")(request.getfixturevalue("server"))
    words = ["run", "-c", "c"]
    if owner.endswith("session"):
        request.getfixturevalue("allow_remote_sessions")
        box.call("session", "start", "c", *flags)
        words, flags = ["exec", "c"], ()
    process = box.start(*words, *flags, "--label=k=v", "--", "sh", "-c", script)
    while (line := process.stdout.readline()) != b"ready\n":
        assert line, process.stderr.read()
    return process


@pytest.mark.parametrize("owner", ["cli", "server", "session", "server-session"])
def test_a_live_run_is_listed_shown_followed_and_cancelled(cli, request, owner):
    process = start(owner, request, SCRIPT)
    [live] = cli.json("ps")
    assert (live["channel"], live["status"], live["labels"]) == ("c", "running", {"k": "v"})
    assert live["argv"] == ["sh", "-c", SCRIPT] and live["started"]
    short = live["id"][:14]
    assert live["id"] in cli.text("ps") and "running" in cli.text("show", short)
    assert cli.json("show", short)["status"] == "running"
    wait_for(lambda: cli.out("logs", short) == b"out\nready\n")
    wait_for(lambda: cli.call("logs", short).stderr == b"err\n")

    follower = cli.start("logs", "-f", "c")
    assert follower.stdout.read(10) == b"out\nready\n"
    ended = cli.json("cancel", short)
    assert (ended["id"], ended["status"]) == (live["id"], "cancelled")
    assert follower.communicate(timeout=DEADLINE) == (b"", b"err\n") and follower.returncode == 0
    assert process.wait(DEADLINE) == ended["exit_code"]
    assert cli.json("ps") == [] and cli.text("cat", "c:f") == "kept\n"
    assert cli.out("logs", short) == cli.out("logs", "-f", short) == b"out\nready\n"
    assert "had ended already" in cli.text("cancel", short)
    cli.refused("cancel", "c", code=2, says="no live run")


@pytest.mark.parametrize("owner", ["cli", "server", "session"])
def test_a_follower_of_a_cut_log_gets_its_head_and_its_tail_once(cli, request, owner):
    start(owner, request, "seq 3000; echo ready; sleep 99", "--log-size=2K")
    follower = cli.start("logs", "-f", "c", bufsize=0)
    assert follower.stdout.read(2) == b"1\n"
    run = cli.json("cancel", "c")
    shown = b"1\n" + follower.communicate(timeout=DEADLINE)[0]
    kept = cli.out("logs", run["id"])
    whole = "".join(f"{n}\n" for n in range(1, 3001)).encode() + b"ready\n"
    assert b"bytes cut" in kept and shown in (kept, whole) and follower.returncode == 0


def test_cancel_names_one_command_of_a_session_and_not_the_session(cli, solo):
    session = solo.json("session", "start", "c")["id"]
    for _ in range(2):
        assert solo.start("exec", "c", "--", "sh", "-c", "echo; sleep 99").stdout.readline()
    first, second = cli.json("ps")
    assert first["session"] == session
    cli.refused("cancel", session, code=2, says="outseal session stop c")
    cli.refused("cancel", "c", code=2, says="several live runs")
    cli.call("cancel", first["id"])
    assert cli.json("ps") == [second]


def test_a_run_that_waits_in_a_servers_queue(server, solo, caller_of):
    far = caller_of(server)
    first, second = server.start("echo; sleep 99"), server.submit("echo second")
    for box in solo, far:
        statuses = {run["id"]: run["status"] for run in box.json("ps")}
        assert statuses == {first: "running", second: "queued"}
        assert box.out("logs", second) == b""
    solo.refused("cancel", second, code=2, says="server's queue")
    followers = [box.start("logs", "-f", second) for box in (solo, far)]
    solo.call("cancel", "c")
    assert [it.communicate(timeout=DEADLINE)[0] for it in followers] == [b"second\n"] * 2


def test_a_run_whose_process_dies(cli, solo):
    process = solo.start_sh("echo out; sleep 99")
    [live] = cli.json("ps")
    follower = cli.start("logs", "-f", live["id"])
    assert follower.stdout.readline() == b"out\n"
    process.kill()
    assert b"process died" in follower.communicate(timeout=DEADLINE)[1]
    assert follower.returncode == 2 and cli.json("ps") == []
    assert cli.json("cancel", live["id"])["status"] == "interrupted"
    assert not list((solo.store / "cache/cancel").iterdir())


def test_a_token_reaches_only_the_live_runs_in_its_scope(server, solo, caller_of):
    mine = caller_of(server.client("mine", "--prefix=mine"))
    reader = caller_of(server.client("reader", "--read-only"))
    solo.start_sh("echo private; sleep 99", "-e", "V=private-value")
    solo.start_sh("echo; sleep 99", channel="mine/a")
    ids = {run["channel"]: run["id"] for run in reader.json("ps")}
    assert [run["id"] for run in mine.json("ps")] == [ids["mine/a"]]
    for words in ["show"], ["logs"], ["logs", "-f"], ["cancel"]:
        assert mine.call(*words, ids["c"], code=2).stdout == b""
    scoped = server.client("direct", "--prefix=mine")
    for method, part in ("GET", ""), ("GET", "/stdout"), ("GET", "/events"), ("POST", "/cancel"):
        scoped.call(method, f"/v1/runs/{ids['c']}{part}", status=404)
    assert "private-value" not in json.dumps(reader.json("show", ids["c"]))
    reader.call("cancel", ids["c"], code=2)
    assert mine.json("cancel", "mine/a")["status"] == "cancelled"
    assert [run["id"] for run in solo.json("ps")] == [ids["c"]]


def test_live_output_has_no_secret(cli, solo):
    solo.env["KEY"] = "a-secret-value-1234"
    solo.start_sh('echo "is $KEY"; sleep 99', "--secret=KEY")
    [live] = cli.json("ps")
    wait_for(lambda: cli.out("logs", live["id"]).endswith(b"\n"))
    assert b"a-secret" not in cli.out("logs", live["id"]) + cli.out("show", live["id"], "--json")
    cli.call("cancel", "c")
