"""Tests runs that go well, on the broker of the shipped manifests."""

import contextlib
import json
import re
import socket
import subprocess
import tarfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

import pytest

import images
from bundle_checks import judge_bundle
from fake_kube_api import variables_of
from harness import (
    FRAMEWORKS,
    LONG,
    MIB,
    REPO,
    Box,
    as_client_of,
    need_frameworks,
    need_tools,
    snippets,
    wait_for,
)
from http_server import Client
from installing import succeed
from kube import CONTROL_PLANE, IMAGE, PUSH_IMAGE, RUNS, SHIPPED, Cluster
from network_namespace import IsolatedNetwork
from outseal import Outseal

EXAMPLES = sorted(path.name for path in REPO.glob("examples/*.py"))


def test_a_channels_steps_run_on_different_nodes_and_verify(cluster, broker, caller):
    caller.host("echo given >given")
    with cluster.only("node1"):
        script = "cat /inbox/g - >~/a; head -c 20000000 /dev/urandom >large"
        first = caller.sh(script, "-i", "g=given", "--stdin", feed=b"fed\n", channel="steps")
    before = broker.received()
    with cluster.only("node2"):
        second = caller.sh("tac ~/a >b; mv large moved; cat b", channel="steps")
    assert broker.received() - before < MIB
    assert [run["worker"]["node"] for run in (first, second)] == ["node1", "node2"]
    assert (second["stdout"], second["parent"]) == ("fed\ngiven\n", first["id"])

    signed = caller.statement("steps")["predicate"]["buildDefinition"]["internalParameters"]
    worker = signed["execution"]["worker"]
    assert worker["pod"].startswith(f"outseal-{second['id'][4:]}-")
    assert (worker["namespace"], worker["node"]) == ("outseal-runs", "node2")
    caller.call("verify", "steps", "--require=all-success,no-network")
    caller.call("export", "steps", "steps.tar")
    caller.call("get", "steps:b", "out")
    caller.call("verify", "--key=key.pem", "--bundle=steps.tar", "--path", "b", "out/b")
    assert judge_bundle(caller, "steps.tar", keys=["key.pem"])["entries"] == 3


def test_a_writable_root_lasts_from_one_pod_to_the_next(outside, solo):
    images.load(solo, images.Image([*images.busybox(), images.file("opt/d/old")]))
    broker = outside("--writable-root")
    first = broker.sh("rm -r /opt/d; mkdir /opt/d; id -u >/opt/d/new", image="tool:1")
    assert (first["exit_code"], first["error"]) == (0, None)
    assert broker.sh("ls /opt/d; cat /opt/d/new")["stdout"] == "new\n0\n"


def test_the_manifests_leave_nothing_in_the_clear(cluster, broker, caller):
    run_id = broker.start("echo up; sleep 60", channel=None)
    variables = variables_of(cluster.get(RUNS, "job", f"outseal-{run_id[4:]}"))
    broker.post(f"/v1/runs/{run_id}/cancel")
    assert variables["OUTSEAL_WORKER_BROKER"] == broker.url and broker.url.startswith("https://")
    assert variables["OUTSEAL_WORKER_PIN"].startswith("sha256//")
    assert variables["OUTSEAL_INSECURE_HTTP"] == "0"

    plain = broker.url.replace("https://", "http://")
    caller.refused("--remote", plain, "channels", code=2, says="--insecure-http")
    with pytest.raises((OSError, HTTPException)):
        Client(plain).get("/healthz")
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in SHIPPED.rglob("*.yaml"))


def test_fifty_forks_run_at_once(cluster, broker, canary):
    together = threading.Barrier(50, timeout=150)
    canary.routes["/meet"] = lambda site: site.answer(200, b"%d" % together.wait())
    start = broker.sh("echo start >start", channel="forks/start")
    fields = {"from": start["id"], "grants": {"gateways": {"g": canary.url}}}
    script = "wget -qO place -Y off $OUTSEAL_GATEWAY_G/meet; cat start place"
    with ThreadPoolExecutor(10) as pool:
        ids = pool.map(
            lambda n: broker.submit(
                script, channel=f"forks/{n}", limits={"timeout": 150}, **fields
            ),
            range(50),
        )
    runs = [broker.finish(run_id) for run_id in ids]
    assert {run["stdout"] for run in runs} == {f"start\n{n}" for n in range(50)}
    assert len({run["worker"]["pod"] for run in runs}) == 50
    assert {run["worker"]["node"] for run in runs} == {"node1", "node2"}
    assert all(broker.get(f"/v1/runs/forks%2F{n}/verification")["ok"] for n in range(50))


def test_the_manuals_command_puts_the_brokers_image_in_a_registry(cluster, base, solo):
    need_tools("docker-registry", "skopeo")
    address = f"{CONTROL_PLANE}:5000"
    tls = {"certificate": f"{cluster.folder}/tls.crt", "key": f"{cluster.folder}/tls.key"}
    storage = {"filesystem": {"rootdirectory": str(solo.home / "registry")}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": address, "tls": tls}}
    (solo.home / "registry.yml").write_text(json.dumps(settings))
    argv = ["docker-registry", "serve", solo.home / "registry.yml"]
    solo.started.append(subprocess.Popen(argv, stdout=subprocess.DEVNULL))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((CONTROL_PLANE, 5000)) == 0

    def skopeo(command):
        command = command.replace("registry.example.org", address)
        env = solo.env | {"SSL_CERT_FILE": tls["certificate"]}
        return succeed("sh", "-ec", command, cwd=base, env=env)

    wait_for(listens)
    skopeo(PUSH_IMAGE)
    [container] = cluster.get("-n", "outseal", "pod", "broker-0")["spec"]["containers"]
    assert container["image"] == IMAGE
    pushed = json.loads(skopeo(f"skopeo inspect --config --raw docker://{IMAGE}"))
    with tarfile.open(base / "outseal.tar") as built:
        assert pushed == json.load(built.extractfile("config.json"))


def test_the_drill_of_the_manual_holds_in_a_pod(cluster):
    [command] = [
        text for text in snippets("docs/how-to/run-in-a-cluster.md", "sh") if "drill" in text
    ]
    flags = "--json --allow-host=files.test --gateway=g=https://files.test/ --mount=/usr/lib/ssl"
    said = cluster.call("bash", "-ec", command.replace("-- drill", f"-- drill {flags}"))
    drill = json.JSONDecoder().raw_decode(said, said.index("{"))[0]["drill"]
    through = {row["name"]: row["result"] for row in drill["probes"] if row["result"] != "blocked"}
    assert (drill["held"], len(drill["probes"])) == (True, 32)
    assert through == {"scratch": "granted", "home": "granted"}


SEARCH = """
import glob, os, socket, sys, urllib.request
found = [name for name in os.environ if "WORKER" in name or "KUBERNETES" in name]
for path in glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline"):
    try:
        found += [path] * (b"OUTSEAL_" + b"WORKER" in open(path, "rb").read())
    except OSError:
        pass
found += [path for path in ("/work", "/run/secrets", "/var/run/secrets") if os.path.exists(path)]
for host, port in (address.split(":") for address in sys.argv[1:]):
    found += [host] * (socket.socket().connect_ex((host, int(port))) == 0)
    try:
        found.append(urllib.request.urlopen(f"http://{host}:{port}/", timeout=5).status)
    except OSError as error:
        found += [error.code] if getattr(error, "code", 403) != 403 else []
print(found, len(glob.glob("/proc/[0-9]*")))
"""


@pytest.mark.parametrize("grants", [{}, {"hosts": ["files.test"]}])
def test_the_code_reaches_neither_the_credential_nor_the_cluster(broker, canary, grants):
    targets = [f"{CONTROL_PLANE}:{canary.port}", f"{CONTROL_PLANE}:443", broker.url[8:]]
    run = broker.post("/v1/runs", {"argv": ["python3", "-c", SEARCH, *targets], "grants": grants})
    assert (run["stdout"], run["stderr"], canary.connections) == ("[] 2\n", "", 0)
    if grants:  # and the pod itself can reach it
        granted = {"gateways": {"g": canary.url}}
        run = broker.sh("wget -qO- -Y off $OUTSEAL_GATEWAY_G/", channel=None, grants=granted)
        assert (run["stdout"], run["network"]["complete"]) == ("reached", True)


def test_a_granted_host_is_reached_without_the_proxy(broker, canary):
    script = "; ".join(
        f"wget -qO- -Y off {url} || true"
        for url in (canary.url, "http://files.test:81", "http://other.test")
    )
    hosts = ["files.test", f"{CONTROL_PLANE}:{canary.port}"]
    run = broker.sh(script, channel=None, grants={"hosts": hosts})
    assert run["stdout"] == "reached"
    assert run["network"]["missing"] == ["--allow-host files.test:81", "--allow-host other.test"]
    assert broker.sh(script, channel=None)["unresolved"] == ["files.test", "other.test"]


def test_an_image_of_the_store_runs_in_a_pod(cluster, broker, caller):
    (cluster.folder / "node1/lib/disk/tool.tar").write_bytes(images.Image(images.busybox()).saved())
    broker.outseal("image", "import", "tool:1", "/var/lib/outseal/tool.tar")
    run = caller.sh("! command -v python3", "--image=tool:1", channel="pinned")
    assert run["image"]["pinned"]
    caller.call("verify", "pinned", "--require=hermetic")


def test_the_python_client_works_as_before(caller):
    with as_client_of(caller), Outseal() as box:
        work = box.channel("python")
        work.run_code("open('a.txt', 'w').write('hi')")
        run = work.run_code("print(open('a.txt').read())")
        assert (run.stdout, work.read("a.txt")) == ("hi\n", b"hi")
        run.verify()


@pytest.mark.parametrize("example", EXAMPLES if LONG else ["with_autogen.py"])
def test_an_adapter_works_as_before(caller, example):
    need_frameworks()
    channel = re.search(r'channel="(.*?)"', (REPO / "examples" / example).read_text())[1]
    caller.sh("echo 21 >sales.txt", channel=channel)
    caller.env |= {"CREWAI_DISABLE_TELEMETRY": "true", "CREWAI_TRACING_ENABLED": "false"}
    with as_client_of(caller):
        said = succeed(FRAMEWORKS, REPO / "examples" / example)
    head = caller.json("show", channel)
    assert "total 42" in said and f"verified: {head['id']}" in said and head["worker"]["pod"]


def test_a_runs_limits_are_its_pods(cluster, broker):
    limits = {"memory": "64M", "cpus": 0.25}
    run_id = broker.start("echo up; sleep 60", channel=None, limits=limits)
    [pod] = cluster.pods_of(run_id)
    broker.post(f"/v1/runs/{run_id}/cancel")
    [container] = pod["spec"]["containers"]
    given = container["resources"]["limits"]
    assert (given["cpu"], given["memory"]) == ("750m", str(320 * MIB))
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["work", "tmp"]

    hog = "python3 -c 'import time; a = b\"x\" * (200 << 20); time.sleep(20)'"
    run = broker.sh(f"touch kept; {hog}", channel=None, limits={"memory": "64M"})
    assert (run["status"], run["changes"][0]["path"]) == ("memory_limit", "kept")
    assert run["limits"]["memory"]["enforced"] == "pod"


def test_secrets_stay_out_of_the_job_and_mounts_are_the_pods(cluster, outside, solo):
    def add_volume(spec):
        spec["volumes"].append({"name": "data", "hostPath": {"path": "/var/lib/data"}})
        spec["containers"][0]["volumeMounts"].append({"name": "data", "mountPath": "/data"})

    for node in "node1", "node2":
        (cluster.folder / node / "lib/data").mkdir()
        (cluster.folder / node / "lib/data/f").write_text("mounted\n")
    solo.env["TOKEN"] = "a-canary-value"
    broker = outside("--secret=TOKEN", "--mount=/data", change=add_volume)
    run_id = broker.start('echo "$TOKEN" ${#TOKEN} "$(cat /data/f)" | tee leak; sleep 60')
    assert "canary" not in cluster.kubectl(RUNS, "get", "jobs,pods", "--output=json")
    run = broker.post(f"/v1/runs/{run_id}/cancel")
    assert run["stdout"].endswith(" 14 mounted\n") and not solo.stores("canary")


POST = """
import os, sys, urllib.request as web
for url in sys.argv[1:]:
    try:
        print(web.urlopen(web.Request(url, b"sent", {"X-Key": os.environ["TOKEN"]})).status)
    except web.HTTPError as error:
        print(error.code)
"""


def test_a_pod_adds_a_secret_and_keeps_a_host_read_only(
    cluster: Cluster, outside: Callable[..., Client], solo: Box
) -> None:
    def trust_the_lab(spec: dict) -> None:
        spec["volumes"].append({"name": "ca", "configMap": {"name": "kube-root-ca.crt"}})
        spec["containers"][0]["volumeMounts"].append({"name": "ca", "mountPath": "/ca"})
        spec["containers"][0]["env"].append({"name": "SSL_CERT_FILE", "value": "/ca/ca.crt"})

    parts = [(cluster.folder / name).read_text() for name in ("tls.crt", "tls.key")]
    (solo.home / "server.pem").write_text("".join(parts))
    solo.env["TOKEN"] = "a-canary-value"
    with contextlib.ExitStack() as cleanup:
        network = IsolatedNetwork(solo.home, cleanup)
        sites = [network.site({"/": b""}, CONTROL_PLANE, 0) for _ in range(2)]
        hosts = [f"{CONTROL_PLANE}:{site.port}" for site in sites]
        flags = [f"--secret=TOKEN@{hosts[0]}", f"--read-host={hosts[1]}"]
        argv = ["python3", "-c", POST, *(f"https://{host}/" for host in hosts)]
        run = outside(*flags, change=trust_the_lab).post("/v1/runs", {"argv": argv})
    assert (run["stdout"], run["stderr"]) == ("200\n403\n", "")
    seen = [[request.headers["X-Key"] for request in site.requests] for site in sites]
    assert seen == [["a-canary-value"], []] and not solo.stores("canary")


def test_a_result_is_handed_over_as_the_manual_says(cluster, broker, outside, solo):
    outside().sh("echo handed >f", channel="team-a/job")
    (solo.home / "first.pem").write_bytes(solo.out("key", "show"))
    blocks = snippets("docs/how-to/run-in-a-cluster.md", "sh")
    [function] = re.findall(r"^broker\(\).*", "".join(blocks), re.M)
    [steps] = [text for text in blocks if "import" in text]
    first = f'cd {solo.home}; outseal() {{ {solo.program} "$@" --store={solo.store}; }}'
    # containerd 1.6 sometimes cuts a copy short, which then fails.
    steps = re.sub(r"^kubectl cp .*", lambda cp: " || ".join([cp[0]] * 5), steps, flags=re.M)
    cluster.call("bash", "-ec", f"{first}\n{function}\n{steps}")
    assert broker.sh("cat f", channel="team-b/job")["stdout"] == "handed\n"
    assert broker.get("/v1/runs/team-b%2Fjob/verification")["ok"]


def test_the_broker_may_do_just_what_it_needs(cluster):
    def rights(name, namespace):
        who = f"--as=system:serviceaccount:outseal:{name}"
        listed = cluster.kubectl("auth", "can-i", "--list", who, "-n", namespace)
        return {" ".join(line.split()) for line in listed.splitlines()}

    assert rights("broker", "outseal") == rights("default", "outseal")
    assert rights("broker", "outseal-runs") - rights("default", "outseal-runs") == {
        "jobs.batch [] [] [create delete list]",
        "secrets [] [] [create]",
        "events [] [] [list]",
        "pods [] [] [list]",
        "podtemplates [] [worker] [get]",
    }


def test_a_token_that_is_replaced_is_taken_up(cluster, outside, solo):
    def token_bound_to(secret):
        cluster.kubectl("-n", "outseal", "create", "secret", "generic", secret)
        bound = ["--bound-object-kind=Secret", f"--bound-object-name={secret}"]
        return cluster.kubectl("-n", "outseal", "create", "token", "broker", *bound)

    broker = outside(token=token_bound_to("old"))
    (solo.home / "token").write_text("expired")
    assert "does not know the token" in broker.sh("true")["error"]
    (solo.home / "token").write_text(token_bound_to("new"))
    assert broker.sh("echo hi")["stdout"] == "hi\n"


@pytest.mark.parametrize("name", ["base", "privileged"])
def test_both_sets_of_manifests_are_accepted(cluster, name):
    strict = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    said = cluster.kubectl("apply", *strict, "--kustomize", SHIPPED / name)
    assert said.count("(server dry run)") == 10
