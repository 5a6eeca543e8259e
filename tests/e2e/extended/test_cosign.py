"""Tests that stock cosign, which knows nothing of Outseal, verifies its receipts."""

import os
import shutil
import subprocess

import pytest

from fixture_files import unpack
from forge import place
from harness import BUILD, example, need


@pytest.fixture
def cosign(solo):
    program = shutil.which("cosign", path=BUILD / "tools/bin") or shutil.which("cosign")
    need(program, "cosign")

    env = solo.env | {"PATH": f"{os.path.dirname(program)}:{solo.env['PATH']}"}

    def passes(placeholders):
        argv = ["bash", "-ec", example("docs/formats.md", "cosign", placeholders)]
        result = subprocess.run(argv, cwd=solo.home, env=env, capture_output=True, timeout=60)
        return result.returncode == 0 and b"Verified OK" in result.stderr

    def accepts(*what):
        """Runs the manual's command, and then its form with --bundle, which must agree."""
        file = {"FILE": " ".join(what)}
        bundle = {"--signature <(jq .dsseEnvelope receipt.json)": "--bundle receipt.json"}
        verdict = passes(file)
        assert passes(file | bundle) == verdict
        return verdict

    return accepts


def test_the_tar_and_a_file_pass_and_changed_ones_do_not(solo, cosign):
    run = solo.run([b"sh", b"-c", b"echo 42 >answer; touch '\xff'; mkfifo p"])
    solo.export_proof()
    solo.host("echo 42 >answer; echo 43 >changed; sed s/42/43/ artifact.tar >changed.tar")
    assert cosign("artifact.tar") and cosign("answer")
    assert cosign("--digest", run["artifact"][7:], "--digestAlg", "sha256")
    assert not cosign("changed") and not cosign("changed.tar")

    (solo.home / "key.pem").write_bytes(solo.out("--store", "other", "key", "show"))
    assert not cosign("answer")


def test_every_kind_of_entry_and_a_full_list_of_subjects_pass(solo, cosign):
    solo.host("touch f")
    solo.call("put", "c", "f")
    solo.sh("for n in $(seq 2000); do echo $n >$n; done", "-i", "f=@c:f", "--stdin", feed=b"")
    assert len(solo.statement()["subject"]) == 1024
    solo.call("fork", "c", "d")
    solo.call("reset", "c", "c~1")
    for entry in solo.json("log"):
        solo.export_proof(entry["id"])
        assert cosign("artifact.tar"), entry["kind"]


def test_both_versions_of_the_statement_pass_in_one_lineage(solo, cosign):
    unpack(solo, "store-4.tar.xz")
    solo.sh("seq 20000; touch new", "-e", "TOKEN=value")
    for ref, version in ("c~1", 1), ("c", 2):
        assert place(solo.statement(ref))["version"] == version
        solo.export_proof(ref)
        assert cosign("artifact.tar")
