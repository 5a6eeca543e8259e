"""Tests what is particular to the Docker engine: its images, and a daemon that fails or lies."""

import contextlib
import http.server
import json
import re
import signal
import socketserver
import threading
import time

import pytest

import container_daemons
import direct_client
from harness import DEADLINE, in_private_mounts, wait_for
from images import Image, busybox, file, link
from memory_hogs import START, TCP


@pytest.fixture
def on(docker, solo):
    solo.use(docker)
    yield solo
    assert docker.leftovers() == []


def small(*members, **options):
    return Image([*busybox(), *members], **options)


class DockerProxy(http.server.BaseHTTPRequestHandler):
    """Relays requests to the real daemon, after `server.edit` has seen each path and body."""

    def relay(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = self.server.edit(self.path, body) or body
        with contextlib.closing(container_daemons.UnixConnection(str(self.server.to))) as daemon:
            headers = {"Host": "docker", "Content-Type": "application/json"}
            daemon.request(self.command, self.path, body or None, headers)
            response = daemon.getresponse()
            answer = self.server.answer(self.path, response.read())
        self.send_response(response.status)
        self.send_header("Api-Version", self.server.version or response.headers["Api-Version"])
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(answer)

    do_GET = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


@pytest.fixture
def docker_proxy(docker, on):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), DockerProxy) as server:
        server.to, server.version, server.daemon_threads = docker.socket, None, True
        server.edit, server.answer = (lambda path, body: None), (lambda path, data: data)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        on.env["DOCKER_HOST"] = f"tcp://127.0.0.1:{server.server_address[1]}"
        yield server
        server.shutdown()


def on_create(change):
    def edit(path, body):
        if "/containers/create" in path:
            settings = json.loads(body)
            change(settings["HostConfig"])
            return json.dumps(settings).encode()

    return edit


def test_the_receipt_pins_the_daemons_image_by_id(docker, on):
    first, second = (small(file("v", v), config={"Env": [f"V={v}"]}) for v in "12")
    docker.load(first, "moving:latest")
    on.use(docker, "--runtime=runsc", image="docker.io/library/moving")
    run = on.sh("cat /v; echo $V")
    assert run["stdout"] == "11\n"
    assert (run["engine"], run["runtime"], run["image"]["digest"]) == ("docker", "runsc", first.id)
    how = [run["limits"][name]["enforced"] for name in ("memory", "millicpus", "pids")]
    assert how == ["cgroup-v1", "cgroup-v1", "rlimit"]
    on.call("verify", "c", "--require=hermetic")

    docker.load(second, "moving:latest")
    assert on.json("replay", "c")["same"]
    on.use(docker, image=first.id)
    assert on.sh("cat /v")["runtime"] == "runc"
    on.use(docker, image="moving")
    assert on.sh("cat /v")["stdout"] == "2"


def test_tcp_buffers_are_bounded(on):
    run = on.py(f"{START}{TCP}\nprint(sent)", "--memory=64M")
    assert int(run["stdout"]) < 128 << 20


def test_runsc_is_another_kernel(docker, on):
    own = on.sh("uname -r")["stdout"]
    on.use(docker, "--runtime=runsc")
    assert on.sh("uname -r")["stdout"] != own == on.host("uname -r")


def test_policy_binds_its_images(docker, on):
    docker.load(small(created="2020-01-01T00:00:00Z"), "old:1")
    on.use(docker, image="old:1")
    on.set_policy({"images": ["tool:1"]})
    on.refused("run", "true", code=125, says="does not allow the image 'old:1'")
    on.set_policy({"max_image_age": "90d"})
    on.refused("run", "true", code=125, says="days old")


@pytest.mark.parametrize("runtime", ["runc", "runsc"])
def test_an_ordinary_user_can_use_it(docker, user, network, runtime):
    user.use(docker, f"--runtime={runtime}")
    user.host("mkdir data")
    user.sh("mkdir -m 700 d; cat /data/seed >d/f; chmod 0 d/f")
    assert user.sh("cat d/f; id -u")["stdout"] == f"seed{user.uid}\n"
    assert user.json("drill", "--mount=data", "--allow-host=files.test")["drill"]["held"]
    direct_client.check_engine(user, network)
    assert user.sh("exec >f; rm f; head -c 500m /dev/zero; sleep 30", "--outbox-size=8M", code=137)
    assert (user.workspaces(), docker.leftovers()) == ([], [])


def test_the_daemon_hears_nothing_of_the_command(on, docker_proxy):
    heard = []
    docker_proxy.edit = lambda path, body: heard.append(path.encode() + body)
    on.env["TOKEN"] = "a-canary-value"
    assert (
        on.sh("echo canary-word", "--secret=TOKEN", "-e", "A=canary")["stdout"] == "canary-word\n"
    )
    assert b"/containers/create" in b"".join(heard) and b"canary" not in b"".join(heard)


@pytest.mark.parametrize(
    "field, says",
    [
        ("Memory", "memory"),
        ("CpuQuota", "limit on CPU"),
        ("PidsLimit", "limit on processes"),
        ("ReadonlyRootfs", "read-only root"),
        ("NetworkMode", "network"),
        ("AutoRemove", "removal"),
        ("Mounts", "dropped /"),
        ("CapDrop", None),
    ],
)
def test_a_dropped_setting_is_refused(on, docker_proxy, field, says):
    dropped = [field, *["MemorySwap"] * (field == "Memory")]
    docker_proxy.edit = on_create(lambda host: [host.pop(name) for name in dropped])
    if says:
        on.refused("run", "-c", "c", "true", code=125, says=says)
        assert on.json("log") == []
    else:  # a user other than root holds none anyway
        assert on.json("drill")["drill"]["held"]


@pytest.mark.parametrize(
    "field, flag", [("Memory", "--memory"), ("CpuQuota", "--cpus"), ("PidsLimit", "--pids")]
)
def test_a_limit_that_is_claimed_and_not_set_is_refused(on, docker_proxy, field, flag):
    asked = {}

    def drop(host):
        names = [field, *["MemorySwap"] * (field == "Memory")]
        asked.update({name: host.pop(name) for name in names})

    def claim(path, data):
        if "/containers/" in path and path.endswith("/json"):
            described = json.loads(data)
            described["HostConfig"] |= asked
            return json.dumps(described).encode()
        return data

    docker_proxy.edit, docker_proxy.answer = on_create(drop), claim
    on.refused("run", "true", code=125, says=f"dropped {flag}")


@pytest.mark.parametrize("selinux", [True, False])
def test_a_daemon_with_selinux_labels_neither_container_nor_files(
    docker, box, on, docker_proxy, selinux
):
    """The real daemon has no SELinux here, so the proxy claims that it does."""

    def claim(path, data):
        if not (selinux and path.endswith("/info")):
            return data
        info = json.loads(data)
        info["SecurityOptions"].append("name=selinux")
        return json.dumps(info).encode()

    asked = []
    docker_proxy.edit, docker_proxy.answer = on_create(asked.append), claim
    box.use(docker)
    box.env["DOCKER_HOST"] = on.env["DOCKER_HOST"]
    box.host("mkdir data; echo shown >data/f")
    assert box.sh(f"cat {box.home}/data/f", f"--mount={box.home}/data")["stdout"] == "shown\n"
    [host] = asked
    assert host["SecurityOpt"] == ["no-new-privileges", "label=disable"][: 1 + selinux]
    assert "Binds" not in host  # Only an item of Binds can ask for relabelling.


def test_a_writable_place_that_the_daemon_adds_is_refused(on, docker_proxy):
    docker_proxy.edit = on_create(lambda host: host.update(Tmpfs={"/extra": "mode=1777"}))
    on.refused("run", "true", code=125, says="/extra was left writable")


@pytest.mark.parametrize(
    "offered, used", [("1.99", "/v1.52/"), ("1.44", "/v1.44/"), ("1.40", None)]
)
def test_the_version_is_agreed(on, docker_proxy, offered, used):
    paths = []
    docker_proxy.version, docker_proxy.edit = offered, lambda path, body: paths.append(path)
    on.refused("run", "true", code=125, says="too new" if used else "Docker 20.10")
    assert [path[:7] for path in paths[1:]] == [used] * bool(used)


def test_what_the_daemon_lacks_is_named(docker, on):
    on.refused("run", "--runtime=kata", "true", code=125, says="no runtime 'kata'")
    on.refused("run", "--runtime=sealed", "true", code=125, says="--host-uds=open")
    on.refused("run", "--runtime=overlaid", "true", code=125, says="would not reach the host")
    on.use(docker, image="absent")
    on.refused("run", "true", code=125, says="docker pull absent:latest")
    on.env["DOCKER_HOST"] = "ssh://elsewhere"
    on.refused("run", "true", code=125, says="share this host's files")
    assert on.json("log") == []


@pytest.mark.parametrize("runtime", ["runc", "runsc"])
@pytest.mark.parametrize(
    "name, target",
    [
        ("outbox", "/usr"),
        ("inbox", "/opt"),
        ("tmp", "/outbox"),
        ("etc/group", "/outbox/a/b"),
        ("v", "/outbox"),
    ],
)
def test_a_mount_point_that_is_a_link_is_refused(docker, on, runtime, name, target):
    docker.load(
        small(file("opt/x"), link(name, target), config={"Volumes": {"/v/sub": {}}}), "linked:1"
    )
    on.use(docker, f"--runtime={runtime}", image="linked:1")
    on.refused("run", "true", code=125, says="symbolic link")
    assert (on.json("log"), on.workspaces()) == ([], [])


@pytest.mark.parametrize("runtime", ["runc", "runsc"])
def test_home_follows_an_images_link_unless_it_leads_into_a_mount(docker, on, runtime):
    docker.load(small(file("var/home/alice/f", "hers"), link("home", "var/home")), "linked:1")
    on.use(docker, f"--runtime={runtime}", image="linked:1")
    on.sh("cp /home/alice/f ~")
    assert on.sh("cat ~/f")["stdout"] == "hers"
    for member in link("home", "/outbox"), file("home", "x"):
        docker.load(small(member), "linked:1")
        on.refused("run", "true", code=125, says="--no-home")
        on.sh("true", "--no-home")
    assert on.workspaces() == []


def test_var_tmp_follows_an_images_link_unless_it_leads_into_a_mount(docker, on):
    on.use(docker, image="linked:1")
    for target in "/tmp", "volatile/tmp":
        docker.load(small(file("var/volatile/tmp/old", "x"), link("var/tmp", target)), "linked:1")
        assert on.sh("touch /var/tmp/new; ls /var/tmp/")["stdout"] == "new\n"
    docker.load(small(link("var/tmp", "/outbox")), "linked:1")
    on.refused("run", "true", code=125, says="/var/tmp")


@pytest.mark.parametrize("volume", ["/outbox/data", "/inbox/x", "/dev/../outbox", "/etc"])
def test_a_volume_that_would_hide_a_mount_is_refused(docker, on, volume):
    docker.load(small(config={"Volumes": {volume: {}}}), "hiding:1")
    on.use(docker, image="hiding:1")
    on.refused("run", "true", code=125, says="VOLUME")


def test_a_container_that_never_started_is_swept(docker, on, docker_proxy):
    release = threading.Event()
    docker_proxy.answer = lambda path, data: (
        "/containers/create" in path and release.wait(30),
        data,
    )[1]
    process = on.start("run", "-c", "c", "true")
    wait_for(docker.containers)
    process.kill()
    process.wait()
    release.set()
    assert on.json("log", "c")[0]["status"] == "interrupted"


def test_a_sweep_that_cannot_reach_the_daemon_is_tried_again(docker, on, docker_proxy):
    release = threading.Event()
    docker_proxy.answer = lambda path, data: (
        "/containers/create" in path and release.wait(30),
        data,
    )[1]
    process = on.start("run", "-c", "c", "true")
    wait_for(docker.containers)
    process.kill()
    process.wait()
    release.set()
    docker_proxy.verify_request = lambda *_: False  # hangs up on every caller
    for _ in range(2):
        assert on.json("log", "c")[0]["status"] == "interrupted"
    assert docker.containers()
    del docker_proxy.verify_request
    assert len(on.json("log", "c")) == 1
    assert docker.leftovers() == []


def test_a_container_that_no_sweep_reached_goes_when_it_is_stale(docker, on, docker_proxy):
    def age(path, data):
        data = re.sub(rb'"Created":\d+', b'"Created":1', data)
        return re.sub(rb'"CreatedAt":"\d{4}', b'"CreatedAt":"2001', data)

    release = threading.Event()
    docker_proxy.answer = lambda path, data: (
        "/containers/create" in path and release.wait(30),
        data,
    )[1]
    process = on.start("run", "--store=lost", "true")
    wait_for(docker.containers)
    process.kill()
    release.set()
    on.sh("true")
    assert len(docker.leftovers()) == 2
    docker_proxy.answer = age
    on.sh("true")


@pytest.mark.parametrize("runtime", ["runc", "runsc"])
def test_a_mount_that_is_another_file_to_the_daemon_is_refused(docker, on, runtime):
    on.use(docker, f"--runtime={runtime}")
    on.host("mkdir theirs; touch theirs/f; sleep 1.1; mkdir ours; touch ours/f")
    on.setup = in_private_mounts("mount --bind ours theirs")
    for path in "theirs", "theirs/f":
        on.refused("run", "--mount", path, "true", code=125, says="another file to the daemon")


def test_a_stalled_daemon_holds_up_neither_an_end_nor_a_cancellation(docker, on, docker_proxy):
    process = on.start_sh("touch f; echo; sleep 1")
    docker.process.send_signal(signal.SIGSTOP)
    try:
        assert process.wait(30) == 0
    finally:
        docker.process.send_signal(signal.SIGCONT)
    wait_for(lambda: not docker.containers())
    for volume in docker.leftovers():
        docker.call("DELETE", f"/volumes/{volume['Name']}")

    asked, release = threading.Event(), threading.Event()
    docker_proxy.edit = lambda path, body: (
        path.endswith("/start") and (asked.set() or release.wait(60))
    )
    process = on.start("run", "-c", "c", "touch", "late")
    try:
        assert asked.wait(DEADLINE)
        process.terminate()
        assert process.wait(DEADLINE) == 130
    finally:
        release.set()
    assert on.names() == ["f"]


@pytest.mark.parametrize("call", ["/volumes/create", "/containers/create"])
def test_a_run_cancelled_while_something_is_made_leaves_nothing(docker, on, docker_proxy, call):
    asked, made = threading.Event(), threading.Event()
    docker_proxy.edit = lambda path, body: call in path and (asked.set() or time.sleep(2.5))
    docker_proxy.answer = lambda path, data: call in path and made.set() or data
    process = on.start("run", "-c", "c", "touch", "late")
    assert asked.wait(DEADLINE)
    process.terminate()
    assert process.wait(DEADLINE) == 130
    assert made.wait(DEADLINE)
    assert (docker.leftovers(), on.names()) == ([], [])


def test_a_daemon_that_stops_ends_the_run_and_loses_nothing(base, solo):
    with container_daemons.docker(base) as daemon:
        daemon.load(small(), "tool:1")
        solo.use(daemon)
        before = solo.sh("echo one >f")
        process = solo.start_sh("echo two >f; echo; sleep 60")
        daemon.process.terminate()
        assert process.wait(90) == 125
        daemon.process.wait(60)
        run = solo.json("log", "c")[0]
        assert (run["status"], run["state"]) == ("failed", before["state"])
        solo.refused("run", "true", code=125, says="start it, or set DOCKER_HOST")
        daemon.start()
        assert solo.sh("cat f")["stdout"] == "one\n"
        assert daemon.leftovers() == []
