"""Holds the tests that every container engine must pass.

A suite subclasses Conformance and defines the fixture `on`. That fixture is a Box whose runs use
the engine, with a shell and Python. Every program here that uses up a resource ends by itself.
"""

import functools
import json
import signal
import socket
import time

import pytest

import cell_parts
import decrypted_runs
import direct_client
import images
from harness import DEADLINE, MIB, Box, sha256, wait_for
from network_namespace import IsolatedNetwork

EVERY_KIND = ["--mount=data", "--gateway=g=https://files.test/", "--allow-host=files.test"]

WRITABLE = """
import json, os
found = []
for top, folders, files in os.walk("/"):
    if top in ("/proc", "/usr", "/sys/fs/cgroup"):
        folders[:] = []
    try:
        os.mkdir(os.path.join(top, "probe"))
        os.rmdir(os.path.join(top, "probe"))
        found.append(top)
    except OSError:
        pass
    for path in (os.path.join(top, name) for name in files):
        try:
            if os.path.isfile(path) and not os.path.islink(path):
                os.close(os.open(path, os.O_WRONLY))
                found.append(path)
        except OSError:
            pass
print(json.dumps(sorted(found)))
"""

FORKS = """
import os, time
for made in range(100):
    try:
        if os.fork() == 0:
            time.sleep(30)
            os._exit(0)
    except BlockingIOError:
        break
print(made)
"""

# Two processes append to a file, which grows for as long as either is alive.
HOLD = """
import os, time
if os.fork() == 0:
    os.setsid()
for beat in range(1200):
    with open("/tmp/pulse", "a") as pulse:
        pulse.write(".")
    if beat == 0:
        print("up")
    time.sleep(0.05)
"""


@functools.cache
def suite_image():
    """Returns an image with every setting that a daemon would act on and Outseal must ignore."""
    open_to_all = [images.folder(name, mode=0o1777) for name in ("data", "run", "var/tmp", "tmp")]
    return images.Image(
        [*images.busybox(), *images.python()],
        [*open_to_all, images.file("data/seed", "seed", mode=0o666)],
        pack=bytes,
        config={
            "Env": ["PATH=/usr/bin:/bin", "FROM_IMAGE=yes"],
            "Volumes": {"/data/": {}, "/tmp": {}},
            "User": "root",
            "WorkingDir": "/data",
            "Entrypoint": ["/bin/false"],
            "Healthcheck": {"Test": ["CMD", "touch", "/outbox/unconfined"], "Interval": 10**6},
        },
    )


def start_holding(on, *flags):
    process = on.start("run", "-c", "c", *flags, "--", "python3", "-c", HOLD)
    assert process.stdout.readline(), process.stderr.read()
    [pulse] = on.store.glob("cache/runs/*/volume/tmp/pulse")
    return process, open(pulse)


def has_stopped(pulse):
    pulse.read()
    time.sleep(0.4)
    return pulse.read() == ""


class Conformance:
    def check_replay(self, on):
        assert on.json("replay", "c")["same"]

    @pytest.mark.parametrize("flags", [[], ["--no-scratch"], EVERY_KIND])
    def test_the_drill_holds(self, on, network, flags):
        on.host("mkdir data")
        result = on.call("drill", "--json", *flags, code=None)
        assert result.stdout, result.stderr
        assert json.loads(result.stdout)["stderr"] == ""
        rows = json.loads(result.stdout)["drill"]["probes"]
        through = {row["name"]: row["result"] for row in rows if row["result"] != "blocked"}
        granted = {"scratch": "granted", "home": "granted"}
        assert through == ({} if "--no-scratch" in flags else granted)
        about_the_host = 5 if "host" in on.run_flags else 0
        assert len(rows) == (27 if flags == EVERY_KIND else 22) + about_the_host

    @pytest.mark.parametrize(
        "flags, volume",
        [
            ([], ["/dev/shm", "/home/sandbox", "/outbox", "/tmp", "/var/tmp"]),
            (["--no-scratch"], ["/outbox"]),
        ],
    )
    def test_only_the_volume_is_writable(self, on, flags, volume):
        on.host("mkdir in; echo x >in/f; chmod -R a+w in")
        assert json.loads(on.py(WRITABLE, "-i", "in=in", *flags)["stdout"]) == volume
        assert on.names() == []

    def test_state_lasts_and_scratch_does_not(self, on):
        on.host("echo given >given")
        first = on.sh(
            "mkdir d; cp /inbox/g d/f; ln -s d/f l; touch /tmp/a /dev/shm/b", "-i", "g=given"
        )
        second = on.sh("cat l -; mv d e; find /tmp /dev/shm -mindepth 1", "--stdin", feed=b"fed\n")
        assert [change["path"] for change in first["changes"]] == ["d/f", "l"]
        assert (second["stdout"], on.out("cat", "c:e/f")) == ("given\nfed\n", b"given\n")
        on.call("verify", "c")
        self.check_replay(on)

    def test_a_cell_reports_its_result_and_a_command_has_no_such_descriptor(self, on: Box) -> None:
        code = cell_parts.sends(("output image/png", b"\0\1\xff")) + "print('said')\n6 * 7"
        run = cell_parts.run_cell(on, code)
        assert (run["stdout"], run["cell"]["text"]) == ("said\n", "42")
        assert on.out("cat", "c", "--output=0") == b"\0\1\xff"
        assert on.sh("test ! -e /proc/$$/fd/3")["cell"] is None

    def test_home_lasts_unless_it_is_hidden_or_too_large(self, on):
        where = "grep ^sandbox: /etc/passwd | cut -d: -f6; echo ~"
        first = on.sh(f"{where}; mkdir -m 700 ~/d; echo kept >~/d/f")
        hidden = on.sh(f"{where}; ! cat /home/sandbox/d/f", "--no-home")
        assert (first["stdout"], hidden["stdout"]) == ("/home/sandbox\n" * 2, "/tmp\n" * 2)
        filler = "touch result; rm -r ~/d; head -c 1000000000 /dev/zero >~/big; sleep 30"
        full = on.sh(filler, "--outbox-size=64M", code=137)
        assert (full["status"], on.names()) == ("outbox_limit", ["result"])
        assert on.sh("cat ~/d/f; ls ~")["stdout"] == "kept\nd\n"

    def test_a_write_through_a_mapping_is_kept(self, on):
        source = """
import mmap, os, time
file = os.open("f", os.O_RDWR | os.O_CREAT)
os.write(file, b"....")
held = mmap.mmap(file, 4)
held[:] = b"kept"
print("written")
time.sleep(30)
"""
        on.time_out(["python3", "-c", source])
        assert on.out("cat", "c:f") == b"kept"

    def test_the_code_has_a_name_a_home_and_nothing_of_the_brokers(self, on):
        on.env["CANARY"] = "do-not-leak"
        source = """
import getpass, multiprocessing, os, pwd, socket
print(pwd.getpwuid(os.getuid()).pw_name, os.getuid() != 0, os.getcwd(), os.environ["HOME"])
print(socket.gethostname(), socket.gethostbyname("localhost"), os.environ["A"])
print("do-not-leak" in str(os.environ), multiprocessing.Pool(2).map(abs, [-1, -2]))
print(open("/etc/resolv.conf").read().strip())
"""
        assert on.py(source, "-e", "A=b c")["stdout"].splitlines() == [
            "sandbox True /outbox /home/sandbox",
            "outseal 127.0.0.1 b c",
            "False [1, 2]",
            "nameserver 127.0.0.1",
        ]

    def test_output_is_exact(self, on):
        source = """
import os, time
os.write(1, b"\\xe2\\x82"); time.sleep(0.1); os.write(1, b"\\xac\\xff\\0\\r\\n")
with open("/dev/stdout", "wb") as out, open("/dev/stderr", "wb") as err:
    out.write(bytes(range(256)) * 20000)
    err.write(b"\\1\\0\\0\\0\\0\\0\\0\\4\\xfe")
"""
        live = on.call("run", "-q", "-c", "c", "python3", "-c", source)
        assert live.stdout == b"\xe2\x82\xac\xff\0\r\n" + bytes(range(256)) * 20000
        assert live.stderr == b"\1\0\0\0\0\0\0\4\xfe"
        logs = on.json("show", "c")["logs"]
        assert [logs[name]["digest"] for name in logs] == [sha256(live.stdout), sha256(live.stderr)]

    def test_an_exit_is_told_from_a_signal(self, on):
        assert on.sh("exit 137", code=137)["status"] == "exited"
        killed = on.sh("kill -9 $$", code=137)
        assert (killed["status"], killed["signal"]) == ("signaled", signal.SIGKILL)
        assert on.run(["absent"], code=127)["stderr"] == "outseal: absent: command not found\n"

    def test_the_code_cannot_end_or_stall_its_init(self, on):
        source = """
import contextlib, ctypes, fcntl, os, platform, signal, time
for number in signal.SIGSTOP, signal.SIGKILL, signal.SIGTERM:
    for target in 1, -1:
        with contextlib.suppress(OSError):
            os.kill(target, number)
with contextlib.suppress(OSError):
    r, w = os.pipe()
    fcntl.fcntl(r, fcntl.F_SETOWN, 1)
    fcntl.fcntl(r, 10, signal.SIGKILL)  # F_SETSIG
    fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC)
    os.write(w, b"x")
clone = {"x86_64": 56, "aarch64": 220}[platform.machine()]
if ctypes.CDLL(None).syscall(clone, 0x8000 | signal.SIGKILL, 0, 0, 0, 0) == 0:  # CLONE_PARENT
    os._exit(0)
time.sleep(0.2)
os._exit(3)
"""
        assert on.py(source, f"--timeout={DEADLINE}", code=3)["status"] == "exited"

    def test_a_timeout_keeps_what_was_done(self, on):
        run = on.time_out(["sh", "-c", "trap '' TERM; touch kept; echo A; sleep 30; touch late"])
        assert (run["status"], run["stdout"], on.names()) == ("timeout", "A\n", ["kept"])

    def test_cancelling_ends_every_process(self, on):
        process, pulse = start_holding(on)
        with pulse:
            wait_for(lambda: not has_stopped(pulse))
            process.terminate()
            assert process.wait(DEADLINE) == 130
            assert has_stopped(pulse)
        assert on.json("show", "c")["status"] == "cancelled"

    def test_nothing_is_left_when_the_broker_is_killed(self, on):
        process, pulse = start_holding(on)
        with pulse:
            wait_for(lambda: not has_stopped(pulse))
            process.kill()
            wait_for(lambda: has_stopped(pulse) and not on.containers())
        assert on.json("log", "c")[0]["status"] == "interrupted"
        assert on.workspaces() == []

    @pytest.mark.parametrize("who", ["the command", "a child"])
    def test_a_memory_hog_is_ended(self, on, who):
        hog = "python3 -c 'import time; a = [bytearray(b\"x\") * (8 << 20) for _ in range(64)]'"
        then = " || true" if who == "a child" else ""
        run = on.sh(f"touch before; {hog}{then}", "--memory=128M", code=137)
        assert (run["status"], on.names()) == ("memory_limit", ["before"])

    @pytest.mark.parametrize("most", [1, 40])
    def test_forks_stop_at_the_limit(self, on, most):
        assert on.py(FORKS, f"--pids={most}")["stdout"] == f"{most - 1}\n"

    def test_cpu_is_throttled(self, on):
        """gVisor's clocks include the time spent throttled, so the test looks for stalls."""
        source = """
import time
stalled, last = 0, time.monotonic()
for _ in range(20_000_000):
    now = time.monotonic()
    stalled += now - last if now - last > 0.03 else 0
    last = now
    if stalled > 1:
        break
print(stalled > 1)
"""
        assert on.py(source, "--cpus=0.25")["stdout"] == "True\n"

    @pytest.mark.parametrize(
        "filler, sealed",
        [
            ("head -c 1000000000 /dev/zero >big", False),
            ("head -c 40000000 /dev/zero >/tmp/a; head -c 40000000 /dev/zero >/dev/shm/b", True),
            ("exec >big; rm big; head -c 1000000000 /dev/zero", True),
            ("exec 3>/var/tmp/big; rm /var/tmp/big; head -c 100000000 /dev/zero >&3", True),
        ],
    )
    def test_a_disk_filler_is_ended(self, on, filler, sealed):
        run = on.sh(
            f"touch result; {filler}; sleep 30; echo survived >&2", "--outbox-size=64M", code=137
        )
        changed = [change["path"] for change in run["changes"]]
        assert (run["status"], changed) == ("outbox_limit", ["result"] if sealed else [])
        assert "survived" not in run["stderr"]
        assert (on.store / "store.db").stat().st_size < 200 * MIB

    def test_a_sparse_scratch_file_costs_nothing(self, on):
        on.sh("truncate -s 5G /tmp/x /var/tmp/x; sleep 0.3", "--outbox-size=1M")

    def test_fallocate_stays_within_the_quota(self, on):
        source = """
import ctypes, os
for size in 8 << 20, 100 << 20:
    file = os.open(f"/tmp/{size}", os.O_CREAT | os.O_WRONLY)
    print(ctypes.CDLL(None).fallocate(file, 0, ctypes.c_long(0), ctypes.c_long(size)))
    print(os.fstat(file).st_blocks >> 11)
"""
        first = ["-1", "0"] if "--runtime=runsc" in on.run_flags else ["0", "8"]
        assert on.py(source, "--outbox-size=64M")["stdout"].split() == [*first, "-1", "0"]

    def test_the_machine_has_the_size_of_the_limits(self, on):
        source = """
import os
print(os.cpu_count(), len(os.sched_getaffinity(0)), open("/proc/cpuinfo").read().count("processor"))
print(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 20)
print(int(open("/proc/meminfo").read().split()[1]) >> 10)
"""
        assert on.py(source, "--cpus=1", "--memory=300M")["stdout"] == "1 1 1\n300\n300\n"

    def test_tiny_files_count_as_blocks(self, on):
        run = on.py(
            "for n in range(600): open(str(n), 'w').write('x')", "--outbox-size=1M", code=137
        )
        assert (run["status"], run["changes"]) == ("outbox_limit", [])

    def test_stdin_that_was_piped_and_not_passed_on_cannot_be_read(self, on):
        source = """
import os, select
assert select.select([0], [], [], 5)[0]
for read in lambda: os.read(0, 1), lambda: open("/dev/stdin").read():
    try:
        print(repr(read()))
    except OSError:
        print("failed")
"""
        assert on.py(source, feed=b"data\n")["stdout"] == "failed\nfailed\n"
        assert on.py(source)["stdout"].startswith("b''\n")

    def test_a_file_that_is_called_deleted_counts_once(self, on):
        churn = "for n in 1 2 3 4 5; do head -c 2000000 /dev/zero >b; sleep 0.1; rm b; done"
        on.sh(f"exec 3>'a (deleted)'; head -c 5000000 /dev/zero >&3; {churn}", "--outbox-size=8M")

    def test_only_a_granted_host_is_reached(self, on, network):
        granted, other = (network.site({"/": b"hello"}, port=port, tls=False) for port in (80, 81))
        source = """
import os, socket, urllib.request
for url in "http://files.test/", "http://files.test:81/", os.environ.get("OUTSEAL_GATEWAY_G"):
    try:
        print(urllib.request.urlopen(url or "http://other.test/", timeout=25).read().decode())
    except OSError as error:
        print(getattr(error, "code", "no route"))
"""
        assert on.py(source)["stdout"] == "no route\n" * 3
        assert granted.connections == 0
        run = on.py(source, "--allow-host=files.test:80", "--gateway=g=http://other.test/")
        assert (run["stdout"], other.connections) == ("hello\n403\nhello\n", 0)
        assert [line["allowed"] for line in on.connections()] == [True, False, True]

    def test_a_granted_host_is_reached_without_the_proxy(self, on, network):
        direct_client.check_engine(on, network)

    def test_a_secret_is_added_and_a_host_is_only_read(
        self, on: Box, network: IsolatedNetwork
    ) -> None:
        decrypted_runs.check_engine(on, network)

    def test_a_mount_is_read_only_and_leads_nowhere(self, on):
        on.host("mkdir -m 777 'a,b:c'; echo inside >'a,b:c/f'; echo alone >one; chmod 666 */f one")
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(f"{on.home}/a,b:c/socket")
            (on.home / "a,b:c/socket").chmod(0o666)
            server.listen()
            source = f"""
import os, socket
os.chdir("{on.home}")
print(open("a,b:c/f").read(), open("one").read(), sorted(os.listdir()))
print(socket.socket(socket.AF_UNIX).connect_ex("a,b:c/socket") != 0)
os.system("echo x >>a,b:c/f; echo x >>one; touch a,b:c/new")
"""
            run = on.py(source, "--mount=a,b:c", "--mount=one")
        assert run["stdout"] == "inside\n alone\n ['a,b:c', 'one']\nTrue\n"
        assert on.host("cat */f one; ls a,b:c") == "inside\nalone\nf\nsocket\n"

    def test_a_secret_is_given_and_never_kept(self, on):
        on.env["TOKEN"] = "a-canary-value"
        run = on.sh(
            'echo "$TOKEN"; echo "$TOKEN" >leak; echo ${#TOKEN}', "--secret=TOKEN", code=125
        )
        assert run["status"] == "secret_withheld"
        assert "canary" not in run["stdout"] and run["stdout"].endswith("14\n")
        assert run["skipped"] == [{"path": "leak", "reason": "secret"}]
