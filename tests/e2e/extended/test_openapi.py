"""Runs all of schemathesis's checks against a server in a network namespace of its own."""

import os
import subprocess

from harness import CLIENTS, REPO, need

# A schema cannot say which strings are a limit, a tar or a safe path. Those get 422.
SETTINGS = f"""
hooks = "{REPO}/tests/support/clients/tars.py"

[checks.positive_data_acceptance]
expected-statuses = ["2xx", "304", "403", "404", "409", "416", "422"]
"""


def test_schemathesis_finds_no_fault(network, serve, solo):
    program = CLIENTS / "schemathesis/bin/schemathesis"
    need(program.exists(), "schemathesis, which scripts/test --all installs")
    allowed = {"sessions": {"count": 8}, "publish": True}
    solo.set_policy({"grants": allowed, "tokens": {"all": {"grants": allowed}}})
    server = serve("--timeout=2s")
    server.sh("echo hello | tee out.txt", channel="job")
    (solo.home / "schemathesis.toml").write_text(SETTINGS)
    flags = [
        f"--url={server.url}",
        f"--header=Authorization: Bearer {server.token}",
        f"--max-examples={os.environ.get('OUTSEAL_EXAMPLES', 25)}",
        f"--seed={os.environ.get('OUTSEAL_SEED', 1)}",
        "--checks=all",
        "--suppress-health-check=all",
    ]
    argv = [program, "run", REPO / "schema/openapi.yaml", *flags]
    env = solo.env | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = subprocess.run(argv, cwd=solo.home, env=env, check=False, timeout=1200)
    assert result.returncode == 0
    assert server.metric('outseal_runs_total{status="exited"}') > 10
    server.close()
    events = [entry["session_event"] for entry in solo.json("log")]
    assert events.count("start") == events.count("end") > 0 and solo.json("session", "ls") == []
    assert all(solo.json("verify", channel["head"])["ok"] for channel in solo.json("channels"))
