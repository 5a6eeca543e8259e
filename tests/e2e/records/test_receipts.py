"""Tests what a receipt signs, that other tools verify it, and that a changed byte is caught."""

import base64
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile

import pytest

from harness import MIB, need_tools, sha256

ODD_NAMES = [b"plain", b"\xff\xfe", b"new\nline", "\u00e9".encode(), "e\u0301".encode(), b"L" * 255]
ODD_NAMES += ["\U0001f600".encode(), b"\xed\xa0\xbd\xed\xb8\x80"]  # and that as two surrogates
WRITE_ODD = f"""
import os
os.mkdir("D" * 200)
for name in {ODD_NAMES}:
    open(b"D" * 200 + b"/" + name, "wb").write(name)
os.symlink({ODD_NAMES[-1]} * 50, "link")
"""
PROOF = ["verify", "--key", "key.pem", "--receipt", "receipt.json"]


def test_the_tar_is_what_was_signed_and_others_read_it(box):
    run = box.py(WRITE_ODD)
    data = box.out("tar", "c")
    assert sha256(data) == run["artifact"]
    assert "sha256:" + box.statement()["subject"][0]["digest"]["sha256"] == run["artifact"]
    assert box.out("cat", run["artifact"]) == data

    with tarfile.open(fileobj=io.BytesIO(data), encoding="utf-8") as tar:
        bodies = {os.fsencode(m.name)[201:]: tar.extractfile(m).read() for m in tar if m.isfile()}
        assert {(m.mtime, m.uid, m.gid, m.uname) for m in tar} == {(0, 0, 0, "")}
    assert bodies == {name: name for name in ODD_NAMES}
    subprocess.run(["tar", "x"], input=data, cwd=box.home, check=True)
    assert sorted(os.listdir(os.fsencode(box.home / ("D" * 200)))) == sorted(ODD_NAMES)
    assert os.readlink(os.fsencode(box.home / "link")) == ODD_NAMES[-1] * 50


def test_the_same_output_has_the_same_digest(solo, user):
    first = solo.py(WRITE_ODD)
    user.env |= {"LC_ALL": "C", "TZ": "Asia/Tokyo"}
    second = user.py(WRITE_ODD)
    assert first["artifact"] == second["artifact"]
    assert first["state"] != second["state"]


def test_deletions_and_mtimes_show_only_in_the_state(solo):
    first = solo.sh("mkdir d; touch d/a d/b d/c")
    second = solo.sh("rm d/a; touch -d 2001-01-01 d/b")
    assert second["state"] != first["state"]
    assert solo.out("tar", "c") == bytes(1024)
    solo.sh("chmod +x d/c")
    with tarfile.open(fileobj=io.BytesIO(solo.out("tar", "c"))) as tar:
        assert tar.getnames() == ["d", "d/c"]


def test_every_kind_of_entry_signs_its_place(solo):
    solo.host("touch f")
    put = solo.json("put", "c", "f")
    run = solo.sh("touch g")
    fork = solo.json("fork", "c", "d")
    reset = solo.json("reset", "c", "c~1")
    origins = set()
    places = [(put, None, None), (run, put, put), (fork, None, run), (reset, run, put)]
    for index, (entry, previous, parent) in enumerate(places):
        signed = solo.statement(entry["id"])["predicate"]["buildDefinition"]["internalParameters"]
        origins.add(signed["origin"])
        links = [e and {"id": e["id"], "sha256": e["entry"][7:]} for e in (previous, parent)]
        assert [signed["previous"], signed["parent"]] == links
        assert [signed[key] for key in ("version", "kind", "channel", "advanced", "logIndex")] == [
            2,
            ["put", "run", "fork", "reset"][index],
            entry["channel"],
            True,
            index,
        ]
    assert len(origins) == 1 and re.fullmatch("[0-9a-f]{32}", origins.pop())
    logged = solo.sql("SELECT entry FROM log ORDER BY position")
    assert [f"sha256:{row[0].hex()}" for row in logged] == [e["entry"] for e, _, _ in places]


def test_openssl_agrees_with_the_signature_and_the_key(solo):
    need_tools("openssl")
    run = solo.sh("true")
    solo.export_proof()
    envelope = json.loads((solo.home / "receipt.json").read_text())["dsseEnvelope"]
    payload = base64.b64decode(envelope["payload"])
    signed = b"DSSEv1 28 application/vnd.in-toto+json %d %s" % (len(payload), payload)
    assert sha256(signed) == run["entry"]
    (solo.home / "signed").write_bytes(signed)
    (solo.home / "sig").write_bytes(base64.b64decode(envelope["signatures"][0]["sig"]))
    solo.host("openssl pkeyutl -verify -pubin -inkey key.pem -rawin -in signed -sigfile sig")
    pem = solo.host("openssl pkey -in store/signing.key -pubout")
    assert pem == solo.text("key", "show")
    blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + base64.b64decode(pem.split("\n")[1])[-32:]
    fingerprint = base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")
    assert envelope["signatures"][0]["keyid"] == f"SHA256:{fingerprint}"


def test_a_receipt_needs_no_store(box):
    box.sh("echo 42 >answer; exit 3", code=3)
    box.export_proof()
    box.host("echo 42 >copy; echo 43 >changed; mv store gone")
    report = box.text(*PROOF, "artifact.tar", "copy")
    assert "exit 3" in report and "copy is signed as outbox/answer" in report
    assert [s["name"] for s in box.json(*PROOF)["subjects"]] == [
        "artifact.tar",
        "state",
        "outbox/answer",
    ]
    box.refused(*PROOF, "copy", "changed", code=1, says="changed is not signed")
    assert json.loads(box.call(*PROOF, "changed", "--json", code=1).stdout)["ok"] is False
    assert not box.store.exists()


def test_only_the_given_keys_are_trusted(solo):
    solo.sh("true")
    solo.export_proof()
    (solo.home / "other.pem").write_bytes(solo.out("--store", "other", "key", "show"))
    assert "the store's own key" in solo.text("verify", "c")
    solo.refused("verify", "c", "--key", "other.pem", code=1, says="not a trusted key")
    solo.refused(*PROOF[:2], "other.pem", *PROOF[3:], code=1, says="not a trusted key")
    solo.refused("verify", *PROOF[3:], code=2, says="--key")
    (solo.store / "signing.key").unlink()
    assert "own key" not in solo.text("verify", "c", "--key", "other.pem", "--key", "key.pem")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_keys_and_receipts_work_as_people_save_them(solo, encoding):
    solo.sh("true")
    solo.export_proof()
    key, receipt = solo.home / "key.pem", solo.home / "receipt.json"
    pasted = "The key:\n" + "".join(f"  {line} \n" for line in key.read_text().splitlines())
    pretty = json.dumps(json.loads(receipt.read_text()), indent=2, sort_keys=True)
    for path, text in (key, pasted), (receipt, pretty):
        path.write_text(text, encoding=encoding, newline="\r\n")
    solo.call(*PROOF, "artifact.tar")


def test_a_rewritten_outcome_is_caught(solo):
    solo.sh("exit 1", code=1)
    solo.export_proof()
    receipt = json.loads((solo.home / "receipt.json").read_text())
    payload = base64.b64decode(receipt["dsseEnvelope"]["payload"])
    forged = payload.replace(b'"exitCode":1', b'"exitCode":0')
    receipt["dsseEnvelope"]["payload"] = base64.b64encode(forged).decode()
    (solo.home / "receipt.json").write_text(json.dumps(receipt))
    solo.refused(*PROOF, code=1, says="signature does not hold")
    solo.sql("UPDATE entries SET statement = ?", forged)
    for command in ["verify", "c"], ["show", "c"], ["ls", "c"], ["tar", "c"], ["log"]:
        solo.refused(*command, code=1, says="signature does not hold")


def test_a_receipt_stays_small_and_says_what_it_leaves_out(solo):
    words = ["\x01" * 100_000] * 5
    source = """
import os
for n in range(3000):
    open(f"{n:04}" + "x" * 200, "w").write(str(n))
    os.mkfifo(f"{n:04}" + "p" * 200)
"""
    run = solo.run(["python3", "-c", source, *words])
    solo.export_proof()
    assert (solo.home / "receipt.json").stat().st_size <= MIB
    definition = solo.statement()["predicate"]["buildDefinition"]
    assert definition["internalParameters"]["subjectsComplete"] is False
    stored = solo.out("cat", "sha256:" + definition["externalParameters"]["argv"]["sha256"])
    assert json.loads(stored)[3:] == run["argv"][3:] == words
    assert (len(run["changes"]), run["truncated"]["changes"]) == (1000, True)
    assert (len(run["skipped"]), run["skipped_count"]) == (1000, 3000)
    solo.host("printf 2999 >last")
    solo.refused(*PROOF, "last", code=1, says="check the tar")
    solo.call("verify", "c")


def test_a_receipt_with_every_part_nearly_full_is_within_its_limit(solo, network):
    solo.sh("touch " + "f" * 40)
    flags = [f"-i{n:03}{'i' * 125}=@c:{'f' * 40}" for n in range(256)]
    flags += [f"--gateway=g{n}=http://a.test/{'g' * 7900}" for n in range(8)]
    source = """
import os, socket
for n in range(3000):
    open(f"{n:04}" + "x" * 200, "w")
for n in range(270):
    os.mkfifo(f"{n:04}" + "p" * 200)
for n in range(9):
    peer = socket.create_connection(("127.0.0.1", 3128))
    peer.sendall(f"CONNECT {n}{'.'.join(['h' * 60] * 4)}:1 HTTP/1.1\\n\\n".encode())
    peer.recv(1)
"""
    solo.run(["python3", "-c", source, "a" * 64000], *flags)
    assert 0.85 * MIB < len(solo.out("receipt", "c")) < 0.9 * MIB  # 64 KiB of env adds 0.085


def test_bytes_that_are_not_utf8_are_signed_reversibly(solo):
    run = solo.run([b"touch", b"caf\xe9"])
    exact = base64.b64encode(b"caf\xe9").decode()
    assert (run["changes"][0]["path"], run["changes"][0]["path_base64"]) == ("caf\ufffd", exact)
    statement = solo.statement()
    request = statement["predicate"]["buildDefinition"]["externalParameters"]
    assert request["argv"] == ["touch", {"base64": exact}]
    assert statement["subject"][2]["annotations"] == {"path": {"base64": exact}}
    assert solo.out("cat", b"c:caf\xe9") == b""


def test_one_changed_byte_in_the_store_is_caught_by_every_read(box):
    box.sh("printf 'the true answer' >answer; echo fine >other")
    box.sh("true")
    digest = hashlib.sha256(b"the true answer").digest()
    box.sql("UPDATE chunks SET data = ? WHERE digest = ?", b"the trUe answer", digest)
    box.refused("verify", "c", code=1, says="/outbox/answer")
    box.refused("cat", "c:answer", code=1, says="damaged")
    box.refused("get", "c", "out", code=1, says="damaged")
    assert not (box.home / "out").exists()
    for command in ["tar", "c~1"], ["tar", "--state", "c"]:
        assert b"trUe" not in box.call(*command, code=1).stdout
    box.drop_cache()
    box.refused("run", "-c", "c", "cat", "answer", code=125, says="damaged")
    assert box.text("cat", "c:other") == "fine\n"


def test_verify_follows_parents_and_inputs(solo):
    solo.host("echo from-host >f")
    put = solo.json("put", "source", "f")
    solo.sh("echo in-the-log", channel="source")
    solo.sh("cp /inbox/f .", "-i", "f=@source:f", "--stdin", feed=b"on-stdin")
    solo.sh("rm f")
    result = solo.json("verify", "c")
    assert (result["entries"], result["outside_sources"]) == (4, [put["id"]])

    shutil.copy(solo.store / "store.db", solo.home / "whole.db")
    for edit, *values in [
        ("DELETE FROM chunks WHERE data = ?", b"from-host\n"),
        ("DELETE FROM chunks WHERE data = ?", b"in-the-log\n"),
        ("DELETE FROM chunks WHERE data = ?", b"on-stdin"),
        ("DELETE FROM entries WHERE id = ?", put["id"]),
        ("DELETE FROM log WHERE position = 1",),
        ("DELETE FROM tars",),
        ("UPDATE heads SET entry = (SELECT entry FROM log WHERE position = 0)",),
    ]:
        solo.sql(edit, *values)
        solo.call("verify", "c", code=1)
        shutil.copy(solo.home / "whole.db", solo.store / "store.db")
    solo.call("verify", "c")


@pytest.mark.parametrize(
    "edit",
    ["UPDATE heads SET entry = (SELECT entry FROM log WHERE position = 0)", "DELETE FROM heads"],
)
def test_the_index_of_heads_is_not_believed_over_the_log(solo, edit):
    solo.sh("touch a")
    head = solo.sh("touch b")
    solo.sh("false", "--atomic", code=1)
    solo.sql(edit)
    solo.refused("verify", "c", code=1, says=head["id"])
    solo.refused("run", "-c", "c", "true", code=125, says=head["id"])
    solo.call("fork", head["id"], "rescued")
    assert solo.names("rescued") == ["a", "b"]


def test_a_store_that_cannot_be_written_can_be_checked(user):
    user.sh("echo x >f")
    user.export_proof()
    user.host("mkdir 'copy?%41'; cp store/store.db 'copy?%41'; chmod -R a-w 'copy?%41'")
    user.call("--store", "copy?%41", "verify", "c", "--key", "key.pem")


@pytest.mark.parametrize(
    "name, content, holds",
    [
        ("b.txt", "a", False),
        ("download/b.txt", "a", False),
        ("b.txt", "sub-b", False),
        ("sub/b.txt", "b", False),
        ("c.txt", "a", False),
        ("artifact.tar", "a", False),
        ("b.txt", "b", True),
        ("sub/b.txt", "sub-b", True),
        ("sub/./b.txt", "sub-b", True),
        ("c.txt", "sub-c", True),
        ("state", "sub-state", True),
        ("renamed.txt", "a", True),
        ("ab.txt", "a", True),
    ],
)
def test_a_signed_name_must_have_its_own_content(solo, name, content, holds):
    solo.sh(
        "mkdir sub; echo a >a.txt; echo b >b.txt; "
        "echo sub-b >sub/b.txt; echo sub-c >sub/c.txt; echo sub-state >sub/state"
    )
    solo.export_proof()
    solo.host(f"mkdir download sub; echo {content} >{name}")
    check = ["verify", "--key", "key.pem", "--receipt", "receipt.json", name]
    if holds:
        solo.call(*check)
    else:
        solo.refused(*check, code=1, says="signs other content as")
    assert (solo.json("why", name)["name_conflict"] is None) == holds
