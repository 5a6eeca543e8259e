"""Measures Outseal beside its peers, the other tools for the same job, and prints medians.

A missed target is only reported. The benchmark fails if some timed work did not really happen.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import cells, files, hardware, http_runs, network, python_step, report, review, steps
from bench.context import FULL, QUICK, Context
from bench.timing import Failure

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# The workloads always run in this order, because `change` and `patch` alter what earlier ones read.
WORKLOADS: dict[str, Callable[[Context], Iterator[report.Row]]] = {
    "empty": steps.empty,
    "exec": steps.in_session,
    "timeout": steps.timeout,
    "python": python_step.python,
    "cell": cells.cell,
    "http": http_runs.http,
    "grant": network.grant,
    "download": network.download,
    "put": files.put,
    "size": files.size,
    "get": files.get,
    "change": files.change,
    "patch": review.patch,
    "large": files.large,
    "history": steps.history,
    "log": review.log,
}
# These workloads first make a long log, so they run only if they are named.
LONG_LOGS = {"history", "log"}


def absolute(text: str) -> Path:
    return Path(text).resolve()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        help=f"of {', '.join(WORKLOADS)}; by default all but history and log",
    )
    add("--quick", action="store_true", help="tiny sizes, whose figures mean little")
    add("--json", action="store_true", help="an object a line: the hardware, then each row")
    add("--no-slow-peers", action="store_true", help="leave out slow peers that no target needs")
    add("--program", type=absolute, metavar="PATH", help="measure this one, and build nothing")
    add("--folder", type=absolute, default="/var/tmp", help="where the scratch folder is made")
    add("--real", type=absolute, metavar="PATH", help="the real tree; by default the host's Python")
    add("--runs", type=int, metavar="N", help=f"for history and log; by default {FULL.runs:,}")
    add("--history-store", type=absolute, metavar="DIR", help="keep that store here, and top it up")
    add("--log-store", type=absolute, metavar="DIR", help="keep that store here, and use it again")
    options = parser.parse_intermixed_args()
    options.program = options.program or Path(__file__).resolve().parents[1] / "build/outseal"
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if not (options.program.is_file() and os.access(options.program, os.X_OK)):
        parser.error(f"{options.program} is no program")
    for folder in options.folder, options.real:
        if folder and not folder.is_dir():
            parser.error(f"{folder} is no folder")
    if options.real and options.folder.is_relative_to(options.real):
        parser.error("--real holds the scratch folder; give another --folder")
    if options.runs is not None and options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.runs and LONG_LOGS.isdisjoint(options.workloads):
        parser.error("--runs is for the workloads history and log; name one")
    if options.history_store and "history" not in options.workloads:
        parser.error("--history-store is for the workload history; name it")
    if options.log_store and "log" not in options.workloads:
        parser.error("--log-store is for the workload log; name it")
    return options


@contextlib.contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """Yields a scratch folder that is also $HOME, so that no tool uses the user's own files."""
    folder = Path(tempfile.mkdtemp(prefix="outseal-bench-", dir=parent))
    try:
        path = f"{os.environ.get('PATH', SYSTEM_PATH)}:{SYSTEM_PATH}"
        os.environ.clear()
        os.environ.update(PATH=path, HOME=str(folder), TMPDIR=str(folder), LC_ALL="C.UTF-8")
        yield folder
    finally:
        if os.geteuid() != 0:  # a real tree may have read-only folders
            subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
        subprocess.run(["rm", "-rf", "--one-file-system", folder], check=True)


def main() -> None:
    options = parse()
    chosen = options.workloads or [name for name in WORKLOADS if name not in LONG_LOGS]
    scale = QUICK if options.quick else FULL
    for ending in signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)
    with scratch(options.folder) as folder, contextlib.ExitStack() as cleanup:
        context = Context(
            program=options.program,
            folder=folder,
            cleanup=cleanup,
            scale=scale,
            slow_peers=not options.no_slow_peers,
            real=options.real,
            runs=options.runs or scale.runs,
            history_store=options.history_store,
            log_store=options.log_store,
        )
        printer = report.JsonLines() if options.json else report.Markdown()
        printer.begin(hardware.describe(folder))
        for name, workload in WORKLOADS.items():
            if name in chosen:
                for row in workload(context):
                    printer.add(name, row)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"bench: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
