"""Renders a run as HTML for the user's notebook.

The code's output is escaped, or put in an `img`, which runs nothing. HTML that a cell displayed is
rebuilt by `_plain_html.py`.
"""

from __future__ import annotations

import base64
import html
from typing import TYPE_CHECKING

from outseal import _plain_html, _summary

if TYPE_CHECKING:
    from outseal.cell import CellOutput
    from outseal.client import Run

MAX_CHARS = 64_000
MAX_PICTURES = 8
MAX_PICTURE_BYTES = 4 << 20
MAX_OUTPUT_BYTES = 16 << 20  # This bounds all of a cell's outputs together.
TYPES = {
    "png": "image/png",
    "jpg": "image/jpeg",
    "jpeg": "image/jpeg",
    "gif": "image/gif",
    "webp": "image/webp",
    "svg": "image/svg+xml",
}


def _text(text: str) -> str:
    return f'<pre style="white-space: pre-wrap">{html.escape(text)}</pre>'


def _picture(mime: str, data: bytes, name: str) -> str:
    source, label = f"data:{mime};base64,{base64.b64encode(data).decode()}", html.escape(name)
    return f'<img src="{source}" alt="{label}" title="{label}">'


def _saved_pictures(run: Run) -> list[str]:
    parts: list[str] = []
    for change in _summary.notable_changes(run)[0]:
        mime = TYPES.get(change.path.rpartition(".")[2].lower())
        written = change.type == "file" and change.change != "deleted"
        if mime and written and (change.size or 0) <= MAX_PICTURE_BYTES:
            parts.append(_picture(mime, run.read(change.path), _summary.name(change.path)))
        if len(parts) == MAX_PICTURES:
            break
    return parts


def _output(output: CellOutput, label: str) -> tuple[str, str]:
    """Returns an output's HTML, which is empty if it cannot be shown, and the text in that HTML."""
    if output.mime in TYPES.values() and output.size <= MAX_PICTURE_BYTES:
        return _picture(output.mime, output.read(), label), ""
    if output.mime == "text/html" and output.size <= _plain_html.MAX_BYTES:
        return _plain_html.rebuild(output.read().decode(errors="replace"))
    if output.mime in _summary.TEXT_TYPES and output.size <= _plain_html.MAX_BYTES:
        return _text(_summary.clip(output.read().decode(errors="replace"), MAX_CHARS)), ""
    return "", ""


def _outputs(outputs: list[CellOutput]) -> tuple[list[str], str]:
    """Returns the HTML of each output, and the text of the last table."""
    parts, last_text, room = [], "", MAX_OUTPUT_BYTES
    for index, output in enumerate(outputs):
        label = f"cell.outputs[{index}]"
        part, text = _output(output, label) if output.size <= room else ("", "")
        room -= output.size if part or output.mime == "text/html" else 0
        last_text = text or last_text
        about = _summary.describe_output(output)
        parts.append(part or _text(f"[{about} is not shown; {label}.read() returns it]"))
    return parts, last_text


def page(run: Run) -> str:
    outputs, last_text = _outputs(run.cell.outputs if run.cell else [])
    repeated = bool(run.cell and _plain_html.has_all_words(last_text, run.cell.text or ""))
    text, footer = _summary.output(run, MAX_CHARS, with_value=not repeated), _summary.footer(run)
    if outputs:
        parts = [*[_text(text)] * bool(text), *outputs, _text(footer)]
    else:
        parts = [_text(text + footer)]
    return "\n".join([*parts, *_saved_pictures(run)])
