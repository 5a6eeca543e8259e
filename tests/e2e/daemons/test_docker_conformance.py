"""Runs the engines' conformance tests under a real Docker daemon."""

import pytest

from conformance import Conformance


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
