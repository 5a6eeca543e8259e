"""Defines the fixtures that start sessions, each of which ends with its test."""

import pytest

from live_session import sessions_of


@pytest.fixture
def start(solo):
    with sessions_of(solo) as start:
        yield start


@pytest.fixture
def start_limited(limited):
    """Starts sessions that are paused by a freezer, and sessions that are paused by signals."""
    with sessions_of(limited) as start:
        yield start
