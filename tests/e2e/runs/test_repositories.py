"""Tests what `put` and `-i` take from the host's folders, against git's own answers."""

import io
import os
import random
import subprocess
import tarfile
from pathlib import Path
from typing import Any

import pytest

from harness import Box, need_root, need_tools
from http_server import Server, tar_of

TOKEN = "hunter2-canary"
REPOSITORY = """
git init -q r; cd r; mkdir -p src/deep build data
printf '.env\\n*.log\\nbuild/\\ndata/\\n' >.gitignore
printf '!keep.log\\n/local\\n' >src/.gitignore
touch src/a.c src/keep.log src/drop.log src/local src/deep/local src/deep/.env
touch build/tracked build/out data/a.csv data/b.log
echo $TOKEN >.env
git add .; git add -f build/tracked; git commit -qm first
git remote add origin https://me:$TOKEN@example.org/r.git
"""
SKIPPED = {
    ".git/config": "credentials",
    **dict.fromkeys([".env", "build/out", "data"], "ignored"),
    **dict.fromkeys(["src/deep/.env", "src/drop.log", "src/local"], "ignored"),
}


@pytest.fixture
def dev(solo: Box) -> Box:
    """Returns a Box whose user has git set up and has the repository `r`."""
    need_tools("git")
    solo.env["TOKEN"] = TOKEN
    solo.host("git config --global user.name me; git config --global user.email me@example.org")
    solo.host(REPOSITORY)
    return solo


def skipped(entry: dict[str, Any], prefix: str = "") -> dict[str, str]:
    assert entry["skipped_count"] == len(entry["skipped"])
    return {item["path"].removeprefix(prefix): item["reason"] for item in entry["skipped"]}


def contents(box: Box, ref: str = "c") -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(box.out("tar", ref, "--state"))) as tar:
        files = [member for member in tar if not member.isdir()]
        return {m.name: tar.extractfile(m).read() if m.isfile() else b"" for m in files}


def work_files(box: Box, ref: str = "c") -> set[str]:
    return {name for name in contents(box, ref) if ".git" not in name.split("/")}


def git_keeps(box: Box, folder: str) -> set[str]:
    listed = box.host(f"git -C {folder} ls-files -z -c -o --exclude-standard 2>/dev/null")
    return set(listed.split("\0")[:-1])


def leaks(box: Box, ref: str = "c") -> list[str]:
    return [name for name, data in contents(box, ref).items() if TOKEN.encode() in data]


def test_put_leaves_out_what_git_ignores_and_its_credentials(dev: Box) -> None:
    assert skipped(dev.json("put", "c", "r/.")) == SKIPPED
    assert work_files(dev) == git_keeps(dev, "r")
    assert not dev.stores(TOKEN)
    inside = dev.sh("git status --porcelain; git fsck; git remote get-url origin")
    assert inside["stdout"] == "https://example.org/r.git\n"
    assert TOKEN in dev.host("cat r/.git/config")


def test_an_input_is_filtered_as_a_put_is(dev: Box) -> None:
    run = dev.sh(f"! grep -r {TOKEN} /inbox; test -e /inbox/x/src/a.c", "-i", "x=r")
    assert skipped(run, "/inbox/x/") == SKIPPED


def test_all_takes_everything(dev: Box) -> None:
    assert skipped(dev.json("put", "--all", "c", "r/.")) == {}
    assert leaks(dev) == [".env", ".git/config"]
    run = dev.sh("cat /inbox/x/.env", "--all-inputs", "-i", "x=r")
    assert (run["stdout"], run["skipped"]) == (TOKEN + "\n", [])


def test_a_named_path_is_taken_and_a_named_link_is_followed(dev: Box) -> None:
    dev.host("ln -s r/.env file; ln -s r/src folder; ln -s nowhere dangling")
    put = dev.json("put", "c", "r/.env", "r/data", "file", "folder")
    files = contents(dev)
    assert files[".env"] == files["file"] == TOKEN.encode() + b"\n"
    assert {"data/a.csv", "data/b.log", "folder/a.c"} <= set(files)
    assert set(skipped(put, "folder/")) == {"deep/.env", "drop.log", "local"}
    dev.refused("put", "c", "dangling", code=2, says="cannot read dangling")


def test_a_folder_below_the_top_has_the_rules_of_those_above(dev: Box) -> None:
    assert skipped(dev.json("put", "c", "r/src/deep/.")) == {".env": "ignored"}
    assert work_files(dev) == git_keeps(dev, "r/src/deep")
    assert skipped(dev.json("put", "d", "r/.git")) == {".git/config": "credentials"}


def test_each_repository_in_a_folder_has_its_own_rules(dev: Box) -> None:
    dev.host(
        """mkdir many; mv r many; cd many; git init -q lib; touch plain.log
        (cd lib; echo own >.gitignore; touch a.log; git add .; git commit -qm lib)
        git clone -q --bare lib bare.git; git clone -q lib r/nested
        cd r; git -c protocol.file.allow=always submodule add -q "$PWD/../lib" sub
        git worktree add -q ../linked; echo 'secret*' >.git/info/exclude
        for at in nested sub ../linked; do touch $at/own $at/b.log $at/secret; done
        for at in nested sub ../bare.git; do
            git -C $at remote set-url origin https://$TOKEN@example.org/lib.git
        done
        git config extensions.worktreeConfig true
        git -C ../linked config --worktree http.extraHeader "Authorization: Bearer $TOKEN"
        mkdir cache copy; touch cache/.git cache/c.log copy/d.log; echo 'gitdir: gone' >copy/.git"""
    )
    listed = skipped(dev.json("put", "c", "many/."))
    taken = work_files(dev)
    for folder in "r/nested", "r/sub", "linked":
        within = {name.removeprefix(f"{folder}/") for name in taken if name.startswith(folder)}
        assert within == git_keeps(dev, f"many/{folder}")
    assert "plain.log" in taken and listed["r/cache/c.log"] == listed["r/copy/d.log"] == "ignored"
    assert leaks(dev) == []
    assert {path for path, reason in listed.items() if reason == "credentials"} == {
        "bare.git/config",
        "r/.git/config",
        "r/.git/modules/sub/config",
        "r/.git/worktrees/linked/config.worktree",
        "r/nested/.git/config",
    }


CREDENTIALS = [
    f'[remote "a"]\npushurl = https://{TOKEN}@example.org/r',
    f'[remote "a"]\nurl = "https://me:p@{TOKEN}@example.org/r"',
    f'[remote "a"]\nurl = https://me:a/{TOKEN}@example.org/r',
    f'[remote "a"]\nurl = ssh://me:{TOKEN}@example.org/r',
    f'[remote "a"]\nurl = https://example.org/r?private_token={TOKEN}',
    f'[remote "a"]\nurl = https://me:\\\n{TOKEN}@example.org/r',
    f'[url "https://x-access-token:{TOKEN}@example.org/"]\ninsteadOf = https://example.org/',
    f'[HTTP "https://example.org/"] ExtraHeader = X-Key: {TOKEN}',
    f"[http]\nproxy = me:{TOKEN}@proxy.example.org:3128",
    f'[credential]\nhelper = "!f() {{ echo {TOKEN}; }}; f"',
    f"[sendemail]\nsmtpPass = {TOKEN}",
    f"[github]\ntoken = {TOKEN}",
    f"# url = https://{TOKEN}@example.org/r",
    f"; extraheader = X-Key: {TOKEN}",
]
HARMLESS = r"""
[remote "origin"]
url = ssh://git@example.org:2222/@team/r.git
fetch = +refs/heads/a:refs/a
fetch = +refs/heads/b:refs/b
[branch "Fix.token/\"x\""]
remote = git@example.org:r.git
[alias]
odd = " a\\b \"c\" #d ;e\n\tinclude "
bare
empty =
[include]
path = absent
"""


def test_every_form_of_credential_goes_and_every_other_setting_stays(dev: Box) -> None:
    for number, text in enumerate(["# as it is", *CREDENTIALS]):
        dev.host(f"git init -q --bare --template= all/{number}")
        (dev.home / f"all/{number}/config").write_text(f"{HARMLESS}{text}\n")
    listed = skipped(dev.json("put", "c", "all/."))
    assert listed == {f"{n + 1}/config": "credentials" for n in range(len(CREDENTIALS))}
    assert leaks(dev) == []
    dev.call("get", "c", "out")
    assert dev.host("cat out/0/config") == dev.host("cat all/0/config")
    settings = dev.host("git config -z --list -f all/0/config")
    for path in listed:
        assert dev.host(f"git config -z --list -f out/{path}").startswith(settings)


def test_credentials_go_from_logs_copies_and_included_files(dev: Box) -> None:
    dev.host(
        """cd r; url=https://me:$TOKEN@example.org/r.git
        git update-ref -m "pull $url main" refs/heads/other HEAD
        printf '%s\\t\\tbranch main of %s\\n' $(git rev-parse HEAD) $url >.git/FETCH_HEAD
        cp .git/config .git/config.bak; echo $url >.git/credentials
        git config include.path ../.extra; git config includeIf.onbranch:no.path more
        git config -f .extra github.token $TOKEN; cp .extra .git/more"""
    )
    listed = skipped(dev.json("put", "c", "r/."))
    assert leaks(dev) == []
    assert listed[".git/logs/refs/heads/other"] == listed[".extra"] == "credentials"
    assert "pull https://example.org/r.git main" in dev.sh("git reflog other")["stdout"]


@pytest.mark.parametrize(
    "setup",
    [
        "mkdir -p .config/git; mv rules .config/git/ignore",
        "git config --global core.excludesFile '~/rules'",
        'git config --global core.excludesFile "~bin/../../../..$PWD/rules"',
        "git config -f work core.excludesFile ~/rules\n"
        "git config --global 'includeIf.gitdir:~/r/.path' work\n"
        "git config --global includeIf.gitdir:elsewhere/.path null\n"
        "git config -f null core.excludesFile /dev/null",
        "git -C r config core.ignoreCase true; echo '*.KEY' >r/.git/info/exclude",
        "mv rules r/.git/info/exclude; git -C r update-index --index-version 4",
        "mv rules r/.git/info/exclude; git -C r config core.excludesFile /dev/null",
        "mv rules r/.git/info/exclude; echo '*' >all; ln -s ~/all r/src/deep/.gitignore",
    ],
)
def test_excludes_are_found_where_git_finds_them(dev: Box, setup: str) -> None:
    dev.host("echo '*.key' >rules; touch r/a.key r/src/b.key; echo '!b.key' >>r/src/.gitignore")
    dev.host(setup)
    assert skipped(dev.json("put", "c", "r/."))["a.key"] == "ignored"
    assert work_files(dev) == git_keeps(dev, "r")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_ignore_file_is_read_as_git_reads_it(dev: Box, encoding: str) -> None:
    dev.host("cd r; touch first caf\u00e9 spaced ' indented' indented last")
    rules = "first\ncaf\u00e9\nspaced  \n indented\n# comment\n\nlast"
    (dev.home / "r/.gitignore").write_text(rules, encoding=encoding, newline="\r\n")
    dev.call("put", "c", "r/.")
    assert work_files(dev) == git_keeps(dev, "r")


@pytest.mark.parametrize("rule", ["!//", "!\\/", "odd\t", "odd\r\r", "odd\\", "odd\\ ", "odd\0x"])
def test_an_odd_rule_is_read_as_git_reads_it(dev: Box, rule: str) -> None:
    for name in "odd", "odd\t", "odd\\", "odd ":
        (dev.home / "r" / name).touch()
    (dev.home / "r/.gitignore").write_bytes(f"{rule}\n.env\n".encode())
    dev.call("put", "c", "r/.")
    assert work_files(dev) == git_keeps(dev, "r")


def test_a_rule_with_many_stars_takes_no_time(dev: Box) -> None:
    (dev.home / "r/.gitignore").write_text("*a" * 30 + "\n" + "**/" * 30 + "c\n")
    for name in "a" * 99, "a" * 99 + "b":
        (dev.home / "r" / name).touch()
    dev.call("put", "c", "r/.")
    assert [name for name in dev.names() if name.startswith("aaa")] == ["a" * 99 + "b"]


NAMES = ["a", "b", "ab", "a.c", "b.o", "A", "a b", "#a", "!a", "[a]"]
WILDCARDS = ["*", "**", "?", "*.c", "a*", "[ab]", "[!a]", "[[:upper:]]", r"\#a", r"\!a", r"a\ b"]
WILDCARDS += ["*a*", "*.*", "[a-b]*", "[]a]", "[^]b]", "[a-]", "[a", r"[\[]a]", "?*b"]


def grow(folder: Path, rng: random.Random, depth: int) -> None:
    rules = [
        rng.choice(["", "", "!"])
        + rng.choice(["", "", "", "/"])
        + "/".join(rng.choices(NAMES + WILDCARDS, k=rng.choice([1, 1, 2, 3])))
        + rng.choice(["", "", "", "/", " "])
        for _ in range(rng.randrange(6))
    ]
    folder.mkdir(parents=True)
    (folder / ".gitignore").write_text("\n".join(rules))
    for name in rng.sample(NAMES, 5):
        if depth < 3 and rng.random() < 0.4:
            grow(folder / name, rng, depth + 1)
        else:
            (folder / name).touch()


def test_random_rules_give_the_answers_of_git(dev: Box) -> None:
    rng = random.Random(1)
    for number in range(40):
        grow(dev.home / f"random/{number}", rng, 0)
    files = sorted(str(path) for path in dev.home.glob("random/**/*") if path.is_file())
    (dev.home / "tracked").write_text("\n".join(rng.sample(files, 60)))
    dev.host("cd random; git init -q; git update-index --add --stdin <../tracked")
    dev.call("put", "c", "random/.")
    kept = git_keeps(dev, "random")
    assert 0.2 < len(kept) / len(files) < 0.9
    assert work_files(dev) == kept


def test_a_repository_of_another_user_is_filtered_too(dev: Box) -> None:
    need_root()
    dev.host("chown -R 64123:64123 r")
    assert skipped(dev.json("put", "c", "r/.")) == SKIPPED


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        ("rm .git/index; mkfifo .git/index", "index is not a regular file"),
        ("rm .git/config; mkfifo .git/config", "config is not a regular file"),
        ("mkfifo src/deep/.gitignore", ".gitignore is not a regular file"),
        ("mkfifo pipe; git config core.excludesFile pipe", "pipe is not a regular file"),
        ("mkfifo .git/pipe; git config include.path pipe", "pipe is not a regular file"),
        ("ln -sf /dev/zero .git/info/exclude", "exclude is not a regular file"),
        ("mkfifo src/.git", ".git is not a regular file"),
        ("git config include.path config", "files are included"),
        ("truncate -s 1G .git/index", "larger than 512 MiB"),
        ("truncate -s 1G .gitignore", "larger than 4 MiB"),
        ("truncate -s 1G .git/FETCH_HEAD", "larger than 256 MiB"),
        ("echo junk >.git/index", "its index is damaged"),
        ("echo '[open' >>.git/config", "config: "),
        ("rm -r .git; echo 'gitdir: gone' >.git", "cannot open gone"),
    ],
)
def test_a_repository_that_cannot_be_read_is_refused(dev: Box, damage: str, says: str) -> None:
    dev.host(f"cd r; {damage}")
    assert "give --all" in dev.refused("put", "c", "r", code=2, says=says)
    assert dev.json("channels") == []


def test_nothing_that_a_repository_names_is_run(dev: Box) -> None:
    dev.host("git -C r config core.fsmonitor 'touch ~/ran'; mkdir bin")
    dev.host("printf '#!/bin/sh\\n: >~/ran' >bin/git; chmod +x bin/git")
    dev.env["PATH"] = f"{dev.home}/bin:{dev.env['PATH']}"
    assert skipped(dev.json("put", "c", "r/.")) == SKIPPED
    assert not (dev.home / "ran").exists()


def test_only_a_repository_needs_libgit2(dev: Box) -> None:
    assert "libgit2" not in subprocess.check_output(["ldd", dev.program], text=True)
    dev.host("mkdir broken; for minor in $(seq 5 20); do : >broken/libgit2.so.1.$minor; done")
    dev.env["LD_LIBRARY_PATH"] = str(dev.home / "broken")
    dev.refused("put", "c", "r", code=2, says="install libgit2")
    dev.refused("run", "-i", "x=r/src", "true", code=125, says="install libgit2")
    for words in ["broken"], ["r/.env"], ["--all", "r"]:
        dev.call("put", "c", *words)


def test_no_store_is_taken_by_any_route(solo: Box) -> None:
    solo.sh("true")
    solo.host("mkdir -p d/app; echo mine >d/app/store.db; ln store/signing.key d/hard-link")
    for name in "other", "keyless":
        solo.sh("true", f"--store=d/{name}")
    solo.call("backup", "d/backup")
    solo.host("rm d/keyless/signing.key; ln -s d/other/signing.key link")
    stores = dict.fromkeys(["backup", "hard-link", "keyless", "other"], "store")
    assert skipped(solo.json("put", "--all", "c", "d/.")) == stores
    assert set(contents(solo)) == {"app/store.db"}
    assert skipped(solo.sh("true", "--all-inputs", "-i", "x=d"), "/inbox/x/") == stores
    for path in [f"d/{name}" for name in stores] + ["d/other/signing.key", "link"]:
        solo.refused("put", "--all", "c", path, code=2, says="part of a store")
        solo.refused("run", "-i", f"x={path}", "true", code=125, says="part of a store")


@pytest.mark.parametrize("takes_all", [False, True])
def test_a_server_gets_the_same_state_and_list(dev: Box, server: Server, takes_all: bool) -> None:
    dev.sh("true", "--store=r/other")
    dev.host("ln -s r link; cd r; mkfifo src.pipe; chmod u+s src/a.c; ln -s .env to-env")
    (dev.home / "r" / os.fsdecode(b"\xff.log")).touch()
    dev.env["OUTSEAL_TOKEN"] = server.token
    seen = []
    for channel, where in ("local", []), ("remote", [f"--remote={server.url}"]):
        put = dev.json("put", *where, *["--all"] * takes_all, channel, "r/.", "link")
        flags = ["-i", "z=link", "-i", "a=r/src", *["--all-inputs"] * takes_all]
        run = dev.sh("true", *where, *flags, channel=channel)
        inputs = [item["digest"] for item in run["inputs"]]
        seen.append((put["state"], put["skipped"], inputs, run["skipped"]))
    assert seen[0] == seen[1]
    assert {"path": "/inbox/z/other", "reason": "store"} in run["skipped"]
    assert bool(leaks(dev, "remote")) == takes_all


def test_folders_that_overlap_give_the_same_state_on_a_server(solo: Box, server: Server) -> None:
    solo.host("mkdir -p a/d b/d; chmod 700 b/d; echo a >a/d/f; echo b >b/d/f")
    solo.env["OUTSEAL_TOKEN"] = server.token
    remote = solo.json("put", f"--remote={server.url}", "remote", "a/.", "b/.")
    assert solo.json("put", "local", "a/.", "b/.")["state"] == remote["state"]


def test_a_list_too_long_to_keep_is_counted_alike(dev: Box, server: Server) -> None:
    for number in range(4500):
        (dev.home / f"r/src/{number:0240}.log").touch()
    dev.env["OUTSEAL_TOKEN"] = server.token
    for where in [], [f"--remote={server.url}"]:
        run = dev.sh("true", *where, "-i", "a=r", "-i", "b=r/src/deep")
        assert run["skipped_count"] == 4500 + len(SKIPPED) + 1


@pytest.mark.parametrize("listed", [b"1\0f\0secret\0", b"0\0f\0fifo\0", b"1\0f\0", b"x\0", b""])
def test_a_server_signs_no_malformed_list(server: Server, listed: bytes) -> None:
    tar = tar_of({"f": b"x"}) + listed + len(listed).to_bytes(4, "big") + b"outseal-skipped"
    server.post("/v1/channels/c/files", tar, status=422, says="list of skipped files")
