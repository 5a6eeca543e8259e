"""Tests `--remote` against a store whose key was rotated, and a copy that kept the old key."""

import contextlib
from types import SimpleNamespace

import pytest

from harness import open_box
from http_server import Server

READS = [("cat", "c:f"), ("show", "c"), ("log",), ("verify", "c"), ("export", "c", "b.tar")]


@pytest.fixture
def stores(base, solo):
    """`solo` is copied, gains an entry, rotates its key and gains another. The copy gains two."""
    with open_box(base, "whoever") as copy, open_box(base, "whoever") as client:
        solo.sh("echo shared >f")
        solo.token = copy.token = solo.text("token", "create", "all").strip()
        copy.host(f"cp -a {solo.store} store")
        (client.home / "old.pem").write_bytes(solo.out("key", "show"))
        solo.sh("echo before >f")
        solo.call("key", "rotate")
        solo.sh("echo after >f")
        (client.home / "new.pem").write_bytes(solo.out("key", "show"))
        (client.home / "all.pem").write_bytes(solo.out("key", "show", "--all"))
        backdated, late = (copy.sh("echo forged >f")["id"] for _ in range(2))
        client.env["OUTSEAL_TOKEN"] = solo.token
        yield SimpleNamespace(copy=copy, client=client, backdated=backdated, late=late)


@contextlib.contextmanager
def serving(box, client, **options):
    with contextlib.closing(Server(box, **options)) as server:
        client.env["OUTSEAL_URL"] = server.url
        yield server


@pytest.mark.parametrize("keys", [["all.pem"], ["old.pem", "new.pem"], ["new.pem", "old.pem"]])
def test_a_client_that_is_given_both_keys_refuses_the_copy(solo, stores, keys):
    client, flags = stores.client, [f"--key={key}" for key in keys]
    with serving(solo, client):
        for ref, content in [("c", "after"), ("c~1", "before"), ("c~2", "shared")]:
            assert client.text("cat", f"{ref}:f", *flags) == f"{content}\n"
        assert client.json("log", *flags) == solo.json("log")
        assert client.json("verify", "c", *flags)["entries"] == 3
    with serving(stores.copy, client):
        for words in [*READS, ("checkpoint",), ("key", "show"), ("put", "c", "old.pem")]:
            client.refused(*words, *flags, code=1, says="retired key")
        client.refused("run", *flags, "-c", "c", "true", code=125, says="retired key")
    assert stores.copy.json("show", "c")["id"] == stores.late


@pytest.mark.parametrize("met", ["before the rotation", "after it"])
def test_a_client_that_has_pinned_both_keys_refuses_the_copy(solo, stores, met):
    client, listen = stores.client, f"unix:{stores.client.home}/api.sock"
    with serving(solo, client, listen=listen):
        assert b"pinned" in client.call("ls", "c").stderr
        if met == "before the rotation":
            (pins,) = (client.home / ".config/outseal/servers").iterdir()
            client.host(f"cat old.pem new.pem >{pins}")
        assert client.text("cat", "c~2:f") == "shared\n"
    with serving(stores.copy, client, listen=listen):
        for words in READS:
            client.refused(*words, code=1, says="retired key")


def test_a_copy_is_refused_although_it_trusts_and_imports_from_the_new_key(solo, stores):
    client = stores.client
    solo.call("export", "c", stores.copy.home / "b.tar")
    stores.copy.call("key", "trust", client.home / "new.pem")
    stores.copy.call("import", "b.tar")
    with serving(stores.copy, client):
        client.refused("cat", "c:f", "--key=all.pem", code=1, says="retired key")


def test_the_true_rotation_does_not_vouch_for_the_entries_of_the_copy(network, solo, stores):
    client = stores.client
    with serving(solo, client) as original, serving(stores.copy, client) as copy:

        def relay(site):
            source = original if site.path == "/v1/signers" else copy
            answer = source.call("GET", site.path, status=None)
            site.answer(answer.status, answer.data)

        client.env |= {
            "OUTSEAL_URL": network.local_site({"*": relay}).url,
            "OUTSEAL_KEY": "all.pem",
        }
        client.refused("cat", f"{stores.backdated}:f", code=1, says="does not prove")
        client.refused("cat", f"{stores.late}:f", code=1, says="retired it")
        client.refused("checkpoint", code=1, says="was retired by")


def test_the_keys_of_a_store_that_was_imported_from_are_not_taken_for_successors(solo, stores):
    client, importer = stores.client, stores.copy
    importer.host("rm -r store")
    del importer.token
    solo.call("export", "c", importer.home / "b.tar")
    importer.call("key", "trust", client.home / "all.pem")
    imported = importer.json("import", "b.tar")
    importer.call("fork", imported["id"], "c")
    (client.home / "own.pem").write_bytes(importer.out("key", "show"))
    with serving(importer, client) as server:
        client.env["OUTSEAL_TOKEN"] = server.token
        flags = "--key=all.pem", "--key=own.pem"
        assert client.json("verify", "c", *flags)["ok"]
        assert client.text("cat", f"{solo.json('show', 'c')['id']}:f", *flags) == "after\n"


def test_a_scoped_token_reads_across_a_rotation_and_is_shown_no_other_entry(solo, stores):
    client = stores.client
    solo.sh("true", channel="private")
    with serving(solo, client) as server:
        scoped = server.client("mine", "--prefix=c")
        client.env["OUTSEAL_TOKEN"] = scoped.token
        assert client.text("cat", "c~1:f", "--key=all.pem") == "before\n"
        assert scoped.get("/v1/signers")["samples"] == []
        scoped.get("/v1/runs/c/inclusion?size=1", status=409)
        scoped.get("/v1/runs/c/inclusion?size=99", status=409)
