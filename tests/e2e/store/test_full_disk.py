"""Fills a small file system before a command, and just before each of the command's writes.

Either the bytes or the inodes run out. tests/support/fault_trials.py says what must hold.
"""

import contextlib
import errno
import os
import shutil
import subprocess

import pytest

from fault_trials import COMMANDS, WRITE, FaultTrials, make_template
from faults import assert_sound, call, seeded_random
from harness import LONG, MIB, SYSTEM_PATH, need_root, need_tools, own_mounts

SIZE = 16 * MIB
INODES = 128
SAYS = "free some disk space|out of inodes"


@contextlib.contextmanager
def until_full():
    try:
        yield
    except OSError as error:
        assert error.errno == errno.ENOSPC


class Disk:
    def __init__(self, box, kind):
        self.box, self.point = box, box.home / kind
        self.ballast = self.point / "ballast"
        self.point.mkdir()
        if kind == "tmpfs":
            box.host(f"mount -t tmpfs -o size={SIZE},nr_inodes={INODES} none tmpfs")
        else:
            need_tools("mkfs.ext4")
            box.host(
                f"truncate -s {SIZE} image; mkfs.ext4 -q -b 4096 -m 0 -N {INODES} image;"
                "mount -o loop image ext4"
            )
        assert self.point.is_mount() and shutil.disk_usage(self.point).total <= SIZE
        self.ballast.mkdir()

    def close(self):
        subprocess.run(["umount", self.point], env={"PATH": SYSTEM_PATH}, check=True)

    def fill(self, what):
        if what == "inodes":
            with until_full():
                for number in range(INODES):
                    (self.ballast / str(number)).touch()
            assert os.statvfs(self.point).f_ffree == 0
            return
        # ext4 frees some blocks only at a commit, and a large file may need two to grow by one.
        for number in range(20):
            with open(self.ballast / str(number), "wb") as file:
                for size in (MIB, 64 << 10, 4096):
                    with until_full():
                        for _ in range(SIZE // size):
                            os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
                os.fsync(file.fileno())
            if number > 0 and os.statvfs(self.point).f_bavail == 0:
                break
        assert os.statvfs(self.point).f_bavail == 0

    def empty(self):
        for path in self.ballast.iterdir():
            path.unlink()
        folder = os.open(self.ballast, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)


@pytest.fixture(scope="module")
def trial_box(module_box):
    need_root()
    make_template(module_box)
    with own_mounts():
        yield module_box


@pytest.fixture(scope="module", params=["ext4", "tmpfs"])
def mounted(request, trial_box):
    with contextlib.closing(Disk(trial_box, request.param)) as disk:
        trial_box.store = trial_box.env["OUTSEAL_STORE"] = disk.point / "store"
        (trial_box.home / "copies").unlink(missing_ok=True)
        (trial_box.home / "copies").symlink_to(disk.point / "copies")
        yield disk


@pytest.fixture
def disk(mounted):
    shutil.rmtree(mounted.box.store, ignore_errors=True)
    shutil.copytree(mounted.box.home / "template", mounted.box.store, symlinks=True)
    yield mounted
    mounted.empty()


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", COMMANDS)
def test_a_disk_that_fills_leaves_the_old_state_or_the_new(disk, name):
    def attempt(what, number):
        result = trials.attempt(WRITE, number, number, lambda: disk.fill(what))
        disk.empty()
        return result

    with contextlib.closing(FaultTrials(disk.box, name)) as trials:
        numbers = sorted(number for place in trials.calls(WRITE) for number in place)
        plans = [(what, number) for what in ("bytes", "inodes") for number in numbers]
        if not LONG:
            plans = [
                ("bytes", 1),
                ("inodes", 1),
                *seeded_random(name, disk.point.name).sample(plans, 3),
            ]
        trials.judge_each(f"{disk.point.name}, {len(numbers)} calls", plans, attempt, SAYS)


READS = [["log"], ["cat", "c:old"], ["verify", "c"], ["fsck"], ["export", "c", "elsewhere.tar"]]


@pytest.mark.parametrize("what", ["bytes", "inodes"])
def test_a_read_on_a_full_disk_works_or_says_why_not(disk, what):
    expected = [disk.box.text(*args) for args in READS]
    disk.fill(what)
    for args, out in zip(READS, expected, strict=True):
        result = call(disk.box, *args)
        if result.returncode == 0:
            assert result.stdout == out
        else:
            disk.box.refused(*args, code=2, says="free some disk space")


@pytest.mark.parametrize("what", ["bytes", "inodes"])
@pytest.mark.parametrize("words", [["gc", "--drop-cache"], ["run", "true"]])
def test_the_cache_is_dropped_to_open_the_store_on_a_full_disk(disk, what, words):
    box = disk.box
    box.sh("head -c 2M /dev/urandom >f; touch $(seq 40)")
    box.sh("rm f; head -c 2M /dev/zero >g; touch $(seq 40)")
    disk.fill(what)
    box.call(*words)
    assert box.sh("echo fine", channel=None)["stdout"] == "fine\n"
    assert_sound(box, box.store)
