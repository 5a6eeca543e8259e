"""Holds the result of a cell as typed values.

All of a result is the code's own claim. The receipt proves that the code reported it, and not that
it is true or harmless.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class CellOutput:
    """Describes something that a cell displayed, such as a picture or a table."""

    mime: str
    digest: str
    size: int
    _fetch: Callable[[], bytes] = field(repr=False, compare=False)

    def read(self) -> bytes:
        """Returns the bytes, which are checked against `digest`."""
        return self._fetch()


@dataclass(frozen=True)
class CellException:
    """Describes the exception that ended a cell. It is only text, and cannot be raised."""

    name: str
    message: str
    traceback: str


@dataclass(frozen=True)
class Cell(Generic[T]):
    """Holds the result of a cell.

    `text` is the `repr` of the last expression. `restored` names the variables that the cell began
    with, and `kept` those that the next cell will have. `lost` maps each variable that could not be
    saved or restored to the reason. `truncated` is true if any of the result was left out.
    """

    text: str | None
    outputs: list[T]
    exception: CellException | None
    restored: list[str]
    kept: list[str]
    lost: dict[str, str]
    truncated: bool

    @classmethod
    def of(cls, run: dict[str, Any], outputs: list[T]) -> Cell[T]:
        cell, error = run["cell"], run["cell"]["exception"]
        return cls(
            cell["text"],
            outputs,
            error and CellException(error["name"], error["message"], error["traceback"]),
            cell["restored"],
            cell["kept"],
            {item["name"]: item["reason"] for item in cell["lost"]},
            run["truncated"]["cell"],
        )
