"""Tests that a store on a network file system is used by one host at a time.

A preloaded library disguises the store's file system. Each other host is a set of namespaces with a
name, a machine id or a boot id of its own.
"""

import contextlib
from collections.abc import Iterator

import pytest

from faults import LIBRARY
from harness import Box, in_private_mounts, need_root
from upkeep import assert_sound, put

pytestmark = pytest.mark.unsanitized  # the sanitizers must load before any other library

NFS, SMB, FUSE = "0x6969", "0xfe534d42", "0x65735546"
RENAMED = "echo elsewhere >/proc/sys/kernel/hostname"
REINSTALLED = "echo 0123 >id; mount --bind id /etc/machine-id"
RESTARTED = "echo 0123 >boot; mount --bind boot /proc/sys/kernel/random/boot_id"


@contextlib.contextmanager
def on_host(box: Box, script: str) -> Iterator[None]:
    need_root()
    box.setup = ["unshare", "--uts", *in_private_mounts(script)]
    yield
    box.setup = []


def disguise(box: Box, kind: str = NFS) -> None:
    box.env |= {"LD_PRELOAD": LIBRARY, "DISGUISE_FOLDER": box.store, "DISGUISE_TYPE": kind}


def files_of(box: Box) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in box.store.iterdir() if path.is_file()}


@pytest.mark.parametrize(("kind", "other"), [(NFS, RENAMED), (SMB, REINSTALLED), (FUSE, RENAMED)])
def test_a_second_host_is_refused_until_the_store_is_handed_over(
    solo: Box, kind: str, other: str
) -> None:
    disguise(solo, kind)
    put(solo, "c", data=b"first")
    put(solo, "c", data=b"second")
    before = files_of(solo)
    with on_host(solo, other):
        for words in ["put", "c", "data"], ["log"], ["gc"]:
            line = solo.refused(*words, code=2, says="belongs to another host")
        assert "local disk" in line and "delete the store's file 'host'" in line
        assert files_of(solo) == before

        (solo.store / "host").unlink()
        put(solo, "c", data=b"third")
        assert assert_sound(solo)["entries"] == 3
    solo.refused("log", code=2, says="belongs to another host")


def test_a_local_store_may_be_opened_under_any_host_name(solo: Box) -> None:
    put(solo, "c", data=b"first")
    with on_host(solo, RENAMED):
        put(solo, "c", data=b"second")
    assert not (solo.store / "host").exists()


def test_the_file_server_counts_as_a_host_though_its_disk_is_local(solo: Box) -> None:
    local = dict(solo.env)
    live = solo.start_sh("echo; sleep 60")
    disguise(solo)
    with on_host(solo, RENAMED):
        solo.refused("log", code=2, says="another host may have it open")
        live.terminate()
        live.wait()
        put(solo, "c", data=b"from the client")
    solo.env = local
    solo.refused("log", code=2, says="belongs to another host, 'elsewhere'")


def test_a_restart_keeps_the_store_but_a_live_clone_is_refused(solo: Box) -> None:
    disguise(solo)
    live = solo.start_sh("echo; sleep 60")
    with on_host(solo, RESTARTED):
        solo.refused("log", code=2, says="belongs to another host")
        live.kill()
        live.wait()
        assert solo.json("log")[0]["status"] == "interrupted"


def test_a_process_stops_writing_once_its_store_is_handed_over(solo: Box) -> None:
    disguise(solo)
    live = solo.start_sh("echo; sleep 60")
    (solo.store / "host").unlink()
    live.terminate()
    assert b"another host may be using it" in live.communicate()[1]
    assert solo.sql("SELECT count(*) FROM entries") == [(0,)]


def test_many_processes_of_one_host_may_be_first(solo: Box) -> None:
    disguise(solo)
    for process in [solo.start("key", "show") for _ in range(6)]:
        assert process.wait() == 0, process.stderr.read()
    assert (solo.store / "host").exists()
