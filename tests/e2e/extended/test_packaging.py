"""Tests the recipe of the Python image, with this host's apt sources, and the refresh timer."""

import shlex
import subprocess

import pytest

from harness import MIB, REPO, example, make_wheel, need_tools
from images import Image, file, run_recipe

HERE = REPO / "packaging/images"


def test_the_python_recipe_builds_a_small_image_that_works(solo):
    (solo.home / "packaging").symlink_to(REPO / "packaging")
    surroundings = f"export PATH={solo.program.parent}:$PATH OUTSEAL_STORE={solo.store}\n"
    commands = example("docs/how-to/use-an-image.md", "build-python")
    run_recipe("sh", "-ec", surroundings + commands, cwd=solo.home)
    [image] = solo.json("image", "ls")
    size = image["size"]
    print(f"{size / MIB:.0f} MiB")
    assert size < 100 * MIB

    solo.run_flags = ["--image=python:minimal"]
    wheel = make_wheel(solo.home)
    solo.sh(
        f"pip install /inbox/{wheel.name}; ! which apt dpkg-query perl",
        "-i",
        f"{wheel.name}={wheel}",
    )
    source = (
        "import sqlite3, ssl, yaml; print(len(ssl.create_default_context().get_ca_certs()) > 50)"
    )
    assert solo.sh(f"greet; python -c '{source}'")["stdout"] == "hello from the wheel\nTrue\n"
    assert solo.json("drill")["drill"]["held"]
    solo.call("verify", "c", "--require=hermetic")


@pytest.mark.long
def test_numpy_finds_its_linear_algebra_libraries_in_the_recipes_image(solo):
    run_recipe(HERE / "build-python", "numpy.tar", "python3-numpy", cwd=solo.home)
    solo.call("image", "import", "numpy:1", "numpy.tar")
    source = "import numpy; print(round(numpy.linalg.det(numpy.eye(3) * 2)))"
    assert solo.py(source, "--image=numpy:1")["stdout"] == "8\n"


def test_the_timers_units_are_sound_and_its_command_refreshes(solo, network):
    need_tools("systemd-analyze")
    units = sorted(HERE.glob("outseal-image-refresh.*"))
    checked = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, check=True)
    assert (len(units), checked.stdout + checked.stderr) == (2, b"")

    def publish(text):
        image = Image([file("v", text)])
        site.routes = {f"/v2/tool/blobs/{digest}": data for digest, data in image.blobs.items()}
        site.routes["/v2/tool/manifests/latest"] = image.blobs[image.digest]
        return image.id

    site = network.local_site({})
    publish("1")
    solo.call("image", "pull", f"{site.host}/tool")
    newer = publish("2")
    service = dict(line.split("=", 1) for line in units[0].read_text().splitlines() if "=" in line)
    solo.host(f"mkdir -p .local/bin; ln -s {solo.program} .local/bin")
    path = shlex.quote(service["Environment"].replace("%h", str(solo.home)))
    solo.host(f"env {path} {service['ExecStart']}")
    assert solo.json("image", "ls")[0]["id"] == newer
