"""Starts a private Docker daemon, with an image of this host's Python.

The daemon has no network, keeps its files in the scratch folder, and makes cgroups only beneath the
benchmark's own cgroup.
"""

import contextlib
import functools
import json
import os
import re
import secrets
import subprocess
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.context import Context
from bench.hardware import cgroup_version
from bench.timing import Failure, output, why_missing
from bench.trees import host_python, standard_library

IMAGE = "outseal-bench:1"
MAX_SOCKET_PATH = 104  # containerd's own limit


@functools.cache
def start(context: Context) -> str | None:
    """Starts the daemon and sets DOCKER_HOST. Returns None, or the reason why it cannot start."""
    if os.geteuid() != 0:
        return "a private daemon needs root"
    if cgroup_version() == 2:
        return "under cgroup v2 a daemon cannot be kept beneath our own cgroup"
    if missing := why_missing("docker", "dockerd", "runc", "unshare"):
        return missing
    folder = context.new_folder("d")
    if len(os.fsencode(folder / "x/containerd/containerd.sock.ttrpc")) > MAX_SOCKET_PATH:
        return "the path of the scratch folder is too long for a daemon's sockets"
    _start_daemon(folder, context.cleanup)
    output("docker", "import", image_tar(context), IMAGE)
    return None


@contextlib.contextmanager
def idle_container() -> Iterator[str]:
    """Yields the id of a running container that only waits. Call `start` first."""
    run = ["docker", "run", "--detach", "--network=none", "--pull=never", IMAGE]
    container = output(*run, "python3", "-c", "import time; time.sleep(3600)").decode().strip()
    try:
        yield container
    finally:
        output("docker", "rm", "--force", container)


def _start_daemon(folder: Path, cleanup: contextlib.ExitStack) -> None:
    cgroup = f"outseal-bench-{secrets.token_hex(4)}"  # a relative parent is beneath our own
    os.environ["DOCKER_HOST"] = f"unix://{folder}/api.sock"
    (folder / "daemon.json").write_text(json.dumps({"deprecated-key-path": f"{folder}/key.json"}))
    script = 'mount -t tmpfs none /run; mount -t tmpfs none /opt; exec "$@"'
    argv = [
        *("unshare", "--net", "--mount", "sh", "-ec", script, "sh", "dockerd"),
        *(f"--config-file={folder}/daemon.json", f"--host={os.environ['DOCKER_HOST']}"),
        *(f"--pidfile={folder}/pid", f"--data-root={folder}/data", f"--exec-root={folder}/x"),
        *(f"--cgroup-parent={cgroup}", "--exec-opt=native.cgroupdriver=cgroupfs"),
        *("--iptables=false", "--bridge=none", "--ip-forward=false", "--ip-masq=false"),
    ]
    with (folder / "log").open("w") as log:
        daemon = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    cleanup.callback(_remove_cgroups, cgroup)
    cleanup.callback(_stop, daemon)
    deadline = time.monotonic() + 60
    while daemon.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(Failure):
            output("docker", "version")
            return
        time.sleep(0.2)
    raise Failure(f"dockerd did not start: {(folder / 'log').read_text()[-2000:]}")


def _stop(daemon: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(Failure):
        if left := output("docker", "ps", "--all", "--quiet").decode().split():
            output("docker", "rm", "--force", *left)
    daemon.terminate()
    try:
        daemon.wait(60)
    except subprocess.TimeoutExpired:
        daemon.kill()
        daemon.wait()


def _remove_cgroups(cgroup: str) -> None:
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, name, own = line.split(":", 2)
        hierarchy = Path("/sys/fs/cgroup", name.removeprefix("name=") or "unified")
        for path, _, _ in os.walk(hierarchy / own[1:] / cgroup, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(path)


@functools.cache
def image_tar(context: Context) -> Path:
    """Builds the image. It keeps the mtimes, without which Python ignores compiled modules."""
    path = context.new_folder("image") / "root.tar"
    library = standard_library()
    programs = [str(host_python()), "/bin/sh", "/usr/bin/timeout", "/usr/bin/true"]
    modules = [str(module) for module in library.glob("lib-dynload/*.so")]
    loaded = re.findall(r"(/\S+) \(0x", output("ldd", *programs, *modules).decode())
    sources = [str(file) for file in library.rglob("*") if file.is_file()]
    with tarfile.open(path, "w", dereference=True) as tar:
        for name in sorted({*programs, *loaded, *sources}):
            tar.add(name)
        for name in "python", "python3":
            link = tarfile.TarInfo(f"usr/bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, str(host_python())
            tar.addfile(link)
    return path
