"""Defines the keyword arguments that configure a run. docs/reference/python.md explains each."""

import difflib
import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict

from outseal.results import Entry

Amount = str | int | float
StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """Lists the options of a run, which can also be defaults for a channel or a client."""

    timeout: Amount
    memory: Amount
    cpus: Amount
    pids: Amount
    outbox_size: Amount
    log_size: Amount
    image: str
    cwd: StrPath
    scratch: bool
    home: bool
    writable_root: bool
    atomic: bool
    env: Mapping[str, str]
    labels: Mapping[str, str]
    read_hosts: Sequence[str]
    allow_hosts: Sequence[str]
    gateways: Mapping[str, str]
    mounts: Sequence[StrPath]
    secrets: Sequence[str]
    venv: bool


class RunOptions(Options, total=False):
    """Adds the options that apply to only one run."""

    inputs: Mapping[str, bytes | StrPath]
    files: Mapping[str, str | bytes]
    stdin: str | bytes
    expect: str | Entry


class SessionOptions(Options, total=False):
    """Adds the options that apply to only one session."""

    inputs: Mapping[str, bytes | StrPath]
    publish: Sequence[int | str]
    idle: Amount
    lifetime: Amount


class CommandOptions(TypedDict, total=False):
    """Lists the options of a command in a session. The session has the limits and the grants."""

    timeout: Amount
    cwd: StrPath
    env: Mapping[str, str]
    labels: Mapping[str, str]
    inputs: Mapping[str, bytes | StrPath]
    files: Mapping[str, str | bytes]
    stdin: str | bytes


class BackgroundOptions(CommandOptions, total=False):
    """Adds the options of a session's command that the caller does not wait for."""

    stream_stdin: bool
    terminal: bool | tuple[int, int]


class Filters(TypedDict, total=False):
    """Lists the filters of a history. An entry must pass all of those that are given."""

    labels: Mapping[str, str]
    status: str
    kind: str
    since: str | datetime
    grep: str


class BrokerSettings(Options, total=False):
    token: str
    key: StrPath
    insecure_http: bool
    store: StrPath
    engine: str
    runtime: str


class Settings(BrokerSettings, total=False):
    """Lists an adapter's settings, which it passes to `Outseal`."""

    url: str


def absolute(path: StrPath) -> str:
    """Returns an absolute path, because the process may change its working folder later."""
    return os.path.abspath(os.path.expanduser(path))


def _check_labels(labels: object) -> None:
    if not isinstance(labels, Mapping) or not all(
        isinstance(text, str) for pair in labels.items() for text in pair
    ):
        raise TypeError('labels= maps text to text, as in {"attempt": "2"}')
    for key in labels:
        if "=" in key:
            raise ValueError(f"{key!r} cannot be the key of a label; leave out the '='")


def label_words(labels: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in labels.items()]


def merged(defaults: Mapping[str, Any], given: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Merges options over defaults. `env` and `labels` are added to, and the rest is replaced."""
    known = kind.__annotations__
    result = dict(defaults)
    for name, value in given.items():
        if name not in known:
            near = difflib.get_close_matches(name, known, 1) or known
            raise TypeError(f"there is no option {name!r} here; try {', '.join(near)}")
        if value is None:
            continue
        if name == "venv" and not isinstance(value, bool):
            raise TypeError("venv= is True or False, and means the one that this process runs in")
        if name == "home" and not isinstance(value, bool):
            raise TypeError("home= is True or False; the home folder is always /home/sandbox")
        if name == "labels":
            _check_labels(value)
        if name == "cwd":
            value = os.fspath(value)
        if name == "publish" and isinstance(value, int | str):
            value = [value]
        if name in ("read_hosts", "allow_hosts", "mounts", "secrets"):
            items = [value] if isinstance(value, str | os.PathLike) else value
            value = [absolute(item) if name == "mounts" else item for item in items]
        result[name] = {**result.get(name, {}), **value} if name in ("env", "labels") else value
    return result
