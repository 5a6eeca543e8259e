"""Tests that `backup` saves one moment of a live store, which the manual's steps restore."""

import os
import shutil
import stat

from harness import snippets
from upkeep import assert_sound, put

RESTORED = ["--store", "restored"]


def test_the_manuals_steps_restore_it_and_a_later_checkpoint_calls_that_a_rollback(box):
    back_up, restore = snippets("docs/how-to/back-up-and-restore.md", "sh")[-2:]
    box.env["PATH"] += f":{box.program.parent}"
    box.set_policy({"limits": {"maximum": {"timeout": "5s"}}})
    box.sh("echo early >file")
    box.host("outseal checkpoint >early; mkdir safe")
    box.host(back_up)
    for name in "store-backup.db", "safe/keys.tar":
        assert stat.S_IMODE((box.home / name).stat().st_mode) == 0o600
    assert sorted(box.host("tar -tf safe/keys.tar").split()) == [
        "./",
        "./policy.json",
        "./signing.key",
    ]
    secret = (box.store / "signing.key").read_bytes().splitlines()[1]
    assert secret not in (box.home / "store-backup.db").read_bytes()
    box.sh("echo late >file")
    box.host("outseal checkpoint >late; mv store lost")

    box.host(restore)
    assert box.sh("cat file")["stdout"] == "early\n"
    box.refused("run", "--timeout=6s", "true", code=125, says="maximum")
    box.call("verify", "c", "--checkpoint=early")
    box.call("verify", "c", "--checkpoint=late", code=1)


def test_opening_a_copy_leaves_the_live_runs_of_the_original_alone(solo):
    put(solo, "c", data=b"data")
    live = solo.start_sh("echo; sleep 60")
    (solo.home / "restored").mkdir()
    result = solo.json("backup", "restored/store.db")
    assert os.listdir(solo.home / "restored") == ["store.db"]
    assert (result["entries"], result["signer"]) == (1, solo.json("key", "show")["id"])
    shutil.copy(solo.store / "signing.key", solo.home / "restored")
    assert assert_sound(solo, *RESTORED)["entries"] == 1 and live.poll() is None
    live.terminate()
    assert live.wait() == 130 and solo.json("show", "c")["status"] == "cancelled"


def test_it_replaces_only_an_earlier_backup_of_the_same_store(solo):
    put(solo, "c", data=b"data")
    shutil.copytree(solo.store, solo.home / "restored")
    solo.call("backup", "b.db")
    put(solo, "c", data=b"more")
    assert solo.json("backup", "b.db")["entries"] == 2
    solo.call("put", "another", "data", *RESTORED)
    solo.call("key", "show", "--store=other")
    (solo.home / "link").symlink_to("store/store.db")
    before = {path: path.read_bytes() for path in solo.home.rglob("*") if path.is_file()}

    for words, says in [
        (["b.db", *RESTORED], "not an earlier backup"),
        (["b.db", "--store=other"], "not an earlier backup"),
        (["data"], "not an earlier backup"),
        (["store/store.db"], "in use"),
        (["restored/store.db"], "in use"),
        (["link"], "in use"),
        (["store/copy"], "store's own folder"),
        (["other"], "not a plain file"),
        (["/dev/null"], "not a plain file"),
        (["-"], "name a file"),
        (["absent/b.db"], "No such file"),
    ]:
        solo.refused("backup", *words, code=2, says=says)
    assert {path: path.read_bytes() for path in solo.home.rglob("*") if path.is_file()} == before
    assert solo.json("backup", "odd ?#%41 name")["entries"] == 2
