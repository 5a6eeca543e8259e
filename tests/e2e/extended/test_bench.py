"""Runs the benchmarks at their smallest size, and asserts nothing about speed."""

import json
import statistics
import subprocess
import sys

import pytest

from harness import REPO, need_tools

# `python` needs Docker, and `size` restic.
WORKLOADS = ["empty", "timeout", "http", "put", "get", "change", "patch", "large", "history", "log"]
WORKLOADS += ["grant", "download"]


@pytest.mark.unsanitized
def test_each_verdict_follows_from_its_figures(solo):
    need_tools("git", "openssl", "time")
    scratch = solo.home / "scratch"
    scratch.mkdir()
    flags = ["--quick", "--json", "--no-slow-peers", "--program", solo.program, "--folder", scratch]
    argv = [sys.executable, "-m", "bench", *flags, *WORKLOADS]
    said = subprocess.check_output(argv, cwd=REPO, env=solo.env, text=True, timeout=300)
    first, *rows = map(json.loads, said.splitlines())

    assert first["hardware"]["cores"] > 0
    assert {row["workload"] for row in rows} == set(WORKLOADS)
    for row in rows:
        for figure in row["figures"]:
            assert min(figure["samples"]) > 0
            assert figure["median"] == statistics.median(figure["samples"])
        ours, *peers = (figure["median"] for figure in row["figures"])
        assert row["ratio"] == (ours / peers[0] if peers else None)
        judged, target = ours if row["absolute"] else row["ratio"] or ours, row["target"]
        assert (
            row["met"] == {"at most": judged <= target, "at least": judged >= target}[row["bound"]]
        )
    assert not list(scratch.iterdir())
