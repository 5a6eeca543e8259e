"""Implements the broker's operations without checking the answers.

That is right for a private broker, which is this user's own process. For a server, `_server.py`
overrides each operation with one that checks the answer against the pinned key.
"""

import contextlib
import hashlib
import os
import re
import struct
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

from outseal import _filters
from outseal._transport import Body, Json, Transport, segment
from outseal.errors import VerificationError
from outseal.results import Change, File, LiveRun, Output, SessionInfo, Stream, Tree

# A broker passes on 64 MiB of each live stream, and drops the last piece that does not fit.
LIVE_OUTPUT_BYTES = 64 << 20
MAX_PIECE_BYTES = 1 << 20
ENTRY_ID = re.compile("run_[0-9a-f]{24}")


@dataclass(frozen=True)
class AcceptedRequest:
    """Identifies an accepted request by the id of the entry that the broker says it will make."""

    id: str
    fingerprint: str = ""  # If the entry's receipt is checked, it must sign this.
    is_own: bool = True  # Only the id is known of a request that this client did not send.


class ShownOutput:
    """Tracks the size and digest of the output that one iteration over a job has yielded."""

    def __init__(self) -> None:
        self._hashes = {"stdout": hashlib.sha256(), "stderr": hashlib.sha256()}
        self.streams = {name: (0, digest.hexdigest()) for name, digest in self._hashes.items()}

    def add(self, piece: Output) -> None:
        digest = self._hashes[piece.stream]
        digest.update(piece.data)
        # The pair is replaced in one assignment, because another thread may be reading it.
        size = self.streams[piece.stream][0] + len(piece.data)
        self.streams[piece.stream] = size, digest.hexdigest()

    def reached_limit(self, stream: Stream) -> bool:
        return self.streams[stream][0] > LIVE_OUTPUT_BYTES - MAX_PIECE_BYTES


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


def in_tree(tree: Tree) -> dict[str, str]:
    """Returns the query that selects a tree. An older server knows only the outbox, unnamed."""
    return {} if tree == "outbox" else {"tree": tree}


def file_route(ref: str, path: str, tree: Tree) -> str:
    return route(ref, "files", path or ".") + f"?tree={tree}" * (tree != "outbox")


def session_route(channel: str, action: str = "", session_id: str = "") -> str:
    """Returns the route of a channel's session, or of an action on the session with that id."""
    own = f"/v1/channels/{segment(channel)}/session"
    return f"{own}/{action}?id={segment(session_id)}" if action else own


class Broker:
    binds_ports = True  # The broker itself binds a session's ports on this machine.

    def __init__(self, transport: Transport) -> None:
        self.transport = transport

    def open(self) -> None:
        self.transport.open()

    def edit(self, method: str, target: str, body: Body | Json = None) -> Json:
        """Sends a request that is answered with a new entry, and returns that run object."""
        return self.transport.call(method, target, body)

    def start(self, body: Json) -> AcceptedRequest:
        return AcceptedRequest(self.transport.call("POST", "/v1/runs", body)["id"])

    def finish(self, request: AcceptedRequest, answer: Json) -> Json:
        """Returns the run object of a request that has ended, given the broker's answer."""
        return answer

    def check_output(self, request: AcceptedRequest, shown: ShownOutput, *, whole: bool) -> None:
        """Checks the live output of a run that has ended. Without `whole`, it may be a prefix."""

    def start_session(self, body: Json) -> tuple[AcceptedRequest, Json]:
        answer = self.transport.call("POST", "/v1/sessions", body)
        return AcceptedRequest(answer["id"]), answer

    def finish_session_start(
        self, request: AcceptedRequest, answer: Json
    ) -> tuple[Json, SessionInfo]:
        """Returns the run object of a session's start and the session, given the answer."""
        start = self.finish(request, self.transport.get(route(request.id)))
        return start, self._session_info(answer)

    def _session_info(self, answer: Json) -> SessionInfo:
        return SessionInfo.of(answer)

    def session(self, channel: str) -> SessionInfo:
        return self._session_info(self.transport.get(session_route(channel)))

    def sessions(self) -> list[SessionInfo]:
        return list(map(self._session_info, self.transport.get("/v1/sessions")["items"]))

    def stop_session(self, channel: str, session_id: str) -> Json:
        """Returns the run object of the session's end."""
        return self.transport.call("POST", session_route(channel, "stop", session_id))

    def live_runs(self) -> list[LiveRun]:
        answer = self.transport.get("/v1/queue", argv="true")
        with parsing("its list of live runs"):
            return list(map(LiveRun.of, answer["items"]))

    def seal(self, ref: str) -> Json:
        return self.transport.call("POST", route(ref, "seal"))

    def note_uploaded(self, data: Json) -> Json:
        """Notes an entry that the program has made and checked, and returns its run object."""
        return data

    def ref_for_program(self, ref: str) -> str:
        """Returns the name under which the program should look an entry up."""
        return ref

    def check_not_older(self, head: str, earlier_head: str) -> None:
        """Checks the head that the program found for a channel against a head seen before."""

    def show(self, ref: str) -> Json:
        return self.transport.get(route(ref), wait="true")

    def receipt(self, ref: str) -> Json:
        return self.transport.get(route(ref, "receipt"))

    def channels(self) -> list[str]:
        return [item["name"] for item in self.transport.pages("/v1/channels")]

    def history(
        self, channel: str | None, page_size: int, filters: Mapping[str, Any]
    ) -> Iterator[Json]:
        """Yields the entries of a channel, or of the whole store, from the newest back."""
        target = f"/v1/channels/{segment(channel)}/history" if channel else "/v1/runs"
        return self.transport.pages(target, limit=page_size, **_filters.as_query(filters))

    def changes(self, entry: str, tree: Tree) -> Iterator[Change]:
        return map(Change.of, self.transport.pages(route(entry, "changes"), **in_tree(tree)))

    def ls(self, ref: str, path: str, tree: Tree) -> list[File]:
        rows = self.transport.pages(route(ref, "files"), path=os.fsencode(path), **in_tree(tree))
        return list(map(File.of, rows))

    def look_up(self, ref: str, path: str, tree: Tree) -> tuple[str, File | None]:
        """Returns the entry's id, and what is at `path` unless that is a folder."""
        listing = self.transport.get(
            route(ref, "files"), path=os.fsencode(path), limit=1, **in_tree(tree)
        )
        files = map(File.of, listing["items"])
        return listing["id"], next((file for file in files if file.path == path), None)

    def copy_file(self, ref: str, path: str, tree: Tree, to: IO[bytes]) -> None:
        self.transport.copy(file_route(ref, path, tree), to)

    def copy_log(self, entry: str, stream: Stream, to: IO[bytes]) -> None:
        self.transport.copy(route(entry, stream), to)
