"""Defines the fixtures that start a real Kubernetes cluster and the brokers that use it."""

import contextlib
import fcntl
import json
import os
import shlex
import shutil
import subprocess

import pytest

from harness import LONG, REPO, example, wait_for
from images import run_recipe
from kube import BUILD_IMAGE, CONTROL_PLANE, IMAGE, RUNS, Broker, Cluster
from network_namespace import IsolatedNetwork, network_of

collect_ignore = [] if LONG else ["test_cluster_load.py"]


@pytest.fixture(scope="session")
def lab(base):
    lab = Cluster(base)
    linked = subprocess.check_output(["ldd", base / "outseal"], text=True)
    sanitizers = ["libasan8", "libubsan1"] if "libasan" in linked else []
    (base / "packaging").symlink_to(REPO / "packaging")
    (base / "build").symlink_to(base)
    run_recipe("sh", "-ec", " ".join([BUILD_IMAGE, *sanitizers]), cwd=base)
    with open(base / "outseal.tar") as image, contextlib.ExitStack() as cleanup:
        fcntl.flock(image, fcntl.LOCK_EX)  # so the lab ends with this process, however that ends
        cleanup.callback(lab.lab, "down")
        lab.lab("up", base / "outseal.tar", IMAGE)
        with network_of(lab.pid("lab")):
            lab.broker = Broker(lab)
        yield lab


@pytest.fixture
def cluster(lab):
    """Puts the test in the cluster's network, which leads nowhere else."""
    with network_of(lab.pid("lab")):
        yield lab
        assert lab.jobs() == []


@pytest.fixture
def broker(cluster):
    return cluster.broker


@pytest.fixture
def caller(broker, solo):
    """Returns a Box that has no store, and has the broker's address, token and public key."""
    (solo.home / "key.pem").write_text(broker.key)
    solo.env |= {
        "OUTSEAL_URL": broker.url,
        "OUTSEAL_TOKEN": broker.token,
        "OUTSEAL_KEY": "key.pem",
        "CURL_CA_BUNDLE": str(broker.ca),
    }
    return solo


@pytest.fixture
def canary(cluster, certificates):
    """Starts a web server on the cluster's network, which the broker's callers may be granted."""
    with contextlib.ExitStack() as cleanup:
        site = IsolatedNetwork(certificates, cleanup).site(
            {"/": b"reached"}, CONTROL_PLANE, 0, tls=False
        )
        site.url = f"http://{CONTROL_PLANE}:{site.port}"
        grants = {"gateways": [site.url], "hosts": ["files.test", f"{CONTROL_PLANE}:{site.port}"]}
        policy = {"grants": grants, "tokens": {"all": {"grants": grants}}}
        write = 'echo "$0" >$OUTSEAL_STORE/policy.json'
        cluster.broker.inside("sh", "-c", write, json.dumps(policy))
        yield site


@pytest.fixture
def outside(cluster, serve, solo):
    """Starts a broker outside the cluster, with the manual's command.

    `change` edits a copy of the pod template.
    """
    for name, source in {"tls.crt": "tls.crt", "tls.key": "tls.key", "ca.crt": "tls.crt"}.items():
        shutil.copy(cluster.folder / source, solo.home / name)

    def start(*flags, change=None, namespace="outseal-runs", token=None):
        template = cluster.get(RUNS, "podtemplate", "worker")
        template["metadata"] = {"name": f"t{os.urandom(4).hex()}", "namespace": namespace}
        if change:
            change(template["template"]["spec"])
            cluster.kubectl("create", "--filename=-", feed=template)
            flags = [*flags, f"--pod-template={template['metadata']['name']}"]
        admin = json.loads(cluster.kubectl("config", "view", "--raw", "--output=json"))
        (solo.home / "token").write_text(token or admin["users"][0]["user"]["token"])
        places = {
            "0.0.0.0:8443": f"{CONTROL_PLANE}:0",
            "broker.example.org": CONTROL_PLANE,
            "cluster.example.org:6443": CONTROL_PLANE,
            "outseal-runs": namespace,
        }
        command = example("docs/how-to/run-in-a-cluster.md", "--kube-api", places)
        words = shlex.split(command.replace("\\\n", ""))
        assert words[:3] == ["outseal", "serve", "--listen"]  # `serve` supplies these words.
        broker = serve(*words[4:], *flags, listen=words[3])
        broker.ca = cluster.folder / "tls.crt"
        return broker

    yield start
    wait_for(lambda: not cluster.jobs())
