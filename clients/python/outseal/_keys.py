"""Loads and pins the keys that a server's receipts must be signed with.

The keys come from `key=`, or else are those that the server had when this user first connected.
They are pinned in the same file that `outseal --remote` uses.
"""

import contextlib
import hashlib
import os
import re
import tempfile
import threading
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from outseal._broker import forged, parsing
from outseal._program import log
from outseal._receipt import Receipt, Statement, key_id
from outseal._rotations import Rotations
from outseal._transport import Json, ServerTransport
from outseal.errors import OutsealError

PEM_BLOCK = re.compile(rb"-----BEGIN PUBLIC KEY-----.*?-----END PUBLIC KEY-----", re.DOTALL)
MAX_PEM_BYTES = 1 << 20


def _parse(pem: bytes) -> dict[str, bytes]:
    """Returns the keys by their ids, or nothing unless they are all Ed25519 public keys."""
    keys = {}
    for block in PEM_BLOCK.findall(pem):
        try:
            key = serialization.load_pem_public_key(block)
        except (ValueError, UnsupportedAlgorithm):
            return {}
        if not isinstance(key, Ed25519PublicKey):
            return {}
        raw = key.public_bytes(serialization.Encoding.Raw, serialization.PublicFormat.Raw)
        keys[key_id(raw)] = raw
    return keys


def _pin_file(server: str) -> Path:
    config = os.environ.get("XDG_CONFIG_HOME", "")
    folder = Path(config if os.path.isabs(config) else os.path.expanduser("~/.config"))
    name = hashlib.sha256(os.fsencode(server)).hexdigest()[:32]
    return folder / "outseal" / "servers" / f"{name}.pem"


class ServerKeys:
    """Loads the keys on first use."""

    def __init__(self, transport: ServerTransport) -> None:
        self._transport = transport
        self._path = Path(transport.key) if transport.key else _pin_file(transport.identity)
        self._lock = threading.Lock()
        self._loaded: tuple[dict[str, bytes], Rotations] | None = None

    def load(self, *, again: bool = False) -> tuple[dict[str, bytes], Rotations]:
        with self._lock:
            if again or not self._loaded:
                keys = self._read()
                self._loaded = keys, Rotations(self._transport, set(keys.values()), str(self._path))
            return self._loaded

    def verify(self, document: Json) -> Statement:
        keys, rotations = self.load()
        with parsing("a receipt"):
            receipt = Receipt(document)
            if receipt.signer not in keys:  # The user may have added the key since.
                keys, rotations = self.load(again=True)
            if receipt.signer not in keys:
                raise forged(
                    f"a receipt is signed by the key {receipt.signer!r:.60}, which is not trusted; "
                    f"if the server's operator confirms that key, add it to {self._path}"
                )
            statement = receipt.verify(keys[receipt.signer])
            rotations.check(statement)
        return statement

    def _read(self) -> dict[str, bytes]:
        try:
            if not self._transport.key and not self._path.exists():
                self._pin()
            with self._path.open("rb") as file:
                keys = _parse(file.read(MAX_PEM_BYTES))
        except OSError as cause:
            raise OutsealError(
                f"cannot use {self._path} for the server's key: {cause.strerror}; give key= a file "
                "with what 'outseal key show' prints on the server",
                "invalid",
            ) from cause
        if not keys:
            raise OutsealError(
                f"{self._path} is not an Ed25519 PUBLIC KEY in PEM; save what 'outseal key show' "
                "prints on the server, as UTF-8",
                "invalid",
            )
        return keys

    def _pin(self) -> None:
        answer = self._transport.get("/v1/key")
        with parsing("the server's key"):
            pem = b"".join(block + b"\n" for block in PEM_BLOCK.findall(answer["all"].encode()))
            first, *_ = _parse(pem)
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._path.parent) as temporary:
            temporary.write(pem)
            temporary.flush()
            os.fsync(temporary.fileno())
            with contextlib.suppress(FileExistsError):  # Another process may pin it first.
                os.link(temporary.name, self._path)
                log.warning(
                    "first use of %s; its key %s is now pinned in %s",
                    self._transport.name,
                    first,
                    self._path,
                )
