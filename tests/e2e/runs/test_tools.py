"""Tests real tools across steps, with the cache warm and with it deleted before every step."""

import pytest

from harness import long_only, make_wheel, need_tools

# The short form tries each user and each state of the cache, but not every pair.
PAIRS = [("root", "warm"), ("user", "cold"), long_only("root", "cold"), long_only("user", "warm")]
pytestmark = pytest.mark.parametrize("box, step", PAIRS, indirect=True)


@pytest.fixture
def step(request, box):
    def run(script, *flags):
        out = box.sh(script, *flags)["stdout"]
        if request.param == "cold":
            box.drop_cache()
        return out

    return run


def test_a_venv_with_a_wheel(box, step):
    wheel = make_wheel(box.home)
    step("/usr/bin/python3 -m venv env")
    step("env/bin/pip install /inbox/*.whl", "-i", f"{wheel.name}={wheel}")
    assert step(". env/bin/activate; greet; command -v greet") == (
        "hello from the wheel\n/outbox/env/bin/greet\n"
    )
    assert box.names() == ["env"]


def test_git(step):
    need_tools("git")
    step("git init -q; mkdir old; echo one >old/f; git add .; git commit -qm first")
    step("git mv old new; git commit -qm second; git gc -q")
    assert step("git fsck; git status --porcelain; git log --format=%s; git ls-files") == (
        "second\nfirst\nnew/f\n"
    )


def test_make_and_gcc_rebuild_only_what_was_edited(box, step):
    need_tools("make", "gcc")
    source = box.home / "src"
    source.mkdir()
    (source / "Makefile").write_text(
        "app: main.o n.o\n\t@gcc -o $@ $^\n%.o: %.c\n\t@echo $<; gcc -c $<\n"
    )
    (source / "main.c").write_text(
        '#include <stdio.h>\nextern int n; int main() { printf("%d", n); }'
    )
    (source / "n.c").write_text("int n = 1;")
    (box.home / "n.c").write_text("int n = 3;")
    box.call("put", "c", "src/.")
    assert step("make; ./app") == "main.c\nn.c\n1"
    assert step("make") == "make: 'app' is up to date.\n"
    step("sed -i s/1/2/ n.c")
    assert step("make; ./app") == "n.c\n2"
    box.call("put", "c", "n.c")  # older than n.o, and yet an edit
    assert step("make; ./app") == "n.c\n3"


def test_pythons_bytecode_cache_stays_right(step):
    step("echo 'X = 1' >m.py; touch -d 2020-01-01 m.py; python3 -c 'import m'")
    assert "matches /outbox/m.py" in step("python3 -v -c 'import m' 2>&1 | grep outbox")
    step("echo 'X = 2' >m.py")
    assert step("python3 -c 'import m; print(m.X)'") == "2\n"


def test_sqlite(step):
    need_tools("sqlite3")
    step("sqlite3 db 'pragma journal_mode=wal; create table t(n); insert into t values (1)'")
    step("sqlite3 db 'update t set n = n + 41'")
    assert step("sqlite3 db 'select n from t; pragma integrity_check'") == "42\nok\n"


def test_node(step):
    need_tools("node")
    step("""node -e "fs.promises.writeFile('n.json', '[1, 2]')" """)
    script = "console.log(require('./n.json').length, child_process.execSync('ls').toString())"
    assert step(f'node -e "{script}"') == "2 n.json\n\n"
