"""Runs the engines' conformance tests in sessions under bubblewrap. daemons/ uses Docker."""

import pytest

from session_conformance import SessionConformance
from session_steps import run_steps_in_sessions


@pytest.fixture
def on(limited):
    limited.run_flags = ["--image", "host"]
    return run_steps_in_sessions(limited)


class TestBubblewrap(SessionConformance):
    pass
