"""Tests how far a daemon can make the places that an image's variables name writable."""

import pytest

import images
from harness import make_wheel
from images import Image, busybox, file, folder, link

ENV = [
    "PATH=/bin",
    "GOPATH=/go",
    "HOME=/home/jovyan",
    "NEW=/cache/models",
    "FULL=/opt/full",
    "LINKED=/link/new:/link",
    "DATA=/data",
    "NESTED=/volume/inner",
]


@pytest.mark.parametrize("runtime", ["runc", "runsc"])
def test_a_folder_without_files_is_kept(solo, docker, runtime):
    members = [folder("go/bin"), folder("real"), file("opt/full/a/f", "f\n"), link("link", "real")]
    config = {"Env": ENV, "Volumes": {"/data": {}, "/volume/": {}}}
    docker.load(Image([*busybox(), *members], config=config), "named:1")
    solo.use(docker, f"--runtime={runtime}", image="named:1")
    places = "$GOPATH/1 $HOME/2 /home/jovyan/3 $NEW/4 $DATA/5"
    solo.sh(f"for f in {places}; do basename $f >$f; done; ! touch $FULL/x")
    assert solo.sh(f"cat {places} ~/3 $FULL/a/f")["stdout"].split() == [*"12345", "3", "f"]
    assert solo.json("drill")["drill"]["held"]
    hog = "exec 3>/go/big; rm /go/big; head -c 9000000 /dev/zero >&3; sleep 20"
    assert solo.sh(hog, "--outbox-size=1M", code=137)["status"] == "outbox_limit"
    assert docker.leftovers() == []


def test_pip_installs_beside_a_read_only_virtual_environment(solo, docker):
    config = {"Env": ["PATH=/opt/venv/bin:/usr/bin:/bin"]}
    docker.load(Image(images.python_with_venv(), pack=bytes, config=config), "venv:1")
    solo.use(docker, image="venv:1")
    wheel = make_wheel(solo.home)
    solo.sh("pip install /inbox/*.whl", f"-i{wheel.name}={wheel}")
    run = solo.sh("python -c 'import greet, in_venv, of_root'; greet")
    assert run["stdout"] == "hello from the wheel\n"
