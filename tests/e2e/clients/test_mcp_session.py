"""Tests `outseal mcp --session`, which keeps a container alive between a model's calls."""

import contextlib
import re
import socket
import time
import urllib.request
from pathlib import Path

import pytest

from harness import DEADLINE, MIB, cgroups_of, processes_with, unique_seconds, wait_for
from mcp_client import TOOLS, McpClient, use_a_background_command

# This server restarts itself when its own file changes, as a development server does.
APP = """
import http.server, os, sys, threading, time
def watch(text=open(__file__).read()):
    while open(__file__).read() == text:
        time.sleep(0.02)
    os.execv(sys.executable, [sys.executable, __file__])
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(b"VERSION")
server = http.server.HTTPServer(("127.0.0.1", 8000), Page)
threading.Thread(target=watch, daemon=True).start()
print("serving VERSION")
server.serve_forever()
"""
FETCH = (
    "from urllib.request import urlopen; print(urlopen('http://127.0.0.1:8000').read().decode())"
)


class Model(McpClient):
    def close(self):
        """Ends the server, and returns what it told the operator."""
        self.process.stdin.close()
        assert self.process.wait(DEADLINE) == 0
        return self.process.stderr.read().decode()

    def sh(self, command, **arguments):
        return self.use("run_command", command=command, **arguments)

    def sleep(self, **arguments):
        """Starts a background command, and returns its id and a word that finds its process."""
        mark = unique_seconds()
        started = self.use("start_command", command=f"sleep {mark}", wait=0, **arguments)
        wait_for(lambda: processes_with(mark))
        return started["id"], mark

    def text(self, path="f", **arguments):
        return self.use("read_file", path=path, **arguments)["text"]


@pytest.fixture
def connect(solo):
    """Starts servers. Each is ended after the test, and its sessions end with it."""
    started = []

    def start(*flags):
        started.append(Model(solo, "--session", "-c", "m", *flags))
        return started[-1]

    yield start
    for client in started:
        client.process.terminate()
        client.process.wait(DEADLINE)


@pytest.fixture
def model(connect):
    return connect()


def address_in(answer):
    return re.search(r"port 8000 at (127\.0\.0\.1:\d+)", answer["note"])[1]


def page_at(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}", timeout=DEADLINE) as response:
        return response.read().decode()


def ends(box, channel="m"):
    """Returns why each of the channel's sessions ended, oldest first."""
    statements = [box.statement(entry["id"]) for entry in reversed(box.json("log", channel))]
    return re.findall(r"'ended': '(\w+)'", str(statements))


def test_a_web_server_is_started_tested_reloaded_and_rolled_back(connect, solo):
    model = connect("--publish", "8000")
    model.use("write_file", path="app.py", content=APP.replace("VERSION", "one"))
    server = model.use("start_command", command="python3 app.py", wait=0)
    address = address_in(server)
    model.read_until(server, "serving one")
    assert model.use("run_code", code=FETCH)["stdout"] == "one\n"
    assert page_at(address) == "one"

    model.use("write_file", path="app.py", content=APP.replace("VERSION", "two"))
    assert "serving one" not in model.read_until({"id": server["id"]}, "serving two")
    assert page_at(address) == "two"

    back = model.use("rollback")
    assert "restarted" in back["note"] and server["id"] in back["note"]
    assert address_in(back) == address
    assert model.use("read_output", id=server["id"])["status"] == "cancelled"
    model.read_until(model.use("start_command", command="python3 app.py", wait=0), "serving one")
    assert page_at(address) == "one"
    assert model.use("verify")["ok"]
    assert model.close().count(f"port 8000 of m is at {address}\n") == 1
    assert ends(solo) == ["stop", "cancel"]


def test_a_background_command_is_sealed_and_signed(box):
    with contextlib.closing(Model(box, "--session")) as model:
        use_a_background_command(model, box)


def test_the_tools_say_what_lasts_and_offer_no_grants(connect, solo):
    solo.env["KEY"] = "a-long-secret"
    grants = {"secrets": ["KEY"]}
    solo.set_policy({"grants": grants, "tokens": {"mcp": {"grants": grants}}})
    model = connect("--publish=8000", "--publish=8001", "--idle=7m", "--lifetime=15m")
    tools = {tool["name"]: tool for tool in model.ask("tools/list", {})["tools"]}
    assert tools.keys() - set(TOOLS.split()) == {"start_command", "read_output", "stop_command"}
    for name in "run_code", "run_command", "start_command":
        text = tools[name]["description"]
        assert all(words in text for words in ("ports 8000, 8001", "420 s", "900 s")), text
        assert "grants" not in str(tools[name]) and "new container" not in text
    model.refused("run_command", "no key 'grants'", command="true", grants=grants)
    assert "stays alive" in model.ask("server/discover", {})["instructions"]
    assert solo.json("log") == []

    plain = McpClient(solo)
    assert "session" not in str(plain.ask("tools/list", {}))
    assert "error" in plain.exchange("tools/call", {"name": "start_command"})


def test_bad_flags_are_refused_at_once(solo):
    for flag in "--idle=1m", "--lifetime=1m", "--publish=8000":
        solo.refused("mcp", flag, code=2, says="add --session")
    solo.refused("mcp", "--session", "--idle=soon", code=2, says="--idle")
    solo.refused("mcp", "--session", "--publish=http", code=2, says="not a port")


def test_the_operators_terms_apply(connect, solo):
    solo.env["KEY"] = "a-long-secret"
    model = connect("--timeout=1s", "-e", "COLOUR=red", "--secret=KEY", "--memory=200M")
    model.refused("run_command", "timeout", command="true", timeout=2)
    model.refused("start_command", "no key 'timeout'", command="true", timeout=2)
    assert solo.json("log") == []
    started = model.use("start_command", command="echo $COLOUR $KEY and more; sleep 99", wait=0)
    assert model.read_until(started, "\n") == "red *** and more\n"
    late = model.sh("sleep 99", fails=True)
    assert late["status"] == "timeout" and "1 s" in late["note"]
    assert model.use("read_output", id=started["id"])["status"] == "running"
    assert solo.json("show", late["id"])["limits"]["memory"]["value"] == 200 * MIB


def test_processes_and_tmp_last_between_calls(model):
    mark = unique_seconds()
    assert "note" not in model.sh(f"echo kept >/tmp/t; sleep {mark} &")
    assert model.use("run_code", code="print(open('/tmp/t').read())")["stdout"] == "kept\n\n"
    wait_for(lambda: processes_with(mark))
    assert "is new" in model.sh("! test -e /tmp/t", channel="other")["note"]


def test_a_start_that_fails_says_so_in_its_own_answer(model):
    failed = model.use("start_command", fails=True, command="touch f; no-such-program", wait=30)
    assert (failed["status"], failed["exit_code"]) == ("exited", 127)
    assert "no-such-program" in failed["stderr"] and failed["changes"][0]["path"] == "f"
    assert "nowhere" in str(model.call("start_command", True, command="ls", cwd="nowhere", wait=30))
    model.refused("start_command", "write_file", command="#" * 200_000)
    model.refused("start_command", "not negative", command="true", wait=-1)
    model.refused("read_output", "no background command", id="run_0")
    model.refused("stop_command", "no background command", id=failed["id"], channel="other")


def test_output_is_repaired_and_no_character_is_split(model):
    script = r"printf 'a\1\377\303'; until [ -e go ]; do sleep .02; done; printf '\251\303'"
    started = model.use("start_command", command=script, wait=0)
    assert model.read_until(started, "a") == "a?\ufffd"
    model.use("write_file", path="go", content="")
    assert "".join(part["stdout"] for part in model.read_to_end(started["id"])) == "é\ufffd"
    again = model.use("read_output", id=started["id"], wait=30)
    assert (again["status"], again["stdout"]) == ("exited", "") and "changes" not in again


@pytest.mark.unsanitized
def test_a_flood_is_counted_and_takes_no_memory(model):
    def peak():
        status = Path(f"/proc/{model.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024

    model.sh("true")
    before, size = peak(), 200 * MIB
    script = f"printf start; head -c {size} /dev/zero | tr '\\0' x; printf end; >done; sleep 99"
    parts = [model.use("start_command", command=script, wait=0)]
    model.sh("until [ -e done ]; do sleep .05; done")
    parts.append(model.use("stop_command", id=parts[0]["id"]))
    assert all(len(part["stdout"]) < 9000 for part in parts)
    dropped = parts[-1]["dropped_bytes"] + parts[0].get("dropped_bytes", 0)
    text = re.sub(r"\n\[outseal: \d+ bytes cut\]\n", "", "".join(p["stdout"] for p in parts))
    assert text.startswith("startx") and text.endswith("xend") and len(text) + dropped == size + 8
    assert peak() - before < 64 * MIB


def test_background_commands_are_bounded(model):
    running = [model.sleep()[0] for _ in range(8)]
    model.refused("start_command", running[0], command="true")
    model.use("stop_command", id=running.pop())
    ended = [model.use("start_command", command="true", wait=30)["id"] for _ in range(10)]
    model.refused("read_output", "no background command", id=ended[0])
    assert model.use("read_output", id=ended[-1])["exit_code"] == 0
    assert [row["id"] for row in model.use("history")["running"]] == running


def test_a_cancelled_call_leaves_no_command_and_loses_no_news(connect):
    model, mark = connect("--publish=8000"), unique_seconds()
    arguments = {"command": f"sleep {mark}", "wait": 30}
    model.last = model.begin("tools/call", {"name": "start_command", "arguments": arguments})
    wait_for(lambda: processes_with(mark))
    model.cancel()
    assert address_in(model.use("list_files")) and not processes_with(mark)


def test_steps_are_counted_as_the_model_made_them(connect, solo):
    model = connect()
    first = model.sh("echo 1 >f")["id"]
    solo.call("session", "stop", "m")
    second = model.sh("echo 2 >f")["id"]
    model.use("stop_command", id=model.sleep()[0])
    assert model.text(step="~1") == "1\n"
    model.sleep()
    assert model.use("rollback")["files_of"] == first
    assert model.sh("cat f")["stdout"] == "1\n"
    assert model.use("rollback", step="~1")["files_of"] == second
    for expected in "1\n", "2\n":
        model.use("rollback")
        assert model.text() == expected

    job = model.use("start_command", command="echo 3 >f", wait=30)
    model.close()
    model = connect()
    rows = model.use("history", limit=100)["steps"]
    steps = [row for row in rows if row.get("counts_as_step", True)]
    assert [row["outcome"] for row in steps].count("reset") == 4 and len(steps) == 7
    assert [row["outcome"] for row in rows if row not in steps] == [
        "exit 0",
        "cancelled",
        "cancelled",
    ]
    assert (steps[0]["id"], steps[0]["background"]) == (job["id"], True)
    page = model.use("history", limit=3)
    assert page["steps"] + model.use("history", before=page["next_before"])["steps"] == rows
    assert "note" not in model.use("rollback") and model.text() == "2\n"


def test_undoing_a_rollback_brings_back_what_was_not_sealed_yet(model):
    model.sh("echo 1 >f")
    mark = unique_seconds()
    model.sh(f"(until [ -e go ]; do sleep .02; done; echo late >f; sleep {mark}) &")
    model.use("write_file", path="go", content="")
    wait_for(lambda: processes_with(mark))
    model.use("rollback")
    assert model.text() == "1\n" and not processes_with(mark)
    model.use("rollback")
    assert model.text() == "late\n"
    end = next(row for row in model.use("history")["steps"] if "counts_as_step" in row)
    assert end["what"] == "the end of the session, with what it had written"


def test_a_wrong_step_changes_nothing(model, solo):
    theirs = solo.sh("true", channel="theirs")["id"]
    model.sh("touch f")
    _, mark = model.sleep()
    before = solo.json("log")
    for step, says in [("~2", "the first is ~1"), (theirs, "no channel or id"), ("~x", "REF")]:
        model.refused("rollback", says, step=step)
    assert processes_with(mark) and solo.json("log") == before


@pytest.mark.parametrize(
    "flag, says", [("--idle=1s", "idle for 1 s"), ("--lifetime=3s", "lifetime"), (None, "stopped")]
)
def test_the_model_is_told_why_its_session_ended(connect, solo, flag, says):
    model, mark = connect(*filter(None, [flag])), unique_seconds()
    model.sh(f"touch f /tmp/t; sleep {mark} &")
    if not flag:
        solo.call("session", "stop", "m")
    wait_for(lambda: not solo.json("session", "ls"))
    note = model.sh("test -e f && ! test -e /tmp/t")["note"]
    assert says in note and "are gone" in note and "restarted" in note
    assert not processes_with(mark)


def test_a_session_that_goes_over_a_limit_is_replaced(connect):
    model = connect("--outbox-size=8M")
    background, _ = model.sleep()
    assert model.sh("head -c 20M /dev/zero >big", fails=True)["status"] == "outbox_limit"
    note = model.sh("! test -e big")["note"]
    assert "over their limit" in note and background in note


def test_a_command_that_the_lifetime_ends_is_not_said_to_have_timed_out(connect):
    note = connect("--lifetime=2s").sh("sleep 99", fails=True)["note"]
    assert "lifetime" in note and "ran out of time" not in note


def test_a_command_never_fails_because_the_session_just_went_idle(connect):
    """The pauses make the calls arrive just before, during and just after the session's end."""
    model = connect("--idle=500ms")
    for pause in range(480, 530, 5):
        assert model.sh("echo x >>f")["exit_code"] == 0
        time.sleep(pause / 1000)
    assert model.text() == "x\n" * 10


def test_a_session_that_another_program_holds_is_left_alone(connect, solo):
    theirs, model = connect(), connect()
    theirs.sh("echo 1 >f")
    _, mark = theirs.sleep()
    model.refused("run_command", "another program", command="true")
    model.refused("rollback", "another program")
    model.use("fork", new_channel="mine")
    assert model.sh("cat f", channel="mine")["stdout"] == "1\n" and processes_with(mark)


def test_the_least_used_session_makes_room_unless_a_command_runs_in_it(model, solo):
    for channel in "main", "a", "b", "c":
        model.sh("true", channel=channel)
    model.sleep(channel="a")
    for channel in "b", "c":
        model.sh("true", channel=channel)
    assert "session of m/b was ended" in model.sh("true", channel="d")["note"]
    assert [each["channel"] for each in solo.json("session", "ls")] == ["m", "m/a", "m/c", "m/d"]
    last = [model.sleep(channel=channel)[0] for channel in ("main", "c", "d")][-1]
    model.refused("run_command", "needed its place", command="true", channel="b")
    model.refused("run_command", "stop_command", command="true", channel="b")
    model.use("stop_command", id=last, channel="d")
    assert "restarted" in model.sh("true", channel="b")["note"]


def test_calls_on_many_channels_at_once_all_get_a_session(model, solo):
    for n in range(12):
        arguments = {"command": "echo x >>f", "channel": f"c{n % 6}"}
        model.begin("tools/call", {"name": "run_command", "arguments": arguments})
    answers = [model.receive()["result"] for _ in range(12)]
    assert not any(answer["isError"] for answer in answers), answers
    assert len(solo.json("session", "ls")) == 4 and model.text(channel="c5") == "x\nx\n"


def test_a_fixed_host_port_is_the_main_channels_when_it_is_free(connect):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        model, fixed = connect(f"--publish={port}:8000"), f"127.0.0.1:{port}"
        answer = model.sh("true")
        assert address_in(answer) != fixed and "taken" in answer["note"]
    assert address_in(model.sh("true", channel="other")) != fixed
    assert address_in(model.use("rollback", step=answer["id"])) == fixed
    assert f"port {port} of the host is taken" in model.close()


@pytest.mark.parametrize("how", ["stdin", "terminate", "kill"])
def test_no_way_of_leaving_leaves_a_session(connect, solo, how):
    model, mark = connect(), unique_seconds()
    model.sh("echo sealed >f")
    background, other_mark = model.sleep(channel="other")
    model.start(f"echo late >f; trap '' TERM HUP; setsid sleep {mark} & sleep {mark}")
    wait_for(lambda: len(processes_with(mark)) == 2)
    model.process.stdin.close() if how == "stdin" else getattr(model.process, how)()
    assert model.process.wait(DEADLINE) == (-9 if how == "kill" else 0)
    if how == "kill":
        wait_for(lambda: not processes_with(mark) and not processes_with(other_mark))
    else:
        assert not processes_with(mark) and not processes_with(other_mark)
        assert ends(solo) == ends(solo, "m/other") == ["cancel"]
        assert solo.json("show", background)["status"] == "cancelled"
    assert solo.text("cat", "m:f") == ("sealed\n" if how == "kill" else "late\n")
    assert solo.json("session", "ls") == [] and not solo.workspaces()
    assert not any(cgroups_of(entry["id"]) for entry in solo.json("log"))
    assert connect().sh("echo again")["stdout"] == "again\n"
