"""Tests where the proxy adds the value of a `--secret NAME@HOST`, and where it does not."""

import re

import pytest

from cell_parts import run_cell
from decrypted_hosts import (
    READ,
    SECRET,
    VALUE,
    answers,
    basic,
    keys_seen,
    repeat_request,
    request,
    statuses,
)
from harness import Box
from network_namespace import OUTSIDE, IsolatedNetwork, redirect

CURL = 'curl -sS -H "X-Key: $TOKEN"'


@pytest.fixture(autouse=True)
def token(solo: Box) -> None:
    solo.env["TOKEN"] = VALUE


def test_the_server_gets_the_value_and_the_code_does_not(
    box: Box, network: IsolatedNetwork
) -> None:
    box.env["TOKEN"] = f" {VALUE}\n"
    site = network.site({"*": repeat_request})
    script = f'{CURL} -u "me:$TOKEN" -H "X-Two: $TOKEN,$TOKEN" "https://files.test/?key=$TOKEN"'
    run = box.sh(script, *SECRET)
    (seen,) = site.requests
    assert seen.path == "/?key=42-canary%2F0123%2B4567%2089~"
    assert (seen.headers["X-Key"], seen.headers["X-Two"]) == (VALUE, f"{VALUE},{VALUE}")
    assert seen.headers["Authorization"] == basic(f"me:{VALUE}")
    for masked in ("/?key=***\n", "X-Key: ***\n", "Authorization: Basic ***\n"):
        assert masked in run["stdout"]
    (line,) = box.connections()
    assert (line["grant"], line["url"]) == ("host_secret", "https://files.test/")
    assert (line["method"], line["status"], line["secret_added"]) == ("GET", 200, True)
    assert run["grants"] == [
        {"kind": "host_secret", "name": "TOKEN", "host": "files.test", "port": 443}
    ]


def test_a_login_gets_it_with_or_without_padding(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b""})
    logins = ["{}:", "a:{}", "ab:{}", "{}:x-oauth-basic", "me:nothing"]
    script = "".join(
        f"""digits=$(printf %s "{login.format("$TOKEN")}" | base64 -w0 | tr -d '{dropped}')
        curl -sS -H "Authorization: Basic $digits" https://files.test\n"""
        for login in logins
        for dropped in ("", "=")
    )
    solo.sh(script, *SECRET)
    expected = [basic(login.format(VALUE)) for login in logins for _ in range(2)]
    expected[-1] = expected[-1].rstrip("=")
    assert [it.headers["Authorization"] for it in site.requests] == expected


def test_no_other_host_port_or_scheme_gets_it(solo: Box, network: IsolatedNetwork) -> None:
    solo.env["OTHER"] = "the-other-secret"
    site = network.site({"/away": redirect("https://other.test/"), "*": b""})
    high = network.site({"*": b""}, port=8443)
    plain = network.site({"*": b""}, tls=False)
    script = f"""printf %s $TOKEN
    {CURL} -L -o /dev/null https://files.test/away
    {CURL} --noproxy '*' https://files.test/direct
    {CURL} https://a.cdn.test https://files.test:8443 "http://files.test/?$TOKEN"
    {CURL} -p http://files.test
    curl -sS -H "X-Key: $OTHER" https://other.test
    """
    flags = ["--secret=OTHER@other.test", "--secret=TOKEN@files.test:80"]
    flags += ["--read-host=*.cdn.test", "--read-host=files.test:8443"]
    placeholder = solo.sh(script, *SECRET, *flags)["stdout"]
    assert keys_seen(site) == [VALUE, placeholder, VALUE, placeholder, "the-other-secret"]
    assert keys_seen(high) + keys_seen(plain) == [placeholder] * 3
    assert plain.requests[0].path == f"/?{placeholder}"
    added = [line["secret_added"] for line in solo.connections()]
    assert added == [True, False, True, False, False, False, False, True]


def test_a_body_or_a_path_keeps_the_placeholder(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b""})
    script = 'printf %s $TOKEN; curl -sS -d "key=$TOKEN" https://files.test/$TOKEN'
    placeholder = solo.sh(script, *SECRET)["stdout"]
    (seen,) = site.requests
    assert (seen.method, seen.path) == ("POST", f"/{placeholder}")
    assert seen.body.decode() == f"key={placeholder}"
    assert not solo.connections()[0]["secret_added"]


def test_a_request_cannot_name_another_host(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b""})
    key = "X-Key: $TOKEN"
    refused = [
        request("GET /", key, "Host: other.test"),
        request("GET /", key, "Host: files.test:8443"),
        request("GET /", key, "Host: files.test", "Host: other.test"),
        request("GET https://other.test/", key, "Host: files.test"),
        request("GET https://files.test@other.test/", key),
        request("GET http://files.test:443/", key),
        request("CONNECT /", key),
        request("GET /", key, "Upgrade: websocket"),
    ]
    own = request("GET https://files.test/own", key, "Host: FILES.test:443", "X-Forwarded-Host: b")
    replies = answers(solo, [*refused, own], *SECRET, "--secret=TOKEN@other.test")
    assert statuses(replies) == [403, 403, 400, 400, 400, 400, 403, 403, 200]
    (seen,) = site.requests
    assert (seen.path, dict(seen.headers)["Host"]) == ("/own", "files.test")
    assert seen.headers["X-Key"] == VALUE and "X-Forwarded-Host" not in seen.headers
    denied = [line for line in solo.connections() if not line["allowed"]]
    assert len(denied) == len(refused) and all(line["reason"] for line in denied)


def test_a_placeholder_from_an_earlier_run_works(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b""})
    first = solo.sh("printf %s $TOKEN | tee saved", *SECRET)["stdout"]
    solo.env |= {"TOKEN": "the-rotated-value", "OTHER": "the-other-secret"}
    script = (
        'printf %s $TOKEN; curl -sS -H "X-Key: $(cat saved)" https://files.test https://other.test'
    )
    second = solo.sh(script, *SECRET, "--secret=TOKEN@other.test")["stdout"]
    solo.sh(script, "--secret=OTHER@files.test", "--read-host=other.test")
    assert re.fullmatch(r"\w{32,}", first) and first != second
    assert keys_seen(site) == ["the-rotated-value"] * 2 + [first] * 2


def test_a_cell_keeps_a_placeholder_in_a_variable(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b""})
    solo.env["RAW"] = "the-raw-secret"
    source = "import os\nheaders, raw = {'X-Key': os.environ['TOKEN']}, os.environ['RAW']"
    run_cell(solo, source, *SECRET, "--secret=RAW")
    source = """from urllib.request import Request, urlopen
urlopen(Request("https://files.test", headers=headers)).close()
"raw" in globals()"""
    assert run_cell(solo, source, *SECRET)["cell"]["text"] == "False"
    assert keys_seen(site) == [VALUE]


def test_a_host_of_both_flags_stays_read_only(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b""})
    requests = [request(f"{method} /", "X-Key: $TOKEN") for method in ("GET", "POST", "DELETE")]
    for flags in [*SECRET, *READ], [*SECRET, "--read-host=*.test"]:
        assert statuses(answers(solo, requests, *flags)) == [200, 403, 403]
    assert [it.method for it in site.requests] == ["GET"] * 2 and keys_seen(site) == [VALUE] * 2


def test_a_server_with_a_wrong_certificate_gets_no_request(
    solo: Box, network: IsolatedNetwork
) -> None:
    site = network.site({"*": b""})
    network.dns.names["unnamed.test"] = [OUTSIDE]
    runs = [solo.sh(f"{CURL} -k https://unnamed.test", "--secret=TOKEN@unnamed.test")]
    del solo.env["SSL_CERT_FILE"]
    runs += [solo.sh(f"{CURL} -k https://files.test", *flags) for flags in (READ, SECRET)]
    for run in runs:
        assert "certificate" in run["stdout"] and "certificate" in run["network"]["failure"]
    assert (site.connections, site.requests) == (3, [])
    assert not solo.connections()[0]["secret_added"]


def test_a_private_address_must_itself_be_granted(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b"inner"}, "127.0.0.1")
    script = f"{CURL} https://inner.test"
    for more in [], ["--read-host=127.0.0.1"]:
        run = solo.sh(script, "--secret=TOKEN@inner.test", *more)
        assert "is a loopback address" in run["stdout"] and site.connections == 0
    for more in "--allow-host=127.0.0.1", "--secret=TOKEN@127.0.0.1":
        assert solo.sh(script, "--secret=TOKEN@inner.test", more)["stdout"] == "inner"
    solo.sh(f"{CURL} https://127.0.0.1", "--secret=TOKEN@127.0.0.1")
    assert keys_seen(site) == [VALUE] * 3


@pytest.mark.parametrize(
    "flags, says",
    [
        ([*SECRET, "--allow-host=files.test"], "is never decrypted"),
        ([*SECRET, "--allow-host=*.test"], "is never decrypted"),
        (["--secret=TOKEN@*.cdn.test"], "takes no star"),
        (["--secret=TOKEN@pypi"], "such as pypi.org"),
        (["--secret=TOKEN@"], "is not a host"),
        (["--secret=TOKEN@https://files.test"], "is not a host"),
        (["--secret=@files.test"], "name of one variable"),
        ([*SECRET, "--secret=TOKEN"], "both with a host and without"),
        (["--secret=TOKEN", *SECRET], "both with a host and without"),
        (["--secret=UNSET@files.test"], "UNSET is not set"),
        (["--secret=LINES@files.test"], "make it one line"),
        ([*SECRET, "-e", f"COPY={VALUE}"], "holds the value of a secret"),
        ([f"--secret=KEY{i}@files.test" for i in range(9)], "at most 8 secrets"),
    ],
)
def test_a_mistaken_grant_is_refused(
    solo: Box, network: IsolatedNetwork, flags: list[str], says: str
) -> None:
    solo.env |= {"LINES": "one\r\nX-Two: 2"} | {f"KEY{i}": f"secret-{i}" for i in range(9)}
    assert VALUE not in solo.refused("run", *flags, "true", code=125, says=says)


@pytest.mark.parametrize("value", ["ghp_canary", "sk-canary+1", "canary@canary.test"])
def test_no_error_quotes_a_value_that_was_typed(
    solo: Box, network: IsolatedNetwork, value: str
) -> None:
    solo.env["TOKEN"] = value
    slips = ["{}", "{}@files.test", "TOKEN={}@files.test", "TOKEN@{}", "TOKEN@{}:8443"]
    for slip in slips:
        line = solo.refused("run", "--secret", slip.format(value), "true", code=125, says="")
        assert "canary" not in line
    assert not solo.stores("canary")
