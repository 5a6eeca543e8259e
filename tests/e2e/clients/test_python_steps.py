"""Tests the code that the framework adapters share, which needs no framework."""

import signal
import threading

import pytest

from harness import processes_with, unique_seconds, wait_for
from outseal import OutsealError
from outseal._steps import MOST_BLOCKS, Block, Steps

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def steps(here):
    steps = Steps("job", "test", {})
    yield steps
    steps.close()


@pytest.mark.parametrize(
    "channel, settings, says",
    [
        ("a b", {}, "channel"),
        ("c", {"memory": "lots"}, "lots"),
        ("c", {"secrets": "UNSET"}, "UNSET"),
    ],
)
def test_the_operators_mistakes_are_raised(here, channel, settings, says):
    steps = Steps(channel, "test", settings)
    for code in ("true", "# filename: a.sh"):
        with pytest.raises(OutsealError, match=says):
            steps.run(Block(code, "sh"))
    steps.close()


@pytest.mark.parametrize(
    "name", ["\ud83d.py", "\udce9.py", "n" * 300, ".", "folder", "folder/f/x", "/etc/x"]
)
def test_the_models_mistakes_are_answers(steps, name):
    steps.channel.write("folder/f", "")
    for language in ("python", "csv")[: 1 if name == "\udce9.py" else 2]:  # a put takes any bytes
        report = steps.run(Block(f"# filename: {name}\nprint(1)", language))
        assert report.exit_code == 1 and report.text.encode().startswith(b"[outseal: not run: ")


def test_closing_from_a_signal_handler(here, steps):
    seconds = unique_seconds()

    def interrupt():
        wait_for(lambda: processes_with(seconds))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    usual = signal.signal(signal.SIGUSR1, lambda *_: steps.close())
    threading.Thread(target=interrupt).start()
    try:
        assert steps.run(Block(f"seq 500000; sleep {seconds}", "sh")).cancelled
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert not processes_with(f"--store={here.store}")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_header_ends_with_its_line(steps, end):
    steps.run(Block(f"\ufeff# Filename: t.csv{end}a,b{end}", "csv"))
    assert steps.channel.read_text("t.csv") == f"a,b{end}"


def test_colour_takes_no_room(steps):
    text = steps.run(Block("print('\\x1b[38;5;196mx\\x1b[0m' * 9000)", "python")).text
    assert text.startswith("x" * 9000 + "\n[outseal")


def test_many_blocks_share_one_bound(steps):
    loud = "seq 9999; for n in $(seq 30); do touch $(printf %0150d $n)-{}; done"
    report = steps.run(*(Block(loud.format(n), "sh") for n in range(MOST_BLOCKS)))
    assert report.text.count("exit code 0") == MOST_BLOCKS and len(report.text) < 21_000
