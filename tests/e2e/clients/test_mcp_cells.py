"""Tests the MCP tool run_cell."""

import base64
import contextlib
import json

import pytest

from harness import Box
from mcp_client import McpClient, kinds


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
