"""Tests that `import` takes all of a bundle or none, and only from a trusted key."""

import os
import shutil

import pytest

import forge
from bundle_checks import judge_bundle
from forge import Bundle, Key

THEIRS = ["--store", "theirs"]


def publish(box, store, ref="c", *flags):
    """Exports a store's bundle to STORE.tar and its key to STORE.pem."""
    box.call("export", ref, f"{store}.tar", "--store", store, *flags)
    (box.home / f"{store}.pem").write_bytes(box.out("key", "show", "--all", "--store", store))


def take(box, store, *flags):
    box.call("key", "trust", f"{store}.pem", *flags)
    return box.json("import", f"{store}.tar", *flags)


def contents(box):
    tables = box.sql("SELECT name FROM sqlite_schema WHERE type = 'table'")
    return {name: box.sql(f"SELECT * FROM {name}") for (name,) in tables}


@pytest.fixture
def runs(solo):
    made = [
        solo.sh("echo draft >draft; seq 90000 >large; touch -d 2001-01-01 large", *THEIRS),
        solo.sh("rm draft; wc -l <large >count; echo logged", *THEIRS),
    ]
    publish(solo, "theirs", "c", "--with=logs")
    return made


def test_the_work_goes_on_from_an_import(solo, runs):
    mine = solo.sh("touch mine")
    entry = take(solo, "theirs")
    assert (entry["kind"], entry["parent"], entry["channel"]) == ("import", runs[1]["id"], None)
    assert [(c["name"], c["head"]) for c in solo.json("channels")] == [("c", mine["id"])]
    assert [e["id"] for e in solo.json("log")] == [entry["id"], mine["id"]]
    for command in "receipt", "tar", "ls":
        assert solo.out(command, runs[1]["id"]) == solo.out(command, "c", *THEIRS)
    assert solo.json("show", runs[1]["id"]) == {**runs[1], "imported": True}

    script = "cat count; date -r large +%Y"
    assert solo.sh(script, "--from", runs[1]["id"], channel=None)["stdout"] == "90000\n2001\n"
    solo.call("fork", entry["id"], "d")
    solo.sh("cp count again", channel="d")
    result = solo.json("verify", "d")
    assert (result["entries"], result["signers"]) == (5, [runs[0]["signer"], mine["signer"]])
    solo.call("replay", runs[0]["id"])


def test_only_a_trusted_key_is_taken_or_believed(solo, runs):
    solo.sh("true")
    before = contents(solo)
    solo.refused("import", "theirs.tar", code=1, says="outseal key trust")
    assert contents(solo) == before

    solo.call("fork", take(solo, "theirs")["id"], "d")
    solo.call("key", "distrust", runs[0]["signer"])
    for command in ["verify", "d"], ["cat", runs[1]["id"] + ":count"], ["import", "theirs.tar"]:
        solo.refused(*command, code=1, says="which this store distrusts")
    solo.sh("echo mine >mine", channel="d")
    solo.host("echo mine >mine")
    earlier = solo.json("why", "mine", "--depth", "9")["parent_entry"]["parent_entry"]
    assert (earlier["trusted"], earlier["parent_entry"]["trusted"]) == (True, False)
    (solo.home / "checkpoint").write_bytes(solo.out("checkpoint"))
    solo.call("verify", "c", "--checkpoint", "checkpoint")
    solo.call("key", "trust", runs[0]["signer"])
    solo.call("verify", "d")


def test_a_bad_bundle_changes_nothing(solo, runs):
    solo.call("key", "trust", "theirs.pem")
    before = contents(solo)
    data = (solo.home / "theirs.tar").read_bytes()
    climbing = Bundle(solo.home / "theirs.tar")
    climbing["../escaped"] = b"x"
    for bad, says in [
        (data[:-2048], "cut short"),
        (data.replace(b"\n89999\n", b"\n99999\n"), "/outbox/large"),
        (climbing.seal(Key(solo.home / "theirs")).tar(), "no part of a bundle"),
    ]:
        (solo.home / "bad.tar").write_bytes(bad)
        solo.refused("import", "bad.tar", code=1, says=says)
        assert contents(solo) == before


def test_a_known_id_with_another_digest_refuses_it_all(solo, runs):
    solo.sh("true")
    forge.rewrite(solo, "c", lambda it: forge.metadata(it).update(invocationId=runs[1]["id"]))
    solo.call("key", "trust", "theirs.pem")
    before = contents(solo)
    solo.refused("import", "theirs.tar", code=1, says="not the entry that is known by that id")
    assert contents(solo) == before


def test_omitted_files_are_not_damage_and_can_come_later(solo, runs):
    early = runs[0]["id"]
    entry = take(solo, "theirs")
    assert solo.json("verify", entry["id"])["omitted"] == 2
    solo.refused("verify", entry["id"], "--require=complete", code=1, says="omitted")
    solo.refused("verify", early, code=1, says="export --complete")
    assert solo.names(early) == ["draft", "large"]
    for command in ["cat", f"{early}:draft"], ["get", early, "out"], ["tar", early]:
        solo.refused(*command, code=2, says="export --complete")
    solo.refused("fork", early, "d", code=2, says="export --complete")
    solo.refused("replay", runs[1]["id"], code=2, says="export --complete")
    solo.refused("export", entry["id"], "b.tar", "--complete", code=2, says="export --complete")

    publish(solo, "theirs", "c", "--complete")
    solo.call("import", "theirs.tar")
    solo.call("verify", entry["id"], "--require=complete")
    assert solo.text("cat", f"{early}:draft") == "draft\n"


def test_content_that_did_arrive_cannot_pass_for_omitted(solo, runs):
    entry = take(solo, "theirs")
    solo.sql("DELETE FROM chunks WHERE data = ?", b"90000\n")
    solo.refused("verify", entry["id"], code=1, says="/outbox/count")


def test_a_bundle_is_passed_on_and_comes_home(solo, runs):
    third = ["--store", "third"]
    solo.call("fork", take(solo, "theirs")["id"], "c")
    solo.sh("cp count copy")
    publish(solo, "store")
    both = ["store.pem", "theirs.pem"]
    assert judge_bundle(solo, "store.tar", keys=both)["entries"] == 5
    for key in both:
        judge_bundle(solo, "store.tar", keys=[key], says="not a trusted key")

    solo.call("key", "trust", "theirs.pem", *third)
    solo.call("fork", take(solo, "store", *third)["id"], "c", *third)
    solo.sh("cp copy last", *third)
    publish(solo, "third")
    assert judge_bundle(solo, "third.tar", keys=[*both, "third.pem"])["entries"] == 8

    solo.call("key", "trust", "store.pem", *THEIRS)
    home = take(solo, "third", *THEIRS)
    assert solo.json("verify", home["id"], "--require=complete", *THEIRS)["entries"] == 9
    assert solo.json("show", "c", *THEIRS) == runs[1]


def test_an_entry_that_no_import_brought_is_refused(solo, runs):
    take(solo, "theirs")
    solo.call("export", runs[1]["id"], "b.tar")
    publish(solo, "store", runs[1]["id"])
    both = ["store.pem", "theirs.pem"]
    judge_bundle(solo, "b.tar", keys=both)
    bundle = Bundle(solo.home / "b.tar")
    del bundle[bundle.named("imports/")[0]]
    (solo.home / "b.tar").write_bytes(bundle.seal(Key(solo.store)).tar())
    judge_bundle(solo, "b.tar", keys=both, says="no import brought it")


def test_imports_at_once_both_land(solo, runs):
    solo.call("key", "trust", "theirs.pem")
    for process in [solo.start("import", "theirs.tar") for _ in range(4)]:
        assert process.wait() == 0, process.stderr.read()
    (solo.home / "checkpoint").write_bytes(solo.out("checkpoint"))
    for entry in solo.json("log"):
        assert solo.json("verify", entry["id"], "--checkpoint", "checkpoint")["entries"] == 3


def test_a_store_takes_back_its_own_bundle(solo):
    solo.sh("echo first >f")
    shutil.copytree(solo.store, solo.home / "backup")
    lost = solo.sh("echo second >f")
    solo.call("export", "c", "b.tar")
    solo.drop_cache()
    shutil.rmtree(solo.store)
    os.rename(solo.home / "backup", solo.store)
    entry = solo.json("import", "b.tar")
    solo.call("reset", "c", entry["id"])
    assert solo.text("cat", "c:f") == "second\n" and entry["parent"] == lost["id"]
    solo.call("verify", "c")
    solo.call("export", "c", "b.tar")
    judge_bundle(solo, "b.tar")
