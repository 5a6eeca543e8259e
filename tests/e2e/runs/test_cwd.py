"""Tests `--cwd`, which names the folder that a command starts in."""

import pytest

from bundle_checks import through
from forge import request


def test_a_command_starts_in_the_folder_and_so_does_its_replay(box):
    box.sh("mkdir -p 'a b/c'; printf '#!/bin/sh\\npwd >here' >'a b/c/tool'; chmod +x 'a b/c/tool'")
    assert "cwd" not in request(box.statement())
    assert box.run(["pwd"], "--cwd=/usr/bin")["stdout"] == "/usr/bin\n"
    box.run(["./tool"], "--cwd", "a b/c")
    assert box.text("cat", "c:a b/c/here") == "/outbox/a b/c\n"
    assert request(box.statement())["cwd"] == "a b/c"
    assert "cwd        a b/c\n" in box.text("show", "c")
    assert box.json("replay", "c")["same"]


@pytest.mark.parametrize(
    "cwd, says",
    [
        ("absent", "cannot start in /outbox/absent: No such file or directory; give --cwd"),
        ("file", "cannot start in /outbox/file: Not a directory"),
        ("/var/lib/absent", "cannot start in /var/lib/absent: No such"),
        ("", "--cwd"),
        ("x/" * 3000, "--cwd takes a folder's path"),
    ],
    ids=["absent", "file", "absolute", "empty", "long"],
)
def test_anything_but_a_folder_is_refused_before_the_code_starts(solo, cwd, says):
    head = solo.sh("touch file")["id"]
    solo.refused("run", "-c", "c", "--cwd", cwd, "--", "echo", "ran", code=125, says=says)
    assert [entry["id"] for entry in solo.json("log")] == [head]


def test_a_tilde_is_the_containers_home(solo):
    solo.sh("mkdir ~/project ./~other")
    assert solo.run(["pwd"], "--cwd=~/project")["stdout"] == "/home/sandbox/project\n"
    assert solo.run(["pwd"], "--cwd=~", "--no-home")["stdout"] == "/tmp\n"
    assert solo.run(["pwd"], "--cwd=~other")["stdout"] == "/outbox/~other\n"


def test_a_name_that_is_not_text_is_signed_as_it_is(solo):
    solo.run([b"mkdir", b"\xff"])
    solo.run(["touch", "made"], b"--cwd", b"\xff")
    assert request(solo.statement())["cwd"] == {"base64": "/w=="}
    assert solo.json("replay", "c")["same"]


def test_a_secret_is_not_signed_as_a_folder(solo):
    solo.env["TOKEN"] = "a-long-secret-value"
    words = ["run", "--secret=TOKEN", "--cwd=a-long-secret-value", "--", "true"]
    solo.refused(*words, code=125, says="holds the value of a secret")


def test_it_works_through_a_server(solo, server):
    remote = through(solo, server)
    assert solo.run(["pwd"], "--cwd=/tmp", *remote)["stdout"] == "/tmp\n"
    failed = solo.call("run", *remote, "--cwd=absent", "--", "true", code=125)
    assert b"cannot start in /outbox/absent" in failed.stderr
