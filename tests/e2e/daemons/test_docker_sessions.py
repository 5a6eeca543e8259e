"""Runs the engines' conformance tests in sessions, under a real Docker daemon."""

import pytest

from session_conformance import SessionConformance
from session_steps import run_steps_in_sessions


@pytest.fixture(params=["runc", pytest.param("runsc", marks=pytest.mark.long)])
def on(request, docker, solo):
    solo.use(docker, f"--runtime={request.param}")
    yield run_steps_in_sessions(solo)
    solo.end_sessions()
    assert docker.leftovers() == []


class TestDocker(SessionConformance):
    pass
