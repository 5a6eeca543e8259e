"""Drives a real cluster of two nodes, and the broker that the shipped manifests put in it."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from harness import (
    CLIENTS,
    LONG,
    REPO,
    SYSTEM_PATH,
    example,
    need,
    need_root,
    need_tools,
    processes_with,
    snippets,
    wait_for,
)
from http_server import Client

LAB = Path(__file__).with_name("lab")
KUBE_BIN = CLIENTS / "kubernetes/bin"
NEWER_BIN = CLIENTS / "containerd/bin"
SHIPPED = REPO / "packaging/kubernetes"
RUNS = "--namespace=outseal-runs"
CONTROL_PLANE = "10.77.0.1"

# The first command builds the image, and the second copies it to the registry, under this name.
BUILD_IMAGE, PUSH_IMAGE = example("docs/how-to/run-in-a-cluster.md", "build-image").splitlines()
IMAGE = PUSH_IMAGE.rpartition("docker://")[2]

VOLUME = """
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  capacity: {storage: 20Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /var/lib/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node1]}]
"""


class Cluster:
    def __init__(self, folder):
        need_root()
        need_tools("containerd", "runc", "ctr", "tini", "jq", "busybox")
        need((KUBE_BIN / "kubelet").exists(), "Kubernetes, which scripts/test --cluster installs")
        need(Path("/sys/fs/cgroup/memory").exists(), "cgroup v1, which the lab is built on")
        need(not LONG or (NEWER_BIN / "containerd").exists(), "containerd 2, from --long")
        self.folder = folder / "lab"
        programs = f"{NEWER_BIN}:{KUBE_BIN}" if LONG else str(KUBE_BIN)
        self.env = {
            "PATH": f"{folder}:{programs}:{SYSTEM_PATH}",
            "LAB": str(self.folder),
            "KUBE_BIN": programs,
            "KUBECONFIG": str(self.folder / "admin.conf"),
            "HOME": str(folder),
        }
        version = re.search(r" v?(\d+)\.", self.call("containerd", "--version"))
        self.manifests = "base" if int(version[1]) >= 2 else "privileged"

    def call(self, *argv, feed=None):
        feed = json.dumps(feed).encode() if isinstance(feed, dict) else feed or b""
        done = subprocess.run(argv, env=self.env, input=feed, capture_output=True, timeout=300)
        assert done.returncode == 0, (argv, done.stdout[-3000:], done.stderr[-3000:])
        return done.stdout.decode()

    def lab(self, *words):
        return self.call(LAB, *words)

    def kubectl(self, *words, **options):
        return self.call("kubectl", *words, **options)

    def get(self, *words):
        return json.loads(self.kubectl("get", "--output=json", *words))

    def pid(self, name):
        return (self.folder / f"{name}.pid").read_text().strip()

    def pods_of(self, run_id):
        return self.get(RUNS, "pods", f"--selector=outseal/run={run_id}")["items"]

    def jobs(self):
        return self.kubectl(RUNS, "get", "jobs", "--output=name").split()

    @contextlib.contextmanager
    def only(self, node):
        other = "node1" if node == "node2" else "node2"
        self.kubectl("cordon", other)
        try:
            yield
        finally:
            self.kubectl("uncordon", other)

    def processes(self, word, variable):
        """Returns the ids of the cluster's processes that have this argument and this variable."""
        own = (self.folder / "cgroups").read_text().split()[0].rpartition("/")[2]
        found = []
        for path in processes_with(word):
            with contextlib.suppress(OSError):
                if (
                    own in (path / "cgroup").read_text()
                    and variable in (path / "environ").read_text()
                ):
                    found.append(int(path.name))
        return found

    def signal_worker(self, run_id, number):
        [pid] = self.processes("worker", f"OUTSEAL_WORKER_RUN={run_id}")
        os.kill(pid, number)

    def install(self):
        """Installs the broker on node1 as the manual says, and returns the broker's certificate."""
        (self.folder / "node1/lib/disk").mkdir()
        self.kubectl("apply", "--filename=-", feed=VOLUME.encode())
        folder = shutil.copytree(SHIPPED, self.folder / "manifests")
        [settings] = snippets("docs/how-to/run-in-a-cluster.md", "yaml")
        (folder / "kustomization.yaml").write_text(settings.replace("base", self.manifests, 1))
        # No proxy leads to its Service here, so callers use whichever address its pod has.
        names = ",".join(f"IP:10.244.1.{n}" for n in range(2, 255))
        callers = {"DNS:broker.outseal.svc": names}
        commands = example("docs/how-to/run-in-a-cluster.md", "kubectl apply", callers)
        said = self.call("bash", "-ec", f"cd {folder}; trap 'kill $(jobs -p)' EXIT\n{commands}")
        assert "Linux " in said.splitlines()[-1], said
        return folder / "tls.crt"


class Broker(Client):
    def __init__(self, cluster):
        super().__init__(None, ca=cluster.install())
        self.cluster = cluster
        self.find()
        self.token = self.outseal("token", "create", "all").strip()
        self.key = self.outseal("key", "show")

    def inside(self, *argv):
        """Runs a command in the broker's pod, without stdin, whose end containerd 1.6 can lose."""
        return self.cluster.kubectl("--namespace=outseal", "exec", "broker-0", "--", *argv)

    def outseal(self, *args):
        return self.inside("outseal", *args)

    def answers(self):
        selector = "--selector=kubernetes.io/service-name=broker"
        for found in self.cluster.get("-n", "outseal", "endpointslices", selector)["items"]:
            for endpoint in found["endpoints"] or []:
                self.url = f"https://{endpoint['addresses'][0]}:{found['ports'][0]['port']}"
                with contextlib.suppress(OSError):
                    return endpoint["conditions"]["ready"] and self.get("/healthz")
        return False

    def find(self):
        wait_for(self.answers, 120)

    @property
    def pid(self):
        [pid] = self.cluster.processes("--advertise=" + self.url[8:-5], "POD_IP=")
        return pid

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def received(self):
        lines = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if "eth0:" in line)
