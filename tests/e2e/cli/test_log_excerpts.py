"""Tests that showing a run reads only the signed excerpt of a long log."""

import re
from pathlib import Path

import pytest

import forge
from bundle_checks import judge_bundle, through
from harness import MIB, sha256
from upkeep import assert_sound

HALF = 32 * 1024


def stdout_of(statement):
    return statement["predicate"]["runDetails"]["byproducts"][1]["annotations"]


def bytes_read(server):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{server.process.pid}/io").read_text())[1])


def test_showing_a_run_does_not_read_its_whole_log(solo, server):
    run = solo.sh("echo first; head -c 9M /dev/urandom | base64; echo last")
    server.get("/v1/channels")
    before = bytes_read(server)
    shown = server.get("/v1/runs/c")
    assert bytes_read(server) - before < MIB
    assert len(server.read("/v1/runs/c/excerpt?part=entry")) < MIB / 8
    assert shown["stdout"].startswith("first\n") and shown["stdout"].endswith("\nlast\n")
    assert shown == run == solo.json("show", "c", *through(solo, server))


@pytest.mark.parametrize(
    "size, limit", [(2 * HALF, "1M"), (2 * HALF + 1, "1M"), (5 * MIB, "16M"), (MIB, "100K")]
)
def test_the_excerpt_is_the_two_ends_of_the_log(solo, size, limit):
    run = solo.sh(f"seq 999999 | head -c {size}", "--log-size", limit)
    log = solo.text("cat", run["logs"]["stdout"]["digest"])
    signed = stdout_of(solo.statement())
    if size == 2 * HALF:
        assert run["stdout"] == log and "excerpt" not in signed
        return
    assert signed["excerpt"]["sha256"] == sha256((log[:HALF] + log[-HALF:]).encode())[7:]
    assert run["stdout"] == f"{log[:HALF]}\n[outseal: {size - 2 * HALF} bytes cut]\n{log[-HALF:]}"
    shorter = f"{log[:8192]}\n[outseal: {size - 16384} bytes cut]\n{log[-8192:]}"
    assert shorter in solo.text("report", "c")


def test_a_changed_excerpt_is_never_shown(solo):
    solo.sh("head -c 99999 /dev/urandom")
    digest = bytes.fromhex(stdout_of(solo.statement())["excerpt"]["sha256"])
    solo.sql("UPDATE chunks SET data = zeroblob(size) WHERE digest = ?", digest)
    for command in "show", "verify":
        solo.refused(command, "c", code=1, says="stdout")
    solo.call("fsck", code=1)


def test_a_signer_cannot_pass_off_the_excerpt_of_another_log(solo):
    solo.sh("seq 20000")
    other = stdout_of(solo.statement())["excerpt"]
    solo.sh("seq 30000")
    forge.rewrite(solo, "c", lambda statement: stdout_of(statement).update(excerpt=other))
    solo.call("export", "c", "b.tar", "--with=logs")
    judge_bundle(solo, "b.tar", says="excerpt is not that of the log")


def test_an_excerpt_is_kept_and_pruned_with_its_log(solo):
    solo.sh("m=mark; echo $m-out; seq 20000")
    solo.call("gc")
    assert assert_sound(solo)
    solo.sh("true")
    solo.call("prune", "c")
    solo.call("gc")
    assert not solo.stores("mark-out") and solo.json("show", "c~1")["stdout"] == ""
