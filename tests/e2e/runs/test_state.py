"""Tests that a run sees exactly its parent's signed state, and when a channel moves."""

import contextlib
import json
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    DEADLINE,
    MIB,
    cgroups_of,
    in_private_mounts,
    need_root,
    need_tools,
    sha256,
    wait_for,
)
from state_digest import state_digest

LOOK = "find . -printf '%p %y %m %n %u %l\\n' | sort; find . -type f -printf '%p %T@\\n' | sort"
ATTRIBUTES = "import os; print([os.listxattr(p) for p in ('.', 'd', 'plain')])"


def test_what_is_not_sealed_does_not_reach_the_next_run(box):
    source = """
import os, socket, struct
os.system("mkfifo fifo; mkdir d; echo x >plain; echo x >suid; chmod 6755 suid; chmod 3777 d")
os.system("echo x >one; ln one two; chmod 0711 .")
socket.socket(socket.AF_UNIX).bind("socket")
acl = struct.pack("<I" + "HHi" * 3, 2, 1, 7, -1, 4, 7, -1, 32, 7, -1)
for path in ".", "d":
    os.setxattr(path, "system.posix_acl_default", acl)
os.setxattr("plain", "user.note", b"hidden")
"""
    run = box.py(source)
    assert sorted((item["path"], item["reason"]) for item in run["skipped"]) == [
        (".", "extended_attributes"),
        ("d", "extended_attributes"),
        ("d", "special_mode_bits"),
        ("fifo", "fifo"),
        ("plain", "extended_attributes"),
        ("socket", "socket"),
        ("suid", "special_mode_bits"),
    ]
    signed = box.statement()["predicate"]["runDetails"]["byproducts"][-1]["annotations"]
    assert signed == {"count": 7, "items": run["skipped"]}

    warm = box.sh(LOOK)["stdout"]
    assert box.py(ATTRIBUTES)["stdout"] == "[[], [], []]\n"
    for line in ". d 755", "./d d 777", "./suid f 755 1", "./one f 644 1", "./two f 644 1":
        assert line in warm
    assert "fifo" not in warm and "socket" not in warm
    box.drop_cache()
    assert box.sh(LOOK)["stdout"] == warm


def test_a_folders_mtime_is_not_carried(box):
    began = time.time()
    box.sh("mkdir d; ln -s d l; touch -h -d 2001-01-01 d l .")
    stamps = box.sh("stat -c %Y d l .")["stdout"].split()
    assert all(began - 2 < int(stamp) <= time.time() for stamp in stamps)


def test_the_owner_can_read_all_that_is_sealed(box):
    box.sh(
        "mkdir -p d/e ro; echo x >d/e/f; echo y >ro/g; chmod 0 d/e/f d/e d; chmod 555 ro; chmod 0 ."
    )
    for _ in range(2):
        assert box.sh("stat -c %a d d/e/f ro; cat d/e/f")["stdout"] == "500\n400\n555\nx\n"
        box.drop_cache()
    box.call("get", "c", "out")
    assert box.host("cat out/d/e/f out/ro/g") == "x\ny\n"


SECRET_EDIT = """
import mmap, os
before = os.stat("f")
with open("f", "r+b") as file:
    page = mmap.mmap(file.fileno(), 0)
    page[0] = page[0] + 1
"""


def test_a_forged_mtime_hides_no_change(box):
    box.sh("printf a >f; touch -d 2001-01-01 f")
    for letter in b"bcdefg":
        run = box.py(SECRET_EDIT + "os.utime('f', ns=(0, before.st_mtime_ns))")
        assert [change["path"] for change in run["changes"]] == ["f"]
        assert box.out("cat", "c:f")[0] == letter


@pytest.mark.parametrize("kind", ["tmpfs", "ext4", "xfs", "btrfs"])
def test_a_write_through_mmap_is_seen_on_every_file_system(solo, kind):
    need_root()
    mount = "mount -t tmpfs -o size=64M none disk"
    if kind != "tmpfs":
        need_tools(f"mkfs.{kind}")
        solo.host(f"truncate -s 320M image; mkfs.{kind} -q image")
        mount = "mount -o loop image disk"
    (solo.home / "edit.py").write_text(SECRET_EDIT)
    script = f"""
mkdir disk; {mount}; export OUTSEAL_STORE=disk/store
{solo.program} run -c c sh -c 'printf a >f'
for turn in 1 2 3; do
    sleep 0.05
    {solo.program} run -c c -i e=edit.py python3 /inbox/e
    {solo.program} cat c:f
done
{solo.program} doctor --json >doctor.json
"""
    out = subprocess.check_output([*in_private_mounts(script), "true"], cwd=solo.home, env=solo.env)
    assert out == b"bcd"
    checks = json.loads((solo.home / "doctor.json").read_text())["checks"]
    assert {"changes": "weak" if kind == "tmpfs" else "ok"}.items() <= {
        check["name"]: check["level"] for check in checks
    }.items()


def test_an_unchanged_file_is_not_read_again(solo):
    need_tools("strace")
    solo.sh("echo x >untouched; sleep 0.05")
    solo.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # the leak checker needs ptrace for itself
    solo.setup = ["strace", "-o", "calls", "-e", "trace=openat"]
    solo.sh("echo y >fresh")
    calls = (solo.home / "calls").read_text()
    assert '"fresh"' in calls and '"untouched"' not in calls


@pytest.mark.parametrize(
    "edit",
    [
        "cp -p f ../old; printf X 1<>f; touch -r ../old f; rm ../old",
        "rm f; mkdir f; touch extra d/extra",
        "rm -r d; ln -s $HOME/canary d",
        "rm f; ln $HOME/canary/g f",
        "rm f; mkfifo f; chmod 0 d .",
        "echo garbage >$PWD.index",
        "top=$PWD; cd; rm -r $top; ln -s $HOME/canary $top",
    ],
)
def test_a_cache_edited_by_hand_changes_nothing(box, edit):
    box.host("mkdir canary; echo canary >canary/g")
    canary = state_digest(box.home / "canary")
    first = box.sh("echo one >f; mkdir d; echo two >d/g; sleep 0.02")
    box.host(f"cd {box.cached_outbox()}; {edit}")
    run = box.sh("cat f d/g")
    assert (run["stdout"], run["state"]) == ("one\ntwo\n", first["state"])
    assert state_digest(box.home / "canary") == canary


def test_a_failure_advances_unless_atomic(box):
    failed = box.sh("touch a; exit 3", code=3)
    refused = box.sh("touch b; exit 4", "--atomic", code=4)
    passed = box.sh("touch d; ls", "--atomic")
    assert [run["advanced"] for run in (failed, refused, passed)] == [True, False, True]
    assert (passed["stdout"], passed["previous"]) == ("a\nd\n", failed["id"])
    assert box.names(refused["id"]) == ["a", "b"]
    assert box.json("show", "c~1")["id"] == failed["id"]


def test_expect_refuses_a_head_that_has_moved(box):
    first = box.sh("true")
    second = box.sh("true", "--expect", first["id"])
    box.refused("run", "-c", "c", "--expect", first["id"], "true", code=125, says=second["id"])
    box.refused("run", "-c", "new", "--expect", "c", "true", code=125, says="absent")
    assert len(box.json("log")) == 2


def test_from_starts_elsewhere_and_moves_nothing(box):
    first = box.sh("echo 1 >f")
    second = box.sh("echo 2 >f")
    aside = box.sh("cat f; touch g", "--from", "c~1", channel=None)
    assert (aside["stdout"], aside["parent"]) == ("1\n", first["id"])
    assert (aside["channel"], aside["previous"], aside["advanced"]) == (None, None, False)
    assert box.sh("ls", "--from", aside["id"], channel="new")["stdout"] == "f\ng\n"
    box.refused("run", "-c", "c", "--from", "new", "true", code=125, says="exists already")
    assert box.json("show", "c")["id"] == second["id"]


def test_runs_on_one_channel_queue_and_lose_nothing(box):
    script = "n=$(cat n 2>/dev/null || echo 0); sleep 0.01; echo $((n + 1)) >n"
    racers = [box.start("run", "-c", "c", "sh", "-c", script) for _ in range(10)]
    assert [racer.wait() for racer in racers] == [0] * 10
    assert box.text("cat", "c:n") == "10\n"
    assert box.json("verify", "c")["entries"] == 10


def test_other_channels_do_not_wait(box):
    slow = box.start_sh("echo; sleep 60", channel="slow")
    queued = box.start("run", "-c", "slow", "true")
    box.sh("true")
    assert (slow.poll(), queued.poll()) == (None, None)
    assert [entry["channel"] for entry in box.json("log")] == ["c"]
    queued.terminate()
    assert queued.wait() == 130
    slow.terminate()
    assert slow.wait() == 130
    assert len(box.json("log", "slow")) == 1


def test_ten_first_uses_make_one_store_and_one_key(box):
    for attempt in range(5):
        store = box.home / f"new{attempt}/deep/store"
        jobs = [
            ["key", "show"] if n % 2 else ["run", "-q", "-c", f"c{n}", "true"] for n in range(10)
        ]
        racers = [box.start("--store", store, *job) for job in jobs]
        results = [(*racer.communicate(), racer.returncode) for racer in racers]
        key = box.out("--store", store, "key", "show")
        assert {(out, code) for out, _, code in results} == {(key, 0), (b"", 0)}
        said = b"".join(err for _, err, _ in results)
        assert re.fullmatch(rb"(outseal: made a new store .*\n)?", said)
        for n in range(0, 10, 2):
            box.call("--store", store, "verify", f"c{n}")
        names = {path.name for path in store.iterdir()}
        assert names == {"cache", "holds", "kept", "locks", "signing.key", "store.db"}
        modes = [(store / name).stat().st_mode & 0o777 for name in (".", "signing.key", "store.db")]
        assert modes == [0o700, 0o600, 0o600]


def test_a_refused_run_deletes_what_it_staged_unless_an_entry_has_it(solo):
    def refuse():
        solo.refused("run", "-ia=big", "-ib=more", "-ic=absent", "true", code=125, says="absent")
        return sum(part.stat().st_size for part in solo.store.glob("store.db*"))

    solo.host("head -c 16M /dev/urandom >big; head -c 5M /dev/urandom >more")
    assert refuse() < MIB
    solo.refused("cat", sha256((solo.home / "big").read_bytes()), code=2, says="nothing")
    other = solo.start_sh("echo; sleep 60", channel="other")
    assert refuse() < MIB
    other.terminate()
    other.wait()
    solo.call("put", "c", "big")
    assert refuse() > 16 * MIB
    solo.call("verify", "c")


def test_the_commit_is_synced_before_the_result_is_reported(solo):
    need_tools("strace")
    holder = solo.start_sh("echo; sleep 60", channel="other")  # so that closing syncs nothing
    solo.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    solo.setup = ["strace", "-y", "-o", "calls", "-e", "trace=pwrite64,fsync,fdatasync,write"]
    solo.call("run", "-c", "c", "touch", "f")
    calls = (solo.home / "calls").read_text().splitlines()
    reported = next(n for n, call in enumerate(calls) if '"outseal: run_' in call)
    on_log = [call for call in calls[:reported] if "store.db-wal>" in call]
    assert on_log[-2].startswith("pwrite64") and "sync(" in on_log[-1]
    holder.terminate()
    holder.wait()


def children(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return []


def is_alive(pid):
    with contextlib.suppress(OSError):
        return b"bwrap" in Path(f"/proc/{pid}/cmdline").read_bytes()
    return False


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_signal_while_the_container_is_made_leaves_no_process(box, number):
    for _ in range(25):
        process = box.start("run", "-c", "c", "sleep", "50")
        inner = []
        while not inner:
            assert process.poll() is None
            inner = [pid for monitor in children(process.pid) for pid in children(monitor)]
        process.send_signal(number)
        assert process.wait(DEADLINE) in (130, -signal.SIGKILL)
        wait_for(lambda pid=inner[0]: not is_alive(pid))
    assert [path for entry in box.json("log") for path in cgroups_of(entry["id"])] == []
