"""Tests that old and new official MCP SDKs, each behind a small bridge, do the same job."""

import json
import subprocess

import pytest

from harness import CLIENTS, REPO, need, processes_with
from mcp_client import (
    MODERN,
    Tools,
    cancel_a_run,
    do_a_job,
    leave_in_the_middle,
    use_a_background_command,
)

BRIDGES = REPO / "tests/support/clients"
SDKS = {
    "python-1": ("mcp-1", "2025-11-25", [CLIENTS / "mcp-1/bin/python", BRIDGES / "bridge.py"]),
    "python-2": ("mcp-2", MODERN, [CLIENTS / "mcp-2/bin/python", BRIDGES / "bridge.py"]),
    "typescript-1": ("node", "2025-11-25", ["node", BRIDGES / "bridge.cjs", "1"]),
    "typescript-2": ("node", MODERN, ["node", BRIDGES / "bridge.cjs", "2"]),
}


class Bridge(Tools):
    def __init__(self, box, argv, *flags):
        box.setup, box.env["NODE_PATH"] = argv, str(CLIENTS / "node/node_modules")
        self.process = box.start(
            "mcp", "--store", box.store, *flags, stdin=subprocess.PIPE, stderr=None
        )
        box.setup = []
        self.version = json.loads(self.process.stdout.readline())

    def tell(self, method, params=None):
        self.process.stdin.write(json.dumps([method, params]).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, method, params):
        self.tell(method, params)
        return json.loads(self.process.stdout.readline())

    def start(self, command):
        self.tell("start", {"command": command})

    def cancel(self):
        self.tell("cancel")

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(30) == 0


def connect(box, sdk, *flags):
    folder, version, argv = SDKS[sdk]
    need((CLIENTS / folder).exists(), f"the SDK {sdk}, which scripts/test --all installs")
    client = Bridge(box, argv, *flags)
    assert client.version == version
    return client


@pytest.mark.parametrize("sdk", SDKS)
def test_a_job_a_cancellation_and_a_disconnection(solo, sdk):
    client = connect(solo, sdk)
    for part in (do_a_job, cancel_a_run, leave_in_the_middle):
        part(client, solo)
    assert not processes_with(str(solo.store))


@pytest.mark.parametrize("sdk", SDKS)
def test_a_session_with_a_background_command(solo, sdk):
    client = connect(solo, sdk, "--session")
    for part in (use_a_background_command, cancel_a_run, leave_in_the_middle):
        part(client, solo)
    assert not processes_with(str(solo.store))
