"""Checks a receipt's signature, and reads its statement. See docs/formats.md."""

import base64
import hashlib
import json
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from outseal._broker import forged
from outseal._transport import Json
from outseal.errors import OutsealError

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPES = (
    "https://in-toto.io/Statement/v1",
    "https://slsa.dev/provenance/v1",
    "urn:outseal:entry",
)
KINDS = ("run", "put", "fork", "reset", "merge", "drop", "rename", "import", "key", "prune")
DEPENDENCIES = {"parent", "merged", "parent-state", "parent-home", "parent-root"}
DEPENDENCIES |= {"image", "inbox", "stdin", "env/caller", "env/operator"}
STORED_BYPRODUCTS = {"stdout", "stderr", "network", "unresolved", "cell", "home", "root"}


def key_id(key: bytes) -> str:
    digest = hashlib.sha256(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + key).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    if len(members := dict(pairs)) != len(pairs):
        raise ValueError("a name is repeated")
    return members


def _by_name(resources: list[Json]) -> dict[str, Json]:
    return _without_duplicates([(resource["name"], resource) for resource in resources])


class Receipt:
    """Holds a receipt whose signature has not been checked yet."""

    def __init__(self, document: Json) -> None:
        envelope = document["dsseEnvelope"]
        (signature,) = envelope["signatures"]
        self.signer: str = signature["keyid"]
        self.payload = base64.b64decode(envelope["payload"], validate=True)
        self._signature = base64.b64decode(signature["sig"], validate=True)
        self.document = document
        # The signature does not cover these members, so they must be just what Outseal writes.
        if document != {
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
            "verificationMaterial": {"publicKey": {"hint": self.signer}},
            "dsseEnvelope": {
                "payloadType": PAYLOAD_TYPE,
                "payload": envelope["payload"],
                "signatures": [{"keyid": self.signer, "sig": signature["sig"]}],
            },
        }:
            raise ValueError("it is not a receipt of Outseal's")

    def verify(self, key: bytes) -> "Statement":
        heading = f"DSSEv1 {len(PAYLOAD_TYPE)} {PAYLOAD_TYPE} {len(self.payload)} "
        signed = heading.encode() + self.payload
        try:
            Ed25519PublicKey.from_public_bytes(key).verify(self._signature, signed)
        except InvalidSignature:
            raise forged("a receipt's signature is wrong") from None
        return Statement(self, key, hashlib.sha256(signed).hexdigest())


class Statement:
    """Holds what one entry's receipt signs. Every digest here is in hex."""

    def __init__(self, receipt: Receipt, key: bytes, digest: str) -> None:
        root = json.loads(receipt.payload, object_pairs_hook=_without_duplicates)
        definition, details = root["predicate"]["buildDefinition"], root["predicate"]["runDetails"]
        if (root["_type"], root["predicateType"], definition["buildType"]) != STATEMENT_TYPES:
            raise forged("a signed statement is not one of Outseal's")
        self.receipt, self.key, self.digest = receipt.document, key, digest
        self.internal: Json = definition["internalParameters"]
        if self.internal["version"] not in (1, 2):
            raise _too_new()
        self.request: Json = definition["externalParameters"]
        self.metadata: Json = details["metadata"]
        self.dependencies = _by_name(definition["resolvedDependencies"])
        self.byproducts = _by_name(details["byproducts"])
        self.id: str = self.metadata["invocationId"]
        self.kind: str = self.internal["kind"] if self.internal["kind"] in KINDS else "unknown"
        self.channel: str | None = self.internal["channel"]
        self.advanced: bool = self.internal["advanced"]
        self.origin: str = self.internal["origin"]
        self.log_index: int = self.internal["logIndex"]
        session = self.request.get("session") or {}
        # This is the id of the session that the entry came from, and "start", "command" or "end".
        self.session_event = session.get("id"), session.get("event")
        self.link = {"id": self.id, "sha256": digest}
        self.artifact, self.state = map(digest_of, root["subject"][:2])
        self.parent_state = digest_of(self.dependencies["parent-state"])
        if self.internal["version"] == 2 and self.kind in KINDS and self._rests_on_unknown():
            raise _too_new()

    def _rests_on_unknown(self) -> bool:
        needed = {name for name in self.dependencies if not name.startswith("inbox/")}
        stored = {name for name, item in self.byproducts.items() if "digest" in item}
        return not (needed <= DEPENDENCIES and stored <= STORED_BYPRODUCTS)

    def tree(self, name: str) -> str | None:
        """Returns the digest of the outbox, home or root that the entry left, if it has one."""
        if name == "outbox":
            return self.state
        has_it = self.internal["version"] > 1 and name in self.byproducts
        return digest_of(self.byproducts[name]) if has_it else None

    def tree_before(self, name: str) -> str | None:
        """Returns the digest of the home or root whose files the entry started with, if any."""
        has_it = self.internal["version"] > 1 and f"parent-{name}" in self.dependencies
        before = digest_of(self.dependencies[f"parent-{name}"]) if has_it else None
        return None if self.omits_parents(name) and before != self.tree(name) else before

    def omits_parents(self, name: str) -> bool:
        """Returns whether a bundle had left out the home or root that the entry started from."""
        notes = self.dependencies.get(f"parent-{name}", {}).get("annotations", {})
        return notes.get("omitted") is True

    def notes(self, byproduct: str) -> Json:
        """Returns a byproduct's annotations, which are empty if the entry does not have it."""
        notes: Json = self.byproducts.get(byproduct, {}).get("annotations", {})
        return notes


def digest_of(resource: Json) -> str:
    return str(resource["digest"]["sha256"])


def _too_new() -> OutsealError:
    return OutsealError("a receipt is from a newer Outseal; upgrade this package", "refused")
