"""Tests that by default the Python client and MCP leak nothing and report surprising results."""

import asyncio
import contextlib
import http.client
import os
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import need_tools, wait_for
from mcp_client import McpClient
from outseal import AsyncOutseal, NotFound, Outseal, OutsealError
from outseal._steps import Block, Call, Steps

pytestmark = pytest.mark.unsanitized

SECRET = "sesame-sesame"


@pytest.fixture(params=["private", "server"])
def place(request, here, serve, monkeypatch):
    """Gives the options for a private broker or a server, both of which grant the secret $KEY."""
    monkeypatch.setenv("KEY", SECRET)
    here.env["KEY"] = SECRET
    if request.param == "private":
        return {"secrets": "KEY"}
    server = serve("--secret=KEY")
    return {"url": server.url, "token": server.token}


@pytest.fixture
def work(place):
    with Outseal(**place) as client:
        yield client.channel("c")


def members_of(bundle):
    with tarfile.open(bundle) as tar:
        return {tar.extractfile(member).read() for member in tar}


def test_a_bundle_has_the_code_and_not_the_inputs(here, work):
    programs = {"print(6 * 7)": "python", "echo $((6 * 7))": "sh", "console.log(6 * 7)": "js"}
    for code, language in programs.items():
        run = work.run_code(code, language, inputs={"data": b"an input"}, env={"A": "a value"})
        assert run.stdout == "42\n" and run.data["code"]["size"] == len(code)
    work.run_code("# saved, and then replaced", filename="a.py", stdin="fed")
    work.write("a.py", "")
    steps = Steps(work, "test", {})
    assert (
        steps.run(Block("# a block", "sh"), Call("input()", "python", "arguments")).exit_code == 0
    )

    code = {*programs, "# saved, and then replaced", "# a block", "input()"}
    private = {b"an input", b"fed", b"arguments", b"42\n"}
    assert not work.export("usual.tar")["complete"]
    assert {text.encode() for text in code} <= members_of("usual.tar")
    assert not private & members_of("usual.tar")
    assert b"a value" not in (here.home / "usual.tar").read_bytes()
    work.export("more.tar", include=["inputs", "logs"])
    assert private <= members_of("more.tar")
    work.export("all.tar", complete=True)
    assert b"a value" in (here.home / "all.tar").read_bytes()


def test_a_bundle_has_the_code_that_a_model_ran_over_mcp(solo):
    programs = {"print(6 * 7)": "python", "echo $((6 * 7))": "sh", "console.log(6 * 7)": "js"}
    with contextlib.closing(McpClient(solo, "-c", "c")) as model:
        for code, language in programs.items():
            run = model.use("run_code", code=code, language=language)
            assert run["stdout"] == "42\n" and solo.json("show", "c")["code"]["size"] == len(code)
        assert [step["what"] for step in model.use("history")["steps"]] == [*programs][::-1]
    solo.call("export", "c", "b.tar")
    assert {code.encode() for code in programs} <= members_of(solo.home / "b.tar")


def test_a_withheld_file_is_named_to_the_caller_and_the_model(work, caplog):
    run = work.run("echo $KEY >config; echo fine >other")
    assert (run.ok, run.status, run.exit_code) == (False, "secret_withheld", 125)
    assert run.withheld == ["config"] and [file.path for file in work.ls()] == ["other"]
    assert "config" in repr(run) and "secret was written there: config" in caplog.text
    report = Steps(work, "test", {}).run(Block("echo $KEY >settings.ini", "sh"))
    assert report.exit_code == 125 and "secret was written there: settings.ini" in report.text


def test_a_withheld_file_is_named_over_mcp(solo):
    solo.env["KEY"] = SECRET
    with contextlib.closing(McpClient(solo, "--secret=KEY")) as model:
        run = model.use("run_command", fails=True, command="echo $KEY >config; touch other")
        assert (run["status"], run["withheld"]) == ("secret_withheld", ["config"])
        assert "secret" in run["note"] and [item["path"] for item in run["changes"]] == ["other"]


def test_an_upload_gives_the_state_that_put_gives(here, work):
    need_tools("git")
    here.host(
        """git init -q project; cd project; echo .env >.gitignore; echo private >.env; touch main.py
        git remote add origin https://user:password@files.test/r; ln -s project ../link"""
    )
    here.call("run", "--store=project/inner", "true")
    for path, everything in [("project/.", False), ("link", False), ("project/.", True)]:
        channel = work._client.channel(f"python/{len(path)}/{everything}")
        entry = channel.upload(path, all=True) if everything else channel.upload(path)
        local = here.json("put", f"put/{channel.name}", path, *["--all"] * everything)
        assert (entry.data["state"], entry.data["skipped"]) == (local["state"], local["skipped"])
        found = channel.run("cat .env .git/config */.env */.git/config; find -name signing.key")
        assert ("private" in found.stdout) == ("password" in found.stdout) == everything
        assert "files.test" in found.stdout and "signing.key" not in found.stdout


def test_no_file_of_a_store_is_an_input(here, work):
    work.run("true")
    here.host("mkdir backup; ln -s store/signing.key link")
    here.call("backup", "backup/store.db")
    for path in ("store/signing.key", "link", "backup/store.db"):
        with pytest.raises(OutsealError, match="part of a store"):
            work.run("true", inputs={"a": here.home / path})


def test_files_that_come_with_a_run_stay_executable(work):
    work.write("bin/go", "#!/bin/sh\necho 1", executable=True)
    run = work.run("bin/go", files={"bin/go": "#!/bin/sh\necho 2", "bin/new": ""})
    assert run.stdout == "2\n" and [file.executable for file in run.ls("bin")] == [True, False]


@pytest.mark.parametrize("way", ["write", "mcp"])
def test_a_write_that_waits_for_its_turn_keeps_the_mode_that_it_then_finds(here, monkeypatch, way):
    sent, send = [], http.client.HTTPConnection.request

    def note_method(connection, method, *rest):
        send(connection, method, *rest)
        sent.append(method)

    monkeypatch.setattr(http.client.HTTPConnection, "request", note_method)

    def write():
        if way == "write":
            return client.channel("c").write("go", "new")
        return model.use("write_file", path="go", content="new")

    def is_waiting():
        if way == "write":
            return "PUT" in sent
        blocked = re.findall(r"->.*:(\d+) ", Path("/proc/locks").read_text())
        return {str(path.stat().st_ino) for path in here.store.glob("*lock*")} & set(blocked)

    with Outseal() as client, contextlib.closing(McpClient(here, "-c", "c")) as model:
        ahead = here.start_sh("touch go; chmod +x go; echo started; sleep 60")
        with ThreadPoolExecutor(1) as pool:
            written = pool.submit(write)
            wait_for(is_waiting)
            ahead.terminate()
            written.result()
        (file,) = client.channel("c").ls()
        assert file.executable and file.size == 3


def test_reading_a_mistyped_store_fails_and_makes_none(here, monkeypatch, caplog):
    monkeypatch.setenv("OUTSEAL_STORE", "typo")
    for settings in ({}, {"store": "typo"}):
        with Outseal(**settings) as client:
            work = client.channel("c")
            for read in (client.channels, work.ls, work.verify, lambda: client.show("c")):  # noqa: B023
                with pytest.raises(NotFound, match=f"no store in {here.home}/typo"):
                    read()
    assert not os.path.exists("typo")
    work.run("true")
    client.close()
    assert f"made a new store, with a new signing key, in {here.home}/typo" in caplog.text


def test_a_new_channel_is_reported_once(here, work, caplog):
    caplog.clear()
    client = work._client
    for _ in range(2):
        client.channel("run").run("true")
        client.channel("write").write("f", "")
        client.channel("upload").upload(here.program)
    client.channel("run").fork("fork").run("true")
    said = [text for text in caplog.messages if "is new" in text]
    assert [text.split("'")[1] for text in said] == ["run", "write", "upload"]


def test_a_kept_outbox_is_sealed_later(here, small_disk, place, monkeypatch):
    monkeypatch.setenv("OUTSEAL_STORE", str(here.store))

    async def seal(run_id):
        async with AsyncOutseal(**place) as client:
            return await client.seal(run_id)

    with Outseal(**place) as client:
        work = client.channel("c")
        with pytest.raises(OutsealError, match="the outbox is kept in") as raised:
            work.run("head -c 55M /dev/urandom >big; echo result >r; echo said")
        with pytest.raises(OutsealError, match="still kept"):
            client.seal(raised.value.run_id)
        small_disk("200M")
        run = client.seal(raised.value.run_id)
        assert (run.ok, run.stdout, work.read("r")) == (True, "said\n", b"result\n")
    assert asyncio.run(seal(raised.value.run_id)).id == run.id
