"""Makes a Box run its steps in sessions, so that a test of `outseal run` tests `exec` instead."""

import subprocess
from collections.abc import Sequence
from typing import Any

from harness import Box

# `exec` takes these flags of `run`, and `session start` takes all the others.
EXEC_SWITCHES = ("--json", "-q", "--stdin")
EXEC_OPTIONS = ("-e", "--timeout", "--cwd", "--cell")
# These flags are followed by their value, unless they have it after an equals sign.
TWO_WORDS = ("-c", "-e", "-i", "--cell")


def split_run(words: Sequence[str]) -> tuple[str, list[str], list[str]]:
    """Turns the arguments of `run` into a channel, the flags of `session start` and `exec`'s."""
    channel, of_start, of_exec, rest = "unnamed", [], [], list(words)
    while rest and rest[0].startswith("-") and rest[0] != "--":
        flag = [rest.pop(0) for _ in range(2 if rest[0] in TWO_WORDS else 1)]
        if flag[0] == "-c":
            channel = flag[1]
        elif flag[0].partition("=")[0] in EXEC_SWITCHES + EXEC_OPTIONS:
            of_exec += flag
        else:
            of_start += flag
    return channel, of_start, [*of_exec, "--", *rest[rest[:1] == ["--"] :]]


def run_steps_in_sessions(box: Box) -> Box:
    """Makes each `run` of the box an `exec` in a new session, and each drill a session's.

    The session stays alive until the channel's next step, so that the head is the command's entry.
    """
    started = set()

    def rewrite(args: Sequence[str], options: dict[str, Any]) -> Sequence[str]:
        if args[:1] == ("drill",):
            return [*args, "--session"]
        if args[:1] != ("run",):
            return args
        channel, of_start, of_exec = split_run(args[1:])
        if channel in started:
            box.call("session", "stop", channel, code=None)
        started.add(channel)
        starting = ["session", "start", channel, *of_start]
        # The holder gets whatever a test gives the caller's process, apart from the streams.
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        if box.call(*starting, code=None, **options | streams).returncode != 0:
            return starting  # The test sees the refusal when this is tried again.
        return ["exec", channel, *of_exec]

    box.rewrite = rewrite
    return box
