"""Tests `why` and `report` through a server, and that printed names are accepted."""

import re

import images


def test_why_gives_the_same_answer_through_a_server(solo, server, caller_of):
    remote = caller_of(server)
    (solo.home / "s.sh").write_text("echo made >out; seq 3000 | xargs touch; echo last >zz\n")
    solo.sh("echo first >f", "--label=step=1")
    solo.run(["sh", "/inbox/s.sh"], "-i", "s.sh=s.sh")
    for name, text in ("out", "made\n"), ("zz", "last\n"), ("f", "first\n"):
        for box in solo, remote:
            (box.home / name).write_text(text)
        assert remote.json("why", name) == solo.json("why", name)
    assert "script | echo made" in remote.text("why", "out")
    (remote.home / "other").write_text("other")
    remote.refused("why", "other", code=1, says="no entry wrote")


def test_why_stays_within_a_tokens_scope(solo, server, caller_of):
    scoped = caller_of(server.client("mine", "--prefix=mine"))
    solo.sh("echo hidden >h # private command", channel="theirs")
    solo.call("fork", "theirs", "mine")
    scoped.sh("echo own >o", channel="mine")
    scoped.host("echo hidden >h; echo own >o")
    scoped.refused("why", "h", code=1, says="no entry wrote")
    text = scoped.text("why", "o")
    assert "out of this token's scope" in text and "private command" not in text


def test_a_report_comes_through_a_server_once_it_has_verified(solo, server, caller_of):
    remote = caller_of(server)
    solo.sh("echo added-line >f")
    page = remote.text("report", "c")
    assert "added-line" in page and page.split("<title>")[0] in solo.text("report", "c")
    solo.call("key", "show", "--store=other")
    (remote.home / "key.pem").write_bytes(solo.out("key", "show", "--store=other"))
    assert not remote.call("report", "c", code=1).stdout


def test_a_sessions_id_names_the_session(cli, allow_remote_sessions):
    session = cli.json("session", "start", "c")["id"]
    try:
        assert cli.text("exec", session[:12], "--", "echo", "hello") == "hello\n"
    finally:
        assert cli.json("session", "stop", session)["session"] == session
    cli.refused("session", "stop", session, code=2, says="session ls")


def test_the_short_digest_of_an_image_names_the_image(solo):
    images.load(solo, images.Image(images.busybox(), pack=bytes))
    [digest] = re.findall(r"sha256:[0-9a-f]+", solo.text("image", "ls"))
    assert solo.sh("true", f"--image={digest}")["image"]["digest"].startswith(digest)
    solo.call("image", "rm", digest)
    solo.refused("run", f"--image={digest}", "true", code=125, says="there is no image")
