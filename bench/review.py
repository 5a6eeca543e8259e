"""Defines the workloads that time what a reviewer waits for: a patch, and a search of the log."""

import contextlib
import json
import random
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import files, trees
from bench.archivers import GIT
from bench.context import Context, Store
from bench.http_runs import CLIENTS, serving
from bench.report import Row
from bench.timing import Contender, Word, check, output, spawn, take_turns

WARM_UPS = 1
MATCHES = 10
SCRIPT_LINES = 13
ABSENT = "no script has this"
LIFETIME = "24h"
BATCH = 5_000
MOST_SECONDS_A_BATCH = 600


def _git(repo: Path, *words: Word) -> list[Word]:
    return ["git", f"--git-dir={repo}", *words]


def _changed_lines(patch_text: bytes) -> list[bytes]:
    return [line for line in patch_text.splitlines() if line.startswith((b"+", b"-"))]


def patch(context: Context) -> Iterator[Row]:
    tree = trees.text(context)
    store, script = files.store_of(context, tree), 'echo reviewed >> "./$0"'
    output(*store.command("fork", files.CHANNEL, "edited"))
    output(*store.command("run", "-c", "edited", "--", "sh", "-c", script, tree.edited))
    name = tree.edited.encode()

    def turn(*words: Word) -> float:
        seconds, printed = spawn(words)
        wanted = [b"--- a/" + name, b"+++ b/" + name, b"+reviewed"]
        check(_changed_lines(printed) == wanted, f"{words[0]} printed another patch")
        return seconds

    repo = context.new_path("git")
    if not GIT.missing:
        repo = files.repo_of(context, tree, GIT)
        for _ in range(2):  # The first commit also takes what `change` left uncommitted.
            GIT.run(f'echo reviewed >> "./$FILE"; {GIT.save}', tree.path, repo, file=tree.edited)
    ours = store.command("diff", "--patch", files.CHANNEL, "edited")
    theirs = _git(repo, "diff", "HEAD~1", "HEAD")
    contenders = [
        Contender("outseal", partial(turn, *ours)),
        Contender("git diff", partial(turn, *theirs), missing=GIT.missing),
    ]
    context.settle()
    figures = take_turns(contenders, context.scale.steps, context.slow_peers, WARM_UPS)
    yield Row(f"a patch of one file, {tree.title}", "seconds", figures, 0.1, absolute=True)


def _task(context: Context, number: int) -> str:
    """Names the task of an entry. Each task has about ten entries, spread over the whole log."""
    return f"task-{number % max(context.runs // MATCHES, 1):06}"


def _script(context: Context, number: int) -> str:
    """Returns a script of about 600 bytes that no other run has. It costs nothing to run."""
    rng = random.Random(number)
    lines = [f"# step {number} of {_task(context, number)}\n"]
    for _ in range(SCRIPT_LINES):
        lines.append(
            f"# total_{rng.randrange(100)} = sum(row['c{rng.randrange(1000)}'] for row in rows)\n"
        )
    return "".join(lines)


def _fill_store(context: Context, store: Store) -> None:
    """Signs real commands. They run in sessions, which saves making a container for each."""
    with contextlib.ExitStack() as cleanup:
        sessions = []
        for channel in (f"c{number}" for number in range(CLIENTS)):
            started = store.ask("session", "start", channel, "--lifetime", LIFETIME)
            cleanup.callback(output, *store.command("session", "stop", channel))
            sessions.append((channel, started["id"]))
        server = cleanup.enter_context(serving(context, store))
        allowed = {"grants": {"sessions": {"lifetime": LIFETIME}}}
        policy = {**allowed, "tokens": {server.token_name: allowed}}
        (store.path / "policy.json").write_text(json.dumps(policy))
        for start in range(0, context.runs, BATCH):
            print(f"bench: the log has {start:,} of {context.runs:,} runs", file=sys.stderr)
            numbers = range(start, min(start + BATCH, context.runs))
            clients = [
                [
                    server.request(
                        channel,
                        "sh",
                        stdin=_script(context, number),
                        session=session,
                        labels={"task": _task(context, number)},
                    )
                    for number in numbers[first::CLIENTS]
                ]
                for first, (channel, session) in enumerate(sessions)
            ]
            runs, _ = server.drive(clients, MOST_SECONDS_A_BATCH)
            check(runs == len(numbers), "filling the log takes too long")


def _filled_store(context: Context) -> Store:
    store = Store(context.program, context.log_store or context.new_path("store"))
    if not (store.path / "store.db").exists():
        _fill_store(context, store)
    is_full = store.entries() == context.runs + 2 * CLIENTS
    check(is_full, f"{store.path} does not have {context.runs:,} runs; name a new folder")
    return store


def _fill_repo(context: Context) -> Path:
    """Makes one commit for each run, whose message is that run's script."""
    repo, stream = context.new_path("git"), context.new_path("commits")
    with stream.open("w") as file:
        for number in range(context.runs):
            message = _script(context, number)
            file.write(f"commit refs/heads/main\ncommitter b <b@example.org> {number} +0000\n")
            file.write(f"data {len(message)}\n{message}\n")
    output("git", "init", "--quiet", "--bare", repo)
    output("sh", "-c", '"$@" < "$0"', stream, *_git(repo, "fast-import", "--quiet"))
    return repo


def log(context: Context) -> Iterator[Row]:
    store = _filled_store(context)
    repo = context.new_path("git") if GIT.missing else _fill_repo(context)
    task = _task(context, 0)
    matches = sum(_task(context, number) == task for number in range(context.runs))

    def turn(wanted: int, *words: Word) -> float:
        seconds, printed = spawn(words)
        found = [task.encode() in line for line in printed.splitlines()]
        check(found == [True] * wanted, f"{words[0]} listed other entries")
        return seconds

    context.settle()
    for flag, value, wanted in [
        ("--label", f"task={task}", matches),
        ("--grep", task, matches),
        ("--grep", ABSENT, 0),
        ("--status", "timeout", 0),
        ("--kind", "merge", 0),
        ("--since", "2999-01-01", 0),
    ]:
        grep = f"--grep={task if wanted else ABSENT}"
        theirs = _git(repo, "log", "--oneline", "--fixed-strings", grep, "main")
        contenders = [
            Contender("outseal", partial(turn, wanted, *store.command("log", flag, value))),
            Contender("git log --grep", partial(turn, wanted, *theirs), missing=GIT.missing),
        ]
        figures = take_turns(contenders, context.scale.changes, context.slow_peers, WARM_UPS)
        title = f"log {flag}, {wanted} matches in {context.runs:,} runs"
        yield Row(title, "seconds", figures, 1, absolute=True)
