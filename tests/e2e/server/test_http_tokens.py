"""Tests every route with every kind of token, and all that a token's prefix must hide."""

import contextlib
import json
import re
import time
from urllib.parse import quote

import pytest

from harness import REPO, need_root, need_tools, sha256
from http_server import OPERATIONS, Client, Server, tar_of

TURNED_AWAY = ["none", "basic", "wrong", "half", "expired", "revoked"]
SCOPES = {
    "whole": [],
    "reader": ["--read-only"],
    "above": ["--prefix=team"],
    "exact": ["--prefix=team/a"],
    "scoped-reader": ["--prefix=team", "--read-only"],
    "elsewhere": ["--prefix=other"],
    "part-of-a-name": ["--prefix=tea"],
    "beneath": ["--prefix=team/a/b"],
}
OUTSIDERS = ["elsewhere", "part-of-a-name", "beneath"]


@pytest.fixture(scope="module")
def callers(module_box):
    with contextlib.closing(Server(module_box)) as server:
        server.sh("echo 1 >f; echo out", channel="team/a")
        made = {name: server.client(name, *flags) for name, flags in SCOPES.items()}
        made["expired"] = server.client("expired", "--expires=1s")
        made["revoked"] = server.client("revoked")
        made["revoked"].get("/v1/key")
        module_box.call("token", "revoke", "revoked")
        made["wrong"] = Client(server.url, server.token[:-64] + "0" * 64)
        made["half"] = Client(server.url, server.token[:-32])
        made["none"] = made["basic"] = Client(server.url)
        time.sleep(1)
        yield made


def expected(method, path, kind):
    flags = " ".join(SCOPES.get(kind, []))
    if path == "/healthz":
        return 200
    if kind in TURNED_AWAY:
        return 401
    writes = method != "GET" or path.endswith("{port}")
    if (writes and "read-only" in flags) or (path == "/metrics" and "prefix" in flags):
        return 403
    if (method, path) == ("POST", "/v1/sessions"):
        return 404 if kind in OUTSIDERS else 403  # The policy allows no session.
    if "{channel}/session" in path:
        return 404  # The channel has none. test_http_sessions.py asks about one that has.
    if path.endswith("/script"):
        return 404  # The head has none. test_http_review.py asks about a run that has.
    if path.endswith("{index}"):
        return 404  # The head is no cell. test_http_cells.py asks about one that is.
    if path.endswith("/seal") and kind not in OUTSIDERS:
        return 409  # No outbox has been kept.
    about_the_channel = "{" in path or (method, path) == ("POST", "/v1/runs")
    return 404 if about_the_channel and kind in OUTSIDERS else 200


def test_the_document_lists_just_the_routes_that_are_served(callers):
    source = (REPO / "broker/http/routes.c").read_text()
    assert set(re.findall(r'\{"([A-Z]+)", "(/(?!worker/)[^"]*)"', source)) == set(OPERATIONS)
    assert callers["reader"].read("/v1/openapi.yaml") == (REPO / "schema/openapi.yaml").read_bytes()


@pytest.mark.parametrize("kind", [*TURNED_AWAY, *SCOPES])
def test_every_route_with_every_kind_of_token(callers, module_box, kind):
    bodies = {
        "run": {"argv": ["true"], "channel": "team/a"},
        "fork": {"from": "team/a"},
        "reset": {"to": "team/a"},
        "merge": {"from": "team/a"},
        "drop": {},
        "rename": {"to": f"team/a/{kind}-renamed"},
        "putFile": b"1\n",
        "putTar": tar_of({"g": b""}),
        "upload": tar_of({"g": b""}),
    }
    bodies_that_make_no_entry = {"startSession": {"channel": "team/a"}, "sendInput": {}}
    headers = {"Authorization": "Basic YTpi"} if kind == "basic" else {}
    own_channels = {name: f"team/a/{kind}-{name}" for name in ("fork", "drop", "rename")}
    for name in "drop", "rename":
        module_box.call("fork", "team/a", own_channels[name])
    entries = len(module_box.json("log"))
    for (method, path), operation in OPERATIONS.items():
        name, status = operation["operationId"], expected(method, path, kind)
        channel = quote(own_channels.get(name, "team/a"), safe="")
        target = path.format(ref="team%2Fa", channel=channel, path="f", port=8000, index=0)
        body = (bodies | bodies_that_make_no_entry).get(name)
        answer = callers[kind].call(method, target, body, None, **headers)
        assert answer.status == status, (method, path, answer.data)
        if method == "GET":
            callers[kind].call("HEAD", target, status=status, **headers)
        if kind in OUTSIDERS and status == 200:
            assert b'"team/a"' not in answer.data
        if status == 200 and name in bodies:
            entries += 2 if name == "rename" else 1
    assert len(module_box.json("log")) == entries


def test_a_token_is_printed_once_and_stored_as_a_hash(solo):
    text = solo.text("token", "create", "ci", "--prefix=team/", "--read-only", "--expires=30d")
    assert re.fullmatch(r"outseal_ci_[0-9a-f]{64}\n", text)
    secret = text.strip()[-64:]
    files = b"".join(path.read_bytes() for path in solo.store.iterdir() if path.is_file())
    assert secret.encode() not in files and bytes.fromhex(secret) not in files
    (row,) = solo.json("token", "ls")
    assert (row["name"], row["prefix"], row["read_only"]) == ("ci", "team", True)
    assert not row["expired"] and secret not in json.dumps(row) + solo.text("token", "ls")
    solo.refused("token", "create", "ci", code=2, says="ci")
    assert secret not in solo.refused("token", "revoke", text.strip(), code=2, says="no token")
    solo.call("token", "revoke", "ci")
    assert solo.json("token", "ls") == []


@pytest.mark.parametrize(
    "words, says",
    [
        (["a/b"], "cannot name a token"),
        (["*"], "cannot name a token"),
        (["mcp"], "choose another"),
        (["a", "--prefix="], "--prefix"),
        (["a", "--prefix=a*"], "--prefix"),
        (["a", "--expires=30"], "30d"),
        (["a", "--expires=2020-01-01"], "past"),
    ],
)
def test_a_bad_token_is_not_made(solo, words, says):
    solo.refused("token", "create", *words, code=2, says=says)
    assert solo.json("token", "ls") == []


@pytest.mark.parametrize(
    "edit",
    [
        "statement = CAST(replace(statement, 'zz', 'aa') AS BLOB)",
        "(statement, signature) = (SELECT statement, signature FROM tokens WHERE name = 'all')",
        "signature = zeroblob(64)",
    ],
)
def test_an_edited_row_widens_no_token(server, solo, edit):
    narrow = server.client("narrow", "--prefix=zz")
    solo.sql(f"UPDATE tokens SET {edit} WHERE name = 'narrow'")
    answer = narrow.call("POST", "/v1/runs", {"argv": ["true"], "channel": "aa"}, None)
    assert answer.status in (401, 500) and solo.json("log") == []
    solo.call("token", "revoke", "narrow")


def test_tokens_outlast_a_rotation(server, solo):
    solo.call("key", "rotate")
    assert server.sh("true")["exit_code"] == 0


def test_hidden_and_absent_give_the_same_answer(server):
    mine = server.client("mine", "--prefix=mine")
    own = mine.sh("true", channel="mine")["id"]
    hidden = server.sh("echo classified >f", channel="theirs")["id"]
    absent = "run_" + "0" * 24

    def answers(ref):
        run_requests = [
            {"from": ref},
            {"expect": ref, "channel": "mine"},
            {"inputs": {"i": f"@{ref}"}},
        ]
        calls = [
            ("POST", "/v1/runs", {"argv": ["true"], **run_request}) for run_request in run_requests
        ]
        names = {"ref": ref, "path": "f", "index": 0}
        calls += [
            (method, path.format(**names), {} if path.endswith("/input") else None)
            for method, path in OPERATIONS
            if "{ref}" in path
        ]
        calls += [
            ("POST", "/v1/channels/mine%2Fnew/fork", {"from": ref}),
            ("POST", "/v1/channels/mine/reset", {"to": ref}),
            ("GET", f"/v1/runs/{own}/changes?since={ref}", None),
            ("GET", f"/v1/runs/{own}/excerpt?part=changes&since={ref}", None),
            ("GET", f"/v1/grants?of={ref}", None),
        ]
        return [mine.call(*call, 404).data.replace(ref.encode(), b"REF") for call in calls]

    for seen, unseen in [(hidden, absent), (hidden[4:12], "00000000"), ("theirs", "nobody")]:
        assert answers(seen) == answers(unseen)


def test_a_broken_policy_is_not_quoted_to_a_scoped_token(server, solo):
    solo.set_policy({"tokens": {"neighbour": {"grant": {}}}})
    server.sh("true", status=503, says="neighbour")
    problem = server.client("mine", "--prefix=c").sh("true", status=503, says="server's log")
    assert "neighbour" not in problem["detail"] and str(solo.home) not in problem["detail"]


def test_no_content_and_no_hidden_entry_is_given_by_digest(server):
    mine = server.client("mine", "--prefix=mine")
    run = server.sh("echo classified >f", channel="theirs")
    for digest in (sha256(b"classified\n"), run["state"], run["entry"]):
        for caller in [mine] if digest == run["entry"] else [mine, server]:
            caller.get(f"/v1/runs/{digest}", status=404)
            caller.get(f"/v1/runs/{digest[7:]}", status=404)
            run_request = {"argv": ["true"], "inputs": {"i": f"@{digest}"}}
            assert caller.call("POST", "/v1/runs", run_request, None).status in (404, 422)


def test_listings_keys_and_runs_on_no_channel_are_scoped(server):
    first, second = (server.client(name, f"--prefix=t/{name}") for name in ("a", "ab"))
    above = server.client("above", "--prefix=t")
    runs = [caller.sh("true", channel=None, key="k")["id"] for caller in (first, second, server)]
    upload = first.post("/v1/uploads", tar_of({"a": b""}))["id"]
    live = second.start("echo started; sleep 60", channel="t/ab")
    assert len(set(runs)) == 3
    assert [entry["id"] for entry in first.every("/v1/runs?limit=1")] == [upload, runs[0]]
    assert {entry["id"] for entry in above.every("/v1/runs")} == {upload, *runs[:2]}
    assert first.every("/v1/queue") == [] and len(above.every("/v1/queue")) == 1
    for method, action in [("GET", ""), ("GET", "/events"), ("POST", "/cancel")]:
        first.call(method, f"/v1/runs/{live}{action}", status=404)
    assert second.post(f"/v1/runs/{live}/cancel")["status"] == "cancelled"
    assert first.every("/v1/channels") == []
    assert [channel["name"] for channel in above.every("/v1/channels")] == ["t/ab"]


def test_an_ancestor_out_of_scope_shows_as_a_digest(server, solo):
    solo.sh(
        "echo classified-output; echo classified-content >classified-name", channel="classified"
    )
    parent = solo.sh("rm class*; echo shared >f # classified-command", channel="classified")
    solo.call("fork", "classified", "mine")
    mine = server.client("mine", "--prefix=mine")
    assert mine.get("/v1/runs/mine")["parent"] == parent["entry"]
    assert mine.sh("cat f", channel="mine")["stdout"] == "shared\n"
    verdict = mine.get("/v1/runs/mine/verification")
    assert verdict["ok"] and verdict["entries"] == 4
    mine.get("/v1/runs/mine/bundle", status=403)
    mine.get("/v1/runs/mine~2", status=404)
    paths = [path for method, path in OPERATIONS if method == "GET"]
    paths += [f"/v1/runs/{{ref}}/excerpt?part={part}" for part in ("summary", "tree", "changes")]
    paths += ["/v1/runs/{ref}/verification?require=hermetic"]
    for path in paths:
        for ref in ("mine", "mine~1"):
            target = path.format(ref=ref, channel="mine", path="f", port=1, index=0)
            data = mine.read(target, status=None)
            assert b"classified" not in data and parent["id"].encode() not in data, path


def test_what_was_imported_is_in_no_scope(server, solo):
    solo.call("run", "--store=other", "-c", "mine", "true")
    solo.call("export", "--store=other", "mine", "b.tar")
    (solo.home / "other.pem").write_bytes(solo.out("key", "show", "--store=other"))
    solo.call("key", "trust", "other.pem")
    foreign = solo.json("import", "b.tar")["parent"]
    assert server.get(f"/v1/runs/{foreign}")["imported"]
    server.client("mine", "--prefix=mine").get(f"/v1/runs/{foreign}", status=404)


def test_a_socket_needs_no_token_only_from_its_owner(serve, solo):
    need_root()
    need_tools("curl")
    path = solo.home / "api.sock"
    server = serve(listen=f"unix:{path}")
    assert path.stat().st_mode & 0o777 == 0o600
    assert Client(server.url).sh("true")["caller"] == "socket"
    Client(server.url).sh("true", grants={"mounts": ["/usr/share"]}, status=403)
    Client(server.url, "wrong").get("/v1/key", status=401)
    solo.home.chmod(0o711)
    path.chmod(0o666)
    curl = "setpriv --reuid=64123 curl -s -o /dev/null -w '%{http_code}' --unix-socket api.sock"
    assert solo.host(f"{curl} localhost/v1/key") == "401"
    assert solo.host(f"{curl} -H 'Authorization: bearer {server.token}' localhost/v1/key") == "200"
