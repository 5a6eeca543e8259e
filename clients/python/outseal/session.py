"""Provides sessions for the blocking client. A session keeps one container alive on a channel.

Each of its commands is sealed and signed as a run is. Any thread may use the objects here.
"""

from __future__ import annotations

import base64
import contextlib
import secrets
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from outseal import _request
from outseal._broker import session_route
from outseal._program import log
from outseal._transport import Json
from outseal._tunnel import PortForwarder
from outseal.client import CellRun, Channel, Job, Run, _reported, _unless_failed
from outseal.errors import Conflict, NotFound, OutsealError
from outseal.options import BackgroundOptions, CommandOptions, merged
from outseal.results import Entry, SessionInfo

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

INPUT_PIECE_BYTES = 256 << 10


class SessionJob(Job):
    """Follows a command in a session, and can also give it input while it runs."""

    def __init__(self, channel: Channel, request: Json) -> None:
        super().__init__(channel._client, channel._accept(request), channel)
        self._streams_stdin = request.get("stream_stdin", False)
        self._has_terminal = "terminal" in request
        self._stdin_lock = threading.Lock()
        # This counts the bytes that stdin has had. It is None after a request that was broken off.
        self._offset: int | None = 0

    def _send_input(self, body: Json) -> Json:
        while True:
            try:
                return self._transport.call("POST", f"{self._route}/input", body)
            except OutsealError as error:
                if error.code != "silent":
                    raise
                # The command may only be slow to read. This raises if the server has gone.
                self._transport.get(self._route)

    def _check_streams_stdin(self) -> None:
        if not self._streams_stdin:
            raise ValueError(f"{self.id} takes no input; start it with stream_stdin=True")

    def write(self, data: str | bytes) -> None:
        """Writes to the command's stdin or terminal, and waits while the command does not read.

        It raises `Conflict` if stdin has been closed or the command has ended.
        """
        self._check_streams_stdin()
        content = _request.as_bytes(data)
        with self._stdin_lock:
            for start in range(0, len(content), INPUT_PIECE_BYTES):
                piece = content[start : start + INPUT_PIECE_BYTES]
                offset = self._send_input({})["offset"] if self._offset is None else self._offset
                self._offset = None
                body = {"offset": offset, "base64": base64.b64encode(piece).decode()}
                if not self._send_input(body)["open"]:
                    raise Conflict(
                        f"{self.id} takes no more input, because it has ended or its stdin is "
                        "closed; wait() gives its result",
                        "conflict",
                    )
                self._offset = offset + len(piece)

    def close_stdin(self) -> None:
        """Ends the command's stdin. It does nothing if stdin has ended already."""
        self._check_streams_stdin()
        with self._stdin_lock:
            self._send_input({"end": True})

    def resize(self, columns: int, rows: int) -> None:
        """Changes the size of the command's terminal. It does nothing once that has ended."""
        if not self._has_terminal:
            raise ValueError(f"{self.id} has no terminal; start it with terminal=True")
        self._send_input({"terminal": _request.terminal_size((columns, rows))})


class Session:
    """Runs commands in one live container. `Channel.session` and `Channel.attach` return it.

    `ports` maps each published port to an address on this machine, such as "127.0.0.1:41234".
    """

    def __init__(self, channel: Channel, options: Mapping[str, Any] | None) -> None:
        """Starts a session with these options, or attaches to the live one if they are None."""
        self.channel, self._broker = channel, channel._broker
        self._is_attached = options is None
        # An attached session was not started with the channel's options, and has its own.
        for_commands = {
            name: value for name, value in channel._options.items() if name in ("cwd", "labels")
        }
        self._options = for_commands if options is None else options
        self._forwarders: dict[int, PortForwarder] = {}
        self._end: Run | None = None
        self.ports: dict[int, str] = {}
        with contextlib.ExitStack() as undo:
            undo.callback(self.detach)
            info = self._broker.session(channel.name) if options is None else self._start(undo)
            self.id, self.expires = info.id, info.expires
            for port, address in info.ports.items():
                self.ports[port] = address or self._forward(port)
            undo.pop_all()

    def _start(self, undo: contextlib.ExitStack) -> SessionInfo:
        wanted = _request.published_ports(self._options.get("publish", []))
        request = _request.for_session(self._broker, self.channel.name, self._options)
        if self._broker.binds_ports:
            request["publish"] = [f"{local}:{port}" for port, local in wanted.items()]
        else:
            request["publish"] = list(map(str, wanted))
            # A port that is taken is thus found before a session exists.
            for port, local in wanted.items():
                self._forwarders[port] = PortForwarder(local)
        accepted, answer = self._broker.start_session(request)
        undo.callback(self._abandon, accepted.id)
        start, info = self._broker.finish_session_start(accepted, answer)
        self.channel._warn_if_new(Entry(start))
        return info

    def _abandon(self, session_id: str) -> None:
        with contextlib.suppress(OutsealError):  # The error that led here is the one to report.
            target = session_route(self.channel.name, "stop", session_id)
            self._broker.transport.call("POST", target)

    def _forward(self, port: int) -> str:
        if port not in self._forwarders:
            self._forwarders[port] = PortForwarder(0)
        target = session_route(self.channel.name, f"ports/{port}", self.id)
        self._forwarders[port].start(self._broker.transport, target)
        return self._forwarders[port].address

    def __repr__(self) -> str:
        return f"<session {self.id} on {self.channel.name!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_attached:
            self.detach()
        elif not self._end and not (end := self.stop()).ok:
            log.warning("the session %s ended with %s", self.id, end.status)

    def detach(self) -> None:
        """Closes the ports that this process listens on, and leaves the session running."""
        with contextlib.suppress(KeyError):
            while True:
                self._forwarders.popitem()[1].close()

    def stop(self) -> Run:
        """Ends the session and its commands, and returns the entry that seals its last files.

        If the session has ended already, that entry is returned too.
        """
        try:
            if not self._end:
                self._end = _reported(
                    Run(self.channel._client, self._stop(), self.channel._options)
                )
        finally:
            self.detach()
        _unless_failed(self._end.data)
        return self._end

    def _stop(self) -> Json:
        try:
            return self._broker.stop_session(self.channel.name, self.id)
        except NotFound:
            for row in self._broker.history(self.channel.name, 100, {}):
                if row["session"] == self.id and row["session_event"] == "end":
                    return self._broker.show(row["id"])
                if row["id"] == self.id:
                    break
            raise

    def _settled(self, options: Mapping[str, Any], kind: type, *variables: str) -> dict[str, Any]:
        """Returns a command's options. `variables` are those that its request may add to."""
        inherited = ("cwd", "venv", "labels")
        defaults = {name: self._options[name] for name in inherited if name in self._options}
        repeated = [*variables, "PATH"] if defaults.get("venv") else variables
        env = self._options.get("env", {})
        defaults["env"] = {name: env[name] for name in repeated if name in env}
        settled = merged(defaults, options, kind)
        # The commands that run at once share /inbox, so each names its code differently.
        settled["code_suffix"] = f"-{secrets.token_hex(6)}"
        if settled.get("terminal"):
            settled.setdefault("stream_stdin", "stdin" not in settled)
        return settled

    def _submit(self, request: Json, options: Mapping[str, Any], background: bool) -> SessionJob:
        del request["grants"]
        request |= {"session": self.id, "background": background}
        if options.get("stream_stdin"):
            if "stdin" in options:
                raise ValueError("give stdin= or stream_stdin=True, and not both")
            request["stream_stdin"] = True
        if options.get("terminal"):
            request["terminal"] = _request.terminal_size(options["terminal"])
        for path, file in request.pop("files").items():
            self.channel.write(path, base64.b64decode(file["base64"]), labels=options.get("labels"))
        return SessionJob(self.channel, request)

    def _command(
        self, command: str | Sequence[str], options: Mapping[str, Any], background: bool
    ) -> SessionJob:
        settled = self._settled(options, BackgroundOptions if background else CommandOptions)
        request = _request.for_command(self._broker, command, settled)
        return self._submit(request, settled, background)

    def _code(
        self,
        code: str,
        language: str,
        filename: str | None,
        options: Mapping[str, Any],
        background: bool,
    ) -> SessionJob:
        kind = BackgroundOptions if background else CommandOptions
        settled = self._settled(options, kind, "PYTHONPATH")
        request = _request.for_code(self._broker, code, language, filename, settled)
        return self._submit(request, settled, background)

    def _cell(self, code: str, options: Mapping[str, Any], background: bool) -> SessionJob:
        settled = self._settled(options, BackgroundOptions if background else CommandOptions)
        return self._submit(_request.for_cell(self._broker, code, settled), settled, background)

    def _begin_run_cell(self, code: str, **options: Unpack[CommandOptions]) -> Job:
        return self._cell(code, options, background=False)

    def _begin_run(self, command: str | Sequence[str], **options: Unpack[CommandOptions]) -> Job:
        return self._command(command, options, background=False)

    def _begin_run_code(
        self,
        code: str,
        language: str = "python",
        *,
        filename: str | None = None,
        **options: Unpack[CommandOptions],
    ) -> Job:
        return self._code(code, language, filename, options, background=False)

    def start(
        self, command: str | Sequence[str], **options: Unpack[BackgroundOptions]
    ) -> SessionJob:
        """Works like `Channel.start`. The default timeout is the session's lifetime."""
        return self._command(command, options, background=True)

    def start_code(
        self,
        code: str,
        language: str = "python",
        *,
        filename: str | None = None,
        **options: Unpack[BackgroundOptions],
    ) -> SessionJob:
        """Works like `Channel.start_code`. The default timeout is the session's lifetime."""
        return self._code(code, language, filename, options, background=True)

    def start_cell(self, code: str, **options: Unpack[BackgroundOptions]) -> SessionJob:
        """Works like `Channel.start_cell`. The default timeout is the session's lifetime."""
        return self._cell(code, options, background=True)

    def run(self, command: str | Sequence[str], **options: Unpack[CommandOptions]) -> Run:
        """Works like `Channel.run`. What the command leaves in the background keeps running."""
        return self._begin_run(command, **options).wait()

    def run_code(
        self,
        code: str,
        language: str = "python",
        *,
        filename: str | None = None,
        **options: Unpack[CommandOptions],
    ) -> Run:
        """Works like `Channel.run_code`. Each call starts a new interpreter."""
        return self._begin_run_code(code, language, filename=filename, **options).wait()

    def run_cell(self, code: str, **options: Unpack[CommandOptions]) -> CellRun:
        """Works like `Channel.run_cell`. The interpreter stays alive from one cell to the next."""
        return cast(CellRun, self._begin_run_cell(code, **options).wait())
