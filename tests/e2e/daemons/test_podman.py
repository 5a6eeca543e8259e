"""Runs a few of the engines' tests under Podman's Docker-compatible service."""

import pytest

import container_daemons
import decrypted_runs
from conformance import Conformance, suite_image
from harness import Box
from live_session import sessions_of
from network_namespace import IsolatedNetwork
from session_conformance import SessionConformance
from session_steps import run_steps_in_sessions


@pytest.fixture(scope="module")
def podman(base):
    with container_daemons.podman(base) as daemon:
        daemon.load(suite_image(), "docker.io/library/tool:1")
        yield daemon


@pytest.fixture
def on(podman, solo):
    solo.use(podman)
    yield solo
    assert podman.leftovers() == []


class TestPodman:
    check_replay = Conformance.check_replay
    test_state = Conformance.test_state_lasts_and_scratch_does_not
    test_volume = Conformance.test_only_the_volume_is_writable
    test_output = Conformance.test_output_is_exact
    test_memory = Conformance.test_a_memory_hog_is_ended
    test_size = Conformance.test_the_machine_has_the_size_of_the_limits
    test_fallocate = Conformance.test_fallocate_stays_within_the_quota
    test_grants = Conformance.test_only_a_granted_host_is_reached
    test_direct = Conformance.test_a_granted_host_is_reached_without_the_proxy
    test_decrypted = Conformance.test_a_secret_is_added_and_a_host_is_only_read
    test_kill = Conformance.test_nothing_is_left_when_the_broker_is_killed

    def test_the_drill_holds(self, on):
        assert on.json("drill")["drill"]["held"]

    def test_what_it_cannot_do_is_refused(self, on):
        on.host("mkdir data")
        on.refused("run", "--mount=data", "true", code=125, says="Podman cannot make")
        on.refused("run", "--pids=5", "true", code=125, says="--pids 32 or more")
        on.refused("run", "--runtime=runsc", "true", code=125, says="leave --runtime out")
        assert on.json("log") == []


def test_the_bundle_has_what_the_image_trusts(
    podman: container_daemons.Daemon, solo: Box, network: IsolatedNetwork
) -> None:
    solo.use(podman, image="linked:1")
    name = "docker.io/library/linked:1"
    decrypted_runs.check_bundle(solo, network, "linked", lambda image: podman.load(image, name))


class TestPodmanSessions:
    @pytest.fixture
    def start(self, on):
        with sessions_of(on) as start:
            yield start

    test_server = SessionConformance.test_a_server_outlives_its_command_and_sees_a_put
    test_timeout = SessionConformance.test_a_timeout_ends_only_its_own_commands_processes
    test_terminal = SessionConformance.test_a_command_can_have_a_terminal
    test_kill = SessionConformance.test_nothing_is_left_when_the_broker_is_killed

    def test_decrypted(self, on: Box, network: IsolatedNetwork) -> None:
        decrypted_runs.check_engine(run_steps_in_sessions(on), network)
        on.end_sessions()

    def test_the_drill_holds(self, on):
        assert on.json("drill", "--session")["drill"]["held"]
