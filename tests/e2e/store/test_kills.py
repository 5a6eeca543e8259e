"""Kills commands at random moments, 1,000 times in the long form, and checks the store."""

import collections
import re
import shutil
import signal
import time
from pathlib import Path

from faults import LOG, RUN_ID, SEED, assert_sound, database, make_bundle, seeded_random
from harness import LONG, MIB, cgroups_of, wait_for

KILLS = 250 if LONG else 10
KILLS_A_STORE = 25  # so that fsck stays quick

STEP = "cmp a b; n=$(($(cat a) + 1)); sleep 99 & echo $n >a; head -c {} /dev/urandom >f; echo $n >b"
RUN = ["run", "-c", "c", "--", "sh", "-ec"]
# Each command is listed with its share of the kills.
COMMANDS = {
    "run": ([*RUN, STEP.format("50k")], 9),
    "large run": ([*RUN, STEP.format("5M")], 2),
    "endless run": ([*RUN, "touch g; sleep 99 & sleep 99"], 3),
    "put": (["put", "d", "bulk"], 2),
    "import": (["import", "bundle.tar", "--json"], 1),
    "prune": (["prune", "--keep", "1"], 1.5),
    "gc": (["gc", "--drop-cache"], 1.5),
}


class KillTrials:
    def __init__(self, box, orphans, rng):
        self.box, self.orphans, self.rng = box, orphans, rng
        self.cgroups = [Path(path) for path in cgroups_of(f"outseal-test-{box.home.name}")]
        assert box.sampled or self.cgroups
        self.seconds = {}  # This is how long each command took when it last finished.
        self.acknowledged = []
        self.outcomes = collections.Counter()
        (box.home / "far").write_bytes(rng.randbytes(MIB))
        make_bundle(box, "far")
        box.host("mkdir first small; echo 0 >first/a; echo 0 >first/b; echo >small/bulk")

    def start_afresh(self):
        shutil.rmtree(self.box.store, ignore_errors=True)
        self.acknowledged = []
        self.box.call("key", "trust", "far.pem")
        self.box.call("put", "c", "first/.")
        self.perform("run")

    def prepare(self, name):
        """Gives the command something to do."""
        if name == "put":
            (self.box.home / "bulk").write_bytes(self.rng.randbytes(5 * MIB))
        if name in ("prune", "gc"):
            self.perform("put")
            self.box.call("put", "d", "small/bulk")
        if name == "gc":
            self.perform("prune", prepared=True)

    def perform(self, name, kill_after=None, prepared=False):
        """Returns whether it was killed."""
        if not prepared:
            self.prepare(name)
        began = time.monotonic()
        process = self.box.start(*COMMANDS[name][0])
        if kill_after is not None:
            time.sleep(kill_after)
            process.kill()
        said = b"".join(process.communicate(timeout=120)).decode()
        killed = kill_after is not None and process.returncode == -signal.SIGKILL
        assert killed or process.returncode == 0, said
        if kill_after is None:
            self.seconds[name] = time.monotonic() - began
        # Whatever it has said counts, even if it was killed the moment after.
        self.acknowledged += re.findall(RUN_ID, said)[:1]
        return killed

    def log(self):
        with database(self.box.store, "ro") as ask:
            assert ask("SELECT id FROM intents") == [], "a run is left unfinished"
            return [name for (name,) in ask(LOG)]

    def kill(self, name):
        timed = "run" if name == "endless run" else name
        if timed not in self.seconds or self.rng.random() < 0.1:
            self.perform(timed)
        self.prepare(name)
        before = self.log()
        if not self.perform(name, self.rng.uniform(0, self.seconds[timed]), prepared=True):
            self.seconds[timed] *= 0.9
            return False

        # Between its fork and its exec, a child is still the broker, and holds the broker's locks.
        wait_for(lambda: "outseal" not in self.orphans())
        assert_sound(self.box, self.box.store)
        assert [path for top in self.cgroups for path in top.iterdir() if path.is_dir()] == []
        wait_for(lambda: not self.orphans())
        assert str(self.box.home) not in Path("/proc/self/mountinfo").read_text()

        log = self.log()
        assert set(self.acknowledged) <= set(log), "an acknowledged entry is lost"
        assert log[: len(before)] == before and len(log) <= len(before) + 1
        added = self.box.json("show", log[-1]) if log != before else {"kind": "nothing"}
        left = added["status"] if added["kind"] == "run" else added["kind"]
        if left == "interrupted":
            assert not added["advanced"] and added["id"] not in self.acknowledged
        assert left in ("nothing", "interrupted", "exited", name)
        self.outcomes[name, left] += 1
        return True


def test_a_kill_loses_nothing_and_leaves_nothing(limited, orphans, request):
    began, rng = time.monotonic(), seeded_random(request.node.name)
    print(f"seed {SEED}")
    trials = KillTrials(limited, orphans, rng)
    shares = [share for _, share in COMMANDS.values()]
    for number, name in enumerate(rng.choices(list(COMMANDS), shares, k=KILLS)):
        if number % KILLS_A_STORE == 0:
            trials.start_afresh()
        assert any(trials.kill(name) for _ in range(60)), f"{name} always ends first"
    trials.perform("run")  # which checks that the state is that of one whole run
    print(f"{dict(sorted(trials.outcomes.items()))} in {time.monotonic() - began:.0f} s")
