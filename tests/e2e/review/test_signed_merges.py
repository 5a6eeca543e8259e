"""Tests that both verifiers accept merges, drops and renames, and refuse false ones."""

import json

import pytest

import forge
from bundle_checks import judge_bundle
from forge import Bundle, Key, b64, dependency, digest, metadata, place, request


@pytest.fixture
def side(solo):
    """Merges the channel `side` into `c`, and returns the second parent."""
    solo.host("echo base >base")
    solo.call("put", "c", "base", "--to=d", "--delete", "--label=k=v")
    solo.call("fork", "c", "side")
    side = solo.sh("echo side >side; echo side >~/h", "--label=k=v", channel="side")
    solo.sh("echo ours >ours; echo ours >~/h")
    solo.call("merge", "side", "c")
    return side


def test_both_verifiers_accept_the_signed_fields(solo, side):
    merge = solo.statement()
    assert place(merge)["merged"] == {"id": side["id"], "sha256": side["entry"][7:]}
    assert dependency(merge, "merged")["digest"] == {"sha256": side["entry"][7:]}
    drop = solo.json("drop", "side")["id"]
    solo.call("rename", "c", "side")
    rename, half = (solo.statement(entry["id"]) for entry in solo.json("log", "-n2"))
    assert (request(rename)["from"], request(half)["to"]) == ("c", "side")
    assert place(rename)["afterDrop"]["id"] == drop and place(half)["parent"] is None
    assert place(rename)["parent"] == place(rename)["previous"] == place(half)["previous"]
    for ref, entries in ("side", 6), (drop, 1):
        solo.call("export", ref, f"{ref}.tar", "--complete")
        assert judge_bundle(solo, f"{ref}.tar")["entries"] == entries


def with_changed_head(box, change):
    """Copies true.tar to b.tar, with a head that was changed and then validly signed and logged.

    `export` cannot read a malformed statement, so this rebuilds the proofs itself. The head must be
    the log's last entry.
    """
    bundle, key, statement = Bundle(box.home / "true.tar"), Key(box.store), box.statement()
    head = metadata(statement)["invocationId"]
    change(statement)
    payload = json.dumps(statement).encode()
    signed = forge.signed_bytes(payload)
    receipt = json.loads(bundle[f"receipts/{head}.json"])
    receipt["dsseEnvelope"]["payload"] = b64(payload)
    receipt["dsseEnvelope"]["signatures"][0]["sig"] = b64(key.secret.sign(signed))
    bundle[f"receipts/{head}.json"] = json.dumps(receipt).encode()

    entries = [entry for (entry,) in box.sql("SELECT entry FROM log ORDER BY position")]
    entries[-1] = digest(signed)
    name = f"outseal/{place(statement)['origin']}"
    bundle["checkpoint"] = key.note(f"{name}\n{len(entries)}\n{b64(merkle_root(entries))}\n")
    for member in bundle.named("proofs/"):
        index = int(bundle[member].split()[2])
        hashes = "".join(f"{b64(it)}\n" for it in merkle_path(entries, index))
        heading = f"c2sp.org/tlog-proof@v1\nindex {index}\n{hashes}\n"
        bundle[member] = heading.encode() + bundle["checkpoint"]
    (box.home / "b.tar").write_bytes(bundle.seal(key, f"head {head} {entries[-1].hex()}").tar())


def halves(entries):
    middle = 1 << (len(entries) - 1).bit_length() - 1
    return entries[:middle], entries[middle:]


def merkle_root(entries):
    if len(entries) == 1:
        return digest(b"\0" + entries[0])
    return digest(b"\1" + b"".join(map(merkle_root, halves(entries))))


def merkle_path(entries, index):
    if len(entries) == 1:
        return []
    left, right = halves(entries)
    if index < len(left):
        return [*merkle_path(left, index), merkle_root(right)]
    return [*merkle_path(right, index - len(left)), merkle_root(left)]


def no_first_parent(statement):
    place(statement)["parent"] = None
    dependencies = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    dependencies.remove(dependency(statement, "parent"))


def swapped_parents(statement):
    links = place(statement)
    links["parent"], links["merged"] = links["merged"], links["parent"]
    for name in "parent", "merged":
        dependency(statement, name)["digest"] = {"sha256": links[name]["sha256"]}


def hidden_file(statement):
    del statement["subject"][-1]


def passed_off_as(kind):
    def lie(statement):
        place(statement)["kind"] = kind
        del place(statement)["merged"]
        dependencies = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
        dependencies.remove(dependency(statement, "merged"))

    return lie


@pytest.mark.parametrize(
    ("lie", "says"),
    [
        (no_first_parent, "parent"),
        (swapped_parents, "did not start from its parent's state"),
        (hidden_file, "not those it wrote"),
        (passed_off_as("rename"), "which no rename does"),
        (passed_off_as("drop"), "which no drop does"),
    ],
    ids=["no first parent", "swapped parents", "hidden file", "as a rename", "as a drop"],
)
def test_both_verifiers_refuse_a_false_merge(solo, side, lie, says):
    merge = solo.json("show", "c")["id"]
    forge.rewrite(solo, "c", lie)
    solo.refused("verify", merge, code=1, says=says)
    solo.call("export", merge, "b.tar", "--complete")
    judge_bundle(solo, "b.tar", says=says)


@pytest.mark.parametrize(
    "lie",
    [
        lambda it: place(it).update(merged=None),
        lambda it: dependency(it, "merged").update(digest=dependency(it, "parent")["digest"]),
        lambda it: dependency(it, "merged").update(name="other"),
    ],
)
def test_both_verifiers_refuse_a_second_parent_that_is_stated_two_ways(solo, side, lie):
    solo.call("export", "c", "true.tar")
    with_changed_head(solo, lambda statement: place(statement).update(later="a new field"))
    judge_bundle(solo, "b.tar")
    with_changed_head(solo, lie)
    judge_bundle(solo, "b.tar", says="the signed statement is")


def test_both_verifiers_refuse_a_bundle_that_lacks_the_second_parent(solo, side):
    solo.call("export", "c", "b.tar")
    bundle = Bundle(solo.home / "b.tar")
    del bundle[f"receipts/{side['id']}.json"], bundle[f"proofs/{side['id']}.tlog-proof"]
    (solo.home / "b.tar").write_bytes(bundle.seal(Key(solo.store)).tar())
    judge_bundle(solo, "b.tar", says="the second parent")
