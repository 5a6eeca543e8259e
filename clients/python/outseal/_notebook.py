"""Renders a run as HTML. The code's output is escaped, or put in an `img`, which runs nothing."""

from __future__ import annotations

import base64
import html
from typing import TYPE_CHECKING

from outseal import _summary

if TYPE_CHECKING:
    from outseal.client import Run

MAX_CHARS = 64_000
MAX_PICTURES = 8
MAX_PICTURE_BYTES = 4 << 20
TYPES = {
    "png": "png",
    "jpg": "jpeg",
    "jpeg": "jpeg",
    "gif": "gif",
    "webp": "webp",
    "svg": "svg+xml",
}


def _text(text: str) -> str:
    return f'<pre style="white-space: pre-wrap">{html.escape(text)}</pre>'


def page(run: Run) -> str:
    parts = [_text(_summary.output(run, MAX_CHARS) + _summary.footer(run))]
    for change in _summary.notable_changes(run)[0]:
        kind = TYPES.get(change.path.rpartition(".")[2].lower())
        written = change.type == "file" and change.change != "deleted"
        if kind and written and (change.size or 0) <= MAX_PICTURE_BYTES:
            source = f"data:image/{kind};base64,{base64.b64encode(run.read(change.path)).decode()}"
            label = html.escape(_summary.name(change.path))
            parts.append(f'<img src="{source}" alt="{label}" title="{label}">')
        if len(parts) > MAX_PICTURES:
            break
    return "\n".join(parts)
