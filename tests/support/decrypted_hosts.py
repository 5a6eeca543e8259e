"""Holds what the tests of `--read-host` and `--secret NAME@HOST` share."""

import base64
import json
from typing import Any

from harness import Box
from network_namespace import Site
from proxy_client import RAW

VALUE = "42-canary/0123+4567 89~"
READ = ["--read-host", "files.test"]
SECRET = ["--secret", "TOKEN@files.test"]

# `connect` opens TLS through the proxy, and `ask` returns the whole answer to some bytes.
TLS_CLIENT = f"""{RAW}
import json, os
context = ssl.create_default_context()
def connect(host="files.test", port=443):
    peer = tunnel(f"{{host}}:{{port}}")
    return context.wrap_socket(peer, server_hostname=host, suppress_ragged_eofs=False)
def ask(request):
    with connect() as peer:
        peer.sendall(request)
        return peer.makefile("rb").read().decode("latin-1")
"""


def request(line: str, *headers: str, body: bytes = b"") -> bytes:
    """Returns a request after which the connection closes. A body gets its Content-Length."""
    length = [f"Content-Length: {len(body)}"] if body else []
    lines = [f"{line} HTTP/1.1", "Connection: close", *headers, *length, "", ""]
    return "\r\n".join(lines).encode() + body


def answers(box: Box, requests: list[bytes], *flags: str) -> list[str]:
    """Sends each request to files.test in one run, with the placeholder in place of $TOKEN."""
    (box.home / "requests").write_text(json.dumps([it.decode("latin-1") for it in requests]))
    source = f"""{TLS_CLIENT}
token = os.environ.get("TOKEN", "")
requests = [it.replace("$TOKEN", token) for it in json.load(open("/inbox/requests"))]
json.dump([ask(it.encode("latin-1")) for it in requests], open("answers", "w"))
"""
    box.py(source, "-i", "requests=requests", "--timeout=200", *flags)
    return json.loads(box.out("cat", "c:answers"))


def statuses(replies: list[str]) -> list[int]:
    return [int(reply.split()[1]) for reply in replies]


def basic(login: str) -> str:
    return "Basic " + base64.b64encode(login.encode()).decode()


def repeat_request(site: Site) -> None:
    site.answer(200, f"{site.path}\n{site.headers}".encode())


def keys_seen(site: Any) -> list[str]:
    """Returns the X-Key header of each request that a server got."""
    return [it.headers["X-Key"] for it in site.requests]
