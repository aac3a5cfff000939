"""A one-line fix through `task run`, against the same edit with no framework. The models are scripted.

Our own time is that of the whole command, from a cold process, less what the clients and the checks take when they
run bare: the worker's session, the reviewer's, and the check twice.
"""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.benchmarks.harness import Row, interleave, timed
from tests.running.clients import Clients, Write, checkout_in
from tests.running.shop import BROKEN, OBJECTIVE, RIGHT

PAIRS = [("claude", "codex"), ("codex", "claude")]
SUITES = {"one test": 0, "3 s of tests": 3}
CHECK = [sys.executable, "-m", "pytest", "-q"]
BARE = {
    "claude": ["claude", "-p", "--permission-mode", "acceptEdits"],
    "codex": ["codex", "exec", "--sandbox", "workspace-write"],
}
PR_SET_CHILD_SUBREAPER = 36
REVIEW = "You are nccgs-adversarial-reviewer."
IDENTITY = {f"GIT_{role}_{key}": "a@example.invalid" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


class Bench:
    def __init__(self, root, clients, seconds):
        self.root, self.clients = root, clients
        root.mkdir()
        (root / "total.py").write_text(BROKEN)
        test = f"import time, total\ndef test_it():\n time.sleep({seconds})\n assert total.total([1]) == 1\n"
        (root / "test_total.py").write_text(test)
        (root / ".gitignore").write_text("__pycache__\n")
        for words in ("git init -q", "git add .", "git commit -qm Begin", "statemachines init"):
            self.call(*words.split())
        (root / ".statemachines/project.json").write_text(json.dumps({"checks": {"tests": {"command": CHECK}}}))
        clients.play = self.play

    def play(self, prompt):
        if "nccgs-adversarial-reviewer" in prompt:
            return ["It passes." if REVIEW in prompt else {"verdict": "PASS", "criteriaMet": True}]
        checkout = checkout_in(prompt) if "NCCGS-DISPATCH" in prompt else self.root
        return [Write(checkout / "total.py", RIGHT), "Now it counts them all."]

    def call(self, *command, check=True):
        environment = self.clients.environment | IDENTITY
        subprocess.run(command, cwd=self.root, env=environment, input=b"", capture_output=True, check=check)

    def ours(self, worker, reviewer):
        self.call("statemachines", "task", "run", OBJECTIVE, "--worker", worker, "--reviewer", reviewer)

    def edit(self, worker):
        self.call(*BARE[worker], OBJECTIVE)

    def bare(self, worker, reviewer):
        self.call(*CHECK, check=False)
        self.edit(worker)
        self.call(*CHECK)
        self.call(*BARE[reviewer], REVIEW)
        self.undo()

    def undo(self):
        assert (self.root / "total.py").read_text() == RIGHT
        (self.root / "total.py").write_text(BROKEN)

    def requests(self, act, *agents):
        before = len(self.clients.requests)
        act(*agents)
        return len(self.clients.requests) - before


def processor_time(function, *arguments):
    """A contender whose figure is what all its processes used, which a busy machine disturbs far less."""

    def contender():
        adopt(True)  # a check's supervisor leaves its caller, and counts only once we have waited for it
        before = os.times()
        function(*arguments)
        with suppress(ChildProcessError):
            while True:
                os.wait()
        adopt(False)
        return sum(os.times()[2:4]) - sum(before[2:4])

    return contender


def adopt(orphans):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, int(orphans), 0, 0, 0)


def compare(bench, suite, worker, reviewer, rounds):
    ours, alone = bench.requests(bench.ours, worker, reviewer), bench.requests(bench.edit, worker)
    bench.undo()
    who = f"`task run`, {worker} reviewed by {reviewer}"
    if suite == "one test":
        yield Row(f"{who}: model requests, against the edit alone", ours / alone, f"{ours} against {alone}", at_most=2)
        used = interleave({act.__name__: processor_time(act, worker, reviewer) for act in (bench.ours, bench.bare)}, 3)
        own, bare = used["ours"] - used["bare"], used["bare"]
        work = f"{who}: our own processor time, against the clients' and checks', with {suite}"
        yield Row(work, own / bare, f"{own:.2f} s against {bare:.2f} s")
    seconds = interleave({act.__name__: timed(act, worker, reviewer) for act in (bench.ours, bench.bare)}, rounds)
    own = seconds["ours"] - seconds["bare"]
    work = f"{who}: our own time, against the clients' and checks', with {suite}"
    yield Row(work, own / seconds["bare"], f"{own:.2f} s against {seconds['bare']:.2f} s", at_most=0.2)


def measure(quick: bool) -> list[Row]:
    rows = []
    for suite, seconds in list(SUITES.items())[: 1 if quick else None]:
        with tempfile.TemporaryDirectory() as folder, Clients(Path(folder, "clients")) as clients:
            bench = Bench(Path(folder, "shop").resolve(), clients, seconds)
            rows += (row for pair in PAIRS for row in compare(bench, suite, *pair, 1 if quick else 3))
    return rows
