"""Tests labels, patches, merges and live runs in the Python clients, with both kinds of broker."""

# The imported fixtures look unused, and redefined by the tests that take them.
# ruff: noqa: F401, F811

import asyncio
import pickle
from datetime import datetime, timedelta

import pytest
from test_python import client, place
from test_python_server import all_refuse, relay

from outseal import (
    AsyncOutseal,
    Conflict,
    MergeConflict,
    NotFound,
    Outseal,
    OutsealError,
    VerificationError,
)

pytestmark = pytest.mark.unsanitized


def ids(entries):
    return [entry.id for entry in entries]


def test_labels_and_filters(here, client):
    allowed = {"grants": {"sessions": True}}
    here.set_policy({**allowed, "tokens": {"all": allowed}})
    work = client.channel("work", labels={"task": "t"})
    put = work.write("f", "1", labels={"note": "a&b=c é"})
    good = work.run_code("print('needle')", labels={"try": "1"})
    bad = work.run("exit 3", labels={"try": "2", "task": "u"})
    other = client.channel("other").run("true", labels={"try": "1"})
    assert (put.labels, bad.labels) == ({"task": "t", "note": "a&b=c é"}, {"task": "u", "try": "2"})
    assert ids(work.history(labels={"task": "t"})) == [good.id, put.id]
    assert ids(work.history(1, labels={"task": "t"})) == [good.id]
    assert ids(work.history(status="unsuccessful")) == [bad.id]
    assert ids(work.history(kind="put", grep=None)) == [put.id]
    assert ids(work.history(grep="needle", since="1h")) == [good.id]
    assert len(work.history(since=datetime.now() - timedelta(hours=1))) == 3
    assert work.history(since=datetime.now() + timedelta(hours=1)) == []
    assert ids(client.history(labels={"try": "1"})) == [other.id, good.id]
    assert client.show(good.data["entry"][:19]).id == good.id

    with work.session(labels={"in": "session"}) as session:
        command = session.run("true", labels={"step": "1"}, files={"g": "2"})
        with session.start("echo begun; sleep 60") as job:
            assert next(iter(client.attach(job.id))).text == "begun\n"
            (live,) = client.live_runs()
            assert (live.id, live.session, live.labels["in"]) == (job.id, session.id, "session")
    assert command.labels == {"task": "t", "in": "session", "step": "1"}
    assert [entry.kind for entry in work.history(labels={"step": "1"})] == ["run", "put"]

    for call, kind, says in [
        (lambda: work.run("true", labels={"try": 1}), TypeError, "text to text"),
        (lambda: work.write("f", "", labels={"a=b": "c"}), ValueError, "a=b"),
        (lambda: work.run("true", labels={"a b": "c"}), OutsealError, "not a label"),
        (lambda: work.history(status="fine"), OutsealError, "no status"),
        (lambda: work.history(label={}), TypeError, "try labels"),
    ]:
        with pytest.raises(kind, match=says):
            call()


def test_a_folder_goes_in_and_the_change_comes_back(here, client):
    here.host("mkdir app; cd app; seq 9 >f; touch old x.log; echo '*.o' >.gitignore")
    work, app = client.channel("work"), here.home / "app"
    work.upload("app/.", to="src", exclude="*.log")
    (app / "old").unlink()
    base = work.upload("app/.", to="/outbox/src", exclude=["*.log"], delete=True, labels={"a": "b"})
    assert base.labels == {"a": "b"}
    assert [file.path for file in work.ls("src")] == ["src/.gitignore", "src/f"]

    run = work.run("cd src; sed -i s/1/one/ f; echo new >g; echo built >a.o")
    assert b"+++ b/src/g" in run.patch(base) and b"a.o" not in run.patch(base)
    assert b"+++ b/a.o" in work.patch("work~1", folder="src", all=True)
    (here.home / "change.patch").write_bytes(work.patch(base, folder="src"))
    assert here.host("cp -r app copy; cd copy; git apply ../change.patch; cat g") == "new\n"

    here.host("sed -i s/1/mine/ app/f")
    with pytest.raises(MergeConflict, match="'f'") as caught:
        work.apply(base, app, folder="src")
    assert caught.value.paths == ["f"] and not (app / "g").exists()
    here.host("seq 10 >app/f")
    planned = work.apply(base, "app", folder="src", dry_run=True)
    assert not (app / "g").exists()
    assert work.apply(base, "app", folder="src") == planned
    assert (planned.changes, planned.left_out) == (
        {"f": "merged", "g": "added"},
        {"a.o": "ignored"},
    )
    assert (app / "f").read_text().split()[::9] == ["one", "10"]
    with pytest.raises(NotFound, match="nowhere"):
        work.patch("nowhere")


def test_a_conflict_that_appears_while_apply_writes_has_its_path(here, client):
    work = client.channel("work")
    base = work.write("f", "")
    work.run(["sh", "-c", "mkdir s; touch s/signing.key s/store.db"])
    here.host("mkdir app")
    assert work.apply(base, here.home / "app", dry_run=True).changes
    with pytest.raises(MergeConflict, match="nothing was applied") as caught:
        work.apply(base, here.home / "app")
    assert caught.value.paths == ["s/signing.key"]


def test_merge_rename_and_drop(client):
    work = client.channel("work")
    work.write("f", "1\n2\n3\n4\n5\n")
    good, bad = work.fork("good"), work.fork("bad")
    idea = good.write("f", "one\n2\n3\n4\n5\n", labels={"by": "good"})
    lost = bad.write("f", "uno\n2\n3\n4\n5\n")
    work.write("f", "1\n2\n3\n4\nfive\n", labels={"by": "work"})
    merge = work.merge(good)
    assert (merge.kind, merge.merged) == ("merge", idea.id)
    assert work.read("f") == b"one\n2\n3\n4\nfive\n" and work.verify()["entries"] == 5
    with pytest.raises(MergeConflict) as caught:
        work.merge(lost)
    assert pickle.loads(pickle.dumps(caught.value)).paths == ["f"]
    assert client.show("work").id == merge.id

    with pytest.raises(Conflict):
        work.rename("good")
    final = work.rename("middle").rename("final")
    assert [entry.kind for entry in final.history()] == ["rename", "rename", "merge", "put", "put"]
    assert [entry.channel for entry in final.history(labels={"by": "work"})] == ["work"]
    assert client.show("final").data["renamed_from"] == "middle"
    assert client.show("final~2").id == merge.id
    assert bad.drop().kind == "drop"
    assert client.channels() == ["final", "good"] and work.history() == bad.history() == []
    assert client.show(lost.id).read("f").startswith(b"uno")
    with pytest.raises(NotFound):
        bad.drop()
    assert ids([bad.write("g", "")]) == ids(bad.history())


def test_a_long_list_of_conflicts(here):
    with Outseal() as box:
        work = box.channel("work")
        work.write("f", "")
        other = work.fork("other")
        for side in (work, other):
            side.run_code(
                f"for n in range(1100): print({side.name!r}, file=open(f'{{n:0200}}', 'w'))"
            )
        with pytest.raises(MergeConflict, match="1100 conflicts.*and more") as caught:
            work.merge(other)
    assert len(caught.value.paths) == 1000


def test_a_channel_that_another_process_drops(here, client):
    for name in "abc":
        client.channel(name).write("f", "")
    here.call("drop", "a")
    here.call("rename", "b", "d")
    assert client.channel("a").history() == [] and client.channels() == ["c", "d"]


def test_the_live_run_of_another_process(here, client):
    process = here.start_sh("echo kept >f; echo begun; sleep 60", "--label=who=cli")
    (live,) = client.live_runs()
    assert (live.channel, live.status, live.labels) == ("c", "running", {"who": "cli"})
    assert live.argv[0] == "sh" and live.started
    with client.attach(live) as job:
        pieces = iter(job)
        assert next(pieces).text == "begun\n"
    assert not job.done()
    with pytest.raises(Conflict, match=live.id):
        client.channel("c").drop()
    run = client.cancel(live.id)
    assert (run.status, run.read("f"), list(pieces)) == ("cancelled", b"kept\n", [])
    assert process.wait() == run.exit_code and job.wait().id == run.id and client.live_runs() == []
    with pytest.raises(ValueError, match="whole id"):
        client.cancel("c")
    with pytest.raises(OutsealError, match="not a run"):
        client.attach(client.channel("c").write("f", ""))


def test_a_followed_run_whose_log_is_cut_is_not_called_forged(here, server):
    box = Outseal(server.url, token=server.token)
    with Outseal() as other, other.channel("c").session(log_size="64K") as session:
        job = session.start("seq 9000; cat; seq 99999", stream_stdin=True)
        pieces, shown = iter(box.attach(job.id)), b""
        while not shown.endswith(b"\n9000\n"):
            shown += next(pieces).data
        job.close_stdin()
        with pytest.raises(OutsealError, match="cannot be checked") as caught:
            list(pieces)
    assert caught.value.code == "too_large"
    assert b"".join(piece.data for piece in box.attach(job.id)) == box.show(job.id).log()


def test_the_client_and_the_broker_choose_the_same_script(here, server):
    here.host("mkdir -p d/e; echo '# file' >s; echo '# inner' >d/e/s; ln -s e/s d/link")
    commands = {
        "python3 -s -W ignore -Xdev /inbox/s": "# file\n",
        "env A=1 bash --norc -euo pipefail /inbox/d/e//s": "# inner\n",
        "sh -c /inbox/s": "# file\n",
        "sh -es argument": "# stdin\n",
        "python3 /dev/stdin": "# stdin\n",
        "python3 -mtokenize": None,
        "python3 -c pass /inbox/s": None,
    }
    box = Outseal(server.url, token=server.token)
    for command, script in commands.items():
        flags = ["-i", "s=s", "-i", "d=d", "--stdin"]
        run = here.run(command.split(), *flags, feed=b"# stdin\n", code=None)["id"]
        assert box.show(run).script() == script, command
        server.read(f"/v1/runs/{run}/script", status=200 if script else 404)
    with pytest.raises(NotFound, match="no file"):
        box.show(here.run(["sh", "/inbox/d/link"], "-i", "d=d")["id"]).script()


def test_the_client_and_the_broker_find_the_same_script_in_a_shells_code(here, server):
    here.host("mkdir d; echo '# file' >s; echo '# inner' >'d/a b'")
    codes = {
        "cd /tmp && python3 /inbox/s": "# file\n",
        "cat /inbox/s | wc; A=1 timeout 5 sh -e '/inbox/d/a b'>out 2>&1": "# inner\n",
        'if true; then (exec sh \\\n "/inbox/"d/a\\ b); fi; sh /inbox/s': "# inner\n",
        "python3 </inbox/s": "# file\n",
        "echo 'a; sh /inbox/s' \"; sh /inbox/s\" # ; sh /inbox/s": None,
        "</inbox/s sort; python3 -c pass /inbox/s; sh /inbox/absent": None,
        "echo /inbox/s 'unclosed\\": None,
    }
    box = Outseal(server.url, token=server.token)
    for code, script in codes.items():
        run = here.run(["bash", "-ec", code], "-i", "s=s", "-i", "d=d", code=None)["id"]
        assert box.show(run).script() == script, code
        server.read(f"/v1/runs/{run}/script", status=200 if script else 404)


def test_scripts_and_verifying_a_history(client):
    work = client.channel("work")
    inputs = {"a.py": b"print(1)", "b.py": b"print(2)"}
    first = work.run_code("print('é')")
    assert first.script() == "print('é')"
    assert work.run(["python3", "-u", "/inbox/b.py"], inputs=inputs).script() == "print(2)"
    assert work.run(["sh"], stdin="echo 3").script() == "echo 3"
    assert work.run("cat; exit 1", stdin="data", inputs=inputs).script() is None

    work.reset(first)
    assert work.verify("all-success")["ok"]
    assert work.verify(history=True)["history"] == {"entries": 5, "outside_lineage": 3}
    with pytest.raises(VerificationError, match="all-success"):
        work.verify("all-success", history=True)
    with pytest.raises(ValueError, match="channel"):
        first.verify(history=True)


def test_asyncio(here, place):
    async def main():
        async with AsyncOutseal(**place) as box:
            work = box.channel("work")
            base = await work.run_code("open('f', 'w').write('1')", labels={"a": "b"})
            idea = await work.fork("idea")
            await idea.write("g", "2")
            assert (await work.merge(idea)).kind == "merge" and (await idea.drop()).ok
            work = await work.rename("final")
            assert b"+++ b/g" in await work.patch(base) and "open" in await base.script()
            assert (await work.apply(base, "out")).changes == {"g": "added"}
            assert ids(await box.history(labels={"a": "b"})) == [base.id]
            assert (await work.verify(history=True))["history"]["entries"] == 3

            await work.start("echo begun; sleep 60")
            (live,) = await box.live_runs()
            job = await box.attach(live)
            assert (await anext(aiter(job))).text == "begun\n"
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(job.wait(), 0.05)
            assert not await job.done() and (await box.cancel(live)).status == "cancelled"

    (here.home / "out").mkdir()
    asyncio.run(main())
    assert (here.home / "out/g").read_text() == "2"


def test_a_missing_program_is_named(here, server, monkeypatch):
    work = Outseal(server.url, token=server.token).channel("work")
    base = work.write("f", "")
    monkeypatch.setenv("OUTSEAL_PROGRAM", "absent")
    for call in (lambda: work.patch(base), lambda: work.apply(base, ".")):
        with pytest.raises(OutsealError, match="OUTSEAL_PROGRAM"):
            call()


def test_a_history_ends_where_a_rename_leaves_the_tokens_scope(here, server):
    here.sh("true", channel="outside")
    here.call("rename", "outside", "mine")
    work = Outseal(server.url, token=server.client("t", "--prefix=mine").token).channel("mine")
    (rename,) = work.history()
    assert rename.data["previous"].startswith("sha256:") and work.history(kind="run") == []
    with pytest.raises(NotFound, match="beneath"):
        work.rename("outside")


def test_altered_answers_are_refused(here, server, relay):
    box = Outseal(relay.url, token=server.token)
    work, other = box.channel("work"), box.channel("other")
    base = work.write("f", "")
    run = work.run_code("print('true-output', file=open('f', 'w')); print('true-output')")
    work.write("g", "", labels={"by": "true-name"})
    other.write("g", "")
    other.drop()
    other.write("g", "", labels={"by": "true-name"})
    work = work.rename("final")

    relay.replace(b"true-", b"fake-")
    all_refuse(run.script, work.history, lambda: list(box.attach(run)), lambda: work.patch(base))
    all_refuse(lambda: work.apply(base, "."))
    assert not (here.home / "f").exists()
    relay.be_honest()
    relay.ask = lambda data: data.replace(b"true-name", b"fake-name")
    all_refuse(lambda: work.write("h", "", labels={"by": "true-name"}), says="another request")
    relay.ask = lambda data: data.replace(b"kind=run", b"kind=put")
    all_refuse(lambda: work.history(kind="run"), says="filters")
    relay.ask = lambda data: data.replace(b"/final/history", b"/other/history")
    all_refuse(lambda: work.history(labels={"by": "true-name"}), says="out of its place")
    relay.be_honest()

    def without(wanted):
        relay.edit_json("items", lambda page: page.update(items=[*filter(wanted, page["items"])]))

    without(lambda row: row.get("channel") != "work")
    all_refuse(work.history, says="leaves entries out")
    # The drop that came before the channel's last head does not excuse its absence.
    without(lambda row: row.get("name") != "other")
    all_refuse(box.channels, says="leaves out the channel 'other'")
