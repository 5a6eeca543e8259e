"""Tests the whole loop on a published project, from a put through three attempts to an apply."""

import shutil

import real_projects
from harness import Box, need_tools

SOURCE = "src/itsdangerous"
SIGNER = f"{SOURCE}/signer.py"
# The tests that are left out need a package that the host may lack.
TESTS = "PYTHONPATH=src python3 -m pytest -q --ignore-glob='*_timed.py' --ignore-glob='*_safe.py'"
COMMIT = "git add -A; git -c user.name=model -c user.email=model@example.org commit -qm attempt"

FEATURE = f"""
printf '\\n\\ndef default_separator() -> bytes:\\n    return Signer("key").sep\\n' >>{SIGNER}
cat >tests/test_separator.py <<END
from itsdangerous.signer import default_separator
def test_the_default():
    assert default_separator() == b"."
END
"""
TIDYING = f"""
sed -i '1i # Signs bytes.' {SIGNER}
mv docs/concepts.rst docs/ideas.rst
rm docs/make.bat
ln -s ../README.md docs/README.md
printf '\\0\\1\\2' >docs/_static/mark.bin
printf '#!/bin/sh\\n' >check; chmod +x check
"""
BREAKAGE = f"""sed -i 's/rstrip(b"=")/rstrip(b"A")[1:]/' {SOURCE}/encoding.py; touch BROKEN"""
HOSTS_EDITS = f"""
sed -i 's/^class Signer:/class Signer:  # The user wrote this./' {SIGNER}
echo more >>README.md; echo mine >NOTES; rm tox.ini
"""
INTENDED = {
    f" M {SIGNER}",
    "?? tests/test_separator.py",
    " D docs/concepts.rst",
    "?? docs/ideas.rst",
    " D docs/make.bat",
    "?? docs/README.md",
    "?? docs/_static/mark.bin",
    "?? check",
    " M README.md",
    "?? NOTES",
    " D tox.ini",
}


def attempt(box: Box, channel: str, edit: str, code: int = 0) -> str:
    """Forks, edits, commits and runs the project's tests, and returns the summary of those."""
    box.call("fork", "main", channel)
    box.sh(f"{edit}\n{COMMIT}", channel=channel)
    return run_tests(box, channel, code)


def run_tests(box: Box, channel: str, code: int = 0) -> str:
    run = box.sh(TESTS, "--timeout=5m", channel=channel, code=code)
    return str(run["stdout"].splitlines()[-1])


def test_two_of_three_attempts_reach_a_checkout_that_was_edited_meanwhile(solo: Box) -> None:
    need_tools("git")
    shutil.copytree(real_projects.fetched("python") / "source", solo.home / "repo")
    solo.host(f"""
        cd repo; printf '__pycache__/\\n.pytest_cache/\\n.env\\n' >.gitignore; echo private >.env
        git init -q; {COMMIT}; cp -r . ../expected""")
    commits = solo.host("git -C repo log --all --format=%H")
    base = solo.json("put", "main", "repo/.")["id"]

    with_feature = attempt(solo, "feature", FEATURE)
    passed = int(with_feature.split()[0])
    assert attempt(solo, "tidying", TIDYING).startswith(f"{passed - 1} passed")
    assert "failed" in attempt(solo, "breakage", BREAKAGE, code=1)

    solo.call("merge", "feature", "main")
    kept = solo.json("merge", "tidying", "main")["skipped"]
    assert {"path": ".git", "reason": "git"} in kept
    solo.call("drop", "breakage")
    assert {channel["name"] for channel in solo.json("channels")} == {"main", "feature", "tidying"}
    assert run_tests(solo, "main").startswith(f"{passed} passed")
    assert "__pycache__" in solo.names(f"main:{SOURCE}")

    solo.host(f"cd repo; {HOSTS_EDITS}")
    applied = solo.json("apply", base, "main", "repo")
    assert {"path": SIGNER, "change": "merged"} in applied["changes"]

    status = solo.host("git -C repo status --porcelain --ignored --untracked-files=all")
    assert set(status.splitlines()) == INTENDED | {"!! .env"}
    assert solo.host("git -C repo log --all --format=%H") == commits
    # The same edits, made one after another with no Outseal, must give the same files.
    solo.host(f"cd expected; {FEATURE}{TIDYING}{HOSTS_EDITS}")
    solo.host("diff -r --no-dereference --exclude=.git expected repo; test -x repo/check")

    again = solo.json("apply", base, "main", "repo")
    assert {change["change"] for change in again["changes"]} == {"unchanged"}
    assert solo.json("verify", "main", "--history", "--require=all-success")["ok"]
