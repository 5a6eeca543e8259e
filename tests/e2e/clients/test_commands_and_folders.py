"""Tests command strings, and the options `cwd` and `home`, from Python and over MCP."""

import asyncio
import contextlib
import json
from pathlib import Path

import pytest

import images
from forge import request
from mcp_client import McpClient
from outseal import AsyncOutseal, Outseal, OutsealError, _summary, _venv

ACTIVATE = "python3 -m venv --without-pip v; source v/bin/activate; command -v python"
TEXT = "".join(f"line {number} of 'a' \"long\" $text `é`\n" for number in range(6000))
LONG = f"cat >long <<'END'\n{TEXT}END\ncat; source /dev/null"


@pytest.fixture
def work(here):
    with Outseal() as client:
        yield client.channel("c")


@pytest.fixture
def model(box):
    with contextlib.closing(McpClient(box, "-c", "c")) as client:
        yield client


def test_python_gives_a_string_to_bash(here, work):
    assert work.run(ACTIVATE).stdout == "/outbox/v/bin/python\n"
    assert request(here.statement())["preferBash"] and here.json("replay", "c")["same"]
    assert work.run_code(ACTIVATE, "sh").stdout == "/outbox/v/bin/python\n"
    assert work.run(["sh", "-c", "echo $0"]).stdout == "sh\n"

    assert len(LONG) > 200_000
    run = work.run(LONG, stdin="still free")
    assert (run.ok, run.stdout, work.read_text("long")) == (True, "still free", TEXT)


def test_mcp_gives_a_string_to_bash(box, model):
    assert model.use("run_command", command=ACTIVATE)["stdout"] == "/outbox/v/bin/python\n"
    assert model.use("run_command", command=LONG)["stdout"] == ""
    assert box.text("cat", "c:long") == TEXT


def test_an_image_without_bash_uses_sh(here, work):
    images.load(here, images.Image(images.busybox()))
    assert work.run("echo $0", image="tool:1").stdout == "sh\n"
    assert work.run_code("echo ran", "bash", image="tool:1").stdout == "ran\n"


def test_only_a_shell_can_be_replaced_by_bash(server):
    answer = server.post("/v1/runs", {"argv": ["python3"], "prefer_bash": True}, status=422)
    assert "prefer_bash is for a command that begins with sh" in json.dumps(answer)


def test_python_takes_a_folder_to_start_in(work):
    work.write("src/helper.py", "X = 7")
    code = "import os, helper; print(os.getcwd(), helper.X)"
    assert work.run_code(code, cwd=Path("src")).stdout == "/outbox/src 7\n"
    assert work.run_code(code, filename="top.py", cwd="/outbox/src").stdout == "/outbox/src 7\n"
    with pytest.raises(OutsealError, match="cannot start in /outbox/absent"):
        work.run("true", cwd="absent")


def test_python_can_hide_home(here):
    async def job():
        async with AsyncOutseal(home=False) as client:
            work = client.channel("c")
            await work.run("echo kept >~/f", home=True)
            return [
                (await work.run("echo ~; cat ~/f", **own)).stdout for own in ({}, {"home": True})
            ]

    assert asyncio.run(job()) == ["/tmp\n", "/home/sandbox\nkept\n"]
    with pytest.raises(TypeError, match="True or False"):
        Outseal(home="/home/me")


def test_mcp_takes_a_folder_to_start_in(model):
    model.use("write_file", path="src/helper.py", content="X = 7")
    code = "import os, helper; print(os.getcwd(), helper.X)"
    assert model.use("run_code", code=code, cwd="src")["stdout"] == "/outbox/src 7\n"
    model.refused("run_command", "cannot start in /outbox/absent", command="true", cwd="absent")


@pytest.mark.parametrize(
    "flags, says, lasts",
    [([], "$HOME is kept too", True), (["--no-home"], "$HOME and /tmp are not kept", False)],
)
def test_mcp_says_what_lasts(solo, flags, says, lasts):
    with contextlib.closing(McpClient(solo, *flags)) as model:
        assert says in model.ask("tools/list", {})["tools"][1]["description"]
        model.use("run_command", command="touch ~/f")
        model.use("run_command", command="test -e ~/f", fails=not lasts)


def test_the_callers_environment_keeps_the_usual_path(work):
    assert work.run("echo $PATH").stdout == f"{_venv.USUAL_PATH}\n"


def test_python_names_a_writable_root_and_can_ask_for_one(here, work):
    images.load(here, images.Image([*images.busybox(), images.folder("app")]))
    assert "--writable-root" in _summary.footer(work.run("touch /app/f", image="tool:1"))
    assert "--writable-root" not in _summary.footer(work.run("touch /inbox/f", image="tool:1"))
    assert work.run("touch f", image="tool:1", cwd="/app", writable_root=True).ok
    assert work.run("ls /app").stdout == "f\n"


def test_mcp_names_a_writable_root_and_says_when_it_has_one(solo):
    images.load(solo, images.Image([*images.busybox(), images.folder("app")]))
    with contextlib.closing(McpClient(solo, "--image=tool:1")) as model:
        failed = model.use("run_command", command="touch /app/f", fails=True)
        assert "--writable-root" in failed["note"]
    with contextlib.closing(McpClient(solo, "--image=tool:1", "--writable-root")) as model:
        assert "apt-get, are kept" in model.ask("tools/list", {})["tools"][1]["description"]
        model.use("run_command", command="touch f", cwd="/app")
        assert model.use("run_command", command="ls /app")["stdout"] == "f\n"


def test_mcp_says_when_home_was_left_out_of_a_bundle(solo):
    made = solo.sh("touch ~/f", "--store=theirs")
    solo.call("export", "c", "b.tar", "--store=theirs")
    (solo.home / "theirs.pem").write_bytes(solo.out("key", "show", "--store=theirs"))
    solo.call("key", "trust", "theirs.pem")
    solo.call("import", "b.tar")
    solo.call("fork", made["id"], "c")
    with contextlib.closing(McpClient(solo, "-c", "c")) as model:
        assert "empty home" in model.use("run_command", command="true")["note"]
