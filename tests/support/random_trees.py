"""Makes random trees of files and random edits to them, and moves them to and from a disk.

A tree is a dict from each path to its kind and its content, as git would see it. The kind is
"file", "program" or "link", and a link's content is its target.
"""

import os
import random
import shutil
import stat
import subprocess
from pathlib import Path

from harness import SYSTEM_PATH

Tree = dict[bytes, tuple[str, bytes]]

NAMES = [
    *(b"a", b"b", b"a.c", b"A", b"-x", b"dev", b"null", b"two words", b" edges ", b"a b b"),
    *(b'"quoted"', b"it's", b"new\nline", b"tab\t", b"back\\slash", b"\xff\xfe", b"caf\xc3\xa9"),
]
# These lines repeat in real code, or look like parts of a patch.
COMMON_LINES = [b"", b"}", b"-- a/x", b"++ b/x", b"@@ -1 +1 @@", b"\\ No newline", b"\xe9 \t"]


def random_line(rng: random.Random) -> bytes:
    return rng.choice(COMMON_LINES) if rng.random() < 0.1 else b"line %d" % rng.getrandbits(30)


def random_leaf(rng: random.Random) -> tuple[str, bytes]:
    form = rng.choice(["text"] * 5 + ["crlf", "unended", "binary", "late nul", "empty", "link"])
    if form == "link":
        return "link", rng.choice(NAMES)
    end = b"\r\n" if form == "crlf" else b"\n"
    text = b"".join(random_line(rng) + end for _ in range(rng.randint(1, 40)))
    content = {
        "unended": text[:-1],
        "binary": b"\0" + rng.randbytes(rng.randint(0, 3000)),
        "late nul": b"x" * 8000 + b"\n\0\n" + text,
        "empty": b"",
    }.get(form, text)
    return rng.choice(["file", "file", "program"]), content


def remove(tree: Tree, path: bytes) -> None:
    """Removes the path, all that is beneath it, and any file in the place of one of its folders."""
    for other in list(tree):
        if (other + b"/").startswith(path + b"/") or path.startswith(other + b"/"):
            del tree[other]


def edit_lines(rng: random.Random, content: bytes) -> bytes:
    lines = content.splitlines(keepends=True)
    end = b"\r\n" if b"\r\n" in content else b"\n"
    at = rng.randint(0, len(lines))
    lines[at : at + rng.randint(0, 2)] = [random_line(rng) + end for _ in range(rng.randint(0, 2))]
    return b"".join(lines)


def edited(rng: random.Random, tree: Tree, edits: int, adds: float = 0.15) -> Tree:
    """Returns a copy of the tree with random edits, of which the share `adds` are new paths."""
    tree = dict(tree)
    for _ in range(edits):
        if not tree or rng.random() < adds:
            path = b"/".join(rng.choices(NAMES, k=rng.randint(1, 3)))
            remove(tree, path)
            tree[path] = random_leaf(rng)
            continue
        path = rng.choice(sorted(tree))
        kind, content = tree[path]
        what = rng.choice(["lines"] * 8 + ["mode", "delete", "replace", "to folder", "from folder"])
        if what == "lines" and kind != "link":
            tree[path] = kind, edit_lines(rng, content)
        elif what == "mode" and kind != "link":
            tree[path] = "file" if kind == "program" else "program", content
        elif what == "delete":
            del tree[path]
        else:
            path += b"/" + rng.choice(NAMES) if what == "to folder" else b""
            path = path.split(b"/")[0] if what == "from folder" else path
            remove(tree, path)
            tree[path] = random_leaf(rng)
    return tree


def random_tree(rng: random.Random, size: int) -> Tree:
    return edited(rng, {}, size, adds=1)


def write_tree(folder: Path, tree: Tree) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, (kind, content) in tree.items():
        path = folder / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(0o755 if kind == "program" else 0o644)


def read_tree(folder: Path) -> Tree:
    tree: Tree = {}
    for top, folders, files in os.walk(folder):
        for path in (Path(top, name) for name in folders + files):
            mode, name = path.lstat().st_mode, bytes(path.relative_to(folder))
            if stat.S_ISLNK(mode):
                tree[name] = "link", os.readlink(bytes(path))
            elif stat.S_ISREG(mode):
                tree[name] = "program" if mode & stat.S_IXUSR else "file", path.read_bytes()
    return tree


def git(folder: Path, *args: str, feed: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Runs git with none of the machine's configuration, and allows the exit codes 0 and 1."""
    env = {
        "PATH": SYSTEM_PATH,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
    }
    argv = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *args]
    result = subprocess.run(argv, cwd=folder, env=env, input=feed, capture_output=True)
    assert result.returncode in (0, 1), result.stderr
    return result
