"""Defines the workload `cell`, which measures what running code as a cell adds to a step."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial

from bench.context import QUICK, Context, Store
from bench.report import Figure, Row
from bench.timing import Contender, check, output, take_turns, timed

WARM_UPS = 2
CODE = """
class Account:
    def __init__(self, balance): self.balance = balance
def total(accounts): return sum(account.balance for account in accounts)
accounts = [Account(n) for n in range(10)]
print(total(accounts))
"""
# A row has nine floats, a unique string and a repeated one, which is about 100 bytes when saved.
FRAME = """
import numpy, pandas
rng = numpy.random.default_rng(0)
frame = pandas.DataFrame(rng.random(({rows}, 9)))
frame["id"] = [f"{{n:x}}" for n in rng.integers(2**62, size=len(frame))]
frame["group"] = rng.choice(frame["id"].to_numpy()[:1000], len(frame))
"""


def _overhead(context: Context) -> Row:
    store = context.new_store()
    as_cell = store.command("run", "-q", "-c", "cell", "--cell", CODE)
    as_script = store.command("run", "-q", "-c", "script", "python3", "-c", CODE)
    contenders = [
        Contender("as a cell", partial(timed, *as_cell)),
        Contender("as a script", partial(timed, *as_script)),
    ]
    context.settle()
    cell, script = take_turns(contenders, context.scale.python_steps, False, WARM_UPS)
    check("accounts" in store.ask("show", "cell")["cell"]["restored"], "nothing was restored")
    added = Figure("outseal", [a - b for a, b in zip(cell.samples, script.samples, strict=True)])
    title = "what a cell with functions and classes adds to a step"
    return Row(title, "seconds", [added, cell, script], 0.030, absolute=True)


def _size(store: Store) -> int:
    return sum(path.stat().st_size for path in store.path.glob("store.db*"))


def _untouched_frame(context: Context) -> Row:
    rows = 10_000 if context.scale is QUICK else 1_000_000
    title = f"what a cell adds to the store beside a DataFrame of {rows / 10_000:.0f} MB"
    if subprocess.run(["/usr/bin/python3", "-c", "import pandas"], capture_output=True).returncode:
        return Row(title, "bytes", [Figure("outseal", [], "there is no python3-pandas")], 2**20)
    store = context.new_store()
    output(*store.command("run", "-c", "c", "--cell", FRAME.format(rows=rows)))
    added: list[float] = []
    for number in range(3):
        before = _size(store)
        code = f"note{number} = [len(frame)]\nframe.head()"
        run = json.loads(output(*store.command("run", "--json", "-c", "c", "--cell", code)))
        check("frame" in run["cell"]["kept"], "the DataFrame was lost")
        added.append(_size(store) - before)
    return Row(title, "bytes", [Figure("outseal", [max(added)])], 2**20)


def cell(context: Context) -> Iterator[Row]:
    yield _overhead(context)
    yield _untouched_frame(context)
