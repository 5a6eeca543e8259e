"""What can be set for a run, as keyword arguments. docs/python.md explains each."""

import difflib
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from outseal.results import Entry

Amount = str | int | float
StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """For a run, or as defaults for all those of a channel or a client."""

    timeout: Amount
    memory: Amount
    cpus: Amount
    pids: Amount
    outbox_size: Amount
    log_size: Amount
    image: str
    scratch: bool
    atomic: bool
    env: Mapping[str, str]
    allow_hosts: Sequence[str]
    gateways: Mapping[str, str]
    mounts: Sequence[StrPath]
    secrets: Sequence[str]
    venv: bool


class RunOptions(Options, total=False):
    """For one run."""

    inputs: Mapping[str, bytes | StrPath]
    files: Mapping[str, str | bytes]
    stdin: str | bytes
    expect: str | Entry


class BrokerSettings(Options, total=False):
    token: str
    key: StrPath
    insecure_http: bool
    store: StrPath
    engine: str
    runtime: str


class Settings(BrokerSettings, total=False):
    """For an adapter, which hands them to `Outseal`."""

    url: str


def absolute(path: StrPath) -> str:
    """The process may change its folder later."""
    return os.path.abspath(os.path.expanduser(path))


def merged(defaults: Mapping[str, Any], given: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """`env` adds to the default's, and every other option takes its place."""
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
        if name in ("allow_hosts", "mounts", "secrets"):
            items = [value] if isinstance(value, str | os.PathLike) else value
            value = [absolute(item) if name == "mounts" else item for item in items]
        result[name] = {**result.get(name, {}), **value} if name == "env" else value
    return result
