"""Tests real programs that ignore the proxy variables, against real servers where that matters.

Between them they use the resolvers of glibc, musl, Go, c-ares and Java.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Box, need, need_tools, wait_for
from network_namespace import OUTSIDE, IsolatedNetwork

JAVA = """
import java.net.URI;
import java.net.http.*;
public class Get {
    public static void main(String[] urls) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(urls[0])).build();
        var client = HttpClient.newHttpClient();
        System.out.print(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""
GO = """
package main
import ("io"; "net"; "os")
func main() {
    peer, err := net.Dial("tcp", os.Args[1])
    if err != nil { os.Exit(1) }
    io.WriteString(peer, "GET / HTTP/1.0\\r\\n\\r\\n")
    io.Copy(os.Stdout, peer)
}
"""
MUSL = r"""
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct addrinfo *at;
    if (getaddrinfo(argv[1], "80", &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &at)) return 1;
    int peer = socket(at->ai_family, SOCK_STREAM, 0);
    if (connect(peer, at->ai_addr, at->ai_addrlen)) return 1;
    dprintf(peer, "GET / HTTP/1.0\r\n\r\n");
    for (char byte; read(peer, &byte, 1) == 1;) putchar(byte);
}
"""
AIOHTTP = """
import asyncio, sys, aiohttp
async def main():
    async with aiohttp.request("GET", sys.argv[1]) as response:
        print(await response.text(), end="")
asyncio.run(main())
"""
FETCH = "fetch(process.argv[1]).then(r => r.text()).then(t => process.stdout.write(t))"
C_ARES = """
require("dns").promises.resolve4(process.argv[1]).then(([host]) =>
    require("http").get({host}, response => response.pipe(process.stdout)))
"""
TRUST_STORE = (
    "-Djavax.net.ssl.trustStore=/inbox/bin/trust -Djavax.net.ssl.trustStorePassword=secret"
)
URL = "https://a.cdn.test/"
CLIENTS = {
    "java": ["java", *TRUST_STORE.split(), "-cp", "/inbox/bin", "Get", URL],
    "aiohttp": ["env", "SSL_CERT_FILE=/inbox/ca", "/usr/bin/python3", "-c", AIOHTTP, URL],
    "fetch": [
        "env",
        "-u",
        "NODE_USE_ENV_PROXY",
        "NODE_EXTRA_CA_CERTS=/inbox/ca",
        "node",
        "-e",
        FETCH,
        URL,
    ],
    "c-ares": ["env", "-u", "NODE_USE_ENV_PROXY", "node", "-e", C_ARES, "a.cdn.test"],
    "go": ["/inbox/bin/go-get", "a.cdn.test:80"],
    "musl": ["/inbox/bin/musl-get", "a.cdn.test"],
    "busybox": ["busybox", "wget", "-Y", "off", "-qO-", "http://a.cdn.test/"],
}


@pytest.fixture(scope="module")
def programs(base: Path, certificates: Path) -> Path:
    """Returns a folder with the compiled clients, and a Java trust store."""
    need_tools("javac", "keytool", "musl-gcc", "node", "busybox")
    need(shutil.which("go"), "go")
    folder = base / "direct-clients"
    folder.mkdir()
    for name, source in {"Get.java": JAVA, "get.go": GO, "get.c": MUSL}.items():
        (folder / name).write_text(source)
    script = f"""
javac Get.java
CGO_ENABLED=0 go build -o go-get get.go
musl-gcc -static -o musl-get get.c
keytool -importcert -noprompt -file {certificates}/ca.pem -keystore trust -storepass secret
"""
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_connects_with_a_grant_and_is_told_of_it_without(
    box: Box, network: IsolatedNetwork, programs: Path, client: str
) -> None:
    if client == "aiohttp":
        need(Path("/usr/lib/python3/dist-packages/aiohttp").exists(), "python3-aiohttp")
    for tls in True, False:
        network.site({"/": b"hello"}, tls=tls)
    flags = ["-i", f"bin={programs}", *network.trust]
    refused = box.run(CLIENTS[client], *flags, code=1)
    assert (refused["unresolved"], network.dns.asked) == (["a.cdn.test"], [])
    run = box.run(CLIENTS[client], *flags, "--allow-host=*.cdn.test", "--allow-host=*.cdn.test:80")
    assert run["stdout"].endswith("hello")
    (line,) = box.connections()
    assert (line["method"], line["host"], line["allowed"]) == ("CONNECT", "a.cdn.test", True)


def test_maven_downloads(box: Box, network: IsolatedNetwork, programs: Path) -> None:
    need_tools("mvn")
    name = "<groupId>g</groupId><artifactId>parent</artifactId><version>1</version>"
    start = "<project><modelVersion>4.0.0</modelVersion>"
    parent = f"{start}{name}<packaging>pom</packaging></project>"
    network.site({"/g/parent/1/parent-1.pom": parent.encode()})
    (box.home / "pom.xml").write_text(
        f"{start}<parent>{name}</parent><artifactId>child</artifactId><repositories><repository>"
        "<id>central</id><url>https://files.test</url></repository></repositories></project>"
    )
    flags = ["-i", f"bin={programs}", "-i", "pom.xml=pom.xml", "-e", f"MAVEN_OPTS={TRUST_STORE}"]
    run = box.sh("mvn -B -f /inbox/pom.xml validate", *flags, "--allow-host=files.test")
    assert "Downloaded from central" in run["stdout"] and run["network"]["denied"] == 0


@contextlib.contextmanager
def server(argv: list[str | Path], port: int) -> Iterator[None]:
    """Runs a server until the block ends, and enters the block once the server is listening."""

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((OUTSIDE, port)) == 0

    with subprocess.Popen(argv, cwd="/") as process:
        try:
            wait_for(listens)
            yield
        finally:
            process.terminate()


def test_psql(box: Box, network: IsolatedNetwork, base: Path) -> None:
    need_tools("psql")
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    need(found, "a PostgreSQL server")
    data = Path(tempfile.mkdtemp(dir=base))
    shutil.chown(data, "nobody")
    nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    subprocess.run([*nobody, found[-1], "-NU", "me", data], cwd="/", check=True)
    (data / "pg_hba.conf").write_text("host all me all trust\n")
    postgres = [*nobody, found[-1].with_name("postgres"), "-D", data, "-h", OUTSIDE, "-k", ""]
    query = "psql -h files.test -U me -Atc 'select 6 * 7' postgres"
    with server([*postgres, "-p", "5432"], 5432):
        ready = ["pg_isready", "-qh", OUTSIDE, "-p", "5432"]
        wait_for(lambda: subprocess.run(ready, check=False).returncode == 0)
        run = box.sh(query, "--allow-host=files.test", code=2)
        assert run["network"]["missing"] == ["--allow-host files.test:5432"]
        assert box.sh(query, "--allow-host=files.test:5432")["stdout"] == "42\n"
    assert [(line["host"], line["port"]) for line in box.connections()] == [("files.test", 5432)]


def test_ssh(box: Box, network: IsolatedNetwork, tmp_path: Path) -> None:
    """The server has a mount namespace in which its one user's home is a folder of the test's."""
    need_tools("ssh", "ssh-keygen", "dropbear", "dropbearkey")
    subprocess.run(["ssh-keygen", "-qN", "", "-ted25519", "-fkey"], cwd=box.home, check=True)
    os.chown(box.home / "key", box.uid, box.uid)
    (tmp_path / ".ssh").mkdir(0o700)
    shutil.copy(box.home / "key.pub", tmp_path / ".ssh/authorized_keys")
    (tmp_path / "passwd").write_text(f"root:x:0:0::{tmp_path}:/bin/sh\n")
    script = f"""
dropbearkey -t ed25519 -f {tmp_path}/host-key
mount --bind {tmp_path}/passwd /etc/passwd
exec dropbear -FEs -r {tmp_path}/host-key -P {tmp_path}/pid -p {OUTSIDE}:22
"""
    login = "install -m 600 /inbox/key /tmp/key\n"
    login += "ssh -i /tmp/key -o StrictHostKeyChecking=accept-new root@files.test echo hello"
    with server(["unshare", "--mount", "sh", "-ec", script], 22):
        assert box.sh(login, "-i", "key=key", "--allow-host=files.test:22")["stdout"] == "hello\n"
    assert [(line["host"], line["port"]) for line in box.connections()] == [("files.test", 22)]
