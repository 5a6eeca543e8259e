"""Provides the blocking client. Every object here may be used from any thread."""

from __future__ import annotations

import base64
import contextlib
import functools
import io
import itertools
import json
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar, cast

from outseal import _notebook, _request, _script, _summary
from outseal._broker import ENTRY_ID, AcceptedRequest, Broker, ShownOutput, parsing, route
from outseal._program import log
from outseal._transport import (
    CONNECTION_ERRORS,
    Json,
    PrivateTransport,
    ServerTransport,
    segment,
    with_query,
)
from outseal.cell import Cell, CellOutput
from outseal.errors import NotFound, OutsealError, failure_of
from outseal.options import (
    Filters,
    Options,
    RunOptions,
    SessionOptions,
    StrPath,
    absolute,
    label_words,
    merged,
)
from outseal.results import (
    Applied,
    Change,
    Entry,
    File,
    LiveRun,
    Outcome,
    Output,
    SessionInfo,
    Stream,
    Tree,
    lossy,
)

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

    def history(self, limit: int | None = None, **filters: Unpack[Filters]) -> list[Entry]:
        """Returns the entries of every channel, dropped or not, and of none, newest first."""
        return _history(self._broker, None, limit, filters)

    def live_runs(self) -> list[LiveRun]:
        """Lists the runs that have not ended, whichever process started them."""
        return self._broker.live_runs()

    def attach(self, id: str | LiveRun | Entry) -> Job:
        """Returns a job that follows a run, whoever started it. Only `cancel` ends that run."""
        run_id = id if isinstance(id, str) else id.id
        if not ENTRY_ID.fullmatch(run_id):
            raise ValueError(f"{run_id!r} is not a whole id; take one from live_runs()")
        if self._broker.transport.get(route(run_id)).get("kind") != "run":
            raise OutsealError(f"{run_id} is not a run; show() returns any entry", "invalid")
        return Job(self, AcceptedRequest(run_id, is_own=False), None)

    def cancel(self, id: str | LiveRun | Entry) -> Run:
        """Ends a run, whoever started it, and waits until its files are sealed."""
        return self.attach(id).cancel()

    def show(self, ref: str) -> Run:
        """Returns an entry, given its id, `CHANNEL` or `CHANNEL~N`. It waits for a run to end."""
        return _run_of(self, self._broker.show(ref))

    def seal(self, id: str | Entry) -> Run:
        """Seals, as a new entry, the kept outbox of a run whose seal could not finish."""
        data = self._broker.seal(_request.ref_of(id))
        run = _reported(_run_of(self, _unless_failed(data)))
        if run.channel and not run.data["advanced"]:
            log.warning("%s is sealed, but %r did not move to it", run.id, run.channel)
        return run


def _history(
    broker: Broker, channel: str | None, limit: int | None, filters: Mapping[str, Any]
) -> list[Entry]:
    rows = broker.history(channel, min(limit or 1000, 1000), merged({}, filters, Filters))
    return [Entry(row) for row in itertools.islice(rows, limit)]


def _ref_of(state: str | Entry | State) -> str:
    return state._ref if isinstance(state, State) else _request.ref_of(state)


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

    def patch(self, base: str | Entry | State, *, folder: StrPath = "", all: bool = False) -> bytes:
        """Returns the change from `base` to these files, as a patch that `git apply` accepts.

        It has what `apply` would change. With a `folder`, only that folder is compared. New files
        that a .gitignore ignores stay out, unless `all` is given.
        """
        return self._compare("diff", ["--patch", *["--all"] * bool(all)], base, folder)

    def apply(
        self,
        base: str | Entry | State,
        to: StrPath,
        *,
        folder: StrPath = "",
        all: bool = False,
        dry_run: bool = False,
    ) -> Applied:
        """Makes the change that `patch` shows in this host's folder `to`.

        It merges with the edits that were made there. If they conflict, it changes nothing and
        raises `MergeConflict`.
        """
        flags = ["--json", *["--all"] * bool(all), *["--dry-run"] * bool(dry_run)]
        if not os.fspath(to):
            raise ValueError('apply needs a folder; write "." for the current one')
        return Applied.of(json.loads(self._compare("apply", flags, base, folder, absolute(to))))

    def _compare(
        self, name: str, flags: list[str], base: str | Entry | State, folder: StrPath, *rest: str
    ) -> bytes:
        """Runs a command of the program whose first operands are two states."""
        refs, within = [_ref_of(base), self._ref], _request.outbox_path(folder)
        old, new = map(self._broker.ref_for_program, refs)
        words = [*flags, "--", old, f"{new}:{within}" if within else new, *rest]
        return self._broker.transport.command(name, *words, about=list(map(route, refs)))

    def verify(self, *require: str, history: bool = False) -> Json:
        """Checks every signature, link and byte that led here, or raises `VerificationError`.

        The program does the check on this host, so it does not trust a server. `require` takes the
        words of `outseal verify --require`, and the result is that command's JSON. With `history`,
        they must also hold for a channel's entries that were rolled back.
        """
        flags = [f"--require={word}" for word in require]
        if not history:
            return self._command("verify", flags)
        if not isinstance(self, Channel):
            raise ValueError("history=True is about a channel; call verify on the Channel")
        earlier_head = self._broker.ref_for_program(self.name)
        words = ["--json", "--history", *flags, "--", self.name]
        verdict: Json = json.loads(
            self._broker.transport.command("verify", *words, about=[route(self.name)])
        )
        self._broker.check_not_older(verdict["id"], earlier_head)
        return verdict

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
            self._broker.transport.command(name, *words, about=[route(self._ref)])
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

    cell: Cell[CellOutput] | None = None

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

    def script(self) -> str | None:
        """Returns the code that the command ran, or None if all of it is in `data["argv"]`."""
        return _script.read(self._broker.transport, self.data)

    def _changes(self, tree: Tree = "outbox") -> Iterator[Change]:
        return self._broker.changes(self._ref, tree)

    def diff(self, *, tree: Tree = "outbox") -> list[Change]:
        return list(self._changes(tree))

    def _repr_html_(self) -> str:
        return _notebook.page(self)


class CellRun(Run):
    """Describes a finished cell. It is a `Run` whose `cell` is not None."""

    cell: Cell[CellOutput]

    def __init__(
        self, client: Outseal, data: Json, options: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(client, data, options)
        outputs = []
        for index, item in enumerate(data["cell"]["outputs"]):
            read = functools.partial(self._read_output, index, item["digest"], item["size"])
            outputs.append(CellOutput(item["mime"], item["digest"], item["size"], read))
        self.cell = Cell.of(data, outputs)

    def _read_output(self, index: int, digest: str, size: int) -> bytes:
        content = io.BytesIO()
        self._broker.transport.copy(route(self.id, "outputs", str(index)), content, digest, size)
        return content.getvalue()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Shows the result in a terminal's IPython, which cannot show HTML."""
        printer.text(_summary.output_for_reader(self, _notebook.MAX_CHARS) + _summary.footer(self))


def _run_of(client: Outseal, data: Json, options: Mapping[str, Any] | None = None) -> Run:
    return (CellRun if data.get("cell") else Run)(client, data, options)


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

    Leaving a `with` block cancels a run that has not ended, unless the job is from
    `Outseal.attach`. A server's live output can be checked only once the run has ended. If it was
    false, the end of the iteration, `wait` or `cancel` raises.
    """

    def __init__(self, client: Outseal, request: AcceptedRequest, channel: Channel | None) -> None:
        self._client, self._request, self._channel = client, request, channel
        self._broker, self._transport = client._broker, client._broker.transport
        self.id = self._request.id
        self._route = route(self.id)
        # There is one for each iteration that has not finished.
        self._shown: list[ShownOutput] = []
        self._has_ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._request.is_own and not self._has_ended:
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
                if self._request.is_own:
                    self.cancel()
            raise

    def _ended(self, answer: Json) -> Run:
        data = self._broker.finish(self._request, answer)
        is_first_time, self._has_ended = not self._has_ended, True
        run = _run_of(self._client, _unless_failed(data), (self._channel or self._client)._options)
        for shown in self._shown.copy():
            self._broker.check_output(self._request, shown, whole=False)
        if is_first_time and self._channel:
            self._channel._warn_if_new(run)
        return _reported(run) if is_first_time else run

    def wait(self) -> Run:
        """Waits for the run to end. Ctrl-C cancels a run that this job started."""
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

    def _accept(self, request: Json) -> AcceptedRequest:
        return self._broker.start({**request, "channel": self.name, "wait": False})

    def _start_job(self, request: Json) -> Job:
        return Job(self._client, self._accept(request), self)

    def _label_words(self, labels: Mapping[str, str] | None) -> list[str]:
        """Returns the labels of a put, which are added to the channel's own."""
        return label_words(merged(self._options, {"labels": labels}, Options).get("labels", {}))

    def start(self, command: str | Sequence[str], **options: Unpack[RunOptions]) -> Job:
        """Starts a string in bash, or else in sh. A list is a program and its arguments."""
        settled = merged(self._options, options, RunOptions)
        request = _request.for_command(self._broker, command, settled)
        return self._start_job(request)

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
        request = _request.for_code(self._broker, code, language, filename, settled)
        return self._start_job(request)

    def start_cell(self, code: str, **options: Unpack[RunOptions]) -> Job:
        """Starts Python as a notebook's cell, with the variables that earlier cells left."""
        settled = merged(self._options, options, RunOptions)
        return self._start_job(_request.for_cell(self._broker, code, settled))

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

    def run_cell(self, code: str, **options: Unpack[RunOptions]) -> CellRun:
        """Works like `start_cell`, and waits for the run to end."""
        return cast(CellRun, self.start_cell(code, **options).wait())

    def session(self, **options: Unpack[SessionOptions]) -> Session:
        """Starts a container that stays alive between commands. Leaving `with` stops it."""
        from outseal.session import Session  # That module imports this one.

        return Session(self, merged(self._options, options, SessionOptions))

    def attach(self) -> Session:
        """Returns the channel's live session, whoever started it. Leaving `with` only detaches."""
        from outseal.session import Session

        return Session(self, None)

    def write(
        self,
        path: StrPath,
        content: str | bytes | IO[bytes],
        *,
        executable: bool | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Entry:
        """Writes a file and creates its folders. By default, an executable file stays so."""
        body = _request.as_body(content)
        query: dict[str, str | list[str]] = {"label": self._label_words(labels)}
        if executable is None or executable:
            query["executable"] = "true" if executable else "keep"
        name = segment(_request.outbox_path(path) or ".")
        target = with_query(f"{self._own_route}/files/{name}", query)
        return self._warn_if_new(Entry(self._broker.edit("PUT", target, body)))

    def upload(
        self,
        *paths: StrPath,
        to: StrPath = "",
        exclude: Sequence[str] = (),
        delete: bool = False,
        all: bool = False,
        labels: Mapping[str, str] | None = None,
    ) -> Entry:
        """Copies this host's files and folders in, as `outseal put` does. "DIR/." is its contents.

        What git ignores and the credentials in .git/config stay out, unless `all` is given. The
        entry's `data["skipped"]` lists them. `to` is a folder of the outbox, and the patterns in
        `exclude` are written as in .gitignore. `delete` removes from each folder what this host's
        folder no longer has, and spares what is ignored or excluded.
        """
        folder = _request.outbox_path(to)
        patterns = [exclude] if isinstance(exclude, str) else exclude
        flags = [
            *[f"--to={folder}"] * bool(folder),
            *[f"--exclude={pattern}" for pattern in patterns],
            *["--delete"] * bool(delete),
            *["--all"] * bool(all),
            *[f"--label={word}" for word in self._label_words(labels)],
        ]
        words = ["--json", *flags, "--", self.name, *map(os.fsdecode, paths)]
        data = json.loads(self._broker.transport.command("put", *words))
        return self._warn_if_new(Entry(self._broker.note_uploaded(data)))

    def reset(self, to: str | Entry) -> Entry:
        """Returns the channel to another entry's files, by adding a new entry."""
        return Entry(
            self._broker.edit("POST", f"{self._own_route}/reset", {"to": _request.ref_of(to)})
        )

    def merge(self, other: str | Entry | State) -> Entry:
        """Merges another channel's or entry's outbox into this one, from their common ancestor.

        On a conflict it changes nothing, and raises `MergeConflict`.
        """
        body = {"from": _ref_of(other)}
        return Entry(self._broker.edit("POST", f"{self._own_route}/merge", body))

    def drop(self) -> Entry:
        """Removes the channel. Its entries stay readable by id until they are pruned."""
        return Entry(self._broker.edit("POST", f"{self._own_route}/drop", {}))

    def rename(self, name: str) -> Channel:
        """Returns the channel under a new name. This object still stands for the old name."""
        self._broker.edit("POST", f"{self._own_route}/rename", {"to": name})
        return Channel(self._client, name, self._options)

    def history(self, limit: int | None = None, **filters: Unpack[Filters]) -> list[Entry]:
        """Returns the channel's entries, newest first. A new or dropped channel has none."""
        try:
            return _history(self._broker, self.name, limit, filters)
        except NotFound:
            return []
