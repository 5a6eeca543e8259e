"""Defines the fixtures that run a test's commands both on the store and through a server."""

import contextlib
import tempfile
from pathlib import Path

import pytest

from harness import Box


@pytest.fixture
def caller_of(solo):
    """Yields a function that makes a Box with no store, whose commands use a client's token."""
    with contextlib.ExitStack() as cleanup:

        def make(client):
            box = Box(solo.program, Path(tempfile.mkdtemp(dir=solo.home)), solo.uid, [])
            (box.home / "key.pem").write_bytes(solo.out("key", "show"))
            box.env |= {
                "OUTSEAL_URL": client.url,
                "OUTSEAL_TOKEN": client.token,
                "OUTSEAL_KEY": "key.pem",
            }
            return cleanup.enter_context(contextlib.closing(box))

        yield make


@pytest.fixture
def allow_remote_sessions(solo):
    """Lets the token `all` start sessions. The store then allows no other grant to anybody."""
    allowed = {"grants": {"sessions": True}}
    solo.set_policy(allowed | {"tokens": {"all": allowed}})


@pytest.fixture(params=["local", "remote"])
def cli(request, solo, caller_of):
    """Runs the test twice on `solo`'s store: with `solo` itself, and with a server's caller."""
    return solo if request.param == "local" else caller_of(request.getfixturevalue("server"))
