"""Runs the cell that the command line names: CODE_FILE [--in-session] [--stay].

With --stay, the cell starts in this process's folder instead of the saved one. The result goes to
descriptor 3.
"""

from __future__ import annotations

import gc
import io
import os
import sys

from . import result, secret_values


def _open_descriptors() -> int:
    try:
        return len(os.listdir("/proc/self/fd"))
    except OSError:
        return -1


def _flush_open_files() -> None:
    for value in gc.get_objects():
        if type(value) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            try:
                value.flush()
            except (OSError, ValueError):
                continue


def _run_alone(code: bytes, stays: bool) -> int:
    from .interpreter import Interpreter

    secret_values.learn()
    descriptors = _open_descriptors()
    interpreter = Interpreter(in_session=False)
    status = interpreter.run_cell(code, stays)
    # The saved objects live on, so their finalizers must not run. The others end here, and what
    # they have buffered is written.
    if descriptors < 0 or _open_descriptors() != descriptors:
        _flush_open_files()
        for name in interpreter.unsaved:
            interpreter.namespace.pop(name, None)
        gc.collect()
    return status


def main() -> None:
    path, *flags = sys.argv[1:]
    with open(path, "rb") as file:
        code = file.read()
    result.open_pipe()
    if "--in-session" in flags:
        from .session import run_in_kernel

        status = run_in_kernel(code, "--stay" in flags)
    else:
        try:
            status = _run_alone(code, "--stay" in flags)
        except KeyboardInterrupt:
            result.warn("the cell was interrupted while its variables were restored or saved")
            status = 130
    # An ordinary exit would wait for the cell's threads, which a notebook does not.
    os._exit(status)
