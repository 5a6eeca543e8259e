"""Runs the tests of test_drill.py with `drill --session`."""

import json

import pytest
import test_drill
from test_drill import (  # noqa: F401
    HOLES,
    results,
    test_a_private_file_that_is_mounted_on_purpose_is_no_fault,
    test_a_proxy_that_is_broken_proves_nothing,
    test_a_sound_container_passes_and_the_table_is_signed,
    test_a_writable_root_is_granted_and_nothing_more,
    test_it_tries_just_the_grants_that_the_flags_give,
    test_probes_that_do_not_finish_prove_nothing,
)

from session_steps import run_steps_in_sessions


def drill_in_sessions(box):
    """Leaves the box's runs as they are, since a channel that has a session refuses a drill."""
    rewrite = run_steps_in_sessions(box).rewrite
    box.rewrite = lambda args, options: rewrite(args, options) if args[0] == "drill" else args
    return box


@pytest.fixture
def box(limited):
    return drill_in_sessions(limited)


@pytest.fixture
def solo(solo):
    return drill_in_sessions(solo)


@pytest.mark.parametrize("probe", [name for name in HOLES if name != "environment"])
def test_each_probe_can_fail(user, network, probe):
    user.run_flags = ["--session"]
    if not probe.startswith(("mount", "proxy", "gateway")):
        user.run_flags.append("--mount=data")  # leaky_bwrap.py needs it to find the canaries.
    test_drill.test_each_probe_can_fail(user, network, probe)


def test_a_variable_of_the_caller_is_noticed(user):
    """The engine never has a session's variables, so this hole is opened with a flag."""
    result = user.call("drill", "--session", "--json", "-e", "OUTSEAL_DRILL_CANARY=1", code=1)
    assert results(json.loads(result.stdout))["environment"] == "reached"
