"""Tests the routes for labels, patches, merges, drops, renames and other processes' live runs."""

from urllib.parse import urlencode

import pytest

from http_server import read_events, tar_of


def ids(entries):
    return [entry["id"] for entry in entries]


def put(caller, channel, text, query="", **options):
    return caller.call("PUT", f"/v1/channels/{channel}/files/f{query}", text, **options).json


def edit(caller, channel, action, body=None, **options):
    return caller.post(f"/v1/channels/{channel}/{action}", body, **options)


def test_labels_and_filters_across_pages_and_a_rename(server):
    first = put(server, "old", b"", "?label=k%3Da%3Db&label=n%3D")
    runs = [server.sh(f"exit {n}", channel="old", labels={"k": "a=b"}) for n in (0, 1)]
    elsewhere = server.sh("true", channel="other", labels={"k": "a=b"})
    renamed = edit(server, "old", "rename", {"to": "new"})
    put(server, "old", b"", "?label=k%3Da%3Db")
    last = server.sh("python3 /inbox/m.py", channel="new", code={"name": "m.py", "text": "#hay"})
    assert first["labels"] == {"k": "a=b", "n": ""} and last["labels"] == {}

    def listed(**query):
        return ids(server.every(f"/v1/channels/new/history?limit=1&{urlencode(query, True)}"))

    assert listed() == ids([last, renamed, runs[1], runs[0], first])
    assert listed(label="k=a=b") == ids([runs[1], runs[0], first])
    assert listed(label=["k=a=b", "n="]) == listed(kind="put") == [first["id"]]
    assert listed(status="unsuccessful") == listed(grep="exit 1") == [runs[1]["id"]]
    assert listed(grep="#hay", since="1h") == [last["id"]] and listed(since="2999-01-01") == []
    found = server.every("/v1/runs?limit=1&kind=run&status=success&label=k%3Da%3Db")
    assert ids(found) == ids([elsewhere, runs[0]])
    assert server.client("t", "--prefix=other").every("/v1/runs?kind=run")[-1] == found[0]

    for query, status in [("label=k", 400), ("status=x", 400), ("since=x", 422), ("grep=", 422)]:
        server.get(f"/v1/runs?{query}", status=status)
    put(server, "new", b"", "?label=k%3D1&label=k%3D2", status=422, says="twice")
    server.sh("true", labels={"a b": ""}, wait=False, status=422, says="not a label")
    server.sh("true", labels={"k": 1}, status=400)


def test_a_tar_replaces_a_folder(server):
    def send(query, *names, **options):
        tar = tar_of({name: b"*.o\n" for name in names})
        entry = server.post(f"/v1/channels/c/files?to=top&{query}", tar, **options)
        return [item["path"] for item in entry.get("changes", []) if item["change"] == "deleted"]

    send("", ".gitignore", "a/1", "a/2", "a/3.o", "a/4.log", "b/1", "b/2")
    assert send("delete=true&within=a&exclude=*.log", "a/1") == ["top/a/2"]
    assert send("delete=true&within=a&all=true", "a/1") == ["top/a/3.o", "top/a/4.log"]
    assert send("delete=true", "b/1") == ["top/.gitignore", "top/a/1", "top/b/2"]
    send("exclude=a", "a", status=422, says="delete=true")
    assert send("delete=true&within=..&within=b", "a/1") == []
    server.post("/v1/channels/c/files?to=../up", tar_of({"a/1": b""}), status=422)


def test_patches_and_scripts(server, solo):
    base = server.sh("mkdir d; echo 1 >d/f; echo '*.o' >.gitignore")["id"]
    server.sh("echo 2 >d/f; echo x >d/a.o; mkdir .git; echo x >.git/config")
    script = {"name": "s", "text": "echo top >g\n"}
    run = server.post("/v1/runs", {"argv": ["sh", "/inbox/s"], "code": script, "channel": "c"})
    assert server.read("/v1/runs/c/patch") == solo.out("diff", "--patch", "c~1", "c")
    patch = server.read(f"/v1/runs/{run['entry']}/patch?since={base}&path=d&all=true")
    assert patch == solo.out("diff", "--patch", "--all", base, "c:d") and b"b/a.o" in patch
    assert server.get(f"/v1/runs/c/patch/left-out?since={base}") == {
        "items": [{"path": ".git", "reason": "git"}, {"path": "d/a.o", "reason": "ignored"}],
        "count": 2,
    }
    server.get("/v1/runs/c/patch?path=absent", status=404)
    server.get("/v1/runs/c/patch?path=g", status=422, says="not a folder")

    assert server.read("/v1/runs/c/script") == b"echo top >g\n"
    assert server.read("/v1/runs/c/script", status=206, Range="bytes=5-7") == b"top"
    server.get("/v1/runs/c~1/script", status=404, says="no script")


def test_each_edit_is_made_once_for_its_key(server):
    put(server, "c", b"1\n")
    for name in ("good", "bad"):
        edit(server, name, "fork", {"from": "c"})
    good = put(server, "good", b"good\n")
    put(server, "bad", b"bad\n")

    def twice(channel, action, body):
        entry = edit(server, channel, action, body, Idempotency_Key=action)
        assert edit(server, channel, action, body, Idempotency_Key=action) == entry
        edit(server, "other", action, body, Idempotency_Key=action, status=409)
        return entry

    merge = twice("c", "merge", {"from": "good"})
    assert merge["merged"] == good["id"]
    problem = edit(server, "c", "merge", {"from": "bad"}, status=409, Idempotency_Key="drop")
    assert [item["path"] for item in problem["conflicts"]] == ["f"]
    assert twice("c", "rename", {"to": "d"})["previous"] == merge["id"]
    drop = twice("bad", "drop", None)
    again = put(server, "bad", b"")
    assert edit(server, "bad", "drop", Idempotency_Key="drop") == drop
    assert ids(server.every("/v1/channels/bad/history")) == [again["id"]]
    assert [row["name"] for row in server.every("/v1/channels")] == ["bad", "d", "good"]
    assert [row.get("renamed_to") for row in server.every("/v1/runs?kind=drop")] == [None, "d"]

    edit(server, "d", "merge", {"from": "bad"}, status=409, says="no common ancestor")
    edit(server, "d", "rename", {"to": "good"}, status=409)
    edit(server, "c", "drop", {}, status=404)
    edit(server, "d", "drop", {"to": "e"}, status=400)
    edit(server, "d", "rename", {"to": "../e"}, status=400)
    server.get("/v1/channels/c/history", status=404)


def test_a_token_stays_within_its_scope(server):
    mine, reader = server.client("m", "--prefix=mine"), server.client("r", "--read-only")
    put(server, "theirs", b"shared\n")
    edit(server, "mine", "fork", {"from": "theirs"})
    hidden = server.sh("echo classified >g; rm g # classified", channel="theirs")
    for action, body in [("merge", {"from": "mine"}), ("drop", {}), ("rename", {"to": "mine/b"})]:
        edit(reader, "mine", action, body, status=403)
        edit(mine, "theirs", action, body, status=404)
    edit(mine, "mine", "rename", {"to": "out"}, status=404)
    for ref in ("theirs", hidden["id"], hidden["entry"]):
        edit(mine, "mine", "merge", {"from": ref}, status=404)
        for read in ("patch?", "patch/left-out?", "excerpt?part=patch&"):
            mine.get(f"/v1/runs/mine/{read}since={ref}", status=404)
    mine.get("/v1/runs/mine/patch", status=404, says="scope")

    edit(server, "mine", "merge", {"from": "theirs"})
    assert mine.get("/v1/runs/mine")["merged"] == hidden["entry"]
    mine.get("/v1/runs/mine/bundle", status=403)
    renamed = edit(server, "theirs", "rename", {"to": "mine/b"})
    assert ids(mine.every("/v1/channels/mine%2Fb/history?limit=1")) == [renamed["id"]]
    assert mine.every("/v1/runs?grep=classified") == []
    mine.get("/v1/runs/mine%2Fb~1", status=404)
    for ref in ("mine", "mine%2Fb"):
        for read in ("", "/report", "/patch", "/verification?history=true&require=hermetic"):
            data = mine.read(f"/v1/runs/{ref}{read}", status=None)
            assert b"classified" not in data and hidden["id"].encode() not in data, (ref, read)


def test_verification_of_a_history(server):
    first = server.sh("true")["id"]
    server.sh("false")
    edit(server, "c", "reset", {"to": first})
    verdict = server.get("/v1/runs/c/verification?history=true")
    assert verdict["history"] == {"entries": 3, "outside_lineage": 1}
    assert server.get("/v1/runs/c/verification?require=all-success")["ok"]
    assert not server.get("/v1/runs/c/verification?require=all-success&history=true")["ok"]
    server.get(f"/v1/runs/{first}/verification?history=true", status=422, says="channel")


@pytest.mark.parametrize("starter", ["command line", "another server", "this server"])
def test_a_live_run_of_any_process(server, serve, solo, starter):
    script = "echo begun; sleep 60"
    if starter == "command line":
        solo.start_sh(script, "--label=k=v")
    else:
        (server if starter == "this server" else serve()).start(script, labels={"k": "v"})
    (row,) = server.every("/v1/queue?argv=true")
    assert (row["status"], row["labels"], row["argv"][-1]) == ("running", {"k": "v"}, script)
    assert row["started"] and "argv" not in server.every("/v1/queue")[0]
    run = f"/v1/runs/{row['id']}"
    assert server.get(run) == row
    assert (server.read(f"{run}/stdout"), server.read(f"{run}/stderr")) == (b"begun\n", b"")
    edit(server, "c", "drop", status=409, says=row["id"])

    outsider = server.client("outsider", "--prefix=other")
    assert outsider.every("/v1/queue?argv=true") == []
    for read in ("", "?wait=true", "/events", "/stdout"):
        outsider.get(run + read, status=404)
    outsider.post(f"{run}/cancel", status=404)
    server.client("reader", "--read-only").post(f"{run}/cancel", status=403)

    with server.open("GET", f"{run}/events") as response:
        events = read_events(response)
        assert next(events).data == {"text": "begun\n"}
        assert server.post(f"{run}/cancel")["status"] == "cancelled"
        assert [(event.kind, event.data["id"]) for event in events] == [("end", row["id"])]
    assert server.every("/v1/queue") == []
