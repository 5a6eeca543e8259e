"""Rotating the store's key, and what a thief of the old one can do afterwards."""

import shutil

import pytest

import forge
from forge import Bundle, Key
from harness import need_tools
from verifiers import judge_bundle

THIEF = ["--store", "thief"]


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
    """The old key, with a copy of the store as it was."""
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
    friend = ["--store", "friend"]
    solo.sh("echo false >f", *THIEF)
    solo.call("export", "c", "false.tar", *THIEF)
    solo.call("export", "c", "true.tar")
    solo.call("key", "trust", "all.pem", *friend)
    solo.call("import", "true.tar", *friend)
    for store in friend, []:
        solo.refused("import", "false.tar", *store, code=1, says="which was retired")
    (solo.home / "checkpoint").write_bytes(solo.out("checkpoint"))
    judge_bundle(solo, "false.tar", checkpoint="checkpoint", says="checkpoint")


def test_an_old_key_put_back_signs_nothing(solo, stolen):
    shutil.copy(solo.home / "thief/signing.key", solo.store)
    solo.refused("run", "true", code=125, says="signing.key is not the key")
    for command in ["checkpoint"], ["key", "rotate"], ["export", "c", "b.tar"]:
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
    solo.refused("key", "trust", "SHA256:unheard-of", code=2, says="give its PEM")
    solo.refused("key", "trust", "store/store.db", code=2, says="store.db")
    assert roles == {key["id"]: key["role"] for key in solo.json("key", "ls")}


def test_a_retired_key_can_be_distrusted(solo, stolen):
    solo.call("key", "distrust", stolen.id)
    solo.refused("verify", "c", code=1, says="not a trusted key")
    solo.call("verify", "other")
