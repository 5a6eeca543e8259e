"""Rebuilds untrusted HTML as text and tables that are safe in the user's own page.

A script in a notebook's page can run code on the user's machine, so no markup is passed through.
The result is written anew from a fixed list of tags and from escaped text. It has no link, picture,
style, class or id, and so it can neither fetch anything nor cover or imitate the page around it.
However the parser here and the browser differ, they can differ only about that harmless text.
"""

import html
import re
from html.parser import HTMLParser

TABLE_TAGS = {"table", "caption", "thead", "tbody", "tfoot", "tr", "th", "td"}
BLOCK_TAGS = {"p", "pre", "blockquote", "ul", "ol", "li", "dl", "dt", "dd"}
BLOCK_TAGS |= {f"h{level}" for level in range(1, 7)}
INLINE_TAGS = {"b", "strong", "i", "em", "code", "small", "sub", "sup"}
KEPT_TAGS = TABLE_TAGS | BLOCK_TAGS | INLINE_TAGS
# The end tags of rows, cells and items are optional, so each of these closes what it follows.
CLOSES = {"td": ("td", "th"), "th": ("td", "th"), "tr": ("td", "th", "tr"), "li": ("li",)}
# What these elements contain is not meant to be read as text.
HIDDEN_TAGS = {"script", "style", "title", "template", "svg"}
MAX_BYTES = 1 << 20
MAX_DEPTH = 40
# MathJax would otherwise turn text between dollar signs into links and styles.
FRAME = (
    '<div class="tex2jax_ignore mathjax_ignore" style="max-height: 40em; overflow: auto">{}</div>'
)


class _Rebuilder(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.texts: list[str] = []
        self._open: list[str] = []
        self._hidden_by: str | None = None
        self._is_mid_line = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._hidden_by or tag in HIDDEN_TAGS:
            self._hidden_by = self._hidden_by or tag
            return
        while self._open and self._open[-1] in CLOSES.get(tag, ()):
            self.close_from(len(self._open) - 1)
        if tag in ("td", "th"):
            self.texts.append(" | ")
        elif tag not in INLINE_TAGS and tag in KEPT_TAGS | {"br", "div"}:
            self.texts.append("\n")
            self._is_mid_line = False
        if tag == "br":
            self.parts.append("<br>")
        elif tag in KEPT_TAGS and len(self._open) < MAX_DEPTH:
            spans = [
                f' {name}="{value}"'
                for name, value in attrs
                if name in ("colspan", "rowspan") and re.fullmatch("[0-9]{1,3}", value or "")
            ]
            self.parts.append(f"<{tag}{''.join(spans[:2])}>")
            self._open.append(tag)

    def handle_endtag(self, tag: str) -> None:
        if self._hidden_by:
            self._hidden_by = None if tag == self._hidden_by else self._hidden_by
        elif tag in self._open:
            self.close_from(len(self._open) - 1 - self._open[::-1].index(tag))
        elif tag == "div" and self._is_mid_line:
            self.handle_starttag("br", [])

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self._is_mid_line |= bool(data.strip()) and set(self._open) <= INLINE_TAGS
            self.parts.append(html.escape(data))
            self.texts.append(data if "pre" in self._open else " ".join(data.split("\n")))

    def close_from(self, depth: int) -> None:
        while len(self._open) > depth:
            self.parts.append(f"</{self._open.pop()}>")


def has_all_words(text: str, other: str) -> bool:
    """Returns whether a text has every word of another, as the two forms of a DataFrame do."""
    own, others = (set(re.findall(r"-?\w[\w.]*", it.replace("×", "x"))) for it in (text, other))
    return bool(others) and others <= own


def rebuild(untrusted: str) -> tuple[str, str]:
    """Returns safe HTML and its text, with a line for each row. Both may be empty."""
    rebuilder = _Rebuilder()
    try:
        # The newline flushes the last text. `close` would too, but in older Pythons it takes
        # quadratic time on tags that never end.
        rebuilder.feed(untrusted + "\n")
    except (AssertionError, ValueError):  # The parser rejects some declarations and numbers.
        return "", ""
    rebuilder.close_from(0)
    lines = (" ".join(line.split()) for line in "".join(rebuilder.texts).split("\n"))
    text = "\n".join(filter(None, lines))
    return (FRAME.format("".join(rebuilder.parts)), text) if text else ("", "")
