"""What the broker reports, as plain values. `data` has every field that docs/commands.md lists."""

import base64
import os
from dataclasses import dataclass
from typing import Any, Literal


def _path(data: dict[str, Any]) -> str:
    exact = data.get("path_base64")
    return os.fsdecode(base64.b64decode(exact)) if exact else str(data["path"])


@dataclass(frozen=True)
class Output:
    """A piece of a run's live output. `data` is the exact bytes."""

    stream: Literal["stdout", "stderr"]
    text: str
    data: bytes


@dataclass(frozen=True)
class Change:
    path: str
    change: str
    type: str
    size: int | None
    digest: str | None

    @classmethod
    def of(cls, data: dict[str, Any]) -> "Change":
        kind = data.get("type", "file")
        return cls(_path(data), data["change"], kind, data["size"], data["digest"])


@dataclass(frozen=True)
class File:
    path: str
    type: str
    size: int | None
    digest: str | None
    target: str | None
    executable: bool

    @classmethod
    def of(cls, data: dict[str, Any]) -> "File":
        kind, target = data["type"], data.get("target")
        executable = kind == "file" and bool(int(data["mode"], 8) & 0o100)
        return cls(_path(data), kind, data["size"], data["digest"], target, executable)


class Entry:
    """A signed step: a run, or a put, a fork or a reset."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.id: str = data["id"]
        self.kind: str = data["kind"]
        self.channel: str | None = data["channel"]
        self.status: str = data["status"]
        self.exit_code: int = data["exit_code"]

    @property
    def ok(self) -> bool:
        return self.status == "exited" and self.exit_code == 0

    def __repr__(self) -> str:
        return f"<{self.kind} {self.id} on {self.channel!r}: {self.status}, code {self.exit_code}>"


class Outcome(Entry):
    """A run that has ended. `changes` is the first 1,000, and `diff()` has them all."""

    def __init__(self, data: dict[str, Any], stdout: str, stderr: str) -> None:
        super().__init__(data)
        self.stdout = stdout
        self.stderr = stderr
        self.changes = [Change.of(change) for change in data["changes"]]
