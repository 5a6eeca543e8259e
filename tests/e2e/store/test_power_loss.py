"""Records every change that a series of commands makes to the store's files, and builds the disk as
a power cut could leave it at each moment.

The model is SQLite's. What was synced is there. A write that was not is there, absent, or garbled
sector by sector, and harms no byte outside its range. A truncation, or a change to the folder, that
was not synced is there or absent. Each has its own fate, in any combination."""

import collections
import contextlib
import json
import shutil
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from faults import (
    CONTENT,
    LIBRARY,
    LOG,
    SEED,
    assert_sound,
    call,
    database,
    make_bundle,
    seeded_random,
)
from harness import LONG, MIB

pytestmark = pytest.mark.unsanitized  # the sanitizers must load before any other library

WRITE, TRUNCATE, SYNC, CREATE, UNLINK, RENAME, SYNC_FOLDER = range(7)  # as in tests/faults/faults.h
SECTOR = 512
# Each triple gives the odds that an unsynced change is kept, dropped or garbled.
ODDS = [(0, 1, 0), (1, 0, 0), (1, 1, 1), (200, 1, 1), (1, 20, 0)]


@dataclass
class File:
    name: str  # This is the file's first name.
    synced: bytearray = field(default_factory=bytearray)
    pending: list = field(default_factory=list)


def change_bytes(content, event, offset, data):
    content.extend(bytes(max(0, offset - len(content))))
    content[offset : len(content) if event == TRUNCATE else offset + len(data)] = data


def change_names(names, gone, name, file):
    names.pop(gone, None)
    if name:
        names[name] = file


def garble(content, offset, data, rng):
    """Each sector of the write is new, old or noise."""
    mixed = bytearray(data)
    old = content[offset : offset + len(data)].ljust(len(data), b"\0")
    for start in range(-(offset % SECTOR), len(data), SECTOR):
        part = slice(max(start, 0), start + SECTOR)
        mixed[part] = rng.choice([data[part], old[part], rng.randbytes(len(data[part]))])
    return mixed


class Disk:
    """Follows a trace, and keeps what is synced apart from what is not."""

    def __init__(self, lost_syncs=None):
        self.lost_syncs = lost_syncs  # the name of a file whose syncs do nothing
        self.files = {}  # by inode
        self.names, self.synced_names, self.pending = {}, {}, []

    def follow(self, event, inode, offset, data):
        if event in (WRITE, TRUNCATE):
            self.files[inode].pending.append((event, offset, data))
        elif event == SYNC:
            self.sync(self.files[inode])
        elif event == SYNC_FOLDER:
            self.synced_names, self.pending = dict(self.names), []
        elif event == CREATE:
            self.files[inode] = File(data.decode())
            self.rename(None, data.decode(), self.files[inode])
        else:
            old, new = data.decode().split("/")
            self.rename(old, new, self.names[old])

    def rename(self, *change):
        change_names(self.names, *change)
        self.pending.append(change)

    def sync(self, file):
        if file.name != self.lost_syncs:
            for change in file.pending:
                change_bytes(file.synced, *change)
            file.pending = []

    def after_a_cut(self, odds, rng):
        def fate():
            return rng.choices(["kept", "dropped", "garbled"], odds)[0]

        names = dict(self.synced_names)
        for change in self.pending:
            if fate() == "kept":
                change_names(names, *change)
        for name, file in names.items():
            content = bytearray(file.synced)
            for event, offset, data in file.pending:
                what = fate()
                if what == "garbled" and event == WRITE:
                    change_bytes(content, event, offset, garble(content, offset, data, rng))
                elif what == "kept":
                    change_bytes(content, event, offset, data)
            # That one is written through a mapping, and never synced.
            yield name, rng.randbytes(len(content)) if name.endswith("-shm") else content


@dataclass
class Promise:
    """What a command had made so by the time that it ended."""

    moment: int
    command: str
    log: list
    deleted: set


class Recording:
    def __init__(self, box):
        self.box = box
        self.trace = box.home / "trace"
        self.trace.touch()
        self.variables = {"LD_PRELOAD": LIBRARY, "TRACE": self.trace, "TRACE_FOLDER": box.store}
        self.events, self.promises, self.read = [], [], 0
        self.disk = Disk()
        self.content = set()

    def catch_up(self):
        with self.trace.open("rb") as trace:
            trace.seek(self.read)
            while header := trace.read(32):
                *event, size = struct.unpack("4Q", header)
                self.events.append((*event, trace.read(size)))
                self.disk.follow(*self.events[-1])
            self.read = trace.tell()

    def tell(self, *args):
        result = call(self.box, *args, **self.variables)
        assert result.returncode == 0, result.stderr
        self.catch_up()
        files = {name: data for name, data in self.disk.after_a_cut((1, 0, 0), seeded_random())}
        real = {path.name: path.read_bytes() for path in self.box.store.iterdir() if path.is_file()}
        missed = [name for name in files | real if files.get(name) != real.get(name)]
        assert set(missed) <= {"store.db-shm"}, "the trace has missed a change"

        # In a copy, since even a reader writes beside the database.
        with laid_out(files.items()) as copy, database(copy) as ask:
            log, content = ask(LOG), set(ask(CONTENT))
        deleted = self.content - content if args[0] == "gc" else set()
        self.promises.append(Promise(len(self.events), args[0], log, deleted))
        self.content = content if args[0] == "gc" else self.content | content

    @contextlib.contextmanager
    def held_open(self):
        """The last to close a store syncs it all, which would hide a commit that did not."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        env = self.box.env | self.variables
        with subprocess.Popen(self.box.argv("mcp"), env=env, **pipes) as server:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}).encode())
            server.stdin.write(b"\n")
            server.stdin.flush()
            assert server.stdout.readline()
            yield
        self.catch_up()


@contextlib.contextmanager
def laid_out(files):
    with tempfile.TemporaryDirectory(prefix="outseal-test-", dir="/dev/shm") as folder:
        for name, data in files:
            Path(folder, name).touch(0o600)
            Path(folder, name).write_bytes(data)
        yield Path(folder)


@pytest.fixture(scope="module")
def recording(module_box):
    box, recording = module_box, Recording(module_box)
    for name, size in [("small", 3000), ("medium", MIB // 4), ("large", 9 * MIB)]:
        (box.home / name).write_bytes(seeded_random(name).randbytes(size))
    make_bundle(box, "medium")

    def work(bulk):
        recording.tell(
            "run", "-c", "c", "sh", "-c", "date +%N >>count; head -c 99k /dev/urandom >f"
        )
        recording.tell("put", "c", bulk)
        recording.tell("run", "-c", "c", "sh", "-c", f"rm {bulk}; date +%N >>count")
        recording.tell("import", "bundle.tar")
        recording.tell("prune", "c")
        recording.tell("gc")
        recording.tell("run", "-c", "c", "sh", "-c", "date +%N >>count")

    recording.tell("put", "c", "small")
    recording.tell("key", "trust", "far.pem")
    (box.home / "other").write_bytes(seeded_random("other").randbytes(MIB))
    work("other")
    with recording.held_open():
        recording.tell("key", "rotate")
        work("large")  # in three staged transactions, with checkpoints between
    return recording


def judge(recording, store, moment):
    box = recording.box
    kept = [promise for promise in recording.promises if promise.moment <= moment]
    # Keys that are trusted are in a folder of their own, which the trace does not cover.
    if any(promise.command == "key" for promise in kept):
        shutil.copytree(box.store / "trusted", store / "trusted")
    if not kept:
        assert call(box, "--store", store, "key", "show").returncode == 0, "it cannot be made now"
    assert_sound(box, store)
    with database(store) as ask:
        log, content = ask(LOG), set(ask(CONTENT))
    promised = kept[-1].log if kept else []
    assert log[: len(promised)] == promised, "an acknowledged entry is lost"
    assert log == recording.promises[-1].log[: len(log)], "the log has an entry that never was"
    if kept and moment == kept[-1].moment:
        assert not content & kept[-1].deleted, "what gc deleted is back"
    result = call(box, "--store", store, "run", "-c", "c", "true")
    assert result.returncode == 0, f"the next run fails: {result.stderr}"
    return "just what was acknowledged" if log == promised else "one entry more"


def cut_power(recording, cuts, disk):
    """Yields the result of each cut. A cut is a moment and the odds for unsynced writes."""
    done = 0
    for number, (moment, odds) in enumerate(sorted(cuts)):
        for event in recording.events[done:moment]:
            disk.follow(*event)
        done = moment
        with laid_out(disk.after_a_cut(odds, seeded_random(number, moment))) as store:
            try:
                yield judge(recording, store, moment)
            except AssertionError as complaint:
                yield f"FAULT at event {moment} in {odds}: {complaint}"


def moments_of(recording, *events):
    return [moment for moment, event in enumerate(recording.events) if event[0] in events]


def test_a_power_cut_loses_nothing_that_was_acknowledged(recording):
    began, rng = time.monotonic(), seeded_random("cuts")
    ends = [promise.moment for promise in recording.promises]
    # The most is at stake just before a sync.
    edges = moments_of(recording, SYNC, SYNC_FOLDER, TRUNCATE, CREATE, UNLINK, RENAME)
    anywhere = [rng.randrange(len(recording.events)) for _ in range(1000 if LONG else 8)]
    cuts = [(moment, rng.choice(ODDS)) for moment in anywhere]
    if LONG:
        cuts += [(moment, odds) for moment in {*ends, *edges} for odds in ODDS]
    else:
        cuts += [(moment, ODDS[0]) for moment in ends]
        cuts += [(moment, rng.choice(ODDS[2:])) for moment in rng.sample(edges, 16)]

    outcomes = collections.Counter(cut_power(recording, cuts, Disk()))
    print(f"\n{len(recording.events)} events: {dict(outcomes)} in {time.monotonic() - began:.0f} s")
    assert [outcome for outcome in outcomes if outcome.startswith("FAULT")] == [], f"seed {SEED}"


@pytest.mark.parametrize("name", ["store.db-wal", "store.db.new", "signing.key.new"])
def test_a_sync_that_does_nothing_is_noticed(recording, name):
    cuts = [(promise.moment, ODDS[0]) for promise in recording.promises]
    cuts = cuts[-3:] if name == "store.db-wal" else cuts
    assert any(outcome.startswith("FAULT") for outcome in cut_power(recording, cuts, Disk(name)))
