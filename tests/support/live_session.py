"""Starts a session on the command line for a test, and makes sure that it ends with the test.

It also runs `exec --tty` from a real pseudo-terminal.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import select
import signal
import socket
import struct
import termios
import urllib.request
from collections.abc import Callable
from pathlib import Path

from harness import DEADLINE, wait_for


def session_record(box, channel: str = "c") -> dict:
    """Returns the store's record of a session, which has the holder's `pid` and the `end`'s id."""
    name = hashlib.sha256(channel.encode()).hexdigest()
    return json.loads((box.store / "sessions" / name).read_text())


def process_family(pid: int) -> list[int]:
    """Returns a process and all of its descendants."""
    found = [pid]
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            with contextlib.suppress(OSError):
                for child in listing.read_text().split():
                    found += process_family(int(child))
    return found


class LiveSession:
    def __init__(self, box, *flags, channel="c"):
        self.box = box
        self.channel = channel
        self.description = box.json("session", "start", channel, *flags)
        self.id = self.description["id"]
        record = session_record(box, channel)
        self.pid, self.end_id = record["pid"], record["end"]
        self.volume = box.store / "cache/runs" / self.end_id / "volume"
        self.pidfd = os.pidfd_open(self.pid)

    def run(self, argv, *flags, code=0, **options):
        """Runs `argv` in the session, and returns the run's JSON object."""
        result = self.box.call(
            "exec", self.channel, "--json", *flags, "--", *argv, code=code, **options
        )
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    def sh(self, script, *flags, **options):
        return self.run(["sh", "-ec", script], *flags, **options)

    def py(self, source, *flags, **options):
        return self.run(["python3", "-c", source], *flags, **options)

    def leave_running(self, source: str, **options) -> dict:
        """Starts a Python program in the background, and returns the command that started it."""
        return self.run(["sh", "-c", 'python3 -c "$0" &', source], **options)

    def start_sh(self, script, *flags, **options):
        """Starts a script, and returns its `exec` process once the script has printed a line."""
        process = self.box.start("exec", self.channel, *flags, "--", "sh", "-c", script, **options)
        assert process.stdout.readline(), process.stderr.read()
        return process

    def stop(self):
        return self.box.json("session", "stop", self.channel)

    def address(self, port):
        [address] = [it["address"] for it in self.description["ports"] if it["port"] == port]
        host, number = address.split(":")
        return host, int(number)

    def connect(self, port):
        return socket.create_connection(self.address(port), timeout=DEADLINE)

    def get(self, port, path="/"):
        """Returns the body of a page of the session's server, or None if there is no answer."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = "http://{}:{}{}".format(*self.address(port), path)
        with contextlib.suppress(OSError), opener.open(url, timeout=DEADLINE) as answer:
            return answer.read().decode()
        return None

    def has_ended(self):
        return bool(select.select([self.pidfd], [], [], 0)[0])

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.pidfd, number)

    def close(self):
        self.signal(signal.SIGTERM)
        try:
            wait_for(self.has_ended)
        finally:
            self.signal(signal.SIGKILL)
            os.close(self.pidfd)


Start = Callable[..., LiveSession]


@contextlib.contextmanager
def sessions_of(box):
    """Yields a function that starts a session in the box, with these flags of `session start`."""
    with contextlib.ExitStack() as cleanup:

        def start(*flags, **options):
            return cleanup.enter_context(contextlib.closing(LiveSession(box, *flags, **options)))

        yield start


class UsersTerminal:
    """Runs `exec --tty` as the controlling process of a new terminal."""

    def __init__(self, box, *argv):
        self.master, self.slave = os.openpty()
        self.resize(30, 100)
        self.mode = termios.tcgetattr(self.slave)
        self.shown = b""

        def take_terminal():
            os.setsid()
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = box.start(
            "exec", "c", "--tty", "--", *argv, preexec_fn=take_terminal, **streams
        )

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys)

    def expect(self, text):
        """Returns all that was shown up to the end of `text`, and forgets it."""
        while text not in self.shown:
            assert select.select([self.master], [], [], DEADLINE)[0], self.shown
            self.shown += os.read(self.master, 65536)
        before, found, self.shown = self.shown.partition(text)
        return before + found

    def close(self):
        os.close(self.master)
        os.close(self.slave)
