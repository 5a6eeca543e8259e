"""Reads and writes the files of the saved variables, which docs/formats.md describes.

Each file of data is named by its digest, so a file that did not change is never written again. The
index says which files are in use, and replacing it is the one step that switches to a new state.
"""

from __future__ import annotations

import _pickle
import io
import os

from . import secret_values
from .lost import Lost

try:
    from _blake2 import blake2b  # hashlib would first load OpenSSL.
except ImportError:
    from hashlib import blake2b

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT = b"outseal-variables 1"
PROTOCOL = 5
DAMAGED = "its saved data is damaged or missing"
UNKNOWN_FORMAT = "it was saved in a format that this version of Outseal does not know"
SECRET = "a value that holds a secret"
BLOCK = 1 << 20
# A pickle is cut into files of about this size, so that it is never in memory as a whole.
PIECE = 4 << 20
# The pickler hands over a larger write than this only for one large string or buffer.
LARGE_WRITE = 256 << 10
# A pickle of at most this size stays in the index, because every file adds to the cost of a run.
SMALL_PICKLE = 512
INDEX_FILES = ("index", "index.copy")


def digest(data: bytes | memoryview) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def _listing(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        return


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path
        # These files of data are known to be whole, because this process read or wrote them.
        self.whole: set[str] = set()

    def _replace(self, name: str, data: bytes | memoryview) -> None:
        unfinished = f"{self.path}/data/unfinished"
        try:
            with open(unfinished, "wb") as file:
                file.write(data)
            os.replace(unfinished, f"{self.path}/{name}")
        except OSError:
            _remove(unfinished)
            raise

    def prepare(self) -> None:
        os.makedirs(f"{self.path}/data", exist_ok=True)
        self.whole &= _listing(f"{self.path}/data")

    def put(self, data: bytes | memoryview) -> str:
        """Stores data that has been searched for secrets, and returns the name of its file."""
        name = digest(data)
        if name not in self.whole:
            try:
                self._replace(f"data/{name}", data)
            except OSError as error:
                raise Lost(f"its data could not be written ({error.strerror})") from None
            self.whole.add(name)
        return name

    def open(self, name: str) -> io.BufferedReader:
        try:
            return open(f"{self.path}/data/{name}", "rb")
        except OSError:
            raise Lost(DAMAGED) from None

    def _accept(self, name: str, found: str) -> None:
        if found != name:
            raise Lost(DAMAGED)
        self.whole.add(name)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            data = file.read()
        self._accept(name, digest(data))
        return data

    def read_into(self, name: str, memory: memoryview) -> None:
        with self.open(name) as file:
            file.readinto(memory)
        self._accept(name, digest(memory))

    def open_pickle(self, names: list[str] | bytes) -> Any:
        """Checks all the files of a pickle, and only then returns a reader of them."""
        if isinstance(names, bytes):  # This is a small pickle itself, which the index held.
            return io.BytesIO(names)
        for name in names:
            hasher = blake2b(digest_size=16)
            with self.open(name) as file:
                if len(names) == 1 and os.fstat(file.fileno()).st_size < BLOCK:
                    data = file.read()
                    self._accept(name, digest(data))
                    return io.BytesIO(data)
                while block := file.read(BLOCK):
                    hasher.update(block)
            self._accept(name, hasher.hexdigest())
        return self.open(names[0]) if len(names) == 1 else io.BufferedReader(_Joined(self, names))

    def _read_or_empty(self, name: str) -> bytes:
        try:
            with open(f"{self.path}/{name}", "rb") as file:
                return file.read()
        except OSError:
            return b""

    def _update(self, name: str, data: bytes) -> None:
        if self._read_or_empty(name) != data:
            self._replace(name, data)

    def read_index(self) -> dict[str, Any]:
        """Returns the index. If neither copy can be used, it has every variable as lost."""
        reason = DAMAGED
        for name in INDEX_FILES:
            try:
                version, checksum, data = self._read_or_empty(name).split(b"\n", 2)
                if checksum == digest(data).encode():
                    if version == FORMAT:
                        return dict(_pickle.loads(data))
                    if version.split()[:1] == FORMAT.split()[:1]:
                        reason = UNKNOWN_FORMAT
            except Exception:
                continue
        listed = self._read_or_empty("names").decode(errors="replace").split()
        names = list(filter(str.isidentifier, listed))
        return {"lost": dict.fromkeys(names, reason), "unreported": names}

    def read_count(self) -> int:
        """Returns how many cells have run, or 0 if that is not known."""
        try:
            with open(f"{self.path}/count", "rb") as file:
                return int(file.read(18))
        except (OSError, ValueError):
            return 0

    def commit(self, index: dict[str, Any], names: list[str], used: set[str]) -> None:
        """Switches to a new index, and removes the files that it does not use."""
        # An index that differs only in the count is left alone, so that it is not stored again.
        if {**index, "cell_count": 0} != {**self.read_index(), "cell_count": 0} or (
            self._read_or_empty("index") != self._read_or_empty("index.copy")
        ):
            data = _pickle.dumps(index, PROTOCOL)
            data = b"\n".join([FORMAT, digest(data).encode(), data])
            # If the cell is killed here, an old copy must not remain to bring back old values.
            _remove(f"{self.path}/index.copy")
            for name in INDEX_FILES:
                self._replace(name, data)
        self._replace("count", b"%d" % index["cell_count"])
        self._update("names", "\n".join(filter(str.isidentifier, names)).encode())
        for name in _listing(f"{self.path}/data") - used:
            _remove(f"{self.path}/data/{name}")

    def mark_change(self, summary: str) -> None:
        self._update("summary", summary.encode())

    def discard_index(self) -> None:
        for name in *INDEX_FILES, "summary":
            _remove(f"{self.path}/{name}")


class DryFolder(Folder):
    """Names data as a Folder does, but stores nothing."""

    def put(self, data: bytes | memoryview) -> str:
        return digest(data)


class _Joined(io.RawIOBase):
    """Reads several files as one."""

    def __init__(self, folder: Folder, names: list[str]) -> None:
        self.folder, self.names, self.offset = folder, names[::-1], 0

    def readable(self) -> bool:
        return True

    def readinto(self, memory: Any) -> int:
        while self.names:
            with self.folder.open(self.names[-1]) as file:
                file.seek(self.offset)
                count = file.readinto(memory)
            self.offset += count
            if count:
                return count
            self.names.pop()
            self.offset = 0
        return 0


class PickleWriter:
    """Takes what a pickler writes, refuses secrets, and stores the rest in pieces."""

    def __init__(self, folder: Folder, allowance: float = float("inf")) -> None:
        self.folder = folder
        self.allowance = allowance
        self.discards = False
        self.names: list[str] = []
        self.pending = bytearray()

    def admit(self, data: memoryview) -> None:
        """Raises Lost unless the data may be stored."""
        self.allowance -= len(data)
        if self.allowance < 0:
            raise Lost("a result that is too large to keep without a name of its own")
        if secret_values.are_in(data):
            raise Lost(SECRET)

    def _put(self, data: memoryview) -> str:
        return digest(data) if self.discards else self.folder.put(data)

    def summary(self) -> str:
        """Returns a text that identifies all that was written so far."""
        return "".join(self.names) + digest(memoryview(self.pending))

    def write(self, written: Any) -> None:
        # The pickler never divides a string between two writes, so each is searched by itself.
        data = _pickle.PickleBuffer(written).raw()
        self.admit(data)
        if len(data) > LARGE_WRITE:
            self.finish().append(self._put(data))
        else:
            self.pending += data
            if len(self.pending) > PIECE:
                self.finish()

    def finish(self) -> list[str]:
        if self.pending:
            self.names.append(self._put(memoryview(self.pending)))
            self.pending = bytearray()
        return self.names

    def finish_or_keep(self) -> list[str] | bytes:
        """Returns the names of the pickle's files, or the pickle itself if it is small."""
        is_small = not self.names and len(self.pending) <= SMALL_PICKLE
        return bytes(self.pending) if is_small else self.finish()
