"""Tests that brokers on a store and on its copy each delete only their own Jobs."""

import contextlib

import pytest

from harness import open_box
from http_server import Server


@pytest.fixture
def other(base):
    with open_box(base, "whoever") as box:
        yield box


def copy_store(solo, other):
    other.host(f"cp -a {solo.store} store")
    other.token = solo.token


def submit(api, broker, **fields):
    """Returns the run's id once its Job exists."""
    run_id = broker.submit("echo done", **fields)
    api.posted.put(api.posted.get(timeout=30))
    return run_id


@pytest.mark.parametrize("copied", ["before the run", "during the run"])
def test_a_copy_leaves_the_originals_jobs_alone(api, serve, solo, other, copied):
    original = serve(*api.flags)
    if copied == "before the run":
        copy_store(solo, other)
    run_id = submit(api, original)
    if copied == "during the run":
        copy_store(solo, other)
    with contextlib.closing(Server(other, *api.flags)):
        assert list(api.jobs) == [f"outseal-{run_id[4:]}"]
    api.start_worker()
    assert (original.finish(run_id)["stdout"], api.jobs) == ("done\n", {})


def test_a_snapshot_that_keeps_the_inodes_leaves_later_jobs_alone(api, serve, solo):
    """The store is rolled back in place, so it looks as a clone of its disk would."""
    original = serve(*api.flags)
    original.close()
    solo.host("cp -a store snapshot")
    original = serve(*api.flags)
    run_id = submit(api, original)
    original.kill()
    solo.host("rm -f store/store.db-*; cat snapshot/store.db >store/store.db")
    serve(*api.flags)
    assert list(api.jobs) == [f"outseal-{run_id[4:]}"]


def test_a_request_that_is_repeated_to_a_copy_does_not_take_the_job(api, serve, solo, other):
    original = serve(*api.flags)
    copy_store(solo, other)
    with contextlib.closing(Server(other, *api.flags, "--start-timeout=5")) as copy:
        run_id = submit(api, original, key="once")
        assert copy.submit("echo done", key="once") == run_id
        assert "another broker's Job" in copy.finish(run_id)["error"]
    assert len(api.jobs) == 1
    api.start_worker()
    assert original.finish(run_id)["stdout"] == "done\n"


def test_a_broker_that_was_killed_cleans_up_from_another_path_and_address(api, serve, solo, other):
    killed = serve(*api.flags)
    run_id = submit(api, killed)
    killed.kill()
    other.host(f"mv {solo.store} store")
    other.token = solo.token
    with contextlib.closing(Server(other, *api.flags)) as restarted:
        assert (restarted.finish(run_id)["status"], api.jobs) == ("interrupted", {})
