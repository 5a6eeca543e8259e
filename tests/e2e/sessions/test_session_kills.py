"""Kills a session's holder, its client or both at random moments, 200 times in the long form."""

import collections
import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from faults import LOG, SEED, assert_sound, database, seeded_random
from harness import DEADLINE, LONG, MIB, Box, cgroups_of, wait_for
from live_session import process_family, session_record

KILLS = 50 if LONG else 18  # for each way of `limited`
KILLS_A_STORE = 25  # so that fsck stays quick

# A writer and a sleeper are alive in every session, so that each seal has something to pause.
BACKGROUND = "sleep 99 & for n in $(seq 2000); do echo $n >beat; sleep 0.05; done &"
EXEC = ["exec", "c", "--json", "--", "sh", "-ec"]
# Each `{}` is a name that is new, and that must be in the outbox once the step is acknowledged.
STEPS = {
    "start": ["session", "start", "c", "--json"],
    "exec": [*EXEC, "sleep 99 & sleep 0.02; touch {}"],
    "seal": [*EXEC, "head -c 5M /dev/urandom >bulk; touch {}"],
    "endless exec": [*EXEC, "sleep 99 & sleep 99"],
    "put": ["put", "c", "--json", "bulk", "{}"],
    "stop": ["session", "stop", "c", "--json"],
}
VICTIMS = ["holder"], ["client"], ["holder", "client"]


class KillTrials:
    def __init__(self, box: Box, orphans: Callable[[], list[str]], rng: random.Random) -> None:
        self.box, self.orphans, self.rng = box, orphans, rng
        self.cgroups = [Path(path) for path in cgroups_of(f"outseal-test-{box.home.name}")]
        assert box.sampled or self.cgroups
        self.names = (f"n{number}" for number in itertools.count())
        self.seconds: dict[str, float] = {}  # This is how long each step took when it was timed.
        self.acknowledged: set[str] = set()
        self.files: set[str] = set()
        self.outcomes: collections.Counter[tuple[str, str]] = collections.Counter()

    def start_afresh(self) -> None:
        shutil.rmtree(self.box.store, ignore_errors=True)
        self.acknowledged, self.files = set(), set()
        self.box.sh("true")

    def find_holder(self, step: str, client: subprocess.Popen) -> int | None:
        """A holder that is starting is its client's child, and may have no record yet."""
        if step == "start" and (children := process_family(client.pid)[1:]):
            return children[0]
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
            return session_record(self.box)["pid"]
        return None

    def perform(self, step: str, victims: list[str] | None = None) -> bool:
        """Carries out a step, and returns whether the victims were killed while it went on."""
        name = next(self.names)
        if step == "put":
            (self.box.home / name).touch()
            (self.box.home / "bulk").write_bytes(self.rng.randbytes(3 * MIB))
        began = time.monotonic()
        client = self.box.start(*(word.format(name) for word in STEPS[step]))
        killed = False
        if victims:
            time.sleep(self.rng.uniform(0, self.seconds[step.removeprefix("endless ")]))
            pids = {"holder": self.find_holder(step, client), "client": client.pid}
            killed = client.poll() is None and all(pids[victim] for victim in victims)
            for victim in self.rng.sample(victims, len(victims)) if killed else []:
                os.kill(pids[victim], signal.SIGKILL)
        out, err = client.communicate(timeout=DEADLINE)
        if not victims:
            self.seconds[step] = time.monotonic() - began
        assert killed or client.returncode == 0, (out, err)
        assert client.returncode >= 0 or "client" in victims, "the client crashed"
        # Whatever the client has said counts, even if it was killed the moment after.
        said = json.loads(out) if out.endswith(b"\n") else {}
        if "id" in said:
            self.acknowledged.add(said["id"])
        succeeded = said.get("advanced", step == "start" and "id" in said)
        assert succeeded or client.returncode != 0, "a failure was reported as a success"
        if succeeded and "{}" in " ".join(STEPS[step]):
            self.files.add(name)
        if killed:
            self.outcomes[step, "acknowledged" if succeeded else "not acknowledged"] += 1
        return killed

    def prepare(self, step: str) -> None:
        if step != "start":
            self.perform("start")
            self.acknowledged.add(json.loads(self.box.out(*EXEC, BACKGROUND))["id"])

    def has_ended(self) -> bool:
        """Stops a session that is listed. One whose starter was killed may instead end itself."""
        self.box.end_sessions()
        return not self.orphans()

    def check(self) -> None:
        """Checks that every process ends by itself, and that the next command removes the rest."""
        wait_for(lambda: not self.orphans())
        assert_sound(self.box, self.box.store)
        assert list(self.box.store.glob("sessions/*")) == []
        assert [path for top in self.cgroups for path in top.iterdir() if path.is_dir()] == []
        assert str(self.box.home) not in Path("/proc/self/mountinfo").read_text()
        with database(self.box.store, "ro") as ask:
            assert ask("SELECT id FROM intents") == [], "a run is left unfinished"
            assert self.acknowledged <= {name for (name,) in ask(LOG)}, "an entry is lost"
        assert self.files <= set(self.box.names()), "an acknowledged file is lost"

    def kill(self, step: str, victims: list[str]) -> bool:
        timed = step.removeprefix("endless ")
        if timed not in self.seconds:
            self.prepare(timed)
            self.perform(timed)
            wait_for(self.has_ended)
        self.prepare(step)
        killed = self.perform(step, victims)
        self.seconds[timed] *= 1 if killed else 0.9
        if victims == ["client"] and step not in ("start", "stop"):
            self.perform("exec")  # The session outlives its client.
        if not killed or "holder" not in victims:
            wait_for(self.has_ended)
        self.check()
        return killed


def test_a_kill_loses_nothing_and_leaves_nothing(limited, orphans, request) -> None:
    began, rng = time.monotonic(), seeded_random(request.node.name)
    print(f"seed {SEED}")
    trials = KillTrials(limited, orphans, rng)
    cases = list(itertools.product(STEPS, VICTIMS))
    rng.shuffle(cases)
    for number, (step, victims) in enumerate(itertools.islice(itertools.cycle(cases), KILLS)):
        if number % KILLS_A_STORE == 0:
            trials.start_afresh()
        assert any(trials.kill(step, victims) for _ in range(60)), f"{step} always ends first"
    limited.call("verify", "c")
    print(f"{dict(sorted(trials.outcomes.items()))} in {time.monotonic() - began:.0f} s")
