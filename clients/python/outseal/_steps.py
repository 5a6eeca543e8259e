"""Runs a model's code for the framework adapters, and returns a short text for the model.

If the model made a mistake, the text tells it so. Any other error is raised.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from outseal import _pictures, _request, _summary
from outseal._program import STOP_SECONDS, log
from outseal._threads import Cancellation, cancellable
from outseal.aio import AsyncChannel
from outseal.client import Channel, Outseal, Run
from outseal.errors import OutsealError
from outseal.options import Options, Settings, merged

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")
Where = str | Channel | AsyncChannel | None

MAX_CHARS = 16_000
MOST_BLOCKS = 20
CANCELLED = 130
CELL_ADVICE = (
    "Variables, functions and imports are kept for later calls, as are files in the working "
    "directory and installed packages. The value of the last expression is shown, and so is what "
    "display() and plt.show() are given."
)
HEADER = re.compile(r"[\s\ufeff]*(#|//|<!--|/\*)[ \t]*filename:([^\r\n]*)\r?\n?", re.IGNORECASE)


@contextlib.contextmanager
def importing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as cause:
        advice = f"install Outseal with its extra [{extra}]"
        raise ModuleNotFoundError(f"{cause}; {advice}", name=cause.name) from cause


@dataclass(frozen=True)
class Block:
    code: str
    language: str

    @property
    def filename(self) -> str | None:
        header = HEADER.match(self.code)
        return header and re.sub(r"(-->|\*/)$", "", header[2].strip()).strip(" \t'\"`") or None


@dataclass(frozen=True)
class Call(Block):
    """Holds the operator's own Python, which runs isolated from modules that a model left."""

    stdin: str


@dataclass(frozen=True)
class Report:
    exit_code: int
    text: str
    cancelled: bool = False
    run_id: str | None = None  # This is the last run that the text reports on.
    pictures: Sequence[_pictures.Picture] = ()


def is_mistake(error: OutsealError, chosen: str | None = None) -> bool:
    """Returns whether the model caused an error.

    `chosen` is the prefix of the broker's messages about a value that the model chose.
    """
    if isinstance(error, _request.InvalidArgument) or error.code in ("too_large", "conflict"):
        return True
    return chosen is not None and error.code == "invalid" and str(error).startswith(chosen)


def refusal(error: OutsealError) -> Report:
    log.warning("a step was not run: %s", error)
    return Report(1, f"[outseal: not run: {_summary.clip(str(error), 1000)}]")


def report(run: Run, max_size: int = MAX_CHARS, saved: str | None = None) -> Report:
    names = max(_summary.MAX_NAMES * max_size // MAX_CHARS, 2)
    text = _summary.output_for_reader(run, max_size) + _summary.footer(run, saved, names)
    return Report(run.exit_code, text, run.status == "cancelled", run.id)


def _with_pictures(plain: Report, run: Run, most: int) -> Report:
    pictures, left_out = _pictures.choose(run.cell.outputs if run.cell else [], most)
    note = f"\n[outseal: {left_out} of the pictures cannot be shown; {_pictures.LIMITS}]"
    return replace(plain, text=plain.text + note * bool(left_out), pictures=pictures)


def _take_switch(settings: dict[str, Any], name: str, default: bool) -> bool:
    value = settings.pop(name, default)
    if not isinstance(value, bool):
        raise TypeError(f"{name}= is True or False")
    return value


class Steps:
    """Runs an adapter's steps. The broker is started by the first step, and again after `close`."""

    def __init__(self, channel: Where, family: str, settings: Mapping[str, Any]) -> None:
        settings = dict(settings)
        self.uses_cells = _take_switch(settings, "cells", False)
        self.sends_pictures = _take_switch(settings, "pictures", True)
        # This maps each step in progress to its thread.
        self._live: dict[Cancellation, int | None] = {}
        self._closing: set[Cancellation] = set()
        channel = channel.sync if isinstance(channel, AsyncChannel) else channel
        self._owns_client = not isinstance(channel, Channel)
        if isinstance(channel, Channel):
            options = merged(channel._options, settings, Options)
            self.channel = Channel(channel._client, channel.name, options)
        else:
            client = Outseal(**merged({}, settings, Settings))
            unique = f"{family}/{secrets.token_hex(6)}"
            self.channel = client.channel(unique if channel is None else channel)
            self.channel._is_meant_to_be_new = channel is None

    def __deepcopy__(self, memo: object) -> Self:
        """Returns this object, so that `cancel` and `close` reach a copied tool's steps."""
        return self

    def settings(self) -> dict[str, Any]:
        """Returns the settings as JSON values, without the token."""
        known = {**self.channel._client._connection_settings, **self.channel._options}
        if self.uses_cells:
            known |= {"cells": True, "pictures": self.sends_pictures}
        plain: dict[str, Any] = json.loads(json.dumps(known, default=os.fspath))
        return plain

    def cancel(self) -> None:
        for stop in list(self._live):
            stop.request()

    def close(self) -> None:
        live = self._live.copy()
        self.cancel()
        if not self._owns_client:
            return
        # A step that still has a request to make would start another broker.
        # This is a signal handler, which has interrupted that step.
        if threading.get_ident() in live.values():
            self._closing.update(live)
            return
        self._close_after(live)

    def _close_after(self, steps: Collection[Cancellation]) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        while time.monotonic() < deadline and any(
            stop in self._live or stop.is_being_sent() for stop in steps
        ):
            time.sleep(0.01)
        self.channel._client.close()

    def call(self, work: Callable[[Cancellation], T], stop: Cancellation | None = None) -> T:
        stop = stop or Cancellation()
        self._live[stop] = threading.get_ident()
        try:
            return work(stop)
        finally:
            self._live.pop(stop, None)
            if stop in self._closing:
                closing, self._closing = self._closing, set()
                self._close_after(closing)

    async def acall(self, work: Callable[[Cancellation], T], stop: Cancellation | None = None) -> T:
        own = stop or Cancellation()
        self._live[own] = None  # `cancel` may be called before the thread has started.
        return await cancellable(lambda: self.call(work, own), own)

    def run(self, *blocks: Block) -> Report:
        return self.call(lambda stop: self._run_all(blocks, stop))

    async def arun(self, *blocks: Block, stop: Cancellation | None = None) -> Report:
        return await self.acall(lambda stop: self._run_all(blocks, stop), stop)

    def _run_all(self, blocks: Sequence[Block], stop: Cancellation) -> Report:
        if not 0 < len(blocks) <= MOST_BLOCKS:
            advice = f"{len(blocks)} code blocks; send from 1 to {MOST_BLOCKS} at a time"
            return refusal(OutsealError(advice))
        texts: list[str] = []
        pictures: list[_pictures.Picture] = []
        run_id = None
        for done, block in enumerate(blocks):
            share = (MAX_CHARS - sum(map(len, texts))) // (len(blocks) - done)
            last = self._run_one(block, max(share, 200), len(pictures), stop)
            texts.append(last.text)
            pictures += last.pictures
            run_id = last.run_id or run_id
            if last.exit_code != 0:
                break
        if left := len(blocks) - len(texts):
            texts.append(f"[outseal: {left} later block{'s were' if left > 1 else ' was'} not run]")
        return Report(last.exit_code, "\n".join(texts), last.cancelled, run_id, pictures)

    def _run_one(self, block: Block, max_size: int, shown: int, stop: Cancellation) -> Report:
        """Runs one block. `shown` counts the pictures of the blocks before it."""
        if stop.requested:
            return Report(CANCELLED, "[outseal: not run: it was cancelled]", cancelled=True)
        name = block.filename
        program = _request.program_for(block.language)
        only_saved = not program
        try:
            if name and only_saved:
                entry = self.channel.write(name, _without_header(block.code))
                return Report(0, f"[outseal {entry.id}: saved as {_summary.name(name)}; not run]")
            if isinstance(block, Call):
                broker, options = self.channel._broker, self.channel._options
                request = _request.for_function(broker, block.code, block.stdin, options)
                job = self.channel._start_job(request)
            elif program == "python3" and self.uses_cells:
                job = self.channel.start_cell(block.code, files={name: block.code} if name else {})
            else:
                job = self.channel.start_code(block.code, block.language, filename=name)
            plain = report(run := stop.wait(job), max_size, name)
            room = _pictures.MAX_PICTURES - shown
            return _with_pictures(plain, run, room) if self.sends_pictures else plain
        except OutsealError as error:
            if not is_mistake(error, "" if only_saved else "files: "):
                raise
            return refusal(error)


def _without_header(code: str) -> str:
    """Removes the filename comment, since formats such as JSON and CSV have no comments."""
    header = HEADER.match(code)
    return code[header.end() :] if header else code


class Adapter:
    """Provides what all adapters share.

    `channel` is a name, a `Channel` whose client is then shared, or None for a new channel. With
    `cells`, Python runs as a notebook's cells. The model is then sent the pictures that the cells
    display, unless `pictures` is False.
    """

    _family = ""

    def __init__(
        self,
        channel: Where = None,
        *,
        cells: bool = False,
        pictures: bool = True,
        **settings: Unpack[Settings],
    ) -> None:
        given = {"cells": cells, "pictures": pictures, **settings}
        self._steps = Steps(channel, self._family, given)

    @property
    def channel(self) -> Channel:
        """Returns the channel, for putting files in, taking them out and verifying them."""
        return self._steps.channel

    def cancel(self) -> None:
        """Ends the steps that are under way, from any thread. What they wrote is kept."""
        self._steps.cancel()

    def close(self) -> None:
        """Cancels the steps under way, and ends the private broker. The channel is kept."""
        self._steps.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
