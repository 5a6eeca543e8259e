"""Tests cells in the Python client, and how a notebook and a model are shown their results."""

import asyncio
import io
import re
import struct
import subprocess
import sys
import zlib
from html.parser import HTMLParser

import pytest
from PIL import Image

from cell_code import DISPLAYED
from harness import DEADLINE, REPO, sha256
from hostile_markup import PNG
from outseal import AsyncOutseal, CellOutput, CellRun, NotFound, Outseal, OutsealError
from outseal import _pictures as pictures
from outseal import _plain_html as plain_html
from outseal._steps import MAX_CHARS, report

pytestmark = pytest.mark.unsanitized

SHOW = f"{DISPLAYED}\ndisplay(Displayed(png={PNG!r}))\n"


@pytest.fixture(params=["private", "server"])
def place(request, here, serve):
    if request.param == "private":
        return {}
    allowed = {"grants": {"sessions": True}}
    here.set_policy(allowed | {"tokens": {"*": allowed}})
    server = serve()
    return {"url": server.url, "token": server.token}


@pytest.fixture
def client(place):
    with Outseal(**place) as client:
        yield client


@pytest.fixture
def work(here):
    with Outseal() as client:
        yield client.channel("c")


def test_variables_follow_the_channel(client):
    work = client.channel("c", env={"A": "6"})
    first = work.run_cell("import os\nn = int(os.environ['A'])\nlog = open('log', 'w')\n[n]")
    assert (first.ok, first.stdout, first.cell.text) == (True, "", "[6]")
    assert "n" in first.cell.kept and "file" in first.cell.lost["log"]
    assert (first.cell.exception, first.cell.outputs, first.cell.truncated) == (None, [], False)

    failed = work.run_cell("n *= int(input())\n{}['k']", stdin="7")
    error = failed.cell.exception
    assert (failed.exit_code, error.name, error.message) == (1, "KeyError", "'k'")
    assert "{}['k']" in error.traceback and "n" in failed.cell.restored
    assert work.fork("idea").run_cell("n").cell.text == "42"
    work.reset(first)
    assert work.start_cell("n").wait().cell.text == "6"
    assert client.show(first.id).cell == first.cell and client.show("c").script() == "n"
    assert work.run("true").cell is None and not isinstance(client.show("c"), CellRun)


def test_outputs_can_be_read_until_they_are_pruned(here, client):
    work = client.channel("c")
    run = work.run_cell(SHOW)
    (output,) = run.cell.outputs
    assert (output.mime, output.digest, output.size) == ("image/png", sha256(PNG), len(PNG))
    assert output.read() == PNG
    work.run("true")
    here.call("prune", "c", "--keep=1")
    gone = client.show(run.id).cell
    assert (gone.outputs, gone.truncated) == ([], True)
    with pytest.raises(NotFound, match="pruned"):
        output.read()


def test_a_picture_in_several_forms_is_shown_once(work):
    run = work.run_cell(f"{DISPLAYED}\nDisplayed(png={PNG!r}, jpeg=b'same', svg='<svg/>')")
    assert [output.mime for output in run.cell.outputs] == ["image/png"]


def test_a_session_keeps_what_cannot_be_saved(client):
    with client.channel("c").session() as session:
        session.run_cell("n = 7; numbers = (k for k in range(9)); next(numbers)")
        run = session.run_cell("next(numbers), open('f').read()", files={"f": "given"})
        assert (run.session, run.cell.text) == (session.id, "(1, 'given')")
        job = session.start_cell("input()", stream_stdin=True)
        job.write("typed\n")
        assert job.wait().cell.text == "'typed'"
    assert client.channel("c").run_cell("n").cell.text == "7"


def test_the_asyncio_client(place):
    async def main():
        async with AsyncOutseal(**place) as box:
            work = box.channel("c")
            run = await work.run_cell(SHOW + "n = 6")
            assert await run.cell.outputs[0].read() == PNG and "<img" in run._repr_html_()
            assert (await (await work.start_cell("n")).wait()).cell.text == "6"
            async with work.session() as session:
                assert (await session.run_cell("n * 7")).cell.text == "42"
                assert (await (await session.start_cell("-n")).wait()).cell.text == "-6"
            assert await (await box.show(run.id)).cell.outputs[0].read() == PNG

    asyncio.run(main())


def test_code_that_json_cannot_carry(work):
    assert work.run_cell("\ufeff'é\ud83d'").cell.text == "'é?'"
    with pytest.raises(OutsealError, match="NUL character"):
        work.run_cell("'\0'")
    with pytest.raises(OutsealError, match="keeps its variables in home"):
        work.run_cell("1", home=False)


def test_a_cell_uses_this_virtual_environment(here):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    program = """
import outseal
work = outseal.Outseal(venv=True, env={"PATH": "/usr/bin"}).channel("c")
print(work.run_cell("import sys; sys.prefix").cell.text)
with work.session() as session:
    print(session.run_cell("sys.prefix").cell.text)
"""
    program = f"import sys; sys.path.append({str(REPO / 'clients/python')!r}){program}"
    printed = subprocess.check_output(["env/bin/python", "-Bc", program], timeout=DEADLINE)
    assert printed.decode() == f"{str(here.home / 'env')!r}\n" * 2


def test_the_summary_has_the_traceback_once(work):
    redirect = "import os; os.dup2(os.open('/dev/null', os.O_WRONLY), 2)\n"
    for code in "{}['k']", redirect + "{}['k']":
        text = report(work.run_cell(code)).text
        assert text.count("Traceback") == text.count("KeyError: 'k'") == 1


def test_the_summary_is_bounded_and_has_each_part(work):
    run = work.run_cell(f"""{DISPLAYED}
import sys
for n in range(150):
    display(Displayed(html=str(n)))
    globals()[f"file{{n}}"] = open("/dev/null")
    globals()[f"\\x1b]0;{{n}}" + "n" * 200] = n
print("o" * 10**5, "OUT"); print("e" * 10**5, "ERR", file=sys.stderr)
type("Long", (), {{"__repr__": lambda self: "\\x1b]0;" + "v" * 10**5 + " VALUE"}})()
""")
    text = report(run).text
    assert len(text) < MAX_CHARS + 4000 and "\x1b" not in text
    assert re.findall(" (OUT|ERR|VALUE)\n", text) == ["OUT", "ERR", "VALUE"]
    assert "displayed text/html of 1 bytes" in text and "and 90 more" in text
    assert "could not keep file0 (" in text and "result was left out" in text
    killed = work.run_cell("import os; n = 1; os.kill(os.getpid(), 9)")
    assert "its variables were not saved" in report(killed).text


def test_a_model_reads_a_table_that_has_no_plain_form(work):
    run = work.run_cell("""
class Table:
    def __init__(self, city): self.city = city
    def _repr_html_(self): return f"<table><tr><td>{self.city}<td>20</table>"
class Plain(Table):
    def __repr__(self): return f"{self.city} 20"
display(Plain("Lima"))
Table("Oslo")
""")
    text = report(run).text
    assert "| Oslo | 20\n[outseal run_" in text and text.count("Lima") == 1


def test_ipython_shows_a_table_and_a_plot(work):
    from IPython.core.formatters import DisplayFormatter

    run = work.run_cell("""
import matplotlib.pyplot as plt, pandas as pd
frame = pd.DataFrame({"city": ["<Oslo>", "Lima"], "sales": [20.5, -22]})
plt.plot(frame.sales)
frame
""")
    forms = DisplayFormatter().format(run)[0]
    page = forms["text/html"]
    assert re.search("<td>&lt;Oslo&gt;</td>\\s*<td>20.5</td>", page) and page.count("Lima") == 1
    assert page.count('<img src="data:image/png;base64,iVBORw0KGgo') == 1
    assert "<Oslo>" in forms["text/plain"] and "image/png of" in forms["text/plain"]


def test_a_notebook_gets_no_script_from_any_kind_of_output(work):
    script = "<script>alert(1)</script>"
    kinds = ("html", "svg", "markdown", "latex")
    shown = "".join(f"display(Displayed({kind}={script!r}))\n" for kind in kinds)
    page = work.run_cell(f"{DISPLAYED}\n{shown}{script!r}")._repr_html_()
    assert set(re.findall(r"<(\w+)", page)) == {"pre", "img"}
    assert "is not shown; cell.outputs[0].read() returns it" in page


class Tags(HTMLParser):
    """Lists the attributes in some HTML, and checks that its tags are balanced."""

    def __init__(self, markup):
        super().__init__()
        self.names, self.attributes, self.open = set(), set(), []
        self.feed(markup)
        assert self.open == []

    def handle_starttag(self, tag, attrs):
        self.names.add(tag)
        self.attributes.update(attrs if self.open else [])
        self.open += [tag] * (tag != "br")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag


@pytest.mark.parametrize(
    "hostile",
    [
        "<img src=x onerror=alert(1)><a href='javascript:alert(1)'>link</a>",
        "<p style='position:fixed' class=jp-Cell id=x onclick=alert(1) data-command=x>",
        "<style>* {background: url(x)}</style><link rel=stylesheet href=x><base href=x>",
        "<iframe srcdoc='<script>alert(1)</script>'></iframe><form><button>OK</button></form>",
        "</div></div></table><meta http-equiv=refresh content=0>",
        "<noscript><p title='</noscript><img src=x onerror=alert(1)>'>",
        "<math><mtext><table><mglyph><style><!--</style><img title='--><img src=x>'>",
        "<td colspan='2\" onclick=\"alert(1)' rowspan=99999>&lt;script&gt;<scr<script>ipt>",
        "<b>" * 10_000,
        "<!--" * 100_000,
        "<![bad[ ]]>",
        "&#" + "9" * 5000 + ";",
    ],
    ids=lambda markup: markup[:16],
)
def test_hostile_html_is_rebuilt_as_plain_tags(hostile):
    page, _ = plain_html.rebuild(f"text{hostile}")
    tags = Tags(page)
    assert tags.names <= {"div", "br", "p", "b", "table", "td"} and not tags.attributes
    assert page.count("<div") == bool(page) and page.count("<b>") <= plain_html.MAX_DEPTH
    assert "url(" not in page and "<!" not in page


def test_a_table_keeps_its_shape():
    page, text = plain_html.rebuild("<TABLE border=1><tr><th colspan=2>a<tr><td>1<td>2 &amp 3")
    rows = '<tr><th colspan="2">a</th></tr><tr><td>1</td><td>2 &amp; 3\n</td></tr>'
    assert f"<table>{rows}</table>" in page and text == "| a\n| 1 | 2 & 3"
    assert "mathjax_ignore" in page


def encoded(kind, size=(3, 2), **options):
    content = io.BytesIO()
    Image.new("L", size).save(content, kind, **options)
    return content.getvalue()


def with_width(png, width):
    header = png[12:16] + struct.pack(">I", width) + png[20:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def test_only_whole_pictures_of_a_fitting_size_go_to_a_model():
    jpeg = encoded("JPEG")
    good = [PNG, with_width(PNG, 8000), jpeg, encoded("JPEG", progressive=True)]
    bad = [b"", b"<svg/>", PNG[:8], PNG[:-12], PNG[:45] + b"?" + PNG[46:], jpeg[:-2]]
    bad += [with_width(PNG, 0), with_width(PNG, 8001), encoded("JPEG", (1, 8001))]
    bad += [b"\xff\xd8\xff\xe0\0\0\xff\xd9", jpeg + bytes(pictures.MAX_BYTES) + jpeg[-2:]]
    outputs = [CellOutput("image/png", "", len(it), lambda it=it: it) for it in bad + good]
    chosen, left_out = pictures.choose(outputs, 99)
    assert [picture.data for picture in chosen] == good and left_out == len(bad)
    assert [picture.mime for picture in chosen[1:3]] == ["image/png", "image/jpeg"]
