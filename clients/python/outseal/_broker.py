"""The operations of a broker, whose answers are taken as they come.

That is right for a private broker, which is this user's own process. For a server, `_server.py`
overrides each operation with one that checks the answer against the pinned key.
"""

import contextlib
import hashlib
import os
import struct
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from outseal._transport import Body, Json, Link, segment
from outseal.errors import VerificationError
from outseal.results import Change, File, Output, Stream


@dataclass(frozen=True)
class Request:
    """A request that was accepted, and the id of the entry that it is said to make."""

    id: str
    fingerprint: str = ""  # what that entry's receipt must sign, if it is going to be checked


class ShownOutput:
    """How much of each stream one iteration over a job has given out, and its digest."""

    def __init__(self) -> None:
        self._hashes = {"stdout": hashlib.sha256(), "stderr": hashlib.sha256()}
        self.streams = {name: (0, digest.hexdigest()) for name, digest in self._hashes.items()}

    def add(self, piece: Output) -> None:
        digest = self._hashes[piece.stream]
        digest.update(piece.data)
        # One assignment, because another thread may be reading the pair.
        size = self.streams[piece.stream][0] + len(piece.data)
        self.streams[piece.stream] = size, digest.hexdigest()


def forged(how: str) -> VerificationError:
    return VerificationError(f"the server's answer does not verify: {how}", "damaged")


@contextlib.contextmanager
def parsing(what: str) -> Iterator[None]:
    """Turns each way in which an answer can have the wrong shape into a `VerificationError`."""
    try:
        yield
    except (
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
        struct.error,
        tarfile.TarError,
    ) as cause:
        raise forged(f"{what} is malformed") from cause


def route(ref: str, *rest: str) -> str:
    return "/".join(["/v1/runs", *map(segment, [ref, *rest])])


class Broker:
    def __init__(self, link: Link) -> None:
        self.link = link

    def open(self) -> None:
        self.link.open()

    def edit(self, method: str, target: str, body: Body | Json = None) -> Json:
        """Sends a request that is answered with a new entry, and returns that run object."""
        return self.link.call(method, target, body)

    def start(self, order: Json) -> Request:
        return Request(self.link.call("POST", "/v1/runs", order)["id"])

    def finish(self, request: Request, answer: Json) -> Json:
        """Takes the run object that was given for a request once it ended."""
        return answer

    def check_output(self, request: Request, shown: ShownOutput, *, whole: bool) -> None:
        """Checks the live output of a run that has ended. Without `whole`, it may be a prefix."""

    def seal(self, ref: str) -> Json:
        return self.link.call("POST", route(ref, "seal"))

    def note_made(self, data: Json) -> Json:
        """Takes the run object of an entry that the program made, and has checked itself."""
        return data

    def settle(self, ref: str) -> str:
        """Returns the name under which the program should look an entry up."""
        return ref

    def show(self, ref: str) -> Json:
        return self.link.get(route(ref), wait="true")

    def receipt(self, ref: str) -> Json:
        return self.link.get(route(ref, "receipt"))

    def channels(self) -> list[str]:
        return [item["name"] for item in self.link.pages("/v1/channels")]

    def history(self, channel: str, page_size: int) -> Iterator[Json]:
        return self.link.pages(f"/v1/channels/{segment(channel)}/history", limit=page_size)

    def changes(self, entry: str) -> Iterator[Change]:
        return map(Change.of, self.link.pages(route(entry, "changes")))

    def ls(self, ref: str, path: str) -> list[File]:
        return list(map(File.of, self.link.pages(route(ref, "files"), path=os.fsencode(path))))

    def look_up(self, ref: str, path: str) -> tuple[str, File | None]:
        """Returns the entry's id, and what is at `path` unless that is a folder."""
        listing = self.link.get(route(ref, "files"), path=os.fsencode(path), limit=1)
        files = map(File.of, listing["items"])
        return listing["id"], next((file for file in files if file.path == path), None)

    def copy_file(self, ref: str, path: str, to: IO[bytes]) -> None:
        self.link.copy(route(ref, "files", path or "."), to)

    def copy_log(self, entry: str, stream: Stream, to: IO[bytes]) -> None:
        self.link.copy(route(entry, stream), to)
