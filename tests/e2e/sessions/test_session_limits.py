"""Tests that hostile code in a session affects only that session.

Every program here that uses up a resource ends by itself. Each test has a second session beside the
hostile one, which must still work at the end, in a store that must still verify.
"""

import os
import re
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import DEADLINE, MIB, Box, helpers, processes_with, sha256, unique_seconds, wait_for
from live_session import LiveSession, Start, sessions_of

# The watchdog takes a session for idle within this time. See executor/supervise/activity.c.
IDLE_SECONDS = 1.2

# A program that starts with this waits, using no CPU, until `wake` is called.
ASLEEP = """
import os, time
MIB = 1 << 20
progress = os.open("/tmp/progress", os.O_CREAT | os.O_WRONLY)
big = os.open("/tmp/big", os.O_CREAT | os.O_WRONLY)
os.mkfifo("/tmp/wake")
open("/tmp/wake").read()
"""

HOG = """
kept, shared = [], os.memfd_create("m")
for taken in range(1, {most} + 1):
    {take}
    os.pwrite(progress, b"%d" % taken, 0)
time.sleep(60)
"""

# Each of three processes keeps setting timers that send it SIGCONT, and keeps sending SIGCONT to
# the others. One process writes a secret into a file and wipes it again, one swaps a folder with a
# link to the host's canaries, and one renames and relinks files.
RESTLESS = """
import contextlib, ctypes, os, signal, struct, time
libc, outside = ctypes.CDLL(None), os.environ["OUTSIDE"]
secret = os.environ["TOKEN"].encode()
os.mkdir("d")
open("d/canary", "w").write("inside")
os.symlink(outside, "e")
open("f", "w").write("inside")
os.symlink(outside + "/canary", "g")
file = os.open("flicker", os.O_CREAT | os.O_WRONLY)

def swap(a, b):
    libc.renameat2(-100, a, -100, b, 2)  # RENAME_EXCHANGE

def rewrite(turn):
    os.pwrite(file, secret, 70000)
    os.pwrite(file, bytes(len(secret)), 70000)
    os.pwrite(file, b"%09d" % turn * 7000, 0)
    os.ftruncate(file, 80000 + turn % 9 * 9000)

def relink(turn):
    swap(b"f", b"g")
    os.link("flicker", "new")
    os.rename("new", f"h{turn % 3}")
    os.unlink(f"h{turn % 3}")

work = rewrite if os.fork() else relink if os.fork() else lambda turn: swap(b"d", b"e")
timers = [ctypes.c_void_p() for _ in range(200)]
event = struct.pack("Qii48x", 0, signal.SIGCONT, 0)
for timer in timers:
    assert libc.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)) == 0
signal.signal(signal.SIGCONT, lambda *_: None)  # The kernel suspends a timer that is ignored.
open(f"/tmp/restless{os.getpid()}", "w").close()
end, turn = time.monotonic() + 120, 0
while time.monotonic() < end:
    delay = struct.pack("4q", 0, 0, 0, (turn % 200 + 1) * 100000)
    libc.timer_settime(timers[turn % 200], 0, delay, None)
    os.kill(0, signal.SIGCONT)
    with contextlib.suppress(OSError):
        work(turn := turn + 1)
"""


@pytest.fixture
def box(limited: Box) -> Box:
    return limited


@pytest.fixture
def start(box: Box) -> Iterator[Start]:
    with sessions_of(box) as start:
        other = start(channel="other")
        other.sh("echo kept >f; sleep 600 & echo $! >/tmp/pid")
        yield start
        run = other.sh("cat /proc/$(cat /tmp/pid)/comm f")
        assert (run["stdout"], run["changes"]) == ("sleep\nkept\n", [])
    for command in ["verify", "c"], ["verify", "other"], ["fsck"]:
        box.call(*command)
    assert box.workspaces() == []


def leave_asleep(session: LiveSession, source: str) -> Path:
    """Starts a program that begins with ASLEEP, and returns the session's /tmp once it is idle."""
    session.leave_running(ASLEEP + source)
    wait_for((session.volume / "tmp/wake").exists)
    time.sleep(IDLE_SECONDS)
    return session.volume / "tmp"


def wake(session: LiveSession) -> None:
    os.close(os.open(session.volume / "tmp/wake", os.O_WRONLY))


def wake_until_ended(session: LiveSession) -> dict:
    """Returns the session's end. No command runs, so only the watchdog can have caused that end."""
    wake(session)
    wait_for(session.has_ended)
    assert session.box.execution(session.end_id)["ended"] == "limit"
    return session.box.json("show", session.end_id)


def test_code_that_kills_every_process_kills_only_its_own_sessions(box: Box, start: Start) -> None:
    seconds = unique_seconds()
    session = start()
    session.sh(f"sleep {seconds} &")
    victim = box.start("exec", "c", "--", "sh", "-c", "echo; sleep 60")
    assert victim.stdout.readline()
    session.sh("kill -9 -1; kill -9 1; kill -STOP 1")
    assert victim.wait(DEADLINE) == 128 + signal.SIGKILL
    wait_for(lambda: not processes_with(seconds))
    assert session.sh("echo alive")["stdout"] == "alive\n"


def test_code_that_stops_every_new_process_cannot_outlast_a_timeout(box: Box, start: Start) -> None:
    session = start("--cpus=0.5")
    source = """
import contextlib, os, signal, time
open("/tmp/ready", "w").close()
time.sleep(0.5)
end = time.monotonic() + 60
while time.monotonic() < end:
    with contextlib.suppress(OSError):
        os.kill(-1, signal.SIGSTOP)
"""
    session.leave_running(source)
    assert session.run(["sleep", "60"], "--timeout=1", code=124)["status"] == "timeout"
    assert session.stop()["status"] == "exited"


@pytest.mark.unsanitized
def test_a_flood_of_output_is_neither_kept_nor_mixed_into_other_commands(
    box: Box, start: Start
) -> None:
    seconds = unique_seconds()
    session = start("--log-size=64K", "--cpus=0.5")
    flood = session.sh("head -c 100M /dev/zero; head -c 100M /dev/zero >&2")
    assert [log["size"] >> 10 for log in flood["logs"].values()] == [64, 64]
    session.sh(f"(yes | head -c 100M; touch /tmp/written; exec timeout 60 yes {seconds}) &")
    wait_for((session.volume / "tmp/written").exists)
    quiet = session.sh("echo alone")
    assert (quiet["stdout"], quiet["stderr"]) == ("alone\n", "")
    assert processes_with(seconds)
    status = Path(f"/proc/{session.pid}/status").read_text()
    assert int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 < 40 * MIB
    assert sum(path.stat().st_size for path in box.store.glob("store.db*")) < 8 * MIB


def test_a_command_that_fills_the_quota_ends_its_session(box: Box, start: Start) -> None:
    session = start("--outbox-size=16M")
    session.sh("echo kept >f")
    run = session.sh("head -c 1G /dev/zero >big; sleep 60", code=137)
    assert (run["status"], run["changes"]) == ("outbox_limit", [])
    wait_for(session.has_ended)
    assert box.sh("ls")["stdout"] == "f\n"


@pytest.mark.parametrize("first", ["pass", "os.unlink('/tmp/big')"], ids=["listed", "deleted"])
def test_the_quota_holds_for_a_process_that_wakes_in_an_idle_session(
    box: Box, start: Start, first: str
) -> None:
    quota, most = 32, 2048
    session = start(f"--outbox-size={quota}M")
    source = first + HOG.format(most=most, take="os.write(big, bytes(MIB))")
    scratch = leave_asleep(session, source)
    with open(scratch / "progress") as progress:
        assert wake_until_ended(session)["status"] == "outbox_limit"
        taken = int(progress.read())
    print(f"{taken - quota} MiB past the quota")
    assert taken < most


def test_a_sparse_file_that_is_made_between_commands_is_never_read(box: Box, start: Start) -> None:
    session = start("--outbox-size=16M")
    scratch = leave_asleep(session, "open('sparse', 'w').truncate(1 << 40); os.unlink('/tmp/wake')")
    wake(session)
    wait_for(lambda: not (scratch / "wake").exists())
    box.call("exec", "c", "true", code=None)
    wait_for(session.has_ended)
    assert (box.json("log", "c")[0]["status"], box.names()) == ("outbox_limit", [])


@pytest.mark.parametrize(
    "take",
    ["kept.append(b'x' * MIB)", "os.write(shared, bytes(MIB))"],
    ids=["mapped", "memfd"],
)
def test_the_memory_limit_holds_for_a_process_that_wakes_in_an_idle_session(
    box: Box, start: Start, take: str
) -> None:
    limit, most = 64, 1024
    session = start(f"--memory={limit}M")
    scratch = leave_asleep(session, "open('late', 'w').close()" + HOG.format(most=most, take=take))
    with open(scratch / "progress") as progress:
        assert wake_until_ended(session)["status"] == "memory_limit"
        taken = int(progress.read())
    print(f"{taken - limit} MiB past the limit")
    assert taken < (most if box.sampled else limit)
    assert box.names() == ["late"]


def test_the_cpu_limit_holds_for_a_process_that_wakes_in_an_idle_session(
    box: Box, start: Start
) -> None:
    session = start("--cpus=0.1")
    source = """
began, used = time.monotonic(), time.process_time()
while time.monotonic() < began + 3:
    pass
os.write(progress, b"%f" % ((time.process_time() - used) / (time.monotonic() - began)))
"""
    scratch = leave_asleep(session, source)
    wake(session)
    wait_for((scratch / "progress").read_text)
    share = float((scratch / "progress").read_text())
    print(f"{share:.2f} of a core")
    assert share < 0.3


def test_a_session_that_has_used_up_its_processes_can_still_be_stopped(
    box: Box, start: Start
) -> None:
    session = start("--pids=12")
    source = """
made = 0
try:
    while made < 100 and os.fork():
        made += 1
except BlockingIOError:
    os.write(progress, b"%d" % made)
time.sleep(60)
"""
    scratch = leave_asleep(session, source)
    wake(session)
    wait_for((scratch / "progress").read_text)
    assert (scratch / "progress").read_text() == "11"
    box.refused("exec", "c", "true", code=125, says="--pids")
    assert session.stop()["status"] == "exited"


def test_a_timeout_ends_code_that_keeps_forking(box: Box, start: Start) -> None:
    """Each process forks and leaves its process group, until a time that all of them share."""
    session = start("--pids=20", "--cpus=0.5")
    source = """
import contextlib, os, random, time
end = time.monotonic() + 30
first = os.getpid()
while time.monotonic() < end:
    with contextlib.suppress(OSError):
        if os.fork() == 0:
            os.setsid()
        elif os.getpid() != first and random.random() < 0.4:
            os._exit(0)
    with contextlib.suppress(OSError):
        os.waitpid(-1, os.WNOHANG)
"""
    session.run(["python3", "-c", source], "--timeout=1", code=124)
    assert session.sh("cat /proc/[0-9]*/comm")["stdout"] == "outseal-init\nsh\n"


def test_code_that_wakes_itself_from_a_pause_gains_nothing(box: Box, start: Start) -> None:
    box.env["TOKEN"] = "a-secret-canary-value"
    box.host("mkdir -m 777 outside; echo host-canary-text >outside/canary; chmod 666 outside/*")
    box.host("chmod 755 .; echo given >canary")
    canary = box.home / "outside/canary"
    os.utime(canary, (0, 0))  # Any read then changes the time of access, even under relatime.
    before = canary.stat(), canary.parent.stat().st_mtime_ns
    session = start("--secret=TOKEN", "-e", f"OUTSIDE={canary.parent}", "--cpus=2")
    session.leave_running(RESTLESS, code=None)
    wait_for(lambda: len(list(session.volume.glob("tmp/restless*"))) == 3)

    # A seal fails if a file vanishes under it, and a pause made with signals may happen to hold.
    sealed, pauses, wanted = [], set(), "incomplete" if box.sampled else "freezer"
    for _ in range(40):
        if (run := session.sh("true", code=None))["advanced"]:
            sealed.append(run)
            pauses.add(run["pause"])
        for folder in "d", "e":
            box.call("put", "c", "canary", "--to", folder, code=None)
        if len(sealed) >= 5 and wanted in pauses:
            break
    box.call("session", "stop", "c", code=None)

    assert wanted in pauses <= ({"incomplete", "signals"} if box.sampled else {"freezer"})
    for run in sealed:
        box.call("verify", run["id"])
        for file in box.json("ls", run["id"]):
            if file["type"] == "file":
                assert sha256(box.out("cat", f"{run['id']}:{file['name']}")) == file["digest"]
    assert (canary.stat(), canary.parent.stat().st_mtime_ns) == before
    assert canary.read_text() == "host-canary-text\n"
    assert not box.stores("host-canary-text") and not box.stores(box.env["TOKEN"])


def test_a_command_says_that_the_sessions_network_helper_has_died(solo: Box, network) -> None:
    with sessions_of(solo) as start:
        session = start("--allow-host=files.test")
        assert session.sh("true")["network"]["complete"]
        [helper] = helpers()
        os.kill(int(helper.name), signal.SIGKILL)
        wait_for(lambda: not helpers())
        run = session.sh("touch f")
        assert not run["network"]["complete"] and "network helper failed" in run["error"]
        assert solo.names() == ["f"]
