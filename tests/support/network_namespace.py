"""Gives a test a network namespace that has only a loopback, and starts servers in it.

A DNS server inside the namespace answers for the tests' names. The names that stand for the outside
world have addresses that are reserved for documentation, and the loopback holds those addresses.
"""

import contextlib
import ctypes
import http.server
import ipaddress
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from types import SimpleNamespace

from harness import in_private_mounts, need_root, need_tools

OUTSIDE = "203.0.113.10"
OUTSIDE_V6 = "2001:db8::10"
CERTIFIED = ["files.test", "other.test", "*.cdn.test", "inner.test", "six.test"]
CERTIFIED += ["registry-1.docker.io", "pypi.org", "files.pythonhosted.org", "*.example.org"]
CERTIFIED += ["upload.pypi.org", "registry.npmjs.org", "crates.io", "*.crates.io", "*.golang.org"]
CERTIFIED += ["repo.maven.apache.org", "*.debian.org", "api.openai.com", "api.anthropic.com"]
CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def network_of(pid):
    """Moves this thread, and whatever it starts, to the network namespace of a process."""
    with open("/proc/thread-self/ns/net") as before, open(f"/proc/{pid}/ns/net") as other:
        assert LIBC.setns(other.fileno(), CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            yield
        finally:
            assert LIBC.setns(before.fileno(), CLONE_NEWNET) == 0


@contextlib.contextmanager
def own_network():
    """Moves this thread, and whatever it starts, to a new network namespace."""
    need_root()
    need_tools("ip")
    with network_of("thread-self"):
        assert LIBC.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        setup = f"link set lo up\naddr add {OUTSIDE} dev lo\n"
        setup += f"addr add {OUTSIDE_V6} dev lo nodad\n"  # nodad makes it usable at once.
        subprocess.run(["ip", "-batch", "-"], input=setup.encode(), check=True)
        yield


def write_certificates(folder):
    """Writes a new authority to ca.pem, and a certificate with its key to server.pem."""
    need_tools("openssl")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ",".join(f"DNS:{name}" for name in CERTIFIED)
    script = f"""
{new} -subj /CN=ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign
{new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \\
    -addext 'subjectAltName={names},IP:127.0.0.1' -addext basicConstraints=CA:FALSE
cat server.key >>server.pem
"""
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)


class Resolver(socketserver.BaseRequestHandler):
    def handle(self):
        query, out = self.request
        end = query.index(b"\0", 12)
        labels, at = [], 12
        while at < end:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels).lower(), query[end + 1 : end + 3]
        self.server.asked.append(name)
        known = self.server.names.get(name, [OUTSIDE] if name.endswith(".cdn.test") else None)
        if callable(known):
            known = known() if kind == b"\0\1" else []
        packed = [ipaddress.ip_address(address).packed for address in known or []]
        answers = [
            b"\xc0\x0c" + kind + struct.pack(">HIH", 1, 0, len(address)) + address
            for address in packed
            if (len(address) == 4) == (kind == b"\0\1")
        ]
        head = struct.pack(">5H", 0x8183 if known is None else 0x8180, 1, len(answers), 0, 0)
        out.sendto(query[:2] + head + query[12 : end + 5] + b"".join(answers), self.client_address)


class Server(socketserver.ThreadingTCPServer):
    """Calls `serve` with each connection. `connections` is a count, and `live` the open set."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address, serve, tls):
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, None)
        self.serve, self.tls = serve, tls
        self.port = self.server_address[1]
        self.connections = 0
        self.live = set()
        self.requests = []

    def verify_request(self, request, _):
        self.connections += 1
        return True

    def finish_request(self, request, _):
        mark = object()
        self.live.add(mark)
        with contextlib.suppress(OSError):
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self.tls.wrap_socket(request, server_side=True) if self.tls else request as peer:
                self.serve(peer)
        self.live.remove(mark)


class Site(http.server.BaseHTTPRequestHandler):
    """Serves `routes`: a path's value is its body, or a function that takes this handler."""

    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self.route

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def route(self):
        self.body = self.read_body()
        seen = {"method": self.command, "path": self.path, "headers": self.headers}
        self.server.requests.append(SimpleNamespace(**seen, body=self.body))
        routes = self.server.routes
        found = routes.get(self.path.partition("?")[0], routes.get("*"))
        if callable(found):
            found(self)
        else:
            self.answer(404 if found is None else 200, found or b"")

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def redirect(to, status=302):
    return lambda site: site.answer(status, b"moved", Location=to)


def stall(peer):
    """Reads until the other side is gone, and never answers."""
    while peer.recv(65536):
        pass


def echo(peer):
    while data := peer.recv(65536):
        peer.sendall(data)


class IsolatedNetwork:
    """Starts the DNS server and the other servers of one test's network namespace."""

    def __init__(self, folder, cleanup):
        self.folder, self.cleanup = folder, cleanup
        self.ca = folder / "ca.pem"
        self.trust = ["-i", f"ca={self.ca}", "-e", "CURL_CA_BUNDLE=/inbox/ca"]
        self.dns = self.keep(socketserver.UDPServer(("127.0.0.1", 53), Resolver))
        self.dns.asked = []
        self.dns.names = {
            "files.test": [OUTSIDE],
            "other.test": [OUTSIDE],
            "six.test": [OUTSIDE_V6],
            "inner.test": ["127.0.0.1"],
        }

    def keep(self, server):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.cleanup.callback(server.server_close)
        self.cleanup.callback(server.shutdown)
        return server

    def admit(self, box):
        """Makes the box's broker use this DNS server and trust the tests' certificates."""
        (self.folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        (self.folder / "nsswitch.conf").write_text("hosts: files dns\n")
        bind = f"mount --bind {self.folder}/$f /etc/$f"
        box.setup += in_private_mounts(f"for f in resolv.conf nsswitch.conf; do {bind}; done")
        box.env["SSL_CERT_FILE"] = str(self.ca)
        return box

    def listen(self, serve, address=OUTSIDE, port=0, tls=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if tls else None
        if tls:
            context.load_cert_chain(self.folder / "server.pem")
        return self.keep(Server((address, port), serve, context))

    def site(self, routes, address=OUTSIDE, port=None, tls=True):
        port = (443 if tls else 80) if port is None else port
        server = self.listen(lambda peer: Site(peer, None, server), address, port, tls)
        server.routes = routes
        return server

    def local_site(self, routes):
        """Starts a plain HTTP server on the loopback, and sets its `host` and `url`."""
        server = self.site(routes, "127.0.0.1", 0, tls=False)
        server.host = f"127.0.0.1:{server.port}"
        server.url = f"http://{server.host}"
        return server
