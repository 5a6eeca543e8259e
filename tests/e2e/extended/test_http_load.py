"""Runs scripts/load.py, which loads a server, kills it and checks that nothing was lost."""

import subprocess
import sys

import pytest

from harness import LONG, REPO

RUNS = 10_000 if LONG else 600


@pytest.mark.unsanitized
def test_sixty_four_clients_and_a_kill(solo):
    argv = [sys.executable, REPO / "scripts/load.py", "--program", solo.program, f"--runs={RUNS}"]
    assert "none ran twice" in subprocess.check_output(argv, env=solo.env, text=True, timeout=1400)
