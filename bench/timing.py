"""Times processes, and measures several tools in alternation so that all meet the same load."""

import os
import select
import shutil
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.report import Figure

Word = str | Path

MOST_SECONDS_A_PROCESS = 600


class Failure(Exception):
    """Reports that some work did not happen, so that its time would mean nothing."""


def check(holds: object, what: str) -> None:
    if not holds:
        raise Failure(what)


def why_missing(*programs: str) -> str | None:
    return next((f"there is no {name}" for name in programs if not shutil.which(name)), None)


def spawn(words: Sequence[Word]) -> tuple[float, bytes]:
    """Runs a process, which must exit with 0, and returns its duration and its stdout."""
    argv = [str(word) for word in words]
    program = shutil.which(argv[0])
    if not program:
        raise Failure(f"there is no {argv[0]}")
    environment = dict(os.environ)
    with open(os.memfd_create("out"), "rb") as out, open(os.memfd_create("err"), "rb") as err:
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, out.fileno(), 1),
            (os.POSIX_SPAWN_DUP2, err.fileno(), 2),
        ]
        began = time.perf_counter()
        pid = os.posix_spawn(
            program,
            argv,
            environment,
            file_actions=streams,
            setpgroup=0,
            setsigdef=[signal.SIGPIPE],
        )
        status = _wait(pid)
        seconds = time.perf_counter() - began
        out.seek(0)
        err.seek(0)
        if status != 0:
            said = (err.read() or out.read())[-2000:].decode(errors="replace").strip()
            raise Failure(f"{' '.join(argv)} ended with {status}: {said}")
        return seconds, out.read()


def _wait(pid: int) -> int:
    """Waits for a process. If the wait is given up, its group gets SIGTERM and then SIGKILL."""
    handle = os.pidfd_open(pid)
    ended = False
    try:
        ended = bool(select.select([handle], [], [], MOST_SECONDS_A_PROCESS)[0])
    finally:
        if not ended:
            os.killpg(pid, signal.SIGTERM)
            select.select([handle], [], [], 10)
            os.killpg(pid, signal.SIGKILL)
        os.close(handle)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    check(ended, f"a process took more than {MOST_SECONDS_A_PROCESS} s")
    return status


def timed(*words: Word) -> float:
    return spawn(words)[0]


def output(*words: Word) -> bytes:
    return spawn(words)[1]


@dataclass(frozen=True)
class Rounds:
    """Says how often to measure.

    After `least` rounds, measuring stops once the fast contenders have together taken `seconds`. A
    slow peer is measured only in every `slow_every` rounds.
    """

    most: int
    least: int
    seconds: float
    slow_every: int


@dataclass(frozen=True)
class Contender:
    """Describes one tool that a workload measures."""

    name: str
    turn: Callable[[], float]  # prepares, measures and checks, and gives what it measured
    slow: bool = False
    missing: str | None = None  # why it cannot be measured here


def take_turns(
    contenders: Sequence[Contender], rounds: Rounds, slow_peers: bool, warm_ups: int = 0
) -> list[Figure]:
    """Measures in rounds. Each round starts with another contender, so none is always first."""
    figures = {c: Figure(c.name, [], c.missing) for c in contenders if slow_peers or not c.slow}
    present = [contender for contender in figures if not contender.missing]
    for contender in present:
        for _ in range(min(warm_ups, 1) if contender.slow else warm_ups):
            contender.turn()
    spent = 0.0
    for number in range(rounds.most):
        if number >= rounds.least and spent > rounds.seconds:
            break
        due = [c for c in present if not c.slow or number % rounds.slow_every == 0]
        first = number % len(due)
        for contender in due[first:] + due[:first]:
            began = time.monotonic()
            figures[contender].samples.append(contender.turn())
            if not contender.slow:
                spent += time.monotonic() - began
    return list(figures.values())
