"""Checks the manual's links, its fenced blocks, and the messages that it quotes."""

import json
import re

import pytest
from manual_pages import PAGES, RUNNABLE, Step, blocks_of, prose_of, text_of

from harness import BUILD, REPO

pytestmark = pytest.mark.unsanitized

NOT_RUNNABLE = ("", "text", "json", "yaml", "c")
TROUBLESHOOTING = "docs/troubleshooting.md"


def headings_of(page):
    return re.findall(r"^#+ (.*)", prose_of(page), re.M)


def anchors_of(page):
    return [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings_of(page)]


def links_of(page):
    """Yields the file and the anchor of each relative link."""
    for target in re.findall(r'(?:\]\(|src=")([^)"\s]+)', prose_of(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield ((REPO / page).parent / path).resolve() if path else REPO / page, anchor


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in links_of(page):
        assert path.exists(), path
        assert not anchor or anchor in anchors_of(path), f"{path}#{anchor}"


def test_the_readme_links_to_every_page_under_docs():
    linked = {path for path, _ in links_of("README.md")}
    assert [page for page in PAGES if page.startswith("docs/") and REPO / page not in linked] == []


@pytest.mark.parametrize("page", PAGES)
def test_no_example_escapes_the_tests_through_its_language(page):
    for language, text in blocks_of(page):
        assert language in RUNNABLE + NOT_RUNNABLE
        if language == "json":
            json.loads(text)
        elif language not in RUNNABLE:
            assert not re.search(r"^(\$|outseal) ", text, re.M), text


def test_every_message_in_troubleshooting_is_in_the_program():
    program = (BUILD / "outseal").read_bytes()
    quoted = re.findall(r"`([^`]+)`", "\n".join(headings_of(TROUBLESHOOTING)))
    assert quoted
    parts = [part.strip() for message in quoted for part in message.split("…")]
    assert [part for part in parts if part.encode() not in program] == []


def test_a_command_within_a_sentence_has_only_real_flags(solo):
    commands = re.findall(r"^  ([a-z]+(?: [a-z]+)?) +[A-Z]", solo.text("--help"), re.M)
    helps = "".join(solo.text(*command.split(), "--help") for command in commands)
    known = set(re.findall(r"--[a-z-]+", helps + solo.text("--help")))
    used = {
        flag
        for page in PAGES
        for words in re.findall(r"`outseal ([^`]*)`", text_of(page))
        for flag in re.findall(r"--[a-z][a-z-]+", words.partition(" -- ")[0])
    }
    assert used and used <= known


def test_shown_output_is_compared_but_for_its_varying_parts():
    step = Step("", shown=f"run_{'0' * 24}: exit 0 after 4 ms…\n…\nend\n")
    assert step.accepts(f"run_{'f' * 24}: exit 0 after 1.5 s, 1 added\nmore\nend\n")
    assert not step.accepts(f"run_{'f' * 24}: exit 1 after 4 ms\nend\n")
    assert not step.accepts(f"run_{'f' * 24}: exit 0 after 4 ms\nend\nmore\n")
