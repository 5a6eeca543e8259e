"""Every column of every table is edited, and every row removed, one at a time.

Either a check then fails, and fsck with it, or every command gives the true answer. And whatever
the checks say, no command succeeds with a false one. The tables and columns are read from the
schema, so a new one is covered, or fails for want of rows. Set OUTSEAL_EVERY_ROW to edit all rows,
and not a few of each.
"""

import contextlib
import itertools
import json
import os
import re
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest

import images
from harness import BUILD, REPO, Box

MIGRATIONS = sorted((REPO / "schema/migrations").glob("*.sql"))
EVERY_ROW = bool(os.environ.get("OUTSEAL_EVERY_ROW"))


def tables_and_columns():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        for migration in MIGRATIONS:
            db.executescript(migration.read_text())
        names = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return {n: [row[1] for row in db.execute(f"PRAGMA table_info({n})")] for (n,) in names}


TABLES = tables_and_columns()


def fill_every_table(box):
    """Leaves an entry of every kind, and a row in every table."""
    theirs = ["--store", "theirs"]
    box.sh("echo draft >old", *theirs)
    box.sh("rm old; echo theirs >kept", *theirs)
    box.call("export", "c", "bundle.tar", *theirs)
    (box.home / "theirs.pem").write_bytes(box.out("key", "show", *theirs))
    box.call("key", "trust", "theirs.pem")
    box.call("fork", box.json("import", "bundle.tar")["id"], "d")

    box.host("echo from-host >given")
    box.call("put", "c", "given")
    box.sh("mkdir sub; seq 90000 >sub/large; echo out; echo err >&2")
    box.call("key", "rotate")
    box.sh("cat /inbox/k - >joined; rm given", "-i", "k=@d:kept", "--stdin", feed=b"fed\n")
    box.sh("touch lost; false", "--atomic", code=1)
    box.sh("ln -s kept link", channel="d")
    box.call("reset", "d", "d~1")
    for text in "first", "second":
        box.host(f"echo {text} >note")
        box.call("put", "e", "note")
    box.call("prune", "e")
    box.call("get", "c", "out")
    (box.home / "checkpoint").write_bytes(box.out("checkpoint"))


def ask(box, question):
    result = box.call(*question, code=None)
    assert result.returncode in (0, 1, 2, 125), (question, result.stderr)
    assert result.returncode == 0 or result.stderr.startswith(b"outseal: "), question
    if question[0] == "report":
        return result.returncode, re.sub(rb"<footer.*", b"", result.stdout)
    return result.returncode, result.stdout


class Scene:
    """A store, its true answers, and a way back to it."""

    def __init__(self, box):
        self.box = box
        fill_every_table(box)
        ids = [entry["id"] for entry in box.json("log")]
        pruned = box.json("show", "e~1")["id"]
        self.checks = [("verify", channel) for channel in "cde"]
        self.checks += [("verify", "c", "--checkpoint", "checkpoint")]
        self.checks += [("verify", id) for id in ids if id != pruned]
        self.questions = [
            *[("log", *where, "--json") for where in ([], ["c"], ["d"])],
            *[(verb, "c", "--json") for verb in ("show", "ls", "receipt")],
            *[("show", id, "--json") for id in ids],
            ("channels", "--json"),
            ("diff", "c~2", "c"),
            ("cat", "c:sub/large"),
            ("cat", "c~2:given"),
            ("cat", "d:kept"),
            ("tar", "c~1"),
            ("tar", "c", "--state"),
            ("why", "out/joined", "--depth", "9", "--json"),
            ("report", "c"),
            ("export", "c", "-"),
            ("checkpoint",),
            ("key", "ls"),
            ("run", "-q", "-c", "c", "-i", "d=@d", "sh", "-c", "cat j* /inbox/d/*; cksum sub/*"),
        ]
        self.turns = itertools.cycle(self.questions)
        box.drop_cache()
        shutil.copytree(box.store, box.home / "true")
        self.truth = {question: ask(box, question) for question in self.checks + self.questions}
        assert {code for code, _ in self.truth.values()} == {0}

    def restore(self):
        shutil.rmtree(self.box.store)
        shutil.copytree(self.box.home / "true", self.box.store)

    def rows(self, table):
        self.restore()
        rows = self.box.sql(f"SELECT * FROM {table}")
        assert rows, f"nothing was done that leaves a row in {table}"
        return [dict(zip(TABLES[table], row, strict=True)) for row in rows]

    def edit(self, table, row, change, *values):
        """Returns whether SQLite let it be made."""
        self.restore()
        where = " AND ".join(f"{column} IS ?" for column in row)
        with contextlib.closing(sqlite3.connect(self.box.store / "store.db")) as db, db:
            db.execute("PRAGMA ignore_check_constraints = ON")
            with contextlib.suppress(sqlite3.IntegrityError):
                return db.execute(f"{change} WHERE {where}", [*values, *row.values()]).rowcount
        return False

    def judge(self, what):
        """Returns whether a check failed."""
        caught = any(ask(self.box, check)[0] != 0 for check in self.checks)
        assert not caught or ask(self.box, ("fsck",))[0] != 0, what
        asked = [*itertools.islice(self.turns, 4)] if caught and not EVERY_ROW else self.questions
        for question in sorted(asked, key=self.questions.index):  # The one that writes is last.
            answer, truth = ask(self.box, question), self.truth[question]
            if caught and question[0] == "log" and answer[0] == 0:
                # It follows an index, so it can miss an entry. Only `verify` says that none is.
                false = [e for e in json.loads(answer[1]) if e not in json.loads(truth[1])]
                assert not false, what
            elif caught and question[0] == "show" and answer[0] == 0:
                # So does this field, which can miss a prune.
                unsaid = {"pruned": False}
                assert json.loads(answer[1]) in [json.loads(truth[1]) | s for s in ({}, unsaid)]
            else:
                assert answer == truth or (caught and answer[0] != 0), (what, question)
        return caught


@pytest.fixture(scope="module")
def scene(base):
    home = Path(tempfile.mkdtemp(dir=base))
    with contextlib.closing(Box(base / "outseal", home, None, [])) as box:
        yield Scene(box)


def sample(count):
    if EVERY_ROW:
        return range(count)
    return {count - 1} if BUILD.name == "sanitized" else {0, count // 2, count - 1}


def nudged(value):
    if isinstance(value, int):
        return [value + 1, value - 1, -1, 1 << 62]
    if isinstance(value, str):
        return [value[:-1] + ("1" if value[-1] == "0" else "0"), ""]
    if isinstance(value, bytes) and value:
        middle = len(value) // 2
        return [value[:middle] + bytes([value[middle] ^ 1]) + value[middle + 1 :], value[:-1]]
    return []


def wrong_values(rows, n, column):
    true = rows[n][column]
    others = [row[column] for row in rows[n:] + rows[:n] if row[column] != true]
    return {*nudged(true), *others[:1], *others[-1:], None} - {true}


UNLOGGED = ("intents", "images", "tokens", "sqlite_sequence")
SETTLED = [table for table in TABLES if table not in UNLOGGED]


@pytest.mark.parametrize(
    "table, column", [(table, column) for table in SETTLED for column in TABLES[table]]
)
def test_a_changed_value(scene, table, column):
    rows = scene.rows(table)
    verdicts = []
    for n in sample(len(rows)):
        for value in wrong_values(rows, n, column):
            if scene.edit(table, rows[n], f"UPDATE OR REPLACE {table} SET {column} = ?", value):
                verdicts.append(scene.judge(f"row {n} set to {value!r:.40}"))
    harmless = (table, column) in [("store", "id"), ("store", "log_peaks"), ("store", "sweeps")]
    assert verdicts and any(verdicts) != harmless


@pytest.mark.parametrize("table", SETTLED)
def test_a_removed_row(scene, table):
    verdicts = []
    for n, row in enumerate(scene.rows(table)):
        assert scene.edit(table, row, f"DELETE FROM {table}")
        verdicts.append(scene.judge(f"row {n}"))
    assert set(verdicts) == {table != "summaries"}  # An entry without a summary is read instead.


@pytest.mark.parametrize("column", [*TABLES["intents"], None])
def test_an_edited_intent_is_caught_and_never_signed(solo, column):
    """With its row removed, a run that died is lost as if by a power cut: it had no effect."""
    true = solo.sh("touch a")
    doomed = solo.start_sh("echo; sleep 60")
    doomed.kill()
    doomed.wait()
    [row] = solo.sql("SELECT * FROM intents")
    if column:
        solo.sql(
            f"UPDATE intents SET {column} = ?", nudged(row[TABLES["intents"].index(column)])[0]
        )
    else:
        solo.sql("DELETE FROM intents")
    assert [entry["id"] for entry in solo.json("log")] == [true["id"]]
    assert solo.sh("ls")["stdout"] == "a\n"
    (solo.home / "checkpoint").write_bytes(solo.out("checkpoint"))
    solo.call("verify", "c", "--checkpoint", "checkpoint", code=int(bool(column)))

    solo.sql("REPLACE INTO intents VALUES (?, ?, ?)", *row)
    assert solo.json("log")[0]["status"] == "interrupted"


@pytest.mark.parametrize("column", TABLES["images"])
def test_an_edited_image_is_never_run_as_another(solo, column):
    for name in "ab":
        images.load(solo, images.tar_of(*images.busybox(), images.file("which", name)), name)
    rows = [dict(zip(TABLES["images"], r, strict=True)) for r in solo.sql("SELECT * FROM images")]
    for value in wrong_values(rows, 0, column) - {None}:
        solo.sql(f"UPDATE OR REPLACE images SET {column} = ? WHERE name = 'a:latest'", value)
        seen = {n: solo.call("run", "--image", n, "cat", "/which", code=None).stdout for n in "ab"}
        assert seen["a"] == (b"a" if column == "serial" else b"") and seen["b"] in (b"b", b"")
        solo.sql("DELETE FROM images")
        for row in rows:
            solo.sql("INSERT INTO images VALUES (?, ?, ?, ?)", *row.values())
