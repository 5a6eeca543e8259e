"""Tests the index that a filtered `log` searches: that it is complete, checked, and not trusted."""

import tarfile

import pytest

from harness import REPO, in_private_mounts, need_root

COUNTS = "SELECT (SELECT count(*) FROM summaries), count(*) FROM log"


def found(box, *words):
    return [entry["id"] for entry in box.json("log", *words)]


def test_a_false_summary_selects_nothing_and_fsck_names_its_entry(solo):
    first, second = (solo.sh("true", f"--label=n={number}")["id"] for number in (1, 2))
    solo.sh("true")
    solo.sql("REPLACE INTO summaries SELECT 1, summary FROM summaries WHERE position = 0")
    assert found(solo, "--label=n=1") == [first]
    said = solo.call("fsck", code=1)
    assert second.encode() in said.stdout + said.stderr and b"summary" in said.stdout + said.stderr
    solo.sql("DELETE FROM summaries WHERE position = 1")
    assert found(solo, "--label=n=2") == [second]
    solo.call("fsck")


@pytest.mark.parametrize("is_read_only", [False, True])
def test_a_store_of_format_4_is_searched(solo, is_read_only):
    with tarfile.open(REPO / "tests/fixtures/store-4.tar.xz") as tar:
        tar.extractall(solo.home)
    if is_read_only:
        need_root()
        solo.setup = in_private_mounts("mount --bind -o ro store store")
    runs = [entry for entry in solo.json("log") if entry["kind"] == "run"]
    assert found(solo, "--kind=run") == [run["id"] for run in runs]
    joining = [run["id"] for run in runs if "joined" in " ".join(run["argv"])]
    assert joining and found(solo, "--grep=joined") == joining
    if not is_read_only:
        [(summaries, entries)] = solo.sql(COUNTS)
        assert summaries == entries


def test_a_pruned_script_is_neither_found_nor_stored(solo):
    marker = "only-in-the-script"
    run = solo.run(["sh"], "--stdin", feed=f"#{marker}".encode())["id"]
    solo.sh("true")
    assert found(solo, f"--grep={marker}") == [run] and solo.stores(marker)
    solo.call("prune", "c")
    assert found(solo, f"--grep={marker}") == [] and not solo.stores(marker)
    solo.call("fsck")


def test_a_search_on_several_threads_keeps_the_order_and_finds_a_gap(solo):
    """The search takes 512 positions at a time, and the first 512 on its own thread."""
    wanted = []
    solo.sh("true", channel="a")
    for _ in range(2):
        wanted += [solo.run(["sh"], "--stdin", feed=b"# needle")["id"] for _ in range(2)]
        for _ in range(130):  # Each rename makes two entries.
            solo.call("rename", "a", "b")
            solo.call("rename", "b", "a")
    assert found(solo, "--grep=needle") == found(solo, "c", "--grep=needle") == wanted[::-1]
    assert found(solo, "--grep=nowhere") == []
    solo.sql("DELETE FROM log WHERE position = 10")
    solo.refused("log", "--grep=nowhere", code=1, says="entry 10 was removed")
