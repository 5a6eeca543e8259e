"""Starts private Docker and Podman daemons for the tests.

Each daemon has no network, keeps its files in one folder, and makes cgroups only beneath the tests'
own cgroup.
"""

import contextlib
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from harness import SYSTEM_PATH, need_root, need_tools, processes_with, wait_for


def own_hierarchies():
    """Maps each mounted cgroup hierarchy to the tests' own cgroup in it."""
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, name, path = line.split(":", 2)
        top = Path("/sys/fs/cgroup") / (name.removeprefix("name=") or "unified")
        if top.is_dir():
            found[top] = top / path[1:]
    if Path("/sys/fs/cgroup/memory") not in found:
        pytest.skip("under cgroup v2 a daemon cannot be kept beneath the tests' own cgroup")
    return found


class UnixConnection(http.client.HTTPConnection):
    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(120)
        self.sock.connect(self.host)


class Daemon:
    def __init__(self, folder, argv, env):
        self.folder, self.argv, self.env = folder, argv, env
        self.socket = folder / "api.sock"
        self.address = f"unix://{self.socket}"

    def start(self):
        with open(self.folder / "log", "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(self.argv, env=self.env, cwd=self.folder, **streams)
        wait_for(self.answers, 60)
        self.socket.chmod(0o666)

    def answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
        with contextlib.suppress(OSError):
            return self.call("GET", "/_ping")

    def call(self, method, path, body=None):
        with contextlib.closing(UnixConnection(str(self.socket))) as connection:
            headers = {"Host": "docker", "Content-Type": "application/x-tar"}
            connection.request(method, f"/v1.41{path}", body, headers)
            response = connection.getresponse()
            data = response.read()
        assert response.status < 300, data
        return data

    def json(self, path):
        return json.loads(self.call("GET", path))

    def load(self, image, name):
        assert b"error" not in self.call("POST", "/images/load?quiet=1", image.saved(name))

    def containers(self):
        return self.json("/containers/json?all=1")

    def leftovers(self):
        return self.containers() + (self.json("/volumes")["Volumes"] or [])

    def stop(self):
        with contextlib.suppress(OSError, AssertionError):
            for container in self.containers():
                self.call("DELETE", f"/containers/{container['Id']}?force=1")
        self.process.terminate()
        self.process.wait(60)


@contextlib.contextmanager
def running(base, cgroup, describe):
    need_root()
    hierarchies = own_hierarchies()
    folder = Path(tempfile.mkdtemp(dir=base))
    folder.chmod(0o755)
    script, argv, env = describe(folder, hierarchies)
    apart = ["unshare", "--net", "--mount", "--cgroup"][: 4 if cgroup == "libpod_parent" else 3]
    script = f'mount -t tmpfs none /run\n{script}\nexec "$@"'
    env |= {"PATH": SYSTEM_PATH, "HOME": str(folder)}
    daemon = Daemon(folder, [*apart, "sh", "-ec", script, "sh", *argv], env)
    try:
        daemon.start()
        yield daemon
    finally:
        daemon.stop()
        # A start that was given up half way can leave its shim behind.
        for shim in processes_with(f"{folder}/x/containerd/containerd.sock"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(shim.name), signal.SIGKILL)
        # Podman tidies up after a container in a process of its own, which writes to the folder.
        wait_for(lambda: not processes_with(f"{folder}/data"))
        for own in hierarchies.values():
            for top, _, _ in os.walk(own / cgroup, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(top)
        subprocess.run(["rm", "-rf", "--one-file-system", folder], check=True)


def docker(base):
    """Starts dockerd with the runtime `runsc`, and the faulty `sealed` and `overlaid`."""
    need_tools("dockerd", "runc", "runsc")
    cgroup = f"outseal-docker-{uuid.uuid4().hex[:8]}"  # a relative parent is beneath our own

    def describe(folder, _):
        runsc = shutil.which("runsc", path=SYSTEM_PATH)
        runtimes = {
            "runsc": {"path": runsc, "runtimeArgs": ["--network=none", "--host-uds=open"]},
            "sealed": {"path": runsc, "runtimeArgs": ["--network=none"]},
        }
        runtimes["overlaid"] = {
            "path": runsc,
            "runtimeArgs": [*runtimes["runsc"]["runtimeArgs"], "--overlay"],
        }
        settings = {"deprecated-key-path": f"{folder}/key.json", "runtimes": runtimes}
        (folder / "daemon.json").write_text(json.dumps(settings))
        words = f"""dockerd --config-file {folder}/daemon.json -H unix://{folder}/api.sock
            --pidfile {folder}/pid --data-root {folder}/data --exec-root {folder}/x
            --cgroup-parent {cgroup} --exec-opt native.cgroupdriver=cgroupfs
            --iptables=false --bridge=none --ip-forward=false --ip-masq=false"""
        return "mount -t tmpfs none /opt", words.split(), {}

    return running(base, cgroup, describe)


def podman(base):
    """Starts Podman, which makes cgroups at the root and so is shown ours as the root."""
    need_tools("podman", "runc")

    def describe(folder, hierarchies):
        script = [f"mount --bind {own} {top}" for top, own in hierarchies.items() if own != top]
        script += ["mount -t tmpfs none /var/lib", "mount -t tmpfs none /dev/shm"]
        words = f"""podman --root {folder}/data --runroot {folder}/x --tmpdir {folder}/tmp
            --network-config-dir {folder}/net --runtime runc --cgroup-manager cgroupfs
            --events-backend file system service --time 0 unix://{folder}/api.sock"""
        return "\n".join(script), words.split(), {}

    return running(base, "libpod_parent", describe)
