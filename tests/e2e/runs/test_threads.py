"""Makes every kind of thread work beside others of its kind.

`scripts/test --threads` runs this suite under ThreadSanitizer, which sees a race only between
threads that really run together.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from harness import LONG, MIB, helpers
from http_server import tar_of
from mcp_client import McpClient, cancel_a_run, leave_in_the_middle
from network_namespace import stall
from state_digest import state_digest

ROUNDS = 5 if LONG else 1
CHATTER = "for i in $(seq 20); do echo out $i; echo err $i >&2; sleep 0.01; done"


def at_once(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def test_the_three_pipes_of_a_run(solo):
    solo.env["KEY"] = "a-long-secret"
    fed = b"0123456789abcde\n" * (MIB // 16)
    script = "tee /dev/stderr; echo $KEY; echo $KEY >&2"
    flags = ["--secret=KEY", "--log-size=64k", "--stdin"]
    for _ in range(ROUNDS):
        result = solo.call("run", "-q", *flags, "--", "sh", "-c", script, feed=fed)
        assert result.stdout == fed + b"***\n" and result.stderr.startswith(fed + b"***\n")


def test_storing_scanning_and_restoring_in_bulk(solo):
    files = "for d in $(seq 20); do mkdir $d; seq ${d}000 ${d}060 | split -l1 - $d/; done"
    solo.sh(f"{files}; seq 2000000 >text; head -c {10 * MIB} /dev/urandom >noise")
    for _ in range(ROUNDS):
        run = solo.sh("echo more >>1/aa; echo more >>noise")
    solo.call("get", "c", "out")
    assert state_digest(solo.home / "out") == run["state"]
    assert solo.json("put", "copy", "out/.")["state"] == run["state"]


def test_a_server_with_all_kinds_of_request_at_once(serve, solo):
    server = serve("--workers=3")
    server.sh("head -c 1000000 /dev/urandom >large", channel="base")
    large = solo.out("cat", "base:large")

    def follow(channel):
        run_id = server.submit(CHATTER, channel=channel)
        *followers, run = at_once(
            *[partial(server.events, run_id)] * 2, partial(server.finish, run_id)
        )
        assert run["stdout"].endswith("out 20\n") and all(len(seen) > 2 for seen in followers)

    def cancel():
        running = server.start("echo started; sleep 60", channel="held")
        for run_id in (server.submit("true", channel="held"), running):
            assert server.post(f"/v1/runs/{run_id}/cancel")["status"] == "cancelled"

    def repeat(key):
        ask = partial(server.sh, "echo x >>once", channel="keyed", key=key, status=None)
        assert len({answer["id"] for answer in at_once(ask, ask, ask) if "id" in answer}) == 1

    def upload():
        server.post("/v1/uploads", tar_of({"large": large}, "gz"))

    def read():
        for _ in range(3):
            assert server.read("/v1/runs/base/files/large") == large
            assert large in server.read("/v1/runs/base/tar")
            assert server.every("/v1/runs") and "items" in server.get("/v1/queue")
            assert b"outseal_" in server.read("/metrics")
            with server.open("GET", "/v1/runs/base/bundle") as abandoned:
                assert abandoned.read(1)

    for number in range(ROUNDS):
        runs = [partial(follow, channel) for channel in "aab"]
        at_once(*runs, cancel, partial(repeat, f"k{number}"), upload, read, read)

    last = [server.start("echo started; sleep 0.3", channel=channel) for channel in "ab"]
    server.close()
    assert [solo.json("show", run_id)["status"] for run_id in last] == ["exited"] * 2
    assert solo.json("verify", "a")["entries"] == 2 * ROUNDS + 1


def test_an_mcp_session_with_calls_on_several_channels(solo):
    session = McpClient(solo)
    for _ in range(ROUNDS):
        asked = []
        for channel in "aabc":
            call = {"name": "run_command", "arguments": {"command": CHATTER, "channel": channel}}
            asked += [session.begin("tools/call", call), session.begin("tools/list", {})]
            call = {"name": "list_files", "arguments": {"channel": channel}}
            asked.append(session.begin("tools/call", call))
        answers = [session.receive() for _ in asked]
        assert sorted(answer["id"] for answer in answers) == asked
        assert not any(answer["result"].get("isError") for answer in answers)
    cancel_a_run(session, solo)
    leave_in_the_middle(session, solo)


def test_the_network_helper_with_every_grant_in_use(solo, network):
    complaints = []

    def listen_in(site):
        """Captures the helper's stderr, because a sanitizer can open no file in the helper."""
        complaints.extend(os.open(helper / "fd/2", os.O_RDONLY) for helper in helpers())
        site.answer(200)

    for tls in (True, False):
        network.site({"/": b"page\n", "/start": listen_in}, tls=tls)
    silent = network.listen(stall, port=81)
    script = f"""curl -s http://files.test/start
        for i in 1 2; do curl -s http://files.test:81/ & done
        for i in $(seq {8 * ROUNDS}); do
            echo https://files.test http://files.test $OUTSEAL_GATEWAY_G http://other.test
        done | xargs curl -sf --parallel --parallel-immediate --parallel-max 16 2>&- || true"""
    grants = [f"--allow-host=files.test:{port}" for port in (80, 81, 443)]
    grants += ["--gateway=g=https://files.test", "-i", "in=https://files.test/start"]
    result = solo.call(
        "run", "-c", "c", *grants, *network.trust, "--", "sh", "-c", script, code=None
    )
    said = []
    for complaint in complaints:
        with open(complaint) as file:
            said.append(file.read())
    assert said == ["", ""], "".join(said)  # of the download's helper, and of the run's
    assert (result.returncode, result.stdout) == (0, b"page\n" * 24 * ROUNDS), result.stderr
    assert silent.connections == 2 and solo.json("show", "c")["network"]["denied"] == 8 * ROUNDS
