"""Tests that the value of a `--secret NAME@HOST` stays hidden, even if its server repeats it."""

import gzip
import hashlib
import json
import tarfile
import zlib
from urllib.parse import quote, quote_plus, unquote

import pytest

from decrypted_hosts import SECRET, VALUE, answers, basic, repeat_request, request
from harness import Box
from network_namespace import IsolatedNetwork, Site

KEY = "X-Key: $TOKEN"
# This prints which of three places have the value. It gets the value backwards, and searches for
# it in that form, so that its own memory and the receipt never hold the value. It leaves out the
# host's large read-only folders, in which nothing of a run is kept.
SEARCH = r"""
import contextlib, glob, os, re, sys
needle = sys.argv[1].encode()
def has(path, start=0, size=-1):
    with contextlib.suppress(OSError, OverflowError, ValueError), open(path, "rb", 0) as file:
        file.seek(start)
        return needle in file.read(size)[::-1]
def in_memory(process):
    with contextlib.suppress(OSError):
        ranges = re.findall(r"^(\w+)-(\w+) rw", open(f"{process}/maps").read(), re.M)
        spans = [(int(start, 16), int(end, 16) - int(start, 16)) for start, end in ranges]
        return any(has(f"{process}/mem", *span) for span in spans)
def files():
    for top, folders, names in os.walk("/"):
        if top == "/":
            folders[:] = set(folders) - {"proc", "sys", "usr", "opt", "var"}
        paths = (os.path.join(top, name) for name in names)
        yield from (path for path in paths if os.path.isfile(path) and not os.path.islink(path))
processes = glob.glob("/proc/[0-9]*")
found = {
    "environment": any(has(f"{it}/{name}") for it in processes for name in ("environ", "cmdline")),
    "memory": any(map(in_memory, processes)),
    "files": any(map(has, files())),
}
print("found in:", *(place for place in found if found[place]))
"""


@pytest.fixture(autouse=True)
def token(solo: Box) -> None:
    solo.env["TOKEN"] = VALUE


def test_each_form_is_masked_in_each_part_of_a_response(
    solo: Box, network: IsolatedNetwork
) -> None:
    forms = [VALUE, quote(VALUE), quote(VALUE, safe=""), quote_plus(VALUE)]
    forms += [quote(VALUE, safe="").lower(), quote_plus(VALUE).replace("~", "%7E")]
    forms += [VALUE.replace("/", "\\/"), basic(f"me:{VALUE}")[6:].rstrip("=")]

    def repeat(site: Site) -> None:
        form = forms[int(site.path[1:])]
        site.send_response(200, f"{form} ok")
        site.send_header("X-Seen", f"[{form}]")
        site.send_header("Content-Length", str(len(form) + 2))
        site.end_headers()
        for byte in f"[{form}]".encode():
            site.wfile.write(bytes([byte]))

    network.site({"*": repeat})
    script = f'curl -sSi -u "me:$TOKEN" https://files.test/[0-{len(forms) - 1}]'
    out = solo.sh(script, *SECRET)["stdout"]
    for part in "HTTP/1.1 200 *** ok\r\n", "X-Seen: [***]\r\n", "\r\n\r\n[***]":
        assert out.count(part) == len(forms)
    digests = [line["sha256"] for line in solo.connections()]
    assert digests == [hashlib.sha256(b"[***]").hexdigest()] * len(forms)


def test_a_later_request_without_the_secret_is_masked(solo: Box, network: IsolatedNetwork) -> None:
    def history(site: Site) -> None:
        value = site.server.requests[0].headers["X-Key"]
        logins = [basic(f"{user}:{value}") for user in ("a", "ab", "abc")]
        body = gzip.compress(json.dumps([value, *logins]).encode())
        site.answer(200, body, Content_Encoding="gzip")

    network.site({"/": b"", "/history": history})
    script = (
        f'curl -sS -H "{KEY}" https://files.test; curl -sS --compressed https://files.test/history'
    )
    value, *logins = json.loads(solo.sh(script, *SECRET)["stdout"])
    assert value == "***" and all("***" in it and len(it) < 20 for it in logins)
    assert [line["secret_added"] for line in solo.connections()] == [True, False]


def test_an_escape_before_the_placeholder_does_not_unmask_it(
    solo: Box, network: IsolatedNetwork
) -> None:
    network.site({"*": lambda site: site.answer(200, unquote(site.path).encode())})
    run = solo.sh('curl -sS "https://files.test/?%$TOKEN"', *SECRET)
    assert run["stdout"] == "/?B-c***"


def test_a_request_with_the_secret_loses_ranges_and_compression(
    solo: Box, network: IsolatedNetwork
) -> None:
    site = network.site({"*": b""})
    more = ["Range: bytes=0-2", "If-Range: e", "Accept-Encoding: gzip"]
    requests = [request("GET /", *more, KEY), request("GET /?$TOKEN", *more)]
    answers(solo, [*requests, request("GET /", *more)], *SECRET)
    assert [it.headers.get_all("Accept-Encoding") for it in site.requests] == [["identity"]] * 3
    assert [(it.headers["Range"], it.headers["If-Range"]) for it in site.requests] == [
        (None, None),
        (None, None),
        ("bytes=0-2", "e"),
    ]


@pytest.mark.parametrize("through", ["proxy", "gateway"])
def test_a_server_that_compresses_anyway_is_masked(
    solo: Box, network: IsolatedNetwork, through: str
) -> None:
    def compress(site: Site) -> None:
        coding = site.path[1:]
        pack = gzip.compress if coding == "gzip" else zlib.compress
        site.answer(200, pack(f"[{site.headers['X-Key']}]".encode()), Content_Encoding=coding)

    network.site({"*": compress})
    url, flags = "https://files.test", SECRET
    if through == "gateway":
        rule = {"url": url, "credential": {"header": "X-Key", "env": "TOKEN"}}
        solo.set_policy({"grants": {"gateways": [rule]}})
        url, flags = "$OUTSEAL_GATEWAY_G", [f"--gateway=g={url}"]
    curl = f'curl -sS -H "{KEY}"'
    script = f"{curl} {url}/gzip; {curl} --compressed {url}/gzip {url}/deflate; {curl} {url}/odd"
    run = solo.sh(script, *flags, code=18)
    assert run["stdout"] == "[***]" * 3


def places_with_value(box: Box, value: str, *flags: str) -> set[str]:
    """Has a server repeat the variable TOKEN, keeps the answer, and searches everywhere."""
    script = f"""curl -sSi -H "{KEY}" -u "me:$TOKEN" "https://files.test/?$TOKEN" >echo
    curl -sS -H "{KEY}" -o /dev/null https://files.test/"$(sed -n 's/^X-Key: //p' echo)"
    cp echo ~/echo; cat echo; cat echo >&2; python3 -c "$0" "$1" """
    argv = ["sh", "-ec", script, SEARCH, value[::-1]]
    run = box.run(argv, *flags, "--timeout=200")
    found = set(run["stdout"].partition("found in:")[2].split())
    box.call("export", "--complete", "c", "bundle")
    with tarfile.open(box.home / "bundle") as tar:
        members = [tar.extractfile(it).read() for it in tar if it.isfile()]
    receipt = json.dumps(box.statement()) + box.text("grants", "--json")
    outside = {
        "logs": value in run["stdout"] + run["stderr"],
        "network log": value in json.dumps(box.connections()),
        "records": value in receipt,
        "store": box.stores(value),
        "bundle": any(value.encode() in data for data in members),
    }
    return found | {place for place in outside if outside[place]}


def test_the_value_is_nowhere(box: Box, network: IsolatedNetwork) -> None:
    value = box.env["TOKEN"] = "canary-0123456789-abcdef"
    site = network.site({"*": repeat_request})
    assert places_with_value(box, value, *SECRET) == set()
    assert site.requests[0].headers["X-Key"] == value


def test_the_search_finds_a_planted_value(solo: Box, network: IsolatedNetwork) -> None:
    value = "canary-0123456789-abcdef"
    network.site({"*": repeat_request})
    found = places_with_value(solo, value, "--read-host=files.test", "-e", f"TOKEN={value}")
    inside = {"environment", "memory", "files"}
    assert found == inside | {"logs", "network log", "records", "store", "bundle"}
