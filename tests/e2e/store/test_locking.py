"""Tests that writers lose nothing to each other's checkpoints, stops and failures."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from faults import LIBRARY
from harness import DEADLINE, MIB, Box, need_tools, wait_for
from upkeep import assert_sound, markers_in, noise, put, store_size, versions

preloads = pytest.mark.unsanitized  # the sanitizers must load before any other library


def start_pausing(
    box: Box, moments: str, *args: str, number: int = signal.SIGSTOP
) -> subprocess.Popen:
    """Starts a command that gets a signal at those moments, which tests/faults/pause.c names."""
    variables = [f"LD_PRELOAD={LIBRARY}", f"PAUSE_AT={moments}", f"PAUSE_SIGNAL={number:d}"]
    box.setup = ["env", *variables]
    process = box.start(*args, process_group=0)  # an orphaned group would ignore Ctrl-Z
    box.setup = []
    return process


def stops(process: subprocess.Popen) -> bool:
    """Waits until the process has either stopped or ended."""
    event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    return event.si_code == os.CLD_STOPPED


def resume_to_end(process: subprocess.Popen) -> None:
    process.send_signal(signal.SIGCONT)
    assert process.wait(60) == 0, process.stderr.read()


@pytest.fixture
def quick_timeout(solo: Box) -> Box:
    """Returns a Box with one entry, the files `small` and `large`, and a short lock timeout."""
    solo.env["OUTSEAL_LOCK_TIMEOUT"] = "500ms"
    put(solo, "first", small=b"small")
    (solo.home / "large").write_bytes(os.urandom(5 * MIB))
    return solo


@preloads
def test_a_checkpoint_beside_other_commits_loses_no_entry(quick_timeout: Box) -> None:
    """The steps of SQLite's WAL-reset bug. While one checkpoint starts, another finishes and a
    commit restarts the log. The first then marks frames of the new log as copied."""
    box = quick_timeout
    (box.home / "other").write_bytes(b"other")
    slow = start_pausing(box, "checkpoint,copy", "put", "large", "large")
    assert stops(slow)
    results = {"small": box.call("put", "small", "small", code=None)}
    slow.send_signal(signal.SIGCONT)
    if stops(slow):
        results["other"] = box.call("put", "other", "other", code=None)
    resume_to_end(slow)

    for name in ["large", *(name for name in results if results[name].returncode == 0)]:
        assert box.out("cat", f"{name}:{name}") == (box.home / name).read_bytes()
    assert f"process {slow.pid} ".encode() in results["small"].stderr
    assert_sound(box)


@preloads
def test_nothing_commits_while_gc_empties_the_log(quick_timeout: Box) -> None:
    collector = start_pausing(quick_timeout, "checkpoint", "gc")
    assert stops(collector)
    quick_timeout.refused("put", "c", "small", code=2, says=f"process {collector.pid} (outseal gc)")
    resume_to_end(collector)


@preloads
@pytest.mark.parametrize(
    ("moment", "words", "number"),
    [
        ("write", ["put", "c", "small"], signal.SIGTSTP),
        ("helper", ["put", "c", "large"], signal.SIGTSTP),
        ("helper", ["put", "c", "large"], signal.SIGTTIN),
        ("write", ["token", "create", "agent"], signal.SIGTTOU),
        ("checkpoint", ["put", "c", "large"], signal.SIGTSTP),
        ("close", ["log"], signal.SIGTSTP),
        ("write", ["gc"], signal.SIGTSTP),
    ],
)
def test_ctrl_z_waits_until_others_can_write(
    quick_timeout: Box, moment: str, words: list[str], number: int
) -> None:
    quick_timeout.sql("INSERT INTO chunks VALUES (randomblob(32), 1, x'00')")  # for gc to delete
    suspended = start_pausing(quick_timeout, moment, *words, number=number)
    assert stops(suspended)
    assert quick_timeout.start("run", "-c", "other", "touch", "file").wait(DEADLINE) == 0
    resume_to_end(suspended)
    assert quick_timeout.names("other") == ["file"]


@preloads
def test_a_writer_names_the_stopped_process_and_waits_only_once(quick_timeout: Box) -> None:
    box = quick_timeout
    holder = start_pausing(box, "write", "put", "a-private-name", "small")
    assert stops(holder)
    box.env["OUTSEAL_LOCK_TIMEOUT"] = "3s"
    need_tools("strace")
    box.setup = ["strace", "-o", "sleeps", "-e", "trace=clock_nanosleep"]
    began = time.monotonic()
    waiter = box.start("put", "c", "large")
    box.setup = []
    said = waiter.communicate(timeout=DEADLINE)[1].decode()
    assert time.monotonic() - began >= 3 and waiter.returncode == 2
    # A waiter sleeps for 1 ms between tries, so a single wait has at most 3,000 sleeps.
    assert 0 < (box.home / "sleeps").read_text().count("clock_nanosleep") < 4000
    assert f"process {holder.pid} (outseal put), which is stopped" in said
    assert "limit of 3" in said and "private" not in said
    assert box.text("cat", "first:small") == "small"
    resume_to_end(holder)
    box.call("put", "c", "large")


@contextlib.contextmanager
def locked_by_sqlite(box: Box) -> Iterator[None]:
    with contextlib.closing(sqlite3.connect(box.store / "store.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def test_another_program_that_has_the_database_locked_is_named(quick_timeout: Box) -> None:
    with locked_by_sqlite(quick_timeout):
        said = quick_timeout.start("run", "true").communicate(timeout=DEADLINE)[1]
    assert f"process {os.getpid()} (".encode() in said


def test_a_reader_leaves_a_dead_run_for_later_if_the_store_stays_locked(solo: Box) -> None:
    dead = solo.start_sh("echo; sleep 60")
    dead.kill()
    dead.wait()
    with locked_by_sqlite(solo):
        assert solo.start("log").wait(30) == 0
    wait_for(lambda: [entry["status"] for entry in solo.json("log")] == ["interrupted"])


def test_a_timeout_that_makes_no_sense_is_refused(quick_timeout: Box) -> None:
    quick_timeout.env["OUTSEAL_LOCK_TIMEOUT"] = "soon"
    quick_timeout.refused("log", code=2, says="OUTSEAL_LOCK_TIMEOUT")


@preloads
def test_a_stopped_collector_is_named_at_its_gate(quick_timeout: Box) -> None:
    versions(quick_timeout, "c", 2)
    quick_timeout.sql("INSERT INTO chunks VALUES (randomblob(32), 1, x'00')")
    collector = start_pausing(quick_timeout, "write", "gc")
    assert stops(collector)
    said = quick_timeout.start("put", "c", "small").communicate(timeout=DEADLINE)[1]
    assert f"process {collector.pid} (outseal gc), which is stopped".encode() in said
    resume_to_end(collector)


def start_staging(box: Box, number: int, *flags: str) -> subprocess.Popen:
    """Starts a run that has stored part of its stdin, and waits for the rest."""
    writer = box.start("run", "-q", "-c", f"w{number}", "--stdin", *flags, "true", stdin=-1)
    writer.stdin.write(noise(24 * MIB, number))
    writer.stdin.flush()
    wait_for(lambda: number in markers_in(box.store))
    return writer


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def test_deleting_the_cache_does_not_let_gc_take_a_writers_content(solo: Box) -> None:
    solo.sh("true")
    writer = start_staging(solo, 1)
    remove(solo.store / "cache")
    assert solo.json("gc")["bytes"] == 0
    assert writer.communicate()[1] == b"" and writer.returncode == 0
    solo.call("verify", "w1", "--require=complete")


@pytest.mark.parametrize("cleaner", ["rm -r store/cache", "find store/cache -type f -delete"])
def test_files_cleared_from_under_a_run_are_not_signed_as_its_deletions(
    solo: Box, cleaner: str
) -> None:
    solo.sh("echo kept >file")
    live = solo.start_sh("echo; sleep 60")
    solo.host(cleaner)
    live.terminate()
    said = live.communicate()[1]
    assert solo.text("cat", "c:file") == "kept\n"
    assert live.returncode == 125 and b"channel not moved" in said


@pytest.mark.parametrize("name", ["locks", "holds"])
def test_a_writer_whose_lock_or_holds_were_deleted_commits_nothing(solo: Box, name: str) -> None:
    solo.sh("true")
    writer = start_staging(solo, 1)
    remove(solo.store / name)
    solo.call("gc")
    assert b"was deleted or replaced" in writer.communicate()[1] and writer.returncode == 125
    assert [channel["name"] for channel in solo.json("channels")] == ["c"]
    solo.call("gc")
    assert_sound(solo)


@pytest.mark.parametrize("collected", [False, True])
def test_a_failed_writer_deletes_its_content_beside_others(solo: Box, collected: bool) -> None:
    versions(solo, "old", 2)
    live = solo.start_sh("echo kept >file; echo; sleep 60")
    failing = start_staging(solo, 2, "--outbox-size=25M")
    put(solo, "meanwhile", data=noise(MIB, 3))
    if collected:
        solo.call("prune", "old")
    assert b"--outbox-size" in failing.communicate(bytes(2 * MIB))[1]

    assert store_size(solo) < 4 and 2 not in markers_in(solo.store)
    live.terminate()
    live.wait()
    assert solo.text("cat", "c:file") == "kept\n" and assert_sound(solo)
