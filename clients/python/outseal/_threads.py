"""Awaiting blocking work, and cancelling it.

Each piece of work has a thread of its own. In asyncio's pool, a few long runs would hold up every
other call, and the one that cancels them too.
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

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def carry_out() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=carry_out, daemon=True).start()
    return asyncio.wrap_future(future)


def _cancel_quietly(job: Job) -> None:
    with contextlib.suppress(OutsealError):  # whoever waits for it is told
        job.cancel()


class Cancellation:
    """Cancels the job of some work, whether that has started yet or not."""

    def __init__(self) -> None:
        self.requested = False
        self._job: Job | None = None
        self._messengers: list[threading.Thread] = []

    def request(self) -> None:
        """It never blocks, so it is safe under a lock and in a signal handler."""
        self.requested = True
        if job := self._job:
            messenger = threading.Thread(target=_cancel_quietly, args=[job], daemon=False)
            messenger.start()
            self._messengers.append(messenger)

    def is_being_sent(self) -> bool:
        return any(messenger.is_alive() for messenger in self._messengers)

    def watch(self, job: Job) -> Job:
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
    """A task that is cancelled ends only once its run has, so the next step finds it sealed."""
    future = in_thread(work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        cancellation.request()
        with contextlib.suppress(Exception):
            await future
        raise
