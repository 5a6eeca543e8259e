"""The load script, at a fifth of its usual length."""

import subprocess
import sys

import pytest

from harness import REPO


@pytest.mark.unsanitized
def test_sixty_four_clients_and_a_kill(solo):
    argv = [sys.executable, REPO / "scripts/load.py", "--program", solo.program, "--runs=2000"]
    assert "none ran twice" in subprocess.check_output(argv, env=solo.env, text=True, timeout=1400)
