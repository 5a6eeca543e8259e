"""Runs the real `outseal` program for a test, as a chosen user and on a store of its own.

The central class is Box, which is one user's temporary home folder together with the commands that
run Outseal there. The other functions skip tests that lack a tool, wait for events and find
processes.
"""

import base64
import contextlib
import ctypes
import hashlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
import time
import uuid
import zipfile
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OUTSEAL_BUILD", REPO / "build"))
CLIENTS = REPO / "build/clients"
FRAMEWORKS = CLIENTS / "frameworks/bin/python"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MIB = 1 << 20
LONG = bool(os.environ.get("OUTSEAL_LONG"))  # If so, the slowest suites have their full size.
# How many seconds a test waits for an event that should come at once. The program's default
# timeouts are 30 s or longer, so none of them can end such a wait in the event's place.
DEADLINE = 25
RACES = "tsan-report"
CLONE_NEWNS = 0x20000
ORDINARY_USER = 64123


def need(present, what):
    """Skips the test if something is absent. In CI the test fails instead."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_tools(*names):
    for name in names:
        need(shutil.which(name, path=SYSTEM_PATH), name)


def need_root():
    need(os.geteuid() == 0, "root")


def need_frameworks():
    need(FRAMEWORKS.exists(), "the agent frameworks, which scripts/test --all installs")


def limited_by(*ways):
    """Gives a test the `limited` fixture in exactly these ways, in the short form too."""
    return pytest.mark.parametrize("limited", ways, indirect=True)


def long_only(*values):
    """Marks one case of a parametrised test, so that only `scripts/test --long` runs it."""
    return pytest.param(*values, marks=pytest.mark.long)


def snippets(page, language):
    """Returns the code blocks of a manual page whose language matches the given pattern."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", (REPO / page).read_text(), re.M | re.S)
    return [text for tag, text in found if re.fullmatch(language, tag)]


def example(page, words, placeholders=None):
    """Returns the page's only `sh` block that has `words`, with its placeholders filled in."""
    [text] = [text for text in snippets(page, "sh") if words in text]
    for placeholder, value in (placeholders or {}).items():
        assert placeholder in text, f"{page} no longer has {placeholder}"
        text = text.replace(placeholder, value)
    return text


def is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def sha256(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def wait_for(condition, seconds=DEADLINE):
    """Polls `condition` until it is true, and fails the test if that never happens."""
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "waited too long"
        time.sleep(0.01)


@contextlib.contextmanager
def without_hanging():
    """Fails the test if a block that should take a moment waited for a default timeout."""
    end = time.monotonic() + DEADLINE
    yield
    assert time.monotonic() < end, "took too long"


def bytes_read():
    """Returns how many bytes this process and the children that it has waited for have read."""
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


def unique_seconds():
    """Returns an argument for `sleep` by which the sleeping process can be found from outside."""
    return f"99.{uuid.uuid4().int % 10**12}"


def background_sleep(seconds, prefix=""):
    """Returns a script that starts `sleep` in the background, and prints a line once it runs."""
    return f'{prefix} sleep {seconds} & until [ "$(cat /proc/$!/comm)" = sleep ]; do :; done; echo'


def processes_with(word):
    """Returns the /proc folders of the processes that have `word` as a whole argument."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if word.encode() in path.read_bytes().split(b"\0"):
                found.append(path.parent)
    return found


def helpers():
    """Returns the /proc folders of the network helpers in this thread's network namespace."""
    found = []
    for path in processes_with("outseal-net"):
        with contextlib.suppress(OSError):
            if os.readlink(path / "ns/net") == os.readlink("/proc/thread-self/ns/net"):
                found.append(path)
    return found


def cgroups_of(run_id):
    return [top for top, _, _ in os.walk("/sys/fs/cgroup") if top.endswith(run_id)]


def in_private_mounts(script):
    """Returns a prefix that runs `script` and then a command, in a new mount namespace."""
    return ["unshare", "--mount", "sh", "-ec", script + '\nexec "$@"', "sh"]


@contextlib.contextmanager
def own_mounts():
    """Moves this thread, and the processes that it starts, to a new mount namespace."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/mnt") as before:
        folder = os.getcwd()
        assert libc.unshare(CLONE_NEWNS) == 0, os.strerror(ctypes.get_errno())
        try:
            subprocess.run(["mount", "--make-rprivate", "/"], check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNS) == 0
            os.chdir(folder)


@contextlib.contextmanager
def as_client_of(box):
    """Makes the Python client, in this process and its children, use the box's store."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("OUTSEAL_", "XDG_"))]:
            patch.delenv(name)
        client = {"OUTSEAL_PROGRAM": str(box.program), "PYTHONPATH": str(REPO / "clients/python")}
        for name, value in (client | box.env).items():
            patch.setenv(name, value)
        patch.chdir(box.home)
        yield


def compiled(box, source, name, *compiler):
    """Compiles a C program into the box's home, outside any container, and returns its path."""
    need_tools(compiler[0])
    argv = [*compiler, "-x", "c", "-", "-o", box.home / name]
    subprocess.run(argv, input=source.encode(), check=True)
    return box.home / name


def make_wheel(folder, project="greet"):
    """Writes a tiny Python wheel, which has the module and the command `greet`."""
    path = folder / f"{project}-1.0-py3-none-any.whl"
    info = f"{project}-1.0.dist-info"
    files = {
        "greet.py": "def main():\n    print('hello from the wheel')\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {project}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return path


class Box:
    """One user's temporary home folder, with a store in it and methods that run `outseal` there.

    `setup` and `become` are commands that are put before the program. `setup` runs as the tests'
    own user, and `become` then changes to the box's user.
    """

    def __init__(self, program, home, uid, become):
        self.program = program
        self.home = home
        self.uid = uid
        self.store = home / "store"
        self.setup = []
        self.become = become
        # Nothing is inherited, so that PYTHONUNBUFFERED and the like cannot help a test along.
        self.env = {
            "PATH": SYSTEM_PATH,
            "HOME": str(home),
            "OUTSEAL_STORE": str(self.store),
            "DOCKER_HOST": f"unix://{home}/no-daemon.sock",  # never the machine's own
            "ASAN_OPTIONS": "exitcode=99",
            "UBSAN_OPTIONS": "exitcode=99",
            # Reports go to files, so that they count even if the process is then killed.
            "TSAN_OPTIONS": f"exitcode=99:atexit_sleep_ms=0:log_path={home}/{RACES}",
        }
        self.started = []
        self.run_flags = []  # Every run, drill and session gets these flags.
        self.containers = list  # This function lists the containers of the daemon in use.
        self.rewrite = lambda args, options: args  # session_steps.py replaces this function.

    def use(self, daemon, *flags, image="tool:1"):
        """Makes the box's runs use a Docker daemon."""
        self.env["DOCKER_HOST"] = daemon.address
        self.run_flags = ["--engine=docker", f"--image={image}", *flags]
        self.containers = daemon.containers

    def argv(self, *args):
        for command in ("run",), ("drill",), ("session", "start"):
            if args[: len(command)] == command:
                args = (*command, *self.run_flags, *args[len(command) :])
        return [*self.setup, *self.become, self.program, *args]

    def host(self, script):
        """Runs a shell script outside any container, as the same user."""
        argv = [*self.become, "sh", "-ec", script]
        return subprocess.check_output(argv, cwd=self.home, env=self.env, text=True)

    def start(self, *args, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = self.argv(*self.rewrite(args, options))
        process = subprocess.Popen(argv, cwd=self.home, env=self.env, **pipes | options)
        self.started.append(process)
        return process

    def call(self, *args, code=0, feed=None, **options):
        """Runs `outseal` with `feed` as stdin, and checks the exit code unless `code` is None."""
        if feed is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(*args, **options)
        out, err = process.communicate(feed, timeout=1200 if LONG else 300)
        assert process.returncode != 99, err.decode(errors="replace")
        assert code is None or process.returncode == code, (process.returncode, out, err)
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def out(self, *args):
        return self.call(*args).stdout

    def text(self, *args):
        return self.out(*args).decode()

    def json(self, *args):
        return json.loads(self.out(*args, "--json"))

    def refused(self, *args, code, says):
        """Checks that a command fails with `code`, one line that contains `says`, and no stdout."""
        result = self.call(*args, code=code)
        lines = result.stderr.decode().splitlines()
        assert len(lines) == 1 and lines[0].startswith("outseal: "), lines
        assert says in lines[0]
        assert result.stdout == b""
        return lines[0]

    def run(self, argv, *flags, channel="c", code=0, **options):
        """Runs `argv` in a container, and returns the run's JSON object."""
        on = ["-c", channel] if channel else []
        result = self.call("run", "--json", *on, *flags, "--", *argv, code=code, **options)
        run = json.loads(result.stdout)
        assert run["exit_code"] == result.returncode
        return run

    def sh(self, script, *flags, **options):
        return self.run(["sh", "-ec", script], *flags, **options)

    def py(self, source, *flags, **options):
        return self.run(["python3", "-c", source], *flags, **options)

    def time_out(self, argv, *flags):
        """Runs code that prints something and then outlasts its timeout, and returns the run.

        A busy machine may reach the timeout before the code prints, so a silent run is repeated
        with a longer timeout.
        """
        for seconds in 1, 4, 16:
            run = self.run(argv, f"--timeout={seconds}", *flags, code=124)
            if run["stdout"]:
                break
        assert run["usage"]["wall_ms"] >= seconds * 1000
        return run

    def start_sh(self, script, *flags, channel="c"):
        """Starts a script in a container, and returns once the script has printed a line."""
        process = self.start("run", "-c", channel, *flags, "--", "sh", "-c", script)
        assert process.stdout.readline(), process.stderr.read()
        return process

    def names(self, where="c"):
        return [entry["name"] for entry in self.json("ls", where)]

    def statement(self, ref="c"):
        envelope = json.loads(self.out("receipt", ref))["dsseEnvelope"]
        return json.loads(base64.b64decode(envelope["payload"]))

    def execution(self, ref: str = "c") -> dict:
        """Returns what an entry's receipt says about how the entry was carried out."""
        parameters = self.statement(ref)["predicate"]["buildDefinition"]["internalParameters"]
        return parameters["execution"]

    def export_proof(self, ref="c"):
        (self.home / "key.pem").write_bytes(self.out("key", "show"))
        (self.home / "receipt.json").write_bytes(self.out("receipt", ref))
        (self.home / "artifact.tar").write_bytes(self.out("tar", ref))

    def sql(self, query, *values):
        with contextlib.closing(sqlite3.connect(self.store / "store.db")) as db, db:
            return db.execute(query, values).fetchall()

    def connections(self, ref="c"):
        """Returns the lines of a run's signed network log."""
        log = self.out("cat", self.json("show", ref)["network"]["digest"])
        return [json.loads(line) for line in log.splitlines()]

    def set_policy(self, policy):
        self.call("key", "show")
        data = policy if isinstance(policy, bytes) else json.dumps(policy).encode()
        (self.store / "policy.json").write_bytes(data)

    def stores(self, needle):
        """Returns whether `needle` is in any receipt, stored content or file of the store."""
        digests = self.sql("SELECT lower(hex(digest)) FROM chunks")
        held = [self.out("cat", f"sha256:{digest}") for (digest,) in digests]
        held += [path.read_bytes() for path in self.store.rglob("*") if is_plain_file(path)]
        held += [bytes(path) for path in self.store.rglob("*")]
        return any(needle.encode() in data for data in held)

    def cached_outbox(self, channel="c"):
        return self.store / "cache/channels" / hashlib.sha256(channel.encode()).hexdigest()

    def cached_home(self, channel: str = "c") -> Path:
        return self.cached_outbox(f"{channel}:home")

    def drop_cache(self):
        self.host("chmod -R u+rwX store/cache; rm -r store/cache")

    def workspaces(self):
        return list((self.store / "cache/runs").iterdir())

    def peak_memory(self, *args, **options):
        """Returns a command's result, and the most memory that any of its processes held."""
        need_tools("time")
        report = self.home / "peak"
        self.setup = ["time", "-f", "%M", "-o", report]
        result = self.call(*args, **options)
        self.setup = []
        return result, int(report.read_text()) * 1024

    def end_sessions(self) -> None:
        if any(self.store.glob("sessions/*")):
            for session in self.json("session", "ls"):
                self.call("session", "stop", session["channel"], code=None)

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
        self.end_sessions()
        races = "".join(path.read_text() for path in self.home.glob(f"{RACES}.*"))
        subprocess.run(["chmod", "-R", "u+rwX", self.home], capture_output=True, check=False)
        subprocess.run(["rm", "-rf", self.home], check=True)
        assert not races, races


@contextlib.contextmanager
def open_box(base, who):
    """Yields a Box for "root", for an ordinary "user", or for "whoever" runs the tests."""
    home = Path(tempfile.mkdtemp(dir=base))
    uid, become = os.geteuid(), []
    if who == "root":
        need_root()
    elif who == "user" and uid == 0:
        uid = ORDINARY_USER
        become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        os.chown(home, uid, uid)
    with contextlib.closing(Box(base / "outseal", home, uid, become)) as box:
        yield box
