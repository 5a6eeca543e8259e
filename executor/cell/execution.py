"""Compiles and runs the code of cells, and remembers their source for tracebacks."""

from __future__ import annotations
import __future__

import _ast
import sys

from . import imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any

CO_COROUTINE = 0x80

# This maps a file name such as "<cell 3>" to the source of that cell.
sources: dict[str, str] = {}
# These are the compiler's flags for the `from __future__` imports so far.
future_flags = 0
_event_loop: Any = None


def remember_source(filename: str, source: str) -> None:
    def add(linecache: Any) -> None:
        lines = [line + "\n" for line in source.split("\n")]
        linecache.cache[filename] = (len(source), None, lines, filename)

    sources[filename] = source
    imports.after_import("linecache", add)


def normalized(source: str) -> str:
    """Removes a byte order mark, carriage returns, and the indentation of the cell as a whole."""
    lines = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    first = next((line for line in lines if line.strip()), "")
    indent = first[: len(first) - len(first.lstrip(" \t"))]
    return "\n".join(line.removeprefix(indent) for line in lines)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            yield from nested_code(constant)


class Program:
    """Holds the compiled statements of a cell, and its last expression apart from them."""

    def __init__(self, source: str, filename: str) -> None:
        self.filename = filename
        try:
            self.tree = self._compile(source, "exec", _ast.PyCF_ONLY_AST)
        except SyntaxError:
            self.tree = None
        if self.tree is None:
            # No magic is valid Python, so most cells need not be searched for them.
            with imports.StandardPath():
                from .magic_syntax import translated
            source = translated(source)
            self.tree = self._compile(source, "exec", _ast.PyCF_ONLY_AST)

        body = self.tree.body
        last = body[-1] if body and isinstance(body[-1], _ast.Expr) else None
        if last:
            line = source.split("\n")[(last.end_lineno or 1) - 1].encode()
            if line[last.end_col_offset :].lstrip().startswith(b";"):
                last = None
        self.statements = self._compile(_ast.Module(body[:-1] if last else body, []), "exec")
        global future_flags
        future_flags |= self.statements.co_flags & __future__.annotations.compiler_flag
        self.expression = self._compile(_ast.Expression(last.value), "eval") if last else None

    def _compile(self, source: Any, mode: str, flags: int = 0) -> Any:
        flags |= future_flags | _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return compile(source, self.filename, mode, flags, dont_inherit=True)

    def names(self) -> set[str]:
        """Returns the names of the globals, attributes and modules that the code mentions."""
        parts = filter(None, [self.statements, self.expression])
        return {name for part in parts for code in nested_code(part) for name in code.co_names}

    def _nodes(self) -> Iterator[Any]:
        pending = [self.tree]
        while pending:
            node = pending.pop()
            if isinstance(node, _ast.AST):
                yield node
                pending.extend(vars(node).values())
            elif isinstance(node, list):
                pending.extend(node)

    def names_only_read(self) -> set[str]:
        """Returns the variables that the code reads and never assigns."""
        read: set[str] = set()
        assigned: set[str] = set()
        for node in self._nodes():
            if isinstance(node, _ast.Name):
                (assigned if isinstance(node.ctx, _ast.Store) else read).add(node.id)
        return read - assigned

    def assigned_attributes(self) -> Iterator[list[str]]:
        """Yields ["a", "b", "c"] for each assignment to a name such as `a.b.c`."""
        for node in self._nodes():
            if isinstance(node, _ast.Attribute) and isinstance(node.ctx, _ast.Store):
                names: list[str] = []
                while isinstance(node, _ast.Attribute):
                    names.insert(0, node.attr)
                    node = node.value
                if isinstance(node, _ast.Name):
                    yield [node.id, *names]

    def has_assignment(self) -> bool:
        """Returns whether one of the outermost statements is an assignment or a definition."""
        kinds = _ast.Assign, _ast.AugAssign, _ast.FunctionDef, _ast.ClassDef
        return any(isinstance(statement, kinds) for statement in self.tree.body)

    def run(self, global_names: dict[str, Any], local_names: Any = None) -> Any:
        """Returns the value of the last expression, or None if there is none to show."""
        _evaluate(self.statements, global_names, local_names)
        return _evaluate(self.expression, global_names, local_names) if self.expression else None


def _evaluate(code: CodeType, global_names: dict[str, Any], local_names: Any) -> Any:
    global _event_loop
    value = eval(code, global_names, local_names)
    if not code.co_flags & CO_COROUTINE:
        return value
    with imports.StandardPath():
        import asyncio
    if _event_loop is None or _event_loop.is_closed():
        _event_loop = asyncio.new_event_loop()
    asyncio.set_event_loop(_event_loop)
    return _event_loop.run_until_complete(value)


def flush_output() -> None:
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except Exception:
            continue  # The cell has closed or replaced the stream.
    if "ctypes" in sys.modules:  # Extensions and ctypes write through the C library's buffers.
        try:
            sys.modules["ctypes"].CDLL(None).fflush(None)
        except Exception:
            return
