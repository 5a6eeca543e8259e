"""Fetches small published projects, and lays out their dependencies as a registry would.

Each project is fetched once, on the host, by its language's own tool with that tool's own
configuration. The result is kept under build/, in a folder with two parts. `source` has the
project's files, and `site` has the files that a test server gives to the tool in a container.
"""

import base64
import hashlib
import inspect
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from harness import REPO, sha256

HOST = "files.test"
URL = f"http://{HOST}"


def succeed(*argv, cwd, **variables):
    done = subprocess.run(
        argv, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, (argv, done.stdout[-2000:], done.stderr[-2000:])
    return done.stdout


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def unpack(archive, work, source):
    """Makes the one folder in a tar the project's source."""
    with tarfile.open(archive) as tar:
        tar.extractall(work / "unpacked")
    (top,) = (work / "unpacked").iterdir()
    top.rename(source)


def fetch_python(work, source, site):
    download = [sys.executable, "-m", "pip", "download", "-q"]
    name = "itsdangerous"
    succeed(*download, "--no-deps", f"--no-binary={name}", f"{name}==2.2.0", cwd=work)
    unpack(next(work.glob("*.tar.gz")), work, source)
    succeed(*download, "flit_core==3.12.0", "freezegun==1.5.1", "-d", "wheels", cwd=work)
    for wheel in (work / "wheels").iterdir():
        project = site / wheel.name.split("-")[0].replace("_", "-").lower()
        write(project / wheel.name, wheel.read_bytes())
        write(project / "index.html", f'<a href="{wheel.name}">{wheel.name}</a>')


def fetch_node(work, source, site):
    unpack(work / succeed("npm", "pack", "-s", "concat-map@0.0.1", cwd=work).strip(), work, source)
    shutil.copy(source / "package.json", work)
    succeed("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=work)
    for manifest in work.glob("node_modules/*/package.json"):
        package = json.loads(manifest.read_text())
        name, version = package["name"], package["version"]
        tarball = work / succeed("npm", "pack", "-s", f"{name}@{version}", cwd=work).strip()
        write(site / "-" / tarball.name, tarball.read_bytes())
        digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
        package["dist"] = {"tarball": f"{URL}/-/{tarball.name}", "integrity": f"sha512-{digest}"}
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: package}}
        write(site / name, json.dumps(listing))


# The published pom has a parent that brings in dozens of plugins for making releases.
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>commons-cli</groupId><artifactId>commons-cli</artifactId><version>1.4</version>
  <properties>
    <maven.compiler.source>8</maven.compiler.source>
    <maven.compiler.target>8</maven.compiler.target>
    <project.build.sourceEncoding>ISO-8859-1</project.build.sourceEncoding>
  </properties>
  <dependencies><dependency>
    <groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version>
    <scope>test</scope>
  </dependency></dependencies>
</project>
"""


def fetch_java(work, source, site):
    for classifier, folder in {"sources": "main", "test-sources": "test"}.items():
        artifact = f"-Dartifact=commons-cli:commons-cli:1.4:jar:{classifier}"
        succeed("mvn", "-B", "dependency:copy", artifact, "-DoutputDirectory=.", cwd=work)
        with zipfile.ZipFile(work / f"commons-cli-1.4-{classifier}.jar") as jar:
            jar.extractall(source / "src" / folder / "java")
    write(source / "pom.xml", POM)
    shutil.copytree(source, work / "built")
    succeed("mvn", "-B", f"-Dmaven.repo.local={site}", "package", cwd=work / "built")


def fetch_go(work, source, site):
    cache = {"GOMODCACHE": str(work / "modules"), "GOFLAGS": "-modcacherw"}
    module = "github.com/hashicorp/go-multierror@v1.1.1"
    fetched = json.loads(succeed("go", "mod", "download", "-json", module, cwd=work, **cache))
    shutil.copytree(fetched["Dir"], source, copy_function=shutil.copyfile)
    succeed("go", "mod", "download", cwd=source, **cache)
    (work / "modules/cache/download").rename(site)


def publish_crate(package, crate, site):
    name, version = package["name"], package["version"]
    dependencies = [
        dependency | {"default_features": dependency["uses_default_features"], "registry": None}
        for dependency in package["dependencies"]
    ]
    line = {"name": name, "vers": version, "deps": dependencies, "features": package["features"]}
    write(site / name[:2] / name[2:4] / name, json.dumps(line | {"cksum": sha256(crate)[7:]}))
    write(site / f"crates/{name}/{version}/download", crate)


def fetch_rust(work, source, site):
    # An empty workspace keeps Cargo from looking for one in the folders above.
    manifest = '[workspace]\n[package]\nname = "wants"\nversion = "0.0.0"\n[dependencies]\n'
    name = "unicode-normalization"
    write(work / "Cargo.toml", manifest + f'{name} = "=0.1.22"\ntinyvec = "=1.8.0"\n')
    write(work / "src/lib.rs", "")
    packages = json.loads(succeed("cargo", "metadata", "--format-version=1", cwd=work))["packages"]
    for package in filter(lambda package: package["source"], packages):
        folder = Path(package["manifest_path"]).parent
        crate = folder.parents[2] / f"cache/{folder.parent.name}/{folder.name}.crate"
        if package["name"] == name:
            unpack(crate, work, source)
        else:
            publish_crate(package, crate.read_bytes(), site)
    write(site / "config.json", json.dumps({"dl": f"{URL}/crates"}))


def fetched(language):
    """Returns the folder of a project, which is fetched again whenever its recipe changes."""
    fetch = globals()[f"fetch_{language}"]
    version = sha256(inspect.getsource(fetch).encode())[7:15]
    folder = REPO / f"build/projects/{language}-{version}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        (partial / "work").mkdir(parents=True)
        fetch(partial / "work", partial / "source", partial / "site")
        shutil.rmtree(partial / "work")
        partial.rename(folder)
    return folder


def routes(folder):
    """Returns the routes with which a test server offers a project's `site`."""

    def answer(request):
        path = folder / "site" / request.path.lstrip("/")
        if path.is_dir():
            request.answer(200, (path / "index.html").read_bytes(), Content_Type="text/html")
        else:
            request.answer(*((200, path.read_bytes()) if path.is_file() else (404,)))

    return {"*": answer}
