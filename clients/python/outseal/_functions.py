"""Turns a self-contained function into a program, which reads its arguments from stdin."""

import ast
import builtins
import inspect
import json
import symtable
import typing
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType, NoneType, UnionType

PLAIN = (str, int, float, NoneType, list, tuple, dict)
LOOSE = (object, typing.Any, typing.Union, UnionType, Sequence, Mapping)

MAIN = """

def _outseal_main(function):
    import inspect, json, sys

    args, kwargs = json.load(sys.stdin)
    result = function(*args, **kwargs)
    if inspect.iscoroutine(result):
        import asyncio

        result = asyncio.run(result)
    if result is not None:
        try:
            print(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False))
        except (TypeError, ValueError):
            print(result)


_outseal_main({name})
"""


def _definition(function: FunctionType) -> ast.FunctionDef | ast.AsyncFunctionDef:
    try:
        source = inspect.getsource(function)
    except OSError as cause:
        raise TypeError(f"{function.__name__} has no source; define it in a file") from cause
    # Removing the indentation would change the function's strings.
    tree = ast.parse(f"if True:\n{source}" if source[0] in " \t" else source)
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef)
    return next(node for node in ast.walk(tree) if isinstance(node, kinds))


def _outside_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global())
    for child in table.get_children():
        yield from _outside_names(child)


def program_of(function: object) -> str:
    if not isinstance(function, FunctionType) or function.__code__.co_name == "<lambda>":
        raise TypeError(f"{function!r} is no plain function; write one with def")
    if hasattr(function, "__wrapped__"):
        raise TypeError(f"{function.__name__} has a decorator that cannot go with it; remove that")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__name__} yields; return its result, or print it")
    node = _definition(function)
    node.decorator_list, node.returns = [], None
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    source = ast.unparse(node)

    taken = {*function.__globals__, *function.__code__.co_freevars}
    used = set(_outside_names(symtable.symtable(source, "tool", "exec"))) - {node.name, "__name__"}
    if missing := sorted(name for name in used if name in taken or not hasattr(builtins, name)):
        raise TypeError(
            f"{node.name} uses {', '.join(missing)} from outside itself, and only its own source "
            "goes to the container; import or define that inside it, or make it an argument"
        )
    return source + "\n" + MAIN.format(name=node.name)


def _plain(kind: object) -> bool:
    """Returns False only for a type that is known to change on its way through JSON."""
    inner, origin = typing.get_args(kind), typing.get_origin(kind) or kind
    if origin is typing.Annotated:
        return _plain(inner[0])
    if origin in (dict, Mapping) and inner and inner[0] in (int, float, bool):
        return False
    if isinstance(origin, type) and origin not in LOOSE and not issubclass(origin, PLAIN):
        return False
    return all(map(_plain, inner))


def check_parameters(kinds: Mapping[str, object]) -> None:
    for name, kind in kinds.items():
        if not _plain(kind):
            raise TypeError(
                f"the parameter {name!r} cannot travel as JSON; use text, numbers, lists and "
                "dictionaries with text keys, and convert them inside the function"
            )


def stdin_for(args: Sequence[object], kwargs: Mapping[str, object]) -> str:
    try:
        return json.dumps([args, kwargs])
    except TypeError as cause:
        raise TypeError(f"a contained function takes only what JSON holds: {cause}") from cause
