"""Defines the workloads that store files, change them and get them back.

Folders of many files are not deleted before the benchmark ends, because ext4 is slow to make files
just after many were deleted.
"""

import itertools
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import trees
from bench.archivers import BORG, GIT, RESTIC, TAR, TAR_OPENSSL, Archiver
from bench.context import Context, Store
from bench.report import Figure, Row
from bench.timing import Contender, Word, check, output, take_turns, timed, why_missing
from bench.trees import Tree

OUTSEAL = "outseal"
CHANNEL = "c"


def _put(context: Context, tree: Tree, *wrapper: Word) -> float:
    store = context.new_store()
    context.settle()
    seconds = timed(*wrapper, *store.command("put", "-q", CHANNEL, f"{tree.path}/."))
    store.verify(CHANNEL)
    sealed = store.ask("ls", f"{CHANNEL}:{tree.edited}")[0]["size"]
    check(sealed == (tree.path / tree.edited).stat().st_size, "the put did not store the files")
    tree.kept[OUTSEAL] = store.path
    return seconds


def _save(context: Context, tree: Tree, archiver: Archiver) -> float:
    if archiver in (TAR, TAR_OPENSSL) and archiver.name in tree.kept:
        tree.kept[archiver.name].unlink()
    repo = context.new_path(archiver.program)
    archiver.run(archiver.create, tree.path, repo)
    context.settle()
    seconds, _ = archiver.run(archiver.save, tree.path, repo)
    archiver.run(f'{archiver.read} | cmp - "./$FILE"', tree.path, repo, file=tree.edited)
    tree.kept[archiver.name] = repo
    return seconds


def store_of(context: Context, tree: Tree) -> Store:
    """Returns a store that holds the tree, and reuses the store of `put` if that workload ran."""
    if OUTSEAL not in tree.kept:
        _put(context, tree)
    return Store(context.program, tree.kept[OUTSEAL])


def repo_of(context: Context, tree: Tree, archiver: Archiver) -> Path:
    if archiver.name not in tree.kept:
        _save(context, tree, archiver)
    return tree.kept[archiver.name]


def put(context: Context) -> Iterator[Row]:
    for tree in trees.both(context):
        contenders = [Contender(OUTSEAL, partial(_put, context, tree))]
        for archiver in TAR, TAR_OPENSSL, BORG, RESTIC, GIT:
            turn, slow = partial(_save, context, tree, archiver), archiver in (BORG, RESTIC, GIT)
            contenders.append(Contender(archiver.name, turn, slow, archiver.missing))
        figures = take_turns(contenders, context.scale.copies, context.slow_peers)
        yield Row(f"first put, {tree.title}", "seconds", figures, 1.5)


def size(context: Context) -> Iterator[Row]:
    for tree in trees.both(context):
        parts = [store_of(context, tree).path / name for name in ("store.db", "store.db-wal")]
        figures = [Figure(OUTSEAL, [sum(part.stat().st_size for part in parts if part.exists())])]
        for archiver in (RESTIC, BORG) if context.slow_peers else (RESTIC,):
            sizes = (
                [] if archiver.missing else [float(trees.size_of(repo_of(context, tree, archiver)))]
            )
            figures.append(Figure(archiver.name, sizes, archiver.missing))
        yield Row(f"the store after a put, {tree.title}", "bytes", figures, 1.15)


def _get(context: Context, tree: Tree, archiver: Archiver | None) -> float:
    source = repo_of(context, tree, archiver) if archiver else store_of(context, tree).path
    folder = context.new_folder("got")
    context.settle()
    if archiver:
        seconds, _ = archiver.run(archiver.restore, folder, source)
    else:  # the peers make every link too
        seconds = timed(*store_of(context, tree).command("get", "--unsafe-links", CHANNEL, folder))
    output("diff", "--recursive", "--brief", "--no-dereference", tree.path, folder)
    return seconds


def get(context: Context) -> Iterator[Row]:
    for tree in trees.both(context):
        contenders = [
            Contender(OUTSEAL, partial(_get, context, tree, None)),
            Contender("tar x", partial(_get, context, tree, TAR)),
            Contender("restic restore", partial(_get, context, tree, RESTIC), True, RESTIC.missing),
        ]
        figures = take_turns(contenders, context.scale.copies, context.slow_peers)
        yield Row(f"verified get, {tree.title}", "seconds", figures, 1.25)


def _changes(context: Context, tree: Tree) -> list[Contender]:
    versions = itertools.count(1)
    store = store_of(context, tree)

    def step() -> float:
        version = next(versions)
        script = ["sh", "-c", f'echo {version} >> "./$0"', tree.edited]
        seconds = timed(*store.command("run", "-q", "-c", CHANNEL, "--", *script))
        sealed = output(*store.command("cat", f"{CHANNEL}:{tree.edited}"))
        check(sealed.endswith(b"%d\n" % version), "the change was not sealed")
        return seconds

    def save(archiver: Archiver) -> float:
        version = next(versions)
        place = tree.path, repo_of(context, tree, archiver), version, tree.edited
        seconds, _ = archiver.run(f'echo $N >> "./$FILE"; {archiver.save}', *place)
        _, saved = archiver.run(archiver.read, *place)
        check(saved.endswith(b"%d\n" % version), f"{archiver.name} did not save the change")
        context.settle()
        return seconds

    def walk() -> float:
        script = f'cd "$0"; echo {next(versions)} >> "./$1"; find . -printf %s > {os.devnull}'
        return timed("sh", "-ec", script, tree.path, tree.edited)

    return [
        Contender(OUTSEAL, step),
        Contender("git add + commit", partial(save, GIT), missing=GIT.missing),
        Contender("one stat walk", walk),
        *(Contender(k.name, partial(save, k), True, k.missing) for k in (BORG, RESTIC)),
    ]


def change(context: Context) -> Iterator[Row]:
    for tree in trees.both(context):
        contenders = _changes(context, tree)
        figures = take_turns(contenders, context.scale.changes, context.slow_peers, warm_ups=2)
        store_of(context, tree).verify(CHANNEL)
        yield Row(f"a step that changes one file, {tree.title}", "seconds", figures, 1)


def large(context: Context) -> Iterator[Row]:
    tree, note = trees.one_large_file(context), context.new_path("peak")
    peaks: list[float] = []
    no_time = why_missing("time")

    def turn(archiver: Archiver | None) -> float:
        if archiver:
            seconds = _save(context, tree, archiver)
        elif no_time:
            seconds = _put(context, tree)
        else:  # a child of ours would report this Python's peak, if that were higher
            seconds = _put(context, tree, "time", "--format=%M", f"--output={note}")
            peaks.append(int(note.read_text()) * 1024)
        output("rm", "-rf", tree.kept.popitem()[1])
        return seconds

    contenders = [Contender(OUTSEAL, partial(turn, None))]
    for archiver in TAR, TAR_OPENSSL, BORG, RESTIC:
        slow = archiver in (BORG, RESTIC)
        contenders.append(Contender(archiver.name, partial(turn, archiver), slow, archiver.missing))
    figures = take_turns(contenders, context.scale.copies, context.slow_peers)
    yield Row(f"put of {tree.title}", "seconds", figures, 1.25)
    highest = Figure(OUTSEAL, [max(peaks)] if peaks else [], no_time)
    yield Row("the highest peak of resident memory in those puts", "bytes", [highest], 64 * 2**20)
