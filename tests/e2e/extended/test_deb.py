"""Tests the .deb in a new tree that has only its dependencies and the essential packages.

The tree also has AppArmor and mount. It is of this host's release, unless OUTSEAL_SUITE and
OUTSEAL_MIRROR name another. test_cgroup_v2.py starts the units, because that needs systemd.
"""

import os
import shutil
from pathlib import Path

import pytest

from harness import SYSTEM_PATH, need, need_root, need_tools
from installing import MAIN_JOB, MAIN_JOB_SAYS, SUDO, deb_commands, make_deb, succeed

pytestmark = pytest.mark.unsanitized

# A chroot would not do, because it allows no user namespace. The mounts end with the command.
ENTER = """
ip link set lo up
mount --bind "$0" "$0"; cd "$0"; mount -t proc proc proc
pivot_root . mnt; umount -l /mnt
exec "$@"
"""
# This is a hook of mmdebstrap. The tree has no apt, so the host's apt is set to work on the tree.
# The host's own folders are read-only meanwhile, in case a setting is ever lost.
PREPARE_APT = """
for folder in /etc /usr /var/lib/dpkg; do mount --rbind -o ro $folder $folder; done
export APT_CONFIG=$PWD/apt.conf
cat "$MMDEBSTRAP_APT_CONFIG" - >"$APT_CONFIG" <<END
DPkg::Chroot-Directory "$1";
APT::Get::Assume-Yes "true";
END
cp -r --parents build/*.deb "$1/tmp"; cd "$1/tmp"
"""
PROFILE = "/etc/apparmor.d/outseal"
PARSE = "apparmor_parser --skip-kernel-load --skip-cache"


@pytest.fixture(scope="module")
def deb(base):
    return make_deb(base / "package")


@pytest.fixture(scope="module")
def tree(base, deb):
    need_root()
    need_tools("mmdebstrap", "ip")
    release = dict(line.split("=", 1) for line in Path("/etc/os-release").read_text().splitlines())
    need(release["ID"] in ("debian", "ubuntu"), "Debian's or Ubuntu's apt sources")
    sources = [f"/etc/apt/sources.list.d/{release['ID']}.sources", "/etc/apt/sources.list"]
    _, install = deb_commands()
    (base / "install.sh").write_text(SUDO + PREPARE_APT + install)
    succeed(
        *["unshare", "--mount", "mmdebstrap", "--variant=essential", "--include=apparmor,mount"],
        f'--customize-hook=cd {base}/package && unshare --mount sh -e ../install.sh "$1"',
        "--dpkgopt=force-unsafe-io",
        os.environ.get("OUTSEAL_SUITE", release["VERSION_CODENAME"]),
        base / "tree",
        os.environ.get("OUTSEAL_MIRROR") or next(filter(os.path.exists, sources)),
    )
    shutil.copy(deb, base / "tree/outseal.deb")
    return base / "tree"


def inside(tree, script, uid=0):
    enter = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "sh", "-ec", ENTER]
    become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    script = f'export HOME=$(mktemp -d); cd "$HOME"\n{script}'
    return succeed(*enter, tree, *become, "sh", "-ec", script, env={"PATH": SYSTEM_PATH})


def test_lintian_has_no_warning(deb):
    need_tools("lintian")
    assert succeed("lintian", "--fail-on=error,warning", deb) == ""


@pytest.mark.parametrize("uid", [0, 64123])
def test_it_runs_the_main_job(tree, uid):
    assert inside(tree, MAIN_JOB, uid) == MAIN_JOB_SAYS


def test_its_dependencies_cover_what_is_loaded_late(tree):
    """A server, its client and a download each load a library on demand."""
    script = f"""
        export OUTSEAL_TOKEN=$(outseal token create all)
        outseal serve --listen 127.0.0.1:8080 2>log &
        timeout 20 sh -c 'until grep -qs listening log; do sleep 0.05; done'
        outseal run -q -i up=http://127.0.0.1:8080/healthz -- test -s /inbox/up
        export OUTSEAL_URL=http://127.0.0.1:8080
        {MAIN_JOB}
        kill $!; wait $!
    """
    assert inside(tree, script, 64123) == MAIN_JOB_SAYS


def test_apparmor_gets_the_profile_only_once_it_can_read_it(tree):
    if (tree / "etc/apparmor.d/abi/4.0").exists():
        assert inside(tree, f"{PARSE} {PROFILE}; {PARSE} --names {PROFILE}") == "outseal\n"
        return
    names = inside(tree, f"{PARSE} --names /etc/apparmor.d").split()
    assert names and "outseal" not in names

    script = f"""
        mkdir -p newer/DEBIAN newer/etc/apparmor.d/abi; touch newer/etc/apparmor.d/abi/4.0
        printf '%s\\n' 'Package: newer' 'Version: 4' 'Architecture: all' >newer/DEBIAN/control
        echo /etc/apparmor.d/abi/4.0 >newer/DEBIAN/conffiles
        dpkg-deb -b newer >&2; dpkg -i newer.deb >&2
        grep -c userns, {PROFILE}
    """
    assert inside(tree, script) == "1\n"


def test_it_enables_nothing_and_a_purge_keeps_the_store(tree):
    assert list((tree / "etc/systemd").rglob("outseal*")) == []
    script = f"""
        export OUTSEAL_STORE=/var/lib/outseal
        outseal run -q -c kept -- sh -c 'echo still here >file'
        dpkg --purge outseal >&2
        find /etc /usr -name '*outseal*'
        echo "# the administrator's" >{PROFILE}
        dpkg -i /outseal.deb >&2; dpkg -r outseal >&2; dpkg -i /outseal.deb >&2
        cat {PROFILE}; rm {PROFILE}
        outseal cat kept:file
    """
    assert inside(tree, script) == "# the administrator's\nstill here\n"
