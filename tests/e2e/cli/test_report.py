"""Tests what the HTML report says, and that nothing a run leaves can become markup."""

import base64
from html.parser import HTMLParser

from harness import MIB
from hostile_markup import HOSTILE, PNG, leave_hostile_things

OUR_TAGS = """a circle code dd details div dl dt figcaption figure footer h1 h2 h3 header html img
li line meta ol p path pre span strong style summary svg table td title tr"""


class Page(HTMLParser):
    def __init__(self, data):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(data.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag, attribute):
        return [found[attribute] for name, found in self.tags if name == tag and attribute in found]


def test_each_step_is_told(solo):
    solo.host("echo x >given")
    put = solo.json("put", "source", "given")
    failed = solo.sh("echo made >made; echo said; echo warned >&2; exit 3", code=3)
    last = solo.sh("rm made; cp /inbox/in copy", "-i", "in=@source:given", "-e", "MODE=fast")
    page = Page(solo.out("report", "c"))
    assert page.all("div", "id") == [entry["id"] for entry in (last, put, failed)]
    assert {link[1:] for link in page.all("a", "href")} == {put["id"], failed["id"]}
    assert page.all("circle", "class") == ["passed", "other", "failed"]
    assert {"parent", "input"} == set(page.all("line", "class"))
    for words in [
        "Verified. Every signature and link of 3 entries holds",
        "\u2713 success\u2717 all-success",
        "the store's own list of keys",
        "sh -ec 'rm made; cp /inbox/in copy'",
        "MODE=fast",
        f"/inbox/ingiven of {put['id']}",
        "addedcopy2 B",
        "deletedmade",
        "stdout\nsaid\nstderr\nwarned\n",
        "exit 3 after",
        "Grantsnone",
    ]:
        assert words in page.text
    solo.export_proof()
    assert "the keys that were given" in solo.text("report", "c", "--key", "key.pem")


def test_names_and_output_stay_text(solo):
    leave_hostile_things(solo)
    page = Page(solo.out("report", "c"))
    assert {tag for tag, _ in page.tags} <= set(OUR_TAGS.split())
    assert not any(name.startswith("on") for _, found in page.tags for name in found)
    assert all(link.startswith("#run_") for link in page.all("a", "href"))
    assert page.all("img", "src") == ["data:image/png;base64," + base64.b64encode(PNG).decode()]
    assert page.all("img", "alt") == [f"{HOSTILE}.png"]
    assert page.text.count(f"</pre>{HOSTILE}\n") == 2
    assert "bell\\x07\\xff\\xe2\\x80\\xaegnp.exe" in page.text


def test_damage_is_shown_where_it_is(solo):
    runs = [solo.sh(script) for script in ("true", "echo precious >f", "rm f", "true")]
    solo.sql("UPDATE chunks SET data = ? WHERE data = ?", b"specious\n", b"precious\n")
    page = Page(solo.call("report", "c", code=1).stdout)
    assert page.all("circle", "class") == ["passed", "passed", "broken", "passed"]
    assert f"Not verified. {runs[1]['id']}: /outbox/f" in page.text
    assert page.text.count("builds on a step that is broken") == 2
    assert page.text.count("Verified") == 1 and "\u2713 success" not in page.text

    solo.sql("DELETE FROM entries WHERE id = ?", runs[1]["id"])
    page = Page(solo.call("report", "c", code=1).stdout)
    assert page.all("circle", "class") == ["passed", "broken", "broken"]
    solo.refused("report", "absent", code=1, says="removed")


def test_a_page_stays_small_however_much_a_run_leaves(solo):
    (solo.home / "dot.png").write_bytes(PNG)
    script = """
    seq 5000 | xargs touch; head -c 9M /dev/zero | tr '\\0' '<'
    for n in $(seq 20); do cp /inbox/png small-$n.png; done
    cp /inbox/png big.png; truncate -s 2M big.png
    """
    solo.sh(script, "-i", "png=dot.png")
    data = solo.out("report", "c")
    page = Page(data)
    assert len(data) < MIB // 4 and len(page.all("img", "src")) == 8
    for words in "4921 more are not listed", "too many to show here: 13", "bytes cut":
        assert words in page.text
