#!/usr/bin/python3
"""Replaces bwrap, and opens one hole in the container before it runs the real bwrap.

The hole is a line of Python in the file `hole` beside this script, which calls the functions below.
"""

import fcntl
import os
import platform
import struct
import sys
import termios
from pathlib import Path

SPEC_FD = 4
SPEC = struct.Struct("QQQIIQII")
CALLS = {
    "x86_64": {"seccomp": 317, "close_range": 436, "prctl": 157, "setsid": 112},
    "aarch64": {"seccomp": 277, "close_range": 436, "prctl": 167, "setsid": 157},
}

words = sys.argv[1:]
spec = os.pread(SPEC_FD, 1 << 20, 0)
# These are the arguments of the drill's probes.
folder, mounted, in_store = (word.decode() for word in spec[SPEC.size :].split(b"\0")[1:4])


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


def set_variable(variable):
    fields = list(SPEC.unpack_from(spec))
    fields[4] += 1
    os.pwrite(SPEC_FD, SPEC.pack(*fields) + spec[SPEC.size :] + variable.encode() + b"\0", 0)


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
        os.closerange(3, 8)
        os.waitpid(child, 0)
        os._exit(0)


exec(Path(__file__).with_name("hole").read_text())
os.execv(Path(__file__).with_name("real"), ["bwrap", *words])
