"""Tests that each extra, installed alone, has all that its examples and snippets import."""

import os
import re
import subprocess
import sys

import pytest
import tomllib

from harness import CLIENTS, FRAMEWORKS, REPO, need_frameworks, snippets
from installing import succeed
from network_namespace import own_network

pytestmark = pytest.mark.unsanitized

UV = CLIENTS / "uv/bin/uv"
EXTRAS = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def install(venv, extra):
    """Installs only the client, with the framework releases that the other tests use."""
    tested = venv.with_suffix(".txt")
    tested.write_text(succeed(UV, "pip", "freeze", "--python", FRAMEWORKS))
    setting = [CLIENTS / "uv/bin/pip", "config", "get", "global.index-url"]
    index = (
        os.environ.get("PIP_INDEX_URL")
        or subprocess.run(setting, capture_output=True, text=True).stdout.strip()
    )
    flags = ["--native-tls", "--constraint", tested, "--reinstall-package=outseal"]
    flags += ["--default-index", index] if index else []
    succeed(sys.executable, "-m", "venv", "--without-pip", venv)
    env = os.environ | {"OUTSEAL_CLIENT_ONLY": "1"}
    succeed(UV, "pip", "install", "--python", venv, *flags, f"{REPO}[{extra}]", env=env)
    return venv / "bin/python"


@pytest.fixture
def python(base, extra):
    """This fixture must precede `here`, which hides pip's settings and uv's cache."""
    need_frameworks()
    return install(base / f"extra-{extra}", extra)


@pytest.mark.parametrize("extra", EXTRAS)
def test_an_extra_runs_its_example_and_its_snippets(python, here, monkeypatch, extra):
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setenv("CREWAI_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("CREWAI_TRACING_ENABLED", "false")
    example = REPO / f"examples/with_{extra.replace('-', '_')}.py"
    channel = re.search(r'channel="(.*?)"', example.read_text())[1]
    here.sh("echo 21 > sales.txt", channel=channel)
    with own_network():
        said = succeed(python, example)
        assert "total 42" in said and f"verified: {here.json('show', channel)['id']}" in said
        pages = "docs/how-to/use-an-agent-framework.md", "docs/reference/frameworks.md"
        for snippet in [text for page in pages for text in snippets(page, "python")]:
            if f"outseal.{extra} " in snippet:
                (here.home / "snippet.py").write_text(snippet)
                succeed(python, "snippet.py")
        succeed(python, "-c", "from outseal import Outseal; Outseal('https://server.test')")
