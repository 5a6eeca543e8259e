"""Runs cells in one namespace: restores the variables, runs the code, saves, and reports."""

from __future__ import annotations

import builtins
import io
import os
import sys

from . import display, execution, imports, lost, module_globals, result
from .variables import Variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _unbuffer_output() -> None:
    """Makes every print reach the pipe at once, so that a cell that is killed loses none."""
    for number, name in (1, "stdout"), (2, "stderr"):
        raw = io.FileIO(number, "w", closefd=False)
        raw.name = f"<{name}>"
        stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
        stream.mode = "w"  # type: ignore[misc]
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _prefer_fork(context: Any) -> None:
    """Only a forked worker has a cell's functions, and Python 3.14 does not fork by default."""
    context._default_context._default_context = context._concrete_contexts["fork"]


def _exit_code(request: SystemExit) -> int:
    code = request.code
    if code is None or isinstance(code, int) and code % 256 == 0:
        return 0
    result.send_text("exception", "SystemExit", str(code))
    result.send_text("traceback", "", f"SystemExit: {code}\n")
    if isinstance(code, int):
        return code % 256
    result.write_stderr(f"{code}\n")
    return 1


def _show_open_figures() -> None:
    if "matplotlib.pyplot" in sys.modules:
        from . import figures

        figures.show()


class Interpreter:
    def __init__(self, in_session: bool) -> None:
        self.in_session = in_session
        self.has_restored = False
        self.unsaved: dict[str, str] = {}
        self.pid = os.getpid()
        _unbuffer_output()
        imports.add_working_folder()
        sys.meta_path.insert(0, imports.Finder())
        sys.argv = [""]
        imports.after_import("multiprocessing.context", _prefer_fork)
        display.connect_libraries()
        vars(builtins)["display"] = display.display
        self.launcher = sys.modules["__main__"]  # The runner's importer needs it to stay alive.
        sys.modules["__main__"] = imports.Module("__main__")
        self.namespace = vars(sys.modules["__main__"])
        self.variables = Variables(self.namespace)

    def _execute(self, code: bytes) -> None:
        variables = self.variables
        variables.cell_count += 1
        filename = f"<cell {variables.cell_count}>"
        source = execution.normalized(code.decode())
        execution.remember_source(filename, source)
        program = None
        try:
            program = execution.Program(source, filename)
        finally:
            # A summary costs about as much as saving, so a cell that assigns is not given one.
            if not (program and program.has_assignment()):
                variables.summarize_before_cell()
        read = program.names_only_read() if lost.reasons else set()
        lost.watch_for(read, self.namespace)
        try:
            value = program.run(self.namespace)
        finally:
            for names in program.assigned_attributes():
                module_globals.note_assignment(self.namespace, names)
            dotted = [name for name in program.names() if "." in name]
            variables.submodules.update(name for name in dotted if name in sys.modules)
        if value is not None and os.getpid() == self.pid:
            variables.set_last_value(value)
            display.show_last_value(value)

    def _attempt(self, step: Any, *arguments: object) -> int:
        """Takes a step that runs the user's code, and returns the exit code for it."""
        try:
            step(*arguments)
            return 0
        except SystemExit as request:
            return _exit_code(request)
        except BaseException as error:
            execution.flush_output()
            lost.explain(error)
            with imports.StandardPath():
                from . import tracebacks

                tracebacks.report(error)
            return 1

    def run_cell(self, code: bytes, stays: bool) -> int:
        """Runs a cell, writes its result, and returns its exit code."""
        variables = self.variables
        newly_lost = [] if self.has_restored else variables.restore(stays)
        self.has_restored = True
        for name in variables.names():
            result.send("restored", name)
        imports.notice_new_files()

        status = self._attempt(self._execute, code)
        if os.getpid() != self.pid:  # The cell has forked, and this is the child.
            execution.flush_output()
            os._exit(status)
        if status == 0:
            status = self._attempt(_show_open_figures)
        else:
            try:
                _show_open_figures()
            except Exception:
                result.warn("a figure could not be drawn")
        execution.flush_output()

        self.unsaved = variables.save(reports=not self.in_session)
        for name in variables.names():
            if name not in self.unsaved:
                result.send("kept", name)
        losses = {name: lost.reasons[name] for name in newly_lost if name in lost.reasons}
        if not self.in_session:
            losses.update(self.unsaved)
        for name in sorted(filter(variables.is_listed, losses)):
            result.send_text("lost", name, losses[name])
        return status
