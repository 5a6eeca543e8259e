"""Unpacks the stores and bundles of earlier formats that are kept in tests/fixtures."""

import subprocess

from harness import REPO

FIXTURES = REPO / "tests/fixtures"


def unpack(box, name):
    subprocess.run(["tar", "-xf", FIXTURES / name, "--no-same-owner"], cwd=box.home, check=True)
