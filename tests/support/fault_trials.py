"""Runs one command many times on copies of one store, and fails a different call each time.

Each such run is a trial. In a trial the command must either do all that it does without a fault, or
say in one line what went wrong. In both cases the store must be sound, hold the old state or the
new state, and accept the next command.
"""

import collections
import contextlib
import functools
import hashlib
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from faults import CONTENT, LIBRARY, RUN_ID, SEED, assert_sound, call, database, make_bundle

WRITE, SYNC, ALLOCATION = range(3)  # as in tests/faults/faults.h
NEVER = 2**62
# libarchive ends the process itself when some of its allocations fail.
SPEAKERS = ("outseal: ", "Fatal Internal Error in libarchive: ")

# The script makes two names that need a pax header: one is long, and one is not UTF-8. It fixes
# every mtime, so that each run has the same state.
SCRIPT = """echo note >&2; exec 2>&-; cat /inbox/in >>old; rm d/gone; echo said; mkfifo pipe
mkdir e; seq 300 >e/$(printf 'long%.0s' $(seq 30)); ln -s old "$(printf 'l\\377')"
touch -hd @1 old e/* l*"""

# The value has many different letters, so that no salt makes it worth compressing in the store.
VARIABLE = "MODE=Quick_Wry~Fox+JUMPS"

COMMANDS = {
    "first use": ["key", "show"],
    "run": ["run", "-c", "c", "-i", "in=new/f", "-e", VARIABLE, "--", "sh", "-ec", SCRIPT],
    "put": ["put", "c", "new", "--json"],
    "bulk put": ["put", "c", "bulk"],
    "import": ["import", "bundle.tar"],
    "prune": ["prune", "c"],
    "gc": ["gc", "--drop-cache", "--quiet"],
    "backup": ["backup", "copies/store.db"],
}


def make_template(box):
    """Makes the store that each trial starts from.

    The store has a cached outbox, an old entry with content of its own, and unused content.
    """
    box.host(
        "mkdir d new; seq 200 >old; echo gone >d/gone; ln -s gone d/link; seq 400 >new/f;"
        "ln -s f new/é; seq 9000 >passing; yes $(seq 9000) | head -c 1500000 >bulk"
    )
    make_bundle(box, "new")
    box.call("key", "trust", "far.pem")
    box.set_policy({"limits": {"default": {"timeout": "10m", "memory": "1G"}}})
    box.call("put", "c", "old", "d", "passing")
    box.sh("rm passing")
    unused = b"unused" * 8000
    digest = hashlib.sha256(unused).digest()
    box.sql("INSERT INTO chunks VALUES (?, ?, ?)", digest, len(unused), unused)
    box.store.rename(box.home / "template")


@dataclass
class State:
    entries: list
    heads: list
    content: set


def assert_is_failure_of(entry, run):
    """The receipt of a run that was not sealed must still say what was asked for."""
    definition, wanted = (each["predicate"]["buildDefinition"] for each in (entry, run))
    for part in ("externalParameters", "resolvedDependencies"):
        assert definition[part] == wanted[part], f"the failed run's {part} are wrong"
    assert definition["internalParameters"] == wanted["internalParameters"] | {"advanced": False}
    status = entry["predicate"]["runDetails"]["byproducts"][0]["annotations"]["status"]
    assert status in ("failed", "interrupted", "outbox_limit"), f"the run is logged as {status}"
    parent = next(d for d in wanted["resolvedDependencies"] if d["name"] == "parent-state")
    assert entry["subject"][1]["digest"] == parent["digest"], "the failed run has a state"


@functools.cache
def lines_at(program, *addresses):
    if not addresses or not shutil.which("addr2line"):
        return ""
    lines = subprocess.check_output(["addr2line", "-se", program, *addresses], text=True)
    return " < ".join(line.split()[0] for line in lines.splitlines())


def salted_digests(ask):
    """Returns the digests of the stored values of `-e`, to which each run adds a random salt."""
    ending = f"\0{VARIABLE}\0".encode().hex()
    found = ask(f"SELECT digest, data FROM chunks WHERE substr(data, 65) = x'{ending}'")
    assert all(hashlib.sha256(data).digest() == digest for digest, data in found)
    return [digest for digest, _ in found]


def without_salt(text, salted):
    for digest in salted:
        text = text.replace(digest.hex(), "salted")
    return text


class FaultTrials:
    def __init__(self, box, name):
        self.box, self.name, self.args = box, name, COMMANDS[name]
        self.template, self.copies = box.home / "template", (box.home / "copies").resolve()
        pem = (self.template / "signing.key").read_bytes()
        self.key = load_pem_private_key(pem, None).public_key()
        seen = (self.template / "store.db").read_bytes() + (box.home / "bundle.tar").read_bytes()
        self.ids = set(re.findall(RUN_ID, seen.decode("latin-1")))
        self.verdicts = {}
        self.followed = set()
        self.failures = 0  # This counts the calls that failed in the last attempt.

        self.reset()
        box.call("key", "show")
        self.old = self.state_of(box.store)
        self.reset()
        self.printed = self.output_of(box.call(*self.args, text=True))
        self.new = self.state_of(box.store)
        self.size = (box.store / "store.db").stat().st_size
        assert (self.old == self.new) == (name in ("first use", "backup"))

        env = box.env | {"LD_PRELOAD": LIBRARY, "FAULT_FOLDER": box.home}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.server = subprocess.Popen(box.argv(*self.args), cwd=box.home, env=env, **pipes)

    def close(self):
        self.server.communicate()

    def reset(self):
        shutil.rmtree(self.box.store, ignore_errors=True)
        if self.name == "backup":
            shutil.rmtree(self.copies, ignore_errors=True)
            self.copies.mkdir()
        if self.name != "first use":
            unused = [] if self.name in ("run", "prune", "gc") else ["channels"]
            shutil.copytree(self.template, self.box.store, symlinks=True, ignore=lambda *_: unused)

    def ask(self, *plan):
        os.write(self.server.stdin.fileno(), struct.pack("4Q", *plan))
        return struct.unpack("3Q", self.server.stdout.read(24))

    def attempt(self, kind, first, last, cause):
        """Runs the command, and fails the calls of a kind from number `first` to number `last`.

        `cause` is an errno, or a function to run before the call. The result is None if the command
        never made that call.
        """
        self.reset()
        _, self.failures, status = self.ask(kind, first, last, 0 if callable(cause) else cause)
        while os.WIFSTOPPED(status):
            try:
                cause()
            finally:
                _, self.failures, status = self.ask(0, 0, 0, 0)
        out, err = ((self.box.home / n).read_text(errors="replace") for n in ("stdout", "stderr"))
        result = subprocess.CompletedProcess(self.args, os.waitstatus_to_exitcode(status), out, err)
        return result if self.failures or first == 0 else None

    def notes(self, kind):
        return re.findall(f"^{kind} ?(.*)", (self.box.home / "notes").read_text(), re.M)

    def calls(self, kind):
        """Returns the numbers of the calls of a kind, in one list for each stack that makes any."""
        assert self.judge(self.attempt(kind, 0, 0, 0), "") == "success, new"
        places = collections.defaultdict(list)
        for number, stack in enumerate(self.notes("stack"), 1):
            places[stack].append(number)
        return list(places.values())

    def cgroups(self):
        return [Path(path) for path in self.notes("made") if path.startswith("/sys/")]

    def without_chance(self, text):
        """Removes from a text whatever differs between two runs of the same command."""
        text = re.sub(RUN_ID, lambda found: found[0] if found[0] in self.ids else "run_new", text)
        text = re.sub(r'"(\w+On|started|finished|entry)": ?"[^"]*"', r'"\1":""', text)
        text = re.sub(r"(?<=BEGIN PUBLIC KEY-----\n).*", "a key", text)
        text = re.sub(r'"(wallMs|cpuMs|peakMemory)":\d+', r'"\1":0', text)
        return re.sub(r"after [\d.]+ m?s", "after a while", text)

    def output_of(self, result):
        return self.without_chance(result.stdout), self.without_chance(result.stderr)

    def state_of(self, store):
        with database(store) as ask:
            assert ask("SELECT id FROM intents") == [], "a run is left unfinished"
            statements = ask("SELECT statement FROM entries ORDER BY rowid")
            salted = salted_digests(ask)
            texts = [without_salt(text.decode(), salted) for (text,) in statements]
            return State(
                [json.loads(self.without_chance(text)) for text in texts],
                ask("SELECT channel, position FROM heads JOIN log USING (channel, entry)"),
                {"salted" if digest in salted else digest for (digest,) in ask(CONTENT)},
            )

    def listing(self):
        return frozenset(
            re.sub(r"[0-9a-f]{16,}|\d+", "", os.path.join(top, name))
            for top, folders, files in os.walk(self.box.store)
            for name in folders + files
        )

    def rows(self):
        """Returns a hash of the database, without the values that differ from run to run.

        A trial whose hash was seen before skips its fsck, so this method checks the omitted values.
        """
        if not (self.box.store / "store.db").exists():
            return None
        with database(self.box.store, "ro") as ask:
            assert ask("PRAGMA integrity_check") == [("ok",)]
            chance = [signature for (signature,) in ask("SELECT signature FROM intents")]
            if self.name == "first use":
                chance += ask("SELECT origin FROM store")[0]
            for name, digest, signature, statement in ask(
                "SELECT id, digest, signature, statement FROM entries"
            ):
                if name not in self.ids:
                    signed = b"DSSEv1 28 application/vnd.in-toto+json %d " % len(statement)
                    self.key.verify(signature, signed + statement)
                    assert hashlib.sha256(signed + statement).digest() == digest
                    chance += [digest, signature]
            salted = salted_digests(ask)
            chunks = ask("SELECT digest, size, data FROM chunks")
            content = hash(tuple("salted" if row[0] in salted else row for row in chunks))
            tables = ask("SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'chunks'")
            rows = [
                [value for row in ask(f"SELECT * FROM {table}") for value in row]
                for (table,) in tables
            ]
        kept = [[value for value in table if value not in chance] for table in rows]
        return content, hash(self.without_chance(without_salt(repr(kept), salted)))

    def judge_words(self, result, says):
        if result.returncode == 0:
            assert self.output_of(result) == self.printed, "it succeeded, and printed other things"
            return
        code = 2 if self.name != "run" else 137 if "outbox_limit" in result.stderr else 125
        assert result.returncode == code, f"exit {result.returncode}"
        lines = [line for line in result.stderr.splitlines() if line != "note"]
        assert len(lines) == 1 and lines[0].startswith(SPEAKERS), "not one line"
        assert "damaged" not in lines[0], "it calls a sound store damaged"
        assert re.search(says, lines[0], re.I), "it does not name the cause"

    def place(self, state):
        old, new = self.old, self.new
        if state == new:
            return "new"
        if (state.entries, state.heads) == (new.entries, new.heads):
            assert state.content > new.content, "content is lost"
            return "new, with more to delete"
        if state.heads == new.heads and "outbox_limit" in json.dumps(state.entries[-1]):
            assert state.entries[:-1] == old.entries and state.content > old.content
            return "sealed as far as it got"
        assert state.heads == old.heads, "the receipt is wrong"
        assert state.content >= old.content, "content is lost"
        if state.entries == old.entries:
            return "old"
        assert self.name == "run" and state.entries[:-1] == old.entries, "the receipt is wrong"
        assert_is_failure_of(state.entries[-1], new.entries[-1])
        return "old, with the failure logged"

    def follow(self, verdict):
        """Checks that a kept outbox can be sealed, and that the command and a run succeed."""
        for kept in list(self.box.store.glob("kept/*")):
            result = call(self.box, "seal", "--json", kept.name)
            assert result.returncode == 0, f"the kept outbox cannot be sealed: {result.stderr}"
            sealed = json.loads(result.stdout)
            verdict = "new" if sealed["advanced"] else verdict
            if sealed["exit_code"] == 0:
                artifact = self.new.entries[-1]["subject"][0]["digest"]["sha256"]
                assert sealed["artifact"] == f"sha256:{artifact}", "the kept outbox differs"
        if verdict not in ("new", "sealed as far as it got"):
            result = call(self.box, *self.args)
            assert result.returncode == 0, f"it fails the next time too: {result.stderr}"
        if verdict != "new" and self.name in ("prune", "gc"):
            assert self.state_of(self.box.store) == self.new, "it is not finished the next time"
        result = call(self.box, "run", "-c", "c", "true")
        assert result.returncode == 0, f"the next run fails: {result.stderr}"

    def judge_store(self):
        listing = self.listing()
        exact = listing, *(hash(path.read_bytes()) for path in self.box.store.glob("store.db*"))
        if exact in self.verdicts:
            return self.verdicts[exact]
        key = listing, self.rows()
        if key not in self.verdicts:
            if self.name == "first use":
                assert call(self.box, *self.args).returncode == 0, "the store cannot be made now"
            assert_sound(self.box, self.box.store)
            state = self.state_of(self.box.store)
            verdict = self.place(state)
            shape = verdict, listing, frozenset(state.content)
            if shape not in self.followed:
                self.follow(verdict)
                self.followed.add(shape)
            self.verdicts[key] = verdict
        return self.verdicts.setdefault(exact, self.verdicts[key])

    def judge_backup(self):
        names = os.listdir(self.copies)
        if "store.db" not in names:
            return "old, with a draft left" if names else "old"
        key = hash((self.copies / "store.db").read_bytes())
        if key not in self.verdicts:
            shutil.copy(self.template / "signing.key", self.copies)
            assert_sound(self.box, self.copies)
            assert self.state_of(self.copies) == self.old, "the copy differs"
            self.verdicts[key] = "new"
        return "new" if names == ["store.db"] else "new, with a draft left"

    def failed_a_pax_entry(self):
        """Returns whether the fault hit an allocation that libarchive does not check.

        libarchive crashes when it cannot allocate the entry for a pax header, and no caller can
        prevent that. The store must be whole even so.
        """
        within = self.notes("within")
        return "archive_entry_new2" in within and "archive_read_new" not in within

    def ended_by_the_loader(self, result):
        """Returns whether glibc's loader ended the process for lack of memory."""
        last_word = (result.returncode, result.stderr) == (127, "out of memory\n")
        return last_word and "dlopen" in self.notes("within")

    def judge(self, result, says):
        crashed = result.returncode == -signal.SIGSEGV and self.failed_a_pax_entry()
        if not crashed and not self.ended_by_the_loader(result):
            self.judge_words(result, says)
        if self.name == "gc" and result.returncode == 0:
            assert (self.box.store / "store.db").stat().st_size == self.size, "it did not shrink"
        verdict = self.judge_store()
        if self.name == "backup":
            verdict = self.judge_backup()
            assert "draft" not in verdict or self.failures > 1, "a draft is left that could go"
        assert result.returncode != 0 or verdict == "new", f"it succeeded, and left: {verdict}"
        if any(path.exists() for path in self.cgroups()):
            call(self.box, "channels")
            assert not any(path.exists() for path in self.cgroups()), "a cgroup is left"
        ending = "libarchive crashed" if crashed else "error" if result.returncode else "success"
        return f"{ending}, {verdict}"

    def judge_each(self, title, plans, attempt, says):
        """Judges the trial of every plan, and then reports each distinct failure once."""
        began, outcomes, found = time.monotonic(), collections.Counter(), {}
        for plan in plans:
            result = attempt(*plan)
            try:
                outcomes[self.judge(result, says) if result else "not reached"] += 1
            except AssertionError as complaint:
                outcomes["FAULT"] += 1
                stack = lines_at(self.box.program, *self.notes("stack")[0].split()[:6])
                what = str(complaint).splitlines()[0], self.without_chance(result.stderr), stack
                if what not in found:
                    print(found.setdefault(what, f"call {plan}: {what}"), flush=True)
                call(self.box, "channels")
                for path in self.cgroups():
                    with contextlib.suppress(OSError):
                        path.rmdir()
        print(f"\n{self.name}, {title}: {dict(outcomes)} in {time.monotonic() - began:.0f} s")
        if found:
            pytest.fail("\n".join([f"with seed {SEED}:", *found.values()]), pytrace=False)
        # The number of calls varies a little, with the clock and with the host's mounts.
        assert outcomes["not reached"] < len(plans)
