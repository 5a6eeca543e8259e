"""A put through a server refuses what a local put refuses."""

import pytest


@pytest.mark.parametrize(
    "paths",
    [("a/top/x", "b/top/x"), ("b/top/x", "a/top/x"), ("a/top", "b/top"), ("a/.", "b/.")],
)
def test_a_file_and_a_folder_of_one_name_conflict(server, solo, paths):
    (solo.home / "a/top").mkdir(parents=True)
    (solo.home / "a/top/x").write_text("a file")
    (solo.home / "b/top/x").mkdir(parents=True)
    solo.out("put", "first", "a")
    local = solo.call("put", "c", *paths, code=2)
    assert b"cannot replace it" in local.stderr

    solo.env |= {"OUTSEAL_URL": server.url, "OUTSEAL_TOKEN": server.token}
    solo.out("put", "merged", "b/top", "b/top")
    remote = solo.call("put", "c", *paths, code=2)
    assert remote.stderr.endswith(local.stderr.removeprefix(b"outseal:"))
