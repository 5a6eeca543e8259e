"""Lets asyncio code await blocking work, and cancel it.

Each piece of work has a thread of its own. In asyncio's pool, a few long runs would hold up every
other call, including the call that cancels them.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

from outseal.client import Job, Run
from outseal.errors import OutsealError

J = TypeVar("J", bound=Job)
T = TypeVar("T")


def _start_thread(work: Callable[[], T]) -> concurrent.futures.Future[T]:
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run_work() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_work, daemon=True).start()
    return future


def in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    return asyncio.wrap_future(_start_thread(work))


def _cancel_quietly(job: Job) -> None:
    with contextlib.suppress(OutsealError):  # The thread that waits for the job gets the error.
        job.cancel()


class Cancellation:
    """Cancels the job of some work, whether that has started yet or not."""

    def __init__(self) -> None:
        self.requested = False
        self._job: Job | None = None
        self._senders: list[threading.Thread] = []

    def request(self) -> None:
        """Requests the cancellation without blocking, so a signal handler may call this."""
        self.requested = True
        if job := self._job:
            sender = threading.Thread(target=_cancel_quietly, args=[job], daemon=False)
            sender.start()
            self._senders.append(sender)

    def is_being_sent(self) -> bool:
        return any(sender.is_alive() for sender in self._senders)

    def watch(self, job: J) -> J:
        self._job = job
        if self.requested:
            _cancel_quietly(job)
        return job

    def wait(self, job: Job) -> Run:
        try:
            return self.watch(job).wait()
        finally:
            self._job = None


async def cancellable(work: Callable[[], T], cancellation: Cancellation) -> T:
    """Awaits work. A cancelled task ends only once its run is sealed, ready for the next step."""
    future = in_thread(work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        cancellation.request()
        with contextlib.suppress(Exception):
            await future
        raise


async def undone_if_cancelled(work: Callable[[], T], undo: Callable[[T], None]) -> T:
    """Awaits work. A cancelled task ends only once the work has ended and has been undone."""
    result = _start_thread(work)
    try:
        return await asyncio.wrap_future(result)
    except asyncio.CancelledError:
        # The thread goes on even if the task is cancelled again.
        with contextlib.suppress(Exception):
            await in_thread(lambda: undo(result.result()))
        raise
