"""Tests that the kernel's sources of a machine's size show a run's limits.

extended/test_runtimes.py asks the languages' runtimes themselves.
"""

import json
import os
import subprocess

import pytest

from harness import MIB, compiled, in_private_mounts, limited_by, need_tools

SMALL = ("--cpus=0.75", "--memory=200M")

SIZES = r"""
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <sys/sysinfo.h>
#include <unistd.h>
int main(void) {
    cpu_set_t set;
    struct sysinfo info;
    if (sched_getaffinity(0, sizeof set, &set) || sysinfo(&info))
        return 1;
    printf("%d %ld %lu %ld\n", CPU_COUNT(&set), sysconf(_SC_NPROCESSORS_ONLN),
           info.totalram * info.mem_unit >> 20, sysconf(_SC_PHYS_PAGES) * getpagesize() >> 20);
}
"""

# Runs its arguments under a filter that has a listener, as WSL 2 and LXD run every process.
LISTEN = r"""
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_fprog all = {1, &(struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 1 << 3, &all);
    return listener < 0 || fcntl(listener, F_SETFD, 0) < 0 ? 77 : execvp(argv[1], argv + 1);
}
"""

two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_the_c_library_sees_the_limits(limited, compiler):
    compiled(limited, SIZES, "sizes", compiler, "-static")
    assert limited.run(["/inbox/s"], "-i", "s=sizes", *SMALL)["stdout"] == "1 1 200 200\n"


@limited_by("root-cgroups", "root-sampled", "user-cgroups", "user-sampled")
def test_the_usual_tools_see_the_limits(limited):
    need_tools("free", "ps")
    script = """
nproc; getconf _NPROCESSORS_ONLN; grep -c ^processor /proc/cpuinfo; grep -c '^cpu[0-9]' /proc/stat
free -m | awk '/^(Mem|Swap)/ { print $2 }'
test "$(ps -o etimes= -p 1)" -lt 100
"""
    assert limited.sh(script, *SMALL)["stdout"].split() == ["1", "1", "1", "1", "200", "0"]


def test_limits_beyond_the_host_show_the_host(box):
    run = box.sh("nproc; getconf _PHYS_PAGES", "--cpus=4096", "--memory=1000T")
    assert run["stdout"] == box.host("nproc; getconf _PHYS_PAGES")


@two_cpus
def test_the_features_of_the_cpu_and_the_range_of_its_numbers_stay_true(solo):
    script = "grep -m1 -E '^(flags|Features|isa)' /proc/cpuinfo; getconf _NPROCESSORS_CONF"
    assert solo.sh(script, *SMALL)["stdout"] == solo.host(script)


@two_cpus
def test_the_figures_follow_what_the_run_uses(limited):
    source = """
import os, time
held = bytearray(b"x") * (100 << 20)
def available():
    return int(open("/proc/meminfo").read().split("MemAvailable:")[1].split()[0]) >> 10
while available() > 100 or open("/proc/stat").read().split()[1] == "0":
    time.sleep(0.01)
print(available(), os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 20)
"""
    figures = limited.py(source, "--cpus=1", "--memory=200M")["stdout"].split()
    assert [50 < int(figure) <= 100 for figure in figures] == [True, True]


AFFINITY = """
import errno, json, os
def real():
    return int(open("/proc/self/status").read().split("Cpus_allowed:")[1].split()[0]
               .replace(",", ""), 16).bit_count()
def attempt(pid, cpus):
    try:
        os.sched_setaffinity(pid, cpus)
        return [sorted(os.sched_getaffinity(0)), real()]
    except OSError as error:
        return errno.errorcode[error.errno]
print(json.dumps([attempt(0, {0}), attempt(0, range(4096)), attempt(0, {1}), attempt(1, {0})]))
"""


@two_cpus
def test_binding_to_cpu_0_neither_crowds_runs_together_nor_gains_a_core(limited):
    bound = [[0], 1 if limited.sampled else len(os.sched_getaffinity(0))]
    answers = json.loads(limited.py(AFFINITY, "--cpus=1")["stdout"])
    assert answers == [bound, bound, bound, "EPERM"]


@two_cpus
def test_a_thread_can_bind_itself_to_the_cpu_that_it_is_on(limited):
    source = """
import ctypes, os
for cpu in ctypes.CDLL(None).sched_getcpu(), 1:
    os.sched_setaffinity(0, {cpu})
    print(os.sched_getaffinity(0))
"""
    assert limited.py(source, "--cpus=1")["stdout"] == "{0}\n{0}\n"


@two_cpus
@limited_by("root-sampled")
def test_on_a_larger_host_each_shown_cpu_is_a_core_of_its_own(limited):
    """The host only claims to have eight CPUs."""
    need_tools("lscpu", "taskset")
    limited.host("echo 0-7 >online")
    limited.setup += in_private_mounts("mount --bind online /sys/devices/system/cpu/online")
    script = """
nproc; getconf _NPROCESSORS_ONLN; lscpu --parse=cpu,core,socket | grep -v '#'
for cpu in 0 1; do taskset -c $cpu sh -c 'taskset -cp $$' | awk '{ print $NF }'; done
for cpu in 0 1; do taskset -c $cpu grep Cpus_allowed: /proc/self/status; done | uniq | wc -l
"""
    assert limited.sh(script)["stdout"].split() == ["2", "2", "0,0,0", "1,1,0", "0", "1", "2"]


def test_bad_arguments_get_the_kernels_errors(box):
    source = """
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
mask = ctypes.create_string_buffer(1024)
for call, *args in [(libc.sysinfo, 8), (libc.sched_getaffinity, 0, 1024, 8),
                    (libc.sched_getaffinity, 0, 3, mask), (libc.sched_getaffinity, -5, 1024, mask),
                    (libc.sched_setaffinity, 0, 1024, 8), (libc.sched_setaffinity, 0, 1024, mask)]:
    print(call(*args), errno.errorcode[ctypes.get_errno()])
"""
    outside = subprocess.check_output(["python3", "-c", source], text=True)
    assert box.py(source, *SMALL)["stdout"] == outside


def test_a_flood_of_questions_does_not_hold_up_the_init(limited):
    source = """
import os, time
for _ in range(3):
    os.fork()
print("asking")
for _ in range(10_000_000):
    os.sysconf("SC_PHYS_PAGES")
"""
    assert limited.time_out(["python3", "-c", source], "--cpus=1")["status"] == "timeout"


def test_the_code_cannot_answer_its_own_calls(box):
    compiled(box, LISTEN, "listen", "gcc")
    box.run(["/inbox/l", "true"], "-i", "l=listen", code=77)


@two_cpus
@limited_by("user-sampled")
def test_a_host_that_has_its_own_listener_still_runs_and_confines(limited):
    limited.setup = [*limited.setup, compiled(limited, LISTEN, "listen", "gcc")]
    answers = json.loads(limited.py(AFFINITY, "--cpus=1")["stdout"])
    assert [answer[1] for answer in answers[:3]] == [1, 1, 1]
    run = limited.sh("! fallocate -l 1M f; awk '/MemTotal/ { print $2 }' /proc/meminfo", *SMALL)
    assert int(run["stdout"]) * 1024 == 200 * MIB
    if os.uname().machine == "x86_64":
        limited.py("import ctypes; ctypes.CDLL(None).syscall(0x40000000 | 39)", code=128 + 31)
