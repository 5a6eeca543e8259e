"""Tests `drop` and `rename`, and what they mean for histories, prunes, proofs and tokens."""

import pytest

from bundle_checks import judge_bundle
from harness import wait_for


def put(box, channel, text):
    (box.home / "f").write_text(text)
    return box.json("put", channel, "f")["id"]


def history(box, *words):
    return [entry["id"] for entry in box.json("log", *words)]


def channels(box):
    return [head["name"] for head in box.json("channels")]


def test_a_dropped_name_starts_a_new_history(cli, solo):
    first, head = put(cli, "c", "one"), cli.sh("echo two >f; echo home >~/h")["id"]
    (cli.home / "before").write_bytes(cli.out("checkpoint"))
    drop = cli.json("drop", "c")
    assert drop["kind"] == "drop" and channels(cli) == []
    for words in ["log"], ["show"], ["drop"], ["ls"], ["verify"]:
        assert b"no channel" in cli.call(*words, "c", code=None).stderr
    assert cli.text("cat", f"{head}:f") == "two\n" and cli.text("cat", f"{head}~1:f") == "one"

    fresh = cli.sh("ls -A . ~ | grep -x '[fh]' || echo empty")
    assert fresh["stdout"] == "empty\n" and history(cli, "c") == [fresh["id"]]
    assert history(cli, "c", "--kind=put") == []
    assert b"before the start" in cli.call("show", "c~1", code=None).stderr
    assert history(cli) == [fresh["id"], drop["id"], head, first]
    for ref, entries in ("c", 1), (head, 2), (drop["id"], 1):
        assert cli.json("verify", ref, "--checkpoint=before")["entries"] == entries
    assert cli.json("verify", "c", "--history")["history"]["entries"] == 1
    solo.call("fsck")


def test_a_history_goes_on_through_renames_and_back(cli, solo):
    put(cli, "b", "an earlier use of the name")
    cli.call("drop", "b")
    (cli.home / "before").write_bytes(cli.out("checkpoint"))
    steps = [put(cli, "a", "0")]
    for old, new in "ab", "bc", "ca":
        renamed = cli.json("rename", old, new)
        assert (renamed["renamed_from"], channels(cli)) == (old, [new])
        steps += [renamed["id"], put(cli, new, new)]
    put(cli, "b", "a later use of the name")
    assert history(cli, "a") == steps[::-1]
    assert history(cli, "a", "--kind=put") == steps[::-2]
    assert history(cli, "a", "-n3") == steps[:-4:-1]
    assert len(history(cli, "b")) == 1
    assert [cli.json("show", f"a~{n}")["id"] for n in range(7)] == steps[::-1]
    verdict = cli.json("verify", "a", "--history", "--checkpoint=before")
    assert verdict["entries"] == verdict["history"]["entries"] == 7
    cli.call("export", "a", solo.home / "b.tar", "--complete")
    assert judge_bundle(solo, "b.tar")["entries"] == 7
    solo.call("fsck")

    solo.call("key", "trust", "own.pem", "--store=other")
    solo.call("fork", solo.json("import", "b.tar", "--store=other")["id"], "a", "--store=other")
    assert solo.text("cat", f"{steps[-1]}~6:f", "--store=other") == "0"
    solo.call("fsck", "--store=other")


@pytest.mark.parametrize("query", ["limit=1", "limit=2", "limit=1&status=success"])
def test_pages_of_a_history_cross_renames(server, solo, query):
    put(solo, "a", "0")
    for old, new in "ab", "ba", "ac":
        solo.call("rename", old, new)
    put(solo, "a", "another history")
    put(solo, "c", "1")
    paged = server.every(f"/v1/channels/c/history?{query}")
    assert [entry["id"] for entry in paged] == history(solo, "c") and len(paged) == 5


def test_grants_follow_a_rename_and_outlive_a_drop(cli, solo):
    earlier = solo.sh("true", "--mount=/usr/share", channel="b")["id"]
    solo.call("drop", "b")
    moved = solo.sh("true", "--mount=/usr/share", channel="a")["id"]
    assert [run["id"] for run in cli.json("grants", "b")] == [earlier]
    solo.call("rename", "a", "c")
    solo.call("rename", "c", "d")
    assert [run["id"] for run in cli.json("grants", "d")] == [moved]
    solo.call("drop", "d")
    assert [run["id"] for run in cli.json("grants", "d")] == [moved]


def test_bad_names_change_nothing(cli):
    before = [put(cli, "b", "1"), put(cli, "a", "2")]
    for old, new, says in [
        ("a", "b", "exists already"),
        ("a", "a", "the same"),
        ("none", "d", "no channel 'none'"),
        ("a", "no good", "not a channel name"),
        ("a~1", "d", "not a channel name"),
    ]:
        cli.refused("rename", old, new, code=2, says=says)
    assert history(cli) == before[::-1]


def test_both_are_refused_during_a_run_or_a_session(cli, solo):
    put(cli, "idle", "1")
    put(cli, "c", "1")
    attempts = ("drop", "c"), ("rename", "c", "d"), ("rename", "idle", "c")
    run = solo.start_sh("echo; sleep 99")
    for words in attempts:
        cli.refused(*words, code=2, says="has a live run")
    cli.call("cancel", "c")
    run.wait()
    solo.call("session", "start", "c")
    for words in attempts[:2]:
        cli.refused(*words, code=2, says="has a live session")
    command = solo.start("exec", "c", "--", "sh", "-c", "echo; sleep 99")
    command.stdout.readline()
    for words in attempts[:2]:
        cli.refused(*words, code=2, says="has a live session")
    solo.call("session", "stop", "c")
    cli.call("rename", "c", "d")
    assert channels(cli) == ["d", "idle"]


@pytest.mark.parametrize("words", [("drop", "c"), ("rename", "c", "d")], ids=lambda it: it[0])
def test_a_run_whose_process_died_stays_in_the_history_that_it_began_in(cli, solo, words):
    put(cli, "c", "1")
    run = solo.start_sh("echo; sleep 99")
    [live] = cli.json("ps")
    run.kill()
    run.wait()
    wait_for(lambda: cli.json("ps") == [])
    cli.call(*words)
    fresh = solo.sh("true")["id"]
    assert cli.json("show", live["id"])["status"] == "interrupted"
    assert history(cli, "c") == [fresh]
    assert words[0] == "drop" or live["id"] in history(cli, "d")
    solo.call("fsck")


def test_prune_frees_a_dropped_head_and_spares_a_renamed_one(solo):
    dropped = put(solo, "gone", "dropped")
    solo.call("drop", "gone")
    old, recent = put(solo, "a", "old"), put(solo, "a", "recent")
    put(solo, "a", "renamed")
    solo.call("rename", "a", "b")
    put(solo, "b", "newest")
    solo.call("prune", "--keep=4")
    for ref in dropped, old:
        assert b"pruned" in solo.call("cat", f"{ref}:f", code=2).stderr
    assert solo.text("cat", f"{recent}:f") == "recent"

    # The name 'a' now means another channel, so pruning it leaves the history of 'b' alone.
    put(solo, "a", "reused")
    solo.call("prune", "a")
    assert solo.text("cat", f"{recent}:f") == "recent"
    solo.call("prune", "b")
    assert b"pruned" in solo.call("cat", f"{recent}:f", code=2).stderr
    assert solo.text("cat", "b:f") == "newest" and solo.text("cat", "a:f") == "reused"
    solo.call("fsck")
    solo.call("verify", "b", "--history")


def test_a_token_needs_both_names_and_entries_keep_their_scope(server, solo, caller_of):
    mine = caller_of(server.client("mine", "--prefix=mine"))
    reader = caller_of(server.client("reader", "--read-only"))
    own, hidden = put(mine, "mine/a", "own"), put(solo, "theirs", "hidden")
    put(solo, "theirs", "shown")
    before = history(solo)
    for box, words in [
        (mine, ("rename", "mine/a", "out")),
        (mine, ("rename", "theirs", "mine/b")),
        (mine, ("drop", "theirs")),
        (reader, ("drop", "theirs")),
        (reader, ("rename", "theirs", "out")),
    ]:
        box.refused(*words, code=2, says="caller" if box is mine else "read")
    assert history(solo) == before

    renamed = solo.json("rename", "theirs", "mine/b")["id"]
    assert mine.text("cat", "mine/b:f") == "shown"
    assert history(mine, "mine/b") == history(mine, "mine/b", "--status=success") == [renamed]
    for ref in hidden, "mine/b~1", "mine/b~2":
        assert mine.call("cat", f"{ref}:f", code=2).stdout == b""
    assert mine.call("verify", "mine/b", "--history", code=None).returncode != 0

    mine.call("rename", "mine/a", "mine/c")
    later = [solo.json("rename", "mine/c", "out")["id"], put(solo, "out", "later")]
    assert mine.text("cat", f"{own}:f") == "own" and channels(mine) == ["mine/b"]
    assert not set(later) & set(history(mine))
