"""Implements `!command`, and those of IPython's magics that are commonly typed.

Each magic gets the frame of the code that used it, the rest of its line, and for a cell magic the
rest of the cell.
"""

from __future__ import annotations

import os
import sys
import time

from . import execution, imports, lost

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any


class UsageError(Exception):
    """Says that a magic does not exist, or was given the wrong arguments."""


class Lines(list[str]):
    """Holds the output of `x = !command`, with the attributes that IPython gives it."""

    s = property(" ".join)
    n = property("\n".join)
    l = property(list)  # noqa: E741


def _standard(name: str) -> Any:
    with imports.StandardPath():
        return imports.load(name)


def _expanded(frame: FrameType, line: str) -> str:
    """Fills in `{expression}` and `$variable`. As in IPython, one failure leaves the line alone."""
    names = {**frame.f_globals, **frame.f_locals}

    def value(match: Any) -> str:
        text = str(match[0])
        if text in ("{{", "}}", "$$"):
            return text[0]
        if match[1]:
            is_quoted = line.count("'", match.end()) % 2
            return text if is_quoted else str(eval(match[1], names))
        expression, colon, style = text[1:-1].rpartition(":")
        if colon and "]" not in style:
            return format(eval(expression, names), style)
        return str(eval(text[1:-1], names))

    try:
        return str(_standard("re").sub(r"\{\{|\}\}|\$\$|\$([\w.]*\w)|\{[^{}]*\}", value, line))
    except Exception:
        return line


def _shell() -> str:
    return "/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh"


def _run(argv: list[str], **options: Any) -> Any:
    execution.flush_output()
    try:
        return _standard("subprocess").run(argv, **options)
    finally:
        imports.notice_new_files()


def _system(frame: FrameType, line: str) -> None:
    frame.f_globals["_exit_code"] = _run([_shell(), "-c", _expanded(frame, line)]).returncode


def _captured(frame: FrameType, line: str) -> Lines:
    subprocess = _standard("subprocess")
    argv = [_shell(), "-c", _expanded(frame, line)]
    done = _run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return Lines(done.stdout.decode(errors="replace").splitlines())


def _pip(frame: FrameType, line: str) -> None:
    # Without -I or -P, `-m` would let a file in the working folder shadow one of pip's imports.
    start = "import runpy, sys; del sys.path[0]; runpy.run_module('pip', {}, '__main__', True)"
    command = _standard("shlex").join([sys.executable, "-c", start])
    argv = [_shell(), "-c", f"{command} {_expanded(frame, line)}"]
    frame.f_globals["_exit_code"] = _run(argv).returncode


def _words(frame: FrameType, line: str) -> list[str]:
    return list(map(os.path.expanduser, _standard("shlex").split(_expanded(frame, line))))


def _cd(frame: FrameType, line: str) -> None:
    words = _words(frame, line)
    folder = " ".join(word for word in words if word != "-q") or os.path.expanduser("~")
    before = os.getcwd()
    os.chdir(os.environ.get("OLDPWD", before) if folder == "-" else folder)
    os.environ["OLDPWD"] = before
    if "-q" not in words:
        print(os.getcwd())


def _env(frame: FrameType, line: str) -> object:
    line = _expanded(frame, line)
    if not line:
        return dict(os.environ)
    name, separator, value = line.partition("=" if "=" in line else " ")
    if separator:
        os.environ[name.strip()] = value.strip()
        print(f"env: {name.strip()}={value.strip()}")
        return None
    if name not in os.environ:
        raise UsageError(f"the environment has no variable {name}")
    return os.environ[name]


def _duration(seconds: float) -> str:
    for unit, size in ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}" if seconds < 1000 else f"{seconds:.0f} s"
    return f"{seconds * 1e9:.3g} ns"


def _time(frame: FrameType, line: str, body: str | None = None) -> object:
    source = line if body is None else "\n" + execution.normalized(body)
    program = execution.Program("\n" * (frame.f_lineno - 1) + source, frame.f_code.co_filename)
    wall, cpu = time.perf_counter(), time.process_time()
    value = program.run(frame.f_globals, frame.f_locals)
    print(f"CPU times: total: {_duration(time.process_time() - cpu)}")
    print(f"Wall time: {_duration(time.perf_counter() - wall)}")
    return value


def _timeit(frame: FrameType, line: str, body: str | None = None) -> None:
    counts = {"n": 0, "r": 7}
    while option := _standard("re").match(r"-([nr]) *(\d+)\s*", line):
        counts[option[1]], line = int(option[2]), line[option.end() :]
    statement, setup = (line, "") if body is None else (execution.normalized(body), line)
    names = {**frame.f_globals, **frame.f_locals}
    timer = _standard("timeit").Timer(statement, setup or "pass", globals=names)
    loops = counts["n"] or timer.autorange()[0]
    times = [total / loops for total in timer.repeat(counts["r"] or 1, loops)]
    mean = sum(times) / len(times)
    deviation = (sum((each - mean) ** 2 for each in times) / len(times)) ** 0.5
    print(
        f"{_duration(mean)} ± {_duration(deviation)} per loop "
        f"(mean ± std. dev. of {len(times)} runs, {loops:,} loops each)"
    )


def _script(shell: str, frame: FrameType, line: str, body: str) -> None:
    status = _run([shell, *_words(frame, line)], input=body.encode()).returncode
    if status:
        raise _standard("subprocess").CalledProcessError(status, shell)


def _writefile(frame: FrameType, line: str, body: str) -> None:
    words = _words(frame, line)
    paths = [word for word in words if word not in ("-a", "--append")]
    if len(paths) != 1:
        raise UsageError("%%writefile takes one file name, and optionally -a")
    appends = paths != words
    verb = "Appending to" if appends else "Overwriting"
    print(verb if os.path.exists(paths[0]) else "Writing", paths[0])
    with open(paths[0], "a" if appends else "w", encoding="utf-8") as file:
        file.write(body if body.endswith("\n") else body + "\n")
    imports.notice_new_files()


def _reset(frame: FrameType, line: str) -> None:
    if set(line.split()) - {"-f", "-s", "-sf", "-fs"}:
        raise UsageError("%reset removes all variables, and takes only -f; use `del` for some")
    for name in list(frame.f_globals):
        if not (name.startswith("__") and name.endswith("__")):
            del frame.f_globals[name]
    lost.reasons.clear()


LINE_MAGICS: dict[str, Callable[[FrameType, str], object]] = {
    "cd": _cd,
    "env": _env,
    "ls": lambda frame, line: _system(frame, f"ls -F {line}"),
    "matplotlib": lambda frame, line: None,  # Figures are always shown inline.
    "pip": _pip,
    "pwd": lambda frame, line: os.getcwd(),
    "reset": _reset,
    "sx": _captured,
    "system": _system,
    "time": _time,
    "timeit": _timeit,
}
CELL_MAGICS: dict[str, Callable[[FrameType, str, str], object]] = {
    "bash": lambda frame, line, body: _script("bash", frame, line, body),
    "sh": lambda frame, line, body: _script("sh", frame, line, body),
    "time": _time,
    "timeit": _timeit,
    "writefile": _writefile,
}


def _unknown(magic: str) -> UsageError:
    known = [f"%{name}" for name in LINE_MAGICS] + [f"%%{name}" for name in CELL_MAGICS]
    if magic in known:
        return UsageError(f"{magic} must be on the first line of the cell")
    return UsageError(f"there is no magic {magic}; cells have !command, {', '.join(known)}")


def run_line(name: str, line: str) -> object:
    if name not in LINE_MAGICS:
        raise _unknown(f"%{name}")
    return LINE_MAGICS[name](sys._getframe(1), line)


def run_cell(name: str, line: str, body: str) -> object:
    if name not in CELL_MAGICS:
        raise _unknown(f"%%{name}")
    return CELL_MAGICS[name](sys._getframe(1), line, body)
