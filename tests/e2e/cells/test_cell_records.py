"""Tests that a cell's result is verified, kept, pruned, exported and reported as the logs are."""

import base64
import html
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from bundle_checks import judge_bundle, through
from cell_parts import EMPTY, run_cell, sends, sends_only
from forge import Bundle, rewrite
from harness import Box, open_box, sha256, wait_for
from hostile_markup import HOSTILE, PNG
from http_server import Server
from upkeep import assert_sound

NOISE = os.urandom(300)
DISPLAYS = sends(("output image/png", NOISE)) + "'private' + '-value'"


def result_of(statement: Any) -> Any:
    byproducts = statement["predicate"]["runDetails"]["byproducts"]
    return next(item for item in byproducts if item["name"] == "cell")["digest"]


@pytest.fixture
def other(base: Path, solo: Box) -> Iterator[Box]:
    """Yields a second store, which trusts the key of `solo`."""
    with open_box(base, "whoever") as box:
        (box.home / "their.pem").write_bytes(solo.out("key", "show"))
        box.call("key", "trust", "their.pem")
        yield box


def carry(solo: Box, other: Box, *flags: str) -> Bundle:
    """Exports the channel, checks the bundle with both verifiers, and imports it."""
    solo.call("export", "c", "b.tar", *flags)
    judge_bundle(solo, "b.tar")
    other.call("import", solo.home / "b.tar")
    return Bundle(solo.home / "b.tar")


def check_absent(box: Box, run_id: str, shows: str, says: str, *remote: str) -> None:
    run = box.json("show", run_id, *remote)
    assert run["cell"] == EMPTY and run["truncated"]["cell"]
    assert f"\ncell       {shows}" in box.text("show", run_id, *remote)
    box.refused("cat", run_id, "--output=0", *remote, code=2, says=says)


def check_omitted(box: Box, run_id: str, *remote: str) -> None:
    check_absent(box, run_id, "a bundle left out its result", "omitted from the bundle", *remote)


def test_a_cell_meets_requirements_and_outlasts_gc(solo: Box) -> None:
    cell = run_cell(solo, DISPLAYS)["cell"]
    assert "private-value" not in str(solo.statement())
    solo.call("gc")
    solo.call("verify", "c", "--require=success,no-network,fresh,complete")
    assert_sound(solo)
    assert solo.json("show", "c")["cell"] == cell and solo.out("cat", "c", "--output=0") == NOISE


@pytest.mark.parametrize("part", ["output", "document", "folder"])
@pytest.mark.parametrize("how", ["changed", "deleted"])
def test_tampering_with_the_result_is_found(solo: Box, part: str, how: str) -> None:
    run = run_cell(solo, DISPLAYS)
    folder = solo.out("cat", "sha256:" + result_of(solo.statement())["sha256"])
    document = folder.partition(b"result.json\0")[2][2:34]
    digest = {"output": sha256(NOISE)[7:], "document": document.hex(), "folder": sha256(folder)[7:]}
    change = "UPDATE chunks SET data = zeroblob(size)" if how == "changed" else "DELETE FROM chunks"
    solo.sql(f"{change} WHERE digest = ?", bytes.fromhex(digest[part]))
    solo.refused("verify", "c", code=1, says="the cell's result")
    assert run["id"] in solo.call("fsck", code=1).stdout.decode()
    assert b"Cannot be shown" in solo.call("report", "c", code=1).stdout
    read = ["cat", "c", "--output=0"] if part == "output" else ["show", "c"]
    assert solo.call(*read, code=1).stdout == b""


def test_a_signed_result_of_the_wrong_shape_is_not_shown(solo: Box) -> None:
    run = run_cell(solo, """open("result.json", "w").write('{"text": 1}')""")
    rewrite(solo, "c", lambda statement: result_of(statement).update(sha256=run["state"][7:]))
    solo.refused("show", "c", code=1, says="the cell's result: it is malformed")
    assert b"Cannot be shown" in solo.call("report", "c", code=None).stdout


def test_a_prune_erases_the_result(solo: Box, other: Box, serve: Callable[..., Server]) -> None:
    run_id = run_cell(solo, DISPLAYS)["id"]
    solo.sh("find ~ -mindepth 1 -delete")  # The saved variables have the last value too.
    solo.call("prune", "c", "--keep=1")
    assert not solo.stores("private-value") and solo.text("log", "c").endswith("  cell\n")
    for remote in [], through(solo, serve()):
        check_absent(solo, run_id, "its result was pruned", "was pruned", *remote)
    solo.refused("cat", sha256(NOISE), code=2, says="nothing in this store")
    assert '<h3>Result</h3><p class="note">Pruned.' in solo.text("report", "c")
    assert_sound(solo)

    carry(solo, other, "--with=logs")
    check_omitted(other, run_id)
    assert_sound(other)


def test_a_bundle_has_the_result_only_with_the_logs(solo: Box, other: Box) -> None:
    run = run_cell(solo, DISPLAYS)
    bundle = carry(solo, other)
    assert DISPLAYS.encode() in bundle.values() and NOISE not in bundle.values()
    assert not any(b"private-value" in member for member in bundle.values())
    check_omitted(other, run["id"])
    other.call("gc")
    assert '<h3>Result</h3><p class="note">Omitted' in other.text("report", run["id"])

    bundle = carry(solo, other, "--with=logs")
    other.call("gc")
    assert other.json("show", run["id"])["cell"] == run["cell"]
    assert other.out("cat", run["id"], "--output=0") == NOISE
    bundle["objects/" + sha256(NOISE)[7:]] = NOISE[::-1]
    (solo.home / "b.tar").write_bytes(bundle.tar())
    judge_bundle(solo, "b.tar", says="")


def test_a_bundle_that_has_only_the_results_folder_has_omitted_it(solo: Box, other: Box) -> None:
    run_id = run_cell(solo, DISPLAYS)["id"]
    folder = solo.out("cat", "sha256:" + result_of(solo.statement())["sha256"])
    solo.sh("cat >copy", "--stdin", feed=folder)
    assert folder in carry(solo, other).values()
    check_omitted(other, run_id)
    assert "logs" in other.json("show", run_id)["omitted"]


def test_a_late_seal_has_the_result(solo: Box, small_disk: Callable[[str], None]) -> None:
    fills = "import os; os.system('head -c 55M /dev/urandom >big')\n"
    failed = run_cell(solo, fills + DISPLAYS, code=125)
    assert failed["status"] == "failed" and not failed["advanced"]
    small_disk("200M")
    assert solo.json("seal", failed["id"])["cell"]["text"] == "'private-value'"
    assert solo.out("cat", "c", "--output=0") == NOISE
    solo.call("verify", "c")


def test_an_interrupted_cell_has_an_empty_result(solo: Box) -> None:
    source = sends(("text", "early")) + "print(flush=True); import time; time.sleep(60)"
    process = solo.start("run", "-c", "c", "--cell", source)
    assert process.stdout.readline(), process.stderr.read()
    process.kill()
    process.wait()
    wait_for(lambda: solo.json("log"))
    [entry] = solo.json("log")
    run = solo.json("show", entry["id"])
    assert (run["status"], run["cell"]) == ("interrupted", EMPTY)
    solo.call("verify", run["id"])


def test_a_replay_compares_the_result(solo: Box) -> None:
    run = run_cell(solo, DISPLAYS)
    same = solo.json("replay", "c")
    assert same["same"] and same["replay"]["cell"] == run["cell"]
    run_cell(solo, "import os; os.urandom(16)")
    assert b"the cell's result differs" in solo.call("replay", "c", code=1).stdout


def test_log_and_why_show_the_cell_and_not_its_runner(solo: Box) -> None:
    run_cell(solo, "name = 'f'\nopen(name, 'w').write('written')")
    assert solo.text("log", "c").endswith("  cell: name = 'f' ↵ open(name, 'w').write('written')\n")
    solo.host("printf written >f")
    said = solo.text("why", "f")
    assert "├─ cell | name = 'f'\n" in said and "python3" not in said

    run_id = run_cell(solo, DISPLAYS)["id"]
    (solo.home / "plot.png").write_bytes(NOISE)
    assert f"displayed by {run_id} on c" in solo.text("why", "plot.png")
    solo.host("printf changed >f")
    solo.refused("why", "f", code=1, says="no entry wrote f")


def test_the_report_shows_the_result_and_none_of_it_as_markup(solo: Box) -> None:
    drawing = '<svg onload="alert(1)"/>'
    outputs = [("image/png", PNG), ("image/svg+xml", drawing), ("image/png", HOSTILE)]
    outputs += [("text/html", HOSTILE), ("text/plain", "plain" + HOSTILE)]
    texts = [("text", "value"), (f"exception {HOSTILE}", "message"), (f"lost {HOSTILE}", "reason")]
    parts = [(f"output {mime}", data) for mime, data in outputs]
    parts += [(header, text + HOSTILE) for header, text in texts] + [(f"kept {HOSTILE}", "")]
    run_id = run_cell(solo, sends_only(*parts))["id"]
    page = solo.text("report", "c")
    assert "<script" not in page and "<svg onload" not in page and page.count("<img") == 2
    for mime, data in ("image/png", PNG), ("image/svg+xml", drawing.encode()):
        assert f'src="data:{mime};base64,{base64.b64encode(data).decode()}"' in page
    result = page.partition("<h3>Displayed</h3>")[2]
    shown = html.unescape(result)
    assert all(word + HOSTILE in shown for word in ("plain", "value", "message", "reason"))
    assert [n for n in range(5) if f"outseal cat {run_id} --output {n}<" in result] == [2, 3]
