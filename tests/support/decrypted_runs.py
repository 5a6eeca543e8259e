"""Checks `--secret NAME@HOST` and `--read-host` with Python alone, wherever a run can be."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import images
from harness import Box, in_private_mounts
from network_namespace import IsolatedNetwork

VALUE = "sk-canary-0123456789"
FLAGS = ["--secret=TOKEN@files.test", "--read-host=other.test"]
MIXED = ["--read-host=other.test", "--allow-host=files.test"]
USUAL = "etc/ssl/certs/ca-certificates.crt"

# Each row has an image's files for a given authority, its variables, and whether it trusts that.
IMAGES = {
    "usual": (lambda ca: [images.file(USUAL, ca)], [], True),
    "linked": (
        lambda ca: [
            images.link("etc/ssl", "../opt/./ssl"),
            images.link("opt/ssl/certs/ca-certificates.crt", "/opt/ca"),
            images.file("opt/ca", ca),
        ],
        [],
        True,
    ),
    "named": (lambda ca: [images.file("opt/ca", ca)], ["SSL_CERT_FILE=/opt/ca"], True),
    "extra": (lambda ca: [images.file("opt/ca", ca)], ["NODE_EXTRA_CA_CERTS=/opt/ca"], True),
    "unnamed": (lambda ca: [images.file("opt/ca", ca)], ["OTHER=/opt/ca"], False),
    "loop": (lambda _: [images.link("opt/ca", "ca")], ["SSL_CERT_FILE=/opt/ca"], False),
}

# The program makes each request through the proxy variables, and then without them.
SOURCE = """
import os, urllib.request as web
token = os.environ["TOKEN"]
for opener in web.build_opener(), web.build_opener(web.ProxyHandler({})):
    for host, body in ("files.test", b"sent"), ("other.test", None), ("other.test", b"sent"):
        try:
            request = web.Request(f"https://{host}/", body, {"X-Key": token})
            print(opener.open(request).read().decode().replace(token, "placeholder"))
        except web.HTTPError as error:
            print(error.code)
print(os.system("(echo >>$SSL_CERT_FILE || touch $SSL_CERT_FILE.new) 2>/dev/null") != 0)
"""


def check_run(box: Box, network: IsolatedNetwork, run_source: Callable[[str], Any]) -> None:
    """`run_source` runs a Python program with FLAGS on the channel `c`, and returns the run."""
    box.env["TOKEN"] = VALUE
    site = network.site({"/": lambda site: site.answer(200, site.headers["X-Key"].encode())})
    run = run_source(SOURCE)
    assert (run["stdout"], run["stderr"]) == ("***\nplaceholder\n403\n" * 2 + "True\n", "")
    seen = [(it.method, it.headers["Host"], it.headers["X-Key"] == VALUE) for it in site.requests]
    assert seen == [("POST", "files.test", True), ("GET", "other.test", False)] * 2
    logged = sorted((line["allowed"], line["secret_added"]) for line in box.connections())
    assert logged == sorted([(True, True), (True, False), (False, False)] * 2)


def check_engine(box: Box, network: IsolatedNetwork, *flags: str) -> None:
    check_run(box, network, lambda source: box.py(source, *FLAGS, *flags))


def check_bundle(
    box: Box, network: IsolatedNetwork, kind: str, load: Callable[[images.Image], Any]
) -> None:
    """Checks a row of IMAGES. `load` must make its image the one that the box's runs use."""
    files, variables, trusts = IMAGES[kind]
    ca = network.ca.read_text()
    load(images.Image([*images.busybox(), *files(ca)], config={"Env": variables}))
    assert (ca in box.sh("cat $SSL_CERT_FILE", *MIXED)["stdout"]) == trusts


def trust_as_usual(box: Box, network: IsolatedNetwork) -> None:
    """Makes the tests' authority one of this machine's usual ones, for the box's commands only."""
    usual = Path("/etc/ssl/certs/ca-certificates.crt")
    (box.home / "usual.pem").write_bytes(usual.read_bytes() + network.ca.read_bytes())
    box.setup += in_private_mounts(f"mount --bind {box.home}/usual.pem {usual}")


def mounted(box: Box, folder: Path) -> Path:
    """Returns a path at which the box's user finds a folder, even if its parents are closed."""
    point = box.home / folder.name
    point.mkdir()
    box.setup += in_private_mounts(f"mount --bind {folder} {point}")
    return point
