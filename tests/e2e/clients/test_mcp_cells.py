"""Tests the MCP tool run_cell."""

import base64
import contextlib
import json

import pytest

from harness import Box
from mcp_client import McpClient, kinds
from notebooks import need_modules


@pytest.mark.parametrize("flags", [[], ["--session"]])
def test_cells_keep_variables_and_say_little(solo: Box, flags: list[str]) -> None:
    with contextlib.closing(McpClient(solo, "-c", "c", *flags)) as model:
        first = model.use(
            "run_cell", code="kept_name = 20; handle = open('/dev/null'); print('hi')"
        )
        assert first["stdout"] == "hi\n" and "value" not in first
        assert "kept_name" not in json.dumps(first)
        assert ("handle (an open file)" in first.get("note", "")) == (not flags)
        assert model.use("run_cell", code="kept_name += 1; kept_name * 2")["value"] == "42"
        assert model.use("history")["steps"][0]["what"] == "kept_name += 1; kept_name * 2"
        assert model.use("run_cell", code="print(kept_name)")["stdout"] == "21\n"
        model.use("rollback")
        assert model.use("run_cell", code="kept_name")["value"] == "20"

        failed = model.call("run_cell", fails=True, code="{}[str(6 * 7)]")
        assert failed["content"][0]["text"].count("KeyError: '42'") == 1
        assert "<cell 3>" in failed["structuredContent"]["stderr"]
        killed = model.use("run_cell", fails=True, code="kept_name = 0\nwhile 1: pass", timeout=1)
        assert "as they were" in killed["note"]
        long = model.use("run_cell", code="'a' + 'x' * 50000 + 'z'")["value"]
        assert long.startswith("'ax") and long.endswith("xz'") and len(long) < 9000


NAMESPACE = """
import dataclasses, numpy, pandas, random, sys
random.seed(1)
rng = numpy.random.default_rng(1)
frame = pandas.DataFrame({"n": range(3000), "word": [f"w{n % 7}" for n in range(3000)]})
frame["half"] = frame.n / 2
words = set(frame.word)
@dataclasses.dataclass
class Point:
    pair: tuple
def greet(): return "hello there"
rows = [Point((n, words)) for n in range(3)]
x = 1
"""


@pytest.mark.parametrize("flags", [[], ["--session"]])
def test_a_cell_that_only_looks_is_no_step(solo: Box, flags: list[str]) -> None:
    need_modules("pandas")
    looks = [
        "print(frame.describe(), rng, words, greet())\nframe.head()",
        "!true\ngreet(), rows[0], rows[1].pair, frame['word'], len(rows)",
    ]
    with contextlib.closing(McpClient(solo, "-c", "c", *flags)) as model:
        for code in NAMESPACE, "x = 2", *looks:
            model.use("run_cell", code=code)
        model.use("run_cell", fails=True, code="rows[9]")
        model.use("rollback")
        assert model.use("run_cell", code="x")["value"] == "1"


@pytest.mark.parametrize("flags", [[], ["--session"]])
def test_a_cell_that_changes_something_without_assigning_is_a_step(
    solo: Box, flags: list[str]
) -> None:
    changes = [
        "rows.append(1)",
        "random.random()",
        "held.__setitem__(0, copy)",
        "os.chdir('/tmp')",
        "del copy",
    ]
    with contextlib.closing(McpClient(solo, "-c", "c", *flags)) as model:
        model.use("run_cell", code="import os, random; rows, copy = [], [2]; held = [[2]]")
        for code in changes:
            model.use("run_cell", code=code)
        model.use("rollback", step=f"~{len(changes)}")
        assert model.use("run_cell", code="rows")["value"] == "[]"


def test_a_cell_shows_pictures_and_links_to_other_outputs(solo: Box) -> None:
    model = McpClient(solo)
    code = """
import io, PIL.Image
class Picture:
    def _repr_png_(self):
        PIL.Image.new('RGB', (2, 2)).save(data := io.BytesIO(), 'png')
        return data.getvalue()
class Table:
    def _repr_html_(self): return '<b>1</b>'
display(Table())
for _ in range(6): display(Picture())
"""
    result = model.call("run_cell", code=code)
    assert kinds(result) == ["text", *["image"] * 4, *["resource_link"] * 7]
    assert "2 more pictures" in result["content"][0]["text"] and not result.get("structuredContent")
    table, picture = (
        model.ask("resources/read", {"uri": link["uri"]})["contents"][0]
        for link in result["content"][5:7]
    )
    assert (table["mimeType"], table["text"]) == ("text/html", "<b>1</b>")
    assert picture["blob"] == result["content"][1]["data"]
    assert base64.b64decode(picture["blob"]).startswith(b"\x89PNG")
    assert "error" in model.exchange("resources/read", {"uri": f"{table['uri']}99"})
