"""Tests the limits with cgroups and without. Every program that exceeds one ends by itself."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from conformance import FORKS
from harness import (
    DEADLINE,
    MIB,
    background_sleep,
    cgroups_of,
    limited_by,
    need_tools,
    processes_with,
    unique_seconds,
    wait_for,
)

with_cgroups = limited_by("root-cgroups", "user-cgroups")
in_every_way = limited_by("root-cgroups", "root-sampled", "user-cgroups", "user-sampled")


def assert_healthy(box, run):
    assert box.workspaces() == []
    assert cgroups_of(run["id"]) == []
    assert box.sh("echo fine")["stdout"] == "fine\n"


@in_every_way
def test_the_receipt_says_how_each_limit_was_enforced(limited):
    limited.sh("true", "--memory", "512MiB", "--cpus", "0.5", "--timeout", "2m", "--pids", "9")
    definition = limited.statement()["predicate"]["buildDefinition"]
    how = definition["internalParameters"]["execution"]["enforcement"]
    assert definition["externalParameters"]["limits"] == {
        "timeout_ms": 120_000,
        "memory": 512 * MIB,
        "millicpus": 500,
        "pids": 9,
        "outbox_size": 4096 * MIB,
        "log_size": 16 * MIB,
    }
    expected = ["sampled", "sampled", "rlimit"] if limited.sampled else ["cgroup-v1"] * 3
    assert [how["memory"], how["millicpus"], how["pids"]] == expected
    memory = next(check for check in limited.json("doctor")["checks"] if check["name"] == "memory")
    assert (memory["level"], bool(memory["cure"])) == (
        ("weak", True) if limited.sampled else ("ok", False)
    )


@in_every_way
def test_a_fork_loop_stops_at_the_limit(limited):
    run = limited.py(FORKS, "--pids", "20")
    assert run["stdout"] == "19\n"
    assert_healthy(limited, run)


@in_every_way
def test_a_fork_storm_ends_on_time(limited):
    """The storm has eight generations, so it makes at most 256 processes without a limit."""
    seconds = unique_seconds()
    source = f"""
import os
for generation in range(8):
    for attempt in range(2000):
        try:
            os.fork()
            break
        except BlockingIOError:
            pass
os.execvp("sleep", ["sleep", "{seconds}"])
"""
    run = limited.py(source, "--pids", "32", "--timeout", "1", code=124)
    assert run["usage"]["wall_ms"] < DEADLINE * 1000
    assert processes_with(seconds) == []
    assert_healthy(limited, run)


HOGS = {
    "heap": "held = [bytearray(b'x') * (8 << 20) for _ in range(64)]",
    "children": "[os.fork() for _ in range(4)]; held = bytearray(b'x') * (32 << 20)",
    "memfd": "fd = os.memfd_create('m'); [os.write(fd, bytes(8 << 20)) for _ in range(64)]",
    "segments": """
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
for _ in range(64):
    at = ctypes.c_void_p(libc.shmat(libc.shmget(0, 8 << 20, 0o600), None, 0))
    ctypes.memset(at, 1, 8 << 20)
    libc.shmdt(at)
""",
    "orphan thread": """
def hog():
    time.sleep(0.1)
    held = [bytearray(b'x') * (8 << 20) for _ in range(64)]
    time.sleep(30)
threading.Thread(target=hog).start()
ctypes.CDLL(None).pthread_exit(None)
""",
}


@pytest.mark.parametrize("hog", HOGS)
def test_a_memory_hog_is_ended(limited, hog):
    start = "import ctypes, os, threading, time\nopen('before', 'w').close()\n"
    run = limited.py(f"{start}{HOGS[hog]}\ntime.sleep(30)", "--memory", "96M", code=137)
    assert (run["status"], run["advanced"]) == ("memory_limit", True)
    assert 90 * MIB < run["usage"]["peak_memory"] < (400 if limited.sampled else 100) * MIB
    assert limited.names() == ["before"]
    assert_healthy(limited, run)


@limited_by("root-sampled", "user-cgroups")
def test_a_memory_hog_is_ended_for_the_other_user(limited):
    test_a_memory_hog_is_ended(limited, "heap")


def test_shared_pages_and_file_cache_are_not_a_hog(limited):
    source = """
import mmap, os, time
held = bytearray(b'x') * (32 << 20)
fd = os.memfd_create("m")
os.ftruncate(fd, 56 << 20)
mapped = mmap.mmap(fd, 0)
for at in range(0, len(mapped), 4096):
    mapped[at] = 1
for _ in range(6):
    if os.fork() == 0:
        time.sleep(0.5)
        os._exit(0)
os.system("head -c 200M /dev/zero >/tmp/big")
os.wait()
"""
    assert limited.py(source, "--memory", "128M")["status"] == "exited"


def test_node_runs_in_little_memory(limited):
    need_tools("node")
    assert limited.run(["node", "-p", "6 * 7"], "--memory", "128M")["stdout"] == "42\n"


@in_every_way
def test_cpu_is_throttled(limited):
    source = """
import os, time
child = os.fork()
began = time.monotonic()
while time.process_time() < 0.25:
    pass
if child:
    os.wait()
    print(time.monotonic() - began)
"""
    run = limited.py(source, "--cpus", "0.25")
    assert 1.5 < float(run["stdout"]) < DEADLINE
    assert 450 < run["usage"]["cpu_ms"] < 1000


def test_children_that_nobody_waits_for_get_no_more_cores(limited):
    source = """
import contextlib, os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
with contextlib.suppress(PermissionError):
    os.sched_setaffinity(0, range(4096))
began = time.monotonic()
for _ in range(200):
    if os.fork() == 0:
        while time.process_time() < 0.005:
            pass
        os._exit(0)
with contextlib.suppress(ChildProcessError):
    os.wait()
print(time.monotonic() - began)
"""
    assert float(limited.py(source, "--cpus", "1")["stdout"]) > 0.85


def test_usage_includes_children_that_nobody_waits_for(limited):
    source = """
import contextlib, os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
if os.fork() == 0:
    while time.process_time() < 0.5:
        pass
    os._exit(0)
with contextlib.suppress(ChildProcessError):
    os.wait()
"""
    assert limited.py(source)["usage"]["cpu_ms"] > 400


WAKER = """
#include <signal.h>
#include <time.h>
int main(void) {
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGCONT}, &timer);
    timer_settime(timer, 0, &(struct itimerspec){{0, 200000}, {0, 200000}}, 0);
    signal(SIGCONT, (void (*)(int))clock);
    while (clock() < 3 * CLOCKS_PER_SEC) {}
}
"""


def test_code_that_wakes_itself_gets_no_more_cpu(limited):
    need_tools("gcc")
    limited.sh("gcc -x c - -o waker", "--stdin", feed=WAKER.encode())
    run = limited.run(["./waker"], "--cpus", "0.1", "--timeout", "3", code=124)
    assert run["usage"]["cpu_ms"] < 600  # A tenth of 3 s, and the burst that a run may save up.


FILLERS = {
    "outbox": "head -c 1G /dev/zero >big; sleep 30; echo survived",
    "locked folder": (
        "mkdir d; exec 3>d/big; chmod 0 d; head -c 1G /dev/zero >&3; sleep 30; echo survived"
    ),
    "sparse": "truncate -s 1T big",
    "sparse and staying": "truncate -s 1T big; sleep 30; echo survived",
    "hard links": "head -c 1M /dev/zero >f; for i in $(seq 100); do ln f $i; done",
    "long links": "python3 -c \"import os; [os.symlink('x' * 4000, str(n)) for n in range(9000)]\"",
    "depth": "mkdir -p $(printf 'd/%.0s' $(seq 2000))",
}


@pytest.mark.parametrize("filler", FILLERS)
def test_a_disk_filler_is_ended_and_the_state_stays(limited, filler):
    before = limited.sh("echo one >kept")
    size = (limited.store / "store.db").stat().st_size
    run = limited.sh(
        f"echo two >kept; echo hi; {FILLERS[filler]}", "--outbox-size", "64M", code=137
    )
    assert (run["status"], run["advanced"], run["stdout"]) == ("outbox_limit", False, "hi\n")
    assert (run["state"], run["changes"]) == (before["state"], [])
    assert run["error"]
    assert (limited.store / "store.db").stat().st_size - size < MIB
    assert limited.sh("ls -A; cat kept")["stdout"] == "kept\none\n"
    limited.call("verify", run["id"])
    assert_healthy(limited, run)


BESIDE_THE_OUTBOX = {
    "scratch": (
        "head -c 40M /dev/zero >/tmp/a; head -c 40M /dev/zero >/dev/shm/b; sleep 30",
        "/dev/shm took",
    ),
    "var": ("head -c 70M /dev/zero >/var/tmp/x", "/var/tmp took"),
    "locked folder": ("exec >/tmp/x; chmod 0 /tmp; head -c 70M /dev/zero", "/tmp took"),
    "deleted file": ("exec >big; rm big; head -c 1G /dev/zero; sleep 30", "deleted files"),
    "depth": ("cd /dev/shm; mkdir -p $(printf 'd/%.0s' $(seq 2000))", "in /dev/shm, folders"),
    "long links": (
        "python3 -c \"import os; [os.symlink('x' * 4000, f'/tmp/{n}') for n in range(9000)]\"",
        "with /tmp, the targets",
    ),
}


@pytest.mark.parametrize("filler", BESIDE_THE_OUTBOX)
def test_an_outbox_within_its_limits_is_sealed_whatever_else_is_over(box, filler):
    script, says = BESIDE_THE_OUTBOX[filler]
    run = box.sh(f"echo result >r; {script}", "--outbox-size=64M", code=137)
    assert (run["status"], run["advanced"]) == ("outbox_limit", True)
    assert box.sh("ls -A; cat r")["stdout"] == "r\nresult\n"
    assert says in run["error"]
    assert_healthy(box, run)


def test_an_outbox_that_is_over_by_itself_is_named_even_if_scratch_was_seen_first(box):
    source = """
import os, time
os.mkdir("locked")
held = os.open("locked/f", os.O_CREAT | os.O_WRONLY)
os.chmod("locked", 0)
os.truncate(held, 1 << 30)
os.makedirs("/tmp/" + "d/" * 200)
time.sleep(30)
"""
    run = box.py(source, "--outbox-size=64M", code=137)
    assert (run["advanced"], run["error"].split(" took ")[0]) == (False, "the outbox")


def test_a_neighbour_that_fills_the_disk_does_not_cost_the_outbox(solo, small_disk):
    process = solo.start_sh("echo result >r; echo; sleep 30")
    ballast = solo.store.parent / "ballast"
    ballast.write_bytes(bytes(shutil.disk_usage(solo.store).free - 4 * MIB))
    assert b"free some disk space" in process.communicate()[1]
    assert process.returncode == 137
    assert solo.out("cat", "c:r") == b"result\n"


def test_room_is_made_while_a_run_writes(solo, small_disk):
    small_disk("200M")
    solo.sh("head -c 90M /dev/zero | tr '\\0' x >f", channel="idle")
    solo.sh("for n in $(seq 14); do head -c 10M /dev/zero >>/tmp/f; sleep 0.02; done")
    assert not solo.cached_outbox("idle").exists()


SMALL_THINGS = {
    "files": "open(name, 'w').write('x')",
    "folders": "os.mkdir(name)",
    "links": "os.symlink('x' * 100, name)",
    "attributes": "open(name, 'w').close(); os.setxattr(name, 'user.a', name.encode() * 500)",
    "deleted files": "os.write(os.open(name, os.O_CREAT | os.O_WRONLY), b'x'); os.unlink(name)",
}


@pytest.mark.parametrize("kind", SMALL_THINGS)
def test_the_quota_counts_the_blocks_of_small_things(box, kind):
    source = f"import os, time\nfor name in map(str, range(800)): {SMALL_THINGS[kind]}"
    run = box.py(f"{source}\ntime.sleep(30)", "--outbox-size=1M", code=137)
    assert (run["status"], run["advanced"]) == ("outbox_limit", kind == "deleted files")


def test_blocks_cannot_be_taken_beyond_the_end_of_a_file(box):
    need_tools("fallocate")
    run = box.sh("touch f; ! fallocate --keep-size -l 64M f; du -k f", "--outbox-size=1M")
    assert run["stdout"].split() == ["0", "f"]


def test_a_state_that_fills_its_quota_in_blocks_runs_again_warm_or_cold(box):
    box.sh("mkdir d; for n in $(seq 255); do echo >d/$n; done", "--outbox-size=1M")
    for cold in False, True:
        if cold:
            box.drop_cache()
        box.sh("echo >>d/1", "--outbox-size=1M")
        box.sh("echo >one-more", "--outbox-size=1M", code=137)


def test_a_state_whose_blocks_are_over_the_quota_still_runs(box):
    box.sh("mkdir d; cd d; yes | head -c 3000 | split -b 1 -a 4; cp -r . ../e; mv ../e/* ..")
    for cold in False, True:
        if cold:
            box.drop_cache()
        box.sh("sleep 0.3; rm xaaaa; echo >xaaaa; truncate -s 1 xaaaa", "--outbox-size=1M")
        box.sh("mkdir $(seq 100)", "--outbox-size=1M", code=137)


def test_deleted_files_that_were_closed_do_not_count(limited):
    source = """
import os, tempfile, time
for _ in range(3):
    with tempfile.TemporaryFile() as held:
        held.write(bytes(40 << 20))
        time.sleep(0.3)
    with open("named", "wb") as file:
        file.write(bytes(40 << 20))
    os.unlink("named")
"""
    limited.py(source, "--outbox-size=64M")


@in_every_way
def test_a_filler_does_not_get_far_past_the_quota(limited):
    source = """
file = open("big", "wb", buffering=0)
for written in range(1, 2048):
    file.write(bytes(1 << 20))
    print(written)
"""
    run = limited.py(source, "--outbox-size", "64M", code=137)
    assert 63 <= int(run["stdout"].split()[-1]) < 400


def test_the_quota_and_the_depth_are_exact(box):
    box.sh("truncate -s 1M f", "--outbox-size", "1M")
    box.sh("echo >>f", "--outbox-size", "1M", code=137)
    box.sh(f"mkdir -p {'d/' * 127}; touch {'d/' * 127}f")
    box.drop_cache()
    box.sh(f"test -f /inbox/all/{'d/' * 127}f", "-i", "all=@c", channel=None)
    box.sh(f"mkdir {'d/' * 128}")
    box.sh(f"touch {'d/' * 128}f", code=137)
    box.call("verify", "c")


def test_a_run_may_start_over_its_quota_and_shrink(box):
    box.sh("head -c 8M /dev/zero >a; cp a b")
    box.sh("sleep 0.3; rm a", "--outbox-size", "1M")
    box.sh("echo >>b", "--outbox-size", "1M", code=137)
    assert box.names() == ["b"]


def test_a_count_leaves_locked_folders_as_they_were(box):
    churn = "for n in $(seq 20); do head -c 4M /dev/zero >f; sleep 0.02; rm f; sleep 0.02; done"
    run = box.sh(f"mkdir d; chmod 0 d; {churn}; stat -c %a d", "--outbox-size", "8M")
    assert run["stdout"] == "0\n"


def test_a_large_outbox_is_counted_without_stopping_the_code(user):
    source = """
import os, signal, time
signal.signal(signal.SIGCONT, lambda *_: print("paused"))
open("f", "w").close()
for name in range(20000):
    os.link("f", f"{name}")
time.sleep(1.5)
"""
    assert user.py(source, "--outbox-size", "1T")["stdout"] == ""


def test_each_log_has_its_own_limit_and_the_live_stream_has_none(box):
    script = "seq 1000; echo short >&2"
    live = box.call("run", "-q", "-c", "c", "--log-size", "16", "sh", "-c", script)
    run = box.json("show", "c")
    assert live.stdout.split() == [b"%d" % n for n in range(1, 1001)]
    assert run["stdout"] == "1\n2\n3\n4\n\n[outseal: 3877 bytes cut]\n99\n1000\n"
    assert (run["stderr"], run["truncated"]["stderr"]) == ("short\n", False)


def test_a_caller_who_stops_reading_does_not_stop_the_clock(box):
    seconds = unique_seconds()
    process = box.start_sh(f"{background_sleep(seconds)}; yes", "--timeout", "1")
    wait_for(lambda: not processes_with(seconds))
    process.communicate()
    assert process.returncode == 124


def test_a_caller_who_stops_reading_can_still_cancel(box):
    process = box.start_sh("touch f; yes >&2 & yes")
    time.sleep(0.2)
    process.terminate()
    assert process.wait(DEADLINE) == 130
    assert box.names() == ["f"]


def test_a_suspended_broker_does_not_stop_the_clock(box):
    seconds = unique_seconds()
    process = box.start_sh(f"{background_sleep(seconds)}; wait", "--timeout", "1")
    process.send_signal(signal.SIGSTOP)
    wait_for(lambda: not processes_with(seconds))
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 124


@with_cgroups
def test_a_frozen_run_does_not_outlast_its_broker(limited):
    """A run at its quota that keeps replacing a file is often paused to be counted."""
    seconds = unique_seconds()
    churn = "for n in $(seq 2000); do head -c 4M /dev/zero >f; sleep 0.02; rm f; sleep 0.02; done"
    script = f"touch $(seq 5000); echo; sleep {seconds} & {churn}"
    process = limited.start_sh(script, "--outbox-size=5M")
    run_id = limited.workspaces()[0].name
    [state] = [Path(path, "freezer.state") for path in cgroups_of(run_id) if "/freezer/" in path]

    def stop_during_a_pause():
        if state.read_text() == "THAWED\n":
            return False
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        if state.read_text() != "THAWED\n":
            return True
        process.send_signal(signal.SIGCONT)
        return False

    wait_for(lambda: processes_with(seconds))
    wait_for(stop_during_a_pause)
    process.kill()
    process.wait()
    try:
        wait_for(lambda: not processes_with(seconds))
    finally:
        limited.call("log")


@with_cgroups
def test_a_cgroup_that_recovery_cannot_remove_is_removed_later(limited):
    process = limited.start_sh("echo; sleep 30")
    run_id = limited.workspaces()[0].name
    [obstacle] = [Path(path, "obstacle") for path in cgroups_of(run_id) if "/pids/" in path]
    obstacle.mkdir()
    try:
        process.kill()
        process.wait()
        assert limited.json("show", run_id)["status"] == "interrupted"
        assert limited.sh("echo fine")["stdout"] == "fine\n"
        limited.drop_cache()
        assert cgroups_of(run_id) == [str(obstacle.parent)]
        obstacle.rmdir()
        assert len(limited.json("log", "c")) == 2
        assert cgroups_of(run_id) == []
        assert list(limited.store.glob("unswept/*")) == []
    finally:
        for path in [obstacle, *map(Path, cgroups_of(run_id))]:
            if path.exists():
                path.rmdir()


@in_every_way
def test_a_broker_killed_during_a_pause_leaves_nothing(limited):
    seconds = unique_seconds()
    process = limited.start_sh(f"echo; exec sleep {seconds}")
    wait_for(lambda: processes_with(seconds))
    run_id = limited.workspaces()[0].name
    assert limited.sampled or len(cgroups_of(run_id)) == 4
    process.send_signal(signal.SIGSTOP)
    os.kill(int(processes_with(seconds)[0].name), signal.SIGSTOP)
    for path in cgroups_of(run_id):
        if "/freezer/" in path:
            with open(f"{path}/freezer.state", "w") as state:
                state.write("FROZEN")
    time.sleep(0.1)
    process.kill()
    process.wait()
    assert limited.json("show", run_id)["status"] == "interrupted"
    wait_for(lambda: not processes_with(seconds))
    assert_healthy(limited, {"id": run_id})
