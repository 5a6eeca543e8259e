"""A worker's side of the protocol, written a second time, so that it can be bent."""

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


def account(state, status=0, code=0, skipped=0, failure=b""):
    flags = bool(failure), False, True, True
    numbers = struct.pack(">11Q", status, code, 1, 1, 1, *flags, skipped, 0)
    return numbers + sum_of(state) + b"\0" + failure + b"\0"


def pack(*objects):
    named = {f"objects/{sum_of(data).hex()}": data for data in objects}
    return tar_of({"format": b"outseal-bundle-1\n", **named})


class Pretender:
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

    def news(self, number, out=b"", journal=b"", started=True, **options):
        parts = b"".join(struct.pack(">I", len(part)) + part for part in (out, b"", journal))
        return self.call(
            "POST", "news", struct.pack(">QQ", number, started) + parts, **options
        ).data

    def deliver(self, told, *objects, **options):
        return self.call("POST", f"result/{sum_of(told).hex()}", pack(told, *objects), **options)
