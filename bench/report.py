"""Compares rows of figures with their targets, and prints them as Markdown or JSON."""

import json
import statistics
from dataclasses import dataclass
from typing import Literal

Unit = Literal["seconds", "bytes", "runs/s"]


@dataclass(frozen=True)
class Figure:
    name: str
    samples: list[float]
    missing: str | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(self.samples) if self.samples else None


@dataclass(frozen=True)
class Row:
    """Holds one line of the report. Outseal's figure comes first.

    The target bounds the ratio of the first figure to the second. It bounds the first figure itself
    if that figure is alone, or if the target is `absolute`.
    """

    title: str
    unit: Unit
    figures: list[Figure]
    target: float
    bound: Literal["at most", "at least"] = "at most"
    absolute: bool = False

    @property
    def judges_ratio(self) -> bool:
        return len(self.figures) > 1 and not self.absolute

    @property
    def ratio(self) -> float | None:
        if len(self.figures) < 2:
            return None
        ours, theirs = self.figures[0].median, self.figures[1].median
        return ours / theirs if ours and theirs else None

    @property
    def met(self) -> bool | None:
        value = self.ratio if self.judges_ratio else self.figures[0].median
        if value is None:
            return None
        return value <= self.target if self.bound == "at most" else value >= self.target


def amount(value: float, unit: Unit) -> str:
    if unit == "seconds":
        return f"{value * 1000:.1f} ms" if value < 1 else f"{value:.2f} s"
    if unit == "bytes":
        return f"{value / 2**10:.0f} KiB" if value < 2**20 else f"{value / 2**20:.1f} MiB"
    return f"{value:.0f} {unit}"


def _shown(figure: Figure, unit: Unit) -> str:
    if figure.median is None:
        return f"not measured ({figure.missing})"
    return amount(figure.median, unit)


class Markdown:
    def begin(self, hardware: dict[str, object]) -> None:
        for name, value in hardware.items():
            shown = ("yes" if value else "no") if isinstance(value, bool) else value
            print(f"- {name.replace('_', ' ')}: {shown}")
        print()
        self._line("Workload", "Outseal", "Reference", "Ratio", "Target", "Met", "Other peers")
        self._line(*["---"] * 7)

    def add(self, workload: str, row: Row) -> None:
        peers = [f"{figure.name}: {_shown(figure, row.unit)}" for figure in row.figures[1:]]
        target = f"{row.target:g}" if row.judges_ratio else amount(row.target, row.unit)
        self._line(
            f"`{workload}`: {row.title}",
            _shown(row.figures[0], row.unit),
            peers[0] if peers else "",
            f"{row.ratio:.2f}" if row.ratio else "",
            f"{row.bound} {target}",
            {True: "yes", False: "**no**", None: "not measured"}[row.met],
            "; ".join(peers[1:]),
        )

    def _line(self, *cells: str) -> None:
        print("|", " | ".join(cells), "|", flush=True)


class JsonLines:
    def begin(self, hardware: dict[str, object]) -> None:
        print(json.dumps({"hardware": hardware}), flush=True)

    def add(self, workload: str, row: Row) -> None:
        figures = [{**vars(figure), "median": figure.median} for figure in row.figures]
        verdict = {"figures": figures, "ratio": row.ratio, "met": row.met}
        print(json.dumps({"workload": workload, **vars(row), **verdict}), flush=True)
