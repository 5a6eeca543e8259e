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
from typing import IO, TYPE_CHECKING, Any, Literal

from outseal import _notebook, _order
from outseal._link import BROKEN, Json, Link, PrivateLink, ServerLink, segment
from outseal.errors import NotFound, OutsealError, error_of
from outseal.options import Options, RunOptions, StrPath, absolute, merged
from outseal.results import Change, Entry, File, Outcome, Output

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

MOST_BREAKS = 20


def _usual_store() -> str:
    data = os.environ.get("XDG_DATA_HOME", "")
    data = data if os.path.isabs(data) else "~/.local/share"
    return os.environ.get("OUTSEAL_STORE") or f"{data}/outseal"


class Outseal:
    """A private broker, which ends with this process, or the server at `url`.

    The options are defaults for every run.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        key: StrPath | None = None,
        store: StrPath | None = None,
        engine: str | None = None,
        runtime: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._options = merged({}, options, Options)
        url = url or (None if store else os.environ.get("OUTSEAL_URL"))
        key, store = absolute(key) if key else None, absolute(store) if store else None
        place = {"url": url, "key": key, "store": store, "engine": engine, "runtime": runtime}
        self._place = {name: value for name, value in place.items() if value}
        if url and (store or engine or runtime):
            raise ValueError("a server has its own store, engine and runtime; give them or a URL")
        if not url and (token or key):
            raise ValueError("token= and key= are for a server; give its URL too")
        self._link: Link = (
            ServerLink(url, token or os.environ.get("OUTSEAL_TOKEN"), key)
            if url
            else PrivateLink(store or absolute(_usual_store()), engine, runtime)
        )

    def __enter__(self) -> Self:
        self._link.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends a private broker, which cancels and seals its runs. Later use starts another."""
        self._link.close()

    def channel(self, name: str, **options: Unpack[Options]) -> Channel:
        """The channel as it stands in the store. Its first step makes it."""
        return Channel(self, name, merged(self._options, options, Options))

    def channels(self) -> list[str]:
        return [item["name"] for item in self._link.pages("/v1/channels")]

    def show(self, ref: str) -> Run:
        """An entry, by its id or as `CHANNEL` or `CHANNEL~N`. It waits for a run to end."""
        return Run(self, self._link.get(f"/v1/runs/{segment(ref)}", wait="true"))


class State:
    """The files that an entry left, or that a channel has now."""

    def __init__(self, box: Outseal, ref: str, options: Mapping[str, Any]) -> None:
        self._box, self._link, self._ref, self._options = box, box._link, ref, options
        self._route = f"/v1/runs/{segment(ref)}"

    def _fetch(self, route: str) -> bytes:
        content = io.BytesIO()
        self._link.copy(f"{self._route}/{route}", content)
        return content.getvalue()

    def _look_up(self, path: str) -> tuple[str, File | None]:
        """The entry's id, and what is at `path` unless that is a folder."""
        listing = self._link.get(f"{self._route}/files", path=os.fsencode(path), limit=1)
        files = map(File.of, listing["items"])
        return listing["id"], next((file for file in files if file.path == path), None)

    def read(self, path: StrPath) -> bytes:
        return self._fetch(f"files/{_file(path)}")

    def read_text(self, path: StrPath, encoding: str = "utf-8-sig") -> str:
        return self.read(path).decode(encoding)

    def ls(self, path: StrPath = "") -> list[File]:
        within = os.fsencode(_order.outbox_path(path))
        return [File.of(item) for item in self._link.pages(f"{self._route}/files", path=within)]

    def download(self, path: StrPath, to: StrPath) -> Path:
        """Saves a file as `to`, or in it. A folder, such as ".", needs a new or empty `to`."""
        path, place = _order.outbox_path(path), Path(to).expanduser()
        entry, found = self._look_up(path)
        if not found:
            place.parent.mkdir(parents=True, exist_ok=True)
            self._link.command("get", "--", f"{entry}:{path}", str(place))
            return place
        if place.is_dir() or os.fspath(to).endswith("/"):
            place /= os.path.basename(path)
        with _replacing(place, 0o777 if found.executable else 0o666) as file:
            self._link.copy(f"/v1/runs/{entry}/files/{_file(path)}", file)
        return place

    def fork(self, name: str) -> Channel:
        """Starts a new channel from these files, with the same options."""
        self._link.call("POST", f"/v1/channels/{segment(name)}/fork", {"from": self._ref})
        return Channel(self._box, name, self._options)

    def verify(self, *require: str) -> Json:
        """Checks every signature, link and byte that led here, or raises `VerificationError`.

        The program does that on this host, so a server's word counts for nothing. `require` takes
        the words of `outseal verify --require`, and the result is its `--json`.
        """
        flags = [f"--require={word}" for word in require]
        printed = self._link.command("verify", "--json", *flags, "--", self._ref, about=self._route)
        verdict: Json = json.loads(printed)
        return verdict

    def receipt(self) -> Json:
        return self._link.get(f"{self._route}/receipt")


def _file(path: StrPath) -> str:
    return segment(_order.outbox_path(path) or ".")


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

    def _text(self, data: Json, stream: Literal["stdout", "stderr"]) -> str:
        gone = data.get("pruned") and not data[stream]
        cut = data["truncated"][stream] and not gone
        return self.log(stream).decode(errors="replace") if cut else str(data[stream])

    def log(self, stream: Literal["stdout", "stderr"] = "stdout") -> bytes:
        """The exact bytes that were kept."""
        return self._fetch(stream)

    def _changes(self) -> Iterator[Change]:
        return map(Change.of, self._link.pages(f"{self._route}/changes"))

    def diff(self) -> list[Change]:
        return list(self._changes())

    def _repr_html_(self) -> str:
        return _notebook.page(self)


class Job:
    """A run that has been accepted. Iterating gives its output, from the start, as it comes.

    Leaving its `with` cancels it, unless it has ended.
    """

    def __init__(self, channel: Channel, order: Json) -> None:
        self._channel, self._link = channel, channel._link
        order = {**order, "channel": channel.name, "wait": False}
        self.id: str = self._link.call("POST", "/v1/runs", order)["id"]
        self._route = f"/v1/runs/{self.id}"
        self._has_ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._has_ended:
            self._link.call("POST", f"{self._route}/cancel")

    def done(self) -> bool:
        return self._link.get(self._route)["status"] not in ("queued", "running")

    @contextlib.contextmanager
    def _cancelled_by_interrupt(self) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            with contextlib.suppress(OutsealError):
                self.cancel()
            raise

    def _ended(self, data: Json) -> Run:
        self._has_ended = True
        if data["status"] in ("failed", "interrupted"):
            cause = data["error"] or "its broker died, and its files were not kept"
            raise error_of(data["status"], f"{self.id} {data['status']}: {cause}")
        return Run(self._channel._box, data, self._channel._options)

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
        event = {"id": "0"}
        with self._cancelled_by_interrupt():
            for _ in range(MOST_BREAKS):
                seen = {"Last-Event-ID": event["id"]}
                response = self._link.request("GET", f"{self._route}/events", headers=seen)
                with response, contextlib.suppress(*BROKEN):
                    for event in _events(response):
                        if event["event"] == "end":
                            return
                        if event["event"] in ("stdout", "stderr"):
                            yield _output(event)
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
    return Output("stdout" if event["event"] == "stdout" else "stderr", piece["text"], data)


class Channel(State):
    """A chain of steps. Each runs in a new container, on the files that the last one left."""

    def __init__(self, box: Outseal, name: str, options: Mapping[str, Any]) -> None:
        if not name:
            raise ValueError("a channel needs a name")
        super().__init__(box, name, options)
        self.name = name
        self._own_route = f"/v1/channels/{segment(name)}"

    def __repr__(self) -> str:
        return f"<channel {self.name!r}>"

    def _is_executable(self, path: StrPath) -> bool:
        try:
            _, found = self._look_up(_order.outbox_path(path))
        except OutsealError:  # it is new, or the write will say what is wrong
            return False
        return bool(found and found.executable)

    def start(self, command: str | Sequence[str], **options: Unpack[RunOptions]) -> Job:
        """A string is a line of `sh`, and a list is a program and its arguments."""
        settled = merged(self._options, options, RunOptions)
        return Job(self, _order.for_command(self._link, command, settled))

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
        order = _order.for_code(self._link, code, language, filename, settled)
        if filename is not None and self._is_executable(filename):
            order["files"][_order.outbox_path(filename)]["executable"] = True
        return Job(self, order)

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
        body = _order.as_body(content)
        executable = self._is_executable(path) if executable is None else executable
        query = "?executable=true" if executable else ""
        return Entry(self._link.call("PUT", f"{self._own_route}/files/{_file(path)}{query}", body))

    def upload(self, *paths: StrPath) -> Entry:
        """Copies this host's files and folders in, as `cp -r` would. "DIR/." is DIR's contents."""
        printed = self._link.command("put", "--json", "--", self.name, *map(os.fsdecode, paths))
        return Entry(json.loads(printed))

    def reset(self, to: str | Entry) -> Entry:
        """Goes back to another entry's files, as one more entry."""
        return Entry(self._link.call("POST", f"{self._own_route}/reset", {"to": _order.ref_of(to)}))

    def history(self, limit: int | None = None) -> list[Entry]:
        """Newest first. A channel that has no step yet has none."""
        pages = self._link.pages(f"{self._own_route}/history", limit=min(limit or 1000, 1000))
        try:
            return [Entry(item) for item in itertools.islice(pages, limit)]
        except NotFound:
            return []
