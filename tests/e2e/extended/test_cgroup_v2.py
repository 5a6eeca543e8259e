"""Tests the limits under cgroup v2 and systemd in a virtual machine, however Outseal starts."""

import json
import shlex

import pytest

import images
import vm
from harness import BUILD, LONG, example, need, need_tools
from installing import MAIN_JOB, MAIN_JOB_SAYS, SUDO, make_deb

pytestmark = pytest.mark.unsanitized

OUTSEAL = "/mnt/share/outseal"
WAYS = {
    "user's login": ("login", ""),
    "user's own scope": ("login", "systemd-run --user -q --scope -p Delegate=yes"),
    "root's scope": ("sh", "systemd-run -q --scope -p Delegate=yes"),
    "delegated service": ("sh", "systemd-run -qP --wait -p Delegate=yes -p User=tester"),
}
# Emulation is slow. In a login Outseal asks systemd for a scope, and in the rest it has one.
TRIED = list(WAYS) if LONG else ["user's login", "root's scope"]
LEFT = "find /sys/fs/cgroup -name 'outseal-run_*' -o -name outseal-broker"
PEER = f"grep -als '^{OUTSEAL}.serve' /proc/[0-9]*/cmdline | cut -d/ -f3"


@pytest.fixture(scope="module")
def guest(base, tmp_path_factory):
    absent = vm.missing(BUILD / "vm")
    need(not absent, ", ".join(absent))
    with vm.Guest(tmp_path_factory.mktemp("vm"), base, BUILD / "vm") as guest:
        yield guest


def runner(guest, shell, prefix):
    def run(script, flags=""):
        store = "/var/tmp/root" if shell == "sh" and "User=" not in prefix else "/var/tmp/tester"
        command = (
            f"{prefix} {OUTSEAL} run --store {store} --json {flags} sh -c {shlex.quote(script)}"
        )
        result = getattr(guest, shell)(f"{command}; code=$?; {LEFT} >&2; exit $code")
        assert result.stderr in ("", f"outseal: made a new store at {store}\n")
        return json.loads(result.stdout)

    return run


@pytest.mark.parametrize("way", TRIED)
def test_the_kernel_enforces_the_limits(guest, way):
    run = runner(guest, *WAYS[way])
    hog = run("head -c 256M /dev/zero | tail; sleep 20", "--memory 48M")
    assert {hog["limits"][name]["enforced"] for name in ("memory", "millicpus", "pids")} == {
        "cgroup-v2"
    }
    assert (hog["status"], hog["exit_code"]) == ("memory_limit", 137)
    assert 40 << 20 < hog["usage"]["peak_memory"] < 50 << 20

    forks = run("for n in $(seq 50); do sleep 30 & echo $n; done", "--pids 10")
    assert forks["stdout"].split()[-1] == "9" and "fork" in forks["stderr"]

    spin = run("while :; do :; done", "--cpus 0.2 --timeout 3")
    assert (
        spin["status"] == "timeout" and 0 < spin["usage"]["cpu_ms"] < 0.3 * spin["usage"]["wall_ms"]
    )

    filler = run("head -c 512M /dev/zero >big; sleep 20", "--outbox-size 16M")
    assert filler["status"] == "outbox_limit"


def test_a_login_needs_only_the_variables_that_an_mcp_client_passes_on(guest):
    passed_on = 'HOME="$HOME" LOGNAME="$LOGNAME" PATH="$PATH" SHELL="$SHELL" USER="$USER"'
    run = runner(guest, "login", f"env -i {passed_on}")("true")
    assert run["limits"]["memory"]["enforced"] == "cgroup-v2"


@pytest.mark.parametrize("way", TRIED)
def test_the_network_helper_and_a_mount_work_beside_them(guest, way):
    flags = "--allow-host files.test --mount /usr/share/doc"
    run = runner(guest, *WAYS[way])("curl -s other.test", flags)
    assert run["limits"]["memory"]["enforced"] == "cgroup-v2"
    assert run["network"]["missing"] == ["--allow-host other.test:80"]


def test_the_cgroup_counts_cpu_that_the_init_cannot_report(guest):
    unwaited = '$SIG{CHLD} = "IGNORE"; if (!fork) { 1 while (times)[0] < 2; exit } wait'
    run = runner(guest, *WAYS["root's scope"])(f"perl -e {shlex.quote(unwaited)}")
    assert run["usage"]["cpu_ms"] >= 1900


def test_a_shared_service_cgroup_falls_back_to_sampling(guest):
    hog = runner(guest, "sh", "")("head -c 256M /dev/zero | tail; sleep 20", "--memory 48M")
    assert (hog["status"], hog["limits"]["memory"]["enforced"]) == ("memory_limit", "sampled")


def test_a_killed_broker_leaves_no_cgroup(guest):
    result = guest.login(f"""
        export OUTSEAL_STORE=~/killed
        {OUTSEAL} run -c c sh -c 'echo started; sleep 60' >out 2>&1 &
        until [ -s out ]; do sleep 0.1; done
        {LEFT} | grep -c outseal-run_
        kill -9 $!; wait
        {OUTSEAL} log | grep -o interrupted
        for n in $(seq 100); do [ -z "$({LEFT})" ] && break; sleep 0.2; done; {LEFT}
    """)
    assert result.stdout == "1\ninterrupted\n"


def test_a_session_outlives_the_login_that_started_it(guest):
    outseal = f"{OUTSEAL} --store ~/session"
    started = guest.login(f"""set -e
        {outseal} session start c -q --memory 48M
        {outseal} exec c -q -- sh -c 'sleep 600 & echo $! >/tmp/pid'
        basename "$(cut -d: -f3 /proc/self/cgroup)"
    """)
    assert started.returncode == 0, started.stderr
    # A host that has KillUserProcesses does this when the user logs out.
    assert guest.sh(f"systemctl stop {started.stdout.strip()} || [ $? = 5 ]").returncode == 0
    later = guest.login(f"""
        {outseal} exec c --json -- sh -c 'cat /proc/$(cat /tmp/pid)/comm'
        {outseal} exec c --json -- sh -c 'head -c 256M /dev/zero | tail; sleep 20'
        for n in $(seq 100); do [ -z "$({LEFT})" ] && break; sleep 0.2; done; {LEFT} >&2
    """)
    assert later.stderr == ""
    alive, hog = map(json.loads, later.stdout.splitlines())
    assert (alive["stdout"], alive["pause"]) == ("sleep\n", "freezer")
    assert (hog["status"], hog["limits"]["memory"]["enforced"]) == ("memory_limit", "cgroup-v2")


@pytest.mark.parametrize("way", ["user's login", "root's scope"])
def test_a_killed_holder_leaves_no_process_and_no_cgroup(guest, way):
    shell, prefix = WAYS[way]
    result = getattr(guest, shell)(f"""
        export OUTSEAL_STORE=~/killed-holder
        {prefix} {OUTSEAL} session start c -q
        {OUTSEAL} exec c -q -- sh -c 'sleep 600 &'
        {LEFT} | grep -c outseal-run_
        kill -9 $(grep -rhoP '"pid":\\K\\d+' $OUTSEAL_STORE/sessions)
        while grep -qsx sleep /proc/[0-9]*/comm; do :; done
        {OUTSEAL} log | grep -o interrupted
        for n in $(seq 100); do [ -z "$({LEFT})" ] && break; sleep 0.2; done; {LEFT}
    """)
    assert result.stdout == "1\ninterrupted\n", result.stderr


@pytest.mark.parametrize("way", ["user's login"] + (["delegated service"] if LONG else []))
def test_a_server_limits_runs_side_by_side(guest, base, way):
    shell, prefix = WAYS[way]
    hog = {"argv": ["sh", "-c", "head -c 256M /dev/zero | tail; sleep 20"]}
    (base / "hog.json").write_text(json.dumps(hog))
    post = "curl -s --unix-socket api.sock -d @/mnt/share/hog.json localhost/v1/runs"
    result = getattr(guest, shell)(f"""
        rm -rf /var/tmp/served; mkdir -m 777 /var/tmp/served; cd /var/tmp/served
        {prefix} {OUTSEAL} serve --store $PWD/store --listen unix:$PWD/api.sock --memory 48M 2>log &
        for n in $(seq 600); do grep -q listening log && break; sleep 0.1; done
        {post} >1 & first=$!; {post} >2; wait $first; {post} >3
        kill $({PEER}); wait
        cat 1 2 3; {LEFT} >&2
    """)
    runs = [json.loads(line) for line in result.stdout.splitlines()]
    outcomes = [(run["status"], run["limits"]["memory"]["enforced"]) for run in runs]
    assert outcomes == [("memory_limit", "cgroup-v2")] * 3 and result.stderr == ""


def test_docker_with_systemds_cgroups(guest, base):
    need_tools("dockerd", "runc", "curl")
    (base / "tool.tar").write_bytes(images.Image(images.busybox()).saved("tool:1"))
    api = "curl -sf --unix-socket /run/docker.sock"
    started = guest.sh(
        f"""systemd-run -q -p Delegate=yes -p Restart=on-failure \\
            dockerd --data-root /var/tmp/docker \\
            --iptables=false --bridge=none --ip-forward=false --ip-masq=false
        until {api} http://docker/_ping; do sleep 1; done
        {api} -X POST -T /mnt/share/tool.tar http://docker/images/load >&2
        {api} http://docker/info""",
        timeout=300,
    )
    assert '"CgroupDriver":"systemd"' in started.stdout
    run, on = runner(guest, "sh", ""), "--engine docker --image tool:1"
    hog = run("dd if=/dev/zero of=/dev/null bs=256M count=1; true", f"{on} --memory 48M")
    assert (hog["status"], hog["limits"]["memory"]["enforced"]) == ("memory_limit", "cgroup-v2")
    forks = run("for n in $(seq 50); do sleep 30 & echo $n; done", f"{on} --pids 10")
    assert forks["stdout"].split()[-1] == "9" and "fork" in forks["stderr"]
    drill = guest.sh(f"{OUTSEAL} drill --store /var/tmp/root {on} --mount /mnt/share/tool.tar")
    assert drill.returncode == 0, drill.stdout + drill.stderr


def test_the_debs_units(guest, base):
    """This test comes last, because it leaves a writable layer over the guest's /usr."""
    deb = make_deb(base / "package").rename(base / "outseal.deb")
    installed = guest.sh(f"""set -e
        mkdir -p /var/tmp/usr/{{upper,work}} /var/lib/dpkg
        mount -t overlay -o lowerdir=/usr,upperdir=/var/tmp/usr/upper,workdir=/var/tmp/usr/work \\
            usr /usr
        mount -t tmpfs none /usr/local
        rm -f /usr/sbin/policy-rc.d  # a container image's, which holds packages back from services
        dpkg --force-depends -i /mnt/share/{deb.name} >&2
        systemctl is-enabled outseal || systemctl is-active outseal || id -un outseal
    """)
    assert installed.stdout == "disabled\ninactive\noutseal\n", installed.stderr

    served = guest.sh(
        f"""set -e; trap 'journalctl -n 30 >&2' ERR
        up() {{ curl -sf --retry 60 --retry-delay 1 --retry-all-errors -o up "$@"; }}
        echo 'OUTSEAL_SERVE_FLAGS="--listen 127.0.0.1:8080 --mount /usr/share/outseal \\
            --allow-host files.test"' >>/etc/default/outseal
        {SUDO}
        {{ {example("docs/how-to/install.md", "systemctl")} }} >first
        grep -c ' UTC ' first; systemctl is-enabled outseal
        export OUTSEAL_URL=http://127.0.0.1:8080
        {MAIN_JOB}
        systemctl kill -s KILL --kill-whom=main outseal; up 127.0.0.1:8080/healthz
        outseal run --json --memory 48M sh -c 'head -c 256M /dev/zero | tail; sleep 20' || true
        systemctl start outseal-image-refresh
        systemctl show -P User -P Result outseal-image-refresh | sort | xargs
        systemctl show -P NRestarts outseal

        outseal run -q -c late sh -c 'echo begun; sleep 3; echo drained' >late &
        until [ -s late ]; do sleep 0.1; done
        systemctl restart outseal; wait $!; tail -1 late

        older=$(systemctl show -P MainPID outseal)
        dpkg --force-depends -i /mnt/share/{deb.name} >&2; up 127.0.0.1:8080/healthz
        [ ! -e /proc/$older ]; outseal cat job:sum

        dpkg --purge outseal >&2
        systemctl is-active outseal || find /etc -name 'outseal*'; ls /var/lib/outseal/store.db
        """,
        timeout=300,
    )
    assert served.returncode == 0, served.stdout + served.stderr
    dates, enabled, total, hog, *rest = served.stdout.splitlines()
    assert (dates, enabled) == ("1", "enabled")
    hog = json.loads(hog)
    assert total + "\n" == MAIN_JOB_SAYS
    assert (hog["status"], hog["limits"]["memory"]["enforced"]) == ("memory_limit", "cgroup-v2")
    assert rest == [
        "outseal success",
        "1",
        "drained",
        "42",
        "inactive",
        "/var/lib/outseal/store.db",
    ]
