"""Tests `exec --tty` from a real pseudo-terminal."""

import os
import termios

import pytest

from harness import DEADLINE, background_sleep, processes_with, unique_seconds
from live_session import UsersTerminal


@pytest.fixture
def terminal():
    opened = []

    def open_terminal(box, *argv):
        opened.append(UsersTerminal(box, *argv))
        return opened[-1]

    yield open_terminal
    for each in opened:
        each.close()


def test_a_python_prompt_takes_keys_and_ctrl_c(limited, start_limited, terminal):
    session = start_limited()
    user = terminal(limited, "python3")
    user.expect(b">>> ")
    user.type(b"x = 6 * 8\x7f7\r")
    user.expect(b">>> ")
    session.sh("true")  # Another command's seal pauses the prompt.
    user.type(b"import time; print('sleep' + 'ing'); time.sleep(99)\r")
    user.expect(b"sleeping")
    user.type(b"\x03")
    user.expect(b"KeyboardInterrupt")
    user.type(b"open('answer', 'w').write(str(x)); print(x + 1000)\r")
    user.expect(b"1042\r\n>>> ")
    user.type(b"\x04")
    user.expect(b": exit 0")
    assert user.process.wait(DEADLINE) == 0
    assert termios.tcgetattr(user.slave) == user.mode
    assert limited.text("cat", "c:answer") == "42"


def test_the_terminal_is_the_containers_own_and_follows_the_users_size(solo, start, terminal):
    start()
    script = "trap 'stty size' WINCH; echo $TERM $(stat -Lc %d /dev/stdin) $(stty size)"
    user = terminal(solo, "sh", "-c", script + "; while sleep 0.02; do :; done")
    name, device, *size = user.expect(b"\n").split()
    assert (name, size) == (b"xterm", [b"30", b"100"])
    assert int(device) != os.fstat(user.slave).st_dev
    user.resize(50, 132)
    user.expect(b"50 132")
    user.type(b"\x03")
    assert user.process.wait(DEADLINE) == 130


def test_only_colours_and_movement_reach_the_users_terminal(solo, start, terminal):
    start()
    dropped = r"\033]52;c;ZXZpbA==\007\033]0;title\033\\\033[21t\033P$q\033\\\005\033[5i\033[?9999h"
    user = terminal(solo, "printf", rf"<\033[31mred{dropped}\033[2;3H\033[?1049h\302\233>")
    shown = user.expect(b"outseal: ")
    assert shown.startswith(b"<\x1b[31mred\x1b[2;3H\x1b[?1049h\\xc2\\x9b>\x1b[?1049l")
    assert b"\x1b[m" in shown
    assert user.process.wait(DEADLINE) == 0
    assert "ZXZpbA" in solo.json("show", "c")["stdout"]


def test_a_timeout_restores_the_users_terminal(solo, start, terminal):
    start("--lifetime=2s")
    user = terminal(solo, "sleep", "99")
    assert user.process.wait(DEADLINE) == 124
    assert termios.tcgetattr(user.slave) == user.mode


def test_piped_input_ends_a_prompt(start):
    run = start().run(["python3", "-q"], "--tty", feed=b"print(6 * 7)\n")
    assert "42\r\n" in run["stdout"] and run["stderr"] == ""


def test_much_output_arrives_whole_and_a_background_process_survives(start):
    session, seconds = start(), unique_seconds()
    writer = "(while seq 9999; do echo >> /tmp/rounds; sleep 0.01; done) &"
    run = session.sh(f"{background_sleep(seconds)}; seq 100000", "--tty")
    assert run["logs"]["stdout"]["size"] == 2 + sum(len(f"{n}\r\n") for n in range(1, 100001))
    session.sh(writer, "--tty")
    session.sh("until [ $(cat /tmp/rounds 2>&- | wc -l) -gt 20 ]; do sleep 0.01; done")
    assert len(processes_with(seconds)) == 1


def test_a_command_can_open_its_terminal_again_after_closing_it(solo, start, terminal):
    start()
    script = "exec </dev/null >/dev/null 2>&1; sleep 0.3; { seq 30000; echo last; } >/dev/tty"
    users = terminal(solo, "sh", "-c", script)
    users.expect(b"30000\r\nlast")
    assert users.process.wait(DEADLINE) == 0
