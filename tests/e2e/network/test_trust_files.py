"""Tests that a container trusts the run's authority, and still trusts those that it did before."""

import pytest

import decrypted_runs
import images
from decrypted_runs import IMAGES, MIXED, USUAL
from harness import Box, long_only
from network_namespace import IsolatedNetwork
from session_steps import run_steps_in_sessions

READ_BOTH = """
import urllib.request
for host in "other.test", "files.test":
    try:
        print(urllib.request.urlopen(f"https://{host}/").read().decode())
    except OSError as error:
        print(error.reason.reason)
"""
READ_ALLOWED = """
import urllib.request as web
print(web.urlopen(web.Request("https://files.test/", headers={"X-Key": "any"})).status)
"""
BOTH_TRUSTED = "hello\nhello\n"
ONE_TRUSTED = "hello\nCERTIFICATE_VERIFY_FAILED\n"


@pytest.mark.parametrize(
    "box, in_session, flags",
    [
        ("root", False, ["--writable-root"]),
        ("user", True, ["--writable-root"]),
        long_only("user", False, ["--writable-root"]),
        long_only("root", True, ["--writable-root"]),
        long_only("root", True, []),
        long_only("user", True, []),
        long_only("user", False, []),
    ],
    indirect=["box"],
)
def test_both_flags_work_on_an_image(
    box: Box, network: IsolatedNetwork, in_session: bool, flags: list[str]
) -> None:
    files = [*images.busybox(), *images.python(), images.file("opt/ca", network.ca.read_text())]
    images.load(box, images.Image(files, pack=bytes, config={"Env": ["SSL_CERT_FILE=/opt/ca"]}))
    if in_session:
        run_steps_in_sessions(box)
    decrypted_runs.check_engine(box, network, "--image=tool:1", *flags)
    if flags:
        assert ".outseal-trust" not in box.text("ls", "--tree=root", "c")
    assert box.py(READ_ALLOWED, "--image=tool:1", *MIXED, *flags)["stdout"] == "200\n"


def test_the_usual_authorities_of_the_host_image_stay(box: Box, network: IsolatedNetwork) -> None:
    network.site({"/": b"hello"})
    assert box.py(READ_BOTH, *MIXED)["stdout"] == ONE_TRUSTED
    decrypted_runs.trust_as_usual(box, network)
    assert box.py(READ_BOTH, *MIXED)["stdout"] == BOTH_TRUSTED


@pytest.mark.parametrize("kind", IMAGES)
def test_the_bundle_has_what_the_image_trusts(
    solo: Box, network: IsolatedNetwork, kind: str
) -> None:
    solo.run_flags = ["--image=tool:1"]
    decrypted_runs.check_bundle(solo, network, kind, lambda image: images.load(solo, image))


def test_an_image_cannot_name_a_file_of_this_machine(solo: Box, network: IsolatedNetwork) -> None:
    files = [*images.busybox(), images.link(USUAL, f"../../../../../..{network.ca}")]
    images.load(solo, images.Image(files, config={"Env": [f"SSL_CERT_FILE={network.ca}"]}))
    bundle = solo.sh("cat $SSL_CERT_FILE", "--image=tool:1", *MIXED)["stdout"]
    assert "CERTIFICATE" in bundle and network.ca.read_text() not in bundle


def test_an_authority_that_a_run_installed_is_trusted(solo: Box, network: IsolatedNetwork) -> None:
    images.load(solo, images.Image([*images.busybox(), images.file(USUAL)]))
    solo.sh(f"cat /inbox/ca >>/{USUAL}", "--image=tool:1", "--writable-root", *network.trust)
    bundle = solo.sh("cat $SSL_CERT_FILE", *MIXED)["stdout"]
    assert bundle.endswith(network.ca.read_text()) and bundle.count("BEGIN") == 2


def test_javas_other_options_stay(solo: Box, network: IsolatedNetwork) -> None:
    images.load(solo, images.Image(images.busybox(), config={"Env": ["_JAVA_OPTIONS=-Xss2m"]}))
    trust = "-Djavax.net.ssl.trustStore=/.outseal-trust/java.jks"
    for flags, options in [
        ([], "-Xss2m"),
        (MIXED, f"{trust} -Xss2m"),
        ([*MIXED, "-e", "_JAVA_OPTIONS=-Xss3m"], f"{trust} -Xss3m"),
    ]:
        run = solo.run(["env"], "--image=tool:1", *flags)
        assert [it for it in run["stdout"].splitlines() if "JAVA" in it] == [
            f"_JAVA_OPTIONS={options}"
        ]
        solo.call("verify", "c")
    assert solo.json("replay", "c", *MIXED)["same"]
