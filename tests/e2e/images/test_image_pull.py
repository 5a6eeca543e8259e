"""Tests `image pull` from registries that misbehave on purpose. daemons/ has a real registry."""

import base64
import json
import os
import pty
import urllib.parse

import pytest

from harness import MIB
from images import Image, busybox, file, footprint, stored_files
from network_namespace import redirect

NAME = "files.test/team/tool:1"
LOGIN = base64.b64encode(b"user:pass:word").decode()
TOP = "/v2/team/tool/manifests/1"


def routes_of(image):
    routes = {TOP: image.blobs[image.digest]}
    for digest, data in image.blobs.items():
        routes |= {f"/v2/team/tool/{shelf}/{digest}": data for shelf in ("blobs", "manifests")}
    return routes


def layer_path(image):
    return f"/v2/team/tool/blobs/{image.layers[0]['digest']}"


def guarded(routes, accepts, challenge):
    def guard(found):
        def serve(site):
            if not accepts(site.headers["Authorization"]):
                site.answer(401, b"{}", WWW_Authenticate=challenge)
            else:
                found(site) if callable(found) else site.answer(200, found)

        return serve

    return {path: guard(found) for path, found in routes.items()}


def log_in(box, config, encoding="utf-8"):
    (box.home / ".docker").mkdir(exist_ok=True)
    text = json.dumps(config, indent=1).replace("\n", "\r\n")
    (box.home / ".docker/config.json").write_text(text, encoding=encoding)


@pytest.fixture
def image():
    return Image([file("a", os.urandom(3 * MIB))], [file("b")], pack=bytes)


def test_this_machines_image_is_picked_from_a_list(solo, network, image):
    image.among(s390x=Image([file("wrong")], architecture="s390x"), unknown=Image([file("proof")]))
    site = network.site(routes_of(image))
    for name in NAME, f"files.test/team/tool@{image.digest}":
        pulled = solo.json("image", "pull", name)
        assert (pulled["name"], pulled["digest"], pulled["id"]) == (name, image.digest, image.id)
        assert set(stored_files(solo, pulled["tree"])) == {"a", "b"}
    assert "manifest.list.v2+json" in site.requests[0].headers["Accept"]


def test_docker_hubs_names_and_login(solo, network, image):
    network.dns.names["registry-1.docker.io"] = network.dns.names["files.test"]
    routes = {path.replace("team", "library"): data for path, data in routes_of(image).items()}
    network.site(guarded(routes, lambda given: given == f"Basic {LOGIN}", 'Basic realm="r"'))
    log_in(solo, {"auths": {"https://index.docker.io/v1/": {"auth": LOGIN}}})
    assert solo.json("image", "pull", "tool:1")["name"] == "tool:1"


def test_a_token_is_fetched_and_renewed(solo, network, image):
    issued, used = [], []

    def issue(site):
        issued.append(f"token-{len(issued)}")
        site.answer(200, json.dumps({"access_token": issued[-1]}).encode())

    def accepts(given):  # each is good for two requests
        used.append(given)
        return bool(issued) and given == f"Bearer {issued[-1]}" and used.count(given) <= 2

    tokens = network.site({"/token": issue}, port=8443)
    challenge = 'Basic realm="x", bearer scope="repository:all:*,push",service="a \\"b\\"", '
    network.site(
        guarded(routes_of(image), accepts, challenge + 'realm="https://other.test:8443/token"')
    )
    solo.call("image", "pull", NAME)
    assert len(issued) == 2 and tokens.requests[0].headers["Authorization"] is None
    query = urllib.parse.parse_qs(tokens.requests[0].path.partition("?")[2])
    assert query == {"scope": ["repository:team/tool:pull"], "service": ['a "b"']}


HELPER = """#!/bin/sh
test "$1 $(cat)" = "get files.test" && echo '{"Username": "user", "Secret": "pass:word"}'
"""
CONFIGS = {
    "auth": {"auths": {"files.test": {"auth": LOGIN}, "other.test": {"auth": "eA=="}}},
    "a URL": {"auths": {"https://Files.test/v2/": {"auth": LOGIN}}},
    "a password": {"auths": {"files.test": {"username": "user", "password": "pass:word"}}},
    "a store": {"auths": {"files.test": {}}, "credsStore": "mine"},
    "a helper": {"credHelpers": {"files.test": "mine"}, "credsStore": "absent"},
    "an identity token": {"auths": {"files.test": {"auth": "eDo=", "identitytoken": "a&b"}}},
}


@pytest.mark.parametrize("form", CONFIGS)
def test_dockers_login_is_used(solo, network, image, form):
    def issue(site):
        traded = urllib.parse.parse_qs(site.body.decode()).get("refresh_token") == ["a&b"]
        known = traded or site.headers["Authorization"] == f"Basic {LOGIN}"
        site.answer(200 if known else 401, b'{"token": "good"}' * known)

    challenge = 'Bearer realm="https://files.test/token"'
    routes = guarded(routes_of(image), lambda given: given == "Bearer good", challenge)
    network.site(routes | {"/token": issue})
    solo.refused("image", "pull", NAME, code=2, says="run 'docker login files.test'")
    (solo.home / "docker-credential-mine").write_text(HELPER)
    (solo.home / "docker-credential-mine").chmod(0o755)
    solo.env["PATH"] += f":{solo.home}"
    log_in(solo, CONFIGS[form], "utf-8-sig")
    solo.call("image", "pull", NAME)
    assert not any(LOGIN.encode() in p.read_bytes() for p in solo.store.glob("store.db*"))


def test_a_login_that_cannot_be_had_is_explained(solo, network, image):
    network.site(guarded(routes_of(image), lambda _: False, "Basic"))
    for config, says in [
        ({"credsStore": "absent"}, "docker-credential-absent cannot be run"),
        ({"auths": {"files.test": {"auth": LOGIN}}}, "refused your login"),
        ({"auths": {"files.test": {"registrytoken": "x\r\nEvil: 1"}}}, "malformed"),
    ]:
        log_in(solo, config)
        assert LOGIN not in solo.refused("image", "pull", NAME, code=2, says=says)
    (solo.home / ".docker/config.json").write_text(f'{{"auths": {LOGIN}')
    assert LOGIN[:6] not in solo.refused("image", "pull", NAME, code=2, says="not JSON at line 1")


@pytest.mark.parametrize("origin", ["https://other.test:8443", "https://files.test:8443"])
def test_a_redirect_carries_no_login_to_another_origin(solo, network, image, origin):
    path = layer_path(image)
    storage = network.site({"/blob": routes_of(image)[path]}, port=8443)
    routes = routes_of(image) | {
        path: redirect("/own", 307),
        "/own": redirect(f"{origin}/blob?s=1"),
    }
    network.site(guarded(routes, lambda given: given == f"Basic {LOGIN}", "Basic"))
    log_in(solo, CONFIGS["auth"])
    solo.call("image", "pull", NAME)
    assert [(r.path, r.headers["Authorization"]) for r in storage.requests] == [("/blob?s=1", None)]

    asks = f'Bearer realm="{origin}/token"'
    storage.routes = {"*": lambda site: site.answer(401, WWW_Authenticate=asks)}
    solo.call("image", "rm", NAME)
    solo.refused("image", "pull", "-q", NAME, code=2, says=f"{origin[8:]}, which answered 401")
    assert [request.headers["Authorization"] for request in storage.requests] == [None] * 3


@pytest.mark.parametrize("form", ["auth", "an identity token"])
def test_a_redirected_host_gets_an_anonymous_token_and_no_login(box, network, image, form):
    def issues(token):
        return {"/token": lambda site: site.answer(200, json.dumps({"token": token}).encode())}

    asks = 'Bearer realm="https://other.test:8443/token",scope="repository:copy/tool:pull"'
    held = guarded(routes_of(image), lambda given: given == "Bearer guest", asks)
    mirror = network.site(held | issues("guest"), port=8443)
    moved = {path: redirect(f"https://other.test:8443{path}", 307) for path in routes_of(image)}
    asks = 'Bearer realm="https://files.test/token"'
    front = network.site(guarded(moved, lambda given: given == "Bearer own", asks) | issues("own"))
    log_in(box, CONFIGS[form])
    assert box.json("image", "pull", NAME)["id"] == image.id
    assert {r.headers["Authorization"] for r in mirror.requests} == {None, "Bearer guest"}
    assert "Bearer guest" not in {r.headers["Authorization"] for r in front.requests}
    [asked] = [r for r in mirror.requests if r.path.startswith("/token")]
    assert (asked.path, asked.body) == ("/token?scope=repository%3Acopy%2Ftool%3Apull", b"")


def test_the_login_in_docker_auth_config_comes_first(box, network, image):
    network.site(guarded(routes_of(image), lambda given: given == f"Basic {LOGIN}", "Basic"))
    wrong = {"auths": {"files.test": {"auth": "eDp5"}}}
    log_in(box, wrong)
    box.env["DOCKER_AUTH_CONFIG"] = json.dumps(CONFIGS["auth"])
    box.call("image", "pull", NAME)

    log_in(box, CONFIGS["auth"])
    box.env["DOCKER_AUTH_CONFIG"] = json.dumps(wrong)
    box.refused("image", "pull", NAME, code=2, says="refused the login in DOCKER_AUTH_CONFIG")
    box.env["DOCKER_AUTH_CONFIG"] = json.dumps({"auths": {"other.test": {"auth": "eDp5"}}})
    box.call("image", "pull", NAME)
    box.env["DOCKER_AUTH_CONFIG"] = f'{{"auths": {LOGIN}'
    assert LOGIN[:6] not in box.refused("image", "pull", NAME, code=2, says="CONFIG is not JSON")


def test_nothing_goes_over_plain_http_but_to_the_loopback(solo, network, image):
    plain = network.site(routes_of(image), port=80, tls=False)
    site = network.site({TOP: redirect(f"http://files.test{TOP}")})
    log_in(solo, CONFIGS["auth"])
    solo.refused("image", "pull", NAME, code=2, says="from https to http")
    site.routes = guarded(site.routes, lambda _: False, 'Bearer realm="http://files.test/token"')
    solo.refused("image", "pull", NAME, code=2, says="plain http")
    assert plain.connections == 0
    local = network.local_site(routes_of(image))
    assert solo.json("image", "pull", f"localhost:{local.port}/team/tool:1")["id"] == image.id


def test_an_unknown_certificate_is_refused(solo, network, image):
    site = network.site(routes_of(image), "127.0.0.1", 0)
    del solo.env["SSL_CERT_FILE"]
    solo.refused(
        "image", "pull", f"127.0.0.1:{site.port}/team/tool:1", code=2, says="SSL_CERT_FILE"
    )
    assert (site.connections, site.requests) == (1, [])


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_broken_download_goes_on(solo, network, image, takes_ranges):
    data, ranges = routes_of(image)[layer_path(image)], []

    def serve(site):
        ranges.append(site.headers["Range"])
        start = int(ranges[-1][6:-1]) if takes_ranges and ranges[-1] else 0
        if len(ranges) in (1, 3):
            site.answer(429 if len(ranges) == 1 else 503, b"busy", Retry_After="0")
        elif len(ranges) == 2:
            site.answer(200, data[:MIB], Content_Length=len(data))
            site.close_connection = True
        else:
            site.answer(206 if start else 200, data[start:])

    network.site(routes_of(image) | {layer_path(image): serve})
    assert solo.json("image", "pull", NAME)["size"] == 3 * MIB
    assert ranges == [None, None, f"bytes={MIB}-", f"bytes={MIB}-"]


def endless(site):
    site.answer(200, Content_Length=1 << 40)
    for _ in range(4096):
        site.wfile.write(bytes(MIB))


def signed_schema_1(site):
    kind = "application/vnd.docker.distribution.manifest.v1+prettyjws"
    of_a_part = "sha256:" + "0" * 64
    site.answer(200, b'{"schemaVersion": 1}', Content_Type=kind, Docker_Content_Digest=of_a_part)


def refusal(status, **headers):
    said = json.dumps({"errors": [{"message": "slow\x1b[2J down"}]}).encode()
    return lambda site: site.answer(status, said, **headers)


BAD = {
    "a wrong layer": (lambda i: {layer_path(i): bytes(i.layers[0]["size"])}, 1, "has the digest"),
    "a cut layer": (lambda i: {layer_path(i): i.tars[0][:MIB]}, 1, "cut short"),
    "an endless layer": (lambda i: {layer_path(i): endless}, 1, "sends more"),
    "an endless manifest": (lambda i: {TOP: endless}, 1, "more than the 4 MiB"),
    "a manifest unlike its digest": (
        lambda i: {TOP: lambda s: s.answer(200, b"{}", Docker_Content_Digest=i.digest)},
        1,
        "its manifest: it has the digest",
    ),
    "a web page": (lambda i: {TOP: b"<html>"}, 2, "not JSON"),
    "schema 1": (lambda i: {TOP: signed_schema_1}, 2, "schema 2"),
    "a path for a digest": (
        lambda i: {TOP: i.blobs[i.digest].replace(i.id.encode(), b"sha256:../../x")},
        2,
        "SHA-256",
    ),
    "other machines only": (
        lambda i: {TOP: b'{"manifests": [{"platform": {"os": "windows", "architecture": "x"}}]}'},
        2,
        "only for: windows/x",
    ),
    "no such tag": (lambda i: {TOP: None}, 2, "check the name and the tag"),
    "a loop": (lambda i: {TOP: redirect(TOP)}, 2, "too many redirects"),
    "a redirect to a file": (lambda i: {TOP: redirect("file:///etc/passwd")}, 2, "not a URL"),
    "a long wait": (lambda i: {TOP: refusal(429, Retry_After="3600")}, 2, r"slow\x1b[2J down"),
    "a server that stays down": (lambda i: {TOP: refusal(500)}, 2, "answered 500"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_answer_is_refused_and_leaves_nothing(solo, network, image, case):
    spoil, code, says = BAD[case]
    network.site(routes_of(image) | spoil(image))
    before = footprint(solo)
    solo.refused("image", "pull", "-q", NAME, code=code, says=says)
    assert footprint(solo) == before


def test_a_digest_in_the_name_is_held_against_the_manifest(solo, network, image):
    other = Image([file("other")])
    network.site(
        routes_of(other) | {f"/v2/team/tool/manifests/{image.digest}": routes_of(other)[TOP]}
    )
    solo.refused("image", "pull", f"{NAME}@{image.digest}", code=1, says="has the digest")


def test_refresh_follows_tags_and_spares_the_rest(solo, network, image):
    site, gone = network.site(routes_of(image)), network.site(routes_of(image), port=8443)
    pinned, lost = f"{NAME}@{image.digest}", "files.test:8443/team/tool:1"
    for name in NAME, pinned, lost:
        solo.call("image", "pull", name)
    solo.call("image", "import", "local", "-", feed=image.saved())
    site.requests.clear()
    assert [(i["name"], i["changed"]) for i in solo.json("image", "refresh")] == [
        (NAME, False),
        (lost, False),
    ]
    assert layer_path(image) not in [request.path for request in site.requests]

    newer = Image([file("newer")])
    site.routes, gone.routes = routes_of(newer), {}
    result = solo.call("image", "refresh", "-q", code=2)
    assert f"cannot pull {lost}".encode() in result.stderr
    ids = {item["name"]: item["id"] for item in solo.json("image", "ls")}
    assert ids == {NAME: newer.id} | dict.fromkeys([pinned, lost, "local:latest"], image.id)
    solo.call("image", "refresh", NAME)
    solo.refused("image", "refresh", "local", code=2, says="import it again")


def test_an_unchanged_tag_is_refreshed_with_only_a_head_request(box, network):
    def routes_with_digest(image, head=200):
        def serve(site):
            status = head if site.command == "HEAD" else 200
            site.answer(status, image.blobs[image.digest], Docker_Content_Digest=image.digest)

        return routes_of(image) | {TOP: serve}

    def refresh():
        site.requests.clear()
        [found] = box.json("image", "refresh")
        return found, [request.method for request in site.requests]

    first, second = (Image([*busybox(), file(name)], config={"Env": ["A=1"]}) for name in "ab")
    site = network.site(routes_with_digest(first))
    pulled = box.json("image", "pull", NAME)
    found, methods = refresh()
    assert (methods, found["changed"], found["tree"]) == (["HEAD"], False, pulled["tree"])
    assert found["fetched"] > pulled["fetched"]
    assert box.sh("echo $A", "--image", NAME)["stdout"] == "1\n"

    site.routes = routes_with_digest(second)
    assert refresh()[0]["id"] == second.id
    site.routes = routes_with_digest(first, head=405)
    assert refresh()[0]["id"] == first.id


def test_progress_is_drawn_on_a_terminal_and_written_elsewhere(solo, network, image):
    site = network.site(routes_of(image))
    solo.call("key", "show")  # This makes the store, which `pull` would announce.
    lines = solo.call("image", "pull", NAME).stderr.decode().splitlines()
    assert [line.split(" (")[0] for line in lines] == [
        f"outseal: downloading layer {n} of 2" for n in (1, 2)
    ]
    solo.call("image", "rm", NAME)
    waits = iter([refusal(503, Retry_After="1"), lambda s: s.answer(200, image.tars[0])])
    site.routes[layer_path(image)] = lambda s: next(waits)(s)
    ours, theirs = pty.openpty()
    solo.call("image", "pull", NAME, stderr=theirs)
    assert b"\routseal: downloading layer 1 of 2 (3.0 MiB), " in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
