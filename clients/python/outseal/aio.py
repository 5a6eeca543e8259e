"""Provides the asyncio client. Each class mirrors one of the blocking client, which documents it.

Cancelling a task cancels the run that it waits for, or stops the session that it is starting. A run
that is followed through `AsyncOutseal.attach` goes on.
"""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from outseal._threads import Cancellation, cancellable, in_thread, undone_if_cancelled
from outseal.cell import Cell, CellOutput
from outseal.client import CellRun, Channel, Job, Outseal, Run, State
from outseal.options import BrokerSettings, Options, SessionOptions, StrPath
from outseal.results import Applied, Entry, Outcome, Output
from outseal.session import Session, SessionJob

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

J = TypeVar("J", bound=Job)
P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")
U = TypeVar("U")


def _awaited_as(
    method: Callable[Concatenate[S, P], T], wrap: Callable[[T], U]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, U]]:
    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **options: P.kwargs) -> U:
        return wrap(await in_thread(lambda: method(self.sync, *args, **options)))

    return call


def _awaited(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    return _awaited_as(method, lambda result: result)


def _started(
    method: Callable[Concatenate[S, P], J], wrap: Callable[[J], U]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, U]]:
    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **options: P.kwargs) -> U:
        stop = Cancellation()
        return wrap(
            await cancellable(lambda: stop.watch(method(self.sync, *args, **options)), stop)
        )

    return call


def _finished(
    method: Callable[Concatenate[S, P], Job], like: Callable[..., Run]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, AsyncRun]]:
    @functools.wraps(like)
    async def call(self: Any, /, *args: P.args, **options: P.kwargs) -> AsyncRun:
        stop = Cancellation()
        run = await cancellable(lambda: stop.wait(method(self.sync, *args, **options)), stop)
        return _async_run(run)

    return call


def _finished_cell(
    method: Callable[Concatenate[S, P], Job], like: Callable[..., Run]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, AsyncCellRun]]:
    finished = _finished(method, like)
    return cast("Callable[Concatenate[Any, P], Coroutine[Any, Any, AsyncCellRun]]", finished)


class AsyncState:
    sync: State

    read = _awaited(State.read)
    read_text = _awaited(State.read_text)
    ls = _awaited(State.ls)
    download = _awaited(State.download)
    verify = _awaited(State.verify)
    receipt = _awaited(State.receipt)
    export = _awaited(State.export)

    async def fork(self, name: str) -> AsyncChannel:
        return AsyncChannel(await in_thread(lambda: self.sync.fork(name)))

    async def patch(
        self, base: str | Entry | AsyncState, *, folder: StrPath = "", all: bool = False
    ) -> bytes:
        return await in_thread(lambda: self.sync.patch(_blocking(base), folder=folder, all=all))

    async def apply(
        self,
        base: str | Entry | AsyncState,
        to: StrPath,
        *,
        folder: StrPath = "",
        all: bool = False,
        dry_run: bool = False,
    ) -> Applied:
        """A cancelled task ends only once nothing more is being written to the folder."""
        return await cancellable(
            lambda: self.sync.apply(_blocking(base), to, folder=folder, all=all, dry_run=dry_run),
            Cancellation(),
        )


def _blocking(state: str | Entry | AsyncState) -> str | Entry | State:
    return state.sync if isinstance(state, AsyncState) else state


class AsyncCellOutput:
    def __init__(self, output: CellOutput) -> None:
        self.sync = output
        self.mime, self.digest, self.size = output.mime, output.digest, output.size

    def __repr__(self) -> str:
        return f"Async{self.sync!r}"

    read = _awaited(CellOutput.read)


class AsyncRun(Outcome, AsyncState):
    sync: Run
    cell: Cell[AsyncCellOutput] | None = None

    def __init__(self, run: Run) -> None:
        super().__init__(run.data, run.stdout, run.stderr)
        self.sync = run

    log = _awaited(Run.log)
    diff = _awaited(Run.diff)
    script = _awaited(Run.script)

    def _repr_html_(self) -> str:
        return self.sync._repr_html_()


class AsyncCellRun(AsyncRun):
    sync: CellRun
    cell: Cell[AsyncCellOutput]

    def __init__(self, run: CellRun) -> None:
        super().__init__(run)
        self.cell = Cell.of(run.data, list(map(AsyncCellOutput, run.cell.outputs)))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        self.sync._repr_pretty_(printer, cycle)


def _async_run(run: Run) -> AsyncRun:
    return AsyncCellRun(run) if isinstance(run, CellRun) else AsyncRun(run)


class AsyncJob:
    def __init__(self, job: Job) -> None:
        self.sync = job
        self.id = job.id

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await in_thread(self.sync.__exit__)

    cancel = _awaited_as(Job.cancel, _async_run)
    done = _awaited(Job.done)

    async def wait(self) -> AsyncRun:
        stop = Cancellation()
        return _async_run(await cancellable(lambda: stop.wait(self.sync), stop))

    async def __aiter__(self) -> AsyncIterator[Output]:
        stop = Cancellation()
        pieces = iter(stop.watch(self.sync))
        while piece := await cancellable(lambda: next(pieces, None), stop):
            yield piece


class AsyncAttachedJob(AsyncJob):
    """Follows a run that another job started, and leaves it running if a task is cancelled."""

    async def wait(self) -> AsyncRun:
        return _async_run(await in_thread(self.sync.wait))

    async def __aiter__(self) -> AsyncIterator[Output]:
        pieces = iter(self.sync)
        while piece := await in_thread(lambda: next(pieces, None)):
            yield piece


class AsyncSessionJob(AsyncJob):
    sync: SessionJob

    write = _awaited(SessionJob.write)
    close_stdin = _awaited(SessionJob.close_stdin)
    resize = _awaited(SessionJob.resize)


class AsyncSession:
    def __init__(self, session: Session) -> None:
        self.sync = session
        self.id, self.expires, self.ports = session.id, session.expires, session.ports
        self.channel = AsyncChannel(session.channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await cancellable(self.sync.__exit__, Cancellation())

    start = _started(Session.start, AsyncSessionJob)
    start_code = _started(Session.start_code, AsyncSessionJob)
    start_cell = _started(Session.start_cell, AsyncSessionJob)
    run = _finished(Session._begin_run, like=Session.run)
    run_code = _finished(Session._begin_run_code, like=Session.run_code)
    run_cell = _finished_cell(Session._begin_run_cell, like=Session.run_cell)
    stop = _awaited_as(Session.stop, AsyncRun)
    detach = _awaited(Session.detach)


class PendingSession:
    """Gives an `AsyncSession` to `async with`, or to `await`."""

    def __init__(self, begin: Callable[[], Session]) -> None:
        self._begin = begin

    def __await__(self) -> Generator[Any, None, AsyncSession]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncSession:
        self._session = AsyncSession(await undone_if_cancelled(self._begin, Session.__exit__))
        return self._session

    async def __aexit__(self, *exception: object) -> None:
        await self._session.__aexit__()


class AsyncChannel(AsyncState):
    sync: Channel

    def __init__(self, channel: Channel) -> None:
        self.sync = channel
        self.name = channel.name

    start = _started(Channel.start, AsyncJob)
    start_code = _started(Channel.start_code, AsyncJob)
    start_cell = _started(Channel.start_cell, AsyncJob)
    run = _finished(Channel.start, like=Channel.run)
    run_code = _finished(Channel.start_code, like=Channel.run_code)
    run_cell = _finished_cell(Channel.start_cell, like=Channel.run_cell)
    write = _awaited(Channel.write)
    upload = _awaited(Channel.upload)
    reset = _awaited(Channel.reset)
    drop = _awaited(Channel.drop)
    history = _awaited(Channel.history)

    async def merge(self, other: str | Entry | AsyncState) -> Entry:
        return await in_thread(lambda: self.sync.merge(_blocking(other)))

    async def rename(self, name: str) -> AsyncChannel:
        return AsyncChannel(await in_thread(lambda: self.sync.rename(name)))

    def session(self, **options: Unpack[SessionOptions]) -> PendingSession:
        return PendingSession(lambda: self.sync.session(**options))

    def attach(self) -> PendingSession:
        return PendingSession(self.sync.attach)


class AsyncOutseal:
    def __init__(self, url: str | None = None, **settings: Unpack[BrokerSettings]) -> None:
        self.sync = Outseal(url, **settings)

    async def __aenter__(self) -> Self:
        await in_thread(self.sync.__enter__)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def channel(self, name: str, **options: Unpack[Options]) -> AsyncChannel:
        return AsyncChannel(self.sync.channel(name, **options))

    close = _awaited(Outseal.close)
    channels = _awaited(Outseal.channels)
    sessions = _awaited(Outseal.sessions)
    history = _awaited(Outseal.history)
    live_runs = _awaited(Outseal.live_runs)
    attach = _awaited_as(Outseal.attach, AsyncAttachedJob)
    cancel = _awaited_as(Outseal.cancel, _async_run)
    show = _awaited_as(Outseal.show, _async_run)
    seal = _awaited_as(Outseal.seal, _async_run)
