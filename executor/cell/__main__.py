"""Starts the cell runner from the zip file that pack.py makes.

Compiling the runner takes longer than most cells do. The zip file therefore has bytecode for the
Python that built it, and any other Python keeps its own bytecode in ~/.cache. An old Python must be
able to parse this file in order to print its message, so the types are in comments.
"""

import builtins
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401


class Importer:
    """Imports the runner's modules from memory, since in a session the zip file soon vanishes."""

    def __init__(self, bytecode):
        # type: (dict[str, bytes]) -> None
        self.bytecode = bytecode
        # The runner has a copy of the builtins, since a cell may replace one such as `open`.
        self.builtins = dict(vars(builtins))

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name not in self.bytecode:
            return None
        return ModuleSpec(name, self, is_package="." not in name)

    def create_module(self, spec):
        # type: (Any) -> None
        return None

    def exec_module(self, module):
        # type: (Any) -> None
        module.__builtins__ = self.builtins
        exec(marshal.loads(self.bytecode[module.__name__]), module.__dict__)


def compile_with_cache(sources):
    # type: (bytes) -> bytes
    """Returns the marshalled table of bytecode, from the cache if that is whole and current."""
    from binascii import crc32

    def header(table):
        # type: (bytes) -> bytes
        return MAGIC + read("digest") + crc32(table).to_bytes(4, "big")

    folder = os.path.expanduser("~/.cache/outseal")
    path = os.path.join(folder, "cell-runner." + sys.implementation.cache_tag)
    try:
        with open(path, "rb") as cache:
            found, table = cache.read(len(header(b""))), cache.read()
        if found == header(table):
            return table
    except OSError:
        pass
    compiled = {}
    for name, source in marshal.loads(sources).items():
        compiled[name] = marshal.dumps(compile(source, "<" + name + ">", "exec", optimize=2))
    table = marshal.dumps(compiled)
    try:
        os.makedirs(folder, exist_ok=True)
        with open(path, "wb") as new_cache:
            new_cache.write(header(table) + table)
    except OSError:
        pass
    return table


def read(name):
    # type: (str) -> bytes
    return bytes(globals()["__loader__"].get_data(name))


if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit(
        "outseal: cells need Python 3.9 or later, and python3 here is "
        + sys.version.split()[0]
        + ". Use an image that has a newer Python, or run the code as a script."
    )

# These are the frozen forms of importlib.machinery and importlib.util, which are always loaded.
ModuleSpec = sys.modules["_frozen_importlib"].ModuleSpec
MAGIC = bytes(sys.modules["_frozen_importlib_external"].MAGIC_NUMBER)

sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
try:
    table = read("bytecode-" + MAGIC.hex())
except OSError:
    table = compile_with_cache(read("sources"))
sys.meta_path.append(Importer(marshal.loads(table)))
__import__("outseal_cell.main").main.main()
