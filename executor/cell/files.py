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
SECRET = "a value that holds a secret"
BLOCK = 1 << 20
# A pickle is cut into files of about this size, so that it is never in memory as a whole.
PIECE = 4 << 20
# The pickler hands over a larger write than this only for one large string or buffer.
LARGE_WRITE = 256 << 10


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
        for name in "data", "names":
            os.makedirs(f"{self.path}/{name}", exist_ok=True)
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

    def open_pickle(self, names: list[str]) -> Any:
        """Checks all the files of a pickle, and only then returns a reader of them."""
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

    def read_index(self) -> dict[str, Any]:
        """Returns the index. If it cannot be used, the one returned has every variable as lost."""
        reason = DAMAGED
        try:
            with open(f"{self.path}/index", "rb") as file:
                version, checksum, data = file.readline(), file.readline(), file.read()
            if checksum.strip() == digest(data).encode():
                if version.strip() == FORMAT:
                    return dict(_pickle.loads(data))
                if version.split()[:1] == FORMAT.split()[:1]:
                    reason = "it was saved in a format that this version of Outseal does not know"
        except Exception:
            pass
        names = sorted(_listing(f"{self.path}/names"))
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
        # A cell that changed nothing rewrites only the count, so a rollback can pass over it.
        if {**index, "cell_count": 0} != {**self.read_index(), "cell_count": 0}:
            data = _pickle.dumps(index, PROTOCOL)
            self._replace("index", b"\n".join([FORMAT, digest(data).encode(), data]))
        self._replace("count", b"%d" % index["cell_count"])
        for name in _listing(f"{self.path}/data") - used:
            _remove(f"{self.path}/data/{name}")
        listed = _listing(f"{self.path}/names")
        for name in listed.difference(names):
            _remove(f"{self.path}/names/{name}")
        for name in filter(str.isidentifier, set(names) - listed):
            try:
                os.close(os.open(f"{self.path}/names/{name}", os.O_WRONLY | os.O_CREAT, 0o666))
            except (OSError, UnicodeError):
                continue

    def discard_index(self) -> None:
        _remove(f"{self.path}/index")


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

    def write(self, written: Any) -> None:
        # The pickler never divides a string between two writes, so each is searched by itself.
        data = _pickle.PickleBuffer(written).raw()
        self.admit(data)
        if self.discards:
            return
        if len(data) > LARGE_WRITE:
            self.finish().append(self.folder.put(data))
        else:
            self.pending += data
            if len(self.pending) > PIECE:
                self.finish()

    def finish(self) -> list[str]:
        if self.pending:
            self.names.append(self.folder.put(memoryview(self.pending)))
            self.pending = bytearray()
        return self.names
