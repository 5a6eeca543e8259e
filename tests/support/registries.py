"""Serves one small package, `greet`, in the layout of each public registry and under its names."""

import base64
import gzip
import hashlib
import io
import json
import subprocess
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import images
from harness import make_wheel
from network_namespace import OUTSIDE, IsolatedNetwork, Server, Site, redirect

Route = bytes | Callable[[Site], None]
Routes = dict[str, Route]  # A key is a host's name followed by a path.


def serve(network: IsolatedNetwork, routes: Routes, tls: bool = True, login: str = "") -> Server:
    """Starts a server for the routes' hosts.

    With `login`, the server demands that Authorization header, except for a signed URL.
    """

    def answer(site: Site) -> None:
        found = routes.get(site.headers["Host"] + site.path.partition("?")[0])
        if login and site.headers["Authorization"] != login and "?Signature=" not in site.path:
            site.answer(401, WWW_Authenticate='Basic realm="test"')
        elif callable(found):
            found(site)
        else:
            site.answer(404 if found is None else 200, found or b"")

    network.dns.names |= {key.partition("/")[0]: [OUTSIDE] for key in routes}
    return network.site({"*": answer}, tls=tls)


def as_json(value: Any) -> bytes:
    return json.dumps(value).encode()


def compressible(body: bytes, kind: str) -> Route:
    """Compresses the body for a client that accepts it, as the real registries do."""

    def answer(site: Site) -> None:
        if "gzip" in (site.headers["Accept-Encoding"] or ""):
            site.answer(200, gzip.compress(body), Content_Type=kind, Content_Encoding="gzip")
        else:
            site.answer(200, body, Content_Type=kind)

    return answer


def packed(files: dict[str, str]) -> bytes:
    return gzip.compress(images.tar_of(*(images.file(*item) for item in files.items())))


def pypi(folder: Path) -> Routes:
    wheel = make_wheel(folder)
    place = f"files.pythonhosted.org/packages/{wheel.name}"
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    page = f'<!DOCTYPE html><a href="https://{place}#sha256={digest}">{wheel.name}</a>'
    return {
        "pypi.org/simple/greet/": compressible(page.encode(), "text/html"),
        place: wheel.read_bytes(),
    }


def npm(_: Path) -> Routes:
    package = {"name": "greet", "version": "1.0.0"}
    code = "console.log('hello from npm')"
    tarball = packed({"package/package.json": json.dumps(package), "package/index.js": code})
    place = "registry.npmjs.org/greet/-/greet-1.0.0.tgz"
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    version = package | {"dist": {"tarball": f"https://{place}", "integrity": integrity}}
    listing = package | {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return {
        "registry.npmjs.org/greet": compressible(as_json(listing), "application/json"),
        place: tarball,
    }


def crates(_: Path, private: bool = False) -> Routes:
    manifest = '[package]\nname = "greet"\nversion = "1.0.0"\n'
    source = "// hello from crates\n"
    crate = packed({"greet-1.0.0/Cargo.toml": manifest, "greet-1.0.0/src/lib.rs": source})
    line = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    line["cksum"] = hashlib.sha256(crate).hexdigest()
    settings = {"dl": "https://static.crates.io/crates", "api": "https://crates.io"}
    return {
        "index.crates.io/config.json": as_json(settings | {"auth-required": private}),
        "index.crates.io/gr/ee/greet": compressible(as_json(line), "text/plain"),
        "static.crates.io/crates/greet/1.0.0/download": crate,
        "crates.io/api/v1/crates": as_json({"crates": [], "meta": {"total": 0}}),
    }


def go(_: Path) -> Routes:
    """The checksum database has no entry, since only its owner can sign one."""
    module = "module example.org/greet\n"
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("example.org/greet@v1.0.0/go.mod", module)
        files.writestr("example.org/greet@v1.0.0/greet.go", "package greet // hello from go\n")
    stem = "proxy.golang.org/example.org/greet/@v/v1.0.0"
    stored = "proxy.golang.org/stored/greet.zip"
    return {
        f"{stem}.info": as_json({"Version": "v1.0.0"}),
        f"{stem}.mod": module.encode(),
        f"{stem}.zip": redirect(f"https://{stored}?Signature=a%2Fb"),
        stored: archive.getvalue(),
        "sum.golang.org/lookup/example.org/greet@v1.0.0": lambda site: site.answer(
            404, b"not in the test's database", Content_Type="text/plain"
        ),
    }


MAVEN_NAME = "<groupId>g</groupId><artifactId>greet</artifactId><version>1</version>"


def maven(_: Path) -> Routes:
    pom = (
        f"<project><modelVersion>4.0.0</modelVersion>{MAVEN_NAME}<packaging>pom</packaging>"
        "<name>hello from maven</name></project>"
    ).encode()
    place = "repo.maven.apache.org/maven2/g/greet/1/greet-1.pom"
    return {place: pom, f"{place}.sha1": hashlib.sha1(pom).hexdigest().encode()}


def debian(_: Path) -> Routes:
    """The archive is unsigned, and apt only downloads its package, which is plain text."""
    package = b"hello from debian\n"
    index = (
        "Package: greet\nVersion: 1\nArchitecture: all\nFilename: pool/greet.deb\n"
        f"Size: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n"
    ).encode()
    return {
        "deb.debian.org/debian/dists/stable/main/binary-all/Packages": index,
        "deb.debian.org/debian/pool/greet.deb": package,
        "security.debian.org/debian-security/dists/stable/main/binary-all/Packages": b"",
    }


def git_backend(folder: Path) -> Route:
    """Serves the repositories in a folder with git's own smart HTTP server, pushes included."""

    def answer(site: Site) -> None:
        path, _, query = site.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": site.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": site.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": site.headers["Content-Encoding"] or "",
            "GIT_PROTOCOL": site.headers["Git-Protocol"] or "",
        }
        out = subprocess.check_output(["git", "http-backend"], input=site.body, env=variables)
        head, _, body = out.partition(b"\r\n\r\n")
        site.answer(200, body, **dict(line.split(": ") for line in head.decode().split("\r\n")))

    return answer
