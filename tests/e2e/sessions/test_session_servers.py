"""Runs real servers and databases in sessions, and reaches them through published ports."""

import asyncio
import contextlib
import hashlib
import json
import os
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
import websockets

from harness import DEADLINE, MIB, wait_for

APP = """
import flask
app = flask.Flask(__name__)
app.get("/")(lambda: "{}")
"""

WEBSOCKET_SERVER = """
import asyncio, websockets
async def shout(socket):
    async for message in socket:
        await socket.send(message.upper())
async def main():
    async with websockets.serve(shout, "127.0.0.1", 8000):
        print(flush=True)
        await asyncio.Future()
asyncio.run(main())
"""

# This server answers only when the client has closed its half of the connection.
DIGEST_SERVER = """
import hashlib, socket, socketserver, sys
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(hashlib.sha256(self.rfile.read()).digest() * 100000)
class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    request_queue_size = 64
with Server((sys.argv[1], 8000), Handler) as server:
    print(flush=True)
    server.serve_forever()
"""

# Every transaction moves money between two accounts, so the total never changes.
BANK = """
import itertools, os, sqlite3
db = sqlite3.connect("bank.db", isolation_level=None)
for setting in "journal_mode=WAL", "synchronous=OFF", "wal_autocheckpoint=50", "mmap_size=99999999":
    db.execute(f"PRAGMA {setting}")
db.execute("CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance, padding)")
db.execute("CREATE TABLE moves (n)")
db.executemany("INSERT INTO accounts VALUES (?, 100, ?)", enumerate([os.urandom(2000)] * 200))
print(flush=True)
for n in itertools.count():
    db.execute("BEGIN")
    db.execute("UPDATE accounts SET balance = balance - 7 WHERE id = ?", [n * 7 % 200])
    db.execute("UPDATE accounts SET balance = balance + 7 WHERE id = ?", [n * 13 % 199])
    db.execute("INSERT INTO moves VALUES (?)", [n])
    db.execute("COMMIT")
"""


def serve(session, source, *words):
    return session.start_sh(
        f'exec python3 -c "$SOURCE" {" ".join(words)}', "-e", f"SOURCE={source}"
    )


def exchange(address, data):
    with socket.create_connection(address, timeout=DEADLINE) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as answer:
            return answer.read() == hashlib.sha256(data).digest() * 100000


def test_flask_reloads_when_a_put_changes_its_file(limited, start_limited):
    (limited.home / "app.py").write_text(APP.format("first"))
    limited.call("put", "c", "app.py")
    session = start_limited("--publish=5000")
    session.sh("python3 -m flask --debug run &")
    wait_for(lambda: session.get(5000) == "first")
    assert session.sh("curl -s localhost:5000")["stdout"] == "first"

    def has_reloaded():
        """The reloader starts after the server, and misses a change that comes before it."""
        (limited.home / "app.py").write_text(APP.format("second") + f"# {os.urandom(4).hex()}")
        limited.call("put", "c", "app.py")
        session.sh("sleep 1.5")
        return session.get(5000) == "second"

    wait_for(has_reloaded)
    limited.call("verify", "c")


def test_a_websocket_stays_open_across_seals_and_keeps_the_session_in_use(start):
    session = start("--publish=8000", "--idle=3s", "-e", f"SOURCE={WEBSOCKET_SERVER}")
    session.sh('mkfifo /tmp/up; python3 -c "$SOURCE" > /tmp/up & read line < /tmp/up')

    async def talk():
        async with websockets.connect("ws://{}:{}".format(*session.address(8000))) as connection:
            await connection.send("one")
            assert await connection.recv() == "ONE"
            session.sh("true")
            await asyncio.sleep(4)
            await connection.send("two" * 100000)
            assert await connection.recv() == "TWO" * 100000

    asyncio.run(talk())
    wait_for(session.has_ended)


@pytest.mark.parametrize("inside", ["127.0.0.1", "::1"])
def test_many_half_closed_connections_carry_their_bytes_whole(start, inside):
    session = start("--publish=8000")
    serve(session, DIGEST_SERVER, inside)
    with ThreadPoolExecutor(20) as pool:
        sizes = [0, 1, 8 * MIB] + [50000] * 37
        assert all(pool.map(lambda n: exchange(session.address(8000), os.urandom(n)), sizes))


def test_a_port_is_on_the_loopback_only_and_closes_with_the_session(solo, network, start):
    session = start("--publish=9000:8000", "--publish=8001")
    assert session.address(8000) == ("127.0.0.1", 9000)
    listening = {line.split()[3] for line in solo.host("ss -Hltn").splitlines()}
    assert {"127.0.0.1:9000", f"127.0.0.1:{session.address(8001)[1]}"} <= listening
    with session.connect(8000) as nobody_listens:
        assert nobody_listens.recv(1) == b""
    solo.refused("session", "start", "d", "--publish=9000:80", code=2, says="127.0.0.1:9000")
    assert [entry["channel"] for entry in solo.json("log")] == ["c"]
    session.stop()
    with pytest.raises(ConnectionRefusedError):
        session.connect(8000)


def test_a_published_port_never_leads_to_a_granted_host(solo, network, start):
    with socket.create_server(("127.0.0.1", 8000)) as canary:
        session = start("--allow-host=127.0.0.1:8000", "--publish=8000")
        with session.connect(8000) as connection:
            assert connection.recv(1) == b""
        canary.setblocking(False)
        with pytest.raises(BlockingIOError):
            canary.accept()
    proxy = session.sh("echo $HTTPS_PROXY")["stdout"].split(":")[-1].strip()
    flags = ["--allow-host=example.org", f"--publish={proxy}"]
    solo.refused("session", "start", "d", *flags, code=2, says="the proxy has port")


def test_forward_reaches_only_a_published_port_and_ends_with_the_session(solo, start):
    session = start("--publish=8000")
    serve(session, DIGEST_SERVER, "127.0.0.1")
    solo.refused("session", "forward", "c", "8001", code=2, says="--publish 8001")
    forward = solo.start("session", "forward", "c", "8000", "--json")
    host, port = json.loads(forward.stdout.readline())["address"].split(":")
    assert host == "127.0.0.1"
    assert all(exchange((host, int(port)), os.urandom(size)) for size in (0, MIB))
    session.stop()
    assert forward.wait(DEADLINE) == 0


def test_a_fork_of_sqlite_under_writes_is_a_valid_database(limited, start_limited):
    session = start_limited()
    serve(session, BANK)
    counts = []
    for number in range(6):
        session.sh("sleep 0.05")
        limited.call("fork", "c", f"fork{number}")
        limited.call("get", f"fork{number}", f"out{number}")
        assert (limited.home / f"out{number}/bank.db-wal").stat().st_size > 0
        with contextlib.closing(sqlite3.connect(limited.home / f"out{number}/bank.db")) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (20000,)
            counts += db.execute("SELECT count(*) FROM moves").fetchone()
    assert counts == sorted(counts) and counts[0] < counts[-1]
    query = "sqlite3 bank.db 'SELECT count(*) FROM moves'"
    assert int(limited.sh(query, channel="fork5")["stdout"]) == counts[-1]
