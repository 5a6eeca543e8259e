"""Runs the examples of each page of the manual, in order, in one shell with a new home folder.

The registry, the package index and the other sites are stand-ins, in the test's own network.
"""

import json
import subprocess

import pytest
from manual_pages import PAGES, RUNNABLE, Step, blocks_of, steps_of, text_of

import images
from harness import (
    FRAMEWORKS,
    REPO,
    example,
    in_private_mounts,
    make_wheel,
    need_frameworks,
    need_tools,
    snippets,
)
from installing import succeed
from network_namespace import OUTSIDE

pytestmark = pytest.mark.unsanitized

CLUSTER = "docs/how-to/run-in-a-cluster.md"
INSTALL = "docs/how-to/install.md"

# Another test reads each of these blocks from its page, and runs it. A row has the page, some
# words of the block, and the name of the test's file.
RUN_ELSEWHERE = [
    ("docs/how-to/back-up-and-restore.md", "store-backup.db", "test_backup.py"),
    ("docs/how-to/use-an-agent-framework.md", "autogen", "test_examples.py"),
    ("docs/how-to/install-system-packages.md", "hello", "test_system_packages.py"),
    ("docs/reference/frameworks.md", "@contained", "test_frameworks.py"),
    ("docs/reference/python.md", "from outseal import", "test_python.py"),
    ("docs/how-to/use-an-image.md", "build-python", "test_packaging.py"),
    ("docs/formats.md", "cosign", "test_cosign.py"),
    ("README.md", "scripts/demo", "test_examples.py"),
    (INSTALL, "cmake --install", "test_install.py"),
    (INSTALL, "cpack", "installing.py"),
    (INSTALL, "pip install", "test_wheel.py"),
    (INSTALL, "systemctl", "test_cgroup_v2.py"),
    (CLUSTER, "build-image", "kube.py"),
    (CLUSTER, "kubectl apply", "kube.py"),
    (CLUSTER, "-- drill", "test_cluster_runs.py"),
    (CLUSTER, "--kube-api", "cluster/conftest.py"),
    (CLUSTER, "team-a/job", "test_cluster_runs.py"),
]

# The files that the pages suppose the reader to have.
READERS_FILES = """
printf 'region,amount\\nnorth,120\\nsouth,80\\n' >sales.csv
printf 'a\\nb\\n' >data.csv
mkdir datasets shop
cp sales.csv datasets
cd shop
echo 'PRICE = 19' >prices.py
cat >test_prices.py <<END
import unittest, prices
class Prices(unittest.TestCase):
    def test_price(self):
        assert prices.PRICE == 20
END
echo .env >.gitignore
echo KEY=private >.env
git init -q
git add .
git -c user.name=reader -c user.email=reader@example.org commit -qm first
"""

# These pages suppose a store that is already in use.
IN_USE = [
    "docs/how-to/free-disk-space.md",
    "docs/how-to/rotate-a-key.md",
    "docs/how-to/upgrade.md",
    "docs/reference/json.md",
    "docs/reference/store.md",
]

# What must be true after a page's examples, beyond the output that the page shows.
AFTERWARDS = {
    "README.md": "test $(cat out/count) = $(wc -l </etc/passwd)",
    "docs/how-to/analyse-data.md": "test $(cat total.txt) = 200 && grep -q PNG sales.png",
    "docs/how-to/free-disk-space.md": "outseal show job~1 --json | jq -e .pruned",
    "docs/how-to/install-packages.md": "outseal run -c mirrored -- greet",
    "docs/how-to/prove-a-result.md": "grep -q 'sort /inbox/sales' job.html",
    "docs/how-to/work-on-a-repository.md": "grep -q 20 prices.py && ! outseal cat shop:README",
    "docs/reference/review.md": "cmp checkout/sorted data.csv && outseal cat report~1:count",
}


def steps_to_run(page):
    elsewhere = [row[1] for row in RUN_ELSEWHERE if row[0] == page]
    return [
        step
        for language, text in blocks_of(page)
        if language in RUNNABLE and not any(words in text for words in elsewhere)
        for step in steps_of(language, text)
    ]


def registry_routes(home):
    """Returns the routes of a registry that has a Python image, and saves that image as a file."""
    image = images.Image(images.python(), pack=bytes)
    (home / "tool.tar").write_bytes(image.saved())
    routes = {f"/v2/library/python/blobs/{digest}": data for digest, data in image.blobs.items()}
    return routes | {"/v2/library/python/manifests/3.12-slim": image.blobs[image.digest]}


def index_routes(home):
    """Returns the routes of PyPI and of a mirror, each of which has one package."""
    wheel = make_wheel(home, "cowsay")

    def page_with(link):
        body = f'<a href="{link}">{wheel.name}</a>'.encode()
        return lambda site: site.answer(200, body, Content_Type="text/html")

    return {
        "/simple/cowsay/": page_with(f"https://files.pythonhosted.org/{wheel.name}"),
        f"/{wheel.name}": wheel.read_bytes(),
        "/pypi/simple/cowsay/": page_with(f"/pypi/{wheel.name}"),
        f"/pypi/{wheel.name}": wheel.read_bytes(),
    }


def answer_api_call(site):
    accepted = site.headers["Authorization"] == "Bearer sk-example-1234"
    site.answer(200, json.dumps({"accepted": accepted}).encode() + b"\n")


@pytest.fixture
def reader(page, solo, network):
    """Returns a box that has the reader's files, and reaches the sites that the page names."""
    need_tools("curl", "git", "jq", "pip")
    routes = index_routes(solo.home) | {"/rates.csv": b"EUR,1\n", "/v1/messages": answer_api_call}
    if "image pull python" in text_of(page):
        routes |= registry_routes(solo.home)
    network.site(routes)
    names = ["registry-1.docker.io", "pypi.org", "files.pythonhosted.org"]
    names += [f"{name}.example.org" for name in ("api", "data", "mirror", "outseal")]
    network.dns.names |= {name: [OUTSIDE] for name in names}

    # Code in a container checks certificates against the host's own file.
    solo.setup += in_private_mounts(f"mount --bind {network.ca} /etc/ssl/certs/ca-certificates.crt")

    as_after_installing(solo)
    solo.host(READERS_FILES)
    if page in IN_USE:
        solo.host("outseal run -q -c job -- sh -c 'echo Ann >customers.csv'")
    return solo


def as_after_installing(box):
    del box.env["OUTSEAL_STORE"]
    box.env["PATH"] = f"{box.program.parent}:/usr/bin:/usr/sbin:/bin"
    box.env["PYTHONPATH"] = str(REPO / "clients/python")


def follow(page, box):
    """Runs the page's steps in one shell, and checks each step's exit code and output."""
    steps = [*steps_to_run(page), Step(AFTERWARDS.get(page, "true"))]
    results = box.home / "results"
    script = f"mkdir {results}; trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
    for number, step in enumerate(steps):
        command = f"{{ {step.script}\n}} >{results}/{number}.output 2>&1"
        if step.exit_code:
            command = f"code=0; {command} || code=$?; test $code = {step.exit_code}"
        # The shell's -e alone would let a failure on the left of && pass.
        script += f"{command}\ntest $? = 0\ntouch {results}/{number}.passed\n"
    argv = [*box.setup, *box.become, "bash", "-e", "-o", "pipefail", "-c", script]
    subprocess.run(argv, cwd=box.home, env=box.env, stdin=subprocess.DEVNULL, timeout=300)

    for number, step in enumerate(steps):
        output = (results / f"{number}.output").read_text()
        passed = (results / f"{number}.passed").exists()
        assert passed, f"{step.script}\ndid not exit with {step.exit_code}:\n{output}"
        assert step.accepts(output), f"{step.script}\nprinted:\n{output}\nand not:\n{step.shown}"


@pytest.mark.parametrize("page", [page for page in PAGES if steps_to_run(page)])
def test_the_examples_of_a_page_do_what_it_says(page, reader):
    follow(page, reader)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_first_pages_work_for_an_ordinary_user_with_no_files(page, user):
    as_after_installing(user)
    follow(page, user)


@pytest.mark.parametrize(("page", "words", "name"), RUN_ELSEWHERE)
def test_a_block_that_is_run_elsewhere_is_read_there(page, words, name):
    assert any(words in text for _, text in blocks_of(page))
    [test] = REPO.glob(f"tests/**/{name}")
    calls = f'snippets("{page}"', f'example("{page}", "{words}"'
    assert any(call in test.read_text() for call in calls)


def test_ci_runs_the_scripts_that_the_readme_begins_with():
    """CI gives scripts/test the flag --all, which only adds suites."""
    lines = (REPO / ".ci/run").read_text().splitlines()
    for line in example("README.md", "scripts/demo").splitlines():
        command = line.partition("#")[0].strip()
        assert command in lines or f"{command} --all" in lines


@pytest.mark.parametrize("policy", snippets("docs/reference/policy.md", "json"))
def test_a_policy_of_the_manual_is_valid(solo, policy):
    solo.set_policy(policy.encode())
    solo.sh("true")


@pytest.mark.parametrize("configuration", snippets("docs/how-to/give-a-model-tools.md", "json"))
def test_an_mcp_configuration_of_the_manual_starts_a_server(solo, configuration):
    server = json.loads(configuration)["mcpServers"]["outseal"]
    if "--venv" in server["args"]:
        solo.host("touch sales.csv; /usr/bin/python3 -m venv --without-pip shop/.venv")
    request = b'{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n'
    assert json.loads(solo.call(*server["args"], feed=request).stdout)["result"]["tools"]


def test_the_autogen_agent_runs_code_on_its_channels_files(here):
    need_frameworks()
    snippet, with_cells = snippets("docs/how-to/use-an-agent-framework.md", "python")
    use = """
import asyncio
print(asyncio.run(runner.run(task="```sh\\ncat sales.txt\\n```")).messages[-1].content)
"""
    assert succeed(FRAMEWORKS, "-c", snippet + use).startswith("20\n22\n[outseal run_")
    use = use.replace("sh\\ncat sales.txt", "python\\nsum(map(int, open('sales.txt')))")
    assert succeed(FRAMEWORKS, "-c", with_cells + use).startswith("42\n[outseal run_")
