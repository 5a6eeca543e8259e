"""Tests `put --to`, `--exclude` and `--delete`, with which a channel follows a working folder."""

import io
import tarfile

import pytest


def files(box, ref="c"):
    with tarfile.open(fileobj=io.BytesIO(box.out("tar", ref, "--state"))) as tar:
        return {member.name for member in tar if not member.isdir()}


def make(box, *paths):
    for path in paths:
        (box.home / path).parent.mkdir(parents=True, exist_ok=True)
        (box.home / path).write_text(path)


def test_to_puts_into_a_folder(cli):
    make(cli, "w/a", "w/d/b", "one")
    cli.call("put", "c", "w/.", "one", "--to=x/y & z")
    cli.call("put", "c", "w", "--to=/outbox/x/")
    cli.call("put", "c", "one", "--to=.")
    inner = {f"x/y & z/{name}" for name in ("a", "d/b", "one")}
    assert files(cli) == inner | {"x/w/a", "x/w/d/b", "one"}
    for to, says in ("../up", "'..'"), ("/etc", "of the outbox"), ("n" * 256, "too long"):
        cli.refused("put", "c", "one", f"--to={to}", code=2, says=says)
    cli.call("verify", "c")


def test_to_keeps_the_mode_of_a_folder_that_exists(cli):
    make(cli, "one")
    cli.sh("mkdir -m 700 private")
    cli.call("put", "c", "one", "--to=private")
    assert cli.sh("stat -c %a private; ls private")["stdout"] == "700\none\n"


def test_exclude_is_written_as_in_gitignore(cli):
    make(cli, "w/a.log", "w/keep.log", "w/build/o", "w/d/build", "w/top", "w/d/top", "w/#x")
    flags = [f"--exclude={it}" for it in ("*.log", "!keep.log", "build/", "./top", "#x")]
    kept = {"keep.log", "d/build", "d/top"}
    cli.call("put", "c", "w/.", *flags)
    assert files(cli) == kept
    cli.call("put", "named", "w", "--to=t", *flags)
    assert files(cli, "named") == {f"t/w/{name}" for name in kept}
    cli.refused("put", "c", "w/a.log", *flags, code=2, says="nothing to put")
    cli.refused("put", "c", "w", "--exclude=a\nb", code=2, says="one line")


@pytest.mark.parametrize("to", ["", "sub/"])
def test_delete_spares_ignored_and_excluded_paths(cli, to):
    make(cli, "w/stays", "w/goes", "w/d/goes", "w/e/goes", "w/host.log")
    cli.host("cd w; git init -q --template=; printf '*.pyc\nvenv/\n' >.gitignore")
    cli.call("put", "c", "w/.", f"--to={to or '.'}")
    cli.sh(f"touch outside; cd ./{to}; mkdir venv; touch venv/x d/x.pyc made made.log")
    cli.host("rm -r w/goes w/d w/e w/host.log")
    flags = "w/.", f"--to={to or '.'}", "--delete", "--exclude=*.log"
    cli.call("put", "c", *flags)
    left = {to + name for name in ("stays", ".gitignore", "host.log", "made.log")}
    left |= {"outside"} if to else set()
    ignored = {f"{to}venv/x", f"{to}d/x.pyc"}
    assert {name for name in files(cli) if ".git/" not in name} == left | ignored
    assert "e" not in cli.names(f"c:{to}")
    cli.call("put", "c", *flags, "--all")
    assert {name for name in files(cli) if ".git/" not in name} == left
    cli.call("verify", "c")


def test_delete_stays_within_each_folder_that_was_named(cli):
    make(cli, "a/1", "a/2", "b/1", "b/2", "other/1", "file")
    cli.call("put", "c", "a", "b", "other", "file")
    cli.host("rm a/1 b/1 b/2 other/1")
    cli.call("put", "c", "a", "b/", "file", "--delete")
    assert files(cli) == {"a/2", "other/1", "file"} and cli.names("c:b") == []
    cli.call("put", "c", "file", "--delete")
    assert files(cli) == {"a/2", "other/1", "file"}
    cli.host("mkdir empty")
    cli.call("put", "c", "empty/.", "--delete")
    assert cli.names() == []


@pytest.mark.parametrize("in_session", [False, True])
def test_delete_follows_changes_of_type(cli, allow_remote_sessions, in_session):
    make(cli, "w/was-file", "w/was-folder/x", "w/now-link/x", "w/d/goes", "w/d/stays", "w/real/x")
    cli.host("ln -s real w/was-link; echo '*.pyc' >w/.gitignore")
    cli.call("put", "c", "w/.")
    if in_session:
        cli.call("session", "start", "c")
    sh = ["exec", "c"] if in_session else ["run", "-c", "c"]
    cli.call(*sh, "--", "sh", "-c", "touch d/x.pyc was-folder/x.pyc made; chmod 500 d")
    cli.host("cd w; rm -r was-* now-link d/goes; ln -s real now-link")
    make(cli, "w/was-file/y", "w/was-folder", "w/was-link/y")
    cli.refused("put", "c", "w/.", "--delete", code=2, says="--delete spares")
    cli.call(*sh, "--", "rm", "was-folder/x.pyc")
    cli.call("put", "c", "w/.", "--delete")
    wanted = {".gitignore", "d/stays", "d/x.pyc", "now-link", "real/x", "was-folder"}
    wanted |= {"was-file/y", "was-link/y"}
    assert files(cli) == wanted
    seen = cli.text(*sh, "--", "find", "!", "-type", "d", "-printf", "%P\n")
    assert set(seen.split()) == wanted == files(cli)
    cli.call("verify", "c")
