"""Computes a folder's state digest from docs/formats.md, without the product's code."""

import hashlib
import os
import stat
import struct


def node(folder):
    data = b"outseal-tree-1\n"
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        status = os.lstat(path)
        mode = struct.pack(">H", stat.S_IMODE(status.st_mode))
        if stat.S_ISLNK(status.st_mode):
            data += b"l" + name + b"\0" + os.readlink(path) + b"\0"
        elif stat.S_ISDIR(status.st_mode):
            data += b"d" + name + b"\0" + mode + hashlib.sha256(node(path)).digest()
        else:
            with open(path, "rb") as file:
                digest = hashlib.sha256(file.read()).digest()
            times = struct.pack(">QqI", status.st_size, *divmod(status.st_mtime_ns, 10**9))
            data += b"f" + name + b"\0" + mode + digest + times
    return data


def state_digest(folder):
    return "sha256:" + hashlib.sha256(node(os.fsencode(folder))).hexdigest()
