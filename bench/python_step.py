"""Defines the workload `python`, which runs one block of code through AutoGen's executors.

The executors get the same image, because the packages beside a Python decide how soon it starts.
"""

import asyncio
import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from importlib.util import find_spec

from bench import docker
from bench.context import Context
from bench.report import Figure, Row
from bench.timing import Contender, check, output, take_turns

WARM_UPS = 2
NAMES = "outseal", "AutoGen's Docker executor, container reused", "with a fresh container"


def python(context: Context) -> Iterator[Row]:
    if all(map(find_spec, ["outseal", "autogen_ext", "docker"])):
        figures = _measure(context)
    else:
        figures = [Figure(name, [], "there is no autogen-ext[docker]") for name in NAMES[:2]]
    yield Row("a Python step through AutoGen", "seconds", figures, 0.5)


def _measure(context: Context) -> list[Figure]:
    from autogen_core import CancellationToken
    from autogen_core.code_executor import CodeBlock, CodeExecutor
    from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor

    from outseal.autogen import OutsealCodeExecutor

    no_docker = docker.start(context)
    store, numbers = context.new_store(), itertools.count()
    os.environ["OUTSEAL_PROGRAM"] = str(context.program)
    loop = asyncio.new_event_loop()

    def step(executor: CodeExecutor, start: bool = False) -> float:
        number = next(numbers)
        blocks = [CodeBlock(f"print({number})", "python")]
        began = time.perf_counter()
        if start:
            loop.run_until_complete(executor.start())
        result = loop.run_until_complete(executor.execute_code_blocks(blocks, CancellationToken()))
        seconds = time.perf_counter() - began
        printed = result.output.startswith(f"{number}\n")
        check(result.exit_code == 0 and printed, f"a Python step failed: {result}")
        return seconds

    @contextlib.contextmanager
    def in_docker() -> Iterator[CodeExecutor]:
        """Yields a Docker executor. Its own `stop` would wait ten seconds, so Docker removes it."""
        folder = context.new_folder("work")
        executor = DockerCommandLineCodeExecutor(
            docker.IMAGE, work_dir=folder, stop_container=False
        )
        yield executor
        output("docker", "rm", "--force", executor.container_name)

    def fresh() -> float:
        """The container's start is timed, and its removal is not."""
        with in_docker() as executor:
            return step(executor, start=True)

    with contextlib.closing(loop), contextlib.ExitStack() as cleanup:
        output(*store.command("image", "import", docker.IMAGE, docker.image_tar(context)))
        ours = cleanup.enter_context(OutsealCodeExecutor("c", store=store.path, image=docker.IMAGE))
        on_host = cleanup.enter_context(OutsealCodeExecutor("host", store=store.path))
        if not no_docker:
            reused = cleanup.enter_context(in_docker())
            loop.run_until_complete(reused.start())
        contenders = [
            Contender(NAMES[0], lambda: step(ours)),
            Contender(NAMES[1], lambda: step(reused), missing=no_docker),
            Contender(NAMES[2], fresh, slow=True, missing=no_docker),
            Contender("Outseal with the host's Python and packages", lambda: step(on_host)),
        ]
        context.settle()
        figures = take_turns(contenders, context.scale.python_steps, context.slow_peers, WARM_UPS)
    check(store.entries() >= WARM_UPS + len(figures[0].samples), "a step was not sealed")
    store.verify("c")
    return figures
