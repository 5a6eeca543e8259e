"""Defines the workloads that time a step as a whole process."""

import contextlib
import sys
from collections.abc import Iterator
from functools import partial

from bench import bwrap, docker
from bench.context import Context, Store
from bench.http_runs import CLIENTS, serving
from bench.report import Row
from bench.timing import Contender, Rounds, Word, check, output, take_turns, timed

WARM_UPS = 3
CHANNELS = 12 * CLIENTS  # so that no two clients share one
BATCH = 2_000
MOST_SECONDS_A_BATCH = 600


def _step(name: str, store: Store, channel: str) -> Contender:
    return Contender(name, partial(timed, *store.command("run", "-q", "-c", channel, "true")))


def empty(context: Context) -> Iterator[Row]:
    store = context.new_store()
    in_docker = ["docker", "run", "--rm", "--network=none", "--pull=never", docker.IMAGE, "true"]
    no_docker = docker.start(context) if context.slow_peers else None
    contenders = [
        _step("outseal", store, "c"),
        Contender("bare bwrap", partial(timed, *bwrap.command())),
        Contender("docker run", partial(timed, *in_docker), slow=True, missing=no_docker),
    ]
    context.settle()
    figures = take_turns(contenders, context.scale.steps, context.slow_peers, WARM_UPS)
    check(store.entries() == WARM_UPS + len(figures[0].samples), "a step was not sealed")
    store.verify("c")
    yield Row("an empty step on a channel", "seconds", figures, 2.5)


def in_session(context: Context) -> Iterator[Row]:
    """Times an empty command in a container that is running already."""
    store = context.new_store()
    no_docker = docker.start(context)
    with contextlib.ExitStack() as cleanup:
        output(*store.command("session", "start", "c"))
        cleanup.callback(output, *store.command("session", "stop", "c"))
        reused = "" if no_docker else cleanup.enter_context(docker.idle_container())
        contenders = [
            Contender("outseal", partial(timed, *store.command("exec", "c", "-q", "true"))),
            Contender(
                "docker exec", partial(timed, "docker", "exec", reused, "true"), missing=no_docker
            ),
            _step("outseal run", store, "fresh"),
        ]
        context.settle()
        figures = take_turns(contenders, context.scale.steps, context.slow_peers, WARM_UPS)
    steps = 2 * (WARM_UPS + len(figures[0].samples))
    check(store.entries() == steps + 2, "a command, the start or the end was not sealed")
    store.verify("c")
    yield Row("an empty command in a session", "seconds", figures, 1)


def timeout(context: Context) -> Iterator[Row]:
    """Times how soon a command that would run on is ended."""
    store = context.new_store()

    def ended(*words: Word) -> float:
        return timed("sh", "-c", '"$@"; test $? = 124', "sh", *words)

    ours = store.command("run", "-q", "--timeout=1s", "sleep", "100")
    contenders = [
        Contender("outseal", partial(ended, *ours)),
        Contender("timeout", partial(ended, "timeout", "1s", "sleep", "100")),
    ]
    figures = take_turns(contenders, Rounds(most=3, least=3, seconds=0, slow_every=1), False)
    yield Row("a step that is ended by a timeout of 1 s", "seconds", figures, 1.2)


def _fill(context: Context, store: Store) -> None:
    """Fills the store with runs. Each rewrites a file, so that the content grows with the log."""
    with serving(context, store) as server:
        for start in range(store.entries(), context.runs, BATCH):
            print(f"bench: the store has {start:,} of {context.runs:,} runs", file=sys.stderr)
            requests = [
                server.request(f"h{number % CHANNELS}", "sh", "-c", f"echo {number} > n")
                for number in range(start, min(start + BATCH, context.runs))
            ]
            clients = [requests[first::CLIENTS] for first in range(CLIENTS)]
            runs, _ = server.drive(clients, MOST_SECONDS_A_BATCH)
            check(runs == len(requests), "filling the store takes too long")


def history(context: Context) -> Iterator[Row]:
    old = Store(context.program, context.history_store or context.new_path("store"))
    new = context.new_store()
    _fill(context, old)
    runs = old.entries()
    for store in old, new:
        output(*store.command("run", "-q", "-c", "h0", "--", "sh", "-c", "echo > n"))
    contenders = [_step("outseal", old, "h0"), _step("in a new store", new, "h0")]
    context.settle()
    figures = take_turns(contenders, context.scale.steps, context.slow_peers, WARM_UPS)
    for store, before in (old, runs), (new, 0):
        added = store.entries() - before
        check(added == 1 + WARM_UPS + len(figures[0].samples), "a step was not sealed")
        store.verify("h0")
    yield Row(f"an empty step in a store of {runs:,} runs", "seconds", figures, 1.2)
