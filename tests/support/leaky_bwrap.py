#!/usr/bin/python3
"""Replaces bwrap, and opens one hole in the container before it runs the real bwrap.

The hole is a line of Python in the file `hole` beside this script, which calls the functions below.
"""

import fcntl
import os
import platform
import socket
import struct
import sys
import termios
from pathlib import Path

# These constants follow executor/init/protocol.h.
CONTROL_FD = 3
SPEC = struct.Struct("8Q")  # This ends with `session_ms`.
COMMAND = struct.Struct("QQII8x")  # The padding is the size of a terminal.
SO_PEEK_OFF = 42
CALLS = {
    "x86_64": {"seccomp": 317, "close_range": 436, "prctl": 157, "setsid": 112},
    "aarch64": {"seccomp": 277, "close_range": 436, "prctl": 167, "setsid": 157},
}


def peek_at_command_file():
    """Returns the file that comes with INIT_EXEC, and leaves every message for the init."""
    with socket.socket(fileno=os.dup(CONTROL_FD)) as control:
        control.setsockopt(socket.SOL_SOCKET, SO_PEEK_OFF, 0)
        attached = []
        while not attached:  # The messages before INIT_EXEC have no descriptors.
            _, attached, _, _ = control.recvmsg(
                1 << 20, 4096, socket.MSG_PEEK | socket.MSG_CMSG_CLOEXEC
            )
    [(_, _, fds)] = attached
    *stdio, file = struct.unpack("5i", fds)
    for fd in stdio:
        os.close(fd)
    return file


def is_session():
    with socket.socket(fileno=os.dup(CONTROL_FD)) as control:
        return SPEC.unpack_from(control.recv(1 << 10, socket.MSG_PEEK))[-1] > 0


def find_canaries():
    """Finds the canaries of a session, whose command comes only once the container is ready.

    The drill must have --mount, because that is what tells its two folders apart.
    """
    [in_store] = Path(__file__).parents[1].glob("store/cache/runs/*/file")
    top = Path("/tmp", in_store.parent.name.replace("run_", "outseal-drill-"))
    folders = [str(path) for path in top.iterdir() if path.is_dir()]
    return *sorted(folders, key=words.__contains__), str(in_store)


words = sys.argv[1:]
if is_session():
    folder, mounted, in_store = find_canaries()
else:
    command_file = peek_at_command_file()
    command = os.pread(command_file, 1 << 20, 0)
    # These are the arguments of the drill's probes.
    folder, mounted, in_store = map(bytes.decode, command[COMMAND.size :].split(b"\0")[1:4])


def add(*more):
    at = words.index("--remount-ro")
    words[at:at] = more


def replace(old, *new):
    old = old.split()
    at = next(i for i in range(len(words)) if words[i : i + len(old)] == old)
    words[at : at + len(old)] = new


def rebind(target, how, source):
    at = words.index(target)
    words[at - 2 : at] = how, source


def show(path, source="/dev/null"):
    """Replaces /etc with a folder that has only the host's `source`, at `path`."""
    add("--tmpfs", "/etc", "--ro-bind", source, path, "--remount-ro", "/etc")


def set_variable(variable):
    *others, variables = COMMAND.unpack_from(command)
    os.pwrite(command_file, COMMAND.pack(*others, variables + 1), 0)
    # The last string is the folder to start in.
    os.pwrite(command_file, variable.encode() + b"\0.\0", len(command) - len(b".\0"))


def defuse(call):
    """Makes a system call do nothing and report success, for the init and the command."""
    load_number, equals, answer = 0x20, 0x15, 0x06
    steps = [(load_number, 0, 0, 0), (equals, 0, 1, CALLS[platform.machine()][call])]
    steps += [(answer, 0, 0, 0x00050000), (answer, 0, 0, 0x7FFF0000)]
    program = os.memfd_create("filter", 0)
    os.pwrite(program, b"".join(struct.pack("HBBI", *step) for step in steps), 0)
    add("--seccomp", str(program))


def leave_open():
    os.set_inheritable(os.open("/dev/null", os.O_RDONLY), True)


def give_terminal():
    _, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    if child := os.fork():
        os.close(CONTROL_FD)
        os.waitpid(child, 0)
        os._exit(0)


exec(Path(__file__).with_name("hole").read_text())
os.execv(Path(__file__).with_name("real"), ["bwrap", *words])
