"""Compares `diff --patch`, `apply` and `merge` with real git, on seeded random trees."""

import collections
import json
import shutil

import pytest

from faults import seeded_random
from harness import LONG, need_tools
from random_trees import edited, git, random_tree, read_tree, write_tree

MODES = {"file": b"100644", "program": b"100755", "link": b"120000"}


@pytest.fixture(autouse=True)
def has_git():
    need_tools("git")


def put(box, channel, tree):
    """Makes the channel hold exactly this tree, and returns the new entry's id."""
    write_tree(box.home / "source", tree)
    return box.json("put", channel, "source/.", "--delete")["id"]


class Histories:
    """Keeps the same branches in a git repository and in the channels of a store."""

    def __init__(self, box, name, tree):
        self.box, self.name, self.trees = box, name, {}
        self.repo = box.home / f"{name}.git"
        self.repo.mkdir()
        git(self.repo, "init", "-q", "--bare", "--template=")
        self.heads = {}
        self.commit("0", tree)

    def record(self, branch, tree, *parents):
        stream = b"commit refs/heads/new\nmark :1\ncommitter T <t@example.org> 0 +0000\n"
        stream += b"data %d\n%s\n" % (len(branch), branch.encode())
        for word, parent in zip((b"from", b"merge"), parents, strict=False):
            stream += b"%s %s\n" % (word, parent.encode())
        stream += b"deleteall\n"
        for path, (kind, content) in tree.items():
            quoted = b"".join(b"\\%03o" % byte for byte in path)
            stream += b'M %s inline "%s"\n' % (MODES[kind], quoted)
            stream += b"data %d\n%s\n" % (len(content), content)
        made = git(self.repo, "fast-import", "--quiet", "--force", feed=stream + b"\nget-mark :1\n")
        self.heads[branch], self.trees[branch] = made.stdout.decode().strip(), tree

    def commit(self, branch, tree):
        put(self.box, self.name + branch, tree)
        self.record(branch, tree, *([self.heads[branch]] if self.heads else []))

    def fork(self, old, new):
        self.box.call("fork", self.name + old, self.name + new)
        self.heads[new], self.trees[new] = self.heads[old], self.trees[old]

    def merged_by_git(self, theirs, ours):
        """Returns the merged tree, or None. Older releases of git look for renames here whatever
        they are told, which is why the random edits never move a file."""
        heads = self.heads[ours], self.heads[theirs]
        result = git(self.repo, "-c", "merge.renames=false", "merge-tree", "--write-tree", *heads)
        if result.returncode:
            return None
        folder = self.box.home / "by-git"
        write_tree(folder, {})
        (self.repo / "index").unlink(missing_ok=True)
        git(self.repo, f"--work-tree={folder}", "read-tree", "-mu", result.stdout.decode().strip())
        return read_tree(folder)

    def merge(self, theirs, ours):
        """Merges in both, checks that the files agree, and returns a word for the outcome."""
        expected = self.merged_by_git(theirs, ours)
        result = self.box.call("merge", self.name + theirs, self.name + ours, "--json", code=None)
        if result.returncode:
            assert result.returncode == 1 and json.loads(result.stdout)["conflicts"]
            assert expected is None, result.stdout
            return "conflict"
        shutil.rmtree(self.box.home / "got", ignore_errors=True)
        self.box.call("get", self.name + ours, "got")
        tree = read_tree(self.box.home / "got")
        assert tree == expected
        self.record(ours, tree, self.heads[ours], self.heads[theirs])
        return "clean"


def test_a_patch_and_apply_both_give_the_second_tree(solo):
    folder = solo.home / "work"
    for number in range(300 if LONG else 12):
        rng = seeded_random("pair", number)
        first = random_tree(rng, 20)
        second = edited(rng, first, 25)
        refs = put(solo, "c", first), put(solo, "c", second)
        write_tree(folder, first)
        result = git(folder, "apply", feed=solo.out("diff", "--patch", *refs))
        assert result.returncode == 0, (number, result.stderr)
        assert read_tree(folder) == second, number
        write_tree(folder, first)
        assert solo.json("apply", *refs, "work")["applied"]
        assert read_tree(folder) == second, number
        assert all(any(path.iterdir()) for path in folder.rglob("*") if is_folder(path))
        again = solo.json("apply", *refs, "work")["changes"]
        assert {change["change"] for change in again} == {"unchanged"}, number


def test_git_reads_the_header_for_a_folder_whose_name_ends_in_a_space(solo):
    second = {b"d /empty": ("file", b""), b"d /binary": ("file", b"\0")}
    patch = solo.out("diff", "--patch", put(solo, "c", {}), put(solo, "c", second))
    write_tree(solo.home / "work", {})
    git(solo.home / "work", "apply", feed=patch)
    assert read_tree(solo.home / "work") == second


def is_folder(path):
    return path.is_dir() and not path.is_symlink()


def test_merge_and_apply_give_the_files_that_git_merges(solo):
    outcomes = collections.Counter()
    for number in range(300 if LONG else 12):
        rng = seeded_random("triple", number)
        base = random_tree(rng, 8)
        ours, theirs = edited(rng, base, 4), edited(rng, base, 4)
        both = Histories(solo, f"t{number}-", base)
        first = solo.json("show", f"t{number}-0")["id"]
        both.fork("0", "1")
        both.commit("0", ours)
        both.commit("1", theirs)
        outcome = both.merge("1", "0")
        outcomes[outcome] += 1
        write_tree(solo.home / "work", ours)
        for _ in range(2):
            solo.call("apply", first, f"t{number}-1", "work", code=int(outcome == "conflict"))
            assert read_tree(solo.home / "work") == both.trees["0"], number
    print(outcomes)
    assert outcomes["clean"] and outcomes["conflict"]


def test_repeated_and_crossed_merges_give_the_files_that_git_merges(solo):
    outcomes = collections.Counter()
    for number in range(25 if LONG else 1):
        rng = seeded_random("history", number)
        both = Histories(solo, f"h{number}-", random_tree(rng, 20))
        both.fork("0", "1")
        both.fork("0", "2")
        for step in range(6):
            one, other = rng.sample("012", 2)
            for branch in one, other:
                both.commit(branch, edited(rng, both.trees[branch], 1))
            both.fork(one, f"was{step}")
            for theirs, ours in (other, one), (f"was{step}", other):
                bases = git(both.repo, "merge-base", "-a", both.heads[theirs], both.heads[ours])
                outcomes[both.merge(theirs, ours), len(bases.stdout.split()) > 1] += 1
    print(outcomes)
    assert outcomes["clean", True]


def test_a_new_empty_file_merges_with_a_new_text(solo):
    both = Histories(solo, "e", {b"a": ("file", b"a\n")})
    both.fork("0", "1")
    both.commit("0", {b"x": ("file", b""), b"y": ("file", b"ours\n")})
    both.commit("1", {b"x": ("file", b"theirs\n"), b"y": ("file", b"")})
    assert both.merge("1", "0") == "clean"
