"""Runs the tests that need an agent framework, on the Python that has them and offline."""

import pytest

from harness import FRAMEWORKS, REPO, need_frameworks, snippets
from installing import succeed
from network_namespace import own_network

pytestmark = pytest.mark.unsanitized


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    need_frameworks()
    monkeypatch.setenv("CREWAI_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("CREWAI_TRACING_ENABLED", "false")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # they take seconds to compile
    with own_network():
        yield


def test_the_adapters(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    flags = ["-q", "-p", "asyncio", "--asyncio-mode=auto", "-p", "no:cacheprovider"]
    # Python 3.11.2 can crash while pytest draws its own kind of traceback.
    flags += ["--tb=native", "--show-capture=no", "--disable-warnings"]
    said = succeed(FRAMEWORKS, "-m", "pytest", *flags, REPO / "tests/e2e/frameworks")
    assert "skipped" not in said.splitlines()[-1]


def test_the_manuals_decorator(here):
    here.sh("echo a b c > words", channel="job")
    (snippet,) = snippets("docs/reference/frameworks.md", "python")
    (here.home / "tool.py").write_text(snippet + "print(count_words.run(path='words'))")
    assert succeed(FRAMEWORKS, "tool.py").startswith("3\n[outseal run_")


def test_the_example_of_cells(here):
    here.sh("echo 21 > sales.txt", channel="examples/cells")
    said = succeed(FRAMEWORKS, REPO / "examples/with_cells.py")
    assert "'total 42'\n" in said and said.count("<image>") == 1


def test_ipython_shows_a_runs_picture(here):
    cell = """
from outseal import AsyncOutseal
run = await AsyncOutseal().channel("c").run("echo '<svg/>' > a.svg")
print(get_ipython().display_formatter.formatters["text/html"](run))
"""
    plain = "--DisplayFormatter.active_types=text/html"
    assert '<img src="data:image/svg+xml;base64,' in succeed(
        FRAMEWORKS, "-m", "IPython", plain, "-c", cell
    )
