"""Implements a worker's side of the cluster protocol, so that a test can break its rules."""

import hashlib
import re
import secrets
import struct

from harness import REPO
from http_server import Client, tar_of

VERSION = "{}/{}".format(
    re.search(r"outseal VERSION (\S+)", (REPO / "CMakeLists.txt").read_text())[1],
    re.search(r"REVISION = (\d+)", (REPO / "broker/cluster/protocol.c").read_text())[1],
)


def sum_of(data):
    return hashlib.sha256(data).digest()


def file(name, data, size=None):
    tail = struct.pack(">QqI", len(data) if size is None else size, 0, 0)
    return b"f%s\0\1\244%s%s" % (name.encode(), sum_of(data), tail)


def folder(name, inner):
    return b"d%s\0\1\355%s" % (name.encode(), sum_of(inner))


def node(*entries):
    return b"outseal-tree-1\n" + b"".join(entries)


EMPTY = node()


def encode_outcome(
    state, status=0, code=0, skipped=0, listed=b"", failure=b"", home=EMPTY, root=None, fit=3
):
    """Encodes the outcome that a worker reports for a run. A tree that is None is not returned."""
    flags = bool(failure), False, True
    encoded = struct.pack(">9Q", status, code, 1, 1, 1, *flags, fit) + b"\0\0" + failure + b"\0"
    for tree, count, items in (state, skipped, listed), (home, 0, b""), (root, 0, b""):
        encoded += struct.pack(">Q", 0) if tree is None else struct.pack(">Q", 1) + sum_of(tree)
        encoded += struct.pack(">QQI", count, 0, len(items)) + items
    return encoded


def pack(*objects):
    named = {f"objects/{sum_of(data).hex()}": data for data in (*objects, EMPTY)}
    return tar_of({"format": b"outseal-bundle-1\n", **named})


class FakeWorker:
    def __init__(self, url, variables, ca=None):
        self.variables = dict(variables)
        self.id = variables["OUTSEAL_WORKER_RUN"]
        self.token = f"{variables['OUTSEAL_WORKER_TOKEN']}.{secrets.token_hex(32)}"
        self.version = VERSION
        self.client = Client(url, self.token, ca)

    def call(self, method, route, body=None, **options):
        target = f"/worker/{self.id}/{route}"
        return self.client.call(method, target, body, Outseal_Worker=self.version, **options)

    def claim(self, status=200, says=""):
        name = self.variables["OUTSEAL_WORKER_POD"].encode()
        for _ in range(60):
            if (answer := self.call("POST", "claim", name, status=None)).status != 429:
                break
        assert status in (None, answer.status) and says.encode() in answer.data, answer.data
        return answer

    def update(self, number, out=b"", journal=b"", started=True, **options):
        parts = b"".join(struct.pack(">I", len(part)) + part for part in (out, b"", journal, b""))
        return self.call(
            "POST", "update", struct.pack(">QQ", number, started) + parts, **options
        ).data

    def deliver(self, outcome, *objects, **options):
        return self.call(
            "POST", f"result/{sum_of(outcome).hex()}", pack(outcome, *objects), **options
        )
