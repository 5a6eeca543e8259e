"""Tests that no change is missed in an outbox of more than a thousand files.

Such an outbox is scanned on all cores, and its untouched folders are skipped.
"""

import re

import pytest

from harness import MIB, open_box
from state_digest import state_digest

FOLDERS, FILES = 24, 50
# Each is done in a folder of its own, and leaves sizes and mtimes as they were where it can.
TRICKS = [
    "printf X | dd of=f1 conv=notrunc status=none; touch -d @1 f1",
    "mv f1 t; mv f2 f1; mv t f2",
    "mv f1 g1",
    "rm f1",
    "rm f1; ln f2 f1",
    "rm f1; ln -s f2 f1",
    "rm f1; mkdir f1",
    "echo new >g; touch -d @1 g",
    "touch -d @2 f1",
    "chmod 600 f1",
    "chmod 700 .",
    "mv $PWD $PWD.moved",
    "rm f*",
]
ALL_TRICKS = "".join(
    f"(cd d{number}; {trick}; touch -d @1 .)\n" for number, trick in enumerate(TRICKS)
)
SHOW = "find . -mindepth 1 -printf '%p %y %m\\n' -type f -printf '%n %T@\\n' | sort; cat d*/f*"


@pytest.fixture(scope="module", params=["root", "user"])
def many_files(request, base):
    with open_box(base, request.param) as box:
        source = f"""
import os
for d in range({FOLDERS}):
    os.makedirs(f"source/d{{d}}")
    for f in range({FILES}):
        with open(f"source/d{{d}}/f{{f}}", "w") as file:
            print(f"{{d:03}} {{f:03}}", file=file)
        os.utime(file.name, (1, 1))
"""
        box.host(f"python3 -c '{source}'")
        box.call("put", "base", "source/.")
        yield box


@pytest.fixture
def warm(many_files):
    """Resets the channel c to the files of `source`, and fills its cache."""
    many_files.call(
        *(["reset", "c", "base"] if len(many_files.json("channels")) > 1 else ["fork", "base", "c"])
    )
    many_files.sh("sleep 0.02")
    return many_files


def test_every_change_is_sealed(warm):
    run = warm.sh(ALL_TRICKS)
    warm.host(f"cp -a source plain; cd plain; {ALL_TRICKS}")
    assert run["state"] == state_digest(warm.home / "plain")
    assert warm.sh("true")["state"] == run["state"]
    warm.call("verify", "c")
    warm.call("get", "c", "out")
    assert state_digest(warm.home / "out") == run["state"]


def test_every_change_deep_in_known_folders_is_sealed(warm):
    nest = f"""for n in $(seq 0 {FOLDERS - 1}); do
        mkdir -p o$n/i; mv d$n o$n/i/d; ln -s i o$n/l; done"""
    tricks = [*TRICKS, "ln -sfn other ../../l", "mkdir ../empty", "chmod 700 ..", "mkfifo ../p"]
    script = "".join(f"(cd o{n}/i/d; {trick})\n" for n, trick in enumerate(tricks))
    warm.sh(nest)
    warm.sh("sleep 0.02")
    run = warm.sh(script)
    warm.host(f"cp -a source deep; cd deep; {nest}; {script} rm o{len(tricks) - 1}/i/p")
    assert run["state"] == state_digest(warm.home / "deep")
    assert [each["path"] for each in run["skipped"]] == [f"o{len(tricks) - 1}/i/p"]


def test_every_edit_of_the_cache_is_undone(warm):
    before = warm.sh(SHOW)
    warm.host(f"cd {warm.cached_outbox()}; {ALL_TRICKS} chmod 0 d20/f1 d21; chmod 400 d22")
    after = warm.sh(SHOW)
    assert (after["stdout"], after["state"]) == (before["stdout"], before["state"])


def test_what_is_locked_away_or_cannot_be_kept_is_met_as_in_a_small_outbox(warm):
    mark = "import os; os.setxattr('d4/f1', 'user.a', b''); os.setxattr('d5', 'user.a', b'')"
    lock = "echo x >>d0/f1; echo x >>d1/f1; chmod 0 d0; chmod 400 d1; chmod 0 d2/f1"
    run = warm.sh(f'{lock}; mkfifo d3/p; python3 -c "{mark}"')
    changed = {change["path"] for change in run["changes"]}
    assert changed == {"d0", "d0/f1", "d1", "d1/f1", "d2/f1"}
    assert [each["path"] for each in run["skipped"]] == ["d3/p", "d4/f1", "d5"]
    assert warm.sh("true")["skipped"] == []


def test_the_last_count_misses_nothing(warm):
    for script in (
        "truncate -s 2M d9/f9",
        "truncate -s 2M d9/f9; chmod 0 d9",
        "head -c 2M /dev/zero >/tmp/f",
    ):
        assert warm.sh(script, "--outbox-size=1M", code=137)["status"] == "outbox_limit"


def test_a_secret_in_a_known_folder_is_withheld(warm, monkeypatch):
    monkeypatch.setitem(warm.env, "KEY", "a-long-secret")
    run = warm.sh("echo $KEY >d0/f1; mv d1 d$KEY", "--secret=KEY", code=125)
    assert [each["path"] for each in run["skipped"]] == ["d0/f1", "d***"]


def test_folders_that_are_made_side_by_side_are_all_counted(warm):
    links = [f"d{number}/up" for number in range(FOLDERS)]
    run = warm.sh("for d in d*; do ln -s ../.. $d/up; ln -s ../d0 $d/near; chmod 500 $d; done")
    got = warm.call("get", "c", "safe")
    assert re.findall(r"d\d+/\w+", got.stderr.decode())[:5] == sorted(links)[:5]
    assert len(list(warm.home.glob("safe/*/near"))) == FOLDERS
    assert not list(warm.home.glob("safe/*/up"))

    # A run may start over its quota, and may then not grow by a byte.
    for channel, script, code in ("same", "true", 0), ("grown", "echo >>d0/f0", 137):
        warm.call("fork", "c", channel)
        cold = warm.sh(script, "--outbox-size=4k", channel=channel, code=code)
        assert cold["state"] == run["state"]


def test_damage_that_another_thread_meets_is_named(solo):
    solo.sh(f"for i in $(seq 40); do mkdir d$i; head -c {MIB // 16} /dev/urandom >d$i/f; done")
    digest = bytes.fromhex(solo.json("ls", "c:d10/f")[0]["digest"][7:])  # in the second folder
    solo.sql("UPDATE chunks SET data = zeroblob(size) WHERE digest = ?", digest)
    solo.refused("get", "c", "out", code=1, says="d10/f: the content")
    assert not (solo.home / "out").exists()
