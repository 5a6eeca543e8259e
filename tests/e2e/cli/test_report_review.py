"""Tests what the HTML report gives a reviewer: code, diffs, labels, merges and other attempts."""

import html
import re

import pytest

from harness import MIB
from hostile_markup import HOSTILE

THEIRS = ["--store", "theirs"]


def words(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def cards(markup):
    """Maps the id of each card to its markup, in the order of the page."""
    rows = re.findall(r"<li>.*?</details>", markup, re.S)
    return {re.search(r'class="card" id="([^"]+)"', row)[1]: row for row in rows}


def attempts(markup):
    return cards(markup.partition('<h2 id="attempts">')[2])


def lines(markup, kind):
    return words("".join(re.findall(rf'<span class="{kind}">(.*?)</span>', markup, re.S)))


def only_named(markup):
    listed = re.search(r'<dl class="not-shown">(.*?)</dl>', markup, re.S)[1]
    rows = [row.split("<dd", 1) for row in listed.split("<dt>")[1:]]
    return {words(why): re.findall(r"<span[^>]*>(.*?)</span>", names) for why, names in rows}


def test_the_code_is_shown_however_it_was_sent(solo, server):
    solo.host("echo ': in a file' >s.sh; echo ': only data' >data; cp /bin/true program")
    in_file = solo.run(["sh", "/inbox/s.sh"], "-i", "s.sh=s.sh", "-i", "data=data")
    piped = solo.run(["sh"], "--stdin", feed=b": on stdin\n")
    sent = server.post("/v1/runs", {"argv": ["sh"], "code": ": in a request", "channel": "c"})
    aside = server.post(
        "/v1/runs", {"argv": ["sh", "-c", "true"], "code": ": idle", "channel": "c"}
    )
    solo.run(["true"], "--stdin", feed=b"stdin that is no code")
    binary = solo.run(["/inbox/program"], "-i", "program=program")
    solo.host("yes ': long' | head -c 100K >long; yes '#' | head -c 2M >huge")
    long, huge = (solo.run(["sh", f"/inbox/{n}"], "-i", f"{n}={n}") for n in ("long", "huge"))
    page = solo.text("report", "c")
    shown = {name: words(card) for name, card in cards(page).items()}
    assert "sh: : in a file" in shown[in_file["id"]]
    assert "Code, from /inbox/s.sh\n: in a file\n" in shown[in_file["id"]]
    assert "Code, from stdin\n: on stdin\n" in shown[piped["id"]]
    assert "Code\n: in a request" in shown[sent["id"]]
    assert "sh -c true" in shown[aside["id"]].partition("Verified")[0]
    assert "A binary file of" in shown[binary["id"]]
    assert "This is the start of 100 KiB" in shown[long["id"]]
    assert "Too large to show here" in shown[huge["id"]]
    assert "only data" not in page and "is no code" not in page


def test_a_diff_shows_text_and_only_names_the_rest(solo):
    solo.sh("seq 9 >n; echo old >gone; echo was >kind; touch tool; echo '*.env' >.gitignore")
    solo.host("echo unshown >x")
    script = """
    sed -i s/5/five/ n; rm gone; ln -sf n kind; chmod +x tool; printf 'a\\r-b\\n' >returns
    mkdir .git empty; cp /inbox/x .git/config; cp /inbox/x local.env; ln -s /etc/passwd out
    cp /inbox/x binary; truncate -s 100 binary; yes $(cat /inbox/x) | head -c 2M >large
    """
    run = solo.sh(script, "-i", "x=x")
    card = cards(solo.text("report", "c"))[run["id"]]
    assert lines(card, "minus") == "-old\n-was\n-5\n"
    assert lines(card, "plus") == "+n\n+five\n+a\u240d-b\n"
    assert "tool file, now executable file" in words(card) and "unshown" not in card
    assert only_named(card) == {
        "Binary": ["binary"],
        "Too large to compare here": ["large"],
        "Git's own files": [".git"],
        "Ignored by git": ["local.env"],
        "Unsafe links": ["out"],
        "Empty folders": ["empty"],
    }


def test_pruned_files_and_code_are_named(solo):
    first = solo.run(["sh"], "--stdin", feed=b"echo draft >f")
    second = solo.sh("echo final >f; echo new >g")
    solo.call("prune", "c")
    page = solo.text("report", "c")
    shown = cards(page)
    assert only_named(shown[first["id"]]) == only_named(shown[second["id"]]) == {"Pruned": ["f"]}
    assert "Code, from stdinPruned." in words(shown[first["id"]])
    assert lines(page, "plus") == "+new\n" and "draft" not in page


def test_a_diff_is_bounded_for_each_line_file_and_step(solo):
    script = "head -c 99K /dev/zero | tr '\\0' '<' >a; for n in $(seq 30); do seq 9999 >f$n; done"
    first = solo.sh("true")
    run = solo.sh(script)
    card = cards(solo.text("report", "c"))[run["id"]]
    assert len(card) < 80 * 1024 and "more on this line" in card
    assert card.count("Lines that are not shown") == 4
    assert only_named(card)["Left out to keep this page small"][-1] == "and 18 more"
    hint = re.search(r"<code>outseal (diff [^<]*)</code>", card)[1].split()
    assert hint[-2:] == [first["id"], run["id"]] and solo.text(*hint).count("\n+9999\n") == 30


def test_diffs_are_bounded_for_the_page_and_the_oldest_step_has_its_share(solo):
    for n in range(75):
        solo.host(f"for f in 1 2 3 4 5; do yes \"{n}'''''''''\" | head -n 400 >f$f; done")
        solo.call("put", "c", "f1", "f2", "f3", "f4", "f5")
    page = solo.text("report", "c")
    assert 3.5 * MIB < len(page) < 4.5 * MIB
    assert lines(list(cards(page).values())[-1], "plus").startswith("+0'")


def test_hostile_code_labels_and_lines_stay_text(solo):
    script = f"cat >f <<'END'\n</span></pre>{HOSTILE}\nEND\n".encode()
    flags = ["--stdin", "--label", f"note={HOSTILE}", "--atomic"]
    solo.run(["sh"], *flags, feed=script)
    solo.run(["sh"], *flags, feed=script.replace(b">f", b">g") + b"false", code=1)
    page = solo.text("report", "c")
    assert "<img" not in page and "<script" not in page and len(attempts(page)) == 1
    assert lines(page, "plus") == f"+</span></pre>{HOSTILE}\n" * 2
    assert words(page).count(f"Labelsnote={HOSTILE}") == 2


def test_merges_drops_and_renames(solo):
    solo.sh("touch base")
    solo.call("fork", "c", "side")
    theirs = solo.sh("echo theirs >t", channel="side")
    refused = solo.sh("false", "--atomic", channel="side", code=1)
    ours = solo.sh("echo ours >o")
    merge = solo.json("merge", "side", "c")
    drop = solo.json("drop", "side")
    solo.call("rename", "c", "main")
    page = solo.text("report", "main")
    card = cards(page)[merge["id"]]
    assert f"First parent{ours['id']}Merged in{theirs['id']}" in words(card)
    assert "The files of side, merged in" in card and lines(card, "plus") == "+theirs\n"
    assert card.count('<line class="parent"') == 2 and 'class="input"' not in page
    assert "renamed from c" in page and f"side was dropped by {drop['id']}" in page
    assert list(attempts(page)) == [refused["id"]]
    assert f"Last head{theirs['id']}" in words(solo.text("report", drop["id"]))

    solo.sh("true", channel="side")
    page = solo.text("report", "side")
    assert f"ended with {drop['id']}" in words(page) and not attempts(page)


@pytest.fixture
def tried(solo):
    """Makes a history with two attempts, and returns their ids, newest first."""
    solo.sh("echo kept >f")
    rolled_back = solo.sh("echo regretted >f")
    solo.call("reset", "c", "c~1")
    solo.sh("true")
    refused = solo.sh("echo refused >f; false", "--atomic", code=1)
    return [refused["id"], rolled_back["id"]]


def test_attempts_are_set_apart_from_the_lineage(solo, tried):
    page = solo.text("report", "c")
    assert list(attempts(page)) == tried and len(cards(page)) == 5
    refused, rolled_back = attempts(page).values()
    assert "did not advance" in refused and lines(refused, "plus") == "+refused\n"
    assert "was rolled back" in rolled_back and lines(rolled_back, "plus") == "+regretted\n"
    assert all(
        "Outside the lineage" in card and "Verified" not in card for card in (refused, rolled_back)
    )
    assert "\u2713 all-success" in page and "of 3 entries holds" in page
    # The steps that came after an entry are not attempts in that entry's report.
    assert not attempts(solo.text("report", tried[1]))
    assert list(attempts(solo.text("report", "c~1"))) == tried[1:]


def test_a_history_with_a_gap_is_said_to_be_incomplete(solo, tried):
    solo.sql("DELETE FROM entries WHERE id = ?", tried[1])
    assert "Some attempts may be missing" in solo.call("report", "c", code=1).stdout.decode()


def test_a_bundle_brings_no_attempts(solo, tried):
    solo.export_proof()
    solo.call("export", "c", "whole.tar", "--complete")
    solo.call("key", "trust", "key.pem", *THEIRS)
    solo.call("fork", solo.json("import", "whole.tar", *THEIRS)["id"], "c", *THEIRS)
    page = solo.text("report", "c", *THEIRS)
    assert lines(page, "plus") == "+kept\n" and 'id="attempts"' not in page


def test_a_token_sees_no_attempt_or_diff_from_outside_its_scope(solo, server, tried):
    solo.call("fork", "c", "team/a")
    solo.call("fork", "c", "private")
    hidden = solo.sh("touch g", "--label", "who=unseen", channel="private")
    own = solo.sh("false", "--atomic", channel="team/a", code=1)
    solo.call("merge", "private", "team/a")
    assert list(attempts(server.read("/v1/runs/team%2Fa/report").decode())) == [own["id"], *tried]
    page = server.client("team", "--prefix=team").read("/v1/runs/team%2Fa/report").decode()
    assert list(attempts(page)) == [own["id"]]
    for secret in *tried, hidden["id"], "regretted", "+kept", "unseen", "private":
        assert secret not in page
