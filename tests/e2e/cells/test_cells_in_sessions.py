"""Tests that a session's cells share one interpreter, and still save their variables."""

import subprocess
from collections.abc import Iterator
from functools import partial

import pytest

from harness import DEADLINE, Box, processes_with, unique_seconds, wait_for
from live_session import LiveSession, sessions_of
from notebooks import cell

in_session = partial(cell, command="exec")


@pytest.fixture
def session(solo: Box) -> Iterator[LiveSession]:
    with sessions_of(solo) as start:
        yield start()


def start_cell(box: Box, source: str) -> subprocess.Popen:
    process = box.start("exec", "c", "--cell", source)
    assert process.stdout.readline(), process.stderr.read()
    return process


def test_what_cannot_be_saved_lasts_until_the_session_ends(solo: Box, session: LiveSession) -> None:
    source = """
import itertools, threading, time
numbers = (n for n in itertools.count())
ticks = []
def tick():
    while True:
        print("tick")
        ticks.append(1)
        time.sleep(0.02)
threading.Thread(target=tick).start()
first = next(numbers)
"""
    first = in_session(solo, source)
    assert first["lost"] == {} and "first" in first["kept"] and "numbers" not in first["kept"]
    waits = "n = len(ticks)\nwhile len(ticks) < n + 2: time.sleep(0.01)\nnext(numbers)"
    second = in_session(solo, waits)
    assert second["text"] == "1" and "numbers" in second["restored"]
    solo.call("fork", "c", "forked")
    session.stop()
    for channel in "forked", "c":
        after = cell(solo, "first", channel=channel)
        assert (after["text"], after["lost"]) == ("0", {"numbers": "a generator"})


def test_each_cell_has_its_commands_input_variables_and_folder(
    solo: Box, session: LiveSession
) -> None:
    in_session(solo, "import os, sys; os.mkdir('a'); os.chdir('a'); os.environ['A'] = '1'", "-eB=1")
    look = "print(input(), os.getcwd(), *map(os.environ.get, 'ABC')); sys.exit(3)"
    said = solo.call("exec", "c", "--stdin", "-eC=2", "--cell", look, feed=b"one\nrest\n", code=3)
    assert said.stdout == b"one /outbox/a 1 None 2\n"
    said = solo.call("exec", "c", "--stdin", "--cwd=/tmp", "--cell", look, feed=b"two\n", code=3)
    assert said.stdout == b"two /tmp 1 None None\n"


def test_a_cancel_ends_the_cell_and_the_next_one_has_the_saved_variables(
    solo: Box, session: LiveSession
) -> None:
    older, ending = unique_seconds(), unique_seconds()
    in_session(
        solo, f"import os, subprocess\nn = 2\nchild = subprocess.Popen(['sleep', '{older}'])"
    )
    process = start_cell(solo, f"n = 3\n!echo; exec sleep {ending}")
    wait_for(lambda: processes_with(ending))
    process.terminate()
    assert process.wait(DEADLINE) == 130
    wait_for(lambda: not processes_with(ending))
    assert processes_with(older)
    after = in_session(solo, "n")
    assert (after["text"], after["lost"]) == ("2", {"child": "a process"})
    assert "Python ended" in in_session(solo, "n = 4; os._exit(0)", code=1)["stderr"]
    assert in_session(solo, "n")["text"] == "2"


def test_a_cancel_also_ends_a_cell_whose_tag_the_kernel_cannot_take(
    solo: Box, session: LiveSession
) -> None:
    """The lower tag is what the kernel would have if a later command had overtaken this one."""
    in_session(solo, "import resource as r\nr.setrlimit(r.RLIMIT_RSS, (2**40, 2**40))\nn = 1")
    assert in_session(solo, "n += 1; n")["text"] == "2"
    seconds = unique_seconds()
    process = start_cell(solo, f"n = 3\n!echo; exec sleep {seconds}")
    wait_for(lambda: processes_with(seconds))
    process.terminate()
    assert process.wait(DEADLINE) == 130
    wait_for(lambda: not processes_with(seconds))
    assert in_session(solo, "n")["text"] == "2"


def test_cells_take_turns(solo: Box, session: LiveSession) -> None:
    source = "import time\nn = globals().get('n', 0)\ntime.sleep(0.05)\nn += 1\nn"
    processes = [solo.start("exec", "c", "--cell", source) for _ in range(4)]
    said = sorted(process.communicate(timeout=300)[0] for process in processes)
    assert said == [b"1\n", b"2\n", b"3\n", b"4\n"]
