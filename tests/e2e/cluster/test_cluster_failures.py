"""Tests that a run gets one entry and leaves no Job, whatever befalls a pod, node or broker."""

import base64
import os
import signal
import time

from fake_kube_api import variables_of
from fake_worker import FakeWorker, encode_outcome, node
from harness import DEADLINE, processes_with, unique_seconds, wait_for, without_hanging
from kube import LAB, RUNS


class Held:
    """Starts a run that sleeps, on a channel that already has a step."""

    def __init__(self, cluster, broker, channel, **fields):
        self.cluster, self.broker, self.channel = cluster, broker, channel
        self.head = broker.call("PUT", f"/v1/channels/{channel}/files/f", b"before").json["id"]
        self.word = unique_seconds()
        self.id = broker.start(
            f"echo after >f; echo up; sleep {self.word}", channel=channel, **fields
        )
        [self.pod] = cluster.pods_of(self.id)
        self.name = f"outseal-{self.id[4:]}"
        token = base64.b64decode(cluster.get(RUNS, "secret", self.name)["data"]["token"])
        self.variables = variables_of(cluster.get(RUNS, "job", self.name), token.decode())
        assert token.decode() not in cluster.kubectl(RUNS, "get", "jobs,pods", "--output=json")

    def ends(self, status, kept):
        run = self.broker.finish(self.id)
        assert (run["status"], run["advanced"]) == (status, kept), run["error"]
        assert run["worker"]["pod"] == self.pod["metadata"]["name"]
        assert run["worker"]["node"] == self.pod["spec"]["nodeName"]
        assert self.cluster.jobs() == []
        if status == "interrupted":  # its worker learns of that from the new broker
            wait_for(lambda: not processes_with(self.word))
        assert not processes_with(self.word)

        late = FakeWorker(self.broker.url, self.variables, self.broker.ca)
        late.deliver(encode_outcome(node()), node(), status=401)
        entries = [entry["id"] for entry in self.broker.every("/v1/runs")]
        assert entries.count(self.id) == 1
        assert self.broker.get(f"/v1/runs/{self.channel}")["id"] == (self.id if kept else self.head)
        assert self.broker.get(f"/v1/runs/{self.id}/verification")["ok"]
        return run

    def pod_goes(self):
        wait_for(lambda: not self.cluster.pods_of(self.id), 60)
        wait_for(lambda: self.name not in self.cluster.kubectl(RUNS, "get", "secrets"), 60)


def test_a_cancel_keeps_what_was_done(cluster, broker):
    held = Held(cluster, broker, "cancelled")
    with without_hanging():
        assert broker.post(f"/v1/runs/{held.id}/cancel")["status"] == "cancelled"
    assert held.ends("cancelled", kept=True)["stdout"] == "up\n"
    held.pod_goes()


def test_a_timeout_keeps_what_was_done(cluster, broker):
    Held(cluster, broker, "overdue", limits={"timeout": 8}).ends("timeout", kept=True)


def test_an_eviction(cluster, broker):
    held = Held(cluster, broker, "evicted")
    name = held.pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/outseal-runs/pods/{name}/eviction"
    cluster.kubectl("create", "--raw", path, "--filename=-", feed=eviction)
    run = held.ends("failed", kept=False)
    assert "EvictionByEvictionAPI" in run["error"] and run["stdout"] == "up\n"
    held.pod_goes()


def test_a_worker_that_is_killed(cluster, broker):
    held = Held(cluster, broker, "killed")
    cluster.signal_worker(held.id, signal.SIGKILL)
    assert "ended with no result" in held.ends("failed", kept=False)["error"]


def test_the_pods_limit_holds_memory_when_the_watchdog_does_not(cluster, broker):
    """The hog is finite, and starts once its worker has been stopped."""
    word = unique_seconds()
    hog = (
        "import os, signal; go = [signal.SIGUSR1]; signal.pthread_sigmask(signal.SIG_BLOCK, go); "
        "os.write(1, b'up'); signal.sigwait(go); a = b'x' * (600 << 20); print('grew')"
    )
    script = f'python3 -c "{hog}" {word} || true'
    run_id = broker.start(script, channel=None, limits={"memory": "64M"})
    cluster.signal_worker(run_id, signal.SIGSTOP)
    [process] = processes_with(word)
    os.kill(int(process.name), signal.SIGUSR1)
    wait_for(lambda: not processes_with(word))
    cluster.signal_worker(run_id, signal.SIGCONT)
    run = broker.finish(run_id)
    assert (run["status"], run["stdout"]) == ("memory_limit", "up")


def no_image(spec):
    spec["containers"][0] |= {"image": "localhost/absent:1", "imagePullPolicy": "Never"}


def no_node(spec):
    spec["nodeSelector"] = {"absent": "true"}


def no_account(spec):
    spec["serviceAccountName"] = "absent"


def test_pods_that_never_start(cluster, outside):
    causes = {no_image: "ErrImageNeverPull", no_node: "Unschedulable", no_account: "FailedCreate"}
    brokers = [outside("--start-timeout=8", change=change) for change in causes]
    began = time.monotonic()
    ids = [broker.submit("true", channel=None) for broker in brokers]
    waiting = brokers[1].submit("true", channel=None)
    wait_for(lambda: cluster.pods_of(waiting))
    assert brokers[1].post(f"/v1/runs/{waiting}/cancel")["status"] == "cancelled"
    for broker, run_id, cause in zip(brokers, ids, causes.values(), strict=True):
        run = broker.finish(run_id)
        assert run["status"] == "failed" and cause in run["error"], run["error"]
    assert 8 <= time.monotonic() - began < 8 + DEADLINE
    assert len(brokers[0].every("/v1/runs")) == 4 and cluster.jobs() == []


def test_a_pod_that_cannot_make_a_container_says_the_cure(outside):
    def mask_proc(spec):
        spec["containers"][0]["securityContext"] = {}

    run = outside(change=mask_proc).sh("true")
    assert run["status"] == "failed" and "procMount" in run["error"], run["error"]


def test_a_broker_that_is_restarted_lets_its_runs_end(cluster, broker):
    run_id = broker.start("echo up; sleep 3; echo done >f", channel="drained")
    cluster.kubectl("-n", "outseal", "delete", "pod", "broker-0")
    broker.find()
    assert broker.finish(run_id)["exit_code"] == 0
    assert broker.read("/v1/runs/drained/files/f") == b"done\n"


def test_a_broker_that_is_killed(cluster, broker):
    held = Held(cluster, broker, "orphaned")
    broker.kill()
    broker.find()
    held.ends("interrupted", kept=False)
    held.pod_goes()
    assert broker.sh("cat f", channel="orphaned")["stdout"] == "before"


def test_a_broker_that_is_killed_cleans_up_from_a_new_pod(cluster, broker):
    held = Held(cluster, broker, "replaced")
    os.kill(broker.pid, signal.SIGSTOP)  # so that it cannot drain
    cluster.kubectl("-n", "outseal", "delete", "pod", "broker-0", "--grace-period=1")
    broker.find()
    assert broker.finish(held.id)["status"] == "interrupted" and cluster.jobs() == []
    held.pod_goes()


def test_a_copy_of_the_store_leaves_a_live_job_alone(cluster, broker, outside, solo):
    held = Held(cluster, broker, "copied")
    solo.host(f"cp -r {cluster.folder}/node1/lib/disk/store store; chmod -R go= store")
    solo.token = broker.token
    assert outside().finish(held.id)["status"] == "interrupted"
    assert cluster.jobs() == [f"job.batch/{held.name}"]
    broker.post(f"/v1/runs/{held.id}/cancel")
    held.ends("cancelled", kept=True)


def test_a_node_that_is_killed(cluster, broker):
    with cluster.only("node2"):
        held = Held(cluster, broker, "lost")
    cluster.lab("in", "kill", "-9", cluster.pid("node2"))
    run = held.ends("failed", kept=False)
    assert "the node node2 may be lost" in run["error"] and run["stdout"] == "up\n"
    with cluster.only("node1"):
        assert broker.sh("cat f", channel="lost")["stdout"] == "before"
    cluster.lab("in", LAB, "node", "2")
    held.pod_goes()
    broker.outseal("fsck")
