"""Gives `apply` hostile states and awkward folders, and interrupts it at each of its steps."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from faults import LIBRARY, seeded_random
from harness import DEADLINE, LONG, MIB, need, need_root, need_tools, own_mounts, wait_for
from random_trees import git, read_tree, write_tree

LINES = b"".join(b"%d\n" % number for number in range(20))
THEIRS = LINES.replace(b"\n2\n", b"\ntwo\n")
OURS = LINES.replace(b"\n15\n", b"\nfifteen\n")
MERGED = THEIRS.replace(b"\n15\n", b"\nfifteen\n")
REFS = ("c~1", "c")
FAT = "0x4d44"  # the number by which Linux names that file system


def tree(entries):
    """Takes bytes for a file's content, and a string for a link's target."""
    return {
        path.encode(): ("link", value.encode()) if isinstance(value, str) else ("file", value)
        for path, value in entries.items()
    }


def prepare(box, before, after, own=None):
    """Stores a change in the channel c, and returns the user's folder, which is called work."""
    for entries in before, after:
        write_tree(box.home / "source", tree(entries))
        box.call("put", "c", "source/.", "--delete", "--all")
    write_tree(box.home / "work", tree(before if own is None else own))
    return box.home / "work"


def reasons(items):
    return {item["path"]: item["reason"] for item in items}


def conflicts(box, *flags):
    before = read_tree(box.home / "work")
    result = json.loads(box.call("apply", *REFS, "work", "--json", *flags, code=1).stdout)
    assert not result["applied"] and read_tree(box.home / "work") == before
    return reasons(result["conflicts"])


def test_conflicts_change_nothing(solo):
    before = {"text": LINES, "binary": b"\0" + LINES, "doomed": b"1", "lost": b"1", "d/f": b"1"}
    after = {"text": THEIRS, "binary": b"\0" + THEIRS, "lost": b"2", "new": b"2", "d": b"2"}
    own = {"text": LINES.replace(b"\n2\n", b"\n"), "binary": b"\0" + OURS, "doomed": b"3"}
    prepare(solo, before, after | {"fine": b""}, own | {"new": b"3", "d/f": b"1", "d/own": b""})
    found = conflicts(solo)
    assert set(found) == {"text", "binary", "doomed", "lost", "new", "d"}
    assert "binary" in found["binary"] and conflicts(solo, "--dry-run") == found
    result = solo.call("apply", *REFS, "work", code=1)
    assert result.stdout == b"" and all(path.encode() in result.stderr for path in found)


@pytest.mark.parametrize(
    ("before", "own", "after"),
    [
        pytest.param("aba", "bbaa", "baa", id="a second attempt would merge again"),
        pytest.param("cabb", "cab", "cbb", id="a second attempt would conflict"),
        pytest.param("cbaa", "caa", "cba", id="the file looks as if it had the change"),
        pytest.param("abaa", "baa", "aa", id="a conflict looks as if it had the change"),
    ],
)
def test_doubt_among_repeated_lines_is_a_conflict(solo, before, own, after):
    prepare(solo, *({"f": "\n".join(text).encode() + b"\n"} for text in (before, after, own)))
    assert list(conflicts(solo)) == ["f"]


def test_an_edit_among_repeated_lines_is_made_once_or_is_a_conflict(solo):
    need_tools("git")
    rng = seeded_random("repeated lines")

    def edit(lines):
        at = rng.randrange(len(lines))
        return lines[:at] + rng.choices(lines, k=rng.randrange(3)) + lines[at + rng.randrange(2) :]

    sides = before, after, own = {}, {}, {}
    for name in map(str, range(3000 if LONG else 300)):
        lines = rng.choices([b"a\n", b"b\n", b"c\n"], k=rng.randint(4, 14))
        before[name], after[name], own[name] = map(b"".join, (lines, edit(lines), edit(lines)))
    prepare(solo, *sides)
    for name in conflicts(solo):
        for side in sides:
            del side[name]
    for folder, side in zip(("before", "after", "own"), sides, strict=True):
        write_tree(solo.home / folder, tree(side))
    solo.host("cd own; for f in *; do git merge-file $f ../before/$f ../after/$f || exit; done")
    work = prepare(solo, *sides)
    for wanted in {"merged", "modified", "unchanged"}, {"unchanged"}:
        made = {change["change"] for change in solo.json("apply", *REFS, "work")["changes"]}
        assert made <= wanted and ("merged" in made) == ("merged" in wanted)
        assert read_tree(work) == read_tree(solo.home / "own")


def test_a_deleted_path_is_gone_already_if_its_folder_is_now_a_file(solo):
    work = prepare(solo, {"d/f": b"1"}, {"new": b""}, {"d": b"own"})
    solo.call("apply", *REFS, "work")
    assert read_tree(work) == tree({"d": b"own", "new": b""})


def test_dry_run_all_and_one_folder(solo):
    before = {".gitignore": b"*.o\n", "sub/f": LINES, "sub/old.o": b"1"}
    after = before | {"sub/f": THEIRS, "sub/old.o": b"2", "sub/new.o": b"", "top": b""}
    own = {"f": OURS, "old.o": b"1"}
    work = prepare(solo, before, after | {"sub/up": "../top"}, own)
    (work / "f").chmod(0o600)
    plan = solo.json("apply", "c~1", "c:sub", "work", "--dry-run")
    assert not plan["applied"] and read_tree(work) == tree(own)
    assert reasons(plan["left_out"]) == {"new.o": "ignored", "up": "unsafe_link"}
    assert solo.json("apply", "c~1", "c:sub", "work") == plan | {"applied": True}
    assert read_tree(work) == tree({"f": MERGED, "old.o": b"2"})
    assert (work / "f").stat().st_mode & 0o777 == 0o600
    assert solo.text("apply", "c~1:sub", "c", "work", "--all").split() == ["added", "new.o"]
    solo.refused("apply", "c~1", "c:none", "work", code=2, says="neither state has a folder")


def test_no_link_in_the_folder_is_followed(solo):
    outside = solo.home / "outside"
    canary = {"f": LINES, "gone": b"1"}
    write_tree(outside, tree(canary))
    before = {"d/f": LINES, "d/gone": b"1", "f": LINES}
    after = {"d/f": THEIRS, "d/new": b"", "f": THEIRS, "dangling": b"1"}
    links = {"d": "../outside", "f": "../outside/f", "dangling": "../outside/made"}
    work = prepare(solo, before, after, links)
    assert set(conflicts(solo)) == {"d/f", "d/gone", "d/new", "f", "dangling"}
    write_tree(work, tree(before | {".outseal-apply": "../outside"}))
    (work / "f").unlink()
    (work / "f").hardlink_to(outside / "f")
    solo.call("apply", *REFS, "work")
    assert read_tree(work) == tree(after) and read_tree(outside) == tree(canary)


def test_a_patch_and_apply_leave_out_the_same_dangerous_paths(solo):
    need_tools("git")
    spellings = [".git", ".GIT", ".git.", ".git ", "GIT~1", ".g\u200cit", ".git:x", "a\\.git"]
    links = {"root": "/", "up": "..", "d/up": "../..", "via": "d/here/../..", "in": ".git/config"}
    links[".gitmodules"] = "fine"
    bare = {"HEAD": b"ref: refs/heads/x\n", "objects/x": b"", "refs/x": b""}
    safe = {"fine": b"", "d/here": ".", "src/head/x": b"", "src/objects/x": b"", "src/refs/x": b""}
    after = safe | links | bare | {".outseal-apply/x": b""}
    after |= {f"d/{name}/config": b"" for name in spellings}
    after |= {f"d/bare/{path}": text for path, text in (bare | {"config": b""}).items()}
    after |= {"folded/head": b"", "folded/CommonDir": b"", "folded/config": b""}
    work = prepare(solo, {"old": b""}, after)
    assert reasons(solo.json("apply", *REFS, "work", "--all")["left_out"]) == (
        dict.fromkeys([f"d/{name}" for name in spellings], "git")
        | dict.fromkeys(["d/bare", "folded", "HEAD", "objects", "refs"], "git")
        | dict.fromkeys(links, "unsafe_link")
        | {".outseal-apply": "reserved"}
    )
    assert read_tree(work) == tree(safe)
    write_tree(work, tree({"old": b""}))
    assert git(work, "apply", feed=solo.out("diff", "-p", "--all", *REFS)).returncode == 0
    assert read_tree(work) == tree(safe)


def test_a_store_or_a_git_directory_in_the_folder_is_not_written(solo):
    need_tools("git")
    work = prepare(solo, {"f": b""}, {"inner/policy.json": b"{}", "bare/hooks/x": b""})
    solo.call("--store", "work/inner", "key", "show")
    git(work, "init", "-q", "--bare", "bare")
    assert conflicts(solo) == {
        "inner/policy.json": "it is in an Outseal store",
        "bare/hooks/x": "it is in a git directory",
    }
    (work / "inner/sub").mkdir()
    for folder in "store", "work/inner", "work/inner/sub", "work/bare", "work/bare/hooks":
        says = "git directory" if "bare" in folder else "store"
        solo.refused("apply", *REFS, folder, code=2, says=says)
    solo.host("mkdir work/bare/linked; echo 'gitdir: ../worktrees/x' >work/bare/linked/.git")
    solo.call("apply", *REFS, "work/bare/linked")


def test_a_change_that_would_make_a_store_changes_nothing(solo):
    work = prepare(solo, {"old": b""}, {"old": b"1"})
    solo.sh("rm old; mkdir s; touch s/signing.key s/store.db; echo {} >s/policy.json")
    solo.refused("apply", "c~2", "c", "work", code=1, says="nothing was changed")
    assert read_tree(work) == tree({"old": b""})


BEFORE = {"a": LINES, "d/e/f": b"1", "file": b"1", "link": "a", "z": LINES}
AFTER = {"a": THEIRS, "d": b"2", "file/f": b"2", "link": "z", "new/f": b"2", "z": THEIRS}
OWN = {"a": OURS, "own": b"3"}
FINISHED = tree(AFTER | OWN | {"a": MERGED})


def traced(box, call, action, *options):
    """Starts `apply` under strace, which does `action` at a system call."""
    need_tools("strace")
    tracer = ["strace", "-o", "trace", *options, f"-etrace={call}", f"-einject={call}:{action}"]
    env = box.env | {"ASAN_OPTIONS": "exitcode=99:detect_leaks=0"}  # It cannot work when traced.
    argv = [*tracer, *box.argv("apply", "--json", *REFS, "work")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(argv, cwd=box.home, env=env, text=True, **pipes)
    box.started.append(process)
    return process


@pytest.mark.parametrize("action", ["signal=KILL", "error=EIO"])
def test_a_second_attempt_finishes_after_a_fault_at_any_step(solo, action):
    work = prepare(solo, BEFORE, AFTER)
    for call in (
        "mkdirat",
        "symlinkat",
        "fchmod",
        "write",
        "fsync",
        "unlinkat",
        "renameat",
        "renameat2",
    ):
        for number in range(1, 100):
            write_tree(work, tree(BEFORE | OWN))
            process = traced(solo, call, f"{action}:when={number}")
            process.communicate(timeout=DEADLINE)
            if not re.search("INJECTED|SIGKILL", (solo.home / "trace").read_text()):
                break
            assert process.returncode in (0, 2, -signal.SIGKILL)
            assert (work / "a").read_bytes() in (OURS, MERGED)
            solo.call("apply", *REFS, "work")
            assert read_tree(work) == FINISHED, (call, number)
            assert not (work / ".outseal-apply").exists()
        assert number > 1 and process.returncode == 0 and read_tree(work) == FINISHED, call


def meddle(box, script, call, number=1, *options):
    """Runs the script while `apply` is stopped after a system call, and returns its message."""
    (box.home / "trace").write_text("")
    process = traced(box, call, f"signal=STOP:when={number}", *options)
    wait_for(lambda: "stopped by" in (box.home / "trace").read_text())
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        pid = int(children.read())
    try:
        box.host(script)
    finally:
        os.kill(pid, signal.SIGCONT)
    printed, said = process.communicate(timeout=DEADLINE)
    assert process.returncode == 1, said
    result = json.loads(printed)
    [conflict] = result["conflicts"]
    assert f"{conflict['path']}: {conflict['reason']}" in said
    assert not result["applied"] and result["partial"] == ("partly applied" in said)
    return said


def test_an_edit_during_staging_changes_nothing(solo):
    work = prepare(solo, BEFORE, AFTER, BEFORE | OWN)
    assert "nothing was changed" in meddle(solo, "echo late >>work/z", "symlinkat")
    assert read_tree(work) == tree(BEFORE | OWN | {"z": LINES + b"late\n"})
    solo.call("apply", *REFS, "work")
    assert read_tree(work) == FINISHED | tree({"z": THEIRS + b"late\n"})


def test_a_folder_that_becomes_a_link_halfway_is_not_followed(solo):
    work = prepare(solo, BEFORE, AFTER, BEFORE | OWN)
    script = "mkdir outside; ln -s ../outside work/new"
    assert "partly applied" in meddle(solo, script, "renameat2")
    assert read_tree(solo.home / "outside") == {}
    (work / "new").unlink()
    solo.call("apply", *REFS, "work")
    assert read_tree(work) == FINISHED


def test_a_file_that_is_saved_while_it_is_last_read_is_kept(solo):
    work = prepare(solo, {"f": LINES}, {"f": THEIRS})
    only = ["-P", work / "f"]
    traced(solo, "close", "signal=STOP:when=1000", *only).communicate()
    last = (solo.home / "trace").read_text().count("close(")
    write_tree(work, tree({"f": LINES}))
    meddle(solo, "echo late >>work/f", "close", last, *only)
    assert read_tree(work) == tree({"f": LINES + b"late\n"})


def test_a_full_disk_changes_nothing(solo):
    need_root()
    large = {"large": os.urandom(2 * MIB)}
    work = prepare(solo, BEFORE, AFTER | large, BEFORE | OWN)
    with own_mounts():
        solo.host("mv work own; mkdir work; mount -t tmpfs -o size=1M none work")
        shutil.copytree(solo.home / "own", work, symlinks=True, dirs_exist_ok=True)
        solo.refused("apply", *REFS, "work", code=2, says="nothing was changed")
        assert read_tree(work) == tree(BEFORE | OWN)
        solo.host("mount -o remount,size=4M work")
        solo.call("apply", *REFS, "work")
        assert read_tree(work) == FINISHED | tree(large)
        solo.host("umount work")


@pytest.fixture
def ignores_case(solo):
    """Mounts exFAT at the folder `work`. It keeps the case of names, but ignores it."""
    need_root()
    need_tools("mkfs.exfat", "mount.exfat-fuse")
    need(
        os.path.exists("/dev/fuse") and os.path.exists("/dev/loop-control"), "FUSE and loop devices"
    )
    with own_mounts():
        solo.host("mkdir work; truncate -s 8M image; mkfs.exfat image")
        solo.host("mount -t exfat-fuse -o loop image work")
        try:
            yield
        finally:
            solo.host("umount work")


def test_names_that_differ_only_in_case(solo, ignores_case):
    def apply(before, after, code):
        for entries in before, after:
            write_tree(solo.home / "source", tree(entries))
            solo.call("put", "c", "source/.", "--delete")
        if code:
            return set(conflicts(solo))
        return solo.call("apply", *REFS, "work")

    solo.host("mkdir work/Src work/.git; echo own | tee work/README work/Src/f work/.git/config")
    own = read_tree(solo.home / "work")
    assert (solo.home / "work/readme").exists()
    assert apply({}, {"readme": b"new", "src/g": b"new", "fine": b""}, 1) == {"readme", "src/g"}
    assert apply({"readme": b"own\n"}, {"readme": b"new"}, 1) == {"readme"}
    assert apply({"readme": b"own\n"}, {"fine": b""}, 1) == {"readme"}
    assert apply({}, {"New": b"1", "new": b"2"}, 1) == {"new"}
    assert apply({}, {"D/a": b"1", "d/b": b"2"}, 1) == {"d/b"}
    apply({}, {".GIT/config": b"new", "Src/g": b"new"}, 0)
    assert read_tree(solo.home / "work") == own | {b"Src/g": ("program", b"new")}
    assert (solo.home / "work/.git/config").read_text() == "own\n"


@pytest.mark.unsanitized
def test_a_file_system_without_modes_makes_no_file_look_edited(solo):
    work = prepare(solo, {"old": b"1"}, {"new": b"2"}, {"old": b"1", "new": b"2"})
    solo.host("chmod 777 work/old work/new")
    assert set(conflicts(solo)) == {"old", "new"}
    solo.env |= {"LD_PRELOAD": str(LIBRARY), "DISGUISE_FOLDER": "work", "DISGUISE_TYPE": FAT}
    solo.call("apply", *REFS, "work")
    assert read_tree(work) == {b"new": ("program", b"2")}


@pytest.mark.parametrize("change", [{"d/f": b"2"}, {"d/f": b"1", "d/new/f": b""}, {}])
def test_a_folder_that_cannot_be_written_changes_nothing(user, change):
    before = {"a": b"1", "d/f": b"1"}
    work = prepare(user, before, {"a": b"2"} | change)
    subprocess.run(["chown", "-R", str(user.uid), work], check=True)
    user.host("chmod 555 work/d")
    user.refused("apply", *REFS, "work", code=2, says="nothing was changed")
    assert read_tree(work) == tree(before)
    user.host("chmod 755 work/d")
    user.call("apply", *REFS, "work")
    assert read_tree(work) == tree({"a": b"2"} | change)


def test_pruned_content_changes_nothing(solo):
    work = prepare(solo, BEFORE, AFTER, BEFORE | OWN)
    solo.call("prune", "--keep", "1")
    solo.refused("apply", *REFS, "work", code=2, says="pruned")
    solo.refused("diff", "--patch", *REFS, code=2, says="pruned")
    assert read_tree(work) == tree(BEFORE | OWN)


@pytest.mark.parametrize("variables", [{}, {"NO_COLOR": "1"}])
def test_a_terminal_shows_every_byte_of_a_patch(solo, variables):
    prepare(solo, {"f": b"old\n"}, {"f": b"evil\r+\tfine\x1b[8m\xe2\x80\xae\n", "\x1b[2J": b""})
    solo.env |= variables
    reader, terminal = os.openpty()
    with open(reader, "rb", buffering=0) as screen, open(terminal, "wb") as output:
        solo.call("diff", "--patch", *REFS, stdout=output)
        solo.call("apply", *REFS, "work", stdout=output)
        os.write(terminal, b"END")
        shown = b""
        while not shown.endswith(b"END"):
            shown += screen.read(4096)
    assert (b"\x1b[31m-old\x1b[0m" in shown) == (not variables)
    plain = shown if variables else re.sub(rb"\x1b\[(0|1|31|32|36)m", b"", shown)
    assert b"+evil\\x0d+\tfine\\x1b[8m\\xe2\\x80\\xae\r\n" in plain and b"\x1b" not in plain


def test_a_server_gives_the_same_patch_and_the_same_result(solo, server):
    rules = {".gitignore": b"*.o\n", "new/.gitignore": b"!kept.o\n"}
    more = {"new/kept.o": b"1", "x.o": b"2", "bad": "/", "b/HEAD": b"", "b/commondir": b""}
    work = prepare(solo, BEFORE, AFTER | rules | more, BEFORE | OWN)
    solo.env["OUTSEAL_TOKEN"] = server.token
    for args in REFS, (*REFS, "--all"), ("c~1", "c:new"), ("c~1", "c:b"), ("c", "c~1"):
        here = solo.call("diff", "-p", *args)
        there = solo.call("diff", "-p", *args, "--remote", server.url)
        assert there.stdout == here.stdout and there.stderr.endswith(here.stderr)
    solo.call("apply", *REFS, "work", "--remote", server.url)
    assert read_tree(work) == FINISHED | tree(rules | {"new/kept.o": b"1"})
    (work / "z").write_bytes(b"other\n")
    assert list(conflicts(solo, "--remote", server.url)) == ["z"]
