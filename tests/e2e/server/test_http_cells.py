"""Tests cells over HTTP. Each answer is also checked against the OpenAPI file."""

import pytest

from cell_code import DISPLAYED
from harness import sha256

PAGE = "<script>alert(1)</script>"
SHOW = f"{DISPLAYED}\ndisplay(Displayed(png=b'classified'), Displayed(html={PAGE!r}))"


def cell(client, source, channel="c", status=200, says="", key=None, **fields):
    headers = {"Idempotency_Key": key} if key else {}
    body = {"cell": source, "channel": channel, **fields}
    return client.post("/v1/runs", body, status=status, says=says, **headers)


def test_cells_share_their_variables(server):
    first = cell(server, "n = int(open('n').read())\nprint('read')\n[n]", files={"n": "6"})
    assert (first["stdout"], first["cell"]["text"], first["cell"]["kept"]) == (
        "read\n",
        "[6]",
        ["n"],
    )
    assert [item.get("runner", False) for item in first["inputs"]].count(True) == 1
    assert server.sh("true")["cell"] is None
    failed = cell(server, "n *= 7\n{}[n]")
    assert (failed["exit_code"], failed["cell"]["restored"]) == (1, ["n"])
    assert (failed["cell"]["exception"]["name"], failed["cell"]["text"]) == ("KeyError", None)
    assert cell(server, "n")["cell"]["text"] == "42"
    assert cell(server, "n", "fork", **{"from": first["id"]})["cell"]["text"] == "6"
    assert server.read("/v1/runs/c/script") == b"n"
    assert cell(server, "")["exit_code"] == 0


def test_a_cell_in_the_background(server):
    pending = cell(server, "print('out'); 6 * 7", status=202, wait=False)
    assert pending["cell"] is None
    *output, end = server.events(pending["id"])
    assert "".join(event.data["text"] for event in output) == "out\n"
    assert end.data["cell"]["text"] == "42" and end.data == server.finish(pending["id"])


def test_a_repeated_cell_runs_once(server):
    cell(server, "n = 0")
    first = cell(server, "n += 1; n", key="k")
    assert cell(server, "n += 1; n", key="k") == first
    cell(server, "n += 2; n", key="k", status=409)
    assert cell(server, "n")["cell"]["text"] == "1"


def test_cells_in_a_session(server, solo):
    allowed = {"grants": {"sessions": True}}
    solo.set_policy(allowed | {"tokens": {"*": allowed}})
    session = server.post("/v1/sessions", {"channel": "c"})["id"]
    cell(server, "n = 7; numbers = (k for k in range(9)); next(numbers)", session=session)
    step = cell(server, "next(numbers)", session=session, key="k")
    assert (step["session"], step["cell"]["text"]) == (session, "1")
    assert cell(server, "next(numbers)", session=session, key="k") == step
    pending = cell(server, SHOW + "\nnext(numbers)", session=session, status=202, wait=False)
    assert server.finish(pending["id"])["cell"]["text"] == "2"
    assert server.read(f"/v1/runs/{pending['id']}/outputs/0") == b"classified"
    cell(server, "1", session=session, terminal="80x24", status=422, says="terminal")
    server.post("/v1/channels/c/session/stop")
    assert cell(server, "n")["cell"]["text"] == "7"


def test_outputs_are_downloads_that_a_browser_does_not_run(server):
    assert cell(server, SHOW)["cell"]["outputs"] == [
        {"mime": "image/png", "digest": sha256(b"classified"), "size": 10},
        {"mime": "text/html", "digest": sha256(PAGE.encode()), "size": len(PAGE)},
    ]
    page = server.call("GET", "/v1/runs/c/outputs/1")
    assert page.data == PAGE.encode() and sha256(page.data) in page.headers["ETag"]
    assert page.headers["Content-Type"] == "application/octet-stream"
    assert page.headers["Content-Disposition"].startswith("attachment")
    assert server.read("/v1/runs/c/outputs/0", status=206, Range="bytes=0-4") == b"class"
    server.get("/v1/runs/c/outputs/2", status=404, says="it has 2")
    for index in "-1", "x", "result.json":
        server.get(f"/v1/runs/c/outputs/{index}", status=422, says="index")
    server.sh("true")
    server.get("/v1/runs/c/outputs/0", status=404, says="not a cell")


@pytest.mark.parametrize(
    "fields, status, says",
    [
        ({"argv": ["true"]}, 422, "only one"),
        ({"code": "1"}, 422, "only one"),
        ({"prefer_bash": True}, 422, "only one"),
        ({"home": False}, 422, "home"),
        ({"cell": "\0"}, 400, "NUL"),
        ({"cell": ["1"]}, 400, "must be a string"),
    ],
)
def test_a_bad_request_for_a_cell_makes_no_entry(server, fields, status, says):
    for wait in True, False:
        cell(server, "1", status=status, says=says, wait=wait, **fields)
    assert server.every("/v1/runs") == []


def test_outputs_are_read_only_through_an_entry_in_scope(server, solo):
    run = cell(server, SHOW, "theirs")
    solo.call("fork", "theirs", "mine")
    mine = server.client("mine", "--prefix=mine")
    reader = server.client("reader", "--prefix=theirs", "--read-only")
    assert reader.read(f"/v1/runs/{run['id']}/outputs/0") == b"classified"
    cell(reader, "1", "theirs", status=403)

    digest = run["cell"]["outputs"][0]["digest"]
    for ref in "theirs", run["id"], run["entry"], digest, "mine", "mine~1":
        mine.get(f"/v1/runs/{ref}/outputs/0", status=404)
        mine.get(f"/v1/runs/{ref}/excerpt?part=cell-output&path=0", status=404)
    for source in digest, f"{run['id']}:":
        mine.sh("cat /inbox/a", channel="mine", inputs={"a": f"@{source}"}, status=404)
