"""Runs every test of test_containment.py with each of its steps as a command in a session."""

import pytest
from test_containment import *  # noqa: F403

from harness import in_private_mounts, need_root
from session_steps import run_steps_in_sessions


@pytest.fixture
def box(limited):
    return run_steps_in_sessions(limited)


@pytest.fixture
def user(user):
    return run_steps_in_sessions(user)


@pytest.fixture
def solo(solo):
    return run_steps_in_sessions(solo)


def test_a_store_that_runs_could_read_is_refused(solo):
    """This replaces the test of the same name, because `session start` has other exit codes."""
    need_root()
    solo.setup = in_private_mounts("mount -t tmpfs none /usr/src")
    solo.refused("session", "start", "c", "--store=/usr/src/s", code=2, says="every run can read")
