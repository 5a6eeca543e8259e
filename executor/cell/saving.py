"""Divides the variables into pickles, so that shared objects stay shared and the rest stay apart.

A first pass pickles each value alone, and so learns which values reach each object. The objects
that are reached by the same set of values form one "unit", which is one pickle. An object can only
refer to objects that the same values reach, and perhaps others too, so units never form a cycle.
A unit that cannot be loaded therefore costs exactly the variables that need it, and a variable's
bytes do not depend on unrelated variables.

A set of values is kept as an integer, with one bit for each value.
"""

from __future__ import annotations

import _thread
import sys

from . import files
from .lost import Lost
from .pickler import THIS_PYTHON, Pickler, SharedState

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Unit = dict[str, Any]

DEEP_RECURSION_LIMIT = 100_000
DEEP_STACK_BYTES = 256 << 20


def _with_deep_stack(work: Callable[[], Pickler]) -> Pickler:
    """Does the work, and again in a thread with a large stack if a value is deeply nested."""
    try:
        return work()
    except RecursionError:
        pass
    outcome: list[Pickler | Lost] = [Lost("a value that is nested too deeply")]
    running = _thread.allocate_lock()

    def attempt() -> None:
        try:
            outcome[0] = work()
        except Lost as error:
            outcome[0] = error
        except RecursionError:
            pass
        finally:
            running.release()

    limit, stack = sys.getrecursionlimit(), _thread.stack_size(DEEP_STACK_BYTES)
    sys.setrecursionlimit(DEEP_RECURSION_LIMIT)
    try:
        running.acquire()
        _thread.start_new_thread(attempt, ())
        running.acquire()
    except RuntimeError:
        pass  # The limit on processes allows no further thread.
    finally:
        _thread.stack_size(stack)
        sys.setrecursionlimit(limit)
    if isinstance(outcome[0], Lost):
        raise outcome[0]
    return outcome[0]


def _finished_unit(pickler: Pickler) -> Unit:
    return {
        "pickle": pickler.writer.finish_or_keep(),
        "files": sorted(pickler.files),
        "python": THIS_PYTHON if pickler.needs_this_python else None,
        "needs": [],
    }


def _size(values: int) -> int:
    return bin(values).count("1")


def files_of(unit: Unit) -> list[str]:
    pieces = [] if isinstance(unit["pickle"], bytes) else unit["pickle"]
    return [*pieces, *unit["files"]]


class Saver:
    """Saves values. Call `add` for each of them, then `write`, and then `place_of` for each."""

    def __init__(self, folder: files.Folder, namespace: dict[str, Any], values: list[Any]) -> None:
        self.folder = folder
        self.shared = SharedState(namespace, values)
        self.units: list[Unit] = []
        self._values: dict[int, tuple[object, int]] = {}  # by id, with the value's bit
        self._reached_by: dict[int, int] = {}  # by an object's id
        self._first_pass: dict[int, Pickler] = {}  # by a value's bit
        self._sharing = 0  # the values that share an object with another
        self._failures: dict[int, str] = {}  # by set of values
        # A unit's entries are those of its objects that a variable or another unit refers to.
        self._entries: dict[int, dict[int, tuple[int, object]]] = {}
        self._numbers: dict[int, int] = {}

    def alone(self, value: object) -> Unit:
        """Saves a value that shares nothing with the variables."""
        pickler = Pickler(self.shared, files.PickleWriter(self.folder), lambda value: None)
        pickler.write([value])
        return _finished_unit(pickler)

    def add(self, value: object, allowance: float = float("inf")) -> None:
        if id(value) in self._values:
            return
        bit = 1 << len(self._values)
        self._values[id(value)] = value, bit
        reached_by = self._reached_by

        def first_pass() -> Pickler:
            writer = files.PickleWriter(self.folder, allowance)

            def place(found: object) -> None:
                if id(found) in reached_by:
                    writer.discards = True

            pickler = Pickler(self.shared, writer, place)
            pickler.write([value])
            return pickler

        try:
            pickler = self._first_pass[bit] = _with_deep_stack(first_pass)
        except Lost as error:
            self._failures[bit] = str(error)
            return
        for key in pickler.seen:
            others = reached_by.get(key)
            if others:
                self._sharing |= others | bit
            reached_by[key] = others | bit if others else bit

    def summary_of(self, value: object) -> tuple[int, str]:
        """Identifies the content of a value that was added, and tells it from an equal one."""
        bit = self._values[id(value)][1]
        pickler = self._first_pass.get(bit)
        return bit, pickler.writer.summary() if pickler else self._failures[bit]

    def sharing(self) -> list[int]:
        """Returns which values reach each object, in the order in which the objects were found."""
        return list(self._reached_by.values())

    def _entry(self, value: object, owners: int) -> int:
        entries = self._entries.setdefault(owners, {})
        return entries.setdefault(id(value), (len(entries), value))[0]

    def _second_pass(self, owners: int) -> Unit:
        needs: dict[int, int] = {}

        def place(value: object) -> Any:
            others = self._reached_by.get(id(value), owners)
            if others == owners or others & owners != owners:
                return None
            return "unit", needs.setdefault(others, len(needs)), self._entry(value, others)

        def work() -> Pickler:
            pickler = Pickler(self.shared, files.PickleWriter(self.folder), place)
            pickler.write([value for _, value in self._entries[owners].values()])
            return pickler

        return {**_finished_unit(_with_deep_stack(work)), "needs": list(needs)}

    def write(self) -> None:
        for value, bit in self._values.values():
            if bit in self._first_pass:
                self._entry(value, self._reached_by.get(id(value), bit))
        # A unit is written after all those that may add entries to it, which fewer values reach.
        written: dict[int, Unit | None] = {}
        while pending := [owners for owners in self._entries if owners not in written]:
            fewest = min(map(_size, pending))
            for owners in pending:
                if _size(owners) == fewest:
                    written[owners] = self._write_unit(owners)
        for owners, unit in reversed(written.items()):
            if unit and all(others in self._numbers for others in unit["needs"]):
                unit["needs"] = [self._numbers[others] for others in unit["needs"]]
                self._numbers[owners] = len(self.units)
                self.units.append(unit)

    def _write_unit(self, owners: int) -> Unit | None:
        try:
            if owners & self._sharing:
                return self._second_pass(owners)
            return _finished_unit(self._first_pass[owners])
        except Lost as error:
            self._failures[owners] = str(error)
            return None

    def place_of(self, value: object) -> tuple[int, int]:
        """Returns the numbers of the unit and the entry that hold a value, or raises Lost."""
        bit = self._values[id(value)][1]
        for owners, reason in self._failures.items():
            if owners & bit:
                raise Lost(reason)
        owners = self._reached_by.get(id(value), bit)
        if owners not in self._numbers:
            raise Lost("a value that changed while it was being saved")
        return self._numbers[owners], self._entry(value, owners)
