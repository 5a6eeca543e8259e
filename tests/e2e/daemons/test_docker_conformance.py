"""Runs the engines' conformance tests under a real Docker daemon."""

import pytest

import decrypted_runs
from conformance import Conformance
from container_daemons import Daemon
from harness import Box, long_only
from network_namespace import IsolatedNetwork
from session_steps import run_steps_in_sessions


@pytest.fixture(params=["runc", "runsc"])
def on(request, docker, solo):
    solo.use(docker, f"--runtime={request.param}")
    yield solo
    assert docker.leftovers() == []


class TestDocker(Conformance):
    pass


def test_a_server_runs_side_by_side_and_cancels(on, serve):
    server = serve(*on.run_flags)
    held = server.start("echo started; sleep 60", channel="held")
    runs = [server.submit(f"echo {n}", channel=f"c{n}") for n in range(3)]
    outcomes = [(run["engine"], run["stdout"]) for run in map(server.finish, runs)]
    assert outcomes == [("docker", f"{n}\n") for n in range(3)]
    assert server.post(f"/v1/runs/{held}/cancel")["status"] == "cancelled"


@pytest.mark.parametrize("in_session", [False, True])
@pytest.mark.parametrize("runtime", ["runc", "runsc"])
def test_an_ordinary_user_has_decrypted_hosts(
    docker: Daemon, user: Box, network: IsolatedNetwork, runtime: str, in_session: bool
) -> None:
    user.use(docker, f"--runtime={runtime}")
    decrypted_runs.check_engine(run_steps_in_sessions(user) if in_session else user, network)


@pytest.mark.parametrize(
    "kind, runtime",
    [("linked", "runsc"), ("named", "runc"), ("loop", "runc"), long_only("unnamed", "runc")],
)
def test_the_bundle_has_what_the_image_trusts(
    docker: Daemon, solo: Box, network: IsolatedNetwork, kind: str, runtime: str
) -> None:
    solo.use(docker, f"--runtime={runtime}", image=f"{kind}:1")
    decrypted_runs.check_bundle(solo, network, kind, lambda image: docker.load(image, f"{kind}:1"))
