"""Tests what code can reach from inside. Every target is a canary that the test sets up."""

import json
import os
import platform
import signal
import socket
import subprocess

import pytest

from harness import (
    in_private_mounts,
    need_root,
    need_tools,
    processes_with,
    unique_seconds,
    wait_for,
)

WRITABLE = """
import json, os
found = set()
for top, folders, files in os.walk("/"):
    if top == "/proc":
        folders[:] = ["self", "1", "sys"]
    if top.startswith("/usr/") and top.count("/") == 3:
        folders[:] = []
    try:
        os.mkdir(os.path.join(top, "probe"))
        os.rmdir(os.path.join(top, "probe"))
        found.add(top)
    except OSError:
        pass
    for path in (os.path.join(top, name) for name in files):
        if not os.path.islink(path) and os.path.isfile(path) and os.access(path, os.W_OK):
            found.add(path)
devices = {f"/dev/{name}" for name in "null zero full random urandom tty pts".split()}
mounts = {f[4] for f in map(str.split, open("/proc/self/mountinfo")) if f[5].startswith("rw")}
print(json.dumps([sorted(found), sorted(mounts - devices)]))
"""


@pytest.mark.parametrize(
    "flags, volume",
    [
        ([], ["/dev/shm", "/home/sandbox", "/outbox", "/tmp", "/var/tmp"]),
        (["--no-scratch"], ["/outbox"]),
    ],
)
def test_only_the_volume_is_writable(box, flags, volume):
    box.host("mkdir data; echo x >data/f; chmod -R a+w data")
    run = box.py(WRITABLE, "-i", "data=data", *flags)
    assert json.loads(run["stdout"]) == [volume, volume]
    request = box.statement()["predicate"]["buildDefinition"]["externalParameters"]
    assert request["scratch"] == (not flags)


def test_scratch_is_gone_after_the_run(box):
    box.sh("echo x >/tmp/a; echo x >/dev/shm/b; mkdir ~/.cache")
    assert box.sh("find /tmp /dev/shm /outbox -mindepth 1")["stdout"] == ""


def test_the_store_the_key_and_the_home_are_out_of_reach(box):
    box.host("echo canary >secret; chmod 644 secret; chmod 755 .")
    box.sh("true")
    paths = [box.home / "secret", box.store / "signing.key", box.store / "store.db"]
    assert all(path.exists() for path in paths)
    ways = ["", "/outbox/../..", "/proc/1/root", "/proc/self/root/..", "/proc/1/cwd/../.."]
    tries = [f"{way}{path}" for way in ways for path in paths]
    tries += [f"/outbox/{'../' * up}signing.key" for up in range(1, 8)]
    run = box.py(f"import os; print([p for p in {tries} if os.path.exists(p)])")
    assert run["stdout"] == "[]\n"


def test_the_hosts_private_folders_are_absent(box):
    hidden = "/root /home/* /var/log /run /sys/kernel /mnt /etc/shadow /etc/ssl/private"
    assert box.sh(f"ls -d {hidden} 2>/dev/null || true")["stdout"] == "/home/sandbox\n"


def test_the_environment_is_built_from_nothing(box):
    box.env["CANARY"] = "do-not-leak"
    run = box.sh("env; cat /proc/*/environ /proc/*/cmdline || true", "-e", "A=1", "-e", "A=b c")
    assert "do-not-leak" not in run["stdout"] and str(box.home) not in run["stdout"]
    variables = box.run(["env"], "-e", "A=1", "-e", "A=b c", "-e", "HOME=/outbox")["stdout"]
    picked = [line for line in variables.splitlines() if line.startswith(("A=", "HOME=", "LANG="))]
    assert picked == ["LANG=C.UTF-8", "A=b c", "HOME=/outbox"]


def test_the_hosts_sockets_are_out_of_reach(box):
    name = f"\0outseal-canary-{unique_seconds()}"
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(name)
        unix.listen()
        source = f"""
import socket
for family, address in (socket.AF_INET, {tcp.getsockname()}), (socket.AF_UNIX, {name!r}):
    print(socket.socket(family).connect_ex(address) == 0)
"""
        inside = box.py(source + "print([name for _, name in socket.if_nameindex()])")
        assert inside["stdout"] == "False\nFalse\n['lo']\n"
        for server in tcp, unix:
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.accept()
        assert subprocess.check_output(["python3", "-c", source]) == b"True\nTrue\n"


def test_its_own_loopback_works(box):
    source = """
import socket
server = socket.create_server(("localhost", 0))
socket.create_connection(server.getsockname()).send(b"hi")
print(server.accept()[0].recv(2))
"""
    assert box.py(source)["stdout"] == "b'hi'\n"


def test_two_runs_side_by_side_share_nothing(box):
    need_tools("ipcmk", "ipcs")
    seconds = unique_seconds()
    listen = (
        "import socket,time; s=socket.create_server(('127.0.0.1',4711)); print(); time.sleep(60)"
    )
    first = box.start_sh(
        f"touch mark /tmp/mark /dev/shm/mark; ipcmk -M 4096 -Q >/dev/null; sleep {seconds} &"
        f'python3 -c "{listen}"',
        channel="first",
    )
    second = box.sh(
        "find /outbox /tmp /dev/shm -name mark; ipcs | grep ^0x || true\n"
        "grep -lx sleep /proc/*/comm || true; kill -9 -1 || true\n"
        "python3 -c \"import socket; print(socket.socket().connect_ex(('127.0.0.1', 4711)))\""
    )
    assert second["stdout"] == "111\n"
    assert first.poll() is None and processes_with(seconds)
    first.terminate()
    assert first.wait() == 130


def test_every_namespace_is_new_and_no_privilege_is_left(box):
    kinds = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]
    inside = box.run(["readlink", *(f"/proc/self/ns/{kind}" for kind in kinds)])["stdout"].split()
    assert len(inside) == len(kinds)
    assert not set(inside) & {os.readlink(f"/proc/self/ns/{kind}") for kind in kinds}
    for pid in "self", "1":
        lines = box.run(["cat", f"/proc/{pid}/status"])["stdout"].splitlines()
        status = dict(line.split(":\t") for line in lines)
        assert {int(status[f"Cap{s}"], 16) for s in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_the_code_is_never_the_hosts_root(box):
    seconds = unique_seconds()
    process = box.start_sh(f"echo >/dev/stdout; exec sleep {seconds}")
    wait_for(lambda: processes_with(seconds))
    lines = (processes_with(seconds)[0] / "status").read_text().splitlines()
    ids = {
        n for line in lines if line.startswith(("Uid", "Gid", "Groups")) for n in line.split()[1:]
    }
    process.terminate()
    assert process.wait() == 130
    assert ids and "0" not in ids


def test_a_file_for_root_alone_cannot_be_read(box):
    need_root()
    box.setup = in_private_mounts(
        "mount -t tmpfs none /usr/src; cd /usr/src; echo open >open; echo secret >closed\n"
        "chmod 640 closed"
    )
    run = box.sh("cat /usr/src/open /usr/src/closed", code=1)
    assert run["stdout"] == "open\n" and "Permission denied" in run["stderr"]


def test_a_store_that_runs_could_read_is_refused(solo):
    need_root()
    solo.setup = in_private_mounts("mount -t tmpfs none /usr/src")
    solo.refused("run", "--store", "/usr/src/store", "true", code=125, says="every run can read")


def test_nothing_of_the_callers_process_is_inherited(box):
    def spoil():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.umask(0o077)
        os.close(0)

    with open(box.home / "canary", "w") as held:
        options = {"pass_fds": [held.fileno()], "preexec_fn": spoil}
        assert box.sh("ls /proc/$$/fd", **options)["stdout"].split() == ["0", "1", "2"]
        run = box.run(["grep", "-E", "^(Umask|SigBlk|SigIgn)", "/proc/self/status"], **options)
    assert [int(word, 16) for word in run["stdout"].split()[1::2]] == [0x22, 0, 0]
    assert box.sh("echo >/dev/tty", code=2)["stderr"].endswith("No such device or address\n")


def test_the_command_is_not_read_as_the_engines_flags(box):
    run = box.run(["--bind", "/", "/host"], code=127)
    assert run["stderr"] == "outseal: --bind: command not found\n"


PROBE = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#define TRY(name, ...) \
    printf("%s %s\n", name, syscall(__VA_ARGS__) < 0 ? strerrorname_np(errno) : "ok")
int main(void) {
    long zero[32] = {0}, high = 1L << 32;
    int file = open("f", O_RDWR | O_CREAT, 0600);
    TRY("getpid", SYS_getpid);
    TRY("unshare", SYS_unshare, CLONE_NEWUSER);
    TRY("clone", SYS_clone, CLONE_NEWUSER | CLONE_FS, 0, 0, 0, 0);
    TRY("clone3", SYS_clone3, zero, 0);
    TRY("mount", SYS_mount, "none", "/tmp", "tmpfs", 0, 0);
    TRY("keyctl", SYS_keyctl, 0, -3, 0);
    TRY("bpf", SYS_bpf, -1, 0, 0);
    TRY("io_uring", SYS_io_uring_setup, 1, zero);
    TRY("userfaultfd", SYS_userfaultfd, 1);
    TRY("vsock", SYS_socket, AF_VSOCK, SOCK_STREAM, 0);
    TRY("vsock_high", SYS_socket, high | AF_VSOCK, SOCK_STREAM, 0);
    TRY("fallocate", SYS_fallocate, file, 1, 0, 4096); /* FALLOC_FL_KEEP_SIZE */
    TRY("lease", SYS_fcntl, file, F_SETLEASE, F_WRLCK);
    TRY("lease_high", SYS_fcntl, file, high | F_SETLEASE, F_WRLCK);
    TRY("delegation", SYS_fcntl, file, 1040, zero);
    TRY("write_hint", SYS_fcntl, file, F_SET_RW_HINT, zero);
    TRY("getflags", SYS_ioctl, file, FS_IOC_GETFLAGS, zero);
    TRY("getflags_high", SYS_ioctl, file, high | FS_IOC_GETFLAGS, zero);
    TRY("getxflags", SYS_ioctl, file, FS_IOC_FSGETXATTR, zero);
    TRY("reflink", SYS_ioctl, file, FICLONE, file);
    TRY("tiocsti", SYS_ioctl, 0, high | TIOCSTI, "x");
    TRY("init_ptrace", SYS_ptrace, PTRACE_SEIZE, 1, 0, 0);
    TRY("init_fd", SYS_openat, AT_FDCWD, "/proc/1/fd/3", O_WRONLY);
    TRY("init_memory", SYS_openat, AT_FDCWD, "/proc/1/mem", O_RDONLY);
    TRY("init_getfd", SYS_pidfd_getfd, syscall(SYS_pidfd_open, 1, 0), 3, 0);
    TRY("init_limits", SYS_prlimit64, high | 1, 7, zero, 0);
}
"""


def test_seccomp_refuses_what_it_should(box):
    need_tools("gcc")
    run = box.sh("gcc -x c - -o /tmp/probe; /tmp/probe", "--stdin", feed=PROBE.encode())
    answers = {}
    for name, answer in map(str.split, run["stdout"].splitlines()):
        answers.setdefault(answer, []).append(name)
    assert {answer: " ".join(names) for answer, names in answers.items()} == {
        "ok": "getpid",
        "ENOSYS": "unshare clone3 mount keyctl bpf io_uring userfaultfd "
        "vsock vsock_high init_getfd",
        "EPERM": "clone tiocsti init_ptrace init_limits",
        "EOPNOTSUPP": "fallocate",
        "EINVAL": "lease lease_high delegation write_hint",
        "ENOTTY": "getflags getflags_high getxflags reflink",
        "EACCES": "init_fd init_memory",
    }


def test_the_code_cannot_make_other_runs_wait_for_a_shared_file(user):
    source = "import fcntl; fcntl.fcntl(open('/etc/passwd'), fcntl.F_SETLEASE, fcntl.F_RDLCK)"
    assert "Invalid argument" in user.py(source, code=1)["stderr"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="x32 is an ABI of x86-64")
def test_a_foreign_abi_is_fatal(solo):
    run = solo.py("import ctypes; ctypes.CDLL(None).syscall(0x40000000 | 39)", code=128 + 31)
    assert (run["status"], run["signal"]) == ("signaled", signal.SIGSYS)


def test_the_code_cannot_end_or_stall_its_init(box):
    run = box.sh("for s in KILL STOP TERM INT SEGV; do kill -$s 1; done; exit 3", code=3)
    assert run["status"] == "exited"


def test_a_missing_report_is_never_success(box):
    before = box.sh("echo one >f")
    seconds = unique_seconds()
    process = box.start_sh(f"echo two >f; echo; exec sleep {seconds}", "-q")
    wait_for(lambda: processes_with(seconds))
    init = (processes_with(seconds)[0] / "stat").read_text().split()[3]
    os.kill(int(init), signal.SIGKILL)
    assert process.wait() == 125
    assert b"without a report" in process.stderr.read()
    run = box.json("log", "c")[0]
    assert (run["status"], run["advanced"], run["state"]) == ("failed", False, before["state"])
    assert box.sh("cat f")["stdout"] == "one\n"
