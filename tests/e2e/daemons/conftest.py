import pytest

import servers
from conformance import suite_image


@pytest.fixture(scope="session")
def docker(base):
    with servers.docker(base) as daemon:
        daemon.load(suite_image(), "tool:1")
        yield daemon
