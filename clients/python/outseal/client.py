"""The blocking client. Every object here may be used from any thread."""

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
from outseal._transport import BROKEN, Json, PrivateLink, ServerLink, segment
from outseal.errors import NotFound, OutsealError, failure_of
from outseal.options import Options, RunOptions, StrPath, absolute, merged
from outseal.results import Change, Entry, File, Outcome, Output, Stream, lossy

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

E = TypeVar("E", bound=Entry)

MOST_BREAKS = 20


def _private_broker(store: str | None, engine: str | None, runtime: str | None) -> Broker:
    named = store or os.environ.get("OUTSEAL_STORE")
    data = os.environ.get("XDG_DATA_HOME", "")
    data = data if os.path.isabs(data) else "~/.local/share"
    return Broker(PrivateLink(absolute(named or f"{data}/outseal"), bool(named), engine, runtime))


def _server(url: str, token: str | None, key: str | None, insecure_http: bool) -> Broker:
    # Importing `cryptography` takes longer than a step, and a private broker does not need it.
    from outseal._server import Server

    token, key = token or os.environ.get("OUTSEAL_TOKEN"), key or os.environ.get("OUTSEAL_KEY")
    insecure_http = insecure_http or os.environ.get("OUTSEAL_INSECURE_HTTP") == "1"
    return Server(ServerLink(url, token, absolute(key) if key else None, insecure_http))


class Outseal:
    """A private broker, which ends with this process, or the server at `url`.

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
        self._place = {name: value for name, value in given.items() if value}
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
        """Ends a private broker, which cancels and seals its runs. Later use starts another."""
        self._broker.link.close()

    def channel(self, name: str, **options: Unpack[Options]) -> Channel:
        """The channel as it stands in the store. Its first step makes it."""
        return Channel(self, name, merged(self._options, options, Options))

    def channels(self) -> list[str]:
        return self._broker.channels()

    def show(self, ref: str) -> Run:
        """An entry, by its id or as `CHANNEL` or `CHANNEL~N`. It waits for a run to end."""
        return Run(self, self._broker.show(ref))

    def seal(self, id: str | Entry) -> Run:
        """Seals the outbox that was kept of a run whose seal could not finish, as a new entry."""
        data = self._broker.seal(_request.ref_of(id))
        run = _reported(Run(self, _unless_failed(data)))
        if run.channel and not run.data["advanced"]:
            log.warning("%s is sealed, but %r did not move to it", run.id, run.channel)
        return run


class State:
    """The files that an entry left, or that a channel has now."""

    def __init__(self, box: Outseal, ref: str, options: Mapping[str, Any]) -> None:
        self._box, self._broker, self._ref, self._options = box, box._broker, ref, options

    def read(self, path: StrPath) -> bytes:
        content = io.BytesIO()
        self._broker.copy_file(self._ref, _request.outbox_path(path), content)
        return content.getvalue()

    def read_text(self, path: StrPath, encoding: str = "utf-8-sig") -> str:
        return self.read(path).decode(encoding)

    def ls(self, path: StrPath = "") -> list[File]:
        return self._broker.ls(self._ref, _request.outbox_path(path))

    def download(self, path: StrPath, to: StrPath) -> Path:
        """Saves a file as `to`, or in it. A folder, such as ".", needs a new or empty `to`."""
        path, place = _request.outbox_path(path), Path(to).expanduser()
        entry, found = self._broker.look_up(self._ref, path)
        if not found:
            place.parent.mkdir(parents=True, exist_ok=True)
            self._broker.link.command("get", "--", f"{entry}:{path}", str(place))
            return place
        if place.is_dir() or os.fspath(to).endswith("/"):
            place /= os.path.basename(path)
        with _replacing(place, 0o777 if found.executable else 0o666) as file:
            self._broker.copy_file(entry, path, file)
        return place

    def fork(self, name: str) -> Channel:
        """Starts a new channel from these files, with the same options."""
        self._broker.edit("POST", f"/v1/channels/{segment(name)}/fork", {"from": self._ref})
        return Channel(self._box, name, self._options)

    def verify(self, *require: str) -> Json:
        """Checks every signature, link and byte that led here, or raises `VerificationError`.

        The program does that on this host, so a server's word counts for nothing. `require` takes
        the words of `outseal verify --require`, and the result is its `--json`.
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
        words = ["--json", *flags, "--", self._broker.settle(self._ref), *operands]
        result: Json = json.loads(self._broker.link.command(name, *words, about=route(self._ref)))
        return result

    def receipt(self) -> Json:
        return self._broker.receipt(self._ref)


@contextlib.contextmanager
def _replacing(path: Path, mode: int) -> Iterator[IO[bytes]]:
    """All or nothing. A file that was there keeps its mode, so a private one stays private."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".outseal-{secrets.token_hex(8)}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(path.stat().st_mode & 0o777)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Run(Outcome, State):
    """A run that has ended, and the files that it left. A notebook shows its pictures."""

    def __init__(self, box: Outseal, data: Json, options: Mapping[str, Any] | None = None) -> None:
        State.__init__(self, box, data["id"], box._options if options is None else options)
        Outcome.__init__(self, data, self._text(data, "stdout"), self._text(data, "stderr"))

    def _text(self, data: Json, stream: Stream) -> str:
        gone = (data["pruned"] or "logs" in data.get("omitted", [])) and not data[stream]
        cut = data["truncated"][stream] and not gone
        return self.log(stream).decode(errors="replace") if cut else str(data[stream])

    def log(self, stream: Stream = "stdout") -> bytes:
        """The exact bytes that were kept."""
        if stream not in ("stdout", "stderr"):
            raise ValueError('a stream is "stdout" or "stderr"')
        content = io.BytesIO()
        self._broker.copy_log(self._ref, stream, content)
        return content.getvalue()

    def _changes(self) -> Iterator[Change]:
        return self._broker.changes(self._ref)

    def diff(self) -> list[Change]:
        return list(self._changes())

    def _repr_html_(self) -> str:
        return _notebook.page(self)


def _unless_failed(data: Json) -> Json:
    if data["status"] in ("failed", "interrupted"):
        raise failure_of(data["id"], data["status"], data["error"])
    return data


def _reported(run: Run) -> Run:
    """Logs what the channel lacks of a run's files, for a caller who does not look at `ok`."""
    if run.withheld:
        log.warning("%s: %s", run.id, _summary.withheld(run))
    if run.data["error"]:
        log.warning("%s %s: %s", run.id, run.status, run.data["error"])
    return run


class Job:
    """A run that has been accepted. Iterating gives its output, from the start, as it comes.

    Leaving its `with` cancels it, unless it has ended. A server's live output can be checked only
    once the run has ended, so the end of the iteration, `wait` or `cancel` raises if it was false.
    """

    def __init__(self, channel: Channel, order: Json) -> None:
        self._channel, self._broker, self._link = channel, channel._broker, channel._broker.link
        self._request = self._broker.start({**order, "channel": channel.name, "wait": False})
        self.id = self._request.id
        self._route = route(self.id)
        self._shown: list[ShownOutput] = []  # by the iterations that have not reached the end
        self._has_ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._has_ended:
            self._link.call("POST", f"{self._route}/cancel")

    def done(self) -> bool:
        answer = self._link.get(self._route)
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
        is_news, self._has_ended = not self._has_ended, True
        run = Run(self._channel._box, _unless_failed(data), self._channel._options)
        for shown in self._shown.copy():
            self._broker.check_output(self._request, shown, whole=False)
        return _reported(self._channel._noting_if_new(run)) if is_news else run

    def wait(self) -> Run:
        """Ctrl-C cancels the run."""
        with self._cancelled_by_interrupt():
            while True:
                try:
                    return self._ended(self._link.get(self._route, wait="true"))
                except OutsealError as error:
                    if error.code != "silent":
                        raise
                    self._link.get(self._route)  # a long run, or a server that has gone?

    def cancel(self) -> Run:
        """Ends it, and waits until what it wrote is sealed. One that has ended stays as it is."""
        return self._ended(self._link.call("POST", f"{self._route}/cancel"))

    def __iter__(self) -> Iterator[Output]:
        event, shown = {"id": "0"}, ShownOutput()
        self._shown.append(shown)
        with self._cancelled_by_interrupt():
            for _ in range(MOST_BREAKS):
                seen = {"Last-Event-ID": event["id"]}
                response = self._link.request("GET", f"{self._route}/events", headers=seen)
                with response, contextlib.suppress(*BROKEN), parsing("an event"):
                    for event in _events(response):
                        if event["event"] == "end":
                            self._broker.check_output(self._request, shown, whole=True)
                            self._shown.remove(shown)
                            return
                        if event["event"] in ("stdout", "stderr"):
                            shown.add(piece := _output(event))
                            yield piece
        raise OutsealError(f"the output of {self.id} keeps breaking off", "unavailable")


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
    """A chain of steps. Each runs in a new container, on the files that the last one left."""

    def __init__(self, box: Outseal, name: str, options: Mapping[str, Any]) -> None:
        if not name:
            raise ValueError("a channel needs a name")
        super().__init__(box, name, options)
        self.name = name
        self._own_route = f"/v1/channels/{segment(name)}"
        self._is_meant_to_be_new = False

    def __repr__(self) -> str:
        return f"<channel {self.name!r}>"

    def _noting_if_new(self, entry: E) -> E:
        """A mistyped name would otherwise start an empty channel without a word."""
        is_first = entry.data["advanced"] and entry.data["previous"] is None
        if is_first and not self._is_meant_to_be_new:
            log.warning("the channel %r is new, and began with no files", self.name)
        return entry

    def start(self, command: str | Sequence[str], **options: Unpack[RunOptions]) -> Job:
        """A string is a line of `sh`, and a list is a program and its arguments."""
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
        """Python, bash, sh or JavaScript. With a `filename` it is saved, and run from there."""
        settled = merged(self._options, options, RunOptions)
        return Job(self, _request.for_code(self._broker, code, language, filename, settled))

    def run(self, command: str | Sequence[str], **options: Unpack[RunOptions]) -> Run:
        """As `start`, and waits."""
        return self.start(command, **options).wait()

    def run_code(
        self,
        code: str,
        language: str = "python",
        *,
        filename: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Run:
        """As `start_code`, and waits."""
        return self.start_code(code, language, filename=filename, **options).wait()

    def write(
        self, path: StrPath, content: str | bytes | IO[bytes], *, executable: bool | None = None
    ) -> Entry:
        """Makes the folders that it needs. A file that was executable stays so, unless told."""
        body = _request.as_body(content)
        query = "?executable=keep" if executable is None else "?executable=true" * bool(executable)
        target = f"{self._own_route}/files/{segment(_request.outbox_path(path) or '.')}{query}"
        return self._noting_if_new(Entry(self._broker.edit("PUT", target, body)))

    def upload(self, *paths: StrPath, all: bool = False) -> Entry:
        """Copies this host's files and folders in, as `outseal put` does. "DIR/." is its contents.

        What git ignores and the credentials in .git/config stay out, unless `all` is given. The
        entry's `data["skipped"]` lists them.
        """
        words = ["--json", *["--all"] * bool(all), "--", self.name, *map(os.fsdecode, paths)]
        data = json.loads(self._broker.link.command("put", *words))
        return self._noting_if_new(Entry(self._broker.note_made(data)))

    def reset(self, to: str | Entry) -> Entry:
        """Goes back to another entry's files, as one more entry."""
        return Entry(
            self._broker.edit("POST", f"{self._own_route}/reset", {"to": _request.ref_of(to)})
        )

    def history(self, limit: int | None = None) -> list[Entry]:
        """Newest first. A channel that has no step yet has none."""
        pages = self._broker.history(self.name, min(limit or 1000, 1000))
        try:
            return [Entry(item) for item in itertools.islice(pages, limit)]
        except NotFound:
            return []
