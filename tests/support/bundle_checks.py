"""Checks a bundle with both `outseal verify` and the independent verifier, which must agree."""

import pytest

import verifier


def through(box, client):
    """Returns the flags that send the box's command to a server, with this client's token."""
    (box.home / "server.pem").write_bytes(box.out("key", "show", "--all"))
    box.env["OUTSEAL_TOKEN"] = client.token
    return ["--remote", client.url, "--key", "server.pem"]


def judge_bundle(box, name, *, keys=None, checkpoint=None, says=None):
    """Verifies a bundle both ways, against the box's own keys unless `keys` names others.

    With `says`, both verifiers must refuse the bundle, and Outseal's message must contain `says`.
    """
    if not keys:
        keys = ["own.pem"]
        (box.home / "own.pem").write_bytes(box.out("key", "show", "--all"))
    words = ["verify", "--store", "no-store", "--bundle", name, *(f"--key={key}" for key in keys)]
    words += ["--checkpoint", checkpoint] if checkpoint else []
    pems = [(box.home / key).read_text() for key in keys]
    old = checkpoint and (box.home / checkpoint).read_bytes()
    if says is not None:
        with pytest.raises(verifier.Refused):
            verifier.verify(box.home / name, pems, old)
        return box.refused(*words, code=1, says=says)
    ours = box.json(*words)
    theirs = verifier.verify(box.home / name, pems, old)
    absent = ours["omitted"] + ours["pruned"]
    assert theirs == {"id": ours["id"], "entries": ours["entries"], "absent": absent}
    assert not (box.home / "no-store").exists()
    return ours
