"""Tests `image import`: each file format, each rule of layers, and what is refused."""

import bz2
import gzip
import json
import lzma
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import CLIENTS, MIB, in_private_mounts, need, need_root, sha256, without_hanging
from images import (
    ARCHITECTURE,
    MTIME,
    OCI,
    Image,
    busybox,
    file,
    folder,
    footprint,
    hard_link,
    link,
    load,
    member,
    stored_files,
    tar_of,
    zstd,
)

NEW_LIBARCHIVE = CLIENTS / "libarchive/lib/libarchive.so.13"
LOWER = [file("etc/a", "lower"), file("etc/b", "kept"), file("noise", os.urandom(100_000))]
UPPER = [file("etc/.wh.a"), link("etc/c", "b")]


def names(box, *layers):
    """Returns the flattened tree, with each file's text."""
    found = stored_files(box, load(box, Image(*layers))["tree"])
    return {
        path: box.text("cat", facts[2]) if facts[0] == "file" else f"-> {facts[1]}"
        for path, facts in found.items()
        if facts[0] != "folder"
    }


def layout_tar(image):
    return tar_of(*(file(f"./{name}", data) for name, data in image.layout_files().items()))


def test_every_form_gives_the_same_tree(solo):
    image = Image(LOWER, UPPER, pack=[zstd, gzip.compress])
    flat = tar_of(folder("./"), file("./etc/b", "kept"), link("/etc/c", "b"), LOWER[2])
    forms = {"saved": image.saved(), "layout": layout_tar(image), "flat": flat}
    digests = {"saved": image.id, "layout": image.digest, "flat": sha256(flat)}
    image.write_layout(solo.home / "folder")
    tree = solo.json("image", "import", "tool", "folder")["tree"]
    assert set(stored_files(solo, tree)) == {"etc", "etc/b", "etc/c", "noise"}
    for form, data in forms.items():
        for pack in bytes, gzip.compress, zstd, lzma.compress, bz2.compress:
            (solo.home / "source").write_bytes(pack(data))
            for stored in solo.json("image", "import", "tool", "source"), load(solo, pack(data)):
                assert (stored["tree"], stored["digest"]) == (tree, digests[form])


def test_one_of_several_images_is_chosen_by_name(solo):
    images = {"a:1": Image([file("a")]), "example.org/b:2": Image([file("b")])}
    parts = [image.saved_members(name) for name, image in images.items()]
    listed = json.dumps([item for _, item in parts])
    both = tar_of(*parts[0][0], *parts[1][0], file("manifest.json", listed))
    assert [load(solo, both, name)["id"] for name in images] == [i.id for i in images.values()]
    (solo.home / "both").write_bytes(both)
    solo.refused("image", "import", "c", "both", code=2, says="a:1 example.org/b:2")


def test_a_layout_is_searched_by_machine_then_name_then_tag(solo):
    first, second, foreign = (Image([file(name)]) for name in "abc")
    files, listed = {}, []
    for image, name, machine in (foreign, "b", "s390x"), (first, "a", ""), (second, "b", ""):
        labels = {"org.opencontainers.image.ref.name": "1", "io.containerd.image.name": f"{name}:1"}
        listed.append(image.top | {"annotations": labels, "platform": {"architecture": machine}})
        files |= image.layout_files()
    files["index.json"] = json.dumps({"manifests": listed})
    (solo.home / "all").write_bytes(tar_of(*(file(name, data) for name, data in files.items())))
    assert solo.json("image", "import", "b:1", "all")["id"] == second.id
    solo.refused("image", "import", "c:1", "all", code=2, says="several images")


def test_what_other_builders_leave_is_taken(solo):
    unpadded = tar_of(file("f", "abc"))[:515]
    aufs = [file(".wh..wh.plnk/1.2", "shared"), hard_link("g", ".wh..wh.plnk/1.2")]
    assert names(solo, unpadded, b"", aufs) == {"f": "abc", "g": "shared"}
    assert load(solo, Image(LOWER, config={"Env": ["UNSET"], "Labels": {"a": "\0"}}))["changed"]


def test_a_layer_that_comes_twice_is_a_link(solo):
    image = Image([file("a", "1")], [file("a", "2")], [file("a", "1")])
    members, item = image.saved_members()
    members[3], item["Layers"][2] = link("x/layer.tar", f"../{item['Layers'][0]}"), "x/layer.tar"
    tree = load(solo, tar_of(*members, file("manifest.json", json.dumps([item]))))["tree"]
    assert stored_files(solo, tree)["a"][2] == sha256(b"1")


@pytest.mark.parametrize("text", ["[]", "{", '{"name": "a web app"}'])
def test_a_root_folder_may_have_a_manifest_of_its_own(solo, text):
    tree = load(solo, tar_of(file("bin/x"), file("manifest.json", text)))["tree"]
    assert "manifest.json" in stored_files(solo, tree)


def test_whiteouts_hide_only_what_is_below(solo):
    lower = [file(p, "old") for p in ("gone/f", "o/f", "o/sub/f", "o/sub/g", "w/f", "same", "keep")]
    upper = [
        file(".wh.gone"),
        file("o/sub/g", "new"),
        file("o/.wh..wh..opq"),
        file("o/late", "new"),
        file("w/g", "new"),
        file(".wh.w"),
        file("same", "new"),
        file(".wh.same"),
        file("absent/.wh.x"),
    ]
    new = dict.fromkeys(["o/sub/g", "o/late", "w/g", "same"], "new")
    assert names(solo, lower, upper) == new | {"keep": "old"}


def test_a_thing_of_one_kind_replaces_another(solo):
    lower = [file("a/f"), file("b", "file"), link("c", "a"), file("d"), file("e")]
    upper = [file("a", "file"), folder("b"), file("b/f", "in"), folder("c"), file("c/f", "own")]
    special = [member("d", tarfile.FIFOTYPE), member("e", tarfile.CHRTYPE), hard_link("f", "e")]
    assert names(solo, lower, upper, special) == {"a": "file", "b/f": "in", "c/f": "own"}


def test_links_on_the_way_are_followed_inside_the_image(solo):
    lower = [file("usr/lib/old"), folder("run"), link("lib", "usr/lib"), link("var/run", "/run")]
    upper = [file("lib/new", "1"), file("lib/.wh.old"), file("var/run/pid", "2")]
    expected = {"usr/lib/new": "1", "run/pid": "2", "lib": "-> usr/lib", "var/run": "-> /run"}
    assert names(solo, lower, upper) == expected


def test_a_hard_link_keeps_what_its_target_was(solo):
    lower = [file("a", "first"), hard_link("b", "./a"), hard_link("b", "b")]
    upper = [hard_link("c", "/a"), file("a", "second")]
    assert names(solo, lower, upper) == {"a": "second", "b": "first", "c": "first"}


def test_names_modes_and_times_are_kept(solo):
    odd = ["caf\u00e9", "cafe\u0301", "not-utf8-\udcff", "new\nline", "n" * 255]
    attributes = {"SCHILY.xattr.security.capability": "x", "SCHILY.acl.access": "user::rwx"}
    layer = [*map(file, odd), file("su", mode=0o4711, pax_headers=attributes), folder("d", mode=0)]
    found = stored_files(solo, load(solo, Image(layer))["tree"])
    assert set(found) == {*odd, "su", "d"}
    assert (found["su"], found["d"]) == (("file", 0o711, sha256(b""), MTIME), ("folder", 0o500))


def test_a_sparse_file_is_whole(solo):
    solo.host("mkdir r; truncate -s 1M r/f; echo x >>r/f; truncate -s 3M r/f; tar -SC r -cf t .")
    found = stored_files(solo, solo.json("image", "import", "tool", "t")["tree"])
    assert found["f"][2] == sha256((solo.home / "r/f").read_bytes())


def test_a_link_with_too_many_dots_stays_in_the_image(box):
    links = [link("etc/l", "../../../etc/b"), link("up", "../../etc"), file("up/new", "through")]
    found = stored_files(box, load(box, Image([*busybox(), *LOWER], links))["tree"])
    assert found["etc/l"] == ("link", "../../../etc/b")
    assert box.sh("cat /etc/l /etc/new", "--image=tool:1")["stdout"] == "keptthrough"


def saved_by_containerd(listed, items):
    """Returns a `docker save` that has `listed` in manifest.json, and `items` in its index."""
    whole = Image(LOWER)
    for image, _ in items:
        whole.blobs |= image.blobs
    manifests = [image.top | platform for image, platform in items]
    whole.top = whole.add_manifest(f"{OCI}.index.v1+json", manifests=manifests)
    config, *layers = (f"blobs/sha256/{p['digest'][7:]}" for p in [listed.config, *listed.layers])
    saved = json.dumps([{"Config": config, "RepoTags": ["tool:1"], "Layers": layers}])
    files = whole.layout_files() | {"manifest.json": saved}
    return tar_of(*map(file, files, files.values()))


def test_the_image_for_this_machine_is_chosen(box):
    def built_for(architecture):
        return {"platform": {"os": "linux", "architecture": architecture}}

    own, unnamed = Image([file("own")]), Image([file("unnamed")])
    other = Image([file("other")], architecture="s390x")
    items = [(unnamed, {}), (other, built_for("s390x")), (own, built_for(ARCHITECTURE))]
    for listed in other, own:
        stored = load(box, saved_by_containerd(listed, items))
        assert (stored["id"], stored["digest"]) == (own.id, own.id)
    (box.home / "t").write_bytes(saved_by_containerd(other, items[1:2]))
    box.refused("image", "import", "tool:1", "t", code=2, says="it is for linux/s390x")

    own.blobs |= unnamed.blobs
    flat = json.dumps({"manifests": [image.top | platform for image, platform in items]})
    files = own.layout_files() | {"index.json": flat}
    assert load(box, tar_of(*map(file, files, files.values())), "flat")["id"] == own.id


ACLS = {
    "default": "user::rwx,user:7:r-x,group::r-x,mask::r-x,other::---",
    "access": "user::rwx,user:7:rwx,group::---,mask::rwx,other::r-x",
    "ace": "owner@:rwx-----------:-------:allow",
}
TREE_WITH_ACLS = "sha256:1d67b8f94587aa1ea1ee91846ac463f1711a233b9a5f83af6e9a2137071bb287"


@pytest.mark.parametrize("library", ["the system's", "a new one"])
def test_a_mode_comes_from_the_header_with_any_libarchive(box, library):
    if library == "a new one":
        need(NEW_LIBARCHIVE.exists(), "a new libarchive, which scripts/test installs")
        # An ordinary user may be unable to read the checkout, so the libraries are copied.
        (box.home / "lib").mkdir()
        needed = re.findall(
            r"=> (\S+) ", subprocess.check_output(["ldd", NEW_LIBARCHIVE], text=True)
        )
        for path in [NEW_LIBARCHIVE, *needed]:
            if Path(path).resolve().is_relative_to(CLIENTS.resolve()):
                shutil.copy(path, box.home / "lib")
        box.env["LD_LIBRARY_PATH"] = str(box.home / "lib")
    members = []
    for kind, text in ACLS.items():
        acl = {"mode": 0o775, "pax_headers": {f"SCHILY.acl.{kind}": text}}
        members += [folder(kind, **acl)]
        members += [file(f"{kind}/{n}", b"x" * n * 700, **acl) for n in range(60)]
    for pack in bytes, gzip.compress:
        tree = load(box, Image(members, pack=pack))["tree"]
        assert {facts[1] for facts in stored_files(box, tree).values()} == {0o775}
        assert tree == TREE_WITH_ACLS
    for info, _ in members:
        info.pax_headers = {}
    box.env["LD_DEBUG"] = "libs"
    plain = box.call("image", "import", "plain", "-", "--json", feed=Image(members).saved())
    assert json.loads(plain.stdout)["tree"] == TREE_WITH_ACLS
    assert (f"init: {box.home}/lib/libarchive".encode() in plain.stderr) == (library == "a new one")


@pytest.mark.parametrize(
    ("config", "home"),
    [
        ({"User": "ann"}, "/srv/ann"),
        ({"User": "1000:50"}, "/srv/ann"),
        ({"User": "ann", "Env": ["HOME=/own"]}, "/own"),
        ({"User": "bob"}, None),
        ({"User": "root"}, None),
    ],
)
def test_the_images_user_gives_it_a_home(solo, config, home):
    passwd = "root:x:0:0::/root:/bin/sh\nbad\nann:x:1000:50::/srv/ann:/bin/sh\n"
    load(solo, Image([file("etc/passwd", passwd)], config=config))
    [(record,)] = solo.sql("SELECT statement FROM images")
    assert json.loads(record)["env"] == ([f"HOME={home}"] if home else [])


def changed(image, descriptor, edit):
    image.blobs[descriptor["digest"]] = edit(image.blobs[descriptor["digest"]])
    return layout_tar(image)


def wrong_layer():
    image = Image(LOWER, UPPER)
    return changed(image, image.layers[1], lambda data: data[:4] + b"\1" + data[5:])


def cut_layer():
    image = Image(LOWER, LOWER[2:])
    return changed(image, image.layers[1], lambda data: data[:-100])


def wrong_configuration():
    image = Image(LOWER, config={"Env": ["A=1"]})
    return changed(image, image.config, lambda data: data.replace(b"A=1", b"A=2"))


def wrong_content():
    return Image(LOWER, UPPER).saved().replace(b"kept", b"kelp")


def claims(size):
    header = tarfile.TarInfo("big")
    header.size = size
    return header.tobuf(tarfile.GNU_FORMAT)


def zeros(size):
    return gzip.compress(bytes(16 * MIB)) * (size // (16 * MIB))


def bomb():
    """Returns a decompression bomb of small files, so that no header gives it away."""
    some = gzip.compress((claims(MIB) + bytes(MIB)) * 16)
    return layout_tar(Image(LOWER, b"", pack=[bytes, lambda _: some * 1024]))


def sparse_map():
    marks = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": "1"}
    return tar_of(file("f", b"2000000\n" + b"0\n0\n" * 2_000_000, pax_headers=marks))


def with_layer(*members):
    return lambda: Image(LOWER, list(members)).saved()


BAD = {
    "a wrong digest": (wrong_layer, 1, "layer 2: it has the digest"),
    "a cut layer": (cut_layer, 1, "layer 2: it is cut short"),
    "a changed configuration": (wrong_configuration, 1, "its configuration: it has the digest"),
    "changed content": (wrong_content, 1, "layer 1: its content has the digest"),
    "a layer cut before it was hashed": (lambda: Image(tar_of(*LOWER)[:50_000]).saved(), 1, "cut"),
    "a tar cut in a file": (lambda: tar_of(*LOWER)[:50_000], 1, "cut short"),
    "a tar cut between files": (lambda: tar_of(*LOWER)[:1024], 1, "cut short"),
    "a cut gzip": (lambda: gzip.compress(tar_of(*LOWER))[:-50], 1, "cut short"),
    "no tar": (lambda: b"FROM debian\n" * 100, 1, "is not a tar"),
    "nothing": (bytes, 1, "cut short"),
    "no files": (lambda: tar_of(folder(".")), 2, "no files"),
    "a bomb": (bomb, 2, "decompression bomb"),
    "a bomb of one file": (lambda: Image(claims(1 << 40)).saved(), 2, "--max-size"),
    "a bomb around it all": (lambda: gzip.compress(claims(1 << 34)) + zeros(1 << 34), 2, "bomb"),
    "two compressions": (lambda: gzip.compress(gzip.compress(tar_of(*LOWER))), 2, "twice"),
    "a name that climbs": (with_layer(file("a/../../canary")), 2, "climb out"),
    "a hard link that climbs": (with_layer(hard_link("l", "../canary")), 2, "climb out"),
    "a hard link to the host": (with_layer(hard_link("l", "/etc/shadow")), 2, "no file of the"),
    "a way through a link": (with_layer(link("l", "/var/tmp"), file("l/x")), 2, "leads to nothing"),
    "a way up through two": (
        with_layer(link("etc/top", "/"), link("l", "etc/top/../var/tmp"), file("l/x")),
        2,
        "leads to nothing",
    ),
    "a whiteout that climbs": (with_layer(file("etc/.wh...")), 2, "whiteout"),
    "a loop": (with_layer(link("l", "l"), file("l/x")), 2, "loop of links"),
    "depth": (with_layer(file("d/" * 129 + "f")), 2, "128"),
    "a long name": (with_layer(file("n" * 256)), 2, "255 bytes"),
    **{
        f"/{name} as a link": (with_layer(link(name, "/usr")), 2, f"/{name} is a symbolic link")
        for name in ("outbox", "inbox", "tmp", "proc", "dev", "etc")
    },
    "/outbox as a file": (with_layer(file("outbox")), 2, "mount point"),
    "another machine": (lambda: Image(LOWER, architecture="s390x").saved(), 2, "linux/s390x"),
    "a huge variable": (lambda: Image(LOWER, config={"Env": ["A=" * 70_000]}).saved(), 2, "Env"),
    "a long path": (with_layer(file(f"{'n' * 250}/" * 17 + "f")), 2, "4096 bytes"),
    "a long way round": (with_layer(link("l", "./" * 2000), file("l/" * 9 + "f")), 2, "too deep"),
    "a huge sparse map": (lambda: Image(sparse_map()).saved(), 2, "header of more than"),
    "a huge sparse map around it all": (sparse_map, 2, "header of more than"),
    "a file cut by a byte": (lambda: Image(tar_of(file("f", "abc"))[:514]).saved(), 1, "cut short"),
    "a layout in a folder": (
        lambda: tar_of(*(file(f"img/{n}", d) for n, d in Image(LOWER).layout_files().items())),
        2,
        "inside the folder img",
    ),
    "a root in a folder": (
        lambda: tar_of(folder("./fs"), file("./fs/bin/sh"), file("./fs/opt/x/usr/y")),
        2,
        "inside the folder fs;",
    ),
    "a root by its whole path": (
        lambda: tar_of(file("var/tmp/build/fs/usr/bin/tool"), file("var/tmp/build/notes")),
        2,
        "inside the folder var/tmp/build/fs;",
    ),
    "a folder called rootfs": (lambda: tar_of(file("rootfs/tool")), 2, "inside the folder rootfs;"),
    "a layout two folders down": (
        lambda: tar_of(*(file(f"a/b/{n}", d) for n, d in Image(LOWER).layout_files().items())),
        2,
        "inside the folder a/b;",
    ),
    "a saved image in a folder": (
        lambda: tar_of(
            *(file(f"img/{info.name}", data) for info, data in Image(LOWER).saved_members()[0]),
            file("img/manifest.json", "[]"),
        ),
        2,
        "inside the folder img;",
    ),
    "a saved image in a tar": (
        lambda: tar_of(file("tool.tar", Image(LOWER).saved())),
        2,
        "only another archive, tool.tar",
    ),
    "no layers": (lambda: Image().saved(), 2, "0 layers"),
    "a missing layer": (
        lambda: Image(LOWER).saved().replace(b'/layer.tar"', b'/other.tar"'),
        2,
        "lacks the file",
    ),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_refused_and_leaves_nothing(solo, case):
    make, code, says = BAD[case]
    load(solo, Image([file("before")]))
    (solo.home / "source").write_bytes(make())
    before = footprint(solo), [item["id"] for item in solo.json("image", "ls")]
    with without_hanging():
        solo.refused("image", "import", "tool:1", "source", code=code, says=says)
    assert (footprint(solo), [item["id"] for item in solo.json("image", "ls")]) == before
    assert {path.name for path in solo.home.iterdir()} == {"source", "store"}


def test_what_was_already_written_is_taken_back(solo):
    before = footprint(solo)
    large = [file("large", os.urandom(20 * MIB))]
    (solo.home / "source").write_bytes(Image(large, [file("../x")], pack=bytes).saved())
    solo.refused("image", "import", "tool", "source", code=2, says="climb out")
    assert footprint(solo) == before
    assert (solo.store / "store.db").stat().st_size < MIB


def test_max_size_replaces_both_limits(solo):
    (solo.home / "source").write_bytes(gzip.compress(claims(320 * MIB)) + zeros(336 * MIB))
    solo.refused("image", "import", "t", "source", code=2, says="give --max-size")
    solo.refused("image", "import", "t", "source", "--max-size=10M", code=2, says="than 10 MiB")
    assert solo.json("image", "import", "t", "source", "--max-size=1G")["size"] == 320 * MIB


def test_a_layout_cannot_lead_out_of_its_folder(solo):
    image = Image(LOWER)
    blob = image.write_layout(solo.home / "layout") / "blobs/sha256" / image.layers[0]["digest"][7:]
    blob.symlink_to(blob.rename(solo.home / "outside"))
    solo.refused("image", "import", "tool", "layout", code=2, says="climbs out")
    blob.unlink()
    os.mkfifo(blob)
    solo.refused("image", "import", "tool", "layout", code=2, says="lacks the file")


def test_a_wrong_name_or_source_says_what_to_do(solo):
    (solo.home / "t").write_bytes(tar_of(*LOWER))
    solo.host("mkdir root")
    solo.refused("image", "import", "host", "t", code=2, says="choose another name")
    solo.refused("image", "import", "a b", "t", code=2, says="like python:3.12-slim")
    solo.refused("image", "import", "tool", "absent", code=2, says="No such file")
    solo.refused("image", "import", "tool", "root", code=2, says="tar -C FOLDER")
    solo.refused("image", "import", f"t@sha256:{'0' * 64}", "t", code=1, says="not the one in")


def test_a_full_disk_is_a_clear_refusal(solo):
    need_root()
    solo.host("mkdir small")
    (solo.home / "t").write_bytes(tar_of(file("large", os.urandom(40 * MIB))))
    solo.setup = in_private_mounts("mount -t tmpfs -o size=24m none small")
    solo.refused("image", "import", "--store=small/s", "t", "t", code=2, says="free some disk")


def test_a_root_whose_only_program_is_in_a_folder_is_not_taken_for_a_wrapped_one(solo):
    members = [file("app/bin/server", mode=0o755), file("app/manifest.json", "{}")]
    assert "app/bin/server" in stored_files(solo, load(solo, tar_of(*members))["tree"])
