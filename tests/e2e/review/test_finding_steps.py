"""Tests labels, the filters of `log`, the display of scripts, digests and `verify --history`."""

import pytest

import forge
from harness import sha256


def found(box, *words):
    return [entry["id"] for entry in box.json("log", *words)]


def test_labels_are_signed_and_found(cli, allow_remote_sessions):
    labels = {"a/b.c": 'é "q" \\ / & =+%\x1b[2J\n', "empty": "", "name": "stdin", "kind": "drop"}
    flags = [f"--label={key}={value}" for key, value in labels.items()]
    cli.host("touch f")
    made = [cli.json("put", "c", "f", *flags), cli.sh("true", *flags)]
    cli.call("session", "start", "c")
    cli.call("exec", "c", *flags, "--", "true")
    made.append(cli.json("show", "c"))
    assert [entry["labels"] for entry in made] == [labels] * 3
    assert cli.statement()["predicate"]["buildDefinition"]["externalParameters"]["labels"] == labels
    for chosen in flags[:1], flags[1:2], flags:
        assert found(cli, "c", *chosen) == [entry["id"] for entry in made[::-1]]
    assert found(cli, flags[0], "--label=empty=no") == found(cli, "--kind=drop") == []
    assert b"\x1b" not in cli.out("log") + cli.out("show", "c")


def test_bad_labels_are_refused(cli):
    cli.host("touch f")
    for labels, says in [
        (["bare"], "not a label"),
        (["=v"], "not a label"),
        (["a b=v"], "not a label"),
        (["k" * 65 + "=v"], "not a label"),
        (["k=" + "v" * 257], "256 bytes"),
        (["k=\udcff"], "UTF-8"),
        (["k=1", "k=2"], "twice"),
        ([f"k{n}=v" for n in range(33)], "more than 32"),
    ]:
        flags = [f"--label={label}" for label in labels]
        cli.refused("put", "c", "f", *flags, code=2, says=says)
        cli.refused("run", *flags, "true", code=125, says=says)


def test_a_label_cannot_hold_a_secret(solo):
    secret = solo.env["KEY"] = "a-secret-value-1234"
    label = f"--label=k={secret}"
    solo.refused("run", "--secret=KEY", label, "true", code=125, says="secret")
    solo.call("session", "start", "c", "--secret=KEY")
    solo.refused("exec", "c", label, "true", code=125, says="secret")
    solo.call("session", "stop", "c")
    assert not solo.stores(secret)


def test_the_filters_of_log(cli):
    cli.host("touch f")
    put = cli.json("put", "c", "f", "--label=name=stdin", "--label=sha256=none")["id"]
    good = cli.run(["echo", "two", 'wörds/"x"'], "--label=status=timeout")["id"]
    bad = cli.sh("exit 3", "--atomic", code=3)
    other = cli.run(["echo", "x" * 70000, "needle"], channel="other")["id"]
    for words, wanted in [
        (["--status=success"], [other, good, put]),
        (["--status=unsuccessful"], [bad["id"]]),
        (["c", "--status=exited", "--kind=run"], [bad["id"], good]),
        (["--status=timeout"], []),
        (["--grep", 'two wörds/"'], [good]),
        (["--grep=needle"], [other]),
        (["c", "--grep=needle"], []),
        (["--kind=run", "-n1"], [other]),
        (["--since=1h", "--kind=put"], [put]),
        (["--since", bad["finished"]], [other, bad["id"]]),
        (["--since=2999-01-01"], []),
    ]:
        assert found(cli, *words) == wanted, words
    for flag in "--status=fine", "--kind=push", "--since=soon", "--grep=", "--label=bare":
        cli.refused("log", flag, code=2, says="")
    cli.refused("log", "none", "--kind=run", code=2, says="no channel")


@pytest.mark.parametrize("way", ["input", "program", "folder", "stdin", "code"])
def test_the_script_is_shown_however_it_was_sent(cli, solo, request, way):
    source = "#!/bin/sh\necho $((6 * 7)) >answer # marker\n"
    (cli.home / "s").write_text(source)
    (cli.home / "s").chmod(0o755)
    if way == "code":
        body = {"channel": "c", "code": source, "argv": ["sh", "/inbox/code"]}
        request.getfixturevalue("server").post("/v1/runs", body)
    elif way == "folder":
        cli.host("mkdir -p tools/bin; cp s tools/bin")
        cli.run(["sh", "/inbox/tools/bin/s"], "-i", "tools=tools")
    elif way == "stdin":
        cli.run(["sh", "-e"], "--stdin", feed=source.encode())
    else:
        cli.run(["sh", "-e", "/inbox/s"] if way == "input" else ["/inbox/s"], "-i", "s=s")
    solo.host("echo 42 >answer")
    for text in cli.text("log", "c"), cli.text("show", "c"), solo.text("why", "answer"):
        assert "6 * 7" in text
    run = cli.json("show", "c")["id"]
    cli.run(["cat", "/inbox/data"], "-i", "data=s")
    assert found(cli, "--grep=# marker") == [run]
    solo.call("prune", "c")
    assert run in cli.text("log", "c") and run in cli.text("show", run)


def test_a_phrase_is_found_within_a_word_and_across_words(cli):
    across = cli.run(["echo", "step", "7", 'of "9"'])["id"]
    within = cli.run(["echo", 'step 7 of "9"'])["id"]
    cli.run(["echo", "step", "8", "of", "7"])
    assert found(cli, '--grep=ep 7 of "9') == [within, across]
    assert found(cli, "--grep= 7 ") == [within, across]


def test_an_interpreters_flags_decide_what_its_script_is(cli):
    cli.host("mkdir d; echo '# marker' | tee s >d/s; ln -s s d/link")
    inputs = "-i", "s=s", "-i", "d=d", "--stdin"
    commands = {
        "python3 -s -W ignore -Xdev /inbox/s": True,
        "env A=1 bash -euo pipefail /inbox/d/s": True,
        "sh -es argument": True,
        "python3 -mtokenize": False,
        "python3 -c pass /inbox/s": False,
        "sh /inbox/d/absent": False,
        "sh /inbox/d/link": False,
    }
    for command in commands:
        cli.call("run", "-c", "c", *inputs, "--", *command.split(), feed=b"# marker\n", code=None)
    rows = cli.text("log", "c").splitlines()[::-1]
    assert ["# marker" in row for row in rows] == list(commands.values())
    assert len(found(cli, "--grep=marker")) == sum(commands.values())


def test_a_script_among_a_shells_other_words_is_shown_with_them(cli):
    cli.host("echo 'print(6 * 7)' >fix.py")
    code = "mkdir src; cd src && python3 /inbox/fix.py"
    run = cli.sh(code, "-i", "fix.py=fix.py")["id"]
    cli.sh("cat /inbox/fix.py", "-i", "fix.py=fix.py")
    for text in cli.text("log", "c"), cli.text("show", run):
        assert code in text and text.count("6 * 7") == 1
    assert found(cli, "--grep=6 * 7") == found(cli, "--grep=cd src") == [run]


def test_history_judges_what_a_rolled_back_merge_came_from(cli):
    base = cli.sh("true")["id"]
    cli.call("fork", "c", "other")
    failed = cli.sh("exit 1", channel="other", code=1)["id"]
    cli.sh("true", channel="other")
    cli.call("merge", "other", "c")
    cli.call("reset", "c", base)
    cli.call("verify", "c", "--require=all-success")
    cli.call("verify", "c", "--require=success,no-network", "--history")
    cli.refused("verify", "c", "--require=all-success", "--history", code=1, says=failed)


def test_history_fails_closed_at_a_source_outside_a_tokens_scope(solo, server, caller_of):
    base = solo.sh("true", channel="mine")["id"]
    solo.call("fork", "mine", "private")
    solo.call("merge", "private", "mine")
    solo.call("reset", "mine", base)
    solo.call("verify", "mine", "--history", "--require=no-network")
    mine = caller_of(server.client("mine", "--prefix=mine"))
    mine.call("verify", "mine", "--history", "--require=success")
    mine.refused("verify", "mine", "--history", "--require=no-network", code=1, says="scope")


def test_history_reads_a_long_list_of_inputs_or_fails_closed(solo, server, caller_of):
    name = "n" * 250
    base = solo.sh(f"touch {name}")["id"]
    long = solo.sh("true", *(f"--input=i{n}=@c:{name}" for n in range(240)))["id"]
    assert isinstance(forge.request(solo.statement(long))["inputs"], dict)
    solo.call("reset", "c", base)
    words = "verify", "c", "--history", "--require=no-network"
    solo.call(*words)
    caller_of(server).refused(*words, code=1, says=f"{long} has a list of inputs")


def test_history_applies_requirements_to_what_was_rolled_back(cli, solo):
    cli.sh("true")
    mounted = solo.sh("exit 1", "--mount=/usr/share", code=1)["id"]
    cli.call("reset", "c", "c~1")
    cli.call("rename", "c", "d")
    cli.call("verify", "d", "--require=all-success")
    cli.refused("verify", "d", "--require=all-success", "--history", code=1, says=mounted)
    verdict = cli.json("verify", "d", "--require=success,no-network", "--history")
    assert verdict["history"] == {"entries": 4, "outside_lineage": 1}
    cli.sh("true")
    unadvanced = cli.sh("exit 1", "--atomic", code=1)["id"]
    cli.refused("verify", "c", "--require=all-success", "--history", code=1, says=unadvanced)
    cli.refused("verify", mounted, "--history", code=2, says="give its name")


def test_digests_and_their_starts_are_accepted(cli, solo):
    first = cli.sh("echo content >f")
    second = cli.sh("rm f")
    content = sha256(b"content\n")
    for size in 15, 16, 19, 71:
        assert solo.text("cat", content[:size]) == "content\n"
        assert cli.json("show", first["entry"][:size])["id"] == first["id"]
    short = first["entry"][:19]
    assert cli.text("cat", f"{short}:f") == cli.text("cat", f"{second['entry']}~1:f") == "content\n"
    assert cli.names(short) == ["f"] and cli.json("verify", short)["id"] == first["id"]
    assert "f" in cli.text("diff", short, "c") and cli.out("logs", short) == b""
    cli.call("fork", short, "d")
    assert cli.sh("cat /inbox/in", "-i", f"in=@{short}:f")["stdout"] == "content\n"
    for bad in content[:14], "sha256:zzzzzzzz", "sha256:", content + "0", "sha256:00000000":
        for command in "cat", "show":
            cli.refused(command, bad, code=2, says="")


def test_a_short_digest_reaches_nothing_outside_a_tokens_scope(server, solo, caller_of):
    hidden = solo.sh("echo content >f")
    mine = caller_of(server.client("mine", "--prefix=mine"))
    whole = sha256(b"content\n")
    for words in ("cat", whole[:19]), ("show", hidden["entry"][:19]):
        said = mine.refused(*words, code=2, says="")
        assert whole not in said and hidden["id"] not in said
