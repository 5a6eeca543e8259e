"""Tests the cell runner on the oldest Python that it supports, and on a recent one."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness import CLIENTS, need
from notebooks import notebook, with_bare_runner
from random_cells import REPORT, random_notebook

# This program runs the cells that are its arguments in one process.
IN_ONE_PROCESS = """
import sys
names = {"__name__": "__main__"}
for cell in sys.argv[1:]:
    try:
        exec(compile(cell, "cell", "exec"), names)
    except Exception:
        pass
"""


@pytest.fixture(params=["3.9", "3.15"])
def python(request: pytest.FixtureRequest) -> Path:
    program = CLIENTS / f"python-{request.param}/bin/python"
    need(program.exists(), f"Python {request.param}, which scripts/test --all installs")
    return program


def test_cells_print_what_one_process_prints(python: Path, tmp_path: Path) -> None:
    cells = [cell.replace(", _)", ")") for cell in notebook("language")[:7]]
    cells += [cell.replace(REPORT, f"print({REPORT})") for cell in random_notebook(1, 3)]
    expected = subprocess.check_output([python, "-c", IN_ONE_PROCESS, *cells], text=True)
    results = [with_bare_runner(python, tmp_path, cell) for cell in cells]
    assert not any(result["lost"] for result in results)
    assert "".join(result["stdout"] for result in results) == expected


def test_another_python_gets_the_data_and_none_of_the_code(python: Path, tmp_path: Path) -> None:
    source = "import json\ndata = {'a': [1]}\nclass A: pass\nmixed = [A(), data]\ndef f(): pass"
    with_bare_runner(sys.executable, tmp_path, source)
    result = with_bare_runner(python, tmp_path, "!echo magic\njson.dumps(data)")
    assert (result["stdout"], result["text"]) == ("magic\n", repr('{"a": [1]}'))
    assert result["lost"].keys() == {"A", "mixed", "f"}
    assert "needs code from Python 3." in result["lost"]["f"]


def test_damaged_bytecode_is_compiled_again(python: Path, tmp_path: Path) -> None:
    with_bare_runner(python, tmp_path, "n = 1")
    [cache] = (tmp_path / ".cache/outseal").iterdir()
    cache.write_bytes(cache.read_bytes().replace(b"run_cell", b"ran_cell", 1))
    assert with_bare_runner(python, tmp_path, "n")["text"] == "1"
    assert b"ran_cell" not in cache.read_bytes()
