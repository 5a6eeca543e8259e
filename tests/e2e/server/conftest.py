"""Defines the fixture that gives a test the command line of a server's caller."""

import contextlib
import tempfile
from pathlib import Path

import pytest

from harness import Box


@pytest.fixture
def far(solo):
    """Gives a function that makes a Box with no store, whose commands go to a server."""
    with contextlib.ExitStack() as cleanup:

        def make(server, pinned=True):
            box = Box(solo.program, Path(tempfile.mkdtemp(dir=solo.home)), solo.uid, [])
            box.env |= {"OUTSEAL_URL": server.url, "OUTSEAL_TOKEN": server.token}
            if pinned:
                (box.home / "key.pem").write_bytes(solo.out("key", "show"))
                box.env["OUTSEAL_KEY"] = "key.pem"
            return cleanup.enter_context(contextlib.closing(box))

        yield make
