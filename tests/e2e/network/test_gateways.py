"""Tests `--gateway`, which lets code reach what lies beneath one URL."""

import hashlib
import json

import pytest

from network_namespace import OUTSIDE, redirect

URL = "https://files.test/pub/"
GATEWAY = ["--gateway", f"my-files={URL}"]
KEY = "sk-canary-0123456789"


def through(box, script, *flags, **options):
    return box.sh(f"G=$OUTSEAL_GATEWAY_MY_FILES\n{script}", *GATEWAY, *flags, **options)


def with_settings(box, url=URL, **settings):
    box.env["API_KEY"] = KEY + "\n"
    credential = {"header": "Authorization", "prefix": "Bearer ", "env": "API_KEY"}
    rule = {"url": url, "credential": credential, **settings}
    box.set_policy({"grants": {"gateways": ["*", rule]}})


def test_it_reads_and_logs_each_url_with_its_digest(box, network):
    body = bytes(range(256)) * 4096
    site = network.site({"/pub/a": body, "/pub/": b"index "})
    run = through(box, "curl -s $G $G/ ; curl -s $G/a?token=hush -o a; curl -sfI $G/a >head")
    assert run["stdout"] == "index index " and box.out("cat", "c:a") == body
    assert f"Content-Length: {len(body)}" in box.text("cat", "c:head")
    assert [(it.method, it.path) for it in site.requests[2:]] == [
        ("GET", "/pub/a?token=hush"),
        ("HEAD", "/pub/a"),
    ]
    (line,) = [line for line in box.connections() if "query_size" in line]
    assert (line["grant"], line["name"], line["url"]) == ("gateway", "my-files", URL + "a")
    assert (line["status"], line["sha256"]) == (200, hashlib.sha256(body).hexdigest())
    assert len(body) < line["received"] < len(body) + 500 and line["query_size"] == 10
    assert "hush" not in json.dumps(box.connections())
    assert run["grants"] == [
        {"kind": "gateway", "name": "my-files", "url": URL, "methods": ["GET", "HEAD"]}
        | {"headers": [], "credential": None}
    ]


def test_one_connection_serves_many_requests(solo, network):
    site = network.site({"*": b"x"})
    run = through(solo, "curl -s -w %{num_connects} $G/[1-5]; curl -s0 $G/6")
    assert (run["stdout"], site.connections) == ("x1x0x0x0x0x", 2)


def test_nothing_outside_its_url_is_asked_for(solo, network):
    site = network.site({"*": b"x"})
    ways = ["/../x", "/a/../../x", "/%2e%2e/x", "/%2E.%2Fx", "/..%5cx", "/%252e%252e/x", "/..;/x"]
    ways += ["lic", "/..", "/%c0%ae%c0%ae/x", "/..%00/x", "%2f../x"]
    script = "".join(f"curl -s --path-as-is -w '%{{http_code}}\\n' $G'{way}'\n" for way in ways)
    script += "curl -s ${G%/pub}/x; curl -s --request-target //other.test/pub/ $G\n"
    run = through(
        solo, script + "curl -s -H 'Host: files.test' $G; curl -s https://files.test/pub/", code=56
    )
    assert run["stdout"].count("403\n") == len(ways)
    assert run["stdout"].count(f"not beneath {URL}; it needs a wider --gateway my-files") == 3
    assert (site.connections, run["network"]["denied"]) == (0, len(ways) + 4)
    assert through(solo, "curl -s $G/@scope%2fname $G/a..b $G/.a $G/x?p=/../")["stdout"] == "xxxx"


def test_it_is_read_only_unless_policy_adds_methods(solo, network):
    site = network.site({"*": b"ok"})
    tries = ["-d x", "-X PUT", "-X DELETE", "-X get", "-X TRACE", "-X GET -d x", "-T /etc/passwd"]
    run = through(solo, "".join(f"curl -s {flags} $G/x\n" for flags in tries))
    assert "takes no POST; it needs POST among the methods for " + URL in run["stdout"]
    assert (site.connections, run["network"]["denied"]) == (0, len(tries))

    with_settings(solo, methods=["post"])
    script = "head -c 3000000 /dev/zero | curl -s --data-binary @- $G/x; curl -sf -X PUT $G/x"
    run = through(solo, script, code=22)
    assert [(it.method, len(it.body)) for it in site.requests] == [("POST", 3000000)]
    assert run["grants"][0]["methods"] == ["GET", "HEAD", "POST"]
    assert 3000000 < run["network"]["sent"] < 3000500


def test_only_harmless_headers_pass(solo, network):
    site = network.site({"*": lambda it: it.answer(200, Set_Cookie="session=1", ETag="e")})
    names = "X-HTTP-Method-Override X-Original-URL Cookie Authorization Range X-Api-Version"
    script = "curl -si --compressed $G/x " + " ".join(f"-H '{name}: v'" for name in names.split())
    out = through(solo, script)["stdout"]
    assert "ETag: e" in out and "session" not in out
    assert sorted(site.requests[0].headers) == [
        "Accept",
        "Accept-Encoding",
        "Host",
        "Range",
        "User-Agent",
    ]
    assert site.requests[0].headers.get_all("Accept-Encoding") == ["identity"]
    with_settings(solo, headers=["x-api-version", "Authorization"])
    through(solo, script)
    assert site.requests[1].headers["X-Api-Version"] == "v"
    assert "Range" not in site.requests[1].headers
    assert site.requests[1].headers.get_all("Authorization") == [f"Bearer {KEY}"]


def test_redirects_stay_beneath_it(solo, network):
    local = network.local_site({"*": b"local"})
    plain = network.site({"*": b"plain"}, tls=False)
    ways = ["/secret", "../secret", "/pub/%2e%2e/secret", "https://other.test/pub/", local.url]
    ways += ["http://files.test/pub/a", "file:///etc/passwd", "/pub/loop"]
    routes = {f"/pub/{i}": redirect(way) for i, way in enumerate(ways)}
    routes |= {"/pub/old": redirect("a", 301), "/pub/a": b"new\n", "/pub/loop": redirect("loop")}
    site = network.site(routes)
    script = f"curl -s $G/old; curl -sL -o /dev/null -w '%{{http_code}} ' $G/[0-{len(ways) - 1}]"
    run = through(solo, script)
    assert run["stdout"] == "new\n" + "403 " * 6 + "502 502 "
    assert {it.path for it in site.requests} == set(routes)
    assert (local.connections, plain.connections) == (0, 0)
    assert [line["status"] for line in solo.connections()[:2]] == [301, 200]
    assert "--allow-host other.test" in run["network"]["missing"]


def test_links_in_its_pages_work(solo, network):
    network.site({"/pub/d": redirect("d/"), "/pub/d/": b"", "/pub/a": b"read "}, tls=False)
    script = "curl -s files.test/pub/a; curl -sLw %{url_effective} $OUTSEAL_GATEWAY_G/d"
    run = solo.sh(script, "--gateway", "g=http://files.test/pub")
    assert run["stdout"] == "read http://127.128.0.1:3128/pub/d/"
    assert {line["grant"] for line in solo.connections()} == {"gateway"}


def test_a_redirect_to_its_own_stem_is_no_loop(solo, network):
    network.site({"/pub/": redirect("/pub"), "/pub": b"index"})
    assert through(solo, "curl -sL $G/")["stdout"] == "index"


def test_the_way_a_reply_is_cut_tells_nothing_of_the_credential(solo, network):
    network.site({"*": lambda site: site.answer(404, b"no such thing as " + site.path.encode())})
    with_settings(solo)
    replies = [through(solo, f"curl -s --raw $G/{guess}")["stdout"] for guess in ("sk-ca", "xxxxx")]
    good, bad = (reply.split("\r\n")[::2] for reply in replies)
    assert good == bad and len(good) > 2


def test_a_redirect_to_another_grant_is_handed_over_without_the_credential(solo, network):
    routes = {"/pub/a": redirect("https://other.test/b?s=1"), "/b": b"host ", "/cdn/c": b"gateway"}
    site = network.site(routes | {"/pub/c": redirect("https://x.cdn.test/cdn/c")})
    solo.env["API_KEY"] = KEY
    rule = {"url": URL, "credential": {"header": "X-Key", "env": "API_KEY"}}
    solo.set_policy({"grants": {"gateways": [rule, "*"], "hosts": ["*"]}})
    more = ["--allow-host", "other.test", "--gateway", "cdn=https://x.cdn.test/cdn", *network.trust]
    assert through(solo, "curl -sL $G/a $G/c", *more)["stdout"] == "host gateway"
    assert [it.headers["X-Key"] for it in site.requests] == [KEY, None, KEY, None]


def test_the_code_never_sees_the_credential(box, network):
    def repeat(site):
        given = site.headers["Authorization"].encode()
        site.answer(200, Content_Length=len(given) + 2, X_Seen=given.decode())
        for byte in b"[" + given + b"]":
            site.wfile.write(bytes([byte]))

    site = network.site({"*": repeat, "/pub/away": redirect(f"https://other.test/{KEY}")})
    with_settings(box)
    run = through(box, "curl -si $G/x $G/away; env; cat /proc/*/environ /proc/*/cmdline || true")
    assert site.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "X-Seen: Bearer ***" in run["stdout"] and "[Bearer ***]" in run["stdout"]
    assert run["grants"][0]["credential"] == "Authorization"
    assert not box.stores(KEY)


@pytest.mark.parametrize(
    "url, sent",
    [
        ("https://files.test/pub/v1", True),
        ("https://FILES.test:443/pub", True),
        ("https://files.test/", False),
        ("https://files.test/public", False),
        ("https://other.test/pub/", False),
        ("http://files.test:443/pub/", False),
    ],
)
def test_settings_are_bound_to_a_url_and_not_to_a_name(solo, network, url, sent):
    site = network.site({"*": b"x"}, port=443, tls=url.startswith("https"))
    with_settings(solo, methods=["POST"])
    script = "curl -s $OUTSEAL_GATEWAY_MY_FILES/pub/x; curl -sd x $OUTSEAL_GATEWAY_MY_FILES/pub/x"
    solo.sh(script, "--gateway", f"my-files={url}")
    assert [it.headers["Authorization"] for it in site.requests] == (
        [f"Bearer {KEY}"] * 2 if sent else [None]
    )


def test_it_keeps_the_address_rules_and_checks_certificates(solo, network):
    inner, site = network.site({"*": b"x"}, "127.0.0.1"), network.site({"*": b"x"})
    run = solo.sh("curl -s $OUTSEAL_GATEWAY_G", "--gateway", "g=https://inner.test/")
    assert "it needs 127.0.0.1 in the URL" in run["stdout"] and inner.connections == 0
    assert solo.sh("curl -s $OUTSEAL_GATEWAY_G", "--gateway=g=https://127.0.0.1")["stdout"] == "x"
    network.dns.names["unnamed.test"] = [OUTSIDE]
    run = solo.sh("curl -s $OUTSEAL_GATEWAY_G", "--gateway", "g=https://unnamed.test/")
    assert "certificate" in run["stdout"]
    del solo.env["SSL_CERT_FILE"]
    assert "certificate" in through(solo, "curl -s $G")["stdout"] and site.requests == []
    solo.host(f"cd {network.folder}; mkdir -p certs; cp ca.pem certs; openssl rehash certs")
    solo.env["SSL_CERT_DIR"] = str(network.folder / "certs")
    assert through(solo, "curl -s $G")["stdout"] == "x"


@pytest.mark.parametrize("framing", [{"Content_Length": 9}, {"Transfer_Encoding": "chunked"}])
def test_a_response_that_breaks_off_is_seen_to(solo, network, framing):
    def break_off(site):
        site.answer(200, b"3\r\nabc\r\n", **framing)
        site.close_connection = True

    network.site({"*": break_off})
    through(solo, "curl -s $G/x", code=18)
    (line,) = solo.connections()
    assert "sha256" not in line and line["reason"]
