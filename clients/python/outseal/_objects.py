"""Reads the stored objects that a server sends, and the folders and changes that they describe.

Each object is indexed by the digest of its own bytes. It is looked up only by a digest that a
receipt signs, or that another such object contains. Everything read here was therefore signed.
"""

import hashlib
import io
import os
import struct
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass

from outseal._broker import forged
from outseal._transport import Json
from outseal.results import File, lossy, named_bytes

NODE_HEADER = b"outseal-tree-1\n"
EMPTY_FOLDER = hashlib.sha256(NODE_HEADER).hexdigest()
FILE_FIELDS = struct.Struct(">H32sQ12x")
FOLDER_FIELDS = struct.Struct(">H32s")


@dataclass(frozen=True)
class Item:
    """Describes one entry of a folder. Times are left out, because changes ignore them."""

    type: str
    mode: int = 0
    digest: str | None = None
    size: int | None = None
    target: bytes | None = None

    def as_file(self, path: bytes) -> File:
        digest = self.digest and f"sha256:{self.digest}"
        target = None if self.target is None else lossy(self.target)
        executable = self.type == "file" and bool(self.mode & 0o100)
        return File(os.fsdecode(path), self.type, self.size, digest, target, executable)


Folder = dict[bytes, Item]


def _parse_node(node: bytes) -> Folder:
    if not node.startswith(NODE_HEADER):
        raise ValueError("it is not a tree node")
    folder, at = {}, len(NODE_HEADER)
    while at < len(node):
        kind, end = node[at : at + 1], node.index(0, at)
        name, at = node[at + 1 : end], end + 1
        if kind == b"f":
            mode, digest, size = FILE_FIELDS.unpack_from(node, at)
            folder[name], at = Item("file", mode, digest.hex(), size), at + FILE_FIELDS.size
        elif kind == b"d":
            mode, digest = FOLDER_FIELDS.unpack_from(node, at)
            folder[name], at = Item("folder", mode, digest.hex()), at + FOLDER_FIELDS.size
        elif kind == b"l":
            end = node.index(0, at)
            folder[name], at = Item("link", target=node[at:end]), end + 1
        else:
            raise ValueError("an entry has an unknown type")
    return folder


class Excerpt:
    """Holds the objects of one answer from `/v1/runs/REF/excerpt`."""

    def __init__(self, tar: bytes) -> None:
        self._objects = {EMPTY_FOLDER: NODE_HEADER}
        self.marks: set[str] = set()  # Marks such as "pruned/ID" are not signed.
        with tarfile.open(fileobj=io.BytesIO(tar), mode="r:") as archive:
            for member in archive:
                kind, _, name = member.name.partition("/")
                content = tar[member.offset_data : member.offset_data + member.size]
                if kind != "objects":
                    self.marks.add(member.name)
                elif hashlib.sha256(content).hexdigest() == name:
                    self._objects[name] = content
                else:
                    raise forged("an object that it sent does not have its digest")

    def __contains__(self, digest: str) -> bool:
        return digest in self._objects

    def __getitem__(self, digest: str) -> bytes:
        if digest not in self._objects:
            raise forged(f"it leaves out the object sha256:{digest}, which the receipt leads to")
        return self._objects[digest]

    def folder(self, digest: str | None) -> Folder:
        return _parse_node(self[digest]) if digest else {}

    def changes(self, before: str | None, after: str | None, prefix: bytes = b"") -> Iterator[Json]:
        """Yields the differences between two folders, as a run object lists them."""
        if before == after:
            return
        # With a slash after a folder's name, these sort as paths do, and a folder that replaces a
        # file is a deletion and an addition.
        old, new = (
            {name + b"/" * (item.type == "folder"): item for name, item in self.folder(at).items()}
            for at in (before, after)
        )
        for name in sorted(name for name in old.keys() | new if old.get(name) != new.get(name)):
            was, now = old.get(name), new.get(name)
            item = now or old[name]
            own_change = was.mode != now.mode if was and now else item.digest == EMPTY_FOLDER
            if item.type != "folder" or own_change:
                kind = "modified" if was and now else "added" if now else "deleted"
                yield _describe_change((prefix + name).rstrip(b"/"), kind, item)
            if item.type == "folder":
                sides = (was.digest if was else None), (now.digest if now else None)
                yield from self.changes(*sides, prefix + name)


def _describe_change(path: bytes, kind: str, item: Item) -> Json:
    written = kind != "deleted" and item.type == "file"
    return {
        **named_bytes("path", path),
        "change": kind,
        "size": item.size if written else None,
        "digest": f"sha256:{item.digest}" if written else None,
        **({} if item.type == "file" else {"type": item.type}),
    }
