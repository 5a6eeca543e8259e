"""Tests that large, deep and oddly named outboxes come back exactly, at a linear cost."""

import collections
import contextlib
import ctypes
import json
import operator
import os
import resource
import shutil
import subprocess
import tarfile

import pytest

import outboxes
from harness import DEADLINE, LONG, MIB, need_tools

SEED = os.environ.get("OUTSEAL_SEED", "1")
FILES = {"spread": 500_000, "flat": 100_000} if LONG else {"spread": 3_000, "flat": 5_000}
DEPTH = 128  # the limit
CAUSE = f"folders are nested more than {DEPTH} deep"
OTHER = ["--store", "other"]

CLONE_NEWNS = 0x20000

TRIES = 3
MOST_GROWTH = 25 if LONG else 20  # of CPU time: 10 if linear, and 100 if quadratic
BYTES_PER_FILE = 640
# A small tree does not fill SQLite's cache, the staged rows or the bulk writer's three batches.
CACHES = 20 * MIB

Cost = collections.namedtuple("Cost", "seconds memory")


@contextlib.contextmanager
def own_disk(box):
    """Covers the box's home with a new ext4, in a mount namespace that this thread moves to.

    Where each freed block is discarded, deleting the files would take longer than the tests.
    """
    need_tools("mkfs.ext4")
    libc = ctypes.CDLL(None, use_errno=True)
    script = f"""
mount --make-rprivate /
truncate -s 64G image
mkfs.ext4 -q -J size=64 -E nodiscard,lazy_journal_init,root_owner={box.uid}:{box.uid} image
mount -o loop,noinit_itable image "$PWD"
rm image
"""
    with open("/proc/thread-self/ns/mnt") as before, outboxes.opened(".") as here:
        assert libc.unshare(CLONE_NEWNS) == 0, os.strerror(ctypes.get_errno())
        try:
            subprocess.run(["sh", "-ec", script], cwd=box.home, env=box.env, check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNS) == 0
            os.fchdir(here)


@pytest.fixture
def box(user):
    need_tools("tar", "openssl")
    with own_disk(user) if os.geteuid() == 0 else contextlib.nullcontext():
        shutil.copy(outboxes.__file__, user.home)
        yield user


def in_outbox(*words):
    return ["--timeout=15m", "-i", "m=outboxes.py", "--", "python3", "/inbox/m", *words]


def run(box, *words, flags=(), code=0):
    result = box.call("run", "--json", "-c", "c", *flags, *in_outbox(*words), code=code)
    return json.loads(result.stdout)


def summary_of(folder):
    with outboxes.opened(folder) as top:
        return outboxes.summary(outboxes.listing(top))


def trust_own_key(box, *flags):
    (box.home / "key.pem").write_bytes(box.out("key", "show"))
    box.call("key", "trust", "key.pem", *flags)


def gnu_tar(box, *words):
    argv = ["tar", "--file=out.tar", "--warning=no-unknown-keyword", *words]
    done = subprocess.run(argv, cwd=box.home, env=box.env, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def save_tar(box, *words):
    with open(box.home / "out.tar", "wb") as file:
        box.call("tar", *words, stdout=file)
    return "sha256:" + box.host("openssl sha256 -r out.tar")[:64]


def round_trip(box, shape):
    """Leaves the tree in `got` and its tar in `out.tar`. Returns what its maker saw of it."""
    first = run(box, shape, "listing")
    made = outboxes.Summary(*json.loads(first["stdout"]))
    assert first["skipped"] == []

    def comes_back(way, *flags):
        again = run(box, "listing", flags=flags)
        assert again["stdout"] == first["stdout"], way
        assert (again["state"], again["changes"]) == (first["state"], []), way

    comes_back("warm")
    box.drop_cache()
    comes_back("cold")

    box.call("get", "--unsafe-links", "c", "got")
    assert summary_of(box.home / "got") == made
    put = box.json("put", "c", "got/.", "--store", "third")
    assert (put["state"], put["artifact"]) == (first["state"], first["artifact"])

    box.call("export", "c", "bundle.tar")
    trust_own_key(box, *OTHER)
    assert box.json("verify", "--key=key.pem", "--bundle=bundle.tar")["entries"] == 3
    box.call("fork", box.json("import", "bundle.tar", *OTHER)["id"], "c", *OTHER)
    comes_back("imported", *OTHER)

    assert save_tar(box, "--state", "c") == save_tar(box, first["id"]) == first["artifact"]
    return made


def unpacked(box):
    (box.home / "unpacked").mkdir()
    gnu_tar(box, "--extract", "--preserve-permissions", "--directory=unpacked")
    return summary_of(box.home / "unpacked")


@pytest.mark.unsanitized
@pytest.mark.parametrize("shape", FILES)
def test_many_files_come_back(box, shape):
    count = FILES[shape] if LONG else 300
    made = round_trip(box, f"{shape},{SEED},{count}")
    assert made.files == count
    assert unpacked(box).untimed == made.untimed


def test_odd_names_come_back(box):
    made = round_trip(box, f"names,{SEED},{outboxes.NAME_MAX if LONG else 10}")
    assert unpacked(box).untimed == made.untimed
    for twins in outboxes.TWINS:
        composed, decomposed = (box.out("cat", b"c:" + name) for name in twins)
        assert composed != decomposed
        assert [(box.home / "got" / os.fsdecode(name)).read_bytes() for name in twins] == [
            composed,
            decomposed,
        ]


def test_the_deepest_tree_comes_back(box):
    made = round_trip(box, f"nest,{SEED},{DEPTH},8")
    assert made.files == DEPTH // 8
    assert unpacked(box).untimed == made.untimed
    box.refused("put", "c", "got", code=2, says=CAUSE)  # its own name is one level more


def members_of(path):
    with tarfile.open(path, encoding="utf-8") as tar:
        for member in sorted(tar, key=lambda member: os.fsencode(member.name).split(b"/")):
            name = os.fsencode(member.name)
            if member.isfile():
                yield name, "file", member.mode, tar.extractfile(member).read(), None
            elif member.issym():
                yield name, "link", member.mode, os.fsencode(member.linkname), None
            else:
                yield name, "folder", member.mode, None, None


def test_the_longest_paths_come_back(box):
    """GNU tar makes each file by its whole path, so it can list these but not unpack them."""
    made = round_trip(box, f"nest,{SEED},{DEPTH},{outboxes.NAME_MAX}")
    assert outboxes.summary(members_of(box.home / "out.tar")).untimed == made.untimed

    with outboxes.opened(box.home / "got") as top:
        entries = list(outboxes.listing(top))
    assert max(len(path) for path, *_ in entries) == DEPTH * (outboxes.NAME_MAX + 1) - 1
    paths = sorted(path + b"/" * (kind == "folder") for path, kind, *_ in entries)
    assert gnu_tar(box, "--list", "--quoting-style=literal") == b"\n".join([*paths, b""])
    files = sorted((path, body) for path, kind, _, body, _ in entries if kind == "file")
    assert gnu_tar(box, "--extract", "--to-stdout") == b"".join(body for _, body in files)
    path, body = max(files, key=lambda file: len(file[0]))
    assert box.out("cat", b"c:" + path) == body


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def stored(box):
    return box.sql("SELECT count(*), sum(size) FROM chunks")


TOO_DEEP = {
    "one past": f"nest,{SEED},{DEPTH + 1},{outboxes.NAME_MAX}",
    "far past": f"empty_nest,{SEED},{100_000 if LONG else 3_000},{outboxes.NAME_MAX}",
}


@contextlib.contextmanager
def quickly(what):
    """Bounds the CPU time of a refusal, so that a busy machine does not count."""
    before = cpu_seconds()
    yield
    seconds = cpu_seconds() - before
    print(f"\n{what}: refused in {seconds:.2f} s")
    assert seconds < DEADLINE


@pytest.mark.unsanitized
@pytest.mark.parametrize("how", TOO_DEEP)
def test_a_run_that_nests_too_deep_is_refused(box, how):
    before = box.sh("echo one >kept")
    with quickly(f"a run, {how}"):
        refused = run(box, TOO_DEEP[how], code=137)
    assert (refused["status"], refused["error"]) == ("outbox_limit", f"in the outbox, {CAUSE}")
    assert (refused["advanced"], refused["state"]) == (False, before["state"])
    assert box.workspaces() == []
    assert box.sh("ls -A; cat kept")["stdout"] == "kept\none\n"
    box.call("verify", refused["id"])


@pytest.mark.parametrize("how", TOO_DEEP)
def test_a_put_that_nests_too_deep_is_refused(box, how):
    box.sh("echo one >kept")
    # This file comes first, and is large enough to be in the database before the refusal.
    box.host("mkdir deep; head -c 6M /dev/urandom >deep/big")
    box.host(f"cd deep; python3 ../outboxes.py {TOO_DEEP[how]}")
    before = box.json("log"), stored(box)
    with quickly(f"a put, {how}"):
        box.refused("put", "c", "deep/.", code=2, says=CAUSE)
    assert (box.json("log"), stored(box)) == before
    assert box.workspaces() == []


def costs_of(box, shape, count):
    """Returns the CPU seconds and the peak memory of each step in the life of a new store."""
    home = box.home / box.host("mktemp -d -p .").strip()
    box.env["OUTSEAL_STORE"] = str(home / "store")
    other = ["--store", home / "other"]
    costs = {}

    def measure(step, *words):
        before = cpu_seconds()
        result, peak = box.peak_memory(words[0], "--json", *words[1:])
        report = json.loads(result.stdout)
        of_command = report["usage"]["cpu_ms"] / 1000 if words[0] == "run" else 0
        costs[step] = Cost(cpu_seconds() - before - of_command, peak)
        return report

    trust_own_key(box, *other)
    empty = box.sh("true")
    state = measure("seal", "run", "-c", "c", *in_outbox(f"{shape},{SEED},{count}"))["state"]
    assert measure("next run", "run", "-c", "c", "true")["state"] == state
    (home / "store/cache").rename(home / "old")
    assert measure("cold restore", "run", "-c", "c", "true")["state"] == state
    assert measure("verify", "verify", "c")["entries"] == 4
    measure("export", "export", "c", home / "bundle.tar")
    assert measure("import", "import", home / "bundle.tar", *other)["state"] == state
    assert measure("fsck", "fsck")["objects"] > count
    whole = measure("backup", "backup", home / "backup.db")["size"]
    box.call("reset", "c", empty["id"])
    assert measure("prune", "prune", "c")["bytes"] > 16 * count
    assert measure("gc", "gc")["size"] < whole - 16 * count
    return costs


def least(tries):
    return {
        step: Cost(min(t[step].seconds for t in tries), min(t[step].memory for t in tries))
        for step in tries[0]
    }


@pytest.mark.unsanitized
@pytest.mark.parametrize("shape", FILES)
def test_ten_times_the_files_cost_ten_times_as_much(box, shape):
    count = FILES[shape]
    small = least([costs_of(box, shape, count // 10) for _ in range(TRIES)])
    added = count - count // 10
    bounds = {
        step: Cost(
            MOST_GROWTH * cost.seconds,
            cost.memory + CACHES + added * BYTES_PER_FILE,
        )
        for step, cost in small.items()
    }
    # Another try can only lower the least, so none is made once every bound holds.
    tries = []
    for _ in range(TRIES):
        tries.append(costs_of(box, shape, count))
        large = least(tries)
        over = [step for step in large if any(map(operator.gt, large[step], bounds[step]))]
        if not over:
            break
    print(f"\n{shape}: {count // 10:,} files, and {count:,} (tries: {TRIES} and {len(tries)})")
    for step in large:
        (fast, low), (slow, high) = small[step], large[step]
        print(f"{step:>12} {fast:6.2f} s {slow:6.2f} s  x{slow / fast:4.1f}", end="")
        print(f" {low / MIB:6.1f} MiB {high / MIB:6.1f} MiB {(high - low) // added:4} B a file")
    assert over == []
