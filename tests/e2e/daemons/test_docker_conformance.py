"""The engines' promises under a real Docker daemon."""

import pytest

from conformance import Conformance


@pytest.fixture(params=["runc", "runsc"])
def on(request, docker, solo):
    solo.use(docker, f"--runtime={request.param}")
    yield solo
    assert docker.leftovers() == []


class TestDocker(Conformance):
    pass
