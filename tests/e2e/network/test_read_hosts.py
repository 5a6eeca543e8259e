"""Tests `--read-host`, which lets code read from a host and send it nothing else."""

import gzip
import hashlib

import pytest

from decrypted_hosts import READ, answers, request, statuses
from harness import Box
from network_namespace import OUTSIDE, IsolatedNetwork, redirect

STATUS = "curl -s -o /dev/null -w '%{http_code} '"


@pytest.mark.parametrize("route", ["", "--noproxy '*'"])
def test_it_reads_and_logs_each_url_with_its_digest(
    box: Box, network: IsolatedNetwork, route: str
) -> None:
    body = bytes(range(256)) * 4096
    site = network.site({"/a": body})
    run = box.sh(f"curl -sS {route} 'https://files.test/a?token=hush' -o a", *READ)
    assert box.out("cat", "c:a") == body and site.requests[0].path == "/a?token=hush"
    assert run["grants"] == [{"kind": "read_host", "host": "files.test", "port": 443}]
    (line,) = box.connections()
    assert (line["grant"], line["method"]) == ("read_host", "GET")
    assert (line["url"], line["secret_added"]) == ("https://files.test/a", False)
    assert (line["status"], line["sha256"]) == (200, hashlib.sha256(body).hexdigest())


def test_only_a_plain_get_or_head_passes(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b"x"})
    methods = ["POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "PROPFIND", "get"]
    headers = ["Upgrade: websocket", "upgrade: h2c", "X-HTTP-Method-Override: PUT"]
    headers += ["X-HTTP-Method: PUT", "x-method-override: PUT", "X_HTTP_METHOD_OVERRIDE: PUT"]
    queries = ["_method=PUT", "a=1&%5Fmethod=PUT", "a;_METHOD[]=PUT", ".method=PUT"]
    queries += ["[_method]=PUT", "$httpMethod=PUT"]
    denied = [request(f"{method} /") for method in methods]
    denied += [request("GET /", header) for header in headers]
    denied += [request(f"GET /?{query}") for query in queries]
    denied += [request(f"{method} /", body=b"x") for method in ("GET", "HEAD")]
    denied += [request("GET /", "Transfer-Encoding: chunked") + b"1\r\nx\r\n0\r\n\r\n"]
    allowed = [request("HEAD /"), request("GET /?method=search", "Content-Length: 0")]
    replies = answers(solo, denied + allowed, *READ)
    assert statuses(replies) == [403] * len(denied) + [200] * 2
    assert "files.test:443 is read-only: it takes no POST; it needs --allow-host" in replies[0]
    assert [(it.method, it.body) for it in site.requests] == [("HEAD", b""), ("GET", b"")]
    lines = solo.connections()
    assert [line["allowed"] for line in lines] == [False] * len(denied) + [True] * 2
    assert [line["method"] for line in lines[: len(methods)]] == methods


def test_ranges_and_compression_pass_unchanged(solo: Box, network: IsolatedNetwork) -> None:
    packed = gzip.compress(b"text")
    site = network.site({"*": lambda it: it.answer(206, packed, Content_Encoding="gzip")})
    run = solo.sh("curl -sS --compressed -r 0- https://files.test", *READ)
    (seen,) = site.requests
    assert seen.headers["Range"] == "bytes=0-" and "gzip" in seen.headers["Accept-Encoding"]
    assert run["stdout"] == "text"
    assert solo.connections()[0]["sha256"] == hashlib.sha256(packed).hexdigest()


def test_every_route_to_the_host_is_read_only(solo: Box, network: IsolatedNetwork) -> None:
    sites = [network.site({"*": b"x"}), network.site({"*": b"x"}, tls=False)]
    routes = ["https://files.test", "--noproxy '*' https://files.test", "http://files.test"]
    routes += ["--noproxy '*' http://files.test", "-p http://files.test"]
    routes += ["--request-target https://files.test/ -H 'Host: files.test' http://files.test"]
    script = "".join(f"{STATUS} {route}; {STATUS} -d x {route}\n" for route in routes)
    script += f"{STATUS} -p http://files.test:443"
    run = solo.sh(script, *READ, "--read-host=files.test:80")
    assert run["stdout"] == "200 403 " * len(routes) + "403 "
    assert [[it.method for it in site.requests] for site in sites] == [["GET"] * 3] * 2


def test_a_star_covers_only_subdomains_at_its_port(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"/away": redirect("https://other.test/"), "*": b"x"})
    script = f"""{STATUS} https://a.cdn.test; {STATUS} --noproxy '*' https://b.cdn.test
    {STATUS} -d x https://a.cdn.test
    for url in cdn.test acdn.test a.cdn.test:8443 a.cdn.test/away; do
        curl -sL -o /dev/null -w '%{{http_connect}} ' https://$url || true
    done"""
    run = solo.sh(script, "--read-host=*.cdn.test")
    assert run["stdout"] == "200 200 " + "403 " * 5
    hosts = [it.headers["Host"] for it in site.requests]
    assert hosts == ["a.cdn.test", "b.cdn.test", "a.cdn.test"]


def test_the_receipt_lists_the_hosts_of_a_set(solo: Box, network: IsolatedNetwork) -> None:
    network.site({"*": b"x"})
    hosts = ["pypi.org", "files.pythonhosted.org"]
    network.dns.names |= {host: [OUTSIDE] for host in hosts}
    script = "".join(f"{STATUS} https://{it}; {STATUS} -d x https://{it}\n" for it in hosts)
    assert solo.sh(script, "--read-host=PyPI")["stdout"] == "200 403 " * 2
    assert solo.statement()["predicate"]["buildDefinition"]["externalParameters"]["grants"] == [
        {"kind": "read_host", "host": host, "port": 443, "set": "pypi"} for host in hosts
    ]
    names = {"npm", "crates", "go", "maven", "debian"}
    grants = solo.sh("true", *(f"--read-host={name}" for name in names))["grants"]
    assert {it["set"] for it in grants} == names and all("." in it["host"] for it in grants)


def test_a_private_address_must_itself_be_granted(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b"x"}, "127.0.0.1")
    script = f"{STATUS} https://inner.test; {STATUS} -d x https://inner.test"
    run = solo.sh(script, "--read-host=inner.test")
    assert run["stdout"] == "403 403 " and run["network"]["missing"][0] == "--read-host 127.0.0.1"
    # A read-only address does not open a tunnel to itself under another name.
    solo.sh(
        "curl -sk https://inner.test", "--allow-host=inner.test", "--read-host=127.0.0.1", code=56
    )
    assert site.connections == 0
    assert (
        solo.sh(script, "--read-host=inner.test", "--read-host=127.0.0.1")["stdout"] == "200 403 "
    )
    solo.set_policy({"grants": {"read_hosts": ["*"]}, "addresses": {"inner.test": "127.0.0.1"}})
    for host in "inner.test", "127.0.0.1":
        solo.refused("run", f"--read-host={host}", "true", code=125, says="grants.read_hosts")


@pytest.mark.parametrize(
    "flags, says",
    [
        ([*READ, "--allow-host=FILES.test.:443"], "is never decrypted"),
        (["--read-host=a.cdn.test", "--allow-host=*.cdn.test"], "is never decrypted"),
        (["--read-host=*.cdn.test", "--allow-host=a.cdn.test"], "is never decrypted"),
        (["--read-host=pypi", "--allow-host=pypi.org"], "is never decrypted"),
        (["--read-host=*"], "a star stands only before a domain"),
        (["--read-host=https://me:hush@files.test"], "not a host"),
    ],
)
def test_a_mistaken_grant_is_refused(
    solo: Box, network: IsolatedNetwork, flags: list[str], says: str
) -> None:
    assert "hush" not in solo.refused("run", *flags, "true", code=125, says=says)
