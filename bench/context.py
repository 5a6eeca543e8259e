"""Defines what every workload is given: the program, the sizes and a scratch folder."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.timing import Rounds, Word, check, output


@dataclass(frozen=True)
class Scale:
    steps: Rounds
    python_steps: Rounds
    changes: Rounds
    copies: Rounds
    bursts: Rounds
    burst_seconds: float
    folders: int
    files_in_each: int
    whole_python: bool
    large_mib: int
    runs: int


FULL = Scale(
    steps=Rounds(most=200, least=20, seconds=20, slow_every=10),
    python_steps=Rounds(most=60, least=10, seconds=15, slow_every=6),
    changes=Rounds(most=14, least=8, seconds=10, slow_every=7),
    copies=Rounds(most=5, least=3, seconds=20, slow_every=2),
    bursts=Rounds(most=5, least=3, seconds=30, slow_every=2),
    burst_seconds=2.5,
    folders=500,
    files_in_each=100,
    whole_python=True,
    large_mib=1024,
    runs=100_000,
)
QUICK = Scale(
    steps=Rounds(most=5, least=1, seconds=1, slow_every=5),
    python_steps=Rounds(most=3, least=1, seconds=1, slow_every=3),
    changes=Rounds(most=2, least=1, seconds=1, slow_every=2),
    copies=Rounds(most=2, least=1, seconds=1, slow_every=2),
    bursts=Rounds(most=1, least=1, seconds=1, slow_every=1),
    burst_seconds=0.2,
    folders=5,
    files_in_each=20,
    whole_python=False,
    large_mib=4,
    runs=24,
)


@dataclass(frozen=True)
class Store:
    program: Path
    path: Path

    def command(self, *words: Word) -> list[Word]:
        return [self.program, "--store", self.path, *words]

    def ask(self, *words: Word) -> Any:
        return json.loads(output(*self.command(*words, "--json")))

    def verify(self, channel: str) -> None:
        check(self.ask("verify", channel)["ok"], f"{channel} in {self.path} does not verify")

    def entries(self) -> int:
        return int(self.ask("checkpoint")["size"])


@dataclass(eq=False)
class Context:
    program: Path
    folder: Path
    cleanup: contextlib.ExitStack
    scale: Scale
    slow_peers: bool
    real: Path | None
    runs: int
    history_store: Path | None
    log_store: Path | None
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def new_path(self, name: str) -> Path:
        return self.folder / f"{name}-{next(self._numbers)}"

    def new_folder(self, name: str) -> Path:
        path = self.new_path(name)
        path.mkdir()
        return path

    def new_store(self) -> Store:
        return Store(self.program, self.new_path("store"))

    def settle(self) -> None:
        """Syncs what earlier measurements wrote, so that the next one does not pay for it."""
        output("sync", "--file-system", self.folder)
