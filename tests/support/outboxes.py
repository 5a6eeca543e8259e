"""Makes large, deep and oddly named trees, and lists them, in a container or on the host.

Every operation uses a descriptor, because some paths are longer than the kernel accepts.
"""

import collections
import contextlib
import hashlib
import itertools
import json
import os
import random
import stat
import sys
import unicodedata

NAME_MAX = 255
EDGES = [1, *range(82, 86), 92, 93, *range(99, 103), NAME_MAX]
TWINS = [
    [unicodedata.normalize(form, word).encode() for form in ("NFC", "NFD")]
    for word in ("caf\u00e9", "\ud55c\uae00", "\u1ec7", "\u30ac")
]
ODD = [
    *itertools.chain(*TWINS),
    *(text.encode() for text in ("\u212b", "\u00c5", "\ufb01", "fi", "\u202egnp", "\ufeff")),
    *(text.encode() for text in ("\u2028", "\ufffd", "\uffff", "\U0010ffff", "\U0001f600")),
    *(b"new\nline", b"\r\n", b"\x1b[2J", b"\x1b]0;title\x07", b"\x9b31m", b"\\n", b"\\377", b"%s"),
    *(b"\xff\xfe", b"caf\xe9", b"\xc0\xaf", b"\xe2\x82", b"\xf4\x90\x80\x80", b"e\xcc\x81\xff"),
    *(b"\xed\xa0\xbd", b"\xed\xa0\xbd\xed\xb8\x80"),  # half a pair of surrogates, and a whole one
    *(b"...", b".. ", b"-rf", b"c:x", b"Case", b"case", b"._case", b"PaxHeader", b"@LongLink"),
    b"x\n14 path=other\n",  # reads as a record of a pax header
]
# These times, in nanoseconds, are the ends of ext4's range and both sides of 1970 and of 2038.
TIMES = [-(2**31 - 1) * 10**9, -1, 0, 1, 2**31 * 10**9 - 1, 2**31 * 10**9, 15 * 10**18 + 1]

Summary = collections.namedtuple("Summary", "files timed untimed")


@contextlib.contextmanager
def opened(name, parent=None, flags=os.O_DIRECTORY):
    descriptor = os.open(name, flags | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def add_file(rng, folder, name):
    """Adds a file of random content, so that the store can share nothing between files."""
    with opened(name, folder, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as file:
        os.write(file, rng.randbytes(rng.randrange(16, 80)))
        os.fchmod(file, rng.choice([0o644, 0o755, 0o400, 0o666]))
        mtime = rng.choice(TIMES) if rng.random() < 0.1 else rng.randrange(2 * 10**18)
        os.utime(file, ns=(0, mtime))


@contextlib.contextmanager
def add_folder(rng, parent, name):
    os.mkdir(name, dir_fd=parent)
    with opened(name, parent) as folder:
        yield folder
        os.fchmod(folder, rng.choice([0o755, 0o700, 0o777]))


def flat(rng, top, count):
    """Makes `count` files in one folder. One name in ten is odd."""
    for number in range(count):
        add_file(rng, top, b"%d" % number + (b"" if number % 10 else b" " + rng.choice(ODD)))


def spread(rng, top, count):
    """Makes `count` files, in folders of a hundred."""
    for number in range(count // 100):
        with add_folder(rng, top, b"%d " % number + rng.choice(ODD)) as folder:
            flat(rng, folder, 100)


def names(rng, top, lengths):
    """Uses each odd name for a file, a folder, a link and a target, and each byte for a file.

    Other names have each length at which a tar changes its form, and `lengths` random lengths.
    """
    single = [bytes([byte]) for byte in range(1, 256) if byte not in b"./"]
    with add_folder(rng, top, b"bytes") as folder:
        for name in single:
            add_file(rng, folder, name)
    with add_folder(rng, top, b"lengths") as folder:
        for size in sorted({*EDGES, *rng.sample(range(1, NAME_MAX + 1), lengths)}):
            for unit in b"a", b"\xff", "e\u0301".encode():
                name = (unit * size)[:size]
                add_file(rng, folder, name)
                os.symlink(name, b"link to %s of %d" % (unit, size), dir_fd=folder)
    with add_folder(rng, top, b"links") as folder:
        targets = [*ODD, b"/", b"a//b/./", b"../../..", b"a" * 4095, b"\xff/" * 2047]
        for name, target in zip(ODD + single, targets + ODD, strict=False):
            os.symlink(target, name, dir_fd=folder)
    with add_folder(rng, top, b"folders") as folder:
        for name in ODD:
            with add_folder(rng, folder, name) as inner:
                add_file(rng, inner, rng.choice(ODD))
                os.symlink(rng.choice(ODD), b"link", dir_fd=inner)
                os.mkdir(b"empty", dir_fd=inner)
    for name in ODD:
        add_file(rng, top, name)


def nest(rng, top, depth, width):
    """Nests `depth` folders with names of `width` bytes, with a file and a link in every eighth.

    Only the upper half has names in UTF-8, because a tar stores the two kinds differently.
    """
    with contextlib.ExitStack() as stack:
        for level in range(1, depth + 1):
            if (depth - level) % 8 == 0:
                add_file(rng, top, b"f" * width)
                os.symlink(b"f" * width, b"l" * width, dir_fd=top)
            start = "e\u0301\n".encode() if level < depth / 2 else b"\xff\x1b"
            top = stack.enter_context(add_folder(rng, top, start.ljust(width, b"d")))


def empty_nest(_, top, depth, width):
    """Nests empty folders to any depth."""
    os.fchdir(top)
    for _ in range(depth):
        os.mkdir(b"d" * width)
        os.chdir(b"d" * width)


def listing(folder, above=b""):
    """Yields the path, type, mode, content or target, and mtime of each entry."""
    for name in sorted(map(os.fsencode, os.listdir(folder))):
        status = os.lstat(name, dir_fd=folder)
        path, mode = above + name, stat.S_IMODE(status.st_mode)
        if stat.S_ISLNK(status.st_mode):
            yield path, "link", mode, os.readlink(name, dir_fd=folder), None
        elif stat.S_ISDIR(status.st_mode):
            yield path, "folder", mode, None, None
            with opened(name, folder) as inner:
                yield from listing(inner, path + b"/")
        else:
            with opened(name, folder, os.O_RDONLY) as file:
                yield path, "file", mode, os.read(file, status.st_size + 1), status.st_mtime_ns


def summary(entries):
    """Returns the number of files, and digests of the entries with and without their mtimes."""
    files, timed, untimed = 0, hashlib.sha256(), hashlib.sha256()
    for *entry, mtime in entries:
        line = ascii(entry).encode()
        files += entry[1] == "file"
        untimed.update(line)
        timed.update(line + ascii(mtime).encode())
    return Summary(files, timed.hexdigest(), untimed.hexdigest())


def main(words):
    """Does each of `words` in the working directory: `listing`, or `SHAPE,SEED,NUMBER...`."""
    with opened(".") as top:
        for word in words:
            if word == "listing":
                print(json.dumps(summary(listing(top))))
                continue
            shape, seed, *numbers = word.split(",")
            make = {f.__name__: f for f in (flat, spread, names, nest, empty_nest)}[shape]
            make(random.Random(seed), top, *map(int, numbers))


if __name__ == "__main__":
    main(sys.argv[1:])
