"""Speaks MCP to `outseal mcp` without an SDK, and defines the job that every client must do."""

import base64
import itertools
import json
import re
import subprocess

from harness import DEADLINE, cgroups_of, processes_with, unique_seconds, wait_for

MODERN = "2026-07-28"
TOOLS = (
    "run_code run_command run_cell write_file edit_file read_file list_files search diff history "
    "fork rollback verify"
)


class Tools:
    """Calls the server's tools. A subclass defines `ask(method, params)` to send a request."""

    def call(self, name, fails=False, **arguments):
        result = self.ask("tools/call", {"name": name, "arguments": arguments})
        assert result["isError"] == fails, result
        return result

    def use(self, name, **arguments):
        result = self.call(name, **arguments)
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        return result["structuredContent"]

    @property
    def channel(self):
        return self.use("history")["channel"]

    def refused(self, name, says, **arguments):
        assert says in self.call(name, fails=True, **arguments)["content"][0]["text"]

    def read_until(self, answer, words):
        """Returns a background command's stdout from `answer` on, once it contains `words`."""
        text = answer.get("stdout", "")
        while words not in text:
            answer = self.use("read_output", id=answer["id"], wait=DEADLINE)
            assert answer["stdout"] or answer["stderr"], answer
            text += answer["stdout"]
        return text

    def read_to_end(self, command_id):
        """Returns the answers of read_output until the background command has ended."""
        answers = []
        while not answers or answers[-1]["status"] == "running":
            assert len(answers) < 10, answers
            answers.append(self.use("read_output", id=command_id, wait=DEADLINE))
        return answers


class McpClient(Tools):
    def __init__(self, box, *flags, version=MODERN, name=None, folder="."):
        usual, box.setup = box.setup, [*box.setup, "env", "-C", folder]
        self.process = box.start("mcp", *flags, stdin=subprocess.PIPE)
        box.setup = usual
        client = {} if name is None else {"clientInfo": {"name": name, "version": "1"}}
        self.ids = itertools.count()
        self.longest_line = 0
        self.meta = {}
        if version == MODERN:
            fields = {"protocolVersion": version} | client
            self.meta = {"_meta": {f"io.modelcontextprotocol/{key}": fields[key] for key in fields}}
        else:
            self.greeting = self.ask("initialize", {"protocolVersion": version} | client)
            self.send(method="notifications/initialized")

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def receive(self):
        line = self.process.stdout.readline()
        self.longest_line = max(self.longest_line, len(line))
        return json.loads(line)

    def begin(self, method, params):
        self.send(id=(number := next(self.ids)), method=method, params=self.meta | params)
        return number

    def exchange(self, method, params):
        number = self.begin(method, params)
        answer = self.receive()
        assert answer["id"] == number
        return answer

    def ask(self, method, params):
        return self.exchange(method, params)["result"]

    def start(self, command):
        self.last = self.begin(
            "tools/call", {"name": "run_command", "arguments": {"command": command}}
        )

    def cancel(self):
        self.send(method="notifications/cancelled", params={"requestId": self.last})

    def close(self):
        """Ends the server, and returns its log."""
        self.process.stdin.close()
        assert self.process.wait(DEADLINE) == 0
        log = self.process.stderr.read().decode()
        assert re.fullmatch(r"(outseal: (made a new store|the model works in) .*\n)*", log)
        return log


def kinds(result):
    return [item["type"] for item in result["content"]]


def do_a_job(client, box):
    assert " ".join(tool["name"] for tool in client.ask("tools/list", {})["tools"]) == TOOLS
    client.use("write_file", path="data/in.csv", content="3\n4\n")
    client.use("write_file", path="helper.py", content="def total(f): return sum(map(int, f))\n")
    code = "import helper; print(helper.total(open('data/in.csv')), file=open('sum', 'w'))"
    summed = client.use("run_code", code=code)
    assert {"path": "sum", "change": "added", "size": 2} in summed["changes"]
    assert client.use("read_file", path="sum")["text"] == "7\n"

    plot = "import matplotlib.pyplot as p; p.plot([3, 4]); p.savefig('my plot.png')"
    result = client.call("run_code", code=plot)
    assert not result.get("structuredContent")  # Some clients would then hide the picture.
    content = {item["type"]: item for item in result["content"]}
    (read,) = client.ask("resources/read", {"uri": content["resource_link"]["uri"]})["contents"]
    assert content["image"]["mimeType"] == read["mimeType"] == "image/png"
    picture = box.out("cat", f"{client.channel}:my plot.png")
    assert base64.b64decode(content["image"]["data"]) == base64.b64decode(read["blob"]) == picture

    client.use("fork", new_channel="try", step=summed["id"])
    failed = client.use("run_command", fails=True, command="rm sum; exit 3", channel="try")
    assert (failed["exit_code"], failed["channel"]) == (3, f"{client.channel}/try")
    client.use("rollback", channel="try")
    assert "sum" in [file["name"] for file in client.use("list_files", channel="try")["files"]]
    assert client.use("history")["steps"][1]["what"] == code
    assert client.use("verify", require="all-success,no-network")["entries"] == 4
    assert box.json("show", client.channel)["caller"] == "mcp"


NOISE = """
import os, PIL.Image
for name, side in ("a", 400), ("b", 200), ("c", 450), ("d", 200), ("e", 600):
    PIL.Image.frombytes("RGB", (side, side), os.urandom(3 * side * side)).save(f"{name}.png")
print('"' * 9000)
"""


def show_large_pictures(client):
    """Makes more pictures than one answer has room for."""
    result = client.call("run_code", code=NOISE)
    assert kinds(result).count("resource_link") == 6 and len(json.dumps(result)) < 1_000_000
    assert kinds(result).count("image") == 2
    note = json.loads(result["content"][0]["text"])["note"]
    assert "no room for the picture c.png" in note and "no room for the picture a.png" in note
    assert "image" in kinds(client.call("read_file", path="c.png"))
    assert "smaller copy" in client.use("read_file", path="e.png")["note"]


def read_large_text(client):
    """Reads files that escapes would make longer than a client's buffer."""
    code = "open('cyrillic', 'w').write('я' * 2**21); open('control', 'w').write('\\1' * 2**22)"
    links = client.call("run_code", code=code)["content"][1:]
    control, cyrillic = (
        client.ask("resources/read", {"uri": link["uri"]})["contents"][0] for link in links
    )
    assert cyrillic["text"] == "я" * 2**21 and base64.b64decode(control["blob"]) == b"\1" * 2**22


def use_a_background_command(client, box):
    """Needs a server that was started with --session."""
    assert len(client.ask("tools/list", {})["tools"]) == len(TOOLS.split()) + 3
    client.use("write_file", path="in", content="first\n")
    mark = unique_seconds()
    started = client.use("start_command", command=f"touch out; sleep {mark} & tail -f in", wait=0)
    assert started["status"] == "running" and "exit_code" not in started
    assert client.read_until(started, "\n") == "first\n"
    assert client.use("read_output", id=started["id"])["stdout"] == ""
    client.use("run_command", command="echo second >>in")
    assert client.read_until({"id": started["id"]}, "\n") == "second\n"

    assert client.use("stop_command", id=started["id"])["status"] == "cancelled"
    assert not processes_with(mark)
    entry = box.json("show", started["id"])
    assert (entry["stdout"], entry["caller"]) == ("first\nsecond\n", "mcp")
    box.call("verify", started["id"])
    assert "restarted" in client.use("rollback")["note"]
    assert client.use("read_file", path="in")["text"] == "first\n"


def cancel_a_run(client, box):
    mark = unique_seconds()
    client.start(f"echo partial >p; sleep {mark}")
    wait_for(lambda: processes_with(mark))
    client.cancel()
    wait_for(lambda: not processes_with(mark))
    assert client.use("read_file", path="p")["text"] == "partial\n"
    assert box.json("show", client.channel)["status"] == "cancelled"


def leave_in_the_middle(client, box):
    mark = unique_seconds()
    client.start(f"trap '' TERM HUP; setsid sleep {mark} & sleep {mark}")
    wait_for(lambda: len(processes_with(mark)) == 2)
    client.close()
    assert not processes_with(mark) and not box.workspaces()
    last = next(entry for entry in box.json("log", "-n2") if entry["argv"])  # not a session's end
    assert last["status"] == "cancelled" and not cgroups_of(last["id"])
