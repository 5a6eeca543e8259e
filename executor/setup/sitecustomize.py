"""Lets Python in an Outseal container import what pip installs, wherever pip has to put it.

The folder of this file is on PYTHONPATH, so Python runs the file as it starts. The file then takes
its folder off sys.path, and runs any other sitecustomize. Images may have any version of Python,
so the types are in comments. After an edit, change STANDARD_TREE_REVISION.
"""

import os
import site
import sys

HERE = os.path.dirname(__file__)
OUTBOX_BASE = "/outbox/.local"
CODE_FOLDERS = ("/outbox/", "/home/sandbox/", "/tmp/", "/var/tmp/")


def add_packages(folder):
    # type: (str) -> None
    """Puts a folder of packages ahead of the installation's own."""
    if folder not in sys.path:
        own = [sys.path.index(path) for path in site.getsitepackages() if path in sys.path]
        sys.path.insert(min(own) if own else len(sys.path), folder)
        site.addsitedir(folder)


def add_user_packages():
    # type: () -> None
    # pip installs for the user when it cannot write to the installation, but only if the user's
    # packages are enabled. A virtual environment disables them.
    if sys.prefix != sys.base_prefix and not os.access(sys.prefix, os.W_OK):
        site.ENABLE_USER_SITE = not sys.flags.no_user_site
    base, packages = site.getuserbase(), site.getusersitepackages()
    if not site.ENABLE_USER_SITE:
        # An image's environment is read-only under --no-home, so an earlier run may have installed
        # into the outbox. An environment that the code made for itself stays isolated.
        is_own = (sys.prefix + "/").startswith(CODE_FOLDERS)
        if base == OUTBOX_BASE and not is_own and not sys.flags.no_user_site:
            site.addsitedir(packages)  # It comes last, since pip now installs into the environment.
        return
    add_packages(packages)

    # Python never looks again for a folder that was missing, so a package that this process
    # installs would not be found. A finder that already exists does look again.
    finder = sys.path_importer_cache.pop(HERE, None)
    if finder and not os.path.isdir(packages):
        finder.path = packages  # type: ignore[attr-defined]
        sys.path_importer_cache[packages] = finder

    own_home = os.environ.get("HOME") if base == OUTBOX_BASE else None
    for home in filter(None, [own_home, os.environ.get("OUTSEAL_IMAGE_HOME")]):
        others = packages.replace(base, home + "/.local", 1)
        if os.path.isdir(others):
            add_packages(others)


def run_other_sitecustomize():
    # type: () -> None
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.path[:] = [path for path in sys.path if path != HERE]
if hasattr(sys, "base_prefix"):  # Python 2 has none.
    add_user_packages()
run_other_sitecustomize()
