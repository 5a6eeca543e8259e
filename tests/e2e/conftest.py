"""Defines the fixtures that all the end-to-end suites share.

Most tests take a Box (see tests/support/harness.py) through one of the fixtures `solo`, `user`,
`box` and `limited`, which differ in who runs the program and how its limits are enforced.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest

pytest.register_assert_rewrite(
    "decrypted_runs",
    "direct_client",
    "harness",
    "conformance",
    "session_conformance",
    "http_server",
    "mcp_client",
    "agent_suite",
)

from fake_kube_api import FakeKubeApi  # noqa: E402
from harness import (  # noqa: E402
    BUILD,
    LONG,
    as_client_of,
    in_private_mounts,
    long_only,
    need_root,
    need_tools,
    open_box,
    own_mounts,
    wait_for,
)
from http_server import Server  # noqa: E402
from network_namespace import IsolatedNetwork, own_network, write_certificates  # noqa: E402

V1_CONTROLLERS = ("memory", "cpu", "pids", "freezer")
PR_SET_CHILD_SUBREAPER = 36


def pytest_collection_modifyitems(config, items):
    """Leaves out the tests that are marked `long`, unless OUTSEAL_LONG is set."""
    if not LONG:
        config.hook.pytest_deselected(items=[it for it in items if it.get_closest_marker("long")])
        items[:] = [it for it in items if not it.get_closest_marker("long")]


@pytest.fixture(scope="session")
def base():
    """Yields a folder on a real disk, which every user can enter and which holds the program."""
    need_tools("bwrap")
    os.umask(0o022)
    path = Path(tempfile.mkdtemp(prefix="outseal-test-", dir="/var/tmp"))
    path.chmod(0o755)
    shutil.copy(BUILD / "outseal", path)
    (path / "outseal").chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture(params=["root", "user"])
def box(request, base):
    """Runs the test twice, with a Box of root and with a Box of an ordinary user."""
    with open_box(base, request.param) as box:
        yield box


@pytest.fixture
def user(base):
    """Yields a Box of an ordinary user."""
    with open_box(base, "user") as box:
        yield box


@pytest.fixture
def solo(base):
    """Yields a Box of whoever runs the tests, for a test that does not depend on the user."""
    with open_box(base, "whoever") as box:
        yield box


@pytest.fixture
def here(solo):
    """Yields `solo`, and makes the Python client in this process use its program and store."""
    with as_client_of(solo):
        yield solo


@pytest.fixture(scope="module")
def module_box(base):
    """Yields a Box that all the tests of a module share."""
    with open_box(base, "whoever") as box:
        yield box


@pytest.fixture
def serve(solo):
    """Yields a function that starts a server on `solo`'s store. Each server must end cleanly."""
    with contextlib.ExitStack() as cleanup:

        def start(*flags, **options):
            return cleanup.enter_context(contextlib.closing(Server(solo, *flags, **options)))

        yield start


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def small_disk(solo):
    """Puts `solo`'s store on a disk of 100 MiB, and yields a function that resizes the disk."""
    need_root()
    point = solo.home / "disk"
    point.mkdir()
    with own_mounts():
        solo.host("mount -t tmpfs -o size=100M none disk")
        assert shutil.disk_usage(point).total == 100 << 20
        solo.store = solo.env["OUTSEAL_STORE"] = point / "store"
        yield lambda size: solo.host(f"mount -o remount,size={size} disk")
        solo.host("umount --lazy disk")


def children():
    tasks = Path("/proc/self/task").iterdir()
    return {int(pid) for task in tasks for pid in (task / "children").read_text().split()}


@pytest.fixture
def orphans():
    """Adopts every process that a broker leaves, and yields a function that names the live ones."""
    before = children()

    def living():
        pids = [pid for pid in children() - before if os.waitpid(pid, os.WNOHANG)[0] == 0]
        # A process that ended just now may have left children of its own.
        if set(pids) != children() - before:
            return living()
        return [Path(f"/proc/{pid}/comm").read_text().strip() for pid in pids]

    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    yield living
    while living():
        for pid in children() - before:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
    prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def own_v1_cgroups():
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {name: line.split(":", 2)[2] for line in lines for name in line.split(":")[1].split(",")}
    if not all(name in own for name in V1_CONTROLLERS):
        pytest.skip("this host has no cgroup v1; the extended tests boot one with v2")
    return [Path(f"/sys/fs/cgroup/{name}{own[name]}") for name in V1_CONTROLLERS]


# The first two ways pass through both users' code and both kinds of enforcement.
def remove_cgroup(cgroup):
    """Fails if a run left anything in the cgroup. A session's holder may still be exiting."""
    wait_for(lambda: not (cgroup / "tasks").read_text())
    cgroup.rmdir()


@pytest.fixture(
    params=["root-cgroups", "user-sampled", long_only("root-sampled"), long_only("user-cgroups")]
)
def limited(request, base):
    """Yields a Box of each user, with cgroups and without. `box.sampled` is true without them."""
    who, how = request.param.split("-")
    with contextlib.ExitStack() as cleanup, open_box(base, who) as box:
        box.sampled = how == "sampled"
        if box.sampled and os.geteuid() == 0:
            box.setup = in_private_mounts("mount -t tmpfs none /sys/fs/cgroup")
        elif not box.sampled:
            need_root()
            script = ""
            for parent in own_v1_cgroups():
                delegated = parent / f"outseal-test-{box.home.name}"
                delegated.mkdir()
                cleanup.callback(remove_cgroup, delegated)
                os.chown(delegated, box.uid, box.uid)
                script += f"echo 0 > {delegated}/tasks\n"
            box.setup = ["sh", "-ec", script + 'exec "$@"', "sh"]
        yield box


@pytest.fixture(scope="session")
def certificates(base):
    folder = base / "certificates"
    folder.mkdir()
    write_certificates(folder)
    return folder


@pytest.fixture
def api(solo, certificates):
    """Yields a fake Kubernetes API server."""
    with contextlib.closing(FakeKubeApi(solo, certificates)) as api:
        yield api


@pytest.fixture
def network(request, certificates):
    """Puts the test and its boxes in a new network namespace, where the test can start servers."""
    with own_network(), contextlib.ExitStack() as cleanup:
        network = IsolatedNetwork(certificates, cleanup)
        for name in {"box", "solo", "user", "limited"} & set(request.fixturenames):
            network.admit(request.getfixturevalue(name))
        yield network
