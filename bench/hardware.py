"""Describes the machine on which the figures were measured."""

import os
import platform
import re
from pathlib import Path

from bench.timing import output


def cores() -> int:
    return len(os.sched_getaffinity(0))


def cgroup_version() -> int:
    return 2 if Path("/sys/fs/cgroup/cgroup.controllers").exists() else 1


def describe(folder: Path) -> dict[str, object]:
    cpu = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpu, re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": cores(),
        "sha_instructions": bool(re.search(r"\b(sha_ni|sha2)\b", cpu)),
        "kernel": platform.release(),
        "file_system": output("df", "--output=fstype", folder).decode().split()[-1],
        "cgroup_version": cgroup_version(),
        "user": "root" if os.geteuid() == 0 else "ordinary",
    }
