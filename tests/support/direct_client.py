"""Checks, under any engine, that code reaches granted hosts without the proxy variables."""

import socket

from harness import Box
from network_namespace import IsolatedNetwork

# `greeting` returns what a server says first, or the name of the error.
GREETING = """
import socket
def greeting(host, port):
    try:
        with socket.create_connection((host, port), timeout=20) as peer:
            return peer.recv(99).decode()
    except OSError as error:
        return type(error).__name__
"""


def greet(peer: socket.socket) -> None:
    """Speaks first, and says the port that it was reached on."""
    peer.sendall(b"%d" % peer.getsockname()[1])


def check_engine(box: Box, network: IsolatedNetwork) -> None:
    for port in 22, 5432:
        network.listen(greet, port=port)
    source = f"""{GREETING}
own = socket.create_server(("127.0.0.1", 5432))
for host in "files.test", "a.cdn.test", "other.test":
    print(greeting(host, 22), greeting(host, 5432))
"""
    grants = [
        f"--allow-host={it}:{port}" for it in ("files.test", "*.cdn.test") for port in (22, 5432)
    ]
    run = box.py(source, *grants)
    assert run["stdout"] == "22 5432\n22 5432\ngaierror gaierror\n"
    assert (run["network"]["allowed"], run["network"]["missing"]) == (
        4,
        ["--allow-host other.test"],
    )
    run = box.py(source)
    assert (run["stdout"], run["network"]) == ("gaierror gaierror\n" * 3, None)
    assert run["unresolved"] == ["files.test", "a.cdn.test", "other.test"]
    assert set(network.dns.asked) == {"files.test", "a.cdn.test"}
