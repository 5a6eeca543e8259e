"""Refuses what a retired key signed after its rotation, by the same rule as `outseal --remote`.

A copy of a store from before a rotation still has the old key, and knows nothing of the new one.
So a client that has several keys asks the server how they are related. Each must be in the chain of
rotations of the entry's log, or be seen to sign another log. If one of them took the log over, the
server must prove that the entry was in the log by then.
"""

import base64
import hashlib
import json
from dataclasses import dataclass

from outseal._broker import forged, parsing, route
from outseal._receipt import Receipt, Statement, key_id
from outseal._transport import Json, Transport
from outseal.errors import Conflict, NotFound


@dataclass(frozen=True)
class RotationEntry:
    """Describes one half of a key rotation, which consists of two entries."""

    statement: Statement
    accepts: bool  # The successor signed this half. The retired key signs the other.
    retired: bytes
    successor: bytes

    @classmethod
    def of(cls, document: Json) -> "RotationEntry":
        """Reads an entry. It names its own key, so it is parsed before its signature is checked."""
        receipt = Receipt(document)
        request = json.loads(receipt.payload)["predicate"]["buildDefinition"]["externalParameters"]
        accepts = {"retire": False, "accept": True}[request["action"]]
        retired, successor = (base64.b64decode(request[name]) for name in ("retired", "successor"))
        statement = receipt.verify(successor if accepts else retired)
        if statement.kind != "key":
            raise forged("an entry that it gives as a rotation is none")
        return cls(statement, accepts, retired, successor)


def _keys_of_chain(chain: list[RotationEntry]) -> list[bytes]:
    """Returns the keys of one log from the oldest on, if its halves are whole rotations."""
    keys = [half.retired for half in chain[:1]]
    for first, second in zip(chain[::2], chain[1::2], strict=True):
        if (
            (first.accepts, second.accepts) != (False, True)
            or second.statement.log_index != first.statement.log_index + 1
            or (first.retired, first.successor) != (second.retired, second.successor)
            or first.retired != keys[-1]
        ):
            raise forged("its key rotations do not follow from each other")
        keys.append(first.successor)
    return keys


def _root(leaf: bytes, index: int, size: int, path: list[bytes]) -> bytes:
    """Returns the root that an RFC 6962 audit path leads to. The last hash is the highest."""
    if size == 1:
        if path:
            raise ValueError("the path is too long")
        return hashlib.sha256(b"\0" + leaf).digest()
    left = 1 << (size - 1).bit_length() - 1
    if index < left:
        return hashlib.sha256(b"\1" + _root(leaf, index, left, path[:-1]) + path[-1]).digest()
    right = _root(leaf, index - left, size - left, path[:-1])
    return hashlib.sha256(b"\1" + path[-1] + right).digest()


class Rotations:
    """Holds the server's evidence about the client's keys. A single key needs none."""

    def __init__(self, transport: Transport, keys: set[bytes], source: str) -> None:
        self._transport, self._keys, self._source = transport, keys, source
        self._halves: list[RotationEntry] = []
        self._logs_signed: set[tuple[bytes, str]] = set()
        if len(keys) == 1:
            return
        try:
            answer = transport.get("/v1/signers")
        except NotFound:
            raise forged(
                f"it cannot show which of the keys in {source} are retired; upgrade the server, "
                "or give only its newest key as key="
            ) from None
        with parsing("its account of its keys"):
            self._take(answer)

    def _take(self, answer: Json) -> None:
        by_id = {key_id(key): key for key in self._keys}
        halves = map(RotationEntry.of, answer["rotations"])
        self._halves = sorted(halves, key=lambda half: half.statement.log_index)
        statements = [half.statement for half in self._halves]
        for receipt in map(Receipt, answer["samples"]):
            if receipt.signer in by_id:
                statements.append(receipt.verify(by_id[receipt.signer]))
        self._logs_signed = {(statement.key, statement.origin) for statement in statements}

        # The signer and the origin are only the server's word. Checking them keeps a request from
        # being sent to a copy, and every receipt is still checked by itself.
        signer = answer["signer"]
        self._find_takeover(signer, answer["origin"])
        if any(key_id(half.retired) == signer for half in self._halves):
            raise forged(f"it signs with {signer}, which was retired")

    def _find_takeover(self, signer: str, origin: str) -> Statement | None:
        """Returns the entry with which the client's newest key after `signer` took over the log."""
        chain = [half for half in self._halves if half.statement.origin == origin]
        linked = list(map(key_id, _keys_of_chain(chain)))
        linked = linked if signer in linked else [signer]
        elsewhere = {key for key, log in self._logs_signed if log != origin}
        for other in map(key_id, self._keys - elsewhere):
            if other not in linked:
                raise forged(
                    f"it signs with {signer}, and its log has no trace of the key {other} in "
                    f"{self._source}, so it may be a copy that still uses a retired key; if that "
                    "second key was never this server's, remove it"
                )
        later = linked[linked.index(signer) + 1 :]
        for half in reversed(chain):
            if half.accepts and half.successor in self._keys and key_id(half.successor) in later:
                return half.statement
        return None

    def check(self, entry: Statement) -> None:
        if len(self._keys) == 1:
            return
        signer = key_id(entry.key)
        ends = [half.statement for half in self._halves if not half.accepts]
        for end in ends:
            earlier = entry.origin == end.origin and entry.log_index < end.log_index
            if end.key == entry.key and not earlier and end.digest != entry.digest:
                raise forged(f"{entry.id} is signed by {signer}, which was retired by {end.id}")
        takeover = self._find_takeover(signer, entry.origin)
        if takeover and not self._is_included(entry, takeover):
            raise forged(
                f"{entry.id} is signed by {signer}, which was retired, and the server does not "
                f"prove that it was in the log before the rotation {takeover.id}"
            )

    def _is_included(self, entry: Statement, takeover: Statement) -> bool:
        size = takeover.log_index
        try:
            answer = self._transport.get(route(entry.id, "inclusion"), size=size)
        except (Conflict, NotFound):
            return False
        path = [bytes.fromhex(item) for item in answer["hashes"]]
        if entry.log_index >= size or any(len(item) != 32 for item in path):
            return False
        root = _root(bytes.fromhex(entry.digest), entry.log_index, size, path)
        return bool(root.hex() == takeover.internal["logRoot"]["sha256"])
