"""Tests the everyday commands as a user meets them."""

import contextlib
import os
import pty
import re
import signal
from pathlib import Path

import pytest

from harness import DEADLINE, sha256, wait_for


def on_terminal(box, *args):
    ours, theirs = pty.openpty()
    process = box.start(*args, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    with contextlib.suppress(OSError):
        while data := os.read(ours, 65536):
            screen += data
    os.close(ours)
    process.wait()
    return screen


def test_run_and_show_give_one_object(box):
    first = box.sh("true")
    run = box.sh("printf 'a,b\\n' >a.csv; echo out; echo err >&2")
    assert run == box.json("show", "c")
    assert re.fullmatch("run_[0-9a-f]{24}", run["id"])
    assert set(run["usage"]) == {"wall_ms", "cpu_ms", "peak_memory"}
    assert run["usage"]["peak_memory"] > 0
    expected = {
        "kind": "run",
        "channel": "c",
        "previous": first["id"],
        "parent": first["id"],
        "advanced": True,
        "status": "exited",
        "exit_code": 0,
        "signal": None,
        "error": None,
        "stdout": "out\n",
        "stderr": "err\n",
        "truncated": {"stdout": False, "stderr": False, "changes": False},
        "changes": [{"path": "a.csv", "change": "added", "size": 4, "digest": sha256(b"a,b\n")}],
        "skipped": [],
    }
    assert {key: run[key] for key in expected} == expected
    assert "stdout     | out\n" in box.text("show", "c")


@pytest.mark.parametrize(
    "argv, code, status, number",
    [
        (["sh", "-c", "exit 137"], 137, "exited", None),
        (["sh", "-c", "kill -KILL $$"], 137, "signaled", 9),
        (["sh", "-c", "kill -SEGV $$"], 139, "signaled", 11),
        (["no-such-program"], 127, "exited", None),
        (["/etc/passwd"], 126, "exited", None),
    ],
)
def test_exit_codes_are_a_shells(box, argv, code, status, number):
    run = box.run(argv, code=code)
    assert (run["status"], run["signal"], run["changes"]) == (status, number, [])


def test_output_is_live_and_the_summary_is_one_line(solo):
    process = solo.start_sh("echo first; sleep 60")
    process.terminate()
    process.wait()
    result = solo.call("run", "-c", "c", "sh", "-c", "touch f; printf out; printf err >&2")
    assert result.stdout == b"out"
    assert re.fullmatch(rb"err\noutseal: run_\w+ on c: exit 0 after .*s, 1 added\n", result.stderr)
    assert solo.call("run", "-q", "true").stderr == b""


def test_a_closed_pipe_ends_the_command_as_in_a_shell(solo):
    process = solo.start_sh("touch f; exec yes")
    process.stdout.close()
    assert process.wait(DEADLINE) == 128 + signal.SIGPIPE
    assert solo.names() == ["f"]


def test_output_that_cannot_be_written_is_an_error(solo):
    with open("/dev/full", "wb") as full:
        assert b"is sealed" in solo.call("run", "-c", "c", "echo", stdout=full, code=125).stderr
        for command in ["tar", "c"], ["log"], ["receipt", "c"], ["--help"]:
            assert b"No space" in solo.call(*command, stdout=full, code=2).stderr


def test_inputs_and_stdin_are_stored_and_signed(box):
    box.host("mkdir -p data/sub; echo one >data/sub/a; mkfifo data/p; echo two >f; chmod 600 f")
    box.host("ln -s f link")
    made = box.sh("mkdir d; echo three >d/x", channel="maker")
    inputs = ["all=@maker", "data=data", "f=~/link", "x=@maker:/outbox/d/x"]
    run = box.sh(
        "cd /inbox; cat data/sub/a f all/d/x x /dev/stdin",
        *(f"--input={spec}" for spec in inputs),
        "--stdin",
        feed=b"four\n",
    )
    assert run["stdout"] == "one\ntwo\nthree\nthree\nfour\n"
    assert run["skipped"] == [{"path": "/inbox/data/p", "reason": "fifo"}]
    assert [item["from"] for item in run["inputs"]] == [made["id"], None, None, made["id"]]
    statement = box.statement()
    signed = {
        item["name"]: "sha256:" + item["digest"]["sha256"]
        for item in statement["predicate"]["buildDefinition"]["resolvedDependencies"]
        if "digest" in item
    }
    assert (signed["inbox/f"], signed["inbox/all"]) == (sha256(b"two\n"), made["state"])
    assert box.out("cat", signed["stdin"]) == b"four\n"
    assert str(box.home) not in str(statement)
    assert box.sh("ls /inbox")["stdout"] == ""


def test_stdin_may_go_unread(solo):
    assert solo.sh("head -c 1", "--stdin", feed=b"x" * 5_000_000)["stdout"] == "x"


def test_the_store_never_gets_into_a_run(box):
    box.host("touch f")
    run = box.sh("ls /inbox/home", "-i", "home=.")
    assert (run["stdout"], run["skipped"][0]["reason"]) == ("f\n", "store")
    box.call("put", "c", ".")
    assert box.names() == ["f"]
    box.refused("put", "c", "store/signing.key", code=2, says="part of the store")
    box.refused("run", "-i", "s=store", "true", code=125, says="part of the store")


def test_put_copies_as_cp_would(box):
    box.host("mkdir -p d/sub; echo a >d/a; echo b >d/sub/b; echo f >f; ln -s f link")
    box.sh("mkdir sub; touch sub/old")
    box.call("put", "c", "d/", "f", "link")
    put = box.json("put", "c", "d/.")
    assert [change["path"] for change in put["changes"]] == ["a", "sub/b"]
    assert (box.names(), box.names("c:sub")) == (["a", "d", "f", "link", "sub"], ["b", "old"])
    assert box.sh("cat d/sub/b; cat link; test ! -L link; echo more >>f")["stdout"] == "b\nf\n"
    box.host("touch sub")
    box.refused("put", "c", "sub", code=2, says="cannot replace")


def test_get_leaves_out_links_that_lead_outside(box):
    box.sh(
        "mkdir d; echo x >f; ln -s ../f d/in; ln -s /etc/passwd absolute; ln -s ../.. d/up\n"
        "ln -s . here; ln -s here/../x sly"
    )
    warnings = box.call("get", "c", "out").stderr.decode().splitlines()
    assert [re.search("link (.*),", line)[1] for line in warnings] == ["absolute", "d/up", "sly"]
    assert box.host("cd out; find . -type l | sort; cat d/in") == "./d/in\n./here\nx\n"
    box.call("get", "c:d", "part")
    assert os.listdir(box.home / "part") == []
    box.call("get", "c:f", "new/folder")
    assert box.host("cat new/folder/f") == "x\n"
    assert box.call("get", "--unsafe-links", "c", "all").stderr == b""
    assert os.readlink(box.home / "all/absolute") == "/etc/passwd"
    box.refused("get", "c", "out", code=2, says="not an empty folder")
    box.refused("get", "c", "out/f", code=2, says="not an empty folder")


def test_history_forks_and_resets(box):
    first = box.sh("echo 1 >a; touch gone")
    second = box.sh("echo 2 >a; rm gone; touch new")
    assert box.text("diff", "c~1", "c") == "modified  a\ndeleted   gone\nadded     new\n"
    assert box.json("diff", "c~", "c") == second["changes"]
    assert box.json("diff", "c", "c") == []

    fork = box.json("fork", "c~1", "team/try")
    assert box.sh("cat a", channel="team/try")["stdout"] == "1\n"
    reset = box.json("reset", "c", first["id"])
    assert box.sh("ls")["stdout"] == "a\ngone\n"
    assert fork["state"] == reset["state"] == first["state"]
    assert [e["kind"] for e in box.json("log", "c")] == ["run", "reset", "run", "run"]
    assert box.text("cat", "c~2:a") == "2\n"
    assert len(box.text("log").splitlines()) == 6 and len(box.json("log", "-n", "2")) == 2
    assert [channel["name"] for channel in box.json("channels")] == ["c", "team/try"]
    box.refused("fork", "c", "team/try", code=2, says="exists already")
    box.refused("reset", "absent", "c", code=2, says="no channel")


def test_an_id_can_be_shortened(solo):
    run_id = solo.sh("true")["id"]
    for ref in run_id, run_id[:10], run_id[4:10], run_id.upper(), "c~0":
        assert solo.json("show", ref)["id"] == run_id
    solo.refused("show", run_id[:9], code=2, says="too short")


def test_the_default_store_follows_xdg(solo):
    del solo.env["OUTSEAL_STORE"]
    solo.call("key", "show")
    solo.env["XDG_DATA_HOME"] = str(solo.home / "data")
    solo.call("key", "show")
    for folder in ".local/share", "data":
        assert (solo.home / folder / "outseal/store.db").exists()


def test_hostile_text_stays_text_on_a_terminal(solo):
    evil = "\x1b]0;owned\x07\u009b2J"
    script = (
        f"echo '{evil}' | tee f '{evil}' /dev/stderr; ln -s '/{evil}' 'l{evil}'; mkfifo 'p{evil}'"
    )
    solo.sh("true")
    for command in [
        ["run", "-c", "c", "sh", "-c", script],
        ["ls", "-l", "c"],
        ["cat", "c:f"],
        ["cat", f"c:l{evil}"],
        ["show", "c"],
        ["log"],
        ["diff", "c~1", "c"],
        ["get", "c", "out"],
    ]:
        screen = on_terminal(solo, *command).replace(b"\x1b[K", b"")
        assert b"\\x1b]0;owned" in screen, command
        assert not re.search(b"[\x1b\x07\x9b]", screen), command
    assert solo.text("cat", "c:f") == evil + "\n"
    assert b"not for a terminal" in on_terminal(solo, "tar", "c")


def test_long_work_shows_progress_only_on_a_terminal(solo):
    solo.host("truncate -s 1G big")
    assert re.search(rb"\routseal: storing, [\d.]+ [MG]iB", on_terminal(solo, "put", "c", "big"))
    assert solo.call("put", "d", "big").stderr == b""


def test_every_command_has_help(solo):
    overview = solo.text("--help")
    names = re.findall(r"^  (\w+(?: [a-z]+)?) +[A-Z]", overview, re.MULTILINE)
    assert " ".join(names) == (
        "run exec session start session ls session stop session forward ps cancel logs "
        "put ls cat get tar diff apply channels log show fork reset merge drop rename "
        "verify why replay report receipt "
        "export import checkpoint key show key ls key rotate key trust key distrust image pull "
        "image import image commit image ls image refresh image rm grants drill doctor seal fsck "
        "prune gc backup serve token create token ls token revoke mcp worker"
    )
    for name in names:
        assert f"Usage: outseal {name} " in solo.text(*name.split(), "--help")
    assert solo.text("help", "run") == solo.text("run", "-h")
    assert re.fullmatch(r"outseal \d+\.\d+\.\d+\n", solo.text("--version"))
    assert not solo.store.exists()


def test_doctor_tries_a_container_and_adds_no_entry(box):
    assert box.json("doctor")["ok"] is True
    assert box.json("log") == []
    box.become += ["env", "PATH=/nonexistent"]
    assert b"apt install bubblewrap" in box.call("doctor", code=1).stdout
    box.refused("run", "true", code=125, says="apt install bubblewrap")


def test_a_run_that_is_recorded_after_its_channel_moved_on_is_listed(solo):
    first = solo.sh("true")
    doomed = solo.start_sh("echo; sleep 60")
    waiting = solo.start("run", "-c", "c", "true")
    locks = f":{(solo.store / 'locks').stat().st_ino} "
    wait_for(lambda: re.search(f"->.*{locks}", Path("/proc/locks").read_text()))
    doomed.kill()
    assert waiting.wait(30) == 0
    late, _, oldest = solo.json("log", "c")
    assert (late["status"], late["previous"], oldest["id"]) == ("interrupted", *[first["id"]] * 2)
    solo.call("verify", "c")
