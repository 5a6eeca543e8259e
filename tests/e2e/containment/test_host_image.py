"""Tests which files of the host's /etc, /var and /opt the `host` image shows."""

import gzip
import hashlib
import json
import os
import socket
import struct
from pathlib import Path

import pytest

from changed_host import administer, changed_host, snapshots_of
from harness import need, need_tools

KEY = "-----BEGIN PRIVATE KEY-----\ncanary\n-----END PRIVATE KEY-----\n"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\npublic\n-----END CERTIFICATE-----\n"
# This prints every name, link target and file of the host's that mentions a canary.
SEARCH = """places=$(ls -d /etc /usr/local/etc /opt /var/cache \
/var/lib/tool /var/lib/dpkg /var/lib/canary)
grep -rls 'canary$' $places; find $places -name '*canary*' -o -lname '*canary*'"""


@pytest.fixture
def changed(box):
    with changed_host(box):
        yield box


@pytest.fixture
def changed_once(solo):
    with changed_host(solo):
        yield solo


def write(files):
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)


def install(files):
    """Writes the files, and records them as dpkg would for a package."""
    need(Path("/var/lib/dpkg/status").exists(), "dpkg")
    write(files)
    sums = {path: hashlib.md5(text.encode()).hexdigest() for path, text in files.items()}
    conffiles = {path for path in files if path.startswith("/etc/")}
    with open("/var/lib/dpkg/status", "a") as status:
        status.write("Package: tool\nConffiles:\n")
        status.writelines(f" {path} {sums[path]}\n" for path in conffiles)
    lines = [f"{sums[path]}  {path[1:]}\n" for path in files.keys() - conffiles]
    write({"/var/lib/dpkg/info/tool.md5sums": "".join(lines)})


def shown(box, *paths, flags=()):
    """Returns the text of each path in a container, or None where it cannot be read."""
    script = f"print(json.dumps([open(p).read() if os.path.isfile(p) else None for p in {paths}]))"
    return json.loads(box.py(f"import json, os; {script}", *flags)["stdout"])


def canaries(box, *flags):
    return box.run(["sh", "-c", SEARCH], *flags)["stdout"].split()


def test_packaged_files_are_shown_and_local_ones_are_not(changed):
    public = {"/etc/tool/a.conf": "a\n", "/var/lib/tool/data": "b\n", "/etc/tool/empty": ""}
    install(
        public
        | {"/usr/share/tool/template": "c\n", "/etc/tool/closed/d": "canary\n"}
        # An administrator's own package does not make these public.
        | {"/etc/pip.conf": "canary\n", "/etc/ssh/ssh_config.d/x": "canary\n", "/etc/tool/key": KEY}
    )
    local = """/etc/hostname /etc/machine-id /etc/passwd /etc/npmrc /etc/gitconfig /etc/tool/local
        /etc/apt/auth.conf.d/a /etc/fonts/local.conf /etc/alternatives/x /etc/R/Renviron.local
        /var/lib/tool/database /var/lib/dpkg/x /etc/canary/x /etc/tool/answers"""
    write(dict.fromkeys(local.split(), "local canary\n") | {"/etc/tool/copy": "c\n"})
    administer("""chmod 750 /etc/tool/closed; touch /etc/tool/empty-canary; mkfifo /etc/tool/canary
        mkdir -p /var/lib/ucf; md5sum /etc/tool/answers >>/var/lib/ucf/hashfile
        ln -s /usr/share/tool/template /etc/tool/into-usr; ln -s a.conf /etc/tool/beside
        ln -s local /etc/tool/canary-link; ln -s /usr/share /var/lib/canary
        ln -s /var/lib/../../nowhere/canary /etc/tool/dangling""")
    also = {"/etc/tool/copy": "c\n", "/etc/tool/into-usr": "c\n", "/etc/tool/beside": "a\n"}
    assert shown(changed, *public, *also) == [*public.values(), *also.values()]
    assert canaries(changed) == []
    assert canaries(changed, "--mount=/etc/npmrc") == ["/etc/npmrc"]


def test_an_edited_file_has_its_packaged_content_or_is_left_out(changed_once):
    names = ["appended", "beside", "template", "lost"]
    install({f"/etc/tool/{name}": f"{name}\n" for name in names} | {"/usr/share/t": "template\n"})
    write({f"/etc/tool/{name}": "password = canary\n" for name in names})
    write({"/etc/tool/appended": "appended\ncanary\n", "/etc/tool/beside.dpkg-dist": "beside\n"})
    found = shown(changed_once, *(f"/etc/tool/{name}" for name in names))
    assert found == ["appended\n", "beside\n", "template\n", None]
    assert canaries(changed_once) == []
    assert shown(changed_once, "/etc/tool/lost", flags=["--mount=/etc/tool/lost"]) == [
        "password = canary\n"
    ]


def test_a_local_file_is_not_shown_for_having_the_name_of_a_public_one(changed):
    names = """/etc/corp-vpn/ca/openssl.cnf /etc/javaapp/java.security /etc/javaapp/jvm.cfg
        /etc/javaapp/security/java.security /etc/xml/app.xml /etc/xml/app/b.xml /etc/sgml/app.cat
        /etc/texmf/web2c/app.cnf /etc/crypto-policies/back-ends/app.config /etc/ld-musl-app.path
        /etc/pki/ca-trust/extracted/app /var/lib/aspell/app /var/lib/ghostscript/fonts/app
        /var/lib/vim/addons/canary/app /var/lib/ghc/package.conf.d/app.conf"""
    local = names.split()
    write(dict.fromkeys(local, '<?xml version="1.0"?>\nsecurity.provider.1=SUN\nCN = canary\n'))
    assert shown(changed, *local) == [None] * len(local)
    assert changed.sh("find /var/lib -name canary")["stdout"] == ""


def test_an_index_is_shown_without_what_was_added_to_it(changed_once):
    start = '<catalog xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog">\n'
    entry = '<system systemId="http://example.org/a.dtd" uri="file:///usr/share/a.dtd"/>\n'
    added = '<!-- canary -->\n<system systemId="b" uri="https://me:canary@example.org/b"/>\n'
    write({"/etc/xml/tool.xml": f"{start}{entry}{added}</catalog>\n"})
    write({"/etc/shells": "# canary\n/bin/sh # canary\n/home/canary/sh\n"})
    assert shown(changed_once, "/etc/xml/tool.xml", "/etc/shells") == [
        f"{start}{entry}</catalog>\n",
        "/bin/sh\n",
    ]


def test_an_edited_essential_file_keeps_only_known_settings(changed_once):
    known = {
        "/etc/R/Renviron": "R_LIBS_USER=${R_LIBS_USER:-'%U'}\n",
        "/etc/R/Makeconf": "CC = gcc\n",
        "/etc/java-9-openjdk/security/java.security": "security.provider.1=SUN\n",
        "/etc/services": "http\t80/tcp\twww\n",
        "/etc/ssl/openssl.cnf": "[req]\n",
    }
    added = """AWS_ACCESS_KEY_ID=canary\nDB_PWD=canary\n# canary\nemailAddress_default = canary
R_BROWSER=https://canary\nCFLAGS = -O2 -DKEY=canary\nother=\\\nEDITOR=canary\n"""
    install(dict.fromkeys(known, "as packaged\n"))
    write({path: added + text for path, text in known.items()})
    for text, start in zip(shown(changed_once, *known), known.values(), strict=True):
        assert text.startswith(start) and "canary" not in text


def test_a_java_key_store_is_shown_only_if_it_has_no_key(changed_once):
    def entry(kind):
        return struct.pack(">IH1sQH5sI1s", kind, 1, b"a", 0, 5, b"X.509", 1, b"c")

    write({"/etc/ssl/certs/test/empty": ""})
    for name, kinds in ("trusted", [2, 2]), ("with-key", [2, 1]):
        content = struct.pack(">III", 0xFEEDFEED, 2, 2) + b"".join(map(entry, kinds))
        Path("/etc/ssl/certs/test", name).write_bytes(content + bytes(20))
    assert changed_once.sh("ls /etc/ssl/certs/test")["stdout"] == "trusted\n"


def test_usr_local_etc_has_the_rules_of_etc(changed):
    administer("rm -rf /usr/local/etc")
    count_mounts = "grep -c ' /usr/local/etc ' /proc/self/mounts || true"
    assert changed.sh(count_mounts)["stdout"] == "0\n"
    administer("mkdir /usr/local/etc")
    assert changed.sh(count_mounts)["stdout"] == "0\n"
    write({"/usr/local/etc/app.conf": "local canary\n"})
    assert canaries(changed) == []

    install({"/usr/local/etc/tool/a": "a\n", "/usr/local/etc/npmrc": "canary\n"})
    administer("ln -s /usr/local/etc/app.conf /etc/canary")
    assert shown(changed, "/usr/local/etc/tool/a") == ["a\n"]
    assert canaries(changed) == []
    local = "/usr/local/etc/app.conf"
    assert shown(changed, local, flags=[f"--mount={local}"]) == ["local canary\n"]


FEDORA = """cd /etc/pki; mkdir -p tls/certs tls/private ca-trust/extracted/pem
mv /etc/bundle ca-trust/extracted/pem/tls-ca-bundle.pem
ln -s /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem tls/certs/ca-bundle.crt
ln -s ca-bundle.crt tls/certs/ca-certificates.crt; ln -s certs/ca-bundle.crt tls/cert.pem
ln -s ../pki/tls/certs /etc/ssl/certs; ln -s /etc/pki/tls/cert.pem /etc/ssl/cert.pem"""
ARCH = """mkdir -p /etc/ca-certificates/extracted /etc/ssl/certs; cd /etc/ssl
mv /etc/bundle ../ca-certificates/extracted/tls-ca-bundle.pem
ln -s ../../ca-certificates/extracted/tls-ca-bundle.pem certs/ca-certificates.crt
ln -s ../ca-certificates/extracted/tls-ca-bundle.pem cert.pem"""


@pytest.mark.parametrize("layout", [FEDORA, ARCH], ids=["fedora", "arch"])
def test_certificates_are_shown_without_the_keys_beside_them(changed, layout):
    write({"/etc/bundle": CERTIFICATE})
    administer(f"rm -rf /etc/ssl /etc/pki /etc/ca-certificates; mkdir /etc/ssl /etc/pki\n{layout}")
    keys = """/etc/ssl/private/k /etc/pki/tls/private/k /etc/ssl/certs/k.pem /etc/pki/entitlement/k
        /etc/ca-certificates/extracted/k /etc/pki/ca-trust/source/anchors/k"""
    write(dict.fromkeys(keys.split(), KEY))
    write({"/etc/ssl/certs/both.pem": CERTIFICATE + KEY, "/etc/ssl/certs/k.p12": "\x30canary\n"})
    write({"/etc/ssl/certs/own.pem": CERTIFICATE})
    paths = ["/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem", "/etc/ssl/certs/own.pem"]
    assert shown(changed, *paths) == [CERTIFICATE] * 3
    assert canaries(changed) == []


def check_records(box):
    write({"/etc/tool/edited": "canary\n"})
    assert shown(box, "/etc/tool/kept", "/etc/tool/edited") == ["kept\n", None]


def test_the_records_of_rpm_are_read(changed_once):
    need_tools("rpm", "rpmbuild")
    spec = """Name: tool\nVersion: 1\nRelease: 1\nSummary: x\nLicense: x\nBuildArch: noarch
%description\n%install\nmkdir -p %{buildroot}/etc/tool; cd %{buildroot}/etc/tool
echo kept >kept; echo first >edited\n%files\n%config /etc/tool/*\n"""
    write({"/opt/build/tool.spec": spec})
    administer("""cd /opt/build; rpmbuild --quiet -D '_topdir /opt/build' -bb tool.spec
        rpm --dbpath /var/lib/rpm --force-debian --nodeps -i RPMS/noarch/*.rpm""")
    check_records(changed_once)


def test_the_records_of_pacman_are_read(changed_once):
    write({"/etc/tool/kept": "kept\n", "/var/lib/pacman/local/tool-1-1/desc": ""})
    lines = ["#mtree", "/set type=file uid=0 gid=0 mode=644", "./etc time=1.0 mode=755 type=dir"]
    for name, text in ("kept", b"kept\n"), ("edited", b"first\n"):
        lines += [f"./etc/tool/{name} time=1.0 sha256digest={hashlib.sha256(text).hexdigest()}"]
    mtree = "".join(f"{line}\n" for line in lines).encode()
    Path("/var/lib/pacman/local/tool-1-1/mtree").write_bytes(gzip.compress(mtree))
    check_records(changed_once)


def test_a_packaged_program_in_opt_works_if_it_is_linked_from_the_path(changed):
    # The kernel stacks at most two overlays, and the host's own disk may be one.
    administer("mount -t tmpfs -o mode=755 none /opt")
    install({"/opt/tool-1/bin/tool": "#!/bin/sh\ncat /opt/tool/data\n", "/opt/tool-1/data": "x\n"})
    write({"/opt/canary/bin/other": ""})
    administer("""chmod 755 /opt/*/bin/*; ln -s tool-1 /opt/tool; ln -s canary /opt/other
        ln -s /opt/tool/bin/tool /etc/alternatives/tool; ln -s /etc/alternatives/tool /usr/bin
        ln -s /opt/canary /usr/local/bin/folder""")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("/opt/tool-1/socket")
        listener.listen()
        os.chmod("/opt/tool-1/socket", 0o777)
        assert changed.sh("tool; ! touch /opt/tool/x")["stdout"] == "x\n"
        connect = "import socket; socket.socket(socket.AF_UNIX).connect('/opt/tool/socket')"
        assert "ConnectionRefusedError" in changed.py(connect, code=1)["stderr"]
    assert canaries(changed) == []

    administer(f"mkdir /opt/tool-1/mine; chown {changed.uid} /opt/tool-1/mine")
    assert changed.sh("ls /opt/tool/", "--store=/opt/tool-1/mine/store")["stdout"] == ""


@pytest.mark.parametrize("prefix", ["/opt/app", "/opt/app/v[1]"])
def test_only_the_program_is_shown_of_an_unpackaged_folder_in_opt(changed, prefix):
    administer("mount -t tmpfs -o mode=755 none /opt")
    private = "etc/a var/a data/a conf/security/a src/a .env settings.ini library.db"
    write(
        {
            f"{folder}/{name}": "canary\n"
            for name in private.split()
            for folder in (prefix, "/opt/app")
        }
    )
    write({f"{prefix}/bin/app": f"#!/bin/sh\ncd '{prefix}'; cat lib64/a share/b\n"})
    write({f"{prefix}/lib/a": "a\n", f"{prefix}/share/b": "b\n"})
    write({"/opt/flat/flat": "#!/bin/sh\necho flat\n", "/opt/flat/flat.conf": "canary\n"})
    administer(f"""cd '{prefix}'; chmod 755 bin/app /opt/flat/flat; ln -s lib lib64
        ln -s data canary; ln -s "$PWD" /opt/app/current
        ln -s /opt/app/current/bin/app /opt/flat/flat /usr/local/bin""")
    assert changed.sh("app; flat")["stdout"] == "a\nb\nflat\n"
    assert canaries(changed) == []
    assert changed.sh("app; cat /opt/app/.env", "--mount=/opt/app")["stdout"] == "a\nb\ncanary\n"


def test_files_in_opt_that_only_the_callers_group_may_read_are_not_shown(changed):
    administer("mount -t tmpfs -o mode=755 none /opt")
    install({"/opt/app/bin/app": "#!/bin/sh\necho app\n", "/opt/app/share/a/b": "canary\n"})
    administer(f"""cd /opt/app; chmod 755 bin/app; chgrp {changed.uid} share/a/b
        chmod 640 share/a/b; ln -s /opt/app/bin/app /usr/local/bin""")
    assert changed.sh("app")["stdout"] == "app\n"
    assert canaries(changed) == []


def test_mounts_work_inside_the_folders_of_the_snapshot(changed):
    write({"/var/lib/tool/a": "a", "/etc/tool/b": "b", "/opt/tool/c": "c"})
    administer("ln -s /usr/share/common-licenses /etc/linked")
    mounts = ["/var/lib/tool/a", "/etc/tool/b", "/opt/tool/c"]
    flags = [f"--mount={path}" for path in [*mounts, "/etc/linked"]]
    assert shown(changed, *mounts, flags=flags) == ["a", "b", "c"]
    assert changed.sh("ls -d /var/lib/tool /etc/tool /opt/tool 2>/dev/null || true")["stdout"] == ""


def test_stores_share_a_snapshot_until_it_or_the_host_changes(changed_once):
    box, snapshots = changed_once, snapshots_of(changed_once)
    script = ["sh", "-c", "cat /etc/tool/a /etc/planted 2>/dev/null; ls /etc/alternatives/tool"]
    runs = [box.start("run", "-q", f"--store=s{n}", "true") for n in range(4)]
    assert [run.wait() for run in runs] == [0] * 4
    box.sh("true")
    first = set(snapshots.iterdir())
    box.sh("true", "--store=other")
    assert set(snapshots.iterdir()) == first

    install({"/etc/tool/a": "a\n"})
    administer("ln -s /usr/bin/true /etc/alternatives/tool")
    for damage in (
        "true",
        "rm etc/tool/a",
        "rm programs",
        "rm stamps",
        "echo planted >etc/planted",
        "rm etc/alternatives/tool",
        "echo b >etc/tool/a; : >stamps",
        "mv etc real; ln -s /etc etc; echo planted >/etc/planted",
    ):
        administer(f"cd {next(snapshots.iterdir())}; {damage}")
        assert box.run(script)["stdout"] == "a\n/etc/alternatives/tool\n", damage
        assert len(list(snapshots.iterdir())) == 1


def test_a_snapshot_lasts_as_long_as_its_run(changed_once):
    box = changed_once
    install({"/etc/tool/a": "old\n"})
    running = box.start_sh(
        "echo; until [ -e go ]; do sleep 0.05; done; cat /etc/tool/a", channel="w"
    )
    install({"/etc/tool/a": "new\n"})
    assert shown(box, "/etc/tool/a") == ["new\n"]
    (box.workspaces()[0] / "volume/outbox/go").touch()
    assert running.communicate()[0] == b"old\n"


def test_systemd_tmpfiles_spares_a_snapshot_in_use_and_an_aged_snapshot_is_replaced(changed_once):
    need_tools("systemd-tmpfiles")
    box, snapshots = changed_once, snapshots_of(changed_once)
    write({"/etc/tmpfiles.d/views.conf": f"e {snapshots} - - - 0\n"})
    clean = "systemd-tmpfiles --clean /etc/tmpfiles.d/views.conf"
    install({"/etc/tool/a": "a\n"})
    running = box.start_sh(
        "echo; until [ -e go ]; do sleep 0.05; done; cat /etc/tool/a", channel="w"
    )
    administer(clean)
    (box.workspaces()[0] / "volume/outbox/go").touch()
    assert running.communicate()[0] == b"a\n"
    administer(clean)
    assert list(snapshots.iterdir()) == []
    assert shown(box, "/etc/tool/a") == ["a\n"]


def test_idle_snapshots_do_not_pile_up(changed_once):
    snapshots = snapshots_of(changed_once)
    administer(f"cd {snapshots}; for n in $(seq 8); do mkdir -p of-an-earlier-boot-$n/etc; done")
    changed_once.sh("true")
    assert len(list(snapshots.iterdir())) == 1


def test_a_link_in_place_of_the_folder_of_snapshots_is_not_followed(changed):
    snapshots = snapshots_of(changed)
    # The test's own files may lie in /var/tmp, so they are mounted again in the new one.
    base = changed.home.parent
    administer(f"""mkdir /opt/tmp; mount -t tmpfs none /opt/tmp; cd /opt/tmp
        mkdir -p target .{str(base).removeprefix("/var/tmp")}; chown {changed.uid} target
        mount --rbind {base} .{str(base).removeprefix("/var/tmp")}
        ln -s target {snapshots.name}; mount --rbind /opt/tmp /var/tmp""")
    install({"/etc/tool/a": "a\n"})
    assert shown(changed, "/etc/tool/a") == ["a\n"]
    assert list(snapshots.iterdir()) == []


def test_a_folder_of_snapshots_that_another_user_made_is_not_used(changed):
    administer(f"chown 4321 {snapshots_of(changed)}; chmod 777 {snapshots_of(changed)}")
    install({"/etc/tool/a": "a\n"})
    assert shown(changed, "/etc/tool/a") == ["a\n"]
    assert list(snapshots_of(changed).iterdir()) == changed.workspaces() == []
    if changed.uid != 0:  # Once is enough, since doctor searches all of /usr.
        assert "copied at every run" in changed.text("doctor")


def test_python_is_python3_where_the_host_has_no_other(changed):
    administer("rm -f /usr/bin/python /usr/local/bin/python")
    script = (
        "python -V; python -m venv --without-pip v; v/bin/python -c 'import sys; print(sys.prefix)'"
    )
    assert changed.sh(script)["stdout"] == changed.host("python3 -V") + "/outbox/v\n"
    administer("rm -f /usr/bin/python3 /usr/local/bin/python3")
    changed.sh("! command -v python")
