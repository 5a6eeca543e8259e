"""Tests that bad input gets one clear line and the right exit code, and loses nothing."""

import sqlite3
import subprocess

import pytest

from harness import in_private_mounts, need_root, wait_for

MISTAKES = [
    ("show nope", "no channel or id 'nope'"),
    ("verify nope", "no channel or id"),
    ("show run_000000", "no channel or id"),
    ("show c~5", "before the start"),
    ("show c~99999999999999999999999", "before the start"),
    ("show c~x", "not a REF"),
    ("show c:f", "not a REF"),
    ("log nope", "no channel"),
    ("ls c:absent", "no such file"),
    ("ls c:f/x", "not a folder"),
    ("cat c", "is a folder"),
    ("cat c:../f", "'..'"),
    ("cat sha256:abc", "64 hex digits"),
    (f"cat sha256:{'0' * 64}", "nothing in this store"),
    ("put c absent", "No such file"),
    ("put c /dev/null", "not a file or a folder"),
    ("put sha256 key.pem", "another channel name"),
    ("fork c", "too few"),
    ("diff c c c", "too many"),
    ("frobnicate", "no command"),
    ("key", "key show"),
    ("ls c --jso", "no flag '--jso'"),
    ("verify", "outseal verify REF"),
    ("verify c --key absent.pem", "No such file"),
    ("verify c --key receipt.json", "not an Ed25519 PUBLIC KEY"),
    ("verify c --key store/signing.key", "not an Ed25519 PUBLIC KEY"),
    ("verify --key key.pem --receipt /dev/zero", "larger than the limit"),
    ("verify --key key.pem --receipt receipt.json absent", "No such file"),
    ("verify c --require sucess", "choose from success"),
    ("verify c --checkpoint absent", "No such file"),
    ("verify c --path f", "--path PATH FILE"),
    ("verify --bundle artifact.tar", "cannot vouch for itself"),
    ("verify --key key.pem --bundle absent", "No such file"),
    ("why absent", "No such file"),
    ("why store", "folder"),
    ("why key.pem --depth deep", "whole number"),
    ("replay nope", "no channel or id"),
    ("report nope", "no channel or id"),
    ("export nope b.tar", "no channel or id"),
    ("export c absent/b.tar", "No such file"),
    ("import absent", "No such file"),
    ("key trust receipt.json", "not an Ed25519 PUBLIC KEY"),
    ("key distrust key.pem", "own key"),
    ("key distrust SHA256:abc", "has no key"),
    ("run -c c", "too few"),
    ("run -c", "needs a value"),
    ("run -c a -c b true", "given twice"),
    ("run -c ../x true", "not a channel name"),
    ("run --from nope true", "no channel or id"),
    ("run --expect c true", "name one with -c"),
    ("run --memory lots true", "512M"),
    ("run --memory 512 true", "'512' is 512 B"),
    ("run --timeout 0 true", "--timeout"),
    ("run --timeout -1 true", "not a time"),
    ("run --cpus 0 true", "--cpus"),
    ("run --pids 1.5 true", "whole number"),
    ("run --outbox-size 99999999999T true", "not a size"),
    ("run -e NAME true", "NAME=VALUE"),
    ("run -i data true", "NAME=PATH"),
    ("run -i x=absent true", "input 'x': cannot read absent"),
    ("run -i x=@c:absent true", "no such file"),
    ("run -i ../x=key.pem true", "cannot name an input"),
    ("run -i x=key.pem -i x=key.pem true", "two inputs"),
    ("run --image python true", "outseal image pull python:latest"),
    ("run --image= true", "not an image's name"),
    ("run --runtime runsc true", "add --engine docker"),
    ("run --engine docker true", "name one with --image"),
    ("run --engine docker --image tool true", "cannot reach the Docker daemon"),
    ("run --atomic=no true", "takes no value"),
    ("run --allow-host https://a.test/ true", "write HOST or HOST:PORT alone"),
    ("run --allow-host a.test,b.test true", "one at a time"),
    ("run --allow-host a.test:0 true", "port from 1 to 65535"),
    ("run --allow-host * true", "*.example.org"),
    ("run --allow-host 127.1 true", "four plain numbers"),
    ("run --allow-host bücher.test true", "xn--"),
    ("run --gateway https://a.test/ true", "write NAME=URL"),
    ("run --gateway g=a.test true", "begin it with https://"),
    ("run --gateway g=https://me:word@a.test true", "credential in policy.json"),
    ("run --gateway g=https://a.test/?key=1 true", "login or a query"),
    ("run --gateway g=https://a.test/a/../b true", "'..'"),
    ("run --gateway a-b=http://a.test --gateway A_B=http://b.test true", "$OUTSEAL_GATEWAY_A_B"),
    ("run -i https://a.test/?a=b true", "write NAME=URL"),
    ("run -i x=ftp://me:word@a.test/ true", "input 'x': only a URL that begins with https://"),
    ("run -i x=https://a.test:x/ true", "host or port is malformed"),
    ("run -i x=https://a.test/#sha256=abc true", "64 hex digits"),
    (f"run -i x=https://a.test/{'x' * 9000} true", "too long"),
    ("run " + "--allow-host a.test " * 257 + "true", "at most 256"),
    ("run --mount absent true", "No such file"),
    ("run --mount key.pem:/key.pem true", "give one path"),
    ("run --secret ABSENT true", "export it"),
    ("run --secret NAME=value true", "no value"),
    ("run --secret HOME true", "plain variable HOME"),
    ("grants --since 2026", "like 2h"),
    ("grants --since 2026-02-30", "not a time"),
    ("drill true", "no command"),
    ("drill --allow-host a/b", "HOST:PORT"),
]


def test_mistakes_are_named_and_change_nothing(box):
    box.sh("echo x >f")
    box.export_proof()
    log = box.json("log")
    for line, says in MISTAKES:
        box.refused(*line.split(), code=125 if line.startswith("run") else 2, says=says)
    assert box.json("log") == log
    assert box.workspaces() == []


def test_endless_stdin_is_refused(solo):
    with open("/dev/zero", "rb") as zeros:
        result = solo.call("run", "--stdin", "--outbox-size", "1M", "cat", stdin=zeros, code=125)
    assert b"--outbox-size" in result.stderr


def test_a_folder_nested_too_deep_is_refused(solo):
    solo.host(f"mkdir -p {'d/' * 129}")
    solo.refused("put", "c", "d", code=2, says="128 deep")
    solo.call("put", "c", "d/.")


@pytest.mark.parametrize("text", ["", "{}", "[" * 100_000, '{"mediaType": "application/vnd.dev'])
def test_what_is_not_a_receipt_does_not_verify(solo, text):
    (solo.home / "key.pem").write_bytes(solo.out("key", "show"))
    (solo.home / "r").write_text(text)
    solo.refused("verify", "--key", "key.pem", "--receipt", "r", code=1, says="not a whole receipt")


@pytest.mark.parametrize(
    "spoil, says",
    [
        ("chmod 0 store/signing.key", "Permission denied"),
        ("rm store/signing.key", "No such file"),
        ("echo junk >store/signing.key", "not an Ed25519 PRIVATE KEY"),
        ("cp other/signing.key store", "not the key that signed"),
    ],
)
def test_a_bad_key_is_never_replaced(user, spoil, says):
    user.sh("echo x >f")
    user.call("--store", "other", "key", "show")
    user.host(f"cp store/signing.key saved; touch g; {spoil}")
    before = user.host("ls -l --full-time store/signing.key 2>&1 || true")
    user.refused("run", "-c", "new", "true", code=125, says=says)
    user.refused("put", "new", "g", code=2, says=says)
    assert user.host("ls -l --full-time store/signing.key 2>&1 || true") == before
    user.host("cp -f saved store/signing.key")
    assert user.sh("cat f")["stdout"] == "x\n"


def test_a_store_from_a_newer_version_is_left_alone(box):
    box.sh("true")
    box.sql("PRAGMA user_version = 99")
    before = (box.store / "store.db").read_bytes()
    box.refused("log", code=2, says="upgrade Outseal")
    box.refused("run", "true", code=125, says="newer version")
    assert (box.store / "store.db").read_bytes() == before


@pytest.mark.parametrize("kind", ["file", "folder", "junk", "empty", "foreign"])
def test_what_is_not_a_store_is_left_alone(solo, kind):
    if kind == "file":
        solo.store.write_text("my notes")
    else:
        solo.store.mkdir()
        name = "cache of notes" if kind == "folder" else "store.db"
        (solo.store / name).write_text("my notes" * 100 if kind in ("folder", "junk") else "")
    if kind == "foreign":
        sqlite3.connect(solo.store / "store.db").executescript("CREATE TABLE t (n)").close()
    look = "find store -printf '%p %m %s\\n'; find store -type f -exec cksum {} +"
    before = solo.host(look)
    solo.refused("channels", code=2, says="store")
    line = solo.refused("run", "true", code=125, says="store")
    assert "not a store" in line or "not an Outseal store" in line
    assert solo.host(look) == before


def test_another_users_store_is_not_written_to(solo, user):
    need_root()
    user.sh("echo x >f")
    solo.refused("--store", user.store, "run", "true", code=125, says="another user")
    assert solo.text("--store", user.store, "cat", "c:f") == "x\n"
    assert user.sh("cat f")["stdout"] == "x\n"


@pytest.fixture
def small_disk(box):
    """Puts the store on 32 MiB of its own, in a mount namespace that a process holds open."""
    need_root()
    box.store.mkdir()
    mount = f"mount -t tmpfs -o size=32M,uid={box.uid},mode=700 none {box.store}; touch ready"
    with subprocess.Popen([*in_private_mounts(mount), "cat"], cwd=box.home, stdin=-1) as holder:
        wait_for((box.home / "ready").exists)
        box.become = [
            "nsenter",
            f"--mount=/proc/{holder.pid}/ns/mnt",
            "env",
            "-C",
            box.home,
        ] + box.become
        box.sh("echo kept >f")
        yield box


def assert_nothing_lost(box):
    assert box.sh("cat f; ls")["stdout"] == "kept\nf\n"
    box.call("verify", "c")


def test_a_full_disk_refuses_until_there_is_room(small_disk):
    box = small_disk
    box.host("head -c 100k /dev/urandom >new; head -c 64M /dev/zero >store/ballast 2>&- || true")
    box.refused("run", "-c", "c", "touch", "g", code=125, says="free some disk space")
    box.refused("put", "c", "new", code=2, says="free some disk space")
    box.host("rm store/ballast")
    assert_nothing_lost(box)


def test_a_run_that_fills_the_disk_is_ended(small_disk):
    said = small_disk.call("run", "sh", "-c", "head -c 64M /dev/urandom >big", code=125).stderr
    assert b"free some disk space" in said and b"the outbox is kept" in said
    small_disk.host("rm -r store/kept/run_*")
    assert_nothing_lost(small_disk)


def test_a_seal_that_fills_the_disk_fails_and_moves_nothing(small_disk):
    result = small_disk.call(
        "run", "-q", "-c", "c", "sh", "-c", "head -c 20M /dev/urandom >g", code=125
    )
    assert result.stderr.count(b"\n") == 1 and b"free some disk space" in result.stderr
    assert small_disk.json("log")[0]["status"] == "failed"
    assert_nothing_lost(small_disk)


def test_a_put_too_large_for_the_disk_leaves_it_usable(small_disk):
    small_disk.host("head -c 200M /dev/urandom >big")
    mounts = small_disk.become[:2]
    subprocess.run([*mounts, "mount", "-o", "remount,size=128M", small_disk.store], check=True)
    small_disk.refused("put", "c", "big", code=2, says="free some disk space")
    assert_nothing_lost(small_disk)
    assert int(small_disk.host("du -sk store").split()[0]) < 1024
