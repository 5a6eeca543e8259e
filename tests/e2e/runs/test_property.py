"""Tests that random work over many runs leaves what it would leave in a plain folder."""

import io
import os
import random
import stat
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from harness import LONG, REPO, sha256
from state_digest import state_digest

RUNS = 60
SEEDS = os.environ.get("OUTSEAL_SEEDS", "1 2" if LONG else "1").split()


def files_in(folder):
    found = {}
    for top, folders, files in os.walk(folder):
        for path in (Path(top, name) for name in folders + files):
            name = str(path.relative_to(folder))
            if path.is_symlink():
                found[name] = os.readlink(path)
            elif path.is_file():
                found[name] = (stat.S_IMODE(path.stat().st_mode), path.read_bytes())
    return found


def files_in_tar(data):
    with tarfile.open(fileobj=io.BytesIO(data), encoding="utf-8") as tar:
        names = [os.fsencode(member.name) + b"/" * member.isdir() for member in tar]
        assert names == sorted(set(names))
        assert {name[: name.rstrip(b"/").rfind(b"/") + 1] for name in names} <= {b"", *names}
        return {
            m.name: m.linkname if m.issym() else (m.mode, tar.extractfile(m).read())
            for m in tar
            if not m.isdir()
        }


@pytest.mark.parametrize("seed", SEEDS)
def test_each_state_equals_a_plain_folder(box, seed):
    rng = random.Random(seed)
    plain = box.home / "plain"
    plain.mkdir()
    script = box.home / "random_file_ops.py"
    script.write_bytes((REPO / "tests/support/random_file_ops.py").read_bytes())
    before = {}
    for number in range(RUNS):
        work = f"{seed}-{number}"
        run = box.run(["python3", "/inbox/s", work], "-i", "s=random_file_ops.py")
        subprocess.run([sys.executable, script, work, "plain"], cwd=plain, check=True)
        assert run["state"] == state_digest(plain), work

        after = files_in(plain)
        artifact = box.out("tar", "c")
        assert sha256(artifact) == run["artifact"]
        assert files_in_tar(artifact) == {k: v for k, v in after.items() if before.get(k) != v}
        before = after

        upset = rng.random()
        if upset < 0.15:
            box.drop_cache()
        elif upset < 0.4:
            box.host(f"cd {box.cached_outbox()}; python3 {script} by-hand-{work}")

    assert len(after) > 5
    box.call("get", "--unsafe-links", "c", "out")
    assert state_digest(box.home / "out") == state_digest(plain)
    assert files_in_tar(box.out("tar", "--state", "c")) == after
    assert box.json("verify", "c")["entries"] == RUNS
