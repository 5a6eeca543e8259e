"""Tests for faults that users have reported against tools of this kind."""

import json
import os
import re
import signal
import subprocess

import pytest

from harness import (
    DEADLINE,
    MIB,
    background_sleep,
    in_private_mounts,
    make_wheel,
    need,
    need_root,
    processes_with,
    unique_seconds,
    wait_for,
    without_hanging,
)


def need_module(box, name):
    need(box.py(f"import {name}", channel=None, code=None)["exit_code"] == 0, f"Python's {name}")


def test_a_timeout_cannot_be_ignored_and_keeps_the_output_and_the_files(box):
    source = """
import signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
with open("f", "w") as file:
    file.write("kept")
print("A")
time.sleep(30)
open("late", "w")
"""
    run = box.time_out(["python3", "-c", source])
    assert (run["status"], run["stdout"]) == ("timeout", "A\n")
    assert box.sh("ls; cat f")["stdout"] == "f\nkept"


def test_pythons_output_is_not_held_back(box):
    source = "import time; print('A'); time.sleep(99)"
    process = box.start("run", "-q", "python3", "-c", source)
    assert process.stdout.readline() == b"A\n"
    process.terminate()
    assert process.wait(DEADLINE) == 130


def test_children_do_not_outlive_the_run(box):
    seconds = unique_seconds()
    run = box.time_out(["sh", "-c", f"{background_sleep(seconds, 'setsid')}; wait"])
    assert run["stdout"] == "\n"
    assert processes_with(seconds) == []


def test_a_background_job_does_not_hold_the_caller(box):
    seconds = unique_seconds()
    with without_hanging():
        assert box.sh(f"echo x; sleep {seconds} &")["stdout"] == "x\n"
    assert processes_with(seconds) == []


def test_an_open_stdin_does_not_hold_the_caller(box):
    process = box.start("run", "-c", "c", "echo", "ok", stdin=subprocess.PIPE)
    assert process.wait(DEADLINE) == 0
    assert process.stdout.read() == b"ok\n"
    process = box.start("run", "-c", "c", "python3", "-c", "input()", stdin=subprocess.PIPE)
    assert process.wait(DEADLINE) == 1
    assert b"--stdin" in process.stderr.read()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_cancelling_ends_the_run_and_seals_it(box, number):
    process = box.start_sh("touch early; echo; sleep 30; touch late")
    process.send_signal(number)
    assert process.wait(DEADLINE) == 130
    assert box.json("show", "c")["status"] == "cancelled"
    assert box.sh("ls")["stdout"] == "early\n"


def test_output_is_bytes(box):
    script = r"printf '\342\202'; sleep 0.2; printf '\254\377\000'"
    live = box.call("run", "-c", "c", "sh", "-c", script)
    run = box.json("show", "c")
    assert live.stdout == box.out("cat", run["logs"]["stdout"]["digest"]) == b"\xe2\x82\xac\xff\0"
    assert run["stdout"] == "\u20ac\ufffd\0"


HUGE = "echo START; yes | head -c 200000000; echo END"


def test_huge_output_keeps_its_head_and_tail(box):
    run = box.sh(HUGE)
    kept = box.out("cat", run["logs"]["stdout"]["digest"])
    assert run["truncated"] == {"stdout": True, "stderr": False, "changes": False}
    assert run["logs"]["stdout"]["produced"] == 200_000_010
    assert 16 * MIB < len(kept) < 16 * MIB + 64
    assert len(run["stdout"]) < 66_000
    for text in (kept.decode(), run["stdout"]):
        assert text.startswith("START\n") and text.endswith("END\n") and "bytes cut]" in text


@pytest.mark.unsanitized
def test_huge_output_takes_little_memory(box):
    result, peak = box.peak_memory("run", "--json", "sh", "-c", HUGE)
    assert json.loads(result.stdout)["stdout"].endswith("END\n")
    assert peak < 32 * MIB


def test_state_survives_every_resume(box):
    counts = [box.sh("echo x >>n; wc -l <n")["stdout"] for _ in range(5)]
    assert counts == ["1\n", "2\n", "3\n", "4\n", "5\n"]


def test_a_plain_pip_install_lasts(box):
    need_module(box, "pip")
    wheel = make_wheel(box.home)
    box.sh(f"python3 -m pip install /inbox/{wheel.name}", "-i", f"{wheel.name}={wheel}")
    assert box.py("import greet; greet.main()")["stdout"] == "hello from the wheel\n"
    assert box.sh("greet")["stdout"] == "hello from the wheel\n"


def test_links_are_recorded_and_never_followed(box):
    box.sh("mkdir d; ln -s d e; ln -s loop loop; ln -s /etc/passwd out")
    targets = {entry["name"]: entry.get("target") for entry in box.json("ls", "c")}
    assert targets == {"d": None, "e": "d", "loop": "loop", "out": "/etc/passwd"}
    assert b"root:" not in box.out("tar", "c")
    box.refused("cat", "c:out", code=2, says="not followed")
    box.refused("ls", "c:e/x", code=2, says="not followed")
    box.call("verify", "c")


def test_a_crash_leaves_no_stray_files(box):
    sealed = box.sh("echo one >kept")
    seconds = unique_seconds()
    process = box.start_sh(f"echo two >kept; touch litter .hidden; echo; sleep {seconds}")
    wait_for(lambda: processes_with(seconds))
    process.kill()
    process.wait()
    wait_for(lambda: not processes_with(seconds))

    after = box.sh("ls -A; cat kept")
    assert (after["stdout"], after["previous"]) == ("kept\none\n", sealed["id"])
    lost = box.json("log", "c")[1]
    assert (lost["status"], lost["advanced"]) == ("interrupted", False)
    assert (lost["state"], lost["parent"]) == (sealed["state"], sealed["id"])
    assert seconds in lost["argv"][-1]
    assert box.workspaces() == []
    box.call("verify", lost["id"])


def test_semaphores_work(box):
    source = "import multiprocessing; print(multiprocessing.Pool(2).map(abs, [-1, -2]))"
    assert box.py(source)["stdout"] == "[1, 2]\n"


def test_matplotlib_leaves_only_its_picture(box):
    need_module(box, "matplotlib")
    box.py("import matplotlib.pyplot as p; p.plot([1, 2]); p.savefig('a.png'); p.show()")
    assert box.names() == ["a.png"]
    assert box.out("cat", "c:a.png").startswith(b"\x89PNG")


def test_forbidden_namespaces_are_refused_with_the_cure(user):
    user.become += ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    user.refused("run", "-c", "c", "true", code=125, says="user.max_user_namespaces")
    assert b"user.max_user_namespaces" in user.call("doctor", code=1).stdout
    assert user.json("log") == []
    assert user.workspaces() == []


# Stands in for Ubuntu's kernel, with the two settings that bubblewrap reads there.
APPARMOR_RESTRICTS = """
mount -t tmpfs none /proc/sys/kernel
echo 65534 | tee /proc/sys/kernel/overflowuid > /proc/sys/kernel/overflowgid
echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns
"""


def restrict_bubblewrap(box, base):
    """Makes bubblewrap fail as it does under Ubuntu's AppArmor restriction."""
    need_root()
    fake = base / f"{box.home.name}-bwrap"
    fake.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
    fake.chmod(0o755)
    box.setup = in_private_mounts(f"mount --bind {fake} $(command -v bwrap){APPARMOR_RESTRICTS}")


def test_apparmors_restriction_is_refused_with_a_narrow_cure(box, base):
    restrict_bubblewrap(box, base)
    line = box.refused("run", "true", code=125, says="AppArmor")
    assert f'"{box.program}" flags=(unconfined)' in line and "sysctl" not in line
    assert line[line.index("echo '") :].strip() in box.call("doctor", code=1).stdout.decode()


def test_apparmors_cure_names_each_copy_and_no_path_that_has_a_meaning(solo, base):
    restrict_bubblewrap(solo, base)
    cures = []
    for folder in "my venv", "it's", "any*":
        (solo.home / folder).mkdir()
        os.link(base / "outseal", solo.home / folder / "outseal")
        solo.program = solo.home / folder / "outseal"
        line = solo.refused("run", "true", code=125, says="AppArmor")
        cures += re.findall(r'profile (\S+) "(.*)" .* /etc/apparmor.d/\1 ', line)
    names, paths = zip(*cures, strict=True)
    assert len(set(names)) == 3
    assert paths == (f"{solo.home}/my venv/outseal", "/PATH/OF/outseal", "/PATH/OF/outseal")


def test_a_mount_that_apparmor_keeps_from_being_staged_gets_the_same_cure(user):
    need_root()
    user.host("mkdir data")
    user.setup = in_private_mounts(APPARMOR_RESTRICTS)
    user.become += ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    line = user.refused("run", "--mount", user.home / "data", "true", code=125, says="AppArmor")
    assert "stage mounts" in line and f'"{user.program}"' in line
