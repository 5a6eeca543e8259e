"""Measures what sessions cost: while idle, a hundred at once, and over thousands of commands.

Every figure is read from /proc. Run the suite with -s to see them.
"""

import os
import re
import statistics
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from harness import LONG, MIB, Box, cgroups_of, limited_by, long_only, need_root
from http_server import Server
from live_session import process_family, session_record, sessions_of

pytestmark = pytest.mark.unsanitized

IDLE_SECONDS = 30 if LONG else 3
SETTLE_SECONDS = 2.5  # An idle holder gives back its spare memory within this time.
COMMANDS = 5000 if LONG else 400
SESSIONS = 100

WEB_SERVER = """python3 -m http.server 8000 >/tmp/log 2>&1 &
until curl -s --noproxy '*' localhost:8000 >/dev/null; do sleep 0.05; done"""
LARGE = f"""head -c {1024 if LONG else 30}M /dev/urandom >large
for d in $(seq {100 if LONG else 20}); do mkdir $d; (cd $d; seq 100 | split -l 1); done"""


@pytest.fixture(autouse=True)
def may_read_every_process() -> None:
    need_root()


def is_inside(pid: int) -> bool:
    return os.readlink(f"/proc/{pid}/ns/pid") != os.readlink("/proc/self/ns/pid")


def outside(holder: int) -> list[int]:
    """Returns the holder, bubblewrap, the proxy and whatever else is not in a container."""
    return [pid for pid in process_family(holder) if not is_inside(pid)]


def memory(pids: Iterable[int], kind: str) -> float:
    """Returns how many MiB the processes have together, of a kind that smaps_rollup lists."""
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(re.findall(rf"^{kind}: *(\d+)", text, re.M)[0]) for text in texts) / 1024


def idle_share_of_a_core(pids: list[int]) -> float:
    def seconds() -> float:
        files = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
        return sum(int(path.read_text().split()[0]) for path in files) / 1e9

    before = seconds()
    time.sleep(IDLE_SECONDS)
    return (seconds() - before) / IDLE_SECONDS


def measure_idle(holder: int, title: str, sessions: int = 1) -> None:
    time.sleep(SETTLE_SECONDS)
    pids = outside(holder)
    share = idle_share_of_a_core(pids) / sessions
    rss, pss, own = (memory(pids, kind) / sessions for kind in ("Rss", "Pss", "Anonymous"))
    print(
        f"\n{title}: {share:.2%} of a core; {rss:.1f} MiB RSS, {pss:.1f} PSS, {own:.1f} anonymous;"
        f" {len(pids)} processes"
    )
    # The sum of RSS counts the C library once for each process, and PSS does not.
    assert share < 0.01 and pss < 10


def count(pid: int, folder: str) -> int:
    return len(os.listdir(f"/proc/{pid}/{folder}"))


@pytest.mark.parametrize(
    "flags", [long_only([]), ["--allow-host=files.test"]], ids=["plain", "proxy"]
)
@limited_by("root-cgroups", "user-sampled")
def test_an_idle_session_costs_little(limited: Box, network, flags: list[str]) -> None:
    with sessions_of(limited) as start:
        session = start("--publish=8000", "--outbox-size=2G", *flags)
        session.sh(WEB_SERVER)
        if flags:
            network.site({"/": b"hello"})
            assert session.sh("curl -sk https://files.test/")["stdout"] == "hello"
        for number in range(20):
            session.sh(f"echo {number} >n")
        assert session.get(8000, "/n") == "19\n"
        measure_idle(session.pid, "after 20 commands")
        session.sh(LARGE, "--timeout=120")
        measure_idle(session.pid, "after a large seal")
        assert session.get(8000, "/n") == session.sh("cat n")["stdout"] == "19\n"


@limited_by("user-sampled", long_only("root-cgroups"))
def test_one_server_holds_a_hundred_sessions(limited: Box) -> None:
    grants = {"grants": {"sessions": True}}
    limited.set_policy(grants | {"tokens": {"all": grants}})
    channels = [f"c{number}" for number in range(SESSIONS)]
    with closing(Server(limited)) as server, ThreadPoolExecutor(4) as pool:
        pid = server.process.pid

        def begin(channel: str) -> str:
            session = server.post("/v1/sessions", {"channel": channel}, status=None)["id"]
            server.sh(f"echo {channel} >/tmp/own; sleep 600 &", channel, session=session)
            return session

        def use(channel: str, session: str) -> str:
            script = "cat /tmp/own | tee f; grep -lx sleep /proc/*/comm | wc -l"
            return server.sh(script, channel, session=session)["stdout"]

        sessions = list(pool.map(begin, channels))
        assert len(server.every("/v1/sessions")) == SESSIONS
        ends = [session_record(limited, channel)["end"] for channel in channels]
        measure_idle(pid, f"each of {SESSIONS} sessions", SESSIONS)
        print(f"the server has {count(pid, 'fd')} descriptors and {count(pid, 'task')} threads")
        assert list(pool.map(use, channels, sessions)) == [f"{name}\n1\n" for name in channels]
        assert server.sh("echo fresh", "other")["stdout"] == "fresh\n"
        members = process_family(pid)
    assert [it for it in members if Path(f"/proc/{it}/ns/pid").exists()] == []
    assert (limited.workspaces(), cgroups_of(ends[-1])) == ([], [])
    assert {limited.execution(end)["ended"] for end in ends} == {"cancel"}
    limited.call("fsck")


@limited_by("root-cgroups", long_only("user-sampled"))
def test_memory_stays_flat_over_many_commands(limited: Box) -> None:
    """The commands take turns at writing a file, leaving a process, a terminal and an input."""
    limited.host("echo given >given")
    kinds = [
        ("echo {} >n; echo {} >f$(({} % 50))", []),
        ("sleep 0.01 & echo {}", []),
        ("echo {}", ["--tty"]),
        ("cat /inbox/g >copy; echo {} >~/h", ["-i", "g=given"]),
    ]
    samples, at_rest = [], []
    with sessions_of(limited) as start:
        session = start()
        holder = session.pid
        [init] = [pid for pid in process_family(holder) if is_inside(pid)]
        for number in range(COMMANDS):
            script, flags = kinds[number % len(kinds)]
            session.sh(script.replace("{}", str(number)), *flags)
            if number % 20 == 19:
                holds = sum(path.stat().st_size for path in limited.store.glob("holds/*"))
                samples.append(
                    {
                        "holder's RSS": memory([holder], "Rss"),
                        "holder's PSS": memory([holder], "Pss"),
                        "holder's own": memory([holder], "Anonymous"),
                        "init's own": memory([init], "Anonymous"),
                        "holder's descriptors": count(holder, "fd"),
                        "init's descriptors": count(init, "fd"),
                        "threads": count(holder, "task"),
                        "holds": holds / MIB,
                    }
                )
            if number + 1 in (COMMANDS // 10, COMMANDS):
                time.sleep(SETTLE_SECONDS)
                at_rest.append(memory([holder], "Anonymous"))
    print(f"\nholder's own when idle, after a tenth and after all: {at_rest}")
    assert at_rest[1] - at_rest[0] < 0.25
    quarter = len(samples) // 4
    # In the first quarter, SQLite's cache may still be filling.
    first, early, late = (
        {name: statistics.median(it[name] for it in part) for name in samples[0]}
        for part in (samples[:quarter], samples[quarter : 2 * quarter], samples[-quarter:])
    )
    print(*(f"\n{name}: {first[name]:.3f}, {early[name]:.3f}, {late[name]:.3f}" for name in late))
    allowed = {"holder's own": 0.5, "init's own": 0.05, "holds": 0.001}
    allowed |= {"holder's descriptors": 2, "init's descriptors": 2, "threads": 1}
    assert {name for name, most in allowed.items() if late[name] - early[name] > most} == set()
    limited.call("verify", "c")
