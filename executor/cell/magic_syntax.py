"""Translates IPython's `!command` and `%magic` lines into calls of magics.py.

Every line keeps its number, so that a traceback can show the line as it was typed.
"""

from __future__ import annotations

import re
import tokenize

MAGICS = '__import__("outseal_cell.magics").magics'
CELL_MAGIC = re.compile(r"(\s*)%%(\w+)(.*)\n?")
LINE_MAGIC = re.compile(
    r"""(?P<start> [ \t]* (?: [\w.,*()\[\]'" \t]+ = [ \t]* )? )
        (?P<escape> !(?!=) | %(?=[%A-Za-z_]) | (?=pip[ ]+(?:install|uninstall|list|show)\b) )
        (?P<rest> .* )""",
    re.VERBOSE | re.DOTALL,
)


def _call(match: re.Match[str]) -> str:
    rest = match["rest"].replace("\\\n", " ").strip()
    if match["escape"] != "!":
        name, _, arguments = rest.replace("\t", " ", 1).partition(" ")
        return f"{MAGICS}.run_line({name!r}, {arguments.strip()!r})"
    if match["start"].strip() or rest.startswith("!"):
        return f"{MAGICS}.run_line('sx', {rest.removeprefix('!')!r})"
    return f"{MAGICS}.run_line('system', {rest!r})"


def translated(source: str) -> str:
    cell = CELL_MAGIC.match(source)
    if cell:
        blank_lines = "\n" * cell[1].count("\n")
        body = source[cell.end() :]
        return f"{blank_lines}{MAGICS}.run_cell({cell[2]!r}, {cell[3].strip()!r}, {body!r})"

    # Python's tokenizer asks for one line at a time, and its tokens so far tell whether that line
    # begins a statement. Any other line is inside a string, inside brackets or after a backslash.
    pending = [line + "\n" for line in reversed(source.split("\n"))]
    done: list[str] = []
    begins_statement = True

    def next_line() -> str:
        nonlocal begins_statement
        if not pending:
            return ""
        line = pending.pop()
        if begins_statement and LINE_MAGIC.match(line):
            while line.endswith("\\\n") and pending:
                line += pending.pop()
            pending.extend("\n" * (line.count("\n") - 1))
            line = LINE_MAGIC.sub(lambda match: match["start"] + _call(match) + "\n", line, 1)
        begins_statement = False
        done.append(line)
        return line

    depth = 0
    try:
        for token in tokenize.generate_tokens(next_line):
            if token.type == tokenize.OP:
                depth += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}"))
            elif token.type in (tokenize.NEWLINE, tokenize.NL):
                begins_statement = depth == 0
    except (tokenize.TokenError, SyntaxError):
        pass  # The compiler has a better message.
    return "".join(done + pending[::-1])
