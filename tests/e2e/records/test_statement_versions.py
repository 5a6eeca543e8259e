"""Tests statements of version 1 beside those of version 2, and content of neither version."""

import pytest

import forge
from bundle_checks import judge_bundle, through
from fixture_files import unpack
from forge import Bundle, Key, place, request

LONG = "LONG=" + "x" * 70000  # what one run of the fixture was given with -e


@pytest.fixture
def old_run(solo):
    """Unpacks the released store, and returns the id of its run that has a variable."""
    unpack(solo, "store-4.tar.xz")
    return next(run["id"] for run in solo.json("log") if "joined" in " ".join(run["argv"]))


def test_both_versions_verify_in_one_lineage(solo, old_run):
    solo.sh("cat joined; seq 20000", "-e", "NEW=value")
    assert [place(solo.statement(ref))["version"] for ref in (old_run, "c")] == [1, 2]
    (solo.home / "all.pem").write_bytes(solo.out("key", "show", "--all"))
    keys = ["all.pem", *(str(path) for path in solo.store.glob("trusted/*.pem"))]
    for flags in [], ["--with=inputs,logs,env,states"]:
        assert solo.json("export", "c", "b.tar", *flags)["exposed"] == [old_run]
        assert (
            judge_bundle(solo, "b.tar", keys=keys)["entries"] == solo.json("verify", "c")["entries"]
        )
    assert f"{old_run} has a version 1 receipt" in solo.text("export", "c", "b.tar")


def test_a_server_masks_what_it_can_of_a_version_1_receipt(solo, old_run, serve):
    server = serve()
    assert LONG in solo.json("show", old_run)["env"]
    assert {"LONG=***", "TZ=UTC"} <= set(server.get(f"/v1/runs/{old_run}")["env"])
    masked = [item for item in server.get(f"/v1/runs/{old_run}")["env"] if item.endswith("=***")]
    assert masked == ["LONG=***"]  # PATH and HOME had other standard values then.
    assert b"xxxx" not in server.read("/v1/runs/c/report")
    trusted = [f"--key={path}" for path in solo.store.glob("trusted/*.pem")]
    made = solo.json("export", "c", "b.tar", *through(solo, server), *trusted)
    assert made["exposed"] == [old_run]


def test_a_replay_of_a_version_1_run_does_not_sign_its_values_again(solo, old_run):
    again = solo.json("replay", old_run)
    assert again["same"] and LONG in again["replay"]["env"]
    assert again["replay"]["env"] == solo.json("show", old_run)["env"]
    assert "HOME=/tmp" in again["replay"]["env"] and again["replay"]["home"] is None
    assert "LONG" in request(solo.statement(again["replay"]["id"]))["env"]


def test_a_format_1_bundle_still_may_not_lack_a_log(solo):
    solo.sh("echo logged")
    solo.call("export", "c", "b.tar")
    bundle = Bundle(solo.home / "b.tar")
    for name in "format", "manifest":
        bundle[name] = bundle[name].replace(b"outseal-bundle-2", b"outseal-bundle-1")
    (solo.home / "bad.tar").write_bytes(bundle.seal(Key(solo.store)).tar())
    judge_bundle(solo, "bad.tar", says="stdout")


@pytest.mark.parametrize(
    "where", [("buildDefinition", "resolvedDependencies"), ("runDetails", "byproducts")]
)
def test_unknown_content_is_not_verified_replayed_or_deleted(solo, where):
    solo.sh("true")
    later = {"name": "later", "digest": {"sha256": "0" * 64}}
    forge.rewrite(solo, "c", lambda it: it["predicate"][where[0]][where[1]].append(later))
    solo.export_proof()
    solo.call("export", "c", "b.tar")
    for words in [
        ["verify", "c"],
        ["verify", "--key=key.pem", "--receipt=receipt.json"],
        ["verify", "--key=key.pem", "--bundle=b.tar"],
        ["replay", "c"],
        ["gc"],
    ]:
        solo.refused(*words, code=2, says="upgrade Outseal")


@pytest.mark.parametrize("field", [{"stdinFails": "yes"}, {"seals": {"id": "run_0"}}])
def test_a_malformed_field_of_version_2_is_refused(solo, field):
    solo.sh("true")
    forge.rewrite(solo, "c", lambda statement: request(statement).update(field))
    solo.refused("verify", "c", code=1, says="malformed")


def test_a_later_version_is_refused(solo):
    solo.sh("true")
    assert place(solo.statement())["version"] == 2
    forge.rewrite(solo, "c", lambda statement: place(statement).update(version=3))
    solo.refused("show", "c", code=2, says="upgrade Outseal")
