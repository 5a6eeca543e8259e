"""Tests `verify`: the links between entries, what can be required of them, and their log."""

import json
import re

import pytest

import forge
from bundle_checks import judge_bundle
from forge import dependency, place, request


def bare(entry, field):
    return {"sha256": entry[field].removeprefix("sha256:")}


def link(entry):
    return {"id": entry["id"], **bare(entry, "entry")}


@pytest.fixture
def steps(solo):
    source = solo.sh("echo one >one; echo two >two", channel="source")
    first = solo.sh("echo a >a")
    last = solo.sh("cp /inbox/in b; echo c >c", "-i", "in=@source:one")
    return source, first, last


def wrong_parent(statement, source, first):
    place(statement)["parent"] = link(source)
    dependency(statement, "parent")["digest"] = bare(source, "entry")


def no_parent(statement, source, first):
    place(statement)["parent"] = None
    dependency(statement, "parent")["name"] = "other"


def misnamed_parent(statement, source, first):
    place(statement)["parent"]["id"] = source["id"]


def anothers_artifact(statement, source, first):
    statement["subject"][0]["digest"] = bare(first, "artifact")


def hidden_file(statement, source, first):
    del statement["subject"][-1]


def invented_file(statement, source, first):
    statement["subject"].append({"name": "outbox/z", "digest": statement["subject"][2]["digest"]})


def misnamed_file(statement, source, first):
    statement["subject"][2]["name"] = "outbox/a"


def input_from_another_path(statement, source, first):
    request(statement)["inputs"][0]["path"] = "two"


def input_from_another_entry(statement, source, first):
    request(statement)["inputs"][0]["id"] = first["id"]
    dependency(statement, "inbox/in")["annotations"]["from"] = link(first)


def input_passed_off_as_the_hosts(statement, source, first):
    dependency(statement, "inbox/in")["annotations"]["from"] = None


def hidden_input(statement, source, first):
    request(statement)["inputs"] = []
    dependency(statement, "inbox/in")["name"] = "other"


def a_fork_that_writes(statement, source, first):
    place(statement)["kind"] = "fork"


def input_asked_of_the_host(statement, source, first):
    request(statement)["inputs"][0]["source"] = "host"


def no_command(statement, source, first):
    del request(statement)["argv"]


def longer_log(statement, source, first):
    statement["predicate"]["runDetails"]["byproducts"][1]["annotations"]["size"] = 5


LIES = {
    wrong_parent: "did not start from its parent's state",
    no_parent: "did not start from its parent's state",
    misnamed_parent: "its digest is that of",
    anothers_artifact: "its artifact is not what it changed",
    hidden_file: "not those it wrote",
    invented_file: "not those it wrote",
    misnamed_file: "not those it wrote",
    input_from_another_path: "the input 'in': it is not what",
    input_from_another_entry: "the input 'in': it is not what",
    input_passed_off_as_the_hosts: "not from the entry that was asked for",
    hidden_input: "its inbox is not its list of inputs",
    a_fork_that_writes: "it changed the state, which no fork does",
    input_asked_of_the_host: "not from the entry that was asked for",
    no_command: "the list 'argv'",
    longer_log: "its size is not the one that was signed",
}


@pytest.mark.parametrize("lie", LIES, ids=lambda lie: lie.__name__)
def test_a_good_signature_does_not_excuse_a_broken_link(solo, steps, lie):
    source, first, last = steps
    forge.rewrite(solo, "c", lambda statement: lie(statement, source, first))
    assert last["id"] in solo.refused("verify", "c", code=1, says=LIES[lie])
    solo.call("verify", first["id"])
    if lie is not misnamed_parent:
        solo.call("export", "c", "b.tar", "--complete")
        judge_bundle(solo, "b.tar", says=LIES[lie])


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it.update(predicateType="https://slsa.dev/provenance/v0.2"),
        lambda it: dependency(it, "parent").update(digest={"sha256": "0" * 64}),
        lambda it: dependency(it, "parent").update(name="other"),
        lambda it: dependency(it, "image").update(name="inbox"),
        lambda it: it["predicate"]["runDetails"]["byproducts"].append({"name": "outcome"}),
    ],
)
def test_a_statement_that_other_tools_would_read_otherwise_is_refused(solo, steps, change):
    forge.rewrite(solo, "c", change)
    solo.refused("verify", "c", code=1, says="the signed statement is")


def test_forging_changes_nothing_by_itself(solo, steps):
    forge.rewrite(solo, "c", lambda statement: place(statement).update(later="a new field"))
    assert solo.json("verify", "c")["entry"] != steps[-1]["entry"]
    solo.call("export", "c", "b.tar")
    assert judge_bundle(solo, "b.tar")["entries"] == 3


def test_the_first_broken_link_is_the_one_named(solo):
    runs = [solo.sh(f"echo step-{n} >{n}") for n in range(4)]
    solo.sql(
        "UPDATE chunks SET data = ? WHERE data IN (?, ?)", b"step-x\n", b"step-1\n", b"step-3\n"
    )
    line = solo.refused("verify", "c", code=1, says="/outbox/1")
    assert re.findall(r"run_\w+", line) == [runs[1]["id"]]


def test_what_can_be_required(solo):
    solo.sh("exit 3", code=3, channel="source")
    good = solo.sh("true", "-i", "in=@source")
    assert solo.json("verify", "c")["holds"] == ["success", "no-network", "fresh", "complete"]
    assert "holds: no-network" in solo.text("verify", "c", "--require", "Success, no-network")
    solo.refused("verify", "c", "--require=all-success", code=1, says="ended with exit 3")
    for wanted in "pinned-image", "hermetic":
        solo.refused("verify", "c", "--require", wanted, code=1, says="host image")
    solo.refused("verify", "c", "--require=sucess", code=2, says="choose from success")
    solo.refused("verify", "c", "--require=", code=2, says="choose from success")

    solo.call("fork", "source", "laundered")
    solo.refused("verify", "laundered", "--require=success", code=1, says="ended with exit 3")
    solo.call("reset", "laundered", good["id"])
    solo.call("verify", "laundered", "--require=success")


def test_a_receipt_alone_meets_only_what_it_shows(solo):
    solo.sh("true")
    solo.sh("true")
    solo.export_proof()
    check = ["verify", "--key", "key.pem", "--receipt", "receipt.json", "--require"]
    solo.call(*check, "success")
    solo.refused(*check, "no-network", code=1, says="verify a bundle")


@pytest.mark.parametrize(
    "grant, holds",
    [
        ("host", ["success", "all-success", "fresh", "complete"]),
        ("gateway", ["success", "all-success", "fresh", "complete"]),
        ("url", ["success", "all-success", "fresh", "complete"]),
        ("mount", ["success", "all-success", "no-network", "pinned-image", "fresh", "complete"]),
        ("secret", ["success", "all-success", "no-network", "pinned-image", "fresh", "complete"]),
        ("teleport", []),
    ],
)
def test_grants_count_against_requirements(solo, grant, holds):
    def change(statement):
        request(statement)["grants"] = [{"kind": grant}]
        dependency(statement, "image")["annotations"]["pinned"] = grant in ("mount", "secret")

    solo.sh("true")
    forge.rewrite(solo, "c", change)
    assert solo.json("verify", "c")["holds"] == holds


def test_an_entry_of_an_unknown_kind_meets_no_requirement(solo):
    odd = solo.sh("touch a")
    forge.rewrite(solo, "c", lambda statement: place(statement).update(kind="teleport"))
    solo.sh("test -e a")
    result = solo.json("verify", "c")
    assert (result["holds"], result["unknown"]) == ([], [odd["id"]])
    solo.refused("verify", "c", "--require=success", code=1, says="unknown kind")
    assert solo.json("show", "c~1")["exit_code"] != 0


def test_an_input_from_an_unknown_source_meets_no_requirement(solo):
    solo.host("touch f")
    solo.sh("true", "-i", "f=f")
    forge.rewrite(solo, "c", lambda statement: request(statement)["inputs"][0].update(source="?"))
    solo.export_proof()
    for what in ["c"], ["--receipt", "receipt.json"]:
        assert solo.json("verify", "--key", "key.pem", *what)["holds"] == []


def test_a_receipt_shows_success_though_its_list_of_inputs_is_stored_apart(solo):
    folder = "/".join(["d" * 100] * 3)
    solo.sh(f"mkdir -p {folder}")
    solo.sh("true", *(f"--input=i{n}=@c:{folder}" for n in range(200)))
    assert "sha256" in request(solo.statement())["inputs"]
    solo.export_proof()
    solo.call("verify", "--key", "key.pem", "--receipt", "receipt.json", "--require=success")


def test_a_path_is_checked_against_the_whole_state(solo):
    solo.sh("mkdir d; echo old >d/f")
    solo.sh("echo new >g")
    solo.host("echo old >f; echo new >g")
    solo.call("verify", "c", "--path", "d/f", "f", "--path", "./g", "g")
    solo.refused("verify", "c", "--path", "g", "f", code=1, says="f differs")
    solo.refused("verify", "c", "--path", "d", "f", code=1, says="has no file 'd'")
    solo.refused("verify", "c", "--path", "g", code=2, says="--path PATH FILE")


def keep_checkpoint(box, name="checkpoint"):
    (box.home / name).write_bytes(box.out("checkpoint"))
    return ["verify", "c", "--checkpoint", name]


def test_every_checkpoint_proves_growth(solo):
    solo.call("key", "show")  # This makes the store.
    checks = [keep_checkpoint(solo, "0")]
    for n in range(1, 10):
        solo.sh(f"touch {n}")
        checks.append(keep_checkpoint(solo, str(n)))
    for n, check in enumerate(checks):
        growth = solo.json(*check)["checkpoint"]
        assert (growth["old_size"], growth["size"]) == (n, 9)
    assert growth["root"] == solo.json("checkpoint")["root"]


def test_only_a_checkpoint_shows_that_the_end_was_cut_off(solo):
    solo.sh("touch a")
    solo.sh("touch embarrassing")
    check = keep_checkpoint(solo)
    forge.cut_log(solo, 1)
    solo.call("verify", "c")
    solo.refused(*check, code=1, says="it was cut short")
    solo.sh("touch innocent")
    solo.refused(*check, code=1, says="it was rewritten")
    solo.sh("true")
    solo.refused(*check, code=1, says="it was rewritten")
    solo.refused("export", "c", "b.tar", *check[2:], code=1, says="it was rewritten")


@pytest.mark.parametrize("ref", ["c", "id"])
@pytest.mark.parametrize(
    "edits",
    [
        ["DELETE FROM log WHERE position = 1"],
        [
            "DELETE FROM entries WHERE digest = (SELECT entry FROM log WHERE position = 1)",
            "DELETE FROM log WHERE position = 1",
            "UPDATE log SET position = position - 1 WHERE position > 1",
            "UPDATE store SET log_size = 3",
        ],
        [
            "UPDATE log SET position = -position WHERE position IN (1, 2)",
            "UPDATE log SET position = 3 + position WHERE position < 0",
        ],
    ],
    ids=["removed", "removed and closed up", "reordered"],
)
def test_a_run_on_another_channel_cannot_be_removed_or_moved(solo, edits, ref):
    first = solo.sh("true")
    for channel in "other", "other", "last":
        solo.sh("true", channel=channel)
    for edit in edits:
        solo.sql(edit)
    solo.refused("verify", first.get(ref, ref), code=1, says="log")
    solo.refused("checkpoint", code=1, says="log")


def test_not_even_the_key_can_replace_an_early_entry_unnoticed(solo):
    solo.sh("exit 1", code=1, channel="other")
    solo.sh("true")
    forge.rewrite(solo, "other", lambda statement: request(statement).update(argv=["true"]))
    for channel in "c", "other":
        solo.refused("verify", channel, code=1, says="an entry was replaced or moved")


def test_a_head_moved_back_is_caught_though_its_index_is_edited_too(solo):
    solo.sh("touch a")
    hidden = solo.sh("touch b")
    solo.sh("true", channel="other")
    solo.sql("UPDATE log SET channel = NULL WHERE position = 1")
    first = "(SELECT entry FROM log WHERE position = 0)"
    solo.sql(f"UPDATE heads SET entry = {first} WHERE channel = 'c'")
    solo.refused("verify", "c", code=1, says=hidden["id"])
    solo.sql("DELETE FROM heads WHERE channel = 'c'")
    solo.sql("UPDATE log SET channel = NULL WHERE channel = 'c'")
    solo.refused("verify", "c", code=1, says="filed under another")


def test_a_head_moved_back_is_caught_after_the_broker_has_gone_on_from_it(solo):
    first = solo.sh("touch a")
    solo.sh("touch b")
    solo.sh("true", channel="other")
    solo.sql("UPDATE log SET channel = NULL WHERE position = 1")
    solo.sql(
        "UPDATE heads SET entry = (SELECT entry FROM log WHERE position = 0) WHERE channel = 'c'"
    )
    assert solo.sh("true")["previous"] == first["id"]
    solo.sql("UPDATE log SET channel = 'c' WHERE position = 1")
    for command in ["verify", "c"], keep_checkpoint(solo):
        solo.refused(*command, code=1, says=f"two entries that follow {first['id']}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_checkpoint_works_as_people_save_it(solo, encoding):
    solo.sh("true")
    check = keep_checkpoint(solo)
    path = solo.home / "checkpoint"
    witnessed = path.read_text() + f"\u2014 witness.example {forge.b64(bytes(76))}"
    pasted = "\n" + "".join(f"  {line} \n" for line in witnessed.split("\n"))
    for text in witnessed, pasted:
        path.write_text(text, encoding=encoding, newline="\r\n")
        solo.call(*check)


def test_a_checkpoint_that_is_not_this_stores_is_refused(solo):
    solo.sh("true")
    check = keep_checkpoint(solo)
    path = solo.home / "checkpoint"
    true = path.read_bytes()
    solo.sh("true", "--store", "other")
    name, size, root, *_ = true.decode().split("\n")
    key = forge.Key(solo.store)
    for text, says in [
        (true.replace(b"\n1\n", b"\n0\n"), "signature does not hold"),
        (true.partition(b"\n\n")[0], "not whole"),
        (b"", "not whole"),
        (json.dumps(solo.json("checkpoint")).encode(), "outseal checkpoint"),
        (solo.out("checkpoint", "--store", "other"), "no trusted key"),
        (key.note(f"outseal/{'0' * 32}\n{size}\n{root}\n"), "of another store"),
        (key.note(f"{name}\n01\n{root}\n"), "not a checkpoint"),
    ]:
        path.write_bytes(text)
        solo.refused(*check, code=1, says=says)
    solo.refused(*check[:3], "/dev/zero", code=2, says="larger than")
    solo.refused(*check[:3], "absent", code=2, says="absent")


def verdict_of_report(box):
    return re.search(r'<p class="verdict">.*', box.text("report", "c"))[0]


def test_an_earlier_failure_is_told(solo, server):
    solo.sh("true")
    assert "failed" not in solo.text("verify", "c") + verdict_of_report(solo)
    failed = solo.sh("exit 3", code=3)
    solo.sh("true")
    solo.call("export", "c", "b.tar")
    words = f"1 step in the lineage failed: {failed['id']} (exit 3)"
    assert words in solo.text("verify", "c") and words in verdict_of_report(solo)
    assert (
        solo.json("verify", "c")["failed"]
        == judge_bundle(solo, "b.tar")["failed"]
        == [failed["id"]]
    )

    solo.call("fork", "c", "team/c")
    verdict = server.client("team", "--prefix=team").get("/v1/runs/team%2Fc/verification")
    assert verdict["failed"] == [failed["entry"]]


def test_sampled_limits_are_told(limited):
    run = limited.sh("true")
    limited.call("fork", "c", "d")
    limited.call("reset", "c", "d")
    assert limited.json("verify", "c")["sampled"] == [run["id"]] * limited.sampled
    for text in limited.text("verify", "c"), verdict_of_report(limited):
        assert ("under sampled limits" in text) == limited.sampled
