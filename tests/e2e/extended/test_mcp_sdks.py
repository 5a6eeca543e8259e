"""Tests that old and new official MCP SDKs, each behind a small bridge, do the same job."""

import json
import re
import shutil
import subprocess

import pytest

import real_projects
from harness import CLIENTS, REPO, long_only, need, need_tools, processes_with
from mcp_client import (
    MODERN,
    Tools,
    cancel_a_run,
    do_a_job,
    leave_in_the_middle,
    read_large_text,
    show_large_pictures,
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
        store = [] if "BRIDGE_DEFAULT_ENV" in box.env else ["--store", box.store]
        self.process = box.start("mcp", *store, *flags, stdin=subprocess.PIPE, stderr=None)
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


@pytest.mark.parametrize("sdk", ["python-2", "typescript-1"])
def test_large_answers_reach_the_client(solo, sdk):
    client = connect(solo, sdk)
    show_large_pictures(client)
    read_large_text(client)
    client.close()


def test_a_client_that_passes_on_few_variables_learns_the_store_and_gets_progress(solo):
    solo.env["BRIDGE_DEFAULT_ENV"] = "1"
    client = connect(solo, "typescript-1")
    assert client.use("history")["store"] == f"{solo.home}/.local/share/outseal" != str(solo.store)
    client.tell("progress", True)
    client.start("sleep 99")
    assert json.loads(client.process.stdout.readline())["progress"] > 0
    client.close()


@pytest.mark.long
def test_a_command_that_hangs_is_answered_before_the_client_gives_up(solo):
    client = connect(solo, "typescript-1")
    answer = client.use("run_command", fails=True, command="echo begun; sleep 99")
    assert (answer["status"], answer["stdout"]) == ("timeout", "begun\n")
    client.close()


# The tests that are left out need a package that the host may lack.
TESTS = "PYTHONPATH=src python3 -m pytest -q --ignore-glob='*_timed.py' --ignore-glob='*_safe.py'"


@pytest.mark.parametrize(
    ("sdk", "flags"),
    [
        ("python-2", []),
        ("typescript-2", ["--session"]),
        long_only("python-1", ["--session"]),
        long_only("typescript-1", []),
    ],
)
def test_an_agent_finds_and_fixes_a_bug_in_a_real_repository(solo, sdk, flags):
    """The agent is given no file or line. It takes each step from the answer before."""
    need_tools("git")
    source = real_projects.fetched("python") / "source"
    shutil.copytree(source, solo.home / "repo")
    solo.host("""
        cd repo; sed -i 's|(string) % 4|(string) // 4|' src/itsdangerous/encoding.py
        printf '__pycache__/\\n' >.gitignore; git init -q; git add -A
        git -c user.name=user -c user.email=user@example.org commit -qm start""")
    base = solo.json("put", "work", "repo/.")["id"]
    agent = connect(solo, sdk, "-c", "work", *flags)

    (test_file,) = agent.use("search", glob="test_encoding.*")["files"]
    failed = agent.use("run_command", fails=True, command=f"{TESTS} -x --tb=short {test_file}")
    assert failed["changes"] == [] and "Incorrect padding" in failed["stdout"]
    function = re.search(r"^src/\S+ in (\w+)$", failed["stdout"], re.M)[1]
    (match,) = agent.use("search", pattern=rf"^def {function}\(", glob="*.py")["matches"]
    path, line, _ = match.split(":", 2)
    body = agent.use("read_file", path=path, start_line=int(line), end_line=int(line) + 10)["text"]
    padding = re.search(r'b"=" \* \(.*\)', body)[0]
    agent.use("edit_file", path=path, old_string=padding, new_string='b"=" * (-len(string) % 4)')
    assert re.search(r"^\d+ passed", agent.use("run_command", command=TESTS)["stdout"], re.M)
    shown = agent.use("diff", since=base)["diff"]
    assert agent.use("verify")["ok"]
    agent.close()

    assert shown == solo.text("diff", "--patch", base, "work") and shown.count("diff --git") == 1
    solo.call("apply", base, "work", "repo")
    assert solo.host("git -C repo status --porcelain") == f" M {path}\n"
    assert (solo.home / "repo" / path).read_bytes() == (source / path).read_bytes()
