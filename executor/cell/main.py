"""Runs the cell that the command line names, and reports its result on descriptor 3."""

import ast
import os
import sys
import traceback


def send(header: str, payload: str = "") -> None:
    os.write(3, b"\0\1" + header.encode() + b"\n" + payload.encode().replace(b"\0", b"\0\0"))


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        source = file.read()
    namespace = {"__name__": "__main__"}
    try:
        tree = ast.parse(source, "<cell>")
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, "<cell>", "exec"), namespace)
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), "<cell>", "eval"), namespace)
            if value is not None:
                send("text", repr(value))
    except Exception as error:
        send("exception " + type(error).__name__, str(error))
        send("traceback", traceback.format_exc())
        traceback.print_exc()
        sys.exit(1)
