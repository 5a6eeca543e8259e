"""Tests the MCP server without an SDK. extended/test_mcp_sdks.py uses the official clients."""

import contextlib
import hashlib
import json
import os
import re

import pytest

from harness import DEADLINE, MIB, REPO, processes_with, unique_seconds, wait_for
from mcp_client import MODERN, McpClient, cancel_a_run, do_a_job, leave_in_the_middle


@pytest.fixture
def connect(solo):
    with contextlib.ExitStack() as cleanup:
        yield lambda *flags, **options: cleanup.enter_context(
            contextlib.closing(McpClient(solo, *flags, **options))
        )


@pytest.fixture
def model(connect):
    return connect()


def test_a_job_a_cancellation_and_a_sudden_end(box):
    session = McpClient(box)
    for part in (do_a_job, cancel_a_run, leave_in_the_middle):
        part(session, box)


def test_the_manuals_configuration_starts_it(solo):
    page = (REPO / "docs/how-to/give-a-model-tools.md").read_text()
    line = re.search(r'^\{"mcpServers.*', page, re.M)[0]
    server = json.loads(line)["mcpServers"]["outseal"]
    request = b'{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n'
    answer = json.loads(solo.call(*server["args"], feed=request).stdout)
    assert server["command"] == "outseal" and answer["result"]["tools"]


def test_each_version_gets_what_it_knows(connect):
    modern, old = connect(), connect(version="2025-03-26")
    found = modern.ask("server/discover", {})
    assert MODERN in found["supportedVersions"] and found["resultType"] == "complete"
    assert {"ttlMs", "cacheScope"} < modern.ask("tools/list", {}).keys()
    assert old.greeting["protocolVersion"] == "2025-03-26"
    result = old.call("run_command", command="touch f")
    assert "resultType" not in result and [item["type"] for item in result["content"]] == ["text"]
    assert connect(version="1999-01-01").greeting["protocolVersion"] == "2025-11-25"
    future = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}
    error = modern.exchange("tools/list", future)["error"]
    assert error["code"] == -32022 and MODERN in error["data"]["supported"]


@pytest.mark.parametrize(
    "language, code",
    [
        ("Python", "print(open('f').read() + '!')"),
        ("bash", 'a=("$(<f)"); echo "${a[0]}!"'),
        ("js", "console.log(require('fs').readFileSync('f') + '!')"),
    ],
)
def test_languages(model, language, code):
    model.use("write_file", path="/outbox/f", content="aOk=", base64=False)
    assert model.use("run_code", code=code, language=language, channel=None)["stdout"] == "aOk=!\n"


def test_all_that_the_model_sees_is_bounded(model):
    script = """
import sys
print('start' + 'x' * 5000000 + 'end'); sys.stderr.write('\\1' * 5000000)
for n in range(3000): open(f'{n:0200}.png', 'wb').write(b'\\x89PNG\\r\\n\\x1a\\n')
open('big', 'w').write('é' * 10001)
"""
    results = [model.call("run_code", code=script)]
    run = results[0]["structuredContent"]
    assert run["stdout"].startswith("start") and run["stdout"].endswith("end\n")
    assert len(run["changes"]) + run["more_changes"] == 3001
    results += [
        model.call("list_files"),
        model.call("history"),
        model.call("read_file", path="big"),
    ]
    assert all(len(result["content"][0]["text"].encode()) < 24 * 1024 for result in results)
    assert len(results[0]["content"]) <= 21
    first = results[-1]["structuredContent"]
    rest = model.use("read_file", path="big", offset=first["next_offset"])
    assert first["text"] + rest["text"] == "é" * 10001 and "next_offset" not in rest
    assert model.use("list_files", offset=3000)["files"][0]["name"] == "big"


def test_a_file_that_is_not_text_is_a_link(model):
    model.use("write_file", path="a.png", content="AAEC", base64=True)
    _, link = model.call("read_file", path="a.png")["content"]
    assert model.ask("resources/read", {"uri": link["uri"]})["contents"][0]["blob"] == "AAEC"
    assert [item["uri"] for item in model.ask("resources/list", {})["resources"]] == [link["uri"]]


def test_a_path_in_home_is_never_taken_for_one_in_the_outbox(model):
    model.use("run_command", command="echo home >~/f; echo outbox >f")
    for home in "~", "/home/sandbox":
        assert model.use("read_file", path=f"{home}/f")["text"] == "home\n"
        assert model.use("list_files", path=home)["files"] == [
            {"name": "f", "type": "file", "size": 5}
        ]
        model.refused("write_file", "run_command", path=f"{home}/g", content="")
    assert [file["size"] for file in model.use("list_files")["files"]] == [7]


def test_a_new_channel_reads_as_empty(model):
    assert model.use("list_files")["files"] == model.use("history")["steps"] == []
    assert model.ask("resources/list", {})["resources"] == []
    model.refused("read_file", "no files", path="f")


def test_the_model_cannot_widen_what_the_operator_set(connect, solo):
    (solo.home / "data").mkdir()
    solo.env["KEY"] = "a-long-secret"
    model = connect("--timeout=1s", "--mount", solo.home / "data")
    tool = model.ask("tools/list", {})["tools"][0]
    assert "1 s" in tool["description"] and "grants" not in tool["inputSchema"]["properties"]
    late = model.use("run_command", fails=True, command=f"ls {solo.home}/data && sleep 9")
    assert late["status"] == "timeout" and "1 s" in late["note"]
    model.refused("run_command", "timeout", command="true", timeout=2)
    model.refused("run_command", "no key 'memory'", command="true", memory="9G")
    for grants in ({"hosts": ["files.test"]}, {"mounts": ["/usr/share"]}, {"secrets": ["KEY"]}):
        model.refused("run_command", "policy", command="true", grants=grants)
    assert len(solo.json("log")) == 1


def test_the_usual_limits_are_the_most_unless_the_operator_says(model):
    model.refused("run_command", "timeout", command="true", timeout=61)


def test_policy_can_offer_grants(connect, solo):
    solo.env["KEY"] = "a-long-secret"
    grants = {"secrets": ["KEY"]}
    solo.set_policy({"grants": grants, "tokens": {"mcp": {"grants": grants}}})
    model = connect()
    schema = model.ask("tools/list", {})["tools"][0]["inputSchema"]
    assert "KEY" in schema["properties"]["grants"]["description"]
    assert model.use("run_command", command="echo $KEY", grants=grants)["stdout"] == "***\n"
    assert model.use("run_command", command="echo $KEY")["stdout"] == "\n"


def test_the_model_sees_only_its_own_channels(connect, solo):
    theirs = solo.sh("echo classified >f", channel="theirs")["id"]
    model = connect("-c", "mine")
    for step in (theirs, "theirs"):
        model.refused("read_file", "no channel or id", path="f", step=step)
        model.refused("fork", "no channel or id", new_channel="x", step=step)
        assert "error" in model.exchange("resources/read", {"uri": f"outseal://{step}/files/f"})
    model.refused("list_files", "not a channel name", channel="../theirs")
    assert model.use("run_command", command="ls", channel="theirs")["stdout"] == ""
    assert model.use("history")["channels"] == ["mine/theirs"]


@pytest.mark.parametrize("version", [MODERN, "2025-11-25"])
def test_each_client_has_its_own_channel_for_each_folder(connect, solo, version):
    solo.host("mkdir -p one/app two/app; ln -s one/app link")
    solo.sh("echo older >notes", channel="mcp")
    first = connect(name="editor", folder="one/app", version=version)
    first.use("write_file", path="notes", content="private")
    digest = hashlib.sha256(os.fsencode((solo.home / "one/app").resolve())).hexdigest()
    assert first.channel == f"mcp-editor/app-{digest[:12]}"

    for name, folder in [("chat", "one/app"), ("editor", "two/app"), (None, "one/app")]:
        other = connect(name=name, folder=folder, version=version)
        assert other.use("run_command", command="ls; rm -f notes")["stdout"] == ""
        other.refused("read_file", "no channel or id", path="notes", step=first.channel)
        assert other.use("history")["channels"] == [other.channel]

    again = connect(name="editor", folder="link", version=version)
    assert again.use("read_file", path="notes")["text"] == "private"
    shared = connect("-c", "mcp", name="editor", version=version)
    assert shared.use("read_file", path="notes")["text"] == "older\n"
    assert shared.use("history")["channels"] == ["mcp"]


def test_any_name_of_a_client_or_a_folder_gives_a_channel_of_its_own(connect, solo):
    names = ["a b", "a-b", "a/b", "../a", "日本", "中国", "x" * 500, "x" * 501, ""]
    folders = ["/", ".hidden", "my café", "日本", os.fsdecode(b"\xff"), "y" * 255]
    for folder in folders:
        (solo.home / folder).mkdir(exist_ok=True)
    models = [connect(name=name) for name in names]
    models += [connect(name="x" * 500, folder=folder) for folder in folders]
    channels = {model.use("write_file", path="f", content="")["channel"] for model in models}
    assert len(channels) == len(models)
    assert all(re.fullmatch(r"mcp-[^/]+/[^/]+-[0-9a-f]{12}", channel) for channel in channels)
    assert len(models[-1].use("fork", new_channel="n" * 37)["channel"]) == 128


def test_a_request_that_names_no_client_stays_with_the_last_name(connect):
    model = connect(name="editor")
    named = model.channel
    del model.meta["_meta"]["io.modelcontextprotocol/clientInfo"]
    assert named.startswith("mcp-editor/") and model.channel == named


def test_calls_keep_their_order_and_a_ping_waits_for_none(model, solo):
    ahead = solo.start_sh("echo started; sleep 60", channel=model.channel)
    for n in range(5):
        model.start(f"echo {n} >>order")
    model.ask("ping", {})  # which checks that its answer is the next
    ahead.terminate()
    assert [model.receive()["id"] for _ in range(5)] == list(range(1, 6))
    assert model.use("read_file", path="order")["text"].split() == list("01234")


BAD_LINES = [
    (b"{", -32700, "malformed"),
    (b"\xff", -32700, "malformed"),
    (b"[" * 100_000, -32700, "nested"),
    (b'"' + b"x" * 9 * MIB + b'"', -32600, "8 MiB"),
    (b"[]", -32600, "one object"),
    (b'{"jsonrpc": "2.0", "id": {}, "method": "ping"}', -32600, "string or a number"),
    (b'{"jsonrpc": "2.0", "id": 1, "method": "nope"}', -32601, "nope"),
    (b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": []}', -32602, "object"),
    (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"rm"}}', -32602, "'rm'"),
]


def test_a_bad_line_gets_its_cause_and_the_server_goes_on(model):
    for line, code, says in BAD_LINES:
        model.write(line + b"\r\n\n")
        error = model.receive()["error"]
        assert error["code"] == code and says in error["message"]
    model.send(method="notifications/unknown")
    model.send(method="notifications/cancelled", params={"requestId": 99})
    assert model.use("run_command", command="echo hi")["stdout"] == "hi\n"


@pytest.mark.parametrize(
    "params",
    ["1" * 30, r'"\ud83d"', '{"id": 1, "id": 2}', '"' + r"\\\",\"id\":3}" * MIB + '"'],
    ids=["large number", "half a character", "duplicate", "too long"],
)
def test_a_line_that_cannot_be_read_is_answered_by_its_id(model, params):
    for line in (f' {{"id": "x", "params": {params}}}', f'{{"params": {params}, "id" : "x" }}'):
        model.write(line.encode() + b"\n")
        assert model.receive()["id"] == "x"
    model.write(f'{{"params": {params}}}\n'.encode())
    assert "id" not in model.receive()


def test_a_call_on_a_fork_waits_for_the_fork(model):
    model.start("sleep .5; echo 1 >f")
    for name, arguments in [
        ("fork", {"new_channel": "a"}),
        ("fork", {"new_channel": "b", "channel": "a"}),
        ("run_command", {"command": "cat f", "channel": "b"}),
    ]:
        model.begin("tools/call", {"name": name, "arguments": arguments})
    assert [model.receive()["result"] for _ in range(4)][-1]["structuredContent"]["stdout"] == "1\n"


def test_what_models_take_for_granted(connect):
    model = connect("--gateway=my-api=https://files.test/")
    assert "$OUTSEAL_GATEWAY_MY_API" in model.ask("tools/list", {})["tools"][0]["description"]
    model = connect()
    assert "note" not in model.use("write_file", path="t", content="echo 1", executable=True)
    model.use("write_file", path="t", content="#!/bin/sh\necho 2", channel="main")
    assert model.use("run_command", command="./t")["stdout"] == "2\n"
    assert "new" in model.use("run_command", command="true", channel="typo")["note"]
    assert "outseal" not in model.call("read_file", fails=True, path="u")["content"][0]["text"]
    result = model.call(
        "run_command", command=r"touch $(seq 100); printf 'GIF89a\1\0\1\0' >plot.gif"
    )
    assert [item["type"] for item in result["content"]].count("image") == 1
    assert result["content"][-1]["name"] == "plot.gif"


@pytest.mark.parametrize("how", ["stdin", "signal"])
def test_a_client_that_does_not_read_cannot_keep_it_alive(solo, how):
    session = McpClient(solo)
    link = session.call("run_command", command="seq 300000 >f")["content"][1]
    session.begin("resources/read", {"uri": link["uri"]})
    session.process.stdout.read(1)
    session.process.stdin.close() if how == "stdin" else session.process.terminate()
    assert session.process.wait(DEADLINE) == 0


def test_a_bad_argument_is_explained_to_the_model(model, solo):
    model.refused("run_code", "code is missing")
    model.refused("run_code", "must be a string", code=1)
    model.refused("run_code", "choose python", code="", language="cobol")
    model.refused("write_file", "within /outbox", path="/tmp/f", content="")
    model.refused("write_file", "..", path="../f", content="")
    model.refused("write_file", "base64", path="f", content="YQ==\0!", base64=True)
    model.refused("read_file", "whole number", path="f", offset=-1)
    assert solo.json("log") == []


@pytest.mark.parametrize("how", ["terminate", "kill", "stdout"])
def test_no_way_of_leaving_leaves_code_running(solo, how):
    session, mark = McpClient(solo), unique_seconds()
    session.start(f"sleep {mark}")
    wait_for(lambda: processes_with(mark))
    session.process.stdout.close() if how == "stdout" else getattr(session.process, how)()
    assert session.process.wait(DEADLINE) == (-9 if how == "kill" else 0)
    wait_for(lambda: not processes_with(mark))
    wait_for(lambda: solo.json("log"))
    assert not solo.workspaces()
