"""Every build opens, verifies and continues a store and a bundle of each earlier format."""

import json
import subprocess
import tarfile

import pytest

from harness import REPO, sha256
from serving import Client
from upkeep import assert_sound
from verifiers import judge_bundle

FIXTURES = REPO / "tests/fixtures"


def each(kind):
    names = sorted(path.name for path in FIXTURES.glob(f"{kind}-*.tar.xz"))
    return pytest.mark.parametrize("name", names)


def unpack(box, name):
    subprocess.run(["tar", "-xf", FIXTURES / name, "--no-same-owner"], cwd=box.home, check=True)


def as_before(now, then):
    """`now`, less the fields that have been added since."""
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
        assert (FIXTURES / f"{fixture}.tar.xz").exists(), "run tests/e2e/make_fixture.py"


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
