"""Tests the broker against clusters that are slow to admit, or whose nodes restrict namespaces.

The API server is the stand-in of tests/support/fake_kube_api.py, with messages as real ones give.
"""

import threading
import time

import pytest

from harness import DEADLINE, in_private_mounts, need_root, without_hanging

NO_SANDBOX = (
    "Failed to create pod sandbox: rpc error: code = Unknown desc = failed to create network "
    'namespace for sandbox "7e0d": failed to start noop process for unshare: fork/exec '
    "/proc/self/exe: no space left on device"
)


@pytest.fixture
def solo(box):
    """Makes the fixtures `api` and `serve` run once as root, and once as an ordinary user."""
    return box


def test_a_slow_webhook_and_a_new_quota_are_waited_for(api, serve):
    broker = serve(*api.flags)
    api.faults = {"POST": [403]}
    api.quota_message = "jobs.batch is forbidden: status unknown for quota: q, resources: pods"
    seen = []
    api.admit = lambda kind: (seen.append(kind), time.sleep(6 * (kind == "jobs")))
    run_id = broker.submit("echo admitted")
    api.start_worker()
    assert broker.finish(run_id)["stdout"] == "admitted\n"
    assert seen == ["jobs", "secrets"]


def test_a_cancel_does_not_wait_for_a_webhook(api, serve):
    broker = serve(*api.flags)
    asked, released = threading.Event(), threading.Event()
    api.admit = lambda kind: (asked.set(), released.wait(60))
    run_id = broker.submit("true")
    assert asked.wait(DEADLINE)
    with without_hanging():
        broker.post(f"/v1/runs/{run_id}/cancel")
        assert broker.finish(run_id)["status"] == "cancelled"
    released.set()


def test_a_node_that_cannot_make_the_pods_user_namespace_is_explained(api, serve):
    broker = serve(*api.flags, "--start-timeout=3s")
    waiting = {"waiting": {"reason": "ContainerCreating"}}
    api.pod_status = {"containerStatuses": [{"name": "worker", "state": waiting}]}
    run_id = broker.submit("true")
    about = {"involvedObject.name": f"outseal-{run_id[4:]}-pod"}
    api.events = [about | {"reason": "FailedCreatePodSandBox", "message": NO_SANDBOX}]
    error = broker.finish(run_id)["error"]
    assert "the node here allows no user namespaces" in error and "Bottlerocket" in error


@pytest.mark.parametrize(
    ("setting", "value", "cure"),
    [
        ("user/max_user_namespaces", 0, "[settings.kernel.sysctl]"),
        ("kernel/apparmor_restrict_unprivileged_userns", 1, "the pod's appArmorProfile"),
    ],
)
def test_a_worker_that_may_not_make_a_user_namespace_names_the_cure(
    api, serve, solo, setting, value, cure
):
    """The worker sees a made-up /proc/sys, and a bwrap that fails as the real one then does."""
    need_root()
    broker = serve(*api.flags)
    run_id = broker.submit("true")
    solo.home.chmod(0o755)
    (solo.home / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map' >&2; exit 1\n")
    (solo.home / "bwrap").chmod(0o755)
    solo.setup = in_private_mounts(
        "mount -t tmpfs none /proc/sys; mkdir /proc/sys/user /proc/sys/kernel\n"
        f"test $(stat -fc %T /proc/sys) = tmpfs; echo {value} >/proc/sys/{setting}"
    )
    api.start_worker(PATH=f"{solo.home}:{solo.env['PATH']}")
    error = broker.finish(run_id)["error"]
    assert "the node here" in error and cure in error, error
