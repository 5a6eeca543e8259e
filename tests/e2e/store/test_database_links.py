"""A repository that links to the store's database must not make Outseal drop its locks."""

from pathlib import Path

import pytest

from harness import Box, need_tools


@pytest.mark.parametrize("name", ["store.db", "store.db-shm"])
def test_a_linked_ignore_file_leaves_the_database_locked(solo: Box, name: str) -> None:
    need_tools("git")
    solo.sh("true")
    target = solo.store / name
    solo.host(f"git init -q r; mkdir -p r/.git/info; ln -sf {target} r/.git/info/exclude")
    with solo.start_sh("echo started; sleep 60", "-i", "r=r") as running:
        try:
            inode = f":{target.stat().st_ino} "
            locks = Path("/proc/locks").read_text().splitlines()
            assert any(f" {running.pid} " in lock and inode in lock for lock in locks)
        finally:
            running.terminate()
