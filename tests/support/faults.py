"""Holds what the fault suites share: the random seed, the preloaded library and store checks."""

import contextlib
import os
import random
import sqlite3
import subprocess
from pathlib import Path

from harness import BUILD

SEED = int(os.environ.get("OUTSEAL_SEED", "1"))
LIBRARY = BUILD / "tests/libfaults.so"
RUN_ID = "run_[0-9a-f]{24}"
LOG = "SELECT id FROM log JOIN entries ON digest = entry ORDER BY position"
CONTENT = " UNION ".join(f"SELECT digest FROM {table}" for table in ("chunks", "objects", "tars"))


def seeded_random(*purpose):
    """Returns a random generator that depends only on the seed and on `purpose`."""
    return random.Random(repr((SEED, *purpose)))


def call(box, *args, **variables):
    """Runs a command like `box.call`, but with more variables, text output and any exit code."""
    return subprocess.run(
        box.argv(*args),
        cwd=box.home,
        env=box.env | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=120,
    )


@contextlib.contextmanager
def database(store, mode="rw"):
    with contextlib.closing(sqlite3.connect(f"file:{store}/store.db?mode={mode}", uri=True)) as db:
        yield lambda query: db.execute(query).fetchall()


def assert_sound(box, store):
    """Opens the store, which cleans up after a broker that died, and checks all of it."""
    result = call(box, "--store", store, "fsck")
    assert result.returncode == 0, f"fsck: {result.stdout}{result.stderr}"
    for name in ("cache/runs", "holds", "network"):
        assert list(Path(store, name).glob("*")) == [], f"scratch is left in {name}"


def make_bundle(box, *paths):
    """Writes another store's bundle to bundle.tar, and that store's key to far.pem."""
    elsewhere = ["--store", "elsewhere"]
    box.call(*elsewhere, "put", "far", *paths)
    box.call(*elsewhere, "export", "far", "bundle.tar")
    (box.home / "far.pem").write_bytes(box.out(*elsewhere, "key", "show"))
