"""Tests that `fsck` finds damage and says what it touches, and that the same content heals it."""

import json
import os
import random
import shutil

import pytest

import images
from harness import LONG, MIB, sha256
from upkeep import assert_sound, damage, noise, put

SEED = int(os.environ.get("OUTSEAL_SEED", "1"))


def problems(box):
    report = json.loads(box.call("fsck", "--json", code=1).stdout)
    assert not report["ok"] and report["problem_count"] == len(report["problems"])
    assert report["damaged"] == list(dict.fromkeys(p["id"] for p in report["problems"] if p["id"]))
    return {(p["kind"], p["id"], p["path"]) for p in report["problems"]}


@pytest.mark.parametrize("size", [100, MIB])
def test_it_names_every_run_and_file_and_a_put_heals_them(solo, size):
    data = noise(size, 1)
    clean = put(solo, "c", other=b"other")
    writer = put(solo, "c", data=data)
    mover = solo.sh("mkdir sub; mv data sub/moved")["id"]
    heir = solo.sh("true")["id"]
    reader = solo.sh("cat /inbox/x", "-ix=data", channel="d")["id"]
    solo.sh("rm -r sub")
    assert assert_sound(solo)["entries"] == 6
    damage(solo, data)

    touched = [(writer, "/outbox/data"), (mover, "/outbox/sub/moved"), (heir, "/outbox/sub/moved")]
    touched += [(writer, "artifact"), (mover, "artifact"), (reader, "/inbox/x"), (reader, "stdout")]
    assert problems(solo) == {("content", *where) for where in touched}
    told = solo.call("fsck", code=1)
    assert f"{heir} on c: /outbox/sub/moved: " in told.stdout.decode()
    assert b"touches 4 entries; 'outseal put' the same files" in told.stderr
    assert solo.json("verify", clean)["ok"] and solo.out("cat", f"{heir}:other") == b"other"
    solo.drop_cache()
    assert solo.sh("cat other")["stdout"] == "other"

    solo.call("put", "elsewhere", "data")
    assert assert_sound(solo) and solo.out("cat", f"{writer}:data") == data


@pytest.mark.parametrize("step", ["cp /inbox/x new", "mv sub renamed", "touch -cr sub/a sub/a"])
def test_a_run_heals_what_it_would_otherwise_be_tied_to(solo, step):
    data = noise(MIB, 1)
    (solo.home / "x").write_bytes(data)
    solo.sh("mkdir sub; cp /inbox/x sub/a; mkfifo pipe; sleep 0.05", "-ix=x")
    damage(solo, data)
    run = solo.sh(f"{step}; mkfifo pipe", *["-ix=x"] * ("inbox" in step))
    assert run["skipped_count"] == 1 and assert_sound(solo)


def test_it_goes_on_past_receipts_heads_and_records(solo):
    ids = [put(solo, channel, data=channel.encode()) for channel in "aabbc"]
    images.load(solo, images.tar_of(images.file("mark", lost := noise(100, 1))))
    solo.call("token", "create", "agent")
    solo.sql("UPDATE entries SET signature = zeroblob(64) WHERE id = ?", ids[0])
    solo.sql(
        "UPDATE heads SET entry = (SELECT digest FROM entries WHERE id = ?) WHERE channel = 'b'",
        ids[2],
    )
    solo.sql("UPDATE tokens SET signature = zeroblob(64)")
    solo.sql("INSERT INTO chunks VALUES (?, 4, ?)", bytes.fromhex(sha256(b"true")[7:]), b"else")
    damage(solo, lost)
    assert problems(solo) == {
        ("receipt", ids[0], None),
        ("log", ids[3], None),
        ("channel", None, None),
        ("token", None, None),
        ("image", None, "tool:1:/mark"),
        ("unused", None, None),
    }
    assert solo.json("verify", ids[4])["ok"] and solo.out("cat", "a:data") == b"a"


def test_a_name_cannot_drive_the_terminal(solo):
    data = noise(100, 1)
    (solo.home / "x").write_bytes(data)
    solo.sh("cp /inbox/x \"$(printf 'a\\033[2J\\n\\377')\"", "-ix=x")
    damage(solo, data)
    assert "/outbox/a\\x1b[2J\\x0a\\xff: " in solo.call("fsck", code=1).stdout.decode()
    listed = json.loads(solo.call("fsck", "--json", code=1).stdout)["problems"]
    assert any("path_base64" in problem for problem in listed)


def test_it_needs_only_the_public_key(solo):
    put(solo, "c", data=b"data")
    (solo.home / "key.pem").write_bytes(solo.out("key", "show"))
    (solo.store / "signing.key").unlink()
    solo.refused("fsck", code=2, says="put its own key back")
    assert not assert_sound(solo, "--key=key.pem")["has_key"]
    (solo.home / "other.pem").write_bytes(solo.out("key", "show", "--store=other"))
    solo.call("fsck", "--key=other.pem", code=1)


def test_whatever_a_disk_does_to_a_page_is_found_or_is_harmless(solo):
    chance = random.Random(SEED)
    files = {f"f{n}": noise(chance.choice([100, 5000, 300000]), n) for n in range(8)}
    ids = {name: put(solo, name, **{name: data}) for name, data in files.items()}
    solo.call("gc")
    shutil.copy(solo.store / "store.db", solo.home / "true.db")
    true = (solo.home / "true.db").read_bytes()
    pages = range(0, len(true), 16384)
    found = 0
    for start in pages if LONG else chance.sample(pages, 12):
        for offset, junk in (start, bytes(4096)), (start + 16383 - chance.randrange(64), b"\xa5"):
            for path in solo.store.glob("store.db*"):
                path.unlink()
            (solo.store / "store.db").write_bytes(true[:offset] + junk + true[offset + len(junk) :])
            verdict = solo.call("fsck", code=None)
            assert verdict.returncode in (0, 1, 2), verdict
            found += verdict.returncode != 0
            for name, data in files.items():
                read = solo.call("cat", f"{ids[name]}:{name}", code=None)
                assert read.stdout == data if read.returncode == 0 else verdict.returncode, offset
    print(f"{len(pages)} pages; {found} changes found")
    assert found >= 12
