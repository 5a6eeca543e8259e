"""Tests how the entries of a session are shown, verified, exported, imported and pruned."""

import contextlib
import json
import os
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

import forge
from bundle_checks import judge_bundle, through
from forge import place, request
from harness import Box, processes_with, wait_for
from http_server import Server
from images import Image, busybox, load
from mcp_client import McpClient
from network_namespace import IsolatedNetwork
from upkeep import assert_sound, damage

Json = dict[str, Any]
THEIRS = ["--store", "theirs"]
FIELDS = ("session", "session_event", "session_ended", "pause")
OTHER_ID = "run_" + "0" * 24


@contextlib.contextmanager
def session(box: Box, *flags: str, channel: str = "c") -> Iterator[str]:
    """Yields the id of a new session, and stops the session afterwards if it is still live."""
    try:
        yield box.json("session", "start", channel, *flags)["id"]
    finally:
        box.call("session", "stop", channel, code=None)


def execute(box: Box, script: str, *flags: str, code: int = 0) -> Json:
    words = ["exec", "c", "--json", *flags, "--", "sh", "-ec", script]
    run: Json = json.loads(box.call(*words, code=code).stdout)
    return run


def fields_shown(box: Box, ref: str) -> dict[str, str]:
    return {line[:10].strip(): line[11:] for line in box.text("show", ref).splitlines()}


def holds(box: Box, ref: str = "c") -> list[str]:
    found: list[str] = box.json("verify", ref)["holds"]
    return found


def judge_export(box: Box, *flags: str, ref: str = "c") -> Json:
    box.call("export", ref, "b.tar", *flags)
    verdict: Json = judge_bundle(box, "b.tar")
    return verdict


def send(box: Box, *flags: str) -> None:
    """Copies the channel to the other store, through a bundle that both verifiers accept."""
    head = judge_export(box, *flags)["id"]
    box.call("key", "trust", "own.pem", *THEIRS)
    box.call("import", "b.tar", *THEIRS)
    box.call("fork", head, "c", *THEIRS)


class Ids(NamedTuple):
    before: str
    start: str
    command: str
    put: str
    end: str


def record_session(box: Box) -> Ids:
    before = box.sh("echo before >before")["id"]
    with session(box, "--publish=8000", "--idle=5m") as start:
        command = execute(box, "echo made in the session >made")["id"]
        box.host("echo given >given")
        put = box.json("put", "c", "given")["id"]
        return Ids(before, start, command, put, box.json("session", "stop", "c")["id"])


@pytest.fixture(scope="module")
def ids(module_box: Box) -> Ids:
    """Records a whole session, for the tests that leave the channel `c` as it is."""
    return record_session(module_box)


def test_the_run_object_says_which_entries_came_from_a_session(module_box: Box, ids: Ids) -> None:
    rows = {row["id"]: tuple(row[key] for key in FIELDS) for row in module_box.json("log", "c")}
    pause = rows[ids.command][3]
    assert pause in ("freezer", "signals")
    assert rows == {
        ids.before: (None, None, None, None),
        ids.start: (ids.start, "start", None, None),
        ids.command: (ids.start, "command", None, pause),
        ids.put: (None, None, None, None),
        ids.end: (ids.start, "end", "stop", "ended"),
    }
    for id, row in rows.items():
        for shown in module_box.json("show", id), module_box.json("verify", id):
            assert tuple(shown[key] for key in FIELDS) == row


def test_log_and_show_put_a_session_into_words(module_box: Box, ids: Ids) -> None:
    rows = [" ".join(row.split()[3:]) for row in module_box.text("log", "c").splitlines()]
    assert rows == [
        "session ended (stop)",
        "put",
        "exit 0 (session) sh -ec 'echo made in the session >made'",
        "session started",
        "exit 0 sh -ec 'echo before >before'",
    ]
    start, command, end = (fields_shown(module_box, id) for id in (ids.start, ids.command, ids.end))
    assert start["session"].startswith(f"the start of {ids.start}, with --idle 300 s")
    assert command["session"] == f"a command in {ids.start}"
    assert command["pause"].startswith(module_box.json("show", ids.command)["pause"] + " (")
    assert end["session"] == f"the end of {ids.start}: stop (it was asked to stop)"
    assert start["grants"] == command["grants"] == end["grants"] == "a session, --publish 8000"
    assert "command" not in start | end and "pause" not in start
    assert not {"session", "pause"} & fields_shown(module_box, ids.before).keys()


def test_grants_lists_the_published_port(module_box: Box, ids: Ids) -> None:
    listed = module_box.json("grants", "c", "--since=1h")
    assert [entry["id"] for entry in listed] == [ids.end, ids.command, ids.start]
    assert all({"kind": "publish", "port": 8000} in entry["grants"] for entry in listed)
    assert "  granted a session\n  granted --publish 8000\n" in module_box.text("grants", ids.end)


def test_the_report_marks_the_session(module_box: Box, ids: Ids) -> None:
    page = module_box.text("report", "c")
    for words in ">session started<", ">session ended (stop)<", "\u2717 fresh", "<dt>Sessions":
        assert words in page
    assert f"<dt>Session<dd>a command in {ids.start}<dt>Pause" in page
    assert page.count("<dt>Session<dd>") == 3 and page.count("<h3>Command</h3>") == 2


def test_a_model_reads_the_session_in_its_history(module_box: Box, ids: Ids) -> None:
    with contextlib.closing(McpClient(module_box, "-c", "c")) as client:
        steps = {step["id"]: step for step in client.use("history")["steps"]}
    assert steps[ids.start]["outcome"] == "session started"
    assert steps[ids.end]["outcome"] == "session ended (stop)"
    assert steps[ids.start]["what"].startswith(f"the start of {ids.start}")
    assert steps[ids.command]["what"].startswith("(session) sh -ec")


def test_a_server_shows_the_same(solo: Box, server: Server) -> None:
    ids = record_session(solo)
    remote = through(solo, server.client("reader"))
    for words in ["log", "c"], ["show", ids.end], ["show", ids.command], ["grants", "c"]:
        assert solo.text(*words, *remote) == solo.text(*words)
    solo.refused("verify", "c", "--require=fresh", *remote, code=1, says="came from a session")


def test_a_running_command_names_its_session(solo: Box, server: Server) -> None:
    solo.set_policy({"grants": {"sessions": True}, "tokens": {"*": {"grants": {"sessions": True}}}})
    client = server.client("writer")
    with session(solo) as start:
        id = client.start("echo; sleep 60", session=start, background=True)
        running = client.get(f"/v1/runs/{id}")
        assert running["status"] == "running"
        assert tuple(running[key] for key in FIELDS) == (start, "command", None, None)
    assert client.finish(id)["status"] == "cancelled"
    assert fields_shown(solo, id)["session"] == f"a background command in {start}"
    judge_export(solo)


def test_a_report_keeps_a_session_out_of_scope_to_itself(solo: Box, server: Server) -> None:
    with session(solo) as start:
        solo.call("fork", "c", "team/c")
    page = server.client("team", "--prefix=team/").read("/v1/runs/team%2Fc/report").decode()
    assert "out of scope" in page and "\u2717 fresh" in page
    assert start not in page and "<dt>Session" not in page


def test_summaries_say_how_a_session_ended(solo: Box) -> None:
    with session(solo):
        assert b" in a session, 1 added" in solo.call("exec", "c", "--", "touch", "a").stderr
        assert " on c: session ended (stop) after " in solo.text("session", "stop", "c")
    with session(solo, "--idle=100ms"):
        wait_for(lambda: solo.json("show", "c")["session_event"] == "end")
    assert solo.text("channels").endswith("session ended (idle)\n")
    assert "--idle time" in fields_shown(solo, "c")["session"]


def test_fresh_fails_for_all_that_builds_on_a_session(solo: Box) -> None:
    load(solo, Image(busybox()))
    before = solo.sh("true", "--image=tool:1")["id"]
    solo.call("verify", "c", "--require=fresh,hermetic")
    with session(solo, "--image=tool:1") as start:
        solo.host("touch given")
        solo.call("put", "c", "given")
        solo.call("fork", "c", "forked")
    solo.sh("true", "--image=tool:1")
    solo.sh("true", "--image=tool:1", "-i", "in=@c", channel="reader")
    for ref in start, "forked", "c", "reader":
        assert holds(solo, ref) == [
            "success",
            "all-success",
            "no-network",
            "pinned-image",
            "complete",
        ]
    for word in "fresh", "hermetic":
        solo.refused(
            "verify", "c", f"--require={word}", code=1, says=f"{start} came from a session"
        )
    solo.call("reset", "c", before)
    solo.call("verify", "c", "--require=fresh,hermetic")


def test_a_published_port_counts_as_network(module_box: Box, ids: Ids) -> None:
    module_box.call("verify", ids.before, "--require=no-network")
    module_box.refused("verify", "c", "--require=no-network", code=1, says="had a publish grant")


def test_a_start_or_an_end_hides_no_failure(solo: Box) -> None:
    def assert_fails_for(run: Json) -> None:
        says = f"{run['id']} ended with exit {run['exit_code']}"
        solo.refused("verify", "c", "--require=success", code=1, says=says)
        solo.export_proof()
        alone = ["verify", "--key=key.pem", "--receipt=receipt.json", "--require=success"]
        solo.refused(*alone, code=1, says="verify a bundle")

    failed = solo.sh("exit 3", code=3)
    with session(solo):
        assert_fails_for(failed)
    assert_fails_for(failed)
    with session(solo):
        failed = execute(solo, "exit 4", code=4)
    assert_fails_for(failed)
    with session(solo):
        execute(solo, "true")
    assert "success" in holds(solo) and "all-success" not in holds(solo)


def test_an_end_at_a_limit_is_no_success(solo: Box) -> None:
    with session(solo, "--outbox-size=1M"):
        execute(solo, "head -c 8M /dev/zero >big", code=137)
        wait_for(lambda: solo.json("log", "c")[0]["session_event"] == "end")
    end = solo.json("log", "c")[0]
    assert (end["status"], end["session_ended"]) == ("outbox_limit", "limit")
    assert solo.text("log", "c", "-n1").endswith("outbox_limit  (not advanced) (session ended)\n")
    solo.refused("verify", end["id"], "--require=success", code=1, says="ended with outbox_limit")
    judge_export(solo, "--complete", ref=end["id"])


def test_an_end_that_withholds_a_secret_says_so(solo: Box) -> None:
    solo.env["TOKEN"] = "the-value-of-the-token"
    with session(solo, "--secret=TOKEN"):
        execute(solo, "echo $TOKEN >leak", code=125)
        said = solo.call("session", "stop", "c", code=1).stdout.decode()
    assert "session ended with secret_withheld" in said
    assert "the session itself ended with exit 0" in said
    says = f"{judge_export(solo, '--complete')['id']} ended with secret_withheld"
    solo.refused("verify", "c", "--require=success", code=1, says=says)


def test_a_session_that_never_started_leaves_an_entry_that_verifies(
    solo: Box, network: IsolatedNetwork
) -> None:
    site = network.local_site({})
    solo.call("session", "start", "c", "-i", f"absent={site.url}/absent", code=2)
    [end] = solo.json("log")
    assert (end["session_event"], end["status"], end["advanced"]) == ("end", "failed", False)
    assert "success" not in judge_export(solo, ref=end["id"])["holds"]


def test_a_drill_in_a_session_verifies(solo: Box) -> None:
    solo.call("drill", "--session")
    entries = solo.json("log")
    assert [entry["session_event"] for entry in entries] == ["end", "command", "start"]
    for entry in entries:
        assert "fresh" not in judge_export(solo, ref=entry["id"])["holds"]


def test_an_end_that_is_sealed_late_verifies(solo: Box, small_disk: Callable[[str], None]) -> None:
    with session(solo) as start:
        execute(solo, "head -c 55M /dev/urandom >big", code=125)
        failed = json.loads(solo.call("session", "stop", "c", "--json", code=1).stdout)
    assert (failed["status"], failed["advanced"]) == ("failed", False)
    small_disk("200M")
    sealed = solo.json("seal", failed["id"])
    assert tuple(sealed[key] for key in FIELDS) == (start, "end", "stop", "ended")
    assert solo.names() == ["big"] and judge_export(solo)["id"] == sealed["id"]


def parent_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_the_entries_of_killed_processes_verify(solo: Box) -> None:
    label = f"LABEL={solo.home.name}"
    with session(solo, "-e", label):
        caller = solo.start("exec", "c", "--", "sh", "-c", "echo; sleep 60")
        assert caller.stdout.readline()
        caller.kill()
        caller.wait()
        execute(solo, "touch kept")
        # The holder's children may have its command line too.
        found = {int(path.name) for path in processes_with(label)}
        [holder] = [pid for pid in found if parent_of(pid) not in found]
        os.kill(holder, signal.SIGKILL)
        wait_for(lambda: solo.json("log", "c")[0]["session_event"] == "end")
    lost = [entry for entry in solo.json("log", "c") if entry["status"] == "interrupted"]
    assert [entry["session_event"] for entry in lost] == ["end", "command"]
    for entry in lost:
        assert (entry["pause"], entry["session_ended"]) == (None, None)
        assert "success" not in judge_export(solo, "--complete", ref=entry["id"])["holds"]
    solo.sh("test -e kept")
    judge_export(solo, "--complete")
    assert_sound(solo)


def test_replay_refuses_only_the_entries_of_a_session(module_box: Box, ids: Ids) -> None:
    module_box.refused("replay", ids.start, code=2, says="it is the start of a session")
    module_box.refused("replay", ids.end, code=2, says="it is the end of a session")
    module_box.refused("replay", ids.command, code=2, says="it ran in a session")
    later = module_box.sh("cat made", "--from", ids.command, channel=None)
    replayed = module_box.json("replay", later["id"])
    assert replayed["same"] and replayed["replay"]["session"] is None
    assert "fresh" not in holds(module_box, replayed["replay"]["id"])


def test_why_does_not_blame_a_command_for_a_background_write(solo: Box) -> None:
    writer = "mkfifo /tmp/go /tmp/done; (cat /tmp/go; echo late >late; : >/tmp/done) >/dev/null &"
    with session(solo) as start:
        execute(solo, writer)
        bystander = execute(solo, ": >/tmp/go; cat /tmp/done; echo said")["id"]
    solo.host("echo late >late; echo said >said")
    told = solo.text("why", "late")
    assert f"written as late in a session, by the time of {bystander} on c" in told
    assert f"session: {start}" in told and f"{start} on c: session started" in told
    assert "command: \n" not in told
    assert f"the stdout of {bystander}" in solo.text("why", "said")

    ordinary = solo.sh("mkdir d; echo late >d/late")["id"]
    solo.host("mkdir d; cp late d")
    told = solo.text("why", "d/late")
    assert f"written as d/late by {ordinary}" in told
    assert f"also written as late in a session, by the time of {bystander}" in told
    assert solo.json("why", "d/late")["others"][0]["session"] == start


def terms(statement: Json) -> Json:
    found: Json = request(statement)["session"]
    return found


def execution(statement: Json) -> Json:
    found: Json = place(statement)["execution"]
    return found


def pass_off_as_fresh(statement: Json) -> None:
    del request(statement)["session"]
    request(statement)["grants"] = []


def pass_off_as_start(statement: Json) -> None:
    own_id = forge.metadata(statement)["invocationId"]
    terms(statement).update(id=own_id, event="start", idleMs=1, lifetimeMs=1)
    request(statement)["argv"] = []
    del execution(statement)["pause"]


def grant(added: Json) -> Callable[[Json], object]:
    return lambda statement: request(statement)["grants"].append(added)


# For each kind of entry, these are the false statements and what `verify` says of each.
LIES: dict[str, list[tuple[Callable[[Json], object], str]]] = {
    "run": [
        (lambda it: request(it).update(argv=[]), "the list 'argv' is empty"),
        (grant({"kind": "session"}), "has a session grant, but names no session"),
        (grant({"kind": "publish", "port": 80}), "publishes a port, but names no session"),
        (lambda it: execution(it).update(pause="freezer"), "it has 'pause'"),
    ],
    "start": [
        (lambda it: request(it).update(argv=["true"]), "it has a command"),
        (lambda it: terms(it).update(id=OTHER_ID), "not that of the session's start"),
        (lambda it: terms(it).update(idleMs=0), "'session' is malformed"),
        (lambda it: terms(it).pop("lifetimeMs"), "'session' is malformed"),
        (pass_off_as_fresh, "the list 'argv' is empty"),
    ],
    "command": [
        (lambda it: request(it).update(argv=[]), "the list 'argv' is empty"),
        (lambda it: request(it).update(session=None), "'session' is malformed"),
        (lambda it: request(it).pop("session"), "but names no session"),
        (lambda it: request(it).update(grants=[]), "exactly one session grant"),
        (grant({"kind": "session"}), "exactly one session grant"),
        (grant({"kind": "publish", "port": 65536}), "no valid port"),
        (lambda it: terms(it).update(event="other"), "'session' is malformed"),
        (lambda it: terms(it).update(id="c"), "'session' is malformed"),
        (lambda it: terms(it).update(background=False), "'session' is malformed"),
        (lambda it: terms(it).update(terminal=1), "'session' is malformed"),
        (lambda it: terms(it).update(id=OTHER_ID), "does not follow the start of its session"),
        (lambda it: execution(it).pop("pause"), "'pause' is missing"),
        (lambda it: execution(it).update(ended="stop"), "it has 'ended'"),
        (pass_off_as_fresh, "it has 'pause'"),
        (pass_off_as_start, "which no session's start does"),
    ],
    "end": [
        (lambda it: request(it).update(argv=["true"]), "it has a command"),
        (lambda it: execution(it).update(ended=1), "'ended' is missing or malformed"),
        (lambda it: terms(it).update(id=OTHER_ID), "does not follow the start of its session"),
    ],
}


def test_both_verifiers_refuse_false_session_fields(solo: Box) -> None:
    def try_lies(kind: str) -> None:
        true = solo.statement()
        for lie, says in LIES[kind]:
            forge.rewrite(solo, "c", lie)
            solo.refused("verify", "c", code=1, says=says)
            solo.call("export", "c", "b.tar")
            judge_bundle(solo, "b.tar", says=says)
            forge.rewrite(solo, "c", lambda statement: statement.update(true))
        judge_export(solo)

    # Only the log's last entry can be signed anew, so the log is cut back after each kind.
    solo.sh("true")
    with session(solo):
        execute(solo, "touch a")
    for size, kind in (4, "end"), (3, "command"), (2, "start"), (1, "run"):
        forge.cut_log(solo, size)
        try_lies(kind)


def test_a_receipt_alone_is_checked_too(solo: Box) -> None:
    with session(solo):
        pass
    forge.rewrite(solo, "c", lambda statement: request(statement).update(grants=[]))
    solo.export_proof()
    solo.refused("verify", "--key=key.pem", "--receipt=receipt.json", code=1, says="session grant")


def test_an_edited_store_is_caught(solo: Box) -> None:
    ids = record_session(solo)
    edit = "UPDATE entries SET statement = CAST(replace(statement, ?, ?) AS BLOB) WHERE id = ?"
    for id, true, false in [
        (ids.start, '"port":8000', '"port":8001'),
        (ids.command, '"session":{', '"nothing":{'),
        (ids.end, '"ended":"stop"', '"ended":"idle"'),
    ]:
        solo.sql(edit, true, false, id)
        solo.refused("verify", ids.end, code=1, says="signature")
        solo.sql(edit, false, true, id)
    solo.call("verify", "c")
    damage(solo, b"made in the session\n")
    assert ids.command in solo.refused("verify", "c", code=1, says="/outbox/made")


def test_a_session_with_every_grant_survives_upkeep(solo: Box, network: IsolatedNetwork) -> None:
    site = network.local_site({"*": b"fetched\n"})
    load(solo, Image(busybox()))
    solo.env["TOKEN"] = secret = "the-value-of-the-token"
    solo.host("echo shared input >shared; echo own input >own; echo put >put")
    flags = ["--image=tool:1", "--writable-root", "--secret=TOKEN", "--publish=8000"]
    flags += [f"--gateway=site={site.url}", "-e", "SHARED=value", "-i", "shared=shared"]
    flags += ["-i", f"download={site.url}/input"]
    step = """wget -qO- $OUTSEAL_GATEWAY_SITE/$N >got; cat /inbox/* >inputs; echo $TOKEN $SHARED
        for place in . ~ /etc; do echo $place $N >$place/latest; echo $place $N >$place/$N; done"""
    with session(solo, *flags):
        for n in range(3):
            run = execute(solo, step, "-e", f"N={n}", "-i", "own=own")
            assert run["network"]["allowed"] == 1
            solo.call("put", "c", "put")
            verdict = judge_export(solo, "--complete" if n == 0 else "--with=home,logs,inputs,env")
            assert (verdict["pruned"] > 0) == (n > 0)
            assert solo.json("prune", "--keep=1")["released"] > 0
            solo.call("gc")
            assert_sound(solo)
        # These are the bytes of a file that a prune has deleted.
        execute(solo, "echo . 0 >latest; rm 0")
        solo.call("prune", "--keep=1")
        solo.call("gc")
        end = solo.json("session", "stop", "c")
    assert (end["status"], end["omitted"], end["pruned"]) == ("exited", [], False)
    assert "SHARED=value" in end["env"] and not solo.stores(secret)
    assert_sound(solo)

    send(solo, "--with=home,logs,inputs,env,states")
    assert solo.json("show", end["id"], *THEIRS)["session_ended"] == "stop"
    solo.refused("verify", "c", "--require=fresh", *THEIRS, code=1, says="came from a session")
    assert len(solo.json("grants", *THEIRS)) == 6
    assert_sound(solo, *THEIRS)
    kept = solo.sh("cat latest got ~/0 ~/latest /etc/1 /etc/latest")["stdout"]
    assert kept == ". 0\nfetched\n/home/sandbox 0\n/home/sandbox 2\n/etc 1\n/etc 2\n"


def test_a_session_can_start_where_a_bundle_left_out_the_home(solo: Box) -> None:
    solo.sh("echo private >~/old; echo out >out")
    send(solo)
    solo.env["OUTSEAL_STORE"] = solo.store = solo.home / "theirs"
    solo.call("key", "trust", "own.pem")
    (solo.home / "first.pem").write_bytes((solo.home / "own.pem").read_bytes())
    with session(solo):
        execute(solo, "test ! -e ~/old; echo new >~/new")
        execute(solo, "test -e ~/new")
    assert solo.sh("ls ~")["stdout"] == "new\n"
    assert_sound(solo)
    (solo.home / "second.pem").write_bytes(solo.out("key", "show"))
    solo.call("export", "c", "b.tar", "--with=home,states")
    judge_bundle(solo, "b.tar", keys=["first.pem", "second.pem"])
