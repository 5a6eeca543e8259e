"""Tests how a command finds its store and the files in its flags, and when it makes a store."""

import json
import os
import subprocess
from collections.abc import Callable

import pytest

from harness import Box
from http_server import Server
from upkeep import put

NEED_A_STORE = [
    *(["channels"], ["log"], ["show", "c"], ["ls", "c"], ["cat", "c:f"], ["get", "c", "out"]),
    *(["tar", "c"], ["diff", "c", "d"], ["verify", "c"], ["why", "data"], ["report", "c"]),
    *(["receipt", "c"], ["export", "c", "b.tar"], ["checkpoint"], ["grants"], ["key", "ls"]),
    *(["image", "ls"], ["token", "ls"], ["fork", "c", "d"], ["reset", "c", "d"], ["replay", "c"]),
    *(["key", "rotate"], ["image", "rm", "x"], ["image", "refresh"], ["token", "revoke", "x"]),
]


def test_a_command_that_needs_a_store_names_the_path_and_makes_nothing(solo: Box) -> None:
    (solo.home / "data").touch()
    for words in NEED_A_STORE:
        result = solo.call("--store=deep/typo", *words, code=None)
        assert result.returncode in (2, 125) and result.stdout == b"", words
        assert b"there is no store.db in deep/typo" in result.stderr, words
    del solo.env["OUTSEAL_STORE"]
    solo.refused("log", code=2, says=f"{solo.home}/.local/share/outseal")
    assert os.listdir(solo.home) == ["data"]


@pytest.mark.parametrize(
    "words",
    [
        ["run", "true"],
        ["run", "--json", "true"],
        ["key", "show"],
        ["key", "trust", "key.pem"],
        ["token", "create", "agent"],
        ["doctor", "--json"],
        ["mcp"],
    ],
)
def test_a_command_that_makes_a_store_says_so_once(solo: Box, words: list[str]) -> None:
    (solo.home / "key.pem").write_bytes(solo.out("key", "show", "--store=other"))
    first = solo.call(*words)
    assert first.stderr.count(f"new store at {solo.store}".encode()) == 1
    assert b"new store" not in first.stdout + solo.call("run", "true").stderr
    if "--json" in words:
        assert json.loads(first.stdout)


def test_a_put_says_so_in_its_summary_unless_it_is_quiet(solo: Box) -> None:
    (solo.home / "data").touch()
    assert f"new store at {solo.store}" in solo.text("put", "c", "data")
    quiet = solo.call("put", "-q", "c", "data", "--store=other")
    assert quiet.stdout + quiet.stderr == b""


def test_a_command_that_makes_a_store_and_fails_says_so_too(solo: Box) -> None:
    solo.refused("run", "--from=job", "-c", "c", "true", code=125, says="a new store was made at")
    solo.refused("serve", "--store=other", code=2, says="a new store was made at")


def test_a_server_says_so_when_it_starts(solo: Box) -> None:
    server = solo.start("serve", "--listen=127.0.0.1:0")
    assert server.stderr.readline() == f"outseal: made a new store at {solo.store}\n".encode()


def test_a_server_does_not_make_a_store_in_place_of_one_that_was_moved(
    solo: Box, server: Server
) -> None:
    solo.store.rename(solo.home / "moved")
    server.call("GET", "/v1/channels", status=500)
    assert not solo.store.exists()


@pytest.mark.parametrize(
    ("flags", "variables", "folder"),
    [
        (["--store=~/x"], {}, "x"),
        ([], {"OUTSEAL_STORE": "~/x"}, "x"),
        ([], {"OUTSEAL_STORE": "", "XDG_DATA_HOME": "~/x"}, "x/outseal"),
    ],
)
def test_a_tilde_in_the_stores_path_is_the_home_folder(
    solo: Box, flags: list[str], variables: dict[str, str], folder: str
) -> None:
    solo.env |= variables
    solo.call("key", "show", *flags)
    assert (solo.home / folder / "signing.key").exists() and os.listdir(solo.home) == ["x"]


def test_a_tilde_is_the_home_folder_in_every_flag_that_takes_a_path(
    solo: Box, serve: Callable[..., Server]
) -> None:
    solo.host("mkdir data; echo mounted >data/file")
    assert solo.sh(f"cat {solo.home}/data/file", "--mount=~/data")["stdout"] == "mounted\n"
    solo.export_proof()
    (solo.home / "checkpoint").write_bytes(solo.out("checkpoint"))
    solo.call("export", "c", "b.tar", "--checkpoint=~/checkpoint")
    solo.call("verify", "--key=~/key.pem", "--bundle=~/b.tar")
    solo.call("verify", "--key=~/key.pem", "--receipt=~/receipt.json")

    serve(listen="unix:~/socket")
    solo.env |= {"OUTSEAL_TOKEN": solo.token, "OUTSEAL_KEY": "~/key.pem"}
    solo.call("verify", "c", "--remote=unix:~/socket")
    solo.env |= {"OUTSEAL_URL": "unix:~/socket", "OUTSEAL_KEY": "", "XDG_CONFIG_HOME": "~/settings"}
    solo.call("verify", "c")
    assert (solo.home / "socket").is_socket() and (solo.home / "settings/outseal").is_dir()


def test_a_tilde_that_is_not_a_whole_name_stays_as_it_is(solo: Box) -> None:
    solo.call("key", "show", "--store=~x")
    assert solo.sh("echo $WORD", "-e", "WORD=~/x")["stdout"] == "~/x\n"
    assert (solo.home / "~x/store.db").exists()


@pytest.mark.parametrize(
    "line",
    [
        "verify c --key <(cat key.pem) --checkpoint <(cat checkpoint) --path data <(cat data)",
        "verify c --key /dev/stdin < <(cat key.pem)",
        "verify --key <(cat key.pem) --receipt <(cat receipt.json) <(cat artifact.tar)",
        "verify c --remote $URL --key <(cat key.pem) --checkpoint <(cat checkpoint)",
        "export c b.tar --remote $URL --key <(cat key.pem) --checkpoint <(cat checkpoint)",
        "report c --key <(cat key.pem) --checkpoint <(cat checkpoint)",
        "fsck --key <(cat key.pem)",
    ],
)
def test_a_key_a_checkpoint_or_a_receipt_may_be_a_pipe(
    solo: Box, server: Server, line: str
) -> None:
    put(solo, "c", data=b"data")
    solo.export_proof()
    (solo.home / "checkpoint").write_bytes(solo.out("checkpoint"))
    env = solo.env | {"URL": server.url, "OUTSEAL_TOKEN": solo.token}
    argv = ["bash", "-c", f"{solo.program} {line}"]
    result = subprocess.run(argv, cwd=solo.home, env=env, capture_output=True, timeout=60)
    assert result.returncode == 0, result.stderr


def test_an_endless_pipe_is_refused(solo: Box) -> None:
    put(solo, "c", data=b"data")
    with subprocess.Popen(["head", "-c", "64M", "/dev/zero"], stdout=subprocess.PIPE) as source:
        result = solo.call("verify", "c", "--key=/dev/stdin", stdin=source.stdout, code=2)
    assert b"--key: /dev/stdin" in result.stderr
