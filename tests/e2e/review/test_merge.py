"""Checks the entry that `merge` makes: its two parents, what it keeps, and when it is refused."""

import json

import pytest

from harness import need_tools
from images import busybox, load, tar_of


@pytest.fixture(params=["local", "remote"])
def forked(request, solo):
    """Yields a Box whose channels c and other have a file in common, in a store or on a server."""
    solo.host("seq 20 >f")
    solo.call("put", "c", "f")
    solo.call("fork", "c", "other")
    if request.param == "remote":
        grants = {"grants": {"sessions": True}}
        solo.set_policy(grants | {"tokens": {"all": grants}})
        server = request.getfixturevalue("server")
        solo.env |= {"OUTSEAL_URL": server.url, "OUTSEAL_TOKEN": server.token}
    return solo


def test_both_parents_are_in_the_lineage_and_in_a_bundle(forked):
    ours = forked.sh("sed -i s/^2$/two/ f; echo ours >~/note")
    theirs = forked.sh("sed -i s/^15$/fifteen/ f; echo theirs >~/note", channel="other")
    merge = forked.json("merge", "other", "c")
    assert merge["kind"] == "merge" and merge["merged"]
    assert forked.text("cat", "c:f").split()[1:15:13] == ["two", "fifteen"]
    assert forked.text("cat", "--tree", "home", "c:note") == "ours\n"
    forked.call("verify", "c", "--require", "success")
    forked.call("export", "c", "bundle.tar")
    (forked.home / "key.pem").write_bytes(forked.out("key", "show"))
    forked.env.pop("OUTSEAL_URL", None)
    forked.env["OUTSEAL_STORE"] = str(forked.home / "elsewhere")
    forked.call("key", "trust", "key.pem")
    forked.call("import", "bundle.tar")
    forked.call("verify", merge["id"])
    for run in ours, theirs:
        assert forked.json("show", run["id"])["argv"] == run["argv"]
    forked.call("fsck")


def test_a_failed_parent_fails_the_requirement_of_success(forked):
    failed = forked.sh("touch g; false", channel="other", code=1)
    forked.call("merge", failed["id"], "c")
    assert forked.names() == ["f", "g"]
    forked.call("verify", "c")
    forked.call("verify", "c", "--require", "success", code=1)


def test_a_conflict_changes_nothing(forked):
    forked.sh(r"printf '\0\n' | cat - f >binary")
    forked.call("merge", "c", "other")
    head = forked.sh("sed -i s/^2$/two/ f binary; touch fine")["id"]
    forked.sh("sed -i s/^2$/zwei/ f; echo >>binary; touch also", channel="other")
    found = json.loads(forked.call("merge", "other", "c", "--json", code=1).stdout)["conflicts"]
    assert [item["path"] for item in found] == ["binary", "f"] and "binary" in found[0]["reason"]
    assert b"binary" in forked.call("merge", "other", "c", code=1).stderr
    assert forked.json("show", "c")["id"] == head


def test_the_channel_keeps_its_own_git_and_ignored_files(forked):
    need_tools("git")
    forked.sh("git init -q; echo '*.o' >.gitignore; echo 0 >kept.o; git add -f f kept.o")
    forked.call("merge", "c", "other")
    forked.sh("echo ours >x.o; touch a; git add a")
    forked.sh("echo theirs >x.o; touch b; git add b", channel="other")
    skipped = forked.json("merge", "other", "c")["skipped"]
    assert {item["path"]: item["reason"] for item in skipped} == {".git": "git", "x.o": "ignored"}
    shown = forked.sh("git ls-files; cat b x.o; echo 1 >kept.o")["stdout"]
    assert shown.split() == ["a", "f", "kept.o", "ours"]
    forked.sh("echo 2 >kept.o", channel="other")
    assert b"kept.o" in forked.call("merge", "other", "c", code=1).stderr


def test_a_merge_needs_an_ancestor_and_a_channel_without_a_session(forked):
    forked.call("put", "unrelated", "f")
    forked.refused("merge", "unrelated", "c", code=2, says="no common ancestor")
    forked.refused("merge", "other", "none", code=2, says="none")
    forked.call("session", "start", "c")
    forked.refused("merge", "other", "c", code=2, says="session")
    forked.call("session", "stop", "c")
    forked.call("merge", "other", "c")


def test_a_pruned_ancestor_is_named(solo):
    solo.sh("seq 20 >f")
    solo.call("fork", "c", "other")
    solo.sh("sed -i s/^2$/two/ f")
    solo.sh("sed -i s/^15$/fifteen/ f", channel="other")
    solo.call("prune", "--keep", "1")
    solo.refused("merge", "other", "c", code=2, says="pruned")


def test_the_log_names_the_merged_channel_and_an_empty_merge_says_so(forked):
    theirs = forked.sh("touch g", channel="other")["id"]
    for ending in "", ", nothing to merge":
        said = forked.text("merge", "other", "c")
        assert ("nothing to merge" in said) == bool(ending)
        assert forked.text("log", "c", "-n1").endswith(f"with {theirs} of other{ending}\n")


def test_a_merged_channel_is_not_named_to_a_token_that_cannot_see_it(solo, server, caller_of):
    solo.sh("touch f", channel="mine")
    solo.call("fork", "mine", "private")
    solo.call("merge", "private", "mine")
    row = caller_of(server.client("mine", "--prefix=mine")).text("log", "mine", "-n1")
    assert "merge" in row and "private" not in row


def test_the_channel_keeps_its_own_root(solo):
    load(solo, tar_of(*busybox()), "tool")
    solo.sh("touch /base", "--image=tool", "--writable-root")
    solo.call("fork", "c", "other")
    ours = solo.sh("touch /ours", "--writable-root")
    theirs = solo.sh("touch /theirs file", "--writable-root", channel="other")
    assert solo.json("merge", "other", "c")["root"] == ours["root"] != theirs["root"]
    solo.sh("test -e /base && test -e /ours && test -e file && test ! -e /theirs")
    solo.call("verify", "c")
