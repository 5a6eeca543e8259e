"""Tests that thousands of real runs are verified in linear time and on a small stack."""

import json
import resource

import pytest

from bundle_checks import judge_bundle
from harness import LONG, MIB

RUNS = 10_000 if LONG else 1_200
CONSTANT = 16 * MIB  # in every state, so that to read each state whole would take minutes
EMPTY_INBOX = b"outseal-tree-1\n"  # Verification reads this node too, once for all the runs.


def measure(box, *words):
    """Returns the least CPU time of three tries, and the result."""
    times = []
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        result = box.call(*words)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times), result


@pytest.mark.unsanitized
def test_thousands_of_runs(solo, server):
    solo.sh(f"head -c {CONSTANT} /dev/urandom >constant")
    seconds = {}
    for count in range(2, RUNS + 1):
        run_request = {"argv": ["sh", "-c", f"echo {count} >n"], "channel": "c"}
        with server.open("POST", "/v1/runs", run_request) as response:
            assert json.load(response)["exit_code"] == 0
        if count in (RUNS // 4, RUNS):
            solo.setup = ["prlimit", "--stack=524288"]
            seconds[count], result = measure(solo, "verify", "c", "--json")
            solo.setup = []
            distinct = CONSTANT + len(EMPTY_INBOX) + sum(len(f"{n}\n") for n in range(2, count + 1))
            assert [json.loads(result.stdout)[key] for key in ("entries", "bytes")] == [
                count,
                distinct,
            ]
    _, peak = solo.peak_memory("verify", "c")
    print("verify, CPU seconds:", seconds, "peak MiB:", round(peak / MIB, 1))
    assert seconds[RUNS] < 6 * seconds[RUNS // 4]  # 4 if linear, and 16 if quadratic
    assert peak < 64 * MIB

    solo.setup = ["prlimit", "--stack=524288"]
    solo.host(f"echo {RUNS} >n")
    assert solo.json("why", "n", "--depth", "100000")["path"] == "n"
    assert solo.out("report", "c").count(b"<details") == RUNS
    solo.call("export", "c", "b.tar")
    assert judge_bundle(solo, "b.tar")["entries"] == RUNS
    solo.call("key", "trust", "own.pem", "--store", "other")
    entry = solo.json("import", "b.tar", "--store", "other")
    assert solo.json("verify", entry["id"], "--store", "other")["entries"] == RUNS + 1
