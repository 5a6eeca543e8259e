"""Tests a real broker and a real worker, with a fake Kubernetes API between them."""

import contextlib
import hashlib
import select
import shlex
import signal
import socket
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import decrypted_runs
import images
from fake_kube_api import FakeKubeApi, variables_of
from harness import MIB, Box, processes_with, sha256, unique_seconds, wait_for
from http_server import Server, read_events
from network_namespace import IsolatedNetwork


@pytest.fixture
def broker(api, serve):
    return serve(*api.flags)


def step(api, broker, script, **fields):
    run_id = broker.submit(script, **fields)
    worker = api.start_worker()
    run = broker.finish(run_id)
    assert (worker.wait(30), api.jobs) == (0, {}), worker.stderr.read()
    return run


def hold(api, broker, **changes):
    """Starts a sleeping run, and returns its id, its worker and the argument of its `sleep`."""
    seconds = unique_seconds()
    run_id = broker.submit(f"touch made; echo up; sleep {seconds}")
    worker = api.start_worker(**changes)
    with broker.open("GET", f"/v1/runs/{run_id}/events") as response:
        assert next(read_events(response)).data["text"] == "up\n"
    wait_for(lambda: processes_with(seconds))
    return run_id, worker, seconds


def test_a_step_leaves_what_it_would_have_left_here(api, broker, solo):
    first = """
mkdir -p d/e empty; cp /inbox/in d/e/f; cat >fed; ln -s d/e l; mkfifo fifo; ln fed twin
printf 'outseal-tree-1\\n' >like-a-node; seq 500000 >big; touch "$(printf 'a\\377')"; exit 3
"""
    second = "cat fed l/f; mv d moved; echo more >>big; chmod 700 twin; rm like-a-node"
    given = {"inputs": {"in": {"text": "given"}}, "stdin": "fed"}
    there = [step(api, broker, first, **given), step(api, broker, second)]
    solo.host("printf given >in")
    here = [
        solo.sh(first, "-i", "in=in", "--stdin", feed=b"fed", channel="here", code=3),
        solo.sh(second, channel="here"),
    ]
    for field in "artifact", "changes", "skipped", "stdout", "exit_code", "advanced":
        assert [run[field] for run in there] == [run[field] for run in here]
    assert (there[0]["worker"]["node"], here[0]["worker"]) == ("here", None)
    assert "as reported by the pod runs/outseal-" in solo.text("show", "c")
    solo.call("verify", "c")
    assert solo.json("replay", "c")["same"]


def test_home_goes_to_the_worker_and_back(api, serve, solo):
    solo.env["TOKEN"] = "a-canary-value"
    broker = serve(*api.flags, "--secret=TOKEN")
    solo.sh("echo here >~/f")
    run = step(api, broker, "echo there >>~/f; echo $TOKEN >~/.netrc")
    assert (run["status"], run["skipped"][0]["path"]) == ("exited", "/home/sandbox/.netrc")
    hidden = step(api, broker, "test ! -e /home/sandbox", home=False)
    filler = "cp ~/f f; head -c 9000000 /dev/zero >~/f"
    full = step(api, broker, filler, limits={"outbox_size": "1M"})
    assert (hidden["exit_code"], full["status"]) == (0, "outbox_limit")
    assert "home stays as it was" in full["error"] and not solo.stores("canary")
    assert solo.sh("cat f ~/f")["stdout"] == "here\nthere\n" * 2
    solo.call("verify", "c")


def test_root_goes_to_the_worker_and_back(api, serve, solo):
    images.load(solo, images.Image([*images.busybox(), images.file("opt/old")]))
    writing = serve(*api.flags, "--writable-root")
    first = step(api, writing, "id -u >/opt/new; rm /opt/old", image="tool:1")
    second = step(api, serve(*api.flags), "ls /opt; cat /opt/new; ! touch /opt/more")
    assert (first["exit_code"], second["stdout"], second["root"]) == (0, "new\n0\n", first["root"])
    assert solo.sh("ls /opt")["stdout"] == "new\n"
    solo.call("verify", "c")


def test_a_worker_keeps_the_folders_that_an_image_names(api, serve, solo):
    members = [*images.busybox(), images.file("go/old"), images.file("root/.m2/f")]
    images.load(solo, images.Image(members, config={"Env": ["GOPATH=/go"]}))
    script = "rm old ~/.m2/f; touch new"
    run = step(api, serve(*api.flags), script, image="tool:1", cwd="/go")
    assert (run["exit_code"], run["skipped"]) == (0, [])
    assert solo.sh("ls /go; ls ~/.m2", "--image=tool:1")["stdout"] == "new\n"


def test_an_image_a_secret_a_mount_and_a_gateway_are_as_here(network, api, serve, solo):
    images.load(solo, images.Image(images.busybox()))
    solo.host("mkdir data; echo mounted >data/f")
    solo.env |= {"TOKEN": "a-canary-value", "LOGIN": "another-canary"}
    site = network.local_site({"/": b"served\n"})
    credential = {"header": "X-Key", "env": "LOGIN"}
    grants = {"gateways": [{"url": site.url, "credential": credential}], "secrets": ["TOKEN"]}
    solo.set_policy({"grants": grants | {"mounts": [f"{solo.home}/data/"]}})
    flags = ["--secret=TOKEN", f"--mount={solo.home}/data", f"--gateway=g={site.url}"]
    script = f"""
echo "$TOKEN" | tee leak; cat {solo.home}/data/f; wget -qO- -Y off $OUTSEAL_GATEWAY_G/
test ! -e /usr/share; ! wget -qO- http://127.0.0.1:1/"""
    run = step(api, serve(*api.flags, *flags), script, image="tool:1")
    assert run["error"].endswith("exit 0") and run["stdout"].endswith("\nmounted\nserved\n")
    assert run["skipped"] == [{"path": "leak", "reason": "secret"}]
    assert site.requests[0].headers["X-Key"] == "another-canary"
    assert [line["allowed"] for line in solo.connections()] == [True, False]
    assert run["network"]["complete"] and not solo.stores("canary")
    assert not any(b"canary" in request.body for request in api.site.requests)


def test_the_worker_adds_a_secret_and_keeps_a_host_read_only(
    network: IsolatedNetwork, box: Box, certificates: Path
) -> None:
    def run_source(source: str) -> dict:
        with contextlib.closing(Server(box, *api.flags, *decrypted_runs.FLAGS)) as broker:
            run_id = broker.submit(f"python3 -c {shlex.quote(source)}")
            worker = api.start_worker(SSL_CERT_FILE=str(network.ca))
            run = broker.finish(run_id)
            assert worker.wait(30) == 0
        return run

    with contextlib.closing(FakeKubeApi(box, certificates)) as api:
        decrypted_runs.check_run(box, network, run_source)
    assert not box.stores("canary")
    assert not any(b"canary" in request.body for request in api.site.requests)


@pytest.mark.parametrize(
    "path, says", [("absent", "add a volume to the pod template"), ("link", "goes through a link")]
)
def test_a_mount_is_looked_for_in_the_pod(api, serve, solo, path, says):
    solo.host("mkdir data; ln -s data link")
    run = step(api, serve(*api.flags, f"--mount={solo.home}/{path}"), "true")
    assert run["status"] == "failed" and says in run["error"]


def test_much_output_comes_whole_and_in_order(api, broker):
    run = step(api, broker, "seq 2000000; seq 3 >&2", limits={"log_size": "1M"})
    whole = "".join(f"{n + 1}\n" for n in range(2000000)).encode()
    assert (run["logs"]["stdout"]["produced"], run["stderr"]) == (len(whole), "1\n2\n3\n")
    assert sha256(whole)[7:] in str(broker.box.statement())


@pytest.mark.parametrize(
    "script, limits, status, kept",
    [
        ("sleep 30", {"timeout": 0.5}, "timeout", True),
        ("kill -9 $$", {}, "signaled", True),
        ("head -c 9000000 /dev/zero >/tmp/big", {"outbox_size": "1M"}, "outbox_limit", True),
        ("head -c 9000000 /dev/zero >big", {"outbox_size": "1M"}, "outbox_limit", False),
    ],
)
def test_limits_hold(api, broker, script, limits, status, kept):
    run = step(api, broker, f"touch f; {script}", limits=limits)
    assert (run["status"], run["advanced"], len(run["changes"])) == (status, kept, kept)


def test_a_cancel_keeps_the_work_and_a_signal_to_the_worker_does_not(api, broker):
    run_id, worker, seconds = hold(api, broker)
    worker.terminate()
    run = broker.finish(run_id)
    assert (run["status"], run["stdout"], run["advanced"]) == ("failed", "up\n", False)
    assert "evicted or deleted" in run["error"] and not processes_with(seconds)

    run_id, worker, seconds = hold(api, broker)
    run = broker.post(f"/v1/runs/{run_id}/cancel")
    assert (run["status"], run["changes"][0]["path"]) == ("cancelled", "made")
    assert worker.wait(30) == 0 and not processes_with(seconds)


def test_a_worker_ends_the_code_before_the_broker_would_give_up(api, serve):
    broker = serve(*api.flags, "--silence-timeout=6")
    run_id, worker, seconds = hold(api, broker)
    [job] = api.jobs.values()
    assert int(variables_of(job)["OUTSEAL_WORKER_PATIENCE"]) <= 4000
    broker.process.send_signal(signal.SIGSTOP)
    try:
        wait_for(lambda: not processes_with(seconds))
        assert worker.wait(30) == 2 and b"the broker at" in worker.stderr.read()
    finally:
        broker.process.send_signal(signal.SIGCONT)
    assert "silent for 6 s" in broker.finish(run_id)["error"]


def test_a_worker_knows_its_broker_by_its_key(api, serve, certificates):
    both = certificates / "server.pem"
    broker = serve(*api.flags, f"--tls-cert={both}", f"--tls-key={both}")
    broker.ca = certificates / "ca.pem"
    assert step(api, broker, "echo hi")["stdout"] == "hi\n"
    run_id = broker.submit("true")
    other = "sha256//" + "A" * 43 + "="
    worker = api.start_worker(OUTSEAL_WORKER_PIN=other, OUTSEAL_WORKER_PATIENCE="1500")
    assert worker.wait(30) == 2 and b"pinned public key" in worker.stderr.read()
    assert f"/worker/{run_id}" not in broker.log.read_text()
    broker.post(f"/v1/runs/{run_id}/cancel")


def test_a_damaged_parent_fails_the_run_at_once(api, broker, solo):
    solo.sh("echo precious >f")
    solo.sql("DELETE FROM chunks WHERE digest = ?", hashlib.sha256(b"precious\n").digest())
    run_id = broker.submit("true")
    api.start_worker()
    run = broker.finish(run_id)
    assert run["status"] == "failed" and "is damaged" in run["error"]


def test_the_job_is_the_template_with_the_runs_limits(api, broker):
    own = {
        "name": "worker",
        "image": "tool:1",
        "env": [{"name": "OUTSEAL_WORKER_RUN", "value": "mine"}, {"name": "A", "value": "b"}],
        "resources": {
            "requests": {"cpu": "2", "memory": "1Gi", "ephemeral-storage": "1T"},
            "limits": {"cpu": "9", "example.com/device": "1"},
        },
    }
    spec = {"containers": [own], "nodeSelector": {"a": "b"}, "automountServiceAccountToken": True}
    api.template = {"metadata": {"labels": {"team": "x"}}, "spec": spec}
    run_id = broker.submit("true", limits={"cpus": 0.5, "memory": "1G", "outbox_size": "1G"})
    job, token = api.posted.get(timeout=30)
    assert token not in str(job)
    broker.post(f"/v1/runs/{run_id}/cancel")
    template = job["spec"]["template"]
    resources = template["spec"]["containers"][0]["resources"]
    assert resources["requests"] == {"memory": "1Gi"}
    assert int(resources["limits"].pop("ephemeral-storage")) == 3072 * MIB + 2 * 4096 * 10**6
    assert resources["limits"] == {
        "cpu": "1000m",
        "memory": str(1280 * MIB),
        "example.com/device": "1",
    }
    assert (variables_of(job)["OUTSEAL_WORKER_RUN"], variables_of(job)["A"]) == (run_id, "b")
    assert (template["metadata"]["labels"]["team"], job["spec"]["backoffLimit"]) == ("x", 0)
    assert template["spec"]["nodeSelector"] == {"a": "b"}
    assert template["spec"]["automountServiceAccountToken"] is False


def test_an_api_server_that_falters_is_tried_again_and_swept_after(api, broker):
    api.faults = {"POST": [409, 403, None, 503], "DELETE": [500]}
    run_id = broker.submit("echo once")
    api.start_worker()
    assert broker.finish(run_id)["stdout"] == "once\n"
    live = broker.submit("true")
    [name] = [job for job in api.jobs if job.endswith(run_id[4:])]
    wait_for(lambda: name not in api.jobs)
    time.sleep(0.2)
    assert list(api.jobs) == [f"outseal-{live[4:]}"]
    broker.post(f"/v1/runs/{live}/cancel")


def test_an_authority_that_a_windows_shell_saved_is_read(api, serve, solo, certificates):
    pem = (certificates / "ca.pem").read_text().replace("\n", "\r\n")
    (solo.home / "ca.pem").write_bytes(pem.encode("utf-8-sig"))
    broker = serve(*api.flags[:-1], "--kube-ca=ca.pem")
    assert step(api, broker, "true")["status"] == "exited"


def test_a_full_quota_does_not_keep_the_broker_from_starting(api, serve):
    api.faults = {"POST": [403]}
    assert "warning: Kubernetes says: exceeded quota" in serve(*api.flags).log.read_text()


def test_a_finished_run_outlasts_a_break_in_the_line(network, api, broker):
    broken_until = []

    def relay(near):
        with socket.create_connection(("127.0.0.1", urlsplit(broker.url).port)) as far:
            while ready := select.select([near, far], [], [], 30)[0]:
                data = ready[0].recv(65536)
                if b"/result/" in data and not broken_until:
                    broken_until.append(time.monotonic() + 4)
                if not data or time.monotonic() < max(broken_until, default=0):
                    return
                (far if ready[0] is near else near).sendall(data)

    run_id = broker.submit("touch made")
    line = network.listen(relay, "127.0.0.1")
    api.start_worker(OUTSEAL_WORKER_BROKER=f"http://127.0.0.1:{line.port}")
    assert broker.finish(run_id)["changes"][0]["path"] == "made" and broken_until


def test_url_inputs_files_atomic_and_a_repeated_request_are_as_here(network, api, serve, solo):
    site = network.local_site({"/data": b"fetched\n"})
    grants = {"urls": [f"{site.url}/"]}
    solo.set_policy({"grants": grants, "tokens": {"all": {"grants": grants}}})
    broker = serve(*api.flags)
    fields = {"inputs": {"u": f"{site.url}/data"}, "files": {"f": "sent\n"}, "atomic": True}
    run = step(api, broker, "cat /inbox/u f; exit 1", key="once", **fields)
    assert (run["stdout"], run["advanced"]) == ("fetched\nsent\n", False)
    assert (run["network"]["allowed"], run["network"]["complete"]) == (1, True)
    assert broker.submit("cat /inbox/u f; exit 1", key="once", **fields) == run["id"]
    assert api.posted.empty()
    solo.call("verify", run["id"])


def test_the_token_is_read_anew_however_it_is_saved(api, broker):
    api.token = "second"
    assert "does not know the token" in broker.sh("true")["error"]
    api.token_file.write_bytes(b"\xef\xbb\xbfsecond\r\n")
    assert step(api, broker, "true")["status"] == "exited"


@pytest.mark.parametrize(
    "without, flag, says",
    [
        ("--kubernetes", None, "add --kubernetes"),
        ("--advertise", None, "say where pods reach"),
        ("--advertise", "--advertise=a b", "--advertise: "),
        ("--kube-api", None, "this is not a pod"),
        ("--kube-api", "--kube-api=http://127.0.0.1:1", "use https://"),
        ("--kube-token-file", None, "needs --kube-token-file"),
        ("--kube-token-file", "--kube-token-file=absent", "the token for Kubernetes"),
        ("--kube-token-file", "--kube-token-file=/etc/passwd", "must hold one word"),
        ("--kube-ca", None, "private authority"),
        ("--kube-ca", "--kube-ca=/etc/passwd", "not in PEM form"),
        ("--kube-ca", "--kube-ca=/etc/ssl/certs/ca-certificates.crt", "give the authority"),
        ("--namespace", "--namespace=../x", "not a name in Kubernetes"),
        ("--listen", "--listen=unix:s", "pods cannot reach a unix socket"),
        (None, "--pod-template=A", "not a name in Kubernetes"),
        (None, "--engine=docker", "a pod's engine is bubblewrap"),
        (None, "--silence-timeout=1", "choose from 3 s"),
        (None, "--mount=data", "as the pod has it"),
        (None, "--mount=/proc/1", "has its own /proc"),
    ],
)
def test_settings_under_which_nothing_could_run_are_refused(api, solo, without, flag, says):
    flags = [f for f in ["--listen=127.0.0.1:0", *api.flags] if f.partition("=")[0] != without]
    solo.call("key", "show")  # makes the store
    solo.refused("serve", *flags, *filter(None, [flag]), code=2, says=says)


def test_a_template_needs_a_worker_and_a_worker_needs_a_broker(api, solo):
    api.template = {"spec": {"containers": [{"name": "main"}]}}
    solo.call("key", "show")  # makes the store
    solo.refused("serve", "--listen=127.0.0.1:0", *api.flags, code=2, says="no container named")
    solo.refused("worker", code=2, says="not by hand")
