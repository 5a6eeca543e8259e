"""Has a server to run in a session, and checks that every kind of connection to it works."""

import asyncio
import hashlib
import http.client
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import websockets

from harness import DEADLINE, MIB

HTTP_PORT, WEBSOCKET_PORT, DIGEST_PORT = PORTS = 8000, 8001, 8002

# The server prints a line once it listens on all three ports.
SERVER = """
import asyncio, hashlib, http.server, socketserver, threading, websockets

class Pages(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        _, ending, size = self.path.split("/")
        self.send_response(200)
        if ending == "sized":
            self.send_header("Content-Length", size)
        else:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(hashlib.shake_128().digest(int(size)))

    def log_message(self, *words):
        pass

class Digest(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"ready\\n")
        self.wfile.write(hashlib.sha256(self.rfile.read()).digest() * 10000)

class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 64

async def shout(peer):
    async for message in peer:
        await peer.send(message.upper())

async def main():
    for port, handler in (8000, Pages), (8002, Digest):
        threading.Thread(target=Server(("127.0.0.1", port), handler).serve_forever).start()
    async with websockets.serve(shout, "127.0.0.1", 8001, compression=None):
        print(flush=True)
        await asyncio.Future()

asyncio.run(main())
"""


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=DEADLINE)


def hold(address):
    """Returns a connection to the digest port, on which the server is waiting for more."""
    peer = connect(address)
    assert peer.recv(6, socket.MSG_WAITALL) == b"ready\n"
    return peer


def is_closed(peer):
    """Waits for the other side to close the connection, and returns false if it sends instead."""
    try:
        return peer.recv(1) == b""
    except ConnectionResetError:
        return True


def check_pages(address, *pages):
    """Gets each page on one connection. Only the close of the connection ends a `closed` page."""
    connection = http.client.HTTPConnection(address, timeout=DEADLINE)
    for ending, size in pages:
        connection.request("GET", f"/{ending}/{size}")
        with connection.getresponse() as answer:
            is_whole = answer.read() == hashlib.shake_128().digest(size)
        assert is_whole, (ending, size)
    connection.close()


def check_half_close(address, size):
    data = os.urandom(size)
    with hold(address) as peer, peer.makefile("rb") as answer:
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        is_right = answer.read() == hashlib.sha256(data).digest() * 10000
    assert is_right


async def check_websocket(address):
    async with websockets.connect(f"ws://{address}") as peer:
        for message in "one", "two" * 100000:
            await peer.send(message)
            assert await peer.recv() == message.upper()


def check_ports(addresses):
    """`addresses` maps each of PORTS to the HOST:PORT that reaches it."""
    check_pages(addresses[HTTP_PORT], ("sized", 5), ("sized", 70000), ("closed", 5))
    check_pages(addresses[HTTP_PORT], ("sized", 24 * MIB), ("closed", 8 * MIB))
    asyncio.run(check_websocket(addresses[WEBSOCKET_PORT]))
    with ThreadPoolExecutor(8) as pool:
        sizes = [8 * MIB, 0, *range(1, 100000, 10000)]
        list(pool.map(lambda size: check_half_close(addresses[DIGEST_PORT], size), sizes))
