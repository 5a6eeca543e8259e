"""Tests which variables are lost and how that is said, and what saving them costs."""

import pytest

from harness import MIB, Box
from notebooks import cell, need_modules
from upkeep import store_size

SECRET = "a-canary-value"
FOLDER = "~/.local/state/outseal/variables"


def test_what_cannot_be_saved_is_lost_and_its_use_says_why(solo: Box) -> None:
    source = """
import socket, sqlite3, tempfile, threading
shared = [1]
log = open("log", "w")
log.write("buffered")
input = open("log")
nested = {"shared": shared, "file": [log]}
numbers = (n for n in shared)
others = socket.socket(), 1
lock, database = threading.Lock(), sqlite3.connect(":memory:")
folder = tempfile.TemporaryDirectory()
def use():
    try:
        return next(numbers)
    except NameError as error:
        return str(error)
"""
    first = cell(solo, source)
    assert first["lost"] == {
        **dict.fromkeys(["log", "input", "nested"], "an open file"),
        "numbers": "a generator",
        "others": "a socket",
        "lock": "a lock",
        "database": "a database connection",
        "folder": "a temporary folder",
    }
    assert first["kept"] == ["shared", "socket", "sqlite3", "tempfile", "threading", "use"]
    assert solo.out("cat", "c:log") == b"buffered"

    second = cell(solo, "print(shared, use())\ninput", code=1)
    assert second["stdout"].startswith("[1] name 'numbers'") and "a generator" in second["stdout"]
    assert "an open file" in second["exception"]["message"]
    assert (second["restored"], second["lost"]) == (first["kept"], {})
    assert "a lock" in cell(solo, "lock = lock", code=1)["exception"]["message"]
    assert cell(solo, "input = 5")["kept"][0] == "input"
    assert cell(solo, "del input")["lost"] == {}
    assert cell(solo, "input.__name__")["text"] == "'input'"


def test_a_missing_module_costs_only_the_variables_that_need_it(solo: Box) -> None:
    source = """
open("gone.py", "w").write("class Thing: pass")
import gone
class Own:
    def size(self): return len(shared)
shared = [1]
needs = [Own(), shared, gone.Thing()]
intact = [Own(), shared]
def use(): return needs
"""
    cell(solo, source)
    solo.sh("rm -r gone.py")
    after = cell(solo, "print(intact[1] is shared, intact[0].size())\nuse()", code=1)
    reason = "it needs the module gone, which is missing"
    assert after["lost"] == {"gone": reason, "needs": reason}
    assert after["stdout"] == "True 1\n" and reason in after["exception"]["message"]


def test_damage_costs_only_the_variables_in_the_damaged_files(solo: Box) -> None:
    source = "shared = ['FLIPPED' * 200]; holder = [shared]; cut = 'CUT' * 200; gone = 'GONE' * 200"
    cell(solo, f"{source}; whole = [1]")
    damage = "sed -i s/FLIPPED/flipped/ *; truncate -s 9 $(grep -l CUT *); rm $(grep -l GONE *)"
    solo.sh(f"cd {FOLDER}/data; {damage}")
    after = cell(solo, "again = 'CUT' * 200; whole")
    assert after["lost"].keys() == {"shared", "holder", "cut", "gone"} and after["text"] == "[1]"
    assert all("damaged" in reason for reason in after["lost"].values())
    assert cell(solo, "again[:3]")["text"] == "'CUT'"


def test_either_copy_of_the_index_is_enough_and_mends_the_other(solo: Box) -> None:
    cell(solo, "a = 1")
    for damage in "echo >>index", "rm index.copy", "sed -i '1s/1/9/' index":
        solo.sh(f"cd {FOLDER}; {damage}")
        after = cell(solo, "print(a)")
        assert (after["stdout"], after["lost"]) == ("1\n", {})


def test_a_value_that_a_cell_gave_to_a_module_keeps_its_contents(solo: Box) -> None:
    source = """
import mimetypes, sys
sys.argv = arguments = ["train", "--fast"]
mimetypes.suffix_map = table = {"a": [1]}
"""
    cell(solo, source)
    assert cell(solo, "arguments, table")["text"] == "(['train', '--fast'], {'a': [1]})"


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("sed -i 2d index*", "damaged"),
        ("rm index*", "damaged"),
        ("sed -i '1s/1/9/' index*", "format"),
    ],
)
def test_without_a_usable_index_each_variable_is_lost(solo: Box, damage: str, reason: str) -> None:
    cell(solo, "a, b = 1, 2")
    solo.sh(f"cd {FOLDER}; {damage}")
    after = cell(solo, "c = 3\na", code=1)
    assert after["lost"].keys() == {"a", "b"} and after["kept"] == ["c"]
    assert reason in after["exception"]["message"]


def test_a_variable_that_holds_a_secret_is_lost_and_nothing_stores_it(solo: Box) -> None:
    need_modules("numpy")
    solo.env["TOKEN"] = SECRET
    source = """
import numpy, os
token = os.environ["TOKEN"]
os.environ["COPY"] = token
shared = [1]
headers = {"shared": shared, "key": "Bearer " + token}
wide = numpy.array([token] * 5000)
column = numpy.array([token] * 5000, object)
def read(): return os.environ["TOKEN"]
globals()[token] = 1
token * 100_000
"""
    result = cell(solo, source, "--secret=TOKEN")
    lost = ["token", "headers", "wide", "column", "***"]
    assert result["lost"] == dict.fromkeys(lost, "a value that holds a secret")
    assert "canary" not in result["text"] and "value" not in result["text"]
    assert not solo.stores(SECRET) and not solo.stores("\0\0\0".join(SECRET))
    after = cell(solo, "shared, read.__name__, 'COPY' in os.environ")
    assert (after["text"], after["lost"]) == ("([1], 'read', False)", {})


def test_an_exit_keeps_the_variables_and_a_kill_leaves_them_as_they_were(solo: Box) -> None:
    assert cell(solo, "import sys; n = 1; sys.exit(3)", code=3)["kept"] == ["n", "sys"]
    assert cell(solo, "n += 1; sys.exit()")["exception"] is None
    killed_while_saving = """
import os
n, large = 9, b"x" * 2**20
class Fatal:
    def __reduce__(self): os.kill(os.getpid(), 9)
fatal = Fatal()
print("no newline", end="")
"""
    assert cell(solo, killed_while_saving, code=137)["stdout"] == "no newline"
    assert cell(solo, "n")["text"] == "2"
    assert solo.sh(f"find {FOLDER} -size +100k")["stdout"] == ""


def test_a_replaced_builtin_or_a_failing_method_costs_no_other_variable(solo: Box) -> None:
    source = """
import builtins
class Unsavable:
    def __reduce__(self): raise GeneratorExit
class Unloadable:
    def __getstate__(self): return 1
    def __setstate__(self, state): raise GeneratorExit
first, second, n = Unsavable(), Unloadable(), 1
builtins.open = builtins.sorted = None
"""
    assert cell(solo, source)["lost"].keys() == {"first"}
    after = cell(solo, "n")
    assert (after["text"], after["lost"].keys()) == ("1", {"second"})


def test_a_failed_import_of_a_library_shows_only_the_cell_and_the_library(solo: Box) -> None:
    failed = cell(solo, "open('pandas.py', 'w').write('1 / 0')\nimport pandas", code=1)
    assert failed["exception"]["traceback"].count('File "') == 2


def test_a_forked_child_neither_reports_nor_saves(solo: Box) -> None:
    source = "import os\nwho = 'parent' if os.fork() and os.wait() else 'child'\nwho"
    result = cell(solo, source)
    assert (result["text"], result["kept"]) == ("'parent'", ["os", "who"])


def test_a_thread_does_not_hold_up_the_cell(solo: Box) -> None:
    source = "import threading as t\nt.Thread(target=t.Event().wait).start()"
    assert cell(solo, source)["kept"] == ["t"]


def test_files_in_the_working_folder_shadow_nothing_of_the_runner(solo: Box) -> None:
    names = "pickle ast types copyreg functools traceback tokenize linecache subprocess re"
    solo.sh(f"for name in {names}; do echo 'raise SystemExit(7)' >$name.py; done")
    cell(solo, "import sys\nsys.path.insert(0, '')\ndef fail(): 1 / 0")
    assert cell(solo, "!true\nfail()", code=1)["exception"]["name"] == "ZeroDivisionError"


def test_what_the_user_gives_wins_over_the_saved_folder_and_environment(solo: Box) -> None:
    cell(solo, "import os; os.makedirs('a/b'); os.chdir('a'); os.environ.update(A='1', B='1')")
    look = "os.getcwd(), os.environ['A'], os.environ['B'], os.environ.get('C')"
    given = cell(solo, look, "--cwd=/outbox/a/b", "-eB=2", "-eC=2")
    assert given["text"] == "('/outbox/a/b', '1', '2', '2')"
    solo.sh("rm -r a")
    after = cell(solo, "os.getcwd(), os.environ.get('C')")
    assert after["text"] == "('/outbox', None)" and "/outbox/a/b is gone" in after["stderr"]


def test_an_untouched_data_frame_is_not_stored_again(solo: Box) -> None:
    need_modules("pandas")
    source = """
import numpy, pandas
rng = numpy.random.default_rng(0)
frame = pandas.DataFrame(rng.random((200_000, 4)))
frame["id"] = [f"{n:x}" for n in rng.integers(2**60, size=len(frame))]
frame["repeated"] = rng.choice(frame["id"].to_numpy()[:5000], len(frame))
"""
    cell(solo, source)
    before = store_size(solo)
    assert before > 6
    cell(solo, "a = [frame, 'id']; column = frame['repeated']; frame[frame[0] > 0.5]")
    assert store_size(solo) - before < 0.5


def test_memory_stays_near_the_size_of_the_data(solo: Box) -> None:
    need_modules("numpy")
    peak = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024"
    without = int(cell(solo, f"import numpy\n{peak}")["text"])
    cell(solo, f"array, data = numpy.ones({32 * MIB}, 'u1'), b'x' * {32 * MIB}")
    assert int(cell(solo, peak)["text"]) - without < 80 * MIB
