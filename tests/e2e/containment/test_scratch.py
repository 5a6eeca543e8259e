"""Tests /var/tmp, sparse files in scratch space, and fallocate."""

import pytest

import images
from harness import compiled, limited_by

# Allocates each "NAME=MEBIBYTES" in turn, and prints the error and the mebibytes that it then has.
ALLOCATE = r"""
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
int main(int argc, char **argv) {
    while (*++argv) {
        struct stat status;
        int file = open(strtok(*argv, "="), O_RDWR | O_CREAT, 0644);
        int error = posix_fallocate(file, 0, atol(strtok(NULL, "=")) << 20);
        fstat(file, &status);
        printf("%s %ld\n", error == ENOSPC ? "full" : error ? strerror(error) : "ok",
               (long)status.st_blocks / 2048);
    }
}
"""

# Runs its arguments as Linux before 5.19 would, which refuses the flag WAIT_KILLABLE_RECV.
OLD_KERNEL = r"""
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_seccomp, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JSET, 1 << 5, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, code}) == 0)
        execvp(argv[1], argv + 1);
    return 77;
}
"""

USE_VAR_TMP = "ls -A /var/tmp; echo 1 >/tmp/x; echo 2 >/var/tmp/x; cat /tmp/x /var/tmp/x"


def allocate(box, *requests, flags=("--outbox-size=64M",)):
    compiled(box, ALLOCATE, "allocate", "musl-gcc", "-static")
    return box.run(["/inbox/a", *requests], "-i", "a=allocate", *flags)["stdout"].splitlines()


def test_var_tmp_is_scratch(box):
    assert [box.sh(USE_VAR_TMP)["stdout"] for _ in range(2)] == ["1\n2\n"] * 2
    assert box.names() == []
    assert "Read-only" in box.sh("touch /var/tmp/x", "--no-scratch", code=1)["stderr"]


@pytest.mark.parametrize(
    "members",
    [
        [],
        [images.file("var/tmp/old", "old")],
        [images.folder("var"), images.link("var/tmp", "volatile/tmp")],
    ],
    ids=["absent", "filled", "link"],
)
def test_var_tmp_is_scratch_in_any_image(solo, members):
    images.load(solo, images.Image([*images.busybox(), *members]))
    assert solo.sh(USE_VAR_TMP, "--image=tool:1")["stdout"] == "1\n2\n"


def test_sparse_scratch_files_count_only_their_blocks(box):
    script = """
truncate -s 5G /tmp/x /var/tmp/x /dev/shm/x /tmp/deleted; echo end >>/tmp/x
exec 3</tmp/deleted; rm /tmp/deleted; sleep 0.4; stat -c %s /tmp/x
"""
    assert box.sh(script, "--outbox-size=1M")["stdout"] == f"{(5 << 30) + 4}\n"


def test_a_sparse_scratch_file_that_is_filled_is_held_to_the_quota(box):
    source = """
import mmap, os, time
file = os.open("/var/tmp/x", os.O_RDWR | os.O_CREAT)
os.truncate(file, 5 << 30)
mapped = mmap.mmap(file, 0)
for at in range(0, 100 << 20, 4096):
    mapped[at] = 1
time.sleep(30)
"""
    run = box.py(source, "--outbox-size=16M", code=137)
    assert (run["status"], run["error"].split(" took ")[0]) == ("outbox_limit", "/var/tmp")


def test_musl_allocates_within_the_quota_and_no_further(limited):
    requests = ["/tmp/a=40", "/tmp/a=50", "b=20", "b=10", "/dev/shm/c=1000000"]
    assert allocate(limited, *requests) == ["ok 40", "ok 50", "full 0", "ok 10", "full 0"]
    assert limited.out("cat", "c:b") == bytes(10 << 20)


def test_space_that_was_freed_can_be_allocated_again(box):
    box.sh("for n in 1 2 3; do fallocate -l 50M /tmp/f; rm /tmp/f; done", "--outbox-size=64M")


def test_filling_the_holes_of_a_file_is_not_charged_twice(solo):
    solo.sh("truncate -s 50M f; sleep 0.4; fallocate -l 50M f; rm f", "--outbox-size=64M")


def test_an_allocation_cannot_take_the_disks_reserve(solo, small_disk):
    assert allocate(solo, "/tmp/a=97", "/tmp/a=10", flags=()) == ["full 0", "ok 10"]


def test_allocations_at_the_same_moment_share_the_quota(limited):
    script = "for n in $(seq 20); do fallocate -l 20M /tmp/$n & done; wait; du -sm /tmp"
    assert limited.sh(script, "--outbox-size=64M")["stdout"].split()[0] in ("60", "61")


def test_only_a_file_that_is_open_for_writing_is_allocated(box):
    source = """
import errno, os
def attempt(fd, length=4096, offset=0):
    try:
        os.posix_fallocate(fd, offset, length)
        print(os.fstat(fd).st_blocks * 512)
    except OSError as error:
        print(errno.errorcode[error.errno])
file = os.open("f", os.O_WRONLY | os.O_CREAT)
for fd in 99, os.open("f", os.O_RDONLY), os.open("/proc/1/mem", os.O_PATH), os.pipe()[1]:
    attempt(fd)
attempt(os.open("/dev/null", os.O_WRONLY))
attempt(file, 0)
attempt(file, 1 << 62, 1 << 62)
attempt(os.memfd_create("fits"), 8 << 20)
attempt(os.memfd_create("too large"), 1 << 30)
"""
    answers = box.py(source, "--outbox-size=1M", "--memory=128M")["stdout"].split()
    assert " ".join(answers) == "EBADF EBADF EBADF ESPIPE ENODEV EINVAL EFBIG 8388608 ENOSPC"


def test_a_read_only_file_is_allocated_through_a_writable_descriptor(box):
    source = """
import ctypes, os, threading
file = os.open("f", os.O_WRONLY | os.O_CREAT, 0o444)
arguments = file, 0, ctypes.c_long(0), ctypes.c_long(1 << 20)
threading.Thread(target=lambda: print(ctypes.CDLL(None).fallocate(*arguments))).start()
"""
    assert box.py(source)["stdout"] == "0\n"
    assert box.out("cat", "c:f") == bytes(1 << 20)


def test_memfds_are_allocated_only_within_the_memory_that_is_left(limited):
    source = """
import os
for _ in range(4):
    try:
        os.posix_fallocate(os.memfd_create("m"), 0, 50 << 20)
        print("ok")
    except OSError as error:
        print(error.errno)
"""
    assert limited.py(source, "--memory=140M")["stdout"].split() == ["ok", "ok", "28", "28"]


@limited_by("user-sampled")
def test_a_refusal_arrives_on_a_kernel_whose_pause_interrupts_the_call(limited):
    limited.setup = [*limited.setup, compiled(limited, OLD_KERNEL, "old", "gcc")]
    script = """
cd /tmp; seq 3000 | xargs touch
for n in 1 2 3; do fallocate -l 100M big$n & done; wait
fallocate -l 10M small
"""
    assert limited.sh(script, "--outbox-size=50M")["stderr"].count("No space left") == 3


def test_the_watchdog_is_asked_for_space_at_a_bounded_rate_and_only_for_growth(solo):
    source = """
import os, time
file = os.open("/tmp/f", os.O_WRONLY | os.O_CREAT)
for _ in range(5000):
    os.posix_fallocate(file, 0, 4096)
for count in range(1, 20_000):
    os.posix_fallocate(file, count * 4096, 4096)
    print(count, flush=True)
time.sleep(60)
"""
    run = solo.time_out(["python3", "-c", source])
    assert 0 < int(run["stdout"].split()[-1]) <= run["usage"]["wall_ms"]
