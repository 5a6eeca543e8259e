"""Holds the tests that every container engine must pass in a session.

They are those of conformance.py, with each step as a command in a session, and those of what only a
session does. A suite subclasses SessionConformance, and defines the fixture `on` as for
Conformance. It must give that Box to `session_steps.run_steps_in_sessions`.
"""

import signal
from collections.abc import Iterator

import pytest

from conformance import HOLD, Conformance, has_stopped
from harness import DEADLINE, Box, cgroups_of, wait_for
from live_session import Start, sessions_of
from notebooks import cell

# This server answers each line with the present content of a file.
SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 8000))
open("/tmp/listening", "w").close()
while True:
    with server.accept()[0] as peer:
        peer.sendall(peer.recv(99) + open("page", "rb").read())
"""

# The child leaves its parent and its process group, and appends to a file for as long as it lives.
ESCAPING = """
import os, sys, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        for beat in range(1200):
            with open(sys.argv[1], "a") as pulse:
                pulse.write(".")
            time.sleep(0.05)
    os._exit(0)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.01)
print("up")
time.sleep(int(sys.argv[2]))
"""

# For a minute, this writes a report of success to every descriptor of every process that it can.
# Under gVisor it can open the init's copies of /dev/null and of the commands' own pipes.
FORGER = """
import contextlib, glob, os, stat, struct, time
report = struct.pack("II", 7, 0).ljust(4096, b"\\0")  # INIT_EXITED, with the code 0
end = time.monotonic() + 60
while time.monotonic() < end:
    for path in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if int(os.path.basename(path)) > 2 or path.startswith("/proc/1/"):
                with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as target:
                    kind = stat.filemode(os.fstat(target.fileno()).st_mode)
                    if path.startswith("/proc/1/") and kind[0] not in "cp":
                        open("reached", "a").write(f"{path} {kind}\\n")
                    target.write(report)
    open("/tmp/tried", "w").close()
"""


def expected_pause(on: Box) -> str:
    return "signals" if "--engine=docker" in on.run_flags or on.sampled else "freezer"


class SessionConformance(Conformance):
    @pytest.fixture
    def start(self, on: Box) -> Iterator[Start]:
        with sessions_of(on) as start:
            yield start

    def check_replay(self, on: Box) -> None:
        assert b"session" in on.call("replay", "c", code=2).stderr

    def test_nothing_is_left_when_the_broker_is_killed(self, on: Box, start: Start) -> None:
        session = start()
        sealed = session.sh("echo sealed >f")
        client = on.start("exec", "c", "--", "sh", "-c", 'echo lost >f; exec python3 -c "$0"', HOLD)
        assert client.stdout.readline(), client.stderr.read()
        with open(session.volume / "tmp/pulse") as pulse:
            wait_for(lambda: not has_stopped(pulse))
            session.signal(signal.SIGKILL)
            assert client.wait(DEADLINE) == 125
            wait_for(lambda: has_stopped(pulse) and not on.containers())
        end = on.json("show", session.end_id)
        assert (end["status"], end["advanced"]) == ("interrupted", False)
        assert on.json("show", "c")["id"] == sealed["id"]
        assert (on.json("session", "ls"), on.workspaces()) == ([], [])
        assert cgroups_of(session.end_id) == []
        assert on.sh("cat f")["stdout"] == "sealed\n"

    def test_cells_share_an_interpreter_until_one_is_cancelled(self, on: Box, start: Start) -> None:
        start()
        cell(on, "numbers = (n for n in range(9))\nn = next(numbers)", command="exec")
        assert cell(on, "n = next(numbers)\nn", command="exec")["text"] == "1"
        client = on.start("exec", "c", "--cell", "import time\nn = 9\nprint()\ntime.sleep(600)")
        assert client.stdout.readline(), client.stderr.read()
        client.terminate()
        assert client.wait(DEADLINE) == 130
        after = cell(on, "n", command="exec")
        assert (after["text"], after["lost"]) == ("1", {"numbers": "a generator"})

    def test_a_server_outlives_its_command_and_sees_a_put(self, on: Box, start: Start) -> None:
        session = start("--publish=8000")

        def ask() -> bytes:
            with session.connect(8000) as peer:
                peer.sendall(b"page: ")
                return peer.makefile("rb").read()

        session.leave_running(SERVER)
        run = session.sh("echo one >page; until [ -e /tmp/listening ]; do sleep 0.05; done")
        assert on.execution(run["id"])["pause"] == expected_pause(on)
        assert ask() == b"page: one\n"
        on.host("echo two >page")
        on.call("put", "c", "page")
        assert ask() == b"page: two\n"
        assert session.sh("echo three >>page; cat page")["stdout"] == "two\nthree\n"

        end = session.stop()
        assert on.execution(end["id"])["ended"] == "stop"
        assert (on.containers(), on.workspaces()) == ([], [])
        with pytest.raises(ConnectionRefusedError):
            ask()
        on.call("verify", "c")

    def test_a_timeout_ends_only_its_own_commands_processes(self, on: Box, start: Start) -> None:
        session = start()
        session.run(["python3", "-c", ESCAPING, "/tmp/spared", "0"])
        for seconds in 1, 4, 16:  # A busy machine may reach the timeout before the code prints.
            argv = ["python3", "-c", ESCAPING, f"/tmp/ended{seconds}", "60"]
            if session.run(argv, f"--timeout={seconds}", code=124)["stdout"]:
                break
        scratch = session.volume / "tmp"
        with open(scratch / f"ended{seconds}") as ended, open(scratch / "spared") as spared:
            assert has_stopped(ended)
            wait_for(lambda: not has_stopped(spared))

    def test_a_command_can_have_a_terminal(self, on: Box, start: Start) -> None:
        start()
        if "--runtime=runsc" in on.run_flags:
            on.refused("exec", "c", "--tty", "true", code=125, says="cannot have a terminal")
            assert on.call("exec", "c", "--stdin", "cat", feed=b"abc").stdout == b"abc"
            return
        source = """
import os
print(os.isatty(0), os.isatty(2), *os.get_terminal_size(), input()[::-1])
open("/dev/tty", "w").write("controlled\\n")
os.write(2, b"")
"""
        result = on.call("exec", "c", "-q", "--tty", "--", "python3", "-c", source, feed=b"abc\n")
        assert result.stdout.endswith(b"True True 80 24 cba\r\ncontrolled\r\n")

    def test_the_end_seals_what_was_written_since_the_last_command(
        self, on: Box, start: Start
    ) -> None:
        session = start()
        session.sh("(until [ -e go ]; do sleep 0.05; done; echo late >f; touch /tmp/done) &")
        on.host("touch go")
        on.call("put", "c", "go")
        wait_for((session.volume / "tmp/done").exists)
        assert [change["path"] for change in session.stop()["changes"]] == ["f"]
        assert on.out("cat", "c:f") == b"late\n"

    def test_a_neighbour_cannot_forge_a_commands_status(self, on: Box, start: Start) -> None:
        session = start("--cpus=1")
        session.leave_running(FORGER)
        wait_for((session.volume / "tmp/tried").exists)
        for _ in range(10):
            assert session.sh("exit 3", code=3)["status"] == "exited"
        script = "trap 'exit 0' TERM INT HUP; sleep 60"
        assert session.sh(script, "--timeout=1", code=124)["status"] == "timeout"
        assert on.names() == []

    def test_a_seal_has_what_a_live_process_wrote_through_a_mapping(
        self, on: Box, start: Start
    ) -> None:
        source = """
import mmap, os, time
file = os.open("f", os.O_RDWR | os.O_CREAT)
os.write(file, b"...")
held = mmap.mmap(file, 3)
for word in "one", "two":
    while not os.path.exists(f"/tmp/{word}"):
        time.sleep(0.01)
    held[:] = word.encode()
    os.unlink(f"/tmp/{word}")
time.sleep(60)
"""
        session = start()
        session.leave_running(source)
        for word in "one", "two":
            session.sh(f"touch /tmp/{word}; while [ -e /tmp/{word} ]; do sleep 0.05; done")
            assert on.text("cat", "c:f") == word
