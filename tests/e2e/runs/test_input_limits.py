"""Tests what a run's inputs may cost, and what becomes of stdin that was not passed on."""

import subprocess

import pytest

from harness import MIB, wait_for

COPIES = {f"in{number}": "@data" for number in range(32)}


def test_a_callers_inputs_count_against_the_quota_that_it_sets(server):
    server.sh("yes | head -c 2M >f", channel="data")
    small = {"outbox_size": "32M"}
    server.sh("true", inputs=COPIES, limits=small, status=403, says="the --outbox-size of 32 MiB")
    server.sh("true", inputs=COPIES, limits=small, wait=False, status=403)
    assert server.sh("cat /inbox/*/f | wc -c", inputs=COPIES)["stdout"] == f"{64 * MIB}\n"


def test_empty_files_count_too(server):
    server.sh("touch $(seq 100)", channel="data")
    server.sh("true", inputs=COPIES, limits={"outbox_size": "1M"}, status=403, says="the inputs")


def test_with_no_quota_they_count_against_the_most_that_the_caller_may_have(solo, serve):
    solo.set_policy(
        {"limits": {"default": {"outbox_size": "4M"}, "maximum": {"outbox_size": "40M"}}}
    )
    server = serve()
    server.sh("yes | head -c 2M >f", channel="data")
    server.sh("true", inputs=COPIES, status=403, says="the --outbox-size of 40 MiB")
    assert server.sh("true", inputs=dict(list(COPIES.items())[:8]))["exit_code"] == 0


def test_the_owners_inputs_may_be_larger_than_the_quota(solo):
    solo.host("head -c 8M /dev/zero >f")
    assert solo.sh("wc -c </inbox/f", "-i", "f=f", "--outbox-size=1M")["stdout"] == f"{8 * MIB}\n"


def test_unpacking_stops_at_the_disks_reserve(solo, small_disk):
    solo.sh("yes | head -c 4M >f", channel="data")
    flags = [f"--input={name}={source}" for name, source in COPIES.items()]
    solo.refused("run", *flags, "true", code=125, says="of which 5 MiB is a reserve")
    assert solo.workspaces() == []


@pytest.mark.parametrize("ended_by", ["cancel", "timeout"])
def test_unpacking_can_be_stopped(solo, serve, ended_by):
    server = serve("--outbox-size=1T")
    server.sh("truncate -s 256M f", channel="data")
    inputs = {f"in{number}": "@data" for number in range(256)}
    limits = {"timeout": "1s" if ended_by == "timeout" else "1h"}
    run_id = server.submit("echo ran", inputs=inputs, limits=limits)
    if ended_by == "cancel":
        wait_for(lambda: any((solo.store / "cache/runs" / run_id).glob("inbox/*")))
        server.post(f"/v1/runs/{run_id}/cancel")
    run = server.finish(run_id)
    assert (run["stdout"], run["advanced"]) == ("", False)
    assert run["status"] == "cancelled" if ended_by == "cancel" else "--timeout" in run["error"]


@pytest.mark.parametrize("place", ["here", "remote"])
def test_piped_stdin_is_not_taken_for_an_empty_file(solo, serve, place):
    if place == "remote":
        server = serve()
        solo.env |= {"OUTSEAL_URL": server.url, "OUTSEAL_TOKEN": server.token}
    piped = solo.call("run", "--", "cat", feed=b"data\n", code=1)
    assert piped.stdout == b"" and b"unless you add --stdin" in piped.stderr
    (solo.home / "f").write_text("data\n")
    with open(solo.home / "f") as file:
        solo.call("run", "--", "cat", stdin=file, code=1)
    assert b"--stdin" not in solo.call("run", "--", "true", feed=b"data\n").stderr
    assert solo.call("run", "--stdin", "--", "cat", feed=b"data\n").stdout == b"data\n"
    assert solo.call("run", "--", "cat", stdin=subprocess.DEVNULL).stdout == b""


def test_a_replay_cannot_read_stdin_either(solo):
    solo.run(["cat"], feed=b"data\n", code=1)
    assert solo.json("replay", "c")["same"]
