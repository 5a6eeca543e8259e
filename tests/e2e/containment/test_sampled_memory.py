"""Tests that sampling counts memory that no process's own figures show.

Every program here uses a finite amount of memory, and ends by itself.
"""

import pytest

from harness import MIB, limited_by, long_only, need_tools
from memory_hogs import START, TCP

# Each program holds between 90 and 300 MiB.
HOGS = {
    "sockets": """
for _ in range(600):
    kept.append(socket.socketpair())
    fill(kept[-1][0])
""",
    "closed senders of single bytes": """
for _ in range(600):
    sender, receiver = socket.socketpair()
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200_000)
    fill(sender, 1)
    sender.close()
    kept.append(receiver)
""",
    "connections that nobody accepts": """
server = socket.socket(socket.AF_UNIX)
server.bind("/tmp/socket")
server.listen(1000)
for _ in range(600):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("/tmp/socket")
        fill(client)
""",
    "pipes": """
for _ in range(2000):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    os.write(writer, bytes(1 << 16))
    os.close(writer)
""",
    "enlarged pipes": """
for _ in range(150):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with contextlib.suppress(PermissionError):
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, MIB)
    os.write(writer, bytes(MIB))
""",
    "unmapped pages": """
for _ in range(100):
    kept.append(mmap.mmap(-1, 2 * MIB))
    kept[-1].write(bytes(2 * MIB))
    kept[-1].madvise(mmap.MADV_DONTNEED)
    time.sleep(0.003)
""",
    "memfds that are only mapped": """
for _ in range(100):
    fd = memfd()
    libc.mmap(None, 2 * MIB, mmap.PROT_READ, mmap.MAP_SHARED, fd, 0)
    os.close(fd)
""",
    "descriptors in flight": """
sender, receiver = socket.socketpair()
for _ in range(100):
    fd = memfd()
    socket.send_fds(sender, [b"x"], [fd])
    os.close(fd)
""",
    "a process that is not dumpable": """
assert libc.prctl(4, 0, 0, 0, 0) == 0  # PR_SET_DUMPABLE
kept = [memfd() for _ in range(100)]
""",
    "a program that cannot be read": """
os.system(f"cp {sys.executable} /tmp/python; chmod 111 /tmp/python")
hog = "for _ in range(100): os.write(os.memfd_create('m'), bytes(2 << 20)); time.sleep(0.003)"
subprocess.run(["/tmp/python", "-c", f"import os, time\\n{hog}\\ntime.sleep(30)"])
""",
    "message queues": """
for _ in range(10000):
    assert libc.msgsnd(queue := libc.msgget(0, 0o600), b"\\1" * 8008, 8000, 0) == 0
    libc.msgsnd(queue, b"\\1" * 8008, 8000, 0)
""",
    "semaphores": "for _ in range(80): assert libc.semget(0, 32000, 0o600) >= 0",
    "page tables": """
area = mmap.mmap(-1, 60_000 * MIB, mmap.MAP_PRIVATE, mmap.PROT_READ)
area.madvise(mmap.MADV_NOHUGEPAGE)
sum(area[at] for at in range(0, len(area), 2 * MIB))
""",
}

UDP = """
sender = socket.socket(type=socket.SOCK_DGRAM)
for _ in range(800):
    kept.append(socket.socket(type=socket.SOCK_DGRAM))
    kept[-1].bind(("127.0.0.1", 0))
    for _ in range(5):
        sender.sendto(bytes(60000), kept[-1].getsockname())
"""

sampled = limited_by("user-sampled", long_only("root-sampled"))


@sampled
@pytest.mark.parametrize("hog", [*HOGS, "tcp", "udp"])
def test_memory_outside_any_process_is_counted(limited, hog):
    source = (HOGS | {"tcp": TCP, "udp": UDP})[hog]
    run = limited.py(f"{START}{source}\ntime.sleep(30)", "--memory=64M", code=137)
    assert run["status"] == "memory_limit"
    assert run["usage"]["peak_memory"] > 64 * MIB


@limited_by("root-sampled")
@pytest.mark.parametrize("hog", ["sockets", "pipes", "a process that is not dumpable", "tcp"])
def test_root_counts_such_memory_too(limited, hog):
    test_memory_outside_any_process_is_counted(limited, hog)


@limited_by("root-cgroups")
def test_cgroup_v1_bounds_tcp_buffers(limited):
    run = limited.py(f"{START}{TCP}\nprint(sent)", "--memory=64M")
    assert int(run["stdout"]) < 128 * MIB


INNOCENTS = {
    "a memfd that was closed": """
for _ in range(4):
    fd = os.memfd_create("m")
    for _ in range(60):
        os.write(fd, bytes(MIB))
    time.sleep(0.3)
    os.close(fd)
    held = bytearray(b"x") * (60 * MIB)
    time.sleep(0.05)
    del held
""",
    "idle pipes and sockets": """
kept = [os.pipe() for _ in range(2000)] + [socket.socketpair() for _ in range(1500)]
kept += [socket.socketpair()[0] for _ in range(1500)]
""",
    "a large shared mapping that is hardly used": "area = mmap.mmap(-1, 1024 * MIB); area[0] = 1",
    "shared mappings that come and go": """
for _ in range(10):
    with mmap.mmap(-1, 60 * MIB) as area:
        for at in range(0, len(area), 4096):
            area[at] = 1
""",
    "multiprocessing": """
import multiprocessing
with multiprocessing.Pool(8) as pool, multiprocessing.Manager() as manager:
    assert sum(pool.map(len, [bytes(100_000)] * 500)) == 50_000_000
    assert pool.apply(len, [manager.list([1, 2])]) == 2
    pool.apply(repr, [multiprocessing.Pipe()[0]])
""",
}


@sampled
@pytest.mark.parametrize("program", INNOCENTS)
def test_a_program_within_its_limit_is_left_alone(limited, program):
    limited.py(f"{START}{INNOCENTS[program]}\ntime.sleep(0.3)", "--memory=100M")


@sampled
def test_node_serves_itself_and_its_children(limited):
    need_tools("node")
    source = """
const server = require("http").createServer((_, reply) => reply.end("x".repeat(1e6)));
server.listen(0, "127.0.0.1", async () => {
    const get = async () => (await fetch(`http://127.0.0.1:${server.address().port}`)).text();
    const bodies = await Promise.all(Array.from({length: 20}, get));
    console.log(`${require("child_process").execSync("wc -c", {input: bodies.join("")})}`);
    process.exit(0);
});
"""
    assert limited.run(["node", "-e", source], "--memory=256M")["stdout"].split() == ["20000000"]
