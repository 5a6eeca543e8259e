"""Lets a test change the host's /etc, /opt, /usr and /var/lib, in a mount namespace of its own."""

import contextlib
import os
import subprocess
from pathlib import Path

from harness import SYSTEM_PATH, need_root, own_mounts


def snapshots_of(box):
    """Returns the folder in which the box's user keeps the snapshots of the host image."""
    return Path(f"/var/tmp/outseal-host-{box.uid}")


def administer(script):
    """Runs a shell script as the host's administrator."""
    subprocess.run(["sh", "-ec", script], check=True, env={"PATH": SYSTEM_PATH}, cwd="/")


@contextlib.contextmanager
def changed_host(box):
    """Covers the host's folders with overlays, and starts the box's user with no snapshots."""
    need_root()
    snapshots = snapshots_of(box)
    box.host(f"mkdir -p {snapshots}")
    layers = box.home / "layers"
    layers.mkdir()
    with own_mounts():
        administer(f"mount -t tmpfs none {layers}")
        for folder in "/etc", "/opt", "/usr", "/var/lib":
            upper, work = (layers / f"{os.path.basename(folder)}-{it}" for it in ("upper", "work"))
            options = f"lowerdir={folder},upperdir={upper},workdir={work}"
            administer(f"mkdir {upper} {work}; mount -t overlay -o {options} none {folder}")
        administer(f"mount -t tmpfs -o uid={box.uid},mode=711 none {snapshots}")
        yield
        administer(f"umount --lazy {layers}")
