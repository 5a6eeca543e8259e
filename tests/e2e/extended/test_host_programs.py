"""Tests that large programs of the host, which need files of /etc and /var, work in a container."""

import re
import shutil
from pathlib import Path

import pytest

from changed_host import administer, changed_host
from harness import need, need_tools

# Each program has a script, and a pattern for what the script prints.
PROGRAMS = {
    "mvn": ("mvn -v", "Apache Maven"),
    "soffice": ("echo x >a.txt; soffice --headless --convert-to pdf a.txt; head -c4 a.pdf", "%PDF"),
    "chromium": (
        "echo x >a.html; chromium --headless --screenshot=a.png a.html; head -c4 a.png | tail -c3",
        "PNG",
    ),
    "keytool": ("keytool -list -cacerts -storepass changeit", "trustedCertEntry"),
    "php": ("php -m", "Phar"),
    "man": ("man -w man", "man.1"),
    "dpkg-query": ("dpkg-query -W dpkg", r"dpkg\t\d"),
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_an_installed_program_works(box, program):
    need_tools(program)
    script, prints = PROGRAMS[program]
    assert re.search(prints, box.sh(script, "--timeout=4m")["stdout"])


def test_maven_works_without_the_password_in_its_settings(box):
    settings = Path("/etc/maven/settings.xml")
    need(settings.exists(), "Debian's Maven")
    with changed_host(box):
        server = "<servers><server><id>a</id><password>canary</password></server>"
        settings.write_text(settings.read_text().replace("<servers>", server, 1))
        assert "canary" in box.host(f"cat {settings}")
        assert "Apache Maven" in box.sh("mvn -v; ! grep -r canary /etc/maven")["stdout"]


# Each program has the files that it cannot start without, a script, and what the script prints.
ESSENTIAL = {
    "openssl": (
        "/etc/ssl/openssl.cnf",
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout k | openssl x509 -text",
        "CA:TRUE",
    ),
    "java": (
        "/etc/java*/security/java.security /etc/java*/jvm*.cfg /etc/java*/logging.properties",
        """echo 'class A { public static void main(String[] a) throws Exception {
        System.out.print(javax.net.ssl.SSLContext.getDefault().getProvider()); } }' >A.java
        java A.java""",
        "SunJSSE",
    ),
    "Rscript": (
        "/etc/R/*",
        """echo 'void f(int *x) { *x = 42; }' >f.c; R CMD SHLIB f.c >&2
        Rscript -e 'dyn.load("f.so"); setRepositories(ind = 1); cat(.C("f", 0L)[[1]])'""",
        "42",
    ),
    "fc-match": ("/etc/fonts/fonts.conf", "fc-match -f '%{file}' serif", "/usr/share/fonts"),
    "getent": ("/etc/services /etc/protocols", "getent services 22 && getent protocols 6", "TCP"),
}


@pytest.mark.parametrize("program", ESSENTIAL)
def test_a_program_works_although_its_essential_files_were_edited(solo, program):
    need_tools(program)
    files, script, prints = ESSENTIAL[program]
    with changed_host(solo):
        administer(f"sed -i '1i DB_PWD=canary' {files}")
        assert prints in solo.sh(f"{script} && ! grep -rq DB_PWD /etc")["stdout"]


@pytest.mark.parametrize(
    ("program", "script", "prints"),
    [
        ("java", *ESSENTIAL["java"][1:]),
        ("go", "go list fmt; go tool compile -V", "fmt\ncompile version"),
    ],
    ids=["java", "go"],
)
def test_a_toolchain_that_was_unpacked_in_opt_works(solo, program, script, prints):
    need_tools(program)
    prefix = Path(shutil.which(program)).resolve().parents[1]
    with changed_host(solo):
        # Debian's toolchains have relative links to other parts of /usr, so links are followed.
        administer(f"""mount -t tmpfs -o mode=755 none /opt; cp -rL {prefix} /opt/kit || true
            echo canary >/opt/kit/notes; ln -sf /opt/kit/bin/{program} /usr/local/bin""")
        script = f"PATH=/usr/local/bin:$PATH; {script} && test ! -e /opt/kit/notes"
        assert prints in solo.sh(script)["stdout"]
