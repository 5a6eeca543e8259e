"""Tests which libraries a short run leaves unloaded, and hosts where loading them late fails."""

import os
import struct
import subprocess
import time
from pathlib import Path

import pytest

from harness import in_private_mounts, need_root, need_tools, wait_for

HOST_ID = 65530
NOEXEC = Path("/proc/sys/vm/memfd_noexec")


def test_no_large_library_is_loaded_at_the_start(solo):
    need_tools("ldd")
    linked = subprocess.check_output(["ldd", solo.program], text=True)
    assert "libsqlite3" in linked
    assert not any(name in linked for name in ("libarchive", "libcurl", "libmicrohttpd"))


def test_a_missing_libarchive_is_named_by_all_that_need_it(solo):
    solo.sh("echo kept >f")
    solo.call("export", "c", "bundle.tar")
    solo.host("mkdir broken; : >broken/libarchive.so.13")
    solo.env["LD_LIBRARY_PATH"] = str(solo.home / "broken")
    for args in (
        ["put", "c", "broken"],
        ["verify", "c"],
        ["export", "c", "again.tar"],
        ["import", "bundle.tar"],
        ["image", "import", "tool:1", "bundle.tar"],
    ):
        solo.refused(*args, code=2, says="install libarchive")
    assert b"install libarchive" in solo.call("doctor", code=1).stdout
    solo.refused("run", "-c", "c", "true", code=125, says="install libarchive")


@pytest.mark.parametrize(
    ("library", "files", "use"),
    [
        ("libcurl", ["so.4"], "--remote"),
        ("libgit2", [f"so.1.{minor}" for minor in range(5, 10)], "git repository"),
        ("libmicrohttpd", ["so.12"], "serve"),
    ],
)
def test_doctor_says_what_a_missing_library_is_needed_for(solo, library, files, use):
    def complaints():
        lines = solo.text("doctor").splitlines()
        return [line for line in lines if library in line and "install" in line]

    assert complaints() == []
    solo.host("mkdir broken" + "".join(f"; : >broken/{library}.{file}" for file in files))
    solo.env["LD_LIBRARY_PATH"] = str(solo.home / "broken")
    [line] = complaints()
    assert use in line


def test_the_command_waits_until_its_work_can_be_sealed(solo):
    solo.host("mkdir slow; mkfifo slow/libarchive.so.13")
    solo.env["LD_LIBRARY_PATH"] = str(solo.home / "slow")
    run = solo.start("run", "-c", "c", "--", "touch", "started")
    with (solo.home / "slow/libarchive.so.13").open("wb"):
        wait_for(lambda: any(solo.store.glob("cache/runs/*/volume/outbox")))
        time.sleep(0.5)  # A command that did not wait would start now.
        [outbox] = solo.store.glob("cache/runs/*/volume/outbox")
        assert not any(outbox.iterdir())
    out, said = run.communicate(timeout=30)
    assert (run.returncode, out) == (125, b"")
    assert b"install libarchive" in said
    assert solo.json("checkpoint")["size"] == 0


def test_the_init_is_copied_where_nothing_may_run_from_memory(solo):
    need_root()
    if not NOEXEC.exists():
        pytest.skip("needs Linux 6.3")
    assert solo.sh("ls -A /")["stdout"].count(".outseal-init") == 0
    # The setting belongs to a pid namespace.
    solo.setup = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec"]
    solo.setup += [f'echo 2 >{NOEXEC}; "$@"; exit', "sh"]
    assert solo.sh("ls -A /")["stdout"].count(".outseal-init") == 1


def test_a_file_of_etc_that_the_code_could_not_read_is_not_copied_for_it(solo):
    need_root()
    for name in "open", "closed", "denied":
        (solo.home / name).write_text("canary 1\n")
    (solo.home / "closed").chmod(0o600)
    # An ACL that lets everyone read but the id that a root broker drops to.
    rules = [(1, 6, -1), (2, 0, HOST_ID), (4, 4, -1), (16, 4, -1), (32, 4, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in rules)
    os.setxattr(solo.home / "denied", "system.posix_acl_access", acl)
    for name, shown in ("open", "canary 1\n"), ("closed", ""), ("denied", ""):
        solo.setup = in_private_mounts(f"mount --bind {name} /etc/protocols")
        assert solo.sh("cat /etc/protocols || true")["stdout"] == shown, name
