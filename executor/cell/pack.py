"""Packs the cell runner and cloudpickle into one zip file that Python can run.

Usage: pack.py OUTPUT CLOUDPICKLE_SOURCE CLOUDPICKLE_LICENCE

This runs during the build. The same sources and the same Python give the same bytes.
"""

import hashlib
import marshal
import sys
import zipfile
from importlib.util import MAGIC_NUMBER
from pathlib import Path

HERE = Path(__file__).parent
# Every Python 3 reads this version of marshal's format, and it has no optional back references.
PORTABLE_MARSHAL = 2
# These bytes follow the magic number of a .pyc file that is never checked against its source.
UNCHECKED_PYC_HEADER = b"\1" + bytes(11)


def compiled(name: str, source: bytes) -> bytes:
    return marshal.dumps(compile(source, f"<{name}>", "exec", optimize=2))


def main(output: str, cloudpickle: str, licence: str) -> None:
    files = {f"outseal_cell.{path.stem}": path for path in sorted(HERE.glob("*.py"))}
    del files["outseal_cell.pack"]
    launcher = files.pop("outseal_cell.__main__").read_bytes()
    files["outseal_cell"] = files.pop("outseal_cell.__init__")
    files["outseal_cell.cloudpickle"] = Path(cloudpickle)
    sources = {name: path.read_bytes() for name, path in files.items()}
    bytecode = {name: compiled(name, source) for name, source in sources.items()}
    packed_sources = marshal.dumps(sources, PORTABLE_MARSHAL)
    members = {
        "__main__.py": launcher,
        "__main__.pyc": MAGIC_NUMBER + UNCHECKED_PYC_HEADER + compiled("outseal_cell", launcher),
        "sources": packed_sources,
        "digest": hashlib.sha256(packed_sources).digest(),
        f"bytecode-{MAGIC_NUMBER.hex()}": marshal.dumps(bytecode, PORTABLE_MARSHAL),
        "LICENSE.cloudpickle": Path(licence).read_bytes(),
    }
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)


if __name__ == "__main__":
    main(*sys.argv[1:])
