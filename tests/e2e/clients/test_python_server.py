"""Tests that the Python client checks a server's answers.

The answers come through a relay that alters them, or follow a key rotation, or are compared with
the run object that the program itself gives.
"""

import asyncio
import base64
import contextlib
import hashlib
import http.server
import io
import json
import os
import subprocess
import sys
import tarfile
import threading

import pytest

from cell_code import DISPLAYED
from harness import REPO, Box, open_box, sha256
from http_server import Server, tar_of
from images import Image, busybox, load
from images import tar_of as tar_of_members
from network_namespace import OUTSIDE
from outseal import AsyncOutseal, Outseal, OutsealError, VerificationError

pytestmark = pytest.mark.unsanitized


class Relay(http.server.ThreadingHTTPServer):
    """Passes each request through `ask`, and each answer through `answer`. It then gives the
    answer a true length and ETag, so that only a signature can show the change."""

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), RelayHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = lambda target: server
        self.be_honest()

    def be_honest(self):
        self.ask = lambda data: data
        self.answer = lambda target, data: data

    def replace(self, old, new):
        self.answer = lambda target, data: data.replace(old, new)

    def edit_json(self, having, edit):
        """`edit` changes, in place, each JSON answer that has the field `having`."""

        def answer(target, data):
            if not data.startswith(b"{") or having not in (document := json.loads(data)):
                return data
            edit(document)
            return json.dumps(document).encode()

        self.answer = answer


class RelayHandler(http.server.BaseHTTPRequestHandler):
    def pass_on(self):
        relay = self.server
        body = relay.ask(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        target = relay.ask(self.path.encode()).decode()
        names = ("Authorization", "Idempotency-Key", "Last-Event-ID")
        headers = {name: self.headers[name] for name in names if name in self.headers}
        answer = relay.upstream(target).call(self.command, target, body or None, None, **headers)
        data = relay.answer(target, answer.data)
        if data is None:
            return self.send_error(502)
        self.send_response(answer.status)
        self.send_header("Content-Length", len(data))
        self.send_header("ETag", f'"sha256:{hashlib.sha256(data).hexdigest()}"')
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = pass_on

    def log_message(self, *words):
        pass


@pytest.fixture
def relay(here, server):
    with Relay(server) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        yield relay
        relay.shutdown()


@pytest.fixture
def client(here, server, relay):
    (here.home / "key.pem").write_bytes(here.out("key", "show"))
    here.sh("mkdir d; echo older >f; echo true-inner >d/true-name")
    here.sh("echo true-content >f; echo true-output; echo true-error >&2")
    return Outseal(relay.url, token=server.token, key="key.pem")


def all_refuse(*calls, says=None):
    for call in calls:
        with pytest.raises(VerificationError, match=says):
            call()


def test_an_altered_home_is_refused(here: Box, relay: Relay, client: Outseal) -> None:
    run = client.channel("c").run("echo true-content >~/true-name; cp ~/true-name ~/f")
    relay.replace(b"true-", b"fake-")
    all_refuse(
        lambda: run.ls(tree="home"),
        lambda: run.diff(tree="home"),
        lambda: run.download(".", "out", tree="home"),
    )
    relay.replace(b"true-content", b"fake-content")
    all_refuse(lambda: run.read("f", tree="home"))
    assert not (here.home / "out").exists()


def test_altered_content_is_refused_and_leaves_no_file(here, relay, client):
    work, run = client.channel("c"), client.show("c")
    (here.home / "out").mkdir()
    (here.home / "out/kept").write_text("as it was")
    relay.replace(b"true-", b"fake-")
    all_refuse(
        lambda: work.read("f"),
        lambda: run.read_text("f"),
        lambda: work.ls("d"),
        lambda: work.download("f", "out/new"),
        lambda: work.download("f", "out/kept"),
        lambda: work.download("d", "out/folder"),
        lambda: work.export("out/bundle.tar"),
        lambda: run.log("stdout"),
        lambda: run.log("stderr"),
        lambda: client.show("c").stdout,
        lambda: work.run("cat f").stdout,
        run.diff,
        run.verify,
    )
    assert os.listdir("out") == ["kept"] and (here.home / "out/kept").read_text() == "as it was"
    relay.be_honest()
    assert work.read("f") == b"true-content\n" and run.log() == b"true-output\n"


@pytest.mark.parametrize(
    "field, value",
    [
        ("exit_code", 0),
        ("status", "timeout"),
        ("stdout", "forged"),
        ("stderr", "forged"),
        ("changes", []),
        ("skipped", [{"path": "f", "reason": "secret"}]),
        ("env", ["A=forged"]),
        ("argv", ["true"]),
        ("state", "sha256:" + "0" * 64),
        ("home", None),
        ("root", "sha256:" + "0" * 64),
        ("home_omitted", True),
    ],
)
def test_an_altered_field_of_a_result_is_refused(relay, client, field, value):
    work = client.channel("c")
    job = work.start("touch made; exit 3")
    assert job.wait().exit_code == 3
    relay.edit_json("changes", lambda run: run.update({field: value}))
    all_refuse(job.wait, job.cancel, job.done, lambda: client.show("c"), says=field)


# The picture is not in the code as it stands, so that the relay changes only the result.
CELL = f"""
{DISPLAYED}
display(Displayed(png=b"true" + b"-picture"), Displayed(html="<b>table</b>"))
file = open("f")
"true" + "-value"
"""


@pytest.mark.parametrize(
    "edit",
    [
        lambda run: run.update(cell=None),
        lambda run: run["cell"].update(text="forged"),
        lambda run: run["cell"].update(lost=[], kept=["file"]),
        lambda run: run["cell"].update(exception={"name": "E", "message": "", "traceback": ""}),
        lambda run: run["cell"]["outputs"].reverse(),
        lambda run: run["cell"]["outputs"][0].update(mime="text/html"),
        lambda run: run["cell"]["outputs"][0].update(digest=sha256(b"fake-picture")),
        lambda run: run["truncated"].update(cell=True),
    ],
    ids=["removed", "text", "variables", "exception", "order", "type", "digest", "truncated"],
)
def test_an_altered_result_of_a_cell_is_refused(relay, client, edit):
    job = client.channel("c").start_cell(CELL)
    assert job.wait().cell.text == "'true-value'"
    relay.edit_json("changes", edit)
    all_refuse(job.wait, lambda: client.show("c"), says="is not what was signed")


def test_the_stored_parts_of_a_cell_are_checked(relay, client):
    work = client.channel("c")
    run = work.run_cell(CELL)
    picture = run.cell.outputs[0]
    assert picture.read() == b"true-picture"
    relay.replace(b"true-picture", b"fake-picture")
    all_refuse(picture.read, run._repr_html_, says="cut or changed")
    relay.replace(b"true-value", b"fake-value")
    all_refuse(lambda: client.show("c"), lambda: work.run_cell(CELL), says="its digest")
    relay.be_honest()
    relay.ask = lambda data: data.replace(b"/outputs/0", b"/outputs/1").replace(b"1 + 1", b"1 + 2")
    all_refuse(picture.read, says="cut or changed")
    all_refuse(lambda: work.run_cell("1 + 1"), says="another request")


def test_a_field_that_is_not_signed_is_not_passed_on(relay, client):
    relay.edit_json("changes", lambda run: (run.update(note="forged"), run.pop("exit_code")))
    run = client.channel("c").run("exit 3")
    assert run.exit_code == 3 and "note" not in run.data


def test_the_middle_of_a_long_log_is_checked(relay, client):
    relay.replace(b"\n100000\n", b"\n999999\n")
    all_refuse(lambda: client.channel("c").run("seq 200000").stdout)


def test_the_asyncio_client_checks_too(relay, client, server):
    async def main():
        async with AsyncOutseal(relay.url, token=server.token, key="key.pem") as box:
            work = box.channel("c")
            assert await work.read("f") == b"true-content\n"
            relay.replace(b"true-", b"fake-")
            for call in (lambda: work.read("f"), lambda: work.run("cat f"), work.verify):
                with pytest.raises(VerificationError):
                    await call()
            with pytest.raises(VerificationError):
                async for _ in await work.start("cat f"):
                    pass

    asyncio.run(main())


def test_an_altered_receipt_is_refused(relay, client):
    def edit(receipt):
        envelope = receipt["dsseEnvelope"]
        statement = base64.b64decode(envelope["payload"]).replace(b'"advanced":', b'"advanced": ')
        envelope["payload"] = base64.b64encode(statement).decode()

    relay.edit_json("dsseEnvelope", edit)
    work = client.channel("c")
    all_refuse(
        work.receipt,
        work.history,
        work.ls,
        client.channels,
        lambda: work.write("a", ""),
        lambda: work.run("true"),
        says="signature",
    )


def test_a_true_receipt_for_another_request_is_refused(here, relay, client):
    work = client.channel("c")
    here.sh("echo other >f", channel="d")
    (here.home / "input").write_text("asked")
    relay.ask = lambda data: data.replace(b"asked", b"other").replace(b'"c~1"', b'"d"')
    all_refuse(
        lambda: work.run("echo asked"),
        lambda: list(work.start("echo asked")),
        lambda: work.run("cat /inbox/a", inputs={"a": here.home / "input"}),
        lambda: work.write("f", "asked"),
        lambda: work.write("asked", ""),
        lambda: work.fork("asked"),
        lambda: work.reset("c~1"),
        lambda: work.upload("input"),
        says="another request",
    )
    relay.ask = lambda data: data.replace(b"/runs/c/", b"/runs/d/")
    all_refuse(lambda: work.read("f"), work.verify, says="another entry")


def test_a_head_that_the_client_has_seen_move_is_refused(relay, client):
    work, older = client.channel("c"), client.show("c").id
    work.write("f", "newer")
    relay.ask = lambda data: data.replace(b"/runs/c/", f"/runs/{older}/".encode())
    all_refuse(lambda: work.read("f"), work.verify, says="has moved on")


@pytest.mark.parametrize(
    "edit",
    [
        lambda page: page.update(items=page["items"] * 2),
        lambda page: page.update(items=page["items"][1:]),
        lambda page: page.update(items=page["items"][:-1]),
        lambda page: page["items"][0].update(exit_code=9, name="renamed"),
        lambda page: page.pop("items"),
    ],
    ids=["repeated", "newest left out", "oldest left out", "altered", "malformed"],
)
def test_a_listing_must_be_whole_and_in_order(relay, client, edit):
    work = client.channel("c")
    work.write("f", "")
    assert len(work.history()) == 3 and client.channels() == ["c"]
    relay.edit_json("items", edit)
    all_refuse(work.history, client.channels)


def test_a_listing_that_repeats_its_cursor_is_refused(relay, client):
    cursors = iter(["1"] * 20)
    relay.edit_json("items", lambda page: page.update(items=[], next=next(cursors, None)))
    all_refuse(client.channel("c").history, client.channels, says="does not end")


def test_a_write_that_a_proxy_cuts_off_is_reported_and_made_once(relay, client):
    def cut_off_once(target, data):
        relay.be_honest()

    relay.answer = cut_off_once
    entry = client.channel("new").write("f", "", executable=False)
    assert [each.id for each in client.channel("new").history()] == [entry.id]


def test_false_live_output_is_refused_once_the_run_has_ended(relay, client):
    work = client.channel("c")
    relay.replace(b'{"text":"4', b'{"text":"5')
    all_refuse(lambda: list(work.start("expr 2 + 2")), says="stdout that was shown")
    job = work.start("expr 2 + 2; sleep 0.1; echo more")
    assert next(iter(job)).text.startswith("5")
    all_refuse(job.wait, says="stdout that was shown")

    relay.replace(b'{"text":', b'{"other":')
    all_refuse(lambda: list(work.start("echo")), says="malformed")
    relay.replace(b'{"text":"\\uFFFD', b'{"text":"forged')
    assert [piece.text for piece in work.start(r"printf '\377'")] == ["\ufffd"]


def test_output_and_changes_cannot_be_passed_off_as_pruned_or_out_of_scope(relay, client):
    def without(content, **claims):
        def answer(target, data):
            if "part=entry" in target:
                with tarfile.open(fileobj=io.BytesIO(data)) as tar:
                    members = {member.name: tar.extractfile(member).read() for member in tar}
                kept = {name: body for name, body in members.items() if content not in body}
                return tar_of(
                    kept | {f"pruned/{target.split('/')[3]}": b""} if claims.get("pruned") else kept
                )
            if b'"truncated"' not in data:
                return data
            run = json.loads(data)
            del run["truncated"]
            return json.dumps(run | claims).encode()

        return answer

    work = client.channel("c")
    relay.answer = without(b"true-content", stdout="", pruned=True)
    all_refuse(lambda: work.run("cat f"), lambda: client.show("c"))
    relay.answer = without(b'"restored"', pruned=True)
    all_refuse(lambda: work.run_cell("1"), says="leaves out")
    relay.answer = without(b"outseal-tree-1", changes=[])
    all_refuse(lambda: work.run("rm f"), lambda: client.show("c"))


def test_an_honest_server_gives_what_the_program_gives(here, serve):
    here.sh("mkdir -p d/e empty gone; touch d/e/f file gone/x d.x; ln -s d link", channel="first")
    here.call("fork", "first", "c")
    script = r"""rm -r file gone empty link; mkdir file new; touch file/x empty link
        chmod 700 d; chmod +x d.x; ln -s nowhere d/e/l; mkfifo pipe
        touch "$(printf '\351\342\202')"; printf '\342\202\377'; seq 99999 >&2"""
    here.sh(script, "-e", "A=1", "-i", "i=@first:d", "--mount=/usr/share", "--log-size=100k")
    here.sh("true " + "x" * 70_000, "--allow-host=files.test")
    here.call("run", "-c", "c", "--cell", CELL.replace('"f"', '"/dev/null"'))
    here.sh("kill -9 $$", "--stdin", code=137)
    here.call("reset", "c", "c~2")
    here.call("prune", "c", "--keep=4")
    here.call("key", "rotate")
    here.call("put", "c", here.program)
    server = serve("-e", "OPERATOR=1")
    client, own = Outseal(server.url, token=server.token), Outseal()
    client.channel("c").run_code("import os; print(os.environ['B'])", env={"B": "2"})
    client.channel("c").run_cell(f"{DISPLAYED}\ndisplay(Displayed(png=b'a')); 'é\\0' * 10**5")
    client.channel("c").run_cell("raise KeyError('\\0')")

    for entry in server.every("/v1/runs"):
        run, local = client.show(entry["id"]), own.show(entry["id"])
        assert run.data == server.get(f"/v1/runs/{entry['id']}")
        assert (run.stdout, run.stderr, run.diff()) == (local.stdout, local.stderr, local.diff())
        assert run.ls() == local.ls() and run.receipt() == local.receipt()
    history = [entry.data for entry in client.channel("c").history()]
    assert history == server.every("/v1/channels/c/history")
    assert client.channel("c").ls("d/e") == own.channel("c").ls("d/e")
    own.close()


def test_entries_with_an_image_or_from_a_bundle_are_as_the_server_gives_them(here, user, serve):
    user.call("run", "-c", "c", "--cell", "6 * 7")
    theirs = user.sh("seq 99999; echo 1 >f", "-e", "A=1")
    user.call("export", "c", "b.tar")
    (here.home / "theirs.pem").write_bytes(user.out("key", "show"))
    here.call("key", "trust", "theirs.pem")
    here.call("import", user.home / "b.tar")
    load(here, Image(tar_of_members(*busybox())))
    here.call("replay", here.sh("true", "--image=tool:1")["id"])
    (here.home / "both.pem").write_bytes(here.out("key", "show") + user.out("key", "show"))
    server = serve()
    client = Outseal(server.url, token=server.token, key="both.pem")
    for entry in [theirs, *server.every("/v1/runs")]:
        assert client.show(entry["id"]).data == server.get(f"/v1/runs/{entry['id']}")
    run = client.show(theirs["id"])
    assert (run.stdout, run.read("f")) == ("", b"1\n") and "logs" in run.data["omitted"]


def test_a_scoped_token_reads_what_began_outside_its_scope(here, server):
    here.sh("echo 1 >f", channel="theirs")
    here.call("fork", "theirs", "c")
    here.sh("cp /inbox/f g", "--from=theirs", "-i", "f=@theirs:f", channel="c/run")
    scoped = server.client("mine", "--prefix=c")
    client = Outseal(server.url, token=scoped.token)
    for channel in client.channels():
        assert client.show(channel).data == scoped.get(f"/v1/runs/{channel.replace('/', '%2F')}")
        assert client.channel(channel).read("f") == b"1\n"


def test_receipts_of_version_1_verify(here, serve):
    subprocess.run(["tar", "-xf", REPO / "tests/fixtures/store-4.tar.xz"], check=True)
    (database,) = here.home.rglob("store.db")
    database.parent.rename(here.store)
    server = serve()
    client = Outseal(server.url, token=server.token)
    assert client.channels()
    for channel in client.channels():
        for entry in client.channel(channel).history():
            assert client.show(entry.id).data == server.get(f"/v1/runs/{entry.id}")
        assert client.channel(channel).run("true").ok


@pytest.mark.parametrize("first", ["python", "program"])
@pytest.mark.parametrize("address", ["http://LOCALHOST:{port}/", "unix:api.sock"])
def test_the_first_key_is_pinned_where_the_program_pins_it(here, serve, first, address):
    server = serve(listen=f"unix:{here.home}/api.sock") if "unix" in address else serve()
    url = address.format(port=server.url.rpartition(":")[2])
    here.env["OUTSEAL_TOKEN"] = server.token
    work = Outseal(url, token=server.token).channel("c")
    uses = [lambda: work.write("f", "1"), lambda: here.call("--remote", url, "channels")]
    for use in uses if first == "python" else reversed(uses):
        use()
    (pins,) = (here.home / ".config/outseal/servers").iterdir()
    assert pins.read_bytes() == here.out("key", "show")

    here.call("key", "rotate")
    here.sh("echo 2 >f")
    newcomer = Outseal(url, token=server.token).channel("c")
    all_refuse(work.ls, newcomer.ls, says=str(pins))
    pins.write_bytes(pins.read_bytes() + here.out("key", "show"))
    assert work.read("f") == b"2\n" and len(work.history()) == 2


def test_a_key_is_taken_from_the_environment_and_must_be_one(here, user, server, monkeypatch):
    here.sh("true")
    (here.home / "other.pem").write_bytes(user.out("key", "show"))
    monkeypatch.setenv("OUTSEAL_KEY", "other.pem")
    all_refuse(Outseal(server.url, token=server.token).channels, says="not trusted")
    for key, says in [("absent.pem", "No such file"), (here.store / "signing.key", "PUBLIC KEY")]:
        with pytest.raises(OutsealError, match=says):
            Outseal(server.url, token=server.token, key=key).channel("c").run("true")
    assert len(here.json("log")) == 1


def test_what_a_retired_key_signed_afterwards_is_refused(base, here, server, relay):
    with open_box(base, "whoever") as copy:
        here.sh("echo shared >f")
        copy.host("mkdir -m 700 store")
        here.call("backup", copy.store / "store.db")
        copy.host(f"cp {here.store}/signing.key store/")
        copy.token = server.token
        here.sh("echo before >f")
        here.call("key", "rotate")
        here.sh("echo after >f")
        (here.home / "all.pem").write_bytes(here.out("key", "show", "--all"))
        backdated, late = (copy.sh("echo forged >f")["id"] for _ in range(2))

        def connect():
            return Outseal(relay.url, token=server.token, key="all.pem")

        contents = [connect().show(ref).read_text("f") for ref in ("c", "c~1", "c~2")]
        assert contents == ["after\n", "before\n", "shared\n"]
        with contextlib.closing(Server(copy)) as served_copy:
            relay.upstream = lambda target: served_copy
            work = connect().channel("c")
            all_refuse(
                work.ls, work.history, lambda: work.write("f", "private"), says="retired key"
            )
            assert copy.json("show", "c")["id"] == late

            relay.upstream = lambda target: server if target == "/v1/signers" else served_copy
            all_refuse(lambda: connect().show(backdated), says="does not prove")
            all_refuse(lambda: connect().show(late), says="was retired by")


def test_plain_http_beyond_the_loopback_needs_asking_for(here, network, serve, monkeypatch):
    server = serve("--insecure-http", listen=f"{OUTSIDE}:0")
    for url in (server.url, "http://localhost.test", "http://0.0.0.0:1", "HTTP://[::]:1"):
        for kind in (Outseal, AsyncOutseal):
            with pytest.raises(OutsealError, match="insecure_http=True"):
                kind(url, token=server.token)
    assert "/v1/" not in server.log.read_text()
    for url in ("http://127.8.8.8:1", "http://[::1]:1", "http://localhost:1"):
        with pytest.raises(OutsealError, match="connection"):
            Outseal(url).channels()

    work = Outseal(server.url, token=server.token, insecure_http=True).channel("c")
    assert work.run("true").verify()["ok"]
    monkeypatch.setenv("OUTSEAL_INSECURE_HTTP", "1")
    assert Outseal(server.url, token=server.token).channel("c").verify()["ok"]


def test_a_private_broker_does_not_import_cryptography(here):
    source = "import sys, outseal; outseal.Outseal().channel('c').run('true'); print(*sys.modules)"
    assert "cryptography" not in subprocess.check_output([sys.executable, "-c", source], text=True)


def test_a_sessions_start_commands_and_end_are_checked(here, relay, client):
    allowed = {"sessions": True, "publish": True}
    here.set_policy({"grants": allowed, "tokens": {"all": {"grants": allowed}}})
    work = client.channel("c")
    earlier_end = work.session().stop()

    relay.ask = lambda data: data.replace(b'"idle": "5m"', b'"idle": "9m"')
    all_refuse(lambda: work.session(idle="5m"), says="another request")
    relay.be_honest()
    assert client.sessions() == []

    relay.edit_json("ports", lambda it: it.update(ports=[{"port": 1, "address": "127.0.0.1:1"}]))
    with work.session(publish=[8000]) as s:
        assert list(s.ports) == [8000] and client.sessions()[0].ports == {8000: None}
        relay.edit_json("ports", lambda it: it.update(id=earlier_end.id))
        all_refuse(work.attach, says="did not start a session")
        relay.edit_json("items", lambda it: it["items"][0].update(channel="other"))
        all_refuse(client.sessions, says="did not start a session")
        for field in "session", "session_event", "pause":
            relay.edit_json("pause", lambda it, field=field: it.update({field: None}))
            all_refuse(lambda: s.run("true"), says=field)
        relay.edit_json("pause", lambda it: it.update(earlier_end.data))
        all_refuse(s.stop, says="not for the end of that session")
        relay.be_honest()
    assert s.stop().session == s.id
