"""Does random file operations in the working directory, as a program that takes a seed.

The same seed does the same to equal folders, whether in a container or on the host.
"""

import contextlib
import mmap
import os
import random
import shutil
import sys

NAMES = [b"a", b"a.b", b"a-", b"b", b"\xff\n", "\u00e9".encode(), "e\u0301".encode(), b"L" * 200]
ACTIONS = "write write write mkdir mkdir link hard move remove edit edit append touch chmod"
SIZES = [0, 1, 100, 100, 100, 5000, 300_000]


def paths(top=b"."):
    for name in sorted(os.listdir(top)):
        path = os.path.join(top, name)
        yield path
        if is_folder(path):
            yield from paths(path)


def is_folder(path):
    return os.path.isdir(path) and not os.path.islink(path)


def is_file(path):
    return os.path.isfile(path) and not os.path.islink(path)


def remove(path):
    if is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def edit_in_secret(rng, path):
    """Changes a byte, and leaves the size, the inode and the mtime as they were."""
    before = os.stat(path)
    with open(path, "r+b") as file:
        if before.st_size and rng.random() < 0.5:
            mmap.mmap(file.fileno(), 0)[-1] = rng.randrange(256)
        elif before.st_size:
            file.write(rng.randbytes(1))
    os.utime(path, ns=(0, before.st_mtime_ns))


def step(rng):
    everything = list(paths())
    files = [path for path in everything if is_file(path)]
    folders = [path for path in everything if is_folder(path)]
    place = os.path.join(rng.choice([b".", *folders]), rng.choice(NAMES))
    action = rng.choice(ACTIONS.split())
    file = rng.choice(files) if files else None
    stamp = (0, rng.randrange(-(10**17), 2 * 10**18))
    if action == "write" or not file:
        remove(place)
        with open(place, "wb") as new:
            new.write(rng.choice([rng.randbytes, bytes])(rng.choice(SIZES)))
        os.utime(place, ns=stamp)
    elif action == "mkdir" and not is_folder(place):
        remove(place)
        os.mkdir(place)
    elif action == "link":
        remove(place)
        os.symlink(rng.choice([*NAMES, b"../a", b"/absent"]), place)
    elif action == "hard" and not os.path.lexists(place):
        os.link(file, place)
    elif action == "move":
        with contextlib.suppress(OSError):
            os.rename(rng.choice(everything), place)
    elif action == "remove":
        remove(rng.choice(everything))
    elif action == "edit":
        edit_in_secret(rng, file)
    elif action in ("append", "touch"):
        with open(file, "ab") as old:
            old.write(b"more" if action == "append" else b"")
        os.utime(file, ns=stamp)
    elif action == "chmod":
        os.chmod(rng.choice(files + folders), rng.choice([0o700, 0o755, 0o777, 0o711]))


def part_hard_links():
    """Turns hard links into separate files, as a seal does."""
    for path in list(paths()):
        if is_file(path) and os.stat(path).st_nlink > 1:
            shutil.copy2(path, b"copy")
            os.rename(b"copy", path)


if __name__ == "__main__":
    generator = random.Random(sys.argv[1])
    for _ in range(generator.randrange(12)):
        step(generator)
    if sys.argv[2:] == ["plain"]:
        part_hard_links()
