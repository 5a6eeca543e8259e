"""Defines the private Docker daemon that the suites in this folder use."""

import pytest

import container_daemons
from conformance import suite_image


@pytest.fixture(scope="session")
def docker(base):
    with container_daemons.docker(base) as daemon:
        daemon.load(suite_image(), "tool:1")
        yield daemon
