"""Tests `export`, and checks its bundles with Outseal and with the independent verifier."""

import io
import os
import random
import tarfile

import pytest

import forge
from bundle_checks import judge_bundle
from forge import Bundle, Key
from harness import MIB, bytes_read, need_tools, sha256

EVERY_SHAPE = r"""
mkdir -p a/deep empty turns-file; touch a.b a-b a0 turns-folder turns-file/x gone
echo text >a/deep/f; seq 90000 >large; ln -s ../nowhere a/link
touch "$(printf 'caf\351')" "$(printf 'e\314\201')" "$(printf 'new\nline')" "$(printf %0255d 7)"
"""
CHANGE_EVERY_WAY = """
rm -r gone turns-*; mkdir turns-folder; touch turns-file turns-folder/y
chmod 700 a; chmod +x a0; echo more >>large; ln -sf elsewhere a/link; touch -d 2001-01-01 a.b
"""


@pytest.fixture
def job(solo):
    solo.sh("echo private-draft >draft; echo data >data", channel="source")
    solo.sh("rm draft", channel="source")
    solo.sh("cp /inbox/in result; echo logged", "-i", "in=@source:data")
    solo.sh("echo more >second")
    solo.call("export", "c", "b.tar")
    (solo.home / "key.pem").write_bytes(solo.out("key", "show"))
    return Bundle(solo.home / "b.tar")


def judge(box, data, says):
    (box.home / "bad.tar").write_bytes(data)
    judge_bundle(box, "bad.tar", keys=["key.pem"], says=says)


def test_a_bundle_of_every_kind_of_step(box):
    box.host("mkdir given; echo 1 >given/one")
    box.call("put", "source", "given")
    box.sh(EVERY_SHAPE, "-i", "all=@source", "-i", "folder=@source:given", "-i", "host=given")
    box.sh(CHANGE_EVERY_WAY, "--stdin", feed=b"fed")
    box.run(["sh", "-c", "seq 1100 | xargs touch; mkfifo p; exit 3", "x" * 70_000], code=3)
    box.call("fork", "c", "d")
    box.sh("rm large", channel="d")
    box.call("reset", "c", "d")
    for flags, omitted in ([], 7), (["--with=inputs,logs"], 4), (["--complete"], 0):
        made = box.json("export", "c", "b.tar", *flags)
        result = judge_bundle(box, "b.tar")
        assert (result["entries"], result["omitted"]) == (7, omitted)
        assert (made["entries"], made["complete"]) == (7, "complete" in result["holds"])
        assert made["size"] == (box.home / "b.tar").stat().st_size
    assert result["bytes"] == box.json("verify", "c")["bytes"]


def test_deleted_files_stay_out_unless_they_are_asked_for(solo, job):
    check = ["verify", "--key", "key.pem", "--bundle", "b.tar", "--require", "complete"]
    assert b"private-draft\n" not in job.values()
    solo.refused(*check, code=1, says="omitted")
    solo.call("export", "c", "b.tar", "--complete")
    assert b"private-draft\n" in Bundle(solo.home / "b.tar").values()
    solo.call(*check)


def test_a_bundle_vouches_for_any_file_of_its_state(solo, job):
    solo.host("echo data >result; echo other >other; rm -r store/store.db")
    check = ["verify", "--key", "key.pem", "--bundle", "b.tar", "--path", "result"]
    assert "result is what the state has at result" in solo.text(*check, "result")
    solo.refused(*check, "other", code=1, says="other differs")


def test_a_bundle_cannot_vouch_for_itself(solo, job):
    (solo.home / "other.pem").write_bytes(solo.out("key", "show", "--store", "other"))
    solo.refused("verify", "--bundle", "b.tar", code=2, says="--key")
    judge_bundle(solo, "b.tar", keys=["other.pem"], says="not a trusted key")
    judge(solo, job.seal(Key(solo.home / "other")).tar(), "not a trusted key")


def test_another_tar_program_may_pack_it_again(solo, job):
    (solo.home / "again.tar").write_bytes(job.seal(Key(solo.store)).tar())
    assert judge_bundle(solo, "again.tar")["entries"] == 4


@pytest.mark.parametrize("sealed_again", [False, True])
def test_no_member_can_be_changed_or_removed(solo, job, sealed_again):
    """Even the exporter, who can sign the manifest, may only omit optional members."""
    for name in list(job)[: -1 if sealed_again else None]:
        changed, lacking = Bundle(solo.home / "b.tar"), Bundle(solo.home / "b.tar")
        body = job[name] or b"\0"
        middle = len(body) // 2
        changed[name] = body[:middle] + bytes([body[middle] ^ 1]) + body[middle + 1 :]
        del lacking[name]
        is_empty_log = name == "objects/" + sha256(b"")[7:]
        for bundle in [changed] if sealed_again and is_empty_log else [changed, lacking]:
            judge(solo, (bundle.seal(Key(solo.store)) if sealed_again else bundle).tar(), "bad.tar")


def test_no_byte_can_change(solo, job):
    data = (solo.home / "b.tar").read_bytes()
    for at in random.Random(1).sample(range(len(data)), 200):
        judge(solo, data[:at] + bytes([data[at] ^ 0x41]) + data[at + 1 :], "bad.tar")


def test_a_cut_bundle_is_called_cut(solo, job):
    data = (solo.home / "b.tar").read_bytes()
    for size in [*range(1024, len(data), 1531), len(data) - 1024, len(data) - 512, len(data) - 1]:
        judge(solo, data[:size], "cut short")
    judge(solo, b"", "not a bundle")
    judge(solo, data + b"more", "after its end")
    judge(solo, data + data, "belong to no member")


def header(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def test_members_that_do_not_belong(solo, job):
    stray = "objects/" + sha256(b"stray")[7:]
    empty = "objects/" + "0" * 64
    for member, body, says in [
        (header("../escaped"), b"x", "no part of a bundle"),
        (header(str(solo.home / "escaped")), b"x", "no part of a bundle"),
        (header("objects/../../escaped"), b"x", "no part of a bundle"),
        (header("receipts/\x1b[2J.json"), b"x", "\\x1b[2J"),
        (header(empty, type=tarfile.SYMTYPE, linkname="../escaped"), b"", "not a plain file"),
        (header(empty, type=tarfile.LNKTYPE, linkname="checkpoint"), b"", "not a plain file"),
        (header(empty, type=tarfile.FIFOTYPE), b"", "not a plain file"),
        (header("checkpoint"), job["checkpoint"], "twice"),
        (header(f"receipts/run_{'0' * 24}.json"), bytes(MIB + 1), "larger than the limit"),
        (header(stray), b"stray", "not those that its manifest signed"),
    ]:
        judge(solo, job.tar((member, body)), says)
    job[stray] = b"stray"
    judge(solo, job.seal(Key(solo.store)).tar(), "nothing in it refers to")
    assert not list(solo.home.parent.rglob("escaped"))


def test_a_huge_file_is_refused_without_being_read(solo, job):
    start = header("format", size=len(job["format"])).tobuf() + job["format"].ljust(512, b"\0")
    huge = 200 << 30
    for data, says in [
        (b"", "not a bundle"),
        (start + header("manifest", size=huge // 2).tobuf(), "larger than the limit"),
        (start + header("objects/" + "0" * 64, size=huge - 4096).tobuf(), "without its manifest"),
        (start + header("objects/" + "0" * 64, size=huge * 2).tobuf(), "cut short"),
        (start + header("x", type=tarfile.XHDTYPE, size=4 << 30).tobuf(), "bad.tar"),
        ((solo.home / "b.tar").read_bytes(), "belong to no member"),
    ]:
        (solo.home / "bad.tar").write_bytes(data)
        os.truncate(solo.home / "bad.tar", huge)
        before = bytes_read()
        solo.refused("verify", "--key", "key.pem", "--bundle", "bad.tar", code=1, says=says)
        assert bytes_read() - before < 64 * MIB


def test_what_is_not_a_bundle_gets_a_cure(solo, job):
    check = ["verify", "--key", "key.pem", "--bundle"]
    solo.export_proof()
    solo.host("mkfifo pipe")
    job["format"] = b"outseal-bundle-3\n"
    (solo.home / "newer.tar").write_bytes(job.tar())
    solo.refused(*check, "store", code=2, says="without unpacking it")
    solo.refused(*check, "pipe", code=1, says="not a bundle")
    solo.refused(*check, "/dev/null", code=2, says="not a plain file")
    solo.refused(*check, "newer.tar", code=2, says="upgrade Outseal")
    solo.refused(*check, "artifact.tar", code=1, says="just as 'outseal export' made it")
    solo.refused(*check, "receipt.json", code=1, says="'outseal export' makes one")


def test_records_that_stand_for_a_terabyte_of_rubbish_are_refused_at_once(solo, job):
    block = random.randbytes(MIB)
    records = (bytes(4) + forge.digest(block)) * MIB
    job.update({f"objects/{forge.digest(body).hex()}": body for body in (block, records)})
    for name in job.named("artifacts/"):
        job[name] = f"{forge.digest(records).hex()} {MIB * MIB}\n".encode()
    (solo.home / "bad.tar").write_bytes(job.seal(Key(solo.store)).tar())
    solo.setup = ["timeout", "10"]
    solo.refused("verify", "--key", "key.pem", "--bundle", "bad.tar", code=1, says="not a tar")


def test_an_artifacts_line_has_one_spelling(solo, job):
    name = job.named("artifacts/")[0]
    line = job[name]
    for spelling in line.replace(b" ", b" +"), line.replace(b" ", b" 0"), line + b"x", b"":
        job[name] = spelling
        judge(solo, job.seal(Key(solo.store)).tar(), "malformed")


def test_a_proof_is_for_one_entry_and_one_log(solo, job):
    key = Key(solo.store)
    first, second, *_ = job.named("proofs/")
    job[first], job[second] = job[second], job[first]
    judge(solo, job.seal(key).tar(), "proof")

    job = Bundle(solo.home / "b.tar")
    name, size, *_ = job["checkpoint"].decode().split("\n")
    false = key.note(f"{name}\n{size}\n{forge.b64(bytes(32))}\n")
    job.update({name: body.replace(job["checkpoint"], false) for name, body in job.items()})
    judge(solo, job.seal(key).tar(), "not at its signed place")


def test_a_bundle_proves_growth_from_a_checkpoint(solo, job):
    (solo.home / "old").write_bytes(solo.out("checkpoint"))
    judge_bundle(solo, "b.tar", checkpoint="old")
    solo.sh("true")
    (solo.home / "new").write_bytes(solo.out("checkpoint"))
    judge_bundle(solo, "b.tar", checkpoint="new", says="an older copy")
    solo.call("export", "c", "b.tar")
    judge_bundle(solo, "b.tar", checkpoint="old", says="export --checkpoint")
    solo.call("export", "c", "b.tar", "--checkpoint", "old")
    assert judge_bundle(solo, "b.tar", checkpoint="old")["checkpoint"]["size"] == 5

    forge.cut_log(solo, 3)
    solo.sh("touch rewritten")
    (solo.home / "forked").write_bytes(solo.out("checkpoint"))
    judge_bundle(solo, "b.tar", checkpoint="forked", says="it was rewritten")


def test_export_replaces_only_a_bundle_and_only_when_it_is_done(solo, job):
    before = (solo.home / "b.tar").read_bytes()
    assert solo.out("export", "c", "-") == before
    solo.refused("export", "c", "key.pem", code=2, says="key.pem")
    solo.refused("export", "c", "store/store.db", code=2, says="store.db")
    solo.refused("export", "c", "absent/b.tar", code=2, says="absent")
    names = set(os.listdir(solo.home))
    solo.sql("UPDATE chunks SET data = ? WHERE data = ?", b"mOre\n", b"more\n")
    for name in "b.tar", "new.tar":
        solo.refused("export", "c", name, code=1, says="/outbox/second")
    assert set(os.listdir(solo.home)) == names and (solo.home / "b.tar").read_bytes() == before
    judge(solo, solo.call("export", "c", "-", code=1).stdout, "bad.tar")


def test_an_export_that_is_killed_leaves_nothing(solo, job):
    need_tools("strace")
    names = set(os.listdir(solo.home))
    solo.setup = ["strace", "-o", "/dev/null", "--inject=fsync:signal=KILL"]
    solo.call("export", "c", "new.tar", code=-9)
    assert set(os.listdir(solo.home)) == names


def test_a_bundle_on_stdin_and_in_the_wrong_place(solo, job):
    with open(solo.home / "b.tar", "rb") as bundle:
        solo.call("verify", "--key", "key.pem", "--bundle", "-", stdin=bundle)
    solo.refused("verify", "--key", "key.pem", "b.tar", code=2, says="give it with --bundle")
    solo.refused("export", "c", "b.tar.gz", code=2, says="a plain tar")


def test_gnu_tar_reads_it(solo, job):
    assert solo.host("tar tf b.tar").split() == list(job)
    with tarfile.open(fileobj=io.BytesIO(solo.out("export", "c", "-"))) as tar:
        assert all(member.isfile() for member in tar)
