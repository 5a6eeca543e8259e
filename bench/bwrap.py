"""Runs bare bubblewrap, which shows the least that a fresh container can cost."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.timing import output

MOST_RUNS_A_LOOP = 100_000


def command() -> list[str]:
    words = ["bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr"]
    for name in "/bin", "/lib", "/lib64":
        if os.path.islink(name):
            words += ["--symlink", os.readlink(name), name]
        elif os.path.isdir(name):
            words += ["--ro-bind", name, name]
    return [*words, "--proc", "/proc", "--dev", "/dev", "/usr/bin/true"]


def rate(loops: int, seconds: float, stop: Path) -> float:
    """Returns the runs per second. Each loop is a shell, so that none waits for Python's lock."""
    script = f"""n=0
        until [ $n -gt 0 -a -e "$0" -o $n = {MOST_RUNS_A_LOOP} ]; do "$@"; n=$((n + 1)); done
        echo $n"""
    with ThreadPoolExecutor(loops) as pool:
        began = time.perf_counter()
        try:
            counts = [
                pool.submit(output, "sh", "-ec", script, stop, *command()) for _ in range(loops)
            ]
            time.sleep(seconds)
        finally:
            stop.touch()
        return sum(int(count.result()) for count in counts) / (time.perf_counter() - began)
