"""Tests that `gc` and the cache's bound free space, erase pruned content and harm no writer."""

import contextlib
import os
import random
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import images
from harness import LONG, MIB, wait_for
from upkeep import assert_sound, damage, markers_in, noise, put, store_size, versions

SEED = int(os.environ.get("OUTSEAL_SEED", "1"))


def test_the_space_comes_back_while_a_server_has_the_store_open(solo, server):
    versions(solo, "c", 3, 8 * MIB)
    server.read("/v1/runs/c~1/files/data")
    solo.call("prune", "c")
    result = solo.json("gc")
    assert result["size_before"] > 20 * MIB and result["size"] < 9 * MIB
    assert store_size(solo) < 9 and markers_in(solo.store) == {2}
    assert server.sh("wc -c <data")["stdout"] == f"{len(solo.out('cat', 'c:data'))}\n"


def test_no_trace_is_left_among_small_files(solo):
    """Rows that share a page are moved as their neighbours go, and SQLite leaves copies behind."""
    chance = random.Random(SEED)
    folder = solo.home / "files"
    folder.mkdir()
    live = set(range(3000))
    for number in live:
        (folder / str(number)).write_bytes(noise(chance.randint(10, 3200), number))
    solo.call("put", "c", "files/.")
    for _ in range(3):
        gone = chance.sample(sorted(live), len(live) * 6 // 10)
        live -= set(gone)
        solo.run(["rm", *map(str, gone)])
        solo.call("prune", "c")
        solo.call("gc", "--drop-cache")
        assert markers_in(solo.store) == live
    assert_sound(solo)


def test_a_cached_outbox_goes_if_it_holds_what_was_pruned(box):
    for channel in "cd":
        put(box, channel, data=noise(100, ord(channel)))
        box.sh("chmod 500 .", channel=channel)
    put(box, "c", data=b"clean")
    box.call("prune", "--keep=0")
    assert box.json("gc")["cache_bytes"] > 0
    assert markers_in(box.store) == {ord("d")} and box.cached_outbox("d").is_dir()


def test_what_a_dead_writer_staged_is_collected_and_a_live_ones_is_not(solo):
    solo.call("key", "show")
    writers = [solo.start("run", "-q", "--stdin", "cksum", stdin=-1) for _ in range(2)]
    for number, writer in enumerate(writers):
        writer.stdin.write(noise(28 * MIB, number))  # more than all its batches hold
        writer.stdin.flush()
    wait_for(lambda: markers_in(solo.store) == {0, 1})
    writers[0].kill()
    writers[0].wait()
    assert solo.json("gc")["bytes"] > 3 * MIB and markers_in(solo.store) == {1}
    writers[1].communicate()
    assert writers[1].returncode == 0 and assert_sound(solo)
    assert list((solo.store / "holds").iterdir()) == []


def test_it_waits_for_a_reader_and_holds_up_no_writer(solo):
    versions(solo, "c", 2)
    with contextlib.closing(sqlite3.connect(solo.store / "store.db")) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM chunks").fetchall()
        solo.call("prune", "c")
        collector = solo.start("gc")
        for _ in range(3):
            solo.sh("true", channel="d")
        assert collector.poll() is None
        reader.rollback()
        assert collector.wait() == 0 and markers_in(solo.store) == {1}


def test_nothing_is_deleted_amid_damage(solo):
    (solo.home / "sub").mkdir()
    (solo.home / "sub/inner-file-of-a-folder").write_bytes(noise(100, 1))
    first = solo.json("put", "c", "sub")["id"]
    solo.sh("rm -r sub")
    [node] = [item["digest"] for item in solo.json("ls", first)]
    solo.sql("UPDATE chunks SET data = zeroblob(size) WHERE digest = ?", bytes.fromhex(node[7:]))
    rows = solo.sql("SELECT * FROM chunks")
    solo.refused("gc", code=1, says="nothing is deleted amid damage")
    assert solo.sql("SELECT * FROM chunks") == rows
    assert solo.json("prune", "c")["entries"] == [first]
    solo.call("gc")


def test_a_damaged_file_does_not_stop_it(solo):
    versions(solo, "c", 2)
    damage(solo, solo.out("cat", "c:data"))
    solo.call("prune", "c")
    solo.call("gc")
    assert markers_in(solo.store) == {1}


def cached(box):
    return {channel for channel in "abcdef" if box.cached_outbox(channel).exists()}


def test_the_cache_keeps_to_its_bound_and_drops_the_least_recent(box):
    box.set_policy({"cache_size": "10M"})
    fill = "head -c 3M /dev/zero | tr '\\0' x >data"
    for channel in "abc":
        box.sh(fill, channel=channel)
    box.sh("true", channel="a")
    box.sh(fill, channel="d")
    assert cached(box) == set("acd")
    box.sh("head -c 11M /dev/zero >data", channel="e")
    assert cached(box) == set("acd")
    box.sh("cp data more", channel="d")
    assert cached(box) == set("ad")
    assert box.sh("wc -c <data", channel="b")["stdout"] == f"{3 * MIB}\n"

    box.set_policy({"cache_size": 0})
    box.sh("true", channel="b")
    assert list((box.store / "cache/channels").iterdir()) == box.workspaces() == []
    box.set_policy({"cache_size": "lots"})
    box.refused("gc", code=2, says="cache_size")


def test_images_count_too_and_what_is_in_use_stays(solo):
    images.load(solo, images.tar_of(*images.busybox(), images.file("big", bytes(4 * MIB))))
    solo.set_policy({"cache_size": "1M"})
    live = solo.start_sh("echo kept >file; echo; sleep 60", "--image=tool:1")
    solo.call("gc", "--drop-cache")
    assert list(solo.store.glob("cache/images/*/root/big"))
    live.terminate()
    live.wait()
    assert list((solo.store / "cache/images").iterdir()) == []
    assert solo.sh("cat file", "--image=tool:1")["stdout"] == "kept\n"
    assert list((solo.store / "cache/images").iterdir()) == []


@pytest.mark.unsanitized
def test_32_appenders_lose_nothing_beside_upkeep(solo):
    """Each step also brings back content that was just pruned, and so is being deleted."""
    rounds = 30 if LONG else 2
    script = (
        "echo $0 >>lines; yes $1 | head -c 300000 | cat -n >turning; rm -f seen*; echo $1 >seen$1"
    )
    solo.sh("touch lines")
    done = threading.Event()

    def append(writer):
        for turn in range(rounds):
            solo.run(["sh", "-ec", script, f"{writer}.{turn}", str((writer + turn) % 3)])

    def repeat(*commands):
        count = 0
        while not done.wait(0.05):
            for command in commands:
                command()
            count += 1
        return count

    def check_backup():
        folder = solo.home / "restored"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        solo.call("backup", folder / "store.db")
        shutil.copy(solo.store / "signing.key", folder)
        assert_sound(solo, "--store", folder)

    chores = [
        [lambda: solo.call("prune", "c"), lambda: solo.call("gc", "--drop-cache")],
        [check_backup, lambda: assert_sound(solo)],
    ]
    with ThreadPoolExecutor(34) as pool:
        upkeep = [pool.submit(repeat, *commands) for commands in chores]
        try:
            list(pool.map(append, range(32)))
        finally:
            done.set()
        counts = [chore.result() for chore in upkeep]
    print(f"{32 * rounds} appends, beside {counts[0]} of prune and gc, {counts[1]} of backup")
    assert min(counts) >= 2
    lines = solo.text("cat", "c:lines").split()
    assert sorted(lines) == sorted(f"{w}.{t}" for w in range(32) for t in range(rounds))
    assert solo.json("verify", "c")["entries"] == 32 * rounds + 1 and assert_sound(solo)["pruned"]
