"""Signs false entries and false bundles, as a dishonest holder of a store's key could."""

import base64
import hashlib
import io
import json
import tarfile

from cryptography.hazmat.primitives import serialization as keys

PAYLOAD_TYPE = "application/vnd.in-toto+json"


def digest(data):
    return hashlib.sha256(data).digest()


def b64(data):
    return base64.b64encode(data).decode()


def signed_bytes(payload):
    return b"DSSEv1 28 %s %d %s" % (PAYLOAD_TYPE.encode(), len(payload), payload)


def place(statement):
    return statement["predicate"]["buildDefinition"]["internalParameters"]


def request(statement):
    return statement["predicate"]["buildDefinition"]["externalParameters"]


def dependency(statement, name):
    items = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    return next(item for item in items if item["name"] == name)


def metadata(statement):
    return statement["predicate"]["runDetails"]["metadata"]


class Key:
    def __init__(self, store):
        self.secret = keys.load_pem_private_key((store / "signing.key").read_bytes(), None)
        self.public = self.secret.public_key().public_bytes(
            keys.Encoding.Raw, keys.PublicFormat.Raw
        )
        self.id = "SHA256:" + b64(digest(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + self.public))[:-1]

    def note(self, text):
        name = text.partition("\n")[0]
        hint = digest(name.encode() + b"\n\x01" + self.public)[:4]
        return f"{text}\n\u2014 {name} {b64(hint + self.secret.sign(text.encode()))}\n".encode()


def rewrite(box, ref, change, key=None):
    """Replaces an entry with a changed one, which is validly signed and has the same place."""
    key = key or Key(box.store)
    statement = box.statement(ref)
    id = metadata(statement)["invocationId"]
    [(old,)] = box.sql("SELECT digest FROM entries WHERE id = ?", id)
    change(statement)
    payload = json.dumps(statement, separators=(",", ":")).encode()
    signed = signed_bytes(payload)
    box.sql(
        "UPDATE entries SET id = ?, digest = ?, key_id = ?, signature = ?, statement = ? "
        "WHERE id = ?",
        *(
            metadata(statement)["invocationId"],
            digest(signed),
            key.id,
            key.secret.sign(signed),
            payload,
            id,
        ),
    )
    box.sql(
        "DELETE FROM summaries WHERE position = (SELECT position FROM log WHERE entry = ?)", old
    )
    for table in "log", "heads", "rotations":
        box.sql(f"UPDATE {table} SET entry = ? WHERE entry = ?", digest(signed), old)


def cut_log(box, size):
    """Removes the newest entries, and restores every index to what it was before them."""
    cut = "(SELECT entry FROM log WHERE position >= ?)"
    box.sql(f"DELETE FROM entries WHERE digest IN {cut}", size)
    box.sql(f"DELETE FROM rotations WHERE entry IN {cut}", size)
    box.sql("DELETE FROM log WHERE position >= ?", size)
    box.sql("DELETE FROM summaries WHERE position >= ?", size)
    box.sql("UPDATE store SET log_size = ?", size)
    box.sql("DELETE FROM heads")
    box.sql(
        "REPLACE INTO heads SELECT channel, entry FROM log WHERE channel NOTNULL ORDER BY position"
    )


class Bundle(dict):
    """Maps the names of a bundle's members to their bytes, in the bundle's order."""

    def __init__(self, path):
        with tarfile.open(path) as tar:
            super().__init__({member.name: tar.extractfile(member).read() for member in tar})

    def named(self, prefix):
        return [name for name in self if name.startswith(prefix)]

    def seal(self, key, head=None):
        """Signs the members as they now are."""
        heading, old_head, *_ = self.pop("manifest").decode().split("\n")
        roll = "".join(f"{digest(body).hex()} {len(body)} {name}\n" for name, body in self.items())
        lines = [heading, head or old_head, f"key {key.id}"]
        self["manifest"] = key.note("\n".join([*lines, f"roll {digest(roll.encode()).hex()}", ""]))
        return self

    def tar(self, *extra):
        """Returns a tar, with the (header, body) pairs of `extra` before its last member."""
        members = [(tarfile.TarInfo(name), body) for name, body in self.items()]
        out = io.BytesIO()
        with tarfile.open(fileobj=out, mode="w") as tar:
            for header, body in [*members[:-1], *extra, members[-1]]:
                header.size = len(body)
                tar.addfile(header, io.BytesIO(body))
        return out.getvalue()
