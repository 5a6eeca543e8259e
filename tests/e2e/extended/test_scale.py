"""Tests that large files cost little memory, and little disk when they change a little."""

import json
import subprocess

import pytest

from harness import LONG, MIB, need_tools

LARGE = (2048 if LONG else 192) * MIB
APPENDED_TO = (256 if LONG else 64) * MIB


def noise(size):
    """Returns a command that prints incompressible bytes faster than /dev/urandom does."""
    need_tools("openssl")
    return f"head -c {size} /dev/zero | openssl enc -aes-128-ctr -K {'0' * 32} -iv {'0' * 32}"


def digest_of_output(box, *args):
    with subprocess.Popen(["openssl", "sha256", "-r"], stdin=-1, stdout=-1) as hasher:
        _, peak = box.peak_memory(*args, stdout=hasher.stdin)
        return "sha256:" + hasher.communicate()[0][:64].decode(), peak


@pytest.mark.unsanitized
def test_a_large_file_is_sealed_and_read_back_in_64_mib(solo):
    script = f"{noise(LARGE)} >big; openssl sha256 -r big"
    result, sealing = solo.peak_memory(
        "run", "--json", "--timeout=5m", "-c", "c", "sh", "-c", script
    )
    run = json.loads(result.stdout)
    written = "sha256:" + run["stdout"][:64]
    assert (run["changes"][0]["size"], run["changes"][0]["digest"]) == (LARGE, written)
    solo.drop_cache()

    read, reading = digest_of_output(solo, "cat", "c:big")
    packed, packing = digest_of_output(solo, "tar", "c")
    result, restoring = solo.peak_memory("run", "-c", "c", "openssl", "sha256", "-r", "big")
    assert (read, packed, result.stdout.decode()) == (written, run["artifact"], run["stdout"])
    print("peak MiB:", [round(n / MIB, 1) for n in (sealing, reading, packing, restoring)])
    assert max(sealing, reading, packing, restoring) < 64 * MIB


def test_appending_1_kib_to_a_large_file_costs_under_1_mib(solo):
    def stored():
        return sum(path.stat().st_size for path in solo.store.glob("store.db*"))

    solo.sh(f"{noise(APPENDED_TO)} >big")
    before = stored()
    run = solo.sh("head -c 1024 /dev/urandom >>big")
    print("growth in KiB:", (stored() - before) // 1024)
    assert run["changes"][0]["size"] == APPENDED_TO + 1024
    assert before > APPENDED_TO and stored() - before < MIB
    solo.call("verify", "c")


@pytest.mark.unsanitized
def test_a_large_seal_does_not_stall_other_channels(solo):
    solo.sh("true")
    large = solo.start_sh(f"{noise('512M' if LONG else '256M')} >big; echo", channel="large")
    while large.poll() is None:
        solo.sh("echo small >>n")
    assert large.returncode == 0
    # Rows are numbered in the order in which they were committed.
    [span] = solo.sql("SELECT min(rowid), max(rowid) FROM chunks WHERE size > 20000")
    query = "SELECT count(*) FROM chunks WHERE instr(data, ?) = 1 AND rowid BETWEEN ? AND ?"
    [(committed_meanwhile,)] = solo.sql(query, b"small", *span)
    assert committed_meanwhile >= 3


@pytest.mark.unsanitized
@pytest.mark.long
def test_more_than_a_million_entries_is_over_the_limit(solo):
    source = """
import os
for folder in range(1001):
    os.mkdir(str(folder))
    open(f"{folder}/0", "w").close()
    for name in range(1, 999):
        os.link(f"{folder}/0", f"{folder}/{name}")
"""
    run = solo.py(source, "--timeout", "5m", code=137)
    assert "1000000 entries" in run["error"]
    assert solo.workspaces() == []
