"""Tests that no token, login or credential leaves the loopback without TLS.

Every address here belongs to the test's own network namespace.
"""

import subprocess

import pytest

from harness import in_private_mounts
from network_namespace import OUTSIDE, OUTSIDE_V6

NO_CHANNELS = {"*": b'{"items": [], "next": null}'}
NAT64_LOOPBACK = "64:ff9b::7f00:1"


@pytest.fixture
def client(network, solo):
    solo.env["OUTSEAL_TOKEN"] = "a-canary-token"
    return solo


def add_address(address):
    subprocess.run(["ip", "addr", "add", address, "dev", "lo", "nodad"], check=True)


def with_hosts_file(box, text):
    (box.home / "hosts").write_text(text)
    box.setup = [*box.setup, *in_private_mounts(f"mount --bind {box.home}/hosts /etc/hosts")]


@pytest.mark.parametrize(
    "host, address",
    [
        (OUTSIDE, OUTSIDE),
        (f"[{OUTSIDE_V6}]", OUTSIDE_V6),
        (f"[{NAT64_LOOPBACK}]", NAT64_LOOPBACK),
        ("files.test", OUTSIDE),
        ("localhost.files.test", OUTSIDE),
        ("127.0.0.1.files.test", OUTSIDE),
        ("inner.test", "127.0.0.1"),  # DNS may give another answer the next time
    ],
)
def test_remote_refuses_plain_http_until_it_is_allowed(network, solo, client, host, address):
    add_address(NAT64_LOOPBACK)
    network.dns.names[host] = [address]
    site = network.site(NO_CHANNELS, address, tls=False)
    url = f"http://{host}"
    client.refused("--remote", url, "channels", code=2, says="--insecure-http")
    client.refused("--remote", url, "run", "true", code=125, says="--insecure-http")
    client.env |= {"OUTSEAL_URL": url, "OUTSEAL_INSECURE_HTTP": "0"}
    client.refused("channels", code=2, says="in the clear")
    assert site.connections == 0 and network.dns.asked == []

    client.call("--insecure-http", "channels")
    client.call("channels", "--insecure-http")
    client.env["OUTSEAL_INSECURE_HTTP"] = "1"
    client.call("channels")
    assert [it.headers["Authorization"] for it in site.requests] == ["Bearer a-canary-token"] * 3


@pytest.mark.parametrize("host", ["localhost", "LocalHost.", "127.0.0.1", "[::ffff:127.0.0.1]"])
def test_the_loopback_is_reached_whatever_the_resolver_says(network, solo, client, host):
    near, far = (network.site(NO_CHANNELS, at, tls=False) for at in ("127.0.0.1", OUTSIDE))
    network.dns.names["localhost"] = [OUTSIDE]
    with_hosts_file(client, f"{OUTSIDE} localhost\n")
    client.call("--remote", f"http://{host}", "channels")
    assert (near.connections, far.connections) == (1, 0)


def test_no_proxy_carries_a_plain_request_to_a_server(network, solo, client):
    proxy = network.site(NO_CHANNELS, port=3128, tls=False)
    near, far = (network.site(NO_CHANNELS, at, tls=False) for at in ("127.0.0.1", OUTSIDE))
    client.env |= dict.fromkeys(["http_proxy", "all_proxy"], f"http://{OUTSIDE}:3128")
    client.env["OUTSEAL_INSECURE_HTTP"] = "1"
    for host in "localhost", "files.test":
        client.call("--remote", f"http://{host}", "channels")
    assert (near.connections, far.connections, proxy.connections) == (1, 1, 0)


def test_a_servers_own_certificate_can_be_trusted(serve, solo):
    solo.host(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=outseal "
        "-addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt 2>/dev/null"
    )
    server = serve("--tls-cert=tls.crt", "--tls-key=tls.key")
    solo.env |= {"OUTSEAL_URL": server.url, "OUTSEAL_TOKEN": server.token}
    solo.refused("channels", "--insecure-http", code=2, says="set SSL_CERT_FILE")
    solo.env["SSL_CERT_FILE"] = "tls.crt"
    assert solo.json("channels") == []


def test_a_worker_refuses_a_broker_without_tls(network, api, serve, solo):
    broker = serve(*api.flags)
    other = network.site({}, tls=False)
    run_id = broker.submit("true")
    worker = api.start_worker(OUTSEAL_WORKER_BROKER=f"http://{OUTSIDE}")
    assert worker.wait(30) == 2 and b"in the clear" in worker.stderr.read()
    assert other.connections == 0
    broker.post(f"/v1/runs/{run_id}/cancel")


@pytest.mark.parametrize("advertised", [OUTSIDE, "http://files.test:8080"])
def test_a_broker_advertises_plain_http_only_when_it_is_allowed(
    network, api, serve, solo, advertised
):
    flags = [flag for flag in api.flags if not flag.startswith("--advertise")]
    flags.append(f"--advertise={advertised}")
    solo.call("key", "show")  # makes the store
    refused = solo.start("serve", "--listen=127.0.0.1:8080", *flags)
    assert b"--insecure-http" in refused.stderr.readline() and refused.wait(30) == 2
    broker = serve(*flags, "--insecure-http", listen=f"{OUTSIDE}:8080")
    run_id = broker.submit("echo hi")
    api.start_worker()
    assert broker.finish(run_id)["stdout"] == "hi\n"


def grant_gateway(box, url, **settings):
    box.env["API_KEY"] = "a-canary-key"
    credential = {"header": "X-Key", "env": "API_KEY", **settings}
    box.set_policy({"grants": {"gateways": [{"url": url, "credential": credential}]}})
    return f"--gateway=g={url}"


def test_a_gateways_credential_needs_tls_or_the_policys_consent(network, solo):
    site = network.site({"*": b"served"}, tls=False)
    flag = grant_gateway(solo, "http://files.test/")
    fetch = "curl -s $OUTSEAL_GATEWAY_G/"
    solo.refused("run", flag, "sh", "-c", fetch, code=125, says="insecure_http")
    assert site.connections == 0
    grant_gateway(solo, "http://files.test/", insecure_http=True)
    assert solo.sh(fetch, flag)["stdout"] == "served"
    assert site.requests[0].headers["X-Key"] == "a-canary-key"


def test_no_upstream_proxy_gets_what_is_meant_for_the_loopback(network, solo):
    proxy = network.site({"*": b"from the proxy"}, port=3128, tls=False)
    site = network.local_site({"*": b"served"})
    solo.env["http_proxy"] = f"http://{OUTSIDE}:3128"
    run = solo.sh("curl -s $OUTSEAL_GATEWAY_G/", grant_gateway(solo, site.url))
    assert (run["stdout"], proxy.connections) == ("served", 0)


def test_a_registry_that_only_looks_local_is_not_tried_without_tls(network, solo):
    address = "0.1.2.3"  # Linux routes 0.0.0.0/8 like any other network
    subprocess.run(["ip", "addr", "add", address, "dev", "lo"], check=True)
    site = network.site({}, address, 5000, tls=False)
    solo.call("image", "pull", f"{address}:5000/tool:1", code=2)
    assert site.connections > 0
    assert [it for it in site.requests if it.path.startswith("/v2/")] == []
