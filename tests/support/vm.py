"""Boots a throwaway QEMU guest with cgroup v2 and systemd, for hosts that lack either.

The guest is Debian's kernel plus this host's /usr, so there is no image to build or keep up to
date, and a binary built here finds the same libraries there.
"""

import contextlib
import gzip
import json
import lzma
import os
import re
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

CACHE = Path(__file__).resolve().parents[2] / "build" / "vm"
BOOT_TIMEOUT = 300
REPLY_GRACE = 60  # The guest enforces timeouts; this margin only catches a hung guest.
PACKAGES = """bubblewrap busybox-static dbus dbus-user-session e2fsprogs libpam-systemd python3
    qemu-system-x86 systemd"""
MODULES = "virtio_pci virtio_blk virtio_console 9pnet_virtio 9p crc32c_generic ext4 overlay"
KERNEL = "-".join(["kernel", *MODULES.split()])  # the folder that keeps it with just those
# Every other unit that the host's /usr would start at boot is masked.
UNITS = """dbus.service dbus.socket systemd-journald.service systemd-journald.socket
    systemd-journald-dev-log.socket systemd-logind.service systemd-sysctl.service
    systemd-sysusers.service"""

# The root is a tmpfs, not the initramfs itself, because bwrap cannot pivot_root out of the latter.
INIT = """#!/busybox sh
set -e
/busybox mkdir -p /bin /dev /proc /new
/busybox mount -t proc proc /proc
/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module; done
mount -t tmpfs -o mode=755 root /new
cd /new
mv /etc etc
mkdir -p dev proc sys run tmp root usr home mnt/share var/tmp var/lib /disk
for name in bin sbin lib lib64; do ln -s usr/$name $name; done
ln -s ../run var/run
mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose usr usr
mount -t 9p -o ro,trans=virtio,msize=512000 share mnt/share
mount -t ext4 /dev/vda /disk
mkdir -p /disk/tmp /disk/home/tester
chmod 1777 tmp /disk/tmp
chown 1500:1500 /disk/home/tester
mount --bind /disk/tmp var/tmp
mount --bind /disk/home home
umount /disk /proc
exec switch_root /new /usr/lib/systemd/systemd
"""

# Each script gets a unit of its own, so nothing it does to its cgroup reaches the agent. What it
# leaves running is not killed, since that would hide leaked processes from the tests.
AGENT = """
import json, os, pathlib, subprocess as sp, time

def run(unit, script, login, timeout):
    job = pathlib.Path("/run", unit)
    job.mkdir()
    (job / "script").write_text(script)
    os.chown(job, 1500 if login else 0, -1)
    # The outer shell reports death by signal as 128+N; systemd would call SIGTERM a success.
    (job / "start").write_text(f"cat /proc/self/cgroup >{job}/cgroup; bash {job}/script; exit")
    who = ["--uid=tester", "-pPAMName=login"] if login else ["--uid=root", "-pKillMode=process"]
    child = sp.Popen(
        ["systemd-run", "-qGP", "--wait", f"--unit={unit}", *who, "-pWorkingDirectory=~",
         "-pOOMPolicy=continue", "-pIgnoreSIGPIPE=no", "sh", job / "start"],
        stdin=sp.DEVNULL, stdout=sp.PIPE, stderr=sp.PIPE)
    with child:
        for pipe in child.stdout, child.stderr:  # Lets tester reopen them as /dev/stderr.
            os.fchown(pipe.fileno(), job.stat().st_uid, -1)
        started = job / "cgroup"  # Before this is written, a timeout would not know what to kill.
        while child.poll() is None and not (started.exists() and started.read_text()):
            time.sleep(0.05)
        try:
            output, code = child.communicate(timeout=timeout), child.returncode
        except sp.TimeoutExpired as late:
            output, code = (late.stdout, late.stderr), None
            sp.run(f"echo 1 >/sys/fs/cgroup$(cut -d: -f3 {started})/cgroup.kill", shell=True)
            child.kill()
    return [code, *((data or b"").decode(errors="replace") for data in output)]

(name,) = os.listdir("/sys/class/virtio-ports")
port = os.open("/dev/" + name, os.O_RDWR)
replies = open(port, "w", closefd=False)
for number, line in enumerate(open(port)):
    print(json.dumps(run(f"job-{number}", *json.loads(line))), file=replies, flush=True)
"""

# The agent ends when the port closes, so the guest goes away even if pytest is killed.
AGENT_UNIT = """[Unit]
Wants=dbus.service systemd-logind.service
After=dbus.service systemd-logind.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
ExecStart=/usr/bin/python3 -IS /etc/agent.py
OOMScoreAdjust=-1000
StandardOutput=journal+console
"""

PAM = """auth required pam_permit.so
account required pam_permit.so
session required pam_loginuid.so
session required pam_systemd.so
"""

ETC = {
    "agent.py": AGENT,
    "group": "root:x:0:\ntester:x:1500:\n",
    "hostname": "guest\n",
    "hosts": "127.0.0.1 localhost guest\n",
    "locale.conf": "LANG=C.UTF-8\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "pam.d/login": PAM,
    "pam.d/other": "auth required pam_deny.so\n",
    "pam.d/systemd-user": PAM,
    "passwd": "root:x:0:0::/root:/bin/bash\ntester:x:1500:1500::/home/tester:/bin/bash\n",
    # Restarting the user manager for every login would be slow under emulation.
    "systemd/logind.conf": "[Login]\nUserStopDelaySec=infinity\nKillUserProcesses=no\n",
    "systemd/system/agent.service": AGENT_UNIT,
}


def _output(*argv, **options) -> bytes:
    done = subprocess.run(argv, capture_output=True, check=False, **options)
    if done.returncode:
        raise RuntimeError(f"{argv[0]} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout


def _kernel_package() -> str | None:
    done = subprocess.run(
        ["apt-cache", "depends", "linux-image-amd64"], capture_output=True, text=True, check=False
    )
    found = re.search(r"linux-image-\d\S+", done.stdout)
    return found[0] if found else None


def missing(cache: Path = CACHE) -> list[str]:
    """Name what is absent, so that a test can say why it cannot run."""
    if tools := [tool for tool in ("apt-get", "dpkg-query") if not shutil.which(tool)]:
        return tools
    rows = _output("dpkg-query", "-Wf", "${Package} ${db:Status-Status}\n").decode().splitlines()
    absent = [name for name in PACKAGES.split() if f"{name} installed" not in rows]
    if not (cache / KERNEL).exists() and not _kernel_package():
        absent.append("linux-image-amd64 (in apt's lists only: run apt-get update)")
    return absent


def _kernel(cache: Path) -> Path:
    """Unpack the kernel package once; installing it would run boot hooks on the host."""
    kernel = cache / KERNEL
    if kernel.exists():
        return kernel
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as name:
        scratch = Path(name)
        _output("apt-get", "download", _kernel_package() or "linux-image-amd64", cwd=scratch)
        _output("dpkg-deb", "-x", next(scratch.glob("*.deb")), scratch / "deb")
        (scratch / "kernel/modules").mkdir(parents=True)
        next(scratch.glob("deb/boot/vmlinuz-*")).rename(scratch / "kernel/vmlinuz")
        files = {path.name.split(".")[0]: path for path in scratch.rglob("*.ko*")}
        order: list[str] = []

        def add(module: str) -> None:
            if module in order or module not in files:  # No file means it is built in.
                return
            image = files[module].read_bytes()
            if files[module].suffix == ".xz":
                image = lzma.decompress(image)
            for needed in re.findall(rb"\0depends=([\w,-]*)\0", image)[0].decode().split(","):
                add(needed)
            (scratch / f"kernel/modules/{len(order):02}-{module}.ko").write_bytes(image)
            order.append(module)

        for module in MODULES.split():
            add(module)
        (scratch / "kernel").rename(kernel)
    return kernel


def _initramfs(kernel: Path, root: Path) -> bytes:
    etc = root / "etc"
    for name, text in {**ETC, "machine-id": uuid.uuid4().hex + "\n", "../init": INIT}.items():
        (etc / name).parent.mkdir(parents=True, exist_ok=True)
        (etc / name).write_text(text)
    shutil.copy("/usr/bin/busybox", root)
    shutil.copytree(kernel / "modules", root / "modules")
    shutil.copy("/etc/ld.so.cache", etc)
    shutil.copytree("/etc/alternatives", etc / "alternatives", symlinks=True)
    (etc / "os-release").symlink_to("../usr/lib/os-release")
    vendor = Path("/usr/lib/systemd")
    masks = {f"system/{unit.name}" for unit in vendor.glob("system/*.target.wants/*")}
    masks |= {str(path.relative_to(vendor)) for path in vendor.glob("*-generators/*")}
    for name in masks - {f"system/{unit}" for unit in UNITS.split()}:
        (etc / "systemd" / name).parent.mkdir(exist_ok=True)
        (etc / "systemd" / name).symlink_to("/dev/null")
    paths = sorted(root.rglob("*"))
    for path in paths:
        if not path.is_symlink():  # The caller's umask must not lock tester out of /etc.
            path.chmod(0o755 if path.is_dir() or path.parent == root else 0o644)
    names = b"\n".join(bytes(path.relative_to(root)) for path in paths)
    archive = _output("busybox", "cpio", "-o", "-H", "newc", "-R", "0:0", input=names, cwd=root)
    return gzip.compress(archive, 0)


class Guest:
    """One booted guest, which runs one script at a time. Its log is work_dir/console.log."""

    def __init__(self, work_dir: Path, share: Path, cache: Path = CACHE):
        self.work_dir, self.share, self.cache = work_dir.resolve(), share.resolve(), cache.resolve()

    def __enter__(self) -> "Guest":
        with contextlib.ExitStack() as cleanup:
            self._boot(cleanup)
            first = self.login("busctl --user list", BOOT_TIMEOUT)
            if first.returncode:
                journal = self.sh("journalctl -n 40").stdout
                raise RuntimeError(f"tester has no user bus: {first.stderr}\n{journal}")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_) -> None:
        self._cleanup.close()

    def sh(self, script: str, timeout: float = 120) -> subprocess.CompletedProcess:
        """Run a bash script as root in a new service, whose cgroup is not delegated."""
        return self._run(script, False, timeout)

    def login(self, script: str, timeout: float = 120) -> subprocess.CompletedProcess:
        """Run a bash script as tester in a new logind session, as after an ssh login."""
        return self._run(script, True, timeout)

    def _boot(self, cleanup: contextlib.ExitStack) -> None:
        if self.share.stat().st_mode & 0o005 != 0o005:
            raise ValueError(f"tester could not read {self.share}: give it mode 755")
        work, kernel = self.work_dir, _kernel(self.cache)
        work.mkdir(parents=True, exist_ok=True)
        for name in "initramfs", "disk.img":
            cleanup.callback((work / name).unlink, missing_ok=True)
        with tempfile.TemporaryDirectory(dir=work) as root:
            (work / "initramfs").write_bytes(_initramfs(kernel, Path(root)))
        _output("/usr/sbin/mkfs.ext4", "-qF", work / "disk.img", "2G")
        # A socket pair has no path, so a deep work_dir cannot overflow sun_path.
        self._port, theirs = map(cleanup.enter_context, socket.socketpair())
        self._replies = cleanup.enter_context(self._port.makefile("rb"))
        # /dev/kvm can exist without the CPU support behind it. QEMU takes the first that starts.
        capable = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
        kvm = "-accel kvm" if capable and os.access("/dev/kvm", os.R_OK | os.W_OK) else ""
        argv = f"""qemu-system-x86_64 {kvm} -accel tcg -cpu max -m 1024 -smp 2 -nodefaults
            -no-user-config -no-reboot -display none -nic none -serial stdio -initrd initramfs
            -drive file=disk.img,format=raw,if=virtio,cache=unsafe -device virtio-serial
            -chardev socket,id=port,fd={theirs.fileno()} -device virtserialport,chardev=port"""
        argv = [*argv.split(), "-kernel", str(kernel / "vmlinuz"), "-append"]
        settings = "apparmor=0 cgroup_no_v1=all"  # Docker would need AppArmor's tools.
        argv += [f"console=ttyS0 quiet panic=-1 {settings} systemd.unit=agent.service"]
        for tag, path in ("usr", "/usr"), ("share", str(self.share).replace(",", ",,")):
            options = "security_model=none,readonly=on,multidevs=remap"
            argv += ["-virtfs", f"local,path={path},mount_tag={tag},{options}"]
        with theirs, (work / "console.log").open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._qemu = subprocess.Popen(argv, cwd=work, pass_fds=[theirs.fileno()], **streams)
        cleanup.callback(self._qemu.wait)
        cleanup.callback(self._qemu.kill)

    def _run(self, script: str, login: bool, timeout: float) -> subprocess.CompletedProcess:
        try:
            self._port.settimeout(timeout + REPLY_GRACE)
            self._port.sendall(json.dumps([script, login, timeout]).encode() + b"\n")
            code, stdout, stderr = json.loads(self._replies.readline())
        except BaseException as error:
            self._qemu.kill()  # A late reply would be taken for the next script's.
            if not isinstance(error, (OSError, ValueError)):
                raise
            log = (self.work_dir / "console.log").read_text(errors="replace")
            raise RuntimeError(f"no answer from the guest; its log:\n{log[-4000:]}") from error
        if code is None:
            raise subprocess.TimeoutExpired(script, timeout, stdout, stderr)
        return subprocess.CompletedProcess(script, code, stdout, stderr)
