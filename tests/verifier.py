"""An independent verifier of Outseal bundles, written from docs/formats.md alone.

It shares no code with Outseal, and so shows that the document is enough for a stranger. The step
numbers are those of "Verifying a bundle". It needs Python 3.10 and `cryptography`.

    verifier.py BUNDLE PEM... [--checkpoint FILE]
"""

import argparse
import base64
import hashlib
import json
import mmap
import re
import struct
import sys
import tarfile
import tempfile
from collections import namedtuple
from itertools import islice, zip_longest
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

HEX, ID = "[0-9a-f]{64}", "run_[0-9a-f]{24}"
NUMBER, HASH = "(?:0|[1-9][0-9]*)", "[A-Za-z0-9+/]{43}="
MOST_BYTES = {
    f"objects/{HEX}": float("inf"),
    f"artifacts/{HEX}": 128,
    rf"(receipts|imports)/{ID}\.json": 1 << 20,
    rf"rotations/{ID}\.json": 16384,
    rf"pruned/{ID}": 0,
    rf"proofs/{ID}\.tlog-proof|consistency": 4096,
    "checkpoint|manifest": 1024,
    "format": 64,
}
KINDS = ("run", "put", "fork", "reset", "import", "key", "prune", "merge", "drop", "rename")
DEPENDENCIES = "parent|parent-state|parent-home|parent-root"
RUN_DEPENDENCIES = f"{DEPENDENCIES}|image|inbox|inbox/.*|stdin|env/caller|env/operator"
TREES = ("home", "root")
EXCERPT_HALF = 32768
TREE = b"outseal-tree-1\n"
EMPTY = hashlib.sha256(TREE).hexdigest()
# What an artifact shows of a path. `value` is a file's or a node's digest, or a link's target.
Item = namedtuple("Item", "type mode value")
# What the parsers raise, and what reading a field that is absent or of the wrong type does.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class Refused(Exception):
    """The bundle failed a check, which the message names."""


def need(condition, cause):
    if not condition:
        raise Refused(cause)


def sha(data):
    return hashlib.sha256(data).digest()


def unbase64(text):
    data = base64.b64decode(text, validate=True)
    need(base64.b64encode(data).decode() == text, "base64 is not canonical")
    return data


def match(pattern, data, what):
    found = re.fullmatch(pattern, data.decode())
    need(found, f"{what} is malformed")
    return found.groups()


def unique(pairs):
    need(len(result := dict(pairs)) == len(pairs), "a JSON key or an item's name comes twice")
    return result


def parse_json(data):
    return json.loads(
        data.decode(), object_pairs_hook=unique, parse_constant=lambda c: need(False, f"JSON {c}")
    )


def as_bytes(value):
    return value.encode() if isinstance(value, str) else unbase64(value["base64"])


def digest_of(item):
    return item["digest"]["sha256"]


def key_id(key):
    digest = sha(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + key)
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def read_keys(pem_texts):
    """Yield each raw public key. RFC 8410 gives them all one DER prefix."""
    for text in pem_texts:
        blocks = re.findall("-----BEGIN PUBLIC KEY-----([^-]*)-----END PUBLIC KEY-----", text)
        need(blocks, "a PEM file has no public key")
        for block in blocks:
            der = unbase64("".join(block.split()))
            need(der[:-32].hex() == "302a300506032b6570032100", "a public key is not Ed25519")
            yield der[-32:]


def signed(key, signature, message):
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def open_note(note, keys, what):
    """Return the text of a note that one of the keys signed."""
    text, name, lines = match(r"(?s)(([^\n]+)\n.*)\n((?:— [^ \n]+ [^ \n]+\n)+)", note, what)
    good = []
    for line in lines[:-1].split("\n"):
        _, signer, encoded = line.split(" ")
        raw = unbase64(encoded)
        for key in keys:
            if signer == name and raw[:4] == sha(name.encode() + b"\n\x01" + key)[:4]:
                good.append(signed(key, raw[4:], text.encode()))
    need(good and all(good), f"{what} is not signed by the log's key")
    return text.encode()


def open_checkpoint(note, keys, what):
    pattern = f"outseal/([0-9a-f]{{32}})\n({NUMBER})\n({HASH})\n"
    origin, size, root = match(pattern, open_note(note, keys, what), what)
    return origin, int(size), unbase64(root)


def climb(index, last, start, hashes, what):
    """Follow a Merkle path from node `index` of 0..`last`, as in RFC 9162.

    Return the root, and the hashes that joined from the left.
    """
    root, lefts = start, []
    for other in hashes:
        need(last > 0, f"{what} has too many hashes")
        if index & 1 or index == last:
            root = sha(b"\1" + other + root)
            lefts.append(other)
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            root = sha(b"\1" + root + other)
        index, last = index >> 1, last >> 1
    need(last == 0, f"{what} has too few hashes")
    return root, lefts


def fold(hashes):
    root = hashes[0] if hashes else sha(b"")
    for other in hashes[1:]:
        root = sha(b"\1" + other + root)
    return root


def read_tar(data, most_zeros, what):
    """Yield each member of a mapped tar with its content, and check the zeros around them."""
    need(len(data) % 512 == 0, f"{what} is not a whole number of blocks")
    end = 0
    with tarfile.open(fileobj=data, mode="r:", encoding="utf-8", errors="surrogateescape") as tar:
        for member in tar:
            need(member.size >= 0 and not member.issparse(), f"{what} has a malformed member")
            stop = member.offset_data + member.size
            end = stop + -stop % 512
            need(not any(data[stop:end]), f"{what} has padding that is not zeros")
            yield member, memoryview(data)[member.offset_data : stop]
    need(1024 <= len(data) - end <= most_zeros and not any(data[end:]), f"{what} ends wrongly")


class Entry:
    """A receipt whose signature holds. `keys` is None if it is a rotation, which names its own."""

    def __init__(self, name, data, keys):
        receipt = parse_json(data)
        hint = receipt["verificationMaterial"]["publicKey"]["hint"]
        payload = receipt["dsseEnvelope"]["payload"]
        signature = receipt["dsseEnvelope"]["signatures"][0]["sig"]
        form = {
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
            "verificationMaterial": {"publicKey": {"hint": hint}},
            "dsseEnvelope": {
                "payloadType": "application/vnd.in-toto+json",
                "payload": payload,
                "signatures": [{"keyid": hint, "sig": signature}],
            },
        }
        need(receipt == form, f"{name} does not have exactly a receipt's members")
        body = unbase64(payload)
        if keys is None:
            said = parse_json(body)["predicate"]["buildDefinition"]["externalParameters"]
            key = unbase64(said[{"retire": "retired", "accept": "successor"}[said["action"]]])
            keys = {key_id(key): key}
        need(hint in keys, f"{name} is not signed by a key that is trusted for it")
        self.key = keys[hint]
        message = b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(body), body)
        need(signed(self.key, unbase64(signature), message), f"{name} has a bad signature")
        self.digest = sha(message).hex()

        statement = parse_json(body)
        build, run = (statement["predicate"][k] for k in ("buildDefinition", "runDetails"))
        self.external, self.internal = build["externalParameters"], build["internalParameters"]
        version = self.version = self.internal["version"]
        need(
            statement["_type"] == "https://in-toto.io/Statement/v1"
            and statement["predicateType"] == "https://slsa.dev/provenance/v1"
            and build["buildType"] == "urn:outseal:entry"
            and (type(version), version) in ((int, 1), (int, 2)),
            f"{name} has a statement of an unknown type or version",
        )
        self.id, self.kind = run["metadata"]["invocationId"], self.internal["kind"]
        need(name.partition("/")[2] == f"{self.id}.json", f"{name} has another entry's id")
        self.origin, self.index = self.internal["origin"], self.internal["logIndex"]
        need(type(self.index) is int and self.index >= 0, f"{name} has a malformed logIndex")
        artifact, state, *self.files = statement["subject"]
        names = artifact["name"], state["name"]
        need(names == ("artifact.tar", "state"), f"{name} begins with the wrong subjects")
        self.artifact, self.state = digest_of(artifact), digest_of(state)
        self.deps = unique([(item["name"], item) for item in build["resolvedDependencies"]])
        self.byproducts = unique([(item["name"], item) for item in run["byproducts"]])
        self.start, self.parent = digest_of(self.deps["parent-state"]), self.internal["parent"]
        self.merged = self.internal["merged"] if self.kind == "merge" else None
        self.inputs = {k[6:]: v for k, v in self.deps.items() if k.startswith("inbox/")}
        if version == 2 and self.kind in KINDS:
            self.refuse_unknown_content()

    def refuse_unknown_content(self):
        is_run = self.kind == "run"
        known = (
            RUN_DEPENDENCIES if is_run else DEPENDENCIES + "|image" * ("root" in self.byproducts)
        )
        known += "|merged" * (self.kind == "merge")
        for name in self.deps:
            need(re.fullmatch(known, name), f"{self.id} has the unknown dependency {name!r}")
        for name, item in self.byproducts.items():
            known = "digest" not in item or name in TREES
            known |= is_run and name in ("stdout", "stderr", "network", "unresolved", "cell")
            need(known, f"{self.id} has the unknown byproduct {name!r}")

    def tree(self, items, name):
        """Return the digest of a home or a root among the items, or None."""
        return digest_of(items[name]) if self.version == 2 and name in items else None

    def image(self):
        """Return the annotations of a pinned image, or nothing."""
        notes = self.deps.get("image", {}).get("annotations", {})
        return notes if notes.get("pinned") is True else {}

    def image_source(self):
        return self.image().get("from") if self.kind == "run" else None

    def may_change(self, tree):
        if self.kind != "run":
            return self.kind not in KINDS
        if tree == "home":
            return self.external.get("home") is True
        return any(grant["kind"] == "writable_root" for grant in self.external["grants"])

    def is_code(self, dependency):
        return self.version == 2 and dependency["annotations"].get("code") is True

    def event(self) -> str | None:
        """Return the entry's part in a session, or None if it came from no session."""
        if self.kind not in KINDS or "session" not in self.external:
            return None
        event: str = self.external["session"]["event"]
        known = self.kind == "run" and self.version == 2 and event in ("start", "command", "end")
        need(known, f"{self.id} has a malformed session")
        return event

    def rotation(self):
        return tuple(unbase64(self.external[k]) for k in ("retired", "successor"))


class Bundle:
    """The steps, as methods. A member counts as used once `read` has returned it."""

    def __init__(self, data):
        """Step 1."""
        self.members, self.roll = {}, hashlib.sha256()
        self.used, self.absent = {"consistency"}, set()
        self.nodes, self.heights, self.partial = {}, {}, set()
        for member, content in read_tar(data, 65536, "the bundle"):
            name, digest = member.name, sha(content).hex()
            most = next((n for p, n in MOST_BYTES.items() if re.fullmatch(p, name)), -1)
            need(member.type in (b"0", b"\0"), f"{name!r} is not a plain file")
            need(member.size <= most, f"{name!r} is an unknown member, or too large")
            need(name not in self.members, f"{name} comes twice")
            need(len(self.members) < 4_000_000, "the bundle has too many members")
            need(not name.startswith("objects/") or name[8:] == digest, f"{name}: wrong digest")
            self.members[name] = content
            if name != "manifest":
                self.roll.update(f"{digest} {member.size} {name}\n".encode())
        names = list(self.members)
        need(names[:1] + names[-1:] == ["format", "manifest"], "format or manifest is out of place")
        self.format = int(match("outseal-bundle-([12])\n", self.read("format"), "the format")[0])

    def view(self, name):
        need(name in self.members, f"{name} is missing")
        self.used.add(name)
        return self.members[name]

    def read(self, name):
        return bytes(self.view(name))

    def entries(self, folder, keys):
        return [Entry(n, self.read(n), keys) for n in self.members if n.startswith(folder)]

    def has_proof(self, entry):
        return f"proofs/{entry.id}.tlog-proof" in self.members

    def array(self, value):
        if isinstance(value, dict):
            value = parse_json(self.read(f"objects/{value['sha256']}"))
        need(isinstance(value, list), "a list is not an array")
        return value

    def imported(self, entry):
        """Return an import's links. Its `omitted` counts as a stored list, so it must be there."""
        self.view(f"objects/{entry.external['omitted']['sha256']}")
        return self.array(entry.external["entries"])

    def proof(self, name, heading):
        hashes, note = match(
            f"(?s){re.escape(heading)}\n((?:{HASH}\n)*)\n(.*)", self.read(name), name
        )
        need(note.encode() == self.read("checkpoint"), f"{name} ends in another checkpoint")
        return [unbase64(line) for line in hashes.split()]

    def check_exporter(self, trusted):
        """Steps 2 to 4. Return a link to the head."""
        heading = f"outseal-bundle-{self.format}"
        pattern = f"(?s)({heading}\nhead ({ID}) ({HEX})\nkey (\\S+)\nroll ({HEX})\n)\n.*"
        text, head, digest, signer, roll = match(pattern, self.read("manifest"), "the manifest")
        rotations = self.entries("rotations/", None)
        need(len(rotations) <= 4096, "there are too many rotations")
        for half in rotations:
            bare = half.parent is None and half.internal["channel"] is None
            need(half.kind == "key" and bare and half.state == EMPTY, f"{half.id} is no rotation")
        own = [half for half in rotations if self.has_proof(half)]
        need(len(own) % 2 == 0, "a rotation lacks a half")
        need(own or signer in trusted, "the exporter's key is not trusted")
        key, first, self.turns = own[0].key if own else trusted[signer], 0, []
        for retire, accept in zip(own[::2], own[1::2], strict=True):
            need(
                (retire.external["action"], accept.external["action"]) == ("retire", "accept")
                and retire.rotation() == accept.rotation() == (key, accept.key)
                and first <= retire.index == accept.index - 1,
                f"rotation {retire.id} is not whole, or does not follow from the one before",
            )
            self.turns.append((key, first, retire.index))
            key, first = accept.key, accept.index
        self.turns.append((key, first, float("inf")))
        self.keys = {key_id(k): k for k, _, _ in self.turns}
        need(key_id(key) == signer, "the manifest's key is not the log's last")
        need(self.keys.keys() & trusted.keys(), "none of the log's keys is trusted")

        whole = open_note(self.read("manifest"), [key], "the manifest") == text.encode()
        need(whole, "the manifest is malformed")
        need(roll == self.roll.hexdigest(), "the members do not match the manifest's roll")
        checkpoint = open_checkpoint(self.read("checkpoint"), [key], "the checkpoint")
        self.origin, self.size, self.root = checkpoint

        self.ends = [h for h in rotations if h not in own and h.external["action"] == "retire"]
        for half in rotations:
            if self.has_proof(half):
                self.check_logged(half)
            else:
                retires = half.external["action"] == "retire" and half.key in self.keys.values()
                need(half.origin != self.origin and not retires, f"{half.id} is a stray rotation")
        self.vouched = set()
        for entry in self.entries("imports/", self.keys):
            need(entry.kind == "import", f"imports/{entry.id}.json is not an import")
            self.check_logged(entry)
            self.vouched.update(link["sha256"] for link in self.imported(entry))
        return {"id": head, "sha256": digest}

    def check_logged(self, entry):
        need(entry.origin == self.origin, f"{entry.id} has a proof but another origin")
        in_turn = any(key == entry.key and a <= entry.index <= b for key, a, b in self.turns)
        need(in_turn, f"{entry.id} was signed out of its key's turn")
        name = f"proofs/{entry.id}.tlog-proof"
        hashes = self.proof(name, f"c2sp.org/tlog-proof@v1\nindex {entry.index}")
        leaf = sha(b"\0" + bytes.fromhex(entry.digest))
        root, lefts = climb(entry.index, self.size - 1, leaf, hashes, name)
        need(entry.index < self.size and root == self.root, f"{name} misses the checkpoint")
        need(fold(lefts).hex() == entry.internal["logRoot"]["sha256"], f"{name}: wrong logRoot")

    def lineage(self, head, trusted):
        """Step 5. Return the entries by id."""
        found, links = {}, [head]
        while links:
            link = links.pop()
            if link["id"] not in found:
                name = f"receipts/{link['id']}.json"
                entry = found[link["id"]] = Entry(name, self.read(name), trusted)
                if self.has_proof(entry):
                    self.check_logged(entry)
                else:
                    need(entry.digest in self.vouched, f"{entry.id} is neither logged nor imported")
                    for end in self.ends:
                        before = entry.origin == end.origin and entry.index < end.index
                        good = before or entry.key != end.key or entry.digest == end.digest
                        need(good, f"{entry.id} was signed after its key retired")
                sources = [dep["annotations"]["from"] for dep in entry.inputs.values()]
                sources += [entry.parent, entry.merged, entry.image_source()]
                links += [source for source in sources if source is not None]
            need(found[link["id"]].digest == link["sha256"], f"a link to {link['id']} is wrong")
        return found

    def node(self, digest):
        """Return a node as {name: Item}. Of step 9, check its files' sizes and note the absent."""
        if digest in self.nodes:
            return self.nodes[digest]
        data, bad = self.read(f"objects/{digest}"), f"node {digest} is malformed"
        need(data.startswith(TREE), bad)
        items, at, before = {}, len(TREE), b""
        while at < len(data):
            kind, end = data[at : at + 1], data.index(0, at)
            name, at = data[at + 1 : end], end + 1
            need(name > before and len(name) < 256 and b"/" not in name, bad)
            need(name not in (b".", b"..") and kind in (b"f", b"d", b"l"), bad)
            if kind == b"l":
                end = data.index(0, at)
                need(1 <= end - at <= 4095, bad)
                item, at = Item("link", 0o777, data[at:end]), end + 1
            elif kind == b"d":
                mode, child = struct.unpack_from(">H32s", data, at)
                need(mode <= 0o777 and mode & 0o500 == 0o500, bad)
                item, at = Item("folder", mode, child.hex()), at + 34
            else:
                mode, content, size, _, nanoseconds = struct.unpack_from(">H32sQqI", data, at)
                need(mode <= 0o777 and mode & 0o400 and nanoseconds < 10**9, bad)
                item, at = Item("file", mode, content.hex()), at + 54
                if (member := f"objects/{item.value}") in self.members:
                    need(len(self.view(member)) == size, f"{member} has not its node's size")
                else:
                    self.absent.add(item.value)
            items[name], before = item, name
        self.nodes[digest] = items
        return items

    def check_tree(self, digest, whole, depth=0):
        """Step 9 for a tree, with all its files if `whole`. Return its longest path's length."""
        need(depth <= 128, "a path has more than 128 names")
        if (digest, whole) not in self.heights:
            height = 0
            for item in self.node(digest).values():
                below = (
                    self.check_tree(item.value, whole, depth + 1) if item.type == "folder" else 0
                )
                height = max(height, below + 1)
                if whole and item.type == "file":
                    self.view(f"objects/{item.value}")
            self.heights[digest, whole] = height
        need(depth + self.heights[digest, whole] <= 128, "a path has more than 128 names")
        return self.heights[digest, whole]

    def check_start(self, entry, lineage):
        """Step 6."""
        parent = None if entry.parent is None else lineage[entry.parent["id"]]
        need(entry.start == (parent.state if parent else EMPTY), f"{entry.id}: wrong parent-state")
        named = digest_of(entry.deps["parent"]) if "parent" in entry.deps else None
        need(named == (parent and parent.digest), f"{entry.id}: wrong parent dependency")
        if entry.kind == "merge":
            need(parent and entry.merged, f"{entry.id} is a merge that lacks a parent")
            agrees = digest_of(entry.deps["merged"]) == entry.merged["sha256"]
            need(agrees, f"{entry.id}: wrong merged dependency")
        if entry.kind in KINDS and entry.kind not in ("run", "put", "merge"):
            need(entry.state == entry.start, f"{entry.id} is a {entry.kind} that changes the state")
        for tree in TREES:
            before = entry.tree(entry.deps, f"parent-{tree}")
            inherited = parent and parent.tree(parent.byproducts, tree)
            need(before == inherited, f"{entry.id}: wrong parent-{tree}")
            same = entry.tree(entry.byproducts, tree) == before
            need(same or entry.may_change(tree), f"{entry.id} may not change its {tree}")
        if entry.tree(entry.byproducts, "root"):
            need(entry.image(), f"{entry.id} has a root and no pinned image")
        if entry.tree(entry.deps, "parent-root"):
            same = entry.image().get("id") == parent.image()["id"]
            need(same and "root" in entry.byproducts, f"{entry.id} has not its parent's image")
        if link := entry.image_source():
            need("root" in lineage[link["id"]].byproducts, f"{entry.id}: its image has no source")

    def check_session(self, entry: Entry, lineage: dict[str, Entry]) -> None:
        """Step 6, for the section "Sessions"."""
        event, bad = entry.event(), f"{entry.id}: its session fields are malformed"
        grants = entry.external["grants"]
        ports = [grant["port"] for grant in grants if grant["kind"] == "publish"]
        need(sum(grant["kind"] == "session" for grant in grants) == (event is not None), bad)
        need(all(event and type(port) is int and 1 <= port <= 65535 for port in ports), bad)
        execution = entry.internal.get("execution", {})
        for field, events in ("pause", ("command", "end")), ("ended", ("end",)):
            if field in execution:
                need(event in events and type(execution[field]) is str and execution[field], bad)
            else:
                need(event not in events or not entry.internal["advanced"], bad)
        if entry.kind == "run":
            has_command = bool(self.array(entry.external["argv"]))
            need(has_command == (event in (None, "command")), f"{entry.id} has the wrong argv")
        if event is None:
            return

        session = entry.external["session"]
        need(re.fullmatch(ID, session["id"]), bad)
        need((session["id"] == entry.id) == (event == "start"), bad)
        if "background" in session:
            need(event == "command" and session["background"] is True, bad)
        if event == "command":
            need(type(session["terminal"]) is bool, bad)
        else:
            times = session["idleMs"], session["lifetimeMs"]
            need(all(type(ms) is int and ms > 0 for ms in times), bad)
        if event == "start":
            before = [entry.start, *(entry.tree(entry.deps, f"parent-{tree}") for tree in TREES)]
            after = [entry.state, *(entry.tree(entry.byproducts, tree) for tree in TREES)]
            need(before == after, f"{entry.id} is a session's start that changes the state")
        elif entry.internal["advanced"]:
            earlier = entry.parent and lineage[entry.parent["id"]]
            while earlier and earlier.kind == "put":
                earlier = earlier.parent and lineage[earlier.parent["id"]]
            need(
                earlier
                and earlier.event() in ("start", "command")
                and earlier.external["session"]["id"] == session["id"],
                f"{entry.id} does not follow the start of its session",
            )

    def check_inputs(self, entry, lineage):
        """Step 7."""
        inputs, inbox = (
            self.array(entry.external["inputs"]),
            self.node(digest_of(entry.deps["inbox"])),
        )
        names = [given["name"] for given in inputs]
        agree = names == list(entry.inputs) and [n.encode() for n in names] == list(inbox)
        need(agree, f"{entry.id}: its inputs, dependencies and inbox differ in name or order")
        for given, dep, item in zip(inputs, entry.inputs.values(), inbox.values(), strict=True):
            what, link = f"{entry.id}: input {given['name']!r}", dep["annotations"]["from"]
            held = dep["annotations"]["type"], digest_of(dep)
            need(held == (item.type, item.value), f"{what} is not what the inbox has")
            need(entry.is_code(dep) == (given["source"] == "code"), f"{what} is wrongly marked")
            if given["source"] != "entry":
                need(link is None, f"{what} has the wrong source")
                continue
            need(link is not None and link["id"] == given["id"], f"{what} has the wrong `from`")
            source, path = Item("folder", 0, lineage[given["id"]].state), as_bytes(given["path"])
            for name in path.split(b"/") if path else []:
                source = self.node(source.value).get(name) if source.type == "folder" else None
                need(source, f"{what} is not in its source's state")
            need(held == (source.type, source.value), f"{what} is not what its source has")

    def change(self, old, new, prefix=b""):
        """Yield each (path, Item) of the artifact between two nodes. `old` may be None."""
        if old == new:
            return
        before, after = self.node(old) if old else {}, self.node(new)
        for name in sorted(after, key=lambda n: n + b"/" * (after[n].type == "folder")):
            item, was, path = after[name], before.get(name), prefix + name
            if item.type != "folder":
                if item != was:
                    yield path, item
                continue
            kept = was is not None and was.type == "folder"
            inside = self.change(was.value if kept else None, item.value, path + b"/")
            first = list(islice(inside, 1))
            if first or not kept or was.mode != item.mode:
                yield path, item._replace(value=None)
                yield from first
                yield from inside

    def check_change(self, entry):
        """Step 8."""
        changes = self.change(entry.start, entry.state)
        files = ((b"outbox/" + path, item.value) for path, item in changes if item.type == "file")
        subjects = []
        for subject in entry.files:
            path = subject.get("annotations", {}).get("path")
            name = subject["name"].encode() if path is None else b"outbox/" + as_bytes(path)
            subjects.append((name, digest_of(subject)))
        need(len(subjects) <= 1022, f"{entry.id} has too many subjects")
        need(subjects == list(islice(files, len(subjects))), f"{entry.id}: wrong outbox subjects")
        if entry.internal["subjectsComplete"] is not False:
            need(next(files, None) is None, f"{entry.id}: a file is not among the subjects")

        name = f"artifacts/{entry.artifact}"
        if name not in self.members:
            self.absent.add(entry.artifact)
            return
        records, size = match(f"({HEX}) ({NUMBER})\n", self.read(name), name)
        need(sum(map(len, self.expand(records))) == int(size), f"{name} has the wrong size")
        with tempfile.TemporaryFile() as file:
            file.writelines(self.expand(records))
            file.flush()
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        need(sha(data).hex() == entry.artifact, f"{name} has the wrong digest")
        held = (describe(*member) for member in read_tar(data, 1024, name))
        for got, wanted in zip_longest(held, self.change(entry.start, entry.state)):
            need(got == wanted, f"{name} has {got} where the states give {wanted}")

    def expand(self, records):
        data, at = self.view(f"objects/{records}"), 0
        while at < len(data):
            (length,) = struct.unpack_from(">I", data, at)
            part, at = data[at + 4 : at + 4 + (length or 32)], at + 4 + (length or 32)
            need(length <= 65536 and at <= len(data), f"records {records} are malformed")
            yield part if length else self.view(f"objects/{part.hex()}")

    def optional(self, digest, may_lack):
        """Return an object's bytes, or None for one that is absent and may be."""
        if may_lack and f"objects/{digest}" not in self.members:
            self.absent.add(digest)
            return None
        return self.view(f"objects/{digest}")

    def check_partial_tree(self, digest, depth=0):
        """Step 9 for a tree that may lack any nodes and files, such as a home or a result."""
        need(depth <= 128, "a path has more than 128 names")
        if digest in self.partial or self.optional(digest, may_lack=True) is None:
            return
        for item in self.node(digest).values():
            if item.type == "folder":
                self.check_partial_tree(item.value, depth + 1)
        self.partial.add(digest)

    def check_log(self, entry, log, may_lack):
        notes, data = log["annotations"], self.optional(digest_of(log), may_lack)
        need(data is None or len(data) == notes["size"], f"{entry.id}: a log has the wrong size")
        if entry.version == 1 or "excerpt" not in notes:
            return
        need(notes["size"] > 2 * EXCERPT_HALF, f"{entry.id}: a short log has an excerpt")
        self.optional(notes["excerpt"]["sha256"], may_lack)
        if data is not None:
            ends = sha(bytes(data[:EXCERPT_HALF]) + bytes(data[-EXCERPT_HALF:])).hex()
            need(ends == notes["excerpt"]["sha256"], f"{entry.id}: an excerpt is not its log's")

    def check_variables(self, entry, may_lack):
        names = [
            name for name in map(as_bytes, self.array(entry.external["env"])) if b"=" not in name
        ]
        bad, valued, all_there = f"{entry.id}: its variables are malformed", [], True
        for setter in entry.deps.keys() & {"env/caller", "env/operator"}:
            data = self.optional(digest_of(entry.deps[setter]), may_lack)
            if data is None:
                all_there = False
                continue
            salt, *items, end = bytes(data).split(b"\0")
            need(
                re.fullmatch(HEX.encode(), salt) and not end and all(b"=" in i for i in items), bad
            )
            own, rest = [item.partition(b"=")[0] for item in items], iter(names)
            need(all(name in rest for name in own), bad)  # in the order of `env`
            valued += own
        need(not all_there or sorted(valued) == sorted(names), bad)

    def check_run(self, entry, pruned):
        """Step 9 for what only a run has."""
        may_lack = pruned or self.format == 2
        need("outcome" in entry.byproducts, f"{entry.id} has no outcome")
        if self.format == 1:
            self.check_tree(digest_of(entry.deps["inbox"]), whole=not pruned)
        else:
            self.check_partial_tree(digest_of(entry.deps["inbox"]))
        for dependency in filter(entry.is_code, entry.inputs.values()):
            need(dependency["annotations"]["type"] == "file", f"{entry.id}: its code is no file")
            self.optional(digest_of(dependency), may_lack=pruned)
        for name in "stdout", "stderr":
            self.check_log(entry, entry.byproducts[name], may_lack)
        if "stdin" in entry.deps:
            self.optional(digest_of(entry.deps["stdin"]), may_lack)
        if entry.version == 2:
            self.check_variables(entry, may_lack)
        if "unresolved" in entry.byproducts:
            self.optional(digest_of(entry.byproducts["unresolved"]), may_lack)
        if entry.version == 2 and "cell" in entry.byproducts:
            self.check_partial_tree(digest_of(entry.byproducts["cell"]))
        if "network" in entry.byproducts:
            self.view(f"objects/{digest_of(entry.byproducts['network'])}")

    def check_content(self, entry):
        """Step 9, but for the head's files."""
        self.check_tree(entry.start, whole=False)
        self.check_tree(entry.state, whole=False)
        self.array(entry.image().get("env", []))
        for tree in TREES:
            if digest := entry.tree(entry.byproducts, tree):
                self.check_partial_tree(digest)
        self.array(entry.byproducts["skipped"]["annotations"]["items"])
        lists = {"run": ["argv", "env"], "put": ["names"], "prune": ["names"]}
        for field in lists.get(entry.kind, []):
            self.array(entry.external[field])
        if entry.kind == "import":
            self.imported(entry)
        if entry.kind == "prune":
            self.view(f"objects/{entry.external['pruned']['sha256']}")
        pruned = f"pruned/{entry.id}" in self.members
        self.used.add(f"pruned/{entry.id}")
        if entry.kind == "run":
            self.check_run(entry, pruned)

    def check_growth(self, note):
        """Step 11."""
        origin, size, root = open_checkpoint(note, self.keys.values(), "the earlier checkpoint")
        need(origin == self.origin, "the earlier checkpoint is of another log")
        need(size <= self.size, "the earlier checkpoint has more entries than the bundle's")
        need(size < self.size or root == self.root, "the earlier checkpoint has another root")
        if 0 < size < self.size:
            hashes = self.proof("consistency", f"old {size}")
            if size & (size - 1) == 0:
                hashes.insert(0, root)
            need(hashes, "consistency has too few hashes")
            index, last = size - 1, self.size - 1
            while index & 1:
                index, last = index >> 1, last >> 1
            new, lefts = climb(index, last, hashes[0], hashes[1:], "consistency")
            grew = new == self.root and fold([hashes[0], *lefts]) == root
            need(grew, "consistency does not prove growth from the earlier checkpoint")


def describe(member, content):
    """Give an artifact's member in the form that `Bundle.change` does."""
    path, target = (s.encode(errors="surrogateescape") for s in (member.name, member.linkname))
    if member.type == tarfile.REGTYPE:
        return path, Item("file", member.mode, sha(content).hex())
    need(not content and (member.isdir() or member.issym()), f"an artifact has an odd {path!r}")
    kind, value = ("folder", None) if member.isdir() else ("link", target)
    return path, Item(kind, member.mode, value)


def verify(bundle_path, pem_texts, old_checkpoint=None):
    """Return the head's id, and counts of the lineage and of what is absent. Or raise Refused."""
    try:
        trusted = {key_id(key): key for key in read_keys(pem_texts)}
        with open(bundle_path, "rb") as file:
            bundle = Bundle(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        head = bundle.check_exporter(trusted)
        lineage = bundle.lineage(head, trusted)
        bundle.check_tree(lineage[head["id"]].state, whole=True)
        for entry in lineage.values():
            bundle.check_start(entry, lineage)
            if entry.kind in KINDS:
                bundle.check_session(entry, lineage)
            bundle.check_content(entry)
            if entry.kind == "run":
                bundle.check_inputs(entry, lineage)
            bundle.check_change(entry)
        for name in bundle.members:  # Step 10.
            need(name in bundle.used, f"{name} is used by no step")
        if old_checkpoint is not None:
            bundle.check_growth(old_checkpoint)
    except OSError as error:
        raise Refused(f"cannot check the bundle: {error}") from error
    except (*MALFORMED, struct.error, tarfile.TarError) as error:
        raise Refused(f"malformed input: {type(error).__name__}: {error}") from error
    return {"id": head["id"], "entries": len(lineage), "absent": len(bundle.absent)}


def main():
    parser = argparse.ArgumentParser(description="Verify an Outseal bundle.")
    parser.add_argument("bundle")
    parser.add_argument("pem", nargs="+", type=Path, help="trusted public keys")
    parser.add_argument("--checkpoint", metavar="FILE", type=Path, help="an earlier checkpoint")
    args = parser.parse_intermixed_args()
    try:
        old = args.checkpoint.read_bytes() if args.checkpoint else None
        print(json.dumps(verify(args.bundle, [pem.read_text() for pem in args.pem], old)))
    except (Refused, OSError, UnicodeError) as error:
        sys.exit(f"refused: {error}")


if __name__ == "__main__":
    main()
