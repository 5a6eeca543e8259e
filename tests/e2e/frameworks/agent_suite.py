"""Holds the tests that every framework adapter must pass, driven by a scripted model.

A subclass defines `adapter` and `converse`. The model in `converse` sends each step in turn, and
the method returns the text that the framework showed the model for each step. It sets
`self.pictures` to the bytes of the pictures that the model had been shown by the end.
"""

import asyncio
import base64
import contextlib
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cell_code import DISPLAYED
from harness import DEADLINE, processes_with, unique_seconds, wait_for
from hostile_markup import PNG
from outseal import Denied, Outseal

RUN_ID = re.compile(r"run_[0-9a-f]{24}")
COUNT = "echo x >> tally; echo count=$(wc -l < tally)"


def sh(script):
    return "sh", script


def py(source):
    return "python", source


def sleeper(seconds):
    return sh(f"echo begun > partial; sleep {seconds}; touch late")


def showing(*pictures):
    return py(DISPLAYED + "".join(f"display(Displayed(png={data!r}))\n" for data in pictures))


def pictures_in(messages):
    """Returns the pictures of messages in OpenAI's chat format."""
    lists = [item["content"] for item in messages if isinstance(item["content"], list)]
    urls = [part["image_url"]["url"] for parts in lists for part in parts if "image_url" in part]
    return [base64.b64decode(url.removeprefix("data:image/png;base64,")) for url in urls]


class AgentSuite:
    def with_cells(self, **settings):
        return self.adapter(channel="job", cells=True, **settings)

    def talk(self, adapter, *steps):
        seen = asyncio.run(self.converse(adapter, steps))
        assert len(seen) == len(steps), seen
        return seen

    def cancel(self, task, adapter):
        """Cancels the task in the way that the framework's users would."""
        task.cancel()

    @pytest.fixture
    def coder(self, here):
        with self.adapter(channel="job") as adapter:
            yield adapter
        assert not processes_with(f"--store={here.store}")

    def test_a_job_of_several_steps(self, here, coder):
        coder.channel.write("sales.csv", "3\n4\n")
        seen = self.talk(
            coder,
            py("open('sum', 'w').write(str(sum(map(int, open('sales.csv')))))"),
            py("print(unknown_name)"),
            sh("echo total=$(($(cat sum) * 6)); rm sales.csv"),
        )
        assert "added sum" in seen[0]
        assert "NameError" in seen[1] and "exit code 1" in seen[1]
        assert "total=42" in seen[2] and "deleted sales.csv" in seen[2]
        runs = [entry.id for entry in reversed(coder.channel.history(3))]
        assert [RUN_ID.search(text)[0] for text in seen] == runs
        assert here.json("verify", "job")["entries"] == 4

    def test_cells_keep_variables_for_a_later_adapter(self, here):
        with self.with_cells() as coder:
            made, failed = self.talk(
                coder, py("total = 6 * 7\nlog = open('log', 'w')\n[total]"), py("n = 1\n{}['k']")
            )
        assert "[42]\n" in made and "new variables total" in made and "could not keep log (" in made
        assert failed.count("KeyError: 'k'") == 1 and "exit code 1" in failed
        with self.with_cells() as coder:
            shell, used = self.talk(coder, sh("echo has=$(ls)"), py("-total - n"))
        assert "has=log\n" in shell and "-43\n" in used

    def test_the_pictures_of_cells_reach_the_model_once(self, here):
        with self.with_cells() as coder:
            one, damaged, plain = self.talk(coder, showing(PNG), showing(PNG[:-5]), py("6 * 7"))
        assert self.pictures == [PNG] and f"displayed image/png of {len(PNG)} bytes" in one
        assert "1 of the pictures cannot be shown" in damaged and "42\n" in plain
        with self.with_cells(pictures=False) as coder:
            assert "displayed image/png" in self.talk(coder, showing(PNG))[0]
        assert self.pictures == []

    def test_the_same_step_twice_runs_twice(self, coder):
        first, second = self.talk(coder, sh(COUNT), sh(COUNT))
        assert "count=1" in first and "count=2" in second

    def test_a_timeout(self, here):
        seconds = unique_seconds()
        with self.adapter(channel="job", timeout=1) as coder:
            seen = self.talk(coder, sleeper(seconds), sh("echo has=$(ls)"))
            assert coder.channel.history()[1].exit_code == 124
        assert "ran out of time" in seen[0] and "has=partial\n" in seen[1]
        assert not processes_with(seconds)

    def test_a_cancellation(self, coder):
        seconds = unique_seconds()

        async def interrupt():
            task = asyncio.create_task(self.converse(coder, [sleeper(seconds)]))
            await asyncio.to_thread(wait_for, lambda: processes_with(seconds) or task.done(), 60)
            self.cancel(task, coder)
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait_for(task, DEADLINE)

        asyncio.run(interrupt())
        wait_for(lambda: not processes_with(seconds))
        assert "has=partial\n" in self.talk(coder, sh("echo has=$(ls)"))[0]
        assert [entry.status for entry in coder.channel.history()] == ["exited", "cancelled"]

    def test_a_new_orchestrator_carries_on(self, here, coder):
        seconds = unique_seconds()
        kind = type(self)
        program = f"""
import sys
sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parents[2] / "support")]}
from {kind.__module__} import {kind.__name__} as Suite
Suite().talk(Suite.adapter(channel="job"), {sh(COUNT)}, {sleeper(seconds)})
"""
        first = subprocess.Popen([sys.executable, "-c", program])
        here.started.append(first)
        wait_for(lambda: processes_with(seconds) or first.poll() is not None, 120)
        assert first.poll() is None
        first.kill()
        (seen,) = self.talk(coder, sh(f"{COUNT}; echo has=$(ls)"))
        assert "count=2" in seen and "has=partial tally\n" in seen
        assert not processes_with(seconds)
        assert here.json("verify", "job")["entries"] == 3

    def test_what_the_model_sees_is_bounded(self, coder):
        flood = (
            "import os\nos.write(2, b'\\xe9\\x1b]0;x\\a' * 10**5)\nprint('y' * 3 * 10**6, 'END')"
        )
        litter = "for n in range(1500): open('%04d' % n + 'n' * 200, 'w').close()"
        (seen,) = self.talk(coder, py(f"{flood}\n{litter}"))
        assert 10_000 < len(seen) < 21_000 and "\x1b" not in seen
        assert " END\n" in seen and "1,480 unlisted" in seen and RUN_ID.search(seen)

    def test_closing_during_a_step_leaves_no_broker(self, here, coder):
        seconds = unique_seconds()
        with ThreadPoolExecutor() as pool:
            talking = pool.submit(self.talk, coder, sh(f"seq 500000; sleep {seconds}"))
            wait_for(lambda: processes_with(seconds) or talking.done(), 60)
            coder.close()
            assert "was cancelled" in talking.result()[0]
        assert not processes_with(f"--store={here.store}")

    def test_a_server_and_a_shared_client(self, here, server):
        token = here.text("token", "create", "agent", "--prefix", "team").strip()
        with self.adapter(channel="team/job", url=server.url, token=token) as coder:
            assert "count=1" in self.talk(coder, sh(COUNT))[0]
        with Outseal(server.url, token=token) as box:
            assert "count=2" in self.talk(self.adapter(box.channel("team/job")), sh(COUNT))[0]
            assert box.show("team/job").data["caller"] == "token:agent"
            with pytest.raises(Denied):
                self.adapter(box.channel("team/job"), mounts="/usr/share").channel.run("true")


class BlockSuite(AgentSuite):
    """Adds the tests for the adapters whose model names a language."""

    def test_languages(self, coder):
        tags = ["py", "Python", "python3"]
        *ran, drawing = self.talk(
            coder, *[(tag, "print('answer', 6 * 7)") for tag in tags], ("mermaid", "graph A-->B")
        )
        assert all("answer 42" in text for text in ran)
        assert "'mermaid' code cannot be run; use python, bash" in drawing

    def test_a_cell_with_a_filename_is_saved_too(self, here):
        with self.with_cells() as coder:
            saved, used = self.talk(coder, py("# filename: m.py\nX=7"), py("import m\nm.X * X"))
        assert "saved as m.py" in saved and "49\n" in used

    def test_a_filename_header(self, coder):
        saved, used, refused = self.talk(
            coder,
            py("# filename: p/m.py\nX=7"),
            py("from p.m import X\nprint('X is', X)"),
            py("# filename: ../m.py\nX=8"),
        )
        assert "saved as p/m.py" in saved and "X is 7" in used
        assert "'../m.py' is outside /outbox" in refused
        assert [entry.kind for entry in coder.channel.history()] == ["run", "run", "put"]
