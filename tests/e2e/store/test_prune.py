"""Tests that `prune` removes old content and keeps receipts, and that it is told from damage."""

import contextlib
import datetime
import hashlib
import json
import time

import pytest

import images
from bundle_checks import judge_bundle
from forge import Bundle, Key
from harness import MIB, sha256
from mcp_client import McpClient
from outseal import NotFound, Outseal
from upkeep import assert_sound, markers_in, noise, put, versions

THEIRS = ["--store", "theirs"]


@pytest.fixture
def old(solo):
    """Makes a run with every kind of content, and after it a head that has only `kept`."""
    (solo.home / "given").write_bytes(noise(MIB, 1))
    script = "tac /inbox/given >gone; echo kept >kept; head -c 999 gone; tail -c 999 gone >&2"
    run = solo.sh(script, "-i", "given=given", "--stdin", feed=noise(100, 2))
    solo.sh("rm gone")
    return run


def test_content_goes_and_receipts_stay(solo, old):
    receipt, listing = solo.out("receipt", "c~1"), solo.json("ls", "c~1")
    (solo.home / "checkpoint").write_bytes(solo.out("checkpoint"))
    result = solo.json("prune", "c")
    assert result["entries"] == [old["id"]] and MIB < result["bytes"] < 3 * MIB

    assert (solo.out("receipt", "c~1"), solo.json("ls", "c~1")) == (receipt, listing)
    assert solo.text("cat", "c~1:kept") == "kept\n"
    shown = solo.json("show", "c~1")
    assert shown["pruned"] and shown["stdout"] == "" and shown["truncated"]["stdout"]
    assert shown["changes"] == old["changes"] and not solo.json("show", "c")["pruned"]
    logged = solo.json("log")[0]
    assert (logged["id"], logged["kind"], logged["released"]) == (result["id"], "prune", 1)
    asked = solo.statement(result["id"])["predicate"]["buildDefinition"]["externalParameters"]
    assert "sha256:" + solo.out("cat", "sha256:" + asked["pruned"]["sha256"]).hex() == old["entry"]

    verdict = solo.json("verify", "c", "--checkpoint", "checkpoint")
    # The file, the artifact, the input, and three streams.
    assert (verdict["pruned"], verdict["omitted"]) == (6, 0) and "complete" not in verdict["holds"]
    solo.refused("verify", "c", "--require=complete", code=1, says="was pruned")
    solo.refused("verify", "c~1", code=1, says="was pruned")
    assert assert_sound(solo)["pruned"] == 1
    assert "Some content of earlier steps was pruned" in solo.text("report", "c")
    solo.call("gc")
    assert markers_in(solo.store) == set()


def test_what_needs_pruned_content_says_so_and_signs_nothing(solo, old):
    solo.call("prune", "c")
    log = solo.json("log")
    for words in [
        ("cat", "c~1:gone"),
        ("get", "c~1", "out"),
        ("tar", "c~1"),
        ("tar", "c~1", "--state"),
        ("fork", "c~1", "d"),
        ("reset", "c", "c~1"),
        ("replay", "c~1"),
        ("replay", "c"),
        ("export", "c~1", "b.tar"),
        ("export", "c", "b.tar", "--complete"),
    ]:
        solo.refused(*words, code=2, says=f"{old['id']} was pruned")
    for flag in "--from=c~1", "-ix=@c~1:gone":
        solo.refused("run", flag, "true", code=125, says="was pruned")
    assert solo.json("log") == log and not (solo.home / "b.tar").exists()
    assert solo.sh("cat /inbox/x", "-ix=@c~1:kept")["stdout"] == "kept\n"


def test_it_selects_by_channel_count_and_age(solo):
    a, b = versions(solo, "a", 3), versions(solo, "b", 2)
    time.sleep(0.01)
    moment = datetime.datetime.now(datetime.timezone.utc).isoformat()
    a += [put(solo, "a", data=b"4")]
    failed = [solo.sh("false", "--atomic", channel="a", code=1)["id"] for _ in range(2)]
    loose = solo.sh("true", channel=None)["id"]
    before = solo.json("log"), solo.sql("SELECT * FROM chunks")

    def chosen(*words):
        return set(solo.json("prune", "--dry-run", *words)["entries"])

    assert chosen("a") == {*a[:3], *failed}
    assert chosen("a", "b") == {*a[:3], *failed, b[0]}
    assert chosen("--keep=0") == {*a[:3], *failed, b[0], loose}
    assert chosen("--keep=1") == {*a[:3], failed[0], b[0]}
    assert chosen("--keep=2") == {*a[:2]}
    assert chosen("--older-than", moment) == {*a[:3], b[0]}
    assert chosen("a", "--older-than", moment, "--keep=3") == {a[0]}
    assert chosen("--older-than=1h") == set()
    assert a[0] in solo.text("prune", "-n", "a")
    assert (solo.json("log"), solo.sql("SELECT * FROM chunks")) == before

    rehearsed, done = solo.json("prune", "-n", "--keep=2"), solo.json("prune", "--keep=2")
    assert rehearsed["id"] is None and rehearsed["bytes"] == done["bytes"] > 0
    assert solo.json("prune", "--keep=2") | {"bytes": 0} == {
        "id": None,
        "dry_run": False,
        "released": 0,
        "entries": [],
        "bytes": 0,
    }
    assert chosen("--keep=1") == {a[2], failed[0], b[0]}


def test_bad_requests_are_refused(solo):
    for verb in ["prune", "c"], ["gc"], ["fsck"], ["backup", "b.db"]:
        solo.refused(*verb, code=2, says="there is no store.db")
    assert not solo.store.exists()
    versions(solo, "c", 2)
    solo.refused("prune", code=2, says="say what to prune")
    solo.refused("prune", "c", "C", code=2, says="there is no channel 'C'")
    solo.refused("prune", "", code=2, says="is not a channel name")
    solo.refused("prune", "--keep=-1", code=2, says="--keep")
    solo.refused("prune", "--older-than=30", code=2, says="is not a time")
    assert len(solo.json("log")) == 2


def test_a_loss_cannot_pass_for_a_prune(solo):
    put(solo, "c", early=b"early", shared=b"shared")
    solo.sh("rm early")
    middle = solo.json("show", "c")
    solo.sh("rm shared")
    solo.call("prune", "--keep=2")
    assert solo.json("verify", "c")["pruned"] == 2

    solo.sql("DELETE FROM chunks WHERE digest = ?", hashlib.sha256(b"shared").digest())
    solo.refused("verify", "c", code=1, says=f"{middle['id']}: /outbox/shared")
    solo.sql("INSERT INTO pruned SELECT ?, prune FROM pruned", bytes.fromhex(middle["entry"][7:]))
    solo.refused("verify", "c", code=1, says="a prune that did not release it")

    put(solo, "d", shared=b"shared")
    solo.call("gc")  # which goes by what was signed, and not by that row
    solo.call("prune", "d")
    solo.sh("rm shared", channel="d")
    solo.call("prune", "d")
    assert solo.out("cat", sha256(b"shared")) == b"shared"


def test_a_live_run_keeps_all_that_it_uses(solo):
    start, source = versions(solo, "c", 3, MIB)[:2]
    wanted = [solo.out("cat", f"{ref}:data") for ref in (start, source)]
    gate = solo.home / "gate"
    gate.mkdir()
    script = "echo; until [ -e $0/open ]; do sleep 0.02; done"
    words = ["--from", start, "-i", f"x=@{source}:data", "--mount", gate, "sh", "-c", script, gate]
    live = solo.start("run", "-c", "d", *words)
    assert live.stdout.readline()
    assert set(solo.json("prune", "c")["entries"]) == {start, source}
    solo.call("gc")
    live.terminate()
    assert live.wait() == 130

    solo.call("gc", "--drop-cache")
    assert [solo.out("cat", sha256(data)) for data in wanted] == wanted
    assert solo.json("verify", "d")["ok"] and assert_sound(solo)


def test_a_bundle_says_what_was_pruned_and_can_travel_on(solo, old):
    solo.call("prune", "c")
    assert not solo.json("export", "c", "b.tar")["complete"]
    assert judge_bundle(solo, "b.tar")["pruned"] == 6

    bundle = Bundle(solo.home / "b.tar")
    del bundle[f"pruned/{old['id']}"]
    (solo.home / "bad.tar").write_bytes(bundle.seal(Key(solo.store)).tar())
    assert judge_bundle(solo, "bad.tar")["pruned"] < 6
    bundle = Bundle(solo.home / "b.tar")
    bundle[f"pruned/run_{'0' * 24}"] = b""
    (solo.home / "bad.tar").write_bytes(bundle.seal(Key(solo.store)).tar())
    judge_bundle(solo, "bad.tar", says="nothing in it refers to")

    solo.call("key", "trust", "own.pem", *THEIRS)
    solo.call("fork", solo.json("import", "b.tar", *THEIRS)["id"], "d", *THEIRS)
    assert solo.json("verify", "d", *THEIRS)["omitted"] == 6 and assert_sound(solo, *THEIRS)
    assert solo.json("show", old["id"], *THEIRS)["truncated"]["stdout"]
    solo.call("export", "d", "on.tar", *THEIRS)
    (solo.home / "theirs.pem").write_bytes(solo.out("key", "show", *THEIRS))
    assert judge_bundle(solo, "on.tar", keys=["own.pem", "theirs.pem"])["omitted"] == 6


def test_imported_entries_go_with_their_import_and_can_come_again(solo, old):
    solo.call("export", "c", "b.tar", "--complete")
    (solo.home / "key.pem").write_bytes(solo.out("key", "show"))
    solo.call("key", "trust", "key.pem", *THEIRS)
    solo.call("fork", solo.json("import", "b.tar", *THEIRS)["id"], "d", *THEIRS)
    solo.call("key", "distrust", "key.pem", *THEIRS)
    solo.call("gc", *THEIRS)
    report = assert_sound(solo, *THEIRS)
    assert report["untrusted"] == 2 and report["bytes"] > 2 * MIB
    solo.call("key", "trust", "key.pem", *THEIRS)
    solo.call("verify", "d", "--require=complete", *THEIRS)

    solo.call("prune", "--keep=0", *THEIRS)
    solo.call("gc", *THEIRS)
    assert solo.json("verify", "d", *THEIRS)["pruned"] and assert_sound(solo, *THEIRS)
    assert markers_in(solo.home / "theirs") == set()
    solo.call("import", "b.tar", *THEIRS)
    solo.call("gc", *THEIRS)
    solo.call("verify", "d", "--require=complete", *THEIRS)


def test_an_image_stays_for_its_name_and_for_its_runs(solo):
    images.load(solo, images.tar_of(*images.busybox(), images.file("mark", noise(100, 7))))
    solo.call("gc", "--drop-cache")
    solo.sh("true", "--image=tool:1")
    solo.call("image", "rm", "tool:1")
    solo.call("gc", "--drop-cache")
    solo.call("replay", "c")
    solo.sh("true")
    solo.call("prune", "--keep=0")
    solo.call("gc")
    assert markers_in(solo.store) == set() and assert_sound(solo)
    solo.refused("replay", "c~1", code=2, says="its files pruned")


def test_a_run_that_waits_for_stdin_keeps_the_image_that_it_chose(solo):
    images.load(solo, images.tar_of(*images.busybox(), images.file("which", "first")))
    live = solo.start("run", "--stdin", "--image=tool:1", "cat", "/which", stdin=-1)
    live.stdin.write(bytes(MIB))  # more than a pipe holds, so it has begun to read
    live.stdin.flush()
    images.load(solo, images.tar_of(images.file("which", "second")))
    solo.call("gc")
    assert live.communicate()[0] == b"first" and assert_sound(solo)


def test_the_python_client_shows_a_pruned_run(here, old):
    here.call("prune", "c")
    with Outseal() as box:
        run = box.show(old["id"])
        assert (run.exit_code, run.stdout, run.read("kept")) == (0, "", b"kept\n")
        with pytest.raises(NotFound, match="was pruned"):
            run.log()


def test_servers_and_their_clients_show_it_as_pruned(solo, old, server):
    solo.call("prune", "c")
    at = f"/v1/runs/{old['id']}"
    assert server.get(at)["pruned"] and server.get("/v1/runs/c/verification")["pruned"] == 6
    for part in "stdout", "files/gone", "tar", "report":
        server.call("GET", f"{at}/{part}", status=404, says="was pruned")
    with server.open("HEAD", f"{at}/stdout") as response:
        assert response.status == 404
    assert [event.kind for event in server.events(old["id"])] == ["end"]

    local = [solo.json(*words) for words in (["show", "c~1"], ["log"])]
    solo.env["OUTSEAL_TOKEN"] = server.token
    remote = ["--remote", server.url]
    assert [solo.json(*words, *remote) for words in (["show", "c~1"], ["log"])] == local
    assert solo.json("verify", "c", *remote)["pruned"] == 6
    solo.refused("cat", "c~1:gone", *remote, code=2, says="was pruned")
    solo.refused("prune", "c", *remote, code=2, says="does not work through a server")


def test_a_models_history_outlives_its_code(solo):
    with contextlib.closing(McpClient(solo, "-c", "mcp")) as model:
        first = model.use("run_code", code="open('a', 'w').write('first')")["id"]
        model.use("run_command", command="rm a")
        solo.call("prune", "mcp")
        assert model.use("history")["steps"][1]["what"] == "(pruned)"
        model.refused("rollback", "was pruned")
        answer = model.exchange("resources/read", {"uri": f"outseal://{first}/files/a"})
        assert "was pruned" in json.dumps(answer["error"])
