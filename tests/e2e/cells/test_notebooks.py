"""Tests that cells in fresh containers show what the same cells show in one IPython kernel."""

import os
from pathlib import Path

import pytest

from harness import LONG, Box, long_only, open_box
from notebooks import in_containers, in_ipython, need_modules, notebook
from random_cells import random_notebook

SEEDS = [int(seed) for seed in os.environ.get("OUTSEAL_SEEDS", "").split()]


@pytest.mark.parametrize("name", ["language", "magics", "arrays", "analysis", "model"])
def test_a_notebook_shows_the_same(solo: Box, name: str) -> None:
    need_modules("numpy", "pandas", "sklearn", "matplotlib")
    cells = notebook(name)
    expected = in_ipython(cells)
    assert expected[-1].exception is None
    assert in_containers(solo, cells) == expected


def test_random_notebooks_show_the_same(solo: Box) -> None:
    notebooks = {seed: random_notebook(seed, 6) for seed in SEEDS or range(20 if LONG else 2)}
    expected = iter(in_ipython([cell for cells in notebooks.values() for cell in cells]))
    for seed, cells in notebooks.items():
        assert in_containers(solo, cells, channel=f"c{seed}") == [next(expected) for _ in cells]


@pytest.mark.parametrize("name", ["random", *map(long_only, ["language", "analysis", "model"])])
def test_a_notebook_goes_on_after_a_fork_a_reset_and_an_import(
    solo: Box, base: Path, name: str
) -> None:
    cells = random_notebook(100, 4) if name == "random" else notebook(name)
    half = len(cells) // 2
    expected = in_ipython(cells)[half:]
    in_containers(solo, cells[:half])
    middle = solo.json("show", "c")["id"]
    solo.call("fork", "c", "forked")
    solo.call("export", "c", "bundle.tar", "--with=home")
    (solo.home / "key.pem").write_bytes(solo.out("key", "show"))

    assert in_containers(solo, cells[half:]) == expected
    assert in_containers(solo, cells[half:], channel="forked") == expected
    solo.call("reset", "c", middle)
    assert in_containers(solo, cells[half:]) == expected
    with open_box(base, "whoever") as other:
        other.call("key", "trust", solo.home / "key.pem")
        other.call("import", solo.home / "bundle.tar")
        other.call("fork", middle, "c")
        assert in_containers(other, cells[half:]) == expected
