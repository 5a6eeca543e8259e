"""Reads the pages of the manual, and splits their examples into steps that a shell can run."""

import re
import shlex
from dataclasses import dataclass

from harness import REPO

PAGES = sorted(
    str(path.relative_to(REPO))
    for pattern in ("*.md", "docs/**/*.md")
    for path in REPO.glob(pattern)
)
RUNNABLE = ("sh", "console", "python")
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```\n", re.M | re.S)
# A command in a console block, with its continuation lines, and then the output that is shown.
PROMPT = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
# The parts of the output that differ from one run to the next.
VARYING = [
    r"run_[0-9a-f]{24}",
    r"sha256:[0-9a-f]+",
    r"SHA256:[\w+/]{43}",
    r"(\d{4}-\d\d-\d\dT)?\d\d:\d\d:\d\dZ",
    r"after [\d.]+ m?s",
    r"[\d.]+ (B|KiB|MiB)\b",
]


@dataclass
class Step:
    """A piece of shell, with the exit code and the output that the manual promises for it."""

    script: str
    exit_code: int = 0
    shown: str | None = None

    def accepts(self, output):
        """Returns whether the output matches what is shown, in which `…` stands for any text."""
        if self.shown is None:
            return True
        pattern = ""
        for line in stable_lines(self.shown):
            parts = map(re.escape, line.split("…"))
            pattern += r"(.*\n)*" if line == "…" else ".*".join(parts) + "\n"
        return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in stable_lines(output))))


def stable_lines(output):
    """Returns the lines, with the varying parts and the widths of columns taken out."""
    for number, pattern in enumerate(VARYING):
        output = re.sub(pattern, f"<{number}>", output)
    return [" ".join(line.split()) for line in output.splitlines()]


def text_of(page):
    return (REPO / page).read_text()


def prose_of(page):
    return BLOCK.sub("", text_of(page))


def blocks_of(page):
    """Returns the language and the text of each fenced block."""
    return BLOCK.findall(text_of(page))


def steps_of(language, text):
    if language == "sh":
        return [Step(text)]
    if language == "python":
        return [Step(f"python3 -c {shlex.quote(text)}")]
    assert text.startswith("$ "), "a console block must begin with a command"
    steps = []
    for command, shown in PROMPT.findall(text):
        stated = re.search(r"# exits with (\d+)$", command)
        steps.append(Step(command, int(stated[1]) if stated else 0, shown))
    return steps
