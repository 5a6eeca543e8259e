"""Tests that /home/sandbox is part of a run's state, and how it differs from the outbox.

tests/support/conformance.py has the tests of home that every engine must pass.
"""

import contextlib
import os
from collections.abc import Callable
from typing import Any

import pytest

import images
from harness import MIB, Box, bytes_read, in_private_mounts, need_root, need_tools
from http_server import Server
from live_session import sessions_of
from mcp_client import McpClient

LIST = "cd; find . -mindepth 1 -printf '%p %y %m\\n' -type f -printf '%n %T@\\n' | sort"


def in_home(box: Box, channel: str = "c") -> list[str]:
    return box.sh("ls -A ~", channel=channel)["stdout"].split()


def signed_request(box: Box) -> dict[str, Any]:
    return box.statement()["predicate"]["buildDefinition"]["externalParameters"]


def test_a_git_setting_lasts_forks_and_resets(box: Box) -> None:
    need_tools("git")
    first = box.sh("git config --global user.name A")
    assert (first["changes"], signed_request(box)["home"]) == ([], True)
    box.call("fork", "c", "forked")
    box.sh("git config --global user.name B")
    box.host("echo x >f")
    box.call("put", "c", "f")
    box.drop_cache()
    names = [box.sh("git config user.name", channel=on)["stdout"] for on in ("c", "forked")]
    assert names == ["B\n", "A\n"]
    box.call("reset", "c", first["id"])
    again = box.sh("git config user.name")
    assert (again["stdout"], again["home"]) == ("A\n", first["home"])
    assert in_home(box, "other") == []
    box.call("verify", "c")
    box.call("fsck")


def test_home_comes_back_as_tools_left_it(box: Box) -> None:
    """The files stand for a module cache of Go, a key of ssh, an agent of gpg and a link of uv."""
    made = box.sh("""
cd; mkdir -p go/mod/a .ssh; echo code >go/mod/a/f; chmod -R a-w go/mod
chmod 700 .ssh; echo key >.ssh/id; chmod 600 .ssh/id; echo lib >cached; ln cached installed
touch -d @1234.5 go/mod/a/f .ssh/id cached
python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(".ssh/agent")'""")
    assert made["skipped"] == [{"path": "/home/sandbox/.ssh/agent", "reason": "socket"}]
    warm = box.sh(LIST)
    box.drop_cache()
    cold = box.sh(LIST)
    assert warm["stdout"] == cold["stdout"] and made["home"] == warm["home"] == cold["home"]
    assert cold["stdout"].splitlines() == [
        "./.ssh d 700",
        "./.ssh/id f 600",
        "./cached f 644",
        "./go d 755",
        "./go/mod d 555",
        "./go/mod/a d 555",
        "./go/mod/a/f f 444",
        "./installed f 644",
        *["1 1234.5000000000"] * 4,
    ]
    box.sh("chmod 0 ~")
    box.call("gc", "--drop-cache")
    assert not box.cached_home().exists() and box.workspaces() == []


def test_a_cached_home_is_reused_and_never_trusted(solo: Box) -> None:
    solo.sh("head -c 20M /dev/urandom >~/large; echo true >~/f; sleep 0.02")
    before = bytes_read()
    solo.sh("true")
    assert bytes_read() - before < 10 * MIB
    solo.host(f"cd {solo.cached_home()}; touch -r f ../t; echo fake >f; touch -r ../t f; touch new")
    assert solo.sh("cat ~/f; ls ~")["stdout"] == "true\nf\nlarge\n"


def test_a_cached_home_counts_against_the_cache_and_goes_with_a_prune(solo: Box) -> None:
    solo.set_policy({"cache_size": "3M"})
    empty = solo.sh("true")
    for channel in "old", "c":
        solo.sh(f"head -c 2M /dev/zero >~/f; echo {channel}-$((6 * 7))-words >~/g", channel=channel)
    assert (solo.cached_home("old").exists(), solo.cached_home().exists()) == (False, True)
    solo.call("gc")
    assert solo.cached_home().exists()
    solo.call("reset", "c", empty["id"])
    solo.call("prune", "c")
    solo.call("gc")
    assert not solo.stores("c-42-words") and in_home(solo, "old") == ["f", "g"]


@pytest.mark.parametrize("how", ["--no-home", "--no-scratch", "policy"])
def test_without_home_it_is_neither_seen_nor_changed(solo: Box, how: str) -> None:
    before = solo.sh("head -c 2M /dev/zero >~/f")
    solo.set_policy({"no_scratch": how == "policy"})
    flags = [] if how == "policy" else [how]
    script = "echo $HOME; ! ls /home/sandbox/f; ! mkdir -p /home/sandbox/d; touch made"
    run = solo.sh(script, *flags, "--outbox-size=1M")
    assert (run["stdout"], run["home"]) == ("/tmp\n", before["home"])
    assert signed_request(solo)["home"] is False and solo.json("replay", "c")["same"]
    assert solo.sh("true", *flags, channel="new")["home"] is None
    solo.set_policy({})
    assert in_home(solo) == ["f"]
    solo.call("verify", "c")


def test_a_run_that_does_not_advance_leaves_the_channels_home(solo: Box) -> None:
    solo.sh("touch ~/old")
    solo.sh("touch ~/failed; false", "--atomic", code=1)
    assert in_home(solo) == ["old"]
    process = solo.start_sh("touch ~/interrupted; echo; sleep 60")
    process.kill()
    process.wait()
    assert in_home(solo) == ["old"]
    solo.call("verify", "c")


def test_a_damaged_home_is_refused_and_can_be_done_without(solo: Box) -> None:
    solo.sh("echo true >~/f; echo result >r")
    solo.sql("UPDATE chunks SET data = ? WHERE data = ?", b"fake\n", b"true\n")
    solo.drop_cache()
    solo.refused("run", "-c", "c", "true", code=125, says="--no-home")
    assert solo.sh("cat r", "--no-home")["stdout"] == "result\n"


def test_a_secret_in_home_is_withheld_without_failing_the_run(box: Box) -> None:
    box.env["TOKEN"] = "a-canary-value"
    box.sh("echo anonymous >~/.netrc")
    run = box.sh("echo $TOKEN | tee ~/.netrc >~/$TOKEN; touch ~/kept f", "--secret=TOKEN")
    assert (run["status"], run["advanced"]) == ("exited", True)
    assert [item["reason"] for item in run["skipped"]] == ["secret"] * 2
    assert run["skipped"][0]["path"] == "/home/sandbox/.netrc"
    assert not box.stores("canary")
    assert box.sh("cat ~/.netrc; ls ~")["stdout"] == "anonymous\nkept\n"
    both = box.sh("echo $TOKEN | tee ~/a >leak", "--secret=TOKEN", code=125)
    assert both["error"].startswith("leak holds a secret")


def test_home_and_the_outbox_share_one_quota(solo: Box) -> None:
    before = solo.sh("head -c 600K /dev/zero >~/f", "--outbox-size=1M")
    flags = ["-c", "c", "--outbox-size=1M"]
    script = "touch ~/new; head -c 600K /dev/zero >f"
    said = solo.call("run", *flags, "sh", "-c", script, code=137).stderr.decode()
    assert "home stays as it was before the run" in said and "--no-home" in said
    run = solo.json("show", "c")
    assert (run["status"], run["home"], solo.names()) == ("outbox_limit", before["home"], ["f"])

    # The state is now over its quota. A run may read it and shrink it, but not grow it.
    solo.sh("cat f ~/f >/dev/null", "--outbox-size=1M")
    assert solo.sh("touch ~/g; echo x >~/g", "--outbox-size=1M", code=137)["home"] == run["home"]
    solo.sh("rm ~/f; echo x >~/g", "--outbox-size=1M")
    assert in_home(solo) == ["g"]
    solo.call("verify", "c")


def test_falling_back_to_the_parents_home_cannot_grow_a_state_for_ever(solo: Box) -> None:
    solo.sh("head -c 900K /dev/zero >~/f", "--outbox-size=1M")
    solo.sh("head -c 900K /dev/zero >f", "--outbox-size=1M", "--no-home")
    run = solo.sh("mv ~/f g", "--outbox-size=1M", code=137)
    assert (run["status"], run["advanced"]) == ("outbox_limit", False)
    assert solo.sh("mv f ~/g", "--outbox-size=1M", code=137)["advanced"]
    assert in_home(solo) == ["f"]


def test_a_home_that_a_bundle_left_out_starts_empty(solo: Box, user: Box) -> None:
    made = solo.sh("echo private >~/f; touch f")
    (user.home / "key.pem").write_bytes(solo.out("key", "show"))
    user.call("key", "trust", "key.pem")
    user.call("import", "-", feed=solo.out("export", "c", "-"))
    user.call("fork", made["id"], "c")
    user.sh("head -c 2M /dev/zero >~/large", "--outbox-size=1M", code=137)
    result = user.call("run", "-c", "c", "sh", "-c", "ls . ~; touch ~/new")
    assert result.stdout == b".:\nf\n\n/home/sandbox:\n" and b"empty home" in result.stderr
    assert in_home(user) == ["new"]
    user.call("verify", "c")
    user.call("fsck")


LAYOUTS = {
    "folders": [images.file("home/alice/f", "hers"), images.file("home/sandbox/old", "x")],
    "a link": [images.file("var/home/alice/f", "hers"), images.link("home", "var/home")],
    "a link for home": [images.file("home/alice/f", "hers"), images.link("home/sandbox", "/usr")],
    "a file": [images.file("home", "x")],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_home_is_mounted_whatever_an_image_has_there(solo: Box, layout: str) -> None:
    images.load(solo, images.Image([*images.busybox(), *LAYOUTS[layout]], pack=bytes))
    solo.run_flags = ["--image=tool:1"]
    solo.sh("touch ~/new")
    assert in_home(solo) == (["new", "old"] if layout == "folders" else ["new"])
    if layout != "a file":
        assert solo.sh("cat /home/alice/f")["stdout"] == "hers"


@pytest.fixture
def with_homes(box: Box) -> Box:
    """Gives a box whose commands see a /home with the folders of two users."""
    need_root()
    box.host("mkdir -p homes/alice homes/sandbox/d/data; echo hers >homes/alice/f")
    box.host("cd homes/sandbox; echo one >d/data/f; echo two >file")
    box.setup = in_private_mounts(f"mount --bind {box.home}/homes /home")
    return box


def test_the_hosts_files_under_home_can_be_mounted(with_homes: Box) -> None:
    box = with_homes
    mounts = [f"--mount=/home/{path}" for path in ("alice", "sandbox/d/data", "sandbox/file")]
    run = box.sh("cat /home/alice/f ~/d/data/f ~/file; ! touch ~/d/data/g; touch ~/own", *mounts)
    assert (run["stdout"], in_home(box)) == ("hers\none\ntwo\n", ["own"])

    box.sh(f"ln -s /oldroot{box.home}/homes/alice ~/d")
    box.refused("run", "-c", "c", *mounts, "true", code=125, says="folder at /home/sandbox/d,")
    assert os.listdir(box.home / "homes/alice") == ["f"]
    for whole in "/home", "/home/sandbox":
        box.refused("run", f"--mount={whole}", "true", code=125, says="--no-home")
        box.sh("test -f /home/sandbox/file", f"--mount={whole}", "--no-home")


def test_a_session_does_not_seal_the_mount_points_in_home(with_homes: Box) -> None:
    with sessions_of(with_homes) as start:
        session = start("--mount=/home/sandbox/d/data", "--mount=/home/sandbox/file")
        assert session.sh("cat ~/file; touch ~/own")["stdout"] == "two\n"
        with_homes.call("fork", "c", "first")
        session.sh("touch ~/d/own")
        with_homes.call("fork", "c", "second")
    assert (in_home(with_homes, "first"), in_home(with_homes, "second")) == (["own"], ["d", "own"])


def test_a_servers_callers_have_their_own_homes_or_none(
    solo: Box, serve: Callable[..., Server]
) -> None:
    server = serve()
    ours, theirs = (server.client(name, f"--prefix={name}") for name in ("ours", "theirs"))
    made = ours.sh("echo private >~/f", channel="ours/c")
    assert theirs.sh("ls -A ~", channel="theirs/c")["stdout"] == ""
    theirs.sh("cat ~/f", channel="theirs/d", status=404, **{"from": made["id"]})
    assert ours.sh("cat ~/f", channel="ours/c")["stdout"] == "private\n"
    assert ours.sh("echo ~", channel="ours/c", home=False)["stdout"] == "/tmp\n"
    assert serve("--no-home").sh("echo ~", home=True)["stdout"] == "/tmp\n"

    (solo.home / "key.pem").write_bytes(solo.out("key", "show"))
    solo.env |= {"OUTSEAL_URL": server.url, "OUTSEAL_TOKEN": ours.token, "OUTSEAL_KEY": "key.pem"}
    assert in_home(solo, "ours/c") == ["f"]
    assert solo.sh("echo ~", "--no-home", channel="ours/c")["stdout"] == "/tmp\n"


@pytest.mark.parametrize("flags, lasts", [([], True), (["--no-home"], False)])
def test_home_lasts_between_mcp_calls(solo: Box, flags: list[str], lasts: bool) -> None:
    with contextlib.closing(McpClient(solo, *flags)) as client:
        client.use("run_command", command="touch ~/f")
        assert client.use("run_command", command="ls ~")["stdout"] == ("f\n" if lasts else "")
