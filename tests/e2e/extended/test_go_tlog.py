"""Tests that Go's sumdb/note and sumdb/tlog, which know nothing of Outseal, verify its log."""

import subprocess
from pathlib import Path

import pytest

from forge import Bundle
from harness import BUILD, REPO, SYSTEM_PATH, need, need_tools

GOPATH = Path("/usr/share/gocode")


@pytest.fixture(scope="module")
def tlogcheck(base):
    need_tools("go")
    need((GOPATH / "src/golang.org/x/mod/sumdb").is_dir(), "golang-golang-x-mod-dev")
    env = {"PATH": SYSTEM_PATH, "GOPATH": GOPATH, "GO111MODULE": "off", "GOCACHE": BUILD / "go"}
    source = REPO / "tests/tlogcheck/main.go"
    subprocess.run(["go", "build", "-o", base / "tlogcheck", source], env=env, check=True)
    return base / "tlogcheck"


@pytest.fixture
def go(solo, tlogcheck):
    def size_if_accepted(text, *subject, verifier=None):
        verifier = verifier or solo.json("key", "show")["verifier"]
        (solo.home / "checked").write_bytes(text)
        argv = [tlogcheck, verifier, "checked", *subject]
        result = subprocess.run(argv, cwd=solo.home, capture_output=True, check=False)
        assert result.returncode in (0, 1), result.stderr
        return int(result.stdout) if result.returncode == 0 else None

    return size_if_accepted


def test_every_checkpoint_and_proof_of_a_growing_log(solo, go):
    solo.call("key", "show")  # This makes the store.
    assert go(solo.out("checkpoint")) == 0
    runs = []
    for size in range(1, 19):
        runs.append(solo.sh("true"))
        (solo.home / str(size)).write_bytes(checkpoint := solo.out("checkpoint"))
        assert go(checkpoint) == size
        for old in range(1, size + 1):
            solo.call("export", "c", "b.tar", "--checkpoint", str(old))
            bundle = Bundle(solo.home / "b.tar")
            assert go(bundle["consistency"], str(old)) == size
        for run in runs:
            assert go(bundle[f"proofs/{run['id']}.tlog-proof"], run["entry"][7:]) == size

    assert go(checkpoint.replace(b"\n18\n", b"\n17\n")) is None
    assert go(bundle[f"proofs/{runs[0]['id']}.tlog-proof"], runs[1]["entry"][7:]) is None
    assert go(bundle["consistency"].replace(b"old 18", b"old 17"), "17") is None


def test_after_a_rotation_only_the_new_key_signs(solo, go):
    old = solo.json("key", "show")["verifier"]
    solo.call("key", "rotate")
    assert go(solo.out("checkpoint")) == 2
    assert go(solo.out("checkpoint"), verifier=old) is None
