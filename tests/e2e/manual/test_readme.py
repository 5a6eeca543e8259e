"""Every command and snippet of the README, as it stands there.

The registry and PyPI are stand-ins, in a network of the test's own.
"""

import re

import pytest

import images
from harness import BUILD, FRAMEWORKS, REPO, make_wheel, need_frameworks, need_tools, snippets
from installing import succeed
from island import OUTSIDE

pytestmark = pytest.mark.unsanitized

README = (REPO / "README.md").read_text()
# These would run the tests again, or take long, and are run by the file that is named.
ELSEWHERE = {
    "scripts/demo": ".ci/run",
    "scripts/test": ".ci/run",
    "pip install .": "tests/e2e/extended/test_wheel.py",
}


def shell_in_order():
    """What is in a block, and each command with arguments that is within a sentence."""
    for tag, block, words in re.findall(r"^```(\w*)\n(.*?)^```|`([^`]+)`", README, re.M | re.S):
        if tag == "console":
            yield from re.findall(r"^\$ (.*)", block, re.M)
        elif tag == "sh":
            yield from block.splitlines()
        elif re.match(r"\w\S* ", words):
            yield words
        else:
            assert words or tag in ("python", "json")  # test_mcp.py has the JSON


@pytest.fixture
def outside(solo, island):
    image = images.Image(images.python())
    wheel = make_wheel(solo.home, "cowsay")
    page = f'<a href="https://files.pythonhosted.org/{wheel.name}">{wheel.name}</a>'.encode()
    routes = {f"/v2/library/python/blobs/{digest}": data for digest, data in image.blobs.items()}
    routes["/v2/library/python/manifests/3.12-slim"] = image.blobs[image.digest]
    routes["/simple/cowsay/"] = lambda site: site.answer(200, page, Content_Type="text/html")
    routes[f"/{wheel.name}"] = wheel.read_bytes()
    island.site(routes)
    for name in "registry-1.docker.io", "pypi.org", "files.pythonhosted.org":
        island.dns.names[name] = [OUTSIDE]


def test_the_commands(solo, island, outside):
    need_tools("cmake", "curl", "pip")
    script = f"""
trap 'kill $(jobs -p); wait' EXIT
sudo() {{ "$@"; }}
mount --bind {island.ca} /etc/ssl/certs/ca-certificates.crt
mkdir build; cp {BUILD}/cmake_install.cmake build
sed -i 's,{BUILD}/\\(install_manifest\\|${{CMAKE_INSTALL_MANIFEST\\),{solo.home}/\\1,' build/*
export DESTDIR=$PWD/root PATH=$PWD/root/usr/local/bin:$PATH
"""
    for line in shell_in_order():
        if runner := ELSEWHERE.get(command := line.partition("#")[0].strip()):
            assert command in (REPO / runner).read_text()
        else:
            script += line + "\n"
    said = succeed(*solo.setup, "bash", "-ec", script, cwd=solo.home, env=solo.env)

    users = solo.host("wc -l < /etc/passwd")
    assert (solo.home / "out/count").read_text() == users
    assert "Python 3." in said and "Successfully installed cowsay" in said
    assert "files.pythonhosted.org" in said and f"\n{users}" in said
    assert "sort /inbox/users" in (solo.home / "job.html").read_text()


def test_the_python(here):
    need_frameworks()
    use = """
import asyncio
print(asyncio.run(runner.run(task="```sh\\ncat a.txt a.txt\\n```")).messages[-1].content)
"""
    said = succeed(FRAMEWORKS, "-c", "".join(snippets("README.md", "python")) + use)
    assert said.startswith("b'hi' 0\nhihi\n[outseal run_")
