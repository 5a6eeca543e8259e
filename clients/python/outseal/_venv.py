"""Computes the mounts and the PATH that let a container use this process's Python."""

import os
import sys
from pathlib import Path

from outseal.errors import OutsealError

# This is the PATH of a run that has a home.
USUAL_PATH = (
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/home/sandbox/.local/bin:"
    "/home/sandbox/go/bin:/home/sandbox/.cargo/bin:/home/sandbox/.gem/bin:/outbox/.local/bin:"
    "/.outseal-bin"
)
SYSTEM = ("/usr", "/bin", "/lib")  # The host image has these already.


def _within(path: str, folders: list[str] | tuple[str, ...]) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in folders)


def interpreter() -> str:
    """Returns Python's path. In a virtual environment the link is kept, since it identifies it."""
    in_venv = sys.prefix != sys.base_prefix
    return os.path.abspath(sys.executable) if in_venv else os.path.realpath(sys.executable)


def _steps_to_interpreter() -> list[str]:
    """Returns each link on the way to the interpreter, since all must exist in the container."""
    steps = [interpreter()]
    while os.path.islink(steps[-1]):
        steps.append(os.path.normpath(Path(steps[-1]).parent / os.readlink(steps[-1])))
    return steps


def mounts() -> list[str]:
    wanted = [os.path.abspath(sys.prefix), os.path.abspath(sys.base_prefix)]
    wanted.append(os.path.realpath(sys.base_prefix))
    for step in _steps_to_interpreter():
        prefix = str(Path(step).parent.parent)
        wanted.append(prefix if os.path.samefile(prefix, sys.base_prefix) else step)
    found: list[str] = []
    for path in wanted:
        if _within(path, SYSTEM) or _within(path, found):
            continue
        for private in (Path.cwd(), Path.home(), Path.home() / ".local/share"):
            if private.resolve().is_relative_to(Path(path).resolve()):
                raise OutsealError(
                    f"venv=True would show the code all of {path}, which holds {private}; keep "
                    "the environment in a folder of its own, as 'python -m venv .venv' does",
                    "denied",
                )
        found.append(path)
    return found


def search_path_for_cell(path: str) -> str:
    """Returns a PATH on which `python3`, the program that runs a cell, is this process's Python."""
    folder = os.path.dirname(interpreter())
    python3 = os.path.join(folder, "python3")
    if not os.path.exists(python3) or not os.path.samefile(python3, interpreter()):
        raise ValueError(
            f"a cell runs python3, and {python3} is not this process's Python; for venv=True, "
            "work in an environment that 'python -m venv' made"
        )
    return path if path.split(":")[0] == folder else f"{folder}:{path}"


def search_path() -> str:
    return f"{os.path.dirname(interpreter())}:{USUAL_PATH}"
