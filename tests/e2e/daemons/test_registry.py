"""Tests pulling from a real registry with TLS and a login, and flattening as umoci does."""

import base64
import contextlib
import gzip
import json
import os
import random
import socket
import stat
import subprocess
import tarfile
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from harness import need_tools, sha256, wait_for
from images import (
    Image,
    busybox,
    file,
    folder,
    hard_link,
    link,
    member,
    stored_files,
    zstd,
)

HOST = "127.0.0.1:5000"
LOGIN = base64.b64encode(b"user:secret").decode()


def tool(*argv):
    need_tools(argv[0])
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def listens():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", 5000)) == 0


def serve_tokens(network):
    """Starts a token service, whose JWTs the registry checks for itself."""
    pem = (network.folder / "server.pem").read_bytes()
    key = serialization.load_pem_private_key((network.folder / "server.key").read_bytes(), None)
    chain = x509.load_pem_x509_certificate(pem).public_bytes(serialization.Encoding.DER)

    def part(value):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    def issue(site):
        if site.headers["Authorization"] != f"Basic {LOGIN}":
            return site.answer(401)
        access = [{"type": "repository", "name": "team/tool", "actions": ["pull", "push"]}]
        claims = {
            "iss": "tests",
            "aud": "registry",
            "exp": int(time.time()) + 300,
            "access": access,
        }
        signed = (
            part({"alg": "ES256", "x5c": [base64.b64encode(chain).decode()]}) + b"." + part(claims)
        )
        numbers = utils.decode_dss_signature(key.sign(signed, ec.ECDSA(hashes.SHA256())))
        token = signed + b"." + part(b"".join(n.to_bytes(32, "big") for n in numbers))
        site.answer(200, json.dumps({"token": token.decode()}).encode())

    realm = f"https://127.0.0.1:{network.site({'/token': issue}, '127.0.0.1', 0).port}/token"
    return {
        "realm": realm,
        "service": "registry",
        "issuer": "tests",
        "rootcertbundle": str(network.ca),
    }


@contextlib.contextmanager
def registry(box, network, how):
    need_tools("docker-registry")
    (box.home / "users").write_text(tool("htpasswd", "-Bbn", "user", "secret"))
    basic = {"realm": "tests", "path": str(box.home / "users")}
    tls = {"certificate": f"{network.folder}/server.pem", "key": f"{network.folder}/server.key"}
    settings = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(box.home / "registry")}},
        "http": {"addr": HOST, "tls": tls},
        "auth": {"htpasswd": basic} if how == "basic" else {"token": serve_tokens(network)},
    }
    (box.home / "registry.yml").write_text(json.dumps(settings))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        ["docker-registry", "serve", box.home / "registry.yml"], **quiet
    ) as server:
        try:
            wait_for(listens)
            yield
        finally:
            server.kill()


def push(box, network, image, tag, *flags):
    layout = image.write_layout(box.home / f"layout-{image.digest[7:15]}-{tag}")
    (box.home / "certs").mkdir(exist_ok=True)
    (box.home / "certs/ca.crt").write_bytes(network.ca.read_bytes())
    trust = [f"--dest-cert-dir={box.home}/certs", "--dest-creds=user:secret"]
    digest = box.home / "digest"
    there = f"docker://{HOST}/team/tool:{tag}"
    words = ["--insecure-policy", "copy", "--all", f"--digestfile={digest}", *trust, *flags]
    tool("skopeo", *words, f"oci:{layout}:1", there)
    return digest.read_text()


def log_in(box, login=LOGIN):
    (box.home / "config.json").write_text(json.dumps({"auths": {HOST: {"auth": login}}}))
    box.env["DOCKER_CONFIG"] = str(box.home)


@pytest.mark.parametrize("how", ["basic", "bearer"])
def test_pull_run_and_refresh(solo, network, how):
    name = f"{HOST}/team/tool:1"
    other = Image([file("wrong")], architecture="s390x")
    first = Image(busybox(), [file("v", "1")], pack=[zstd, gzip.compress]).among(s390x=other)
    second = Image(busybox(), [file("v", "2")]).among(s390x=other)
    with registry(solo, network, how):
        digest = push(solo, network, first, "1")
        solo.refused("image", "pull", name, code=2, says="wants a login")
        log_in(solo, base64.b64encode(b"user:wrong").decode())
        solo.refused("image", "pull", name, code=2, says="refused your login")
        log_in(solo)
        solo.refused("image", "pull", f"{HOST}/team/tool:absent", code=2, says="does not have it")
        solo.call("image", "pull", name)
        run = solo.sh("cat /v", "--image", name)
        assert (run["stdout"], run["image"]["digest"]) == ("1", digest)

        digest = push(solo, network, second, "1", "--format=v2s2")
        assert [(i["changed"], i["digest"]) for i in solo.json("image", "refresh")] == [
            (True, digest)
        ]
    assert solo.sh("cat /v", "--image", name)["stdout"] == "2"
    solo.call("verify", "c", "--require=hermetic")


def test_a_blob_that_rotted_in_the_registry_is_refused(solo, network):
    image = Image([file("a", os.urandom(9999))])
    with registry(solo, network, "basic"):
        push(solo, network, image, "1")
        [blob] = (solo.home / "registry").rglob(f"{image.layers[0]['digest'][7:]}/data")
        blob.write_bytes(blob.read_bytes()[::-1])
        log_in(solo)
        solo.refused("image", "pull", "-q", f"{HOST}/team/tool:1", code=1, says="has the digest")
    assert solo.json("image", "ls") == []


def random_layers(seed, count):
    """Returns layers such as a build makes, each a valid change to those below it."""
    rng, kinds = random.Random(seed), {"": "folder"}

    def beneath(path):
        return [other for other in kinds if other.startswith(path + "/")]

    for _ in range(count):
        layer, touched = [], set()
        for _ in range(25):
            parent = rng.choice([path for path, kind in kinds.items() if kind == "folder"])
            name = rng.choice(["a", "b", "c", "d e", "\u00e9"])
            path = f"{parent}/{name}"
            if path in touched or touched & set(beneath(path)) or path.count("/") > 5:
                continue
            files = [other for other, kind in kinds.items() if kind == "file"]
            files = [other for other in files if not (other + "/").startswith(path + "/")]
            what = rng.choice(
                ["file"] * 3 + ["folder"] * 4 + ["link", "hard", "gone", "opaque", "fifo"]
            )
            if what in ("gone", "opaque") and path not in kinds or what == "hard" and not files:
                continue
            if what != "folder" or kinds.get(path) != "folder":
                for old in beneath(path):
                    del kinds[old]
            touched.add(path)
            kinds[path] = {"hard": "file", "opaque": "folder"}.get(what, what)
            mode = rng.choice([0o755, 0o700, 0o555, 0o2775])
            layer += {
                "file": [
                    file(
                        f".{path}",
                        rng.randbytes(rng.choice([0, 9, 70_000])),
                        mode=mode,
                        mtime=rng.randrange(1 << 31),
                    )
                ],
                "folder": [folder(f".{path}", mode=mode)],
                "opaque": [folder(f".{path}", mode=mode), file(f".{path}/.wh..wh..opq")],
                "link": [link(f".{path}", rng.choice(["a", "/b/c", "./nowhere"]))],
                "hard": [hard_link(f".{path}", f".{rng.choice(files or [''])}")],
                "gone": [file(f".{parent}/.wh.{name}")],
                "fifo": [member(f".{path}", tarfile.FIFOTYPE)],
            }[what]
            if what == "gone":
                del kinds[path]
        yield layer


def files_on_disk(root):
    """Describes a folder as `stored_files` would, without what no state can hold."""
    found = {}
    for top, folders, files in os.walk(root):
        for name in folders + files:
            path = os.path.join(top, name)
            status, key = os.lstat(path), os.path.relpath(path, root)
            if stat.S_ISLNK(status.st_mode):
                found[key] = ("link", os.readlink(path))
            elif stat.S_ISDIR(status.st_mode):
                found[key] = ("folder", status.st_mode & 0o777)
            elif stat.S_ISREG(status.st_mode):
                with open(path, "rb") as body:
                    found[key] = (
                        "file",
                        status.st_mode & 0o777,
                        sha256(body.read()),
                        int(status.st_mtime),
                    )
    return found


@pytest.mark.parametrize("seed", range(4))
def test_many_layers_flatten_as_umoci_unpacks_them(solo, network, seed):
    merged = [folder("usr/lib"), link("lib", "usr/lib")], [file("lib/through", "the link")]
    image = Image(busybox(), *merged, *random_layers(seed, 30))
    names = [name for tar in image.tars for name in tar.split(b"\0") if b".wh." in name]
    assert sum(b"opq" in name for name in names) > 5 < sum(b"opq" not in name for name in names)
    with registry(solo, network, "basic"):
        push(solo, network, image, "1")
        log_in(solo)
        tree = solo.json("image", "pull", f"{HOST}/team/tool:1")["tree"]
    layout = image.write_layout(solo.home / "layout")
    tool("umoci", "unpack", "--image", f"{layout}:1", solo.home / "bundle")
    expected = files_on_disk(solo.home / "bundle/rootfs")
    assert stored_files(solo, tree) == expected and len(expected) > 300


def test_what_real_tools_write_is_read(docker, solo):
    (solo.home / "saved.tar").write_bytes(docker.call("GET", "/images/tool:1/get"))
    saved = solo.json("image", "import", "tool:1", "saved.tar")
    assert saved["id"] == docker.json("/images/tool:1/json")["Id"]
    source, packed = f"docker-archive:{solo.home}/saved.tar", f"oci-archive:{solo.home}/oci.tar:1"
    tool("skopeo", "--insecure-policy", "copy", "--dest-compress-format=zstd", source, packed)
    assert solo.json("image", "import", "again", "oci.tar")["tree"] == saved["tree"]
    assert (
        solo.py("import os; print(os.environ['FROM_IMAGE'])", "--image=again")["stdout"] == "yes\n"
    )
