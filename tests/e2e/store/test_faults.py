"""Fails the Nth write, sync or allocation of a command, once or from then on.

tests/support/fault_trials.py says what must hold. The long form tries every N, and the short form
tries a sample.
"""

import contextlib
import errno
import tempfile
from pathlib import Path

import pytest

from fault_trials import ALLOCATION, COMMANDS, NEVER, SYNC, WRITE, FaultTrials, make_template
from faults import seeded_random
from harness import LONG, Box

pytestmark = pytest.mark.unsanitized  # the sanitizers have their own malloc, and must load first

# SQLite keeps the errno of some failures to itself.
BROKEN = "Input/output error|disk I/O error|cannot make a file"
# Each fault has a kind of call, an errno, what the error must say, and the size of a sample.
FAULTS = {
    "full": (WRITE, errno.ENOSPC, "free some disk space|No space left|disk I/O error", 5),
    "write": (WRITE, errno.EIO, BROKEN, 5),
    "sync": (SYNC, errno.EIO, BROKEN, 3),
    "allocation": (ALLOCATION, errno.ENOMEM, "(out of|cannot allocate|no) memory", 40),
}


@pytest.fixture(scope="module")
def trial_box(module_box):
    """Yields a Box in memory, where a trial takes half the time."""
    with tempfile.TemporaryDirectory(prefix="outseal-test-", dir="/dev/shm") as folder:
        box = Box(module_box.program, Path(folder), module_box.uid, module_box.become)
        make_template(box)
        yield box


@pytest.fixture(scope="module", params=COMMANDS)
def trials(request, trial_box):
    with contextlib.closing(FaultTrials(trial_box, request.param)) as trials:
        yield trials


def every_call(places, kind):
    """Plans one failure of each call, and lasting failures from each write, sync and place."""
    numbers = sorted(number for place in places for number in place)
    lasting = numbers if kind != ALLOCATION else sorted({n for p in places for n in (p[0], p[-1])})
    return [(number, number) for number in numbers] + [(number, NEVER) for number in lasting]


def some_calls(places, count, rng):
    """Plans a sample of places rather than of calls, because most calls are inside a parser."""
    chosen = map(rng.choice, rng.sample(places, min(count, len(places))))
    return [(number, rng.choice([number, number, NEVER])) for number in chosen]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_call_leaves_the_old_state_or_the_new(trials, fault):
    kind, code, says, count = FAULTS[fault]
    places = trials.calls(kind)
    trials.judge_each(
        f"{fault}, {sum(map(len, places))} calls",
        every_call(places, kind)
        if LONG
        else some_calls(places, count, seeded_random(trials.name, fault)),
        lambda first, last: trials.attempt(kind, first, last, code),
        says,
    )
