"""Tests that this build opens, verifies and continues stores and bundles of every format."""

import contextlib
import json
import os
import sqlite3
import subprocess
import tarfile

import pytest

from bundle_checks import judge_bundle
from fixture_files import FIXTURES, unpack
from harness import Box, in_private_mounts, need_root, sha256
from http_server import Client
from upkeep import assert_sound


def each(kind):
    names = sorted(path.name for path in FIXTURES.glob(f"{kind}-*.tar.xz"))
    return pytest.mark.parametrize("name", names)


def as_before(now, then):
    """Returns `now` without the fields that `then` does not have."""
    if isinstance(then, dict):
        return {key: as_before(now[key], then[key]) for key in then}
    if isinstance(then, list):
        return [as_before(*pair) for pair in zip(now, then, strict=True)]
    return now


def test_the_present_formats_have_their_fixtures(solo):
    solo.sh("true")
    [(version,)] = solo.sql("PRAGMA user_version")
    solo.call("export", "c", "b.tar")
    with tarfile.open(solo.home / "b.tar") as bundle:
        name = bundle.extractfile("format").read().decode().strip().removeprefix("outseal-")
    for fixture in f"store-{version}", name:
        assert (FIXTURES / f"{fixture}.tar.xz").exists(), "run tests/support/make_fixture.py"


@each("store")
def test_a_store_gives_its_old_answers_and_goes_on(solo, serve, name):
    unpack(solo, name)
    died, *log = solo.json("log")
    assert died["status"] == "interrupted"
    answers = json.loads((solo.home / "answers.json").read_text())
    for words, then in answers["json"]:
        assert as_before(log if words == ["log"] else solo.json(*words), then) == then, words
    for words, digest in answers["digests"]:
        assert sha256(solo.out(*words)) == digest, words
    assert [image["name"] for image in solo.json("image", "ls")] == ["fixture:1"]
    assert_sound(solo)

    run = solo.sh("cat joined; wc -l <a/link; echo new >new")
    assert (run["stdout"], run["previous"]) == ("theirs\nfed\n99999\n", log[0]["id"])
    agent = Client(serve().url, (solo.home / "token").read_text().strip())
    assert agent.read("/v1/runs/c/files/new") == b"new\n"
    for words in ["key", "rotate"], ["prune", "--keep=1"], ["gc"], ["export", "c", "b.tar"]:
        solo.call(*words)
    assert solo.json("verify", "c", "--checkpoint=checkpoint")["pruned"] and assert_sound(solo)


@each("store")
def test_many_may_be_first_to_open_a_store(solo, name):
    unpack(solo, name)
    for process in [solo.start("fsck") for _ in range(4)]:
        assert process.wait() == 0, process.stderr.read()
    assert [entry["status"] for entry in solo.json("log")].count("interrupted") == 1


def schema_of(box: Box) -> list[tuple]:
    return box.sql("SELECT type, name, sql FROM sqlite_schema ORDER BY name")


def test_a_migrated_store_has_the_schema_of_a_new_one_and_the_same_signed_bytes(solo: Box) -> None:
    solo.call("key", "show")
    new = schema_of(solo), solo.sql("PRAGMA user_version")
    solo.host("rm -r store")
    unpack(solo, "store-4.tar.xz")
    entries = solo.sql("SELECT * FROM entries")
    assert solo.sql("PRAGMA user_version") == [(4,)]

    solo.sh("echo new >new")
    assert (schema_of(solo), solo.sql("PRAGMA user_version")) == new and new[1] == [(5,)]
    assert solo.sql("SELECT * FROM entries")[: len(entries)] == entries
    versions = [
        solo.statement(ref)["predicate"]["buildDefinition"]["internalParameters"]["version"]
        for ref in ("c~1", "c")
    ]
    assert versions == [1, 2] and solo.json("verify", "c")["ok"]


def test_a_store_is_not_migrated_under_a_process_that_has_it_open(solo: Box) -> None:
    unpack(solo, "store-4.tar.xz")
    solo.env["OUTSEAL_LOCK_TIMEOUT"] = "200ms"
    with contextlib.closing(sqlite3.connect(solo.store / "store.db")) as older:
        unfinished = older.execute("SELECT id FROM intents").fetchall()
        line = solo.refused("log", code=2, says="cannot be upgraded while an older Outseal")
        assert f"process {os.getpid()} " in line
        assert older.execute("PRAGMA user_version").fetchall() == [(4,)]
        assert older.execute("SELECT id FROM intents").fetchall() == unfinished
    assert assert_sound(solo)


@each("store")
def test_a_store_on_read_only_media_can_be_read_as_it_is(solo: Box, name: str) -> None:
    need_root()
    unpack(solo, name)
    before = (solo.store / "store.db").read_bytes()
    solo.setup = in_private_mounts("mount --bind -o ro store store")
    answers = json.loads((solo.home / "answers.json").read_text())
    for words, digest in answers["digests"]:
        assert sha256(solo.out(*words)) == digest, words
    for words in ["log"], ["verify", "c"], ["fsck"], ["export", "c", "b.tar"], ["backup", "b.db"]:
        solo.call(*words)
    assert b"ead-only" in solo.call("put", "c", "token", code=2).stderr
    assert (solo.store / "store.db").read_bytes() == before


def test_another_users_store_is_read_without_being_migrated(user: Box) -> None:
    need_root()
    unpack(user, "store-4.tar.xz")
    subprocess.run(["chown", "-R", str(user.uid), user.store], check=True)
    user.become = []
    assert user.text("cat", "c:joined") == "theirs\nfed\n"
    assert user.sql("PRAGMA user_version") == [(4,)]


@pytest.mark.parametrize("version", [1, 3])
def test_a_format_that_was_never_released_is_refused_and_left_alone(
    solo: Box, version: int
) -> None:
    unpack(solo, "store-4.tar.xz")
    solo.sql(f"PRAGMA user_version = {version}")
    before = (solo.store / "store.db").read_bytes()
    solo.refused("log", code=2, says=f"format {version}, from a build that was never released")
    assert (solo.store / "store.db").read_bytes() == before


@each("bundle")
def test_a_bundle_verifies_and_can_be_continued(solo, name):
    unpack(solo, name)
    keys = ["key.pem", "theirs.pem"]
    head = judge_bundle(solo, "bundle.tar", keys=keys, checkpoint="checkpoint")["id"]
    for key in keys:
        solo.call("key", "trust", key)
    solo.call("import", "bundle.tar")
    assert solo.sh("cat joined", "--from", head)["stdout"] == "theirs\nfed\n"
    assert solo.json("verify", "c")["ok"] and assert_sound(solo)
    (solo.home / "joined").write_bytes(solo.out("cat", "c:joined"))
    solo.call("verify", "--key=key.pem", "--receipt=receipt.json", "joined")
