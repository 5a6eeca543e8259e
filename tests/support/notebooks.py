"""Runs the same cells in a real IPython kernel, in containers, or with the bare cell runner."""

import json
import os
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from harness import BUILD, REPO, Box, need


class Seen(NamedTuple):
    """Holds what a user sees of one cell."""

    stdout: str
    text: str | None
    exception: str | None
    pictures: int


def notebook(name: str) -> list[str]:
    return (REPO / f"tests/e2e/cells/notebooks/{name}.txt").read_text().split("# %%\n")


def need_modules(*names: str) -> None:
    for name in names:
        need(find_spec(name), f"Python's {name}")


def in_ipython(cells: list[str]) -> list[Seen]:
    need_modules("ipykernel", "jupyter_client")
    from jupyter_client.manager import KernelManager

    with tempfile.TemporaryDirectory() as folder:
        manager = KernelManager(transport="ipc", connection_file=f"{folder}/kernel.json")
        manager.kernel_spec.argv[0] = sys.executable
        # With this setting IPython shows a value's plain repr.
        plain = ["--PlainTextFormatter.pprint=False"]
        manager.start_kernel(cwd=folder, env={**os.environ, "HOME": folder}, extra_arguments=plain)
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(300)
            return [_seen_in_ipython(client, cell) for cell in cells]
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


def _seen_in_ipython(client, cell: str) -> Seen:
    messages = []
    client.execute_interactive(cell, output_hook=messages.append, timeout=300, stop_on_error=False)

    def contents(kind):
        return [message["content"] for message in messages if message["msg_type"] == kind]

    return Seen(
        "".join(part["text"] for part in contents("stream") if part["name"] == "stdout"),
        next((part["data"]["text/plain"] for part in contents("execute_result")), None),
        next((part["ename"] for part in contents("error")), None),
        sum("image/png" in part["data"] for part in contents("display_data")),
    )


def cell(box: Box, source: str, *flags: str, channel="c", code=0, command="run") -> dict:
    """Runs a cell, and returns its result together with the run's stdout and stderr."""
    where = ["-c", channel] if command == "run" else [channel]
    done = box.call(command, *where, "--json", *flags, "--cell", source, code=code)
    run = json.loads(done.stdout)
    result = {**run["cell"], "stdout": run["stdout"], "stderr": run["stderr"], "id": run["id"]}
    return result | {"lost": {lost["name"]: lost["reason"] for lost in result["lost"]}}


def in_containers(box: Box, cells: list[str], **options) -> list[Seen]:
    seen = []
    for source in cells:
        result = cell(box, source, code=None, **options)
        assert not result["lost"], source
        pictures = sum(output["mime"] == "image/png" for output in result["outputs"])
        exception = result["exception"] and result["exception"]["name"]
        seen.append(Seen(result["stdout"], result["text"], exception, pictures))
    return seen


def with_bare_runner(python: Path | str, home: Path, source: str) -> dict:
    """Runs a cell without a container, for a Python that no image of the tests has."""
    (home / "code").write_text(source)
    (home / "work").mkdir(exist_ok=True)
    argv = ["sh", "-c", 'exec "$@" 3>~/result', "sh", python, BUILD / "generated/cell_runner"]
    env = {"HOME": str(home), "PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"}
    done = subprocess.run(
        [*argv, home / "code"], cwd=home / "work", env=env, capture_output=True, text=True
    )
    result = {"stdout": done.stdout, "stderr": done.stderr, "text": None, "lost": {}}
    pattern = rb"\0\x01(\w+) ?([^\n]*)\n((?:[^\0]|\0\0)*)"
    for kind, argument, payload in re.findall(pattern, (home / "result").read_bytes()):
        if kind == b"text":
            result["text"] = payload.decode()
        elif kind == b"lost":
            result["lost"][argument.decode()] = payload.decode()
    return result
