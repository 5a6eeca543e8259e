"""Provides the blocking client. Every object here may be used from any thread."""

from __future__ import annotations

import base64
import contextlib
import io
import itertools
import json
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from outseal import _notebook, _request, _summary
from outseal._broker import Broker, ShownOutput, parsing, route
from outseal._program import log
from outseal._transport import CONNECTION_ERRORS, Json, PrivateTransport, ServerTransport, segment
from outseal.errors import NotFound, OutsealError, failure_of
from outseal.options import Options, RunOptions, SessionOptions, StrPath, absolute, merged
from outseal.results import Change, Entry, File, Outcome, Output, SessionInfo, Stream, Tree, lossy

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from outseal.session import Session

E = TypeVar("E", bound=Entry)

MAX_RECONNECTS = 20


def _private_broker(store: str | None, engine: str | None, runtime: str | None) -> Broker:
    named = store or os.environ.get("OUTSEAL_STORE")
    data = os.environ.get("XDG_DATA_HOME", "")
    data = data if os.path.isabs(data) else "~/.local/share"
    return Broker(
        PrivateTransport(absolute(named or f"{data}/outseal"), bool(named), engine, runtime)
    )


def _server(url: str, token: str | None, key: str | None, insecure_http: bool) -> Broker:
    # Importing `cryptography` takes longer than a step, and a private broker does not need it.
    from outseal._server import Server

    token, key = token or os.environ.get("OUTSEAL_TOKEN"), key or os.environ.get("OUTSEAL_KEY")
    insecure_http = insecure_http or os.environ.get("OUTSEAL_INSECURE_HTTP") == "1"
    return Server(ServerTransport(url, token, absolute(key) if key else None, insecure_http))


class Outseal:
    """Connects to the server at `url`, or starts a private broker that ends with this process.

    A server's answers are checked against its pinned key. The options are defaults for every run.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        key: StrPath | None = None,
        insecure_http: bool = False,
        store: StrPath | None = None,
        engine: str | None = None,
        runtime: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._options = merged({}, options, Options)
        url = url or (None if store else os.environ.get("OUTSEAL_URL"))
        key, store = absolute(key) if key else None, absolute(store) if store else None
        place = {"url": url, "key": key, "store": store, "engine": engine, "runtime": runtime}
        given = {**place, "insecure_http": insecure_http}
        self._connection_settings = {name: value for name, value in given.items() if value}
        if not isinstance(insecure_http, bool):
            raise TypeError("insecure_http= is True or False")
        if url and (store or engine or runtime):
            raise ValueError("a server has its own store, engine and runtime; give them or a URL")
        if not url and (token or key):
            raise ValueError("token= and key= are for a server; give its URL too")
        self._broker = (
            _server(url, token, key, insecure_http)
            if url
            else _private_broker(store, engine, runtime)
        )

    def __enter__(self) -> Self:
        self._broker.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends a private broker, and so its runs and sessions. Later use starts another."""
        self._broker.transport.close()

    def channel(self, name: str, **options: Unpack[Options]) -> Channel:
        """Returns a channel. A channel that does not exist yet is created by its first step."""
        return Channel(self, name, merged(self._options, options, Options))

    def channels(self) -> list[str]:
        return self._broker.channels()

    def sessions(self) -> list[SessionInfo]:
        """Lists the live sessions, whoever started them."""
        return self._broker.sessions()

    def show(self, ref: str) -> Run:
        """Returns an entry, given its id, `CHANNEL` or `CHANNEL~N`. It waits for a run to end."""
        return Run(self, self._broker.show(ref))

    def seal(self, id: str | Entry) -> Run:
        """Seals, as a new entry, the kept outbox of a run whose seal could not finish."""
        data = self._broker.seal(_request.ref_of(id))
        run = _reported(Run(self, _unless_failed(data)))
        if run.channel and not run.data["advanced"]:
            log.warning("%s is sealed, but %r did not move to it", run.id, run.channel)
        return run


class State:
    """Gives access to the files that an entry left, or that a channel has now.

    Reads are of the outbox, unless `tree` is "home", or "root" for the changes to the image.
    """

    def __init__(self, client: Outseal, ref: str, options: Mapping[str, Any]) -> None:
        self._client, self._broker, self._ref, self._options = client, client._broker, ref, options

    def read(self, path: StrPath, *, tree: Tree = "outbox") -> bytes:
        content = io.BytesIO()
        self._broker.copy_file(self._ref, _request.path_in(tree, path), tree, content)
        return content.getvalue()

    def read_text(
        self, path: StrPath, encoding: str = "utf-8-sig", *, tree: Tree = "outbox"
    ) -> str:
        return self.read(path, tree=tree).decode(encoding)

    def ls(self, path: StrPath = "", *, tree: Tree = "outbox") -> list[File]:
        return self._broker.ls(self._ref, _request.path_in(tree, path), tree)

    def download(self, path: StrPath, to: StrPath, *, tree: Tree = "outbox") -> Path:
        """Saves a file as `to`, or in it. A folder, such as ".", needs a new or empty `to`."""
        path, place = _request.path_in(tree, path), Path(to).expanduser()
        entry, found = self._broker.look_up(self._ref, path, tree)
        if not found:
            place.parent.mkdir(parents=True, exist_ok=True)
            self._broker.transport.command(
                "get", f"--tree={tree}", "--", f"{entry}:{path}", str(place)
            )
            return place
        if place.is_dir() or os.fspath(to).endswith("/"):
            place /= os.path.basename(path)
        with _replacing(place, 0o777 if found.executable else 0o666) as file:
            self._broker.copy_file(entry, path, tree, file)
        return place

    def fork(self, name: str) -> Channel:
        """Starts a new channel from these files, with the same options."""
        self._broker.edit("POST", f"/v1/channels/{segment(name)}/fork", {"from": self._ref})
        return Channel(self._client, name, self._options)

    def verify(self, *require: str) -> Json:
        """Checks every signature, link and byte that led here, or raises `VerificationError`.

        The program does the check on this host, so it does not trust a server. `require` takes the
        words of `outseal verify --require`, and the result is that command's JSON.
        """
        return self._command("verify", [f"--require={word}" for word in require])

    def export(self, to: StrPath, *, include: Sequence[str] = (), complete: bool = False) -> Json:
        """Saves a bundle of this entry and its lineage, and returns `outseal export --json`.

        Inputs, stdin, output and variables' values stay out of it, unless `include` names them in
        the words of `outseal export --with`, or it is `complete`.
        """
        parts = include if isinstance(include, str) else ",".join(include)
        flags = [f"--with={parts}"] * bool(parts) + ["--complete"] * complete
        return self._command("export", flags, absolute(to))

    def _command(self, name: str, flags: list[str], *operands: str) -> Json:
        words = ["--json", *flags, "--", self._broker.ref_for_program(self._ref), *operands]
        result: Json = json.loads(
            self._broker.transport.command(name, *words, about=route(self._ref))
        )
        return result

    def receipt(self) -> Json:
        return self._broker.receipt(self._ref)


@contextlib.contextmanager
def _replacing(path: Path, mode: int) -> Iterator[IO[bytes]]:
    """Writes a file atomically. An existing file keeps its mode, so a private one stays so."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".outseal-{secrets.token_hex(8)}")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with contextlib.suppress(FileNotFoundError):
                temporary.chmod(path.stat().st_mode & 0o777)
            yield file
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


class Run(Outcome, State):
    """Describes a finished run and the files that it left. A notebook shows its pictures."""

    def __init__(
        self, client: Outseal, data: Json, options: Mapping[str, Any] | None = None
    ) -> None:
        State.__init__(self, client, data["id"], client._options if options is None else options)
        Outcome.__init__(self, data, self._text(data, "stdout"), self._text(data, "stderr"))

    def _text(self, data: Json, stream: Stream) -> str:
        gone = (data["pruned"] or "logs" in data.get("omitted", [])) and not data[stream]
        cut = data["truncated"][stream] and not gone
        return self.log(stream).decode(errors="replace") if cut else str(data[stream])

    def log(self, stream: Stream = "stdout") -> bytes:
        """Returns the exact bytes that were kept of a stream."""
        if stream not in ("stdout", "stderr"):
            raise ValueError('a stream is "stdout" or "stderr"')
        content = io.BytesIO()
        self._broker.copy_log(self._ref, stream, content)
        return content.getvalue()

    def _changes(self, tree: Tree = "outbox") -> Iterator[Change]:
        return self._broker.changes(self._ref, tree)

    def diff(self, *, tree: Tree = "outbox") -> list[Change]:
        return list(self._changes(tree))

    def _repr_html_(self) -> str:
        return _notebook.page(self)


def _unless_failed(data: Json) -> Json:
    if data["status"] in ("failed", "interrupted"):
        raise failure_of(data["id"], data["status"], data["error"])
    return data


def _reported(run: Run) -> Run:
    """Warns about files that were not kept, for a caller who does not look at `ok`."""
    if run.withheld:
        log.warning("%s: %s", run.id, _summary.withheld(run))
    if run.data["error"]:
        log.warning("%s %s: %s", run.id, run.status, run.data["error"])
    return run


class Job:
    """Follows a run that has been accepted. Iterating yields its live output from the start.

    Leaving a `with` block cancels a run that has not ended. A server's live output can be checked
    only once the run has ended. If it was false, the end of the iteration, `wait` or `cancel`
    raises.
    """

    def __init__(self, channel: Channel, request: Json) -> None:
        self._channel, self._broker, self._transport = (
            channel,
            channel._broker,
            channel._broker.transport,
        )
        self._request = self._broker.start({**request, "channel": channel.name, "wait": False})
        self.id = self._request.id
        self._route = route(self.id)
        # There is one for each iteration that has not finished.
        self._shown: list[ShownOutput] = []
        self._has_ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._has_ended:
            self._transport.call("POST", f"{self._route}/cancel")

    def done(self) -> bool:
        answer = self._transport.get(self._route)
        if answer["status"] in ("queued", "running"):
            return False
        self._broker.finish(self._request, answer)
        return True

    @contextlib.contextmanager
    def _cancelled_by_interrupt(self) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            with contextlib.suppress(OutsealError):
                self.cancel()
            raise

    def _ended(self, answer: Json) -> Run:
        data = self._broker.finish(self._request, answer)
        is_first_time, self._has_ended = not self._has_ended, True
        run = Run(self._channel._client, _unless_failed(data), self._channel._options)
        for shown in self._shown.copy():
            self._broker.check_output(self._request, shown, whole=False)
        return _reported(self._channel._warn_if_new(run)) if is_first_time else run

    def wait(self) -> Run:
        """Waits for the run to end. Ctrl-C cancels the run."""
        with self._cancelled_by_interrupt():
            while True:
                try:
                    return self._ended(self._transport.get(self._route, wait="true"))
                except OutsealError as error:
                    if error.code != "silent":
                        raise
                    # The run may only be long. This raises if the server has gone.
                    self._transport.get(self._route)

    def cancel(self) -> Run:
        """Ends the run, and waits until its files are sealed. A finished run is not changed."""
        return self._ended(self._transport.call("POST", f"{self._route}/cancel"))

    def __iter__(self) -> Iterator[Output]:
        event, shown = {"id": "0"}, ShownOutput()
        self._shown.append(shown)
        with self._cancelled_by_interrupt():
            for _ in range(MAX_RECONNECTS):
                seen = {"Last-Event-ID": event["id"]}
                response = self._transport.request("GET", f"{self._route}/events", headers=seen)
                with response, contextlib.suppress(*CONNECTION_ERRORS), parsing("an event"):
                    for event in _events(response):
                        if event["event"] == "end":
                            yield from self._rest_of_output(event, shown)
                            self._broker.check_output(self._request, shown, whole=True)
                            self._shown.remove(shown)
                            return
                        if event["event"] in ("stdout", "stderr"):
                            shown.add(piece := _output(event))
                            yield piece
        raise OutsealError(f"the output of {self.id} keeps breaking off", "unavailable")

    def _rest_of_output(self, end: dict[str, str], shown: ShownOutput) -> Iterator[Output]:
        """Yields the output beyond the limit on live output, if the log has kept all of it."""
        streams: tuple[Stream, ...] = ("stdout", "stderr")
        for stream in filter(shown.reached_limit, streams):
            kept = (json.loads(end["data"]).get("logs") or {}).get(stream)
            start = shown.streams[stream][0]
            if kept and kept["size"] == kept["produced"] > start:
                content = io.BytesIO()
                self._broker.copy_log(self.id, stream, content)
                rest = bytes(content.getbuffer()[start:])
                shown.add(piece := Output(stream, lossy(rest), rest))
                yield piece


def _events(lines: IO[bytes]) -> Iterator[dict[str, str]]:
    event: dict[str, str] = {}
    for line in lines:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if name:
            event[name] = value
        elif line == b"\n" and event:
            yield event
            event = {}


def _output(event: dict[str, str]) -> Output:
    piece = json.loads(event["data"])
    data = base64.b64decode(piece["base64"]) if "base64" in piece else piece["text"].encode()
    return Output("stdout" if event["event"] == "stdout" else "stderr", lossy(data), data)


class Channel(State):
    """Runs a chain of steps, each in a new container, on the files that the last one left."""

    def __init__(self, client: Outseal, name: str, options: Mapping[str, Any]) -> None:
        if not name:
            raise ValueError("a channel needs a name")
        super().__init__(client, name, options)
        self.name = name
        self._own_route = f"/v1/channels/{segment(name)}"
        self._is_meant_to_be_new = False

    def __repr__(self) -> str:
        return f"<channel {self.name!r}>"

    def _warn_if_new(self, entry: E) -> E:
        """Warns about a new channel, since a mistyped name would otherwise go unnoticed."""
        is_first = entry.data["advanced"] and entry.data["previous"] is None
        if is_first and not self._is_meant_to_be_new:
            log.warning("the channel %r is new, and began with no files", self.name)
        return entry

    def start(self, command: str | Sequence[str], **options: Unpack[RunOptions]) -> Job:
        """Starts a string in bash, or else in sh. A list is a program and its arguments."""
        settled = merged(self._options, options, RunOptions)
        return Job(self, _request.for_command(self._broker, command, settled))

    def start_code(
        self,
        code: str,
        language: str = "python",
        *,
        filename: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Job:
        """Starts Python, bash, sh or JavaScript code. With a `filename`, it is saved first."""
        settled = merged(self._options, options, RunOptions)
        return Job(self, _request.for_code(self._broker, code, language, filename, settled))

    def run(self, command: str | Sequence[str], **options: Unpack[RunOptions]) -> Run:
        """Works like `start`, and waits for the run to end."""
        return self.start(command, **options).wait()

    def run_code(
        self,
        code: str,
        language: str = "python",
        *,
        filename: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Run:
        """Works like `start_code`, and waits for the run to end."""
        return self.start_code(code, language, filename=filename, **options).wait()

    def session(self, **options: Unpack[SessionOptions]) -> Session:
        """Starts a container that stays alive between commands. Leaving `with` stops it."""
        from outseal.session import Session  # That module imports this one.

        return Session(self, merged(self._options, options, SessionOptions))

    def attach(self) -> Session:
        """Returns the channel's live session, whoever started it. Leaving `with` only detaches."""
        from outseal.session import Session

        return Session(self, None)

    def write(
        self, path: StrPath, content: str | bytes | IO[bytes], *, executable: bool | None = None
    ) -> Entry:
        """Writes a file and creates its folders. By default, an executable file stays so."""
        body = _request.as_body(content)
        query = "?executable=keep" if executable is None else "?executable=true" * bool(executable)
        target = f"{self._own_route}/files/{segment(_request.outbox_path(path) or '.')}{query}"
        return self._warn_if_new(Entry(self._broker.edit("PUT", target, body)))

    def upload(self, *paths: StrPath, all: bool = False) -> Entry:
        """Copies this host's files and folders in, as `outseal put` does. "DIR/." is its contents.

        What git ignores and the credentials in .git/config stay out, unless `all` is given. The
        entry's `data["skipped"]` lists them.
        """
        words = ["--json", *["--all"] * bool(all), "--", self.name, *map(os.fsdecode, paths)]
        data = json.loads(self._broker.transport.command("put", *words))
        return self._warn_if_new(Entry(self._broker.note_uploaded(data)))

    def reset(self, to: str | Entry) -> Entry:
        """Returns the channel to another entry's files, by adding a new entry."""
        return Entry(
            self._broker.edit("POST", f"{self._own_route}/reset", {"to": _request.ref_of(to)})
        )

    def history(self, limit: int | None = None) -> list[Entry]:
        """Returns the channel's entries, newest first. A new channel has none."""
        pages = self._broker.history(self.name, min(limit or 1000, 1000))
        try:
            return [Entry(item) for item in itertools.islice(pages, limit)]
        except NotFound:
            return []
