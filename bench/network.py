"""Defines the workloads that time a run whose host the proxy decrypts."""

import contextlib
import os
import socketserver
import ssl
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.context import Context
from bench.report import Row
from bench.timing import Contender, check, output, take_turns, timed

WARM_UPS = 3
MOST_SECONDS_ADDED = 0.010
MIB = 1 << 20
SECRET = "sk-bench-0123456789abcdefghijklmnopqrstuvwxyz"


def grant(context: Context) -> Iterator[Row]:
    """Times an empty step. It makes no request, so nothing has to listen at the granted host."""
    store = context.new_store()
    os.environ["TOKEN"] = SECRET
    flags = {
        "outseal": ["--secret=TOKEN@127.0.0.1:1", "--read-host=127.0.0.1:2"],
        "with no grant": [],
        "with --allow-host": ["--allow-host=127.0.0.1:1"],
    }
    contenders = [
        Contender(name, partial(timed, *store.command("run", "-q", "-c", "c", *given, "true")))
        for name, given in flags.items()
    ]
    context.settle()
    figures = take_turns(contenders, context.scale.steps, context.slow_peers, WARM_UPS)
    check(store.entries() == 3 * (WARM_UPS + len(figures[0].samples)), "a step was not sealed")
    target = (figures[1].median or 0) + MOST_SECONDS_ADDED
    title = "an empty step with a secret for a host, and a read-only host"
    yield Row(title, "seconds", figures, target, absolute=True)


@contextlib.contextmanager
def _serving(folder: Path, mebibytes: int) -> Iterator[str]:
    """Serves random bytes over TLS, and yields the address. The certificate is in the folder."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    output("openssl", *words.split(), *names, "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    block = os.urandom(MIB)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with tls.wrap_socket(self.request, server_side=True) as peer:
                peer.recv(MIB)
                peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (mebibytes * MIB))
                for _ in range(mebibytes):
                    peer.sendall(block)
                peer.recv(MIB)  # The client closes first, once it has read everything.

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def download(context: Context) -> Iterator[Row]:
    """Times curl in a container, by curl's own clock."""
    store, folder = context.new_store(), context.new_folder("tls")
    mebibytes = context.scale.large_mib
    certificate = folder / "certificate.pem"
    os.environ.update(TOKEN=SECRET, SSL_CERT_FILE=str(certificate))

    def fetch(address: str, flags: list[str], options: str) -> float:
        report = "'%{size_download} %{time_total}'"
        script = f"curl -sSf -o /dev/null -w {report} {options} https://{address}/"
        size, seconds = output(*store.command("run", "-q", *flags, "sh", "-c", script)).split()
        check(int(size) == mebibytes * MIB, "the download is not whole")
        return float(seconds)

    with _serving(folder, mebibytes) as address:
        ways = [
            ([f"--read-host={address}"], ""),
            ([f"--secret=TOKEN@{address}"], '-H "Authorization: Bearer $TOKEN"'),
            ([f"--allow-host={address}", f"--input=ca={certificate}"], "--cacert /inbox/ca"),
        ]
        names = ["outseal", "outseal", "a plain tunnel"]
        contenders = [
            Contender(name, partial(fetch, address, *way))
            for name, way in zip(names, ways, strict=True)
        ]
        reading, with_secret, tunnel = take_turns(contenders, context.scale.copies, False, 1)
    del os.environ["SSL_CERT_FILE"]
    title = f"a download of {mebibytes:,} MiB"
    yield Row(f"{title} from a read-only host", "seconds", [reading, tunnel], 2)
    yield Row(f"{title} with a secret", "seconds", [with_secret, tunnel], 2)
