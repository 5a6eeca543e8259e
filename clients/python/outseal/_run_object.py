"""Makes an entry's run object from its signed statement, as the broker's describe.c does.

`claimed` is the run object that the server gave. It decides only what depends on who asks, such as
whether an entry outside the token's scope is named by its id or by its digest.
"""

import base64
import json
import os
from collections.abc import Iterator
from typing import Any

from outseal._broker import forged
from outseal._objects import Excerpt
from outseal._receipt import Statement, digest_of, key_id
from outseal._transport import Json
from outseal.results import Change, Stream, lossy, named_bytes

STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
PARTS = ("code", "inputs", "logs", "env", "home")
MAX_TEXT_BYTES = 64 << 10
MAX_PATH_BYTES = 256 << 10
MAX_ITEMS = 1000
EXIT_REFUSED = 125


def confirm(signed: Json, claimed: Json) -> Json:
    """Returns `signed`, unless the server's own account contradicts it."""
    for field in signed.keys() & claimed.keys():
        if signed[field] != claimed[field]:
            raise forged(f"the {field} that it gives for {signed['id']} is not what was signed")
    return signed


def _bytes(value: str | Json) -> bytes:
    return value.encode() if isinstance(value, str) else base64.b64decode(value["base64"])


def _list(value: list[Any] | Json | None, excerpt: Excerpt | None) -> list[Any]:
    """Returns a list from a statement, where a long list is replaced by a stored object."""
    if isinstance(value, dict) and excerpt:
        return list(json.loads(excerpt[value["sha256"]]))
    return list(value or [])


def _named(digest: str) -> str:
    return f"sha256:{digest}"


def _link(link: Json | None, claimed: object) -> str | None:
    if not link:
        return None
    return _named(link["sha256"]) if claimed == _named(link["sha256"]) else str(link["id"])


def needs_excerpt(entry: Statement) -> bool:
    """Returns whether `summary` needs an excerpt for this entry."""
    return isinstance(entry.request.get("argv"), dict)


def summary(entry: Statement, claimed: Json, excerpt: Excerpt | None) -> Json:
    """Returns the fields that a row of a history has."""
    outcome = entry.notes("outcome")
    unknown = entry.kind == "unknown"
    network = entry.byproducts.get("network")
    execution = entry.internal.get("execution") or {}
    # Only a rename follows an entry of another channel, which may be out of the token's scope.
    claimed_previous = claimed.get("previous") if entry.kind == "rename" else None
    fields = {
        "id": entry.id,
        "kind": entry.kind,
        "channel": entry.channel,
        "previous": _link(entry.internal["previous"], claimed_previous),
        "parent": _link(entry.internal["parent"], claimed.get("parent")),
        "merged": _link(entry.internal.get("merged"), claimed.get("merged")),
        "labels": entry.request.get("labels", {}),
        "advanced": entry.advanced,
        "status": "unknown" if unknown else outcome.get("status", "exited"),
        "exit_code": EXIT_REFUSED if unknown else outcome.get("exitCode", 0),
        "signal": outcome.get("signal"),
        "error": outcome.get("error"),
        "entry": _named(entry.digest),
        "artifact": _named(entry.artifact),
        "state": _named(entry.state),
        **{name: (digest := entry.tree(name)) and _named(digest) for name in ("home", "root")},
        "started": entry.metadata["startedOn"],
        "finished": entry.metadata["finishedOn"],
        "signer": key_id(entry.key),
        "imported": claimed.get("imported") is True,
        "replays": _link(entry.internal.get("replays"), claimed.get("replays")),
        "grants": entry.request.get("grants"),
        "session": entry.session_event[0],
        "session_event": entry.session_event[1],
        "session_ended": execution.get("ended"),
        "pause": execution.get("pause"),
        "caller": entry.request.get("caller"),
        "network": network and {**network["annotations"], "digest": _named(digest_of(network))},
        "usage": {
            "wall_ms": outcome.get("wallMs", 0),
            "cpu_ms": outcome.get("cpuMs", 0),
            "peak_memory": outcome.get("peakMemory", 0),
        },
        "argv": [lossy(_bytes(word)) for word in _list(entry.request.get("argv"), excerpt)],
    }
    if entry.kind == "prune":
        fields["released"] = entry.request["count"]
    if entry.kind == "rename":
        fields["renamed_from"] = entry.request["from"]
    if entry.kind == "drop" and "to" in entry.request:
        fields["renamed_to"] = entry.request["to"]
    if entry.kind == "key":
        for name in ("retired", "successor"):
            fields[name] = key_id(base64.b64decode(entry.request[name]))
    return fields


def whole(entry: Statement, claimed: Json, excerpt: Excerpt, *, fresh: bool) -> Json:
    """Returns every field. `fresh` means that none of the entry's content can have been pruned."""
    pruned = f"pruned/{entry.id}" in excerpt.marks
    fields = summary(entry, claimed, excerpt)
    fields |= {"pruned": pruned, "code": None}
    fields["omitted"] = [part for part in PARTS if part in claimed.get("omitted", [])]
    truncated = fields["truncated"] = {}
    for stream in STREAMS:
        fields[stream], truncated[stream] = _text(entry, stream, excerpt, pruned, fresh)
    fields["cell"] = None
    if "cell" in entry.byproducts:
        fields["cell"], truncated["cell"] = _cell(entry, excerpt, pruned, fresh)
    if listed := entry.byproducts.get("unresolved"):
        digest = digest_of(listed)
        if not _is_gone(digest, excerpt, pruned, fresh):
            fields["unresolved"] = lossy(excerpt[digest]).split("\n")[:-1]
    fields["changes"], truncated["changes"] = _first_changes(entry, excerpt, fresh)
    skipped = entry.notes("skipped")
    fields["skipped_count"] = skipped["count"]
    fields["skipped"] = [
        {**named_bytes("path", _bytes(item["path"])), "reason": item["reason"]}
        for item in _list(skipped["items"], excerpt)[:MAX_ITEMS]
    ]
    if entry.kind == "run":
        fields |= _execution(entry) | _inputs(entry, claimed, excerpt)
        fields["env"] = _variables(entry, claimed, excerpt)
    if entry.kind == "import":
        brought = [link["id"] for link in _list(entry.request["entries"], excerpt)]
        fields |= {"brought": brought[:MAX_ITEMS], "brought_count": len(brought)}
    return fields


def _is_gone(digest: str, excerpt: Excerpt, pruned: bool, fresh: bool) -> bool:
    """Returns whether some of a run's output was pruned, or was left out of a bundle."""
    return digest not in excerpt and not fresh and (pruned or f"omitted/{digest}" in excerpt.marks)


def _text(
    entry: Statement, stream: str, excerpt: Excerpt, pruned: bool, fresh: bool
) -> tuple[str, bool]:
    """Returns the head and the tail of a log, and whether that is less than the run printed."""
    notes = entry.notes(stream)
    if not notes.get("size"):
        return "", bool(notes.get("cut"))
    digest = (notes.get("excerpt") or entry.byproducts[stream]["digest"])["sha256"]
    if _is_gone(digest, excerpt, pruned, fresh):
        return "", True
    log, half = excerpt[digest], MAX_TEXT_BYTES // 2
    if notes["size"] <= MAX_TEXT_BYTES:
        return lossy(log), notes["cut"]
    mark = b"\n[outseal: %d bytes cut]\n" % max(notes["produced"] - MAX_TEXT_BYTES, 0)
    return lossy(log[:half] + mark + log[-half:]), True


def _cell(entry: Statement, excerpt: Excerpt, pruned: bool, fresh: bool) -> tuple[Json, bool]:
    """Returns the result of a cell, and whether that is less than the cell reported."""
    empty: Json = {"text": None, "exception": None}
    empty |= {name: [] for name in ("outputs", "restored", "kept", "lost")}
    digest = digest_of(entry.byproducts["cell"])
    may_be_gone = not fresh and (pruned or f"omitted/{digest}" in excerpt.marks)
    if may_be_gone and digest not in excerpt:
        return empty, True
    folder = excerpt.folder(digest)
    document = str(folder[b"result.json"].digest)
    if may_be_gone and document not in excerpt:
        return empty, True
    stored = json.loads(excerpt[document])
    cell = {name: stored[name] for name in empty}
    for index, output in enumerate(cell["outputs"]):
        file = folder[b"output-%03d" % index]
        output |= {"digest": _named(str(file.digest)), "size": file.size}
    return cell, stored["truncated"]


def changes(entry: Statement, excerpt: Excerpt, *, fresh: bool) -> Iterator[Json] | None:
    """Returns None if the entry started from a state that may be outside the token's scope."""
    from_elsewhere = entry.internal["parent"] not in (None, entry.internal["previous"])
    withheld = entry.parent_state != entry.state and entry.parent_state not in excerpt
    if from_elsewhere and withheld and not fresh:
        return None
    return excerpt.changes(entry.parent_state, entry.state)


def _first_changes(entry: Statement, excerpt: Excerpt, fresh: bool) -> tuple[list[Json], bool]:
    every = changes(entry, excerpt, fresh=fresh)
    first: list[Json] = []
    path_bytes = 0
    for change in every or ():
        path_bytes += len(os.fsencode(Change.of(change).path))
        if len(first) == MAX_ITEMS or path_bytes > MAX_PATH_BYTES:
            return first, True
        first.append(change)
    return first, every is None


def _image(image: Json) -> Json:
    notes = image["annotations"]
    if not notes["pinned"]:
        return {"name": "host", "pinned": False}
    return {
        "name": notes["name"],
        "pinned": True,
        "digest": _named(digest_of(image)),
        "id": _named(notes["id"]["sha256"]),
        "tree": _named(notes["tree"]["sha256"]) if notes.get("tree") else None,
        "built": notes.get("built") or "",
        **({"from": notes["from"]["id"]} if "from" in notes else {}),
    }


def _execution(entry: Statement) -> Json:
    execution = entry.internal.get("execution", {})
    enforcement = execution.get("enforcement") or {}
    return {
        "logs": {
            stream: {
                "digest": _named(digest_of(entry.byproducts[stream])),
                "size": entry.notes(stream)["size"],
                "produced": entry.notes(stream)["produced"],
            }
            for stream in STREAMS
        },
        "home_omitted": entry.request.get("home") is True and entry.omits_parents("home"),
        "limits": {
            name: {"value": value, "enforced": enforcement.get(name)}
            for name, value in entry.request["limits"].items()
        },
        "image": _image(entry.dependencies["image"]),
        **{name: execution.get(name) or None for name in ("engine", "runtime", "worker")},
        **({"drill": entry.notes("drill")} if "drill" in entry.byproducts else {}),
    }


def _inputs(entry: Statement, claimed: Json, excerpt: Excerpt) -> Json:
    said = {item["name"]: item for item in claimed.get("inputs", [])}
    inputs, code = [], None
    for asked in _list(entry.request["inputs"], excerpt):
        name = asked["name"]
        dependency = entry.dependencies[f"inbox/{name}"]
        notes, digest = dependency["annotations"], _named(digest_of(dependency))
        source = _link(notes["from"], said.get(name, {}).get("from"))
        item = {"name": name, "type": notes["type"], "digest": digest, "from": source}
        if asked["source"] == "code":
            inbox = excerpt.folder(digest_of(entry.dependencies["inbox"]))
            code = {"name": name, "digest": digest, "size": inbox[name.encode()].size}
            item["code"] = True
        if asked["source"] == "caller":
            item["sent"] = True
        if asked["source"] == "outseal":
            item["runner"] = True
        if "path" in asked and source == notes["from"]["id"]:
            item |= named_bytes("path", _bytes(asked["path"]))
        if "url" in asked:
            item["url"] = asked["url"]
        inputs.append(item)
    stdin = entry.dependencies.get("stdin")
    return {"inputs": inputs, "code": code, "stdin": stdin and _named(digest_of(stdin))}


def _variables(entry: Statement, claimed: Json, excerpt: Excerpt) -> list[str]:
    stored: dict[bytes, bytes] = {}
    for setter in ("env/caller", "env/operator"):
        if setter in entry.dependencies and digest_of(entry.dependencies[setter]) in excerpt:
            _salt, *pairs, _ = excerpt[digest_of(entry.dependencies[setter])].split(b"\0")
            stored |= {pair.partition(b"=")[0]: pair for pair in pairs}
    hidden = set(claimed.get("env", []))
    variables = []
    for item in map(_bytes, _list(entry.request["env"], excerpt)):
        masked = lossy(item.partition(b"=")[0]) + "=***"
        pair = item if b"=" in item else stored.get(item)
        variables.append(masked if pair is None or masked in hidden else lossy(pair))
    return variables
