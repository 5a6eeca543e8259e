"""Tests the broker's side of the worker protocol, with the test as a dishonest worker."""

import hashlib
import io
import os
import struct
import tarfile
import time

import pytest

from fake_worker import FakeWorker, encode_outcome, file, folder, node, pack, sum_of
from harness import wait_for
from http_server import Client


@pytest.fixture
def broker(api, serve):
    return serve(*api.flags)


@pytest.fixture
def begin(api, broker):
    def begin(claims=True, **fields):
        broker.submit("true", **fields)
        worker = FakeWorker(broker.url, api.next_variables())
        if claims:
            worker.claim()
        return worker

    return begin


def test_one_result_is_taken_and_signed_and_the_credential_then_is_dead(begin, broker, solo):
    worker = begin()
    for number, text in (1, b"once "), (1, b"once "), (2, b"only"):
        assert worker.update(number, text) == b"\0"
    state = node(file("f", b"made"))
    worker.deliver(encode_outcome(state), state, b"made", b"never named")
    assert worker.deliver(encode_outcome(node()), status=None).status in (401, 409)
    run = broker.finish(worker.id)
    worker.deliver(encode_outcome(node()), status=401)
    worker.call("GET", "files", status=401)
    assert (run["stdout"], solo.out("cat", "c:f")) == ("once only", b"made")
    assert len(solo.json("log")) == 1 and not solo.stores("never named")
    solo.call("verify", "c")


def test_a_credential_is_for_one_run_one_worker_and_no_other_route(begin, broker):
    worker, other = begin(), begin(channel="other", claims=False)
    other.call("GET", "files", status=429)
    other.deliver(encode_outcome(node()), status=429)
    FakeWorker(broker.url, worker.variables).claim(status=401, says="another worker")
    stray = FakeWorker(broker.url, other.variables | {"OUTSEAL_WORKER_RUN": worker.id})
    stray.claim(status=401, says="not the credential")
    Client(broker.url, worker.token).call("GET", "/v1/channels", status=401)
    broker.call("GET", f"/worker/{worker.id}/files", status=401)
    worker.deliver(encode_outcome(node()))
    assert broker.finish(worker.id)["status"] == "exited"
    assert broker.post(f"/v1/runs/{other.id}/cancel")["status"] == "cancelled"


def test_a_server_with_no_cluster_has_no_workers(server):
    names = {"RUN": "run_" + "0" * 24, "TOKEN": "0" * 64, "POD": "p"}
    variables = {f"OUTSEAL_WORKER_{name}": value for name, value in names.items()}
    FakeWorker(server.url, variables).claim(status=401)


def test_another_version_is_refused(begin, broker):
    worker = begin(claims=False)
    worker.version = "0.0.1/1"
    worker.claim(status=409)
    assert "give both the same image" in broker.finish(worker.id)["error"]


def test_only_the_jobs_own_pod_is_admitted(begin, broker):
    worker = begin(claims=False)
    worker.variables["OUTSEAL_WORKER_POD"] = "another"
    assert worker.claim(status=None).status in (401, 409)
    assert "'another', which is not its pod" in broker.finish(worker.id)["error"]


def test_the_content_sent_to_a_worker_is_the_runs_own_and_nothing_else(begin, solo):
    solo.sh("echo theirs >f", channel="other")
    solo.sh("echo gone >f")
    solo.sh("echo mine >f")
    worker = begin(stdin="fed", inputs={"in": {"text": "given"}})
    with tarfile.open(fileobj=io.BytesIO(worker.call("GET", "files").data)) as files:
        bodies = {files.extractfile(member).read() for member in files}
    worker.deliver(encode_outcome(node()), node())
    assert {body for body in bodies if b"outseal-" not in body} == {b"mine\n", b"fed", b"given"}


def nested(depth):
    nodes = [node(file("f", b""))]
    for _ in range(depth - 1):
        nodes.append(node(folder("d", nodes[-1])))
    return [*reversed(nodes), b""]


def doubling(times):
    nodes = [node()]
    for _ in range(times):
        nodes.append(node(folder("a", nodes[-1]), folder("b", nodes[-1])))
    return nodes[::-1]


FALSE_STATES = {
    "neither lent nor sent": [node(file("stolen", b"theirs\n"))],
    "another size": [node(file("f", b"made", size=3)), b"made"],
    "another size than": [node(file("f", b"mine\n", size=6))],
    "larger than the run could": [node(*(file(name, bytes(600)) for name in "ab")), bytes(600)],
    "is malformed": [node(file("..", b"")), b""],
    "not a tree node": [b"mine\n"],
    "nested deeper": nested(129),
    "more entries": doubling(40),
}


@pytest.mark.parametrize(
    "tree, says",
    [("state", says) for says in FALSE_STATES]
    + [("home", "neither lent nor sent"), ("home", "larger than the run could")],
)
def test_a_false_state_is_never_signed(begin, broker, solo, tree, says):
    solo.sh("echo theirs >f", channel="other")
    before = solo.sh("echo mine >f")
    worker = begin(limits={"outbox_size": 1000})
    trees = {"state": node(), tree: FALSE_STATES[says][0]}
    worker.deliver(encode_outcome(**trees), *FALSE_STATES[says])
    run = broker.finish(worker.id)
    assert (run["status"], run["state"], run["advanced"]) == ("failed", before["state"], False)
    assert says in run["error"] and run["home"] == before["home"]
    solo.call("fsck")


def test_the_returned_trees_share_one_quota(begin, broker):
    worker = begin(limits={"outbox_size": 1000})
    tree = node(file("f", bytes(600)))
    worker.deliver(encode_outcome(tree, home=tree), tree, bytes(600))
    assert "larger than the run could" in broker.finish(worker.id)["error"]


def test_a_worker_of_a_run_without_home_can_neither_read_nor_change_it(begin, broker, solo):
    before = solo.sh("echo private >~/f")
    worker = begin(home=False)
    assert b"private" not in worker.call("GET", "files").data
    stolen = node(file("f", b"private\n"))
    worker.deliver(encode_outcome(stolen, home=None), stolen)
    assert "neither lent nor sent" in broker.finish(worker.id)["error"]
    worker = begin(home=False)
    worker.deliver(encode_outcome(node()))
    run = broker.finish(worker.id)
    assert "may not change" in run["error"] and run["home"] == before["home"]


def test_the_deepest_state_is_taken(begin, broker, solo):
    worker = begin()
    worker.deliver(encode_outcome(nested(128)[0]), *nested(128))
    assert broker.finish(worker.id)["status"] == "exited"
    solo.sh("find . -name f | grep -q .")


STATE = node(file("f", b"made"))
GOOD = pack(encode_outcome(STATE), STATE, b"made")
FALSE_RESULTS = {
    "bytes under another's digest": (GOOD.replace(b"made", b"fake"), encode_outcome(STATE)),
    "cut short": (GOOD[:2000], encode_outcome(STATE)),
    "no tar": (os.urandom(3000), encode_outcome(STATE)),
    "nothing": (b"", encode_outcome(STATE)),
    "no outcome": (GOOD, b"another"),
    **{
        name: (pack(told, STATE, b"made"), told)
        for name, told in {
            "an unknown status": encode_outcome(STATE, status=6),
            "an exit code too large": encode_outcome(STATE, code=256),
            "signal 0": encode_outcome(STATE, status=1),
            "half an outcome": encode_outcome(STATE)[:50],
            "an uncounted skip": encode_outcome(STATE, listed=b"f\0fifo\0"),
            "a reason that is no word": encode_outcome(STATE, skipped=1, listed=b"f\0\xff\0"),
            "no outbox": encode_outcome(None),
            "no home": encode_outcome(STATE, home=None),
            "a home that did not fit": encode_outcome(STATE, status=4, fit=1),
            "a root that was not asked for": encode_outcome(STATE, root=STATE),
        }.items()
    },
}


@pytest.mark.parametrize("name", FALSE_RESULTS)
def test_a_false_result_fails_the_run(begin, broker, solo, name):
    worker = begin()
    body, told = FALSE_RESULTS[name]
    worker.call("POST", f"result/{sum_of(told).hex()}", body)
    run = broker.finish(worker.id)
    assert (run["status"], run["changes"]) == ("failed", [])
    assert "its worker's result" in run["error"]
    assert not solo.sql("SELECT 1 FROM chunks WHERE digest = ?", hashlib.sha256(b"made").digest())


def test_a_workers_words_stay_text(begin, broker, solo):
    worker = begin()
    worker.deliver(encode_outcome(node(), failure=b"\x1b[2J\xff" + b"x" * 5000))
    assert broker.finish(worker.id)["error"].startswith("in its pod: \x1b[2J\ufffd")
    assert b"\x1b" not in solo.out("show", worker.id)


def test_what_is_too_large_or_out_of_order_is_refused(begin, broker):
    worker = begin(limits={"outbox_size": 1})
    worker.call("POST", "result/" + "0" * 64, status=413, Content_Length=str(2 << 30))
    assert "over the limit" in broker.finish(worker.id)["error"]
    worker = begin()
    worker.call("POST", "update", struct.pack(">QQI", 1, 0, 1 << 31), status=422)
    worker.call("POST", "result/x", b"", status=422)
    worker.update(2, b"early", status=422)
    assert "has a gap" in broker.finish(worker.id)["error"]


def test_silence_ends_the_run_with_what_was_told_and_a_late_result_is_refused(api, serve, solo):
    broker = serve(*api.flags, "--silence-timeout=3", "--allow-host=files.test")
    broker.submit("true")
    worker = FakeWorker(broker.url, api.next_variables())
    worker.claim()
    began = time.monotonic()
    worker.update(1, b"so far", journal=b'{"open": 0, "host": "files.test", "allowed": true}\n')
    run = broker.finish(worker.id)
    assert time.monotonic() - began > 2.5 and "silent for 3 s" in run["error"]
    assert (run["status"], run["stdout"], api.jobs) == ("failed", "so far", {})
    assert (run["network"]["allowed"], run["network"]["complete"]) == (1, False)
    worker.deliver(encode_outcome(STATE), STATE, b"made", status=401)
    assert len(solo.json("log")) == 1


@pytest.mark.parametrize("started, says", [(False, "way to the pod"), (True, "way back")])
def test_a_worker_that_only_beats_is_given_up(api, serve, started, says):
    broker = serve(*api.flags, "--transfer-timeout=3")
    broker.submit("true", limits={"timeout": 0.1})
    worker = FakeWorker(broker.url, api.next_variables())
    worker.claim()
    wait_for(lambda: worker.update(1, started=started, status=None) != b"\0")
    assert says in broker.finish(worker.id)["error"]


def test_a_pod_that_is_killed_for_memory_is_a_memory_limit(api, begin, broker):
    worker = begin()
    worker.update(1)
    state = {"terminated": {"reason": "OOMKilled"}}
    api.pod_status = {"containerStatuses": [{"name": "worker", "state": state}]}
    run = broker.finish(worker.id)
    assert (run["status"], run["exit_code"], run["advanced"]) == ("memory_limit", 137, False)
