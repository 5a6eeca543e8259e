"""The workloads that store files, change them and get them back.

Folders of many files are not deleted before the run ends, since ext4 is slow to make files just
after many were deleted.
"""

import itertools
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import trees
from bench.keepers import BORG, GIT, RESTIC, TAR, TAR_OPENSSL, Keeper
from bench.report import Figure, Row
from bench.setting import Setting, Store
from bench.timing import Contender, Word, check, lacking, output, take_turns, timed
from bench.trees import Tree

OUTSEAL = "outseal"
CHANNEL = "c"


def _put(setting: Setting, tree: Tree, *wrapper: Word) -> float:
    store = setting.new_store()
    setting.settle()
    seconds = timed(*wrapper, *store.command("put", "-q", CHANNEL, f"{tree.path}/."))
    store.verify(CHANNEL)
    sealed = store.ask("ls", f"{CHANNEL}:{tree.edited}")[0]["size"]
    check(sealed == (tree.path / tree.edited).stat().st_size, "the put did not store the files")
    tree.kept[OUTSEAL] = store.path
    return seconds


def _save(setting: Setting, tree: Tree, keeper: Keeper) -> float:
    if keeper in (TAR, TAR_OPENSSL) and keeper.name in tree.kept:
        tree.kept[keeper.name].unlink()
    repo = setting.new_path(keeper.program)
    keeper.run(keeper.create, tree.path, repo)
    setting.settle()
    seconds, _ = keeper.run(keeper.save, tree.path, repo)
    keeper.run(f'{keeper.read} | cmp - "./$FILE"', tree.path, repo, file=tree.edited)
    tree.kept[keeper.name] = repo
    return seconds


def _store(setting: Setting, tree: Tree) -> Store:
    """One that holds the tree, and is left from `put` if that ran."""
    if OUTSEAL not in tree.kept:
        _put(setting, tree)
    return Store(setting.program, tree.kept[OUTSEAL])


def _repo(setting: Setting, tree: Tree, keeper: Keeper) -> Path:
    if keeper.name not in tree.kept:
        _save(setting, tree, keeper)
    return tree.kept[keeper.name]


def put(setting: Setting) -> Iterator[Row]:
    for tree in trees.both(setting):
        contenders = [Contender(OUTSEAL, partial(_put, setting, tree))]
        for keeper in TAR, TAR_OPENSSL, BORG, RESTIC, GIT:
            turn, slow = partial(_save, setting, tree, keeper), keeper in (BORG, RESTIC, GIT)
            contenders.append(Contender(keeper.name, turn, slow, keeper.missing))
        figures = take_turns(contenders, setting.scale.copies, setting.slow_peers)
        yield Row(f"first put, {tree.title}", "seconds", figures, 1.5)


def size(setting: Setting) -> Iterator[Row]:
    for tree in trees.both(setting):
        parts = [_store(setting, tree).path / name for name in ("store.db", "store.db-wal")]
        figures = [Figure(OUTSEAL, [sum(part.stat().st_size for part in parts if part.exists())])]
        for keeper in (RESTIC, BORG) if setting.slow_peers else (RESTIC,):
            sizes = [] if keeper.missing else [float(trees.size_of(_repo(setting, tree, keeper)))]
            figures.append(Figure(keeper.name, sizes, keeper.missing))
        yield Row(f"the store after a put, {tree.title}", "bytes", figures, 1.15)


def _get(setting: Setting, tree: Tree, keeper: Keeper | None) -> float:
    source = _repo(setting, tree, keeper) if keeper else _store(setting, tree).path
    folder = setting.new_folder("got")
    setting.settle()
    if keeper:
        seconds, _ = keeper.run(keeper.restore, folder, source)
    else:  # the peers make every link too
        seconds = timed(*_store(setting, tree).command("get", "--unsafe-links", CHANNEL, folder))
    output("diff", "--recursive", "--brief", "--no-dereference", tree.path, folder)
    return seconds


def get(setting: Setting) -> Iterator[Row]:
    for tree in trees.both(setting):
        contenders = [
            Contender(OUTSEAL, partial(_get, setting, tree, None)),
            Contender("tar x", partial(_get, setting, tree, TAR)),
            Contender("restic restore", partial(_get, setting, tree, RESTIC), True, RESTIC.missing),
        ]
        figures = take_turns(contenders, setting.scale.copies, setting.slow_peers)
        yield Row(f"verified get, {tree.title}", "seconds", figures, 1.25)


def _changes(setting: Setting, tree: Tree) -> list[Contender]:
    versions = itertools.count(1)
    store = _store(setting, tree)

    def step() -> float:
        version = next(versions)
        script = ["sh", "-c", f'echo {version} >> "./$0"', tree.edited]
        seconds = timed(*store.command("run", "-q", "-c", CHANNEL, "--", *script))
        sealed = output(*store.command("cat", f"{CHANNEL}:{tree.edited}"))
        check(sealed.endswith(b"%d\n" % version), "the change was not sealed")
        return seconds

    def save(keeper: Keeper) -> float:
        version = next(versions)
        place = tree.path, _repo(setting, tree, keeper), version, tree.edited
        seconds, _ = keeper.run(f'echo $N >> "./$FILE"; {keeper.save}', *place)
        _, saved = keeper.run(keeper.read, *place)
        check(saved.endswith(b"%d\n" % version), f"{keeper.name} did not save the change")
        setting.settle()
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


def change(setting: Setting) -> Iterator[Row]:
    for tree in trees.both(setting):
        contenders = _changes(setting, tree)
        figures = take_turns(contenders, setting.scale.changes, setting.slow_peers, warm_ups=2)
        _store(setting, tree).verify(CHANNEL)
        yield Row(f"a step that changes one file, {tree.title}", "seconds", figures, 1)


def large(setting: Setting) -> Iterator[Row]:
    tree, note = trees.one_large_file(setting), setting.new_path("peak")
    peaks: list[float] = []
    no_time = lacking("time")

    def turn(keeper: Keeper | None) -> float:
        if keeper:
            seconds = _save(setting, tree, keeper)
        elif no_time:
            seconds = _put(setting, tree)
        else:  # a child of ours would report this Python's peak, if that were higher
            seconds = _put(setting, tree, "time", "--format=%M", f"--output={note}")
            peaks.append(int(note.read_text()) * 1024)
        output("rm", "-rf", tree.kept.popitem()[1])
        return seconds

    contenders = [Contender(OUTSEAL, partial(turn, None))]
    for keeper in TAR, TAR_OPENSSL, BORG, RESTIC:
        slow = keeper in (BORG, RESTIC)
        contenders.append(Contender(keeper.name, partial(turn, keeper), slow, keeper.missing))
    figures = take_turns(contenders, setting.scale.copies, setting.slow_peers)
    yield Row(f"put of {tree.title}", "seconds", figures, 1.25)
    highest = Figure(OUTSEAL, [max(peaks)] if peaks else [], no_time)
    yield Row("the highest peak of resident memory in those puts", "bytes", [highest], 64 * 2**20)
