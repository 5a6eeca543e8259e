"""Tests that programs installed for the user last, are on PATH, and stay out of the outbox.

test_real_projects.py does the same for Go and Cargo.
"""

from harness import CLIENTS, make_wheel, need, need_tools


def test_npm_installs_a_program(box):
    need_tools("npm")
    box.sh("""
        mkdir /tmp/p; cd /tmp/p; printf '#!/usr/bin/env node\\nconsole.log("works")' >cli.js
        echo '{"name": "tool", "version": "1.0.0", "bin": "cli.js"}' >package.json
        npm install --global --offline $(npm pack -s)""")
    assert box.run(["tool"])["stdout"] == "works\n" and box.names() == []


def test_gem_installs_a_program(box):
    need_tools("gem")
    box.sh("""
        mkdir -p /tmp/p/bin; cd /tmp/p; echo 'puts "works"' >bin/tool
        echo 'Gem::Specification.new("tool", "1") { |s| s.summary = s.author = "a"
              s.files = ["bin/tool"]; s.executable = "tool" }' >tool.gemspec
        gem build tool.gemspec; gem install --local --no-document tool-1.gem""")
    assert box.run(["tool"])["stdout"] == "works\n" and box.names() == []


def test_uv_installs_a_program_and_fills_a_venv(box):
    program = CLIENTS / "uv/bin/uv"
    need(program.exists(), "uv, which scripts/test --all installs")
    (box.home / "uv").write_bytes(program.read_bytes())
    (box.home / "uv").chmod(0o755)
    wheel = make_wheel(box.home)
    script = f"""
        uv="{box.home}/uv --offline"; $uv tool install /inbox/*.whl
        $uv venv -q v; $uv pip install --python v /inbox/*.whl"""
    assert (
        "warning"
        not in box.sh(script, f"-i{wheel.name}={wheel}", f"--mount={box.home}/uv")["stderr"]
    )
    assert box.sh("greet; v/bin/greet")["stdout"] == "hello from the wheel\n" * 2
    assert box.names() == ["v"]
