"""Tests that large programs of the host, which need files of /etc and /var, work in a container."""

import re
from pathlib import Path

import pytest

from changed_host import changed_host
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
