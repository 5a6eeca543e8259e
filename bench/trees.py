"""Makes the files that are stored: a seeded tree of text, a real tree and one large file."""

import array
import functools
import os
import random
from dataclasses import dataclass, field
from pathlib import Path

from bench.context import Context
from bench.report import amount
from bench.timing import check, output

LETTERS = "eeeeeetttttaaaaoooiiinnnsssrrrhhllddcumfpgwybvk"
WORDS = 20_000
WORDS_A_FILE = 600  # about 4 KB
WORDS_A_LINE = 12


@dataclass
class Tree:
    title: str
    path: Path
    edited: str  # the file that `change` appends to
    kept: dict[str, Path] = field(default_factory=dict)  # where each archiver has it, by its name


def host_python() -> Path:
    return Path("/usr/bin/python3").resolve()


def standard_library() -> Path:
    return Path("/usr/lib") / host_python().name


def regular_files(folder: Path) -> list[Path]:
    paths = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
    return [path for path in paths if not path.is_symlink() and path.is_file()]


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in regular_files(folder))


def _described(kind: str, folder: Path) -> Tree:
    paths = sorted(regular_files(folder), key=str)
    check(paths, f"the {kind} tree has no files")
    size = amount(sum(path.stat().st_size for path in paths), "bytes")
    edited = paths[len(paths) // 2].relative_to(folder)
    return Tree(f"{kind} tree, {len(paths):,} files, {size}", folder, str(edited))


@functools.cache
def text(context: Context) -> Tree:
    """Makes the text tree. Its words follow Zipf's law, so a file compresses to about half."""
    chance = random.Random(1)
    words = ["".join(chance.choices(LETTERS, k=chance.randint(2, 9))) for _ in range(WORDS)]
    table = chance.choices(words, [1 / (rank + 10) for rank in range(WORDS)], k=2**16)
    folder = context.new_folder("text")
    for outer in range(context.scale.folders):
        (folder / f"d{outer:03}").mkdir()
        for inner in range(context.scale.files_in_each):
            drawn = [table[n] for n in array.array("H", chance.randbytes(2 * WORDS_A_FILE))]
            lines = (drawn[at : at + WORDS_A_LINE] for at in range(0, len(drawn), WORDS_A_LINE))
            content = "".join(" ".join(line) + "\n" for line in lines)
            (folder / f"d{outer:03}/f{inner:02}.txt").write_text(content)
    return _described("text", folder)


def _real(context: Context) -> Tree:
    if context.real:
        sources = [context.real]
    elif context.scale.whole_python:
        sources = [path for path in (standard_library(), Path("/usr/lib/python3")) if path.exists()]
    else:
        sources = [standard_library() / "email"]
    folder = context.new_folder("real")
    output("cp", "-RP", "--preserve=timestamps", "--reflink=never", *sources, folder)
    return _described("real", folder)


@functools.cache
def both(context: Context) -> list[Tree]:
    return [text(context), _real(context)]


def one_large_file(context: Context) -> Tree:
    folder, chance = context.new_folder("large"), random.Random(1)
    with (folder / "random").open("wb") as file:
        for _ in range(context.scale.large_mib):
            file.write(chance.randbytes(2**20))
    return Tree(f"{context.scale.large_mib:,} MiB of random bytes", folder, "random")
