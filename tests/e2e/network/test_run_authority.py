"""Tests the certificate authority with which the proxy answers TLS for the hosts it decrypts."""

import contextlib
import re
import subprocess

import pytest

from decrypted_hosts import READ, SECRET, TLS_CLIENT, VALUE
from harness import Box, is_plain_file
from live_session import sessions_of
from network_namespace import IsolatedNetwork

AUTHORITY = "cat $SSL_CERT_FILE"
# This prints the certificate that each of the hosts in its arguments shows.
SHOW = f"""{TLS_CLIENT}
context = ssl._create_unverified_context()
for host in sys.argv[1:]:
    print(ssl.DER_cert_to_PEM_cert(connect(host).getpeercert(True)), end="")
"""


def openssl(*args: str, pem: str) -> str:
    return subprocess.check_output(["openssl", *args], input=pem, text=True)


def certificates_in(text: str) -> list[str]:
    return re.findall(r"-----BEGIN CERTIFICATE-----\n[^-]+-----END CERTIFICATE-----\n", text)


def test_it_is_limited_to_the_granted_names(solo: Box, network: IsolatedNetwork) -> None:
    solo.env["TOKEN"] = VALUE
    no_address = "IP:0.0.0.0/255.255.255.255"
    for flags, permitted in [
        ([*SECRET, "--read-host=*.cdn.test"], {"DNS:files.test", "DNS:cdn.test", no_address}),
        ([*READ, "--allow-host=other.test"], {"DNS:files.test", no_address}),
        (["--read-host=127.0.0.1:8443"], {"IP:127.0.0.1/255.255.255.255", "DNS:outseal.invalid"}),
    ]:
        pem = solo.sh("head -c 4000 $SSL_CERT_FILE", *flags)["stdout"]
        text = openssl("x509", "-noout", "-ext", "nameConstraints,basicConstraints", pem=pem)
        assert "Name Constraints: critical" in text and "CA:TRUE, pathlen:0" in text
        assert set(text.partition("Permitted:")[2].split()) == permitted


def test_each_run_has_its_own_and_it_passes_strict_checks(
    solo: Box, network: IsolatedNetwork
) -> None:
    hosts = ["files.test", "a.cdn.test", "127.0.0.1"]
    argv = ["sh", "-ec", f'{AUTHORITY}; python3 -c "$0" "$@"', SHOW, *hosts]
    flags = [*READ, "--read-host=*.cdn.test", "--read-host=127.0.0.1"]
    authority, *shown = certificates_in(solo.run(argv, *flags)["stdout"])
    (later,) = certificates_in(solo.sh(AUTHORITY, *flags)["stdout"])
    assert len({openssl("x509", "-noout", "-pubkey", pem=it) for it in (authority, later)}) == 2
    (solo.home / "authority.pem").write_text(authority)
    strict = ["verify", "-x509_strict", "-purpose", "sslserver", "-auth_level", "3"]
    strict += ["-check_ss_sig", "-trusted", str(solo.home / "authority.pem")]
    for host, pem in zip(hosts, shown, strict=True):
        name = "-verify_ip" if host[0].isdigit() else "-verify_hostname"
        assert openssl(*strict, name, host, pem=pem) == "stdin: OK\n"


def test_its_key_is_in_no_file(solo: Box, network: IsolatedNetwork) -> None:
    network.site({"*": b"x"})
    # These begin a private key in PEM, and a P-256 key in DER, whether wrapped in PKCS #8 or not.
    marks = re.compile(rb"PRIVATE KEY|\x02\x01\x01\x04\x20")
    with sessions_of(solo) as start:
        session = start(*READ)
        run = session.sh('curl -sS https://files.test; cp -r "${SSL_CERT_FILE%/*}" seen')
        files = [path for path in solo.home.rglob("*") if is_plain_file(path)]
        holders = set()
        for path in files:
            with contextlib.suppress(FileNotFoundError):  # SQLite's own files come and go.
                holders |= {path.name} if marks.search(path.read_bytes()) else set()
    assert run["stdout"] == "x" and "bundle.pem" in {path.name for path in files}
    assert holders == {"signing.key"}


def test_an_open_host_still_shows_its_own_certificate(solo: Box, network: IsolatedNetwork) -> None:
    network.site({"*": b"x"})
    flags = [*READ, "--allow-host=other.test"]
    run = solo.run(["python3", "-c", SHOW, "other.test", "files.test"], *flags)
    (real,) = certificates_in((network.folder / "server.pem").read_text())
    assert [it == real for it in certificates_in(run["stdout"])] == [True, False]


@pytest.mark.parametrize(
    "pin, code, says",
    [
        ("--cacert /inbox/ca", 60, "refused the run's certificate"),
        (f"--pinnedpubkey sha256//{'A' * 43}=", 90, "saw the run's certificate"),
    ],
)
def test_the_summary_explains_why_a_pinning_client_fails(
    solo: Box, network: IsolatedNetwork, pin: str, code: int, says: str
) -> None:
    site = network.site({"*": b"x"})
    command = ["curl", "-s", *pin.split(), "https://files.test"]
    result = solo.call("run", *READ, "-i", f"ca={network.ca}", "--", *command, code=code)
    summary = result.stderr.decode().splitlines()[-1]
    assert says in summary and "pins certificates" in summary and "--allow-host" in summary
    assert site.connections == 0
