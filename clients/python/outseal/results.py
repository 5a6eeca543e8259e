"""Holds results as plain values. `data` has every field that docs/reference/commands.md lists."""

import base64
import os
import re
from dataclasses import dataclass, fields
from typing import Any, Literal

Stream = Literal["stdout", "stderr"]
Tree = Literal["outbox", "home", "root"]


def lossy(data: bytes) -> str:
    """Decodes as the broker does: each byte that is not UTF-8 becomes one U+FFFD."""
    return re.sub("[\udc80-\udcff]", "\ufffd", data.decode(errors="surrogateescape"))


def named_bytes(name: str, data: bytes) -> dict[str, str]:
    """Returns the field `name` of a run object, and `name_base64` too if `data` is not UTF-8."""
    text = lossy(data)
    exact = {} if text.encode() == data else {f"{name}_base64": base64.b64encode(data).decode()}
    return {name: text, **exact}


def _path(data: dict[str, Any]) -> str:
    exact = data.get("path_base64")
    return os.fsdecode(base64.b64decode(exact)) if exact else str(data["path"])


def by_path(items: list[dict[str, Any]], field: str) -> dict[str, str]:
    """Maps the path of each item of a listing to one of its other fields."""
    return {_path(item): item[field] for item in items}


@dataclass(frozen=True)
class Output:
    """Holds a piece of a run's live output. `data` is the exact bytes."""

    stream: Stream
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


@dataclass(frozen=True)
class SessionInfo:
    """Describes a live session. A port's address is None if only a tunnel reaches that port."""

    id: str
    channel: str
    started: str
    expires: str
    ports: dict[int, str | None]

    @classmethod
    def of(cls, data: dict[str, Any]) -> "SessionInfo":
        ports = {item["port"]: item["address"] for item in data["ports"]}
        return cls(data["id"], data["channel"], data["started"], data["expires"], ports)


@dataclass(frozen=True)
class LiveRun:
    """Describes a run that is "queued" or "running". Nothing here is signed until it has ended."""

    id: str
    channel: str | None
    status: str
    argv: list[str]
    started: str | None
    session: str | None
    labels: dict[str, str]

    @classmethod
    def of(cls, data: dict[str, Any]) -> "LiveRun":
        return cls(**{field.name: data[field.name] for field in fields(cls)})


@dataclass(frozen=True)
class Applied:
    """Maps each path that `apply` chose to its change, and each that it left out to the reason."""

    changes: dict[str, str]
    left_out: dict[str, str]

    @classmethod
    def of(cls, data: dict[str, Any]) -> "Applied":
        return cls(by_path(data["changes"], "change"), by_path(data["left_out"], "reason"))


class Entry:
    """Describes a signed step, such as a run, a put, a fork or a merge."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.id: str = data["id"]
        self.kind: str = data["kind"]
        self.channel: str | None = data["channel"]
        self.status: str = data["status"]
        self.exit_code: int = data["exit_code"]
        self.session: str | None = data.get("session")
        self.labels: dict[str, str] = data.get("labels", {})
        self.merged: str | None = data.get("merged")

    @property
    def ok(self) -> bool:
        return self.status == "exited" and self.exit_code == 0

    @property
    def withheld(self) -> list[str]:
        """Lists the files whose new content was not kept, because it holds a secret."""
        return [_path(item) for item in self.data.get("skipped", []) if item["reason"] == "secret"]

    def __repr__(self) -> str:
        outcome = f"{self.status}, code {self.exit_code}"
        withheld = f", withheld {self.withheld}" if self.withheld else ""
        return f"<{self.kind} {self.id} on {self.channel!r}: {outcome}{withheld}>"


class Outcome(Entry):
    """Describes a finished run. `changes` has the first 1,000 changes, and `diff()` has all."""

    def __init__(self, data: dict[str, Any], stdout: str, stderr: str) -> None:
        super().__init__(data)
        self.stdout = stdout
        self.stderr = stderr
        self.changes = [Change.of(change) for change in data["changes"]]
