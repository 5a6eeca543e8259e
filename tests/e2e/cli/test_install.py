"""Tests the program, manual page and completions of an installed tree that was then moved."""

import contextlib
import os
import pty
import re
import select
import shlex
import subprocess
from pathlib import Path

import pytest

import images
from harness import (
    BUILD,
    REPO,
    SYSTEM_PATH,
    example,
    in_private_mounts,
    need,
    need_root,
    need_tools,
)
from installing import MAIN_JOB, MAIN_JOB_SAYS, SUDO, succeed

pytestmark = pytest.mark.unsanitized

BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")
# Ctrl-T prints the line, and clears it.
BASH = r"""
show() { printf '\n<<%s>>\n' "$READLINE_LINE"; READLINE_LINE=; }
bind -x '"\C-t": show'
"""
ZSH = r"""
show() { printf '\n<<%s>>\n' "$BUFFER"; BUFFER=; }
zle -N show; bindkey -e; bindkey '^T' show
fpath=($TREE/share/zsh/site-functions $fpath); autoload compinit; compinit -u -D
"""
SHELLS = {
    "bash": BASH + 'source "$TREE/share/bash-completion/completions/outseal"',
    "bash-completion": BASH + f"source {BASH_COMPLETION}",  # which must find ours by itself
    "zsh": ZSH,
}

# Each line has what is typed, and after the bar what Tab adds.
LINES = """
outseal chan|nels
outseal ke|y
outseal key rot|ate
outseal help tok|en
outseal image re|fresh
outseal --vers|ion
outseal --store other ru|n
outseal run --ato|mic
outseal token create ci --read|-only
outseal run -c an|alysis
outseal run -q --channel te|am/one
outseal run --channel=an|alysis
outseal run --timeout 5 --from an|alysis
outseal run --timeout an|
outseal run --engine do|cker
outseal run --image to|ol:1
outseal run --image tool:|1
outseal run --secret OUTSEAL_STO|RE
outseal run --mount fol|der/
outseal run -i a=not|es.txt
outseal run -i a=@an|alysis
outseal run -c job -- sha256s|um
outseal run -c job sha256s|um
outseal run -c job -- cat not|es.txt
outseal run -- cat --ato|
outseal run cat --ato|
outseal put an|alysis
outseal put analysis notes.txt two|\\ words
outseal diff analysis te|am/one
outseal cat an|alysis:
outseal get analysis fol|der/
outseal get analysis not|
outseal show analysis an|
outseal verify an|alysis
outseal verify job --require success,herm|etic
outseal verify --key not|es.txt
outseal verify --receipt notes.txt not|es.txt
outseal image rm to|ol:1
outseal token revoke rob|ot
outseal --store other log el|sewhere
outseal log --store=other el|sewhere
outseal log --store ~/other el|sewhere
"""


class Shell:
    """Drives an interactive shell on a terminal."""

    def __init__(self, name, box, tree, **variables):
        need_tools(name.split("-")[0])
        need(name != "bash-completion" or BASH_COMPLETION.exists(), "bash-completion")
        (box.home / ".zshrc").write_text(SHELLS[name] + "\necho '<<ready>>'\n")
        argv = ["zsh", "-d"] if name == "zsh" else ["bash", "--rcfile", ".zshrc"]
        env = box.env | {"TERM": "dumb", "TREE": str(tree), "XDG_DATA_DIRS": f"{tree}/share"}
        env |= {"PATH": f"{tree}/bin:{SYSTEM_PATH}", **variables}
        self.terminal, theirs = pty.openpty()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        self.process = subprocess.Popen(["setsid", "-c", *argv], cwd=box.home, env=env, **streams)
        os.close(theirs)
        self.read()

    def read(self):
        self.screen = ""
        while not (found := re.search("<<(.*)>>", self.screen)):
            assert select.select([self.terminal], [], [], 30)[0], self.screen
            self.screen += os.read(self.terminal, 65536).decode()
        assert not re.search(r"bash: |_\w+:\w*:?\d+: ", self.screen), self.screen
        return found[1]

    def tab(self, typed):
        os.write(self.terminal, f"{typed}\t\x14".encode())
        return self.read()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@pytest.fixture(scope="module")
def tree(base):
    """Installs by component, which leaves this build's install_manifest.txt alone."""
    for component in "program", "Unspecified":
        succeed("cmake", "--install", BUILD, "--prefix", base / "first", "--component", component)
    return (base / "first").rename(base / "moved here")


@pytest.fixture(scope="module")
def flags(module_box):
    """Returns the flags that each command's help lists."""
    names = re.findall(r"^  ([a-z]+(?: [a-z]+)?) +[A-Z]", module_box.text("--help"), re.M)
    assert {"run", "token revoke"} < set(names)
    helps = {name: module_box.text(*name.split(), "--help") for name in names}
    return {name: re.findall(r"^  (?:-., |    )(--\S+)", helps[name], re.M) for name in names}


@pytest.fixture(scope="module")
def filled(module_box):
    box = module_box
    box.host("mkdir folder; touch notes.txt 'two words'")
    (box.home / "image.tar").write_bytes(images.Image([images.file("v", "1")]).saved("tool:1"))
    box.call("image", "import", "tool:1", "image.tar")
    box.call("put", "analysis", "notes.txt")
    box.call("put", "team/one", "notes.txt")
    box.call("put", "--store=other", "elsewhere", "notes.txt")
    box.call("token", "create", "robot")
    return box


@pytest.fixture(params=SHELLS)
def open_shell(request, tree):
    with contextlib.ExitStack() as cleanup:

        def start(box, **variables):
            shell = Shell(request.param, box, tree, **variables)
            return cleanup.enter_context(contextlib.closing(shell))

        start.name = request.param
        yield start


def test_the_manuals_commands_install_a_program_that_runs_the_main_job(solo):
    """Writes to the build and to /usr/local go to layers that end with the commands."""
    need_root()
    need(BUILD.resolve() == REPO / "build", "the build in the source's own build folder")
    layers = f"""
        mkdir layers; mount -t tmpfs none layers
        for folder in {shlex.quote(str(BUILD))} /usr/local; do
            upper=$(mktemp -dp "$PWD/layers") work=$(mktemp -dp "$PWD/layers"); chmod 755 $upper
            mount -t overlay -o "lowerdir=$folder,upperdir=$upper,workdir=$work" none "$folder"
        done
        rm -f /usr/local/bin/outseal
    """
    commands = example("docs/how-to/install.md", "cmake --install")
    script = f"""{SUDO}
        cd {shlex.quote(str(REPO))}
        {{ {commands} }} >&2
        cd; command -v outseal
        {MAIN_JOB}
    """
    said = succeed(*in_private_mounts(layers), "sh", "-ec", script, cwd=solo.home, env=solo.env)
    assert said == "/usr/local/bin/outseal\n" + MAIN_JOB_SAYS


def test_a_moved_tree_runs_the_main_job(box, tree):
    box.env["PATH"] = f"{tree}/bin:/usr/bin:/bin"
    assert box.host(MAIN_JOB) == MAIN_JOB_SAYS


def test_a_moved_tree_has_its_helpers(user, network, tree):
    user.program = tree / "bin/outseal"
    site = network.local_site({"/data": b"downloaded"})
    assert user.sh("cat /inbox/data", "-i", f"data={site.url}/data")["stdout"] == "downloaded"
    assert user.json("drill")["drill"]["held"]


def test_the_program_is_hardened(tree):
    need_tools("readelf")
    argv = ["readelf", "-W", "--dynamic", "--segments", "--dyn-syms", tree / "bin/outseal"]
    elf = subprocess.check_output(argv, text=True)
    for mark in "NOW PIE", "GNU_RELRO", "__stack_chk_fail", "printf_chk":
        assert mark in elf
    assert re.search(r"GNU_STACK .* RW ", elf)


def test_no_installed_text_names_the_prefix_or_the_source(tree):
    texts = [path for path in tree.rglob("*") if path.is_file() and path.parent.name != "bin"]
    places = [bytes(path) + b"/" for path in (tree.parent, REPO, BUILD)]
    assert len(texts) > 20
    assert [path for path in texts if any(place in path.read_bytes() for place in places)] == []


def test_the_manual_has_every_command_and_flag_and_no_warning(tree, flags):
    need_tools("man", "groff")
    env = {"PATH": f"{tree}/bin:{SYSTEM_PATH}", "LC_ALL": "C.UTF-8", "MANWIDTH": "100"}
    argv = ["man", "--warnings=w", "outseal"]
    page = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    assert (page.returncode, page.stderr) == (0, "")
    common, *sections = re.split(r"^   outseal ", page.stdout, flags=re.M)
    for (name, listed), section in zip(flags.items(), sections, strict=True):
        assert section.startswith(name)
        assert set(listed) <= set(re.findall(r"^ {7}(?:-., )?(--\S+)", common + section, re.M))
    assert "-- sh -c 'sort /inbox/data.csv > sorted'\n" in page.stdout  # fit to be pasted


def test_tab_adds_what_a_user_expects(open_shell, filled):
    shell = open_shell(filled)
    lines = [line.split("|") for line in LINES.strip().splitlines()]
    if open_shell.name != "bash":
        lines.append(["outseal run -c job -- sha256sum --bin", "ary"])
    # Zsh takes back the slash or comma that it added, once another key follows.
    got = [shell.tab(typed).rstrip(" /,") for typed, _ in lines]
    assert got == [(typed + added).rstrip("/") for typed, added in lines]


def test_tab_knows_each_commands_own_flags(open_shell, filled, flags):
    shell = open_shell(filled)
    for name, listed in flags.items():
        for flag in listed:
            if sum(other.startswith(flag[:-1]) for other in listed) == 1:
                typed = f"outseal {name} {flag}"
                assert shell.tab(typed[:-1]).rstrip(" =") == typed


def test_tab_makes_no_store(open_shell, solo):
    shell = open_shell(solo)
    solo.host("mkdir empty")
    for typed in "outseal log x", "outseal log --store new x", "outseal log --store empty x":
        assert shell.tab(typed) == typed
    assert sorted(path.name for path in solo.home.rglob("*")) == [".zshrc", "empty"]


def test_tab_asks_no_server(open_shell, filled, network):
    asked = []
    url = f"http://127.0.0.1:{network.listen(asked.append, '127.0.0.1').port}"
    assert open_shell(filled).tab(f"outseal --remote {url} log an").endswith(" an")
    shell = open_shell(filled, OUTSEAL_URL=url, OUTSEAL_TOKEN="token")
    assert shell.tab("outseal log an") == "outseal log an"
    assert shell.tab("outseal log --store other el") == "outseal log --store other elsewhere "
    assert asked == []


def test_tab_evaluates_neither_names_nor_the_line(open_shell, solo):
    solo.call("key", "show")
    (solo.home / "outseal").write_text(
        "#!/bin/sh\nprintf '%s\\n' 'a$(>ran)' 'a`>ran`' 'a;>ran' 'a*' plain\n"
    )
    (solo.home / "outseal").chmod(0o755)
    shell = open_shell(solo, PATH=f"{solo.home}:{SYSTEM_PATH}")
    assert shell.tab("outseal log pl") == "outseal log plain "
    for typed in "outseal log a", "outseal log --store '$(>ran)' a", "outseal '$(>ran)' a":
        assert shell.tab(typed) == typed
    assert not (solo.home / "ran").exists()


def test_a_build_that_lacks_libraries_names_their_packages(tmp_path):
    present = "jansson libarchive libcrypto libgit2 liblzma libseccomp libssl libzstd sqlite3"
    for module in [*present.split(), "libpcre2-8", "zlib"]:
        (tmp_path / f"{module}.pc").write_text(f"Name: {module}\nDescription:\nVersion: 99\n")
    (tmp_path / "libcurl.pc").write_text("Name: too old\nDescription:\nVersion: 7.81\n")
    env = {"PATH": os.environ["PATH"], "PKG_CONFIG_LIBDIR": str(tmp_path)}
    argv = ["cmake", "-S", REPO, "-B", tmp_path / "build"]
    done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "sudo apt install libcurl4-openssl-dev libmicrohttpd-dev libsodium-dev\n" in done.stderr
