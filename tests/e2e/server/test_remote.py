"""Tests the command line against honest and dishonest servers."""

import base64
import json
import signal
from types import SimpleNamespace

import pytest

from bundle_checks import judge_bundle
from forge import Bundle, Key
from harness import DEADLINE, MIB, wait_for
from network_namespace import redirect

READS = [
    *[(verb, "c", "--json") for verb in ("ls", "show", "log", "grants")],
    ("ls", "c:d", "--json"),
    ("show", "c~1", "--json"),
    ("cat", "c:d/big"),
    ("cat", "c~1:old"),
    ("tar", "c"),
    ("tar", "c", "--state"),
    ("diff", "c~1", "c"),
    ("receipt", "c"),
    ("channels", "--json"),
    ("log",),
    ("checkpoint",),
    ("key", "show"),
    ("key", "show", "--json"),
]


def make_history(box):
    box.sh("mkdir d; echo older-content >old; seq 200000 >d/big; ln -s old link")
    box.sh("rm old; echo true-content >f; echo true-output", "--mount=/usr/share")


def test_each_read_is_as_on_the_host(server, solo, far):
    make_history(solo)
    box = far(server)
    for words in READS:
        assert box.out(*words) == solo.out(*words), words
    box.call("get", "c~1", "out")
    assert box.host("cat out/link; wc -l <out/d/big") == "older-content\n200000\n"
    assert box.json("verify", "c", "--require=success")["entries"] == 2
    assert box.json("verify", "c", "--require=complete")["ok"]
    box.refused("verify", "c", "--require=hermetic", code=1, says="hermetic")
    box.call("export", "c", solo.home / "b.tar")
    assert judge_bundle(solo, "b.tar")["entries"] == 2 and not box.store.exists()


def test_a_job_of_several_steps(server, solo, far):
    box = far(server)
    box.host("mkdir -p src/d; echo 1 >src/d/a; ln -s d/a src/link; echo 'echo tool' >t; chmod +x t")
    assert box.json("put", "c", "src/.", "t")["caller"] == "token:all"
    script = r"./t; cat link /inbox/in/d/a -; printf '\377%s' $V; echo err >&2; echo 2 >d/a; exit 7"
    flags = "-q", "-c", "c", "-i", "in=src", "-e", "V=v", "--stdin", "--timeout=9.5s"
    result = box.call("run", *flags, "sh", "-c", script, feed=b"\0fed\n", code=7)
    assert (result.stdout, result.stderr) == (b"tool\n1\n1\n\0fed\n\xffv", b"err\n")
    assert solo.json("show", "c")["limits"]["timeout_ms"]["value"] == 9500
    assert box.sh("sleep 9", "--timeout=.2", "--atomic", code=124) == solo.json(
        "show", solo.json("log")[0]["id"]
    )
    box.call("fork", "c", "team/d")
    box.call("reset", "team/d", "c~1")
    assert box.sh("cat d/a /inbox/a", "-i", "a=@c:d/a", channel="team/d")["stdout"] == "1\n2\n"
    assert box.json("verify", "team/d")["ok"]


def test_more_changes_than_are_listed_are_still_counted(server, far):
    box = far(server)
    script = "for d in a b c; do mkdir $d; (cd $d; seq -f $d%g 600 | xargs touch); done"
    assert b", 1800 added" in box.call("run", "-c", "c", "sh", "-c", script).stderr


def test_output_is_live_and_ctrl_c_cancels(server, solo, far):
    process = far(server).start_sh("echo 1 >a; echo started; sleep 60")
    process.send_signal(signal.SIGINT)
    assert process.wait(DEADLINE) == 130 and solo.json("show", "c")["status"] == "cancelled"


def test_a_closed_pipe_does_not_leave_the_code_running(server, solo, far):
    process = far(server).start_sh("while echo y; do sleep .01; done")
    process.stdout.close()
    assert process.wait(DEADLINE) == 130 and server.every("/v1/queue") == []


def test_large_output_arrives_exactly(server, far):
    script = "head -c 3M /dev/urandom | tee f"
    box = far(server)
    out = box.out("run", "-c", "c", "--log-size=1M", "sh", "-c", script)
    assert len(out) == 3 * MIB and out == box.out("cat", "c:f")


def test_a_restart_in_the_middle_is_ridden_out(serve, solo, far):
    listen = f"unix:{solo.home}/api.sock"
    server = serve(listen=listen)
    process = far(server).start_sh("echo started; sleep 60")
    server.kill()
    serve(listen=listen)
    assert process.wait(40) == 125 and b"interrupted" in process.stderr.read()


def test_a_full_queue_is_waited_for(serve, far):
    server = serve("--workers=1", "--queue=0")
    held = server.start("echo started; sleep 60")
    process = far(server).start("run", "-q", "echo", "hi")
    wait_for(lambda: " 429 " in server.log.read_text())
    server.post(f"/v1/runs/{held}/cancel")
    assert process.communicate(timeout=30) == (b"hi\n", b"")


def test_ctrl_c_ends_the_wait_for_a_queue_and_twice_for_a_silent_server(serve, far):
    server = serve("--workers=1", "--queue=0")
    box = far(server)
    running, waiting = box.start_sh("echo started; sleep 60"), box.start("run", "true")
    wait_for(lambda: " 429 " in server.log.read_text())
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait(DEADLINE) == 130 and len(server.every("/v1/queue")) == 1
    server.process.send_signal(signal.SIGSTOP)
    running.send_signal(signal.SIGINT)
    running.send_signal(signal.SIGTERM)
    assert running.wait(DEADLINE) == 130
    server.kill()


def test_no_part_of_a_store_is_uploaded(server, solo, far):
    box = far(server)
    box.call("run", "--store=mine", "true")
    box.host("ln -s mine/signing.key link")
    for path in ("mine/signing.key", "mine", "mine/cache/.."):
        box.refused("put", "c", path, code=2, says="part of a store")
    box.refused("run", "-i", "k=link", "true", code=125, says="part of a store")
    assert box.json("put", "c", ".")["skipped"] == [{"path": "mine", "reason": "store"}]
    assert solo.names() == ["key.pem", "link"]


def test_a_scoped_token_works_on_a_fork_from_outside(server, solo, far):
    solo.sh("echo 1 >f", channel="theirs")
    solo.call("fork", "theirs", "c")
    box = far(server.client("mine", "--prefix=c"))
    box.host("echo 2 >in")
    assert box.sh("cat f /inbox/i", "-i", "i=in")["stdout"] == "1\n2\n"
    assert [entry["kind"] for entry in box.json("log", "c")] == ["run", "fork"]
    assert box.json("show", "c~1")["kind"] == "fork"
    box.refused("verify", "c", code=2, says="scope")
    box.refused("ls", "theirs", code=2, says="no channel")


def test_the_first_key_is_pinned_and_another_is_refused(server, solo, far):
    box = far(server, pinned=False)
    assert b"is now pinned" in box.call("run", "-c", "c", "true").stderr
    assert box.call("ls", "c").stderr == b""
    solo.call("key", "rotate")
    solo.sh("true")
    (pins,) = (box.home / ".config/outseal/servers").iterdir()
    box.refused("ls", "c", code=1, says=str(pins))
    box.refused("key", "show", code=1, says=str(pins))
    pins.write_bytes(pins.read_bytes() + solo.out("key", "show"))
    assert box.json("verify", "c")["entries"] == 2


def test_tls_is_checked(serve, certificates, far):
    pem = certificates / "server.pem"
    box = far(serve("--tls-cert", pem, "--tls-key", pem))
    box.refused("channels", code=2, says="certificate")
    box.env["SSL_CERT_FILE"] = str(certificates / "ca.pem")
    assert box.sh("echo hi")["stdout"] == "hi\n"


def test_mistakes_are_named(server, far):
    box = far(server)
    box.refused("fsck", code=2, says="does not work through a server")
    box.refused("cat", "sha256:" + "0" * 64, code=2, says="nothing by digest")
    box.refused("run", "--mount=/usr/share", "true", code=125, says="policy")
    box.refused("run", "-i", "a=absent", "true", code=125, says="absent")
    box.refused("--remote=127.0.0.1:1", "log", code=2, says="https://HOST")
    box.call("key", "show", "--store=mine")
    assert box.json("log", "--store=mine") == []
    box.env["OUTSEAL_TOKEN"] = "wrong"
    box.refused("log", code=2, says="OUTSEAL_TOKEN")
    server.close()
    box.refused("log", code=2, says=server.url)


@pytest.fixture
def lying_proxy(network, serve, solo, far):
    """Starts a proxy that passes each target, body and answer through its `edit`."""
    server = serve()
    make_history(solo)

    def relay(site):
        names = ("Idempotency-Key", "Last-Event-ID")
        headers = {name: site.headers[name] for name in names if name in site.headers}
        target, body = lying_proxy.edit(site.path.encode()).decode(), lying_proxy.edit(site.body)
        answer = server.call(site.command, target, body, None, **headers)
        site.answer(answer.status, lying_proxy.edit(answer.data))

    site = network.local_site({"*": relay})
    box = far(SimpleNamespace(url=site.url, token=server.token))
    lying_proxy = SimpleNamespace(box=box, site=site, edit=lambda data: data)
    assert box.text("cat", "c:f") == "true-content\n"
    return lying_proxy


def test_changed_content_is_never_passed_on(lying_proxy):
    lying_proxy.edit = lambda data: data.replace(b"true-", b"fake-")
    for words in [
        ("cat", "c:f"),
        ("get", "c", "out"),
        ("tar", "c"),
        ("tar", "c", "--state"),
        ("show", "c"),
        ("verify", "c"),
        ("export", "c", "b.tar"),
    ]:
        result = lying_proxy.box.call(*words, code=1)
        assert b"fake-" not in result.stdout, words
    assert lying_proxy.box.host("cat out/f b.tar 2>/dev/null || true") == ""


def test_an_older_servers_bundle_is_saved_only_if_all_its_parts_were_asked_for(lying_proxy, solo):
    solo.call("export", "c", "all.tar", "--with=inputs,logs,env")
    bundle = Bundle(solo.home / "all.tar")
    for name in "format", "manifest":
        bundle[name] = bundle[name].replace(b"outseal-bundle-2", b"outseal-bundle-1")
    old = bundle.seal(Key(solo.store)).tar()
    lying_proxy.edit = lambda data: old if b"outseal-bundle-2" in data else data
    box = lying_proxy.box
    box.refused("export", "c", "b.tar", code=2, says="always hold inputs")
    assert not (box.home / "b.tar").exists()
    box.call("export", "c", "b.tar", "--with=inputs,logs,env")
    assert (box.home / "b.tar").read_bytes() == old


def test_a_changed_receipt_is_refused(lying_proxy):
    def edit(data):
        if b"dsseEnvelope" not in data:
            return data
        receipt = json.loads(data)
        statement = base64.b64decode(receipt["dsseEnvelope"]["payload"])
        changed = statement.replace(b'"exitCode":0', b'"exitCode":1')
        receipt["dsseEnvelope"]["payload"] = base64.b64encode(changed).decode()
        return json.dumps(receipt).encode()

    lying_proxy.edit = edit
    for verb in ("show", "log", "ls", "receipt"):
        lying_proxy.box.refused(verb, "c", code=1, says="signature")


def test_a_true_receipt_of_something_else_is_refused(lying_proxy, solo):
    solo.sh("echo other >f", channel="d")
    lying_proxy.edit = lambda data: data.replace(b"/runs/c/", b"/runs/d/")
    lying_proxy.box.refused("cat", "c:f", code=1, says="another entry")
    lying_proxy.edit = lambda data: data.replace(b"/channels/c/", b"/channels/d/")
    lying_proxy.box.refused("log", "c", code=1, says="out of its place")
    lying_proxy.box.refused("put", "c", "key.pem", code=1, says="another request")
    lying_proxy.edit = lambda data: data.replace(b'"false"', b'"true"')
    lying_proxy.box.refused("run", "false", code=125, says="another request")


@pytest.mark.parametrize(
    "change",
    [
        lambda page: page | {"items": page["items"] + page["items"]},
        lambda page: {"items": [], "next": "1"},
        lambda page: {},
    ],
    ids=["repeated", "endless", "no items"],
)
def test_a_listing_must_be_in_order_and_end(lying_proxy, change):
    def edit(data):
        return json.dumps(change(json.loads(data))).encode() if b'"items"' in data else data

    lying_proxy.edit = edit
    for verb in ("log", "channels", "grants"):
        assert b"not to be believed" in lying_proxy.box.call(verb, code=1).stderr


def test_changes_that_are_withheld_are_not_taken_for_none(lying_proxy, solo):
    lying_proxy.edit = lambda data: data.replace(b"part=entry", b"part=tree")
    solo.sh("echo 2 >f; touch stdout; echo 2")
    solo.sh("echo 2 >stderr; : >empty; rm f; echo 2")
    assert "changes    withheld" in lying_proxy.box.text("show", "c")


def test_false_live_output_fails_the_run(lying_proxy):
    lying_proxy.edit = lambda data: data.replace(b'{"text":"4', b'{"text":"5')
    result = lying_proxy.box.call("run", "expr", "2", "+", "2", code=125)
    assert b"not what its receipt signs" in result.stderr


def test_the_token_follows_no_redirect(lying_proxy, network):
    other = network.local_site({})
    lying_proxy.site.routes["*"] = redirect(other.url)
    lying_proxy.box.refused("log", code=2, says="302")
    assert other.connections == 0
