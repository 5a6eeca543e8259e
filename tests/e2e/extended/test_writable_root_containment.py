"""Runs the containment suite and the drill with a writable root, in which the code is uid 0."""

import inspect
import json
import runpy
import shutil

import pytest

from harness import REPO, SYSTEM_PATH, need_tools, open_box
from images import Image, busybox, load, python, with_libraries

SUITE = runpy.run_path(str(REPO / "tests/e2e/containment/test_containment.py"))

# These tests look at the host image, or at what is read-only, or need a compiler inside.
NOT_FOR_A_WRITABLE_IMAGE = {
    "test_only_the_volume_is_writable",
    "test_the_hosts_private_folders_are_absent",
    "test_a_file_for_root_alone_cannot_be_read",
    "test_seccomp_refuses_what_it_should",
}
assert set(SUITE) >= NOT_FOR_A_WRITABLE_IMAGE
globals().update(
    (name, test)
    for name, test in SUITE.items()
    if name.startswith("test_")
    and name not in NOT_FOR_A_WRITABLE_IMAGE
    and list(inspect.signature(test).parameters) == ["box"]
)


@pytest.fixture(scope="module", params=["root", "user"])
def box(request, base):
    """Yields a Box whose every run has a writable root. The tests share it, and its channel."""
    need_tools("ipcmk", "ipcs")
    names = ["ipcmk", "ipcs", "sh", "ls", "readlink"]  # BusyBox lacks these, or has lesser ones.
    tools = [shutil.which(name, path=SYSTEM_PATH) for name in names]
    with open_box(base, request.param) as box:
        load(box, Image([*python(), *with_libraries(*tools)], busybox(), pack=bytes))
        box.run_flags = ["--image=tool:1", "--writable-root"]
        yield box


def test_only_the_volume_and_the_image_are_writable(box):
    _, mounts = json.loads(box.py(SUITE["WRITABLE"])["stdout"])
    assert mounts == ["/", "/dev/shm", "/home/sandbox", "/outbox", "/tmp", "/var/tmp"]


def test_seccomp_refuses_the_same_calls(box):
    need_tools("gcc")
    (box.home / "probe.c").write_text(SUITE["PROBE"])
    box.host("gcc -static probe.c -o probe")
    probe = (["/inbox/probe"], "-i", "probe=probe")
    as_root = box.run(*probe)["stdout"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(box, "run_flags", [])
        assert box.run(*probe, channel=None)["stdout"] == as_root


ROOTS_POWERS = """
import os, stat
def works(action, *args):
    try:
        action(*args)
    except OSError:
        return False
    return True
open("/file", "w").close()
os.chmod("/file", 0o6755)
os.setxattr("/file", "security.capability", bytes([1, 0, 0, 2] + [255] * 4 + [0] * 12))
os.chown("/file", 1, 1)
for path in "/usr", "/usr/lib":
    works(os.setxattr, path, "user.overlay.opaque", b"y")
    works(os.setxattr, path, "user.overlay.redirect", b"/../..")
print([
    works(os.mknod, "/null", stat.S_IFCHR | 0o666, os.makedev(1, 3)),
    works(os.mknod, "/whiteout", stat.S_IFCHR, 0),
    works(os.setxattr, "/file", "trusted.overlay.metacopy", b""),
    works(os.getxattr, "/file", "security.capability"),
    works(os.open, "/proc/sys/kernel/shmmax", os.O_WRONLY),
    works(os.open, "/proc/1/environ", os.O_RDONLY),
    works(os.readlink, "/proc/1/fd/3"),
    works(os.link, "/inbox/probe", "/linked"),
])
"""


def test_uid_0_has_none_of_roots_powers(box):
    box.host("touch empty")
    run = box.py(ROOTS_POWERS, "-i", "probe=empty", channel="powers")
    assert run["stdout"] == f"{[False] * 8}\n"
    assert (box.store / "cache").stat().st_mode & 0o077 == 0
    [left] = box.store.glob("cache/channels/*/file")
    assert left.stat().st_uid not in (0, 1)
    later = box.py("import os; print(oct(os.stat('/file').st_mode))", channel="powers")
    assert later["stdout"] == "0o100755\n"


def test_the_drill_passes(box):
    report = box.json("drill")
    assert {"kind": "writable_root"} in report["grants"]
