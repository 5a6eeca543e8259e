"""Makes, finds and damages stored content for the suites of prune, gc, fsck and backup."""

import os
import random
import re
import struct
import zlib
from pathlib import Path

from harness import MIB


def marker(number):
    """Returns bytes that encode `number`. No two markers are alike, so they do not compress."""
    salt = random.getrandbits(32)
    body = struct.pack("II", salt, salt ^ number)
    return b"<m" + body + struct.pack("I", zlib.crc32(body))


def noise(size, number):
    """Returns bytes that do not compress, with markers of `number` all through them."""
    step = 114 if size < 20000 else 4082
    return b"".join(marker(number) + os.urandom(step) for _ in range(size // (step + 14) + 1))


def markers_in(folder):
    """Returns the number of each marker that any file beneath the folder holds."""
    found = set()
    for path in filter(Path.is_file, folder.rglob("*")):
        for match in re.findall(rb"<m(?=(.{12}))", path.read_bytes(), re.S):
            salt, masked, check = struct.unpack("III", match)
            if check == zlib.crc32(match[:8]):
                found.add(salt ^ masked)
    return found


def put(box, channel, **files):
    for name, data in files.items():
        (box.home / name).write_bytes(data)
    return box.json("put", channel, *files)["id"]


def versions(box, channel, count, size=100):
    """Puts `count` versions of one file, and returns the ids of their entries."""
    return [put(box, channel, data=noise(size, n)) for n in range(count)]


def store_size(box):
    return sum(path.stat().st_size for path in box.store.glob("store.db*")) / MIB


def assert_sound(box, *flags):
    report = box.json("fsck", *flags)
    assert report["ok"] and report["problems"] == []
    return report


def damage(box, content):
    """Changes one byte of the chunk that begins `content`, and leaves log excerpts alone."""
    [(digest, data)] = box.sql(
        "SELECT digest, data FROM chunks WHERE instr(data, ?) > 0 AND size != 65536", content[:60]
    )
    box.sql(
        "UPDATE chunks SET data = ? WHERE digest = ?", data[:-1] + bytes([data[-1] ^ 1]), digest
    )
