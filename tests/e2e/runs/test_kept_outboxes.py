"""Tests that work survives a full disk, a locked store or a cancel, for `seal` to finish."""

import contextlib
import json
import shutil
import signal
import sqlite3

import pytest

import images
from harness import MIB, sha256, wait_for

TOO_MUCH = "head -c 55M /dev/urandom >big; echo result >r"
SLOW_TO_SEAL = "echo result >r; truncate -s 500G hole"


def kept(box):
    return sorted(path.name for path in (box.store / "kept").glob("*"))


def fail_to_seal(box, script=TOO_MUCH, *flags, **options):
    run = box.sh(script, *flags, code=125, **options)
    assert run["status"] == "failed" and not run["advanced"]
    assert f"kept in {box.store}/kept/{run['id']}, and 'outseal seal {run['id']}'" in run["error"]
    return run


def test_what_the_code_does_in_scratch_does_not_cost_the_outbox(solo):
    run = solo.sh("echo result >r; head -c 2M /dev/zero >/tmp/x", "--outbox-size=1M", code=137)
    assert (run["status"], run["advanced"]) == ("outbox_limit", True)
    assert solo.out("cat", "c:r") == b"result\n"


def test_a_seal_that_found_no_room_is_finished_once_there_is(solo, small_disk):
    solo.host("mkdir in; mkfifo in/fifo; echo given >in/f")
    first = solo.sh("echo old >old")
    script = f"{TOO_MUCH}; cp /inbox/in/f .; sha256sum big >&2; seq 9000; exit 3"
    failed = fail_to_seal(solo, script, "-i", "in=in", "--log-size=4K")
    assert (solo.store / "kept" / failed["id"] / "outbox/r").read_text() == "result\n"
    listed = [check for check in solo.json("doctor")["checks"] if check["name"] == "kept"]
    assert len(listed) == 1 and f"{failed['id']} on c" in listed[0]["detail"]

    solo.refused("seal", failed["id"], code=2, says="the outbox is still kept")
    solo.call("gc", "--drop-cache")
    small_disk("200M")
    sealed = solo.json("seal", failed["id"])
    assert (sealed["status"], sealed["exit_code"], sealed["advanced"]) == ("exited", 3, True)
    assert (sealed["parent"], sealed["stdout"]) == (first["id"], failed["stdout"])
    assert sealed["skipped"] == [{"path": "/inbox/in/fifo", "reason": "fifo"}]
    assert solo.names() == ["big", "f", "old", "r"]
    assert sha256(solo.out("cat", "c:big"))[7:] == sealed["stderr"].split()[0]
    whole = "".join(f"{n + 1}\n" for n in range(9000)).encode()
    assert sha256(whole)[7:] in json.dumps(solo.statement())
    asked = solo.statement()["predicate"]["buildDefinition"]["externalParameters"]
    assert asked["seals"]["id"] == failed["id"]

    assert kept(solo) == [] and solo.json("seal", failed["id"])["id"] == sealed["id"]
    solo.call("verify", "c")
    solo.call("fsck")


@pytest.mark.parametrize("flags", [[], ["--no-home"]])
def test_a_late_seal_covers_home_if_the_run_had_it(solo, small_disk, flags):
    solo.env["TOKEN"] = "a-canary-value"
    first = solo.sh("touch ~/old")
    script = f"{TOO_MUCH}; touch ~/new; echo $TOKEN >~/.netrc"
    failed = fail_to_seal(solo, script, "--secret=TOKEN", *flags)
    assert failed["home"] == first["home"]
    assert (solo.store / "kept" / failed["id"] / "home/new").exists() == (not flags)
    small_disk("300M")
    assert solo.json("seal", failed["id"])["status"] == "exited"
    assert solo.sh("ls -A ~")["stdout"] == ("old\n" if flags else "new\nold\n")
    solo.call("verify", "c")


def test_a_late_seal_keeps_a_deletion_in_a_folder_that_the_image_names(solo, small_disk):
    members = [*images.busybox(), images.file("go/old"), images.file("go/stays")]
    images.load(solo, images.Image(members, config={"Env": ["GOPATH=/go"]}))
    failed = fail_to_seal(solo, "rm /go/old; head -c 57000000 /dev/urandom >big", "--image=tool:1")
    small_disk("300M")
    assert solo.json("seal", failed["id"])["skipped"] == []
    assert solo.sh("ls /go", "--image=tool:1")["stdout"] == "stays\n"


@pytest.mark.parametrize("why", ["moved", "atomic"])
def test_a_late_seal_moves_the_channel_only_as_the_run_would_have(solo, small_disk, why):
    head = solo.sh("true")
    failed = fail_to_seal(solo, f"{TOO_MUCH}; false", *["--atomic"] * (why == "atomic"))
    small_disk("200M")
    if why == "moved":
        head = solo.sh("echo later >later")
    sealed = solo.json("seal", failed["id"])
    assert not sealed["advanced"] and solo.json("show", "c")["id"] == head["id"]
    assert solo.out("cat", f"{sealed['id']}:r") == b"result\n"
    solo.call("verify", sealed["id"])
    solo.call("verify", "c")


def test_a_late_seal_needs_the_same_secret_and_withholds_it(solo, small_disk):
    solo.env["TOKEN"] = "a-canary-value"
    failed = fail_to_seal(solo, f"{TOO_MUCH}; echo $TOKEN >config", "--secret=TOKEN")
    small_disk("200M")
    del solo.env["TOKEN"]
    solo.refused("seal", failed["id"], code=2, says="the secret TOKEN; export it again")
    solo.env["TOKEN"] = "another-value"
    solo.refused("seal", failed["id"], code=2, says="another value")
    solo.env["TOKEN"] = "a-canary-value"
    assert b"config holds a secret" in solo.call("seal", "-q", failed["id"], code=125).stdout
    assert solo.names() == ["big", "r"] and kept(solo) == []
    assert not any(b"a-canary" in p.read_bytes() for p in solo.store.rglob("*") if p.is_file())


def test_output_that_fills_the_disk_does_not_cost_the_outbox(solo, small_disk):
    run = solo.sh("echo result >r; head -c 200M /dev/urandom", "--log-size=1G", code=None)
    small_disk("400M")
    if not run["advanced"]:
        solo.call("seal", run["id"])
    assert solo.out("cat", "c:r") == b"result\n"


def test_a_tokens_run_that_fills_the_whole_disk_does_not_keep_it_full(solo, small_disk, serve):
    server = serve()
    run = server.sh("head -c 200M /dev/urandom >big")
    assert not run["advanced"] and "free some disk space" in run["error"] and kept(solo) == []
    assert server.client("other").sh("echo fine >f")["advanced"]


def test_prune_removes_a_kept_outbox_with_its_entry(solo, small_disk):
    solo.sh("true", channel="other")
    failed = fail_to_seal(solo)
    for spares in ["--dry-run", "c"], ["other"], ["--keep=1"], ["--older-than=1d"]:
        solo.call("prune", *spares)
        assert kept(solo) == [failed["id"]]
    solo.call("prune", "c")
    assert kept(solo) == [] and shutil.disk_usage(solo.store).free > 80 * MIB
    solo.refused("seal", failed["id"], code=2, says="was pruned")


def test_seal_says_when_there_is_nothing_to_finish(solo):
    solo.refused("seal", solo.sh("true")["id"], code=2, says="has no kept outbox")


@pytest.mark.parametrize("work", ["run", "put", "restore"])
def test_idle_cache_is_evicted_to_make_room(solo, small_disk, work):
    if work == "restore":
        solo.sh("yes | head -c 45M >f", channel="first")
        solo.call("fork", "first", "c")
    solo.sh("head -c 60M /dev/zero >zeros", channel="idle")
    assert solo.cached_outbox("idle").exists()
    if work == "put":
        solo.host("head -c 45M /dev/urandom >f")
        solo.call("put", "c", "f")
    else:
        solo.sh("head -c 20M /dev/urandom >f" if work == "run" else "test -s f")
    assert solo.names() == ["f"] and not solo.cached_outbox("idle").exists()
    assert len(solo.out("cat", "idle:zeros")) == 60 * MIB


def test_a_run_that_cannot_get_the_lock_keeps_its_outbox(solo):
    solo.env["OUTSEAL_LOCK_TIMEOUT"] = "1s"
    process = solo.start_sh("echo result >r; echo up; sleep 100")
    with contextlib.closing(sqlite3.connect(solo.store / "store.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1].decode()
    (run_id,) = kept(solo)
    assert process.returncode == 125 and f"'outseal seal {run_id}'" in said
    assert f"'outseal seal {run_id}'" in solo.json("show", run_id)["error"]
    assert solo.json("seal", run_id)["advanced"]
    assert solo.out("cat", "c:r") == b"result\n"


def make_quick_to_seal(box, run_id):
    (box.store / "kept" / run_id / "outbox/hole").unlink()


def test_ctrl_c_stops_a_slow_seal_and_says_so_even_when_quiet(solo):
    process = solo.start_sh(f"{SLOW_TO_SEAL}; echo up; sleep 100", "-q", "--outbox-size=1T")
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=60)[1].decode()
    (run_id,) = kept(solo)
    assert process.returncode == 130 and f"'outseal seal {run_id}'" in said


def test_a_cancel_stops_a_slow_seal_and_only_a_writer_in_scope_finishes_it(solo, serve):
    server = serve("--outbox-size=1T")
    run_id = server.start(f"{SLOW_TO_SEAL}; echo up; sleep 100")
    cancelled = server.post(f"/v1/runs/{run_id}/cancel")
    assert cancelled["status"] == "cancelled" and "outseal seal" in cancelled["error"]
    make_quick_to_seal(solo, run_id)
    server.client("reader", "--read-only").post(f"/v1/runs/{run_id}/seal", status=403)
    server.client("other", "--prefix=other").post(f"/v1/runs/{run_id}/seal", status=404)
    solo.env["OUTSEAL_TOKEN"] = server.token
    sealed = solo.json("--remote", server.url, "seal", run_id)
    assert (sealed["status"], sealed["advanced"], sealed["stdout"]) == ("cancelled", True, "up\n")
    assert server.post(f"/v1/runs/{run_id}/seal")["id"] == sealed["id"]
    assert server.read("/v1/runs/c/files/r") == b"result\n"


def test_the_end_of_a_drain_stops_a_slow_seal(solo, serve):
    server = serve("--outbox-size=1T", "--drain=0.1s")
    run_id = server.start(f"{SLOW_TO_SEAL}; echo up; sleep 100")
    server.close()
    assert kept(solo) == [run_id]


def test_a_token_can_have_only_so_many_kept_outboxes(solo, serve):
    server = serve("--outbox-size=1T", "--workers=8")
    script = f"{SLOW_TO_SEAL}; echo up; sleep 100"
    ids = [server.start(script, channel=f"c{number}") for number in range(8)]
    with contextlib.ExitStack() as waiting:
        for run_id in ids:
            request = f"POST /v1/runs/{run_id}/cancel HTTP/1.1\r\nHost: h\r\nTOKEN\r\n\r\n"
            waiting.enter_context(server.raw(request))
        assert {server.finish(run_id)["status"] for run_id in ids} == {"cancelled"}
    server.sh("true", status=403, says="8 of your runs have outboxes that are kept")
    assert server.client("other").sh("true")["exit_code"] == 0
    make_quick_to_seal(solo, ids[0])
    server.post(f"/v1/runs/{ids[0]}/seal")
    assert server.sh("true")["exit_code"] == 0


def test_a_result_from_a_cluster_is_kept_too(api, solo, small_disk, serve):
    broker = serve(*api.flags)
    run_id = broker.submit(f"{TOO_MUCH}; echo said")
    worker = api.start_worker()
    failed = broker.finish(run_id)
    assert worker.wait(30) == 0 and f"outseal seal {run_id}" in failed["error"]
    small_disk("200M")
    wait_for(lambda: broker.call("POST", f"/v1/runs/{run_id}/seal", status=None).status == 200)
    sealed = solo.json("show", "c")
    assert (sealed["stdout"], sealed["worker"]["node"]) == ("said\n", "here")
    assert solo.names() == ["big", "r"]
    solo.call("verify", "c")
