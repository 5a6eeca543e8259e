"""Builds container images as tars and OCI layouts, using only this host's files."""

import gzip
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness import SYSTEM_PATH, need, need_root, need_tools, sha256

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
OCI = "application/vnd.oci.image"
MTIME = 1_700_000_000


def member(name, kind=tarfile.REGTYPE, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mtime = kind, len(data), MTIME
    info.mode = 0o755 if kind == tarfile.DIRTYPE else 0o644
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def file(name, data="", **fields):
    return member(name, data=data.encode() if isinstance(data, str) else data, **fields)


def folder(name, **fields):
    return member(name, tarfile.DIRTYPE, **fields)


def link(name, target):
    return member(name, tarfile.SYMTYPE, linkname=target)


def hard_link(name, target):
    return member(name, tarfile.LNKTYPE, linkname=target, mode=0o755)


def tar_of(*members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for info, data in members:
            tar.addfile(info, io.BytesIO(data))
    return out.getvalue()


def zstd(data):
    need_tools("zstd")
    return subprocess.run(["zstd", "-q"], input=data, capture_output=True, check=True).stdout


def with_libraries(*programs):
    """Returns tar members for the programs and for every library that they load."""
    said = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    paths = {*programs, *re.findall(r"(/\S+) \(0x", said)}
    return [file(path[1:], Path(path).read_bytes(), mode=0o755) for path in sorted(paths)]


def busybox():
    """Returns tar members for BusyBox. As in the official image, each command is a hard link."""
    need_tools("busybox")
    program = shutil.which("busybox", path=SYSTEM_PATH)
    names = set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox"}
    return [
        *with_libraries(program),
        *(hard_link(f"bin/{name}", program[1:]) for name in sorted(names)),
    ]


def python():
    program = Path("/usr/bin/python3").resolve()
    home = Path("/usr/lib") / program.name
    unwanted = re.compile(r"/(test|config-[^/]*|lib2to3|pydoc_data|distutils|ensurepip)/")
    paths = [p for p in sorted(home.rglob("*")) if p.is_file() and not unwanted.search(str(p))]
    modules = [str(path) for path in paths if path.suffix == ".so"]
    return [
        *with_libraries(str(program), *modules),
        link("usr/bin/python3", program.name),
        *(
            file(str(path)[1:], path.read_bytes(), mtime=int(path.stat().st_mtime))
            for path in paths
            if path.suffix != ".so"
        ),
    ]


def python_with_venv():
    """Returns tar members for Python, a virtual environment with pip, and a package of root's."""
    wheels = list(Path("/usr/share/python-wheels").glob("pip-*.whl"))
    need(wheels, "python3-venv")
    site = f"lib/{Path('/usr/bin/python3').resolve().name}/site-packages"
    script = "#!/opt/venv/bin/python\nfrom pip._internal.cli.main import main\nexit(main())"
    return [
        *busybox(),
        *python(),
        file("opt/venv/pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\n"),
        link("opt/venv/bin/python", "/usr/bin/python3"),
        file("opt/venv/bin/pip", script, mode=0o755),
        file("opt/venv/pip.whl", wheels[0].read_bytes()),
        file(f"opt/venv/{site}/pip.pth", "/opt/venv/pip.whl"),
        file(f"opt/venv/{site}/in_venv.py"),
        file(f"root/.local/{site}/of_root.py"),
    ]


class Image:
    """An image in memory. `blobs` maps digests to its parts, and `top` describes its manifest."""

    def __init__(self, *layers, pack=gzip.compress, created=None, config=None, **fields):
        self.blobs = {}
        self.tars = [tar_of(*layer) if isinstance(layer, list) else layer for layer in layers]
        packs = pack if isinstance(pack, list) else [pack] * len(layers)
        endings = {gzip.compress: "+gzip", zstd: "+zstd"}
        self.layers = [
            self.add(how(tar), f"{OCI}.layer.v1.tar{endings.get(how, '')}")
            for how, tar in zip(packs, self.tars, strict=True)
        ]
        self.config = self.add(
            {
                "architecture": ARCHITECTURE,
                "os": "linux",
                **({"created": created} if created else {}),
                "config": config or {},
                "rootfs": {"type": "layers", "diff_ids": [sha256(tar) for tar in self.tars]},
                **fields,
            },
            f"{OCI}.config.v1+json",
        )
        self.top = self.add_manifest(
            f"{OCI}.manifest.v1+json", config=self.config, layers=self.layers
        )
        self.id = self.config["digest"]

    @property
    def digest(self):
        return self.top["digest"]

    def add(self, content, kind):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.blobs[sha256(data)] = data
        return {"mediaType": kind, "digest": sha256(data), "size": len(data)}

    def add_manifest(self, kind, **fields):
        return self.add({"schemaVersion": 2, "mediaType": kind, **fields}, kind)

    def among(self, **others):
        """Puts this image last in an index, after the images for other architectures."""
        listed = []
        for architecture, image in (others | {ARCHITECTURE: self}).items():
            self.blobs |= image.blobs
            listed.append(image.top | {"platform": {"os": "linux", "architecture": architecture}})
        self.top = self.add_manifest(f"{OCI}.index.v1+json", manifests=listed)
        return self

    def layout_files(self, tag="1"):
        named = self.top | {"annotations": {"org.opencontainers.image.ref.name": tag}}
        return {
            "oci-layout": b'{"imageLayoutVersion": "1.0.0"}',
            "index.json": json.dumps({"schemaVersion": 2, "manifests": [named]}).encode(),
            **{f"blobs/{digest.replace(':', '/')}": data for digest, data in self.blobs.items()},
        }

    def write_layout(self, path, tag="1"):
        (path / "blobs/sha256").mkdir(parents=True)
        for name, data in self.layout_files(tag).items():
            (path / name).write_bytes(data)
        return path

    def saved_members(self, name="tool:1"):
        """Returns the files of `docker save` without manifest.json, and this image's item in it."""
        config = f"{self.id[7:]}.json"
        paths = [f"{hashlib.sha256(b'id' + tar).hexdigest()}/layer.tar" for tar in self.tars]
        members = [file(config, self.blobs[self.id]), *map(file, paths, self.tars)]
        return members, {"Config": config, "RepoTags": [name], "Layers": paths}

    def saved(self, name="tool:1"):
        members, item = self.saved_members(name)
        return tar_of(*members, file("manifest.json", json.dumps([item])))


def load(box, image, name="tool:1"):
    """Imports an image into the box's store."""
    data = image.saved(name) if isinstance(image, Image) else image
    return json.loads(box.call("image", "import", name, "-", "--json", feed=data).stdout)


def stored_files(box, tree, under=""):
    """Describes each path of a stored tree, which it decodes without the product's code."""
    node, found = io.BytesIO(box.out("cat", tree)), {}
    assert node.readline() == b"outseal-tree-1\n"

    def text():
        return b"".join(iter(lambda: node.read(1), b"\0")).decode(errors="surrogateescape")

    while kind := node.read(1):
        path = under + text()
        if kind == b"l":
            found[path] = ("link", text())
            continue
        mode, digest = int.from_bytes(node.read(2), "big"), "sha256:" + node.read(32).hex()
        if kind == b"d":
            found |= {path: ("folder", mode)} | stored_files(box, digest, path + "/")
        else:
            found[path] = ("file", mode, digest, int.from_bytes(node.read(20)[8:16], "big"))
    return found


def footprint(box):
    """Returns everything that a refused image could have left in the store."""
    box.call("key", "show")  # This makes the store if there is none.
    rows = [box.sql(f"SELECT count(*) FROM {name}") for name in ("chunks", "objects", "images")]
    return rows, sorted(p for p in box.store.glob("cache/**/*") if p.is_file() and p.stat().st_size)


def run_recipe(*argv, cwd=None):
    """Runs one of the image recipes in packaging/, with this host's own apt sources."""
    need_root()
    need_tools("mmdebstrap")
    release = dict(line.split("=", 1) for line in Path("/etc/os-release").read_text().splitlines())
    need(release["ID"] == "debian", "Debian's apt sources")
    sources = [Path("/etc/apt/sources.list.d/debian.sources"), Path("/etc/apt/sources.list")]
    settings = {
        "SUITE": release["VERSION_CODENAME"],
        "MIRROR": str(next(filter(Path.exists, sources))),
    }
    built = subprocess.run(
        argv, cwd=cwd, env=os.environ | settings, capture_output=True, text=True, check=False
    )
    assert built.returncode == 0, built.stderr[-3000:]
