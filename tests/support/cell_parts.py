"""Runs cells, and makes cells that write the parts of their own result, as hostile code can."""

import json
from typing import Any

from harness import Box

Part = tuple[str, str | bytes]

EMPTY = {"text": None, "outputs": [], "exception": None, "restored": [], "kept": [], "lost": []}
# This code defines a function that writes bytes to the result's stream.
WRITE = """
def _write(data):
    with open(3, "wb", closefd=False) as result:
        result.write(data)
"""
# This code ends a cell at once, so that the runner adds nothing to the result.
LEAVE = "\n__import__('os')._exit(0)\n"


def encode(*parts: Part) -> bytes:
    payloads = [data.encode() if isinstance(data, str) else data for _, data in parts]
    return b"".join(
        b"\0\1" + header.encode() + b"\n" + payload.replace(b"\0", b"\0\0")
        for (header, _), payload in zip(parts, payloads, strict=True)
    )


def sends(*parts: Part) -> str:
    """Returns code that writes these parts, each of which is a header and a payload."""
    return f"{WRITE}_write({encode(*parts)!r})\n"


def sends_only(*parts: Part) -> str:
    return sends(*parts) + LEAVE


def run_cell(
    box: Box, source: str, *flags: str, code: int = 0, session: bool = False, **options: Any
) -> Any:
    """Runs a cell on the channel `c`, or in its session, and returns the run object."""
    start = ["exec", "c"] if session else ["run", "-c", "c"]
    result = box.call(*start, "--json", *flags, "--cell", source, code=code, **options)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)
