"""Tests rotating the store's key, and what a thief of the old key can do afterwards."""

import copy
import shutil

import pytest

import forge
from bundle_checks import judge_bundle
from forge import Bundle, Key
from harness import need_root, need_tools

THIEF = ["--store", "thief"]
FRIEND = ["--store", "friend"]
MIDDLE = ["--store", "middle"]


def save_key(box, name, *flags):
    (box.home / name).write_bytes(box.out("key", "show", *flags))


def test_old_receipts_still_verify(box):
    old = box.sh("touch a")
    box.export_proof()
    (box.home / "checkpoint").write_bytes(box.out("checkpoint"))
    secret = (box.store / "signing.key").read_bytes()
    box.call("key", "rotate")
    middle = box.sh("touch b")
    rotation = box.json("key", "rotate")
    new = box.sh("test -e a")
    signers = [run["signer"] for run in (old, middle, new)]
    assert len(set(signers)) == 3 and [rotation["retired"], rotation["successor"]] == signers[1:]
    assert [e["signer"] for e in box.json("log") if e["kind"] == "key"] == [
        signers[n] for n in (2, 1, 1, 0)
    ]
    assert [(key["role"], key["id"]) for key in box.json("key", "ls")] == [
        *zip(["own", "retired", "retired"], reversed(signers), strict=True)
    ]
    assert box.json("verify", "c", "--checkpoint", "checkpoint")["signers"] == signers
    assert not any(secret in path.read_bytes() for path in box.store.glob("*") if path.is_file())

    save_key(box, "new.pem")
    save_key(box, "all.pem", "--all")
    box.call("verify", "--key", "all.pem", "--receipt", "receipt.json")
    box.call("verify", "c", "--key", "all.pem")
    box.call("verify", old["id"], "--key", "key.pem")
    box.refused("verify", "c", "--key", "new.pem", code=1, says="key show --all")
    box.call("export", "c", "b.tar")
    judge_bundle(box, "b.tar", keys=["all.pem"])
    for key in "key.pem", "new.pem":
        judge_bundle(box, "b.tar", keys=[key], says="not a trusted key")
    box.call("export", old["id"], "b.tar", "--checkpoint", "checkpoint")
    judge_bundle(box, "b.tar", keys=["key.pem"], checkpoint="checkpoint")


@pytest.fixture
def stolen(solo):
    """Keeps the old key, with a copy of the store as it was."""
    solo.sh("echo true >f")
    shutil.copytree(solo.store, solo.home / "thief")
    solo.call("key", "rotate")
    solo.sh("touch later", channel="other")
    save_key(solo, "all.pem", "--all")
    return Key(solo.home / "thief")


@pytest.mark.parametrize("keys", [[], ["--key", "all.pem"]], ids=["own", "given"])
def test_a_retired_key_cannot_rewrite_its_own_time(solo, stolen, keys):
    forge.rewrite(solo, "c", lambda statement: forge.request(statement).update(argv=[]), stolen)
    solo.refused("verify", "c", *keys, code=1, says="not the one that it signed")
    solo.refused("cat", "c:f", code=1, says="not the one that it signed")


@pytest.mark.parametrize("keys", [[], ["--key", "all.pem"]], ids=["own", "given"])
def test_a_retired_key_cannot_sign_after_its_time(solo, stolen, keys):
    forge.rewrite(solo, "other", lambda statement: None, stolen)
    solo.refused("verify", "other", *keys, code=1, says="the log's key was")
    solo.refused("ls", "other", code=1, says="the log's key was")
    solo.sql("DELETE FROM rotations")
    solo.call("verify", "other", *keys, code=1)
    solo.call("ls", "other", code=1)


def test_a_retired_key_cannot_seal_a_bundle_that_knows_of_its_successor(solo, stolen):
    solo.call("export", "c", "b.tar")
    bundle = Bundle(solo.home / "b.tar")
    (solo.home / "b.tar").write_bytes(bundle.seal(stolen).tar())
    judge_bundle(solo, "b.tar", says="do not end in the key that signed it")

    for name in bundle.named("rotations/"):
        del bundle[name.replace("rotations/", "proofs/").replace(".json", ".tlog-proof")]
    (solo.home / "b.tar").write_bytes(bundle.seal(Key(solo.store)).tar())
    judge_bundle(solo, "b.tar", says="is the exporter's, and is not in its log")


def test_a_store_that_knows_of_the_rotation_takes_nothing_from_the_thief(solo, stolen):
    solo.sh("echo false >f", *THIEF)
    solo.call("export", "c", "false.tar", *THIEF)
    solo.call("export", "c", "true.tar")
    solo.call("key", "trust", "all.pem", *FRIEND)
    solo.call("import", "true.tar", *FRIEND)
    for store in FRIEND, []:
        solo.refused("import", "false.tar", *store, code=1, says="which was retired")
    (solo.home / "checkpoint").write_bytes(solo.out("checkpoint"))
    judge_bundle(solo, "false.tar", checkpoint="checkpoint", says="checkpoint")


def pass_on(box, bundle, id):
    """Has a third store import the bundle, and export the entry as via.tar."""
    save_key(box, "middle.pem", *MIDDLE)
    box.call("key", "trust", "all.pem", *MIDDLE)
    box.call("import", bundle, *MIDDLE)
    box.call("export", id, "via.tar", *MIDDLE)


def test_a_late_entry_stops_counting_when_the_rotation_arrives(solo, stolen):
    late = solo.sh("echo false >f", *THIEF)["id"]
    solo.call("export", "c", "false.tar", *THIEF)
    solo.call("export", "c", "true.tar")
    pass_on(solo, "false.tar", late)
    keys = ["all.pem", "middle.pem"]
    judge_bundle(solo, "via.tar", keys=keys)

    via, true = Bundle(solo.home / "via.tar"), Bundle(solo.home / "true.tar")
    via.update({name: true[name] for name in true.named("rotations/")})
    (solo.home / "via.tar").write_bytes(via.seal(Key(solo.home / "middle")).tar())
    judge_bundle(solo, "via.tar", keys=keys, says="retired it")

    early = solo.json("import", "true.tar", *MIDDLE)["parent"]
    for command in ["verify", late], ["cat", f"{late}:f"], ["export", late, "x.tar"]:
        solo.refused(*command, *MIDDLE, code=1, says="retired it")
    (solo.home / "checkpoint").write_bytes(solo.out("checkpoint", *MIDDLE))
    solo.call("verify", early, "--checkpoint", "checkpoint", *MIDDLE)


def test_a_backdated_entry_cannot_come_in_through_another_store(solo, stolen):
    thief = copy.copy(solo)
    thief.store = solo.home / "thief"
    forge.cut_log(thief, 0)
    false = solo.sh("echo false >f", *THIEF)["id"]
    solo.call("export", "c", "false.tar", *THIEF)
    solo.call("export", "c", "true.tar")
    pass_on(solo, "false.tar", false)
    solo.call("import", "true.tar", *MIDDLE)
    solo.call("export", false, "via.tar", *MIDDLE)
    assert Bundle(solo.home / "via.tar").named("rotations/")

    solo.call("key", "trust", "all.pem", *FRIEND)
    solo.call("import", "true.tar", *FRIEND)
    for store in FRIEND, []:
        solo.call("key", "trust", "middle.pem", *store)
        solo.refused("import", "via.tar", *store, code=1, says="which was retired")


def test_an_honest_early_entry_comes_in_once_its_own_store_has_proved_it(solo, stolen):
    early = solo.json("show", "c")["id"]
    solo.call("export", "c", "early.tar", *THIEF)
    solo.call("export", "other", "later.tar")
    pass_on(solo, "early.tar", early)
    for key in "all.pem", "middle.pem":
        solo.call("key", "trust", key, *FRIEND)
    solo.call("import", "later.tar", *FRIEND)
    solo.refused("import", "early.tar", *FRIEND, code=1, says="exported since")
    solo.refused("import", "via.tar", *FRIEND, code=1, says="from the store that signed it")
    solo.call("export", early, "new.tar")
    for bundle in "new.tar", "via.tar", "early.tar":
        solo.call("import", bundle, *FRIEND)


def test_the_entry_that_is_asked_for_brings_all_the_others(solo):
    last = [solo.sh(f"touch {name}") for name in "abc"][-1]["id"]
    solo.call("export", "c", "early.tar")
    solo.call("key", "rotate")
    solo.call("export", solo.sh("true", channel="other")["id"], "later.tar")
    save_key(solo, "all.pem", "--all")
    pass_on(solo, "early.tar", last)
    for key in "all.pem", "middle.pem":
        solo.call("key", "trust", key, *FRIEND)
    solo.call("import", "later.tar", *FRIEND)
    solo.refused("import", "via.tar", *FRIEND, code=1, says=f"its {last} is signed")


def test_a_rotation_is_remembered_though_its_old_key_is_not_trusted_yet(solo, stolen):
    solo.sh("echo false >f", *THIEF)
    solo.call("export", "c", "false.tar", *THIEF)
    solo.call("export", "other", "true.tar")
    save_key(solo, "new.pem")
    solo.call("key", "trust", "new.pem", *FRIEND)
    solo.call("import", "true.tar", *FRIEND)
    solo.call("key", "trust", "all.pem", *FRIEND)
    solo.refused("import", "false.tar", *FRIEND, code=1, says="which was retired")


def test_an_import_takes_nothing_that_it_could_not_read(solo):
    restored = ["--store", "restored"]
    solo.sh("true")
    shutil.copytree(solo.store, solo.home / "restored")
    lost = [solo.sh(f"touch {name}") for name in "abc"][-1]["id"]
    solo.call("export", "c", "lost.tar")
    solo.call("import", "lost.tar", *restored)
    solo.call("key", "rotate", *restored)
    solo.call("verify", lost, *restored)
    solo.call("export", lost, "b.tar", *restored)
    save_key(solo, "all.pem", "--all", *restored)
    solo.call("key", "trust", "all.pem", *FRIEND)
    solo.refused("import", "b.tar", *FRIEND, code=1, says="its files in a new channel")


def test_an_old_key_put_back_signs_nothing(solo, stolen):
    shutil.copy(solo.home / "thief/signing.key", solo.store)
    solo.refused("run", "true", code=125, says="signing.key is not the key")
    for command in ["checkpoint"], ["key", "show"], ["key", "rotate"], ["export", "c", "b.tar"]:
        assert b"signing.key" in solo.call(*command, code=None).stderr


def test_runs_and_rotations_at_once(solo):
    solo.sh("true")
    live = solo.start_sh("echo; sleep 1; touch done", channel="live")
    busy = [["key", "rotate"], ["run", "-c", "c", "true"], ["verify", "c"], ["checkpoint"]] * 6
    for process in [solo.start(*words) for words in busy] + [live]:
        assert process.wait() == 0, (process.args, process.stderr.read())
    assert len(solo.json("key", "ls")) == 7
    assert [path.name for path in solo.store.glob("signing.key*")] == ["signing.key"]
    (solo.home / "checkpoint").write_bytes(solo.out("checkpoint"))
    assert solo.json("verify", "c", "--checkpoint", "checkpoint")["entries"] == 7


def test_a_run_that_dies_across_a_rotation_is_still_recorded(solo):
    doomed = solo.start_sh("echo; sleep 60")
    new = solo.json("key", "rotate")["successor"]
    doomed.kill()
    doomed.wait()
    [entry] = solo.json("log", "c")
    assert (entry["status"], entry["signer"]) == ("interrupted", new)


@pytest.mark.unsanitized
@pytest.mark.parametrize("calls", ["fsync,fdatasync", "renameat,renameat2,linkat", "pwrite64"])
def test_a_rotation_that_is_killed_anywhere_loses_no_key(solo, calls):
    need_tools("strace")
    solo.sh("true")
    for nth in range(1, 100):
        solo.setup = ["strace", "-o", "/dev/null", f"--inject={calls}:signal=KILL:when={nth}"]
        finished = solo.call("key", "rotate", code=None).returncode == 0
        solo.setup = []
        solo.sh("true")
        solo.call("verify", "c")
        if finished:
            break
    assert finished and nth > 1


def test_trusting_keys(solo):
    save_key(solo, "own.pem")
    pems = [solo.text("key", "show", "--store", name) for name in ("a", "b")]
    (solo.home / "two.pem").write_text("".join(pems), encoding="utf-8-sig", newline="\r\n")
    assert [key["pem"] for key in solo.json("key", "trust", "two.pem")] == pems
    first = solo.json("key", "show", "--store", "a")["id"]
    solo.call("key", "distrust", first)
    roles = {key["id"]: key["role"] for key in solo.json("key", "ls")}
    assert sorted(roles.values()) == ["distrusted", "own", "trusted"]
    assert roles[first] == "distrusted"

    solo.refused("key", "distrust", "own.pem", code=2, says="key rotate")
    solo.refused("key", "trust", "a/signing.key", code=2, says="not an Ed25519 PUBLIC KEY")
    (solo.home / "mixed.pem").write_bytes(pems[0].encode() + pems[1].encode("utf-16"))
    solo.refused("key", "trust", "mixed.pem", code=2, says="save it as UTF-8")
    solo.refused("key", "trust", "SHA256:unheard-of", code=2, says="give its PEM")
    solo.refused("key", "trust", "store/store.db", code=2, says="store.db")
    assert roles == {key["id"]: key["role"] for key in solo.json("key", "ls")}


def test_a_retired_key_can_be_distrusted(solo, stolen):
    solo.call("key", "distrust", stolen.id)
    solo.refused("verify", "c", code=1, says="which this store distrusts")
    solo.refused("run", "-c", "c", "true", code=125, says="which this store distrusts")
    solo.call("verify", "other")
    assert solo.out("key", "show", "--all") == solo.out("key", "show")
    assert [channel["name"] for channel in solo.json("channels")] == ["c", "other"]
    assert len(solo.json("log")) == 4
    solo.call("reset", "c", "other")
    solo.call("verify", "c")
    assert [key["role"] for key in solo.json("key", "trust", stolen.id)] == ["retired"]


def test_a_distrusted_successor_is_not_vouched_for_by_the_key_before_it(solo, stolen):
    save_key(solo, "old.pem", *THIEF)
    save_key(solo, "new.pem")
    solo.call("export", "c", "b.tar")
    solo.call("key", "trust", "old.pem", *FRIEND)
    solo.call("key", "distrust", "new.pem", *FRIEND)
    solo.refused("import", "b.tar", *FRIEND, code=1, says="which this store distrusts")


def test_only_the_owner_changes_whom_a_store_trusts(user):
    need_root()
    save_key(user, "other.pem", "--store", "other")
    user.sh("true")
    user.become = []
    user.refused("key", "trust", "other.pem", code=2, says="belongs to another user")
    assert not (user.store / "trusted").exists()
