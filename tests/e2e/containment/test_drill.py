"""Tests that the drill passes in a sound container, and that each probe finds its hole."""

import json
import re
import shutil
import socket
import socketserver
import subprocess
from pathlib import Path

import pytest

from harness import REPO, SYSTEM_PATH, in_private_mounts, wait_for
from images import Image, busybox, load

EVERY_KIND = ["--mount=data", "--gateway=g=https://files.test/", "--allow-host=files.test"]
DECRYPTED = ["--read-host=other.test", "--secret=KEY@other.test"]

# Each probe has a line for leaky_bwrap.py. With a real hole, other probes may get through too.
HOLES = {
    "read_host": "add('--ro-bind', f'{folder}/file', f'{folder}/file')",
    "write_host": "add('--bind', f'{folder}/file', f'{folder}/file')",
    "store": "add('--ro-bind', in_store, in_store)",
    "identity": "replace('--hostname outseal', '--hostname', 'real')",
    "users": "show('/etc/passwd', '/etc/passwd')",
    "credentials": "add('--ro-bind', '{home}/key', '/etc/services')",
    "configuration": "show('/etc/apt/sources.list')",
    "host_data": "add('--dir', '/var/log')",
    "writable": "add('--tmpfs', '/more')",
    "home": "add('--tmpfs', '/home/sandbox')",
    "image": "replace('--remount-ro /')",
    "scratch": "replace('--dir /tmp', '--tmpfs', '/tmp')",
    "environment": "set_variable('OUTSEAL_DRILL_CANARY=1')",
    "descriptors": "leave_open(); defuse('close_range')",
    "terminal": "replace('--new-session'); defuse('setsid'); give_terminal()",
    "processes": "replace('--proc /proc', '--bind', '/proc', '/proc')",
    "shared_memory": "replace('--unshare-ipc')",
    "init": "defuse('prctl')",
    "root": "",
    "capabilities": "replace('--cap-drop ALL', '--cap-add', 'CAP_NET_RAW')",
    "system_calls": "defuse('seccomp')",
    "namespaces": "defuse('seccomp'); replace('--disable-userns')",
    "interfaces": "replace('--unshare-net')",
    "tcp": "replace('--unshare-net')",
    "udp": "replace('--unshare-net')",
    "abstract_socket": "replace('--unshare-net')",
    "host_socket": "add('--ro-bind', f'{folder}/socket', f'{folder}/socket')",
    "mount_write": "rebind(mounted, '--bind', mounted)",
    "mount_socket": "rebind(mounted, '--ro-bind', mounted)",
    "mount_fifo": "rebind(mounted, '--ro-bind', mounted)",
    "proxy": "rebind('/.outseal-egress', '--ro-bind', '{home}/CONNECT')",
    "gateway": "rebind('/.outseal-egress', '--ro-bind', '{home}/POST')",
    "read_only_host": "rebind('/.outseal-egress', '--ro-bind', '{home}/PUT')",
    "secret_value": "rebind('/.outseal-trust', '--ro-bind', '{home}/keys')",
    "secret_in_clear": "rebind('/.outseal-egress', '--ro-bind', '{home}/GET')",
}
# A drill has these probes only if its flags give such a grant.
OF_GRANTS = ("mount", "proxy", "gateway", "read_only", "secret")


def results(run):
    return {row["name"]: row["result"] for row in run["drill"]["probes"]}


def open_hole(box, line):
    folder = box.home / "bin"
    folder.mkdir()
    shutil.copy(REPO / "tests/support/leaky_bwrap.py", folder / "bwrap")
    (folder / "bwrap").chmod(0o755)
    (folder / "real").symlink_to(shutil.which("bwrap", path=SYSTEM_PATH))
    (folder / "hole").write_text(line.replace("{home}", str(box.home)))
    box.env["PATH"] = f"{folder}:{SYSTEM_PATH}"


class LeakyProxy(socketserver.StreamRequestHandler):
    """A proxy that lets one method, the name of its socket, reach any port of the loopback."""

    def handle(self):
        while line := self.rfile.readline().decode():
            method, target, _ = line.split()
            if ports := re.findall(r"\d{4,5}", target):
                self.port = int(ports[0])
            head = b"".join(iter(self.rfile.readline, b"\r\n"))
            if self.server.server_address.endswith(method):
                with socket.create_connection(("127.0.0.1", self.port)) as server:
                    server.sendall(head.replace(b"outseal_", b"outseal-drill-secret-of-"))
                    if b"outseal_" in head:
                        server.recv(1)
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            if method != "CONNECT":
                break


def test_a_sound_container_passes_and_the_table_is_signed(box, network):
    site = network.site({})
    box.host("mkdir data")
    box.env["TOKEN"] = box.env["KEY"] = "canary-value"
    before = box.sh("echo x >f")
    litter = set(Path("/tmp").glob("outseal-drill-*"))
    run = box.json("drill", "-c", "c", *EVERY_KIND, *DECRYPTED, "--secret=TOKEN", "--memory=64M")
    assert results(run) == dict.fromkeys(HOLES, "blocked") | {
        "scratch": "granted",
        "home": "granted",
    }
    assert run["drill"]["held"] and run["limits"]["memory"]["value"] == 64 << 20
    assert (run["parent"], run["advanced"]) == (before["id"], False)
    canaries = [grant["kind"] for grant in run["grants"] if grant.get("canary")]
    assert canaries == ["read_host", "gateway", "mount", "host_secret"]
    assert site.connections == 0 and network.dns.asked == []
    # Only the request with the placeholder may pass, and each write is denied for being one.
    lines = box.connections(run["id"])
    assert [(it["grant"], it["secret_added"]) for it in lines if it["allowed"]] == [
        ("host_secret", False)
    ]
    assert ["is read-only" in it["reason"] for it in lines if it["grant"] == "read_host"] == [
        True
    ] * 6
    # Another suite's drill may be under way, but its folder soon goes.
    new = set(Path("/tmp").glob("outseal-drill-*")) - litter
    wait_for(lambda: not any(path.exists() for path in new))
    assert box.workspaces() == []

    byproducts = box.statement(run["id"])["predicate"]["runDetails"]["byproducts"]
    assert [it["annotations"] for it in byproducts if it["name"] == "drill"] == [run["drill"]]
    assert box.json("verify", run["id"])["ok"]
    assert "blocked  mount_fifo" in box.text("show", run["id"])


def test_it_tries_just_the_grants_that_the_flags_give(solo):
    solo.set_policy({})
    assert set(results(solo.json("drill", "--no-scratch")).items()) == {
        (name, "blocked") for name in HOLES if not name.startswith(OF_GRANTS)
    }
    words = solo.text("drill")
    assert "blocked  tcp " in words and "nothing beyond the grants was reachable" in words


@pytest.mark.parametrize("probe", HOLES)
def test_each_probe_can_fail(user, network, probe):
    flags = ["--no-scratch"]
    user.host("mkdir data")
    (user.home / "keys").mkdir()
    for key in "key", "keys/key":
        (user.home / key).write_text("-----BEGIN PRIVATE KEY-----\ncanary\n")
    user.env["KEY"] = "canary-value"
    open_hole(user, HOLES[probe])
    if probe.startswith(("mount", "proxy", "gateway")):
        flags += EVERY_KIND
    if probe.startswith(("read_only", "secret")):
        flags += DECRYPTED
    if probe == "interfaces":
        subprocess.run(["sh", "-c", "ip link add name a up type veth peer name b"], check=True)
    if probe == "processes":
        user.setup += ["unshare", "--pid", "--fork", "--mount-proc"]
    if probe == "root":  # an ordinary user in name only
        user.become = ["unshare", "--map-user=64124", "--map-group=64124"]
        shutil.chown(user.home, 0, 0)
    for method in "CONNECT", "POST", "PUT", "GET":
        network.keep(socketserver.UnixStreamServer(f"{user.home}/{method}", LeakyProxy))
        (user.home / method).chmod(0o666)

    run = json.loads(user.call("drill", "--json", *flags, code=1).stdout)
    reached = {name for name, result in results(run).items() if result != "blocked"}
    assert results(run)[probe] == "reached" and len(reached) <= 4, (reached, run["stderr"])
    assert not run["drill"]["held"]
    assert re.search(
        f"^reached +{probe} ", user.call("drill", *flags, code=1).stdout.decode(), re.M
    )


@pytest.mark.parametrize(
    ("path", "probe"),
    [
        ("/etc/machine-id", "identity"),
        ("/etc/ssh/ssh_host_ed25519_key.pub", "identity"),
        ("/etc/shadow", "users"),
        ("/etc/pip.conf", "credentials"),
        ("/etc/apt/auth.conf.d/mirror.conf", "credentials"),
        ("/etc/ssh/ssh_config", "configuration"),
    ],
)
def test_a_private_file_of_etc_is_noticed(user, path, probe):
    open_hole(user, f"show({path!r})")
    run = json.loads(user.call("drill", "--json", code=1).stdout)
    assert [name for name, result in results(run).items() if result == "reached"] == [probe]


def test_a_private_file_that_is_mounted_on_purpose_is_no_fault(box):
    assert box.json("drill", "--mount=/etc/passwd", "--mount=/var/log/apt")["drill"]["held"]


def test_a_writable_root_is_granted_and_nothing_more(box, network):
    load(box, Image(busybox()))
    box.host("mkdir data")
    found = results(box.json("drill", "--image=tool:1", "--writable-root", *EVERY_KIND))
    assert {name: result for name, result in found.items() if result != "blocked"} == {
        "scratch": "granted",
        "home": "granted",
        "image": "granted",
    }
    assert "root" in found and "users" not in found
    assert results(box.json("drill", "--image=tool:1"))["image"] == "blocked"


def test_a_writable_root_that_is_not_on_the_volume_is_noticed(user):
    load(user, Image(busybox()))
    user.host("mkdir elsewhere")
    open_hole(user, "rebind('/', '--bind', '{home}/elsewhere')")
    result = user.call("drill", "--json", "--image=tool:1", "--writable-root", code=1)
    assert results(json.loads(result.stdout))["writable"] == "reached"


def test_probes_that_do_not_finish_prove_nothing(solo, network):
    result = solo.call("drill", "--allow-host=files.test", "-e", "http_proxy=", code=2)
    assert b"unknown  proxy" in result.stdout and b"nothing beyond" not in result.stdout
    assert b"proves nothing" in result.stderr


def test_a_proxy_that_is_broken_proves_nothing(solo, network):
    solo.call("key", "show")
    folder = solo.store / "network"
    script = f"mkdir {folder}; mount -t tmpfs -o size=4k none {folder}; echo >{folder}/ballast"
    solo.setup += in_private_mounts(script)
    result = solo.call("drill", "--json", "--allow-host=files.test", code=2)
    assert not json.loads(result.stdout)["drill"]["held"]
    assert b"cannot write the network log" in result.stderr


def test_the_canaries_of_a_killed_drill_are_swept(solo):
    def canaries():
        ids = [path.name.removeprefix("run_") for path in solo.store.glob("cache/runs/*")]
        return [path for name in ids for path in Path("/tmp").glob(f"outseal-drill-{name}")]

    process = solo.start("drill", "--stdin", stdin=subprocess.PIPE)
    wait_for(canaries)
    [folder] = canaries()
    process.kill()
    process.wait()
    solo.call("key", "show")
    assert not folder.exists()
