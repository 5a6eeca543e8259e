"""Tests what a cell shows: its tracebacks, its rich outputs, and the effects of its magics."""

import zipfile

from harness import Box
from notebooks import cell, need_modules


def outputs(box: Box, result: dict) -> list[tuple[str, bytes]]:
    return [(output["mime"], box.out("cat", output["digest"])) for output in result["outputs"]]


def test_a_traceback_has_the_lines_of_cells_and_no_others(solo: Box) -> None:
    cell(solo, "def fail():\n    return {}['key']")
    source = """
!true
async def later():
    try:
        %time fail()
    except KeyError as error:
        raise ValueError("outer") from error
await later()
"""
    result = cell(solo, source, code=1)
    text = result["exception"]["traceback"]
    assert text == result["stderr"] and result["exception"]["message"] == "outer"
    assert "line 2, in fail\n    return {}['key']\n" in text
    assert "line 8, in <module>\n    await later()\n" in text and "    %time fail()\n" in text
    files = {line.split('"')[1] for line in text.splitlines() if line.startswith("  File")}
    assert files == {"<cell 1>", "<cell 2>"}
    for line in "x = (1 +* 2)", "return 5":
        error = cell(solo, f"ran = True\n{line}", code=1)
        assert error["exception"]["name"] == "SyntaxError" and "ran" not in error["kept"]
        assert f'>", line 2\n    {line}\n' in error["stderr"] and "outseal" not in error["stderr"]


def test_each_rich_form_is_an_output(solo: Box) -> None:
    source = r"""
class Table:
    def __repr__(self): return "a table"
    def _repr_html_(self): return "<b>é</b>"
    def _repr_json_(self): return {"n": 1}, {}
    def _repr_latex_(self): raise KeyError("broken")
class Picture:
    def _repr_mimebundle_(self, include, exclude): return {"image/png": "AAEC", "x/y": "?"}
display(Table(), Picture(), Table)
Table()
"""
    result = cell(solo, source)
    table = [("text/html", "<b>é</b>".encode()), ("application/json", b'{"n": 1}')]
    assert outputs(solo, result) == [*table, ("image/png", b"\0\1\2"), *table]
    assert (result["stdout"], result["text"]) == ("a table\n<class '__main__.Table'>\n", "a table")
    assert "Table._repr_latex_ failed" in result["stderr"]


def test_ipythons_display_is_ours(solo: Box) -> None:
    need_modules("IPython")
    cell(solo, "from IPython.display import display, HTML, Image")
    result = cell(solo, r"display(HTML('<hr>')); Image(b'\x89PNG\r\n\x1a\n')")
    assert outputs(solo, result) == [("text/html", b"<hr>"), ("image/png", b"\x89PNG\r\n\x1a\n")]


def test_each_figure_is_shown_once(solo: Box) -> None:
    need_modules("matplotlib")
    source = """
import matplotlib.pyplot as plt
def draw(width):
    figure = plt.figure(figsize=(width, 1))
    figure.text(0, 0, "x" * 5 * width)
    return figure
draw(1); plt.show(); plt.show()
display(draw(2))
plt.close(draw(9))
plt.figure()
draw(4)
draw(3)
"""
    widths = [picture[16:20] for _, picture in outputs(solo, cell(solo, source))]
    assert len(widths) == 4 and widths == sorted(set(widths))


def test_a_cell_imports_nothing_slow_for_functions_and_classes(solo: Box) -> None:
    cell(solo, "import sys\nclass A:\n    def f(self): return lambda: self\nf = A().f()")
    slow = {"re", "typing", "enum", "pickle", "ast", "hashlib", "outseal_cell.cloudpickle"}
    at_start = solo.py("import sys; print(*sys.modules)")["stdout"].split()
    loaded = cell(solo, "print(*sys.modules)")["stdout"].split()
    assert not slow & set(loaded) - set(at_start)


def test_the_remaining_magics(solo: Box) -> None:
    assert cell(solo, "\ufeffx = '''a\r\nb'''\r\n!echo $((1 + 1))\r\nx")["text"] == r"'a\nb'"
    timed = cell(solo, "%%time\ny = 1\n!echo said\ny + 1")
    assert timed["stdout"].startswith("said\nCPU times") and timed["text"] == "2"
    assert "of 2 runs, 3 loops each" in cell(solo, "%timeit -n 3 -r2 y + 1")["stdout"]
    script = cell(solo, "%%bash\necho ${BASH_VERSION:+bash}\nexit 4", code=1)
    assert (script["stdout"], script["exception"]["name"]) == ("bash\n", "CalledProcessError")
    for source in "%load_ext x", "%%sql\nselect 1":
        error = cell(solo, source, code=1)["exception"]
        assert error["name"] == "UsageError" and source.split()[0] in error["message"]


def test_a_package_from_pip_can_be_imported_in_the_same_cell(solo: Box) -> None:
    need_modules("pip")
    name = "tiny-1-py3-none-any.whl"
    with zipfile.ZipFile(solo.home / name, "w") as wheel:
        wheel.writestr("tiny.py", "VALUE = 7")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    source = f"%pip install -q --no-index /inbox/{name}\nimport tiny\ntiny.VALUE"
    assert cell(solo, source, "-i", f"{name}={name}")["text"] == "7"
