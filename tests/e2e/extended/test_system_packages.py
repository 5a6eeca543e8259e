"""Installs a package with apt-get in a real Debian image, from a mirror that the test serves."""

import subprocess

import pytest

from harness import need_tools, sha256, snippets
from images import run_recipe, stored_files

# The package does what real ones do as root: it adds a user, gives it files, and sets mode bits.
PACKAGE = r"""
mkdir -p hello/DEBIAN hello/usr/bin
printf '#!/bin/sh\necho Hello, world!\n' >hello/usr/bin/hello
cat >hello/DEBIAN/control <<END
Package: hello
Version: 1
Architecture: all
Maintainer: Tests <tests@example.org>
Description: greets
END
cat >hello/DEBIAN/postinst <<END
#!/bin/sh -e
useradd --system --user-group --create-home --home-dir /var/lib/hello greeter
chown greeter:greeter /usr/bin/hello
runuser -u greeter -- touch /var/lib/hello/ready
END
chmod 755 hello/DEBIAN/postinst
echo fixed >hello/usr/read-only
chmod 440 hello/usr/read-only
chmod 4755 hello/usr/bin/hello
dpkg-deb --root-owner-group --build hello hello.deb >/dev/null
"""


@pytest.fixture(scope="module")
def debian(base):
    """Returns a folder with the image, whose only source is the mirror, and with the package."""
    need_tools("dpkg-deb")
    folder = base / "debian"
    folder.mkdir()
    source = "deb [trusted=yes] http://deb.debian.org/debian ./"
    hook = 'rm -rf "$1"/usr/share/doc "$1"/usr/share/locale "$1"/usr/share/man; '
    hook += f'cd "$1"/etc/apt; rm -f sources.list.d/*; echo "{source}" >sources.list'
    build = 'unshare --mount mmdebstrap "$SUITE" "$0" "$MIRROR" --variant=apt --include=passwd "$1"'
    run_recipe("sh", "-c", build, folder / "debian.tar", f"--customize-hook={hook}")
    subprocess.run(["sh", "-ec", PACKAGE], cwd=folder, check=True)
    return folder


def mirror_routes(folder):
    package = (folder / "hello.deb").read_bytes()
    index = (folder / "hello/DEBIAN/control").read_text()
    index += f"Filename: hello.deb\nSize: {len(package)}\nSHA256: {sha256(package)[7:]}\n"
    files = {"Packages": index.encode(), "hello.deb": package}
    return {f"/debian/{dot}{name}": data for name, data in files.items() for dot in ("", "./")}


def test_a_package_is_installed_used_and_committed(debian, box, network):
    network.site(mirror_routes(debian), tls=False)
    network.dns.names["deb.debian.org"] = network.dns.names["files.test"]
    box.call("image", "import", "debian:12", debian / "debian.tar")
    box.env["PATH"] = f"{box.program.parent}:{box.env['PATH']}"

    def follow(script):
        argv = [*box.setup, *box.become, "sh", "-ec", script]
        return subprocess.run(argv, cwd=box.home, env=box.env, capture_output=True, text=True)

    without = box.call("run", "--image=debian:12", "apt-get", "install", "hello", code=100)
    assert b"--writable-root" in without.stderr.splitlines()[-1]

    install, use, commit = snippets("docs/how-to/install-system-packages.md", "sh")
    installed = follow(install.replace("outseal image pull debian:12\n", ""))
    assert installed.returncode == 0, installed.stdout + installed.stderr
    sealed = stored_files(box, box.json("show", "job")["root"])
    assert {"usr/bin/hello", "etc/passwd", "var/lib/hello/ready"} <= set(sealed)
    assert not {
        "etc/hosts",
        "etc/resolv.conf",
        "etc/apt",
        "etc/dpkg",
        "outbox",
        "home/sandbox",
    } & set(sealed)

    box.drop_cache()
    assert follow(use).stdout == "Hello, world!\n"
    assert follow(commit).stdout.endswith("Hello, world!\n")
    committed = box.sh("id greeter; dpkg -s hello", "--image=debian-hello:1", channel="other")
    assert "install ok installed" in committed["stdout"] and committed["grants"] == []
    box.call("verify", "other")
    refused = box.call("verify", "other", "--require=no-network", code=1)
    assert b"no-network" in refused.stdout + refused.stderr
