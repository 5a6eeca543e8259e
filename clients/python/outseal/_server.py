"""Implements the broker's operations for a server, and checks them as `outseal --remote` does.

An entry is read from its receipt, under a pinned key, and content is checked against the digests
that the receipt signs. A server can still hold things back. It can deny that an entry or a file
exists, say that an old entry was pruned, or give an older head to a client that has not seen a
newer one.
"""

import contextlib
import hashlib
import io
import json
import os
import re
import secrets
import threading
from collections.abc import Iterator, Mapping
from typing import IO, Any

from outseal import _filters, _run_object
from outseal._broker import (
    ENTRY_ID,
    AcceptedRequest,
    Broker,
    ShownOutput,
    file_route,
    forged,
    in_tree,
    parsing,
    route,
)
from outseal._keys import ServerKeys
from outseal._objects import EMPTY_FOLDER, Excerpt, Folder, Item
from outseal._receipt import Statement, digest_of
from outseal._transport import BLOCK, Body, Json, ServerTransport
from outseal.errors import NotFound, OutsealError, error_of, failure_of
from outseal.results import Change, File, SessionInfo, Stream, Tree

REF = re.compile(r"((?:sha256:)?[^~:]+)(?:~([0-9]*))?")
MAX_CACHED_FOLDERS = 32

Rows = Iterator[tuple[Statement, Json]]


def _digest_of_body(body: Body) -> str:
    if body is None or isinstance(body, bytes):
        return hashlib.sha256(body or b"").hexdigest()
    start, digest = body.tell(), hashlib.sha256()
    while block := body.read(BLOCK):
        digest.update(block)
    body.seek(start)
    return digest.hexdigest()


def _id_in(answer: Json, field: str = "id") -> str:
    with parsing("an entry's id"):
        if not ENTRY_ID.fullmatch(answer[field]):
            raise ValueError(field)
    return str(answer[field])


def _is_head_of(entry: Statement, channel: str) -> bool:
    return entry.advanced and entry.kind != "drop" and entry.channel == channel


class Server(Broker):
    binds_ports = False

    def __init__(self, transport: ServerTransport) -> None:
        super().__init__(transport)
        self._keys = ServerKeys(transport)
        self._lock = threading.Lock()
        # This maps each channel to the log index of the newest head or drop that was seen.
        self._newest: dict[str, int] = {}
        # These are the channels whose newest entry that was seen is a drop.
        self._dropped: set[str] = set()
        # This cache lets many reads in one folder fetch the folder once.
        self._folders: dict[str, Folder] = {}

    def open(self) -> None:
        super().open()
        self._keys.load()

    def _statement(self, name: str) -> Statement:
        """Fetches the receipt of a channel's head, or of the entry with an id or a digest."""
        self._keys.load()
        newest = self._newest.get(name, -1)
        entry = self._keys.verify(self.transport.get(route(name, "receipt")))
        digits = name.lower().removeprefix("run_")
        if _is_head_of(entry, name):
            if entry.log_index < newest:
                raise forged(f"it gives {entry.id} as the head of {name!r}, which has moved on")
        elif name.startswith("sha256:"):
            if not f"sha256:{entry.digest}".startswith(name.lower()):
                raise forged("it gave the receipt of another entry")
        elif self._was_seen(name) or len(digits) < 6 or not entry.id.startswith(f"run_{digits}"):
            raise forged("it gave the receipt of another entry")
        return entry

    def _was_seen(self, channel: str) -> bool:
        """Returns whether a head of the channel was seen, and no drop of it since."""
        return channel in self._newest and channel not in self._dropped

    def _note(self, channel: str, log_index: int, *, is_drop: bool) -> None:
        with self._lock:
            if log_index > self._newest.get(channel, -1):
                (self._dropped.add if is_drop else self._dropped.discard)(channel)
                self._newest[channel] = log_index

    def _remember(self, entry: Statement) -> Statement:
        """Notes an entry that is known to have been its channel's head in this server's log."""
        if entry.advanced and entry.channel:
            self._note(entry.channel, entry.log_index, is_drop=entry.kind == "drop")
        if entry.kind == "rename":  # It directly follows the drop of the old name.
            self._note(entry.request["from"], entry.log_index - 1, is_drop=True)
        return entry

    def _proves_drop(self, channel: str, after: int) -> bool:
        """Returns whether the server has a signed drop of the channel from after a log index."""
        with parsing("its list of drops"):
            for row in super().history(None, 100, {"kind": "drop"}):
                if row["channel"] == channel:
                    drop = self._claimed_statement(_id_in(row))
                    if (drop.kind, drop.channel) != ("drop", channel) or drop.log_index <= after:
                        return False
                    self._remember(drop)
                    return True
        return False

    def _claimed_statement(self, entry: str) -> Statement:
        try:
            return self._statement(entry)
        except NotFound:
            raise forged(f"it names the entry {entry}, and has no receipt for it") from None

    def _resolve(self, ref: str) -> Statement:
        parts = REF.fullmatch(ref)
        if not parts:
            raise error_of("invalid", f"{ref!r} is not a REF; write CHANNEL, CHANNEL~N or an id")
        entry = self._statement(parts[1])
        if entry.channel == parts[1]:
            self._remember(entry)
        for done in range(0 if parts[2] is None else int(parts[2] or 1)):
            if not (previous := entry.internal["previous"]):
                raise error_of(
                    "not_found", f"{ref!r} is before the start of the channel; the first is ~{done}"
                )
            entry = self._statement(previous["id"])
            if entry.link != previous:
                raise forged("it has two entries with one id")
        return entry

    def _excerpt(self, entry: Statement, part: str, **query: str | bytes) -> Excerpt:
        tar = self.transport.fetch(route(entry.id, "excerpt"), part=part, **query)
        with parsing("the content that it sent"):
            return Excerpt(tar)

    def _describe(self, entry: Statement, claimed: Json, *, fresh: bool) -> Json:
        excerpt = self._excerpt(entry, "entry")
        with parsing(f"its account of {entry.id}"):
            signed = _run_object.whole(entry, claimed, excerpt, fresh=fresh)
            return _run_object.confirm(signed, claimed)

    def _send(self, method: str, target: str, body: Body | Json) -> tuple[AcceptedRequest, Json]:
        # The keys are loaded first, so that no entry is made whose receipt cannot be checked.
        self._keys.load()
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        key = secrets.token_hex(16)
        words = "".join(f"{word}\0" for word in (key, method, target, _digest_of_body(data)))
        answer = self.transport.call(method, target, data, {"Idempotency-Key": key})
        return AcceptedRequest(_id_in(answer), hashlib.sha256(words.encode()).hexdigest()), answer

    def _answer_to(self, request: AcceptedRequest) -> Statement:
        entry = self._claimed_statement(request.id)
        if not request.is_own:
            if entry.kind != "run":
                raise forged(f"it gave {entry.id} as a run, and that is a {entry.kind}")
            return entry
        if entry.request.get("idempotency") != {"sha256": request.fingerprint}:
            raise forged("its receipt is for another request")
        return self._remember(entry)

    def edit(self, method: str, target: str, body: Body | Json = None) -> Json:
        return self.finish(*self._send(method, target, body))

    def start(self, body: Json) -> AcceptedRequest:
        return self._send("POST", "/v1/runs", body)[0]

    def finish(self, request: AcceptedRequest, answer: Json) -> Json:
        return self._describe(self._answer_to(request), answer, fresh=request.is_own)

    def check_output(self, request: AcceptedRequest, shown: ShownOutput, *, whole: bool) -> None:
        entry = self._answer_to(request)
        for stream in _run_object.STREAMS:
            size, digest = shown.streams[stream]
            notes, kept = entry.notes(stream), digest_of(entry.byproducts[stream])
            if digest in (kept, notes.get("whole", {}).get("sha256")):
                continue
            if not whole and self._may_begin_with(entry, stream, size, digest):
                continue
            outcome = entry.notes("outcome")
            if outcome["status"] in ("failed", "interrupted"):  # Its output may not have been kept.
                raise failure_of(entry.id, outcome["status"], outcome["error"])
            if notes["cut"] and shown.reached_limit(stream) and size < notes["produced"]:
                raise OutsealError(
                    f"the server passed on only {size:,} of the {notes['produced']:,} bytes of "
                    f"{entry.id}'s {stream}, and its log was cut, so what was shown cannot be "
                    "checked; raise log_size, or write the output to a file",
                    "too_large",
                )
            if notes["cut"] and not request.is_own:  # Its output may have been read from the log.
                raise OutsealError(
                    f"the {stream} of {entry.id} was cut while it was followed, so what was shown "
                    "cannot be checked; read the run's log(), which can",
                    "too_large",
                )
            advice = "; a server passes on only so much, so write more to a file" * notes["cut"]
            raise forged(f"the {stream} that was shown is not what {entry.id} signs{advice}")

    def _may_begin_with(self, entry: Statement, stream: Stream, size: int, digest: str) -> bool:
        """Checks a prefix of a log. A prefix that reaches a part that was cut cannot be checked."""
        if (
            size == 0
            or entry.notes(stream)["cut"]
            and size > entry.request["limits"]["log_size"] // 2
        ):
            return True
        log = io.BytesIO()
        self.copy_log(entry.id, stream, log)
        return hashlib.sha256(log.getbuffer()[:size]).hexdigest() == digest

    def start_session(self, body: Json) -> tuple[AcceptedRequest, Json]:
        return self._send("POST", "/v1/sessions", body)

    def _session_info(self, answer: Json) -> SessionInfo:
        """Reads a session from the receipt of its start. That it is live is the server's word."""
        start = self._claimed_statement(_id_in(answer))
        with parsing("its account of a session"):
            if start.session_event != (start.id, "start") or start.channel != answer["channel"]:
                raise forged(f"{start.id} did not start a session on that channel")
            grants = start.request["grants"]
            # An address that a server gave could send this process to any host, so none is used.
            ports = dict.fromkeys(grant["port"] for grant in grants if grant["kind"] == "publish")
            started = start.metadata["startedOn"]
            return SessionInfo(start.id, answer["channel"], started, str(answer["expires"]), ports)

    def session(self, channel: str) -> SessionInfo:
        if (found := super().session(channel)).channel != channel:
            raise forged("it gave the session of another channel")
        return found

    def sessions(self) -> list[SessionInfo]:
        with parsing("its list of sessions"):
            return super().sessions()

    def stop_session(self, channel: str, session_id: str) -> Json:
        answer = super().stop_session(channel, session_id)
        end = self._claimed_statement(_id_in(answer))
        if end.session_event != (session_id, "end") or end.channel != channel:
            raise forged("its receipt is not for the end of that session")
        return self._describe(self._remember(end), answer, fresh=True)

    def seal(self, ref: str) -> Json:
        """Seals a kept outbox. A run that could not lock the store has no receipt until then."""
        self._keys.load()
        failed = ref if ENTRY_ID.fullmatch(ref) else self._resolve(ref).id
        answer = super().seal(failed)
        entry = self._claimed_statement(_id_in(answer))
        if entry.request.get("seals") != self._claimed_statement(failed).link:
            raise forged("its receipt seals another run")
        return self._describe(self._remember(entry), answer, fresh=True)

    def note_uploaded(self, data: Json) -> Json:
        self._remember(self._claimed_statement(data["id"]))
        return data

    def ref_for_program(self, ref: str) -> str:
        """Resolves the REF here, because the program does not know which heads have been seen."""
        return self._resolve(ref).id

    def check_not_older(self, head: str, earlier_head: str) -> None:
        found, earlier = map(self._claimed_statement, (head, earlier_head))
        if found.log_index < earlier.log_index:
            raise forged(f"it gives {head} as the head of {found.channel!r}, which has moved on")

    def show(self, ref: str) -> Json:
        self._keys.load()
        claimed = super().show(ref)
        entry = self._resolve(ref)
        if _id_in(claimed) != entry.id:  # The channel may have moved meanwhile.
            claimed = super().show(entry.id)
        # A head is never pruned, but another caller may have made it from a state out of scope.
        data = self._describe(entry, claimed, fresh=False)
        if data["pruned"] and entry.channel == ref:
            raise forged(f"it says that the head of {ref!r} was pruned")
        return data

    def receipt(self, ref: str) -> Json:
        return self._resolve(ref).receipt

    def channels(self) -> list[str]:
        self._keys.load()
        with self._lock:
            known = {name: index for name, index in self._newest.items() if self._was_seen(name)}
        names = [""]
        with parsing("its list of channels"):
            for row in self.transport.pages("/v1/channels"):
                head = self._claimed_statement(_id_in(row, "head"))
                if not _is_head_of(head, row["name"]) or row["name"] <= names[-1]:
                    raise forged("it lists a channel out of its place")
                names.append(row["name"])
        for missing in sorted(known.keys() - names):
            if not self._proves_drop(missing, known[missing]):
                raise forged(f"it leaves out the channel {missing!r}")
        return names[1:]

    def history(
        self, channel: str | None, page_size: int, filters: Mapping[str, Any]
    ) -> Iterator[Json]:
        self._keys.load()
        rows = self._signed_rows(channel, page_size, filters)
        if channel:
            is_filtered = bool(_filters.as_query(filters))
            rows = self._on_channel(rows, channel) if is_filtered else self._in_chain(rows, channel)
        with parsing("its history"):
            for entry, row in rows:
                signed = self._summarize(entry, row)
                if not _filters.may_match(signed, filters):
                    raise forged(f"it lists {entry.id}, which does not pass the filters")
                yield signed

    def _summarize(self, entry: Statement, row: Json) -> Json:
        try:
            excerpt = self._excerpt(entry, "summary") if _run_object.needs_excerpt(entry) else None
        except NotFound:
            raise forged(f"it lists {entry.id}, and does not have its command") from None
        return _run_object.confirm(_run_object.summary(entry, row, excerpt), row)

    def _signed_rows(self, channel: str | None, page_size: int, filters: Mapping[str, Any]) -> Rows:
        """Yields each row of a history with its receipt, and checks that they go back in time."""
        last: Statement | None = None
        for row in super().history(channel, page_size, filters):
            entry = self._claimed_statement(_id_in(row))
            if (last and entry.log_index >= last.log_index) or (channel and entry.kind == "drop"):
                raise forged("it lists an entry out of its place")
            last = entry
            yield entry, row

    def _on_channel(self, rows: Rows, channel: str) -> Rows:
        """Checks that each of the rows that passed a filter has the name the channel had then."""
        renames = self._signed_rows(channel, 100, {"kind": "rename"})
        name, renamed_at = channel, None
        for entry, row in rows:
            while entry.channel != name:
                rename, _ = next(renames, (None, None))
                if not rename or (rename.kind, rename.channel) != ("rename", name):
                    raise forged("it lists an entry out of its place")
                name, renamed_at = rename.request["from"], rename.log_index
            if renamed_at is not None and entry.log_index > renamed_at:
                raise forged("it lists an entry out of its place")
            yield entry, row

    def _in_chain(self, rows: Rows, channel: str) -> Rows:
        """Checks that the entries that moved the channel form one whole chain."""
        with self._lock:
            newest, was_seen = self._newest.get(channel, -1), self._was_seen(channel)
        gap = forged(f"it leaves entries out of the history of {channel!r}")
        name = channel
        head: Statement | None = None  # This is the last entry seen that moved the channel.
        with contextlib.suppress(NotFound):  # The checks below decide whether that can be true.
            for entry, row in rows:
                if entry.channel != name:
                    raise forged("it lists an entry out of its place")
                if entry.advanced and (
                    entry.link != head.internal["previous"] if head else entry.log_index < newest
                ):
                    raise gap
                head = entry if entry.advanced else head
                name = entry.request["from"] if entry.kind == "rename" else name
                yield entry, row
        if head and head.internal["previous"] and not self._leads_out_of_scope(head):
            raise gap
        if not head and was_seen and not self._proves_drop(channel, newest):
            raise gap

    def _leads_out_of_scope(self, entry: Statement) -> bool:
        """Returns whether an entry is a rename whose earlier history this token cannot read."""
        try:
            if entry.kind == "rename":
                self._statement(entry.internal["previous"]["id"])
        except NotFound:
            return True
        return False

    def changes(self, entry: str, tree: Tree) -> Iterator[Change]:
        signed = self._resolve(entry)
        if tree != "outbox":
            excerpt = self._excerpt(signed, "changes", tree=tree)
            return map(Change.of, excerpt.changes(signed.tree_before(tree), signed.tree(tree)))
        every = _run_object.changes(signed, self._excerpt(signed, "entry"), fresh=False)
        if every is None:
            raise error_of("not_found", f"the parent of {entry} is out of this token's scope")
        return map(Change.of, every)

    def _find(
        self, entry: Statement, path: str, tree: Tree, *, and_list: bool = False
    ) -> tuple[Item, Folder]:
        """Returns what is at a path. With `and_list`, it also returns what a folder there holds."""
        excerpt = None

        def folder(item: Item) -> Folder:
            nonlocal excerpt
            if item.type != "folder" or not item.digest:
                return {}
            if (found := self._folders.get(item.digest)) is None:
                excerpt = excerpt or self._excerpt(
                    entry, "listing", path=os.fsencode(path), **in_tree(tree)
                )
                found = excerpt.folder(item.digest)
                with self._lock:
                    self._folders[item.digest] = found
                    if len(self._folders) > MAX_CACHED_FOLDERS:
                        del self._folders[next(iter(self._folders))]
            return found

        item = Item("folder", digest=entry.tree(tree) or EMPTY_FOLDER)
        for name in filter(None, os.fsencode(path).split(b"/")):
            if not (inner := folder(item).get(name)):
                cause = "links are not followed" if item.type == "link" else "it does not exist"
                raise error_of("not_found", f"{entry.id}:{path}: no such file or folder; {cause}")
            item = inner
        return item, folder(item) if and_list else {}

    def ls(self, ref: str, path: str, tree: Tree) -> list[File]:
        item, inside = self._find(self._resolve(ref), path, tree, and_list=True)
        if item.type != "folder":
            return [item.as_file(os.fsencode(path))]
        prefix = os.fsencode(path and f"{path}/")
        return [inner.as_file(prefix + name) for name, inner in inside.items()]

    def look_up(self, ref: str, path: str, tree: Tree) -> tuple[str, File | None]:
        entry = self._resolve(ref)
        item, _ = self._find(entry, path, tree)
        return entry.id, None if item.type == "folder" else item.as_file(os.fsencode(path))

    def copy_file(self, ref: str, path: str, tree: Tree, to: IO[bytes]) -> None:
        entry, file = self.look_up(ref, path, tree)
        if not file:
            raise OutsealError(f"{ref}:{path} is a folder; name a file in it", "invalid")
        if not file.digest:
            raise OutsealError(
                f"{ref}:{path} is a link to {file.target!r}, and links are not followed", "invalid"
            )
        self.transport.copy(file_route(entry, path, tree), to, file.digest, file.size)

    def copy_log(self, entry: str, stream: Stream, to: IO[bytes]) -> None:
        signed = self._resolve(entry)
        if signed.kind == "run":
            digest = f"sha256:{digest_of(signed.byproducts[stream])}"
            self.transport.copy(route(entry, stream), to, digest, signed.notes(stream)["size"])
